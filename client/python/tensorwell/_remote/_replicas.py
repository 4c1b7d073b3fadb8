"""This process's connections to servers. Each address of a name is a replica of its own."""

from __future__ import annotations

import functools
import ipaddress
import itertools
import math
import os
import random
import re
import socket
import threading
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

import grpc

from tensorwell import _core
from tensorwell._remote._failures import Failure, Kind, judge, no_answer
from tensorwell._remote._tls import Tls, explain_handshake, read_tls
from tensorwell._remote._traffic import bytes_exchanged
from tensorwell._server import Server

# What an unread stream can pin in the client.
WINDOW_BYTES = 8 << 20
NOT_SERVING = Failure(Kind.PASSING, "its health is NOT_SERVING")

_SERVICE = "tensorwell.v1.TensorService"
_METHODS = ("GenerateTensor", "GenerateTensors", "DigestTensor", "StreamDigest")
_SERVING = b"\x08\x01"  # A HealthCheckResponse.
_IDLE_SECONDS = 5
_EXPLAIN_SECONDS = 1
_MAX_PROBE_SECONDS = 24 * 3600
# Failures that say enough already, and that would be slow to repeat.
_SLOW_FAILURE = re.compile(r"timed? ?out|deadline|no answer", re.IGNORECASE)

# The process that first opened a channel. gRPC's threads and sockets do not survive a fork.
_grpc_process: int | None = None


class Connection:
    """A channel, which carries bytes. It closes when the last call lets go of it."""

    def __init__(self, channel: grpc.Channel) -> None:
        # On the wire, a unary call is a stream of one response.
        self.methods: dict[str, Any] = {
            name: channel.unary_stream(f"/{_SERVICE}/{name}") for name in _METHODS
        }
        self.check_health: Any = channel.unary_unary("/grpc.health.v1.Health/Check")


class Replica:
    """One address, and what every read in this process has learnt of it. Thread-safe."""

    def __init__(self, name: Name, host: str, is_alone: bool) -> None:
        self._name = name
        self._host = host
        self.label = name.address if is_alone else f"{name.address} ({host})"
        self.is_alone = is_alone
        self.has_answered = False
        self.is_suspect = False
        self.probed_at = -math.inf
        self.connection = self._connect()

    def reconnect(self, stale: Connection) -> None:
        """A silent connection may be dead, and through a TCP proxy a new one can lead elsewhere."""
        if self.connection is stale:
            self.connection = self._connect()

    def probe(self, seconds: float, on_end: Callable[[Failure | None], object]) -> None:
        """Starts a health check. `on_end` gets its failure, on any thread."""
        connection = self.connection
        self.probed_at = time.monotonic()

        def end(call: Any) -> None:
            failure = _read_health(call, seconds)
            self.has_answered |= failure is None or failure.is_answer
            self.is_suspect = failure is not None
            if failure is not None and failure.kind is Kind.SILENCE:
                self.reconnect(connection)
            on_end(failure)

        timeout = min(seconds, _MAX_PROBE_SECONDS)
        connection.check_health.future(b"", timeout=timeout).add_done_callback(end)

    def bytes_exchanged(self) -> int:
        return 0 if self._name.path else bytes_exchanged(self._host, self._name.port)

    def explain(self, failure: str) -> str:
        """Why it has never answered, given gRPC's account, which says little about TLS."""
        name = self._name
        if _SLOW_FAILURE.search(failure):
            return failure
        try:
            with self._open_socket() as connection:
                if name.tls is None:
                    return "it listens, but does not answer plain gRPC; for TLS, give tls or tls_ca"
                return explain_handshake(connection, name.tls, name.host)
        except OSError as error:
            return f"cannot connect ({error.strerror or error})"
        except ValueError:
            return failure

    def _open_socket(self) -> socket.socket:
        if not self._name.path:
            return socket.create_connection((self._host, self._name.port), _EXPLAIN_SECONDS)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_EXPLAIN_SECONDS)
            connection.connect(self._name.path)
            return connection.dup()

    def _connect(self) -> Connection:
        name = self._name
        if name.path:
            target, authority = f"unix:{urllib.parse.quote(name.path)}", name.host
        elif ":" in self._host:
            target, authority = f"ipv6:[{urllib.parse.quote(self._host)}]:{name.port}", name.address
        else:
            target, authority = f"ipv4:{self._host}:{name.port}", name.address
        options: dict[str, int | str] = {
            "grpc.primary_user_agent": f"tensorwell-python/{_core.VERSION}",
            "grpc.default_authority": authority,
            # No pings: on a slow link their answers wait behind the data, and gRPC would hang up.
            "grpc.http2.bdp_probe": 0,
            "grpc.http2.lookahead_bytes": WINDOW_BYTES,
            "grpc.http2.max_frame_size": 4 << 20,
            # Despite its name, the first of these is the time that connecting may take.
            "grpc.min_reconnect_backoff_ms": _milliseconds(name.connect_timeout),
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
            # Or a channel that nothing uses reconnects for ever, and logs each failed handshake.
            "grpc.client_idle_timeout_ms": _milliseconds(_IDLE_SECONDS),
            "grpc.use_local_subchannel_pool": 1,
            "grpc.enable_retries": 0,
            "grpc.enable_http_proxy": 0,
        }
        tls = name.tls
        if tls is None:
            return Connection(grpc.insecure_channel(target, list(options.items())))
        options["grpc.ssl_target_name_override"] = tls.server_name or name.host
        options["grpc.default_authority"] = tls.server_name or authority
        credentials = grpc.ssl_channel_credentials(tls.roots, tls.key, tls.chain)
        return Connection(grpc.secure_channel(target, credentials, list(options.items())))


