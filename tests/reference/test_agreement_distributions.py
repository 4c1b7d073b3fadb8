"""Agreement on every pair of dtype and distribution, on literals, and on forms with axes."""

import numpy as np
import pytest

from reference.agreement import assert_agrees
from reference.stream.dtypes import FORMATS, LOW_BIT_FLOATS, NUMERIC
from reference.stream.engines import COUNTER_BASED
from reference.stream.sequential import SEQUENTIAL

TINY, HUGE = "5e-324", "1.7976931348623157e308"

# Their parameters are small enough for four bits, and their shape is [3,2,4].
DISTRIBUTIONS = """
    bits uniform uniform(1,5) uniform([1,2,1,3],[[4],[6]]) bernoulli(0.3) normal(0.1,3) constant(1)
    constant([[0],[1]]) truncated_normal(2,1.7) truncated_normal(0,1,1.1,3.3) exponential(0.3)
    exponential(0.3,5) log_uniform(0.01,5) gamma(0.7,3) beta(0.4,2.2) poisson(3.3)
    categorical([1,0,2.5,0.1]) categorical([[[1,2,0]],[[0,3,1]]]) categorical(logits=[0,-inf,1.5])
    permutation permutation(axis=-1) permutation(inverse=true,axis=0) choice([1,0,1],[1,2,3])
    choice([0,3,5]) iota iota(5,-2,0) lognormal(0.5,0.8) binomial(6,0.3) binomial(100,0.6)
    zipf(1.2,6) dirichlet(0.5) lengths(batch,7,2)
""".split()  # noqa: SIM905

# Each is tried in every float dtype. Where the page refuses it, the C++ must too.
FLOAT_EXTREMES = f"""
    uniform(-7,7) uniform(-7.01,7) uniform(6,7) uniform(6.5,7) uniform(-30,30) uniform(0,248)
    uniform(0,248.1) uniform(-61440,61440) uniform(-1,0) uniform(-1e-9,1e-9) uniform(0.3,0.4)
    uniform(1e-39,1e-37) uniform(1e-38,1e-37) uniform(1e37,1.7e38) uniform(1e37,1.8e38)
    uniform([-3e38,0,1],3.3e38) uniform([-{HUGE},0,1],[{HUGE},{TINY},1.0000000000000002])
    uniform([-1,0.3,2.1],[0,1.1,5]) uniform([0,1.001,0],1.002) uniform([0,1,2],2)
    log_uniform(1e-38,1e38) log_uniform(1,7) log_uniform(1,7.5) log_uniform(1e-45,1)
    normal(0,1e-5) normal(0,3e38) normal(0,1e-38) normal(-0,0) truncated_normal(0,1,-0.1,0.1)
    truncated_normal(0,1,-inf,0) truncated_normal(0,100,5,inf) exponential(1,0.7) poisson(6)
    poisson(7) poisson(240) bernoulli(0) gamma(1e-3) beta(0.01,0.01)

    constant(nan) constant(-nan) constant(inf) constant(-inf) constant(-0) constant(0) constant(-3)
    constant(1e30) constant(1e39) constant(0.75) constant(0.25) constant(5) constant(-1e-30)
    constant([nan,1,-0]) constant([inf,-inf,1e38]) constant([0,1e39,0]) constant([0.1,-1e-50,470])
    choice([nan,2]) choice([inf,-inf,-0,1e-45]) choice([1e39,0]) choice([nan,1],[0,1])
    choice([0.1,-1e30,7.3],[{TINY},{TINY},1e-323])

    iota(-0,0) iota(-0,-0) iota(0.1,0.1,0) iota(-8,0.03125,0) iota(16777216,1,0) iota(0,1e37,0)
    iota(1,1e-9,0) iota(1e-46,1e-46,0) iota(3e38,-3e36,0) iota(-1e39,1e37,0)

    lognormal lognormal(0,0) lognormal(0,30) lognormal(0,400) lognormal(-100,3) lognormal(-740,3)
    lognormal(88,1) lognormal(709,1) lognormal(0,3e38) lognormal(1e39,1) lognormal(0,1e-9)
    lognormal([0,-5,5],[1,0,2])

    binomial(0,0.5) binomial(6,1) binomial(7,0.5) binomial(448,0.4) binomial(65504,0.999)
    binomial(1e15,0.5) binomial(33554433,0.9) zipf(0,6) zipf(1,7) zipf(0.5,1e12) zipf(2,448)

    dirichlet(1) dirichlet(0.99999999) dirichlet(1e-3) dirichlet(1e-30) dirichlet(1e-50)
    dirichlet(1e-250) dirichlet(1e-251) dirichlet(3e38) dirichlet(1e39) dirichlet(1e250)
    dirichlet(2e250) dirichlet([1e-250,1,1e30]) dirichlet([0.01,2,300]) dirichlet([1e-3,1e-50,1e-3])
""".split()

