"""A spec may give its operations by name or as typed messages, and is answered in kind."""

import pytest
from support.wire import read_stream, refusal

RECIPE = "f32[4,4] normal(stddev=0.5) | tril(k=-1)"
BY_NAME = {
    "shape": [4, 4],
    "distribution_call": {"name": "normal", "arguments": [{"name": "stddev", "number": 0.5}]},
    "step_calls": [{"name": "tril", "arguments": [{"name": "k", "number": -1}]}],
}
TYPED = {
    "shape": [4, 4],
    "distribution": {"normal": {"stddev": 0.5}, "steps": [{"tril": {"k": -1}}]},
}


@pytest.mark.parametrize(
    ("fields", "by_name"),
    [({"spec": BY_NAME}, True), ({"spec": TYPED}, False), ({"recipe": RECIPE}, False)],
)
def test_a_header_takes_the_form_of_its_request(stub, fields, by_name):
    responses = list(stub.generate(**fields))
    assert read_stream(responses) == stub.fetch(recipe=RECIPE)
    spec = responses[0].header.spec
    assert spec.HasField("distribution_call") == by_name
    assert spec.HasField("distribution") != by_name
    again = stub.wire.message("GenerateTensorRequest")
    again.spec.CopyFrom(spec)
    assert list(stub.generate(again)) == responses


def test_an_unknown_call_is_left_to_a_newer_replica(stub):
    code, message = refusal(lambda: stub.fetch(spec={"distribution_call": {"name": "cauchy"}}))
    assert code == "UNIMPLEMENTED"
    assert "cauchy" in message and "normal" in message


def test_a_flood_of_arguments_is_refused_before_it_is_parsed(stub):
    call = {"name": "normal", "arguments": [{}] * 70_000}
    code, message = refusal(lambda: stub.fetch(spec={"distribution_call": call}))
    assert code == "INVALID_ARGUMENT"
    assert "fields" in message
