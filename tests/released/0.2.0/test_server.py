"""The flags, log fields and metrics that tensorwell-server 0.2.0 added."""

import subprocess

import pytest
from support.server import wait_until

TOKEN = "open-sesame-open-sesame"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)


@pytest.mark.parametrize("through", ["flags", "variables"])
def test_a_shared_server(through, start_server, command_program, socket_path, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    (tmp_path / "tokens").write_text(f"# Teams\n\nvision  {TOKEN}\n")
    (tmp_path / "plan.json").write_text('{"tensors": {"a": "int8[3]", "b": "int8[4]"}}')
    settings = {
        "listen": f"127.0.0.1:0,unix:{socket_path}",
        "max-connections": "50",
        "drain-delay": "10ms",
        "tokens-file": str(tmp_path / "tokens"),
        "metrics-listen": "127.0.0.1:0",
    }
    if through == "flags":
        server = start_server(*(f"--{flag}={value}" for flag, value in settings.items()))
    else:
        names = {flag: "TENSORWELL_" + flag.upper().replace("-", "_") for flag in settings}
        server = start_server(env={names[flag]: value for flag, value in settings.items()})
    assert server.next_address() == f"unix:{socket_path}"

    gen = [command_program, "gen", "--plan", tmp_path / "plan.json", "--connect-timeout", "60"]
    gen += ["--server", f"unix:{socket_path}", "--token-file", tmp_path / "token"]
    run(*gen, "-o", tmp_path / "all.safetensors")
    call = wait_until(lambda: server.logs("call"), "the call is logged")[0]
    assert (call["method"], call["client"], call["tensors"]) == ("GenerateTensors", "vision", 2)
    assert server.logs("start")[0]["max_connections"] == 50
    assert server.metrics(TOKEN)["tensorwell_max_connections"] == 50
    server.page("/healthz")  # It needs no token, and raises unless the status is 200.

    assert {"result": "ok", "tokens": 1}.items() <= server.reload().items()
    assert server.metrics(TOKEN)['tensorwell_reloads_total{result="ok"}'] == 1
    assert server.stop() == 0 and not socket_path.exists()


def test_the_metrics(start_server, certificates):
    server = start_server("--metrics-listen", "127.0.0.1:0", *certificates.server_flags())
    server.metrics()  # The scrapes' own metrics count earlier scrapes.
    page = server.metrics_text()
    for start in [
        "tensorwell_refusals_total{limit=",
        "tensorwell_active_clients ",
        "tensorwell_connections ",
        "tensorwell_connections_total ",
        "tensorwell_displacements_total ",
        'tensorwell_certificate_expiry_timestamp_seconds{file="tls-cert"} ',
        "process_resident_memory_bytes ",
        "process_open_fds ",
        "process_max_fds ",
        "exposer_scrapes_total ",
        "exposer_transferred_bytes_total ",
        "exposer_request_latencies{",
    ]:
        assert f"\n{start}" in page
