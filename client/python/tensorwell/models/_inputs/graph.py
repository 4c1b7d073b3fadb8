"""A model's graph, whatever its format."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensorwell.models._inputs.demands import Demand, at_least
from tensorwell.models._inputs.domains import FREE, Domain, Shape
from tensorwell.models._inputs.limits import Cause, spend

STRING = "S16"
"""The dtype of a string input, unless an override gives another length."""

MAX_CONSTANT_SIZE = 1 << 16
"""Larger constants are weights, of which only the shape is read."""

Rule: TypeAlias = Callable[["Node", int], Domain]
"""What a node allows in the operand at a position, given what its outputs must hold."""

_Row = TypeVar("_Row")

EVERY = -1
Operator: TypeAlias = Mapping[int, Rule]
"""The rule for each operand's position. The key `EVERY` gives the rule for all the others."""


@dataclasses.dataclass(frozen=True)
class Dim:
    """An axis whose size the model leaves open."""

    name: str
    default: int | None = None
    is_named: bool = True

    @classmethod
    def unnamed(cls, input_name: str, axis: int, default: int | None = None) -> Dim:
        return cls(f"{input_name}.{axis}", default, is_named=False)


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    axes: tuple[int | Dim, ...] | None
    """None where even the rank is open."""


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    name: str
    dtype: str | None = None
    shape: Shape | None = None
    constant: NDArray[Any] | None = None
    partial: NDArray[Any] | None = None
    """The known elements of a short, partly constant vector of integers, with NaN for the rest."""
    repeated: NDArray[Any] | None = None
    """A small array that broadcasts to the value, which itself is large or has no known shape."""
    stated: tuple[int | str | None, ...] | None = None
    """The shape that the model states, with the names of dimensions. It may be out of date."""
    quantization: tuple[float, float] | None = None
    """The scale and zero point, where a value's domain is that of the reals it stands for."""
    producer: Node | None = None
    domain: Domain = FREE

    @property
    def is_integer(self) -> bool:
        return integer_range(self.dtype) is not None and self.quantization is None

    @property
    def known_shape(self) -> tuple[int, ...] | None:
        sizes = tuple(size for size in self.shape or () if size is not None)
        return sizes if self.shape is not None and len(sizes) == len(self.shape) else None

    @property
    def size(self) -> int | None:
        return None if (shape := self.known_shape) is None else math.prod(shape)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def elements(self) -> NDArray[Any] | None:
        """An array that broadcasts to the value, if that is the same for all inputs."""
        return self.repeated if self.constant is None else self.constant

    @property
    def sole_element(self) -> float | None:
        """The number that every element is known to be."""
        known = self.elements
        if known is None or known.size == 0 or (known.size > 1 and (known != known.flat[0]).any()):
            return None
        return float(known.flat[0])

    def forget(self) -> None:
        """Drops all that may depend on the sizes of the inputs."""
        self.shape = self.constant = self.partial = self.repeated = None

    def fill_shape(self, shape: Shape | None) -> None:
        """Takes from `shape` only what is not yet known."""
        if self.shape is None:
            self.shape = shape
        elif shape is not None and None in self.shape and len(shape) == len(self.shape):
            self.shape = [b if a is None else a for a, b in zip(self.shape, shape, strict=True)]

    def fill_stated_shape(self, dims: Mapping[str, int]) -> None:
        if self.stated is not None:
            self.fill_shape([dims.get(s) if isinstance(s, str) else s for s in self.stated])

    def size_of(self, axis: int) -> int | None:
        shape = self.shape or ()
        return shape[axis] if -len(shape) <= axis < len(shape) else None


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    op: str
    operator: Operator
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    conditions: Sequence[tuple[Value, bool]] = ()
    """For each branch that the node is in, the flag, and the value for which the branch runs."""
    trusts_guards: bool = False
    """Whether an index may lie outside its table where a clamp or a condition deals with that."""

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.producer = self

    @property
    def required(self) -> Domain:
        """What the first output must hold."""
        return self.outputs[0].domain

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def operand(self, position: int) -> Value:
        """For an operand that is left out, this gives a value of which nothing is known."""
        return (self.inputs[position] if position < len(self.inputs) else None) or Value("")

    def rule(self, position: int) -> Rule | None:
        return self.operator.get(position, self.operator.get(EVERY))


class Task(NamedTuple):
    """A part of working out a graph's shapes and constants."""

    run: Callable[[], Sequence[Demand] | None]
    """Returns what `node` demands of its operands' sizes."""
    results: Sequence[Value]
    node: Node | None = None

    @classmethod
    def checking(cls, output: Value) -> Task:
        """For the model's first output. An empty one is valid, but shows that no work was done."""

        def run() -> list[Demand]:
            return [at_least(size, 1, is_wish=True) for size in output.shape or ()]

        return cls(run, [], output.producer)


@dataclasses.dataclass(frozen=True)
class Sizes:
    dims: Mapping[str, int]
    shapes: Mapping[str, tuple[int, ...]]
    """Of every input."""


@dataclasses.dataclass(frozen=True)
class Graph:
    inputs: Mapping[str, Value]
    nodes: Sequence[Node]
    """In topological order, with the nodes of subgraphs inlined."""
    tasks: Sequence[Task]

    def evaluate(
        self, sizes: Sizes, constants: Mapping[str, NDArray[Any]]
    ) -> Iterator[tuple[Node | None, Sequence[Demand]]]:
        """Runs the tasks afresh, given the values of some inputs. A caller may stop early."""
        for name, value in self.inputs.items():
            value.shape = sizes.shapes[name]
            value.constant = real_values(value, constants[name]) if name in constants else None
        for task in self.tasks:
            for value in task.results:
                value.forget()
            demands = task.run()
            for value in task.results:
                value.fill_stated_shape(sizes.dims)
            yield task.node, demands or ()


def real_values(value: Value, stored: NDArray[Any]) -> NDArray[Any]:
    if value.quantization is None:
        return stored
    spend(stored.size * np.dtype(np.float64).itemsize, Cause.CONSTANTS)
    scale, zero_point = value.quantization
    return (stored.astype(np.float64) - zero_point) * scale


def operator_table(rows: Mapping[str, _Row]) -> dict[str, _Row]:
    """Expands rows whose keys list several operators, with spaces between them."""
    return {name: operator for names, operator in rows.items() for name in names.split()}


def integer_range(dtype: str | None) -> tuple[int, int] | None:
    if dtype is None or not dtype.startswith(("int", "uint")):
        return None
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(limits.min), int(limits.max)
