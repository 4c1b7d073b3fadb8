"""Exact distribution functions, from SciPy and mpmath. Each maps an array of x to P(X <= x)."""

import math

import mpmath
import numpy as np
from scipy import special, stats

# From this shape on, SciPy's incomplete gamma function is less accurate in the tails than Wilson
# and Hilferty's cube root, whose error is under 0.01 / shape.
_LARGE_SHAPE = 1e6


def _in_high_precision(function, x):
    with mpmath.workdps(80):
        return np.array([float(function(mpmath.mpf(point))) for point in x])


def uniform(x, low=0, high=1):
    return _in_high_precision(
        lambda x: (x - low) / (mpmath.mpf(high) - low), np.clip(x, float(low), float(high))
    )


def uniform_integer(k, low, high):
    return np.array([(int(point) + 1 - int(low)) / (int(high) - int(low)) for point in k])


def bernoulli(k, p=0.5):
    return np.where(k < 1, 1 - p, 1.0)


def normal(x, mean=0, stddev=1):
    return special.ndtr((x - mean) / stddev)


def truncated_normal(x, mean, stddev, low, high):
    side = 1 if low > mean else -1  # Subtracts the small tails, never two numbers near 1.

    def tail(x):
        return mpmath.erfc(side * (mpmath.mpf(x) - mean) / stddev / mpmath.sqrt(2))

    with mpmath.workdps(80):
        start, end = tail(low), tail(high)
    return _in_high_precision(lambda x: (tail(x) - start) / (end - start), np.clip(x, low, high))


def exponential(x, rate=1, max=math.inf):
    return np.expm1(-rate * np.clip(x, 0, max)) / np.expm1(-rate * max)


def log_uniform(x, low, high):
    return _in_high_precision(
        lambda x: mpmath.log(x / low) / mpmath.log(mpmath.mpf(high) / low), np.clip(x, low, high)
    )


def _wilson_hilferty(shape, x):
    root_minus_one = np.expm1(np.log1p((x - shape) / shape) / 3)
    return (root_minus_one + 1 / (9 * shape)) * 3 * np.sqrt(shape)


def gamma(x, shape, scale=1):
    x = np.maximum(x, 0)
    if shape >= _LARGE_SHAPE:
        return special.ndtr(_wilson_hilferty(shape, x / scale))
    # The series' first term serves where x / scale would underflow.
    first_term = np.exp(shape * (np.log(x) - np.log(scale)) - special.gammaln(shape + 1))
    return np.where(x / scale < 1e-100, first_term, special.gammainc(shape, x / scale))


def beta(x, alpha, beta):
    x = np.clip(x, 0, 1)
    if max(alpha, beta) < 1e-20:
        # Two point masses, to within 1e-17. SciPy gives 1 here for a tiny x.
        return np.where(x < 1, (x > 0) * beta / (alpha + beta), 1.0)
    return special.betainc(alpha, beta, x)


def poisson(k, rate):
    if rate >= _LARGE_SHAPE:
        return special.ndtr(-_wilson_hilferty(np.floor(k) + 1, rate))
    return special.pdtr(np.floor(k), rate)


def lognormal(x, mean=0, stddev=1):
    return stats.norm.cdf(np.log(np.maximum(x, 0)), mean, stddev)


def binomial(k, n, p):
    variance = n * p * (1 - p)
    if variance >= 1e9:
        # SciPy loses digits here. Edgeworth's series, with the skew, errs by about 1 / variance.
        z = (k - n * p + 0.5) / math.sqrt(variance)
        skew = (1 - 2 * p) / math.sqrt(variance)
        return special.ndtr(z) - stats.norm.pdf(z) * skew * (z * z - 1) / 6
    return stats.binom.cdf(k, int(n), p)


def zipf(k, a, max):
    if max <= 10**5:
        return np.cumsum(stats.zipfian.pmf(np.arange(1, max + 1), a, int(max)))[np.int64(k) - 1]

    def harmonic(n):
        return mpmath.harmonic(n) if a == 1 else mpmath.zeta(a) - mpmath.zeta(a, n + 1)

    with mpmath.workdps(40):
        total = harmonic(int(max))
        return np.array([float(harmonic(int(point)) / total) for point in k])


def categorical(k, weights):
    sums = np.cumsum(np.divide(weights, max(weights)))
    return sums[k] / sums[-1]
