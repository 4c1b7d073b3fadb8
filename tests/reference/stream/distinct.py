"""Values that do not repeat within a line."""

import math
from fractions import Fraction

import numpy as np

from .continuous import half_open_extremes
from .dtypes import require, whole_number
from .permutation import lines, permuted


def _integer_range(dtype, low, high):
    """`low`, and the page's N."""
    low = dtype.least if low is None else whole_number(low)
    high = dtype.greatest + 1 if high is None else whole_number(high)
    require(dtype.least <= low < high <= dtype.greatest + 1, "bad bounds")
    return low, min(high - low, 2**64 - 1)


def integers(scalars, low=None, high=None, axis=None):
    dtype = scalars.spec.dtype
    low, size = _integer_range(dtype, low, high)
    line, place, n = lines(scalars, axis)
    require(n <= size, "the range has too few values")
    return dtype.integers(low + permuted(scalars, line, place, size).astype(object))


def scalars_used(spec, low=None, high=None, axis=None):
    """What the next counter counts."""
    if spec.dtype.is_float or spec.size == 0:
        return spec.size
    _, size = _integer_range(spec.dtype, low, high)
    n = spec.size if axis is None or not spec.shape else spec.shape[axis]
    return spec.size // n * size if size <= 256 else spec.size


def _exponent(x):
    return math.frexp(x)[1] - 1


def _grid(format, least, greatest, e):
    """The grid in ascending order, as runs of (multiples, exponent) for multiple * 2^exponent.

    The three lists have the points below -2^(e + 1), those between, and those above 2^(e + 1).
    """
    f = format.fraction_bits

    def run(first, last, exponent):
        unit = Fraction(2) ** exponent
        first = max(first, math.ceil(Fraction(least) / unit))
        return range(first, min(last, math.floor(Fraction(greatest) / unit)) + 1), exponent

    top = 2 ** (f + 1)
    normal = 2 ** max(_exponent(format.least_normal) - (e - f), 0)
    above = range(e + 1, _exponent(max(abs(least), abs(greatest), format.least_normal)) + 1)
    return (
        [run(-top, -(2**f) - 1, binade - f) for binade in reversed(above)],
        [run(-top, -normal, e - f), run(0, 0, 0), run(normal, top, e - f)],
        [run(2**f + 1, top, binade - f) for binade in above],
    )


def _size(runs):
    return sum(len(multiples) for multiples, _ in runs)


def _points(runs, numbers):
    starts = np.cumsum([0, *(len(multiples) for multiples, _ in runs)])
    which = np.searchsorted(starts, numbers, side="right") - 1
    firsts = np.array([multiples.start if multiples else 0 for multiples, _ in runs])
    exponents = np.array([exponent for _, exponent in runs])
    return np.ldexp((firsts[which] + numbers - starts[which]).astype(np.float64), exponents[which])


def floats(scalars, low=0, high=1, axis=None):
    dtype = scalars.spec.dtype
    require(dtype.least < 0, f"{dtype.name} has no sign")
    least, greatest = map(float, half_open_extremes(dtype, low, high))
    line, place, n = lines(scalars, axis)
    just_below = math.nextafter(max(abs(least), abs(greatest)), 0)
    e = _exponent(max(just_below, dtype.format.least_normal))
    while sum(map(_size, grid := _grid(dtype.format, least, greatest, e))) < n:
        require(2.0**e > dtype.format.least_normal, "the interval has too few values")
        e -= 1

    below, between, above = map(_size, grid)
    m = n - below - above
    stride = (between << 64) // m
    phase = scalars.at(line).draw(6).astype(object) * stride >> 64
    rank = permuted(scalars, line, place, n).astype(np.int64)
    j = rank - below
    chosen = ((np.clip(j, 0, m - 1).astype(object) * stride + phase) >> 64).astype(np.int64)
    numbers = np.where(j < 0, rank, np.where(j < m, below + chosen, rank - m + between))
    return dtype.finish(_points([run for runs in grid for run in runs], numbers))
