"""Gives a size to each axis that a model leaves open."""

from __future__ import annotations

import dataclasses
import operator
import re
from collections.abc import Mapping, Sequence
from typing import SupportsIndex

from tensorwell.models._choices import match_overrides
from tensorwell.models._inputs.graph import Dim, Input

_BATCH, _CHANNELS, _SIDE, _OTHER = 1, 3, 224, 16
_DEFAULTS_BY_NAME = (
    (re.compile(r"batch|^(n|b|bs|bsz)$"), _BATCH),
    (re.compile(r"channel|^c$"), _CHANNELS),
    (re.compile(r"height|width|^[hw]$"), _SIDE),
)
# Exporters of decoders give the mask's length one of these names, whatever the new tokens' number.
_TOTAL_LENGTHS = re.compile(r"past_sequence_length ?\+ ?1|total_sequence_length")
_TOTAL_TERMS = ["past_sequence_length", "sequence_length"]


@dataclasses.dataclass(frozen=True)
class Sizes:
    shapes: dict[str, tuple[int, ...]]
    defaults: dict[str, int]
    """The dimensions that nothing set, and the sizes that they got."""


def resolve_sizes(
    inputs: Sequence[Input],
    dims: Mapping[str, SupportsIndex],
    fixed_shapes: Mapping[str, tuple[int, ...]],
) -> Sizes:
    """`fixed_shapes` are those of the inputs that have a whole recipe."""
    defaults: dict[str, int] = {}
    for declared in inputs:
        for axis, dim in enumerate(declared.axes or ()):
            if isinstance(dim, Dim):
                size = _default(dim, axis, len(declared.axes or ()))
                defaults[dim.name] = min(size, defaults.get(dim.name, size))
    if dims and not defaults:
        raise ValueError(f"dimension {next(iter(dims))!r} is unknown: the model has no open ones")
    given = {name: _checked(name, size) for name, size in dims.items()}
    sizes = match_overrides(given, [*defaults], kind="dimension")
    for declared in inputs:
        if declared.name in fixed_shapes:
            _bind(declared, fixed_shapes[declared.name], sizes)
        elif declared.axes is None:
            raise ValueError(
                f"input {declared.name!r} has no stated shape; override it with a whole recipe, "
                f"such as '{declared.dtype}[1,{_OTHER}]'"
            )
    unset = {name: size for name, size in defaults.items() if name not in sizes}
    sizes |= unset
    for name in [*unset]:
        terms = [term.strip() for term in name.split("+")]
        terms = _TOTAL_TERMS if _TOTAL_LENGTHS.fullmatch(name) else terms
        if len(terms) > 1 and all(term in sizes or term.isdecimal() for term in terms):
            sizes[name] = sum(sizes[term] if term in sizes else int(term) for term in terms)
            del unset[name]
    shapes = {
        declared.name: tuple(
            sizes[a.name] if isinstance(a, Dim) else a for a in declared.axes or ()
        )
        for declared in inputs
    }
    return Sizes({**shapes, **fixed_shapes}, unset)


def _default(dim: Dim, axis: int, rank: int) -> int:
    if dim.default is not None:
        return dim.default
    for pattern, size in _DEFAULTS_BY_NAME if dim.is_named else ():
        if pattern.search(dim.name.lower()):
            return size
    is_length = dim.is_named and re.search("seq|len|time|token", dim.name.lower())
    return _BATCH if axis == 0 and not is_length and (rank > 1 or not dim.is_named) else _OTHER


def _checked(name: str, size: SupportsIndex) -> int:
    try:
        number = operator.index(size)
    except TypeError:
        number = -1
    if not 0 <= number < 2**63:
        raise ValueError(f"dimension {name!r} is {size!r}; give a whole number, from 0")
    return number


def _bind(declared: Input, shape: tuple[int, ...], sizes: dict[str, int]) -> None:
    """Sets the dimensions that `shape` decides, so that other inputs follow it."""
    if declared.axes is None:
        return
    wanted = [
        sizes.setdefault(axis.name, size) if isinstance(axis, Dim) else axis
        for axis, size in zip(declared.axes, shape, strict=False)
    ]
    if len(shape) != len(declared.axes) or wanted != [*shape]:
        shown = (
            f"{a.name}={sizes.get(a.name, '?')}" if isinstance(a, Dim) else str(a)
            for a in declared.axes
        )
        raise ValueError(
            f"override of {declared.name!r} has the shape {[*shape]}, but the model takes "
            f"[{', '.join(shown)}]"
        )
