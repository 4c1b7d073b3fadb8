"""Works out the values that are the same for all inputs. Operators go by ONNX's names."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._inputs.domains import compact
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, STRING, Node, Value
from tensorwell.models._inputs.limits import MAX_RANK, Cause, spend

_Array: TypeAlias = NDArray[Any]

MAX_REPEATED_SIZE = 1 << 22
"""The most integers that a stored tensor may have for `repeated_in` to read it."""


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
    cut: dict[str, Any] = dict(node.attributes)
    cut.update(zip(("starts", "ends", "axes", "steps"), given, strict=False))
    starts, ends, axes, steps = map(cut.get, ("starts", "ends", "axes", "steps"))
    if starts is None or ends is None or len(starts) > data.ndim:
        return None
    index = [slice(None)] * data.ndim
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = i if axes is None else axes[i], 1 if steps is None else int(steps[i])
        index[axis] = slice(max(int(start), -data.shape[axis]), int(end), step)
    return data[tuple(index)]


def _remainder(node: Node, a: _Array, b: _Array) -> Any:
    return np.fmod(a, b) if node.attributes.get("fmod") else a % b


def _product(node: Node, data: _Array, axes: _Array | None = None) -> Any:
    if data.ndim != 1:
        return None
    return data.prod(keepdims=bool(node.attributes.get("keepdims", 1)), dtype=data.dtype)


def _dequantize(node: Node, data: _Array, scale: _Array, zero: _Array | None = None) -> Any:
    if scale.size != 1 or (zero is not None and zero.size != 1):
        return None
    return (data.astype(np.float64) - (0 if zero is None else zero)) * scale


def _broadcast(operation: Callable[..., Any]) -> Callable[..., Any]:
    def fold(node: Node, *operands: _Array) -> Any:
        size = math.prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
        return operation(node, *operands) if size <= MAX_CONSTANT_SIZE else None

    return fold


def _short(operation: Callable[..., Any]) -> Callable[..., Any]:
    def fold(node: Node, *operands: _Array) -> Any:
        is_short = all(operand.ndim <= 1 and operand.size <= MAX_RANK for operand in operands)
        return operation(*operands) if is_short else None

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
    "Mod": _broadcast(_remainder),
    "Reshape": _reshape,
    "Squeeze": lambda node, data, axes=None: np.squeeze(data, _axes(node, axes)),
    "Unsqueeze": lambda node, data, axes=None: np.expand_dims(data, _axes(node, axes) or ()),
    "Concat": _concatenate,
    "Slice": _slice,
    "Transpose": lambda node, data: data.transpose(node.attributes.get("perm")),
    "Gather": lambda node, data, places: data.take(places, 0) if data.ndim == 1 else None,
    "Range": _range,
    "ReduceProd": _product,
    "DequantizeLinear": _dequantize,
}
# Exporters compute shapes and flags with these. Their longer results, such as masks, are of no use.
_SHORT_FOLDS: dict[str, Callable[..., Any]] = {
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "Not": np.logical_not,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Where": np.where,
    "Max": lambda *operands: functools.reduce(np.maximum, operands),
    "Min": lambda *operands: functools.reduce(np.minimum, operands),
    "Pack": lambda *operands: np.stack(operands, -1),
    "FloorDiv": np.floor_divide,
}
_FOLDS |= {op: _short(operation) for op, operation in _SHORT_FOLDS.items()}
# Those that also fold a partly known shape, and how many of their first operands may be one.
_PARTIAL_OPERANDS = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Concat"), MAX_RANK),
    **dict.fromkeys(("Identity", "Cast", "Gather", "Slice", "Squeeze", "Unsqueeze"), 1),
}
_REARRANGING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
    *("Transpose", "Tile", "Slice", "Gather"),
}
# A float holds every integer up to this.
_MAX_EXACT = 2**53


def repeated_in(stored: _Array) -> _Array | None:
    """A small array that broadcasts to a large constant, as an exporter's tensor of zeros has."""
    axis = int(np.argmax(stored.shape))
    if not np.array_equal(stored.take([0], axis), stored.take([-1], axis)):
        return None
    spend(stored.size, Cause.CONSTANTS)
    small = compact(stored)
    return small.astype(stored.dtype) if small.size <= MAX_CONSTANT_SIZE else None


