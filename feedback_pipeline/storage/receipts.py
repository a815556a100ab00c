"""The receipts of a home's erasures. They have no text of the person's."""

from datetime import date, datetime

from pydantic import BaseModel, ValidationError
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.storage.place import Place

_FOLDER = "erasures"


class Receipt(BaseModel):
    pseudonym: str
    named_by: list[str] = ["user"]
    weeks: list[date]
    adapters: list[str]
    """The models that learned from them, each as name/version."""
    rules: list[str]
    """The rules that did."""
    erased_at: datetime
    by: str
    events: int
    replaced_versions: dict[str, str]
    out_of_reach: list[str]


def write(place: Place, receipt: Receipt) -> UPath:
    path = place.root / _FOLDER / f"{receipt.erased_at:%Y%m%dT%H%M%S.%f}-{receipt.pseudonym}.json"
    place.write_text(path, receipt.model_dump_json(indent=2))
    return path


def read(place: Place) -> list[Receipt]:
    receipts = []
    for file in place.glob(place.root / _FOLDER, "*.json"):
        try:
            receipts.append(Receipt.model_validate_json(file.read_bytes()))
        except ValidationError:
            raise UserError(f"{file} isn't a receipt of `forget`. Restore it, or move it away.") from None
    return receipts
