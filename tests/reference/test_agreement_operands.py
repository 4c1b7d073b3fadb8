"""Agreement on docs/spec/operands.md: the bytes, and which reads fail."""

import math
import random

import numpy as np
import pytest

from reference import random_compositions, stream
from reference.agreement import assert_agrees, assert_reads_alike, assert_same, tw
from reference.random_compositions import REAL, ROW_LENGTHS, edge_values
from reference.stream.dtypes import COMPLEX, FORMATS, INTEGERS, NUMERIC, DType

FLOAT_STEPS = ["exp", "log", "sigmoid", "softplus"]
FLOAT_ROW_STEPS = ["softmax", *(f"normalize({p})" for p in (0.125, 1, 2, 3, 16, math.inf))]
ROW_STEPS = ["sort", "sort(true)", "cumsum"]


def values_of(name, shape, *, nan=True):
    """An operand that has any bits of the dtype, and each of its special values."""
    dtype = DType(name)
    kinds = [kind for kind in edge_values(dtype) if nan or kind != "nan"]
    # Only `normal` is sure to give no NaN.
    source = "" if name == "bool" else "bits" if nan or not dtype.is_float else "normal(0,70)"
    return f"{{{name}{list(shape)} {source} | sprinkle({','.join(f'{k}=0.04' for k in kinds)})}}"


def has_nan(name):
    return DType(name).unpacked.is_float and DType(name).unpacked.format.nan is not None


def test_random_recipes():
    rng, reads, failures = random.Random(1), 0, 0
    for _ in range(100):
        recipe, windows = random_compositions.composed(rng)
        reads += len(windows)
        failures += assert_reads_alike(recipe, *windows)
    assert 0 < failures < reads / 5


@pytest.mark.parametrize("source", [*REAL, *COMPLEX])
def test_every_conversion(source):
    for name in COMPLEX if source in COMPLEX else NUMERIC:
        length = 120 if DType(name).is_packed else 240
        recipe = f"{name}[{length}] {values_of(source, [240], nan=has_nan(name))}"
        assert not assert_reads_alike(recipe), recipe


@pytest.mark.parametrize("name", [*REAL, "complex64"])
def test_conversions_at_ties_and_limits(name):
    halves = "{float64[1100] iota(-275,0.5)}"
    # Each power of two from 2^7 to 2^64, with its neighbours among the floats and the integers.
    powers = [2.0**k for k in (7, 8, 15, 16, 24, 31, 32, 53, 63, 64)]
    near = [
        s * y for x in powers for y in (x - 0.5, *np.nextafter(x, [0, x, 2 * x])) for s in (1, -1)
    ]
    # These round differently if they do not pass through float64, or through float32.
    twice = f"{{int64[3] iota({2**60 + 2**36 - 1})}},{{int32[3] iota({2**24 + 2**16 - 1})}}"
    parts = f"{halves},{{float64[{len(near)}] constant({np.array(near).tolist()})}},{twice}"
    assert not assert_reads_alike(f"{name}[{1106 + len(near)}] concat({parts})")


@pytest.mark.parametrize("name", REAL)
def test_arithmetic_on_every_kind_of_value(name):
    dtype = DType(name)
    x = f"{name}[300] {values_of(name, [300])}"
    if dtype.is_float:
        arguments = [values_of("float64" if has_nan(name) else "int8", [300]), -1e-40, "-inf"]
        steps = ["abs", "clip(high=3)", *FLOAT_STEPS]
    else:
        arguments = [
            "{int64[300] bits | sprinkle(max=0.1,min=0.1)}",
            "{uint64[300] bits | sprinkle(max=0.1)}",
            "{int8[300] uniform(1,9) | signed}",
            -(2**63),
            2**64 - 1,
        ]
        steps = ["abs", "clip(-inf,inf)", "clip(high=3)"]
    for y in arguments:
        steps += [f"{step}({y})" for step in ("add", "mul", "div", "mod", "clip")]
    failures = sum(assert_reads_alike(f"{x} | {step}") for step in steps)
    # A dtype without NaN cannot hold the log of a negative value, nor 0 / 0.
    assert failures <= (5 if dtype.is_float and not has_nan(name) else 0)


