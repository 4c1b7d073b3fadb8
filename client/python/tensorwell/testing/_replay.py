"""Writes the call that runs one case again."""

from __future__ import annotations

import json
import keyword
from collections.abc import Mapping

from tensorwell.testing._inputs import Case


def function_name(function: object, default: str) -> str:
    name = getattr(function, "__name__", None)
    is_usable = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    return str(name) if is_usable else default


def replay_line(
    kernel: object, reference: object, case: Case, settings: Mapping[str, object]
) -> str:
    """Python on one line. `settings` has the other keywords of `check`."""
    plan = json.loads(case.plan.to_json())
    layouts: object = dict(case.choices.layouts)
    if set(case.choices.layouts.values()) == {"contiguous"}:
        layouts = "contiguous"
    keywords = {"dims": plan.get("dims"), "layouts": layouts, **settings}
    arguments = [
        function_name(kernel, "kernel"),
        function_name(reference, "reference"),
        repr(plan["tensors"]),
        *(f"{key}={value!r}" for key, value in keywords.items() if value is not None),
    ]
    return f"check({', '.join(arguments)})"
