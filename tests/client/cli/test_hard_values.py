"""Steps, low-bit dtypes and index arrays, through the command."""

import re

import ml_dtypes
import numpy as np
import pytest

HARD = ["--recipe", "float32[4,6] normal | sprinkle(nan=0.2,inf=0.2,neg_inf=0.2) | tril(k=3)"]


def test_steps_are_part_of_dist_and_previews_show_what_they_make(cli, source):
    dist = ["--shape", "2,3", "--dist", "constant([nan,-0.0,inf])|tril(k=1,fill=-inf)"]
    recipe, *rows = cli("gen", *dist, *source).stdout.splitlines()
    assert recipe.startswith("float32[2,3] constant([nan,-0,inf]) | tril(k=1,fill=-inf) seed=0")
    assert re.findall(r"[-\w]+", " ".join(rows)) == ["nan", "-0", "-inf", "nan", "-0", "inf"]


@pytest.mark.parametrize("tolerance", [[], ["--atol", "1e30"]])
def test_verify_passes_nan_and_infinity_only_for_themselves(cli, tolerance):
    values = np.frombuffer(cli.raw(*HARD), "float32").reshape(4, 6)
    np.save(cli.folder / "a.npy", values)
    cli("verify", "a.npy", *HARD, *tolerance)
    for wrong in (
        np.where(np.isnan(values), 0, values),
        np.where(np.isinf(values), -values, values),
    ):
        np.save(cli.folder / "a.npy", wrong)
        assert re.search("nan|inf", cli.error("verify", "a.npy", *HARD, *tolerance, status=1))


@pytest.mark.parametrize(
    "dtype", ["int4", "uint4", "float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"]
)
def test_npy_holds_low_bit_dtypes_as_numpy_saves_them(cli, source, dtype):
    spec = ["--recipe", f"{dtype}[3,5]"]
    cli("gen", *spec, *source, "-o", "ours.npy")
    array = np.load(cli.folder / "ours.npy").view(getattr(ml_dtypes, dtype))
    np.save(cli.folder / "theirs.npy", array)
    assert (cli.folder / "ours.npy").read_bytes() == (cli.folder / "theirs.npy").read_bytes()
    cli("verify", "theirs.npy", *spec)
    shown = re.findall(r"-?[\d.]+", cli("gen", *spec).stdout.partition("\n")[2])
    assert np.array_equal(np.array(shown, float).astype(array.dtype), array.flatten())


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("float4_e2m1fn_x2[3,16] normal | quantize(mxfp4)", "a.safetensors"),
        ("e8m0[3,2] normal | scales(mxfp4,shape=[3,40])", "a.safetensors"),
        ("int4_x2[3,16] normal | quantize(int4(group=8))", "a.npy"),
    ],
)
def test_a_quantised_part_is_written_and_verified(cli, source, recipe, name):
    cli("gen", "--recipe", recipe, *source, "-o", name)
    cli("verify", name, "--recipe", recipe)
    cli.error("verify", name, "--recipe", recipe, "--seed", "1", status=1)


@pytest.mark.parametrize(
    "text", ["[[5,2,-1]]", "[5,2,7],:", ":,[[1,2],[0,0]],::3", "3,:,[1,2]", ":,3,...,[1,2]", "[],:"]
)
def test_slice_takes_an_index_array(cli, source, text):
    spec = ["--recipe", "int32[8,4,300] bits"]
    whole = np.frombuffer(cli.raw(*spec), "int32").reshape(8, 4, 300)
    expected = eval(f"whole{text}" if text.startswith("[[") else f"whole[{text}]", {"whole": whole})
    cli("gen", *spec, *source, "--slice", text, "-o", "a.npy")
    assert np.array_equal(np.load(cli.folder / "a.npy"), expected)
    cli("gen", *spec, *source, "--slice", text, "-o", "a.safetensors")
    cli("verify", "a.safetensors")
    shown = cli("gen", *spec, *source, "--slice", text).stdout.split("\n", 2)[2]
    assert re.findall(r"-?\d+", shown) == re.findall(r"-?\d+", str(expected))


def test_a_long_index_array_is_previewed_and_striped(cli, source):
    rows = np.arange(3000).reshape(10, 300) * 7 % 1000
    index = ["--slice", str([rows.tolist()])]
    spec = ["--recipe", "int64[1000] iota", *index, *source]
    assert cli.raw(*spec, "--chunk-bytes", "999") == rows.tobytes()
    shown = cli("gen", *spec).stdout.split("\n", 2)[2]
    assert re.findall(r"\d+", shown) == re.findall(r"\d+", str(rows))


def test_verify_names_a_picked_element_by_its_place_in_the_tensor(cli):
    cli("gen", "--recipe", "uint8[100,3]", "--slice", "[5,99,17],:", "-o", "a.safetensors")
    data = bytearray((cli.folder / "a.safetensors").read_bytes())
    data[-4] ^= 1
    (cli.folder / "a.safetensors").write_bytes(data)
    assert "[99,2]" in cli.error("verify", "a.safetensors", status=1)