@pytest.mark.parametrize("length", ROW_LENGTHS)
def test_rows_of_each_length(length):
    shape = [2, length]
    window = slice(1, None), slice(None, None, -3)
    recipes = [f"float64{shape} normal(0,9) | {step}" for step in FLOAT_ROW_STEPS + ROW_STEPS]
    for name in ("bfloat16", "int64"):
        x = values_of(name, shape)
        recipes += [f"{name}{shape} {x} | {step}" for step in ROW_STEPS]
        recipes += [f"int32[2,{k}] argtop({x})" for k in (min(length, 8), length)]
    for recipe in recipes:
        assert not assert_reads_alike(recipe, window), recipe


@pytest.mark.parametrize("name", FORMATS)
def test_rows_with_every_kind_of_value(name):
    x = values_of(name, [150, 3])
    for step in FLOAT_ROW_STEPS + ROW_STEPS:
        assert not assert_reads_alike(f"{name}[150,3] {x} | {step}"), step
    assert not assert_reads_alike(f"{name}[150,2] top({x})")
    assert not assert_reads_alike(f"{name}[150,4] offsets({x})")


@pytest.mark.slow
@pytest.mark.parametrize("step", ["softmax", "normalize", "sort", "cumsum"])
def test_a_very_long_row(step):
    length = 2**21 + 1027
    recipe = f"float32[{length}] iota(9,-0.00001) | {step}"
    tensor, index = tw.Tensor.from_recipe(recipe), np.s_[::-1021]
    expected = stream.elements(stream.parse_recipe(recipe), np.arange(length)[index])
    assert_same(tensor[index], expected, recipe)
    assert_same(tensor[:][index], expected, recipe)


@pytest.mark.parametrize(
    "recipe",
    [
        "int64[1000000000000,3] transpose({int64[3,1000000000000] permutation}) | mod(1000)",
        "float32[1000000000000,3] normal(0,{float32[1000000000000] uniform}[:,None]) | softmax",
        "int32[1000000000000,3] take({int32[4000000000,3]},{int64[1000000000000] uniform(0,4e9)})",
        "uint64[1000000000000,3] distinct",
        "float64[1000000000000,3] distinct(-1,1e300)",
        "float32[100000000,3] distinct(0,1,axis=0)",
        "int64[1000000000000,3] partition(9223372036854775000)",
        "int32[1000000000000,3] | pad({int64[] constant(999999999998)},axis=0)",
    ],
)
def test_the_end_of_a_huge_tensor(recipe):
    assert not assert_reads_alike(recipe, (slice(-4, None),))


# Element [1,2] of {} is bad. Each recipe comes with how many of its elements depend on that one.
_BAD = "{int8[4,4] {float32[4,4] constant([[1,1,1,1],[1,1,nan,1],[1,1,1,1],[1,1,1,1]])}}"
DEPENDENTS = {
    "int8[2,4,4] {}": 2,
    "int8[4,2] {}[:,::3]": 0,
    "int8[3,4] take({},[1,0,-3])": 2,
    "int8[4,4] take([5,6],{})": 1,
    "int8[4,5] concat({int8[4,1]},{},axis=1)": 1,
    "int8[4,4] transpose({})": 1,
    "int8[512] swizzle({})": 1,
    "int8[4,2] top({})": 2,
    "int8[4,1] argtop({})": 1,
    "int8[4,5] offsets({})": 2,
    "int8[3] count({})": 3,
    "int8[4,4] {} | cumsum": 2,
    "int8[4,4] {} | sort": 4,
    "float32[4,4] {} | softmax": 4,
    "float32[4,4] {} | normalize": 4,
    "int8[4,4] {} | put(0,1)": 1,
    "int8[4,4] | put({},0)": 1,
    "int8[4,4] | put(0,{})": 1,
    "int8[4,4] | mul(0) | clip(0,{})": 1,
    "int8[4,4] {} | tril": 0,
    "int8[4,4] {} | triu": 1,
    "int8[4,4] {} | symmetric": 2,
    "int8[4,4] transpose({}) | symmetric": 0,
    "int8[4,4] {} | pad([4,2,4,4])": 0,
    "int8[4,4] {} | pad([4,3,4,4])": 1,
    "int8[4,4,3] | pad({})": 3,
    "int8[4,4] {} | sparse(0,4) | sprinkle(zero=1)": 1,
    "float32[4,4] normal({})": 1,
    "float32[4,4] dirichlet({})": 4,
    "int8[2,4] categorical({})": 2,
    "int8[9] choice({}[1],[1,1,0,1])": 0,
    "int8[9] choice([1,2,3,4],{}[1])": 9,
    "int8[4,4] {} | quantize(int8,group=2)": 2,
    "int4_x2[4,2] {}": 1,
}


