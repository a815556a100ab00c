import json

import pytest
from support import build_data, cli, query, stored

from feedback_pipeline.errors import UserError

ASKED, SAID, FIXED = "几点关门？", "五点。", "八点。"


@pytest.fixture
def imported(home, tmp_path):
    def run(tool, *exports, options=()):
        files = [tmp_path / f"{n}.json" for n in range(len(exports))]
        for file, export in zip(files, exports, strict=True):
            file.write_text(json.dumps(export))
        return cli("ingest", *files, "--from", tool, *options, home=home)

    return run


def pairs(home):
    build_data(home, until="edits")
    text = "select context ->> '$[#-1].content' as asked, original, edited from edits"
    return [tuple(row.values()) for row in query(home, f"{text} where edited is not null and drop_reason is null")]


def vote(reply, rating=-1, at=1790000100, **data):
    messages = {
        "q": {"parentId": None, "role": "user", "content": ASKED},
        "sibling": {"parentId": "q", "role": "assistant", "content": "Another branch."},
        "a": {"parentId": "q", "role": "assistant"} | reply,
        "later": {"parentId": "a", "role": "user", "content": "A later turn."},
    }
    return {
        **{"id": "f", "user_id": "u", "created_at": 1790000000, "updated_at": at, "data": {"rating": rating} | data},
        "meta": {"chat_id": "c", "message_id": "a"},
        "snapshot": {"chat": {"chat": {"history": {"messages": messages}}}},
    }


def test_open_webui_gives_a_pair_on_its_own_branch_and_leaves_the_vote_unplaced(home, imported):
    assert "only rated replies" in imported("open-webui", [vote({"originalContent": SAID, "content": FIXED})])
    assert pairs(home) == [(ASKED, SAID, FIXED)]
    assert stored(home).select("context", "rating").row(0) == (f'[{{"role": "user", "content": "{ASKED}"}}]', None)


def test_open_webui_invents_no_pair_for_a_structured_reply(home, imported):
    output = [{"type": "reasoning"}, {"type": "message", "content": [{"text": FIXED}]}]
    assert "no pair" in imported("open-webui", [vote({"output": output, "content": ""})])
    assert stored(home).select("original", "edited", "rating").rows() == [(FIXED, None, -1)]


def test_a_repeated_export_adds_only_a_changed_vote_which_replaces_the_old_one(home, imported):
    first, other = vote({"content": SAID}, reason="too_verbose"), vote({"content": "Hi."}) | {"id": "g", "user_id": "v"}
    imported("open-webui", [first, other])
    flipped = vote({"content": SAID}, 1, 1790000200, reason="too_verbose")
    assert "1 accepted, 1 duplicate" in imported("open-webui", [flipped, other])
    build_data(home, until="edits")
    kept = query(home, "select rating, tags from edits where event_id = 'open-webui:f' and drop_reason is null")
    assert kept == [{"rating": 1, "tags": None}]


def test_a_record_without_a_time_or_of_another_shape_is_rejected(imported):
    timeless = vote({"content": SAID}) | {"created_at": None, "updated_at": None}
    assert "1 accepted, 0 duplicate, 2 rejected" in imported(
        "open-webui", [vote({"content": SAID}), timeless, {"a": 1}]
    )


def observation(trace="t", output=SAID):
    asked = json.dumps([{"role": "user", "content": ASKED}])
    when = {"startTime": "2026-09-21T14:00:00Z", "endTime": "2026-09-21T14:00:02Z"}
    return {"id": "o", "traceId": trace, "type": "GENERATION", "input": asked, "output": output} | when


def score(name="s", minute=10, **more):
    return {"id": name, "name": "output", "dataType": "CORRECTION", "timestamp": f"2026-09-21T14:{minute}:00Z"} | more


ABOUT = {"subject": {"kind": "observation", "id": "o", "traceId": "t"}}


