"""Low-bit dtypes and steps, against what NumPy and ml_dtypes make of the plain tensor."""

import ml_dtypes
import numpy as np
import pytest

from reference.agreement import assert_same, tw
from reference.stream.dtypes import E8M0, LOW_BIT_FLOATS, PACKED

DTYPES = ["bool", "int8", "uint64", "bfloat16", "float8_e4m3fnuz", "float64", "complex64"]


def make(recipe):
    return tw.Tensor.from_recipe(recipe, seed=11)[...]


def converted(x, dtype):
    limits = ml_dtypes.finfo(dtype)
    return np.clip(x, float(limits.min), float(limits.max)).astype(dtype)


@pytest.mark.parametrize("dtype", LOW_BIT_FLOATS)
def test_narrowing_is_ml_dtypes_conversion(dtype):
    for distribution in ("normal(0,0.01)", "normal(0,3)", "lognormal(0,30)", "normal(0,3e4)"):
        expected = converted(make(f"float32[20000] {distribution}"), dtype)
        assert_same(make(f"{dtype}[20000] {distribution}"), expected, distribution)


@pytest.mark.parametrize("dtype", [*LOW_BIT_FLOATS, "float8_e4m3fn", "float8_e5m2"])
def test_every_tie_and_its_neighbours_narrow_as_in_ml_dtypes(dtype):
    values = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    values = np.unique(values.astype(np.float64))
    values = values[np.isfinite(values)]
    ties = np.float32((values[:-1] + values[1:]) / 2)
    x = np.concatenate(
        [np.float32(values), ties, *(np.nextafter(ties, end) for end in (-np.inf, np.inf))]
    )
    # A normal with no spread is its mean, narrowed by the kernel and not as a literal.
    for distribution in (tw.Distribution("constant", x), tw.Distribution("normal", x, 0)):
        wide, narrow = (tw.Tensor(len(x), one, distribution)[...] for one in ("float32", dtype))
        assert np.array_equal(wide, x)
        assert_same(narrow, converted(wide, dtype), dtype)


@pytest.mark.parametrize("dtype", [name for name in LOW_BIT_FLOATS if name != E8M0])
def test_the_default_range_reaches_every_large_value(dtype):
    values = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    values = values.astype(np.float64)
    large = values[np.abs(values) >= np.nanmax(values) / 100]
    assert np.isin(large, make(f"{dtype}[100000]").astype(np.float64)).all()


@pytest.mark.parametrize("dtype", PACKED)
@pytest.mark.parametrize("text", ["", "bits", "normal(2,3) | tril | sparse(2,4)"])
def test_a_packed_tensor_is_the_longer_one_in_pairs(dtype, text):
    longer = make(f"{dtype.removesuffix('_x2')}[9,22] {text}").view(np.uint8)
    assert longer.max() < 16
    assert_same(make(f"{dtype}[9,11] {text}"), longer[:, 0::2] + 16 * longer[:, 1::2], text)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", ["2,5,9", "9,5", "3,1500"])
def test_masks_are_numpys(dtype, shape):
    plain = make(f"{dtype}[{shape}]")
    for mask in (np.tril, np.triu):
        for k in (-20, -2, 0, 1, 1100):
            recipe = f"{dtype}[{shape}] | {mask.__name__}"
            assert_same(make(f"{recipe}({k})"), mask(plain, k), recipe)
            filled = np.where(mask(np.ones(plain.shape, bool), k), plain, np.ones_like(plain))
            assert_same(make(f"{recipe}({k},fill=1)"), filled, recipe)


@pytest.mark.parametrize("dtype", DTYPES)
def test_symmetric_mirrors_the_upper_triangle(dtype):
    plain = make(f"{dtype}[2,45,45]")
    expected = np.where(np.tri(45, k=-1, dtype=bool), plain.swapaxes(1, 2), plain)
    assert_same(make(f"{dtype}[2,45,45] | symmetric"), expected, dtype)


@pytest.mark.parametrize("dtype", ["int32", "float16", "float64"])
@pytest.mark.parametrize("step", ["sprinkle(zero=0.3)", "sparse(2,4)", "sparse(9,20)", "pad"])
def test_what_a_step_leaves_alone_keeps_its_value(dtype, step):
    plain, changed = (make(f"{dtype}[50,70] uniform(1,999){text}") for text in ("", f" | {step}"))
    kept = make(f"uint8[50,70] constant(1) | {step}") == 1
    assert 0.2 < kept.mean() < 0.8
    assert_same(changed, np.where(kept, plain, 0), step)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_signed_keeps_magnitudes(dtype):
    assert_same(np.abs(make(f"{dtype}[999] | signed")), np.abs(make(f"{dtype}[999]")), dtype)


@pytest.mark.parametrize(("dtype", "step"), [("int32", 4), ("int32", 7), ("float32", 0.25)])
def test_round_is_numpys(dtype, step):
    recipe = f"{dtype}[999] iota({-125 * step},{step / 4 if dtype == 'float32' else 1})"
    expected = (np.round(make(recipe) / step) * step).astype(dtype)
    assert_same(make(f"{recipe} | round({step})"), expected, recipe)


def test_pad_keeps_what_lengths_says_whatever_the_source():
    lengths = make("int32[4,25] lengths(batch,16,2)")
    for source in ("", "name=ids offset=9", "engine=ars7", "engine=threefry2x32"):
        mask = make(f"bool[4,25,16] constant(1) | pad(batch,2) {source}")
        assert np.array_equal(mask, np.arange(16) < lengths[..., None])


@pytest.mark.parametrize(
    ("scheme", "element", "scale", "group", "error"),
    [
        ("mxfp4", "float4_e2m1fn", E8M0, 32, 1 / 4),
        ("mxfp8,rounding=up", "float8_e4m3fn", E8M0, 32, 1 / 16),
        ("nvfp4,tensor_scale=0.0078125", "float4_e2m1fn", "float8_e4m3fn", 16, 0.18),
        ("int4", "int4", "float32", 128, 1 / 14),
        ("int8,group=64,scale_dtype=float16", "int8", "float16", 64, 1 / 253),
    ],
)
def test_codes_times_scales_are_the_values_and_near_the_source(
    scheme, element, scale, group, error
):
    source = make("float32[40,256] normal").reshape(-1, group)
    codes = make(f"{element}[40,256] normal | quantize({scheme})").reshape(-1, group)
    scales = make(f"{scale}[40,{256 // group}] normal | scales({scheme})").reshape(-1, 1)
    values = make(f"float32[40,256] normal | dequantize({scheme})").reshape(-1, group)
    scales = scales.astype(np.float32) * (0.0078125 if "nvfp4" in scheme else 1)
    assert_same(values, codes.astype(np.float32) * scales, scheme)
    assert (np.abs(values - source) <= error * np.abs(source).max(axis=1, keepdims=True)).all()
