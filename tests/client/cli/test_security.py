"""TLS and tokens, as the client sees them."""

import contextlib
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

GEN = ["gen", "--recipe", "float32[2] seed=1"]
ONCE = ["--connect-timeout", "0", "--silence-timeout", "60"]


def test_a_token_is_needed_for_all_but_health_and_is_never_shown(cli, start_server):
    (cli.folder / "right").write_text("open-sesame\n")
    (cli.folder / "wrong").write_text("open-barley\n")
    server = start_server("--token-file", cli.folder / "right")
    remote = ["--server", server.address]
    assert cli(*GEN, *remote, "--token-file", "right").stdout == cli(*GEN).stdout
    assert cli("health", *remote).stdout == "SERVING\n"
    for command in (GEN, ["digest", "--shape", "2"], ["info"], ["gen", "--shape", "0"]):
        for token in ([], ["--token-file", "wrong"]):
            message = cli.error(*command, *remote, *token, status=1)
            assert "token" in message and "open-" not in message
    server.stop()
    refusals = [call for call in server.logs("call") if call["status"] == "UNAUTHENTICATED"]
    assert len(refusals) == 8, "a refusal is not retried"


def test_tls_needs_a_trusted_certificate_with_the_right_name(cli, start_server, certificates):
    server = start_server(*certificates.server_flags())
    remote = [*GEN, *ONCE, "--server", server.address]
    trusting = ["--tls-ca", certificates.ca]
    expected = cli(*GEN).stdout
    assert cli(*remote, *trusting).stdout == expected
    assert cli(*remote, *trusting, "--tls-server-name", "localhost").stdout == expected
    assert cli(*GEN, *trusting, "--server", f"localhost:{server.port}").stdout == expected
    for flags in (
        [],
        ["--tls"],
        ["--tls-ca", certificates.other_ca],
        [*trusting, "--tls-server-name", "another.invalid"],
    ):
        assert "TLS" in cli.error(*remote, *flags, status=1)


def test_the_tls_server_name_is_the_host_alone(cli, certificates):
    names = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server_cert, certificates.server_key)
    context.sni_callback = lambda _socket, name, _context: names.append(name)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        address = f"localhost:{listener.getsockname()[1]}"

        def shake_hands_once():
            with listener, listener.accept()[0] as connection, contextlib.suppress(OSError):
                context.wrap_socket(connection, server_side=True).close()

        handshake = pool.submit(shake_hands_once)
        flags = [*ONCE, "--server", address, "--tls-ca", certificates.ca]
        cli.error(*GEN, *flags, status=1)
        handshake.result()
    assert names == ["localhost"]


def test_tls_never_falls_back_to_plain_text(cli, server, certificates):
    flags = ["--server", server.address, "--tls-ca", certificates.ca]
    assert "TLS" in cli.error(*GEN, *ONCE, *flags, status=1)


def test_mutual_tls_needs_a_trusted_client_certificate(cli, start_server, certificates):
    c = certificates
    server = start_server(*c.server_flags(mutual=True))
    remote = [*ONCE, "--server", server.address, "--tls-ca", c.ca]
    identity = ["--tls-cert", c.client_cert, "--tls-key", c.client_key]
    assert cli(*GEN, *remote, *identity).stdout == cli(*GEN).stdout
    cli("health", *remote, *identity)
    for flags in ([], ["--tls-cert", c.other_client_cert, "--tls-key", c.other_client_key]):
        assert "client certificate" in cli.error(*GEN, *remote, *flags, status=1)


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        ("--tls-ca absent", "--tls-ca"),
        ("--tls-ca empty", "--tls-ca"),
        ("--tls-ca {c.client_key}", "no certificate"),
        ("--tls-cert {c.client_cert}", "--tls-key"),
        ("--tls-cert {c.client_cert} --tls-key {c.server_key}", "not the key"),
        ("--token-file absent", "--token-file"),
        ("--token-file empty", "--token-file"),
        ("--token-file {c.client_key}", "one line"),
    ],
)
def test_a_broken_credential_file_is_bad_usage(cli, server, certificates, flags, mention):
    (cli.folder / "empty").touch()
    words = [word.format(c=certificates) for word in flags.split()]
    message = cli.error(*GEN, "--server", server.address, *words)
    assert mention in message and "PRIVATE" not in message
