"""The values that a tensor's uses allow it to hold."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorwell.models._inputs.limits import Cause, spend

Bound: TypeAlias = NDArray[np.float64]
Shape: TypeAlias = Sequence[int | None]

_MAX_REASONS = 3
_MAX_HOLES = 8
# How far a real number keeps from a hole, so that its logarithm and reciprocal are moderate.
_MARGIN = 0.5
# Working out an element's bounds holds several floats at once.
_BYTES_PER_BOUND = 64


@dataclasses.dataclass(frozen=True, eq=False)
class Domain:
    """A closed interval for each element, less the points in `holes`. The bounds broadcast."""

    low: Bound
    high: Bound
    reasons: tuple[str, ...] = ()
    holes: frozenset[float] = frozenset()
    spans_range: bool = False
    """Whether to draw from all of it, as for an index, rather than from a usual range within."""
    is_integral: bool = False
    decides_shape: bool = False
    """Whether the values decide a shape. They are then usable only if their bounds are equal."""

    @property
    def is_free(self) -> bool:
        if self is FREE:
            return True
        has_bounds = np.any(self.low > -math.inf) or np.any(self.high < math.inf)
        return not (has_bounds or self.holes or self.spans_range or self.decides_shape)

    @property
    def has_scalar_bounds(self) -> bool:
        """Whether every element has the same bounds."""
        return self.low.ndim == self.high.ndim == 0

    @property
    def is_empty(self) -> bool:
        return bool(np.any((self.low > self.high) | np.isposinf(self.low) | np.isneginf(self.high)))

    @property
    def is_exact(self) -> bool:
        return bool(np.all(self.low == self.high))

    def allows(self, least: float, most: float) -> bool:
        """Whether every element may take any value from `least` to `most`."""
        is_within = np.all(self.low <= least) and np.all(most <= self.high)
        return bool(is_within) and not any(least <= hole <= most for hole in self.holes)

    def bounded(self, low: ArrayLike, high: ArrayLike, **changes: Any) -> Domain:
        """The same domain with other bounds."""
        return dataclasses.replace(self, low=compact(low), high=compact(high), **changes)

    def within(self, low: ArrayLike, high: ArrayLike) -> Domain:
        spend_on_broadcast(self.low, self.high, low, high)
        return self.bounded(np.maximum(self.low, low), np.minimum(self.high, high))

    def __and__(self, other: Domain) -> Domain:
        if other is self or other.is_free:
            return self
        if self.is_free:
            return other
        within = self.within(other.low, other.high)
        if self._implies(other):
            reasons = self.reasons
        elif other._implies(self):
            reasons = other.reasons
        else:
            reasons = tuple(dict.fromkeys(other.reasons + self.reasons))[:_MAX_REASONS]
        both = dataclasses.replace(
            within,
            reasons=reasons,
            holes=self.holes | other.holes,
            spans_range=self.spans_range or other.spans_range,
            is_integral=self.is_integral or other.is_integral,
            decides_shape=self.decides_shape or other.decides_shape,
        )
        return both.without_holes() if len(both.holes) > _MAX_HOLES else both

    def rearranged(self, move: Callable[[Bound], ArrayLike]) -> Domain:
        return self.bounded(move(self.low), move(self.high))

    def tightest(self) -> Domain:
        """The tightest bounds of any element, which are valid wherever an element is moved to."""
        return self if self.has_scalar_bounds else self.bounded(self.low.max(), self.high.min())

    def column(self, shape: Sequence[int], view: Sequence[int], axis: int, index: int) -> Domain:
        """The tightest bounds at one index of an axis, once `shape` is reshaped to `view`."""
        if self.has_scalar_bounds:
            return self
        if tuple(shape) != tuple(view):
            spend_on_broadcast(np.broadcast_to(0, shape))
            whole = self.rearranged(lambda bound: np.broadcast_to(bound, shape).reshape(view))
            return whole.column(view, view, axis, index)
        spend(self.low.nbytes + self.high.nbytes, Cause.BOUNDS)
        return self.rearranged(
            lambda bound: bound.take(index, axis, mode="clip") if bound.ndim >= -axis else bound
        ).tightest()

    def unbroadcast(self, shape: Shape | None) -> Domain:
        """The domain of a tensor of `shape`, where this is the domain of its broadcast result."""
        if self.has_scalar_bounds or shape is None:
            return self.tightest()

        def shared_axes(bound: Bound) -> tuple[int, ...]:
            axes = range(-bound.ndim, 0)
            return tuple(a for a in axes if -a > len(shape) or shape[a] != bound.shape[a])

        return self.bounded(
            self.low.max(shared_axes(self.low), keepdims=True),
            self.high.min(shared_axes(self.high), keepdims=True),
        )

    def before_affine(self, scale: ArrayLike, offset: ArrayLike) -> Domain:
        """The domain of x, where this is that of `x * scale + offset`."""
        scale, offset = compact(scale), compact(offset)
        spend_on_broadcast(self.low, self.high, scale, offset)
        after = self.without_holes() if scale.ndim or offset.ndim else self
        is_lost = (scale == 0) | ~np.isfinite(scale) | ~np.isfinite(offset)
        if np.all(is_lost):
            return FREE
        with np.errstate(all="ignore"):
            ends = (after.low - offset) / scale, (after.high - offset) / scale
        keeps_integers = (abs(scale) == 1) & (offset == np.floor(offset))
        return after.bounded(
            np.where(is_lost, -math.inf, np.where(scale > 0, *ends)),
            np.where(is_lost, math.inf, np.where(scale < 0, *ends)),
            holes=frozenset(float((hole - offset) / scale) for hole in after.holes),
            is_integral=self.is_integral and bool(np.all(~is_lost & keeps_integers)),
        )

    def rounded(self) -> Domain:
        """Keeps only the integers."""
        holes = frozenset(hole for hole in self.holes if hole.is_integer())
        return self.bounded(np.ceil(self.low), np.floor(self.high), holes=holes, is_integral=True)

    def without_holes(self) -> Domain:
        """Keeps one side of each hole: the upper, unless the usual values near zero are below."""
        low, high = self.low, self.high
        for hole in sorted(self.holes):
            is_inside = (low <= hole) & (hole <= high)
            goes_up = (hole == low) | ((hole < high) & (self.is_integral or hole <= _MARGIN))
            room = np.where(goes_up, high - hole, hole - low)
            margin = np.minimum(max(_MARGIN, abs(hole) / 8), np.where(room > 0, room / 8, 1))
            step = 1 if self.is_integral else margin
            low = np.where(is_inside & goes_up, hole + step, low)
            high = np.where(is_inside & ~goes_up, hole - step, high)
        return self.bounded(low, high, holes=frozenset())

    def _implies(self, other: Domain) -> bool:
        return (
            bool(np.all(self.low >= other.low) and np.all(self.high <= other.high))
            and self.holes >= other.holes
            and self.spans_range >= other.spans_range
            and self.decides_shape >= other.decides_shape
        )


def between(low: ArrayLike, high: ArrayLike, reason: str, **flags: Any) -> Domain:
    return Domain(compact(low), compact(high), (reason,), **flags)


def positive(reason: str) -> Domain:
    return between(0, math.inf, reason, holes=frozenset([0.0]))


def nonzero(reason: str) -> Domain:
    return between(-math.inf, math.inf, reason, holes=frozenset([0.0]))


def spend_on_broadcast(*arrays: ArrayLike) -> None:
    """Charges for broadcasting these together, since a row and a column make a whole matrix."""
    if shapes := {shape for array in arrays if (shape := np.shape(array))}:
        sizes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
        spend(_BYTES_PER_BOUND * math.prod(map(max, sizes)), Cause.BOUNDS)


def compact(values: ArrayLike) -> Bound:
    """The smallest array that broadcasts to `values`."""
    array = np.asarray(values, np.float64)
    if array.size == 0:
        return np.zeros(())
    for axis in range(array.ndim):
        first = array.take([0], axis)
        if np.all(array == first):
            array = first
    while array.ndim and array.shape[0] == 1:
        array = array.reshape(array.shape[1:])
    return array


FREE = Domain(compact(-math.inf), compact(math.inf))
