"""The timeout of a whole read, in the command and in Python.

Each read here would take longer than its timeout on any machine, so none depends on speed.
"""

import json
import math
import pickle
import subprocess

import pytest
from support.clients import TIMED_OUT, Job
from support.gate import Gate
from support.server import PATIENCE_SECONDS, wait_until

# Too large to share a call, so `verify` makes four, one after another.
LARGE = dict.fromkeys("abcd", "uint8[4200000] bits")


def trickle(call):
    for response in call.responses:
        if call.wait(0.1):
            yield response


def beat_for_ever(call):
    while call.wait(0.05):
        yield call.heartbeat


def start_late(call):
    """One such call fits in a timeout of 2 s, and three do not."""
    call.wait(0.7)
    return call.responses


@pytest.fixture
def tw():
    return pytest.importorskip("tensorwell")


@pytest.fixture
def command(command_program, tmp_path):
    """Runs in a folder that has LARGE as plan.json, and returns the errors."""
    (tmp_path / "plan.json").write_text(json.dumps({"tensors": LARGE}))

    def run(*words, status):
        result = subprocess.run(
            [command_program, *words],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert result.returncode == status, result.stderr
        return result.stderr

    return run


@pytest.mark.parametrize("timeout", [PATIENCE_SECONDS, math.inf])
def test_a_read_that_ends_in_time_is_whole(client, job, server, timeout):
    client.succeeds(job, server.address, timeout=timeout)


def test_it_ends_a_stream_that_trickles(client, replica):
    job = Job("tensor", ["uint8[400000] bits"])
    message = client.fails(job, replica(trickle).address, TIMED_OUT, timeout=1, chunk_bytes=4096)
    assert "the timeout of 1 s has passed" in message and "of 400000 bytes done" in message


def test_it_ends_a_call_that_sends_only_heartbeats(client, job, replica):
    relay = replica(beat_for_ever)
    assert "with 0 of " in client.fails(job, relay.address, TIMED_OUT, timeout=0.5)
    wait_until(lambda: not any(call.wait(0) for call in relay.calls), "its calls are cancelled")


def test_it_ends_a_stream_that_stalls(client, keep, server):
    address = keep(Gate(after=100_000)).before(server)
    job = Job("tensor", ["uint8[400000] bits"])
    assert "of 400000 bytes" in client.fails(job, address, TIMED_OUT, timeout=1, chunk_bytes=4096)


def test_it_ends_the_attempts_to_connect(client, job, reserve_address):
    client.fails(job, reserve_address(), TIMED_OUT, timeout=0.3)


@pytest.mark.parametrize("words", ["gen --shape 100,100,100", "verify made.safetensors"])
def test_a_commands_calls_share_it(command, replica, words):
    command("gen", "--plan", "plan.json", "-o", "made.safetensors", status=0)
    flags = ["--server", replica(start_late).address, "--timeout", "2"]
    assert "the timeout of 2 s" in command(*words.split(), *flags, status=1)


@pytest.mark.parametrize("words", ["health", "info", "dataset write plan.json data"])
def test_the_other_commands_take_it(command, start_server, words):
    frozen = start_server()
    frozen.freeze()
    flags = ["--server", frozen.address, "--timeout", "200ms"]
    assert "the timeout of 0.2 s" in command(*words.split(), *flags, status=1)


@pytest.mark.parametrize("text", ["0", "-1", "nan", "soon"])
def test_the_command_refuses_a_bad_one(command, server, text):
    message = command("health", "--server", server.address, f"--timeout={text}", status=2)
    assert "--timeout is" in message


@pytest.mark.parametrize("value", [0, -1, -math.inf, math.nan, "5"])
def test_python_refuses_a_bad_one(tw, value):
    with pytest.raises(ValueError, match=r"^timeout is"):
        tw.Server("127.0.0.1:1", timeout=value)


def test_the_servers_of_a_plans_tensors_count_from_the_start_of_its_read(tw, replica, tmp_path):
    servers = [tw.Server(replica(start_late).address, timeout=2) for _ in range(3)]
    plan = tw.Plan({str(i): tw.Tensor((2,), seed=i, server=s) for i, s in enumerate(servers)})
    with pytest.raises(TimeoutError):
        plan.read()
    with pytest.raises(TimeoutError):
        plan.save(tmp_path / "all.npz")


def test_it_survives_pickling_and_comes_out_of_files_and_datasets(tw, replica, tmp_path):
    server = pickle.loads(pickle.dumps(tw.Server(replica(beat_for_ever).address, timeout=0.2)))
    plan = tw.Plan({"a": "uint8[100]"})
    for name in ("all.safetensors", "all.npz"):
        with pytest.raises(TimeoutError, match="0 of 100 bytes"):
            plan.save(tmp_path / name, server=server)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TimeoutError):
        tw.write_dataset(plan, tmp_path / "data", server=server)
    tw.write_dataset(plan, tmp_path / "data")
    with pytest.raises(TimeoutError):
        tw.verify_dataset(tmp_path / "data", server=server)
