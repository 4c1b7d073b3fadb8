"""Tensor, in this process: specs, indexing, filling and pickling."""

import array
import hashlib
import mmap
import pickle
import random
import subprocess

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
    *("complex64", "complex128", "S5"),
]


def sha256(values):
    return hashlib.sha256(np.asarray(values).tobytes()).hexdigest()


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.filterwarnings("ignore:.*JAX keeps only the low 32 bits")
def test_every_golden_digest_holds(golden):
    for digest, recipe in golden:
        tensor = tw.Tensor.from_recipe(recipe)
        assert sha256(tensor) == digest, recipe
        assert tensor.digest() == digest, recipe
        assert pickle.loads(pickle.dumps(tensor)).digest() == digest, recipe


def test_the_first_words_are_philoxs_published_answer():
    words = tw.Tensor(4, "uint32", "bits")[:]
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_terabyte_tensor_is_only_a_spec():
    tensor = tw.Tensor((10**6, 10**6), "bfloat16", "normal(0,0.02)", seed=42, name="q")
    assert (tensor.shape, tensor.ndim, len(tensor)) == ((10**6, 10**6), 2, 10**6)
    assert (tensor.size, tensor.nbytes) == (10**12, 2 * 10**12)
    assert (tensor.seed, tensor.name, tensor.offset) == (42, "q", 0)
    assert tensor[10:20, ::1000].shape == (10, 1000)
    assert tensor.recipe in repr(tensor)
    assert len(pickle.dumps(tensor)) < 300


def test_the_command_makes_the_same_window(command_program, tmp_path):
    tensor = tw.Tensor((10**6, 10**6), "float64", "gamma(0.5)", seed=2**64 - 1, name='é "x"')
    flags = ["--recipe", tensor.recipe, "--slice=-2:,5:900:7", "-o", tmp_path / "t.npy"]
    subprocess.run([command_program, "gen", *flags], check=True)
    assert_same(tensor[-2:, 5:900:7], np.load(tmp_path / "t.npy"))


def random_index(rng, shape):
    def bound(size):
        return rng.choice([None, rng.randint(-size - 2, size + 2), 10**30, -(10**30)])

    def item(size):
        if rng.random() < 0.3:
            return rng.choice([int, np.int16])(rng.randint(-size - 1, size))
        step = rng.choice([None, 1, 2, 3, -1, -2, 10**30, -(10**30)])
        return slice(bound(size), bound(size), step)

    items = [item(size) for size in [*shape, 2][: rng.randint(0, len(shape) + 1)]]
    for extra in rng.choices([None, ...], k=rng.randint(0, 2)):
        items.insert(rng.randint(0, len(items)), extra)
    return items[0] if len(items) == 1 and rng.random() < 0.5 else tuple(items)


@pytest.mark.parametrize("dtype", DTYPES)
def test_indexing_agrees_with_numpy(dtype):
    rng = random.Random(dtype)
    for seed in range(30):
        shape = [rng.choice([0, 1, 2, 5, 9, 17]) for _ in range(rng.randint(0, 4))]
        tensor = tw.Tensor(shape, dtype, seed=seed)
        whole = np.asarray(tensor)
        assert whole.dtype == tensor.dtype == np.dtype(dtype)
        for _ in range(15):
            index = random_index(rng, shape)
            try:
                expected = whole[index]
            except IndexError:
                with pytest.raises(IndexError):
                    tensor[index]
            else:
                assert_same(tensor[index], expected)
                assert tensor.digest(index) == sha256(expected)


@pytest.mark.parametrize("index", [True, np.True_, np.array(True), 1.0, "a", 10**30])
def test_other_indices_are_refused(index):
    with pytest.raises(IndexError):
        tw.Tensor((3, 3))[index]


def test_index_errors_give_the_cores_words():
    with pytest.raises(IndexError, match=r"7.*axis 1"):
        tw.Tensor((3, 4))[0, 7]
    with pytest.raises(ValueError, match="step"):
        tw.Tensor((3, 4))[::0]


def test_numpy_and_python_protocols():
    tensor = tw.Tensor((3, 2), "int8", seed=1)
    whole = tensor[...]
    assert whole.flags.owndata and whole.flags.writeable
    assert_same(np.asarray(tensor, dtype=np.float64), whole.astype(np.float64))
    assert_same(np.stack(list(tensor)), whole)
    assert_same(tensor[np.array(1)], whole[1])
    with pytest.raises(TypeError):
        iter(tw.Tensor(()))
    with pytest.raises(ValueError, match="truth value"):
        bool(tensor)


