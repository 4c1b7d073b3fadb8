"""What operands cost a real server, and how it serves them."""

import hashlib

import grpc
import numpy as np
import pytest
from support.loads import MIB, NARROW_WINDOW, wait_for_level, wait_until_idle
from support.programs import is_sanitized
from support.wire import read_stream, refusal

# One element of each reads a trillion.
ENDLESS_ROWS = [
    {"recipe": "i64[8] count({i8[1e12] uniform(0,8)})", "slice": ":1"},
    {"recipe": "f32[2] top({f32[1e12] normal})", "slice": ":1"},
    {"recipe": "f32[1e12] normal | softmax", "slice": ":1"},
    {"recipe": "f32[1e12] normal | cumsum", "slice": "-1:"},
]


def test_a_spec_holds_the_operands_of_a_recipe(stub):
    (response,) = stub.generate(recipe="f32[5] concat({f32[9] normal}[::3],{f32[2]}) seed=7")
    arguments = [{"name": "x", "operand": text} for text in ("{f32[9] normal}[::3]", "{f32[2]}")]
    spec = {
        "seed": 7,
        "shape": [5],
        "distribution_call": {"name": "concat", "arguments": arguments},
    }
    assert list(stub.generate(spec=spec)) == [response]
    again = stub.wire.message("GenerateTensorRequest")
    again.spec.CopyFrom(response.header.spec)
    assert list(stub.generate(again)) == [response]


def test_a_header_names_a_very_long_recipe_by_its_hash(stub):
    values = ",".join(["0.1234567890123456"] * 256)
    recipe = f"float64[262144] concat({','.join([f'[{values}]'] * 1024)})"
    assert len(recipe) > 4 * MIB
    (response,) = stub.generate(recipe=recipe, slice="-1")
    assert np.frombuffer(response.data) == [0.1234567890123456]
    assert response.header.recipe.startswith("sha256:") and not response.header.HasField("spec")


