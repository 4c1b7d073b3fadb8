"""Rules for the operands that an operator itself restricts: indices and arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorwell.models._inputs import flow_rules as flow
from tensorwell.models._inputs.domains import FREE, Domain, between, nonzero, positive
from tensorwell.models._inputs.graph import Node, Rule, Value, integer_range

# The default integers, to this power, fit in 32 bits.
_MAX_WHOLE_EXPONENT = 4


def rows_of(table: Value, axis: int) -> Domain:
    size = table.size_of(axis)
    if size is None:
        return indices(1, f"indexes {table.name}, whose size is unknown")
    plural = "s" * (size != 1)
    if axis % len(table.shape or ()) == 0:
        return indices(size, f"indexes {size} row{plural} of {table.name}")
    return indices(size, f"indexes {size} place{plural} on axis {axis} of {table.name}")


def indices(count: int, reason: str) -> Domain:
    return between(0, count - 1, reason, spans_range=True)


def index_into(table: int, axis: int | None = None) -> Rule:
    """Indexes the operand at position `table`, by default along the node's own axis."""
    return lambda node, _: rows_of(
        node.operand(table), node.attributes.get("axis", 0) if axis is None else axis
    )


def coordinates(node: Node, position: int, sizes: Sequence[int | None], table: str) -> Domain:
    """The last axis holds one index for each of the first `sizes`."""
    sizes = sizes[: node.operand(position).size_of(-1)]
    shown = ",".join("?" if size is None else str(size) for size in sizes)
    highs = [0 if size is None else size - 1 for size in sizes]
    return between(0, highs, f"indexes [{shown}] of {table}", spans_range=True)


def coordinates_into_first(node: Node, position: int) -> Domain:
    table = node.operand(0)
    sizes = (table.shape or ())[node.attributes.get("batch_dims", 0) :]
    return coordinates(node, position, sizes, table.name)


def one_hot_index(node: Node, position: int) -> Domain:
    depth, axis = node.operand(1).constant, node.attributes.get("axis", -1)
    count = node.outputs[0].size_of(axis) if depth is None else int(depth.flat[0])
    if count is None:
        return indices(1, f"picks a class of {node.op}, whose depth is unknown")
    return indices(count, f"picks one of {count} classes of {node.op}").rounded()


def axis_of_first(node: Node, position: int) -> Domain:
    return indices(len(node.operand(0).shape or [None]), f"is an axis of {node.op}")


def lengths_of_first(key: str) -> Rule:
    """For the lengths of the first operand, along the axis that the attribute `key` gives."""
    return lambda node, _: lengths_along(node, node.operand(0), node.attributes.get(key, 0))


def lengths_along(node: Node, source: Value, axis: int) -> Domain:
    reason = f"holds lengths of {source.name} for {node.op}"
    return between(1, source.size_of(axis) or 1, reason, spans_range=True)


def window_starts(sizes: Sequence[int | None], widths: Sequence[int | None], table: str) -> Domain:
    """The first index, on each axis, of a window that must fit."""
    pairs = zip(sizes, widths, strict=False)
    highs = [0 if size is None or width is None else max(size - width, 0) for size, width in pairs]
    return between(0, highs, f"places a window within {table}", spans_range=True)


def argument(low: float, high: float = math.inf, *, is_open: bool = False) -> Rule:
    holes = frozenset(float(end) for end in (low, high) if is_open and math.isfinite(end))
    return lambda node, _: between(low, high, f"is an argument of {node.op}", holes=holes)


def both(first: Rule, second: Rule) -> Rule:
    return lambda node, position: first(node, position) & second(node, position)


positive_argument = argument(0, is_open=True)
logarithm = both(positive_argument, flow.monotone(np.exp))
square_root = both(argument(0), flow.monotone(np.square, least=0))
exponential = flow.monotone(np.log, least=0)


def divisor(node: Node, position: int) -> Domain:
    domain = modulus(node, position)
    numerator = np.ones(()) if position == 0 else node.operand(0).constant
    if numerator is not None and numerator.size == 1 and not node.outputs[0].is_integer:
        return domain & flow.inverted(node.required, numerator.item())
    # A quotient that must not be negative gets a positive dividend too.
    return domain.within(0, math.inf) if np.any(node.required.low > -math.inf) else domain


def modulus(node: Node, position: int) -> Domain:
    return nonzero(f"is a divisor of {node.op}")


def base(node: Node, position: int) -> Domain:
    exponent, reason = node.operand(1).constant, f"is the base of {node.op}"
    if exponent is None:
        return positive(reason)
    powers = exponent.astype(np.float64)
    if np.any(powers % 1 != 0):
        domain = between(0, math.inf, reason) if np.all(powers > 0) else positive(reason)
    else:
        domain = FREE if np.all(powers >= 0) else nonzero(reason)
    if powers.size != 1 or (power := powers.item()) == 0:
        return domain
    if power < 0:
        return domain & flow.inverted(node.required, power=-power)
    if power % 2 == 0:
        return flow.even_power(power)(node, position)
    inverse = flow.monotone(lambda bound: np.sign(bound) * abs(bound) ** (1 / power))
    return domain & inverse(node, position)


def exponent(node: Node, position: int) -> Domain:
    reason, constant_base = f"is the exponent of {node.op}", node.operand(0).constant
    if node.operand(1).is_integer or (constant_base is not None and np.any(constant_base < 0)):
        return between(0, _MAX_WHOLE_EXPONENT, reason).rounded()
    if constant_base is not None and np.any(constant_base == 0):
        return positive(reason)
    return between(-_MAX_WHOLE_EXPONENT, _MAX_WHOLE_EXPONENT, reason)


def shift(node: Node, position: int) -> Domain:
    low, high = integer_range(node.operand(0).dtype) or (0, 255)
    return indices((high - low).bit_length(), f"is the shift of {node.op}")


def quantized(node: Node, position: int) -> Domain:
    if not node.operand(position).is_integer:
        return FREE
    return between(-math.inf, math.inf, f"is quantised, for {node.op}", spans_range=True)
