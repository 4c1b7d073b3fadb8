"""Reads a TFLite model into a graph."""

from __future__ import annotations

import math
import mmap
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell._extras import importing_extra
from tensorwell.models._choices import listed
from tensorwell.models._input_graph import (
    MAX_CONSTANT_SIZE,
    STRING,
    Graph,
    Input,
    ModelError,
    Node,
    Value,
)
from tensorwell.models._tflite_operators import OPERATORS, PASS

with importing_extra("models"):
    from ai_edge_litert import schema_py_generated as schema


def _names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if name.isupper()}


_OPS = _names(schema.BuiltinOperator)
_DTYPES = {number: name.lower() for number, name in _names(schema.TensorType).items()} | {
    schema.TensorType.STRING: STRING
}
_CONSTANT_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)} | {
    f"float{bits}" for bits in (16, 32, 64)
}
# The options that name an operator's subgraphs, and how many operands come before theirs.
_SUBGRAPHS = {
    "IF": (("thenSubgraphIndex", "elseSubgraphIndex"), 1),
    "WHILE": (("condSubgraphIndex", "bodySubgraphIndex"), 0),
    "CALL": (("subgraph",), 0),
    "STABLEHLO_COMPOSITE": (("decompositionSubgraphIndex",), 0),
}


class TfliteModel:
    string_terminator = b"\0"

    def __init__(self, data: bytes | mmap.mmap, signature: str | None) -> None:
        try:
            self._model = schema.ModelT.InitFromPackedBuf(data, 0)
        except (struct.error, IndexError, TypeError, ValueError):
            raise ModelError("is a TFLite model that is truncated or damaged") from None
        self._data = data
        buffers = self._model.buffers or ()
        if not self._model.subgraphs or any(b.offset + b.size > len(data) for b in buffers):
            raise ModelError("is a TFLite model that is truncated or damaged")
        self._entry, self._places = self._find_inputs(signature)
        tensors = self._model.subgraphs[self._entry].tensors
        self.inputs = [_declared(name, tensors[place]) for name, place in self._places.items()]

    def trace(
        self, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, NDArray[Any]]
    ) -> Graph:
        values = self._values(self._entry)
        inputs = {name: values[place] for name, place in self._places.items()}
        for name, value in inputs.items():
            value.shape = shapes[name]
            value.constant = _real(value, constants[name]) if name in constants else None
        nodes: list[Node] = []
        self._add_nodes([self._entry], values, nodes)
        return Graph(inputs, nodes)

    def _find_inputs(self, signature: str | None) -> tuple[int, dict[str, int]]:
        """The subgraph to run, and the place of each input among its tensors."""
        if signature is not None:
            known = {_text(s.signatureKey): s for s in self._model.signatureDefs or ()}
            if signature not in known:
                raise ModelError(
                    f"has no signature {signature!r}; it has {listed([*known]) or 'none'}"
                )
            chosen = known[signature]
            return chosen.subgraphIndex, {_text(i.name): i.tensorIndex for i in chosen.inputs or ()}
        graph, places = self._model.subgraphs[0], dict[str, int]()
        for i, place in enumerate(_integers(graph.inputs)):
            name = _text(graph.tensors[place].name)
            places[name if name and name not in places else f"{name or 'input'}_{i}"] = place
        return 0, places

    def _values(self, subgraph: int) -> list[Value]:
        return [self._value(tensor) for tensor in self._model.subgraphs[subgraph].tensors or ()]

    def _value(self, tensor: Any) -> Value:
        shape = [None if size < 0 else size for size in _signature(tensor)]
        value = Value(_text(tensor.name), _DTYPES.get(tensor.type), shape)
        scales = np.ravel(tensor.quantization.scale) if tensor.quantization else [None]
        if len(scales) == 1 and scales[0]:
            zero_point = (_integers(tensor.quantization.zeroPoint) or [0])[0]
            value.quantization = float(scales[0]), zero_point
        stored_shape = _integers(tensor.shape)
        size = math.prod(stored_shape)
        is_plain = value.dtype in _CONSTANT_DTYPES and len(scales) <= 1 and not tensor.sparsity
        data = self._stored_bytes(tensor.buffer) if is_plain and size <= MAX_CONSTANT_SIZE else b""
        if data:
            value.constant = _real(value, np.frombuffer(data, value.dtype).reshape(stored_shape))
        elif not shape and not tensor.hasRank:
            value.shape = None
        return value

    def _stored_bytes(self, index: int) -> bytes:
        if index == 0:
            return b""
        buffer = self._model.buffers[index]
        if buffer.data is not None:
            return bytes(buffer.data)
        # A model of over 2 GiB keeps its data after the flatbuffer.
        return self._data[buffer.offset : buffer.offset + buffer.size]

    def _add_nodes(self, path: list[int], values: Sequence[Value], nodes: list[Node]) -> None:
        """Adds those of the last subgraph in `path`, which the ones before it call."""
        for operator in self._model.subgraphs[path[-1]].operators or ():
            code = self._model.operatorCodes[operator.opcodeIndex]
            op = _OPS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "")
            inputs = [None if place < 0 else values[place] for place in _integers(operator.inputs)]
            outputs = [values[place] for place in _integers(operator.outputs)]
            given = operator.builtinOptions or operator.builtinOptions2
            options = vars(given) if given else {}
            if op not in _SUBGRAPHS:
                if op == "DEQUANTIZE" and inputs[0] is not None:
                    outputs[0].constant = inputs[0].constant
                if outputs:
                    nodes.append(Node(op, OPERATORS.get(op, {}), inputs, outputs, options))
                continue
            keys, skipped = _SUBGRAPHS[op]
            for key in keys:
                if (index := options[key]) in path:
                    continue
                body, inner = self._model.subgraphs[index], self._values(index)
                for argument, place in zip(inputs[skipped:], _integers(body.inputs), strict=False):
                    if argument is not None and op != "WHILE":
                        inner[place].constant = argument.constant
                    nodes.append(Node(op, PASS, [argument], [inner[place]]))
                self._add_nodes([*path, index], inner, nodes)
                if key != "condSubgraphIndex":
                    results = zip(_integers(body.outputs), outputs, strict=False)
                    nodes += [Node(op, PASS, [inner[place]], [output]) for place, output in results]


def _declared(name: str, tensor: Any) -> Input:
    """An open axis keeps its stored size by default, so the interpreter needs no resizing."""
    dtype = _DTYPES.get(tensor.type, "unknown")
    if dtype in ("resource", "variant", "unknown"):
        raise ModelError(f"has the input {name!r}, of type {dtype}; a plan holds only tensors")
    sizes = enumerate(zip(_signature(tensor), _integers(tensor.shape), strict=True))
    axes = (Input.open_axis(name, i, stored) if size < 0 else size for i, (size, stored) in sizes)
    return Input(name, dtype, tuple(axes))


def _real(value: Value, array: NDArray[Any]) -> NDArray[Any]:
    if value.quantization is None:
        return array
    scale, zero_point = value.quantization
    return (array.astype(np.float64) - zero_point) * scale


def _signature(tensor: Any) -> list[int]:
    return _integers(tensor.shapeSignature) or _integers(tensor.shape)


def _integers(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]


def _text(name: bytes | str | None) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else name or ""
