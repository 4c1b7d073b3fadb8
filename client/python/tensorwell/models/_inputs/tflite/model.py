"""Reads a TFLite model into a graph."""

from __future__ import annotations

import math
import mmap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._choices import listed
from tensorwell.models._inputs.flow_rules import PASS
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, Dim, Graph, Input, Node, Value
from tensorwell.models._inputs.limits import (
    NODE_BYTES,
    PART_BYTES,
    Cause,
    ModelError,
    allow_for,
    check_nesting,
    spend,
)
from tensorwell.models._inputs.tflite.file import Tensor, TfliteFile
from tensorwell.models._inputs.tflite.operators import OPERATORS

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
        allow_for(len(data))
        self._file = TfliteFile(data)
        self._entry, self._places = self._find_inputs(signature)
        graph = self._file.subgraphs[self._entry]
        self.inputs = [_declared(n, graph.tensors[place]) for n, place in self._places.items()]
        # A signature lists its inputs in an order of its own.
        positions = {place: i for i, place in enumerate(graph.inputs)}
        self.order = sorted(self._places, key=lambda name: positions.get(self._places[name], 0))
        # Where a model has signatures, benchmark_model runs only those.
        keys = [key for key, s in self._file.signatures.items() if s.subgraph == self._entry]
        self.benchmark_flags = (
            [f"--signature_to_run_for={signature or key}" for key in keys[:1]]
            if keys or not self._file.signatures
            else None
        )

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
            known = self._file.signatures
            if signature not in known:
                raise ModelError(
                    f"has no signature {signature!r}; it has {listed([*known]) or 'none'}"
                )
            return known[signature].subgraph, dict(known[signature].inputs)
        graph, places = self._file.subgraphs[0], dict[str, int]()
        for i, place in enumerate(graph.inputs):
            name = graph.tensors[place].name
            spend(NODE_BYTES + len(name), Cause.TABLES)
            places[name if name and name not in places else f"{name or 'input'}_{i}"] = place
        return 0, places

    def _values(self, subgraph: int) -> list[Value]:
        tensors = self._file.subgraphs[subgraph].tensors
        spend(PART_BYTES * len(tensors), Cause.NODES)
        return [_value(tensor) for tensor in tensors]

    def _add_nodes(self, path: list[int], values: Sequence[Value], nodes: list[Node]) -> None:
        """Adds the nodes of the last subgraph in `path`, which is the stack of calls."""
        check_nesting(len(path) - 1)
        for operator in self._file.subgraphs[path[-1]].operators:
            op, options = operator.op, operator.options
            operand_count = len(operator.inputs) + len(operator.outputs)
            spend(NODE_BYTES + PART_BYTES * operand_count, Cause.NODES)
            inputs = [None if place < 0 else values[place] for place in operator.inputs]
            outputs = [values[place] for place in operator.outputs]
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
                spend(NODE_BYTES * operand_count, Cause.NODES)
                body, inner = self._file.subgraphs[index], self._values(index)
                for argument, place in zip(inputs[skipped:], body.inputs, strict=False):
                    if argument is not None and op != "WHILE":
                        inner[place].constant = argument.constant
                    nodes.append(Node(op, PASS, [argument], [inner[place]]))
                self._add_nodes([*path, index], inner, nodes)
                if key != "condSubgraphIndex":
                    results = zip(body.outputs, outputs, strict=False)
                    nodes += [Node(op, PASS, [inner[place]], [output]) for place, output in results]


def _value(tensor: Tensor) -> Value:
    shape = [None if size < 0 else size for size in tensor.signature]
    value = Value(tensor.name, tensor.dtype, shape, quantization=tensor.quantization)
    is_read = tensor.dtype in _CONSTANT_DTYPES and math.prod(tensor.shape) <= MAX_CONSTANT_SIZE
    if is_read and tensor.data:
        value.constant = _real(
            value, np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)
        )
    elif not shape and not tensor.has_rank:
        value.shape = None
    return value


def _declared(name: str, tensor: Tensor) -> Input:
    """An open axis keeps its stored size by default, so the interpreter needs no resizing."""
    dtype = tensor.dtype or "unknown"
    if dtype in ("resource", "variant", "unknown"):
        raise ModelError(f"has the input {name!r}, of type {dtype}; a plan holds only tensors")
    spend(len(name) * len(tensor.shape), Cause.TABLES)  # An open axis is named after its input.
    sizes = enumerate(zip(tensor.signature, tensor.shape, strict=True))
    axes = (Dim.unnamed(name, i, stored) if size < 0 else size for i, (size, stored) in sizes)
    return Input(name, dtype, tuple(axes))


def _real(value: Value, array: NDArray[Any]) -> NDArray[Any]:
    if value.quantization is None:
        return array
    spend(array.size * np.dtype(np.float64).itemsize, Cause.CONSTANTS)
    scale, zero_point = value.quantization
    return (array.astype(np.float64) - zero_point) * scale
