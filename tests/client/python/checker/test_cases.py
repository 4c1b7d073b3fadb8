"""What a check tries: sizes, values and layouts."""

import json

import numpy as np
import pytest

import tensorwell as tw
from tensorwell.testing import check


def seen(inputs, **keywords):
    """The arguments of each call of the kernel."""
    calls = []

    def kernel(*arrays):
        calls.append(arrays)
        return np.ones(1)

    report = check(kernel, lambda *arrays: np.ones(1), inputs, **keywords)
    assert report.cases == len(calls)
    return calls


def test_sizes_are_the_ends_powers_of_two_their_neighbours_and_primes():
    calls = seen({"x": "float32[M,N]"}, dims={"M": range(1, 65), "N": range(3, 3001)})
    shapes = [x.shape for (x,) in calls]
    assert len(shapes) == 100 and shapes[0] == (1, 3) and shapes[-1] == (64, 3000)
    widths = {width for _, width in shapes}
    assert widths >= {2**power + step for power in range(2, 12) for step in (-1, 0, 1)}
    assert widths >= {3, 3000, 13, 97, 769, 768} and max(widths) == 3000
    sizes = [x.size for (x,) in calls]
    assert sizes == sorted(sizes)


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        (7, {7}),
        (np.int64(7), {7}),
        ("2*K", {6}),
        ([9, 2, 9], {2, 9}),
        ((1, "K"), {1, 3}),
        (np.array([4, 5]), {4, 5}),
        (range(64, 0, -16), {16, 32, 48, 64}),
        (range(3), {0, 1, 2}),
    ],
)
def test_a_dim_takes_ordinary_spellings(given, sizes):
    calls = seen({"x": "int8[N]"}, dims={"N": given, "K": 3})
    assert {x.size for (x,) in calls} == sizes


def test_sizes_that_the_plan_refuses_are_skipped():
    inputs = {"x": "float32[N/32]", "picks": "int32[K] distinct(0,N)"}
    calls = seen(inputs, dims={"N": range(1, 1000), "K": range(1, 200)})
    assert len(calls) == 100 and all(len(picks) <= 32 * len(x) for x, picks in calls)


