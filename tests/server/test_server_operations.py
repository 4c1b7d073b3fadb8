"""Flags, logs, metrics and shutdown."""

import contextlib
import os
import signal
import socket
import subprocess
import time
import urllib.error

import grpc
import pytest
from support.server import PATIENCE_SECONDS, server_environment, wait_until
from support.wire import HEALTH, read_stream, refusal


def test_flags_override_variables_and_are_reported(start_server, connect):
    variables = {
        "TENSORWELL_THREADS": "3",
        "TENSORWELL_MAX_STREAMS": "not read",
        "TENSORWELL_MEMORY_BUDGET": "1.5 GiB",
        "TENSORWELL_MAX_WORK": "",
        "TENSORWELL_PORT": "tcp://127.0.0.1:50051",  # Kubernetes sets this for a Service.
    }
    flags = "--max-streams", "010", "--stall-timeout", "1500ms", "--drain-timeout=2.5"
    info = connect(start_server(*flags, env=variables)).info()
    limits = info.limits
    assert (info.thread_count, limits.max_streams, limits.memory_budget_bytes) == (3, 10, 3 << 29)
    assert (limits.stall_timeout_seconds, limits.drain_timeout_seconds) == (1.5, 2.5)
    assert limits.max_work == 10**14
    assert info.vector_target
    assert info.version


def test_pool_follows_the_cpus_that_the_process_may_use(start_server, connect):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        server = start_server()
    finally:
        os.sched_setaffinity(0, allowed)
    assert connect(server).info().thread_count == 1


