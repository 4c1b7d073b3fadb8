"""The precision of NumPy's and ml_dtypes' floats."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Precision(NamedTuple):
    """Of a real float, or of each part of a complex one."""

    bits: int
    epsilon: float  # The distance from 1 to the next value.
    largest: float
    smallest_normal: float
    is_signed: bool


@functools.cache
def precision(dtype: np.dtype[Any]) -> Precision | None:
    """None unless it is a real or complex float."""
    if dtype.kind in "biuSUO":
        return None
    try:
        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    except ValueError:
        return None
    limits = float(info.eps), float(info.max), float(info.smallest_normal)
    return Precision(info.bits, *limits, is_signed=float(info.min) < 0)


def is_exact(*dtypes: np.dtype[Any]) -> bool:
    """Whether any has no rounding to allow for: an integer, or a float that is only an exponent."""
    return any(own is None or own.epsilon == 1 for own in map(precision, dtypes))


def widened(array: Array, bits: int = 64) -> Array:
    """A copy, in which floats have at least so many bits."""
    own = precision(array.dtype)
    if own is None or own.bits >= bits:
        return array.copy()
    return array.astype(f"complex{2 * bits}" if array.dtype.kind == "c" else f"float{bits}")


def as_numbers(array: Array) -> Array:
    """Any numbers as float64 or complex128, without a copy if they are that already."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def largest_magnitude(array: Array) -> float:
    """Of its finite elements, or 0."""
    sizes = np.abs(as_numbers(array))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))