@pytest.mark.parametrize(
    ("arguments", "recipe"),
    [
        ({"shape": 5}, "float32[5]"),
        ({"shape": np.int64(5), "dtype": float}, "float64[5]"),
        ({"shape": np.array([2, 3]), "dtype": np.uint8}, "uint8[2,3]"),
        ({"shape": "2x3", "dtype": "U8"}, "uint8[2,3]"),
        ({"shape": [1e3], "dtype": np.dtype("S7")}, "S7[1000]"),
        ({"shape": (), "dtype": np.dtype("bfloat16")}, "bfloat16[]"),
        ({"shape": 1, "seed": np.uint64(2**64 - 1)}, "float32[1] seed=18446744073709551615"),
        ({"shape": 1, "seed": "0x10", "stream": 3}, "float32[1] seed=16 stream=3"),
        ({"shape": 1, "name": "a b", "offset": 9}, 'float32[1] name="a b" offset=9'),
        ({"shape": 1, "engine": "threefry2x32"}, "float32[1] engine=threefry2x32"),
        (
            {"shape": 1, "dist": "uniform", "profile": "tensorflow(seed2=7)"},
            "float32[1] uniform profile=tensorflow(seed2=7)",
        ),
        ({"shape": 1, "dist": tw.Distribution("normal", 0, 0.1)}, "float32[1] normal(0,0.1)"),
        ({"shape": 1, "dist": tw.Distribution("bernoulli")}, "float32[1] bernoulli"),
        (
            {"shape": 1, "dist": tw.Distribution("normal", mean=None, stddev=np.float32(0.1))},
            "float32[1] normal(0,0.10000000149011612)",
        ),
        (
            {"shape": 1, "dist": tw.Distribution("truncated_normal", low=1, high=np.inf)},
            "float32[1] truncated_normal(0,1,1,inf)",
        ),
        (
            {"shape": 1, "dtype": "u64", "dist": tw.Distribution("uniform", 2**53 + 1, 2.0**63)},
            "uint64[1] uniform(9007199254740993,9223372036854775808)",
        ),
        (
            {"shape": 4, "dtype": int, "dist": tw.Distribution("permutation", inverse=True)},
            "int64[4] permutation(inverse=true)",
        ),
    ],
)
def test_ordinary_spellings_mean_the_recipe(arguments, recipe):
    tensor = tw.Tensor(**arguments)
    assert tensor.recipe == tw.Tensor.from_recipe(recipe).recipe
    assert {tensor} == {tw.Tensor.from_recipe(tensor.recipe)}
    assert tensor != tw.Tensor.from_recipe(recipe, seed=99)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"shape": (2, -3)}, "shape"),
        ({"shape": (2**32, 2**32, 2)}, "shape"),
        ({"shape": (1,) * 33}, "shape"),
        ({"shape": (1.5,)}, "shape"),
        ({"shape": None}, "shape"),
        ({"shape": "float32[2,3] normal"}, "from_recipe"),
        ({"name": b"q"}, "name"),
        ({"dtype": "float33"}, "float33"),
        ({"dtype": object}, "dtype"),
        ({"dtype": np.dtype(">f4")}, "dtype"),
        ({"seed": -1}, "seed"),
        ({"seed": 2**64}, "seed"),
        ({"seed": 0.5}, "seed"),
        ({"seed": None}, "seed"),
        ({"name": "a", "stream": 1}, "stream"),
        ({"name": "\ud800"}, "surrogate"),
        ({"version": 2}, "version"),
        ({"engine": "pcg"}, "pcg"),
        ({"profile": "keras"}, "keras"),
        ({"threads": -1}, "threads"),
        ({"dist": "normal(0,-1)"}, "stddev"),
        ({"dist": "uniform(0,300)", "dtype": "uint8"}, "300"),
        ({"dist": tw.Distribution("normal", sigma=1)}, "sigma"),
        ({"dist": tw.Distribution("normal", stddev=[1, np.nan, 1])}, r"stddev\[1\]"),
        ({"dist": tw.Distribution("normal", mean=np.zeros(4))}, "mean"),
        ({"dist": ("normal", 0, 1)}, "dist is of type tuple"),
        ({"dist": np.random.normal}, "dist is of type"),
        ({"shape": 2, "dtype": 3}, "shape as one argument"),
        ({"shape": tw.Tensor((10**6, 10**6))}, "shape has 1000000000000 values"),
        ({"shape": range(10**12)}, "rather than data"),
    ],
)
def test_a_bad_spec_is_a_value_error_that_names_the_field(arguments, words):
    with pytest.raises(ValueError, match=words):
        tw.Tensor(**{"shape": (2, 3), **arguments})


