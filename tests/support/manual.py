"""Runs the manual's examples."""

import re

from support.programs import PROJECT_ROOT


def run_examples(page: str, *headings: str) -> dict[str, object]:
    """Runs the Python of a guide's introduction and of those sections. Returns its variables."""
    text = (PROJECT_ROOT / "docs" / "guide" / page).read_text("utf-8")
    introduction, *parts = re.split(r"^#{2,} ", text, flags=re.MULTILINE)
    sections = dict(part.split("\n", 1) for part in parts)
    variables: dict[str, object] = {}
    for section in [introduction, *(sections[heading] for heading in headings)]:
        blocks = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
        assert blocks
        exec("".join(blocks), variables)
    return variables
