"""The distributions of real numbers. Each takes `Scalars` and parameters, and gives the values."""

import math
from dataclasses import replace

import numpy as np

from .dtypes import DType, RefusedError, require
from .functions import (
    exp,
    expm1,
    flip,
    fold,
    gauss,
    log,
    log1p,
    log_of_any,
    poly,
    positive,
    radius,
    sinpi,
    unit,
)


def half_open_extremes(dtype, low, high):
    _, defaults = dtype.default_distribution
    limit = max(dtype.greatest, defaults[1])
    for bound in map(dtype.round_parameter, (low, high)):
        require(np.abs(bound) <= limit, f"a bound is beyond {dtype.name}")
    return dtype.extremes(low, high, half_open=True)


def uniform(scalars, low=0, high=1):
    dtype = scalars.spec.dtype

    def prepare(low, high):
        return *map(dtype.round_parameter, (low, high)), *half_open_extremes(dtype, low, high)

    low, high, *extremes = scalars.parameters(prepare, low, high)
    u = unit(scalars.draw(0, dtype.working))
    x = np.where(
        np.isfinite(high - low), low + u * (high - low), 2 * (low / 2 + u * (high / 2 - low / 2))
    )
    return dtype.finish(x, extremes)


def normal(scalars, mean=0, stddev=1):
    dtype = scalars.spec.dtype

    def prepare(mean, stddev):
        mean, stddev = np.float64(mean), np.float64(stddev)
        require(np.isfinite(mean), "a bad mean")
        require(np.isfinite(stddev) & (stddev >= 0), "a bad stddev")
        return dtype.round_parameter(mean), dtype.round_parameter(stddev)

    mean, stddev = scalars.parameters(prepare, mean, stddev)
    d = scalars.at(scalars.indices >> 1 << 1).draw(0, dtype.working)
    e = scalars.at(scalars.indices | 1).draw(0, dtype.working)
    first_of_pair = (flip(e) * radius(d)) * sinpi(0.5 - np.abs(fold(e)))
    z = np.where(scalars.indices & 1, gauss(d, e), first_of_pair)
    return dtype.finish(mean + stddev * z)


def as_dtype(scalars, name):
    """The scalars at the same indices of the same spec in another dtype."""
    return replace(scalars, spec=replace(scalars.spec, dtype=DType(name)))


def lognormal(scalars, mean=0, stddev=1):
    dtype = scalars.spec.dtype
    wide = dtype.name if dtype.scalar == dtype.working else "float32"
    return dtype.finish(exp(normal(as_dtype(scalars, wide), mean, stddev).astype(np.float64)))


def quantile(u, rate, limit):
    mass = -expm1(-(np.float64(rate) * limit))
    return u * limit if mass < 2.0**-60 else (0 - log1p(u * -mass)) / rate


def _best_rate(g):
    return (g + np.sqrt(g * g + 4)) / 2 if g < 2.0**500 else min(g, np.finfo(np.float64).max)


def _move(p, q, z):
    x = p + q * z
    return np.where(np.isinf(x), 2 * (p * 0.5 + (q * 0.5) * z), x)


def truncation_bounds(mean=0, stddev=1, low=None, high=None):
    return (
        float(mean) - 2 * float(stddev) if low is None else float(low),
        float(mean) + 2 * float(stddev) if high is None else float(high),
    )


def truncated_normal(scalars, mean=0, stddev=1, low=None, high=None):
    dtype = scalars.spec.dtype
    working = dtype.working
    bounds = truncation_bounds(mean, stddev, low, high)
    extremes = dtype.extremes(*bounds)
    mean, stddev, low, high = dtype.round_unless_zero([mean, stddev, *bounds])

    def dev(x, y):
        return (x / 2 - y / 2) / stddev * 2 if np.isinf(x - y) else (x - y) / stddev

    if stddev != 0:
        a, b, width = dev(low, mean), dev(high, mean), dev(high, low)
    elif low <= mean <= high:
        a, b, width = -math.inf, math.inf, math.inf
    else:
        raise RefusedError("with a stddev of 0, the mean must be within the bounds")

    def from_normal(t, waiting):
        z = gauss(waiting.draw(2 * t, working), waiting.draw(2 * t + 1, working))
        return _move(working(mean), working(stddev), z), (working(a) <= z) & (z <= working(b))

    def from_edge(t, waiting):
        edge, step = (high, -stddev) if b < 0 else (low, stddev)
        rate = 0 if a <= 0 <= b else _best_rate(a if a > 0 else -b)
        peak = -a if a <= 0 <= b else 1 / rate
        e = quantile(unit(waiting.draw(2 * t)), rate, width)
        accepted = log(positive(waiting.draw(2 * t + 1))) <= -0.5 * ((e - peak) * (e - peak))
        return _move(edge, step, e), accepted

    attempt = from_normal if a <= 0 <= b and width >= 2.5 else from_edge
    return dtype.finish(scalars.first_accepted(np.float64, attempt), extremes)