INTEGER_EXTREMES = f"""
    int4:uniform(-8,8) uint4:uniform(15,16) int4:uniform(low=-3) int4:constant(-8) uint4:poisson(15)
    int4:exponential(0.01) int4_x2:constant([-1,2,-8,7,0,3]) uint4:categorical([{"1," * 15}1])
    int32:uniform(0,[16777216,16777217,16711931]) int8:uniform([-128,0,127])
    uint8:uniform(high=[1,2,256])
    int64:uniform([-9007199254740991,0,5],9007199254740991) uint32:uniform([0,1,2],4294967296)

    int64:constant([-9007199254740991,0,9007199254740991]) bool:constant([1,0,1])
    int64:choice([-9007199254740991,9007199254740991]) uint8:choice([255]) bool:choice([0,1],[1,9])

    int64:iota(-9223372036854775808,9223372036854775807) uint64:iota(18446744073709551615,-1,0)
    int64:iota(9007199254740993,3,0) int8:iota(-128,127) uint8:iota(7,0,0) int4:iota(7,-7)

    int8:normal(0,100) uint8:normal(0,100) int4:normal(0,5) uint4:normal(8,9) int16:normal(0.5,0)
    int16:normal(1.5,0) int16:normal(-2.5,0) int16:normal(0,3e38) int32:normal(0,2e9)
    uint32:normal(4e9,1e9) int64:normal(0,1e19) uint64:normal(1e19,1e19) int64:normal(0,{HUGE})
    int16:normal(100.50000001,0) int32:normal(100.50000001,0) int32:normal([0,-9,1e9],[1,0,1e3])
    int8:truncated_normal(0,9,-2.7,3.6) int8:truncated_normal(0,1,0.9,1.1) uint8:truncated_normal
    int8:truncated_normal(0,200,-inf,inf) uint8:truncated_normal(0,5,-9,0.5)
    int8:truncated_normal(0,200,126.5,900) int16:truncated_normal(0.3,0.7)
    int64:truncated_normal(0,1e19,-1e18,1e30) uint64:truncated_normal(0,1e19,1e19,inf)
    int16:truncated_normal(0,9,1.00000001,2.99999999) int32:truncated_normal(0,1,10,inf)
    uint8:lognormal(4,1) int16:lognormal(0,100) int32:lognormal(15,4) int64:lognormal(40,3)
    uint64:lognormal(43,2) int4:lognormal int4:truncated_normal(0,9)

    int8:binomial(0,0) int8:binomial(1,0.5) int8:binomial(127,0) int8:binomial(127,1)
    uint4:binomial(15,0.7) int8:binomial(19,0.5) int8:binomial(20,0.5) int8:binomial(21,0.51)
    int8:binomial(100,0.09999999999999999) int8:binomial(100,0.1) int8:binomial(100,0.9)
    int64:binomial(1e15,0.5) int64:binomial(1e15,9e-15) int64:binomial(1e15,1.1e-14)
    int64:binomial(1e15,0.9999999999999999) int64:binomial(1e15,{TINY})
    int32:binomial(2147483647,0.3)

    int8:zipf(0,1) int8:zipf(0,127) int8:zipf(3,1) uint4:zipf(1,15) int64:zipf(0,1e12)
    int64:zipf(1,1e12) int64:zipf(0.9999999999999999,1e12) int64:zipf(1.0000000000000002,1e12)
    int32:zipf(1.1,50000) int32:zipf(0.5,2) int32:zipf(60,100) int32:zipf(1e4,9)
    int32:zipf({HUGE},9) int32:zipf({TINY},1000)

    int8:categorical(logits=[0]) int8:categorical(logits=[-inf,-inf,3])
    int8:categorical(logits=[9,9])
    int8:categorical(logits=[-{HUGE},{HUGE},1e308]) int8:categorical(logits=[-745,0,-746,-1,-720])
    int8:categorical(logits=[1e15,1000000000000001]) int8:categorical([[1,0],[0,1],[{TINY},{TINY}]])
    int8:categorical(logits=[[0,-inf],[1000,1001],[-inf,-1000]]) int8:categorical([[5,1,2]])

    int8:lengths(a,127,0) int8:lengths(a,0,0) uint4:lengths(default,15) int32:lengths(a,9,9)
    int32:lengths(a,16777216) int32:lengths(a,16777216,0) int64:lengths(a,1000000000000000)
    int16:lengths(name=keys,max=300,min=7)
""".split()