@pytest.mark.parametrize(
    "correction",
    [
        {"value": FIXED} | ABOUT,
        {"value": json.dumps({"role": "assistant", "content": FIXED})} | ABOUT,
        {"value": 0, "stringValue": FIXED, "traceId": "t", "observationId": "o"},
        {"value": FIXED, "subject": {"kind": "trace", "id": "t"}},
    ],
)
def test_langfuse_joins_a_correction_to_its_own_traces_reply(home, imported, correction):
    imported(
        "langfuse", {"data": [score(**correction)], "meta": {}}, {"data": [observation("x", "No."), observation()]}
    )
    assert pairs(home) == [(ASKED, SAID, FIXED)]
    assert stored(home)["rating"].is_null().all()


def test_langfuse_takes_the_newest_correction_and_says_what_it_leaves_out(home, imported):
    scores = [score("s2", 12, value=FIXED, **ABOUT), score(value="八", **ABOUT), score("s3", value=FIXED)]
    scores.append(score("s4", value=0.2, **ABOUT) | {"name": "quality", "dataType": "NUMERIC"})
    printed = imported("langfuse", scores, [observation()])
    assert pairs(home) == [(ASKED, SAID, FIXED)]
    assert all(note in printed for note in ("has a newer one", "fields=subject", "scale is your own"))


@pytest.mark.parametrize("empty", ["", " \n", '""', '{"role": "assistant", "content": ""}'])
def test_langfuses_empty_correction_is_none_and_clears_an_older_one(home, imported, empty):
    printed = imported("langfuse", [score(value=FIXED, **ABOUT), score("s2", 12, value=empty, **ABOUT), observation()])
    assert (stored(home)["edited"].to_list(), "correction is empty" in printed) == ([None], True)


def test_langfuses_false_stays_a_down_vote_beside_another_scores_minus_one(home, imported):
    scores = [
        score(value=0, **ABOUT) | {"dataType": "BOOLEAN"},
        score("s2", value=-1, **ABOUT) | {"dataType": "NUMERIC"},
    ]
    imported("langfuse", scores, options=["--map", "output=rating"])
    assert stored(home)["rating"].to_list() == [-1, -1]


def test_langfuse_bulk_scores_need_a_map_and_a_judge_is_no_human(home, imported):
    bulk = {"id": "s", "name": "thumb", "data_type": "BOOLEAN", "value": 0, "trace_id": "t", "source": "EVAL"}
    printed = imported("langfuse", [bulk | {"timestamp": "2026-09-21 14:10:00"}], options=["--map", "thumb=rating"])
    assert all(note in printed for note in ("no corrections", "isn't in the export"))
    assert stored(home).select("rating", "source").rows() == [(-1, "judge")]


def task(*controls, **annotation):
    results = [{"from_name": n, "to_name": "reply", "type": "textarea", "value": {"text": [t]}} for n, t in controls]
    done = {"id": 8, "completed_by": {"id": 5}, "created_at": "2026-09-22T09:10:05.400000Z", "result": results}
    return {"id": 3, "project": 1, "data": {"ask": ASKED, "reply": SAID}, "annotations": [done | annotation]}


def test_label_studio_gives_a_pair_and_leaves_out_skips_and_predictions(home, imported):
    skipped = task(("fix", "Skipped."), was_cancelled=True) | {"id": 4, "predictions": [{"result": []}]}
    printed = imported("label-studio", [task(("fix", FIXED)), skipped])
    assert pairs(home) == [(ASKED, SAID, FIXED)]
    assert all(note in printed for note in ("1 accepted", "skipped", "Predictions", "not of the chat"))


def test_label_studio_asks_which_control_is_the_edit(home, imported):
    export = [task(("why", "Outdated."), ("fix", FIXED))]
    with pytest.raises(UserError, match="several textarea controls"):
        imported("label-studio", export)
    imported("label-studio", export, options=["--map", "fix=edited", "--map", "why=comment"])
    assert stored(home).select("edited", "comment").rows() == [(FIXED, "Outdated.")]
    with pytest.raises(UserError, match="not JSON_MIN"):
        imported("label-studio", [{"id": 1, "fix": FIXED}])
