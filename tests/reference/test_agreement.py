"""The C++ gives the bytes that docs/spec/stream.md defines, as the NumPy reference reads it."""

import json
import random

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

from reference import random_specs, stream
from reference.agreement import assert_agrees, assert_same
from reference.stream.dtypes import COMPLEX, FLOATS, INTEGERS
from reference.stream.engines import COUNTER_BASED
from reference.stream.planes import Scalars
from reference.stream.sequential import SEQUENTIAL

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")

DATA = PROJECT_ROOT / "tests" / "data"
TINY, HUGE = "5e-324", "1.7976931348623157e308"

DTYPES_TAKEN = {
    "": ("bool", *INTEGERS, *FLOATS, *COMPLEX, "S1", "S7"),
    "bits": INTEGERS,
    "uniform": INTEGERS + FLOATS + COMPLEX,
    "uniform(3,100)": INTEGERS + FLOATS + COMPLEX,
    "bernoulli(0.3)": ("bool", *INTEGERS, *FLOATS),
    "normal(0.1,3)": FLOATS + COMPLEX,
    "constant(1)": ("bool", *INTEGERS, *FLOATS, *COMPLEX),
    "truncated_normal(0.1,0.7)": FLOATS + COMPLEX,
    "truncated_normal(0,1,1.1,3.3)": FLOATS + COMPLEX,
    "exponential(0.03)": INTEGERS + FLOATS + COMPLEX,
    "log_uniform(0.001,300)": FLOATS + COMPLEX,
    "gamma(0.7,3)": FLOATS + COMPLEX,
    "beta(0.4,2.2)": FLOATS + COMPLEX,
    "poisson(3.3)": INTEGERS + FLOATS,
    "poisson(120)": INTEGERS + FLOATS,
    "categorical([1,0,2.5,0.1])": INTEGERS,
    "permutation": INTEGERS,
}

