"""Reads an ONNX model into a graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tensorwell.models._inputs.graph import Dim, Graph, Input
from tensorwell.models._inputs.limits import ModelError, allow_for, check_rank
from tensorwell.models._inputs.onnx import tracing
from tensorwell.models._inputs.onnx.values import DTYPES, is_small, present_type


class OnnxModel:
    string_terminator = b"\n"
    benchmark_flags = None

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
        stored = {
            t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))
        }
        self.inputs = [_declared(info) for info in graph.input if info.name not in stored]
        self.order = [*dict.fromkeys(one.name for one in self.inputs)]

    def trace(
        self, shapes: Mapping[str, tuple[int, ...]], constants: Mapping[str, NDArray[Any]]
    ) -> Graph:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        self._set_sizes(model.graph, shapes)
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(array, name) for name, array in constants.items()
        )
        return tracing.trace(model, [*shapes])

    def _set_sizes(self, graph: onnx.GraphProto, shapes: Mapping[str, tuple[int, ...]]) -> None:
        sizes = {
            axis.name: size
            for declared in self.inputs
            for axis, size in zip(declared.axes or (), shapes[declared.name], strict=False)
            if isinstance(axis, Dim) and axis.is_named
        }
        for info in (*graph.input, *graph.value_info, *graph.output):
            tensor_type = present_type(info.type).tensor_type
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
