"""The receipts of a home's erasures. They have no text of the person's."""

from datetime import date, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from feedback_pipeline.errors import UserError
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.storage.sharing import address_of, refreshed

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


def write(home_root: Path, receipt: Receipt) -> Path:
    path = home_root / _FOLDER / f"{receipt.erased_at:%Y%m%dT%H%M%S.%f}-{receipt.pseudonym}.json"
    write_text(path, receipt.model_dump_json(indent=2))
    return path


def read(home_root: Path) -> list[Receipt]:
    receipts = []
    for file in sorted(refreshed(home_root / _FOLDER).glob("*.json")):
        try:
            receipts.append(Receipt.model_validate_json(file.read_bytes()))
        except ValidationError:
            raise UserError(f"{address_of(file)} isn't a receipt of `forget`. Restore it, or move it away.") from None
    return receipts
