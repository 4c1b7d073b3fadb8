"""Reads an ONNX model into a graph."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell._extras import importing_extra
from tensorwell.models import _onnx_folding
from tensorwell.models._input_flow_rules import origin
from tensorwell.models._input_graph import (
    MAX_CONSTANT_SIZE,
    STRING,
    Dim,
    Graph,
    Input,
    ModelError,
    Node,
    Operator,
    Value,
)
from tensorwell.models._onnx_operators import LOOP_LINKS, OPERATORS, PASS, SCAN

with importing_extra("models"):
    import onnx
    import onnx.inliner
    from google.protobuf.message import DecodeError

_DTYPES = {
    number: onnx.helper.tensor_dtype_to_np_dtype(number).name
    for number in onnx.helper.get_all_tensor_dtypes()
} | {onnx.TensorProto.STRING: STRING}
# Each round of shape inference gets past one more shape that is computed from another.
_MAX_INFERENCE_ROUNDS = 4
_PLAIN_ATTRIBUTES = {getattr(onnx.AttributeProto, kind) for kind in ("INT", "INTS", "FLOAT")}


class OnnxModel:
    string_terminator = b"\n"

    def __init__(self, source: memoryview | onnx.ModelProto) -> None:
        """`source` is not changed."""
        if isinstance(source, memoryview):
            try:
                source = onnx.ModelProto.FromString(source)
            except DecodeError:
                raise ModelError("is not an ONNX or TFLite model, or is truncated") from None
        # The operator sets are stored after the graph, so a file cut between fields lacks them.
        if not source.HasField("graph") or (source.ir_version >= 3 and not source.opset_import):
            raise ModelError("is not an ONNX or TFLite model, or is truncated")
        self._model = _without_weights(source)
        graph = source.graph
        stored = {
            t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))
        }
        self.inputs = [_declared(info) for info in graph.input if info.name not in stored]

    def trace(
        self, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, NDArray[Any]]
    ) -> Graph:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        self._set_sizes(model.graph, shapes)
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(array, name) for name, array in constants.items()
        )
        try:
            if model.functions:
                model = onnx.inliner.inline_local_functions(model)
            for _ in range(_MAX_INFERENCE_ROUNDS):
                model = onnx.shape_inference.infer_shapes(model, data_prop=True)
                tracer = _Tracer({opset.domain: opset.version for opset in model.opset_import})
                scope = tracer.open_scope(model.graph, ChainMap())
                tracer.add_nodes(model.graph, scope)
                graph = Graph({name: scope[name] for name in shapes}, tracer.nodes)
                if not _lacks_table_size(graph) or not _store_folded(model.graph, scope):
                    break
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ModelError(f"is not a valid ONNX model: {error}") from None
        _onnx_folding.spread_stated_shapes(graph.nodes)
        return graph

    def _set_sizes(self, graph: onnx.GraphProto, shapes: Mapping[str, tuple[int, ...]]) -> None:
        sizes = {
            axis.name: size
            for declared in self.inputs
            for axis, size in zip(declared.axes or (), shapes[declared.name], strict=False)
            if isinstance(axis, Dim) and axis.is_named
        }
        for info in (*graph.input, *graph.value_info, *graph.output):
            tensor_type = _present_type(info).tensor_type
            if info.name in shapes:
                tensor_type.shape.Clear()
                tensor_type.shape.SetInParent()
                for size in shapes[info.name]:
                    tensor_type.shape.dim.add(dim_value=size)
            for dim in tensor_type.shape.dim:
                if dim.dim_param in sizes:
                    dim.dim_value = sizes[dim.dim_param]
                elif dim.dim_value < 0:
                    dim.Clear()


class _Tracer:
    """Lists the nodes of a graph and of its subgraphs, with links between the two."""

    def __init__(self, opsets: Mapping[str, int]) -> None:
        self.nodes: list[Node] = []
        self._opset = opsets.get("", opsets.get("ai.onnx", 1))

    def open_scope(
        self, graph: onnx.GraphProto, outer: ChainMap[str, Value]
    ) -> ChainMap[str, Value]:
        made = {name for node in graph.node for name in node.output}
        local = {name: Value(name) for name in made}
        typed = (info for info in (*graph.value_info, *graph.output) if info.name in made)
        local.update({info.name: _value(info) for info in (*typed, *graph.input)})
        for tensor in graph.initializer:
            local[tensor.name] = _stored(tensor.name, tensor)
        return outer.new_child(local)

    def add_nodes(self, graph: onnx.GraphProto, scope: ChainMap[str, Value]) -> None:
        for proto in graph.node:
            op = proto.op_type
            if proto.domain not in ("", "ai.onnx"):
                op = f"{proto.domain}.{op}"
            if not proto.output:
                continue
            if op == "Constant":
                scope[proto.output[0]] = _constant(proto)
                continue
            inputs = [scope.get(name) if name else None for name in proto.input]
            outputs = [scope[name] for name in proto.output]
            if op in ("If", "Loop", "Scan"):
                self._add_subgraphs(proto, inputs, outputs, scope)
                continue
            attributes = {
                attribute.name: onnx.helper.get_attribute_value(attribute)
                for attribute in proto.attribute
                if attribute.type in _PLAIN_ATTRIBUTES
            }
            # Resize began with the operands of Upsample.
            key = "Upsample" if op == "Resize" and self._opset < 11 else op
            self._add(Node(op, OPERATORS.get(key, {}), inputs, outputs, attributes))

    def _add(self, node: Node) -> None:
        _onnx_folding.fold(node)
        self.nodes.append(node)

    def _add_subgraphs(
        self,
        proto: onnx.NodeProto,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value],
        outer: ChainMap[str, Value],
    ) -> None:
        """Both branches count, and a body counts as its first iteration does."""
        op = proto.op_type
        for body in (attribute.g for attribute in proto.attribute if attribute.HasField("g")):
            scope = self.open_scope(body, outer)
            parameters = [scope[info.name] for info in body.input]
            # An old Scan has one more operand, before those of its body.
            arguments = inputs[len(inputs) - len(parameters) :]
            for i, (argument, parameter) in enumerate(zip(arguments, parameters, strict=False)):
                link = SCAN if op == "Scan" else LOOP_LINKS.get(i, PASS)
                self._link(op, link, argument, parameter)
            self.add_nodes(body, scope)
            results = body.output[1:] if op == "Loop" else body.output
            for result, output in zip(results, outputs, strict=False):
                self._link(op, SCAN, scope.get(result.name), output)

    def _link(self, op: str, link: Operator, source: Value | None, target: Value) -> None:
        if source is not None and link is PASS and target.known_shape is None:
            target.shape = source.shape
        self.nodes.append(Node(op, link, [source], [target]))


def _lacks_table_size(graph: Graph) -> bool:
    """Whether an input indexes something of an unknown shape."""
    inputs = set(graph.inputs.values())
    return any(
        node.op.startswith(("Gather", "Scatter", "NegativeLog", "SoftmaxCross"))
        and node.operand(0).known_shape is None
        and origin(node.operand(1))[0] in inputs
        for node in graph.nodes
    )


def _store_folded(graph: onnx.GraphProto, scope: Mapping[str, Value]) -> bool:
    """Shows shape inference the integers that folding found. Returns whether there were any."""
    is_changed = False
    for node in graph.node:
        constant = scope[node.output[0]].constant if node.output else None
        if constant is not None and constant.dtype == np.int64 and node.op_type != "Constant":
            value = onnx.numpy_helper.from_array(constant)
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output[:1], value=value))
            is_changed = True
    return is_changed


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which large and external initializers are inputs, with a shape and no data."""
    graph = model.graph
    slim = onnx.ModelProto(
        # Before version 4, an initializer had to be an input too.
        ir_version=max(model.ir_version, 4),
        opset_import=model.opset_import or [onnx.helper.make_opsetid("", 1)],
        functions=model.functions,
        graph=onnx.GraphProto(
            node=graph.node, input=graph.input, output=graph.output, value_info=graph.value_info
        ),
    )
    declared = {info.name: info for info in slim.graph.input}
    weights = [(s.values.name, s.values.data_type, s.dims) for s in graph.sparse_initializer]
    for tensor in graph.initializer:
        if _is_small(tensor):
            slim.graph.initializer.append(tensor)
        else:
            weights.append((tensor.name, tensor.data_type, tensor.dims))
    for name, data_type, dims in weights:
        info = declared[name] if name in declared else slim.graph.input.add()
        info.CopyFrom(onnx.helper.make_tensor_value_info(name, data_type, list(dims)))
    return slim


