import re
import tomllib

from feedback_pipeline import settings_file
from feedback_pipeline.settings import Section, Settings

TEXT = settings_file.render(Settings())


def absent(section, path=()):
    """The path of each setting that has no value by default, with its description."""
    for name in section.listed():
        if isinstance(value := getattr(section, name), Section):
            yield from absent(value, (*path, name))
        elif value is None:
            yield (*path, name), type(section).model_fields[name].description


def test_every_commented_line_sets_what_it_says_once_uncommented():
    lines, found = TEXT.splitlines(), {}
    for number, line in enumerate(lines):
        if match := re.fullmatch(r"# (\w+) =", line):
            table, path = tomllib.loads("\n".join([*lines[:number], f"{match[1]} = 'set'"])), []
            while (key := next(reversed(table))) and isinstance(table[key], dict):
                table, path = table[key], [*path, key]
            found[*path, key] = lines[number - 1].removeprefix("# ")
    assert found == dict(absent(Settings()))


def test_every_example_is_a_valid_line_where_it_stands():
    examples = re.findall(r"(?m)^# .*For example: (.*)$", TEXT)
    assert examples
    for example in examples:
        changed = TEXT.replace(f"{example}\n", f"\n{example}\n")
        assert settings_file.validate(tomllib.loads(changed), "the test") != Settings()