@pytest.mark.parametrize("value", [[1j], ["a"], [[1], [1, 2]], [object()]])
def test_a_parameter_that_is_not_real_is_refused(value):
    with pytest.raises(ValueError, match="mean"):
        tw.Distribution("normal", mean=value)


def test_array_parameters_broadcast():
    mean = np.arange(12).reshape(4, 3).T[:, None, ::-1]
    tensor = tw.Tensor((3, 2, 4), "float32", tw.Distribution("normal", mean, 0))
    assert_same(tensor[...], np.broadcast_to(mean, (3, 2, 4)).astype(np.float32))

    same_everywhere = tw.Distribution("poisson", np.full(7, 2.5, "bfloat16"))
    assert sha256(tw.Tensor((5, 7), int, same_everywhere)) == sha256(
        tw.Tensor((5, 7), int, "poisson(2.5)")
    )


def test_a_large_parameter_is_copied_and_pickles_exactly(tmp_path):
    rates = np.random.default_rng(0).gamma(2, size=10_000)
    np.save(tmp_path / "rates.npy", rates)
    tensor = tw.Tensor((3, 10_000), "float64", tw.Distribution("beta", rates, rates))
    expected = tensor[...]
    rates[:] = 1

    pickled = pickle.dumps(tensor)
    assert len(pickled) < 2.1 * rates.nbytes
    assert len(repr(tensor)) < 400
    from_file = tw.Tensor(
        tensor.shape, "float64", f"beta(@{tmp_path}/rates.npy,@{tmp_path}/rates.npy)"
    )
    for same in (tensor, pickle.loads(pickled), tw.Tensor.from_recipe(tensor.recipe), from_file):
        assert same == tensor
        assert_same(same[...], expected)


def test_the_next_counter_continues_the_stream():
    first = tw.Tensor(8, seed=5, offset=2**64 - 1)
    assert first.next_counter == tw.Counter(stream=1, offset=1)
    second = tw.Tensor(8, seed=5, **first.next_counter._asdict())
    assert_same(second[:], tw.Tensor(16, seed=5, offset=2**64 - 1)[8:])


def test_a_profile_gives_its_frameworks_values():
    tensor = tw.Tensor((4, 5), "float64", "uniform", seed=42, profile="numpy-legacy")
    assert_same(tensor[1:], np.random.RandomState(42).random_sample((4, 5))[1:])


def test_threads_never_change_the_bytes():
    tensors = [tw.Tensor(3_000_001, "f32", "normal", threads=n) for n in (None, 1, 5)]
    assert len({sha256(tensor) for tensor in tensors} | {tensors[2].digest()}) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.empty((4, 6), np.float32),
        lambda: np.empty(24, np.float32),
        lambda: np.empty((4, 6), np.float32, order="F"),
        lambda: np.empty(48, np.float32)[::2],
        lambda: np.frombuffer(bytearray(97), np.float32, offset=1),
        lambda: bytearray(96),
        lambda: memoryview(bytearray(100))[3:99],
        lambda: mmap.mmap(-1, 96),
        lambda: array.array("f", [0] * 24),
    ],
)
def test_fill_writes_any_buffer(make):
    tensor, out = tw.Tensor((9, 6), seed=3), make()
    assert tensor.fill(out, np.s_[1::2]) is out
    assert bytes(out) == tensor[1::2].tobytes()


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_fill_takes_every_dtype(dtype, shape):
    tensor = tw.Tensor(shape, dtype)
    assert_same(tensor.fill(np.zeros(shape, dtype)), tensor[...])
    assert tensor.fill(bytearray(tensor.nbytes)) == tensor[...].tobytes()


