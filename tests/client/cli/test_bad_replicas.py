"""Replicas that misbehave: gRPC proxies that alter what a real server says."""

import contextlib
import threading

import grpc
import pytest
from support.relays import Replica

TENSOR = ["--recipe", "uint16[3000000] bits seed=5"]


@pytest.fixture
def replica(stub):
    """`alter(responses, context)` stands in for the responses of its first `calls` calls."""
    with contextlib.ExitStack() as stack:

        def start(alter, calls=float("inf")):
            def script(call):
                return alter(call.responses, call.context)

            return stack.enter_context(Replica(stub, script, calls))

        yield start


def refuse(code):
    return lambda responses, context: context.abort(code, "as the test says")


def flip_a_bit(responses, context):
    last = responses[-1]
    last.data = bytes([last.data[0] ^ 1]) + last.data[1:]
    return responses


def drop_the_header(responses, context):
    responses[0].ClearField("header")
    return responses


def fail_midway(responses, context):
    yield responses[0]
    context.abort(grpc.StatusCode.INTERNAL, "as the test says")


def hang_midway(responses, context):
    yield responses[0]
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()


FAULTS = {
    "corrupt": (flip_a_bit, "checksum"),
    "skip": (lambda r, _: [r[0], *r[2:]], "byte_offset"),
    "repeat": (lambda r, _: [r[0], *r], "byte_offset"),
    "truncate": (lambda r, _: r[:-1], "ends early"),
    "nothing": (lambda r, _: [], "ends early"),
    "headless": (drop_the_header, "no header"),
    "broken": (fail_midway, "as the test says"),
    "hung-yet-healthy": (hang_midway, "no answer"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_resumes_after_a_passing_fault(cli, replica, fault):
    alter, mention = FAULTS[fault]
    flags = ["--server", replica(alter, calls=1).address, "--connect-timeout", "60"]
    if alter is hang_midway:
        flags += ["--silence-timeout", "0.5"]
    result = cli("gen", *TENSOR, *flags, "-o", "-", text=False)
    assert result.stdout == cli.raw(*TENSOR)
    assert mention in result.stderr.decode()


def test_a_replica_that_always_corrupts_is_given_up(cli, replica, server):
    bad = replica(flip_a_bit)
    assert "checksum" in cli.error("gen", *TENSOR, "--server", bad.address, "-o", "a.npy", status=1)
    assert cli.files() == []
    assert len(bad.calls) <= 6
    assert cli.raw(*TENSOR, "--server", f"{bad.address},{server.address}") == cli.raw(*TENSOR)


def test_a_replica_too_old_for_the_spec_is_passed_over(cli, replica, server):
    old = replica(refuse(grpc.StatusCode.UNIMPLEMENTED))
    assert cli.raw(*TENSOR, "--server", f"{old.address},{server.address}") == cli.raw(*TENSOR)
    assert len(old.calls) == 1
    assert "as the test says" in cli.error("digest", *TENSOR, "--server", old.address)
    assert len(old.calls) == 2


@pytest.mark.parametrize(
    ("code", "status"),
    [("INVALID_ARGUMENT", 2), ("PERMISSION_DENIED", 1), ("RESOURCE_EXHAUSTED", 1)],
)
def test_a_permanent_error_is_not_retried(cli, replica, code, status):
    stern = replica(refuse(grpc.StatusCode[code]))
    assert "as the test says" in cli.error(
        "digest", *TENSOR, "--server", stern.address, status=status
    )
    assert len(stern.calls) == 1


def test_retries_are_spaced_and_end(cli, replica):
    busy = replica(refuse(grpc.StatusCode.UNAVAILABLE))
    flags = ["--shape", "2", "--server", busy.address, "--retry-timeout", "1"]
    assert "gave up after 1 s" in cli.error("gen", *flags, status=1)
    assert len(busy.calls) <= 7


@pytest.mark.parametrize("field", ["recipe", "window", "shape"])
def test_replicas_that_disagree_are_an_error_not_a_mixture(cli, replica, server, field):
    def disagree(responses, context):
        header = getattr(responses[0], "result", responses[0]).header
        if field == "recipe":
            header.recipe = header.recipe.replace("seed=5", "seed=6")
        else:
            header.ClearField(field)
        return responses

    odd = replica(disagree)
    both = ["--server", f"{server.address},{odd.address}"]
    message = cli.error("gen", *TENSOR, *both, "-o", "a.npy", status=1)
    assert odd.address in message and "disagree" in message
    assert cli.files() == []
    assert "disagree" in cli.error("digest", *TENSOR, "--server", odd.address, status=1)
