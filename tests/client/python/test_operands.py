"""Tensors and arrays as the parameters of distributions and steps."""

import pickle

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

POSITIVE = tw.Tensor(6, "float32", "uniform(0.1,0.9)", seed=5)
WHOLE = tw.Tensor((5, 1), "int32", "uniform(1,100)", name="whole", offset=3)
# Element 700,000 of the operand is negative.
BAD = "float32[1000000] normal(0,{float32[1000000] iota | add(-700000) | abs | add(-1)})"
BAD_ELEMENT = r"stddev\[700000\] is -1"
LONG_ROW = "float32[1000000000000] normal | sort"


def lazy_and_read(name, /, *values, shape=(5, 6), dtype="float32", **fields):
    """The tensor with these parameters, and with NumPy's copies in place of its Tensors."""
    arrays = [np.asarray(value) if isinstance(value, tw.Tensor) else value for value in values]
    return [
        tw.Tensor(shape, dtype, tw.Distribution(name, *given), seed=9, **fields)
        for given in (values, arrays)
    ]


@pytest.mark.parametrize(
    ("dtype", "name", "values"),
    [
        ("bfloat16", "normal", (WHOLE, POSITIVE)),
        ("float64", "gamma", (POSITIVE, POSITIVE)),
        ("int64", "uniform", (0, WHOLE)),
        ("int32", "categorical", (POSITIVE,)),
        ("float32", "choice", (POSITIVE, np.arange(6))),
        ("float32", "constant", (tw.Tensor(6, "float32", "uniform", profile="torch", seed=-1),)),
        ("float32", "poisson", (tw.Tensor(6, "uint8", "bits", engine="mt19937"),)),
        ("float32", "normal", (0, tw.Tensor((), "float32", "uniform(1,2)"))),
    ],
)
def test_a_tensor_is_an_operand_with_its_arrays_bytes(dtype, name, values):
    lazy, read = lazy_and_read(name, *values, dtype=dtype, name="outer")
    assert "{" in lazy.recipe and "{" not in read.recipe
    assert lazy.digest() == read.digest()
    assert lazy.next_counter == read.next_counter
    assert tw.Tensor.from_recipe(lazy.recipe) == lazy


@pytest.mark.parametrize(
    ("name", "values", "fields"),
    [
        ("categorical", (POSITIVE,), {"profile": "torch", "dtype": "int64"}),
        ("normal", (tw.Tensor((), "float32", "uniform"), 1), {"profile": "torch"}),
        ("normal", (tw.Tensor(6, "int4_x2"),), {}),
        ("exponential", (tw.Tensor((), "float32", "uniform(1,2)"),), {}),
        ("uniform", (0, tw.Tensor((), "int64", f"constant({2**60 + 1})")), {"dtype": "int64"}),
        ("transpose", (np.ones((6, 5)), tw.Tensor(2, "int8", "constant([1,0])")), {}),
    ],
)
def test_a_tensor_is_read_where_no_operand_can_stand(name, values, fields):
    lazy, read = lazy_and_read(name, *values, **fields)
    assert lazy == read


def test_one_distribution_serves_with_and_without_a_profile():
    dist = tw.Distribution("normal", tw.Tensor((), "float32", "constant(2)"))
    assert tw.Cursor(profile="torch").draw(3, dist=dist) == tw.Tensor(
        3, dist="normal(2)", profile="torch"
    )
    assert "{" in tw.Cursor().draw(3, dist=dist).recipe


@pytest.mark.parametrize(("twice", "steps"), [(False, " | ".join(["abs"] * 9)), (True, "abs")])
def test_a_tensor_past_the_operand_limits_is_read(twice, steps):
    lazy = read = tw.Tensor(4, dist="uniform(1,2)")
    for seed in range(13):
        lazy, read = (
            tw.Tensor(
                4, dist=tw.Distribution("normal", given, given if twice else 1) | steps, seed=seed
            )
            for given in (lazy, np.asarray(read))
        )
        lazy.quantized("int8")  # It adds a step, for which there is room.
    assert "{" in lazy.recipe and lazy.digest() == read.digest()


def test_an_operand_that_must_be_read_and_cannot_be_says_why():
    vast = tw.Distribution("normal", tw.Tensor(10**15))
    with pytest.raises(MemoryError, match="profile"):
        tw.Tensor(10**15, dist=vast, profile="torch")
    with pytest.raises(ValueError, match="does not broadcast"):
        tw.Tensor(3, dist=vast)


def test_nvfp4s_default_scale_is_that_of_the_array():
    scale = tw.Tensor(32, "float32", "lognormal")
    lazy, read = (t.quantized("nvfp4") for t in lazy_and_read("normal", 0, scale, shape=(4, 32)))
    assert lazy.tensor_scale == read.tensor_scale != 1
    assert lazy.packed.digest() == read.packed.digest()


def test_both_tensors_may_be_vast_and_an_operands_server_is_not_asked(reserve_address):
    mean = tw.Tensor((10**6, 10**6), "float32", "normal", seed=1)
    remote = tw.Tensor.from_recipe(mean.recipe, server=reserve_address())
    outer = tw.Tensor(mean.shape, dist=tw.Distribution("normal", remote, 0))
    window = np.s_[-2:, ::99_999]
    assert np.array_equal(outer[window], mean[window])


