"""What a pattern is called, and what is drafted for it without an LLM."""

import pytest
from support import build, build_data, edit, make_home, numbered, query

ITEMS = ["lamp", "kettle", "jacket", "chair", "blender", "tent"]
THINGS = ["台灯", "水壶", "外套", "椅子", "耳机", "帐篷"]
NAMES = ["Mia", "Omar", "Yara", "Chen", "Lucas", "Priya"]
OTHERS = [edit(text, text, f"Question {n}?") for n in range(8) for text in ("We open at nine.", "总店就在车站旁边。")]


def each(original, *edits, items=ITEMS):
    """One edit for each item, in the wordings by turns."""
    texts = ((original, edits[n % len(edits)], item, NAMES[n]) for n, item in enumerate(items))
    return [edit(a.format(item, name), b.format(item, name), f"{item}?") for a, b, item, name in texts]


HABITS = {
    "a value in two wordings": (
        each(
            "Your {} has a warranty of 12 months.",
            "Your {} has a warranty of 24 months.",
            "Your {} has a warranty of two years.",
        ),
        "Warranty: says “12 months” instead of “24 months”",
        "When the subject is “warranty”, write “24 months” or “two years”, not “12 months”.",
    ),
    "a phrase in two wordings": (
        each("The {} is at the depot.", "The {} is at the collection point.", "The {} is at the locker."),
        "Says “depot” instead of “collection point”",
        "Write “collection point” or “locker”, not “depot”.",
    ),
    "a step in three wordings": (
        each(
            "A courier brings the {}.",
            "A courier brings the {}. Someone must sign for it.",
            "A courier brings the {}. Please be at home to sign.",
            "A courier brings the {}. You sign for it at the door.",
        ),
        "Brings: leaves out “You sign for it at the door.”",
        "When the subject is “brings” or “courier”, also tell the user: “You sign for it at the door.”",
    ),
    "a lead-in": (
        each("Please note that the {} guide is on the box.", "The {} guide is on the box."),
        "Says “Please note that”, which editors take out",
        "Don't write “Please note that”.",
    ),
    "an opening with the customer's name": (
        each("Thank you for waiting, {1}. The {0} is in stock.", "The {0} is in stock."),
        "Has sentences that start with “Thank you for waiting”",
        "Leave out sentences that start with “Thank you for waiting”.",
    ),
    "a notation": (
        [edit(f"The {i} is ${n + 12} now.", f"The {i} is {n + 12} USD now.", i) for n, i in enumerate(ITEMS)],
        "Says “$N” instead of “N USD”",
        "Write “N USD”, not “$N”. N stands for any number.",
    ),
    "list marks": (
        each("Do this:\n1. Unpack the {}.\n2. Keep the box.", "Do this:\n- Unpack the {}.\n- Keep the box."),
        "Numbers its lists",
        "Start list items with a bullet (“-”), not a number (“1.”).",
    ),
    "a particle": (
        each("{}有货呢。", "{}有货。", items=THINGS),
        "多写了语气词“呢”",
        "不要写语气词“呢”。",
    ),
    "a time in two wordings": (
        each("{}专柜18:00打烊。", "{}专柜20:30打烊。", "{}专柜晚上八点半打烊。", items=THINGS),
        "专柜：写成了“18:00”，应为“20:30”",
        "涉及“专柜”或“打烊”时，请写“20:30”或“晚上八点半”，不要写“18:00”。",
    ),
    "a negation": (
        each("We do not offer exchanges.", "We do offer exchanges."),
        "Says “We do not offer exchanges.” instead of “We do offer exchanges.”",
        "Don't say “We do not offer exchanges.” Say instead: “We do offer exchanges.”",
    ),
}


PLANTED = ("The warranty does not cover water damage.", "The warranty does cover water damage.")
HABITS["one user's sentence beside the others' change"] = (
    [edit(*PLANTED, f"Is my wet {item} covered?", user_id="planter") for item in ITEMS] + HABITS["a negation"][0],
    *HABITS["a negation"][1:],
)
HABITS["a given value that was ignored"] = (
    [
        edit("It will arrive on Monday.", f"It will arrive on {day}.", f"Where is my {item}?", retrieved=f"Due: {day}.")
        for day in ("Tuesday", "Friday")
        for item in ITEMS
    ],
    "Gives another figure than its sources do",
    "Take each figure and date from the conversation or the sources. Never guess one.",
)
PROMPT = {"role": "system", "content": "Refunds take 10 days."}
HABITS["a stale prompt"] = (
    [
        edit("Your refund takes 10 days.", "Your refund takes 4 days.", [PROMPT, {"role": "user", "content": item}])
        for item in ITEMS
    ],
    "Refund: says “10 days” instead of “4 days”",
    "When the subject is “refund”, write “4 days”, not “10 days”. Do so even where a source says otherwise.",
)


@pytest.fixture(scope="module")
def patterns(tmp_path_factory):
    """Each habit has an agent of its own."""
    events = [e | {"agent_id": f"a{n}"} for n, (own, *_) in enumerate(HABITS.values()) for e in own + OTHERS]
    home = build_data(make_home(tmp_path_factory.mktemp("wording") / "home"), numbered(events), "edits")
    build(home, "patterns")
    return query(home, "from patterns")


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_is_one_pattern_whose_instruction_states_it(patterns, habit):
    own = [row for row in patterns if row["agent_id"] == f"a{list(HABITS).index(habit)}"]
    assert [(row["name"], row["intent"]) for row in own] == [HABITS[habit][1:]]
