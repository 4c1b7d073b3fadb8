import numpy as np
import pytest

SPEC = ["--shape", "40,50", "--dist", "normal", "--seed", "42"]


def flip_a_bit(path, bytes_from_end):
    data = bytearray(path.read_bytes())
    data[-bytes_from_end] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors", "a.bin"])
def test_passes_a_file_then_names_its_first_bad_element(cli, source, name):
    cli("gen", *SPEC, "-o", name)
    assert "OK" in cli("verify", name, *SPEC, *source).stdout
    flip_a_bit(cli.folder / name, 4 * 53)
    flip_a_bit(cli.folder / name, 4)
    assert "[38,47]" in cli.error("verify", name, *SPEC, *source, status=1)


def test_reads_the_recipe_and_window_from_safetensors(cli):
    cli("gen", *SPEC, "--slice", "10:20,::-5", "-o", "a.safetensors")
    assert "seed=42" in cli("verify", "a.safetensors").stdout
    flip_a_bit(cli.folder / "a.safetensors", 4)
    assert "[19,4]" in cli.error("verify", "a.safetensors", status=1)


def test_flags_amend_a_files_recipe_and_a_whole_spec_replaces_it(cli):
    cli("gen", *SPEC, "-o", "a.safetensors")
    cli("verify", "a.safetensors", "--seed", "42")
    for flags in (["--seed", "43"], SPEC[:4], ["--recipe", "float32[40,50] normal"]):
        assert "[0,0]" in cli.error("verify", "a.safetensors", *flags, status=1)


def test_takes_the_dtype_and_shape_from_npy(cli):
    cli("gen", *SPEC, "--dtype", "f64", "-o", "a.npy")
    cli("verify", "a.npy", *SPEC[2:])
    assert "--recipe" in cli.error("verify", "a.npy")
    assert "float32" in cli.error("verify", "a.npy", *SPEC, "--dtype", "f32", status=1)
    assert "[50,40]" in cli.error("verify", "a.npy", *SPEC[2:], "--shape", "50,40", status=1)


def test_a_large_parameter_must_be_given_again(cli):
    np.save(cli.folder / "mean.npy", np.arange(2_000_000.0))
    dist = ["--dist", "normal(@mean.npy,1)"]
    cli("gen", "--shape", "2000000", *dist, "--slice", ":9", "-o", "a.safetensors")
    assert "mean" in cli.error("verify", "a.safetensors")
    cli("verify", "a.safetensors", *dist)


@pytest.mark.parametrize("name", ["a.npy", "a.safetensors", "a.bin"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b[:20], lambda b: b"", lambda b: b + b"\0", None]
)
def test_a_short_long_or_missing_file_fails(cli, name, damage):
    if damage is not None:
        cli("gen", *SPEC, "-o", name)
        (cli.folder / name).write_bytes(damage((cli.folder / name).read_bytes()))
    assert name in cli.error("verify", name, *SPEC, status=1)


def test_says_why_a_shape_is_needed(cli):
    cli("gen", *SPEC, "-o", "a.bin")
    assert "no header" in cli.error("verify", "a.bin", *SPEC[2:])
    cli("gen", *SPEC, "--slice", ":2", "-o", "a.npy")
    assert "whole tensor's --shape" in cli.error("verify", "a.npy", *SPEC[2:], "--slice", ":2")


def test_an_npz_archive_is_not_taken_for_raw_data(cli):
    np.savez(cli.folder / "a.npz", [1.0])
    assert "unzip" in cli.error("verify", "a.npz", *SPEC, status=1)
    assert "unzip" in cli.error("gen", "--shape", "1", "--dist", "normal(@a.npz,1)")
    assert "unzip" in cli.error("shuffle", "a.npz", "-o", "b.npy")
