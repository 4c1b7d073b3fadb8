"""Rules for clamps and conditions, which may themselves keep a value within its domain."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs.domains import FREE, Domain, spend_on_broadcast
from tensorwell.models._inputs.flow_rules import origin
from tensorwell.models._inputs.graph import Node, Value

# For each comparison of ONNX and TFLite: whether it is true below its limit, and is strict.
_COMPARISONS = {
    **dict.fromkeys(("Less", "LESS"), (True, True)),
    **dict.fromkeys(("LessOrEqual", "LESS_EQUAL"), (True, False)),
    **dict.fromkeys(("Greater", "GREATER"), (False, True)),
    **dict.fromkeys(("GreaterOrEqual", "GREATER_EQUAL"), (False, False)),
}
_EQUALITIES = ("Equal", "EQUAL")
_NEGATIONS = ("Not", "LOGICAL_NOT")


def clamped(node: Node, least: ArrayLike | None, most: ArrayLike | None) -> Domain:
    """Drops the bounds that the clamp ensures, except for an index, which spans its table."""
    required = node.required
    if (
        required.is_free
        or required.decides_shape
        or (required.spans_range and not node.trusts_guards)
    ):
        return required
    floor = np.asarray(-math.inf if least is None else least, np.float64)
    ceiling = np.asarray(math.inf if most is None else most, np.float64)
    spend_on_broadcast(required.low, required.high, floor, ceiling)
    # Everything beyond a limit lands on it, so a hole there rules out that whole side.
    return required.bounded(
        np.where(
            np.isin(floor, list(required.holes)),
            np.maximum(floor, required.low),
            np.where(required.low <= floor, -math.inf, required.low),
        ),
        np.where(
            np.isin(ceiling, list(required.holes)),
            np.minimum(ceiling, required.high),
            np.where(required.high >= ceiling, math.inf, required.high),
        ),
        holes=frozenset(h for h in required.holes if floor.min() <= h <= ceiling.max()),
    )


def clipped(node: Node, position: int) -> Domain:
    least, most = (
        node.attributes.get(key, node.operand(i).elements) for i, key in ((1, "min"), (2, "max"))
    )
    return clamped(node, least, most)


def rectified(node: Node, position: int) -> Domain:
    return clamped(node, 0, None)


def greatest(node: Node, position: int) -> Domain:
    return clamped(node, _constant_beside(node, position), None)


def least(node: Node, position: int) -> Domain:
    return clamped(node, None, _constant_beside(node, position))


def selected(node: Node, position: int) -> Domain:
    """A branch of `where(condition, a, b)`."""
    required = node.required
    if required.is_free or _is_never_taken(node, position):
        return FREE
    if not node.trusts_guards or _is_never_taken(node, 3 - position):
        return required
    guard, (root, offset) = _guard(node, position), origin(node.operand(position))
    if guard is None or guard.root is not root:
        return required
    low, high = guard.low + offset, guard.high + offset
    return required.bounded(
        np.where(low >= required.low, -math.inf, required.low),
        np.where(high <= required.high, math.inf, required.high),
        holes=frozenset(hole for hole in required.holes if low <= hole <= high),
    )


@dataclasses.dataclass(frozen=True)
class _Guard:
    """Whenever a branch is taken, `root` lies from `low` to `high`."""

    root: Value
    low: float
    high: float


def _is_never_taken(node: Node, position: int) -> bool:
    """Whether the other branch's domain rules this one out.

    Exporters wrap a negative index with `where(i < 0, i + n, i)`. The last branch keeps `i` from 0
    upwards, so the first is never taken.
    """
    guard, (root, offset) = _guard(node, position), origin(node.operand(3 - position))
    if guard is None or guard.root is not root:
        return False
    if node.trusts_guards and origin(node.operand(position))[0] is not root:
        return False  # The other branch may rely on this one for what it cannot hold.
    return bool(guard.high + offset < node.required.low.min())


def _guard(node: Node, position: int) -> _Guard | None:
    holds, test = position == 1, origin(node.operand(0))[0].producer
    if test is not None and test.op in _NEGATIONS:
        holds, test = not holds, origin(test.operand(0))[0].producer
    if test is None or not (test.op in _COMPARISONS or (test.op in _EQUALITIES and holds)):
        return None
    is_swapped = test.operand(1).elements is None
    tested, limit = test.operand(is_swapped), test.operand(not is_swapped).elements
    if limit is None or limit.size == 0:
        return None
    root, offset = origin(tested)
    if test.op in _EQUALITIES:
        return _Guard(root, float(limit.min()) - offset, float(limit.max()) - offset)
    is_below, is_strict = (flag == holds for flag in _COMPARISONS[test.op])
    is_below ^= is_swapped
    edge = float(limit.max() if is_below else limit.min()) - offset
    if is_strict:
        step = -1 if is_below else 1
        edge = edge + step if tested.is_integer else math.nextafter(edge, step * math.inf)
    return _Guard(root, -math.inf, edge) if is_below else _Guard(root, edge, math.inf)


def _constant_beside(node: Node, position: int) -> ArrayLike | None:
    return node.operand(1 - position).elements if len(node.inputs) == 2 else None
