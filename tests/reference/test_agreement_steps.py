"""Agreement on steps and quantisation."""

import random

import pytest

from reference import random_specs
from reference.agreement import assert_agrees
from reference.stream.dtypes import FORMATS, NUMERIC
from reference.stream.engines import COUNTER_BASED
from reference.stream.steps import SPRINKLED

STEPS = [
    *(f"sprinkle({kind}=0.3)" for kind in SPRINKLED),
    "sprinkle(0.1,0.1,0.1,0.1,0.1,0.1,0.1,0.1)",
    "sprinkle(zero=0.2,max=0.3,min=0.5)",
    *"""
    sprinkle signed round(1) round(2) round(3) round(0.3) tril triu tril(-2,1) triu(3,fill=-inf)
    tril(fill=nan) triu(fill=-0) tril(fill=-1) symmetric sparse(2,4) sparse(1,5) sparse(7,17)
    pad pad(batch,0,1) pad(fill=nan)
    """.split(),  # noqa: SIM905
]

EXTREMES = [
    "float32[3000] | sprinkle(nan=1)",
    "float32[3000] | sprinkle(nan=1e-10,inf=0.9999999999)",
    "float32[3000] | sprinkle(0.1,0.2,0.3,0.4)",
    "float32[3000] | sprinkle(zero=0.5,max=0.50000000005)",
    "float64[3000] | sprinkle(subnormal=1)",
    "float32[3000] | sprinkle(nan=0.1) | signed | sprinkle(inf=0.1) | signed | sprinkle(zero=0.1)",
    "int8[3000] | sprinkle(min=0.5) | signed",
    "int64[3000] | sprinkle(min=0.3,max=0.3) | signed",
    "float32[3000] bits | round(1e-30)",
    "float32[3000] bits | round(2e38)",
    "float32[3000] bits | round(1e300)",
    "float32[3000] bits | round(5e-324)",
    "float32[3000] iota(-100,0.125) | round(0.25)",
    "float64[3000] bits | round(1.7e308)",
    "float64[3000] bits | round(5e-324)",
    "float64[3000] normal(0,5e14) | round(0.1)",
    "float64[3000] | sprinkle(max=0.3,min=0.3,subnormal=0.3) | round(1e308)",
    "int8[256] iota(-128) | round(127)",
    "int8[256] iota(-128) | round(10)",
    "int8[256] iota(-128) | round(64)",
    "uint8[256] iota | round(170)",
    "uint8[256] iota | round(255)",
    "int64[3000] bits | sprinkle(max=0.1,min=0.1) | round(9223372036854775807)",
    "int64[3000] bits | sprinkle(max=0.1,min=0.1) | round(4611686018427387904)",
    "int64[3000] bits | sprinkle(max=0.1,min=0.1) | round(10)",
    "uint64[3000] bits | sprinkle(max=0.1) | round(18446744073709551615)",
    "uint64[3000] bits | sprinkle(max=0.1) | round(12297829382473034410)",
    "int64[5,7] | tril(fill=-9223372036854775808) | triu(-2,9007199254740993)",
    "uint64[5,7] | pad(fill=18446744073709551615)",
    "float32[5,7] | tril(9223372036854775807) | triu(-9223372036854775807)",
    "float32[5,7] | tril(-9223372036854775807,1)",
    "float32[5,7] | triu(9223372036854775807,1)",
    "float32[3,1,1] | symmetric | tril | sparse(1,1) | pad",
    "float32[2,70,70] normal | sparse(2,4) | symmetric | pad | signed | symmetric | triu(-9)",
    "float64[2,40,40] gamma(0.5) | symmetric | symmetric",
    "float32[40,40] dirichlet(0.5) | symmetric",
    "int16[40,40] permutation(axis=0) | symmetric",
    f"int16[40,40] poisson({list(range(40))}) | symmetric",
    "float32[9,33] | sparse(0,4)",
    "float32[9,33] | sparse(33,33)",
    "float32[9,33] | sparse(3,4) | sparse(15,16) | sparse(30,32)",
    "float32[9,33] | pad(min=33)",
    "float32[90,33] | pad(a,0) | pad(b,5,1) | pad(a,9,2) stream=5 offset=3",
    "int8[9,33] bits | signed",
    "float64[9,33] bits | sparse(1,32)",
    "float32[9,33] bits | sparse(1,32)",
    "int4_x2[] | sparse(1,2) | pad",
    "float32[9]" + " | signed" * 16,
]

