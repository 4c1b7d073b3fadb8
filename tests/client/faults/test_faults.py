"""What can go wrong with a server, and what both clients must do about it."""

import dataclasses
import socket
from collections.abc import Mapping, Sequence

import pytest
import xxhash
from support.clients import DENIED, GAVE_UP, NOT_UNDERSTOOD, REFUSED, Job
from support.relays import BrokenLink, HttpProxy, Script

STREAMS = ("tensor", "batch")
ALL = (*STREAMS, "digest")
CHUNKS = {"chunk_bytes": 16000}
IMPATIENT = {"silence_timeout": 0.5}


def refuse(code, after=0):
    def script(call):
        yield from call.responses[:after]
        call.abort(code)

    return script


def edit(change):
    def script(call):
        change(call)
        return call.responses

    return script


def rearrange(change):
    return lambda call: change(call.responses)


def hang(after):
    def script(call):
        yield from call.responses[:after]
        call.wait()

    return script


def beat_for_ever(after):
    def script(call):
        yield from call.responses[:after]
        while call.wait(0.05):
            yield call.heartbeat

    return script


def flip_a_bit(index):
    def change(call):
        response = call.responses[min(index, len(call.responses) - 1)]
        response.data = response.data[:-1] + bytes([response.data[-1] ^ 1])

    return edit(change)


def resize(index, change):
    """The checksum and the sizes agree with the new data."""

    def apply(call):
        response = call.responses[index]
        data = change(response.data)
        if call.method == "GenerateTensors":
            response.pieces[-1].byte_count += len(data) - len(response.data)
        response.data, response.checksum = data, xxhash.xxh3_64_intdigest(data)

    return edit(apply)


@edit
def drop_the_header(call):
    call.header_holder.ClearField("header")


@edit
def reseed(call):
    header = call.header_holder.header
    header.recipe = header.recipe.replace("seed=5", "seed=6")


@edit
def shift_the_window(call):
    """The shape and the size stay the same."""
    header = call.header_holder.header
    if call.method == "GenerateTensors":
        header.slice = "::-1"
    else:
        header.window.axes[0].start = 0


@edit
def reshape(call):
    call.header_holder.header.shape.append(1)


@edit
def enlarge(call):
    call.header_holder.header.byte_size += 2


@edit
def misnumber_a_piece(call):
    call.responses[2].pieces[0].index += 1


@edit
def overstate_a_piece(call):
    call.responses[2].pieces[-1].byte_count += 2


@edit
def pad_the_data(call):
    response = call.responses[2]
    response.data += b"??"
    response.checksum = xxhash.xxh3_64_intdigest(response.data)


@edit
def shorten_the_digest(call):
    call.header_holder.sha256 = call.header_holder.sha256[:-1]


@edit
def hash_another_range(call):
    call.header_holder.header.range.count -= 1
    call.header_holder.sha256 = "0" * 64


@dataclasses.dataclass
class Fault:
    script: Script
    jobs: Sequence[str] = ALL
    # Some good data comes first, and must not be asked for again.
    in_midstream: bool = False
    options: Mapping[str, object] = dataclasses.field(default_factory=dict)
    error: Mapping[str, object] | None = None
    mention: str = "as the test says"  # In the error, or in the command's warning.


# When one of these strikes once, the read succeeds.
PASSING = {
    "bad checksum": Fault(flip_a_bit(2), STREAMS, True, mention="checksum"),
    "chunk skipped": Fault(
        rearrange(lambda r: r[:2] + r[3:]), STREAMS, True, mention="byte_offset"
    ),
    "chunk repeated": Fault(
        rearrange(lambda r: r[:2] + r[1:]), STREAMS, True, mention="byte_offset"
    ),
    "short stream": Fault(rearrange(lambda r: r[:-1]), STREAMS, True, mention="ends early"),
    "long stream": Fault(resize(-1, lambda data: data + b"??"), STREAMS, True, mention="left"),
    "split element": Fault(resize(2, lambda data: data[:-1]), STREAMS, True, mention="elements"),
    "eviction": Fault(refuse("CANCELLED", after=2), STREAMS, True),
    "reset": Fault(refuse("INTERNAL", after=2), STREAMS, True),
    "limit in midstream": Fault(refuse("RESOURCE_EXHAUSTED", after=2), STREAMS, True),
    "piece of another tensor": Fault(misnumber_a_piece, ["batch"], True, mention="index"),
    "piece past the data": Fault(overstate_a_piece, ["batch"], True, mention="malformed"),
    "data past the pieces": Fault(pad_the_data, ["batch"], True, mention="malformed"),
    "malformed digest": Fault(shorten_the_digest, ["digest"], mention="malformed"),
    "digest of another range": Fault(hash_another_range, ["digest"], mention="another range"),
    "no response": Fault(rearrange(lambda r: []), mention="ends early"),
    "no header": Fault(drop_the_header, STREAMS, mention="no header"),
    "digest with no header": Fault(drop_the_header, ["digest"], mention="malformed"),
    "not a message": Fault(rearrange(lambda r: [b"\x1a\xff\xff"]), mention="malformed"),
    "overload": Fault(refuse("UNAVAILABLE")),
    "silence": Fault(hang(after=0), options=IMPATIENT, mention="no answer"),
    "silence in midstream": Fault(hang(after=2), STREAMS, True, IMPATIENT, mention="no answer"),
    "only heartbeats": Fault(beat_for_ever(after=0), options=IMPATIENT, mention="heartbeats"),
    "only heartbeats in midstream": Fault(
        beat_for_ever(2), STREAMS, True, IMPATIENT, mention="heartbeats"
    ),
}

