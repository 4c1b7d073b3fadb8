"""Plans with dims and operands, as files and as datasets."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import load_file

PLAN = {
    "seed": 7,
    "dims": {"B": 8, "T": 4096, "PAGE": 16, "P": "cdiv(T,PAGE)", "E": 64, "K": 8},
    "tensors": {
        "lens": "int32[B] partition(T, min=1)",
        "cu": "int32[B+1] offsets($lens)",
        "pages": "int32[B] $lens | add(PAGE-1) | div(PAGE)",
        "table": "int32[B,P] distinct(0, B*P) | pad(lengths=$pages, fill=-1)",
        "logits": "float32[T,E] normal",
        "experts": "int32[T,K] argtop($logits)",
        "weights": "float16[T,K] {float32[T,K] top($logits) | softmax}",
        "labels": "int64[T] uniform(0,32000) | put(-100, where={bool[T] bernoulli(0.1)})",
    },
}
SMALL = ["--dim", "B=3", "--dim", "T = 20*B"]


def write_plan(cli, plan):
    (cli.folder / "plan.json").write_text(json.dumps(plan))


def test_dims_are_changed_for_a_file(cli, source):
    write_plan(cli, PLAN)
    assert not cli("gen", "--plan", "plan.json", *SMALL, "-o", "x.safetensors", *source).stderr
    tensors = load_file(cli.folder / "x.safetensors")
    assert tensors["table"].shape == (3, 4) and tensors["cu"][-1] == 60
    assert np.array_equal(np.diff(tensors["cu"]), tensors["lens"])
    assert np.array_equal((tensors["table"] >= 0).sum(axis=1), -(-tensors["lens"] // 16))
    cli("verify", "x.safetensors", *source)
    cli("verify", "x.safetensors", "--plan", "plan.json", *SMALL)
    cli("verify", "x.safetensors", "--plan", "plan.json", status=1)


def test_a_dataset_and_each_of_its_shards_stand_alone(cli):
    write_plan(cli, {**PLAN, "format": "safetensors", "shard_bytes": 1000})
    cli("dataset", "write", "plan.json", "out", *SMALL)
    assert "$" not in (cli.folder / "out/tensorwell-plan.json").read_text()
    cli("dataset", "verify", "out")
    cli("verify", "out/experts/00001.safetensors")
    assert "different plan" in cli.error("dataset", "write", "plan.json", "out")
    assert "has only numbers" in cli.error("dataset", "write", "out", "out", *SMALL)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--plan", "plan.json", "--dim", "b=1"], "dims are B, T, PAGE, P, E, K"),
        (["--plan", "plan.json", "--dim", "B"], "NAME=SIZE"),
        (["--plan", "plan.json", "--dim", "B=1,T=2"], "NAME=SIZE"),
        (["--plan", "plan.json", "--dim", "T=2"], "(B=8, T=2)"),
        (["--shape", "2", "--dim", "B=1"], "give --plan too"),
    ],
)
def test_a_bad_dim_is_refused(cli, flags, words):
    write_plan(cli, PLAN)
    assert words in cli.error("gen", *flags, "-o", "x.safetensors")


def test_large_parameters_of_steps_and_operands_are_stored_in_files(cli):
    values = np.arange(70000.0)
    np.save(cli.folder / "a.npy", values)
    np.save(cli.folder / "b.npy", 2 * values)
    tensors = {
        "x": "f64[N] constant(0) | add(@a.npy)",
        "y": "f64[N] $x | add({f64[N] cast(@b.npy)})",
    }
    write_plan(cli, {"dims": {"N": 70000}, "tensors": tensors})
    cli("dataset", "write", "plan.json", "out")
    assert len(list(cli.folder.glob("out/tensorwell-parameter-*.npy"))) == 2
    assert (cli.folder / "out/tensorwell-plan.json").stat().st_size < 2000
    os.remove(cli.folder / "out/y/00000.npy")
    cli("dataset", "write", "out", "out")
    assert np.array_equal(np.load(cli.folder / "out/y/00000.npy"), 3 * values)


def test_a_bad_element_names_its_tensor_and_leaves_no_part_of_a_file(cli, source):
    def with_scales(last):
        return {
            "shard_bytes": 8,
            "tensors": {"x": f"f32[4] normal(0,{{f32[4] cast([1,1,1,{last}])}})"},
        }

    write_plan(cli, with_scales(1))
    cli("gen", "--plan", "plan.json", "-o", "good.safetensors")
    write_plan(cli, with_scales(-1))
    for command in (
        ["gen", "--plan", "plan.json", "-o", "x.safetensors"],
        ["verify", "good.safetensors", "--plan", "plan.json"],
        ["dataset", "write", "plan.json", "out"],
        ["dataset", "write", "plan.json", "out", "--repair"],
    ):
        message = cli(*command, *source, status=2).stderr
        assert 'tensor "x"' in message and "stddev[3] is -1" in message
    assert cli.files() == ["good.safetensors", "out", "plan.json"]
    assert set(os.listdir(cli.folder / "out/x")) <= {"00000.npy"}

    recipe = ["--recipe", with_scales(-1)["tensors"]["x"], *source]
    for command in (["gen"], ["digest"], ["gen", "-o", "x.npy"]):
        assert "stddev[3] is -1" in cli.error(*command, *recipe)
    assert "x.npy" not in cli.files()
