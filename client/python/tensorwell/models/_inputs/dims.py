"""Gives a size to each axis that a model leaves open."""

from __future__ import annotations

import operator
import re
from collections.abc import Container, Mapping, Sequence
from typing import SupportsIndex

from tensorwell.models._choices import match_overrides
from tensorwell.models._inputs.graph import Dim, Input, Sizes

_BATCH, _CHANNELS, _SIDE, _OTHER = 1, 3, 224, 16
_DEFAULTS_BY_NAME = (
    (re.compile(r"batch|^(n|b|bs|bsz)$"), _BATCH),
    (re.compile(r"channel|^c$"), _CHANNELS),
    (re.compile(r"height|width|^[hw]$"), _SIDE),
)
# Exporters of decoders give the mask's length one of these names, whatever the new tokens' number.
_TOTAL_LENGTHS = re.compile(r"past_sequence_length ?\+ ?1|total_sequence_length")
_TOTAL_TERMS = ["past_sequence_length", "sequence_length"]


class Dimensions:
    """A model's open dimensions. Those that the user has not set are free."""

    def __init__(
        self,
        inputs: Sequence[Input],
        dims: Mapping[str, SupportsIndex],
        fixed_shapes: Mapping[str, tuple[int, ...]],
    ) -> None:
        """`fixed_shapes` are those of the inputs that have a whole recipe."""
        self._inputs = {declared.name: declared for declared in inputs}
        self._fixed_shapes = fixed_shapes
        defaults: dict[str, int] = {}
        self._kinds: dict[str, object] = {}
        self._first_axes = {
            a.name for i in inputs for a in (i.axes or ())[:1] if isinstance(a, Dim)
        }
        for declared in inputs:
            layout = tuple(None if isinstance(a, Dim) else a for a in declared.axes or ())
            for axis, dim in enumerate(declared.axes or ()):
                if isinstance(dim, Dim):
                    size = _default(dim, axis, len(layout))
                    defaults[dim.name] = min(size, defaults.get(dim.name, size))
                    kind = dim.name if dim.is_named else (declared.dtype, layout, axis)
                    self._kinds.setdefault(dim.name, kind)
        if dims and not defaults:
            name = next(iter(dims))
            raise ValueError(f"dimension {name!r} is unknown: the model has no open ones")
        given = {name: _checked(name, size) for name, size in dims.items()}
        self._given = match_overrides(given, [*defaults], kind="dimension")
        for declared in inputs:
            if declared.name in fixed_shapes:
                _bind(declared, fixed_shapes[declared.name], self._given)
            elif declared.axes is None:
                raise ValueError(
                    f"input {declared.name!r} has no stated shape; override it with a whole "
                    f"recipe, such as '{declared.dtype}[1,{_OTHER}]'"
                )
        self._free = {name: size for name, size in defaults.items() if name not in self._given}
        self._sums = {name: terms for name in self._free if (terms := _terms(name, defaults))}
        self.has_open = bool(defaults)
        self.has_free = bool(self._free)

    def sizes(self, moved: Mapping[str, int]) -> Sizes:
        """With these sizes for some of the free dimensions."""
        dims = {**self._given, **self._free, **moved}
        for name, terms in self._sums.items():
            if name not in moved:
                dims[name] = sum(dims[term] if term in dims else int(term) for term in terms)
        shapes = {
            name: tuple(dims[a.name] if isinstance(a, Dim) else a for a in declared.axes or ())
            for name, declared in self._inputs.items()
        }
        return Sizes(dims, {**shapes, **self._fixed_shapes})

    def defaults(self, moved: Mapping[str, int]) -> dict[str, int]:
        """The sizes of the free dimensions, apart from those that follow as sums."""
        sizes = {**self._free, **moved}
        return {n: size for n, size in sizes.items() if n in moved or n not in self._sums}

    def free_in(self, input_name: str) -> list[str]:
        axes = self._inputs[input_name].axes or ()
        return [a.name for a in axes if isinstance(a, Dim) and a.name in self._free]

    def is_batch(self, name: str) -> bool:
        return name in self._first_axes and self._free[name] == _BATCH

    def twins(self, name: str) -> list[str]:
        """Itself, and if it has no name, the same axis of like inputs, as a cache's layers are."""
        return [other for other in self._free if self._kinds[other] == self._kinds[name]]


def _terms(name: str, known: Container[str]) -> list[str]:
    """The terms of a dimension that is named as a sum."""
    terms = _TOTAL_TERMS if _TOTAL_LENGTHS.fullmatch(name) else [*map(str.strip, name.split("+"))]
    return terms if len(terms) > 1 and all(t in known or t.isdecimal() for t in terms) else []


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
