"""Reads the parts of a TFLite file that inference needs.

The schema's own unpacking has no limit, though any number of places in a file may share one table.
"""

from __future__ import annotations

import dataclasses
import mmap
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ai_edge_litert import schema_py_generated as schema

from tensorwell.models._inputs.graph import STRING
from tensorwell.models._inputs.limits import (
    INTEGER_BYTES,
    NODE_BYTES,
    Cause,
    ModelError,
    check_rank,
    spend,
)

_Item = TypeVar("_Item")


def _names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if name.isupper()}


_OPS = _names(schema.BuiltinOperator)
_DTYPES = {number: name.lower() for number, name in _names(schema.TensorType).items()} | {
    schema.TensorType.STRING: STRING
}


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str | None
    shape: Sequence[int]
    signature: Sequence[int]
    """The shape, with -1 for each open axis."""
    has_rank: bool
    quantization: tuple[float, int] | None
    """The scale and the zero point, where the whole tensor has one of each."""
    data: memoryview
    """The stored values. Empty if there are none, or they are sparse or have several scales."""


@dataclasses.dataclass(frozen=True)
class Operator:
    op: str
    inputs: Sequence[int]
    outputs: Sequence[int]
    options: Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Subgraph:
    tensors: Sequence[Tensor]
    operators: Sequence[Operator]
    inputs: Sequence[int]
    outputs: Sequence[int]


@dataclasses.dataclass(frozen=True)
class Signature:
    subgraph: int
    inputs: Mapping[str, int]


class TfliteFile:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self._data = memoryview(data)
        try:
            model = schema.Model.GetRootAs(data, 0)
            self._ops = _each(model.OperatorCodes, model.OperatorCodesLength(), _op)
            self._buffers = _each(model.Buffers, model.BuffersLength(), self._buffer)
            graphs = _each(model.Subgraphs, model.SubgraphsLength(), _spend_on_subgraph)
            self.subgraphs = [self._subgraph(graph) for graph in graphs]
            self.signatures = dict(
                _each(model.SignatureDefs, model.SignatureDefsLength(), _signature)
            )
            if not graphs:
                raise IndexError
        except (struct.error, IndexError, TypeError, ValueError):
            raise ModelError("is a TFLite model that is truncated or damaged") from None

    def _buffer(self, buffer: Any) -> memoryview:
        if not buffer.DataIsNone():
            return memoryview(buffer.DataAsNumpy())
        # A model of over 2 GiB keeps its data after the flatbuffer.
        start, end = buffer.Offset(), buffer.Offset() + buffer.Size()
        if end > len(self._data):
            raise IndexError
        return self._data[start:end]

    def _subgraph(self, graph: Any) -> Subgraph:
        return Subgraph(
            [self._tensor(graph.Tensors(i)) for i in range(graph.TensorsLength())],
            [self._operator(graph.Operators(i)) for i in range(graph.OperatorsLength())],
            _integers(graph.InputsAsNumpy()),
            _integers(graph.OutputsAsNumpy()),
        )

    def _tensor(self, tensor: Any) -> Tensor:
        name, scheme = _text(tensor.Name()), tensor.Quantization()
        check_rank(name, max(tensor.ShapeLength(), tensor.ShapeSignatureLength()))
        shape = _integers(tensor.ShapeAsNumpy())
        scale_count, quantization = 0 if scheme is None else scheme.ScaleLength(), None
        if scale_count == 1 and scheme.Scale(0):
            quantization = scheme.Scale(0), scheme.ZeroPoint(0) if scheme.ZeroPointLength() else 0
        is_stored = tensor.Buffer() != 0 and scale_count <= 1 and tensor.Sparsity() is None
        return Tensor(
            name,
            _DTYPES.get(tensor.Type()),
            shape,
            _integers(tensor.ShapeSignatureAsNumpy()) or shape,
            tensor.HasRank(),
            quantization,
            self._buffers[tensor.Buffer()] if is_stored else self._data[:0],
        )

    def _operator(self, table: Any) -> Operator:
        # Unpacking this is cheap: it has no list of tables, and its lists of numbers are views.
        operator = schema.OperatorT.InitFromObj(table)
        given = operator.builtinOptions or operator.builtinOptions2
        options = vars(given) if given else {}
        spend(sum(len(text) for text in options.values() if isinstance(text, bytes)), Cause.TABLES)
        inputs, outputs = _integers(table.InputsAsNumpy()), _integers(table.OutputsAsNumpy())
        return Operator(self._ops[operator.opcodeIndex], inputs, outputs, options)


def _each(table_at: Callable[[int], Any], count: int, read: Callable[[Any], _Item]) -> list[_Item]:
    _spend_on_tables(table_at, count)
    return [read(table_at(i)) for i in range(count)]


def _spend_on_subgraph(graph: Any) -> Any:
    """Every subgraph is charged before any is read, so that a refusal comes at once."""
    _spend_on_tables(graph.Tensors, graph.TensorsLength())
    _spend_on_tables(graph.Operators, graph.OperatorsLength())
    return graph


def _spend_on_tables(table_at: Callable[[int], Any], count: int) -> None:
    if count:
        table_at(count - 1)  # A count that leads out of the file is damage.
    spend(NODE_BYTES * count, Cause.TABLES)


def _op(code: Any) -> str:
    return _OPS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "")


def _signature(table: Any) -> tuple[str, Signature]:
    inputs = _each(table.Inputs, table.InputsLength(), lambda i: (_text(i.Name()), i.TensorIndex()))
    return _text(table.SignatureKey()), Signature(table.SubgraphIndex(), dict(inputs))


def _integers(vector: Any) -> list[int]:
    """The schema gives 0 for a vector that is left out."""
    if isinstance(vector, int):
        return []
    spend(INTEGER_BYTES * len(vector), Cause.TABLES)
    return list(vector.tolist())


def _text(name: bytes | None) -> str:
    spend(len(name or b""), Cause.TABLES)
    return (name or b"").decode(errors="replace")