# Each is tried in every float dtype. Where the page refuses it, the C++ must too.
FLOAT_EXTREMES = f"""
    uniform(-1,0) uniform(-0,1e-45) uniform(-1e-50,1e-50) uniform(2.1,9) uniform(1.001,1.002)
    uniform(-{TINY},{TINY}) uniform(1e-310,1e-308) uniform(-1e-40,1e-39) uniform(-448,448)
    uniform(0,449) uniform(-65504,65504.001) uniform(-3e38,3.3e38) uniform(-{HUGE},{HUGE})
    uniform(1,1.0000001) uniform(1,1.0000000000000002) uniform(16777217,16777219)

    normal(0,0) normal(-0,0) normal(0.1,1e-50) normal(0,1e-42) normal(0,{TINY}) normal(0,200)
    normal(0,3e38) normal(-3e38,3e38) normal({HUGE},{HUGE}) normal(0,3.5e38) normal(1e8,1)

    constant(-0) constant(0.1) constant(1e-45) constant(-1e-50) constant({TINY}) constant(464)
    constant(-1e30) constant(1e39) constant(1.00048828125000001) constant(1.0004882812509095)
    constant(9007199254740993) constant(18446744073709551615) constant(9007199791611905)

    truncated_normal truncated_normal(0,1,-inf,inf) truncated_normal(0,1,0,inf)
    truncated_normal(0,1,-inf,0) truncated_normal(0,1,-1.25,1.25) truncated_normal(0,1,0,2.4999)
    truncated_normal(0,1,-1,1) truncated_normal(0,1,1e-30,inf) truncated_normal(0,1,5.5,1e6)
    truncated_normal(0,1,-11,-10) truncated_normal(0,1,-inf,-40) truncated_normal(0,1,2,2)
    truncated_normal(0,1,0,0) truncated_normal(0,1,0,1e-30) truncated_normal(0,1,-1e-50,1e-50)
    truncated_normal(0,1e20,1,2) truncated_normal(-1e30,1,0,1) truncated_normal(-1e160,1,0,inf)
    truncated_normal(0,1e-50,1,2) truncated_normal(0,{TINY},-2,-1) truncated_normal(0,1e-50)
    truncated_normal(1,0) truncated_normal(0.1,0) truncated_normal(0.1,0,0,1)
    truncated_normal(3,0,0,1) truncated_normal(1e8,1) truncated_normal(0,0.02,-2,2)
    truncated_normal(0,1e308,-1e308,1e308) truncated_normal(-1e308,1e308,1e308,inf)
    truncated_normal(0,1e308) truncated_normal(0,2e38) truncated_normal(0,3e38,-inf,inf)
    truncated_normal(0,3e38,-3e38,3e38) truncated_normal(0,1,500,600) truncated_normal(low=1)
    truncated_normal(-3e38,2e38,-3e38,3e38) truncated_normal(0,1,-1e39,1e39)
    truncated_normal(-1.7e308,1e308,-1.7e308,1.7e308) truncated_normal(1.5e308,1e308,-inf,1e308)

    exponential exponential(1e-50) exponential({TINY}) exponential(3e38) exponential({HUGE})
    exponential(1,0.1) exponential(1,0.35) exponential(1,800) exponential(1e-19,1)
    exponential(1e-18,1) exponential(1e-50,7) exponential(1,1e-50) exponential(1,inf)
    exponential(1e30,1e30) exponential(1,1e39) exponential(percentile=0.9,value=4)
    exponential(percentile=1e-20,value=0.1,max=3) exponential(percentile=0.5,value=1e-40)
    exponential(percentile=0.9999999999999999,value=1e38) exponential(scale=49)
    exponential(scale=0.3,max=1) exponential(scale=1e-40)

    log_uniform(1e-5,0.1) log_uniform(1,1.0000001) log_uniform(1,1.0000000000000004)
    log_uniform(1e-45,3e38) log_uniform(1e-60,1) log_uniform(1e-200,1) log_uniform({TINY},1)
    log_uniform({TINY},{HUGE}) log_uniform({TINY},1e-310) log_uniform(1,1.3407807929942597e154)
    log_uniform(1,1.35e154) log_uniform(1e308,{HUGE}) log_uniform(1,449) log_uniform(1e-60,1e-50)

    gamma(1) gamma(0.99999999) gamma(0.9999) gamma(1e-3) gamma(1e-3,1e30) gamma(1e-3,1e300)
    gamma(1e-50) gamma({TINY}) gamma(30) gamma(7000) gamma(1e8) gamma(1e19) gamma(3.4e38)
    gamma(1e160) gamma({HUGE}) gamma(2,1e-42) gamma(2,1e-50) gamma(2,{TINY}) gamma(2,3e38)
    gamma(0.5,{HUGE}) gamma(1e30,1e-50) gamma(1e39)

    beta(1,1) beta(0.5,0.5) beta(0.01,0.01) beta(1e-3,5) beta(5,1e-3) beta(1e-50,3e-50)
    beta({TINY},{TINY}) beta({TINY},{HUGE}) beta({HUGE},{HUGE}) beta(3.4e38,3.4e38) beta(1e8,1e8)
    beta(0.5,1e30) beta(1e30,0.5) beta(0.99999999,40) beta(2,1e308)

    poisson(0) poisson({TINY}) poisson(1e-3) poisson(9.999999999999998) poisson(10) poisson(14.3)
    poisson(448) poisson(449) poisson(65504) poisson(33554432.5) poisson(1e15) poisson(1.1e15)

    bernoulli(0) bernoulli(1) bernoulli({TINY}) bernoulli(0.9999999999999999)
""".split()

INTEGER_EXTREMES = f"""
    int8:uniform(-128,128) uint8:uniform(255,256) int16:uniform(low=-3) uint16:uniform(high=3)
    int32:uniform(0,16777216) int32:uniform(0,16777217) int32:uniform(-5,16711931)
    uint32:uniform(1,4294967296) int64:uniform(0,3e9) int64:uniform(low=-1)
    int64:uniform(9007199254740993,9007199254740996) uint64:uniform(0,9223372036854775809)
    uint64:uniform(1,18446744073709551616) uint64:uniform(low=18446744073709551615)

    int64:constant(-9223372036854775808) uint64:constant(18446744073709551615) bool:constant(0)

    int32:exponential(percentile=0.9,value=4) int32:exponential(0.1,7.9) int8:exponential(1,1)
    uint8:exponential(0.005) uint8:exponential(0.005,1000) int64:exponential(1e-19)
    uint64:exponential(1e-19) uint64:exponential({TINY}) int32:exponential({HUGE})
    int64:exponential(1e-40,1e18) int32:exponential(0.1000000001,1e300)

    uint8:poisson(255) int8:poisson(127) int8:poisson(128) int32:poisson(2147483647)
    int64:poisson(1e15) uint64:poisson(999999999999999.9) int64:poisson(1000000000000.5)

    int8:categorical([3]) int8:categorical([0,0,1,0]) int8:categorical([1,1,1])
    int8:categorical([0.1,0.1,0.1,0.1,0.1,0.1,0.1]) int8:categorical([{HUGE},{HUGE},1e308])
    int8:categorical([{TINY},1e-323,0]) int8:categorical([{TINY},{HUGE},1,1e308])
""".split()

