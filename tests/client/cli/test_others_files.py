"""`verify` and `@file` on files that other programs wrote."""

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


def made(cli, recipe, dtype):
    return np.frombuffer(cli.raw("--recipe", recipe), dtype).copy()


def as_parameter(cli, reference, count):
    """The values that `@reference` stands for."""
    return made(cli, f"float64[{count}] normal(@{reference},0)", np.float64).tolist()


def write_npy(path, descr, array):
    with path.open("wb") as file:
        header = {"descr": descr, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(array.tobytes())


@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_numpys_file_of_a_small_float_verifies(cli, dtype):
    recipe = f"{dtype}[3,5] normal seed=1"
    array = made(cli, recipe, getattr(ml_dtypes, dtype)).reshape(3, 5)
    for saved in (array, np.asfortranarray(array), array.view(f"V{array.itemsize}")):
        np.save(cli.folder / "x.npy", saved)
        cli("verify", "x.npy", "--recipe", recipe)
        cli("verify", "x.npy", "--dtype", dtype, "--dist", "normal", "--seed", 1)
    array[2, 1] = 7
    np.save(cli.folder / "x.npy", array)
    assert "element [2,1] is 7" in cli.error("verify", "x.npy", "--recipe", recipe, status=1)


def test_bare_bytes_are_not_taken_for_a_dtype_that_numpy_has(cli):
    np.save(cli.folder / "x.npy", made(cli, "float16[4]", "V2"))
    assert "should hold float16" in cli.error("verify", "x.npy", "--recipe", "f16[4]", status=1)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2"])
def test_a_type_that_is_certain_needs_no_flag_and_is_a_parameter(cli, dtype):
    array = made(cli, f"{dtype}[4] normal", getattr(ml_dtypes, dtype))
    np.save(cli.folder / "x.npy", array)
    assert dtype in cli("verify", "x.npy", "--dist", "normal").stdout
    assert as_parameter(cli, "x.npy", 4) == array.astype(np.float64).tolist()


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.int4, "V2"])
def test_a_type_that_is_not_certain_is_named_as_the_cause(cli, dtype):
    np.save(cli.folder / "x.npy", np.zeros(4, dtype))
    assert "NumPy did not record" in cli.error("gen", "--recipe", "f32[4] normal(@x.npy)")
    assert "give --dtype" in cli.error("verify", "x.npy", "--dist", "normal", status=1)


def test_a_descr_is_read_as_numpy_reads_it(cli):
    letters = "?bhilqpBHILQPefdFD"
    names = [name for name in np.sctypeDict if isinstance(name, str) and name != "a"]
    checked = 0
    for descr in [*names, *letters, *(f">{letter}" for letter in letters), "i8", "=f4"]:
        dtype = np.dtype(descr)
        is_ours = dtype.char in letters and dtype.type.__module__ == "numpy"
        if not is_ours:
            continue
        array = made(cli, f"{dtype.name}[3] seed=5", dtype.newbyteorder("=")).astype(dtype)
        write_npy(cli.folder / "x.npy", descr, array)
        assert np.array_equal(np.load(cli.folder / "x.npy"), array)
        assert f"is {dtype.name}[3]" in cli("verify", "x.npy", "--seed", 5).stdout, descr
        checked += 1
    assert checked > 60


@pytest.fixture
def model(cli):
    tensors = {
        "a": made(cli, "float32[4] normal seed=1", np.float32),
        "model/dense:0": made(cli, "int32[4] seed=2", np.int32),
        "named": made(cli, "float32[4] normal name=named", np.float32),
    }
    safetensors.numpy.save_file(tensors, cli.folder / "m.safetensors")
    return tensors


