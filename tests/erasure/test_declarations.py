"""Each table says how it is erased, and `forget` does as it says."""

import sys

import polars as pl
import pytest
from support import MONDAY, build_data, cli, edit, numbered

from feedback_pipeline import schemas
from feedback_pipeline.definitions import build_definitions
from feedback_pipeline.erasure.declared import declared_tables
from feedback_pipeline.masking.conversations import TEXT_COLUMNS
from feedback_pipeline.schemas.erasing import ByEvent, BySample, NoText, Quoting
from feedback_pipeline.schemas.table import DECLARED, WEEK, Table

NEW_MODULE = """
from feedback_pipeline.schemas import EDITS, SAMPLES
from feedback_pipeline.schemas.erasing import ByEvent, BySample, Quoting
from feedback_pipeline.schemas.table import TEXTS, Table

Table("sent", EDITS.pick("content_hash", "edited"), erased=ByEvent())
Table("taught", SAMPLES.pick("event_ids", "chosen"), erased=BySample())
Table("sayings", {"said": (TEXTS, ""), "ids": (TEXTS, "")}, erased=Quoting(("said",), cites="ids"))
"""
EVENTS = numbered([edit(f"We recieved {word}.", f"We received {word}.", f"{word}?") for word in ("quokkas", "lamps")])


@pytest.fixture
def new_module(tmp_path, monkeypatch):
    """A file in `schemas/` that nothing imports."""
    (tmp_path / "added.py").write_text(NEW_MODULE)
    monkeypatch.setattr(schemas, "__path__", [*schemas.__path__, str(tmp_path)])
    yield
    del sys.modules["feedback_pipeline.schemas.added"], DECLARED["sent"], DECLARED["taught"], DECLARED["sayings"]


def put(home, name, rows):
    (folder := home.root / "tables" / name).mkdir()
    rows.lazy().sink_parquet(folder / f"{MONDAY}.parquet")
    return folder


def test_a_table_must_say_how_it_is_erased():
    with pytest.raises(TypeError, match="erased"):
        Table("silent", WEEK)


@pytest.mark.parametrize(
    ("erased", "lacking"),
    [
        (ByEvent(), "content_hash"),
        (BySample(), "event_ids"),
        (Quoting(("topic",)), "topic"),
        (Quoting((), cites="ids", by_pattern=True), "ids, pattern_id"),
    ],
)
def test_a_declaration_names_only_columns_that_the_table_has(erased, lacking):
    with pytest.raises(ValueError, match=f"is erased by {lacking}, which it doesn't have"):
        Table("wrong", WEEK, erased=erased)


def test_a_table_that_claims_no_text_has_no_column_of_an_event():
    of_people = {*TEXT_COLUMNS, "content_hash", "event_id", "event_ids", "user_id", "extra", "changes", "target"}
    plain = [table for table in declared_tables() if isinstance(table.erased, NoText)]
    assert plain
    assert [(table.name, name) for table in plain for name in table.columns if name in of_people] == []


def test_forget_knows_each_table_that_an_asset_writes(home):
    written = {
        name for spec in build_definitions(home).resolve_all_asset_specs() for name in spec.metadata.get("tables", ())
    }
    assert {"edits", "topics"} <= written <= {table.name for table in declared_tables()}


def test_a_new_table_is_erased_as_it_declares(home, new_module):
    build_data(home, EVENTS)
    sent = put(home, "sent", home.tables.scan(schemas.EDITS).select("content_hash", "edited"))
    taught = put(home, "taught", home.tables.scan(schemas.SPLITS).select("event_ids", "chosen"))
    sayings = put(home, "sayings", pl.DataFrame({"said": [["quokkas or lamps"], None], "ids": [["e0", "e1"], None]}))
    assert "We received quokkas." in pl.read_parquet(taught)["chosen"]
    assert "tables/" not in cli("forget", "u0", "--yes", home=home)
    assert pl.read_parquet(sent)["edited"].to_list() == ["We received lamps."]
    assert set(pl.read_parquet(taught)["chosen"].drop_nulls()) == {"We received lamps."}
    assert pl.read_parquet(sayings).rows() == [(["[erased] or lamps"], ["e1"]), (None, None)]


def test_a_stored_table_that_nothing_declares_is_named_as_out_of_reach(home):
    put(build_data(home, EVENTS), "left_behind", pl.DataFrame({"text": ["quokkas"]}))
    assert "which no table in schemas/ declares: left_behind" in cli("forget", "u0", "--yes", home=home)
