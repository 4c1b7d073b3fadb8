"""Files as NumPy and the safetensors library write and read them, and `tensorwell shuffle`."""

import io
import os

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

NUMPY_DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "float32", "float64", "complex64", "complex128", "S7"),
]


@pytest.fixture
def tw(cli, monkeypatch):
    """Runs a line of arguments in a new folder, checks its exit status and returns its output."""
    monkeypatch.chdir(cli.folder)

    def run(line, *more, status=0):
        result = cli(*line.split(), *more, status=status, text=False)
        return result.stdout if status == 0 else (result.stdout + result.stderr).decode()

    return run


def save(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)


def random_array(dtype, shape):
    dtype = np.dtype(dtype)
    data = np.random.default_rng(0).bytes(dtype.itemsize * int(np.prod(shape)))
    return np.frombuffer(data, dtype).reshape(shape)


def permutation(tw, count, key):
    return np.frombuffer(tw("gen -o - --recipe", f"int64[{count}] permutation {key}"), "<i8")


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_npy_output_is_byte_for_byte_what_numpy_saves(tw, tmp_path, dtype):
    shape = [(), (3,), (0, 2), (1234, 1), (1,) * 32][NUMPY_DTYPES.index(dtype) % 5]
    flags = f"--dtype {dtype} --shape [{','.join(map(str, shape))}]"
    tw(f"gen {flags} -o ours.npy")
    np.save("theirs.npy", np.frombuffer(tw(f"gen {flags} -o -"), dtype).reshape(shape))
    assert (tmp_path / "ours.npy").read_bytes() == (tmp_path / "theirs.npy").read_bytes()


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES[:-2], "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_safetensors_agrees_with_the_library_both_ways(tw, tmp_path, dtype):
    flags = f"--dtype {dtype} --shape 3,2 --name w"
    tw(f"gen {flags} -o ours.safetensors")
    array = np.frombuffer(tw(f"gen {flags} -o -"), getattr(ml_dtypes, dtype, dtype)).reshape(3, 2)
    theirs = safetensors.numpy.save({"a": np.ones(5), "w": array, "z": np.ones(1, "u1")})
    ours = safetensors.deserialize((tmp_path / "ours.safetensors").read_bytes())
    assert ours == [entry for entry in safetensors.deserialize(theirs) if entry[0] == "w"]
    (tmp_path / "theirs.safetensors").write_bytes(theirs)
    tw(f"verify theirs.safetensors {flags}")


@pytest.mark.parametrize("dtype", ["int16", "float32", "uint64", "complex128", "S3"])
@pytest.mark.parametrize(
    ("version", "order", "byte_order"), [(1, "F", ">"), (2, "C", ">"), (3, "F", "<")]
)
def test_verify_reads_every_layout(tw, dtype, version, order, byte_order):
    flags = f"--dtype {dtype} --shape 5,4,3"
    array = np.frombuffer(tw(f"gen {flags} -o -"), dtype).reshape(5, 4, 3)
    array = array.astype(array.dtype.newbyteorder(byte_order), order=order)
    save("a.npy", array, (version, 0))
    tw(f"verify a.npy {flags}")
    array[1, 3, 2] = array[4, 0, 0] = 101
    save("a.npy", array, (version, 0))
    assert "element [1,3,2]" in tw(f"verify a.npy {flags}", status=1)


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "<f2", ">i2", "u1", "?"])
def test_a_parameter_may_have_any_real_dtype_and_layout(tw, dtype):
    means = np.arange(6).reshape(2, 3).astype(dtype, order="F")
    np.save("mean.npy", means)
    tw("gen --dtype f64 --shape 2,3 --dist normal(@mean.npy,0) -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), means)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("<f4", (1000,)),
        (">c16", (7, 3, 2)),
        ("u1", (5, 3, 500_001)),  # Rows that stream, and straddle the buffer.
        ("<i2", (0, 3)),
        ("<i2", (4, 0)),
        (">U5", (6, 2)),
        ("<M8[ns]", (6, 2)),
        (ml_dtypes.bfloat16, (300, 2)),
        (np.dtype([("é", "u1"), ("b", ">f8", (2, 3)), ("c", [("d", "S3")])], align=True), (9, 2)),
        ([("名前", "<i4"), ("it's", "<f2")], (9, 2)),  # Needs version 3.
        ([(f"field_{i}", "u1") for i in range(4000)], (3, 2)),  # Needs version 2.
    ],
    ids=lambda value: str(value)[:20],
)
def test_shuffle_takes_rows_as_numpy_would_and_the_inverse_restores_them(tw, dtype, shape, order):
    def load(path):
        array = np.load(path, max_header_size=10**6)
        names = array.dtype.names  # NumPy's copies do not keep the padding between fields.
        data = [array[name].tobytes() for name in names] if names else array.tobytes()
        return array.dtype, array.shape, data

    array = random_array(dtype, shape).copy(order)
    np.save("in.npy", array)
    tw("shuffle in.npy -o mixed.npy --seed 7 --stream 3 --save-indices order.npy")
    indices = np.load("order.npy")
    np.testing.assert_array_equal(
        indices, permutation(tw, len(array), "seed=7 stream=3"), strict=True
    )
    np.save("wanted.npy", array[indices])
    assert load("mixed.npy") == load("wanted.npy")
    tw("shuffle mixed.npy -o back.npy --indices order.npy --inverse")
    assert load("back.npy") == load("in.npy")