REFUSED = """
    int4[3]:uniform(-9,0) uint4[3]:uniform(0,17) int4[3]:constant(8) uint4_x2[3]:constant(-1)
    int64[2]:uniform([0,1]) int64[2]:uniform([0,1],9007199254740992) int8[2]:uniform([0,5],5)
    int8[2]:uniform([0,0.5],5) int8[2]:uniform(0,[5,129]) int8[3]:uniform([0,1],5)
    int4_x2[2]:constant([1,2]) int8[2]:constant(nan) int8[2]:constant(inf) bool[2]:constant([0,2])
    int64[2]:constant([0,9007199254740992]) int8[2]:constant([0,0.5]) int8[2]:choice([1,128])
    int8[2]:choice([1,2],[1]) int8[2]:choice([1,2],[0,0]) int8[2]:choice([[1,2]])
    int8[129]:iota int8[3]:iota(0,0.5) uint8[3]:iota(1,-1) int8[3]:iota(axis=1) int4_x2[5]:iota
    int64[3]:iota(0,4611686018427387904) int8[3]:iota(axis=-2) int8[1]:iota(0,256)
    float32[3]:iota(nan) float32[3]:iota(0,inf) int8[2]:binomial(5,[0.1,0.2])
    int8[3]:truncated_normal(0,1,0.1,0.9) int8[3]:truncated_normal(0,1,127.5,inf)
    uint8[3]:truncated_normal(0,1,-5,-0.5) int16[3]:normal(0,1e39)
    int8[3]:binomial(128,0.5) int8[3]:binomial(2.5,0.5) int8[3]:binomial(-1,0.5)
    int8[3]:binomial(5,1.1) int8[3]:binomial(5,nan) int64[3]:binomial(1.1e15,0.5)
    int8[3]:zipf(1,128) int8[3]:zipf(-0.1,5) int8[3]:zipf(1,0) int8[3]:zipf(1,2.5)
    int8[3]:zipf(inf,5) int64[3]:zipf(1,1.1e12) float32[]:dirichlet(1) float32[3]:dirichlet(0)
    float32[3]:dirichlet([1,2]) int8[2]:categorical([[1,2],[0,0]]) int8[3]:categorical([[1],[2]])
    int8[2]:categorical(logits=[-inf,-inf]) int8[2]:categorical(logits=[0,inf])
    int8[2]:categorical(logits=[0,nan]) int8[2]:categorical([1,2],logits=[1,2])
    int4[2]:categorical([1,1,1,1,1,1,1,1,1]) int8[2,129]:permutation(axis=1)
    int8[2,3]:permutation(axis=2) int8[]:permutation(axis=1) uint4_x2[9]:permutation
    int8[3]:lengths(a,128) int8[3]:lengths(a,5,6) int8[3]:lengths(a,5,-1) int8[3]:lengths(a,0)
""".split()  # noqa: SIM905