def exponential(scalars, rate=1, max=math.inf, percentile=None, value=None, scale=None):
    dtype = scalars.spec.dtype
    if scale is not None:
        rate = 1 / np.float64(scale)
    if percentile is not None:
        rate = -log1p(-np.float64(percentile)) / value
    u = unit(scalars.draw(0))
    if dtype.is_float:
        x = quantile(u, *dtype.round_unless_zero([rate, max]))
        return dtype.finish(x, dtype.extremes(0, max))
    if max != math.inf and not 1 <= math.floor(max) <= float(dtype.greatest):
        raise RefusedError(f"max is not a positive {dtype.name}")
    limit = np.floor(float(max))
    return dtype.take_count(np.clip(np.ceil(quantile(u, rate, limit)), 1, limit))


def log_uniform(scalars, low, high):
    dtype = scalars.spec.dtype
    extremes = half_open_extremes(dtype, low, high)
    low, high = dtype.round_unless_zero([low, high])
    u = unit(scalars.draw(0))
    if high / low <= 2.0**512:
        x = low * exp(u * log(high / low))
    else:
        x = exp(log_of_any(low) + u * (log_of_any(high) - log_of_any(low)))
    return dtype.finish(x, extremes)


def _lifted(scalars, shape, first, stride):
    working = scalars.spec.dtype.working
    small = 2.0**-4 if working == np.float32 else 2.0**-8

    def attempt(j, waiting, d):
        n = first + j * stride
        c = 1 / (3 * np.sqrt(d))
        t = c * gauss(waiting.draw(n, working), waiting.draw(n + 1, working))
        v = 1 + t
        s = v - 1
        is_small = np.abs(t) < small
        rest = np.where(
            is_small,
            ((t * t) * (t * t)) * poly(t, [-1 / 4, 1 / 5, -1 / 6, 1 / 7]),
            log(v) - s * poly(s, [1, -1 / 2, 1 / 3]),
        )
        y = np.where(is_small, d + d * (t * (3 + t * (3 + t))), d * (v * v * v))
        return y, (v > 0) & (log(positive(waiting.draw(n + 2, working))) < d * (3 * rest))

    g = shape.astype(working)
    return scalars.first_accepted(np.float64, attempt, np.where(g < 1, g + 1, g) - 1 / 3)


def _drop(draw, shape):
    return np.where(shape < 1, log(positive(draw)), 0)


def _positive_parameters(scalars, *values):
    def prepare(*values):
        for value in map(np.float64, values):
            require(np.isfinite(value) & (value > 0), "a parameter is not finite and above 0")
        return [scalars.spec.dtype.round_unless_zero(value) for value in values]

    return scalars.parameters(prepare, *values)


def gamma(scalars, shape, scale=1):
    dtype = scalars.spec.dtype
    shape, scale = _positive_parameters(scalars, shape, scale)
    h = exp(_drop(scalars.draw(0), shape) / shape * 0.5)
    return dtype.finish((_lifted(scalars, shape, 1, 3) * h) * (scale * h))


def beta(scalars, alpha, beta):
    dtype = scalars.spec.dtype
    alpha, beta = _positive_parameters(scalars, alpha, beta)
    p, q = _lifted(scalars, alpha, 2, 6), _lifted(scalars, beta, 5, 6)
    m = np.minimum(alpha, beta)
    drops = _drop(scalars.draw(0), alpha), _drop(scalars.draw(1), beta)
    gap = (drops[0] * (m / alpha) - drops[1] * (m / beta)) / m
    p, q = np.where(gap < 0, p * exp(gap), p), np.where(gap < 0, q, q * exp(-gap))
    return dtype.finish((0.5 * p) / (0.5 * p + 0.5 * q))


def dirichlet(scalars, alpha):
    dtype = scalars.spec.dtype

    def prepare(alpha):
        require((np.float64(alpha) >= 1e-250) & (np.float64(alpha) <= 1e250), "a bad alpha")
        return [dtype.round_unless_zero(alpha)]

    row, column, length = scalars.along(-1)
    rows, which = np.unique(row, return_inverse=True)
    whole = scalars.at((rows[:, None] * length + np.arange(length, dtype=np.uint64)).ravel())
    [alpha] = whole.parameters(prepare, alpha)
    t = (_drop(whole.draw(0), alpha) / alpha).reshape(-1, length)
    y = _lifted(whole, alpha, 1, 3).reshape(-1, length) * exp(t - t.max(axis=1, keepdims=True))
    sums = np.cumsum(y, axis=1)[:, -1]  # In order, which np.sum() does not promise.
    return dtype.finish(y[which, column] / sums[which])
