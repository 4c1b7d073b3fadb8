"""The examples in the manual that need no framework do what their pages say."""

import doctest
import json
import re

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

from reference import stream

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")


def page(name):
    return (PROJECT_ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def grammar_table(header):
    """The first two cells of each row of the table in recipes.md that starts with `header`."""
    lines = page("reference/recipes.md").partition(header)[2].partition("\n\n")[0].splitlines()[2:]
    assert lines, header
    rows = [line[2:-2].split(" | ")[:2] for line in lines]
    return [[cell.strip("`").replace(r"\|", "|") for cell in row] for row in rows]


@pytest.mark.parametrize(
    "name", ["reference/recipes.md", "reference/operations.md", "guide/composing.md"]
)
def test_the_examples_are_true(name):
    test = doctest.DocTestParser().get_doctest(page(name).replace("```", ""), {}, name, name, 0)
    results = doctest.DocTestRunner().run(test)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize(("loose", "plain"), grammar_table("| Recipe | Same as |"))
def test_the_looser_forms_give_the_same_recipe(loose, plain):
    assert tw.Tensor.from_recipe(loose).recipe == tw.Tensor.from_recipe(plain).recipe


@pytest.mark.parametrize(("recipe", "error"), grammar_table("| Recipe | Error |"))
def test_the_bad_recipes_get_their_errors(recipe, error):
    with pytest.raises(ValueError, match=re.escape(error)):
        tw.Tensor.from_recipe(recipe)


@pytest.mark.parametrize(("text", "shape"), grammar_table("| Slice | Shape"))
def test_the_slices_have_their_shapes(stub, text, shape):
    header = stub.digest(recipe="int8[100,20,3]", slice=text).header
    assert list(header.shape) == json.loads(shape)


def test_the_worked_values_of_operands():
    section = page("spec/operands.md").partition("## Worked values")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \|", section, re.MULTILINE)
    assert len(rows) == section.count("\n| `") > 0
    for recipe, text in rows:
        values = [int(word, 16) if "bits" in recipe else float(word) for word in text.split()]
        for tensor in tw.Tensor.from_recipe(recipe)[:], stream.whole(stream.parse_recipe(recipe)):
            assert tensor.tolist() == np.array(values, tensor.dtype).tolist(), recipe


def test_the_catalogues_recipes_are_valid():
    name = "reference/operations.md"
    recipes = "".join(blocks(name, "text")).splitlines()
    implied = {"PyTorch": " profile=torch", "NumPy": " profile=numpy-default"}
    for section in re.split(r"^#+ ", page(name), flags=re.MULTILINE):
        profile = implied.get(section.partition("\n")[0], "")
        recipes += [text + profile for text in re.findall(r"`(\w+\[[\d,]+\] [^`]+)`", section)]
    assert any("profile=" in recipe for recipe in recipes)
    for recipe in recipes:
        tw.Tensor.from_recipe(recipe.replace(r"\|", "|"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["guide/composing.md", "guide/datasets.md"])
def test_the_guides_plans_load_without_warnings_and_their_recipes_stand_alone(name):
    plans = blocks(name, "json")
    assert plans
    for text in plans:
        for tensor in tw.Plan.load(text).values():
            assert tw.Tensor.from_recipe(tensor.recipe)[:64].tobytes() == tensor[:64].tobytes()


def test_the_protocols_requests_are_served(stub):
    requests = "".join(blocks("reference/protocol.md", "json")).splitlines()
    assert requests
    for request in requests:
        assert stub.fetch(**json.loads(request)), request


def test_the_stored_formats_example_is_what_a_dataset_holds(tmp_path):
    plan, stored = blocks("spec/datasets.md", "json")
    [files] = blocks("spec/datasets.md", "text")
    tw.write_dataset(tw.Plan.load(plan), tmp_path)
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")} == set(files.split())
    assert (tmp_path / "tensorwell-plan.json").read_text() == stored
