"""Reads from the service, by driving the C++ client's state machine with grpcio.

The rules for stripes, retries and timeouts are all in client/protocol. This package starts the
calls that a `_core.Session` asks for, and reports their events.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import grpc

from tensorwell import _core
from tensorwell._base import read_clock
from tensorwell._base.buffers import Memory
from tensorwell._remote._calls import Calls
from tensorwell._remote._channels import prepare
from tensorwell._server import Server, ServerError

__all__ = ["Part", "digest", "fill", "stream"]

_Code = grpc.StatusCode
_CODES = {code.value[0]: code for code in _Code}


class Part(NamedTuple):
    """The elements to read of one tensor."""

    generator: _core.Generator
    reader: _core.Reader | None = None
    """The window. The default is the whole tensor."""
    out: Memory | None = None
    """Where `fill` writes the bytes."""
    first: int = 0
    length: int | None = None
    """In elements. The default is all from `first`."""


def fill(server: Server, parts: list[Part]) -> None:
    """Writes each part to its `out`. Once it has returned or raised, nothing more is written."""
    _finish(*_open(server, "fill", parts))


def digest(server: Server, part: Part) -> str:
    session, calls = _open(server, "digest", [part])
    _finish(session, calls)
    return str(session.sha256)


def stream(server: Server, parts: list[Part]) -> Generator[tuple[int, memoryview], None, None]:
    """Yields checked bytes in order, with their part's index, in constant memory.

    While it waits it yields no bytes now and then, so that the caller can close it.
    """
    session, calls = _open(server, "stream", parts)
    index = 0
    with closing(_run(session, calls)) as steps:
        for _ in steps:
            pieces = session.take_pieces() or [(index, b"", 0, 0)]
            for index, message, start, stop in pieces:
                yield index, memoryview(message)[start:stop]


def _open(server: Server, kind: str, parts: list[Part]) -> tuple[_core.Session, Calls]:
    metadata = server._metadata()
    servers, tls = prepare(server)
    timeout = None if server.timeout == math.inf else server.timeout
    session = _core.Session(servers, kind, parts, timeout)
    if (seconds := read_clock.seconds_so_far()) is not None:
        session.join_read(seconds)
    return session, Calls(tls, metadata)


def _finish(session: _core.Session, calls: Calls) -> None:
    deque(_run(session, calls), maxlen=0)


def _run(session: _core.Session, calls: Calls) -> Generator[None, None, None]:
    """Yields after each step of the session, and raises its failure."""
    with closing(calls):
        event, waited = None, 0.0
        while True:
            for name, *arguments in session.step(event, waited):
                getattr(calls, name)(*arguments)
            yield
            if session.is_done:
                break
            start = time.monotonic()
            event = calls.poll(session.max_wait)
            waited = time.monotonic() - start
    if session.failure is not None:
        code, text = session.failure
        message = text.decode(errors="backslashreplace")
        # Explaining connects again, which a read that is out of time must not wait for.
        if not session.has_reached_a_server and _CODES[code] is not _Code.DEADLINE_EXCEEDED:
            message = calls.explain(message)
        raise _error(_CODES[code], message)


def _error(code: grpc.StatusCode, message: str) -> Exception:
    if code is _Code.INVALID_ARGUMENT:
        return ValueError(message)
    if code is _Code.UNAUTHENTICATED:
        return PermissionError(f"{message} (Server takes it as token or token_file)")
    if code is _Code.PERMISSION_DENIED:
        return PermissionError(message)
    if code in (_Code.UNAVAILABLE, _Code.DATA_LOSS):
        return ConnectionError(message)
    if code is _Code.DEADLINE_EXCEEDED:
        return TimeoutError(message)
    return ServerError(message)
