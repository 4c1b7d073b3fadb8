"""The counter-based engines. Every 32-bit word is held in a uint64, so that products fit."""

import numpy as np

MASK32 = 2**32 - 1
MASK64 = 2**64 - 1


def philox(key, counter, steps):
    """The blocks at `counter + steps`, as four arrays of words."""
    low = np.uint64(counter & MASK64) + steps
    high = np.uint64(counter >> 64) + (low < steps)
    x0, x1, x2, x3 = low & MASK32, low >> 32, high & MASK32, high >> 32
    k0, k1 = key & MASK32, key >> 32
    for _ in range(10):
        p, q = 0xD2511F53 * x0, 0xCD9E8D57 * x2
        x0, x1, x2, x3 = (q >> 32) ^ x1 ^ k0, q & MASK32, (p >> 32) ^ x3 ^ k1, p & MASK32
        k0, k1 = (k0 + 0x9E3779B9) & MASK32, (k1 + 0xBB67AE85) & MASK32
    return x0, x1, x2, x3


def threefry(key, counter, steps):
    """The blocks at `counter + steps`, as two arrays of words."""
    rotations = (13, 15, 26, 6, 17, 29, 16, 24)
    k = [key & MASK32, key >> 32]
    k.append(k[0] ^ k[1] ^ 0x1BD11BDA)
    position = np.uint64(counter) + steps
    x0, x1 = (position + k[0]) & MASK32, ((position >> 32) + k[1]) & MASK32
    for s in range(1, 6):
        for r in range(4 * s - 4, 4 * s):
            by = rotations[r % 8]
            x0 = (x0 + x1) & MASK32
            x1 = ((x1 << by | x1 >> (32 - by)) & MASK32) ^ x0
        x0, x1 = (x0 + k[s % 3]) & MASK32, (x1 + k[(s + 1) % 3] + s) & MASK32
    return x0, x1


COUNTER_BASED = {"philox4x32": philox, "threefry2x32": threefry}

BLOCK_WORDS = {
    "philox4x32": 4,
    "threefry2x32": 2,
    "splitmix64": 2,
    "xoroshiro128plus": 2,
    "mt19937": 1,
}


def stream_for_name(name):
    stream = 0xCBF29CE484222325
    for byte in name.encode():
        stream = (stream ^ byte) * 0x100000001B3 & MASK64
    return stream
