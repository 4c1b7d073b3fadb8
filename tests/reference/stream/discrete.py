"""Constants and the distributions of whole numbers, in the form that continuous.py has."""

import math

import numpy as np

from .dtypes import COMPLEX, RefusedError
from .engines import MASK32, MASK64
from .functions import exp, hex_floats, log, log1p, poly, positive, unit

TWO_PI = float.fromhex("0x1.921fb54442d18p+2")
STIRLING = hex_floats(
    """0x1.4c071bcda0a5bp-4 0x1.52a9b923ea649p-5 0x1.c579a268d80b3p-6 0x1.54a2662fd78a9p-6
    0x1.10b4e513fcbedp-6 0x1.c6b167bebdf36p-7 0x1.85d4d612e4a86p-7 0x1.552805e7b3076p-7
    0x1.2f4871b12ab64p-7 0x1.10f9d4c0743a7p-7 0x1.f0593088014f8p-8 0x1.c7018733aa9c6p-8
    0x1.a40514700f36cp-8 0x1.86076c002d4a7p-8 0x1.6c08f6f194a10p-8"""
)


def uniform(scalars, low=None, high=None):
    limits = np.iinfo(scalars.spec.dtype.scalar)
    low = limits.min if low is None else int(low)
    high = limits.max + 1 if high is None else int(high)
    r = high - low
    bits = 32 if r <= 2**24 else 64

    def attempt(a, waiting):
        # Python's integers, since the product has up to 128 bits.
        m = (waiting.word(a) if bits == 32 else waiting.draw(a)).astype(object) * r
        return low + (m >> bits), m % 2**bits >= 2**bits % r

    return scalars.first_accepted(limits.dtype, attempt)


def bernoulli(scalars, p=0.5):
    ones = scalars.word(0) < np.floor(scalars.parameter(np.float64(p)) * 2.0**32)
    return ones.astype(scalars.spec.dtype.scalar)


def constant(scalars, value):
    dtype = scalars.spec.dtype
    if not dtype.is_float:
        return np.full(len(scalars), int(value), dtype.scalar)
    x = np.full(len(scalars), dtype.round_parameter(value))
    if dtype.name in COMPLEX:
        x[scalars.indices % 2 == 1] = 0
    return dtype.finish(x)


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
    if np.max(rate) > min(1e15, dtype.greatest):
        raise RefusedError("the rate is too great")

    def attempt(t, waiting, rate):
        u, v = unit(waiting.draw(2 * t)) - 0.5, positive(waiting.draw(2 * t + 1))
        k, left, right = poisson_proposal(rate, u, v)
        return k, (k >= 0) & (left < right)

    rate = scalars.parameter(np.float64(rate))
    low, count = rate < 10, np.empty(len(scalars))
    count[low] = _poisson_by_inversion(scalars.at(scalars.indices[low]), rate[low])
    count[~low] = scalars.at(scalars.indices[~low]).first_accepted(np.float64, attempt, rate[~low])
    return dtype.take_count(count)


def alias_table(weights):
    """The own index, limit and alias of each column."""
    own = [index for index, weight in enumerate(weights) if weight > 0]
    greatest = float(max(weights))
    quotients = [float(weights[index]) / greatest for index in own]
    total = float(np.cumsum(quotients)[-1])  # In order, which neither sum() nor np.sum() promises.
    share = [quotient * (len(own) / total) for quotient in quotients]
    limit, alias = [0] * len(own), list(own)
    stacks = {True: [], False: []}
    for column in range(len(own)):
        stacks[share[column] < 1].append(column)
    light, heavy = stacks[True], stacks[False]
    while light and heavy:
        small, large = light.pop(), heavy[-1]
        limit[small], alias[small] = math.floor(share[small] * 2.0**64), own[large]
        share[large] = (share[large] + share[small]) - 1
        if share[large] < 1:
            light.append(heavy.pop())
    return own, limit, alias


def categorical(scalars, weights):
    own, limit, alias = alias_table(weights)
    m = scalars.draw(0).astype(object) * len(own)
    column = (m >> 64).astype(np.intp)
    stays = (m & MASK64) < np.array(limit, object)[column]
    chosen = np.where(stays, np.take(own, column), np.take(alias, column))
    return chosen.astype(scalars.spec.dtype.scalar)


def _mix(v):
    v = (v ^ v >> 16) * 0x85EBCA6B & MASK32
    v = (v ^ v >> 13) * 0xC2B2AE35 & MASK32
    return v ^ v >> 16


def _feistel_pass(x, bits, keys, inverse):
    low_bits = bits // 2
    high_bits = bits - low_bits
    hi, lo = x >> low_bits, x % 2**low_bits
    combine = np.subtract if inverse else np.add
    for r in reversed(range(12)) if inverse else range(12):
        if r % 2 == 0:
            hi = combine(hi, _mix(lo ^ keys[r])) % 2**high_bits
        else:
            lo = combine(lo, _mix(hi ^ keys[r])) % 2**low_bits
    return hi << low_bits | lo


def permutation(scalars, inverse=False):
    n = scalars.spec.size
    if n <= 256:
        order = np.argsort(scalars.at(np.arange(n)).draw(0), kind="stable")
        x = (order if inverse else np.argsort(order))[scalars.indices]
    else:
        keys = [scalars.at([0]).word(r) for r in range(12)]
        x = scalars.indices.copy()
        outside = np.ones(len(x), bool)
        while outside.any():
            x[outside] = _feistel_pass(x[outside], (n - 1).bit_length(), keys, inverse)
            outside = x >= n
    return x.astype(scalars.spec.dtype.scalar)
