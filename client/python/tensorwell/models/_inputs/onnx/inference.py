"""Runs ONNX's inference of dtypes and shapes on one node at a time.

Given a whole model, ONNX sets no limit on ranks, on the values that it propagates or on the calls
that it follows. Here each result is checked before the next node gets it.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import onnx
from google.protobuf.message import DecodeError

from tensorwell.models._inputs.domains import Shape
from tensorwell.models._inputs.graph import Value
from tensorwell.models._inputs.limits import MAX_RANK, Cause, ModelError, check_rank, spend
from tensorwell.models._inputs.onnx.values import DTYPES, present_type, stated_shape

_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
_NEWEST_OPSET = onnx.defs.onnx_opset_version()
# A longer constant decides no shape, unless it has a size for each output.
_MAX_SHOWN_SIZE = 2 * MAX_RANK
# The operands that give an output an axis for each element.
_SHAPE_OPERANDS = {"AffineGrid": 1, "ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}
# The attributes that count axes or operands. Some releases of ONNX use them unchecked.
_COUNTS = ("batch_dims", "num_outputs", "num_scan_inputs")


@dataclasses.dataclass(frozen=True)
class Body:
    parameters: Sequence[Value]
    results: Sequence[Value | None]


@dataclasses.dataclass(frozen=True)
class Call:
    """A node, as inference needs it."""

    domain: str
    op_type: str
    opsets: Mapping[str, int]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value | None]
    attributes: Mapping[str, onnx.AttributeProto]
    """All but the subgraphs."""
    bodies: Mapping[str, Body]


@dataclasses.dataclass(frozen=True)
class _Answer:
    name: str
    dtype: str | None
    shape: Shape | None
    other_type: onnx.TypeProto | None


class Inference:
    def __init__(self) -> None:
        # The types that a value cannot describe, such as those of sequences.
        self._other_types: dict[Value, onnx.TypeProto] = {}
        self._stated_types: dict[Value, onnx.TypeProto] = {}
        # The layers of a model ask the same questions, and so do trials of other sizes.
        self._answers: dict[bytes, Sequence[_Answer]] = {}

    def state(self, value: Value, kind: onnx.TypeProto, *, with_names: bool) -> None:
        """Notes what the model says of a value. That counts only where nothing can be inferred."""
        value.dtype = DTYPES.get(present_type(kind).tensor_type.elem_type, value.dtype)
        if (shape := stated_shape(value.name, kind)) is not None:
            value.stated = tuple(s if with_names or isinstance(s, int) else None for s in shape)
        if kind.WhichOneof("value") not in (None, "tensor_type"):
            self._other_types[value] = self._stated_types[value] = kind

    def infer(self, call: Call) -> None:
        """Gives dtypes and shapes to the outputs, and to the bodies' parameters."""
        _check(call)
        if not _has_schema(call.domain, call.op_type):
            return
        model = onnx.ModelProto(ir_version=onnx.IR_VERSION)
        # onnxruntime takes the newest version of a domain that the model does not import.
        version = call.opsets.get(call.domain, _NEWEST_OPSET)
        model.opset_import.add(domain=call.domain, version=version)
        graph, targets = model.graph, dict[str, Value]()

        operands = [self._add_operand(graph, call, i) for i in range(len(call.inputs))]
        node = graph.node.add(op_type=call.op_type, domain=call.domain, input=operands)
        for i, output in enumerate(call.outputs):
            node.output.append("" if output is None else f"o{i}")
            if output is not None:
                targets[f"o{i}"] = output
                graph.output.add(name=f"o{i}")
        for name, attribute in call.attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        # A body's nodes are inferred separately, so here it has only its inputs and outputs.
        for name, body in call.bodies.items():
            ends = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            ends.SetInParent()
            for i, parameter in enumerate(body.parameters):
                targets[f"{name}.p{i}"] = parameter
                ends.input.add(name=f"{name}.p{i}")
            for i, result in enumerate(body.results):
                self._describe(ends.output.add(name=f"{name}.r{i}"), result)

        request = model.SerializeToString()
        spend(len(request), Cause.SHAPES)
        if request not in self._answers:
            self._answers[request] = _ask(request, targets, data_prop=len(graph.node) > 1)
        for answer in self._answers[request]:
            value = targets[answer.name]
            value.dtype = value.dtype or answer.dtype
            value.fill_shape(answer.shape)
            if answer.other_type is not None and value not in self._stated_types:
                self._other_types[value] = answer.other_type

    def _add_operand(self, graph: onnx.GraphProto, call: Call, position: int) -> str:
        """Adds an operand to `graph`, with any values that may decide a shape. Returns its name."""
        value, name = call.inputs[position], f"i{position}"
        if value is None:
            return ""
        constant, most = value.constant, max(_MAX_SHOWN_SIZE, len(call.outputs))
        if value in self._other_types:
            self._describe(graph.input.add(name=name), value)
        elif constant is not None and constant.size <= most and value.dtype is not None:
            graph.initializer.append(
                onnx.numpy_helper.from_array(constant.astype(value.dtype), name)
            )
        elif value.partial is not None and position == _shape_position(call):
            # ONNX takes a partly known vector only as the shape of something.
            sizes = [None if math.isnan(size) else int(size) for size in value.partial.flat]
            self._describe(graph.input.add(name="shaped"), Value("", "float32", sizes))
            graph.node.add(op_type="Shape", input=["shaped"], output=[name])
        elif value.dtype is not None or value.shape is not None:
            self._describe(graph.input.add(name=name), value)
        return name

    def _describe(self, info: onnx.ValueInfoProto, value: Value | None) -> None:
        if value in self._other_types:
            spend(self._other_types[value].ByteSize(), Cause.SHAPES)
            info.type.CopyFrom(self._other_types[value])
        elif value is not None and (value.dtype is not None or value.shape is not None):
            tensor_type = info.type.tensor_type
            # ONNX needs a dtype, and operators that it does not know nearly always give floats.
            tensor_type.elem_type = _NUMBERS.get(value.dtype, onnx.TensorProto.FLOAT)
            if value.shape is not None:
                tensor_type.shape.SetInParent()
                for size in value.shape:
                    tensor_type.shape.dim.add(dim_value=size)