# When one of these strikes every time, the client gives up, but another replica can serve.
LASTING = {
    "bad checksum": Fault(flip_a_bit(0), STREAMS, error=GAVE_UP, mention="checksum"),
    "no header": Fault(drop_the_header, STREAMS, error=GAVE_UP, mention="header"),
    "overload": Fault(refuse("UNAVAILABLE"), options={"retry_timeout": 0.2}, error=GAVE_UP),
    "too old": Fault(refuse("UNIMPLEMENTED"), error=NOT_UNDERSTOOD, mention="too old"),
    "recipe unknown": Fault(refuse("INVALID_ARGUMENT"), error=NOT_UNDERSTOOD),
}

# These end the read at once.
PERMANENT = {
    "another spec": Fault(reseed, error=REFUSED, mention="seed=6"),
    "another window": Fault(shift_the_window, error=REFUSED, mention="window"),
    "another shape": Fault(reshape, error=REFUSED, mention="disagree"),
    "another size": Fault(enlarge, error=REFUSED, mention="disagree"),
    "limit": Fault(refuse("RESOURCE_EXHAUSTED"), error=REFUSED),
    "bad token": Fault(refuse("UNAUTHENTICATED"), error=DENIED),
    "forbidden": Fault(refuse("PERMISSION_DENIED"), error=DENIED),
}


def each(table):
    """The cases that wait out a silence are slow."""
    cases = [
        pytest.param(
            fault,
            kind,
            id=f"{name.replace(' ', '_')}-{kind}",
            marks=[pytest.mark.slow] if fault.options is IMPATIENT else [],
        )
        for name, fault in table.items()
        for kind in fault.jobs
    ]
    return pytest.mark.parametrize(("fault", "job"), cases, indirect=["job"])


def assert_tried_once(requests):
    """A client may go on to a smaller batch, but repeats nothing."""
    assert 0 < len(requests) == len(set(requests)) <= 5


def requests_to(replica):
    return [(call.method, call.request.SerializeToString()) for call in replica.calls]


@each(PASSING)
def test_a_passing_fault_is_mended(client, job, replica, fault):
    faulty = replica(fault.script, times=1)
    outcome = client.succeeds(job, faulty.address, **CHUNKS, **fault.options)
    if client.name == "command":
        assert fault.mention in outcome.message
    first, second, *_ = faulty.calls
    assert (second.data_bytes < first.data_bytes) == fault.in_midstream


@pytest.mark.parametrize("job", ["tensor"], indirect=True)
@pytest.mark.parametrize(
    "script",
    [
        *(
            PASSING[n].script
            for n in ("bad checksum", "chunk skipped", "chunk repeated", "eviction")
        ),
        rearrange(lambda r: r[:2]),
    ],
)
def test_a_stream_resumes_from_its_last_good_byte(client, job, replica, script):
    faulty = replica(script, times=2)
    client.succeeds(job, faulty.address, chunk_bytes=4000)
    assert [call.request.range.first for call in faulty.calls] == [0, 4000, 8000]


@each(LASTING)
def test_a_lasting_fault_is_given_up_on(client, job, replica, fault):
    faulty = replica(fault.script)
    message = client.fails(job, faulty.address, fault.error, **CHUNKS, **fault.options)
    assert fault.mention in message and faulty.address in message
    assert ("upgrade" in message) == (fault.error is NOT_UNDERSTOOD)
    assert len(faulty.calls) <= 6
    if fault.error is NOT_UNDERSTOOD:
        assert_tried_once(requests_to(faulty))


@each(LASTING)
def test_a_lasting_fault_is_passed_over(client, job, replica, server, fault):
    # Two of three, so that it is likely that one is picked first.
    faulty = [replica(fault.script).address for _ in range(2)]
    client.succeeds(job, ",".join([*faulty, server.address]), **CHUNKS)


@each(PERMANENT)
def test_a_permanent_fault_is_tried_once(client, job, replica, fault):
    faulty = replica(fault.script)
    message = client.fails(job, faulty.address, fault.error, **CHUNKS)
    assert fault.mention in message and faulty.address in message
    assert_tried_once(requests_to(faulty))


def test_the_fitting_method_is_used_and_asks_for_heartbeats(client, job, replica):
    watched = replica()
    client.succeeds(job, watched.address)
    [call] = watched.calls
    methods = {"tensor": "GenerateTensor", "batch": "GenerateTensors", "digest": "StreamDigest"}
    assert call.method == methods[job.kind]
    assert call.request.heartbeat_seconds > 0


