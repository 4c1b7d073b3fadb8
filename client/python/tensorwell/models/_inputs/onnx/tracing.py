"""Lists the nodes of an ONNX model, with its functions and subgraphs spliced in."""

from __future__ import annotations

import dataclasses
import functools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import onnx
from numpy.typing import NDArray

from tensorwell.models._inputs import folding
from tensorwell.models._inputs.demands import Demand
from tensorwell.models._inputs.graph import Graph, Node, Operator, Task, Value
from tensorwell.models._inputs.limits import (
    INTEGER_BYTES,
    NODE_BYTES,
    PART_BYTES,
    Cause,
    ModelError,
    check_nesting,
    spend,
)
from tensorwell.models._inputs.move_rules import PASS
from tensorwell.models._inputs.onnx.inference import Body, Call, Inference
from tensorwell.models._inputs.onnx.operators import LOOP_LINKS, OPERATORS, SCAN
from tensorwell.models._inputs.onnx.ordering import in_running_order
from tensorwell.models._inputs.onnx.sizes import SIZE_RULES, spread_stated_shapes
from tensorwell.models._inputs.onnx.values import set_constant, set_stored
from tensorwell.models._inputs.size_rules import demands_of

_PLAIN_ATTRIBUTES = {
    getattr(onnx.AttributeProto, kind) for kind in ("INT", "INTS", "FLOAT", "STRING")
}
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
    conditions: tuple[tuple[Value, bool], ...] = ()

    def find(self, names: Sequence[str]) -> list[Value | None]:
        return [self.values.get(name) if name else None for name in names]


def trace(
    model: onnx.ModelProto, input_names: Sequence[str], repeated: Mapping[str, NDArray[Any] | None]
) -> Graph:
    """`repeated` has what is known of the elements of the weights, which `model` lacks."""
    tracer = _Tracer(model.functions)
    scope = tracer.open_graph(
        model.graph, _Scope(ChainMap(), {}, ChainMap(_opsets(model))), is_main=True
    )
    for name, elements in repeated.items():
        if (weight := scope.values.get(name)) is not None:
            weight.repeated = elements
    tracer.add_nodes(model.graph.node, scope, depth=0)
    tracer.tasks.append(Task(functools.partial(spread_stated_shapes, tracer.nodes), []))
    outputs = scope.find([info.name for info in model.graph.output[:1]])
    tracer.tasks += map(Task.checking, filter(None, outputs))
    inputs = {name: scope.values[name] or Value(name) for name in input_names}
    return Graph(inputs, tracer.nodes, tracer.tasks)