@pytest.mark.parametrize("engine", COUNTER_BASED)
@pytest.mark.parametrize("dtype", NUMERIC)
def test_every_dtype_with_every_distribution(dtype, engine):
    source = f"seed=12345678901234567890 offset=7 engine={engine}"
    assert assert_agrees(f"{dtype}[3,371] {source}")
    assert assert_agrees(f"{dtype}[] {source}")
    shape = "3,2,2" if dtype.endswith("_x2") else "3,2,4"
    served = [assert_agrees(f"{dtype}[{shape}] {one} {source}") for one in DISTRIBUTIONS]
    assert any(served)


@pytest.mark.parametrize("distribution", FLOAT_EXTREMES)
def test_extreme_parameters_of_floats(distribution):
    for dtype in [*FORMATS, "complex64"]:
        rows = 501 if dtype in ("float32", "float64") else 67
        assert_agrees(f"{dtype}[{rows},3] {distribution} seed=3")


@pytest.mark.parametrize("case", INTEGER_EXTREMES)
def test_extreme_parameters_of_integers(case):
    dtype, distribution = case.split(":")
    assert assert_agrees(f"{dtype}[701,3] {distribution} seed=4")


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    assert not assert_agrees(case.replace(":", " "))


@pytest.mark.parametrize("dtype", LOW_BIT_FLOATS)
def test_narrowing_over_the_whole_range(dtype):
    for stddev in (1e-38, 1e-5, 1e-2, 1, 100, 1e5, 1e38):
        assert assert_agrees(f"{dtype}[2100] normal(0,{stddev})")


@pytest.mark.parametrize("engine", [*COUNTER_BASED, *SEQUENTIAL])
def test_bits(engine):
    for dtype in NUMERIC:
        assert_agrees(f"{dtype}[{2**41}] bits offset=3 engine={engine}", (slice(-1100, None),))


@pytest.mark.parametrize("inverse", ["false", "true"])
@pytest.mark.parametrize("n", [1, 2, 17, 256, 257, 1025, 2**32 + 1])
def test_permutations_along_an_axis(n, inverse):
    window = slice(-3, None), slice(-1100, None), slice(None, None, -1)
    for engine in COUNTER_BASED:
        for shape, axis in [(f"{2**25},{n},1", 1), (f"5,{n},3", -2), (f"{n},4,2", 0)]:
            call = f"permutation(inverse={inverse},axis={axis})"
            assert assert_agrees(f"int64[{shape}] {call} offset=9 engine={engine}", window)


@pytest.mark.parametrize("length", [1, 2, 7, 1023, 1024, 1025, 5000])
def test_dirichlet_rows_of_any_length(length):
    alpha = np.geomspace(0.01, 30, length).tolist()
    for dtype, call in [("float32", "dirichlet(0.3)"), ("float64", f"dirichlet({alpha})")]:
        recipe = f"{dtype}[{10**12},{length}] {call} seed=5"
        assert assert_agrees(recipe, (slice(-3, None),))
        assert assert_agrees(recipe, (slice(7, 10**12, 4 * 10**11), slice(None, length // 3, -5)))


def test_a_list_of_logits_for_each_row():
    logits = np.random.default_rng(2).normal(0, 4, (5, 1, 300)).round(2).tolist()
    recipe = f"int16[{10**12},5,1500] categorical(logits={logits})"
    assert assert_agrees(recipe, (slice(-1, None),))
    assert assert_agrees(recipe, (slice(3, 5), slice(None, None, -2), slice(1, None, 7)))


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_iota_far_along_an_axis(dtype):
    assert assert_agrees(f"{dtype}[{2**61},2] iota(-5,3,0)", (slice(-700, None),))


@pytest.mark.parametrize("recipe", ["int8[] iota(7)", "int8[] permutation(axis=-1)"])
def test_a_shape_with_no_axis_is_taken_as_one_element(recipe):
    assert assert_agrees(recipe)


def test_lengths_ignore_the_engine_stream_and_offset():
    for source in ("engine=threefry2x32 offset=5", "stream=9 offset=77", "name=other"):
        assert assert_agrees(f"int32[{2**50}] lengths(b,999) seed=2 {source}", (slice(-99, None),))
