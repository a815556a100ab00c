import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import edit, label

from feedback_pipeline.edits.diff import diff, rebuild
from feedback_pipeline.edits.entities import entity_changes
from feedback_pipeline.events.editor import BadOps, apply_ops, without_editor_html

TEXTS = st.lists(
    st.sampled_from(["a", "the", " ", "  ", "\n", "支持", "不", "3.5", "。", "😀", "[URL_1]"]) | st.text(max_size=2),
    max_size=14,
).map("".join)


@given(TEXTS, TEXTS)
def test_spans_point_into_both_texts_and_rebuild_the_edit(original, edited):
    change = diff(original, edited)
    assert rebuild(original, change.spans) == edited
    for span in change.spans:
        assert original[span.original_start : span.original_end] == span.removed
        assert edited[span.edited_start : span.edited_end] == span.added
    assert 0 <= change.edit_share <= 1
    assert 0 <= change.reordering <= 1


@pytest.mark.parametrize(
    ("original", "edited", "spans", "counts"),
    [
        ("我们支持退货。", "我们不支持退货。", [("insert", "", "不")], (1, 0, 0)),
        ("用iPhone可以退30天", "用iPad可以退14天", [("replace", "iPhone", "iPad"), ("replace", "30", "14")], (0, 0, 2)),
        ("It is very late.", "It is late.", [("delete", "very ", "")], (0, 1, 0)),
    ],
)
def test_alignment_is_by_word_and_by_chinese_character(original, edited, spans, counts):
    change = diff(original, edited)
    assert [(span.op, span.removed, span.added) for span in change.spans] == spans
    assert (change.insertions, change.deletions, change.replacements) == counts


def test_a_move_is_reordering_and_a_change_of_case_is_not():
    assert diff("today we ship it", "we ship it today").reordering == 1
    assert diff("we ship it", "We ship it").reordering == 0


@pytest.mark.parametrize(
    ("original", "edited", "kinds"),
    [
        ("需要三天", "需要3天", set()),
        ("It takes twenty-one days, or $3 million.", "It takes 21 days, or $3,000,000.", set()),
        ("We do not ship.", "We don't ship.", set()),
        ("Ask alice.", "Ask Alice.", set()),
        ("需要三天", "需要五天", {"number"}),
        ("我们支持退货", "我们不支持退货", {"negation"}),
        ("这个很好", "这个非常好", set()),
        ("周三从北京发货", "周五从上海发货", {"date", "place"}),
        ("运费10元", "运费12元", {"amount"}),
        ("Ask Alice on 3 May in Paris.", "Ask Maria on 4 May in Berlin.", {"name", "date", "place"}),
    ],
)
def test_changes_of_entity(original, edited, kinds):
    lost, gained = entity_changes(original, edited)
    assert {entity.kind for entity in lost + gained} == kinds


def test_edit_ops_count_code_points_or_utf16_units():
    ops = [{"op": "delete", "at": 2, "length": 1}, {"op": "insert", "at": 2, "text": "好"}]
    assert apply_ops("😀ab", ops, None) == "😀a好"
    assert apply_ops("😀ab", ops, "utf16") == "😀好b"


@pytest.mark.parametrize(
    "op",
    [
        {"op": "insert", "at": 9, "text": "x"},
        {"op": "delete", "at": 2, "text": "z"},
        {"op": "delete", "at": 0, "length": 1},
    ],
)
def test_ops_that_do_not_fit_are_refused(op):
    with pytest.raises(BadOps):
        apply_ops("😀ab", [op], "utf16")


def test_keystrokes_are_applied_before_masking_and_never_stored():
    typed = [{"op": "insert", "at": 5 + index, "text": digit} for index, digit in enumerate("13800138000")]
    good, bad = label(edit("Call .", None, edit_ops=typed), edit("Hi", None, edit_ops=typed))
    assert (good["edited"], good["edit_ops"]) == ("Call [PHONE_1].", None)
    assert (bad["drop_reason"], bad["edit_ops"], bad["reward"]) == ("bad_edit_ops", None, None)


@pytest.mark.parametrize(
    ("original", "edited", "text"),
    [
        ("Tom & Jo\nleft.", '<p>Tom &amp;&nbsp;<span style="color: red">Jo</span></p><p>came.</p>', "Tom & Jo\ncame."),
        ("A **big** deal: a_b * 2", "<p>A <strong>big</strong> sale: a_b * 2</p>", "A **big** sale: a_b * 2"),
        ("Use List<String>.", "<p>Use List<String> if a < b.</p>", "Use List<String> if a < b."),
        ("Try `<b>x</b>`.", "<p>Use `<b>x</b>`.</p>", "Use `<b>x</b>`."),
        ("- one\n- two", "<ul><li>one</li><li>three</li></ul>", "- one\n- three"),
        ("```html\n<p>a</p>\n```", "```html\n<p>b</p>\n```", "```html\n<p>b</p>\n```"),
        ("Wrap it in <b>tags</b>.", "Wrap it in <i>tags</i>.", "Wrap it in <i>tags</i>."),
        ("if a<b and c>d", "if a<b or c>d", "if a<b or c>d"),
    ],
)
def test_an_editors_html_goes_and_code_and_markdown_stay(original, edited, text):
    assert without_editor_html(original, edited) == (original, text)


@pytest.mark.parametrize("request_text", ["Greet me.", "My index.html shows a <div> and nothing else."])
def test_a_desk_that_stores_html_gives_the_same_rows_as_plain_text_whatever_was_asked(request_text):
    stored = [
        ("<p>Hi &amp; bye</p>", "<p>Hello &amp; bye</p>"),
        ("Hi & bye", "Hello &amp; bye"),
        ("Hi & bye", "Hello & <b>bye</b>"),
    ]
    rows = label(*(edit(*texts, request_text) for texts in stored))
    assert [(row["original"], row["edited"]) for row in rows] == [("Hi & bye", "Hello & bye")] * 3


def test_replies_that_are_meant_to_be_html_keep_it():
    texts = ("<p>Hi</p>", '<p class="a">Hi</p>')
    [row] = label(edit(*texts), cleaning={"keep_html": True})
    assert (row["original"], row["edited"]) == texts


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("请用iPhone查看您的订单详情。", "zh"),
        ("See the order.", "en"),
        ("请看 the order details 页面", "mixed"),
        ("Заказ готов", "other"),
        ("Povestea învață că viața e grea.", "other"),
        ("123", "other"),
    ],
)
def test_language(text, language):
    assert label({"original": text})[0]["language"] == language
