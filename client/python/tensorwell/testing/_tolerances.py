"""How wrong an element may be: as the user says, or as the reference's own errors suggest."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tensorwell.testing._expectation import Expectation, distance, input_rounding
from tensorwell.testing._floats import Array, Precision, as_numbers, largest_magnitude, precision

# How many times the reference's own error, or a result's movement, a kernel may be off.
_MULTIPLE = 3
# The error of an elementary function, and of a few operations, in units of the accumulator's.
_BASE_ROUNDINGS = 16
# A sum is taken to have no more terms than this, unless the shapes prove that it has.
_MOST_TERMS = 8192
# A sum that loses more than this many roundings, about 0.1%, is wrong in any order.
_MOST_BIAS = 2**14
# What may be left of an input that cancels, in units of the accumulator's error.
_RESIDUE = 2**11
# The relative error that is allowed where the reference's own is of no use.
_STALLED_SHARE = 1 / 4
# Magnitudes that differ by this factor are of different scales.
_SEPARATE = 64
_NEAR_MISS = 32  # Times the bound.
# Statistics of a large result come from a sample, and those of a small one from other draws too.
_SAMPLE_SIZE = 16384
_FEWEST_ELEMENTS = 128
_MOST_DRAWS = 24


class Tolerance(Protocol):
    def target(self, truth: Array) -> Array:
        """What to measure from, in the same dtype."""

    def first(self, sizes: Array) -> Array:
        """A cheap bound on the error, from the magnitudes of the targets."""

    def wider(self, got: Array, places: Array) -> Iterator[Array]:
        """Further bounds at these flat indices, each costlier. An error need only meet one."""

    def is_near_miss(self, errors: Array, allowed: Array) -> bool:
        """Whether a right kernel might exceed the bounds by so much, on rare values."""


@dataclasses.dataclass(frozen=True)
class GivenTolerance:
    rtol: float
    atol: float
    dtype: np.dtype[Any] | None = None

    @classmethod
    def parse(cls, rtol: Any, atol: Any) -> GivenTolerance | None:
        for name, value in ("rtol", rtol), ("atol", atol):
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 <= value < math.inf):
                raise ValueError(f"{name} is {value!r}; give None, or a finite number from 0 up")
        return None if rtol is atol is None else cls(float(rtol or 0), float(atol or 0))

    def of(self, dtype: np.dtype[Any]) -> GivenTolerance:
        return dataclasses.replace(self, dtype=dtype)

    def target(self, truth: Array) -> Array:
        """The truth is rounded, so that with no tolerance a correctly rounded result passes."""
        return truth if self.dtype is None else _rounded(truth, self.dtype).astype(truth.dtype)

    def first(self, sizes: Array) -> Array:
        return self.atol + self.rtol * sizes

    def wider(self, got: Array, places: Array) -> Iterator[Array]:
        return iter(())

    def is_near_miss(self, errors: Array, allowed: Array) -> bool:
        return False


class RoundingTolerance:
    """What any right computation of `truth` may lose, going by dtypes and shapes alone."""

    def __init__(
        self, truth: Array, dtype: np.dtype[Any], own: Precision, inputs: Sequence[Array] = ()
    ) -> None:
        self._truth = truth
        # Nothing is computed in 8 bits, so one element's rounding to them reaches no other.
        self._dtype = dtype if own.bits > 8 else truth.dtype
        # Kernels add in float32, unless everything is float64.
        bits = min(each.bits for each in [own, *_precisions(inputs)])
        accumulator = np.finfo(np.float64 if bits == 64 else np.float32)
        self._rounding = float(accumulator.eps) / 2
        certain, terms = _count_terms(truth, inputs)
        self._may_stall = bits <= 16 and terms > 256
        self._accumulated = self._summation_error(terms)
        self._surely_accumulated = self._summation_error(terms, biased_terms=certain)
        # A sum may also round its partial sums to the dtype, if it adds them in pairs.
        roundings = 2 + math.sqrt(math.log2(certain)) / 2 if own.bits > 8 else 0.55
        self._relative = own.epsilon * roundings + self._accumulated
        self._precision = own
        # A kernel may flush subnormal intermediates to zero.
        flushed = 256 * float(accumulator.smallest_normal)
        self._absolute = max(own.smallest_normal * own.epsilon * min(roundings, 1), flushed)

    def target(self, truth: Array) -> Array:
        return truth

    def first(self, sizes: Array) -> Array:
        return np.asarray(np.maximum(self._relative * sizes, self._absolute))

    def wider(self, got: Array, places: Array) -> Iterator[Array]:
        yield self._whole_step(places)
        # Nothing shows which elements cancel, so leave out any that dwarf the rest, as masks do.
        sample = _sample(self._truth)
        sizes = np.abs(sample)
        rest = sample[sizes <= _SEPARATE * _typical(sizes[sizes > 0], share=0.25)]
        yield self._shared_bound([rest], [rest])

    def is_near_miss(self, errors: Array, allowed: Array) -> bool:
        typical = _typical(np.abs(_sample(self._truth)))
        # In 16 bits, many times the bound is as large as a whole result, which is no near miss.
        margins = np.clip(typical / 8, 2 * allowed, _NEAR_MISS * allowed)
        return bool((errors < np.maximum(margins, self._relative * typical)).all())

    def _summation_error(self, terms: int, biased_terms: int | None = None) -> float:
        """A running sum's error grows as the root of the count, or as the count if it is biased."""
        bias = min((biased_terms or terms) / 4, _MOST_BIAS)
        return self._rounding * (_BASE_ROUNDINGS + 2 * math.sqrt(terms) + bias)

    def _whole_step(self, places: Array) -> Array:
        """A few elements of a low-bit result may be so near a tie as to round the other way."""
        if 4 * places.size > self._truth.size:
            return np.zeros(())
        sizes = np.abs(as_numbers(self._truth.flat[places]))
        return self._precision.epsilon * np.maximum(sizes, self._precision.smallest_normal)

    def _shared_bound(self, truths: Sequence[Array], owns: Sequence[Array]) -> Array:
        """An element that is small because it cancels may have the error of a typical one."""
        truth = np.concatenate([as_numbers(_sample(array)) for array in truths])
        own = np.concatenate([_rounded(_sample(array), self._dtype) for array in owns])
        errors, sizes = distance(own, truth), np.abs(truth)
        if self._has_stalled(truth, own):
            return np.array(_STALLED_SHARE * _typical(sizes))
        # A huge element's mere rounding says nothing of the others, but a loss of digits does.
        lost = errors.max(initial=0, where=errors > self._relative * sizes)
        observed = max(lost, min(errors.max(initial=0), 3 * _typical(errors)))
        cancelled = self._accumulated * _typical(sizes[sizes > 0])
        return np.array(max(cancelled, _MULTIPLE * observed))

    def _has_stalled(self, truth: Array, own: Array) -> bool:
        """Whether a long sum in 16 bits has stopped growing, as NumPy's does in bfloat16.

        Such an error would excuse any result, so it excuses only one that errs in the same way.
        """
        if not self._may_stall:
            return False
        # Unlike noise, a stalled sum keeps the signs and roughly the magnitude.
        size, flipped = _typical(np.abs(truth)), (as_numbers(own) * truth).real < 0
        return size / 8 < _typical(distance(own, truth)) < size * 64 and flipped.mean() < 0.1


