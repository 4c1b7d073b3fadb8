"""What a user may give in place of an input's inferred recipe."""

from __future__ import annotations

import dataclasses
import json
import re
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from tensorwell import Distribution, Tensor, _core
from tensorwell._spec import replace_keys, spell_field
from tensorwell.models._choices import parse_recipe, split_operands
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, STRING, Input
from tensorwell.models._inputs.recipes import spell_numbers

AnyOverride: TypeAlias = str | Distribution | Tensor | ArrayLike

_WHOLE_RECIPE = re.compile(r"[<>|=]?[\w.]+\s*\[")
_HEAD_AND_STEPS = re.compile(r"[^\]]+\]\s*(\|.*)?")
_OWN_SEED_AND_STREAM = re.compile(r" seed=\d+ (stream|name)=")
_QUOTED = r'"(?:\\.|[^"\\])*"'
_REFERENCE = re.compile(
    rf"name=(?:{_QUOTED}|[^\s}}]+)|{_QUOTED}|\$({_QUOTED}|[^\s,()\[\]{{}}|\"]+)"
)
_LITERAL = re.compile(r"[-+.\d\[]|(true|false)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Override:
    text: str
    """A whole recipe, a distribution, or any steps for the inferred one."""
    shape: tuple[int, ...] | None = None
    """The shape, if the user gave one."""

    @property
    def is_inferred(self) -> bool:
        return self.text[:1] in ("", "|")


def references(recipe: str) -> list[str]:
    """The names of the plan's tensors that a recipe reads."""
    found = filter(None, _REFERENCE.findall(recipe))
    return [json.loads(name) if name[0] == '"' else name for name in found]


def parse_override(declared: Input, given: AnyOverride) -> Override:
    """Checks a whole recipe's dtype. Numbers, as text too, stand for a constant."""
    if isinstance(given, Tensor):
        given = given.recipe
    elif given is None:
        raise ValueError(f"override of {declared.name!r} is None; leave it out to infer the input")
    elif not isinstance(given, str):
        given = _as_text(declared, given)
    text = given.strip()
    if not _WHOLE_RECIPE.match(text):
        return Override(f"constant({text.lower()})" if _LITERAL.match(text) else text)
    # A reference means nothing outside its plan.
    alone = text[: text.find("]") + 1] if references(text) else text
    tensor = parse_recipe(alone, f"input {declared.name!r}")
    dtype = STRING if tensor.dtype.kind == "S" else tensor.recipe.partition("[")[0]
    if dtype != declared.dtype:
        shown = "strings" if declared.dtype == STRING else declared.dtype
        raise ValueError(f"override of {declared.name!r} is {text!r}, but the model takes {shown}")
    if dtype != STRING and (bare := _HEAD_AND_STEPS.fullmatch(text)):
        return Override(bare[1] or "", tensor.shape)
    return Override(text, tensor.shape)


def _as_text(declared: Input, given: Distribution | ArrayLike) -> str:
    try:
        distribution = given if isinstance(given, Distribution) else Distribution("constant", given)
        text, arrays, operands = spell_field("dist", distribution)
    except ValueError as error:
        raise ValueError(f"override of {declared.name!r}: {error}") from None
    texts = {key: spell_numbers(array) for key, array in arrays.items()}
    texts |= {key: _core.format_operand(operand) for key, operand in operands.items()}
    return replace_keys(text, texts)


def constant_values(name: str, recipe: str) -> NDArray[Any] | None:
    """The values, if no seed changes them. Other inputs' domains may depend on them."""
    if references(recipe):
        return None
    tensor = parse_recipe(recipe, f"input {name!r}")
    own, operands = split_operands(tensor.recipe)
    is_fixed = re.fullmatch(r"\S+ (constant|iota)\([^|]*", own) is not None and all(
        _OWN_SEED_AND_STREAM.search(split_operands(operand)[0]) for operand in operands
    )
    is_read = is_fixed and tensor.size <= MAX_CONSTANT_SIZE and tensor.dtype.kind != "c"
    return tensor[...] if is_read else None
