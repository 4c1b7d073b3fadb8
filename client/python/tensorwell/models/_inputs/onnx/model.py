"""Reads an ONNX model into a graph."""

from __future__ import annotations

import onnx
from google.protobuf.message import DecodeError

from tensorwell.models._inputs.graph import Dim, Graph, Input
from tensorwell.models._inputs.limits import ModelError, allow_for, check_rank
from tensorwell.models._inputs.onnx import tracing
from tensorwell.models._inputs.onnx.operators import FORM_RULES
from tensorwell.models._inputs.onnx.values import DTYPES, is_small, present_type, repeated_elements


class OnnxModel:
    string_terminator = b"\n"
    benchmark_flags = None
    form_rules = FORM_RULES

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
        allow_for(self._model.ByteSize())
        graph = source.graph
        self._repeated = {t.name: repeated_elements(t) for t in graph.initializer}
        stored = {
            t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))
        }
        self.inputs = [_declared(info) for info in graph.input if info.name not in stored]
        self.order = [*dict.fromkeys(one.name for one in self.inputs)]

    def trace(self) -> Graph:
        return tracing.trace(self._model, self.order, self._repeated)


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which large and external initializers are inputs, with a shape and no data."""
    graph = model.graph
    slim = onnx.ModelProto(
        opset_import=model.opset_import or [onnx.helper.make_opsetid("", 1)],
        functions=model.functions,
        graph=onnx.GraphProto(
            node=graph.node, input=graph.input, output=graph.output, value_info=graph.value_info
        ),
    )
    declared = {info.name: info for info in slim.graph.input}
    weights = [(s.values.name, s.values.data_type, s.dims) for s in graph.sparse_initializer]
    for tensor in graph.initializer:
        if is_small(tensor):
            slim.graph.initializer.append(tensor)
        else:
            weights.append((tensor.name, tensor.data_type, tensor.dims))
    for name, data_type, dims in weights:
        info = declared[name] if name in declared else slim.graph.input.add()
        info.CopyFrom(onnx.helper.make_tensor_value_info(name, data_type, list(dims)))
    return slim


def _declared(info: onnx.ValueInfoProto) -> Input:
    tensor_type = present_type(info.type).tensor_type
    check_rank(info.name, len(tensor_type.shape.dim))
    # Protobuf gives bytes for text that is not UTF-8.
    texts = (info.name, *(dim.dim_param for dim in tensor_type.shape.dim))
    if not all(isinstance(text, str) for text in texts):
        raise ModelError(f"is damaged: the input {info.name!r} has a name that is not UTF-8")
    if tensor_type.elem_type not in DTYPES:
        kind = (present_type(info.type).WhichOneof("value") or "").removesuffix("_type")
        held = f"is a {kind}" if kind in ("sequence", "map") else "is not a tensor of a known dtype"
        raise ModelError(f"has the input {info.name!r}, which {held}; a plan holds only tensors")
    axes: list[int | Dim] = []
    for axis, dim in enumerate(tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            axes.append(dim.dim_value)
        elif dim.dim_param not in ("", "?", "None", "-1"):
            axes.append(Dim(dim.dim_param))
        else:
            axes.append(Dim.unnamed(info.name, axis))
    has_rank = tensor_type.HasField("shape")
    return Input(info.name, DTYPES[tensor_type.elem_type], tuple(axes) if has_rank else None)
