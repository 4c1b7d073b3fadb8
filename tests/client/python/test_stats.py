"""`Tensor.stats`, against NumPy and against exact arithmetic."""

import math
import statistics

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

INTEGERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 int4 uint4 int4_x2 uint4_x2"
FLOATS = (
    "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz "
    "float8_e8m0fnu float4_e2m1fn float6_e2m3fn float6_e3m2fn float4_e2m1fn_x2 complex64 complex128"
)


def scalars(tensor, index):
    values, dtype = np.asarray(tensor[index]).reshape(-1), tensor.recipe.partition("[")[0]
    if dtype.endswith("_x2"):
        values = np.stack([values & 15, values >> 4], 1).reshape(-1).view(dtype[:-3])
    elif values.dtype.kind in "cS":
        values = values.view(np.uint8 if values.dtype.kind == "S" else values.real.dtype)
    with np.errstate(invalid="ignore"):
        return list(map(float if dtype in FLOATS.split() else int, values))


def assert_right(tensor, index=...):
    stats, values = tensor.stats(index=index), scalars(tensor, index)
    finite = list(filter(math.isfinite, values))
    counts = len(values), sum(map(math.isnan, values)), sum(map(math.isinf, values))
    assert (stats.count, stats.nan_count, stats.inf_count) == counts
    assert stats.zero_count == values.count(0)
    assert (stats.min, stats.max, type(stats.min)) == (min(finite), max(finite), type(finite[0]))
    std = statistics.pstdev(finite)
    assert stats.mean == pytest.approx(statistics.mean(finite), rel=1e-13, abs=1e-13 * std)
    assert stats.std == pytest.approx(std, rel=1e-7, abs=0)
    bins, edges = stats.histogram
    assert len(bins) <= 64 and bins[0] and bins[-1]
    assert list(bins) == np.histogram(np.array(finite, float), edges)[0].tolist()


@pytest.mark.parametrize("dtype", [*INTEGERS.split(), *FLOATS.split(), "S3"])
def test_every_dtype(dtype):
    assert_right(tw.Tensor((50, 47), dtype))


@pytest.mark.parametrize(
    "recipe",
    [
        *[f"{dtype}[5000] bits" for dtype in ("int64", "uint64", "uint32")],
        *[
            f"{dtype}[5000] normal | sprinkle(nan=0.1,inf=0.05,zero=0.2)"
            for dtype in ("float16", "bfloat16", "float32", "float64", "float8_e5m2")
        ],
        "float64[5000] normal(1e9,1)",
        "float64[5000] normal(0,1e307)",
        "float64[5000] normal(0,1e-300)",
        "float64[5000] log_uniform(1e-300,1e300) | signed",
        "float64[5000] log_uniform(1e-300,1e300) | sort",
        "float64[5000] constant(0.1)",
        "float32[5000] constant(0)",
        "int32[5000] iota | mul(-3)",
        "float32[] normal",
    ],
)
def test_hard_values(recipe):
    assert_right(tw.Tensor.from_recipe(recipe))


def test_the_extremes_of_float64():
    largest = np.finfo(np.float64).max
    stats = tw.Tensor(2, "float64", tw.Distribution("constant", [-largest, largest])).stats()
    assert (stats.min, stats.mean, stats.std) == (-largest, 0, largest)
    assert all(map(math.isfinite, stats.histogram[1]))


def test_the_bounds_of_large_integers_are_exact():
    stats = tw.Tensor(3000, "uint64", f"uniform({2**64 - 9},{2**64 - 1})").stats()
    assert (stats.min, stats.max) == (2**64 - 9, 2**64 - 2)


def test_a_window_of_a_vast_tensor():
    tensor = tw.Tensor((10**9, 10**9), "float32", "normal | tril")
    assert_right(tensor, np.s_[[5, 10**8], :3000:7])


@pytest.mark.parametrize(("recipe", "count"), [("int8[0,3]", 0), ("float32[9] constant(nan)", 9)])
def test_without_finite_values_the_moments_are_nan(recipe, count):
    stats = tw.Tensor.from_recipe(recipe).stats()
    assert (stats.count, stats.nan_count, stats.histogram) == (count, count, ((), ()))
    assert all(map(math.isnan, [stats.min, stats.max, stats.mean, stats.std]))


def test_the_result_does_not_depend_on_threads_or_chunks(server):
    remote = tw.Server(server.address, chunk_bytes=100_004)
    results = {
        tw.Tensor(3_000_001, "float32", "lognormal", **options).stats()
        for options in ({"threads": 1}, {"threads": 3}, {"server": remote})
    }
    assert len(results) == 1 and results.pop().count == 3_000_001
