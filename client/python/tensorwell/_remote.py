"""Reads from the service. Any replica can serve any byte, so a failed call resumes on the next."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

import grpc
import numpy as np
import xxhash
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._replicas import Replica, connect, message_class
from tensorwell._server import Server, ServerError

_T = TypeVar("_T")
_Code = grpc.StatusCode

# CANCELLED is an eviction. INTERNAL and UNKNOWN are what gRPC makes of a broken connection.
_PASSING = {
    _Code.ABORTED,
    _Code.CANCELLED,
    _Code.DATA_LOSS,
    _Code.DEADLINE_EXCEEDED,
    _Code.INTERNAL,
    _Code.UNAVAILABLE,
    _Code.UNKNOWN,
}
# The core has accepted the spec, so a server that calls it invalid is from an earlier release.
_TOO_OLD = {_Code.UNIMPLEMENTED, _Code.INVALID_ARGUMENT}

_FIRST_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 1.0
_AVOID_FAILED_SECONDS = 30.0

# Its own generator, so that a retry cannot disturb the user's seeded `random`.
_jitter = random.SystemRandom()
_turns = itertools.count()


class _DamageError(Exception):
    """A stream that did not arrive as it should."""


class RemoteReader:
    """One window of one tensor, for one `fill`, `visit` or `digest`."""

    def __init__(self, server: Server, generator: _core.Generator, reader: _core.Reader) -> None:
        self._server = server
        self._generator = generator
        self._reader = reader
        self._metadata = server._metadata()
        self._done_bytes = 0

    def fill(self, out: NDArray[np.uint8]) -> None:
        def store(data: bytes) -> bool:
            out.data[self._done_bytes : self._done_bytes + len(data)] = data
            return True

        self.visit(store)

    def visit(
        self, sink: Callable[[bytes], bool], first: int = 0, count: int | None = None
    ) -> None:
        """Gives the sink checked bytes, once and in order, for as long as it returns True.

        Before each attempt it gets no bytes, so that it can stop a read that makes no progress.
        """
        item_size = self._reader.item_size
        self._done_bytes = first * item_size
        end = self._reader.byte_size if count is None else (first + count) * item_size
        request = self._request("GenerateTensorRequest")
        request.chunk_bytes = self._server.chunk_bytes
        self._persist(lambda replica: sink(b"") and self._receive(replica, request, sink, end))

    def digest(self) -> str:
        request = self._request("DigestTensorRequest")

        def attempt(replica: Replica) -> str:
            response = replica.digest(request, metadata=self._metadata)
            self._check_header(replica, response.header)
            return str(response.sha256)

        return self._persist(attempt)

    def _request(self, kind: str) -> Any:
        recipe, parameters = self._generator.pack()
        request = message_class(kind)(recipe=recipe, slice=self._reader.slice or None)
        for _, shape, values in parameters:
            request.parameter_tensors.add(shape=shape, raw_values=values)
        return request

    def _receive(
        self, replica: Replica, request: Any, sink: Callable[[bytes], bool], stop: int
    ) -> bool:
        """Continues from the last good byte, up to byte `stop`. False if the sink stopped it."""
        item_size = self._reader.item_size
        request.range.first = self._done_bytes // item_size
        request.range.count = (stop - self._done_bytes) // item_size
        call = replica.generate(request, metadata=self._metadata)
        count = 0
        try:
            for count, response in enumerate(call, 1):
                if count == 1:
                    self._check_header(replica, response.header)
                data, start = response.data, self._done_bytes
                end = start + len(data)
                if response.byte_offset != start or end > stop or len(data) % item_size:
                    raise _DamageError(f"the chunk at byte {start} is out of place")
                if xxhash.xxh3_64_intdigest(data) != response.checksum:
                    raise _DamageError(f"the chunk at byte {start} fails its checksum")
                if not sink(data):
                    return False
                self._done_bytes = end
        except grpc.RpcError as error:
            # Limits are checked first. Later, this is gRPC refusing a damaged message's length.
            if count > 0 and error.code() == _Code.RESOURCE_EXHAUSTED:
                raise _DamageError(error.details()) from None
            raise
        finally:
            call.cancel()
        if count == 0 or self._done_bytes < stop:
            raise _DamageError(f"the stream ended at byte {self._done_bytes} of {stop}")
        return True

    def _check_header(self, replica: Replica, header: Any) -> None:
        replica.has_answered = True
        if not header.recipe:
            raise _DamageError("the response has no header")
        size = self._reader.byte_size
        if header.byte_size != size or not self._generator.has_recipe(header.recipe):
            raise ServerError(
                f"server {replica.address} would send {header.byte_size} bytes of "
                f"{header.recipe!r}, not {size} of {self._generator.recipe(elide_above=8)!r}; "
                "run the same release on it"
            )

    def _persist(self, attempt: Callable[[Replica], _T]) -> _T:
        """Goes round the replicas until an attempt succeeds, or none has made progress for long."""
        replicas = _in_order_of_promise(connect(self._server))
        failures: dict[str, str] = {}
        started = time.monotonic()
        failing_since: float | None = None
        backoff = _FIRST_BACKOFF_SECONDS
        while True:
            for replica in tuple(replicas):
                done_before = self._done_bytes
                try:
                    result = attempt(replica)
                except _DamageError as error:
                    failures[replica.address] = str(error)
                except grpc.RpcError as error:
                    failures[replica.address] = error.details() or error.code().name
                    if error.code() in _TOO_OLD:
                        replicas.remove(replica)
                    elif error.code() not in _PASSING:
                        raise _permanent(replica, error.code(), failures[replica.address]) from None
                else:
                    replica.failed_at = None
                    return result
                replica.failed_at = time.monotonic()
                if failing_since is None or self._done_bytes > done_before:
                    failing_since, backoff = replica.failed_at, _FIRST_BACKOFF_SECONDS
            assert failing_since is not None
            self._check_hope(replicas, failures, started, failing_since)
            time.sleep(_jitter.uniform(backoff / 2, backoff))
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)

    def _check_hope(
        self, replicas: list[Replica], failures: dict[str, str], start: float, failing_since: float
    ) -> None:
        server, now = self._server, time.monotonic()
        if not replicas:
            raise ServerError(
                f"no server knows this spec; upgrade them to this release:{_listed(failures)}"
            )
        if now - start >= server.connect_timeout and not any(r.is_reachable() for r in replicas):
            causes = failures | {r.address: r.explain(failures[r.address]) for r in replicas}
            raise ConnectionError(
                "no server can be reached; check the address, that the server runs, and that both "
                f"sides agree on TLS and certificates:{_listed(causes)}"
            )
        if now - failing_since >= server.retry_timeout:
            raise ConnectionError(
                f"every server has failed for {server.retry_timeout:g} s; check them, or raise "
                f"retry_timeout:{_listed(failures)}"
            )


def _listed(failures: dict[str, str]) -> str:
    return "".join(f"\n  {address}: {reason}" for address, reason in failures.items())


def _in_order_of_promise(replicas: list[Replica]) -> list[Replica]:
    """Calls take turns among the replicas, and try last those that have failed lately."""
    turn = next(_turns) % len(replicas)
    recently = time.monotonic() - _AVOID_FAILED_SECONDS
    return sorted(
        replicas[turn:] + replicas[:turn],
        key=lambda replica: replica.failed_at is not None and replica.failed_at > recently,
    )


def _permanent(replica: Replica, code: grpc.StatusCode, details: str) -> Exception:
    message = f"server {replica.address}: {details}"
    if code in (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED):
        return PermissionError(f"{message} (Server takes it as token or token_file)")
    return ServerError(message)
