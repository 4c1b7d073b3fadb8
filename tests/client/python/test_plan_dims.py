"""Plans with named sizes, and tensors that name each other."""

import copy
import json
import pickle

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

DIMS = {"P": "cdiv(T,PAGE)", "B": 3, "T": np.int64(40), "PAGE": 16}
TENSORS = {
    "cu": "int32[B+1] offsets($lens)",
    "lens": "int32[B] partition(T, min=1)",
    "table": "int32[B,P] distinct(0,B*P) | put(-1, where={bool[B,P] bernoulli(1/P)})",
    "noise": "float32[B] normal(0,$scale) seed=99",
    "scale": tw.Tensor(1, "float32", "uniform(1,2)", seed=5, threads=1),
}


def make(seed=7, **dims):
    return tw.Plan(TENSORS, seed, shard_bytes=16, dims=DIMS | dims)


def recipes(plan):
    return {name: tensor.recipe for name, tensor in plan.items()}


def test_dims_are_resolved_and_read_only():
    plan = make()
    assert list(plan.dims.items()) == [("P", 3), ("B", 3), ("T", 40), ("PAGE", 16)]
    assert "'B': 3" in repr(plan)
    with pytest.raises(TypeError):
        plan.dims["B"] = 4
    assert tw.Plan({"x": "int8[2]"}).dims == {}
    assert tw.Plan(TENSORS, 7, shard_bytes=16, dims=plan.dims) == plan


def test_tensors_agree_and_each_stands_alone():
    plan = make()
    arrays = plan.read()
    assert arrays["cu"].tolist() == [0, *np.cumsum(arrays["lens"])] and arrays["cu"][-1] == 40
    by_array = tw.Distribution("normal", 0, arrays["scale"])
    assert plan["noise"].digest() == tw.Tensor(3, dist=by_array, seed=99, name="noise").digest()
    assert plan["scale"] is TENSORS["scale"]
    assert all(tw.Tensor.from_recipe(tensor.recipe) == tensor for tensor in plan.values())


def test_replace_changes_dims_and_the_seed():
    plan = make()
    assert plan.replace(dims={"T": 100}).dims["P"] == 7
    assert plan.replace(dims={"T": 100}) == make(T=100)
    assert plan.replace(seed=8, dims={"B": "T//8"}) == make(8, B=5)
    assert plan.replace(seed=0).replace(dims={"B": 4}) == make(0, B=4)
    assert plan.replace() == plan.replace(dims={}) == plan == make()
    assert plan.replace(dims={"B": 4})["scale"]._source.threads == 1


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda plan: pickle.loads(pickle.dumps(plan)),
        copy.deepcopy,
        lambda plan: tw.Plan.load(plan.to_json()),
        lambda plan: tw.Plan.load(json.loads(plan.to_json())),
        lambda plan: tw.Plan.load({"seed": 7, "dims": DIMS, "tensors": TENSORS}),
        lambda plan: tw.Plan(plan, 7, "safetensors"),
        lambda plan: tw.Plan.load({"seed": 7, "tensors": plan}),
    ],
)
def test_a_rebuilt_plan_can_still_be_changed(rebuild):
    plan = rebuild(make())
    assert recipes(plan) == recipes(make())
    assert recipes(plan.replace(seed=8, dims={"T": 100})) == recipes(make(8, T=100))


def test_a_plan_of_a_plan_keeps_its_tensors_seeds():
    for plan in (
        tw.Plan(make(), dims={"B": 4}),
        tw.Plan.load({"tensors": make(), "dims": {"B": 4}}),
    ):
        assert plan.seed == 0 and recipes(plan) == recipes(make(B=4))
        assert recipes(plan.replace(dims={"T": 9})) == recipes(make(B=4, T=9))


def test_tensors_taken_from_a_plan_still_agree_under_another_seed():
    plan = make()
    arrays = tw.Plan({name: plan[name] for name in ("cu", "lens")}, 7).replace(seed=8).read()
    assert np.diff(arrays["cu"]).tolist() == arrays["lens"].tolist() == make(8)["lens"][:].tolist()


def test_a_tensor_given_as_a_parameter_keeps_its_values_under_another_seed():
    given = tw.Tensor(4, "float32", "normal", name="given")
    plan = tw.Plan({"x": tw.Tensor(4, dist=tw.Distribution("constant", given))})
    assert plan.replace(seed=1)["x"].digest() == given.digest()


def test_a_pickle_needs_no_file(tmp_path):
    np.save(path := tmp_path / "rates.npy", np.arange(1000.0))
    plan = tw.Plan({"x": f"int32[B,1000] poisson(@{path})"}, dims={"B": 2})
    pickled = pickle.dumps(plan)
    path.unlink()
    assert pickle.loads(pickled).replace(dims={"B": 3}) == plan.replace(dims={"B": 3})


def test_a_dataset_holds_the_tensors_without_the_dims(tmp_path):
    plan = make()
    tw.write_dataset(plan, tmp_path)
    assert tw.verify_dataset(tmp_path) and tw.Plan.load(tmp_path) == plan
    with pytest.raises(ValueError, match="no dims"):
        tw.Plan.load(tmp_path).replace(dims={"B": 4})


@pytest.mark.parametrize(
    ("dims", "words"),
    [
        ({"B": True}, "dim 'B' is True"),
        ({"B": np.True_}, "dim 'B'"),
        ({"B": 4.0}, "dim 'B' is 4.0"),
        ({"B": None}, "dim 'B' is None"),
        ({"B": np.arange(3)}, "dim 'B'"),
        ({"B": "\ud800"}, "surrogate"),
        ({3: 4}, "name is 3"),
        ([("B", 4)], "give a mapping"),
        ({"B": "T/3"}, "T/3"),
        ({"B": "Q"}, "Q"),
        ({"B": 2**70}, "B"),
        ({"T": "P"}, "cycle"),
        ({"B": 41}, "lens"),
    ],
)
def test_a_bad_dim_is_a_value_error(dims, words):
    with pytest.raises(ValueError, match=words):
        make().replace(dims=dims)
    with pytest.raises(ValueError, match=words):
        tw.Plan(TENSORS, dims=DIMS | dims if isinstance(dims, dict) else dims)


def test_replace_refuses_a_dim_that_the_plan_lacks():
    with pytest.raises(ValueError, match="batch"):
        make().replace(dims={"batch": 4})


def test_reading_a_plan_names_the_tensor_with_a_bad_element():
    plan = tw.Plan({"fine": "f32[2]", "noise": "f32[2] normal(0,{f32[2] iota(1,-2)})"})
    with pytest.raises(ValueError, match=r"tensor 'noise': normal: stddev\[1\] is -1"):
        plan.read()
