"""What the command says of a replica that misbehaves. tests/client/faults has what it does."""

import pytest
from support.relays import Replica

TENSOR = ["--recipe", "uint16[3000000] bits seed=5"]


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
