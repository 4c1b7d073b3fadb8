"""Lists the nodes of an ONNX model, with its functions and subgraphs spliced in."""

from __future__ import annotations

import dataclasses
import functools
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import onnx

from tensorwell.models._inputs.flow_rules import PASS
from tensorwell.models._inputs.graph import Graph, Node, Operator, Value
from tensorwell.models._inputs.limits import (
    INTEGER_BYTES,
    NODE_BYTES,
    PART_BYTES,
    Cause,
    check_nesting,
    spend,
)
from tensorwell.models._inputs.onnx import folding
from tensorwell.models._inputs.onnx.inference import Body, Call, Inference
from tensorwell.models._inputs.onnx.operators import LOOP_LINKS, OPERATORS, SCAN
from tensorwell.models._inputs.onnx.values import set_constant, set_stored

_PLAIN_ATTRIBUTES = {getattr(onnx.AttributeProto, kind) for kind in ("INT", "INTS", "FLOAT")}
_WITH_BODIES = ("If", "Loop", "Scan", "SequenceMap")

# Each attribute comes with the scope in which it was written, which a subgraph needs.
_Attributes: TypeAlias = Mapping[str, tuple[onnx.AttributeProto, "_Scope"]]
_FunctionKey: TypeAlias = tuple[str, str, str]
_Values: TypeAlias = Sequence[Value | None]


@dataclasses.dataclass(frozen=True)
class _Scope:
    """What the names in a graph, or in one call of a function, stand for."""

    values: ChainMap[str, Value | None]
    attributes: _Attributes
    opsets: ChainMap[str, int]

    def find(self, names: Sequence[str]) -> list[Value | None]:
        return [self.values.get(name) if name else None for name in names]


def trace(model: onnx.ModelProto, input_names: Sequence[str]) -> Graph:
    tracer = _Tracer(model.functions)
    scope = tracer.open_graph(model.graph, _Scope(ChainMap(), {}, ChainMap(_opsets(model))))
    tracer.add_nodes(model.graph.node, scope, depth=0)
    for task in tracer.tasks:
        task()
    folding.spread_stated_shapes(tracer.nodes)
    return Graph({name: scope.values[name] or Value(name) for name in input_names}, tracer.nodes)


