"""`gen --plan` and `verify`, for one file that holds all of a plan."""

import json
import os

import numpy as np
import pytest
from safetensors import safe_open

TENSORS = {
    "model/dense:0": "float32[5,3] normal",
    "odd": "int8[3]",
    "empty": "float16[0,2]",
    'a "b"\n': "int64[] uniform(0,9)",
}


@pytest.fixture
def saved(cli):
    (cli.folder / "plan.json").write_text(json.dumps({"seed": 7, "tensors": TENSORS}))
    cli("gen", "--plan", "plan.json", "-o", "x.safetensors")
    return cli.folder / "x.safetensors"


def test_the_file_has_each_tensor_aligned_and_with_its_recipe(cli, saved, source):
    file = safe_open(saved, "numpy")
    assert set(file.keys()) == set(TENSORS) and file.metadata()["format"] == "pt"
    data = saved.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    for name, recipe in TENSORS.items():
        tensor = file.get_tensor(name)
        assert tensor.tobytes() == cli.raw("--recipe", recipe, "--seed", 7, "--name", name)
        assert header[name]["data_offsets"][0] % tensor.itemsize == 0
        cli("verify", saved, "--tensor", name)
    assert "4 tensors" in cli("verify", saved, *source).stdout
    assert cli("gen", "--plan", "plan.json", "-o", "-", *source, text=False).stdout == data


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), 'tensor "odd": element [2] is'),
        (lambda data: data[:-9], 'tensor "model/dense:0": it is truncated'),
        (lambda data: data + b"x", "too long"),
        (lambda data: data.replace(b"seed=7 name=odd", b"seed=8 name=odd"), 'tensor "odd"'),
    ],
)
def test_verify_names_the_tensor_at_fault(cli, saved, damage, words):
    saved.write_bytes(damage(saved.read_bytes()))
    assert words in cli("verify", saved, status=1).stdout


def test_a_file_is_held_to_a_plan(cli, saved):
    cli("verify", saved, "--plan", "plan.json")
    other = {**TENSORS, "odd": "int8[4]", "more": "int8[1]"}
    del other["empty"]
    (cli.folder / "plan.json").write_text(json.dumps({"seed": 7, "tensors": other}))
    assert sorted(cli("verify", saved, "--plan", "plan.json", status=1).stdout.splitlines()) == [
        'tensor "empty": it is not in the plan',
        'tensor "more": it is not in the file',
        'tensor "odd": it holds int8[3], but should hold int8[4]; the first bad element is [0]',
    ]


def test_a_parameter_too_large_for_the_header_needs_the_plan(cli):
    np.save(cli.folder / "w.npy", np.ones((1 << 20) + 1, np.uint8))
    plan = {"tensors": {"x": "int32[9] categorical(@w.npy)", "y": "int8[1]"}}
    (cli.folder / "plan.json").write_text(json.dumps(plan))
    cli("gen", "--plan", "plan.json", "-o", "x.safetensors")
    assert "--plan" in cli.error("verify", "x.safetensors")
    cli("verify", "x.safetensors", "--plan", "plan.json")


@pytest.mark.parametrize(
    ("tensors", "flags", "words"),
    [
        (TENSORS, [], "-o FILE.safetensors"),
        (TENSORS, ["-o", "x.npz"], "Plan.save"),
        (TENSORS, ["-o", "x.safetensors", "--seed", "1"], "--seed"),
        ({"s": "S4[2]"}, ["-o", "x.safetensors"], 'tensor "s"'),
        ({"__metadata__": "int8[2]"}, ["-o", "x.safetensors"], "its name"),
    ],
)
def test_a_refusal_writes_nothing(cli, tensors, flags, words):
    (cli.folder / "plan.json").write_text(json.dumps({"tensors": tensors}))
    assert words in cli.error("gen", "--plan", "plan.json", *flags)
    assert os.listdir(cli.folder) == ["plan.json"]