class DerivedTolerance(RoundingTolerance):
    def __init__(
        self,
        expectation: Expectation,
        output: int,
        dtype: np.dtype[Any],
        own: Precision,
        layouts: Mapping[str, str],
    ) -> None:
        super().__init__(expectation.truth[output], dtype, own, expectation.inputs)
        self._expectation = expectation
        self._output = output
        self._layouts = layouts

    def wider(self, got: Array, places: Array) -> Iterator[Array]:
        expectation, output = self._expectation, self._output
        shares = self._shares(got, places)

        def from_own(own: Array) -> Array:
            shared = shares * self._shared_bound([self._truth], [own])
            return np.asarray(np.maximum(self._own_errors(own, got, places), shared))

        yield np.maximum(self._whole_step(places), from_own(expectation.own[output]))

        moved_by = max(map(input_rounding, _precisions(expectation.inputs)), default=1)
        multiple = _MULTIPLE + self._surely_accumulated / moved_by
        for movement in expectation.movements(output):
            yield multiple * np.maximum(movement.flat[places], shares * _typical(_sample(movement)))

        # In some orders, the partial sums of terms that cancel grow as if none did.
        yield self._accumulated / moved_by * expectation.drift[output].flat[places]

        # Shapes cannot tell a softmax of a very long row from a function of each element.
        if self._truth.size > _MOST_TERMS:
            error = self._summation_error(expectation.fan_out(output))
            yield error * np.abs(as_numbers(self._truth.flat[places]))

        if results := expectation.own_in_layouts(self._layouts):
            yield from_own(results[output])

        count = min(_FEWEST_ELEMENTS // self._truth.size, _MOST_DRAWS)
        draws = [expectation, *expectation.other_draws(count)]
        truths = [draw.truth[output] for draw in draws]
        yield shares * self._shared_bound(truths, [draw.own[output] for draw in draws])

        # Where wide inputs saturate a function, nearly all of its results vanish, but its errors
        # may not. The gradient of a softmax is an example.
        sizes = np.abs(np.concatenate([_sample(truth) for truth in truths]))
        for narrow in expectation.narrowed:
            truth = narrow.truth[output]
            if _is_saturated(sizes, np.abs(_sample(truth))):
                reached = _SEPARATE * np.abs(truth.flat[places]) / largest_magnitude(truth)
                yield self._unsaturated_error(narrow, multiple) * np.minimum(reached + shares, 1)

        # An axis of one element can cancel an input entirely, as in a layer norm of one column.
        # Moving that input then shows nothing, though a kernel may amplify its rounding.
        if cancelled := expectation.cancelled_inputs(output):
            size = math.prod(max(largest_magnitude(array), 1) for array in cancelled)
            yield np.array(_RESIDUE * self._rounding * size)

    def _unsaturated_error(self, narrow: Expectation, multiple: float) -> float:
        """That of the narrowed inputs, or of this case's few elements that cancel."""
        output = self._output
        truth = narrow.truth[output]
        *_, movement = self._expectation.movements(output)
        return max(
            self._accumulated * largest_magnitude(truth),
            float(self._shared_bound([truth], [narrow.own[output]])),
            multiple * largest_magnitude(next(narrow.movements(output))),
            multiple * largest_magnitude(movement[16 * movement > np.abs(self._truth)]) / 2,
        )

    def _own_errors(self, own: Array, got: Array, places: Array) -> Array:
        truth, nearby = self._truth.flat[places], own.flat[places]
        errors = distance(nearby, truth)
        if not self._has_stalled(_sample(self._truth), _sample(own)):
            return _MULTIPLE * errors
        is_alike = distance(got.flat[places], nearby) <= errors
        alike = errors + _STALLED_SHARE * np.abs(as_numbers(nearby))
        return np.where(is_alike, alike, _STALLED_SHARE * np.abs(truth))

    def _shares(self, got: Array, places: Array) -> Array:
        """How much of a typical element's error each of these may have.

        It is all of it, unless the element is of a smaller scale, as it is beside a mask of -1e9.
        The tests for that go from cheap to costly.
        """
        sample = np.sort(np.abs(_sample(self._truth)))
        typical = _typical(sample)
        truth = self._truth.flat[places]
        sizes, errors = np.abs(as_numbers(truth)), distance(got.flat[places], truth)
        is_apart = (sizes > 0) & (_SEPARATE * sizes < typical) & (_SEPARATE * errors > sizes)
        # Far more elements are so small than would cancel by chance.
        counts = np.searchsorted(sample, 8 * sizes) - np.count_nonzero(sample == 0)
        is_apart &= counts > sample.size * (_SEPARATE * sizes / typical + 2**-12)
        # Its error is not one of cancellation, and it stays small when the inputs change.
        movements = self._expectation.movements(self._output)
        while is_apart.any() and (movement := next(movements, None)) is not None:
            is_apart &= errors > _SEPARATE * movement.flat[places]
        if not is_apart.any():
            return np.ones(())
        reach = np.maximum(self._expectation.reach[self._output].flat[places], sizes)
        return np.where(is_apart & (_SEPARATE * reach < typical), 4 * reach / typical, 1)


def _is_saturated(wide: Array, narrow: Array) -> bool:
    """Whether the median magnitude has fallen far below the largest. No scaling does that."""
    middle = (1 + float(np.mean(narrow == 0))) / 2
    now, before = (_typical(a, middle) / (largest_magnitude(a) or 1) for a in (wide, narrow))
    return now < before / 256


def _precisions(arrays: Sequence[Array]) -> list[Precision]:
    return [own for array in arrays if (own := precision(array.dtype))]


def _count_terms(result: Array, inputs: Sequence[Array]) -> tuple[int, int]:
    """How many terms the shapes show an element to have, and how many it may have."""
    certain = max([1, *(array.size // max(result.size, 1) for array in inputs)])
    possible = max(
        array.size // max(min(array.shape), 1) if array.ndim > 1 else array.size
        for array in (result, *inputs)
    )
    return certain, max(certain, min(possible, _MOST_TERMS))


def _rounded(array: Array, dtype: np.dtype[Any]) -> Array:
    rounded: Array = array if array.dtype.kind == "c" != dtype.kind else array.astype(dtype)
    return rounded


def _sample(array: Array) -> Array:
    if array.size <= _SAMPLE_SIZE:
        return array.ravel()
    # Steps of the golden ratio favour no row and no column.
    shares = np.arange(_SAMPLE_SIZE) * ((math.sqrt(5) - 1) / 2) % 1
    return np.asarray(array.flat[(shares * array.size).astype(np.intp)])


def _typical(sizes: Array, share: float = 0.9) -> float:
    """A quantile of those that are finite."""
    sizes = sizes[np.isfinite(sizes)]
    place = min(int(sizes.size * share), sizes.size - 1)
    return float(np.partition(sizes, place)[place]) if sizes.size else 0