def _is_small(tensor: onnx.TensorProto) -> bool:
    is_external = onnx.external_data_helper.uses_external_data(tensor)
    return not is_external and math.prod(tensor.dims) <= MAX_CONSTANT_SIZE


def _present_type(info: onnx.ValueInfoProto) -> Any:
    """An optional input is always given."""
    return info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type


def _declared(info: onnx.ValueInfoProto) -> Input:
    tensor_type = _present_type(info).tensor_type
    # Protobuf gives bytes for text that is not UTF-8.
    texts = (info.name, *(dim.dim_param for dim in tensor_type.shape.dim))
    if not all(isinstance(text, str) for text in texts):
        raise ModelError(f"is damaged: the input {info.name!r} has a name that is not UTF-8")
    if tensor_type.elem_type not in _DTYPES:
        kind = (_present_type(info).WhichOneof("value") or "").removesuffix("_type")
        held = f"is a {kind}" if kind in ("sequence", "map") else "is not a tensor of a known dtype"
        raise ModelError(f"has the input {info.name!r}, which {held}; a plan holds only tensors")
    axes: list[int | Dim] = []
    for axis, dim in enumerate(tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            axes.append(dim.dim_value)
        elif dim.dim_param not in ("", "?", "None", "-1"):
            axes.append(Dim(dim.dim_param))
        else:
            axes.append(Input.open_axis(info.name, axis))
    has_rank = tensor_type.HasField("shape")
    return Input(info.name, _DTYPES[tensor_type.elem_type], tuple(axes) if has_rank else None)


def _value(info: onnx.ValueInfoProto) -> Value:
    tensor_type = _present_type(info).tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor_type.shape.dim]
    has_rank = tensor_type.HasField("shape")
    return Value(info.name, _DTYPES.get(tensor_type.elem_type), shape if has_rank else None)


def _stored(name: str, tensor: onnx.TensorProto) -> Value:
    dtype = _DTYPES.get(tensor.data_type)
    is_read = dtype not in (None, STRING) and "complex" not in str(dtype) and _is_small(tensor)
    constant = onnx.numpy_helper.to_array(tensor) if is_read else None
    return Value(name, dtype, tuple(tensor.dims), constant)


def _constant(node: onnx.NodeProto) -> Value:
    name, (attribute,) = node.output[0], node.attribute
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _stored(name, value)
    if isinstance(value, onnx.SparseTensorProto):
        return Value(name, _DTYPES.get(value.values.data_type), tuple(value.dims))
    array = np.asarray(value)
    is_text = array.dtype.kind == "S"
    return Value(
        name, STRING if is_text else array.dtype.name, array.shape, None if is_text else array
    )
