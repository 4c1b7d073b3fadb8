"""This process's connections to servers, and the messages that they carry."""

from __future__ import annotations

import codecs
import functools
import os
import re
import socket
import ssl
from importlib import resources
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tensorwell._server import Server

_SERVICE = "tensorwell.v1.TensorService"
# Servers refuse more than one ping a second.
_MIN_PING_INTERVAL_SECONDS = 1.25
_IDLE_SECONDS = 5
_PROBE_SECONDS = 1
# Failures that say enough already, and that would be slow to repeat.
_SLOW_FAILURE = re.compile(r"resol|dns|timed? ?out|deadline", re.IGNORECASE)

# The process that first opened a channel. gRPC's threads and sockets do not survive a fork.
_grpc_process: int | None = None


def _load_messages() -> dict[str, Any]:
    """The private pool cannot clash with another library's messages."""
    data = resources.files("tensorwell").joinpath("tensor_service.binpb").read_bytes()
    files = descriptor_pb2.FileDescriptorSet.FromString(data).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    classes: dict[str, Any] = message_factory.GetMessageClassesForFiles(
        [file.name for file in files], pool
    )
    return classes


# Every class is made now and kept: some releases of Protobuf crash if one is made on demand.
_MESSAGES = _load_messages()


def message_class(name: str) -> Any:
    return _MESSAGES[f"tensorwell.v1.{name}"]


class _Tls(NamedTuple):
    roots: bytes | None
    key: bytes | None
    chain: bytes | None
    server_name: str | None


class Replica:
    """A channel to one address, shared by every tensor that is set up alike."""

    def __init__(self, address: str, tls: _Tls | None, connect: float, silence: float) -> None:
        self.address = address
        self._tls = tls
        self.has_answered = False
        self.failed_at: float | None = None  # On the monotonic clock. None after a success.

        ping_interval = _milliseconds(max(silence / 2, _MIN_PING_INTERVAL_SECONDS))
        options: list[tuple[str, int | str]] = [
            # Pings tell a frozen server from one that is busy, as with a long digest.
            ("grpc.keepalive_time_ms", ping_interval),
            ("grpc.keepalive_timeout_ms", _milliseconds(silence / 2)),
            ("grpc.http2.ping_timeout_ms", _milliseconds(silence / 2)),
            ("grpc.http2.max_pings_without_data", 0),
            # Despite its name, the first of these is the time that connecting may take.
            ("grpc.min_reconnect_backoff_ms", _milliseconds(connect)),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.dns_min_time_between_resolutions_ms", 1000),
            # Or a channel that nothing uses reconnects for ever, and logs each failed handshake.
            ("grpc.client_idle_timeout_ms", _milliseconds(_IDLE_SECONDS)),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_retries", 0),
            ("grpc.enable_http_proxy", 0),
            # A name that resolves to several replicas uses them all in turn.
            ("grpc.lb_policy_name", "round_robin"),
        ]
        target = f"dns:///{address}"
        if tls is None:
            channel = grpc.insecure_channel(target, options)
        else:
            if tls.server_name is not None:
                options.append(("grpc.ssl_target_name_override", tls.server_name))
            credentials = grpc.ssl_channel_credentials(tls.roots, tls.key, tls.chain)
            channel = grpc.secure_channel(target, credentials, options)

        def codec(method: str) -> tuple[str, Any, Any]:
            request, response = (message_class(method + end) for end in ("Request", "Response"))
            return f"/{_SERVICE}/{method}", request.SerializeToString, response.FromString

        self.generate: Any = channel.unary_stream(*codec("GenerateTensor"))
        self.digest: Any = channel.unary_unary(*codec("DigestTensor"))
        self._check_health: Any = channel.unary_unary("/grpc.health.v1.Health/Check")

    def is_reachable(self) -> bool:
        """Whether it has ever answered. A refusal for overload looks like no connection, so ask."""
        if not self.has_answered:
            try:
                self._check_health(b"", timeout=_PROBE_SECONDS)
                self.has_answered = True
            except grpc.RpcError as error:
                self.has_answered = error.code() == grpc.StatusCode.UNIMPLEMENTED
        return self.has_answered

    def explain(self, failure: str) -> str:
        """Why it has never answered, given gRPC's account.

        gRPC reports only the last of a name's addresses that it tried. For `localhost`, that is
        often a refusal on IPv6, which hides a failed handshake on IPv4.
        """
        if _SLOW_FAILURE.search(failure):
            return failure
        host, _, port = self.address.rpartition(":")
        host = host.strip("[]")
        try:
            with socket.create_connection((host, int(port)), _PROBE_SECONDS) as connection:
                if self._tls is None:
                    return "it listens, but does not answer plain gRPC; for TLS, give tls or tls_ca"
                return _explain_handshake(connection, self._tls, host)
        except (OSError, ValueError):
            return failure


def _explain_handshake(connection: socket.socket, tls: _Tls, host: str) -> str:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    if tls.roots is None:
        context.load_default_certs()
    else:
        context.load_verify_locations(cadata=tls.roots.decode("ascii", errors="ignore"))
    try:
        context.wrap_socket(connection, server_hostname=tls.server_name or host).close()
    except ssl.SSLCertVerificationError as error:
        reason = error.verify_message.rstrip(".")
        return f"its certificate is refused ({reason}); check tls_ca and tls_server_name"
    except OSError:
        return "it listens, but fails the TLS handshake; check that it has TLS, and tls_cert"
    if tls.roots is None:  # The system's authorities, which the probe trusts, need not be gRPC's.
        return "it has TLS, but does not answer; check tls_ca, and whether it needs tls_cert"
    return "it has TLS, but does not answer; check whether it needs, and trusts, tls_cert"


_shared_replica = functools.lru_cache(maxsize=256)(Replica)


def connect(server: Server) -> list[Replica]:
    global _grpc_process
    if _grpc_process not in (None, os.getpid()):
        raise RuntimeError(
            "this process was forked from one that had called a server, and gRPC does not survive "
            "that; start workers with 'spawn' or 'forkserver', fork before the first remote read, "
            "or leave out `server`, which gives the same values"
        )
    tls = _read_tls(server) if server.tls else None
    _grpc_process = os.getpid()
    timeouts = server.connect_timeout, server.silence_timeout
    return [_shared_replica(address, tls, *timeouts) for address in server.addresses]


def _read_tls(server: Server) -> _Tls:
    paths = server.tls_ca, server.tls_key, server.tls_cert
    # gRPC's own TLS library finds no certificate after a byte-order mark.
    roots, key, chain = (
        None if path is None else path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in paths
    )
    tls = _Tls(roots, key, chain, server.tls_server_name)
    _check_tls_files(tls, *paths)
    return tls


@functools.lru_cache(maxsize=64)
def _check_tls_files(_contents: _Tls, ca: Any, key: Any, cert: Any) -> None:
    """gRPC would report a broken file only as a failure to connect."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca is not None:
            context.load_verify_locations(ca)
    except ssl.SSLError:
        raise ValueError(f"tls_ca {str(ca)!r} holds no certificate; give a PEM file") from None
    try:
        if cert is not None:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise ValueError(
            f"tls_cert {str(cert)!r} and tls_key {str(key)!r} are not a pair; give PEM files of a "
            "certificate and its unencrypted key"
        ) from None


def _milliseconds(seconds: float) -> int:
    return int(min(max(seconds * 1000, 100), 2**31 - 1))