@pytest.mark.parametrize(("recipe", "dependents"), DEPENDENTS.items())
def test_only_the_elements_that_depend_on_a_bad_one_fail(recipe, dependents):
    recipe = recipe.replace("{}", _BAD)
    places = np.ndindex(stream.parse_recipe(recipe).shape)
    # Of the swizzled tile, the first 64 places hold the whole operand.
    windows = [tuple(slice(i, i + 1) for i in place) for place in places][:64]
    assert assert_reads_alike(recipe, *windows) == dependents


@pytest.mark.parametrize(
    "recipe",
    [
        "float32[2] normal(0,{float32[2] constant([-1,1])})",
        "float32[2] normal({float64[2] constant([1e300,1])})",
        "float32[2] uniform({float32[2] constant([1,0])},1)",
        "int8[2] uniform(0,{float32[2] constant([1.5,2])})",
        "int64[2] constant({int64[2] iota(9007199254740992,-1)})",
        "bool[2] bernoulli({int8[2] iota(2,-1)})",
        "float32[2] gamma({int8[2] iota})",
        "int8[2] poisson({int16[2] iota(128,-1)})",
        "int8[2] take([1,2],{int8[2] iota(-3)})",
        "int8[2] take([1,2],{float32[2] iota(0.5,0.5)})",
        "int8[2] cast([nan,1])",
        "int8[2] top([1,nan,2])",
        "int8[2] | div({int8[2] iota})",
        "int8[2] | mod({bool[2] constant([0,1])})",
        "int8[2] | add({float32[2] constant([0.5,1])})",
        "int64[2] | add({float32[2] constant([9223372036854775808,1])})",
        "int8[2] | clip({float32[2] constant([nan,-inf])})",
        "int8[2,1] | pad({int8[2] iota(2,-1)})",
        "float4_e2m1fn[2] iota | div(0)",
    ],
)
def test_each_kind_of_bad_element(recipe):
    assert assert_reads_alike(recipe, (slice(0, 1),)) == 1
    assert assert_reads_alike(recipe, (slice(1, 2),)) == 0