TENSOR_PARAMETERS = [
    "normal([[-1],[0.1],[1e6]],[0,1e-42,0.3,7,1e30])",
    "normal(stddev=[[[2]],[[3]]])",
    "gamma([1e-50,0.3,1,45,1e9],[[1e-50],[0.1],[1e20]])",
    "gamma(0.5,[1,2,3,4,5])",
    "beta([1e-50,0.3,1,45,1e9],[[1e-3],[1],[300]])",
    "beta(2,[[0.5],[1],[3]])",
    "poisson([0,0.5,9.99,10,400])",
    "poisson([[3],[11],[200]])",
    "bernoulli([0,0.1,0.5,0.9,1])",
]


def test_the_reference_engines_give_the_published_answers():
    checked = set()
    for case in json.loads((DATA / "engines.json").read_text())["cases"]:
        engine = case["engine"].split("-")[0]
        expected = [int(word, 16) for word in case["words_hex"]]
        if engine in COUNTER_BASED:
            steps = np.arange(len(expected), dtype=np.uint64)
            blocks = COUNTER_BASED[engine](int(case["key"]), int(case["counter"]), steps)
            words = np.column_stack(blocks).ravel()[: len(expected)]
        elif engine in SEQUENTIAL:
            words = SEQUENTIAL[engine](int(case["seed"]), int(case["position"]), len(expected))
        else:
            continue
        assert words.tolist() == expected, case
        checked.add(engine)
    assert checked == {*COUNTER_BASED, *SEQUENTIAL}


@pytest.mark.parametrize("engine", COUNTER_BASED)
@pytest.mark.parametrize("distribution", DTYPES_TAKEN)
def test_every_dtype(distribution, engine):
    for dtype in DTYPES_TAKEN[distribution]:
        assert_agrees(f"{dtype}[3,41] {distribution} seed=12345678901234567890 engine={engine}")


@pytest.mark.parametrize("distribution", FLOAT_EXTREMES)
def test_extreme_parameters_of_floats(distribution):
    for dtype in FLOATS:
        size = 1501 if dtype in ("float32", "float64") else 101
        assert_agrees(f"{dtype}[{size}] {distribution} seed=3")


@pytest.mark.parametrize("case", INTEGER_EXTREMES)
def test_extreme_parameters_of_integers(case):
    dtype, distribution = case.split(":")
    assert_agrees(f"{dtype}[3001] {distribution} seed=4")


@pytest.mark.parametrize("distribution", TENSOR_PARAMETERS)
def test_tensor_parameters(distribution):
    far = (slice(10**15, 10**15 + 90, 3), slice(None), slice(None, None, -1), slice(1, None))
    for dtype in next(v for k, v in DTYPES_TAKEN.items() if k[:4] == distribution[:4]):
        assert_agrees(f"{dtype}[40,2,3,5] {distribution} seed=5")
        assert_agrees(f"{dtype}[{10**16},2,3,5] {distribution} engine=threefry2x32", far)


def test_a_large_alias_table():
    weights = np.random.default_rng(1).lognormal(0, 3, 5000) * (np.arange(5000) % 7 != 0)
    assert_agrees(f"int16[50000] categorical({weights.tolist()})")


@pytest.mark.parametrize("inverse", ["false", "true"])
@pytest.mark.parametrize(
    "n", [1, 2, 255, 256, 257, 512, 513, 2**16 + 1, 2**32, 2**32 + 1, 2**62 + 1, 2**63 - 1]
)
def test_permutations(n, inverse):
    for engine in COUNTER_BASED:
        recipe = f"int64[{n}] permutation(inverse={inverse}) seed=6 offset=9 engine={engine}"
        assert_agrees(recipe, (slice(-600, None),))


