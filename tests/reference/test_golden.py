"""The reference gives the golden digests. Other suites hold the C++ to the same files."""

import hashlib

import pytest
from support.programs import PROJECT_ROOT

from reference import stream
from reference.stream.distributions import SAMPLERS
from reference.stream.dtypes import NUMERIC
from reference.stream.quantisation import QUANTISING, SCHEMES
from reference.stream.steps import STEPS

FILES = ["golden.txt", "golden-steps.txt", "golden-operands.txt"]


def goldens(file):
    lines = (PROJECT_ROOT / "tests" / "data" / file).read_text().splitlines()
    return [line.split(maxsplit=1) for line in lines if line and line[0] != "#"]


@pytest.mark.parametrize("file", FILES)
def test_the_reference_gives_every_digest(file):
    assert goldens(file)
    for digest, recipe in goldens(file):
        values = stream.whole(stream.parse_recipe(recipe))
        assert hashlib.sha256(values.tobytes()).hexdigest() == digest, recipe


def test_everything_that_the_pages_define_is_pinned():
    specs = [stream.parse_recipe(recipe) for file in FILES for _, recipe in goldens(file)]
    steps = [step for spec in specs for step in spec.steps]
    assert {spec.dtype.name for spec in specs} >= set(NUMERIC)
    assert {spec.distribution for spec in specs} == {None, *SAMPLERS}
    assert {step.name for step in steps} == {*STEPS, *QUANTISING}
    for name in QUANTISING:
        assert {step.arguments[0] for step in steps if step.name == name} == set(SCHEMES), name
