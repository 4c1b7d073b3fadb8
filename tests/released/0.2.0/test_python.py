"""A program that uses what the docs of 0.2.0 added to the Python package.

tests/frameworks/test_released.py has the parts that need PyTorch or the `models` extra.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

STORED = Path(__file__).parent / "stored"


def test_steps_and_the_tensors_that_go_with_them():
    ramp = tw.Tensor((3, 3), dist=tw.Distribution("normal", np.arange(3), 0.1) | "tril")
    assert ramp == tw.Tensor((3, 3), dist="normal([0,1,2],0.1) | tril")

    mask = tw.Tensor((8, 512), "bool", "constant(1) | pad(lengths=text)", seed=7)
    assert mask.lengths()[:].tolist() == mask[:].sum(axis=1).tolist()

    source = tw.Tensor((2, 64), "float32", "normal(0,0.02)")
    q = source.quantized("int4", group=32)
    assert isinstance(q, tw.Quantized) and q.packed[:].dtype == np.uint8
    scales = q.scales[:].repeat(32, -1)
    assert (q.data[:].astype("float32") * scales).tolist() == q.values[:].tolist()
    assert source.quantized("nvfp4", tensor_scale=0.5).tensor_scale == 0.5


def test_index_arrays_and_masks():
    tensor = tw.Tensor((4, 6), seed=42)
    for index in np.s_[[3, 0, 3], np.array([True, False, False, True]), (..., [[1], [5]])]:
        np.testing.assert_array_equal(tensor[index], tensor[:][index], strict=True)


def test_a_likely_mistake_in_a_name_is_a_warning():
    with pytest.warns(UserWarning):
        tw.Tensor.from_recipe("f32[2] name=a, seed=1")


def test_cursors():
    cursor = tw.Cursor(seed=42, name="a test", offset=5)
    first = cursor.draw(shape=(2, 3), dtype="float32", dist="normal")
    assert (first.offset, cursor.seed, cursor.counter) == (5, 42, first.next_counter)

    script = tw.Cursor(0, profile="torch")
    script.draw(10, "float32", "normal")
    assert script.profile == "torch"
    assert script.draw(10, "float32", "normal").recipe == (
        "float32[10] normal(0,1) seed=0 offset=20 engine=mt19937 profile=torch version=1"
    )


def test_the_pytest_fixture(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "def test_b(tw_random):\n  assert not tw_random.draw(3).size"
    )
    # An installed package registers its plugin, but a build's folder does not.
    command = [sys.executable, "-m", "pytest", "-p", "pytest_tensorwell", "-p", "no:tensorwell"]
    result = subprocess.run(
        [*command, "--tw-seed", "1"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (
        "float32[3] uniform(-0.5,0.5) seed=1 stream=15594139875939888663 engine=" in result.stdout
    )


def test_plans(server, tmp_path):
    tensors = {"ids": "int64[4,8] uniform(0,100)", "w": tw.Tensor((4, 4), seed=7)}
    plan = tw.Plan(tensors, seed=42, format=None, shard_bytes=None)
    assert list(plan) == ["ids", "w"] and plan["w"] == tensors["w"]
    assert plan["ids"] == tw.Tensor.from_recipe(tensors["ids"], seed=42, name="ids")

    plan.save(tmp_path / "plan.json")
    plan.save(tmp_path / "all.npz", threads=1, progress=False)
    plan.save(tmp_path / "all.safetensors", server=server.address, in_place=True)
    for source in (plan.to_json(), json.loads(plan.to_json()), tmp_path / "plan.json"):
        assert {tw.Plan.load(source)} == {plan}
    for arrays in (plan.read(), plan.read(server=server.address), np.load(tmp_path / "all.npz")):
        assert {k: v.tolist() for k, v in arrays.items()} == {
            k: v[:].tolist() for k, v in plan.items()
        }

    tw.Plan.load(STORED / "plan.json").save(tmp_path / "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == (
        STORED / "all.safetensors"
    ).read_bytes()


def test_datasets_in_place_and_at_a_url(tmp_path, monkeypatch):
    plan = tw.Plan({"x": "float32[5,4] normal"}, format="safetensors", shard_bytes=32)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    report = tw.write_dataset(plan, tmp_path, worker="auto", in_place=True, shards_in_flight=2)
    assert report.written_count == 1 and tw.Plan.load(tmp_path) == plan

    pytest.importorskip("fsspec")
    url = f"memory://{tmp_path.name}/data"
    assert tw.write_dataset(plan, url, storage_options={}).written_count == 3
    assert tw.verify_dataset(url, storage_options={}).ok
    assert tw.Plan.load(url, storage_options={}) == plan
