"""Rules that carry a domain back through an operator that moves or maps values.

Each gives a domain that is enough for the output's to hold, and is free where it knows of none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs.domains import FREE, Bound, Domain, between, spend_on_broadcast
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, Node, Rule, Value, integer_range

# The longest axis along which elements get bounds of their own, which a recipe must spell out.
_MAX_COLUMNS = 256
# A damaged graph may have a cycle.
_MAX_ORIGIN_DEPTH = 64
# Whether each holds below its limit, and whether it leaves the limit out, in both formats' names.
_COMPARISONS = {
    **dict.fromkeys(("Less", "LESS"), (True, True)),
    **dict.fromkeys(("LessOrEqual", "LESS_EQUAL"), (True, False)),
    **dict.fromkeys(("Greater", "GREATER"), (False, True)),
    **dict.fromkeys(("GreaterOrEqual", "GREATER_EQUAL"), (False, False)),
}


def same(node: Node, position: int) -> Domain:
    """Each element stays where it is."""
    return node.need


def moved(node: Node, position: int) -> Domain:
    """Any element may end up anywhere in any output."""
    domain = FREE
    for output in node.outputs:
        domain &= output.domain.evened()
    return domain


def reshaped(node: Node, position: int) -> Domain:
    need, source, result = node.need, node.operand(position), node.outputs[0]
    if need.is_even:
        return need
    if max(need.low.ndim, need.high.ndim) == 1 and source.size_of(-1) == result.size_of(-1):
        return need
    before, after = source.known_shape, result.known_shape
    if before is None or after is None or math.prod(before) != math.prod(after):
        return need.evened()
    if math.prod(before) > MAX_CONSTANT_SIZE:
        return need.evened()
    spend_on_broadcast(np.broadcast_to(0, after))
    return need.rearranged(lambda bound: np.broadcast_to(bound, after).reshape(before))


def transposed(node: Node, position: int) -> Domain:
    need, rank = node.need, len(node.operand(0).shape or ())
    order = (
        node.operand(1).constant if node.has(1) else node.attributes.get("perm", range(rank)[::-1])
    )
    if need.is_even or order is None or not 0 < rank == len(order):
        return need.evened()
    return need.rearranged(lambda bound: _with_rank(bound, rank).transpose(np.argsort(order)))


def concatenated(node: Node, position: int) -> Domain:
    need, axis, rank = node.need, node.attributes.get("axis", 0), len(node.outputs[0].shape or ())
    if need.is_even:
        return need
    sizes = [node.operand(i).size_of(axis) for i in range(position + 1)]
    known = [size for size in sizes if size is not None]
    if rank == 0 or known != sizes or known[-1] == 0:
        return need.evened()

    def part(bound: Bound) -> Bound:
        bound = _with_rank(bound, rank)
        if bound.shape[axis] == 1:
            return bound
        return bound.take(range(bound.shape[axis])[sum(known[:-1]) : sum(known)], axis)

    return need.rearranged(part)


def picked(need: Domain, source: Value, axis: int, places: ArrayLike) -> Domain:
    """Only `places` along `axis` of `source` reach the output that has `need`."""
    size, need = source.size_of(axis), need.evened()
    if need.is_free or size is None or size > _MAX_COLUMNS:
        return need
    chosen = np.asarray(places, np.int64).ravel()
    if np.any(abs(chosen + 0.5) > size):
        return need
    is_picked = np.zeros(size, bool)
    is_picked[chosen] = True
    if is_picked.all():
        return need
    is_picked = is_picked.reshape(-1, *[1] * (~axis % len(source.shape or ())))
    need = need.without_holes()
    return need.bounded(
        np.where(is_picked, need.low, -math.inf), np.where(is_picked, need.high, math.inf)
    )


def gathered(node: Node, position: int) -> Domain:
    if (places := node.operand(1).constant) is None:
        return node.need.evened()
    return picked(node.need, node.operand(0), node.attributes.get("axis", 0), places)


def sliced(node: Node, slices: Sequence[tuple[int, slice]]) -> Domain:
    """For the first operand, of which the output is these slices of these axes."""
    source, cuts = node.operand(0), []
    for axis, cut in slices:
        size = source.size_of(axis)
        if size is not None and cut.step != 0 and len(range(size)[cut]) < size <= _MAX_COLUMNS:
            cuts.append((axis % len(source.shape or ()), range(size)[cut]))
    if not cuts:
        return node.need.evened()
    return picked(node.need, source, *max(cuts, key=lambda cut: cut[0]))


def split(node: Node, source: Value, axis: int, sizes: Sequence[int | None]) -> Domain:
    """The outputs are consecutive parts of `source`."""
    domain, start = FREE, 0
    for output, size in zip(node.outputs, sizes, strict=True):
        if size is None or size > _MAX_COLUMNS:
            return moved(node, 0)
        domain &= picked(output.domain, source, axis, range(start, start + size))
        start += size
    return domain


def cast(node: Node, position: int) -> Domain:
    need, result = node.need, node.outputs[0]
    if need.is_free or result.dtype == "bool":
        return FREE
    if (limits := integer_range(result.dtype)) is None:
        return need
    if limits[1] < 2**31 - 1:
        need = need.within(*limits)  # What a narrow integer cannot hold would wrap around.
    if node.operand(0).is_integer:
        return need
    return _before_rounding(need, 0, np.where(need.high >= 0, 0.5, 0))


def floored(node: Node, position: int) -> Domain:
    return _before_rounding(node.need, 0, 0.5)


def ceiled(node: Node, position: int) -> Domain:
    return _before_rounding(node.need, 0.5, 0)


def rounded(node: Node, position: int) -> Domain:
    return _before_rounding(node.need, 0.25, 0.25)


def negated(node: Node, position: int) -> Domain:
    return node.need.before_affine(-1, 0)


def added(node: Node, position: int) -> Domain:
    if node.need.is_free:
        return FREE
    terms = [node.operand(i).constant for i in range(len(node.inputs))]
    known = [term for term in terms if term is not None]
    total = np.zeros(())
    for term in known:
        spend_on_broadcast(total, term)
        total = total + term.astype(np.float64)
    rest = node.need.before_affine(1, total)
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
    if node.need.is_free or (other := node.operand(1 - position).constant) is None:
        return _unknown(node.need)
    offset = other.astype(np.float64)
    return node.need.before_affine(*((1, -offset) if position == 0 else (-1, offset)))


def multiplied(node: Node, position: int) -> Domain:
    need, other = node.need, node.operand(1 - position)
    if need.is_free:
        return FREE
    if other.constant is not None:
        return need.before_affine(other.constant, 0)
    if other is node.operand(position):
        return squared(node, position)
    if need.decides_shape or np.any(need.high < 0):
        return _unknown(need)
    if _is_mask(other) and need.allows(0, 0):
        return need
    if _is_mask(node.operand(position)) and need.allows(0, 0):
        return between(0, 1, f"masks {other.name}")
    # Two unknown factors share the range, so that no product of them leaves it.
    need = need.without_holes()
    is_open = np.isneginf(need.low) & np.isposinf(need.high)
    low = np.where(is_open, -math.inf, np.sqrt(np.maximum(need.low, 0)))
    return need.bounded(low, np.sqrt(need.high), is_whole=False)


def dividend(node: Node, position: int) -> Domain:
    need, divisor = node.need, node.operand(1).constant
    if need.is_free:
        return FREE
    if divisor is None:
        return _unknown(need) if node.outputs[0].is_integer else _signs(need)
    if not node.outputs[0].is_integer:
        with np.errstate(divide="ignore"):
            return need.before_affine(1 / divisor.astype(np.float64), 0)
    if not np.all(divisor):
        return FREE
    # Whichever way a format rounds, it drops the remainder of a quotient that is not negative.
    spend_on_broadcast(need.low, need.high, divisor)
    need = need.without_holes()
    has_spare = (need.high >= 0) & (not need.decides_shape)
    size = abs(divisor.astype(np.float64))
    spare = np.where(has_spare, size - 1, 0)
    need = need.bounded(need.low * size, need.high * size + spare)
    return need.before_affine(np.sign(divisor), 0)


def wrapped(node: Node, position: int) -> Domain:
    """The dividend of a remainder that is an index. Below the divisor, it is that index itself."""
    need, divisor = node.need, node.operand(1).constant
    if divisor is None or np.any(divisor <= 0) or need.decides_shape or not need.is_covered:
        return _unknown(need)
    if node.trusts_guards and need.allows(0, divisor.max() - 1):
        return FREE
    return need.within(0, divisor - 1.0)


def sign_kept(node: Node, position: int) -> Domain:
    """For a function that is 0 at 0, and positive above."""
    return FREE if node.need.is_free else _signs(node.need)


def inverted(need: Domain, numerator: float = 1, power: float = 1) -> Domain:
    """The positive x for which `numerator / x ** power` is in `need`, if there are any."""
    need = need.before_affine(numerator, 0).without_holes()
    if need.is_free or need.decides_shape or np.any(need.high <= 0):
        return FREE
    with np.errstate(all="ignore"):
        low, high = need.high ** (-1 / power), np.maximum(need.low, 0) ** (-1 / power)
    return need.bounded(low, abs(high), is_whole=False)


def summed(node: Node, position: int) -> Domain:
    """A sum or mean of random terms that are not negative is positive."""
    need = node.need.evened()
    is_one_sided = need.high == math.inf and (need.low > -math.inf or 0 in need.holes)
    if need.decides_shape or not is_one_sided:
        return FREE
    return FREE.bounded(max(float(need.low), 0), math.inf, reasons=need.reasons)


def monotone(inverse: Callable[[Bound], Bound], least: float = -math.inf) -> Rule:
    """For an increasing function whose values begin at `least`."""

    def rule(node: Node, position: int) -> Domain:
        need = node.need
        if need.is_free or need.decides_shape:
            return _unknown(need)
        with np.errstate(all="ignore"):
            holes = [float(inverse(np.asarray(hole))) for hole in need.holes if hole >= least]
            return need.bounded(
                np.where(need.low > least, inverse(need.low), -math.inf),
                np.where(need.high >= least, inverse(need.high), math.inf),
                holes=frozenset(filter(math.isfinite, holes)),
                is_whole=False,
            )

    return rule


def even_power(power: float) -> Rule:
    """For `abs(x) ** power`."""
    upper_half = monotone(lambda bound: bound ** (1 / power), least=0)

    def rule(node: Node, position: int) -> Domain:
        need = upper_half(node, position)
        if need.is_free or need.decides_shape:
            return need
        if need.is_covered:
            return need.within(0, math.inf)
        low = np.where(need.low > 0, need.low, -need.high)
        return need.bounded(low, need.high, holes=need.holes | {-hole for hole in need.holes})

    return rule


absolute = even_power(1)
squared = even_power(2)


def clamped(node: Node, least: ArrayLike | None, most: ArrayLike | None) -> Domain:
    """Drops the bounds that the clamp ensures. An index keeps them, to spread over its table."""
    need = node.need
    if need.is_free or need.decides_shape or (need.is_covered and not node.trusts_guards):
        return need
    floor = np.asarray(-math.inf if least is None else least, np.float64)
    ceiling = np.asarray(math.inf if most is None else most, np.float64)
    spend_on_broadcast(need.low, need.high, floor, ceiling)
    # Everything beyond a limit lands on it, so a hole there rules out that whole side.
    return need.bounded(
        np.where(
            np.isin(floor, list(need.holes)),
            np.maximum(floor, need.low),
            np.where(need.low <= floor, -math.inf, need.low),
        ),
        np.where(
            np.isin(ceiling, list(need.holes)),
            np.minimum(ceiling, need.high),
            np.where(need.high >= ceiling, math.inf, need.high),
        ),
        holes=frozenset(h for h in need.holes if floor.min() <= h <= ceiling.max()),
    )


def rectified(node: Node, position: int) -> Domain:
    return clamped(node, 0, None)


def greatest(node: Node, position: int) -> Domain:
    return clamped(node, _constant_beside(node, position), None)


def least(node: Node, position: int) -> Domain:
    return clamped(node, None, _constant_beside(node, position))


def selected(node: Node, position: int) -> Domain:
    """A branch of `where(condition, a, b)`."""
    need, guard = node.need, _guard(node, position)
    if need.is_free or guard is None:
        return need
    low, high, root = guard
    # Exporters wrap a negative index with `where(i < 0, i + n, i)`. If the other branch keeps `i`
    # from 0 upwards, this one is never taken.
    _, offset = origin(node.operand(position))
    other_root, other_offset = origin(node.operand(3 - position))
    if other_root is root and high - offset < need.low.min() - other_offset:
        return FREE
    if not node.trusts_guards:
        return need
    return need.bounded(
        np.where(low >= need.low, -math.inf, need.low),
        np.where(high <= need.high, math.inf, need.high),
        holes=frozenset(hole for hole in need.holes if low <= hole <= high),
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
    """The value from which this one differs only by shape, dtype and a number; and that number."""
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


def _before_rounding(need: Domain, below: ArrayLike, above: ArrayLike) -> Domain:
    """Adds some of what rounds to each end, so that a scaled real reaches both."""
    if need.is_free:
        return FREE
    need = need.rounded().without_holes()
    if need.decides_shape:
        return need
    return need.bounded(np.subtract(need.low, below), np.add(need.high, above))


def _signs(need: Domain) -> Domain:
    """For an operand that can ensure only the result's sign."""
    if need.decides_shape or need.is_covered or np.any(need.high < math.inf):
        return _unknown(need)
    low = np.where(need.low > -math.inf, 0, -math.inf)
    return FREE.bounded(low, math.inf, holes=need.holes & {0.0}, reasons=need.reasons)


def _unknown(need: Domain) -> Domain:
    """Where bounds are lost. An integer that decides a shape still does."""
    if need.decides_shape and need.is_whole:
        return FREE.bounded(-math.inf, math.inf, reasons=need.reasons, decides_shape=True)
    return FREE


def _constant_beside(node: Node, position: int) -> ArrayLike | None:
    return node.operand(1 - position).constant if len(node.inputs) == 2 else None


def _with_rank(bound: Bound, rank: int) -> Bound:
    return bound.reshape((1,) * (rank - bound.ndim) + bound.shape)