@pytest.mark.parametrize("name", ["q", "layers.0.attention", "layer 0", 'a"b', "höhe/重み"])
def test_names_pick_streams(name):
    assert_agrees(f"float32[9] seed=1 name={json.dumps(name, ensure_ascii=False)}")


@pytest.mark.parametrize("shape", ["", "1", "3", "0", "1,0", ",".join("1" * 31) + ",3"])
def test_odd_empty_and_scalar_shapes(shape):
    assert_agrees(f"float32[{shape}] normal offset=5")


def test_the_longest_strings():
    assert_agrees(f"S4096[{2**50}] seed=8", (slice(-2, None),))


@pytest.mark.parametrize("engine", SEQUENTIAL)
def test_sequential_engines(engine):
    for dtype in INTEGERS:
        assert_agrees(f"{dtype}[1301] bits seed=4000000000 offset=623 engine={engine}")
    far = slice(2**40 + 3, 2**40 + 2000, 3)
    assert_agrees(f"uint16[{2**41}] bits seed=7 offset={2**61} engine={engine}", (far,))
    assert_agrees(f"uint64[40] bits offset={2**64 - 3} engine={engine}", (slice(20, None),))


WRAP_DISTRIBUTIONS = ["uint8[{}] bits", "float32[{}]", "float64[{}] normal", "float32[{}] gamma(1)"]


@pytest.mark.parametrize("engine", COUNTER_BASED)
@pytest.mark.parametrize("template", WRAP_DISTRIBUTIONS)
def test_the_counter_does_not_wrap_early(template, engine):
    square = f"{template.format(f'{2**20},{2**20}')} seed=2 engine={engine}"
    tensor, spec = tw.Tensor.from_recipe(square), stream.parse_recipe(square)
    for boundary in (2**31, 2**32, 2**33, 2**34, 2**36):
        row = boundary // 2**20
        across = np.concatenate([tensor[row - 1, -8:], tensor[row, :8]])
        assert_same(across, stream.elements(spec, np.arange(boundary - 8, boundary + 8)), square)
        flat = f"{template.format(2**40)} seed=2 engine={engine}"
        assert_agrees(flat, (slice(boundary - 301, boundary + 301),))

    for offset in (2**32 - 1, 2**32 - 37, 2**64 - 1, 2**64 - 37):
        for number in (0, 2**32 - 1, 2**64 - 1) if engine != "threefry2x32" else (0,):
            assert_agrees(f"{template.format(999)} stream={number} offset={offset} engine={engine}")


# Where plane 0 of seed 0 has a word that one scalar in 2^32 gets: the ends of the range, where the
# radius is greatest or zero, and the quarter turns, where `fold` and `flip` change.
RARE_WORDS = {
    12922966362: 0x00000000,
    5992377491: 0x00000000,
    8098165446: 0xFFFFFFFF,
    6153212237: 0xFFFFFFFF,
    5669651158: 0x40000000,
    7426317473: 0x7FFFFFFF,
    2592375475: 0x80000000,
    804127697: 0xBFFFFFFF,
    1668051985: 0xC0000000,
}


@pytest.mark.parametrize(("index", "word"), RARE_WORDS.items())
def test_rare_words(index, word):
    spec = stream.parse_recipe(f"uint32[{2**40}] bits")
    assert Scalars(spec, np.array([index], np.uint64)).word(0) == word
    distributions = "uniform normal(-0,1) truncated_normal(0,1,-inf,inf) truncated_normal(0,1,3,9)"
    distributions += " exponential log_uniform(1,2) gamma(0.5) beta(0.5,0.5) poisson(9) poisson(10)"
    distributions += " bernoulli(0) bernoulli(1)"
    for dtype in ("float32", "float64"):
        for distribution in distributions.split():
            assert_agrees(f"{dtype}[{2**40}] {distribution}", (slice(index - 1, index + 2),))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 24))]
)
def test_random_specs_and_windows(seed):
    rng = random.Random(seed)
    for _ in range(100):
        assert_agrees(*random_specs.recipe_and_window(rng))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "distribution",
    ["normal", "truncated_normal(0,1,0,2.5)", "gamma(1)", "beta(0.5,30)", "poisson(10)"],
)
def test_long_runs_with_their_rare_retries(distribution, dtype):
    assert_agrees(f"{dtype}[300001] {distribution} seed=9")
