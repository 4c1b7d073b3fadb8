"""GenerateTensors, StreamDigest and heartbeats, through a stock stub."""

import hashlib
import itertools

import pytest
from support.loads import (
    FAR_SEQUENTIAL,
    MIB,
    NARROW_WINDOW,
    TERABYTE,
    attach_weights,
    delimited,
    wait_for_level,
    wait_until_idle,
)
from support.server import wait_until
from support.wire import read_batch, refusal

TORCH = "f32[300000] uniform profile=torch"
MIXED = [
    {"recipe": "f32[0]"},
    {"recipe": "u8[3] seed=1"},
    {"recipe": "f64[5000] normal"},
    {"recipe": "f64[5000] normal", "range": {"first": 17, "count": 0}},
    {"recipe": "f64[5000] normal", "range": {"first": 4000}},
    {"recipe": "f64[5000] normal", "slice": "::-7"},
    {"recipe": "f32[9,9]", "slice": "[5,1,5],:"},
    {"recipe": "f32[9,9]", "window": {"axes": [{"start": 2, "drop": True}]}},
    {"spec": {"dtype": "DTYPE_STRING", "string_bytes": 13, "shape": [700]}},
    {"recipe": TORCH, "range": {"first": 1000, "count": 3000}},
    {"recipe": TORCH, "range": {"first": 10, "count": 3000}},
    {"recipe": "i32[500] permutation profile=torch"},
    {"recipe": TORCH, "slice": "-9:"},
    {"recipe": "f32[2,0]"},
]


@pytest.mark.parametrize("chunk_bytes", [0, 100, 4099])
@pytest.mark.parametrize("items", [MIXED, MIXED[:9]], ids=["sequential", "parallel"])
def test_each_item_has_the_bytes_of_its_own_call(stub, items, chunk_bytes):
    responses = list(stub.generate_batch(tensors=items, chunk_bytes=chunk_bytes))
    assert read_batch(responses) == [stub.fetch(**item) for item in items]
    assert max(len(response.data) for response in responses) <= (chunk_bytes or MIB)

    firsts = [p for response in responses for p in response.pieces if p.HasField("header")]
    for item, piece in zip(items, firsts, strict=True):
        alone, header = next(stub.generate(**item)), piece.header
        assert (header.recipe, header.shape) == (alone.header.recipe, alone.header.shape)
        assert (header.byte_size, piece.byte_offset) == (alone.header.byte_size, alone.byte_offset)
        assert bool(header.slice) == ("slice" in item or "window" in item)
        if header.slice:
            assert stub.fetch(recipe=header.recipe, slice=header.slice) == stub.fetch(**item)


def test_a_piece_holds_an_element_that_is_longer_than_the_chunk(stub):
    items = [{"recipe": "f64[2]"}, {"recipe": "f32[0]"}, {"recipe": "f32[1]"}]
    responses = list(stub.generate_batch(tensors=items, chunk_bytes=1))
    assert [len(response.data) for response in responses if response.data] == [8, 8, 4]
    assert read_batch(responses) == [stub.fetch(**item) for item in items]


def test_small_tensors_share_responses_and_large_ones_span_them(start_server, connect):
    server = start_server("--stall-timeout", "1h")
    stub = connect(server)
    items = [{"recipe": f"f32[1024] seed={seed}"} for seed in range(1000)]
    items.append({"recipe": "u8[3000000]"})
    responses = list(stub.generate_batch(tensors=items))
    assert len(responses) < 12
    data = read_batch(responses)
    for i in (0, 255, 256, 999, 1000):
        assert data[i] == stub.fetch(**items[i])
    (call,) = wait_until(lambda: [c for c in server.logs("call") if "tensors" in c], "it is logged")
    assert (call["method"], call["tensors"], call["bytes"]) == ("GenerateTensors", 1001, 7096000)


def test_headers_never_make_a_response_too_large(stub):
    items = [
        {"recipe": "u8[1000000000,0]", "slice": str([[10**8 + i] * 30_000])} for i in range(16)
    ]
    assert stub.fetch_batch(tensors=items) == [b""] * 16


def test_largest_batch_is_served_and_one_more_is_refused(stub):
    most = stub.info().limits.max_batch_tensors
    item = delimited(1, delimited(2, b"u8[1]"))
    assert len(stub.fetch_batch(item * most)) == most
    code, message = refusal(lambda: stub.fetch_batch(item * (most + 1)))
    assert (code, "max_batch_tensors" in message) == ("RESOURCE_EXHAUSTED", True)


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        ({}, "INVALID_ARGUMENT"),
        ({"recipe": "f32[2] nonsense"}, "INVALID_ARGUMENT"),
        ({"recipe": "f32[2]", "slice": "5"}, "INVALID_ARGUMENT"),
        ({"recipe": "f32[2]", "range": {"first": 3}}, "INVALID_ARGUMENT"),
        ({"recipe": f"f32[2] normal(sha256:{'0' * 64}[2])"}, "INVALID_ARGUMENT"),
        ({"spec": {"version": 9}}, "UNIMPLEMENTED"),
        ({"recipe": "f32[1e18]"}, "RESOURCE_EXHAUSTED"),
        ({"recipe": "i64[100000000] permutation profile=torch"}, "RESOURCE_EXHAUSTED"),
    ],
)
def test_bad_item_is_named_before_any_data(stub, bad, code):
    got, message = refusal(lambda: next(stub.generate_batch(tensors=[{"recipe": "f32[2]"}, bad])))
    assert (got, message[:12]) == (code, "tensors[1]: ")