class _Tracer:
    def __init__(self, functions: Sequence[onnx.FunctionProto]) -> None:
        self.nodes: list[Node] = []
        # Inference and folding are slow, so they wait until the graph is known to be within limits.
        self.tasks: list[Task] = []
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

    def open_graph(self, graph: onnx.GraphProto, outer: _Scope, *, is_main: bool = False) -> _Scope:
        spend(NODE_BYTES * self._count_nodes(graph.node), Cause.NODES)
        # Elsewhere, a dimension may have an input's name for it by chance.
        local = self._new_values(graph, (*graph.value_info, *graph.output), {}, with_names=is_main)
        spend(PART_BYTES * (len(graph.input) + len(graph.initializer)), Cause.NODES)
        for info in graph.input:
            local[info.name] = value = Value(info.name)
            self._inference.state(value, info.type, with_names=is_main)
            if is_main:
                value.fill_stated_shape({})
        for sparse in graph.sparse_initializer:
            local[sparse.values.name] = Value(sparse.values.name)
        for tensor in graph.initializer:
            set_stored(local.setdefault(tensor.name, Value(tensor.name)), tensor)
        return dataclasses.replace(outer, values=outer.values.new_child({**local}))

    def _new_values(
        self,
        body: onnx.GraphProto | onnx.FunctionProto,
        stated: Sequence[onnx.ValueInfoProto],
        given: Mapping[str, Value],
        *,
        with_names: bool = False,
    ) -> dict[str, Value]:
        """Makes a value for each output of the body's nodes, reusing the caller's in `given`."""
        names = [name for node in body.node for name in node.output]
        spend(body.ByteSize() + PART_BYTES * (len(names) + len(stated)), Cause.NODES)
        made = {name: given.get(name) or Value(name) for name in names}
        for info in stated:
            if info.name in made and info.name not in given:
                self._inference.state(made[info.name], info.type, with_names=with_names)
        return made

    def add_nodes(self, protos: Sequence[onnx.NodeProto], scope: _Scope, depth: int) -> None:
        check_nesting(depth)
        spend(PART_BYTES * sum(len(p.input) + len(p.attribute) for p in protos), Cause.NODES)
        for proto in in_running_order(protos):
            if not proto.output:
                continue
            domain, op_type, _ = callee = _callee(proto)
            op = f"{domain}.{op_type}" if domain else op_type
            inputs, outputs = scope.find(proto.input), scope.find(proto.output)
            for name, value in zip(proto.input, inputs, strict=True):
                if name and value is None and name not in scope.values:
                    raise ModelError(f"is damaged: {op} reads {name!r}, which nothing makes")
            attributes = _attributes(proto, scope)
            if (function := self._functions.get(callee)) is not None:
                inner = self._open_function(function, inputs, outputs, attributes, scope)
                self.add_nodes(function.node, inner, depth + 1)
                continue
            if op == "Constant":
                if not attributes:
                    raise ModelError(f"is damaged: the constant {proto.output[0]!r} has no value")
                set_constant(outputs[0] or Value(""), next(iter(attributes.values()))[0])
                continue
            graphs = {name: pair for name, pair in attributes.items() if pair[0].HasField("g")}
            others = {name: a for name, (a, _) in attributes.items() if name not in graphs}
            call = Call(domain, op_type, scope.opsets, inputs, outputs, others, {})
            if op in _WITH_BODIES:
                self._add_bodies(call, graphs, scope, depth + 1)
            else:
                self._add_operator(op, call, scope)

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
            dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)),
            {**self._new_values(function, function.value_info, results)},
        )
        attributes: dict[str, tuple[onnx.AttributeProto, _Scope]] = {}
        opsets = caller.opsets.new_child(_opsets(function))
        scope = _Scope(values, attributes, opsets, caller.conditions)
        attributes.update({default.name: (default, scope) for default in function.attribute_proto})
        attributes.update(given)
        return scope

    def _add_operator(self, op: str, call: Call, scope: _Scope) -> None:
        plain = {name: a for name, a in call.attributes.items() if a.type in _PLAIN_ATTRIBUTES}
        spend(INTEGER_BYTES * sum(len(a.ints) for a in plain.values()), Cause.NODES)
        attributes = {name: onnx.helper.get_attribute_value(a) for name, a in plain.items()}
        if op == "ConstantOfShape" and "value" in call.attributes:
            set_constant(element := Value(""), call.attributes["value"])
            attributes["value"] = element.constant
        # Before opset 11, Resize has the operands of Upsample.
        key = "Upsample" if op == "Resize" and call.opsets.get("", 11) < 11 else op
        outputs = [output or Value("") for output in call.outputs]
        node = Node(op, OPERATORS.get(key, {}), call.inputs, outputs, attributes, scope.conditions)
        self.nodes.append(node)
        self.tasks.append(Task(functools.partial(self._evaluate, call, node), outputs, node))

    def _evaluate(self, call: Call, node: Node) -> list[Demand]:
        self._inference.infer(call)
        demands = demands_of(SIZE_RULES.get(node.op), node)
        folding.fold(node.op, node)
        return demands

    def _add_bodies(self, call: Call, graphs: _Attributes, caller: _Scope, depth: int) -> None:
        """Inlines both branches of an If, or a loop's first iteration."""
        op, scopes, bodies = call.op_type, {}, {}
        flag = call.inputs[0] if op == "If" and call.inputs else None
        for name, (attribute, outer) in graphs.items():
            own = () if flag is None else ((flag, name == "then_branch"),)
            outer = dataclasses.replace(outer, conditions=caller.conditions + own)
            scopes[name] = scope = self.open_graph(attribute.g, outer)
            parameters = scope.find([info.name for info in attribute.g.input])
            results = scope.find([info.name for info in attribute.g.output])
            bodies[name] = Body([value or Value("") for value in parameters], results)
        outputs = [output or Value("") for output in call.outputs]
        # The first time gives the parameters their types, and the second the outputs.
        whole = dataclasses.replace(call, bodies=bodies)
        if every_parameter := [value for body in bodies.values() for value in body.parameters]:
            start = dataclasses.replace(whole, outputs=[Value("") for _ in outputs])
            infer = functools.partial(self._inference.infer, start)
            self.tasks.append(Task(infer, every_parameter))
        for name, body in bodies.items():
            # An old Scan has one more operand, before those of its body.
            arguments = call.inputs[len(call.inputs) - len(body.parameters) :]
            for i, pair in enumerate(zip(arguments, body.parameters, strict=False)):
                self._link(op, LOOP_LINKS.get(i, PASS) if op == "Loop" else SCAN, *pair)
            self.add_nodes(graphs[name][0].g.node, scopes[name], depth)
            for result, output in zip(body.results[op == "Loop" :], outputs, strict=False):
                self._link(op, SCAN, result, output)
        self.tasks.append(Task(functools.partial(self._leave_bodies, whole, flag), outputs))

    def _leave_bodies(self, call: Call, flag: Value | None) -> None:
        """If it is known which branch runs, the outputs have the shapes of its results."""
        if flag is not None and (known := flag.sole_element) is not None:
            body = call.bodies.get("then_branch" if known else "else_branch")
            for result, output in zip(body.results if body else (), call.outputs, strict=False):
                if result is not None and output is not None:
                    output.fill_shape(result.shape)
        self._inference.infer(call)

    def _link(self, op: str, link: Operator, source: Value | None, target: Value) -> None:
        spend(NODE_BYTES, Cause.NODES)
        self.nodes.append(Node(op, link, [source], [target]))
        if source is not None and link is PASS:
            self.tasks.append(Task(functools.partial(_pass_shape, source, target), []))


def _pass_shape(source: Value, target: Value) -> None:
    if source.known_shape is not None or target.shape is None:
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
