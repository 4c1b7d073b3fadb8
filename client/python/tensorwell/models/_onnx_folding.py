"""Works out what ONNX's shape inference leaves open: small constants, and some shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._input_graph import MAX_CONSTANT_SIZE, Node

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
    "Concat": lambda node, *parts: np.concatenate(parts, node.attributes["axis"]),
    "Gather": lambda node, data, places: data.take(places, 0) if data.ndim == 1 else None,
    "Range": _range,
    "DequantizeLinear": lambda node, data, scale, zero=0: (
        (data.astype(np.float64) - zero) * scale if scale.size == 1 else None
    ),
}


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
    result = node.outputs[0]
    if node.op == "Shape" and (shape := node.operand(0).known_shape) is not None:
        value: Any = np.array(shape[node.attributes.get("start") : node.attributes.get("end")], int)
    elif node.op == "CastLike" and (data := node.operand(0).constant) is not None:
        value = data.astype(node.operand(1).dtype)
    elif node.op in _FOLDS:
        operands = [node.operand(i).constant for i in range(len(node.inputs)) if node.has(i)]
        if any(operand is None for operand in operands):
            return
        try:
            with np.errstate(all="ignore"):
                value = _FOLDS[node.op](node, *operands)
        except (ValueError, IndexError):
            return  # Such a node fails if it runs, but may be in a branch that does not.
    else:
        return
    if value is not None and np.size(value) <= MAX_CONSTANT_SIZE:
        result.constant = np.asarray(value)
        result.shape = result.constant.shape