@pytest.mark.parametrize(
    "recipe",
    [
        "int8[4] {int4_x2[4]}",
        "int8[4] {int8[4] engine=threefry2x32}",
        "int8[4] {int8[4] bits offset=5 engine=mt19937}",
        "S3[2] {S4[2]}",
        "int8[2] {S1[2]}",
        "S1[2] {int8[2]}",
        "float32[2] {complex64[2]}",
        "float32[2] normal({complex64[2]})",
        "float32[2] {float32[1,2]}",
        "int8[2] take([1,2],{bool[2]})",
        "int8[2] take([1,2],[0,2])",
        "int8[2,2] reshape({int8[5]})",
        "int8[512] swizzle({int8[4]})",
        "int8[3] top([1,2])",
        "int4[1] argtop({int8[9]})",
        "complex64[1] argtop([1,2])",
        "int8[4] distinct(0,3)",
        "float4_e2m1fn[14] distinct(-7,7)",
        "float8_e8m0fnu[2] distinct(1,8)",
        "int8[2] partition(128)",
        "int8[2] partition(3,2)",
        "bfloat16[2] partition(257)",
        "float32[2] | add(1e300)",
        "int8[2] | mul(0.5)",
        "int8[2] | div([1,0])",
        "uint64[2] | add([1e19])",
        "float32[2] | clip(2,1)",
        "float32[2] | clip(nan)",
        "complex64[2] | abs",
        "int8[2] | exp",
        "float32[2] | normalize(17)",
        "float32[] | sort",
        "int64[2] | add([9007199254740993,1])",
        "int8[2,2,2] | pad([1,1])",
        "int8[2,2] | pad([1,1],min=1)",
    ],
)
def test_what_the_page_refuses(recipe):
    assert not assert_agrees(recipe)


@pytest.mark.parametrize("source", ["float64", "float16", "int64"])
@pytest.mark.parametrize(
    ("dtype", "distribution"),
    [
        *((name, "uniform({0},{1})") for name in ("bfloat16", "float64", "complex64", "int4_x2")),
        *((name, "normal({0},{1})") for name in ("float16", "complex128", "int32")),
        *((name, "lognormal({0},{0})") for name in ("float32", "uint8")),
        *((name, "gamma({0},{1})") for name in ("float32", "complex128")),
        *((name, "beta({1},{0})") for name in ("float16", "float64")),
        *((name, "poisson({1})") for name in ("int32", "float32")),
        *((name, "constant({1})") for name in ("uint64", "float8_e5m2", "complex64")),
        ("float64", "dirichlet({1})"),
        ("bool", "bernoulli({2})"),
        ("int8", "categorical({1})"),
        ("int64", "categorical(logits={1}[:,None])"),
        ("int16", "choice({1}[0])"),
        ("float32", "choice({1}[1],{1}[2])"),
    ],
)
def test_an_operand_gives_the_bytes_of_its_array(dtype, distribution, source):
    width = 3 if distribution == "categorical({1})" else 5 if dtype == "int4_x2" else 10
    whole = "" if DType(dtype).unpacked.is_float else " | round(1)"
    recipes = [
        f"{source}[3,1] uniform(1,3){whole} name=a",
        f"{source}[3,10] uniform(4,8){whole} name=b",
        f"{source}[10] uniform(0,2) | clip(0,1) name=c",
    ]
    arrays = [tw.Tensor.from_recipe(recipe)[...].astype(np.float64) for recipe in recipes]
    listed = distribution
    for number, array in enumerate(arrays):
        for text, index in (
            ("[:,None]", np.s_[:, None]),
            ("[0]", 0),
            ("[1]", 1),
            ("[2]", 2),
            ("", ...),
        ):
            listed = listed.replace(f"{{{number}}}{text}", str(array[index].tolist()))
    operands = distribution.format(*(f"{{{recipe}}}" for recipe in recipes))
    actual, expected = (
        tw.Tensor.from_recipe(f"{dtype}[3,{width}] {d}") for d in (operands, listed)
    )
    assert_same(actual[...], expected[...], operands)
    assert not assert_reads_alike(f"{dtype}[3,{width}] {operands}")


@pytest.mark.parametrize("name", [*INTEGERS, "int4"])
def test_distinct_integers_of_the_whole_dtype(name):
    assert not assert_reads_alike(f"{name}[5,7] distinct(axis=0)")


def test_another_name_for_a_parameter_gives_an_operand_the_same_stream():
    x = "{float32[9] uniform(1,2)}"
    plain, other = (
        tw.Tensor.from_recipe(f"float32[9] normal({a})") for a in (f"0,{x}", f"std={x}")
    )
    assert_same(other[...], plain[...], other.recipe)
