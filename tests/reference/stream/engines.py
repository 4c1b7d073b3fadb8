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


def _times_x(byte):
    return (byte << 1 ^ (byte >> 7) * 0x1B) & 0xFF


def _substitute(byte):
    """FIPS 197's S-box: the inverse in the field, and then an affine map."""
    products, multiple = np.zeros(256, int), byte
    for bit in range(8):
        products ^= (np.arange(256) >> bit & 1) * multiple
        multiple = _times_x(multiple)
    inverse = int(np.argmax(products == 1))
    spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4
    return (spread ^ spread >> 8 ^ 0x63) & 0xFF


_S_BOX = np.array([_substitute(byte) for byte in range(256)], np.uint8)
_SHIFT_ROWS = [(i + 4 * (i % 4)) % 16 for i in range(16)]


def ars(key, counter, steps):
    """The blocks at `counter + steps`, as four arrays of words."""

    def round_key(r):
        halves = (key + r * 0x9E3779B97F4A7C15) & MASK64, r * 0xBB67AE8584CAA73B & MASK64
        return np.array(halves, "<u8").view(np.uint8)

    low = np.uint64(counter & MASK64) + steps
    high = np.uint64(counter >> 64) + (low < steps)
    state = np.column_stack([low, high]).astype("<u8").view(np.uint8) ^ round_key(0)
    for r in range(1, 8):
        a = _S_BOX[state[:, _SHIFT_ROWS]].reshape(-1, 4, 4)
        if r < 7:
            b, c, d = (np.roll(a, -rows, axis=2) for rows in (1, 2, 3))
            a = _times_x(a ^ b) ^ b ^ c ^ d
        state = a.reshape(-1, 16) ^ round_key(r)
    return tuple(np.ascontiguousarray(state).view("<u4").astype(np.uint64).T)


COUNTER_BASED = {"philox4x32": philox, "ars7": ars, "threefry2x32": threefry}
WITH_STREAMS = ("philox4x32", "ars7")

BLOCK_WORDS = {
    "philox4x32": 4,
    "ars7": 4,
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