@pytest.mark.parametrize("given", [lambda tensor: tensor, np.asarray], ids=["tensor", "array"])
def test_heads_and_steps_take_tensors_and_arrays(given):
    x = tw.Tensor((3, 4), "int32", "uniform(0,100)", seed=1)
    picks = tw.Tensor(5, "int64", "uniform(0,4)", seed=2)
    mask = tw.Tensor(4, "bool", "constant([1,0,0,1])")
    lengths = tw.Tensor(3, "int32", "constant([2,0,4])")
    a = x[...]

    def made(shape, dist):
        return tw.Tensor(shape, "int32", dist)[...].tolist()

    take = tw.Distribution("take", given(x), given(picks), axis=1)
    assert made((3, 5), take) == a[:, picks[:]].tolist()
    concat = tw.Distribution("concat", given(x), np.zeros((0, 4)), given(x), [[1, 2, 3, 4]])
    assert made((7, 4), concat) == [*a.tolist(), *a.tolist(), [1, 2, 3, 4]]
    source = tw.Distribution("cast", given(x))
    steps = tw.Step("add", given(x)) | "mul(2)" | tw.Step("put", -1, where=given(mask))
    assert made((3, 4), source | steps) == np.where(mask[:], -1, 4 * a).tolist()
    assert made((3, 4), source) == a.tolist()  # Adding steps has left it as it was.
    padded = tw.Tensor((3, 4), "int32", "constant(7)" | tw.Step("pad", lengths=given(lengths)))
    assert padded[...].tolist() == [[7, 7, 0, 0], [0] * 4, [7] * 4]
    assert padded.lengths()[:].tolist() == [2, 0, 4]


def test_a_step_alone_follows_the_default_range():
    assert tw.Tensor(3, dist=tw.Step("add", 1)) == tw.Tensor(3, dist="| add(1)")
    with pytest.raises(TypeError):
        3 | tw.Step("abs")


def test_a_tensor_alone_is_converted_and_broadcast():
    assert np.array_equal(
        tw.Tensor((2, 6), "float16", POSITIVE)[...], np.tile(POSITIVE[:].astype("float16"), (2, 1))
    )
    text = tw.Tensor(2, "S4")
    assert tw.Cursor().draw(2, "S4", text)[:].tolist() == text[:].tolist()


def test_large_arrays_in_steps_and_operands_stay_short_and_pickle_exactly():
    rng = np.random.default_rng(0)
    inner, outer = rng.normal(size=(2, 10_000))

    def make(inner):
        operand = tw.Tensor(10_000, "float64", "normal" | tw.Step("mul", inner))
        return tw.Distribution("concat", operand, np.zeros(0)) | tw.Step("clip", outer, operand)

    tensor = tw.Tensor(10_000, "float64", make(inner))
    pickled = pickle.dumps(tensor)
    assert len(pickled) < 2.1 * inner.nbytes and len(repr(tensor)) < 600
    from_dist = tw.Tensor(10_000, "float64", pickle.loads(pickle.dumps(make(inner))))
    for same in (pickle.loads(pickled), from_dist, tw.Tensor.from_recipe(tensor.recipe)):
        assert same == tensor and hash(same) == hash(tensor)
        assert same.digest() == tensor.digest()
    assert tw.Tensor(10_000, "float64", make(inner + 1)) != tensor


def test_an_empty_array_of_any_shape_pickles():
    tensor = tw.Tensor((1, 2), dist=tw.Distribution("concat", np.zeros((0, 2)), [[1, 2]]))
    assert pickle.loads(pickle.dumps(tensor))[...].tolist() == [[1, 2]]


def test_a_cursors_draws_have_operands_of_their_own():
    def draws(seed):
        cursor = tw.Cursor(seed, "test")
        return [cursor.draw(8, "float32", "{float32[8] normal} | sort") for _ in range(2)]

    digests = [tensor.digest() for seed in (0, 1) for tensor in draws(seed)]
    assert len(set(digests)) == 4
    assert [tw.Tensor.from_recipe(tensor.recipe).digest() for tensor in draws(0)] == digests[:2]


READS = {
    "index": lambda tensor, _: tensor[699_999:700_001],
    "picks": lambda tensor, _: tensor[[3, 700_000]],
    "whole": lambda tensor, _: np.asarray(tensor),
    "fill": lambda tensor, _: tensor.fill(np.empty(2 * tensor.size, "float32")[::2]),
    "digest": lambda tensor, _: tensor.digest(),
    "plan": lambda tensor, _: tw.Plan({"x": tensor}).read(),
    "npz": lambda tensor, folder: tw.Plan({"x": tensor}).save(folder / "x.npz"),
    "safetensors": lambda tensor, folder: tw.Plan({"x": tensor}).save(folder / "x.safetensors"),
    "dataset": lambda tensor, folder: tw.write_dataset(tw.Plan({"x": tensor}), folder),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("how", READS)
def test_a_bad_element_fails_each_read_that_needs_it(how, threads, tmp_path):
    tensor = tw.Tensor.from_recipe(BAD, threads=threads)
    for _ in range(2):
        with pytest.raises(ValueError, match=BAD_ELEMENT):
            READS[how](tensor, tmp_path)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"tensorwell-plan.json"}
    assert np.isfinite(tensor[699_990:700_000]).all()


@pytest.mark.parametrize("how", ["index", "digest", "npz", "safetensors", "dataset"])
def test_a_row_that_cannot_be_held_is_a_memory_error(how, tmp_path):
    tensor = tw.Tensor(10**6, dist=f"{{{LONG_ROW}}}[:1000000]")
    with pytest.raises(MemoryError, match="row"):
        READS[how](tensor, tmp_path)


def test_a_window_that_needs_no_such_row_is_read():
    parts = tw.Distribution("concat", [1, 2], tw.Tensor.from_recipe(LONG_ROW))
    assert tw.Tensor(10**12 + 2, dist=parts)[:2].tolist() == [1, 2]
