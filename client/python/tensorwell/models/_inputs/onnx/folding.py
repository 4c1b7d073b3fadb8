"""Works out what ONNX's shape inference leaves open: small constants, and some shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, Node, Value
from tensorwell.models._inputs.limits import MAX_RANK, Cause, spend

_Array: TypeAlias = NDArray[Any]


def _axes(node: Node, given: _Array | None) -> tuple[int, ...] | None:
    axes = node.attributes.get("axes", given)
    return None if axes is None else tuple(np.ravel(axes))


def _divide(node: Node, a: _Array, b: _Array) -> Any:
    return (a / b).astype(a.dtype)


def _reshape(node: Node, data: _Array, shape: _Array) -> Any:
    return data.reshape([size or data.shape[axis] for axis, size in enumerate(shape)])


def _range(node: Node, start: _Array, limit: _Array, step: _Array) -> Any:
    first, end, stride = start.item(), limit.item(), step.item()
    fits = stride != 0 and (end - first) / stride <= MAX_CONSTANT_SIZE
    return np.arange(first, end, stride, dtype=start.dtype) if fits else None


def _concatenate(node: Node, *parts: _Array) -> Any:
    fits = sum(part.size for part in parts) <= MAX_CONSTANT_SIZE
    return np.concatenate(parts, node.attributes["axis"]) if fits else None


def _slice(node: Node, data: _Array, *given: _Array | None) -> Any:
    """Folds only slices of vectors, which is enough for shapes."""
    cut: dict[str, Any] = dict(node.attributes)
    cut.update(zip(("starts", "ends", "axes", "steps"), given, strict=False))
    if data.ndim != 1 or cut.get("starts") is None or cut.get("ends") is None:
        return None
    (start,), (end,) = cut["starts"], cut["ends"]
    (step,) = [1] if cut.get("steps") is None else cut["steps"]
    return data[max(int(start), -len(data)) : int(end) : int(step)]


def _dequantize(node: Node, data: _Array, scale: _Array, zero: _Array | None = None) -> Any:
    if scale.size != 1 or (zero is not None and zero.size != 1):
        return None
    return (data.astype(np.float64) - (0 if zero is None else zero)) * scale


def _broadcast(operation: Callable[..., Any]) -> Callable[..., Any]:
    def fold(node: Node, *operands: _Array) -> Any:
        size = math.prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
        return operation(node, *operands) if size <= MAX_CONSTANT_SIZE else None

    return fold


_FOLDS: dict[str, Callable[..., Any]] = {
    "Identity": lambda node, data: data,
    "Cast": lambda node, data: data.astype(node.outputs[0].dtype),
    "Neg": lambda node, data: -data,
    "Sqrt": lambda node, data: np.sqrt(data),
    "Add": _broadcast(lambda node, a, b: a + b),
    "Sub": _broadcast(lambda node, a, b: a - b),
    "Mul": _broadcast(lambda node, a, b: a * b),
    "Div": _broadcast(_divide),
    "Reshape": _reshape,
    "Squeeze": lambda node, data, axes=None: np.squeeze(data, _axes(node, axes)),
    "Unsqueeze": lambda node, data, axes=None: np.expand_dims(data, _axes(node, axes) or ()),
    "Concat": _concatenate,
    "Slice": _slice,
    "Gather": lambda node, data, places: data.take(places, 0) if data.ndim == 1 else None,
    "Range": _range,
    "DequantizeLinear": _dequantize,
}
# Those that also fold a partly known shape, and how many of their first operands may be one.
_PARTIAL_OPERANDS = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Concat"), MAX_RANK),
    **dict.fromkeys(("Identity", "Cast", "Gather", "Slice", "Squeeze", "Unsqueeze"), 1),
}
# A float holds every integer up to this.
_MAX_EXACT = 2**53


_ELEMENTWISE = {
    *("Abs", "Cast", "Ceil", "Clip", "Cos", "Erf", "Exp", "Floor", "Gelu", "Identity", "LeakyRelu"),
    *("Log", "LogSoftmax", "Neg", "Not", "Relu", "Sigmoid", "Sin", "Softmax", "Sqrt", "Tanh"),
    *("Add", "Sub", "Mul", "Div", "Pow", "CastLike"),
}


def spread_stated_shapes(nodes: Sequence[Node]) -> None:
    """Carries the outputs' shapes back through elementwise nodes, to the nodes that decide them."""
    for node in reversed(nodes):
        if node.op in _ELEMENTWISE and node.outputs[0].known_shape is not None:
            operands = node.inputs[:1] if node.op == "CastLike" else node.inputs
            shaped = {value for value in operands if value is not None and value.known_shape != ()}
            # Of two, either may be the one that is broadcast.
            if len(shaped) == 1 and (value := shaped.pop()).known_shape is None:
                value.shape = node.outputs[0].shape


def fold(node: Node) -> None:
    """Gives the node's output its value, if that is small and the same for all inputs."""
    result, source = node.outputs[0], node.operand(0)
    if node.op == "Shape" and source.shape is not None:
        sizes = source.shape[node.attributes.get("start") : node.attributes.get("end")]
        value: Any = np.array(sizes, np.float64 if None in sizes else np.int64)
        is_partial = None in sizes
    elif node.op == "Size" and source.known_shape is not None:
        value, is_partial = np.array(math.prod(map(float, source.known_shape))), True
    elif node.op == "CastLike" and source.constant is not None:
        value, is_partial = source.constant.astype(node.operand(1).dtype), False
    elif node.op in _FOLDS:
        value, is_partial = _folded(node)
    else:
        return
    if value is None or np.size(value) > MAX_CONSTANT_SIZE:
        return
    value = np.asarray(value)
    spend(value.nbytes, Cause.CONSTANTS)
    if is_partial:
        is_known = abs(value) <= _MAX_EXACT
        if not is_known.all():
            if value.size <= MAX_RANK and is_known.any():
                result.partial = np.where(is_known, value, math.nan)
            return
        value = value.astype(result.dtype or np.int64)
    result.constant, result.shape = value, value.shape


def _folded(node: Node) -> tuple[Any, bool]:
    """The value if there is one, and whether it has floats for integers, with NaN for unknowns."""
    operands = [None if value is None else value.constant for value in node.inputs]
    unknown = [i for i, operand in enumerate(operands) if operand is None and node.has(i)]
    for i in unknown:
        may_be_partial = i < _PARTIAL_OPERANDS.get(node.op, 0) and _holds_sizes(node.outputs[0])
        operands[i] = _partial(node.operand(i)) if may_be_partial else None
        if operands[i] is None:
            return None, False
    spend(sum(np.size(operand) for operand in operands if operand is not None), Cause.CONSTANTS)
    operation = _FOLDS["Identity" if unknown and node.op == "Cast" else node.op]
    try:
        with np.errstate(all="ignore"):
            return operation(node, *operands), bool(unknown)
    except (ValueError, IndexError):
        return None, False  # Such a node fails if it runs, but may be in a branch that does not.


def _partial(value: Value) -> _Array | None:
    shape = value.known_shape
    if value.partial is not None or shape is None or not _holds_sizes(value):
        return value.partial
    return np.full(shape, math.nan) if len(shape) <= 1 and 0 <= sum(shape) <= MAX_RANK else None


def _holds_sizes(value: Value) -> bool:
    return value.dtype in ("int32", "int64")
