"""What an importer decides for each tensor, and how users see and override that."""

from __future__ import annotations

import dataclasses
import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from tensorwell import Plan, Tensor

_MAX_LISTED_NAMES = 8

_Value = TypeVar("_Value")


@dataclasses.dataclass(slots=True)
class Choice:
    """One tensor of a model's plan."""

    name: str
    recipe: str
    """It leaves out the seed and the name, which the plan supplies."""
    reason: str


def to_plan(choices: Iterable[Choice], seed: int | str) -> Plan:
    return Plan({choice.name: choice.recipe for choice in choices}, seed=seed)


def recipe_head(dtype: str, shape: Sequence[int]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def parse_recipe(recipe: str, subject: str) -> Tensor:
    """Parses a recipe, and starts the message of any error with `subject`."""
    try:
        return Tensor.from_recipe(recipe)
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None


def split_operands(recipe: str) -> tuple[str, list[str]]:
    """The recipe with nothing in its braces, and the recipes that were in them."""
    own, operands, depth = "", [], 0
    for token in re.findall(r'"(?:\\.|[^"\\])*"|[^"{}]+|.', recipe, re.DOTALL):
        depth -= token == "}" and depth > 0
        if depth == 0:
            own += token
            operands += [""] * (token == "{")
        else:
            operands[-1] += token
        depth += token == "{"
    return own, operands


def match_overrides(
    overrides: Mapping[str, _Value], names: Sequence[str], *, kind: str = "override"
) -> dict[str, _Value]:
    """The override of each name that has one. An exact name wins, and then the last glob."""
    known = set(names)
    matched: dict[str, _Value] = {}
    for pattern, text in sorted(overrides.items(), key=lambda item: item[0] in known):
        hits = [pattern] if pattern in known else fnmatch.filter(names, pattern)
        if not hits:
            raise ValueError(f"{kind} {pattern!r} matches none of {listed(names)}")
        matched.update(dict.fromkeys(hits, text))
    return matched


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = len(names) - _MAX_LISTED_NAMES
    return ", ".join(map(repr, names[:_MAX_LISTED_NAMES])) + (f" and {more} more" * (more > 0))


def format_table(choices: Iterable[Choice]) -> str:
    rows: list[tuple[str, ...]] = [("NAME", "RECIPE", "REASON")]
    rows += [tuple(map(printable, dataclasses.astuple(choice))) for choice in choices]
    widths = [max(len(row[column]) for row in rows) for column in range(2)]
    return "\n".join(f"{n:{widths[0]}}  {recipe:{widths[1]}}  {why}" for n, recipe, why in rows)


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
