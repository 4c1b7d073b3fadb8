"""Tensor(server=...), against real servers. tests/client/faults has those that misbehave."""

import concurrent.futures
import hashlib
import pickle
import socket

import numpy as np
import pytest
from support.gate import Gate
from support.relays import Replica
from support.server import PATIENCE_SECONDS, wait_until

tw = pytest.importorskip("tensorwell")
pytest.importorskip("grpc")

RECIPE = "float32[100,1000] normal seed=9"


def fetch(address, recipe=RECIPE, **options):
    server = tw.Server(address, **{"connect_timeout": PATIENCE_SECONDS, **options})
    return tw.Tensor.from_recipe(recipe, server=server)[...].tobytes()


def local(recipe=RECIPE):
    return tw.Tensor.from_recipe(recipe)[...].tobytes()


@pytest.mark.filterwarnings("ignore:.*JAX keeps only the low 32 bits")
def test_every_golden_digest_holds(golden, server):
    for digest, recipe in golden:
        tensor = tw.Tensor.from_recipe(recipe, server=server.address)
        assert hashlib.sha256(tensor[...].tobytes()).hexdigest() == digest, recipe
        assert tensor.digest() == digest, recipe


@pytest.mark.parametrize("dtype", ["bfloat16", "complex128", "S7"])
def test_windows_equal_local_ones(server, dtype):
    here = tw.Tensor((10**6, 50, 10**6), dtype, name="w x")
    there = tw.Tensor.from_recipe(here.recipe, server=tw.Server(server.address, chunk_bytes=100))
    for index in (np.s_[-3:, ::-7, 5:90:3], np.s_[4, None, ..., 2], np.s_[1, 2, 3], np.s_[5:5]):
        assert there[index].shape == here[index].shape
        assert there[index].tobytes() == here[index].tobytes()
        assert there.digest(index) == here.digest(index)


def test_large_tensors_and_parameters_pass_grpcs_message_limit(server):
    dist = tw.Distribution("normal", np.arange(600_000), 0.5)
    there = pickle.loads(pickle.dumps(tw.Tensor((4, 600_000), dist=dist, server=server.address)))
    out = there.fill(np.empty(there.shape, np.float32))
    assert np.array_equal(out, tw.Tensor(there.shape, dist=dist))


@pytest.mark.parametrize("shape", [(0, 3), (2, 0, 3)])
def test_parameters_and_indices_without_values_keep_their_shapes(server, shape):
    dist = tw.Distribution("normal", np.zeros(shape))
    empty = tw.Tensor(shape, dist=dist, server=server.address)
    assert empty[...].shape == shape
    assert [a.shape for a in tw.Plan({"a": empty, "b": empty}).read().values()] == [shape] * 2
    assert tw.Tensor(9, server=server.address)[np.zeros(shape, int)].shape == shape


def test_a_read_asks_an_old_replica_once_at_most(stub, server):
    with Replica(stub, lambda call: call.abort("UNIMPLEMENTED")) as old:
        assert [fetch([old.address, server.address]) for _ in range(4)] == [local()] * 4
    assert 1 <= len(old.calls) <= 4  # It may know another recipe, so each read can ask it.


@pytest.mark.parametrize(
    "fault", ["kill", "restart", pytest.param("freeze", marks=pytest.mark.slow)]
)
def test_a_read_survives_a_fault_in_midstream(start_server, fault):
    replicas = [start_server() for _ in range(1 if fault == "restart" else 2)]
    gate = Gate(after=1 << 20)
    server = tw.Server(
        [gate.before(replica) for replica in replicas],
        chunk_bytes=16384,
        connect_timeout=PATIENCE_SECONDS,
        silence_timeout=1 if fault == "freeze" else PATIENCE_SECONDS,
    )
    tensor = tw.Tensor(64 << 20, "uint8", "uniform(1,256)", server=server)
    out = np.zeros(tensor.shape, np.uint8)

    with gate, concurrent.futures.ThreadPoolExecutor(1) as pool:
        read = pool.submit(tensor.fill, out)
        victim = gate.wait_until_shut()
        # Each replica has a stripe, and any one of them may have taken all that the gate passes.
        wait_until(out.any, "a chunk arrives")
        victim.freeze() if fault == "freeze" else victim.kill()
        assert not out[-1], "the fault came too late to test anything"
        gate.open()
        if fault == "restart":
            start_server("--listen", victim.address)
        read.result(PATIENCE_SECONDS)
        victim.kill()
    assert hashlib.sha256(out).hexdigest() == tw.Tensor.from_recipe(tensor.recipe).digest()