def test_shuffle_in_place_by_name_and_back_by_the_same_name(tw):
    np.save("x.npy", np.arange(500))
    tw("shuffle x.npy -o x.npy --name epoch1")
    np.testing.assert_array_equal(np.load("x.npy"), permutation(tw, 500, "name=epoch1"))
    back = np.load(io.BytesIO(tw("shuffle x.npy -o - --name epoch1 --inverse")))
    np.testing.assert_array_equal(back, np.arange(500))


def test_given_indices_may_have_any_integer_dtype(tw):
    np.save("x.npy", [10, 20, 30])
    np.save("order.npy", np.array([2, 0, 1], ">u2"))
    tw("shuffle x.npy -o y.npy --indices order.npy")
    assert np.load("y.npy").tolist() == [30, 10, 20]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("objects.npy", '"objects.npy": it is an object array'),
        ("cut.npy", '"cut.npy" is truncated'),
        ("stub.npy", '"stub.npy": the file is truncated'),
        ("zipped.npz", "not a .npy file"),
        ("scalar.npy", "scalar"),
        ("x.npy --indices twice.npy", "indices[2] is 0 again"),
        ("x.npy --indices huge.npy", "indices[1] is 18446744073709551615"),
        ("x.npy --indices x.npy", "integers"),
        ("x.npy --indices twice.npy --seed 1", "--save-indices"),
        ("x.npy --save-indices ./out.npy", "different files"),
        ("x.npy --save-indices x.npy", "different files"),
        ("x.npy --save-indices i.safetensors", ".npy"),
        ("x.npy --seed=-1", "seed"),
    ],
)
def test_shuffle_refuses_bad_input_and_changes_nothing(tw, tmp_path, line, message):
    np.save("objects.npy", np.array([{}, 1]))
    np.savez("zipped.npz", [1])
    np.save("scalar.npy", 1)
    np.save("twice.npy", [0, 1, 0])
    np.save("huge.npy", np.array([0, 2**64 - 1, 1], "u8"))
    for name in "x", "cut", "stub", "out":
        np.save(name, np.ones(3))
    os.truncate("cut.npy", 151)
    os.truncate("stub.npy", 60)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in tw(f"shuffle {line} -o out.npy", status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_shuffle_saves_no_indices(tw):
    np.save("x.npy", np.ones(3))
    assert "No space left" in tw("shuffle x.npy -o /dev/full --save-indices i.npy", status=1)
    assert os.listdir() == ["x.npy"]


def test_a_profile_shuffles_as_its_library_does(tw):
    np.save("x.npy", np.arange(10))
    tw("shuffle x.npy -o y.npy --profile torch --seed 5")
    # From PyTorch 2.13.0: torch.manual_seed(5); torch.randperm(10)
    assert np.load("y.npy").tolist() == [1, 4, 9, 6, 3, 5, 0, 2, 8, 7]
