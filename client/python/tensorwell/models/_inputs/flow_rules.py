"""Rules that carry a domain back through an operator that maps values.

Each returns a domain for the operand that keeps the output within `node.required`, or `FREE` if it
knows of none.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs.domains import FREE, Bound, Domain, between, spend_on_broadcast
from tensorwell.models._inputs.graph import Node, Rule, Value, integer_range
from tensorwell.models._inputs.move_rules import reshaped, same

# A damaged graph may have a cycle.
_MAX_ORIGIN_DEPTH = 64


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
    terms = [node.operand(i).elements for i in range(len(node.inputs))]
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
    if node.required.is_free or (other := node.operand(1 - position).elements) is None:
        return _unknown(node.required)
    offset = other.astype(np.float64)
    return node.required.before_affine(*((1, -offset) if position == 0 else (-1, offset)))


def multiplied(node: Node, position: int) -> Domain:
    required, other = node.required, node.operand(1 - position)
    if required.is_free:
        return FREE
    if other.elements is not None:
        return required.before_affine(other.elements, 0)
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
    required, divisor = node.required, node.operand(1).elements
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
    required, divisor = node.required, node.operand(1).elements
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
        if sign > 0 and term.elements is None:
            other, term = term, other
        if (number := term.sole_element) is None:
            break
        value, offset = other, offset + sign * number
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
