"""Specs and credentials as people bring them to the command."""

import json

import numpy as np
import pytest

RECIPE = "float32[2,3] normal(0,2) seed=1"


def test_a_recipe_too_long_for_a_command_line(cli, source):
    weights = 1 / np.arange(1, 32001)
    np.save(cli.folder / "w.npy", weights)
    expected = cli.digest("--recipe", "int64[8,512] categorical(@w.npy)")
    distribution = f"categorical({weights.tolist()})"
    recipe = f"int64[8,512] {distribution}\n"
    assert len(recipe) > 700_000
    (cli.folder / "recipe.txt").write_text(recipe)
    assert cli.digest("--recipe", "@recipe.txt", *source) == expected
    assert cli("digest", "--recipe", "@-", input=recipe).stdout.startswith(expected)
    flags = ["--dtype", "int64", "--shape", "8,512", "--dist", "@-"]
    assert cli("digest", *flags, input=distribution).stdout.startswith(expected)
    cli("gen", "--recipe", "@recipe.txt", "-o", "x.npy")
    cli("verify", "x.npy", "--recipe", "@-", input=recipe)


def test_a_recipe_file_as_editors_save_it(cli):
    (cli.folder / "specs").mkdir()
    np.save(cli.folder / "specs/stddev.npy", 2.0)
    text = "float32[2,3]\r\n  normal(0, @stddev.npy)\r\n  seed=1\r\n\r\n"
    (cli.folder / "specs/r.txt").write_bytes(text.encode("utf-8-sig"))
    assert cli.digest("--recipe", "@specs/r.txt") == cli.digest("--recipe", RECIPE)
    (cli.folder / "wide.txt").write_bytes(RECIPE.encode("utf-16"))
    assert "not UTF-8" in cli.error("gen", "--recipe", "@wide.txt")
    assert "No such file" in cli.error("gen", "--recipe", "@absent.txt")


@pytest.mark.parametrize(("typed", "name"), [("a, seed=0", "a,"), ("“a”", "“a”"), ("‘a’", "‘a’")])
def test_a_name_that_caught_punctuation_keeps_its_stream_and_warns(cli, source, typed, name):
    meant = cli("digest", "--recipe", f'f32[3] name="{name}"')
    assert not meant.stderr
    result = cli("digest", "--recipe", f"f32[3] name={typed}", *source)
    assert result.stdout == meant.stdout
    assert result.stderr.count(f'warning: name is "{name}"') == 1
    assert "warning: name is" in cli("digest", "--shape", 3, "--name", name).stderr
    plan = json.dumps({"tensors": {"x": f"f32[3] name={typed}"}})
    assert 'tensor "x": name is' in cli("dataset", "write", "-", "--dry-run", input=plan).stderr


def test_a_profile_brings_its_engine_to_a_printed_recipe(cli):
    printed = cli("gen", "--recipe", RECIPE).stdout.splitlines()[0]
    expected = cli.digest("--recipe", f"{RECIPE} profile=torch")
    assert cli.digest("--recipe", printed, "--profile", "torch") == expected
    both = ["--profile", "torch", "--engine", "philox"]
    assert "has only mt19937" in cli.error("gen", "--recipe", printed, *both)
    chosen = cli("gen", "--recipe", "u32[2] bits engine=threefry", "--profile", "stablehlo")
    assert "engine=threefry2x32" in chosen.stdout


@pytest.mark.parametrize(
    "recipe",
    [
        "f32[3] profile=jax(key_path=[-0])",
        "f32[3] uniform(-0,1) profile=tensorflow(seed2=-0)",
        "f32[3] normal(-0,[-0,1,2])",
        "i32[3] categorical([-0,1])",
        "i32[3] uniform(-0,5)",
    ],
)
def test_a_server_agrees_about_negative_zero(cli, server, recipe):
    for command in ("gen", "digest"):
        remote = cli(command, "--recipe", recipe, "--server", server.address)
        assert remote.stdout == cli(command, "--recipe", recipe).stdout


def test_credentials_may_start_with_a_byte_order_mark(cli, start_server, certificates):
    (cli.folder / "marked").write_bytes("open-sesame\r\n".encode("utf-8-sig"))
    (cli.folder / "plain").write_text("open-sesame")
    (cli.folder / "ca.pem").write_text(certificates.ca.read_text(), "utf-8-sig")
    for ours, theirs in (("marked", "plain"), ("plain", "marked")):
        server = start_server("--token-file", cli.folder / theirs, *certificates.server_flags())
        remote = ["--server", server.address, "--token-file", ours, "--tls-ca", "ca.pem"]
        assert cli.digest("--recipe", RECIPE, *remote) == cli.digest("--recipe", RECIPE)
