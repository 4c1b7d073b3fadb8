"""TLS, client certificates and the bearer token."""

import base64
import shutil
import subprocess
import time
import urllib.error

import grpc
import pytest
from support.certificates import make_certificates
from support.loads import FAR_SEQUENTIAL, NARROW_WINDOW, TERABYTE, wait_for_level
from support.programs import tool
from support.server import wait_until
from support.wire import read_stream, refusal

TOKEN = "s3cret-token.for/tests"


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "token"
    path.write_text(f"{TOKEN}\r\n")
    return path


def credentials(*paths):
    """From an authority, and optionally a client's key and certificate."""
    return grpc.ssl_channel_credentials(*(path.read_bytes() for path in paths))


def is_served(stub):
    return len(stub.fetch(recipe="f32[100000]")) == 400000


def test_a_token_in_a_variable_guards_the_server(start_server, connect):
    server = start_server(env={"TENSORWELL_TOKEN": TOKEN})
    assert refusal(connect(server).info)[0] == "UNAUTHENTICATED"
    assert is_served(connect(server, token=TOKEN))
    server.stop()
    (warning,) = server.logs("no_token")
    assert "--token-file" in warning["message"]
    assert TOKEN not in server.log_path.read_text()


def test_tls_serves_only_clients_that_trust_it(start_server, connect, certificates):
    server = start_server(*certificates.server_flags())
    assert is_served(connect(server, credentials=credentials(certificates.ca)))
    for wrong in (None, credentials(certificates.other_ca)):
        assert refusal(connect(server, credentials=wrong).info)[0] == "UNAVAILABLE"


def test_mutual_tls_needs_a_trusted_client_certificate(start_server, connect, certificates):
    c = certificates
    server = start_server(*c.server_flags(mutual=True))
    assert is_served(connect(server, credentials=credentials(c.ca, c.client_key, c.client_cert)))
    for wrong in (credentials(c.ca), credentials(c.ca, c.other_client_key, c.other_client_cert)):
        assert refusal(connect(server, credentials=wrong).info)[0] == "UNAVAILABLE"


@pytest.mark.parametrize("tls", [False, True])
def test_token_guards_everything_but_health(start_server, connect, certificates, token_file, tls):
    tls_flags = certificates.server_flags() if tls else []
    server = start_server("--token-file", token_file, "--log-level", "debug", *tls_flags)
    trust = credentials(certificates.ca) if tls else None
    assert is_served(connect(server, credentials=trust, token=TOKEN))

    for wrong in (None, "", "wrong-guess", TOKEN[:-1], TOKEN + "x", TOKEN.upper()):
        stub = connect(server, credentials=trust, token=wrong)
        assert stub.health() == "SERVING"
        actions = [stub.info, lambda s=stub: is_served(s), lambda s=stub: s.digest(recipe="f32[1]")]
        actions.append(lambda s=stub: s.fetch_batch(tensors=[{"recipe": "f32[1]"}]))
        actions.append(lambda s=stub: list(s.stream_digest(digest={"recipe": "f32[1]"})))
        for version in ("v1", "v1alpha"):
            method = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
            call = stub.channel.stream_stream(method)(iter([b"\x3a\x00"]), metadata=stub.metadata)
            actions.append(lambda call=call: list(call))
        assert {refusal(action)[0] for action in actions} == {"UNAUTHENTICATED"}

    wait_until(lambda: len(server.logs("call")) == 43, "the calls are logged")
    log = server.log_path.read_text()
    assert TOKEN[:-1] not in log
    assert "wrong-guess" not in log


def test_grpcurl_reflects_with_a_token_over_tls(start_server, certificates, token_file):
    server = start_server("--token-file", token_file, *certificates.server_flags())
    options = [
        "-cacert",
        certificates.ca,
        "-H",
        f"authorization: bearer {TOKEN}",
        "-max-time",
        "60",
    ]
    listing = subprocess.check_output([tool("grpcurl"), *options, server.address, "list"])
    assert b"tensorwell.v1.TensorService" in listing


def test_token_is_the_password_for_metrics(start_watched, token_file):
    server = start_watched("--token-file", token_file)
    assert "tensorwell_active_streams" in server.metrics_text(password=TOKEN)
    for wrong in (None, "wrong-guess"):
        with pytest.raises(urllib.error.HTTPError, match="401") as refused:
            server.metrics_text(password=wrong)
        refused.value.close()


def test_sighup_rotates_tokens_and_a_bad_file_changes_nothing(start_watched, connect, tmp_path):
    path = tmp_path / "tokens"
    path.write_text("\ufeff# Teams\r\n\r\nred\told\r\n")
    server = start_watched("--tokens-file", path)
    old, new = connect(server, token="old"), connect(server, token="new")
    assert refusal(new.info)[0] == "UNAUTHENTICATED"

    path.write_text("red old\nred new")
    assert server.reload()["tokens"] == 2
    assert is_served(old) and is_served(new)
    for damage in (lambda: path.write_text(""), path.unlink):
        damage()
        record = server.reload()
        assert (record["level"], "--tokens-file" in record["message"]) == ("error", True)
        assert is_served(old)
        assert refusal(connect(server).info)[0] == "UNAUTHENTICATED"

    path.write_text("red new\n")
    server.reload()
    assert refusal(old.info)[0] == "UNAUTHENTICATED"
    assert server.metrics("new")['tensorwell_reloads_total{result="failed"}'] == 2


