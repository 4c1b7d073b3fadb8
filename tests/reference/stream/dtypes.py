"""Dtypes, and how parameters, literals and results are rounded for them."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np


class Format(NamedTuple):
    """A row of the page's table of floats."""

    fraction_bits: int
    least_normal: float
    greatest: float
    nan: int | None
    has_infinities: bool
    has_negative_zero: bool


FORMATS = {
    "float64": Format(52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023, 0x7FF8 << 48, True, True),
    "float32": Format(23, 2.0**-126, (2 - 2.0**-23) * 2.0**127, 0x7FC00000, True, True),
    "float16": Format(10, 2.0**-14, 65504.0, 0x7E00, True, True),
    "bfloat16": Format(7, 2.0**-126, float.fromhex("0x1.fep127"), 0x7FC0, True, True),
    "float8_e4m3fn": Format(3, 2.0**-6, 448.0, 0x7F, False, True),
    "float8_e5m2": Format(2, 2.0**-14, 57344.0, 0x7E, True, True),
    "float8_e4m3fnuz": Format(3, 2.0**-7, 240.0, 0x80, False, False),
    "float8_e5m2fnuz": Format(2, 2.0**-15, 57344.0, 0x80, False, False),
    "float6_e2m3fn": Format(3, 1.0, 7.5, None, False, True),
    "float6_e3m2fn": Format(2, 2.0**-2, 28.0, None, False, True),
    "float4_e2m1fn": Format(1, 1.0, 6.0, None, False, True),
    "float8_e8m0fnu": Format(0, 2.0**-127, 2.0**127, 0xFF, False, False),
}

E8M0 = "float8_e8m0fnu"
FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
LOW_BIT_FLOATS = tuple(name for name in FORMATS if name not in FLOATS)
COMPLEX = ("complex64", "complex128")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
LOW_BIT_INTEGERS = ("int4", "uint4")
PACKED = ("float4_e2m1fn_x2", "int4_x2", "uint4_x2")
# With bool, which steps and literals serve too.
NUMERIC = ("bool", *INTEGERS, *LOW_BIT_INTEGERS, *FORMATS, *COMPLEX, *PACKED)

_DEFAULT_RANGES = {
    "float4_e2m1fn": (-7, 7),
    "float6_e2m3fn": (-7.75, 7.75),
    "float6_e3m2fn": (-30, 30),
    "float8_e4m3fnuz": (-248, 248),
    "float8_e5m2fnuz": (-61440, 61440),
    "int4": (-8, 8),
    "uint4": (0, 16),
    "int8": (-127, 128),
    "uint8": (0, 255),
}


class RefusedError(ValueError):
    """The page says that the spec is refused, or that the read meets a bad element."""


def require(condition, reason):
    """Refuses the spec unless the condition, which may be an array, holds throughout."""
    if not np.all(condition):
        raise RefusedError(reason)


def whole_number(value):
    require(math.isfinite(value) and value == int(value), f"{value} is not whole")
    return int(value)


