"""`tensorwell stats`, on recipes, plans, files and datasets."""

import json
import os
import re

import numpy as np
import pytest
import safetensors.numpy

RECIPE = "float32[300,40] normal | sprinkle(nan=0.1,inf=0.02) | tril"
TENSORS = {"w": "bfloat16[N,8] normal", "a\x1bb": "int64[N] uniform(0,10)"}


def expected(values):
    finite = values[np.isfinite(values)].astype(float)
    figures = {
        "count": values.size,
        "nan_count": np.isnan(values).sum(),
        "inf_count": np.isinf(values).sum(),
        "zero_count": (values == 0).sum(),
    }
    moments = {key: getattr(finite, key)() for key in ("min", "max", "mean", "std")}
    return pytest.approx(figures | moments, rel=1e-12)


def stats(cli, *arguments, **options):
    return json.loads(cli("stats", *arguments, "--json", **options).stdout)


def test_a_recipe_and_a_slice_of_it(cli, source):
    values = np.frombuffer(cli.raw("--recipe", RECIPE), np.float32).reshape(300, 40)
    assert stats(cli, "--recipe", RECIPE, *source) == expected(values)
    assert stats(cli, RECIPE, "--slice", "::-7,3:", *source) == expected(values[::-7, 3:])


@pytest.mark.parametrize(
    "recipe", [RECIPE, "int8[999] uniform(-100,100)", "float64[999] normal(1e9,1e-3)"]
)
def test_the_histogram_counts_what_its_labels_say(cli, recipe):
    values = np.frombuffer(cli.raw("--recipe", recipe), recipe.partition("[")[0])
    rows = re.findall(r"^ *(\S+)(?: to (\S+))? \| (#*) +(\d+)$", cli("stats", recipe).stdout, re.M)
    assert 12 <= len(rows) <= 24
    lows = np.array([float(row[0]) for row in rows])
    places = np.searchsorted(lows[1:], values[np.isfinite(values)], side="right")
    assert [int(row[3]) for row in rows] == pytest.approx(
        np.bincount(places), abs=1
    )  # Rounded labels.
    assert all(bool(bar) == (count != "0") for _, _, bar, count in rows)


def test_json_has_exact_bounds_and_no_nan(cli):
    assert stats(cli, f"uint64[5] constant({2**64 - 1})")["max"] == 2**64 - 1
    figures = stats(cli, "float32[5] constant(nan)")
    assert [figures[key] for key in ("min", "max", "mean", "std")] == [None] * 4
    assert "no value is finite" in cli("stats", "int8[0]").stdout


def test_a_plan_its_file_and_its_dataset_agree(cli):
    plan = json.dumps({"dims": {"N": 90}, "format": "checkpoint", "tensors": TENSORS})
    (cli.folder / "plan.json").write_text(plan)
    cli("gen", "--plan", "plan.json", "-o", "all.safetensors")
    cli("dataset", "write", "plan.json", "data")
    figures = stats(cli, "--plan", "plan.json")
    assert list(figures) == list(TENSORS) and figures["w"]["count"] == 720
    for given in "plan.json", "-", "all.safetensors", "data":
        assert stats(cli, given, input=plan) == figures
        assert stats(cli, given, "--tensor", "w", input=plan) == figures["w"]
        assert stats(cli, given, "--slice", ":5", input=plan)["w"]["count"] == 40
        assert "\x1b" not in cli("stats", given, input=plan).stdout
    assert stats(cli, "plan.json", "--dim", "N=3")["w"]["count"] == 24

    os.truncate(cli.folder / "data" / "model.safetensors", 100)
    assert "model.safetensors" in cli.error("stats", "data", status=1)
    assert stats(cli, "--plan", "data") == figures


def test_files_that_others_wrote(cli):
    values = np.random.default_rng(0).normal(size=(700, 300)).astype(np.float32)
    np.save(cli.folder / "c.npy", values)
    np.save(cli.folder / "f.npy", np.asfortranarray(values.astype(">f4")))
    safetensors.numpy.save_file({"x": values}, cli.folder / "x.safetensors")
    values.tofile(cli.folder / "x.bin")
    raw = ["x.bin", "--dtype", "f32", "--shape", "700,300"]
    for given in ["c.npy"], ["f.npy"], ["x.safetensors"], raw:
        assert stats(cli, *given) == expected(values)
        assert stats(cli, *given, "--slice", "[9,2,9],::-2") == expected(values[[9, 2, 9], ::-2])
    assert stats(cli, *raw[:3]) == expected(values)


def test_a_file_without_its_dtype_takes_one(cli):
    cli("gen", "--recipe", "int4[99]", "-o", "x.npy")
    assert "did not record" in cli.error("stats", "x.npy")
    assert stats(cli, "x.npy", "--dtype", "int4") == stats(cli, "int4[99]")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "INPUT is missing"),
        (["absent.npy"], "absent.npy"),
        (["x.npy", "--seed", "3"], "--seed describes a tensor, and so does the file"),
        (["x.npy", "--dtype", "int32"], "has dtype float32, not int32"),
        (["x.npy", "--tensor", "w"], '--tensor is "w"'),
        (["x.npy", "--server", "127.0.0.1:1"], "leave out --server"),
        (["x.npy", "--plan", "x.npy"], "both given"),
        (["short.npy"], "truncated"),
        (["x.bin"], "give --dtype"),
        (["x.bin", "--dtype", "float64"], "has 36 bytes"),
        (["int8[4]", "--dim", "B=1"], "--dim"),
    ],
)
def test_bad_usage(cli, arguments, message):
    for name in "x.npy", "short.npy", "x.bin":
        cli("gen", "--shape", "9", "-o", name)
    os.truncate(cli.folder / "short.npy", 140)
    assert message in cli.error("stats", *arguments)
