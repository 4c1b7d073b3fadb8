"""This process's connections to servers. Servers that are set up alike share them."""

from __future__ import annotations

import functools
import os
import re
import socket
from typing import Any, NamedTuple

import grpc

from tensorwell import _core
from tensorwell._remote._tls import Tls, explain_handshake, read_tls
from tensorwell._server import Server

# A Server is never closed, so its channel would otherwise reconnect for ever, and log each failure.
_IDLE_MILLISECONDS = 5000
_EXPLAIN_SECONDS = 1
# Failures that say enough already, and that would be slow to repeat.
_SLOW_FAILURE = re.compile(r"timed? ?out|deadline|no answer", re.IGNORECASE)

# The process that first opened a channel. gRPC's threads and sockets do not survive a fork.
_grpc_process: int | None = None


class Replica(NamedTuple):
    """One address of a server, as a session describes it."""

    label: str
    host: str
    port: int
    socket_path: str
    target: str
    options: tuple[tuple[str, int | str], ...]


class Channel:
    """A connection to one replica, which carries raw bytes. Thread-safe."""

    def __init__(self, replica: tuple[Any, ...], tls: Tls | None) -> None:
        self.replica = Replica(*replica)
        self._tls = tls
        self.connect()

    def connect(self) -> None:
        """Gives later calls a new connection. The old one closes when its last call ends."""
        options = [
            *self.replica.options,
            ("grpc.primary_user_agent", f"tensorwell-python/{_core.VERSION}"),
            ("grpc.client_idle_timeout_ms", _IDLE_MILLISECONDS),
        ]
        if (tls := self._tls) is None:
            channel = grpc.insecure_channel(self.replica.target, options)
        else:
            credentials = grpc.ssl_channel_credentials(tls.roots, tls.key, tls.chain)
            channel = grpc.secure_channel(self.replica.target, credentials, options)
        # On the wire, a unary call is a stream of one response.
        self.method: Any = functools.cache(channel.unary_stream)

    def explain(self, failure: str) -> str:
        """Why it has never answered, given gRPC's account, which says little about TLS."""
        if _SLOW_FAILURE.search(failure):
            return failure
        try:
            with self._open_socket() as connection:
                if self._tls is None:
                    return "it listens, but does not answer plain gRPC; for TLS, give tls or tls_ca"
                name = dict(self.replica.options)["grpc.ssl_target_name_override"]
                return explain_handshake(connection, self._tls, str(name))
        except OSError as error:
            return f"cannot connect ({error.strerror or error})"
        except ValueError:
            return failure

    def _open_socket(self) -> socket.socket:
        replica = self.replica
        if not replica.socket_path:
            return socket.create_connection((replica.host, replica.port), _EXPLAIN_SECONDS)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_EXPLAIN_SECONDS)
            connection.connect(replica.socket_path)
            return connection.dup()


channel_to = functools.lru_cache(maxsize=4096)(Channel)


def prepare(server: Server) -> tuple[_core.ServerSet, Tls | None]:
    """Reads the server's TLS files, and finds what earlier reads have learnt of its replicas."""
    global _grpc_process
    if _grpc_process not in (None, os.getpid()):
        raise RuntimeError(
            "this process was forked from one that had called a server, and gRPC does not survive "
            "that; start workers with 'spawn' or 'forkserver', fork before the first remote read, "
            "or leave out `server`, which gives the same values"
        )
    tls = read_tls(server) if server.tls else None
    _grpc_process = os.getpid()
    timeouts = server.connect_timeout, server.retry_timeout, server.silence_timeout
    return _server_set(server.addresses, tls, timeouts, server.chunk_bytes), tls


@functools.lru_cache(maxsize=256)
def _server_set(
    addresses: tuple[str, ...],
    tls: Tls | None,
    timeouts: tuple[float, float, float],
    chunk_bytes: int,
) -> _core.ServerSet:
    tls_name = None if tls is None else tls.server_name or ""
    return _core.ServerSet(addresses, tls_name, *timeouts, chunk_bytes)
