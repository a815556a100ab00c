"""Rules as Markdown, for a wiki or a prompt that is kept by hand."""

import re

from feedback_pipeline.rules.fixes.wording import described
from feedback_pipeline.rules.store import RuleRecord


def _plain(text: str) -> str:
    """Rules quote users, whose words mustn't turn into links, images or HTML."""
    return re.sub(r"([\\`*_\[\]<>#|!&~])", r"\\\1", " ".join(text.split()))


def markdown(rules: list[RuleRecord]) -> str:
    lines = []
    for agent in sorted({rule.agent_id for rule in rules}):
        lines += [f"# Rules of {_plain(agent)}", ""]
        for rule in sorted((rule for rule in rules if rule.agent_id == agent), key=lambda rule: -rule.priority):
            facts = {"Applies to": rule.scope, "Prevents": rule.description, "Pattern": rule.pattern_id}
            facts |= {"Priority": str(rule.priority), "Author": rule.author, "Reviewer": rule.reviewer}
            lines += [f"## {rule.rule_id} ({rule.status.replace('_', ' ')})", "", f"> {_plain(rule.text)}", ""]
            lines += [f"- {name}: {_plain(value)}" for name, value in facts.items() if value]
            lines += [*(f"- Fix: {_plain(described(fix))}" for fix in rule.fixes), ""]
    return "\n".join(lines)
