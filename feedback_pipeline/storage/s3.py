"""Connecting to object storage, with errors that quote no key."""

import os
from typing import Any

from aiobotocore.session import AioSession
from botocore.exceptions import BotoCoreError
from upath import UPath

from feedback_pipeline.errors import StoreError

# Checksums beyond the required ones are refused by some stores that aren't Amazon's. MLflow and DVC make clients of
# their own, in this process and in those that it starts, and only these variables reach them all.
_CHECKSUM_VARIABLES = ("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION")
_NOT_FOUND = ("404", "NoSuchKey")


class BucketError(StoreError):
    """It has only the code of the store's error, whose message may hold a key."""

    def __init__(self, code: str, address: str) -> None:
        advice = "Check the bucket, AWS_ENDPOINT_URL and your AWS credentials"
        if code == "PreconditionFailed":
            advice = "Another host changed it meanwhile"
        super().__init__(f"Object storage gave {code} for {address}. {advice}; try again.")
        self.code = code


def _note_address(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    context["address"] = f"s3://{params.get('Bucket')}/{params.get('Key') or params.get('Prefix', '')}"


def _raise_refusal(parsed: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    if "Error" in parsed and (code := parsed["Error"].get("Code")) not in _NOT_FOUND:
        raise BucketError(code, context["address"])


def _raise_failure(exception: Exception, context: dict[str, Any], **_: object) -> None:
    raise BucketError(type(exception).__name__, context["address"]) from None


def connect(address: str) -> UPath:
    """No listing is remembered, so each read finds what any host has written."""
    for variable in _CHECKSUM_VARIABLES:
        os.environ.setdefault(variable, "when_required")
    session = AioSession()
    session.register("before-parameter-build.s3", _note_address)
    session.register("after-call.s3", _raise_refusal)
    session.register("after-call-error.s3", _raise_failure)
    root = UPath(
        address,
        session=session,
        use_listings_cache=False,
        max_concurrency=1,  # the parts of one download could be of two versions of the object
        config_kwargs={"connect_timeout": 10, "read_timeout": 60, "retries": {"mode": "standard"}},
    )
    try:
        root.fs.connect()
    except (BotoCoreError, ValueError) as error:
        raise BucketError(type(error).__name__, address) from None
    return root