@functools.lru_cache(maxsize=1024)
def _has_schema(domain: str, op_type: str) -> bool:
    return bool(onnx.defs.has(op_type, domain))


def _ask(request: bytes, targets: Mapping[str, Value], *, data_prop: bool) -> list[_Answer]:
    """A node that ONNX finds fault with gets no answer. A runtime may still accept it."""
    try:
        graph = onnx.shape_inference.infer_shapes(request, data_prop=data_prop).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, DecodeError):
        return []
    answers = []
    parameters = (info for attribute in graph.node[-1].attribute for info in attribute.g.input)
    for info in (*graph.output, *parameters):
        spend(info.ByteSize(), Cause.SHAPES)
        sizes = stated_shape(targets[info.name].name, info.type)
        shape = None if sizes is None else [s if isinstance(s, int) else None for s in sizes]
        dtype, other = DTYPES.get(present_type(info.type).tensor_type.elem_type), None
        if info.type.WhichOneof("value") not in (None, "tensor_type"):
            other = onnx.TypeProto()
            other.CopyFrom(info.type)
        answers.append(_Answer(info.name, dtype, shape, other))
    return answers


def _shape_position(call: Call) -> int | None:
    position = None if call.domain else _SHAPE_OPERANDS.get(call.op_type)
    return position if position is not None and position < len(call.inputs) else None


def _check(call: Call) -> None:
    """Refuses a node on which a single inference could take unbounded time or memory."""
    if call.domain:
        return
    if (position := _shape_position(call)) is not None and (shape := call.inputs[position]):
        check_rank((call.outputs[0] or shape).name, shape.size_of(0) or 0)
    most = max(MAX_RANK, len(call.inputs), len(call.outputs))
    for name in _COUNTS:
        if name in call.attributes and not 0 <= (count := call.attributes[name].i) <= most:
            raise ModelError(f"is not a valid ONNX model: {call.op_type} has {name}={count}")