@pytest.mark.parametrize("threads", ["-1", "4097", "many"])
def test_a_bad_count_is_given_its_own_range(run_server, threads):
    assert "from 0 to 4096" in run_server("--threads", threads).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--threads", "-1"],
        ["--max-streams", "0"],
        ["--drain-delay", "-1"],
        ["--listen", "127.0.0.1:0,unix:"],
        ["--max-work", "18446744073709551616"],
        ["--memory-budget", "1KiB"],
        ["--max-request-bytes", "lots"],
        ["--drain-timeout", "soon"],
        ["--stall-timeout", "0"],
        ["--listen", "127.0.0.1"],
        ["--listen", "127.0.0.1:65536"],
        ["--listen", ":0"],
        ["--metrics-listen", "0"],
        ["--log-level", "loud"],
        ["--no-such-flag"],
    ],
    ids=" ".join,
)
def test_bad_flag_is_named(run_server, flags):
    result = run_server(*flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert flags[0] in result.stderr


def test_bad_variable_is_named(run_server):
    result = run_server(env={"TENSORWELL_THREADS": "many"})
    assert result.returncode == 2
    assert "TENSORWELL_THREADS" in result.stderr


def test_help_shows_the_loopback_default(run_server, stub):
    assert "127.0.0.1:50051" in run_server("--help").stdout
    assert run_server("--version").stdout == f"tensorwell-server {stub.info().version}\n"


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen"])
def test_port_in_use_stops_start_up(run_server, server, flag):
    result = run_server(flag, server.address)
    assert (result.returncode, result.stdout) == (1, "")
    assert flag in result.stderr


def test_each_call_is_one_json_line_and_its_text_stays_text(start_watched, connect):
    server = start_watched()
    stub = connect(server)
    awkward = 'a"}\n{"event":"forged"} %v {} \x1b[31m'
    stub.health()
    recipe = next(stub.generate(spec={"shape": [5], "name": awkward})).header.recipe
    refusal(lambda: stub.digest(recipe=awkward))
    refusal(lambda: stub.fetch(b"\x12\x02\xff\xfe"))
    refusal(lambda: stub.channel.unary_unary("/forged.Service/Method")(b""))
    wait_until(lambda: len(server.logs("call")) == 4, "the calls are logged")
    assert "forged" not in server.metrics_text()
    stub.channel.close()
    assert server.stop() == 0

    assert server.stdout.read() == ""
    assert len(server.logs()) == server.log_path.read_text().count("\n")
    assert "\x1b" not in server.log_path.read_text()
    assert {record["event"] for record in server.logs()} <= {
        "start",
        "call",
        "grpc",
        "drain",
        "stop",
    }
    calls = {(record["method"], record["status"]): record for record in server.logs("call")}
    served = calls["GenerateTensor", "OK"]
    assert (served["recipe"], served["bytes"], served["level"]) == (recipe, 20, "info")
    assert "127.0.0.1" in served["peer"]
    assert calls["DigestTensor", "INVALID_ARGUMENT"]["message"]
    assert calls["unknown", "UNIMPLEMENTED"]["level"] == "warning"


def test_log_level_leaves_out_routine_calls(start_server, connect):
    server = start_server("--log-level", "warning")
    stub = connect(server)
    stub.fetch(recipe="f32[1]")
    refusal(lambda: stub.fetch(spec={"version": 9}))
    stub.channel.close()
    server.stop()
    assert [record["status"] for record in server.logs("call")] == ["UNIMPLEMENTED"]


def test_log_that_nobody_reads_holds_up_neither_calls_nor_shutdown(server_program, wire):
    with subprocess.Popen(
        [server_program, "--listen", "127.0.0.1:0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=server_environment(),
        text=True,
    ) as process:
        try:
            with wire.connect(process.stdout.readline().split()[-1]) as stub:
                for _ in range(300):  # Over twice what a pipe holds.
                    assert stub.fetch(recipe="u8[1] name=" + "x" * 400)
            process.terminate()
            assert process.wait(PATIENCE_SECONDS) == 0
        finally:
            process.kill()


def test_metrics_count_calls_bytes_and_time(start_watched, connect):
    server = start_watched()
    stub = connect(server)
    stub.fetch(recipe="u8[3000000]")
    stub.fetch(recipe="u8[5]")
    stub.digest(recipe="u8[7]")
    refusal(lambda: stub.fetch(recipe="?"))
    wait_until(lambda: len(server.logs("call")) == 4, "the calls have ended")
    expected = {
        'calls_total{method="GenerateTensor",status="OK"}': 2,
        'calls_total{method="GenerateTensor",status="INVALID_ARGUMENT"}': 1,
        'bytes_total{method="GenerateTensor"}': 3000005,
        'bytes_total{method="DigestTensor"}': 7,
        'call_duration_seconds_count{method="GenerateTensor"}': 3,
        "budget_bytes": 256 << 20,
        "evictions_total": 0,
    }
    metrics = server.metrics()
    assert {name: metrics[f"tensorwell_{name}"] for name in expected} == expected


def test_sigterm_closes_the_port_and_lets_a_stream_finish(start_server, connect):
    server = start_server("--drain-delay", 0, "--drain-timeout", "1h")
    stub = connect(server, options=[("grpc.http2.bdp_probe", 0)])
    watch = stub.call(f"{HEALTH}.Watch")
    assert next(watch).status == 1  # SERVING
    stream = stub.generate(recipe="u8[20000000]")
    first = next(stream)
    states = []
    stub.channel.subscribe(states.append)
    server.process.terminate()
    assert next(watch).status == 2  # NOT_SERVING
    assert refusal(lambda: next(watch))[0] == "UNAVAILABLE"
    # Only a GOAWAY makes a channel leave a connection that is still in use.
    wait_until(lambda: set(states) - {grpc.ChannelConnectivity.READY}, "the client is sent away")
    stub.channel.unsubscribe(states.append)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", server.port))
    assert len(read_stream([first, *stream])) == 20000000
    assert server.process.wait(PATIENCE_SECONDS) == 0


def test_new_calls_are_served_throughout_the_drain_delay(start_watched, connect):
    server = start_watched("--drain-delay", "1h", "--drain-timeout", 0)
    assert server.page("/healthz") == "SERVING\n"
    server.process.terminate()
    wait_until(lambda: server.logs("drain"), "the drain starts")
    stub = connect(server)
    assert (stub.health(), len(stub.fetch(recipe="u8[3000000]"))) == ("NOT_SERVING", 3000000)
    with pytest.raises(urllib.error.HTTPError, match="503"):
        server.page("/healthz")
    server.kill()


def test_cancelled_and_late_calls_name_their_client_and_peer(start_server, connect):
    server = start_server()
    stub = connect(server)
    for timeout in (PATIENCE_SECONDS, 0.5):
        stream = stub.generate(recipe="f32[250000000000]", timeout=timeout)
        with contextlib.suppress(grpc.RpcError):
            next(stream)
        if timeout == PATIENCE_SECONDS:
            stream.cancel()
    stream.code()
    for call in wait_until(lambda: server.logs("call"), "they are logged"):
        assert "127.0.0.1" in call["peer"]
        assert call["client"].startswith("connection-")


def test_work_that_outlasts_the_drain_is_told_to_go_elsewhere(start_watched, connect):
    server = start_watched("--drain-timeout", "100ms")
    digest = connect(server).digest(recipe="f32[250000000000]", background=True)
    wait_until(lambda: server.metrics()["tensorwell_active_streams"], "the digest starts")
    assert server.stop() == 0
    assert refusal(digest.result)[0] == "UNAVAILABLE"
    assert server.logs("stop")[0]["unfinished_streams"] == 1


def test_shutdown_ends_on_time_with_a_frozen_client(start_server, attach_frozen_client):
    flags = "--keepalive-time", "1h", "--keepalive-timeout", "1h", "--stall-timeout", "1h"
    server = start_server("--drain-timeout", "500ms", *flags)
    attach_frozen_client(server)
    start = time.monotonic()
    assert server.stop() == 0
    assert 0.5 <= time.monotonic() - start < 15


def test_second_interrupt_skips_the_drain(start_server, connect):
    server = start_server("--drain-timeout", "1h", "--stall-timeout", "1h")
    stream = connect(server).generate(recipe="f32[250000000000]", timeout=600)
    next(stream)
    server.process.send_signal(signal.SIGINT)
    wait_until(lambda: server.logs("drain"), "the drain starts")
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(PATIENCE_SECONDS) == 130
    server.kill()
