"""The importers of models read recipes as text, in which an operand has fields of its own."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

from tensorwell.models._choices import split_operands  # noqa: E402
from tensorwell.models._inputs.graph import Input  # noqa: E402
from tensorwell.models._inputs.overrides import constant_values, parse_override  # noqa: E402
from tensorwell.models._weights.architecture import Weight  # noqa: E402
from tensorwell.models._weights.recipes import _as_text, _stddev_of, on_stream_of  # noqa: E402

GIVEN = tw.Tensor(4, "float32", "normal | abs")


def test_braces_in_a_name_are_no_operand():
    recipe = r'int8[2] concat({int8[1] {int8[1]}},{int8[1] name="\"}"}) name="{"'
    assert split_operands(recipe) == (
        'int8[2] concat({},{}) name="{"',
        ["int8[1] {int8[1]}", r'int8[1] name="\"}"'],
    )


def test_an_inputs_override_keeps_its_operands_values_under_any_seed():
    dist = tw.Distribution("constant", GIVEN) | tw.Step("add", np.ones(4))
    text = parse_override(Input("x", "float32", (4,)), dist).text
    plan = tw.Plan({"x": f"float32[4] {text}"}, seed=3)
    assert "{" in text and np.array_equal(plan["x"][:], GIVEN[:] + 1)


def test_a_step_follows_the_distribution_that_the_importer_chose():
    step = tw.Step("add", [1, 2])
    assert parse_override(Input("x", "float32", (2,)), step).text == "| add([1,2])"
    assert _as_text(Weight("w", "float32", (2,)), step) == "| add([1,2])"


def test_a_constant_is_fixed_unless_its_operand_follows_the_plan():
    fixed = tw.Tensor(4, dist=tw.Distribution("constant", GIVEN))
    assert np.array_equal(constant_values("x", fixed.recipe), GIVEN[:])
    for operand in ("float32[4]", "float32[4] seed=1", "float32[4] name=a"):
        assert constant_values("x", f"float32[4] constant({{{operand}}})") is None


@pytest.mark.parametrize("rest", ["normal(0,{float32[4] uniform seed=1 stream=2})", "engine=ars7"])
def test_tied_weights_share_a_stream_whatever_their_operands_and_engine(rest):
    recipe = on_stream_of("owner", f"float32[4] {rest}")
    plan = tw.Plan({"owner": recipe, "tied": recipe})
    assert plan["owner"] == plan["tied"]


@pytest.mark.parametrize("engine", ["philox4x32", "ars7"])
@pytest.mark.parametrize("fields", [{}, {"stream": 5}, {"name": "a"}])
def test_a_printed_recipe_keeps_its_stream_in_a_plan(engine, fields):
    tensor = tw.Tensor(4, engine=engine, **fields)
    assert tw.Plan({"x": tensor.recipe}, seed=9)["x"] == tensor


@pytest.mark.parametrize("engine", ["ars7", "threefry2x32"])
def test_a_quantised_weight_refuses_an_engine_that_its_parts_would_not_use(engine):
    weight = Weight("w", "int8", (4,))
    assert _stddev_of(weight, "normal(0,0.1)") == pytest.approx(0.1)
    with pytest.raises(ValueError, match="'w' is quantised"):
        _stddev_of(weight, f"normal(0,0.1) engine={engine}")
