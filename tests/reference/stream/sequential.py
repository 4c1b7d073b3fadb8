"""The sequential engines, each as a function from (seed, position, count) to its outputs.

Polynomials over GF(2) are Python integers, with the coefficient of x^j in bit j.
"""

import functools

import numpy as np

from .engines import MASK64


def splitmix64(seed, position, count):
    k = np.uint64(position & MASK64) + np.arange(1, count + 1, dtype=np.uint64)
    z = np.uint64(seed) + k * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def xoroshiro128plus(seed, position, count):
    states = _jump(_xoroshiro_states, 128, seed, position, count)
    return states[:, 0] + states[:, 1]


def mt19937(seed, position, count):
    return _jump(_mt19937_outputs, 19937, seed, position, count)


SEQUENTIAL = {engine.__name__: engine for engine in (splitmix64, xoroshiro128plus, mt19937)}


def _xoroshiro_states(seed, count):
    def rotate(x, by):
        return (x << by | x >> (64 - by)) & MASK64

    s0, s1 = splitmix64(seed, 0, 2).tolist()
    states = np.empty((count, 2), np.uint64)
    for k in range(count):
        states[k] = s0, s1
        t = s0 ^ s1
        s0, s1 = rotate(s0, 55) ^ t ^ (t << 14 & MASK64), rotate(t, 36)
    return states


def _mt19937_outputs(seed, count):
    # RandomState seeds as std::mt19937 does, and passes whole words through.
    return np.random.RandomState(seed).randint(2**32, size=count, dtype=np.uint32)


def _jump(sequence, degree, seed, position, count):
    """Terms from `position` on of a sequence whose every bit obeys one linear recurrence.

    If x^position is the sum of some x^j modulo the recurrence's polynomial, then term
    position + k is the xor of the terms j + k.
    """
    start = sequence(seed, degree + count)
    terms = np.zeros_like(start[:count])
    power = _power_of_x(position, _recurrence(sequence, degree))
    for j, bit in enumerate(reversed(f"{power:b}")):
        if bit == "1":
            terms ^= start[j : j + count]
    return terms


@functools.cache
def _recurrence(sequence, degree):
    """The sequence's characteristic polynomial, by Berlekamp and Massey's algorithm."""
    bits = sequence(1, 2 * degree).reshape(2 * degree, -1)[:, 0] & 1
    current, previous, length, recent = 1, 1, 0, 0
    for n, bit in enumerate(bits.tolist()):
        recent = recent << 1 | bit
        previous <<= 1
        if (current & recent).bit_count() & 1:
            corrected = current ^ previous
            if 2 * length <= n:
                previous, length = current, n + 1 - length
            current = corrected
    assert length == degree
    return int(f"{current:0{degree + 1}b}"[::-1], 2)


@functools.cache
def _power_of_x(exponent, modulus):
    power = 1
    for bit in f"{exponent:b}":
        # Squaring spreads the bits out, as reading them in base 4 does.
        power = int(f"{power:b}", 4) << int(bit)
        while (excess := power.bit_length() - modulus.bit_length()) >= 0:
            power ^= modulus << excess
    return power