REFUSED = [
    "S4[3,3] | tril",
    "int8[3,3] bits | tril engine=mt19937",
    "float32[9]" + " | signed" * 17,
    "float32[9] | sprinkle(nan=-0.1)",
    "float32[9] | sprinkle(nan=nan)",
    "float32[9] | sprinkle(nan=1.00000000001)",
    "float32[9] | sprinkle(nan=0.5,inf=0.5000000001)",
    "float32[9] | round(0)",
    "float32[9] | round(inf)",
    "int8[9] | round(128)",
    "int8[9] | round(1.5)",
    "float32[9] | tril",
    "float32[] | triu",
    "float32[3,3] | tril(0.5)",
    "float32[3,3] | tril(fill=1e39)",
    "int8[3,3] | tril(fill=128)",
    "float32[3,4] | symmetric",
    "int4_x2[4,4] | symmetric",
    "float32[] | sparse(1,1)",
    "float32[9] | sparse(5,4)",
    "float32[9] | sparse(-1,4)",
    "float32[9] | sparse(0,0)",
    "float32[9] | sparse(2,10)",
    "float32[] | pad",
    "float32[3,9] | pad(min=10)",
    "float32[3,9] | pad(min=-1)",
    "float32[3,32] | dequantize(mxfp4) | signed",
    "float32[3,32] | dequantize(mxfp4) | dequantize(mxfp4)",
    "float32[3,32] | quantize(mxfp4)",
    "float16[3,32] | dequantize(mxfp4)",
    "float32[3,1] | scales(mxfp4)",
    "int8[3,32] permutation | quantize(int8)",
    "int8[3,32] bits | quantize(int8) engine=splitmix64",
    "float32[] | dequantize(int8)",
    "float32[256] | dequantize(fp8)",
    "float32[3,32] | dequantize(nvfp4)",
    "float32[3,32] | dequantize(nvfp4,tensor_scale=1e31)",
    "float32[3,32] | dequantize(nvfp4,tensor_scale=1e-31)",
    "float32[3,32] | dequantize(mxfp4,tensor_scale=2)",
    "float32[3,32] | dequantize(int4,rounding=up)",
    "float32[3,32] | dequantize(mxfp8,scale_dtype=float16)",
    "float32[3,32] | dequantize(int4,scale_dtype=float64)",
    "float32[3,32] | dequantize(int4,group=0)",
    "float32[3,1] | scales(int8)",
    "float32[3,2] | scales(int8,shape=[3,100])",
    "float32[3,2] | scales(int4,shape=[3,257])",
    "float32[3,2] | scales(int4,shape=[4,256])",
    "float32[3,2] | scales(fp8,shape=[3,256])",
]

# A scheme's text, with its element type, its scale type, and a block's height and length.
SCHEMES = {
    "mxfp4": ("float4_e2m1fn", "float8_e8m0fnu", 1, 32),
    "mxfp4,rounding=up,group=5": ("float4_e2m1fn", "float8_e8m0fnu", 1, 5),
    "mxfp8": ("float8_e4m3fn", "float8_e8m0fnu", 1, 32),
    "mxfp8,rounding=up": ("float8_e4m3fn", "float8_e8m0fnu", 1, 32),
    "nvfp4,tensor_scale=0.001": ("float4_e2m1fn", "float8_e4m3fn", 1, 16),
    "nvfp4,tensor_scale=1e30,group=3": ("float4_e2m1fn", "float8_e4m3fn", 1, 3),
    "nvfp4,tensor_scale=1e-30": ("float4_e2m1fn", "float8_e4m3fn", 1, 16),
    "int4": ("int4", "float32", 1, 128),
    "int4,group=1,scale_dtype=float16": ("int4", "float16", 1, 1),
    "int8": ("int8", "float32", 1, 2**62),
    "int8,group=1500,scale_dtype=bfloat16": ("int8", "bfloat16", 1, 1500),
    "fp8": ("float8_e4m3fn", "float32", 128, 128),
    "fp8,group=3,scale_dtype=float16": ("float8_e4m3fn", "float16", 3, 3),
}

SOURCES = [
    "",
    "normal(0,0.02)",
    "normal(0,1e-39)",
    "normal(0,1e-44)",
    "normal(0,2e38)",
    "bits",
    "constant(-0)",
    "choice([6,-3,448,-7,127,1.5,0.25,2.5,-0.5,5])",
    "log_uniform(1e-45,3e38) | signed | sparse(1,16)",
    "normal | sprinkle(nan=0.004,inf=0.002,neg_inf=0.002,neg_zero=0.1)",
    "normal | round(0.25) | tril",
]


def assert_quantisation_agrees(scheme, shape, source, fields="", window=()):
    element, scale, height, length = SCHEMES[scheme]
    *batch, rows, columns = shape
    recipes = [
        f"{element}{shape} {source} | quantize({scheme})",
        f"float32{shape} {source} | dequantize({scheme})",
        f"{scale}{[*batch, -(-rows // height), -(-columns // length)]} {source}"
        f" | scales({scheme},shape={shape})",
    ]
    if element in ("float4_e2m1fn", "int4") and columns % 2 == 0:
        recipes.append(f"{element}_x2{[*batch, rows, columns // 2]} {source} | quantize({scheme})")
    for recipe in recipes:
        assert assert_agrees(f"{recipe} {fields}", window), recipe


