"""Runs one session's calls, and gathers their events in one queue.

grpcio has no read that does not block, so each call has a thread that waits for its messages.
"""

from __future__ import annotations

import contextlib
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


class Calls:
    """`start`, `read`, `abandon` and `reconnect` are those of Network in client/protocol."""

    def __init__(self, tls: Tls | None, metadata: tuple[tuple[str, str], ...]) -> None:
        self._tls = tls
        self._metadata = metadata
        self._events: SimpleQueue[Event] = SimpleQueue()
        # Each call, and the queue in which its thread waits for leave to report a message.
        self._open: dict[int, tuple[Any, SimpleQueue[bool]]] = {}
        self._used_channels: set[Channel] = set()

    def start(
        self, number: int, replica: tuple[Any, ...], path: str, needs_token: bool, request: bytes
    ) -> None:
        channel = channel_to(replica, self._tls)
        self._used_channels.add(channel)
        call = channel.method(path)(request, metadata=self._metadata if needs_token else ())
        permits: SimpleQueue[bool] = SimpleQueue()
        permits.put(True)
        self._open[number] = call, permits
        _run_on_thread(lambda: self._relay(number, call, permits))

    def read(self, number: int) -> None:
        self._open[number][1].put(True)

    def abandon(self, number: int) -> None:
        call, permits = self._open[number]
        permits.put(False)
        call.cancel()
        del self._open[number]

    def reconnect(self, replica: tuple[Any, ...]) -> None:
        channel_to(replica, self._tls).connect()

    def poll(self, seconds: float) -> Event | None:
        try:
            return self._events.get(timeout=seconds)
        except Empty:
            return None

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

    def _relay(self, number: int, call: Any, permits: SimpleQueue[bool]) -> None:
        """Reads one message ahead, so that gRPC's copy of it overlaps the session's of the last."""
        with contextlib.suppress(grpc.RpcError):
            for message in call:
                if not permits.get():
                    return
                self._events.put((number, message))
        self._events.put((number, (call.code().value[0], call.details() or "")))


_idle_threads: list[SimpleQueue[Callable[[], None]]] = []


def _run_on_thread(task: Callable[[], None]) -> None:
    """Uses an idle thread if there is one, as starting a thread would slow a small read.

    ThreadPoolExecutor would not do: Python waits for its threads at exit, and then refuses it work.
    """
    try:
        inbox = _idle_threads.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="tensorwell", daemon=True).start()
    inbox.put(task)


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
