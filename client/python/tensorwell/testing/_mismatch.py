"""Finds the wrong elements of a result, and describes them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tensorwell.testing._floats import Array, as_numbers, precision, widened
from tensorwell.testing._tolerances import Tolerance
from tensorwell.testing._words import listing, plural

_BLOCK = 1 << 15  # Its temporaries stay in the cache.


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """The arrays have an entry for each wrong element."""

    shape: tuple[int, ...]
    places: Array  # Flat indices, in order.
    got: Array
    want: Array
    allowed: Array | None = None  # None if the comparison is exact.
    is_near_miss: bool = False

    def describe(self, name: str) -> str:
        text = f"{self.summary(name)}\n{self._worst(name)}"
        if self.allowed is None and self.got.dtype.kind in "iu":
            text += "\nIntegers are compared exactly, so ties must go the same way on both sides."
        return text

    def summary(self, name: str) -> str:
        count, size = self.places.size, int(np.prod(self.shape))
        verb = "is" if count == 1 else "are"
        text = f"{count:,} of {plural(size, 'element')} of {name} {verb} wrong"
        return f"{text}{locate(self.places, self.shape)}."

    def _worst(self, name: str) -> str:
        worst, detail = 0, ""
        if self.got.dtype.kind not in "SU":
            errors = np.abs(as_numbers(self.got) - as_numbers(self.want))
            if self.allowed is None or not self.allowed.all():
                worst = int(np.argmax(errors))  # A NaN comes first.
            else:
                worst = int(np.argmax(errors / self.allowed))
            if self.allowed is not None and np.isfinite(errors[worst]):
                detail = f": off by {errors[worst]:.3g}, where {self.allowed[worst]:.3g} is allowed"
        index = ",".join(map(str, np.unravel_index(self.places[worst], self.shape)))
        element = f"{name}[{index}]" if self.shape else name
        got, want = (_format(array[worst : worst + 1], self.got) for array in (self.got, self.want))
        return f"The worst is {element}, which is {got} and should be {want}{detail}."


def _format(element: Array, like: Array) -> str:
    """With enough digits to tell apart two values of the dtype of `like`."""
    if not precision(element.dtype):
        return repr(element.item())
    own = precision(like.dtype)
    digits = {32: 9, 64: 17}.get(own.bits, 5) if own else 9
    return f"{as_numbers(element).item():.{digits}g}"


def describe_unlike(name: str, got: Array, truth: Array) -> str | None:
    """Why their elements cannot be compared, if they cannot."""
    if got.shape != truth.shape:
        return f"The shape of {name} is {[*got.shape]}, but should be {[*truth.shape]}."
    if (got.dtype.kind in "SU") != (truth.dtype.kind in "SU"):
        return f"The dtype of {name} is {got.dtype}, but should be {truth.dtype}."
    return None


def find_unequal(got: Array, truth: Array, own: Array) -> Mismatch | None:
    """An element may also equal `own`, which is the reference's result at another precision."""
    places = np.flatnonzero(~(_same(got, truth) | _same(got, own)))
    if not places.size:
        return None
    return Mismatch(got.shape, places, got.flat[places], truth.flat[places])


def find_distant(got: Array, truth: Array, tolerance: Tolerance) -> Mismatch | None:
    """NaN and infinities must be in the same places."""
    places = np.concatenate([np.empty(0, np.intp), *_suspects(got, truth, tolerance)])
    if not places.size:
        return None
    target, errors = _errors(got, truth, tolerance, places)
    allowed = tolerance.first(np.abs(target))
    for bound in itertools.chain([allowed], tolerance.wider(got, places)):
        allowed = np.maximum(allowed, bound)
        if (errors <= allowed).all():
            return None
    wrong = ~(errors <= allowed)
    places = places[wrong]
    is_near_miss = tolerance.is_near_miss(errors[wrong], allowed[wrong])
    return Mismatch(
        got.shape, places, got.flat[places], target[wrong], allowed[wrong], is_near_miss
    )


