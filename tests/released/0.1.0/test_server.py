"""A deployment of tensorwell-server 0.1.0: its flags and variables, and the logs and metrics."""

import subprocess

import pytest
from support.server import wait_until

# Each flag, a value, and the line of `tensorwell info` that shows it.
SETTINGS = {
    "threads": ("3", "thread_count: 3"),
    "memory-budget": ("128MiB", "memory_budget_bytes: 134217728"),
    "max-streams": ("100", "max_streams: 100"),
    "max-heavy-streams": ("7", "max_heavy_streams: 7"),
    "max-request-bytes": ("1MiB", "max_request_bytes: 1048576"),
    "max-work": ("1e9", "max_work: 1000000000"),
    "stall-timeout": ("2m", "stall_timeout_seconds: 120"),
    "drain-timeout": ("20", "drain_timeout_seconds: 20"),
}
OTHER_FLAGS = {
    "listen": "127.0.0.1:0",
    "metrics-listen": "127.0.0.1:0",
    "keepalive-time": "60s",
    "keepalive-timeout": "60000ms",
    "log-level": "info",
}
TOKEN = "open-sesame-open-sesame"


def variable(flag):
    return "TENSORWELL_" + flag.upper().replace("-", "_")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@pytest.mark.parametrize("through", ["flags", "variables"])
def test_every_setting(through, start_server, command_program, certificates, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    settings = {flag: value for flag, (value, _) in SETTINGS.items()} | OTHER_FLAGS
    settings["tls-cert"] = str(certificates.server_cert)
    settings["tls-key"] = str(certificates.server_key)
    settings["tls-client-ca"] = str(certificates.ca)
    settings["token-file"] = str(tmp_path / "token")
    if through == "flags":
        server = start_server(*(f"--{flag}={value}" for flag, value in settings.items()))
    else:
        server = start_server(env={variable(flag): value for flag, value in settings.items()})

    info = [command_program, "info", "--server", server.address, "--silence-timeout", "60"]
    info += ["--tls-ca", certificates.ca]
    identity = ["--tls-cert", certificates.client_cert, "--tls-key", certificates.client_key]
    token = ["--token-file", tmp_path / "token"]
    lines = run(*info, *identity, *token, check=True).stdout.splitlines()
    assert {line for _, line in SETTINGS.values()} <= set(lines)
    assert run(*info, *identity).returncode == run(*info, *token).returncode == 1
    assert "tensorwell_max_streams 100" in server.metrics_text(TOKEN)


@pytest.mark.parametrize("flag", [*SETTINGS, *OTHER_FLAGS])
def test_each_variable_is_read_and_its_flag_wins(flag, start_server):
    nonsense = {variable(flag): "no:such:value"}
    with pytest.raises(RuntimeError, match="did not start"):
        start_server(env=nonsense)
    value = OTHER_FLAGS.get(flag) or SETTINGS[flag][0]
    assert start_server(f"--{flag}", value, env=nonsense).stop() == 0


@pytest.mark.parametrize("level", ["debug", "info", "warning", "error", "off"])
def test_log_levels(level, start_server):
    server = start_server("--log-level", level)
    assert server.stop() == 0
    assert bool(server.logs("start")) == (level in ("debug", "info"))


def test_logs_and_metrics(start_server, command_program):
    server = start_server("--metrics-listen", "127.0.0.1:0")
    fetch = ["digest", "--shape", "6", "--server", server.address, "--connect-timeout", "60"]
    run(command_program, *fetch, check=True)
    wait_until(lambda: server.logs("call"), "the call is logged")
    expected = {
        'tensorwell_calls_total{method="DigestTensor",status="OK"}': 1,
        'tensorwell_bytes_total{method="DigestTensor"}': 24,
        'tensorwell_call_duration_seconds_count{method="DigestTensor"}': 1,
        "tensorwell_active_streams": 0,
        "tensorwell_max_streams": 1024,
        "tensorwell_heavy_streams": 0,
        "tensorwell_budget_used_bytes": 0,
        "tensorwell_budget_bytes": 256 << 20,
        "tensorwell_evictions_total": 0,
        "tensorwell_log_lines_dropped_total": 0,
    }
    wait_until(lambda: expected.items() <= server.metrics().items(), f"the metrics are {expected}")
    (build,) = (name for name in server.metrics() if name.startswith("tensorwell_build_info{"))
    assert "version=" in build and "vector_target=" in build

    assert server.stop() == 0
    for event, fields in {
        "start": "version address metrics threads vector_target tls token",
        "call": "method status duration_ms bytes peer recipe",
        "drain": "streams",
        "stop": "unfinished_streams",
    }.items():
        assert {"time", "level", *fields.split()} <= server.logs(event)[0].keys()
