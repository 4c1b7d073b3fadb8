"""Dtypes, and how parameters and results are rounded for them."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
COMPLEX = ("complex64", "complex128")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))


class RefusedError(ValueError):
    """The spec is one that the page says is refused."""


@dataclass(frozen=True)
class DType:
    name: str

    @property
    def element(self):
        return np.dtype(self.name)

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
        return self.name in FLOATS + COMPLEX

    @property
    def working(self):
        return np.float64 if self.scalar == np.float64 else np.float32

    @property
    def greatest(self):
        if self.is_float:
            return float(ml_dtypes.finfo(self.scalar).max)
        return np.iinfo(self.scalar).max

    @property
    def default_distribution(self):
        """Its name and arguments."""
        if self.name == "bool":
            return "bernoulli", (0.5,)
        if self.is_float:
            return "uniform", (-0.5, 0.5)
        if self.is_string:
            return "uniform", (0, 62)
        return "uniform", {"int8": (-127, 128), "uint8": (0, 255)}.get(self.name, (0, 100))

    def round_parameter(self, value):
        """A parameter, in the working type."""
        value = np.asarray(value, np.float64)
        rounded = value.astype(self.working)
        if np.any(np.isinf(rounded) & np.isfinite(value)):
            raise RefusedError(f"{value} overflows the working type")
        return rounded[()]

    def round_unless_zero(self, value):
        """A parameter, rounded to the working type if that leaves anything of it, as float64."""
        rounded = self.round_parameter(value).astype(np.float64)
        return np.where(rounded == 0, np.asarray(value, np.float64), rounded)[()]

    def narrow(self, x):
        """The first two steps of finishing. Saturating at the dtype's range covers W's too."""
        return np.clip(x.astype(self.working), -self.greatest, self.greatest).astype(self.scalar)

    def extremes(self, low, high, *, half_open=False):
        """The least and greatest finite values within the bounds."""
        low, high = float(low), float(high)
        if half_open:
            high = math.nextafter(high, -math.inf)
        least, greatest = self.narrow(np.array([low, high]))
        top, bottom = self.narrow(np.array([math.inf, -math.inf]))
        if float(least) < low:
            least = np.nextafter(least, top)
        if float(greatest) > high:
            greatest = np.nextafter(greatest, bottom)
        if not low <= float(least) <= float(greatest) <= high:
            raise RefusedError(f"the bounds hold no {self.name}")
        return float(least) + 0.0, float(greatest) + 0.0  # The sum turns -0 into +0.

    def finish(self, x, bounds=None, *, half_open=False):
        narrowed = self.narrow(x)
        if bounds is not None:
            least, greatest = self.extremes(*bounds, half_open=half_open)
            exact = narrowed.astype(np.float64)
            narrowed[exact < least] = least
            narrowed[exact > greatest] = greatest
        return narrowed

    def take_count(self, count):
        if self.is_float:
            return self.finish(count)
        saturated = count >= float(self.greatest)
        result = np.where(saturated, 0, count).astype(self.scalar)
        result[saturated] = self.greatest
        return result