class _Tracer:
    def __init__(self, functions: Sequence[onnx.FunctionProto]) -> None:
        self.nodes: list[Node] = []
        # Inference and folding are slow, so they wait until the graph is known to be within limits.
        self.tasks: list[Callable[[], None]] = []
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self._node_counts: dict[_FunctionKey, int] = {}
        self._inference = Inference()

    def _count_nodes(self, protos: Sequence[onnx.NodeProto], depth: int = 0) -> int:
        """Counts a function's nodes at every call, but reads it once. Subgraphs are not counted."""
        check_nesting(depth)
        count = len(protos)
        for key in filter(self._functions.__contains__, map(_callee, protos)):
            if key not in self._node_counts:
                self._node_counts[key] = self._count_nodes(self._functions[key].node, depth + 1)
            count += self._node_counts[key]
        return count

    def open_graph(self, graph: onnx.GraphProto, outer: _Scope) -> _Scope:
        spend(NODE_BYTES * self._count_nodes(graph.node), Cause.NODES)
        local = self._new_values(graph, (*graph.value_info, *graph.output), {})
        spend(PART_BYTES * (len(graph.input) + len(graph.initializer)), Cause.NODES)
        for info in graph.input:
            local[info.name] = value = Value(info.name)
            self._inference.set_type(value, info.type)
        for tensor in graph.initializer:
            set_stored(local.setdefault(tensor.name, Value(tensor.name)), tensor)
        return dataclasses.replace(outer, values=outer.values.new_child({**local}))

    def _new_values(
        self,
        body: onnx.GraphProto | onnx.FunctionProto,
        stated: Sequence[onnx.ValueInfoProto],
        given: Mapping[str, Value],
    ) -> dict[str, Value]:
        """Makes a value for each output of the body's nodes, reusing the caller's in `given`."""
        names = [name for node in body.node for name in node.output]
        spend(body.ByteSize() + PART_BYTES * (len(names) + len(stated)), Cause.NODES)
        made = {name: given.get(name) or Value(name) for name in names}
        for info in stated:
            if info.name in made and info.name not in given:
                self._inference.set_type(made[info.name], info.type)
        return made

    def add_nodes(self, protos: Sequence[onnx.NodeProto], scope: _Scope, depth: int) -> None:
        check_nesting(depth)
        for proto in protos:
            spend(PART_BYTES * (len(proto.input) + len(proto.attribute)), Cause.NODES)
            if not proto.output:
                continue
            domain, op_type, _ = callee = _callee(proto)
            op = f"{domain}.{op_type}" if domain else op_type
            inputs, outputs = scope.find(proto.input), scope.find(proto.output)
            attributes = _attributes(proto, scope)
            if (function := self._functions.get(callee)) is not None:
                inner = self._open_function(function, inputs, outputs, attributes, scope)
                self.add_nodes(function.node, inner, depth + 1)
                continue
            if op == "Constant":
                ((attribute, _),) = attributes.values()
                set_constant(outputs[0] or Value(""), attribute)
                continue
            graphs = {name: pair for name, pair in attributes.items() if pair[0].HasField("g")}
            others = {name: a for name, (a, _) in attributes.items() if name not in graphs}
            call = Call(domain, op_type, scope.opsets, inputs, outputs, others, {})
            if op in _WITH_BODIES:
                self._add_bodies(call, graphs, depth + 1)
            else:
                self._add_operator(op, call)

    def _open_function(
        self,
        function: onnx.FunctionProto,
        inputs: _Values,
        outputs: _Values,
        given: _Attributes,
        caller: _Scope,
    ) -> _Scope:
        parts = (function.input, function.output, function.attribute_proto, function.opset_import)
        spend(PART_BYTES * sum(map(len, parts)), Cause.NODES)
        results = {n: v for n, v in zip(function.output, outputs, strict=False) if v is not None}
        values = ChainMap[str, Value | None](
            dict(zip(function.input, inputs, strict=False)),
            {**self._new_values(function, function.value_info, results)},
        )
        attributes: dict[str, tuple[onnx.AttributeProto, _Scope]] = {}
        scope = _Scope(values, attributes, caller.opsets.new_child(_opsets(function)))
        attributes.update({default.name: (default, scope) for default in function.attribute_proto})
        attributes.update(given)
        return scope

    def _add_operator(self, op: str, call: Call) -> None:
        plain = {name: a for name, a in call.attributes.items() if a.type in _PLAIN_ATTRIBUTES}
        spend(INTEGER_BYTES * sum(len(a.ints) for a in plain.values()), Cause.NODES)
        attributes = {name: onnx.helper.get_attribute_value(a) for name, a in plain.items()}
        # Before opset 11, Resize has the operands of Upsample.
        key = "Upsample" if op == "Resize" and call.opsets.get("", 1) < 11 else op
        outputs = [output or Value("") for output in call.outputs]
        node = Node(op, OPERATORS.get(key, {}), call.inputs, outputs, attributes)
        self.nodes.append(node)
        self.tasks.append(functools.partial(self._inference.infer, call))
        self.tasks.append(functools.partial(folding.fold, node))

    def _add_bodies(self, call: Call, graphs: _Attributes, depth: int) -> None:
        """Inlines both branches of an If, or a loop's first iteration."""
        op, scopes, bodies = call.op_type, {}, {}
        for name, (attribute, outer) in graphs.items():
            scopes[name] = scope = self.open_graph(attribute.g, outer)
            parameters = scope.find([info.name for info in attribute.g.input])
            results = scope.find([info.name for info in attribute.g.output])
            bodies[name] = Body([value or Value("") for value in parameters], results)
        # The first time gives the parameters their types, and the second the outputs.
        infer = functools.partial(self._inference.infer, dataclasses.replace(call, bodies=bodies))
        self.tasks.append(infer)
        for name, body in bodies.items():
            # An old Scan has one more operand, before those of its body.
            arguments = call.inputs[len(call.inputs) - len(body.parameters) :]
            for i, pair in enumerate(zip(arguments, body.parameters, strict=False)):
                self._link(op, LOOP_LINKS.get(i, PASS) if op == "Loop" else SCAN, *pair)
            self.add_nodes(graphs[name][0].g.node, scopes[name], depth)
            for result, output in zip(body.results[op == "Loop" :], call.outputs, strict=False):
                self._link(op, SCAN, result, output or Value(""))
        self.tasks.append(infer)

    def _link(self, op: str, link: Operator, source: Value | None, target: Value) -> None:
        spend(NODE_BYTES, Cause.NODES)
        self.nodes.append(Node(op, link, [source], [target]))
        if source is not None and link is PASS:
            self.tasks.append(functools.partial(_pass_shape, source, target))


def _pass_shape(source: Value, target: Value) -> None:
    if target.known_shape is None:
        target.shape = source.shape


def _attributes(node: onnx.NodeProto, scope: _Scope) -> _Attributes:
    """Resolves references to the enclosing function's attributes, and drops unset ones."""
    found = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            found[attribute.name] = attribute, scope
        elif (given := scope.attributes.get(attribute.ref_attr_name)) is not None:
            spend(given[0].ByteSize(), Cause.NODES)
            found[attribute.name] = given
    return found


def _callee(node: onnx.NodeProto) -> _FunctionKey:
    return _domain(node.domain), node.op_type, node.overload


def _opsets(importer: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_domain(opset.domain): opset.version for opset in importer.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name