def fold(op: str, node: Node) -> None:
    """Gives the node's output its value if that is small, or else the elements that it repeats."""
    _fold_whole(op, node)
    result = node.outputs[0]
    if result.constant is not None or (repeated := _repeated(op, node)) is None:
        return
    spend(repeated.nbytes, Cause.CONSTANTS)
    if result.known_shape is not None and len(result.known_shape) <= 1:
        is_short = repeated.ndim <= len(result.known_shape) and (result.size or 0) <= MAX_RANK
        if is_short and repeated.size in (1, result.size):
            result.constant = np.broadcast_to(repeated, result.known_shape)
            return
    result.repeated = repeated


def _repeated(op: str, node: Node) -> _Array | None:
    first, dtype = node.operand(0), node.outputs[0].dtype
    if op == "ConstantOfShape":
        element = node.attributes.get("value", np.zeros((), np.float32))
        return None if element is None or element.size != 1 else np.reshape(element, ())
    if op in ("Expand", "Fill"):
        return node.operand(op == "Fill").elements
    if op in _REARRANGING:
        sole = first.sole_element
        return None if sole is None or first.elements is None else first.elements.ravel()[0, ...]
    if op not in ("ZerosLike", "Add", "Sub", "Mul", "Cast", "CastLike") or dtype in (None, STRING):
        return None
    second = node.operand(1)
    if op == "ZerosLike" or (op == "Sub" and first is second and first.is_integer):
        return np.zeros((), dtype)
    if op == "Mul" and first.is_integer and 0 in (first.sole_element, second.sole_element):
        return np.zeros((), dtype)
    if first.elements is None:
        return None
    if op.startswith("Cast"):
        return first.elements.astype(dtype)
    found = (
        None if second.elements is None else _attempt(op, node, [first.elements, second.elements])
    )
    return None if found is None else np.asarray(found)


def _fold_whole(op: str, node: Node) -> None:
    result, source = node.outputs[0], node.operand(0)
    if op == "Shape" and source.shape is not None:
        sizes = source.shape[node.attributes.get("start") : node.attributes.get("end")]
        value: Any = np.array(sizes, np.float64 if None in sizes else np.int64)
        is_partial = None in sizes
    elif op == "Size" and source.known_shape is not None:
        value, is_partial = np.array(math.prod(map(float, source.known_shape))), True
    elif op == "CastLike" and source.constant is not None:
        value, is_partial = source.constant.astype(node.operand(1).dtype), False
    elif op in _FOLDS:
        value, is_partial = _folded(op, node)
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


def _folded(op: str, node: Node) -> tuple[Any, bool]:
    """The value if there is one, and whether it has floats for integers, with NaN for unknowns."""
    operands = [None if value is None else value.constant for value in node.inputs]
    unknown = [i for i, operand in enumerate(operands) if operand is None and node.has(i)]
    for i in unknown:
        may_be_partial = i < _PARTIAL_OPERANDS.get(op, 0) and _holds_sizes(node.outputs[0])
        operands[i] = _partial(node.operand(i)) if may_be_partial else None
        if operands[i] is None:
            return None, False
    return _attempt("Identity" if unknown and op == "Cast" else op, node, operands), bool(unknown)


def _attempt(op: str, node: Node, operands: Sequence[_Array | None]) -> Any:
    spend(sum(np.size(operand) for operand in operands if operand is not None), Cause.CONSTANTS)
    try:
        with np.errstate(all="ignore"):
            return _FOLDS[op](node, *operands)
    except (ValueError, IndexError, TypeError):
        return None  # Such a node fails if it runs, but may be in a branch that does not.


def _partial(value: Value) -> _Array | None:
    shape = value.known_shape
    if value.partial is not None or shape is None or not _holds_sizes(value):
        return value.partial
    return np.full(shape, math.nan) if len(shape) <= 1 and 0 <= sum(shape) <= MAX_RANK else None


def _holds_sizes(value: Value) -> bool:
    return value.dtype in ("int32", "int64")