def test_fill_touches_nothing_but_its_view():
    canvas = np.zeros((4, 6), np.uint8)
    tw.Tensor((4, 2), "uint8", "constant(7)").fill(canvas[:, 2:4])
    assert canvas.tolist() == [[0, 0, 7, 7, 0, 0]] * 4


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.zeros((2, 3), np.float64), "dtype float64"),
        (np.zeros((2, 3), ">f4"), "dtype >f4"),
        (np.zeros(24, np.uint8), "dtype uint8"),
        (array.array("i", [0] * 6), "dtype int32"),
        (np.zeros((3, 2), np.float32), "shape"),
        (bytearray(25), "25 bytes"),
        (bytes(24), "read-only"),
        (np.broadcast_to(np.float32(0), (2, 3)), "read-only"),
        ([0] * 6, "list"),
    ],
)
def test_fill_refuses_a_buffer_that_does_not_match(out, words):
    with pytest.raises(ValueError, match=words):
        tw.Tensor((2, 3)).fill(out)
    assert not any(bytes(out))


@pytest.mark.parametrize("shape", [(10**6, 10**6), (2**31, 2**31)])
def test_more_than_memory_holds_is_a_memory_error(shape):
    with pytest.raises(MemoryError):
        np.asarray(tw.Tensor(shape, "float64"))


@pytest.mark.parametrize("dtype", [*DTYPES, ">i4", "M8[s]", "i2,f8", "U3"])
def test_shuffle_and_unshuffle(dtype):
    size = np.dtype(dtype).itemsize
    rows = tw.Tensor((3, 300, size), "uint8", "bernoulli")[...].view(dtype)[..., 0].T
    shuffled, indices = tw.shuffle(rows, seed=7, name="epoch 1")
    assert_same(indices, tw.Tensor(300, "int64", "permutation", seed=7, name="epoch 1")[:])
    assert_same(shuffled, rows[indices])
    assert_same(tw.unshuffle(shuffled, indices.tolist()), rows)


def test_shuffle_takes_empty_arrays_and_lists():
    assert tw.shuffle(np.zeros((0, 2)))[0].shape == (0, 2)
    assert sorted(tw.shuffle(np.zeros((3, 0)))[1]) == [0, 1, 2]
    assert tw.unshuffle([], []).shape == (0,)
    assert tw.unshuffle([10, 20, 30], np.array([2, 0, 1], np.uint8)).tolist() == [20, 30, 10]


@pytest.mark.parametrize(
    "indices", [[0, 1, 1], [0, 1, 3], [0, 1, -1], [0, 1], [0.0, 1.0, 2.0], [[0, 1, 2]]]
)
def test_unshuffle_refuses_what_is_not_a_permutation(indices):
    with pytest.raises(ValueError, match="indices"):
        tw.unshuffle(np.zeros(3), indices)


@pytest.mark.parametrize("rows", [np.float32(1), np.array([None, None])])
def test_shuffle_refuses_scalars_and_objects(rows):
    with pytest.raises(ValueError):
        tw.shuffle(rows)


def test_shuffle_moves_a_mask_with_its_rows():
    rows = np.ma.masked_less(np.arange(20).reshape(10, 2), 7)
    rows.fill_value = -1
    shuffled, indices = tw.shuffle(rows, seed=7)
    assert_same(shuffled.filled(), rows.filled()[indices])
    assert_same(tw.unshuffle(shuffled, indices).filled(), rows.filled())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_shuffle_takes_masked_arrays_of_small_floats(dtype):
    values, mask = tw.Tensor(5, dtype)[...], np.arange(5) < 2
    shuffled, indices = tw.shuffle(np.ma.array(values, mask=mask), seed=7)
    assert_same(shuffled.data, values[indices])
    assert_same(shuffled.mask, mask[indices])


@pytest.mark.parametrize("strides", [(0, 4), (12, 0), (4, 4)])
def test_fill_refuses_elements_that_share_memory(strides):
    memory = np.zeros(6, np.float32)
    with pytest.raises(ValueError, match="share memory"):
        tw.Tensor((2, 3)).fill(np.lib.stride_tricks.as_strided(memory, (2, 3), strides))
    assert not memory.any()


def test_fill_takes_reversed_and_new_axes():
    tensor = tw.Tensor((2, 1, 3))
    assert_same(tensor.fill(np.empty((3, 4), np.float32).T[::-2, None]), tensor[...])


def test_a_tensorflow_dtype_is_known_by_its_numpy_type():
    class DType:
        as_numpy_dtype = np.float16

    assert tw.Tensor(3, DType()) == tw.Tensor(3, "float16")
