"""`Plan`: as a mapping, as text, and as files that NumPy and safetensors read."""

import json
import os
import pickle
import subprocess
import warnings
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file

tw = pytest.importorskip("tensorwell")

TENSORS = {
    "model/dense:0": "float32[5,3] normal",
    "kept": tw.Tensor(4, "int64", seed=9),
    "big": "uint8[9000001] bits",
    "empty": "float16[0,2]",
    "é scalar": "bool[] seed=1",
}
PLAN = tw.Plan(TENSORS, seed=7)


def assert_holds(arrays, plan):
    assert set(arrays) == set(plan)
    for name, tensor in plan.items():
        np.testing.assert_array_equal(arrays[name], tensor[...], strict=True)


def test_it_is_an_immutable_mapping_in_the_order_given():
    assert list(PLAN) == list(TENSORS) == list(PLAN.read())
    assert PLAN["kept"] is TENSORS["kept"]
    assert PLAN["model/dense:0"] == tw.Tensor((5, 3), dist="normal", seed=7, name="model/dense:0")
    assert (PLAN.seed, PLAN.format, PLAN.nbytes) == (7, None, 60 + 32 + 9000001 + 1)
    assert_holds(PLAN.read(), PLAN)
    with pytest.raises(TypeError):
        PLAN["x"] = "int8[1]"
    with pytest.raises(AttributeError):
        PLAN.seed = 1
    backwards = tw.Plan(dict(reversed(TENSORS.items())), seed=7)
    assert backwards == PLAN != tw.Plan(TENSORS, seed=7, shard_bytes="1KiB")
    assert hash(backwards) == hash(PLAN)


def test_text_and_pickles_keep_every_golden_recipe(golden):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Most of them share a stream.
        plan = tw.Plan(
            {str(i): tw.Tensor.from_recipe(r) for i, (_, r) in enumerate(golden)}, seed=42
        )
        for again in tw.Plan.load(plan.to_json()), pickle.loads(pickle.dumps(plan)):
            assert list(again.items()) == list(plan.items())


@pytest.mark.filterwarnings("ignore:.*JAX keeps only the low 32 bits")
def test_every_recipe_of_a_profile_overlaps_itself(golden):
    recipes = [r for _, r in golden if "profile=" in r and "name=" not in r and "{" not in r]
    assert any("curand" in recipe for recipe in recipes)
    for recipe in recipes:
        if tw.Tensor.from_recipe(recipe).size:
            with pytest.warns(UserWarning, match="same random words"):
                tw.Plan({"a": recipe, "b": recipe})


def test_editing_the_seed_reseeds_what_inherits_it():
    edited = tw.Plan.load({**json.loads(PLAN.to_json()), "seed": 8})
    assert edited == tw.Plan(TENSORS, seed=8)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Most of the recipes share a stream.
def test_a_new_seed_reaches_every_tensor_that_had_the_plans_as_editing_the_text_does(golden):
    tensors = {str(i): tw.Tensor.from_recipe(r) for i, (_, r) in enumerate(golden)}
    plan = tw.Plan(tensors, seed=42)
    expected = dict(tensors)
    for name, tensor in tensors.items():
        if tensor.seed == 42:
            stream = 0 if "state_words=2" in tensor.recipe else None  # There it is the seed.
            expected[name] = tw.Tensor.from_recipe(tensor.recipe, seed=5, stream=stream)
    assert any("profile=" in t.recipe and t != expected[name] for name, t in tensors.items())
    for reseeded in (
        tw.Plan(plan, seed=5),
        plan.replace(seed=5),
        tw.Plan.load({"seed": 5, "tensors": plan}),
        tw.Plan.load({**json.loads(plan.to_json()), "seed": 5}),
    ):
        assert reseeded.seed == 5 and list(reseeded.items()) == list(expected.items())


def test_only_replace_keeps_the_other_settings():
    settings = {"format": "checkpoint", "shard_bytes": 4096, "format_version": 2}
    plan = tw.Plan(TENSORS, seed=7, **settings)
    assert plan.replace(seed=8).to_json() == tw.Plan(TENSORS, seed=8, **settings).to_json()
    assert tw.Plan(plan, seed=0).to_json() == tw.Plan(TENSORS).to_json()
    assert tw.Plan(plan).to_json() == tw.Plan(dict(plan)).to_json()
    assert dict(tw.Plan(plan)) == dict(plan) == dict(tw.Plan(dict(plan), seed=8))


def test_a_reseeded_tensor_keeps_its_server():
    absent = tw.Server("127.0.0.1:1", connect_timeout=0.1)
    with pytest.raises(ConnectionError):
        tw.Plan({"x": tw.Tensor(3, server=absent)}).replace(seed=1).read()