@dataclass(frozen=True)
class DType:
    """Of a packed dtype, ask only for `element` and `unpacked`."""

    name: str

    @property
    def is_packed(self):
        return self.name in PACKED

    @property
    def unpacked(self):
        return DType(self.name.removesuffix("_x2"))

    @property
    def element(self):
        return np.dtype(np.uint8 if self.is_packed else getattr(ml_dtypes, self.name, self.name))

    @property
    def scalar(self):
        if self.name in COMPLEX:
            return np.finfo(self.element).dtype
        return np.dtype(np.uint8) if self.is_string else self.element

    @property
    def scalars_per_element(self):
        return self.element.itemsize // self.scalar.itemsize

    @property
    def is_string(self):
        return self.name.startswith("S")

    @property
    def is_float(self):
        return self.name in FORMATS or self.name in COMPLEX

    @property
    def is_integer(self):
        return self.name in INTEGERS + LOW_BIT_INTEGERS

    @property
    def format(self):
        return FORMATS[self.scalar.name]

    @property
    def bits(self):
        """Of one scalar of a numeric dtype."""
        return (ml_dtypes.finfo if self.is_float else ml_dtypes.iinfo)(self.scalar).bits

    @property
    def raw(self):
        """The unsigned integer that holds a scalar's bits."""
        return np.dtype(f"u{self.scalar.itemsize}")

    @property
    def working(self):
        return np.float64 if self.scalar == np.float64 else np.float32

    @property
    def greatest(self):
        if self.is_float:
            return self.format.greatest
        return 1 if self.name == "bool" else int(ml_dtypes.iinfo(self.scalar).max)

    @property
    def least(self):
        if self.is_float:
            return self.format.least_normal if self.name == E8M0 else -self.greatest
        return 0 if self.name == "bool" else int(ml_dtypes.iinfo(self.scalar).min)

    @property
    def greatest_in_sequence(self):
        """The dtype holds every whole number from 0 to this."""
        if not self.is_float:
            return self.greatest
        if self.name == E8M0:
            return -1
        return min(2 ** (self.format.fraction_bits + 1), int(self.greatest))

    @property
    def default_distribution(self):
        """Its name and arguments."""
        if self.name == "bool":
            return "bernoulli", (0.5,)
        if self.name == E8M0:
            return "log_uniform", (0.0009765625, 1024)
        if self.is_string:
            return "uniform", (0, 62)
        usual = (-0.5, 0.5) if self.is_float else (0, 100)
        return "uniform", _DEFAULT_RANGES.get(self.name, usual)

    def round_parameter(self, value):
        """A parameter, in the working type."""
        value = np.asarray(value, np.float64)
        rounded = value.astype(self.working)
        require(~(np.isinf(rounded) & np.isfinite(value)), "a parameter overflows the working type")
        return rounded[()]

    def round_unless_zero(self, value):
        """A parameter, rounded to the working type if that leaves anything of it, as float64."""
        rounded = self.round_parameter(value).astype(np.float64)
        return np.where(rounded == 0, np.asarray(value, np.float64), rounded)[()]

    def narrow(self, x):
        """The first two steps of finishing. Saturating at the dtype's range covers W's too."""
        x = np.clip(x.astype(self.working), self.least, self.greatest)
        if self.name != E8M0:
            return x.astype(self.scalar)
        mantissa, exponent = np.frexp(x.astype(np.float64))
        return (exponent + 126 + (mantissa >= 0.75)).astype(np.uint8).view(self.scalar)

    def extremes(self, low, high, *, half_open=False):
        """The least and greatest finite values within the bounds, which may be arrays."""
        low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        if half_open:
            high = np.nextafter(high, -math.inf)
        if self.scalar == self.working:
            least, greatest = self.narrow(low), self.narrow(high)
            least = np.where(least < low, np.nextafter(least, self.greatest), least)
            greatest = np.where(greatest > high, np.nextafter(greatest, self.least), greatest)
        else:
            values = finite_values(self)
            least = values.take(np.searchsorted(values, low), mode="clip")
            greatest = values.take(np.searchsorted(values, high, side="right") - 1, mode="clip")
        least, greatest = np.float64(least) + 0.0, np.float64(greatest) + 0.0  # -0 becomes +0.
        require((low <= least) & (least <= greatest) & (greatest <= high), "empty bounds")
        return least, greatest

    def finish(self, x, extremes=None):
        narrowed = self.narrow(x)
        if extremes is None:
            return narrowed
        least, greatest = extremes
        exact = narrowed.astype(np.float64)
        clamped = np.where(exact < least, least, np.where(exact > greatest, greatest, exact))
        return self.narrow(clamped)

    def integers(self, values):
        """Scalars of an integer dtype or bool, from whole numbers that it holds."""
        return np.asarray(values).astype("i8" if self.least < 0 else "u8").astype(self.scalar)

    def take_count(self, count):
        """Takes whole float64 values, saturating at both ends."""
        if self.is_float:
            return self.finish(count)
        saturated = count >= float(self.greatest)
        result = self.integers(np.where(saturated, 0, np.maximum(count, self.least)))
        result[saturated] = self.integers([self.greatest])
        return result

    def literals(self, value):
        """A literal or a tensor of them, as an array of at least one axis."""
        if not self.is_float:
            if np.ndim(value):
                value = np.array(value, np.float64)
                require((np.abs(value) < 2**53) & (value == np.floor(value)), "inexact literal")
            else:
                value = np.array([whole_number(value)], object)
            require((self.least <= value) & (value <= self.greatest), "a literal is out of range")
            return self.integers(value)
        x = np.atleast_1d(self.round_parameter(value))
        result = self.narrow(np.where(np.isfinite(x), x, 1))
        if np.isinf(x).any():
            require(self.format.has_infinities, f"{self.name} has no infinity")
            result[np.isinf(x)] = x[np.isinf(x)].astype(self.scalar)
        if np.isnan(x).any():
            require(self.format.nan is not None, f"{self.name} has no NaN")
            result.view(self.raw)[np.isnan(x)] = self.format.nan
        return result


@functools.cache
def finite_values(dtype):
    """Those of a float of up to 16 bits, as ascending float64."""
    with np.errstate(invalid="ignore"):
        values = np.arange(2**dtype.bits).astype(dtype.raw).view(dtype.scalar).astype(np.float64)
    return np.unique(values[np.isfinite(values)])
