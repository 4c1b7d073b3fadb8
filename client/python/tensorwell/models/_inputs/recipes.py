"""From a dtype and a domain to the distribution that draws from it."""

from __future__ import annotations

import functools
import math
import re

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from tensorwell import Tensor
from tensorwell.models._inputs.domains import FREE, Bound, Domain
from tensorwell.models._inputs.graph import STRING, Value, integer_range

_MAX_SPELT_BOUNDS = 1024


class Unsatisfiable(Exception):
    """No distribution is sure to be valid. The message follows the input's name."""


def spell_numbers(values: ArrayLike) -> str:
    array = np.asarray(values, np.float64)
    if array.ndim:
        return f"[{','.join(map(spell_numbers, array))}]"
    number = float(array)
    return str(int(number)) if number.is_integer() and abs(number) <= 2**64 else repr(number)


def stored_domain(value: Value) -> Domain:
    """Converts the domain to the values that the dtype stores, and removes its holes."""
    domain = value.domain
    if value.quantization is not None and integer_range(value.dtype) is not None:
        scale, zero_point = value.quantization
        domain = domain.before_affine(scale, -scale * zero_point)
        reason = f"is quantised, with the scale {scale:.3g} and the zero point {zero_point}"
        domain = domain.bounded(
            domain.low,
            domain.high,
            holes=frozenset(float(round(hole)) for hole in domain.holes),
            reasons=(reason, *domain.reasons),
            spans_range=True,
        )
    if domain.is_free:
        return FREE
    if (limits := (0, 1) if value.dtype == "bool" else integer_range(value.dtype)) is not None:
        domain = domain.within(*limits).rounded()
    elif domain.is_integral:
        domain = domain.rounded()
    return domain.without_holes()


def distribution_for(dtype: str, domain: Domain) -> tuple[str, str]:
    """The distribution's text, and the reason. The text is empty for the dtype's default."""
    reason = "; ".join(domain.reasons)
    if domain.is_free or dtype == STRING:
        return "", "no bound was found: the dtype's default"
    if domain.decides_shape and not domain.is_exact and not domain.is_empty:
        raise Unsatisfiable(f"{reason}, and the model does not state that shape")
    if domain.is_empty:
        raise Unsatisfiable(f"has no {dtype} value that suits all its uses: it {reason}")
    if domain.is_exact:
        return f"constant({spell_numbers(domain.low)})", reason
    if dtype == "bool":
        return f"bernoulli({spell_numbers((domain.low + domain.high) / 2)})", reason
    if (
        max(domain.low.size, domain.high.size) > _MAX_SPELT_BOUNDS
        and not domain.tightest().is_empty
    ):
        domain = domain.tightest()
    if (limits := integer_range(dtype)) is not None:
        low, high = _window(domain, *_default_range(dtype), step=1)
        # The greatest 64-bit integers round up to what follows them.
        return _uniform(low, np.minimum(high + 1, float(limits[1] + 1))), reason
    low, high = _window(domain, *_default_range(dtype), step=0)
    if domain.is_integral:
        low, high = np.ceil(low), np.ceil(high)
    greatest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    low, high = np.maximum(low, -greatest), np.minimum(high, greatest)
    # A float's upper bound is left out, so an element with one value needs a little room.
    high = np.where(low == high, np.nextafter(np.float32(high), np.float32(math.inf)), high)
    return _uniform(low, high) + " | round" * domain.is_integral, reason


def _window(domain: Domain, start: float, stop: float, step: int) -> tuple[Bound, Bound]:
    """The whole domain if it `spans_range`, or else the default range, moved and cut to fit it."""
    nearest = np.clip(0, domain.low, domain.high)
    width = np.maximum(stop - step - start, np.floor(abs(nearest) / 4))
    low = np.maximum(domain.low, np.minimum(start, domain.high - width))
    high = np.minimum(domain.high, low + width)
    if not domain.spans_range:
        return low, high
    # Elements that no index uses have the bounds of a wide dtype at most.
    is_bounded = domain.high - domain.low < 2**31 - 1
    return np.where(is_bounded, domain.low, low), np.where(is_bounded, domain.high, high)


def _uniform(low: Bound, high: Bound) -> str:
    even = FREE.bounded(low, high)
    return f"uniform({spell_numbers(even.low)},{spell_numbers(even.high)})"


@functools.cache
def _default_range(dtype: str) -> tuple[float, float]:
    recipe = Tensor((), dtype).recipe
    low, high = re.findall(r"uniform\((.+?),(.+?)\)", recipe)[0]
    return float(low), float(high)