def test_a_new_seed_is_checked_as_any_other():
    for seed in None, -1, 1.5, 2**64:
        with pytest.raises(ValueError, match="seed"):
            PLAN.replace(seed=seed)
    plan = tw.Plan({"a": "float32[4] stream=1", "b": "float32[4] stream=1 seed=5"})
    with pytest.warns(UserWarning, match="same random words"):
        plan.replace(seed=5)
    plan = tw.Plan({"a": "float32[4] normal profile=jax"})
    for reseed in plan.replace, lambda seed: tw.Plan(plan, seed):
        with pytest.warns(UserWarning, match="low 32 bits"):
            reseed(seed=2**40)


def test_lengths_that_disagree_are_reported_and_keep_their_bytes():
    recipes = {
        "ids": "int64[8,512] uniform(1,9) | pad(lengths=text,min=1)",
        "lengths": "int32[8] lengths(text,512,min=4)",
    }
    with pytest.warns(UserWarning, match='"ids" and "lengths".*min is 1 and 4'):
        plan = tw.Plan(recipes)
    assert dict(plan) == {n: tw.Tensor.from_recipe(r, name=n) for n, r in recipes.items()}


def test_it_loads_from_a_file_or_a_dataset(tmp_path):
    plan = tw.Plan(TENSORS, 7, "checkpoint", "1MiB")
    plan.save(tmp_path / "plan.json")
    tw.write_dataset(plan, tmp_path / "data")
    for source in "plan.json", "data", "data/tensorwell-plan.json":
        assert tw.Plan.load(tmp_path / source) == plan
    assert tw.Plan.load({"seed": 7, "tensors": TENSORS}) == PLAN
    with pytest.raises(ValueError, match="checkpoint"):
        tw.write_dataset(PLAN, tmp_path / "npy")
    assert not (tmp_path / "npy").exists()


@pytest.mark.parametrize(("name", "load"), [("x.safetensors", load_file), ("x.NPZ", np.load)])
def test_one_file_holds_all_and_is_the_same_from_a_server(tmp_path, server, name, load):
    PLAN.save(tmp_path / name)
    assert_holds(load(tmp_path / name), PLAN)
    local = (tmp_path / name).read_bytes()
    PLAN.save(tmp_path / name, server=server.address, in_place=True)
    assert (tmp_path / name).read_bytes() == local
    assert_holds(PLAN.read(server=server.address), PLAN)


def test_the_command_writes_the_same_file(tmp_path, command_program):
    PLAN.save(tmp_path / "x.safetensors")
    command = [command_program, "gen", "--plan", "-", "-o", "-"]
    written = subprocess.check_output(command, input=PLAN.to_json().encode())
    assert written == (tmp_path / "x.safetensors").read_bytes()


def test_an_npz_has_strings_and_sound_checksums(tmp_path):
    plan = tw.Plan({"words": "S5[3,2]", "z": "complex128[2]"})
    plan.save(tmp_path / "x.npz")
    assert_holds(np.load(tmp_path / "x.npz"), plan)
    assert zipfile.ZipFile(tmp_path / "x.npz").testzip() is None


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
def test_a_failed_save_keeps_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(ConnectionError):
        PLAN.save(tmp_path / name, server=tw.Server("127.0.0.1:1", connect_timeout=0.1))
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "old"


@pytest.mark.parametrize(
    ("tensors", "name", "words"),
    [
        ({"a": "int8[1]"}, "x.npy", ".safetensors, .npz or .json"),
        ({"a": "bf16[1]"}, "x.npz", "'a'.*use .safetensors"),
        ({"../a": "int8[1]"}, "x.npz", "makes a path"),
        ({"a": "int8[1]", "a.npy": "int8[1]"}, "x.npz", "rename"),
        ({"a": "S3[1]"}, "x.safetensors", '"a"'),
    ],
)
def test_what_a_file_cannot_hold_is_refused(tmp_path, monkeypatch, tensors, name, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=words):
        tw.Plan(tensors).save(name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("tensors", "options", "words"),
    [
        ({}, {}, "empty"),
        (["int8[1]"], {}, "mapping"),
        ({1: "int8[1]"}, {}, "name"),
        ({"\ud800": "int8[1]"}, {}, "surrogate"),
        ({"x": np.ones(3)}, {}, "ndarray"),
        ({"tensors": {"x": "int8[1]"}}, {}, "Plan.load"),
        ({"x": "int8[1] nromal"}, {}, '"x".*nromal'),
        ({"x": "int8[1]"}, {"seed": -1}, "seed"),
        ({"x": "int8[1]"}, {"seed": None}, "seed"),
        ({"x": "int8[1]"}, {"format": "zarr"}, "zarr"),
        ({"x": "int8[1]"}, {"shard_bytes": 0}, "shard_bytes"),
        ({"x/y": "int8[1]"}, {"format": "npy"}, "checkpoint"),
    ],
)
def test_bad_plans_are_refused_by_name(tensors, options, words):
    with pytest.raises(ValueError, match=words):
        tw.Plan(tensors, **options)


def test_more_than_memory_is_refused_before_any_of_it_is_made():
    with pytest.raises(MemoryError):
        tw.Plan({str(i): "uint8[1000000000]" for i in range(10_000)}).read()
