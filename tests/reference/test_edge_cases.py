"""Inputs on which other generators have been known to give wrong values."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")


def make(recipe):
    return tw.Tensor.from_recipe(recipe)[...]


def reals(recipe):
    return make(recipe).astype(np.float64)


@pytest.mark.parametrize(
    ("dtype", "greatest"),
    [
        ("float16", 1 - 2**-11),
        ("bfloat16", 1 - 2**-8),
        ("float8_e4m3fn", 0.9375),
        ("float8_e5m2", 0.875),
    ],
)
def test_uniform_never_rounds_up_to_its_high_bound(dtype, greatest):
    assert reals(f"{dtype}[200000] uniform(0,1)").max() == greatest


def test_uniform_never_rounds_below_its_low_bound():
    values = reals("bfloat16[200000] uniform(2.1,9)")
    assert (values.min(), values.max()) == (2.109375, 8.9375)


def test_a_range_wider_than_the_greatest_float_does_not_overflow():
    values = make("float64[10000] uniform(-1e308,1e308)")
    assert -1e308 <= values.min() < -0.99e308
    assert 0.99e308 < values.max() < 1e308


def test_bfloat16_normals_keep_their_tail():
    assert 150 <= np.sum(reals("bfloat16[1000000] normal") < -3.5) <= 310


def test_narrowing_saturates():
    values = reals("float8_e4m3fn[100000] normal(0,200)")
    assert (values.min(), values.max()) == (-448, 448)  # Either would be NaN if any value were.


def test_integers_have_no_modulo_bias():
    tenths = np.bincount(make("int64[1000000] uniform(0,3e9)") // 300_000_000)
    assert tenths.tolist() == pytest.approx([100_000] * 10, abs=1500)


@pytest.mark.parametrize(
    "recipe",
    [
        "uint64[100000] uniform",
        f"uint64[100000] uniform(0,{2**64})",
        "int64[100000] uniform",
        f"int64[100000] uniform({-(2**63)},{2**63})",
    ],
)
def test_the_full_range_has_every_bit_balanced(recipe):
    ones = np.unpackbits(make(recipe).view(np.uint8)).reshape(-1, 64).sum(axis=0)
    assert ones.tolist() == pytest.approx([50_000] * 64, abs=950)  # Six standard deviations.


def test_integer_bounds_never_pass_through_a_float():
    values = make(f"int64[1000] uniform({2**53 + 1},{2**53 + 4})")
    assert set(values.tolist()) == {2**53 + 1, 2**53 + 2, 2**53 + 3}


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_distant_truncation_makes_no_outliers(dtype):
    values = reals(f"{dtype}[1000000] truncated_normal(0,0.02,-2,2)")
    assert np.abs(values).max() < 0.14
    assert values.std() == pytest.approx(0.02, rel=0.01)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("bounds", "mean"), [("5.5,1e6", 5.671), ("10,11", 10.098), ("-11,-10", -10.098)]
)
def test_the_far_tail_has_its_mean(bounds, mean, dtype):
    # Rejecting whole normals would need 10^7 tries for each value, or 10^23, and never end.
    values = reals(f"{dtype}[500000] truncated_normal(0,1,{bounds})")
    assert values.mean() == pytest.approx(mean, abs=0.002)


def test_beta_with_tiny_parameters_keeps_its_middle():
    values = make("float32[100000] beta(0.01,0.01)")
    assert not np.isnan(values).any()
    assert 300 <= np.sum((values > 0.4) & (values < 0.6)) <= 500


def test_float32_gamma_keeps_its_variance_at_a_large_shape():
    assert reals("float32[1000000] gamma(1e8)").var() == pytest.approx(1e8, rel=0.008)


def test_counts_saturate_and_never_wrap():
    wide = make("int64[10000] poisson(250)")
    assert wide.max() > 255
    assert np.array_equal(make("uint8[10000] poisson(250)"), np.minimum(wide, 255))


@pytest.mark.parametrize(
    ("distribution", "value"), [("poisson(0)", 0), ("bernoulli(0)", 0), ("bernoulli(1)", 1)]
)
def test_edge_parameters_give_constants(distribution, value):
    for dtype in ("int32", "float32"):
        assert np.all(make(f"{dtype}[100000] {distribution}") == value)


@pytest.mark.parametrize("bad", ["nan", "inf", "-inf", "-1", "-1e-300"])
@pytest.mark.parametrize(
    ("template", "field"),
    [
        ("poisson({})", "rate"),
        ("poisson([1,{}])", r"rate\[1\]"),
        ("exponential({})", "rate"),
        ("bernoulli({})", "p"),
        ("normal(0,{})", "stddev"),
        ("truncated_normal(0,{},-1,1)", "stddev"),
        ("log_uniform({},1)", "low"),
        ("gamma({})", "shape"),
        ("gamma(1,[{},1])", r"scale\[0\]"),
        ("beta({},1)", "alpha"),
        ("beta(1,{})", "beta"),
        ("categorical([1,{}])", r"weights\[1\]"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(template, field, bad):
    dtype = "int32" if template.startswith("categorical") else "float32"
    with pytest.raises(ValueError, match=f": {field} is "):
        tw.Tensor(2, dtype, template.format(bad))
