"""Rules that carry a domain back through an operator that only moves values."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs.domains import FREE, Bound, Domain, spend_on_broadcast
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, Node, Operator, Value

Cuts: TypeAlias = Sequence[tuple[int, slice]]

MAX_COLUMNS = 256
"""The longest axis along which elements get bounds of their own, which a recipe must spell out."""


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
    required = node.required
    if required.has_scalar_bounds or not (order := axis_order(node)):
        return required.tightest()
    back = np.argsort(order)
    return required.rearranged(lambda bound: _with_rank(bound, len(back)).transpose(back))


def axis_order(node: Node) -> list[int] | None:
    """For each axis of a transposition's result, the operand's axis."""
    rank = len(node.operand(0).shape or ())
    order = (
        node.operand(1).constant if node.has(1) else node.attributes.get("perm", range(rank)[::-1])
    )
    if order is None or not 0 < rank == len(order):
        return None
    return [int(axis) % rank for axis in order]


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
    size = source.size_of(axis)
    if required.is_free or size is None or size > MAX_COLUMNS:
        return required.tightest()
    chosen, later_axes = np.asarray(places, np.int64).ravel(), ~axis % len(source.shape or ())
    # Where the result's columns are the picked ones, each keeps bounds of its own.
    if later_axes or not {required.low.shape, required.high.shape} <= {(), chosen.shape}:
        required = required.tightest()
    if np.any(abs(chosen + 0.5) > size):
        return required.tightest()
    if required.has_scalar_bounds and len(np.unique(chosen % max(size, 1))) == size:
        return required
    required = required.without_holes()
    low, high = np.full(size, -math.inf), np.full(size, math.inf)
    np.maximum.at(low, chosen, required.low)
    np.minimum.at(high, chosen, required.high)
    return required.bounded(*(bound.reshape(-1, *[1] * later_axes) for bound in (low, high)))


def gathered(node: Node, position: int) -> Domain:
    if (places := node.operand(1).constant) is None:
        return node.required.tightest()
    return picked(node.required, node.operand(0), node.attributes.get("axis", 0), places)


@dataclasses.dataclass(frozen=True)
class Sliced:
    """The rule for an operand of which the output is a slice."""

    cuts: Callable[[Node], Cuts | None]
    """The slice of each axis, if they are known."""

    def __call__(self, node: Node, position: int) -> Domain:
        if node.required.is_free:
            return FREE
        source, kept = node.operand(0), []
        for axis, cut in self.cuts(node) or ():
            size = source.size_of(axis)
            if size is not None and cut.step != 0 and len(range(size)[cut]) < size <= MAX_COLUMNS:
                kept.append((axis % len(source.shape or ()), range(size)[cut]))
        if not kept:
            return node.required.tightest()
        return picked(node.required, source, *max(kept, key=lambda cut: cut[0]))


@dataclasses.dataclass(frozen=True)
class Split:
    """The rule for an operand of which the outputs are consecutive parts."""

    axis_operand: int | None = None
    """The operand that gives the axis, if no attribute does."""
    drops_axis: bool = False
    """Whether each part has one index, and lacks the axis."""

    def axis(self, node: Node) -> int | None:
        if self.axis_operand is None:
            return int(node.attributes.get("axis", 0))
        given = node.operand(self.axis_operand).sole_element
        return None if given is None else int(given)

    def __call__(self, node: Node, position: int) -> Domain:
        source, domain, start = node.operand(position), FREE, 0
        if (axis := self.axis(node)) is None:
            return moved(node, position)
        for output in node.outputs:
            size = 1 if self.drops_axis else output.size_of(axis)
            if size is None or size > MAX_COLUMNS:
                return moved(node, position)
            domain &= picked(output.domain, source, axis, range(start, start + size))
            start += size
        return domain


def _with_rank(bound: Bound, rank: int) -> Bound:
    return bound.reshape((1,) * (rank - bound.ndim) + bound.shape)
