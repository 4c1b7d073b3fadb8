"""Recipes with operands, read from real servers."""

import pytest
from support.clients import INVALID, Job
from support.server import wait_until


def listed(count, start=0):
    return "[" + ",".join(str(start + i) for i in range(count)) + "]"


def job_of(kind, recipe):
    return Job(kind, ["int8[5]", recipe, "int8[6]"] if kind == "batch" else [recipe])


def test_large_parameters_travel_from_steps_and_operands(client, job, server):
    inner = f"{{f32[300] normal({listed(300)},1) | mul({listed(300, 1)})}}"
    recipe = f"f32[2,300] normal({inner},1) | add({listed(300)}) | add({listed(300, 2)}) seed=3"
    client.succeeds(job_of(job.kind, recipe), server.address)


@pytest.mark.parametrize("others", [[], ["int8[5]"]], ids=["alone", "in a batch"])
def test_a_recipe_too_long_for_a_header_is_served(client, server, others):
    recipe = f"f32[2,9000] {{f32[1000000000000000] normal}}[{listed(9000, 10**14)}]"
    # No argument of a command may be so long, but a plan's file can hold it.
    client.succeeds(Job("batch", [recipe, *others]), server.address)


def test_a_bad_element_after_data_fails_the_read_with_no_retry(client, job, start_server):
    server = start_server("--threads", 1)
    recipe = "f32[2000000] normal(0,{f32[2000000] iota(1999998,-1)})"
    message = client.fails(job_of(job.kind, recipe), server.address, INVALID)
    assert "bad element: " in message and "stddev[1999999]" in message
    assert "too old" not in message
    assert ('tensor "t00001": ' in message) == (job.kind == "batch")
    server.stop()
    (call,) = wait_until(lambda: server.logs("call"), "the call is logged")
    assert (call["status"], call["level"]) == ("INVALID_ARGUMENT", "info")
    assert call["bytes"] > 0


def test_a_bad_element_is_not_sought_on_another_replica(client, job, start_server):
    servers = [start_server(), start_server()]
    addresses = ",".join(server.address for server in servers)
    client.fails(job_of(job.kind, "f32[9] normal(0,{f32[9] constant(-1)})"), addresses, INVALID)
    assert [server.stop() for server in servers] == [0, 0]
    assert sum(len(server.logs("call")) for server in servers) == 1
