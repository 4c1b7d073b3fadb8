"""The operations of docs/spec/operands.md against NumPy and SciPy, and against their own laws."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

from reference.agreement import assert_same, tw
from reference.fit import FALSE_ALARM, independence_p_value
from reference.stream.dtypes import E8M0, FORMATS, DType, finite_values

SIGNED_FLOATS = [name for name in FORMATS if name != E8M0]


def make(recipe):
    return tw.Tensor.from_recipe(recipe)[...]


def operand(recipe):
    """Its text in braces, and its array. The recipe names a stream, so that it inherits none."""
    return f"{{{recipe}}}", make(recipe)


def assert_gives(expected, body):
    expected = np.asarray(expected)
    recipe = f"{expected.dtype.name}{list(expected.shape)} {body}"
    assert_same(make(recipe), expected, recipe)


@pytest.mark.parametrize("name", ["uint8", "float16", "complex128"])
def test_moves_are_numpys(name):
    (x, a), (y, b) = (operand(f"{name}[4,5,6] name={stream}") for stream in "ab")
    i, indices = operand("int16[2,3] uniform(-4,4) name=i")
    for axis in range(-3, 3):
        assert_gives(np.take(a, indices, axis), f"take({x},{i},axis={axis})")
        assert_gives(np.take(a, -1, axis), f"take({x},-1,axis={axis})")
        assert_gives(np.concatenate([a, b, a], axis), f"concat({x},{y},{x},axis={axis})")
    for axes in itertools.permutations([0, 1, -1]):
        assert_gives(np.transpose(a, axes), f"transpose({x},{list(axes)})")
    assert_gives(a.T, f"transpose({x})")
    assert_gives(a[::-1, 1:].reshape(8, 12), f"reshape({x}[::-1,1:])")
    assert_gives(np.broadcast_to(a[:, :1], (2, 4, 3, 6)), f"{x}[:,:1]")


@pytest.mark.parametrize(
    "index",
    [
        "-1,2,3",
        "None,...,::-2,None",
        "3:0:-2,9:,-100:100",
        "[3,-4,3],",
        ":,[True,False,True,True,False]",
        ":,0,[2,0]",
        "0,:,[2,0]",
        "0,None,[2,0]",
    ],
)
def test_an_operands_slice_is_numpys(index):
    x, a = operand("int32[4,5,6] permutation name=a")
    assert_gives(eval(f"a[{index}]", {"a": a}), f"{x}[{index}]")


@pytest.mark.parametrize("length", [1, 9, 300, 3000])
@pytest.mark.parametrize("source", ["int64 bits", "int8 uniform(-3,3)", "float16 normal"])
def test_orders_are_numpys(source, length):
    name, distribution = source.split()
    x, a = operand(f"{name}[5,{length}] {distribution} name=a")
    assert_gives(np.sort(a), f"{x} | sort")
    assert_gives(np.sort(a)[:, ::-1], f"{x} | sort(descending=true)")
    for k in {1, min(8, length), length}:
        order = np.argsort(-a, kind="stable")[:, :k]
        assert_gives(order, f"argtop({x})")
        assert_gives(np.take_along_axis(a, order, -1), f"top({x})")


def test_sums_and_counts_are_numpys():
    x, a = operand("int32[3,3000] uniform(0,700) name=a")
    assert_gives(np.bincount(a.ravel(), minlength=777), f"count({x})")
    assert_gives(np.cumsum(a, -1), f"{x} | cumsum")
    assert_gives(np.cumulative_sum(a, axis=-1, include_initial=True), f"offsets({x})")
    x, a = operand("float32[3,3000] normal name=a")
    assert_gives(np.cumsum(a, -1, np.float64).astype(np.float32), f"{x} | cumsum")


@pytest.mark.parametrize(
    "source",
    [
        "int32[999] uniform(1,3000) | signed",
        "int64[999] uniform(1,3000000000) | signed",
        "float32[999] log_uniform(1e-9,1e9) | signed",
        "float64[999] log_uniform(1e-99,1e99) | signed",
    ],
)
def test_arithmetic_is_numpys(source):
    (x, a), (y, b), (z, c) = (operand(f"{source} name={stream}") for stream in "abc")
    assert_gives(a + b, f"{x} | add({y})")
    assert_gives(a * b, f"{x} | mul({y})")
    assert_gives(a / b if a.dtype.kind == "f" else np.floor_divide(a, b), f"{x} | div({y})")
    assert_gives(np.remainder(a, b), f"{x} | mod({y})")
    assert_gives(np.clip(a, b, c), f"{x} | clip({y},{z})")
    assert_gives(np.abs(a), f"{x} | abs")
    mask, m = operand("bool[999] name=m")
    assert_gives(np.where(m, b, a), f"{x} | put({y},{mask})")


def _normalized(p):
    return lambda x: x / np.linalg.norm(x, p, axis=-1, keepdims=True)


# Each step, its counterpart in float64, and the most ulps by which the two may differ. That covers
# the errors of both sides. A p of 3 passes through a log and an exp, which magnify theirs.
@pytest.mark.parametrize(
    ("step", "theirs", "ulps"),
    [
        ("exp", np.exp, 2),
        ("abs | log", lambda x: np.log(np.abs(x)), 3),
        ("sigmoid", special.expit, 4),
        ("softplus", lambda x: np.logaddexp(0, x), 5),
        ("softmax", lambda x: special.softmax(x, axis=-1), 8),
        ("normalize(1)", _normalized(1), 8),
        ("normalize(2)", _normalized(2), 8),
        ("normalize(3)", _normalized(3), 12),
        ("normalize(inf)", _normalized(math.inf), 0),
    ],
)
@pytest.mark.parametrize("name", ["float32", "float64"])
def test_functions_are_close_to_numpys_and_scipys(name, step, theirs, ulps):
    # On this grid, softmax's v - m is exact. Otherwise its rounding costs up to |v - m| ulps.
    x, a = operand(f"float32[200,100] normal(0,8) | round({2**-16}) name=a")
    expected = theirs(a.astype(np.float64)).astype(name)
    np.testing.assert_array_max_ulp(make(f"{name}[200,100] {x} | {step}"), expected, ulps)


def assert_uniform(outcomes, possible):
    """Each row of `outcomes` is one of `possible` rows, which are all equally likely."""
    _, codes = np.unique(outcomes, return_inverse=True)
    codes = codes.reshape(outcomes.shape)
    _, counts = np.unique(
        codes @ (codes.max() + 1) ** np.arange(codes.shape[1]), return_counts=True
    )
    assert len(counts) == possible
    assert stats.chisquare(counts).pvalue > FALSE_ALARM


# The first three draw the bars, and the others the units.
@pytest.mark.parametrize(
    ("parts", "units", "least"), [(2, 40, 0), (4, 9, 2), (6, 5, 0), (7, 5, 1), (12, 3, 0)]
)
def test_every_partition_is_equally_likely(parts, units, least):
    rows = make(f"int32[30000,{parts}] partition({units + parts * least},min={least})")
    assert (rows >= least).all()
    assert (rows.sum(axis=1) == units + parts * least).all()
    assert_uniform(rows, math.comb(units + parts - 1, units))


def test_every_choice_of_distinct_integers_is_equally_likely():
    rows = make("int8[30000,3] distinct(-2,5,axis=1)")
    assert (rows.min(), rows.max()) == (-2, 4)
    assert (np.diff(np.sort(rows)) > 0).all()
    assert_uniform(rows, 7 * 6 * 5)


@pytest.mark.parametrize("size", [257, 1000, 2**40])
def test_distinct_integers_of_a_wide_range_are_uniform(size):
    rows = make(f"int64[20000,4] distinct(5,{5 + size},axis=1)") - 5
    assert (np.diff(np.sort(rows)) > 0).all()
    width = -(-size // 300)
    for column in rows.T:
        assert_uniform(column[:, None] // width, -(-size // width))
    assert independence_p_value(rows[:, 0], rows[:, 1]) > FALSE_ALARM


def usable_values(name, low, high):
    """Those of a dtype of up to 16 bits in [low, high) that are 0 or normal."""
    x = finite_values(DType(name))
    return x[(low <= x) & (x < high) & ((x == 0) | (np.abs(x) >= FORMATS[name].least_normal))]


@pytest.mark.parametrize("name", [name for name in SIGNED_FLOATS if DType(name).bits <= 16])
def test_distinct_floats_fill_any_share_of_an_interval(name):
    top = FORMATS[name].greatest
    for low, high in (-top, top), (0, 3), (-3.1, -1.2), (-1.5, 5):
        usable = usable_values(name, low, high)
        for n in {1, 2, len(usable) // 3 + 1, len(usable) - 1, len(usable)} - {0}:
            rows = make(f"{name}[3,{n}] distinct({low},{high},axis=1)").astype(np.float64)
            assert np.isin(rows, usable).all()
            assert not np.signbit(rows[rows == 0]).any()
            assert (np.diff(np.sort(rows)) > 0).all()
        with pytest.raises(ValueError, match="distinct"):
            make(f"{name}[{len(usable) + 1}] distinct({low},{high})")


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_distinct_wide_floats_fill_a_narrow_interval(name):
    tiny, ulp = FORMATS[name].least_normal, 2.0 ** -FORMATS[name].fraction_bits
    least = [tiny * (1 + i * ulp) for i in range(50)]
    for values in [1 - i * ulp / 2 for i in range(1, 9)] + [1, 1 + ulp], [0, *least]:
        low, high = min(values), math.nextafter(max(values), 2)
        actual = np.sort(make(f"{name}[{len(values)}] distinct({low},{high})"))
        assert_same(actual, np.sort(np.array(values, name)), name)
        with pytest.raises(ValueError, match="distinct"):
            make(f"{name}[{len(values) + 1}] distinct({low},{high})")


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-2, 2), (2, 4)])
@pytest.mark.parametrize("name", ["bfloat16", "float16", "float32", "float64"])
def test_distinct_floats_are_as_even_as_the_dtype_allows(name, low, high):
    """Gaps differ from an even spacing by less than the dtype's widest gap in the interval."""
    n, widest = 100, high / 2 * 2.0 ** -FORMATS[name].fraction_bits
    rows = make(f"{name}[4000,{n}] distinct({low},{high},axis=1)").astype(np.float64)
    assert np.abs(np.diff(np.sort(rows[:100])) - (high - low) / n).max() <= 1.01 * widest
    # Any one element is uniform, and says nothing of the next line's.
    assert_uniform(np.floor((rows[:, :1] - low) / (high - low) * 32), 32)
    assert independence_p_value(rows[::2, 0], rows[1::2, 0]) > FALSE_ALARM


def test_operands_are_independent_of_everything_around_them():
    n = 20000
    x = f"{{float32[{n}] uniform}}"
    samples = [
        *make(f"float32[2,{n}] concat({x}[None],{x}[None])"),
        *(make(f"float32[{n}] {x} {fields}") for fields in ("offset=1", "stream=1", "seed=1")),
        make(f"float32[{n}] uniform"),
        make(f"float32[{n}] {{float32[{n}] {x}}}"),
        make(f"float32[{n}] normal({x},0)"),
        make(f"float32[{n}] constant(0) | add({x})"),
        make(f"float32[{n}] constant(0) | add(0) | add({x})"),
    ]
    for first, second in itertools.combinations(samples, 2):
        assert independence_p_value(first, second) > FALSE_ALARM
    # An inherited offset would only shift the values, which no test of pairs would see.
    assert len(np.intersect1d(samples[0], samples[2])) < n / 100
