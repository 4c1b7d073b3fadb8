"""Guarantees 3, 4 and 5 of docs/spec/stream.md, and the normal's stated accuracy."""

import math

import ml_dtypes
import mpmath
import numpy as np
import pytest

from reference import stream
from reference.stream.dtypes import FLOATS, INTEGERS
from reference.stream.functions import positive
from reference.stream.planes import Scalars

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")

UNBOUNDED = -math.inf, math.inf

# With the least and greatest float64 that each may give.
REAL_DISTRIBUTIONS = {
    "uniform(-0.3,0.7)": (-0.3, math.nextafter(0.7, 0)),
    "uniform(0.1,1)": (0.1, math.nextafter(1, 0)),
    "uniform(-1,0)": (-1, -5e-324),
    "normal(0.1,2)": UNBOUNDED,
    "normal(0,3e38)": UNBOUNDED,
    "normal(0,1e-6)": UNBOUNDED,
    "constant(1.0004882812509095)": UNBOUNDED,
    "truncated_normal(0,1,-1.3,1.4)": (-1.3, 1.4),
    "truncated_normal(0,1,2.1,2.9)": (2.1, 2.9),
    "truncated_normal(0,1e-30,0.3,inf)": (0.3, math.inf),
    "truncated_normal(0,3e38,-inf,0.1)": (-math.inf, 0.1),
    "exponential(1,0.95)": (0, 0.95),
    "exponential(1e-50)": (0, math.inf),
    "log_uniform(1e-9,0.95)": (1e-9, math.nextafter(0.95, 0)),
    "gamma(0.02)": (0, math.inf),
    "gamma(3e38,3e38)": (0, math.inf),
    "beta(0.3,0.05)": (0, 1),
    "beta(1e-50,1e-50)": (0, 1),
    "poisson(3)": (0, math.inf),
    "poisson(440)": (0, math.inf),
    "bernoulli(0.4)": (0, 1),
}

INTEGER_DISTRIBUTIONS = [
    "uniform(3,120)",
    "bernoulli(0.4)",
    "exponential(0.05,100)",
    "poisson(4)",
    "poisson(40)",
    "categorical([1,2,0,3])",
]


def make(shape, dtype, distribution):
    return tw.Tensor(shape, dtype, distribution, seed=11)[...]


@pytest.mark.parametrize(
    ("dtype", "distribution"),
    [
        *((dtype, d) for d in REAL_DISTRIBUTIONS for dtype in ("float32", "float64")),
        *(("int16", d) for d in [*INTEGER_DISTRIBUTIONS, "bits"]),
    ],
)
def test_shape_is_only_a_view(dtype, distribution):
    flat = make(2310, dtype, distribution).tobytes()
    for shape in [1, 15, 16, 17, 200, (2, 1155), (1155, 2), (3, 1, 7, 110), (37, 53)]:
        assert flat.startswith(make(shape, dtype, distribution).tobytes()), shape


@pytest.mark.parametrize("distribution", ["uniform", "normal", "gamma(0.5)", "exponential"])
def test_a_complex_tensor_is_the_real_one_in_pairs(distribution):
    for pairs, real in [("complex64", "float32"), ("complex128", "float64")]:
        assert make(99, pairs, distribution).tobytes() == make(198, real, distribution).tobytes()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("normal", [0.1, 3]),
        ("gamma", [0.3, 0.1]),
        ("gamma", [7.1, 2]),
        ("beta", [0.3, 2]),
        ("beta", [4, 2]),
        ("poisson", [3.3]),
        ("poisson", [33.3]),
        ("bernoulli", [0.3]),
    ],
)
def test_a_tensor_of_one_value_is_that_scalar(name, value):
    for dtype in ("float32", "float64"):
        scalar = make((30, 71), dtype, tw.Distribution(name, *value))
        for shape in [(1,), (71,), (30, 1), (30, 71)]:
            distribution = tw.Distribution(name, *(np.full(shape, v) for v in value))
            assert make((30, 71), dtype, distribution).tobytes() == scalar.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("distribution", REAL_DISTRIBUTIONS)
def test_narrow_floats_are_float32_narrowed_and_clamped(distribution, dtype):
    size = np.dtype(dtype).itemsize
    with np.errstate(invalid="ignore"):
        values = np.arange(256**size, dtype=f"u{size}").view(dtype).astype(np.float64)
    low, high = REAL_DISTRIBUTIONS[distribution]
    allowed = values[np.isfinite(values) & (low <= values) & (values <= high)]

    limit = float(ml_dtypes.finfo(dtype).max)
    narrowed = make(20_000, "float32", distribution).clip(-limit, limit).astype(dtype)
    expected = narrowed.astype(np.float64).clip(allowed.min(), allowed.max())
    assert np.array_equal(make(20_000, dtype, distribution).astype(np.float64), expected)


@pytest.mark.parametrize("distribution", [*INTEGER_DISTRIBUTIONS, "permutation"])
def test_integer_dtypes_agree(distribution):
    widest = make(128, "int64", distribution)
    for dtype in INTEGERS:
        assert np.array_equal(make(128, dtype, distribution), widest), dtype


def test_float64_is_float32_with_more_digits():
    coarse, fine = (make(200_000, dtype, "uniform") for dtype in ("float32", "float64"))
    assert np.array_equal(coarse, np.floor(fine * 2**24) / 2**24)

    coarse, fine = (make(200_000, dtype, "normal") for dtype in ("float32", "float64"))
    # The gap is widest at a radius near 0, where float32's uniform has few digits left.
    assert np.median(np.abs(coarse - fine)) < 2e-7
    assert np.max(np.abs(coarse - fine)) < 5e-4


@pytest.mark.parametrize("distribution", REAL_DISTRIBUTIONS)
def test_values_are_finite_and_within_bounds(distribution):
    low, high = REAL_DISTRIBUTIONS[distribution]
    for dtype in FLOATS:
        values = make(50_000, dtype, distribution).astype(np.float64)
        assert np.isfinite(values).all(), dtype
        assert low <= values.min() <= values.max() <= high, dtype


def normals_and_their_draws(dtype, pairs):
    recipe = f"{dtype}[{pairs},2] normal seed=12"
    scalars = Scalars(stream.parse_recipe(recipe), np.arange(2 * pairs, dtype=np.uint64))
    draws = scalars.draw(0, np.dtype(dtype))
    return tw.Tensor.from_recipe(recipe)[...], positive(draws[0::2]), draws[1::2]


def test_float32_normals_are_as_accurate_as_stated():
    z, u, turn = normals_and_their_draws("float32", 300_000)
    radius, angle = np.sqrt(-2 * np.log(u.astype(np.float64))), 2 * np.pi * turn / 2**32
    assert np.all(np.abs(z.T - radius * [np.cos(angle), np.sin(angle)]) <= 6e-7 * radius)


def test_float64_normals_are_as_accurate_as_stated():
    z, u, turn = normals_and_their_draws("float64", 5000)
    with mpmath.workdps(30):
        for (cosine, sine), uniform, word in zip(z, u, turn.tolist(), strict=True):
            radius = mpmath.sqrt(-2 * mpmath.log(uniform))
            exact = radius * mpmath.expjpi(mpmath.mpf(word) / 2**63)
            assert max(abs(exact.real - cosine), abs(exact.imag - sine)) <= 2e-15 * radius
