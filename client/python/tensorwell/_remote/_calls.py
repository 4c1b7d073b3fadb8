"""Runs one session's calls, and gathers their events in one queue.

grpcio has no read that does not block, so each call has a thread that waits for its messages.

The caller's thread never starts or cancels a call itself. Ctrl-C can stop it while it holds one of
grpcio's locks, and the channel would then hang for good.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

import grpc

from tensorwell._remote._channels import Channel, channel_to
from tensorwell._remote._tls import Tls

# A call, and either a message of it or the code and text with which it ended.
Event: TypeAlias = tuple[int, bytes | tuple[int, str]]

_THREAD_IDLE_SECONDS = 2

# glibc would return each message's memory to the system, and fault it in again for the next. It
# keeps twice the largest block that it has freed, unless the program has chosen its own thresholds.
bytes(16 << 20)


class _Call:
    """One call, which `relay` runs on another thread."""

    def __init__(self, number: int, events: SimpleQueue[Event | Exception]) -> None:
        self._number = number
        self._events = events
        self._rpc: Any = None  # Only while it runs.
        self._is_abandoned = False
        self.permits: SimpleQueue[bool] = SimpleQueue()  # Each is leave to report one message.
        self.permits.put(True)

    def relay(self, start: Callable[[], Any]) -> None:
        """Reads one message ahead, so that gRPC's copy of it overlaps the session's of the last."""
        try:
            rpc = self._rpc = start()
            if self._is_abandoned:
                rpc.cancel()
            with contextlib.suppress(grpc.RpcError):
                for message in rpc:
                    if not self.permits.get():
                        rpc.cancel()
                        break
                    self._events.put((self._number, message))
            self._rpc = None
            self._events.put((self._number, (rpc.code().value[0], rpc.details() or "")))
        except Exception as error:
            self._events.put(error)

    def abandon(self) -> None:
        self._is_abandoned = True
        self.permits.put(False)
        # Once Python is exiting, no other thread runs, and starting one would hang.
        if (rpc := self._rpc) is not None and not sys.is_finalizing():
            _run_on_thread(rpc.cancel)


class Calls:
    """`start`, `read`, `abandon` and `reconnect` are those of Network in client/protocol."""

    def __init__(self, tls: Tls | None, metadata: tuple[tuple[str, str], ...]) -> None:
        self._tls = tls
        self._metadata = metadata
        self._events: SimpleQueue[Event | Exception] = SimpleQueue()
        self._open: dict[int, _Call] = {}
        self._used_channels: set[Channel] = set()

    def start(
        self, number: int, replica: tuple[Any, ...], path: str, needs_token: bool, request: bytes
    ) -> None:
        channel = channel_to(replica, self._tls)
        self._used_channels.add(channel)
        method, metadata = channel.method(path), self._metadata if needs_token else ()
        call = self._open[number] = _Call(number, self._events)
        _run_on_thread(lambda: call.relay(lambda: method(request, metadata=metadata)))

    def read(self, number: int) -> None:
        self._open[number].permits.put(True)

    def abandon(self, number: int) -> None:
        self._open[number].abandon()
        del self._open[number]

    def reconnect(self, replica: tuple[Any, ...]) -> None:
        channel_to(replica, self._tls).connect()

    def poll(self, seconds: float) -> Event | None:
        try:
            event = self._events.get(timeout=seconds)
        except Empty:
            return None
        if isinstance(event, Exception):
            raise event
        return event

    def close(self) -> None:
        for number in list(self._open):
            self.abandon(number)

    def explain(self, message: str) -> str:
        """Improves a message that lists, a line for each, the replicas that never answered."""
        lines = message.split("\n")
        for channel in self._used_channels:
            start = f"  server {channel.replica.label}: "
            for index, line in enumerate(lines):
                if line.startswith(start):
                    lines[index] = start + channel.explain(line.removeprefix(start))
        return "\n".join(lines)


_idle_threads: list[SimpleQueue[Callable[[], None]]] = []


def _run_on_thread(task: Callable[[], None]) -> None:
    """Uses an idle thread if there is one, as starting a thread would slow a small read.

    ThreadPoolExecutor would not do: Python waits for its threads at exit, and then refuses it work.
    """
    try:
        _idle_threads.pop().put(task)
    except IndexError:
        inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        inbox.put(task)
        threading.Thread(target=_serve, args=(inbox,), name="tensorwell", daemon=True).start()


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            task = inbox.get(timeout=_THREAD_IDLE_SECONDS)
        except Empty:
            with contextlib.suppress(ValueError):  # It has just been taken for a task.
                _idle_threads.remove(inbox)
                return
            continue
        task()
        del task
        _idle_threads.append(inbox)