def test_empty_batch_is_refused(stub):
    assert refusal(lambda: stub.fetch_batch(tensors=[]))[0] == "INVALID_ARGUMENT"


def test_work_is_summed_but_a_sequential_engine_is_passed_once(start_server, connect):
    stub = connect(start_server("--max-work", "2e7"))
    item = {"recipe": "u32[1000000] bits"}
    assert stub.fetch_batch(tensors=[item])
    message = refusal(lambda: stub.fetch_batch(tensors=[item] * 100))[1]
    assert "--max-work" in message and "tensors[" not in message

    recipe = "i32[200000] uniform(0,1000) profile=tflite"
    shards = [{"recipe": recipe, "range": {"first": i * 200, "count": 200}} for i in range(1000)]
    assert b"".join(stub.fetch_batch(tensors=shards)) == stub.fetch(recipe=recipe)
    assert "--max-work" in refusal(lambda: stub.fetch_batch(tensors=shards[::-1]))[1]


@pytest.mark.parametrize("seeds", [[0] * 40, range(12), [0, 1, 1, 0, 2, 0]], ids=str)
def test_batch_fits_wherever_its_largest_tensor_does(start_watched, connect, seeds):
    server = start_watched("--memory-budget", "4MiB")
    stub = connect(server)
    request = stub.wire.message("GenerateTensorsRequest")
    weights = attach_weights(request, 40_000)
    expected = []
    for i, seed in enumerate(seeds):
        item = {"recipe": f"i32[4000] {weights} seed={seed}", "range": {"first": i, "count": 99}}
        request.tensors.append(stub.wire.message("BatchItem", **item))
        alone = stub.wire.message("GenerateTensorRequest", **item)
        attach_weights(alone, 40_000)
        expected.append(stub.fetch(alone))
    assert stub.fetch_batch(request) == expected

    tables = [
        {"recipe": f"i32[200000] permutation profile=torch seed={s}", "slice": ":4"}
        for s in range(4)
    ]
    assert stub.fetch_batch(tensors=tables) == [stub.fetch(**table) for table in tables]
    wait_until_idle(server)


def test_unread_batch_is_evicted(start_watched, connect):
    server = start_watched("--stall-timeout", "200ms")
    batch = connect(server, options=NARROW_WINDOW).generate_batch(tensors=[{"recipe": TERABYTE}])
    wait_for_level(server, "evictions_total", 1)
    wait_until_idle(server)
    assert refusal(lambda: list(batch))[0] == "CANCELLED"


def test_streamed_digest_is_the_digest(stub):
    fields = {"recipe": "f32[300000]", "slice": "5:"}
    (response,) = stub.stream_digest(digest=fields)
    assert response.result == stub.digest(**fields)
    assert response.result.sha256 == hashlib.sha256(stub.fetch(**fields)).hexdigest()
    assert response.bytes_done == 4 * 299995
    assert refusal(lambda: list(stub.stream_digest()))[0] == "INVALID_ARGUMENT"


def test_heartbeats_fill_a_silence_when_asked_for(start_watched, connect):
    server = start_watched()
    stub = connect(server)
    unasked = stub.generate(**FAR_SEQUENTIAL)
    single = stub.generate(**FAR_SEQUENTIAL, heartbeat_seconds=1e-9)
    batch = stub.generate_batch(tensors=[FAR_SEQUENTIAL], heartbeat_seconds=0.1)
    digest = stub.stream_digest(digest={"recipe": TERABYTE}, heartbeat_seconds=0.1)
    for beat in (next(single), next(single), next(batch), next(batch)):
        assert [field.name for field, _ in beat.ListFields()] == ["heartbeat"]
    assert not next(beat for beat in digest if beat.bytes_done > 0).HasField("result")
    assert all(call.cancel() for call in (single, batch, digest))
    server.kill()
    assert refusal(lambda: next(unasked))[0] == "UNAVAILABLE"


@pytest.mark.parametrize("seconds", [0.1, -1, "NaN", "Infinity"])
def test_heartbeats_leave_the_data_whole(stub, seconds):
    item = {"recipe": "i32[5000000] uniform(0,1000) profile=tflite", "slice": "-5:"}
    responses = stub.generate_batch(tensors=[item], heartbeat_seconds=seconds)
    if seconds == 0.1:
        responses = itertools.filterfalse(lambda response: response.heartbeat, responses)
    assert [len(data) for data in read_batch(responses)] == [20]