def test_sighup_ends_the_calls_of_a_revoked_token(start_watched, connect, tmp_path):
    path = tmp_path / "tokens"
    path.write_text("red old\nred new\n")
    server = start_watched("--tokens-file", path, "--stall-timeout", "1h")
    old, new = (connect(server, token=token, options=NARROW_WINDOW) for token in ("old", "new"))
    kept = new.generate(recipe="u8[20000000]")
    revoked = [
        old.generate(recipe=TERABYTE),
        old.generate(**FAR_SEQUENTIAL),
        old.generate_batch(tensors=[{"recipe": TERABYTE}]),
        old.stream_digest(digest={"recipe": TERABYTE}),
    ]
    wait_for_level(server, "active_streams", 5, password="new")
    path.write_text("red new\n")
    server.reload()
    wait_for_level(server, "active_streams", 1, password="new")
    for call in revoked:
        code, message = refusal(lambda call=call: list(call))
        assert (code, "revoked" in message) == ("UNAUTHENTICATED", True)
    assert len(read_stream(kept)) == 20000000


def test_sighup_renews_certificates_for_new_connections(
    start_watched, connect, certificates, tmp_path
):
    folder, next_folder = tmp_path / "live", tmp_path / "next"
    shutil.copytree(certificates.ca.parent, folder)
    next_folder.mkdir()
    renewed = make_certificates(next_folder)
    flags = [
        f.replace(str(certificates.ca.parent), str(folder))
        for f in certificates.server_flags(mutual=True)
    ]
    server = start_watched(*flags)

    def connect_as(c):
        return connect(server, credentials=credentials(c.ca, c.client_key, c.client_cert))

    established = connect_as(certificates)
    assert is_served(established)
    expiry = server.metrics()['tensorwell_certificate_expiry_timestamp_seconds{file="tls-cert"}']
    assert 1 < (expiry - time.time()) / 86400 < 2.01

    shutil.copy(renewed.server_cert, folder)
    assert "not the key" in server.reload()["message"]
    assert is_served(connect_as(certificates))

    shutil.copytree(next_folder, folder, dirs_exist_ok=True)
    assert server.reload()["result"] == "ok"
    assert is_served(connect_as(renewed)) and is_served(connect_as(renewed))
    assert is_served(established)
    old_identity = credentials(renewed.ca, certificates.client_key, certificates.client_cert)
    assert refusal(connect(server, credentials=old_identity).info)[0] == "UNAVAILABLE"


def expired(certificates):
    """The server's certificate, with its last day moved to the year 2000."""
    lines = certificates.server_cert.read_text().splitlines()
    der = bytearray(base64.b64decode("".join(lines[1:-1])))
    not_after = der.index(b"\x30\x1e\x17\x0d") + 19
    der[not_after : not_after + 2] = b"00"
    return f"{lines[0]}\n{base64.encodebytes(der).decode()}{lines[-1]}\n"


BROKEN_FILES = {
    "missing certificate": ("--tls-cert", None, "cannot be read"),
    "empty certificate": ("--tls-cert", lambda c: "", "no certificate"),
    "cut certificate": ("--tls-cert", lambda c: c.server_cert.read_text()[:200], "damaged"),
    "expired certificate": ("--tls-cert", expired, "expired"),
    "certificate as key": ("--tls-key", lambda c: c.server_cert.read_text(), "private key"),
    "another's key": ("--tls-key", lambda c: c.client_key.read_text(), "not the key"),
    "empty authority": ("--tls-client-ca", lambda c: "", "no certificate"),
    "half an authority": ("--tls-client-ca", lambda c: (c.ca.read_text() * 2)[:-99], "damaged"),
    "missing token": ("--token-file", None, "cannot be read"),
    "blank token": ("--token-file", lambda c: " \n", "empty"),
    "no named token": ("--tokens-file", lambda c: "# none\n", "no token"),
    "token without a name": ("--tokens-file", lambda c: f"a b\n{TOKEN}\n", "line 2"),
    "three words": ("--tokens-file", lambda c: f"team a {TOKEN}\n", "NAME TOKEN"),
    "bad name": ("--tokens-file", lambda c: f'"a" {TOKEN}\n', "bad name"),
    "shared token": ("--tokens-file", lambda c: f"a {TOKEN}\nb {TOKEN}\n", "another name"),
    "two tokens": ("--token-file", lambda c: f"{TOKEN}\n{TOKEN}\n", "one line"),
}


@pytest.mark.parametrize("case", BROKEN_FILES)
def test_broken_file_stops_start_up(run_server, certificates, tmp_path, case):
    flag, content, problem = BROKEN_FILES[case]
    path = tmp_path / "file"
    if content is not None:
        path.write_text(content(certificates))
    result = run_server(*certificates.server_flags(), flag, path)
    assert (result.returncode, result.stdout) == (2, "")
    assert f'{flag} "{path}"' in result.stderr
    assert problem in result.stderr.partition(str(path))[2]
    assert TOKEN not in result.stderr


def test_incomplete_settings_never_fall_back_to_an_open_server(run_server, certificates):
    for result in (
        run_server("--tls-cert", certificates.server_cert),
        run_server("--tls-key", certificates.server_key),
        run_server("--tls-client-ca", certificates.ca),
        run_server("--token-file", ""),
        run_server(env={"TENSORWELL_TOKENS_FILE": ""}),
        run_server(env={"TENSORWELL_TOKEN_FILE": ""}),
        run_server(env={"TENSORWELL_TOKEN": ""}),
        run_server(env={"TENSORWELL_TLS_CERT": "", "TENSORWELL_TLS_KEY": ""}),
    ):
        assert (result.returncode, result.stdout) == (2, "")