def test_a_bad_element_ends_a_call_after_good_data(start_watched, connect):
    server = start_watched("--threads", 1)
    stub = connect(server)
    recipe = "f32[4000000] normal(0,{f32[4000000] iota(3999998,-1)})"
    received = bytearray()
    with pytest.raises(grpc.RpcError) as error:
        for response in stub.generate(recipe=recipe, chunk_bytes=MIB // 16):
            received += response.data
    assert error.value.code().name == "INVALID_ARGUMENT"
    assert error.value.details().startswith("bad element: normal: stddev[3999999] is -1")
    assert received and stub.fetch(recipe=recipe, slice=":-1").startswith(received)

    items = [{"recipe": "i8[3]"}, {"recipe": recipe, "slice": "-1"}]
    code, message = refusal(lambda: stub.fetch_batch(tensors=items))
    assert (code, message) == ("INVALID_ARGUMENT", "tensors[1]: " + error.value.details())
    wait_for_level(server, 'calls_total{method="GenerateTensor",status="INVALID_ARGUMENT"}', 1)
    wait_until_idle(server)


def test_a_window_counts_what_it_reads_of_its_operands(start_server, connect):
    server = start_server("--max-work", "1e10", "--memory-budget", "64MiB")
    stub = connect(server)
    for fields, flag in [
        *((fields, "--max-work") for fields in ENDLESS_ROWS),
        ({"recipe": "f32[1e12] | sort", "slice": ":1"}, "--max-work"),
        ({"recipe": "f32[2e7] | sort", "slice": ":1"}, "--memory-budget"),
        ({"recipe": "f32[1] {f32[2e7] | sort}[:1]"}, "--memory-budget"),
        ({"recipe": "i64[1e8] count({i8[9] uniform(0,8)})", "slice": ":1"}, "--memory-budget"),
    ]:
        code, message = refusal(lambda fields=fields: stub.fetch(**fields))
        assert code == "RESOURCE_EXHAUSTED" and flag in message, fields

    sides = [f"f32[1e6,1e6] normal seed={seed} stream=1" for seed in (1, 2)]
    a, b, total = (
        np.frombuffer(stub.fetch(recipe=recipe, slice="-2:,5:8"), "<f4")
        for recipe in (*sides, f"{sides[0]} | add({{{sides[1]}}})")
    )
    assert np.array_equal(a + b, total)


def test_a_parameter_counts_each_time_that_it_is_named(start_server, connect):
    stub = connect(start_server("--memory-budget", "32MiB"))
    raw = np.ones(20_000).tobytes()
    operand = f"{{i32[1] categorical(sha256:{hashlib.sha256(raw).hexdigest()}[20000])}}"

    def fetch(uses):
        recipe = f"i32[{uses}] concat({','.join([operand] * uses)})"
        request = stub.wire.message("GenerateTensorRequest", recipe=recipe)
        request.parameter_tensors.add(raw_values=raw)
        return stub.fetch(request)

    assert len(fetch(5)) == 20
    code, message = refusal(lambda: fetch(400))
    assert code == "RESOURCE_EXHAUSTED" and "--memory-budget" in message


def test_rows_take_turns_in_the_budget(start_watched, connect):
    server = start_watched("--memory-budget", "16MiB")
    stub = connect(server, options=NARROW_WINDOW)
    # The counts take more than half of the shared 8 MiB.
    recipes = [f"i64[600000] count({{i32[99] uniform(0,600000)}}) seed={seed}" for seed in range(3)]
    holder = stub.generate(recipe=recipes[0], chunk_bytes=MIB // 16)
    next(holder)
    code, message = refusal(lambda: stub.fetch(recipe=recipes[1]))
    assert code == "UNAVAILABLE" and "--memory-budget" in message
    holder.cancel()
    wait_until_idle(server)

    batch = stub.fetch_batch(tensors=[{"recipe": recipe} for recipe in recipes])
    assert [np.frombuffer(data, "<i8").sum() for data in batch] == [99] * 3
    assert len(set(batch)) == 3
    wait_until_idle(server)


@pytest.mark.parametrize("threads", [1, 2])
def test_long_rows_hold_up_nobody_and_can_be_cancelled(start_watched, connect, threads):
    server = start_watched("--threads", threads)
    busy, other = connect(server), connect(server)
    endless = [busy.generate(**fields, heartbeat_seconds=0.1) for fields in ENDLESS_ROWS]
    assert all(next(call).heartbeat for call in endless)
    wait_for_level(server, "heavy_streams", len(endless))

    # These rows are short enough for the pool, whose threads then wait for each other.
    rows = np.frombuffer(other.fetch(recipe="f32[2,100000]"), "<f4").reshape(2, -1)
    responses = other.generate(recipe="f32[2,100000] | sort", chunk_bytes=MIB // 16)
    assert read_stream(responses) == np.sort(rows).tobytes()
    assert all(call.cancel() for call in endless)
    wait_until_idle(server)


@pytest.mark.parametrize(
    "link",
    ["take({%s},{i8[4] permutation})", "gamma(1,{%s})", "{%s}"],
    ids=["take", "gamma", "cast"],
)
def test_the_deepest_recipe_fits_a_thread_whatever_the_limit(
    start_server, server_program, connect, link
):
    recipe = "f64[4] uniform(1e6,2e6)"
    for _ in range(99):
        recipe = "f64[4] " + link % recipe
    # A sanitizer's frames are larger.
    limit = 65536 if is_sanitized(server_program) else 1024
    server = start_server(through=["sh", "-c", f'ulimit -s {limit} && exec "$@"', "sh"])
    stub = connect(server)
    (response,) = stub.generate(recipe=recipe)
    assert np.all(np.frombuffer(response.data) > 0)
    assert stub.fetch(recipe=response.header.recipe) == response.data
    code, message = refusal(lambda: stub.fetch(recipe=f"f64[4] {{{recipe}}}"))
    assert code == "INVALID_ARGUMENT" and "limit" in message
