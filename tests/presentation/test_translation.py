"""The Chinese catalogue keeps in step with the templates and the code."""

import ast
import re
import tomllib

import pytest
from support import ROOT

from feedback_pipeline.audit.standing import QUEUES
from feedback_pipeline.edits.kinds import PHRASES
from feedback_pipeline.presentation.terms import ACTORS, TERMS
from feedback_pipeline.presentation.translation import translator

PACKAGE = ROOT / "feedback_pipeline"
CATALOGUE = tomllib.loads((PACKAGE / "presentation" / "zh.toml").read_text(encoding="utf-8"))
FIELD = re.compile(r"\{(\w+)\}")


def test_every_phrase_of_a_template_and_every_term_has_its_chinese():
    wanted = {
        text for file in PACKAGE.glob("*/templates/*.html") for text in re.findall(r'_\("([^"]+)"', file.read_text())
    }
    wanted |= {text for terms in (*TERMS.values(), ACTORS, PHRASES, QUEUES) for text in terms.values()}
    assert len(wanted) > 300 and wanted - set(CATALOGUE["phrases"]) == set()


def test_no_chinese_has_a_field_that_its_english_lacks():
    pairs = [*CATALOGUE["phrases"].items(), *CATALOGUE["messages"].items()]
    assert [chinese for english, chinese in pairs if set(FIELD.findall(chinese)) - set(FIELD.findall(english))] == [
        "{month}月{day}日"
    ]


def test_the_code_still_says_every_word_of_each_message():
    nodes = (node for file in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(file.read_text())))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    said = {pair for text in texts for pair in re.findall(r"(?=\b([a-z]+ [a-z]+)\b)", text.lower())}
    for english in CATALOGUE["messages"]:
        pairs = re.findall(r"(?=\b([a-z]+ [a-z]+)\b)", FIELD.sub("#", english).lower())
        assert 2 * len(set(pairs) - said) <= max(2, len(pairs)), english


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        (
            "It is shown to be better: team edit rate 75.71% → 31.22% (change between -58.29 and -30.53 points).",
            "已证明更好：团队改动率 75.71% → 31.22%（变化在 -58.29 至 -30.53 个百分点之间）。",
        ),
        ("r1 was retired. My own reason. Saved.", "r1：已停用。My own reason. 已保存。"),
        ("It was fine. Review later, by the way",) * 2,
        ("a; or " * 600,) * 2,
        ("The first: Review 3 rules. {Saved}.", "第一条：Review 3 rules. {Saved}."),
        (
            "Its answers need fewer changes: 1.8 → 0.7 (-1.2 to -0.9).",
            "回答需要的改动更少：1.8 → 0.7（-1.2 至 -0.9）。",
        ),
        ("30 to 45 days, I think",) * 2,
        (
            "About “return” or “refund”: write “45 days”, not “30 days”.",
            "涉及“return”或“refund”时，把“30 days”改为“45 days”。",
        ),
    ],
)
def test_sentences_are_translated_and_peoples_own_words_are_left(english, chinese):
    assert (translator("zh").sentences(english), translator("en").sentences(english)) == (chinese, english)
