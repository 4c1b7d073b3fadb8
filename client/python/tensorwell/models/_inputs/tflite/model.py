"""Reads a TFLite model into a graph."""

from __future__ import annotations

import dataclasses
import functools
import math
import mmap
from collections.abc import Callable, Sequence

import numpy as np

from tensorwell.models._choices import listed
from tensorwell.models._inputs.demands import Demand
from tensorwell.models._inputs.folding import MAX_REPEATED_SIZE, repeated_in
from tensorwell.models._inputs.graph import (
    MAX_CONSTANT_SIZE,
    Dim,
    Graph,
    Input,
    Node,
    Task,
    Value,
    real_values,
)
from tensorwell.models._inputs.limits import (
    NODE_BYTES,
    PART_BYTES,
    Cause,
    ModelError,
    allow_for,
    check_nesting,
    spend,
)
from tensorwell.models._inputs.move_rules import PASS
from tensorwell.models._inputs.tflite.file import Tensor, TfliteFile
from tensorwell.models._inputs.tflite.operators import FORM_RULES, OPERATORS
from tensorwell.models._inputs.tflite.sizes import fold, resize_and_fold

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
    form_rules = FORM_RULES

    def __init__(self, data: bytes | mmap.mmap, signature: str | None) -> None:
        allow_for(len(data))
        self._file = TfliteFile(data)
        self._entry, self._places = self._find_inputs(signature)
        graph = self._file.subgraphs[self._entry]
        self.inputs = [_declared(n, graph.tensors[place]) for n, place in self._places.items()]
        # Otherwise the shapes that the file stores are right.
        self._has_open_axes = any(isinstance(a, Dim) for i in self.inputs for a in i.axes or ())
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

    def trace(self) -> Graph:
        values = self._values(self._entry)
        tracer = _Trace()
        self._add_nodes([self._entry], values, tracer, ())
        outputs = self._file.subgraphs[self._entry].outputs
        tracer.tasks += (Task.checking(values[place]) for place in outputs[:1])
        inputs = {name: values[place] for name, place in self._places.items()}
        return Graph(inputs, tracer.nodes, tracer.tasks)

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

    def _add_nodes(
        self,
        path: list[int],
        values: Sequence[Value],
        trace: _Trace,
        conditions: tuple[tuple[Value, bool], ...],
    ) -> None:
        """Adds the nodes of the last subgraph in `path`, which is the stack of calls."""
        check_nesting(len(path) - 1)
        for operator in self._file.subgraphs[path[-1]].operators:
            op, options = operator.op, operator.options
            operand_count = len(operator.inputs) + len(operator.outputs)
            spend(NODE_BYTES + PART_BYTES * operand_count, Cause.NODES)
            inputs = [None if place < 0 else values[place] for place in operator.inputs]
            outputs = [values[place] for place in operator.outputs]
            if op not in _SUBGRAPHS:
                if outputs:
                    node = Node(op, OPERATORS.get(op, {}), inputs, outputs, options, conditions)
                    trace.add(node, resize_and_fold if self._has_open_axes else fold)
                continue
            keys, skipped = _SUBGRAPHS[op]
            for key in keys:
                if (index := options[key]) in path:
                    continue
                spend(NODE_BYTES * operand_count, Cause.NODES)
                body, inner = self._file.subgraphs[index], self._values(index)
                for argument, place in zip(inputs[skipped:], body.inputs, strict=False):
                    trace.add(Node(op, PASS, [argument], [inner[place]]), _enter)
                flag = inputs[0] if op == "IF" else None
                own = () if flag is None else ((flag, key == keys[0]),)
                self._add_nodes([*path, index], inner, trace, conditions + own)
                if key != "condSubgraphIndex":
                    for place, output in zip(body.outputs, outputs, strict=False):
                        trace.add(Node(op, PASS, [inner[place]], [output]), _leave)


@dataclasses.dataclass
class _Trace:
    nodes: list[Node] = dataclasses.field(default_factory=list)
    tasks: list[Task] = dataclasses.field(default_factory=list)

    def add(self, node: Node, run: Callable[[Node], Sequence[Demand] | None]) -> None:
        self.nodes.append(node)
        self.tasks.append(Task(functools.partial(run, node), node.outputs, node))


def _enter(link: Node) -> None:
    """A loop's later iterations may differ from its first."""
    argument, parameter = link.operand(0), link.outputs[0]
    if link.op != "WHILE":
        parameter.shape = argument.shape
        parameter.constant, parameter.repeated = argument.constant, argument.repeated


def _leave(link: Node) -> None:
    if link.op not in ("IF", "WHILE"):
        link.outputs[0].shape = link.operand(0).shape


def _value(tensor: Tensor) -> Value:
    shape = tuple(None if size < 0 else size for size in tensor.signature)
    value = Value(tensor.name, tensor.dtype, shape, quantization=tensor.quantization)
    size = math.prod(tensor.shape)
    is_index = tensor.dtype in ("int32", "int64") and value.quantization is None
    is_read = size <= (MAX_REPEATED_SIZE if is_index else MAX_CONSTANT_SIZE)
    if is_read and tensor.dtype in _CONSTANT_DTYPES and tensor.data:
        stored = np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)
        if size <= MAX_CONSTANT_SIZE:
            value.constant = real_values(value, stored)
        else:
            value.repeated = repeated_in(stored)
    elif not shape and not tensor.has_rank:
        value.shape = None
    value.stated = None if value.shape is None else shape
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
