"""The same labels in any script or language, and none for what software did to a text."""

import pytest
from support import edit, label


@pytest.mark.parametrize(
    ("original", "edited"),
    [
        ("這台冰箱保固兩個月。", "這台冰箱保固六個月。"),
        ("這張訂單可以取消。", "這張訂單無法取消。"),
        ("Der Versand ist für Sie kostenlos.", "Der Versand ist für Sie nicht kostenlos."),
        ("La livraison prend quatre jours pour vous.", "La livraison prend huit jours pour vous."),
        ("El paquete llega el lunes por la tarde.", "El paquete llega el viernes por la tarde."),
    ],
)
def test_a_changed_fact_is_one_in_any_script_or_language(original, edited):
    assert label(edit(original, edited, original))[0]["signal"] == "hard_error"


def test_another_form_of_address_is_no_fact():
    texts = "Mañana le enviamos el paquete a su casa.", "Mañana te enviamos el paquete a tu casa."
    assert label(edit(*texts, "¿Cuándo?"))[0]["signal"] == "soft_preference"


@pytest.mark.parametrize("greeting", ["hi", "Good day", "Howdy"])
def test_whatever_takes_a_greeting_s_place_is_personal(greeting):
    reply = "{} Ola,\n\nYour parcel left our warehouse this morning."
    assert label(edit(reply.format("Hi"), reply.format(greeting)))[0]["team_changes"] == 0


def test_a_short_english_sentence_is_not_taken_for_another_language():
    assert label(edit("We recieved it.", "We received it."))[0]["edit_types"] == ["grammar_fix"]


@pytest.mark.parametrize(
    ("original", "edited"),
    [
        ("Your code is lantern, as agreed.", "Your code is ▇▇▇▇▇▇▇, as agreed."),
        ("We’re open at nine, and it’s free.", "Weâ€™re open at nine, and itâ€™s free."),
        ("Returns are free [1] in all shops [2].", "Returns are free in all shops."),
        ("| Plan | Fee |\n|---|---|\n| Basic | $5 |", "| Plan  | Fee |\n|-------|-----|\n| Basic | $5  |"),
    ],
)
def test_what_software_did_is_no_edit(original, edited):
    [row] = label(edit(original, edited))
    assert {change["owner"] for change in row["changes"] or ()} <= {"software"}
    assert row["target"] in (None, original)


@pytest.mark.parametrize("limits", [(1024, None), (1000, 1000)])
def test_a_text_that_an_export_cut_short_is_set_aside(limits):
    whole = " ".join(f"Step {n} is to tighten the next bolt on the frame." for n in range(30))
    texts = whole[: limits[0]], whole.replace("Step 0", "The first step")[: limits[1]]
    assert label(edit(*texts))[0]["drop_reason"] == "truncated"


def test_a_sent_text_that_was_cut_short_teaches_no_stub():
    whole = " ".join(f"Step {n} is to tighten the next bolt on the frame." for n in range(30))
    assert label(edit(whole, whole[:1024]))[0]["target"] in (None, whole)
