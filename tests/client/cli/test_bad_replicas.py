"""What the command says of a replica that misbehaves. tests/client/faults has what it does."""

import pytest
from support.relays import Replica

TENSOR = ["--recipe", "uint16[3000000] bits seed=5"]


def flip_a_bit(call):
    last = call.responses[-1]
    last.data = bytes([last.data[0] ^ 1]) + last.data[1:]
    return call.responses


def drop_the_header(call):
    call.header_holder.ClearField("header")
    return call.responses


def fail_midway(call):
    yield call.responses[0]
    call.abort("INTERNAL")


def hang_midway(call):
    yield call.responses[0]
    call.wait()


FAULTS = {
    "corrupt": (flip_a_bit, "checksum"),
    "skip": (lambda call: [call.responses[0], *call.responses[2:]], "byte_offset"),
    "repeat": (lambda call: [call.responses[0], *call.responses], "byte_offset"),
    "truncate": (lambda call: call.responses[:-1], "ends early"),
    "nothing": (lambda call: [], "ends early"),
    "headless": (drop_the_header, "no header"),
    "broken": (fail_midway, "as the test says"),
    "hung-yet-healthy": (hang_midway, "no answer"),
}


@pytest.mark.parametrize(("script", "mention"), FAULTS.values(), ids=FAULTS)
def test_resumes_after_a_passing_fault(cli, stub, script, mention):
    with Replica(stub, script, times=1) as replica:
        flags = ["--server", replica.address, "--connect-timeout", "60"]
        if script is hang_midway:
            flags += ["--silence-timeout", "0.5"]
        result = cli("gen", *TENSOR, *flags, "-o", "-", text=False)
    assert result.stdout == cli.raw(*TENSOR)
    assert mention in result.stderr.decode()


def test_retries_are_spaced_and_end(cli, stub):
    with Replica(stub, lambda call: call.abort("UNAVAILABLE")) as busy:
        flags = ["--shape", "2", "--server", busy.address, "--retry-timeout", "1"]
        assert "gave up after 1 s" in cli.error("gen", *flags, status=1)
    assert len(busy.calls) <= 7


@pytest.mark.parametrize("field", ["recipe", "window", "shape"])
def test_replicas_that_disagree_are_an_error_not_a_mixture(cli, stub, server, field):
    def disagree(call):
        header = call.header_holder.header
        if field == "recipe":
            header.recipe = header.recipe.replace("seed=5", "seed=6")
        else:
            header.ClearField(field)
        return call.responses

    with Replica(stub, disagree) as odd:
        both = ["--server", f"{server.address},{odd.address}"]
        message = cli.error("gen", *TENSOR, *both, "-o", "a.npy", status=1)
        assert odd.address in message and "disagree" in message
        assert cli.files() == []
        assert "disagree" in cli.error("digest", *TENSOR, "--server", odd.address, status=1)
