"""The examples in docs/conventions.md, each of which asserts what its section claims."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "conventions.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


@pytest.mark.parametrize("heading", SECTIONS)
def test_examples(heading):
    examples = re.findall(r"```python\n(.*?)```", SECTIONS[heading], re.DOTALL)
    assert examples
    for example in examples:
        assert "\nassert " in example
        exec(compile(example, heading, "exec"), {})
