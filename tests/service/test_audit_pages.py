"""The audit's judgements and its block, through the pages."""

import shlex

import pytest
from browsing import form_of, submit, text_of
from support import DESK_WEEKS, MONDAY, at, build_data, cli, edit, numbered, query, with_settings

from feedback_pipeline.audit import reviews
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.rollout import log


def typos(count, start=0):
    events = [edit("We recieved it.", "We received it.", f"Did parcel {n} come?") for n in range(start + count)]
    return numbered(events)[start:]


def label_field(page):
    return next(name for name in form_of(page, "cleaning")[1] if name.startswith("kind_"))


def disagree(api, week=MONDAY):
    submit(api, api.get(f"/audit?queue=random&week={week}"), "cleaning", reward="0.123")


def is_blocked(home):
    return bool(audit_of(home).blocking([MONDAY]))


def test_a_correction_stays_through_a_run_and_the_proposed_label_takes_it_back(home, served):
    api = served(build_data(home, typos(1), "edits"))
    page = api.get("/audit")
    field, path = label_field(page), page.url.path
    proposed, [row] = form_of(page, "cleaning")[1][field], query(home, "from edits")
    submit(api, page, "cleaning", reward=f"{row['reward']:.2f}")
    assert audit_of(home).standing(MONDAY).agreed == 1

    submit(api, api.get(path), "cleaning", **{field: "noise"}, reward="0.5")
    for _ in range(2):
        submit(api, api.get(path), "cleaning")
        build_data(home, until="edits")
        assert query(home, "select kind, reward from changes join edits using (content_hash)") == [
            {"kind": "noise", "reward": 0.5}
        ]
    submit(api, api.get(path), "cleaning", **{field: proposed}, reward="")
    assert audit_of(home).standing(MONDAY).agreed == 1
    assert form_of(api.get(path), "cleaning")[1][field] == proposed
    assert query(build_data(home, until="edits"), "from edits") == [row]


def test_a_judgement_isnt_replaced_by_someone_who_hasnt_seen_it_and_undo_brings_it_back(home, served):
    api = served(build_data(home, typos(1), "edits"))
    stale = api.get("/audit")
    api.auth = ("ana", "")
    undoing = submit(api, stale, "cleaning", cleaning="drop")
    api.auth = ("bo", "")
    refused = submit(api, stale, "cleaning")
    assert (refused.status_code, "ana judged this row" in text_of(refused)) == (409, True)
    assert query(home, "select reviewer, keep from reviews") == [{"reviewer": "ana", "keep": False}]
    replaced = submit(api, refused, "cleaning")
    assert query(home, "select reviewer, keep from reviews") == [{"reviewer": "bo", "keep": None}]
    assert submit(api, undoing, "seen").status_code == 409
    submit(api, replaced, "seen")
    assert query(home, "select reviewer, keep from reviews") == [{"reviewer": "ana", "keep": False}]


def test_a_failed_audit_stays_failed_when_its_sample_is_drawn_again(home, served):
    home = with_settings(home, audit={"sample_size": 5})
    api = served(build_data(home, typos(5), "edits"))
    disagree(api)
    assert is_blocked(home)
    assert is_blocked(build_data(home, typos(60, start=5), "edits"))
    home = with_settings(home, audit={"sample_size": 50})
    assert is_blocked(home)
    submit(api, page := api.get("/audit?queue=random"), "cleaning")
    assert is_blocked(home)
    assert "Training is blocked" in text_of(page)
    for _ in range(8):  # 9 of 10 now agree
        submit(api, api.get("/audit?queue=random"), "cleaning")
    assert not is_blocked(home)


def test_a_block_is_on_every_page_its_command_runs_and_another_correction_blocks_again(home, served):
    next_week = [event | {"timestamp": at(24 * 7 + n)} for n, event in enumerate(typos(5, start=5))]
    api = served(build_data(home, typos(5) + next_week, "edits"))
    disagree(api)
    for path in ("/", f"/audit?week={DESK_WEEKS[1]}", "/replies", "/gaps", "/patterns", "/rules", "/releases"):
        page = api.get(path)
        assert f"Training is blocked. The audit of the week of {MONDAY}" in text_of(page)
    command = text_of(page).partition("Or run ")[2].partition("' ")[0] + "'"
    assert command in cli("audit", "status", home=home)
    cli(*shlex.split(command)[1:])
    submit(api, api.get(f"/audit?queue=random&week={MONDAY}"), "cleaning")
    assert not is_blocked(home)
    disagree(api)
    assert is_blocked(home)
    assert submit(api, page, "reason", reason="From before that correction.").status_code == 409
    lifted = submit(api, api.get("/rules?show=draft"), "reason", reason="Rewards only.")
    assert (is_blocked(home), lifted.url.query) == (False, b"show=draft")


@pytest.mark.slow
def test_a_failed_audit_stops_training_and_promotion_until_it_is_lifted(own_home, served):
    home, week = (
        with_settings(own_home, audit={"sample_size": 5}, training={"learning_rate": 0.02, "recipe": ["sft"]}),
        DESK_WEEKS[-1],
    )
    api, runs = served(home), query(home, "select run_id from runs order by all")
    page = api.get(
        "/release", params={"agent": "desk", "name": log.read(home.decisions, "desk").waiting.release.release_id}
    )
    assert f"/#/runs/{log.read(home.decisions, 'desk').waiting.run_id}" in page.text
    disagree(api, week)
    assert reviews.read(home.decisions).height == 1
    for action in ("approve", "override"):
        refused = submit(api, page, "seen", action=action, reason="It can't wait.")
        assert (refused.status_code, "Its data doesn't pass the checks" in text_of(refused)) == (400, True)
    with pytest.raises(UserError, match=r"training for the week .* stopped.* Training is blocked"):
        cli("run", "--week", week, home=home)
    assert query(home, "select run_id from runs order by all") == runs
    assert log.read(home.decisions, "desk").served == []

    submit(api, api.get("/"), "reason", reason="Only a reward was disputed.")
    cli("run", "--week", week, home=home)
    trained = [run for run in query(home, "select run_id, method, status from runs") if run["method"] == "sft"]
    assert [run["status"] for run in trained if {"run_id": run["run_id"]} not in runs] == ["FINISHED"]
