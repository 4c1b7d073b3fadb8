"""Rules that carry a domain back through an operator that moves or maps values.

Each returns a domain for the operand that keeps the output within `node.required`, or `FREE` if it
knows of none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs.domains import FREE, Bound, Domain, between, spend_on_broadcast
from tensorwell.models._inputs.graph import (
    MAX_CONSTANT_SIZE,
    Node,
    Operator,
    Rule,
    Value,
    integer_range,
)

# The longest axis along which elements get bounds of their own, which a recipe must spell out.
_MAX_COLUMNS = 256
# A damaged graph may have a cycle.
_MAX_ORIGIN_DEPTH = 64
# For each comparison of ONNX and TFLite: whether it is true below its limit, and is strict.
_COMPARISONS = {
    **dict.fromkeys(("Less", "LESS"), (True, True)),
    **dict.fromkeys(("LessOrEqual", "LESS_EQUAL"), (True, False)),
    **dict.fromkeys(("Greater", "GREATER"), (False, True)),
    **dict.fromkeys(("GreaterOrEqual", "GREATER_EQUAL"), (False, False)),
}


def same(node: Node, position: int) -> Domain:
    """Each element stays where it is."""
    return node.required


PASS: Operator = {0: same}
"""Stands for an edge into or out of a subgraph."""


def moved(node: Node, position: int) -> Domain:
    """Any element may end up anywhere in any output."""
    domain = FREE
    for output in node.outputs:
        domain &= output.domain.tightest()
    return domain


def reshaped(node: Node, position: int) -> Domain:
    required, source, result = node.required, node.operand(position), node.outputs[0]
    if required.has_scalar_bounds:
        return required
    if max(required.low.ndim, required.high.ndim) == 1 and source.size_of(-1) == result.size_of(-1):
        return required
    before, after = source.known_shape, result.known_shape
    if before is None or after is None or math.prod(before) != math.prod(after):
        return required.tightest()
    if math.prod(before) > MAX_CONSTANT_SIZE:
        return required.tightest()
    spend_on_broadcast(np.broadcast_to(0, after))
    return required.rearranged(lambda bound: np.broadcast_to(bound, after).reshape(before))


def transposed(node: Node, position: int) -> Domain:
    required, rank = node.required, len(node.operand(0).shape or ())
    order = (
        node.operand(1).constant if node.has(1) else node.attributes.get("perm", range(rank)[::-1])
    )
    if required.has_scalar_bounds or order is None or not 0 < rank == len(order):
        return required.tightest()
    return required.rearranged(lambda bound: _with_rank(bound, rank).transpose(np.argsort(order)))


def concatenated(node: Node, position: int) -> Domain:
    required, axis, rank = (
        node.required,
        node.attributes.get("axis", 0),
        len(node.outputs[0].shape or ()),
    )
    if required.has_scalar_bounds:
        return required
    sizes = [node.operand(i).size_of(axis) for i in range(position + 1)]
    known = [size for size in sizes if size is not None]
    if rank == 0 or known != sizes or known[-1] == 0:
        return required.tightest()

    def part(bound: Bound) -> Bound:
        bound = _with_rank(bound, rank)
        if bound.shape[axis] == 1:
            return bound
        return bound.take(range(bound.shape[axis])[sum(known[:-1]) : sum(known)], axis)

    return required.rearranged(part)


def picked(required: Domain, source: Value, axis: int, places: ArrayLike) -> Domain:
    """The domain of `source`, where only `places` along `axis` must lie within `required`."""
    size, required = source.size_of(axis), required.tightest()
    if required.is_free or size is None or size > _MAX_COLUMNS:
        return required
    chosen = np.asarray(places, np.int64).ravel()
    if np.any(abs(chosen + 0.5) > size):
        return required
    is_picked = np.zeros(size, bool)
    is_picked[chosen] = True
    if is_picked.all():
        return required
    is_picked = is_picked.reshape(-1, *[1] * (~axis % len(source.shape or ())))
    required = required.without_holes()
    return required.bounded(
        np.where(is_picked, required.low, -math.inf), np.where(is_picked, required.high, math.inf)
    )


def gathered(node: Node, position: int) -> Domain:
    if (places := node.operand(1).constant) is None:
        return node.required.tightest()
    return picked(node.required, node.operand(0), node.attributes.get("axis", 0), places)


def sliced(node: Node, slices: Sequence[tuple[int, slice]]) -> Domain:
    """The domain of the first operand, where the output is these slices of its axes."""
    source, cuts = node.operand(0), []
    for axis, cut in slices:
        size = source.size_of(axis)
        if size is not None and cut.step != 0 and len(range(size)[cut]) < size <= _MAX_COLUMNS:
            cuts.append((axis % len(source.shape or ()), range(size)[cut]))
    if not cuts:
        return node.required.tightest()
    return picked(node.required, source, *max(cuts, key=lambda cut: cut[0]))


def split(node: Node, position: int, axis: int, drops_axis: bool = False) -> Domain:
    """The outputs are consecutive parts of the operand. With `drops_axis`, each has one index."""
    source, domain, start = node.operand(position), FREE, 0
    for output in node.outputs:
        size = 1 if drops_axis else output.size_of(axis)
        if size is None or size > _MAX_COLUMNS:
            return moved(node, 0)
        domain &= picked(output.domain, source, axis, range(start, start + size))
        start += size
    return domain


def cast(node: Node, position: int) -> Domain:
    required, result = node.required, node.outputs[0]
    if required.is_free or result.dtype == "bool":
        return FREE
    if (limits := integer_range(result.dtype)) is None:
        return required
    if limits[1] < 2**31 - 1:
        required = required.within(*limits)  # What a narrow integer cannot hold would wrap around.
    if node.operand(0).is_integer:
        return required
    return _before_rounding(required, 0, np.where(required.high >= 0, 0.5, 0))


def floored(node: Node, position: int) -> Domain:
    return _before_rounding(node.required, 0, 0.5)


def ceiled(node: Node, position: int) -> Domain:
    return _before_rounding(node.required, 0.5, 0)


def rounded(node: Node, position: int) -> Domain:
    return _before_rounding(node.required, 0.25, 0.25)


def negated(node: Node, position: int) -> Domain:
    return node.required.before_affine(-1, 0)


def added(node: Node, position: int) -> Domain:
    if node.required.is_free:
        return FREE
    terms = [node.operand(i).constant for i in range(len(node.inputs))]
    known = [term for term in terms if term is not None]
    total = np.zeros(())
    for term in known:
        spend_on_broadcast(total, term)
        total = total + term.astype(np.float64)
    rest = node.required.before_affine(1, total)
    if len(known) == len(terms) - 1:
        return rest
    rest = rest.without_holes()
    if rest.decides_shape:
        return _unknown(rest)
    # The unknown terms share the range, so that no sum of them leaves it.
    share = rest.before_affine(len(terms) - len(known), 0)
    if not node.outputs[0].is_integer:
        return share
    return FREE if share.rounded().is_empty else share


def subtracted(node: Node, position: int) -> Domain:
    if node.required.is_free or (other := node.operand(1 - position).constant) is None:
        return _unknown(node.required)
    offset = other.astype(np.float64)
    return node.required.before_affine(*((1, -offset) if position == 0 else (-1, offset)))


def multiplied(node: Node, position: int) -> Domain:
    required, other = node.required, node.operand(1 - position)
    if required.is_free:
        return FREE
    if other.constant is not None:
        return required.before_affine(other.constant, 0)
    if other is node.operand(position):
        return squared(node, position)
    if required.decides_shape or np.any(required.high < 0):
        return _unknown(required)
    if _is_mask(other) and required.allows(0, 0):
        return required
    if _is_mask(node.operand(position)) and required.allows(0, 0):
        return between(0, 1, f"masks {other.name}")
    # Two unknown factors share the range, so that no product of them leaves it.
    required = required.without_holes()
    is_open = np.isneginf(required.low) & np.isposinf(required.high)
    low = np.where(is_open, -math.inf, np.sqrt(np.maximum(required.low, 0)))
    return required.bounded(low, np.sqrt(required.high), is_integral=False)


def dividend(node: Node, position: int) -> Domain:
    required, divisor = node.required, node.operand(1).constant
    if required.is_free:
        return FREE
    if divisor is None:
        return _unknown(required) if node.outputs[0].is_integer else _signs(required)
    if not node.outputs[0].is_integer:
        with np.errstate(divide="ignore"):
            return required.before_affine(1 / divisor.astype(np.float64), 0)
    if not np.all(divisor):
        return FREE
    # Whichever way a format rounds, it drops the remainder of a quotient that is not negative.
    spend_on_broadcast(required.low, required.high, divisor)
    required = required.without_holes()
    has_spare = (required.high >= 0) & (not required.decides_shape)
    size = abs(divisor.astype(np.float64))
    spare = np.where(has_spare, size - 1, 0)
    required = required.bounded(required.low * size, required.high * size + spare)
    return required.before_affine(np.sign(divisor), 0)


def wrapped(node: Node, position: int) -> Domain:
    """For x in `x % n`, where that is an index. An x from 0 to n - 1 is itself the index."""
    required, divisor = node.required, node.operand(1).constant
    if (
        divisor is None
        or np.any(divisor <= 0)
        or required.decides_shape
        or not required.spans_range
    ):
        return _unknown(required)
    if node.trusts_guards and required.allows(0, divisor.max() - 1):
        return FREE
    return required.within(0, divisor - 1.0)


def sign_kept(node: Node, position: int) -> Domain:
    """For a function that is 0 at 0, and positive above."""
    return FREE if node.required.is_free else _signs(node.required)


def inverted(required: Domain, numerator: float = 1, power: float = 1) -> Domain:
    """The positive x for which `numerator / x ** power` is in `required`, if there are any."""
    required = required.before_affine(numerator, 0).without_holes()
    if required.is_free or required.decides_shape or np.any(required.high <= 0):
        return FREE
    with np.errstate(all="ignore"):
        low, high = required.high ** (-1 / power), np.maximum(required.low, 0) ** (-1 / power)
    return required.bounded(low, abs(high), is_integral=False)


def summed(node: Node, position: int) -> Domain:
    """A sum or mean of random terms that are not negative is positive."""
    required = node.required.tightest()
    is_one_sided = required.high == math.inf and (required.low > -math.inf or 0 in required.holes)
    if required.decides_shape or not is_one_sided:
        return FREE
    return FREE.bounded(max(float(required.low), 0), math.inf, reasons=required.reasons)


def monotone(inverse: Callable[[Bound], Bound], least: float = -math.inf) -> Rule:
    """For an increasing function whose values begin at `least`."""

    def rule(node: Node, position: int) -> Domain:
        required = node.required
        if required.is_free or required.decides_shape:
            return _unknown(required)
        with np.errstate(all="ignore"):
            holes = [float(inverse(np.asarray(hole))) for hole in required.holes if hole >= least]
            return required.bounded(
                np.where(required.low > least, inverse(required.low), -math.inf),
                np.where(required.high >= least, inverse(required.high), math.inf),
                holes=frozenset(filter(math.isfinite, holes)),
                is_integral=False,
            )

    return rule


def even_power(power: float) -> Rule:
    """For `abs(x) ** power`."""
    upper_half = monotone(lambda bound: bound ** (1 / power), least=0)

    def rule(node: Node, position: int) -> Domain:
        required = upper_half(node, position)
        if required.is_free or required.decides_shape:
            return required
        if required.spans_range:
            return required.within(0, math.inf)
        low = np.where(required.low > 0, required.low, -required.high)
        return required.bounded(
            low, required.high, holes=required.holes | {-hole for hole in required.holes}
        )

    return rule


absolute = even_power(1)
squared = even_power(2)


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


def rectified(node: Node, position: int) -> Domain:
    return clamped(node, 0, None)


def greatest(node: Node, position: int) -> Domain:
    return clamped(node, _constant_beside(node, position), None)


def least(node: Node, position: int) -> Domain:
    return clamped(node, None, _constant_beside(node, position))


def selected(node: Node, position: int) -> Domain:
    """A branch of `where(condition, a, b)`."""
    required, guard = node.required, _guard(node, position)
    if required.is_free or guard is None:
        return required
    low, high, root = guard
    # Exporters wrap a negative index with `where(i < 0, i + n, i)`. If the other branch keeps `i`
    # from 0 upwards, this one is never taken.
    _, offset = origin(node.operand(position))
    other_root, other_offset = origin(node.operand(3 - position))
    if other_root is root and high - offset < required.low.min() - other_offset:
        return FREE
    if not node.trusts_guards:
        return required
    return required.bounded(
        np.where(low >= required.low, -math.inf, required.low),
        np.where(high <= required.high, math.inf, required.high),
        holes=frozenset(hole for hole in required.holes if low <= hole <= high),
    )


def _guard(node: Node, position: int) -> tuple[float, float, Value] | None:
    """The range that a branch lies in whenever it is taken, and the value that it is made from."""
    test = node.operand(0).producer
    if test is None or test.op not in _COMPARISONS:
        return None
    limit, (root, tested_offset) = test.operand(1).constant, origin(test.operand(0))
    branch_root, offset = origin(node.operand(position))
    if limit is None or limit.size != 1 or branch_root is not root:
        return None
    is_below, is_strict = (flag == (position == 1) for flag in _COMPARISONS[test.op])
    edge = float(limit.item()) - tested_offset + offset
    if is_strict:
        step = -1 if is_below else 1
        edge = edge + step if test.operand(0).is_integer else math.nextafter(edge, step * math.inf)
    return (-math.inf, edge, root) if is_below else (edge, math.inf, root)


def origin(value: Value) -> tuple[Value, float]:
    """Follows reshapes, casts and added constants back. Returns the value there, and their sum."""
    offset = 0.0
    for _ in range(_MAX_ORIGIN_DEPTH):
        if (node := value.producer) is None:
            break
        if node.rule(0) in (same, reshaped, cast) and node.has(0):
            value = node.operand(0)
            continue
        if node.rule(0) not in (added, subtracted) or len(node.inputs) != 2:
            break
        other, term, sign = node.operand(0), node.operand(1), 1 if node.rule(0) is added else -1
        if sign > 0 and term.constant is None:
            other, term = term, other
        if term.constant is None or term.constant.size != 1:
            break
        value, offset = other, offset + sign * term.constant.item()
    return value, offset


def _is_mask(value: Value) -> bool:
    """Whether it comes from flags, or from an input that is named as a mask."""
    root, offset = origin(value)
    is_named = root.producer is None and "mask" in root.name.lower()
    return offset == 0 and (root.dtype == "bool" or is_named)


def _before_rounding(required: Domain, below: ArrayLike, above: ArrayLike) -> Domain:
    """Widens each end by values that round to it, so that a random real can reach both ends."""
    if required.is_free:
        return FREE
    required = required.rounded().without_holes()
    if required.decides_shape:
        return required
    return required.bounded(np.subtract(required.low, below), np.add(required.high, above))


def _signs(required: Domain) -> Domain:
    """For an operand that can ensure only the result's sign."""
    if required.decides_shape or required.spans_range or np.any(required.high < math.inf):
        return _unknown(required)
    low = np.where(required.low > -math.inf, 0, -math.inf)
    return FREE.bounded(low, math.inf, holes=required.holes & {0.0}, reasons=required.reasons)


def _unknown(required: Domain) -> Domain:
    """For an operand whose bounds cannot be derived. It keeps only whether it decides a shape."""
    if required.decides_shape and required.is_integral:
        return FREE.bounded(-math.inf, math.inf, reasons=required.reasons, decides_shape=True)
    return FREE


def _constant_beside(node: Node, position: int) -> ArrayLike | None:
    return node.operand(1 - position).constant if len(node.inputs) == 2 else None


def _with_rank(bound: Bound, rank: int) -> Bound:
    return bound.reshape((1,) * (rank - bound.ndim) + bound.shape)