def _read_health(call: Any, seconds: float) -> Failure | None:
    if call.code() == grpc.StatusCode.OK:
        serving = call.result().startswith(_SERVING)
        return None if serving else NOT_SERVING
    if call.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return no_answer(seconds)
    failure = judge(call)
    # A proxy may know nothing of health checks, but its refusal is a sign of life too.
    return failure if failure.kind is Kind.PASSING else None


class Name:
    """One of a Server's addresses, and the replicas that it stands for. Thread-safe."""

    def __init__(self, address: str, tls: Tls | None, connect_timeout: float) -> None:
        self.address = address
        self.tls = tls
        self.connect_timeout = connect_timeout
        self.failure = "the name's look-up has no answer"  # Why it has no replicas.
        self.has_looked = threading.Event()
        self._by_host: dict[str, Replica] = {}
        self._looking = threading.Lock()
        self._looked_at = -math.inf
        if address.startswith("unix:"):
            self.path, self.host, self.port = address.removeprefix("unix:"), "localhost", 0
        else:
            host, _, port = address.rpartition(":")
            self.path, self.host, self.port = "", host.strip("[]"), int(port)
        if self.path or _is_numeric(self.host):
            self._by_host = {self.host: Replica(self, self.host, is_alone=True)}
            self._looked_at = math.inf
            self.has_looked.set()

    def replicas(self, max_age: float) -> list[Replica]:
        """Never waits. It starts a new look-up if the last is older than `max_age` seconds."""
        if time.monotonic() - self._looked_at > max_age and self._looking.acquire(blocking=False):
            threading.Thread(target=self._look_up, name="tensorwell-lookup", daemon=True).start()
        return list(self._by_host.values())

    def _look_up(self) -> None:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
            hosts = dict.fromkeys(_host_of(entry[4]) for entry in found)
            self._by_host = {
                host: self._by_host.get(host) or Replica(self, host, len(hosts) == 1)
                for host in hosts
            }
        except (OSError, UnicodeError) as error:
            # Addresses from an earlier look-up are still the best guess.
            self.failure = f"the name does not resolve ({error})"
        finally:
            self._looked_at = time.monotonic()
            self._looking.release()
            self.has_looked.set()


def _host_of(address: Any) -> str:
    """With the scope of a link-local address."""
    return socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0]


def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


_shared_name = functools.lru_cache(maxsize=256)(Name)
# Reads take turns among the replicas. Processes start at different ones.
turns = itertools.count(random.SystemRandom().getrandbits(16))


def connect(server: Server) -> list[Name]:
    """Servers that are set up alike share their connections."""
    global _grpc_process
    if _grpc_process not in (None, os.getpid()):
        raise RuntimeError(
            "this process was forked from one that had called a server, and gRPC does not survive "
            "that; start workers with 'spawn' or 'forkserver', fork before the first remote read, "
            "or leave out `server`, which gives the same values"
        )
    tls = read_tls(server) if server.tls else None
    _grpc_process = os.getpid()
    return [_shared_name(address, tls, server.connect_timeout) for address in server.addresses]


def _milliseconds(seconds: float) -> int:
    return int(min(max(seconds * 1000, 100), 2**31 - 1))