def test_tls_and_the_token(start_server, certificates, tmp_path):
    (tmp_path / "token").write_text("s3cret-s3cret-s3cret\n")
    flags = [*certificates.server_flags(mutual=True), "--token-file", tmp_path / "token"]
    address = start_server(*flags).address
    identity = {"tls_cert": certificates.client_cert, "tls_key": certificates.client_key}
    tls = {"tls_ca": certificates.ca, **identity}

    assert fetch(address, token="s3cret-s3cret-s3cret", **tls) == local()
    assert (
        fetch(address, token_file=tmp_path / "token", tls_server_name="localhost", **tls) == local()
    )
    for token in (None, "wrong"):
        with pytest.raises(PermissionError, match="token_file"):
            fetch(address, token=token, **tls)


def test_a_tls_failure_names_its_cause(start_server, server, certificates):
    secure = start_server(*certificates.server_flags(mutual=True))
    identity = {"tls_cert": certificates.client_cert, "tls_key": certificates.client_key}
    tls = {"tls_ca": certificates.ca, **identity}
    for target, options, cause in (
        (secure, {}, "does not answer plain gRPC"),
        (secure, {"tls": True, **identity}, "certificate is refused"),
        (secure, {**tls, "tls_ca": certificates.other_ca}, "certificate is refused"),
        (secure, {**tls, "tls_server_name": "other.invalid"}, "not valid for 'other.invalid'"),
        (secure, {"tls_ca": certificates.ca}, "tls_cert"),
        (server, tls, "check that it has TLS"),
    ):
        # This name also has an IPv6 address, whose refusal must not hide the cause.
        with pytest.raises(ConnectionError, match=cause):
            fetch(f"localhost:{target.port}", connect_timeout=0.1, **options)


@pytest.mark.slow
def test_a_failed_read_does_not_leave_grpc_reconnecting(monkeypatch):
    monkeypatch.setattr("tensorwell._remote._channels._IDLE_MILLISECONDS", 1000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(ConnectionError):
            fetch(
                f"127.0.0.1:{listener.getsockname()[1]}", connect_timeout=0.2, silence_timeout=0.2
            )

        def stays_quiet():
            try:
                listener.accept()[0].close()
            except TimeoutError:
                return True
            return False

        listener.settimeout(3)  # gRPC would come back every second.
        wait_until(stays_quiet, "gRPC stops connecting")


@pytest.mark.parametrize(
    "options",
    [
        {"chunk_bytes": "1MiB"},
        {"chunk_bytes": None},
        {"retry_timeout": None},
        {"connect_timeout": "3"},
        {"token": b"s3cret"},
        {"tls_ca": b"s3cret"},
        {"tls_key": "-----BEGIN PRIVATE KEY-----\ns3cret", "tls_cert": "client.pem"},
    ],
)
def test_a_keyword_of_the_wrong_kind_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))) as error:
        tw.Server("localhost", **options)
    assert "s3cret" not in str(error.value)


def test_broken_credentials_are_named(server, certificates, tmp_path):
    (tmp_path / "empty").write_text("\n")
    mismatched = {"tls_cert": certificates.client_cert, "tls_key": certificates.server_key}
    for options in ({"token_file": tmp_path / "empty"}, {"tls_ca": tmp_path / "empty"}, mismatched):
        with pytest.raises(ValueError, match=next(iter(options))):
            fetch(server.address, **options)
    with pytest.raises(FileNotFoundError):
        fetch(server.address, tls_ca=tmp_path / "absent")


def test_a_token_is_never_shown():
    server = tw.Server("localhost", token="s3cret")
    assert "s3cret" not in repr(server) + repr(tw.Tensor(1, server=server))
    with pytest.raises(ValueError, match="token") as error:
        tw.Server("localhost", token="s3cret\nx: y")
    assert "s3cret" not in str(error.value)


def test_addresses_are_spelt_as_for_the_command():
    server = tw.Server(["localhost, [::1]:7", "::1", ":9", "grpc://localhost:50051"])
    assert server.addresses == ("localhost:50051", "[::1]:7", "[::1]:50051", "127.0.0.1:9")
    for bad in ("", [], "50051", 50051, "localhost:0", "localhost:65536", "http://x:1", "[x]:1"):
        with pytest.raises(ValueError, match="server"):
            tw.Tensor(1, server=bad)