def test_heartbeats_may_come_before_any_response(client, job, replica):
    def beat(call):
        for response in call.responses:
            yield from (call.heartbeat, call.heartbeat, response)

    beating = replica(beat)
    client.succeeds(job, beating.address, **CHUNKS)
    assert len(beating.calls) == 1


def test_a_server_that_evicts_the_first_request_has_been_reached(client, job, replica):
    def evict_after_the_connect_timeout(call):
        call.wait(0.1)
        call.abort("UNAVAILABLE", "evicted: the request was slow to arrive")

    evicting = replica(evict_after_the_connect_timeout, times=3)
    client.succeeds(job, evicting.address, connect_timeout=0.01)
    assert len(evicting.calls) == 4


@pytest.mark.slow
def test_an_old_replica_behind_a_name_condemns_only_itself(client, replica, tmp_path):
    old = replica(refuse("UNIMPLEMENTED"))
    new = replica(listen=f"127.0.0.2:{old.port}")
    (tmp_path / "hosts").write_text("127.0.0.1 fleet.test\n127.0.0.2 fleet.test\n")
    script = 'mount --bind "$0" /etc/hosts && RESOLV_MULTI=on exec "$@"'
    through = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "hosts"]
    # It is large enough to be striped, so both addresses are tried.
    job = Job("tensor", ["uint8[12000000] bits"])
    client.succeeds(job, f"fleet.test:{old.port}", through=through)
    assert len(old.calls) == 1
    assert sum(call.data_bytes for call in new.calls) == 12000000


@pytest.mark.parametrize("job", STREAMS, indirect=True)
def test_a_cut_connection_is_resumed(client, job, keep, server):
    link = keep(BrokenLink(server, after=50000, cut=True))
    client.succeeds(job, link.address, **CHUNKS)
    assert link.connections >= 2


@pytest.mark.slow
@pytest.mark.parametrize("job", STREAMS, indirect=True)
def test_a_connection_that_goes_dead_is_replaced(client, job, keep, server):
    link = keep(BrokenLink(server, after=50000, cut=False))
    client.succeeds(job, link.address, **CHUNKS, **IMPATIENT)
    assert link.connections >= 2


def test_a_replica_that_refuses_connections_is_passed_over_or_named(client, job, keep, server):
    reserved = keep(socket.socket())
    reserved.bind(("127.0.0.1", 0))
    dead = f"127.0.0.1:{reserved.getsockname()[1]}"
    for _ in range(2):  # Python remembers the first read's failure.
        client.succeeds(job, f"{dead}, {server.address}")
    message = client.fails(job, dead, GAVE_UP, connect_timeout=0.1)
    assert "no server" in message and dead in message


@pytest.mark.slow
def test_a_frozen_server_is_passed_over_or_named(client, job, start_server, server):
    frozen = start_server()
    frozen.freeze()
    client.succeeds(job, f"{frozen.address},{server.address}", **IMPATIENT)
    message = client.fails(job, frozen.address, GAVE_UP, connect_timeout=0.2, **IMPATIENT)
    assert "no server is reachable" in message and frozen.address in message


def test_a_real_limit_is_named(client, job, start_server):
    limited = start_server("--max-work", 1000)
    assert "--max-work" in client.fails(job, limited.address, REFUSED)


def test_a_real_token_is_needed_and_tried_once(client, job, start_server, tmp_path):
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    right.write_text("s3cret-s3cret-s3cret\n")
    wrong.write_text("guess-guess-guess\n")
    guarded = start_server("--token-file", right)
    client.succeeds(job, guarded.address, token_file=right)
    message = client.fails(job, guarded.address, DENIED, token_file=wrong)
    assert "token" in message and "guess" not in message
    guarded.stop()
    assert [call["status"] for call in guarded.logs("call")].count("UNAUTHENTICATED") == 1


def assert_blames_the_proxy(message, status):
    assert f"HTTP status {status}" in message and "proxy" in message
    assert "upgrade" not in message and "tls" not in message.lower()


@pytest.mark.parametrize("status", [404, 413])
def test_a_proxys_refusal_is_tried_once(client, job, keep, server, status):
    proxy = keep(HttpProxy(server, status))
    assert_blames_the_proxy(client.fails(job, proxy.address, REFUSED), status)
    assert_tried_once(proxy.requests)


@pytest.mark.parametrize("status", [502, 503])
def test_a_proxy_with_no_backend_is_waited_for(client, job, keep, server, status):
    proxy = keep(HttpProxy(server, status, times=1))
    client.succeeds(job, proxy.address)
    assert len(proxy.requests) == 1

    proxy = keep(HttpProxy(server, status))
    assert_blames_the_proxy(client.fails(job, proxy.address, GAVE_UP, retry_timeout=0.1), status)


@pytest.mark.parametrize("client", ["python"], indirect=True)
def test_a_page_with_no_error_status_is_asked_for_again(client, job, keep, server):
    # To grpcio, this looks just as a page whose status it has lost does.
    proxy = keep(HttpProxy(server, 200, ends_page=True))
    message = client.fails(job, proxy.address, GAVE_UP, retry_timeout=1e-9)
    assert "a proxy answers with a page that is not gRPC" in message
    assert len(proxy.requests) == 5
