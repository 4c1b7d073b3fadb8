"""A model's graph, whatever its format, and the pass that finds each input's domain."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import ml_dtypes
from numpy.typing import NDArray

from tensorwell.models._inputs.domains import FREE, Domain, Shape
from tensorwell.models._inputs.limits import Cause, spend

STRING = "S16"
"""The dtype of a string input, unless an override gives another length."""

MAX_CONSTANT_SIZE = 1 << 16
"""Larger constants are weights, of which only the shape is read."""

Rule: TypeAlias = Callable[["Node", int], Domain]
"""What a node allows in the operand at a position, given what its outputs must hold."""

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


@dataclasses.dataclass(eq=False)
class Value:
    name: str
    dtype: str | None = None
    shape: Shape | None = None
    constant: NDArray[Any] | None = None
    partial: NDArray[Any] | None = None
    """The known elements of a short, partly constant vector of integers, with NaN for the rest."""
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

    def size_of(self, axis: int) -> int | None:
        shape = self.shape or ()
        return shape[axis] if -len(shape) <= axis < len(shape) else None


@dataclasses.dataclass(eq=False)
class Node:
    op: str
    operator: Operator
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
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


@dataclasses.dataclass(frozen=True)
class Graph:
    inputs: Mapping[str, Value]
    nodes: Sequence[Node]
    """In topological order, with the nodes of subgraphs inlined."""


class Model(Protocol):
    """What a format's reader gives."""

    @property
    def inputs(self) -> Sequence[Input]: ...

    @property
    def order(self) -> Sequence[str]:
        """The inputs' names, in the order in which a runtime takes them by position."""

    @property
    def benchmark_flags(self) -> Sequence[str] | None:
        """The flags that make benchmark_model run this graph, or None if it cannot."""

    @property
    def string_terminator(self) -> bytes:
        """What follows each string in a raw file, for the tools that run this format."""

    def trace(
        self, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, NDArray[Any]]
    ) -> Graph:
        """The graph, given every input's shape and the values of some."""


def operator_table(rows: Mapping[str, Operator]) -> dict[str, Operator]:
    """Expands rows whose keys list several operators, with spaces between them."""
    return {name: operator for names, operator in rows.items() for name in names.split()}


def integer_range(dtype: str | None) -> tuple[int, int] | None:
    if dtype is None or not dtype.startswith(("int", "uint")):
        return None
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(limits.min), int(limits.max)


def infer_domains(graph: Graph) -> None:
    """Gives each input the domain that all its uses allow.

    A guard is a clamp or a condition that keeps an index within its table. The first pass ignores
    guards, so that indices are spread over the whole table. A second pass relies on them for any
    input that is left with no valid value, such as ids that pick between two tables.
    """
    _narrow(graph)
    settled = {v: v.domain for v in graph.inputs.values() if not v.domain.without_holes().is_empty}
    if len(settled) == len(graph.inputs):
        return
    for node in graph.nodes:
        node.trusts_guards = True
        for value in filter(None, node.inputs):
            value.domain = FREE
    _narrow(graph)
    for value, domain in settled.items():
        value.domain = domain


def _narrow(graph: Graph) -> None:
    varying = {value for value in graph.inputs.values() if value.constant is None}
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(output for output in node.outputs if output.constant is None)
    for node in reversed(graph.nodes):
        cost = _cost_of_rule(node)
        for position, value in enumerate(node.inputs):
            if value not in varying or (rule := node.rule(position)) is None:
                continue
            spend(cost, Cause.BOUNDS)
            if not (allowed := rule(node, position)).is_free:
                allowed = allowed.unbroadcast(value.shape)
                value.domain &= allowed.rounded() if value.is_integer else allowed


def _cost_of_rule(node: Node) -> int:
    """Bounds the bytes that a rule handles: all the node's values, and one name for its reason."""
    values = [*filter(None, node.inputs), *node.outputs]
    constants = sum(4 * value.constant.size for value in values if value.constant is not None)
    bounds = sum(output.domain.low.nbytes + output.domain.high.nbytes for output in node.outputs)
    return len(values) + constants + bounds + max(len(value.name) for value in values)
