"""What the reference gives for one case, and how far from that a right result may lie."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from tensorwell._plan import Plan
from tensorwell._tensor import Tensor
from tensorwell.testing._floats import (
    Array,
    Precision,
    as_numbers,
    largest_magnitude,
    precision,
    widened,
)
from tensorwell.testing._inputs import other_draws
from tensorwell.testing._reference import Reference

_MOVES = 8
_LARGEST = np.finfo(np.float64).max
_ORDINARY_MAGNITUDE = 16


def input_rounding(own: Precision) -> float:
    """The relative error that a kernel may commit on an input, or on what it makes from one."""
    if own.bits > 16:
        return own.epsilon * (4 if own.bits == 32 else 512)
    return min(own.epsilon / 2, 2**-8)  # No kernel computes in less than bfloat16.


class Expectation:
    """Everything but `truth` and `own` is computed only when a comparison asks for it.

    Attributes:
        truth: The reference's results from float64 inputs.
        own: Its results in the inputs' own precision.
    """

    def __init__(self, reference: Reference, plan: Plan, inputs: list[Array]) -> None:
        self._reference = reference
        self.plan = plan
        self.inputs = inputs
        self.truth = reference.in_float64(inputs)
        self.own = reference.in_own_precision(inputs)
        self._is_tame = all(map(_is_tame, self.truth))
        if not self._is_tame and self._fits(self.own):
            self.truth = [*map(_with_own_limits, self.truth, self.own)]
        self._movements: list[Array] = [np.zeros(())] * len(self.truth)
        self._move_count = 0
        self._other_draws: list[Expectation | None] = []

    @functools.cached_property
    def truth_overflows(self) -> bool:
        """Whether a NaN or an infinity in the truth goes away when the inputs are scaled down."""
        if not self._fits(self.own):
            return True
        if self._is_tame:
            return False
        scaled = [_scaled_down(array) for array in self.inputs]
        if all(new is old for new, old in zip(scaled, self.inputs, strict=True)):
            return False
        results = self._try_in_float64(scaled)
        return results is not None and any(map(_has_more_finite, results, self.truth))

    def overflows(self, dtypes: list[np.dtype[np.generic]], layouts: Mapping[str, str]) -> bool:
        """In the inputs' own precision, or in results of these dtypes."""
        for truth, dtype in zip(self.truth, dtypes, strict=False):
            if (own := precision(dtype)) and largest_magnitude(truth) > own.largest:
                return True
        owns = self.own, self.own_in_layouts(layouts) or []
        return any(any(map(_has_more_finite, self.truth, own)) for own in owns)

    def movements(self, output: int) -> Iterator[Array]:
        """Growing estimates of how far each element moves if the inputs are rounded again."""
        if self._move_count:
            yield self._movements[output]
        while self._move_count < _MOVES and any(precision(array.dtype) for array in self.inputs):
            self._move()
            yield self._movements[output]

    def _move(self) -> None:
        self._move_count += 1
        moved = self._distances(lambda array, i: _noise(array, self._move_count, stream=i))
        self._movements = [*map(np.maximum, self._movements, moved)]

    @functools.cached_property
    def drift(self) -> list[Array]:
        """How far each element moves if every input is rounded upwards."""
        return self._distances(lambda array, i: 1)

    @functools.cached_property
    def reach(self) -> list[Array]:
        """Each element's largest magnitude if any one input is negated, or is made smaller."""
        reach = [np.zeros(truth.shape) for truth in self.truth]
        for (i, array), factor in itertools.product(enumerate(self.inputs), (-1, 1 / 8)):
            if not precision(array.dtype):
                continue
            inputs = self._inputs_with(i, as_numbers(array) * factor)
            for largest, result in zip(reach, self._try_in_float64(inputs) or (), strict=False):
                if precision(result.dtype):
                    np.fmax(largest, np.abs(as_numbers(result)), out=largest)
        return reach

    def _distances(self, direction: Callable[[Array, int], Array | int]) -> list[Array]:
        """It measures from a point just beside the inputs, so that breaking a tie moves nothing."""
        near, far = list(self.inputs), list(self.inputs)
        for i, array in enumerate(self.inputs):
            if own := precision(array.dtype):
                numbers = as_numbers(array)
                step = _scale(numbers, own) * input_rounding(own) * direction(array, i)
                near[i], far[i] = np.asarray(numbers + step / 256), np.asarray(numbers + step)
        start, end = self._try_in_float64(near), self._try_in_float64(far)
        return [
            distance(start[i], end[i])
            if start and end and precision(truth.dtype)
            else np.zeros(truth.shape)
            for i, truth in enumerate(self.truth)
        ]

    def own_in_layouts(self, layouts: Mapping[str, str]) -> list[Array] | None:
        """None if they are all contiguous, or if the reference cannot take them."""
        if any(layouts[name] != "contiguous" for name in self._reference.dtype_names):
            with contextlib.suppress(Exception):
                results = self._reference.in_layouts(self.inputs, layouts)
                return results if self._fits(results) else None
        return None

    def other_draws(self, count: int) -> list[Expectation]:
        """For the same recipes with other seeds. The reference may refuse some."""
        plans = other_draws(self.plan)
        if count > len(self._other_draws):
            for plan in itertools.islice(plans, len(self._other_draws), count):
                self._other_draws.append(self._try_draw(plan))
        return [draw for draw in self._other_draws[:count] if draw]

    def _try_draw(self, plan: Plan) -> Expectation | None:
        try:
            return self._try_with(self._reference.read(plan))
        except ValueError:
            return None

    @functools.cached_property
    def narrowed(self) -> list[Expectation]:
        """With wide inputs scaled to a deviation of 1 about their mean: each alone, then all."""
        narrow = [_narrowed(array) for array in self.inputs]
        wide = [i for i, array in enumerate(self.inputs) if narrow[i] is not array]
        variants = [self._inputs_with(i, narrow[i]) for i in wide] + [narrow] * (len(wide) > 1)
        return [result for inputs in variants if (result := self._try_with(inputs))]

    def fan_out(self, output: int) -> int:
        """How many elements of an output the first element of the largest input reaches."""
        floats = [i for i, array in enumerate(self.inputs) if precision(array.dtype)]
        if not floats:
            return 0
        place = max(floats, key=lambda i: self.inputs[i].size)
        poisoned = widened(self.inputs[place])
        poisoned.flat[:1] = np.nan
        results = self._try_in_float64(self._inputs_with(place, poisoned))
        return (
            int((np.isnan(results[output]) > np.isnan(self.truth[output])).sum()) if results else 0
        )

    def cancelled_inputs(self, output: int) -> list[Array]:
        """Floats with an axis of 1, whose NaN reaches an output but whose values do not."""
        truth = self.truth[output]
        cancelled = []
        for i, array in enumerate(self.inputs):
            if 1 not in array.shape or not (own := precision(array.dtype)):
                continue
            numbers = as_numbers(array)
            changed, poisoned = (
                self._try_in_float64(self._inputs_with(i, numbers + step))
                for step in (_scale(numbers, own) * _noise(array, seed=0, stream=i) / 4, np.nan)
            )
            if not changed or not poisoned or not _has_more_finite(truth, poisoned[output]):
                continue
            if not (distance(changed[output], truth) > 2**-40 * np.abs(truth)).any():
                cancelled.append(array)
        return cancelled

    def _inputs_with(self, place: int, array: Array) -> list[Array]:
        return [*self.inputs[:place], np.asarray(array), *self.inputs[place + 1 :]]

    def _try_with(self, inputs: list[Array]) -> Expectation | None:
        with contextlib.suppress(Exception):
            other = Expectation(self._reference, self.plan, inputs)
            if self._fits(other.truth) and self._fits(other.own):
                return other
        return None

    def _try_in_float64(self, inputs: list[Array]) -> list[Array] | None:
        """The reference need not accept inputs that the plan did not make."""
        with contextlib.suppress(Exception):
            results = self._reference.in_float64(inputs)
            return results if self._fits(results) else None
        return None

    def _fits(self, results: list[Array]) -> bool:
        return [array.shape for array in results] == [array.shape for array in self.truth]