def is_clearly_distant(got: Array, truth: Array, tolerance: Tolerance) -> bool:
    """A quick test for a gross error, by a few large errors and the first bounds alone."""
    for suspects in itertools.islice(_suspects(got, truth, tolerance), 1):
        places = suspects[np.argsort(_errors(got, truth, tolerance, suspects)[1])[-8:]]
        target, errors = _errors(got, truth, tolerance, places)
        bounds = tolerance.first(np.abs(target)), *itertools.islice(tolerance.wider(got, places), 2)
        return not (errors <= 3 * functools.reduce(np.maximum, bounds)).all()
    return False


def _suspects(got: Array, truth: Array, tolerance: Tolerance) -> Iterator[Array]:
    """The flat indices that fail the first bound, block by block."""
    # float32 is twice as quick, and its own error is small beside any bound on such a result.
    wide = np.result_type(widened(np.empty(0, got.dtype), 32), 1j if truth.dtype.kind == "c" else 1)
    start = 0
    for values, exact in np.nditer(
        (got, truth),
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[wide, wide],
        order="C",
        casting="unsafe",
        buffersize=_BLOCK,
    ):
        target = tolerance.target(exact)
        errors = np.abs(values - target)
        errors -= tolerance.first(np.abs(target))
        if not errors.max() <= 0:
            places = np.flatnonzero(~(errors <= 0))
            if (places := places[~_same(values[places], target[places])]).size:
                yield start + places
        start += values.size


def _errors(got: Array, truth: Array, tolerance: Tolerance, places: Array) -> tuple[Array, Array]:
    """The targets, and errors that are NaN where no tolerance could excuse them."""
    target = tolerance.target(as_numbers(truth.flat[places]))
    errors = np.abs(as_numbers(got.flat[places]) - target)
    return target, np.where(np.isfinite(errors), errors, np.nan)


def _same(a: Array, b: Array) -> Array:
    if not precision(a.dtype) and not precision(b.dtype):
        return np.asarray(a == b)
    a, b = as_numbers(a), as_numbers(b)
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def locate(places: Array, shape: tuple[int, ...]) -> str:
    """Words to follow a count of elements, such as ", in the last column". They may be none."""
    if places.size == np.prod(shape):
        return ""
    indices = np.unravel_index(places, shape)
    if len(shape) > 1 and (side := _name_triangle(indices[-2], indices[-1], *shape[-2:])):
        return f", {side} the diagonal"
    parts = []
    for axis, size in enumerate(shape):
        used = np.unique(indices[axis])
        noun = {-1: "column", -2: "row"}.get(axis - len(shape), "position")
        if used.size < size and len(shape) == 1:
            parts.append(_name_indices(used, size, "position"))
        elif used.size < size:
            parts.append(
                _name_indices(used, size, noun) + f" of axis {axis}" * (noun == "position")
            )
    return f", in {' and in '.join(parts)}" if parts else ", spread over all of it"


def _name_triangle(rows: Array, columns: Array, height: int, width: int) -> str | None:
    """If they all lie on one side of the diagonal, or on it, and fill most of that part."""
    sides = np.unique(np.sign(columns - rows))
    if min(height, width) < 3 or sides.size > 1:
        return None
    row = np.arange(height)
    widths = np.minimum(row, width), row < width, np.maximum(width - 1 - row, 0)
    count = np.unique(rows * width + columns).size
    is_filled = count > 2 and 2 * count > widths[sides[0] + 1].sum()
    return ("below", "on", "above")[int(sides[0]) + 1] if is_filled else None


def _name_indices(used: Array, size: int, noun: str) -> str:
    first, last, steps = int(used[0]), int(used[-1]), set(np.diff(used).tolist())
    if first == 1 and used.size == size - 1 and (size > 2 or noun == "row"):
        return f"every {noun} after the first"
    if not steps:
        return {0: f"the first {noun}", size - 1: f"the last {noun}"}.get(first, f"{noun} {first}")
    if steps == {1}:
        end = " (the last)" * (last == size - 1)
        return f"{noun}s {first} to {last}{end}"
    if used.size <= 5:
        return f"{noun}s {listing(used)}"
    if len(steps) == 1:
        return f"{noun}s {first} to {last} in steps of {steps.pop()}"
    return f"{used.size:,} {noun}s from {first} to {last}"