@pytest.mark.parametrize("group", [10, 80, 333])
def test_multiples_are_found_where_the_plan_refuses_every_edge(group):
    sizes = {x.size for (x,) in seen({"x": f"int8[K/{group}]"}, dims={"K": range(1, 4097)})}
    assert sizes >= {1, 2, 3, 4096 // group} and len(sizes) > 8


def test_cases_with_a_bad_element_are_skipped():
    calls = seen({"stddev": "float32[2]", "x": "float32[2] normal(0,$stddev)"})
    assert 0 < len(calls) < 100 and all((stddev >= 0).all() for stddev, _ in calls)


def test_large_dims_reach_their_ends_without_multiplying():
    dims = dict.fromkeys("ABC", range(1, 2001))
    shapes = np.array([x.shape for (x,) in seen({"x": "bool[A,B,C]"}, dims=dims, cases=30)])
    assert shapes.max(0).tolist() == [2000] * 3 and shapes.prod(1).max() <= 2**21


def test_large_cases_are_fewer_unless_a_count_is_given():
    def count(**keywords):
        return check(np.max, np.max, {"x": "int8[2000000]"}, layouts="offset", **keywords).cases

    assert (count(), count(cases=23)) == (20, 23)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
@pytest.mark.parametrize("wrap", [dict, tw.Plan])
def test_a_float_with_no_distribution_gets_every_regime(dtype, wrap):
    draws = [x.astype(float) for (x,) in seen(wrap({"x": f"{dtype}[500]"}))]
    assert all(np.isfinite(x).all() for x in draws)
    regimes = {
        "ordinary": lambda x: abs(x.mean()) < 0.2 and 0.8 < x.std() < 1.2 and x.all(),
        "large": lambda x: x.std() > 200,
        "tiny": lambda x: 0 < x.std() < 1e-4,
        "negative": lambda x: x.min() > -5 and x.max() < 0,
        "far": lambda x: x.mean() > 50 * x.std() > 0,
        "far below": lambda x: x.max() < -150,
        "ties": lambda x: 5 < len(set(x)) < 20 and (x == 0).sum() > 50,
    }
    assert [name for name, holds in regimes.items() if not any(map(holds, draws))] == []


def test_a_named_distribution_is_kept_even_if_it_is_the_default():
    for (x,) in seen(tw.Plan({"x": "float32[500] uniform(-0.5,0.5)"})):
        assert -0.5 <= x.min() < -0.4 and 0.4 < x.max() < 0.5


def test_steps_follow_a_regime():
    draws = [x for (x,) in seen({"x": "float32[9,9] | sprinkle(nan=0.5) | tril"})]
    assert all(np.isnan(x).any() and not np.triu(x, 1).any() for x in draws)
    assert max(np.nanmax(x) for x in draws) > 1000


def test_operands_agree_with_their_users_and_are_not_passed():
    inputs = {"_w": "float32[N]", "twice": "float32[N] $_w | mul(2)", "w": "float32[N] $_w"}
    calls = seen(inputs, dims={"N": range(1, 9)})
    assert all(np.array_equal(twice, 2 * w) for twice, w in calls)
    assert max(w.max() for _, w in calls) > 100


def test_a_seed_in_a_recipe_and_a_tensor_are_kept():
    tensor = tw.Tensor(4, "float32")
    calls = seen({"a": "int32[4] seed=0 name=a", "b": tensor, "c": "int64[4] bits"})
    assert {tuple(a) for a, _, _ in calls} == {tuple(tw.Tensor(4, "int32", name="a")[:])}
    assert {tuple(b) for _, b, _ in calls} == {tuple(tensor[:])}
    assert len({tuple(c) for _, _, c in calls}) == len(calls)


def test_a_plan_in_any_form_gives_the_same_cases(tmp_path):
    plan = {"dims": {"N": 2, "P": "N+1"}, "tensors": {"x": "float32[P]"}}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    forms = [plan, json.dumps(plan), tmp_path / "plan.json", tw.Plan.load(plan)]
    first, *others = ([x.tolist() for (x,) in seen(form, dims={"N": [4, 6]})] for form in forms)
    assert {len(x) for x in first} == {5, 7} and others == [first] * 3


def test_the_seed_decides_the_cases():
    def values(inputs, **keywords):
        return [x.tolist() for (x,) in seen(inputs, cases=5, **keywords)]

    inputs = {"x": "float32[3]"}
    assert values(inputs) == values(inputs, seed=0) != values(inputs, seed=2**64 - 1)
    assert values(tw.Plan(inputs, seed=1)) != values(tw.Plan(inputs, seed=2))


def layout_of(x):
    strides = tuple(stride // x.itemsize for stride in x.strides)
    if strides == (35, 7, 1):
        return "offset" if x.ctypes.data % 16 else "contiguous"
    if strides == (35, 1, 5):
        return "transposed"
    assert strides[1] > 7 * strides[2] and x.ctypes.data % 256 == 0
    return "padded" if strides[2] == 1 and strides[0] == 5 * strides[1] else "strided"


ALL_LAYOUTS = {"contiguous", "offset", "padded", "transposed", "strided"}


@pytest.mark.parametrize(
    ("layouts", "of_x", "of_y"),
    [
        (None, ALL_LAYOUTS, ALL_LAYOUTS),
        ("padded", {"padded"}, {"padded"}),
        (["strided", "offset"], {"strided", "offset"}, {"strided", "offset"}),
        ({"x": "transposed"}, {"transposed"}, ALL_LAYOUTS),
        ({"x": ("contiguous",), "y": {"offset", "padded"}}, {"contiguous"}, {"offset", "padded"}),
    ],
)
def test_layouts_hold_the_same_values(layouts, of_x, of_y):
    calls = seen({"x": "float16[3,5,7]", "y": "float64[3,5,7] $x"}, layouts=layouts)
    assert all(np.array_equal(x, y) for x, y in calls)
    assert {layout_of(x) for x, _ in calls} == of_x and {layout_of(y) for _, y in calls} == of_y


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "int4",
        "uint4_x2",
        "uint8",
        "int64",
        "uint64",
        "S3",
        "S8",
        "complex64",
        "complex128",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e8m0fnu",
        "float6_e2m3fn",
        "float4_e2m1fn",
        "float4_e2m1fn_x2",
    ],
)
@pytest.mark.parametrize("shape", ["[]", "[N,3]"])
def test_every_dtype_can_be_checked(dtype, shape, failure_of):
    def copy(x, y):
        y[...] = x

    recipe = dtype + shape
    keywords = {"dims": {"N": range(4)}, "outputs": {"y": recipe}}
    assert check(copy, lambda x: x, {"x": recipe}, **keywords, cases=30).cases == 30
    assert "never written" in str(
        failure_of(lambda x, y: 0, lambda x: x, {"x": recipe}, **keywords)
    )