def distance(a: Array, b: Array) -> Array:
    """It is 0 where either is not finite."""
    gaps = np.abs(as_numbers(a) - as_numbers(b))
    return np.where(np.isfinite(gaps), gaps, 0)


def _is_tame(truth: Array) -> bool:
    """Whether it has no NaN, no infinity and nothing vast. The sum of squares takes one pass."""
    if not precision(truth.dtype):
        return True
    numbers = as_numbers(truth).ravel("K")
    return bool(np.isfinite(np.vdot(numbers, numbers)))


def _with_own_limits(truth: Array, own: Array) -> Array:
    """A mask of `finfo(x.dtype).min` has not overflowed, and should be that of the own dtype."""
    if truth.dtype != np.float64:
        return truth
    return np.where(np.abs(truth) == _LARGEST, as_numbers(own), truth)


def _has_more_finite(a: Array, b: Array) -> bool:
    are_floats = precision(a.dtype) and precision(b.dtype)
    return bool(are_floats and (np.isfinite(a) & ~np.isfinite(b)).any())


def _scaled_down(array: Array) -> Array:
    if not precision(array.dtype) or (size := largest_magnitude(array)) <= _ORDINARY_MAGNITUDE:
        return array
    return np.asarray(as_numbers(array) * 2.0 ** -math.ceil(math.log2(size)))


def _narrowed(array: Array) -> Array:
    if not precision(array.dtype) or not (finite := np.isfinite(array)).any():
        return array
    numbers = as_numbers(array)
    mean, spread = numbers.mean(where=finite), numbers.std(where=finite)
    if not spread > 2:
        return array
    return np.asarray((numbers - mean) / spread + mean, array.dtype)


def _scale(numbers: Array, own: Precision) -> Array:
    """What an element's rounding error is relative to. Zeros, NaN and infinities have none."""
    sizes = np.abs(numbers)
    return np.where(np.isfinite(sizes) & (sizes > 0), np.maximum(sizes, own.smallest_normal), 0)


def _noise(like: Array, seed: int, stream: int) -> Array:
    dtype = "complex64" if like.dtype.kind == "c" else "float32"
    return np.asarray(Tensor(like.shape, dtype, "uniform(-1,1)", seed=seed, stream=stream))
