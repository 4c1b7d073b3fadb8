"""The distributions of counts: poisson, binomial and zipf."""

import numpy as np

from .continuous import quantile
from .dtypes import require, whole_number
from .functions import exp, expm1, hex_floats, log, log1p, poly, positive, unit

TWO_PI = float.fromhex("0x1.921fb54442d18p+2")
STIRLING = hex_floats(
    """0x1.4c071bcda0a5bp-4 0x1.52a9b923ea649p-5 0x1.c579a268d80b3p-6 0x1.54a2662fd78a9p-6
    0x1.10b4e513fcbedp-6 0x1.c6b167bebdf36p-7 0x1.85d4d612e4a86p-7 0x1.552805e7b3076p-7
    0x1.2f4871b12ab64p-7 0x1.10f9d4c0743a7p-7 0x1.f0593088014f8p-8 0x1.c7018733aa9c6p-8
    0x1.a40514700f36cp-8 0x1.86076c002d4a7p-8 0x1.6c08f6f194a10p-8"""
)


def _poisson_by_inversion(scalars, rate):
    u = unit(scalars.draw(0))
    term = total = exp(-rate)
    count = np.zeros(len(scalars))
    going = np.ones(len(scalars), bool)
    k = 0
    while (going := going & (u >= total) & (term > 2.0**-64)).any():
        k += 1
        count[going] = k
        term = term * (rate * (1 / k))
        total = total + term
    return count


def _stirling(n):
    q = 1 / n
    series = q * poly(q * q, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680])
    return np.where(n >= 16, series, np.take(STIRLING, n.astype(np.intp) - 1, mode="clip"))


def poisson_proposal(rate, u, v):
    """The count that a try proposes, and the two sides of the test `left < right` that takes it."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = 0.02483 * b - 0.059
    height = 1.136 + 1.1328 / (b - 3.4)
    shift = (rate - np.floor(rate)) + 0.43
    r = 1 / (0.5 - np.abs(u))
    k = np.floor(rate) + np.floor((2 * (a * r) + b) * u + shift)
    y = v * height / (a * r * r + b)
    n = k + 1
    excess = n - rate
    left = 0.5 * log((y * y) * (TWO_PI * n)) + _stirling(n)
    return k, left, excess - k * log1p(excess * (1 / rate))


def poisson(scalars, rate):
    dtype = scalars.spec.dtype

    def prepare(rate):
        rate = np.float64(rate)
        require((rate >= 0) & (rate <= min(1e15, dtype.greatest)), "a bad rate")
        return [rate]

    def attempt(t, waiting, rate):
        u, v = unit(waiting.draw(2 * t)) - 0.5, positive(waiting.draw(2 * t + 1))
        k, left, right = poisson_proposal(rate, u, v)
        return k, (k >= 0) & (left < right)

    [rate] = scalars.parameters(prepare, rate)
    low, count = rate < 10, np.empty(len(scalars))
    count[low] = _poisson_by_inversion(scalars.at(scalars.indices[low]), rate[low])
    count[~low] = scalars.at(scalars.indices[~low]).first_accepted(np.float64, attempt, rate[~low])
    return dtype.take_count(count)


def _binomial_by_inversion(scalars, n, p):
    u, q = unit(scalars.draw(0)), 1 - p
    term = total = exp(n * log1p(-p))
    count = np.zeros(len(scalars))
    going = np.ones(len(scalars), bool)
    k = 0
    while (going := going & (u >= total) & (term > 2.0**-64) & (k < n)).any():
        k += 1
        count[going] = k
        term = term * ((n - k + 1) * (p / q) / k)
        total = total + term
    return count


def binomial_proposal(n, p, u, v):
    """As `poisson_proposal`, for p up to 0.5. The page's A and B are `below` and `above`."""
    q = 1 - p
    s = np.sqrt(n * p * q)
    b = 1.15 + 2.53 * s
    a = 0.0248 * b - 0.0873 + 0.01 * p
    height = (2.83 + 5.1 / b) * s
    m = np.floor((n + 1) * p)
    shift = (n * p - m) + 0.5
    below, above = m + 1, n - m + 1
    slope = log(p * above / (q * below))
    base = _stirling(below) + _stirling(above)

    r = 1 / (0.5 - np.abs(u))
    d = np.floor((2 * (a * r) + b) * u + shift)
    y = v * height / (a * r * r + b)
    left = log(y) + (_stirling(below + d) + _stirling(above - d)) - base
    right = (
        d * slope
        - (below + d - 0.5) * log1p(d * (1 / below))
        - (above - d - 0.5) * log1p(d * (-1 / above))
    )
    return m + d, left, right


def binomial(scalars, n, p):
    dtype = scalars.spec.dtype
    require(np.ndim(n) == np.ndim(p) == 0, "a parameter is a tensor")
    require(0 <= whole_number(n) <= min(1e15, dtype.greatest), "a bad n")
    require(0 <= p <= 1, "a bad p")
    n, mirrored = np.float64(n), p > 0.5
    p = np.float64(1 - p if mirrored else p)

    def attempt(t, waiting):
        u, v = unit(waiting.draw(2 * t)) - 0.5, positive(waiting.draw(2 * t + 1))
        k, left, right = binomial_proposal(n, p, u, v)
        return k, (k >= 0) & (k <= n) & (left < right)

    if n * p < 10:
        count = _binomial_by_inversion(scalars, n, p)
    else:
        count = scalars.first_accepted(np.float64, attempt)
    return dtype.take_count(n - count if mirrored else count)


def zipf(scalars, a, max):
    dtype = scalars.spec.dtype
    require(0 <= a < np.inf, "a bad exponent")
    require(1 <= max <= min(1e12, dtype.greatest) and max == int(max), "a bad max")
    b = 1 - np.float64(a)
    limit = log(np.float64(max) + 1)

    def g(k):
        return k * log1p(1 / k) if b == 0 else k * expm1(b * log1p(1 / k)) / b

    def attempt(t, waiting):
        y = quantile(unit(waiting.draw(2 * t)), abs(b), limit)
        k = np.clip(np.floor(exp(limit - y if b > 0 else y)), 1, max)
        return k, positive(waiting.draw(2 * t + 1)) * g(k) <= g(np.float64(1))

    return dtype.take_count(scalars.first_accepted(np.float64, attempt))
