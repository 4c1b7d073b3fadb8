"""Converting elements from one dtype to another."""

import numpy as np

from .dtypes import COMPLEX, DType, require


def dtype_of(values):
    return DType(f"S{values.itemsize}" if values.dtype.kind == "S" else values.dtype.name)


def exact(values):
    """Real values as float64 if they are floats, and otherwise as Python's integers."""
    dtype = dtype_of(values)
    require(not dtype.is_string and dtype.name not in COMPLEX, f"{dtype.name} is not real")
    if dtype.is_float:
        return values.astype(np.float64)
    return values.astype(np.int64 if dtype.least < 0 else np.uint64).astype(object)


def python_integers(x):
    """Whole float64 values, in which anything past 2^65 stands for all that are."""
    return np.array([int(value) for value in np.clip(x, -(2.0**65), 2.0**65).tolist()], object)


def whole_numbers(values):
    """Real values as Python's integers. Any other is bad."""
    x = exact(values)
    if x.dtype == object:
        return x
    require(np.isfinite(x) & (x == np.floor(x)), "an element is not whole")
    return python_integers(x)


def _complex(real, dtype):
    return np.stack([real, np.zeros_like(real)], axis=-1).view(dtype.element)[:, 0]


def from_exact(x, dtype):
    """The page's table, for values in the form that `exact` gives."""
    if dtype.name in COMPLEX:
        return _complex(from_exact(x, DType(dtype.scalar.name)), dtype)
    require(not dtype.is_string, "a number does not convert to a string")
    if not dtype.is_float:
        if x.dtype != object:
            require(~np.isnan(x), f"{dtype.name} has no NaN")
            x = python_integers(np.rint(x))
        return dtype.integers(np.clip(x, dtype.least, dtype.greatest))
    x = x.astype(np.float64)
    result = dtype.finish(np.where(np.isnan(x), 1, x))
    special = np.isnan(x) | (np.isinf(x) & dtype.format.has_infinities)
    result[special] = dtype.literals(x[special])
    return result


def convert(values, dtype):
    """Flat elements of any dtype, as elements of `dtype`."""
    source = dtype_of(values)
    if source == dtype:
        return values
    if dtype.name not in COMPLEX or source.is_string:
        return from_exact(exact(values), dtype)
    parts = convert(values.view(source.scalar), DType(dtype.scalar.name))
    return parts.view(dtype.element) if source.name in COMPLEX else _complex(parts, dtype)