def test_tensor_picks_without_changing_the_stream(cli, model):
    verify = ["verify", "m.safetensors"]
    cli(*verify, "--tensor", "a", "--dist", "normal", "--seed", 1)
    cli(*verify, "--tensor", "model/dense:0", "--recipe", "int32[4] seed=2")
    cli(*verify, "--name", "named", "--dist", "normal")
    cli(*verify, "--tensor", "named", "--name", "named", "--dist", "normal")
    wrong = cli.error(*verify, "--tensor", "a", "--name", "named", "--dist", "normal", status=1)
    assert '"a" in "m.safetensors" differs' in wrong
    assert "--tensor" in cli.error(*verify, "--dist", "normal", status=1)
    assert 'none is called "b"' in cli.error(*verify, "--tensor", "b", "--seed", 1, status=1)


def test_a_name_that_the_file_lacks_is_never_ignored(cli):
    cli("gen", "--shape", 4, "-o", "one.safetensors")
    cli("gen", "--shape", 4, "-o", "one.npy")
    assert 'called "w"' in cli.error("verify", "one.safetensors", "--tensor", "w", status=1)
    assert "leave it out" in cli.error("verify", "one.npy", "--tensor", "w", "--seed", 0)
    assert 'called "w"' in cli.error("gen", "--recipe", "f32[4] normal(@one.safetensors:w)")
    assert "has no name" in cli.error("gen", "--recipe", "f32[4] normal(@one.npy:w)")


def test_a_parameter_is_picked_by_name_unless_a_file_has_that_whole_name(cli, model):
    for name, array in model.items():
        assert as_parameter(cli, f"m.safetensors:{name}", 4) == array.tolist()
    assert "@FILE:NAME" in cli.error("gen", "--recipe", "f32[4] normal(@m.safetensors)")
    write_npy(cli.folder / "m.safetensors:a", "<f8", np.arange(4.0))
    assert as_parameter(cli, "m.safetensors:a", 4) == [0, 1, 2, 3]


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int32"])
@pytest.mark.parametrize(("rtol", "atol"), [(0, 1.5), (0.02, 0), (0.01, 0.5), (1, 9)])
def test_a_tolerance_is_numpys(cli, source, dtype, rtol, atol):
    recipe = f"{dtype}[100000] uniform(-100,100)"
    expected = made(cli, recipe, dtype)
    found = (expected + np.random.default_rng(1).normal(size=expected.size)).astype(dtype)
    np.save(cli.folder / "x.npy", found)
    wide = np.result_type(dtype, np.float64)
    errors = np.abs(found.astype(wide) - expected)
    outside = ~np.isclose(found.astype(wide), expected.astype(wide), rtol, atol)
    flags = ["--recipe", recipe, "--rtol", rtol, "--atol", atol, *source]
    result = cli("verify", "x.npy", *flags, status=int(outside.any()))
    if outside.any():
        worst = np.argmax(errors * outside)
        assert f"{outside.sum()} of 100000 elements are outside" in result.stderr
        assert f"off by {errors[worst]:.3g}: element [{worst}]" in result.stderr
    else:
        assert f"{np.count_nonzero(errors)} of 100000 elements differ" in result.stdout
        assert f"at worst by {errors.max():.3g}, at [{errors.argmax()}]" in result.stdout


def test_no_tolerance_excuses_nan_a_short_file_or_a_large_integer(cli):
    wide = ["--rtol", "1e300", "--atol", "1e300"]
    for bad in (np.nan, np.inf):
        np.save(cli.folder / "x.npy", np.array([1, bad], np.float32))
        assert "[1]" in cli.error("verify", "x.npy", "--dist", "constant(1)", *wide, status=1)
    (cli.folder / "x.bin").write_bytes(bytes(4))
    assert "truncated" in cli.error("verify", "x.bin", "--shape", 2, *wide, status=1)
    np.save(cli.folder / "x.npy", np.array([2**62 + 1]))
    cli("verify", "x.npy", "--dist", f"constant({2**62})", "--atol", 0.5, status=1)
    for bad in ("-1", "nan", "inf", "small"):
        assert "--rtol" in cli.error("verify", "x.npy", "--rtol", bad)