@pytest.mark.parametrize("engine", COUNTER_BASED)
@pytest.mark.parametrize("dtype", NUMERIC)
def test_every_dtype_with_every_step(dtype, engine):
    # Raw bits bring every kind of value: NaNs with payloads, zeros, and the ends of the range.
    tensor = f"{dtype}[2,26,{13 if dtype.endswith('_x2') else 26}] {'bits' * (dtype != 'bool')}"
    served = [assert_agrees(f"{tensor} | {step} seed=7 offset=5 engine={engine}") for step in STEPS]
    assert any(served)


@pytest.mark.parametrize("dtype", FORMATS)
def test_steps_on_special_values(dtype):
    for kind in SPRINKLED:
        for step in ("signed", "round(0.75)"):
            assert_agrees(f"{dtype}[99] | sprinkle({kind}=0.5) | {step}")


@pytest.mark.parametrize("recipe", EXTREMES)
def test_extremes_and_chains(recipe):
    assert assert_agrees(f"{recipe} seed=8")


@pytest.mark.parametrize("recipe", REFUSED)
def test_refusals(recipe):
    assert not assert_agrees(recipe)


@pytest.mark.parametrize("length", [3, 1023, 1025, 5000, 2**30 + 1])
@pytest.mark.parametrize("step", ["tril(1)", "triu(-1,1)", "symmetric", "sparse(2,3)", "pad"])
def test_rows_of_any_length(step, length):
    for dtype in ("float16", "complex128"):
        recipe = f"{dtype}[3,{length},{length}] normal | {step} seed=9"
        for rows, columns in [
            (slice(-2, None), slice(-2600, None)),
            (slice(length // 2, length // 2 + 2), slice(None, None, -(length // 700 + 1))),
            (slice(None, None, length // 3), slice(1, 2)),
        ]:
            assert assert_agrees(recipe, (slice(1, None), rows, columns))


@pytest.mark.parametrize("side", [1, 2, 3, 15, 16, 17, 33, 130, 161, 300])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_symmetric_in_runs_that_start_and_end_anywhere(dtype, side):
    count = max(2, 5000 // side**2)
    recipe = f"{dtype}[{count},{side},{side}] bits | symmetric"
    assert assert_agrees(recipe)
    for rows in (slice(side // 2, None), slice(side // 3 + 1, side - 1), slice(side - 7, None)):
        assert assert_agrees(recipe, (slice(1, 2), rows))


@pytest.mark.parametrize("side", [5, 70, 201])
def test_symmetric_reads_no_operand_below_the_diagonal(side):
    shape = f"[2,{side},{side}]"
    scales = f"{{float32{shape} uniform(1,2) | triu(fill=-1)}}"
    for window in [(), (slice(1, 2), slice(side // 2, None))]:
        assert assert_agrees(f"float32{shape} normal(0,{scales}) | symmetric", window)


@pytest.mark.parametrize("step", [2.0**-64, 2.0**-63, 0.25, 1, 2.0**63, 2.0**64, 0.1, 3e38])
@pytest.mark.parametrize("dtype", ["float8_e5m2", "bfloat16", "float32", "float64"])
def test_round_takes_any_bits(dtype, step):
    assert assert_agrees(f"{dtype}[5000] bits | round({step!r})")


@pytest.mark.parametrize("of", [*range(1, 19), 255, 256, 257, 1500, 2**33])
def test_sparse_blocks_of_any_length(of):
    for keep, engine in zip((of // 2, 1, of - 1), COUNTER_BASED, strict=True):
        recipe = f"int8[{2**26},{3 * of + of // 2}] | sparse({keep},{of}) engine={engine}"
        assert assert_agrees(recipe, (slice(-3, None), slice(-2000, None)))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_quantisation_of_every_kind_of_source(scheme):
    for source in SOURCES:
        assert_quantisation_agrees(scheme, [2, 7, 70], source, "seed=10")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_quantisation_with_short_blocks_and_far_windows(scheme):
    for shape in ([1, 1], [131, 130], [2, 3301]):
        assert_quantisation_agrees(scheme, shape, "normal", "engine=threefry2x32 offset=3")
    window = slice(-1, None), slice(None, -4, -2), slice(None, None, -37)
    assert_quantisation_agrees(scheme, [10**9, 10**5 + 1, 1100], "normal", "name=w", window)


@pytest.mark.parametrize(
    "recipe",
    [
        "float8_e8m0fnu[3] normal | scales(mxfp4)",
        "float8_e4m3fn[2,3] | scales(nvfp4,tensor_scale=0.01)",
        "float32[2,3] normal | scales(int8,group=7)",
        "float32[2,2,3] normal | tril | scales(fp8,group=4)",
        "float32[2,2] normal([[0],[9]],[1,2,3,4,5,6]) | scales(int4,group=3)",
        "int8[77] | quantize(int8)",
        "int4_x2[] | quantize(int4)",
    ],
)
def test_sources_whose_shape_is_implied(recipe):
    assert assert_agrees(recipe)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 16))]
)
@pytest.mark.parametrize("make", [random_specs.with_steps, random_specs.quantised])
def test_random_specs_and_windows(make, seed):
    rng = random.Random(seed)
    served = [assert_agrees(*make(rng)) for _ in range(100)]
    assert sum(served) > 50
