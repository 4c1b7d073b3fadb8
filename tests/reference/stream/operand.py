"""Operands, and the lists and numbers that can stand in their place.

Only the elements that a result depends on are ever read. So a read is refused exactly when
docs/spec/operands.md says that it fails.
"""

import inspect
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .dtypes import DType, require
from .engines import WITH_STREAMS, stream_for_name


class _Axis(NamedTuple):
    """An axis of a slice: the indices that it takes, and their stride in the whole tensor."""

    indices: range | np.ndarray
    stride: int


def _sliced(shape, index):
    """The first element and the axes of a slice, which is too large for NumPy to take."""
    items = list(index if isinstance(index, tuple) else (index,))
    advanced = [at for at, item in enumerate(items) if isinstance(item, int | list)]
    list_goes_first = bool(advanced) and advanced[-1] - advanced[0] >= len(advanced)
    if ... not in items:
        items.append(...)
    at, missing = items.index(...), len(shape) + 1 - sum(item is not None for item in items)
    items[at : at + 1] = [slice(None)] * missing

    first, axes, axis = 0, [], 0
    for item in items:
        if item is None:
            axes.append(_Axis(range(1), 0))
            continue
        every, stride = range(shape[axis]), math.prod(shape[axis + 1 :])
        axis += 1
        if isinstance(item, int):
            first += every[item] * stride
        elif isinstance(item, slice):
            axes.append(_Axis(every[item], stride))
        else:
            chosen = np.flatnonzero(item) if item and isinstance(item[0], bool) else item
            taken = _Axis(np.array([every[i] for i in chosen], np.int64), stride)
            axes.insert(0 if list_goes_first else len(axes), taken)
    return first, axes


def places(indices, shape):
    """Each row-major index's place on every axis, as int64."""
    rest, result = np.asarray(indices).astype(np.int64), []
    for size in reversed(shape):
        rest, place = np.divmod(rest, max(size, 1))
        result.append(place)
    return result[::-1]


def _unchanged(values):
    return values


@dataclass(frozen=True)
class Operand:
    spec: object
    index: object  # What NumPy would take between brackets.
    fields: frozenset  # Those that its recipe sets.

    @property
    def dtype(self):
        return self.spec.dtype

    @property
    def shape(self):
        return tuple(len(axis.indices) for axis in _sliced(self.spec.shape, self.index)[1])

    def inside(self, outer, position):
        """The operand with what it inherits. `position` is the page's CALL/PARAMETER/EARLIER."""
        require(not self.dtype.is_packed, "an operand is packed")
        spec = self.spec
        has_no_streams = spec.engine not in WITH_STREAMS and not spec.profile
        require(not has_no_streams or bool(self.fields & {"seed", "stream"}), "it needs a seed")
        if "seed" not in self.fields:
            spec = replace(spec, seed=outer.seed)
        if "stream" not in self.fields and spec.engine in WITH_STREAMS and not spec.profile:
            name = f"{outer.stream}/{outer.offset}/{position}"
            spec = replace(spec, stream=stream_for_name(name))
        return replace(self, spec=spec)

    def read(self, indices, prepare=_unchanged):
        """`prepare` of the elements at flat, row-major indices of the slice."""
        from .tensor import elements  # A tensor reads its operands, which are tensors.

        indices, which = np.unique(indices, return_inverse=True)
        first, axes = _sliced(self.spec.shape, self.index)
        source = np.full(len(indices), first, np.int64)
        for (taken, stride), place in zip(axes, places(indices, self.shape), strict=True):
            is_range = isinstance(taken, range)
            source += stride * (taken.start + place * taken.step if is_range else taken[place])
        return prepare(elements(self.spec, source))[which]


@dataclass(frozen=True)
class Given:
    """A list or a number. `prepare` sees all of it, and so refuses it if any element is bad."""

    values: np.ndarray

    @property
    def dtype(self):
        return DType(self.values.dtype.name)

    @property
    def shape(self):
        return self.values.shape

    def read(self, indices, prepare=_unchanged):
        return prepare(self.values.ravel())[indices]


def is_number(argument):
    return isinstance(argument, int | float)


def tensor(argument):
    """An argument of one of the operations in operands.md."""
    if isinstance(argument, Operand):
        return argument
    is_exact = is_number(argument) and -(2**63) <= argument < 2**64 and argument == int(argument)
    if is_exact and argument != 0:  # A float64 holds 0 exactly, and keeps its sign.
        return Given(np.array(int(argument), np.int64 if argument < 0 else np.uint64))
    return Given(np.array(argument, np.float64))


def values_for(scalars, argument):
    """The same, for an argument whose values become the tensor's."""
    source, dtype = tensor(argument), scalars.spec.dtype
    if isinstance(source, Given) and source.shape and dtype.name in ("int64", "uint64"):
        magnitude = np.abs(source.values)
        require(~((magnitude >= 2.0**53) & (magnitude <= 2.0**64)), "a list may have been rounded")
    return source


def inherit(function, outer, call, arguments, keywords):
    """The arguments of `function`, with its operands placed in call number `call` of `outer`."""

    def placed(value, name, earlier=0):
        is_operand = isinstance(value, Operand)
        return value.inside(outer, f"{call}/{name}/{earlier}") if is_operand else value

    if not any(isinstance(value, Operand) for value in (*arguments, *keywords.values())):
        return arguments, keywords
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("scalars", "before")
    ]
    if parameters[0].kind == inspect.Parameter.VAR_POSITIONAL:
        arguments = [placed(value, parameters[0].name, i) for i, value in enumerate(arguments)]
    else:
        arguments = [placed(value, parameters[i].name) for i, value in enumerate(arguments)]
    return arguments, {name: placed(value, name) for name, value in keywords.items()}
