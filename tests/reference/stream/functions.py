"""The stream's own elementary functions, and the ways from a draw to a float.

Constants are Python floats. NumPy rounds those to the type of the array that they meet, which is
the page's rule for constants. A uint32 draw gives a float32, and a uint64 draw a float64.
"""

import numpy as np


def hex_floats(text):
    return [float.fromhex(number) for number in text.split()]


LN2, LOG2_E, LN2_HIGH, LN2_LOW = hex_floats(
    "0x1.62e42fefa39efp-1 0x1.71547652b82fep+0 0x1.62e42feep-1 0x1.a39ef35793c76p-33"
)
HALF_ROOT = {
    "float32": float.fromhex("0x1.6a09e6p-1"),
    "float64": float.fromhex("0x1.6a09e667f3bcdp-1"),
}
LOG_COEFFICIENTS = {
    "float32": hex_floats("0x1.55555cp-1 0x1.997c30p-2 0x1.2ee610p-2"),
    "float64": hex_floats(
        """0x1.5555555555558p-1 0x1.99999999952e2p-2 0x1.2492492df148dp-2 0x1.c71c62e5800a1p-3
        0x1.7462b4ab2ef6bp-3 0x1.39fe606542ddep-3 0x1.2b584aae78a57p-3"""
    ),
}
EXP_COEFFICIENTS = hex_floats(
    """0x1.0000000000001p-1 0x1.5555555555556p-3 0x1.5555555553d68p-5 0x1.11111111109b5p-7
    0x1.6c16c17889ef1p-10 0x1.a01a01a7c2efep-13 0x1.a019b9149a41cp-16 0x1.71de0db2f6b19p-19
    0x1.28917c89a43a7p-22 0x1.af389ecfc4b9cp-26"""
)
SINE_COEFFICIENTS = {
    "float32": hex_floats(
        "0x1.921fb6p+1 -0x1.4abbc4p+2 0x1.4668f0p+1 -0x1.32531ep-1 0x1.3e1420p-4"
    ),
    "float64": hex_floats(
        """0x1.921fb54442d17p+1 -0x1.4abbce625bd83p+2 0x1.466bc677522bdp+1 -0x1.32d2cce1ea145p-1
        0x1.5078327046959p-4 -0x1.e30631bdf732dp-8 0x1.e89f6fe44fe7bp-12 -0x1.62903d02bb153p-16"""
    ),
}


def poly(x, coefficients):
    result = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = coefficient + x * result
    return result


def log(x):
    m, e = np.frexp(x)
    below = m < HALF_ROOT[x.dtype.name]
    m, e = np.where(below, 2 * m, m), (e - below).astype(x.dtype)
    f = m - 1
    s = f / (m + 1)
    z = s * s
    return e * LN2 + (f - s * (f - z * poly(z, LOG_COEFFICIENTS[x.dtype.name])))


def log_of_any(x):
    """log of values that may be subnormal."""
    return np.where(x < np.finfo(x.dtype).smallest_normal, log(x * 2.0**64) - 64 * LN2, log(x))


def log1p(x):
    u = 1 + x
    return log(u) + (x - (u - 1)) / u


def near(r):
    return r + (r * r) * poly(r, EXP_COEFFICIENTS)


def exp(x):
    x = np.clip(x, -750, 710)
    k = np.rint(x * LOG2_E)
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    k = k.astype(np.int32)
    return (1 + near(r)) * np.ldexp(1.0, k // 2) * np.ldexp(1.0, k - k // 2)


def exp_in_w(x):
    """The exp of operands.md, which works in the type of its argument."""
    if x.dtype == np.float64:
        return exp(x)
    x = np.clip(x, -104, 89)
    k = np.rint(x * LOG2_E)
    r = (x - k * float.fromhex("0x1.62e4p-1")) - k * float.fromhex("0x1.7f7d1cp-20")
    k, one = k.astype(np.int32), np.float32(1)
    near_r = r + (r * r) * poly(r, EXP_COEFFICIENTS[:6])
    return (1 + near_r) * np.ldexp(one, k // 2) * np.ldexp(one, k - k // 2)


def expm1(x):
    return np.where(np.abs(x) > LN2 / 2, exp(x) - 1, near(x))


def sinpi(x):
    return x * poly(x * x, SINE_COEFFICIENTS[x.dtype.name])


def unit(draw):
    if draw.dtype == np.uint32:
        return (draw >> 8).astype(np.float32) * 2.0**-24
    return (draw >> 11) * 2.0**-53


def positive(draw):
    if draw.dtype == np.uint32:
        return (draw >> 1).astype(np.float32) * 2.0**-31 + 2.0**-32
    return (draw >> 32) * 2.0**-32 + ((draw & 0xFFFFFFFF) + 0.5) * 2.0**-64


def fold(draw):
    if draw.dtype == np.uint32:
        return (draw << 1).view(np.int32).astype(np.float32) * 2.0**-32
    return (draw << 1).view(np.int64).astype(np.float64) * 2.0**-64


def flip(draw):
    top_two = draw >> (8 * draw.itemsize - 2)
    return np.array([1, -1, -1, 1], f"f{draw.itemsize}")[top_two]


def radius(draw):
    return np.sqrt(-2 * log(positive(draw)))


def gauss(d, e):
    return (flip(e) * radius(d)) * sinpi(fold(e))
