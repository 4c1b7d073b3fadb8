"""One call to one replica, and the thread that ends such calls when they go silent."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

import grpc

from tensorwell._remote._failures import Failure, Kind, judge, no_answer
from tensorwell._remote._replicas import NOT_SERVING, WINDOW_BYTES, Replica

TICK_SECONDS = 0.05

# A replica that shows signs of life may take this long for a unit of work: a thousand times the
# usual, as for one of a thousand streams on one core.
_SLOWEST_WORK_SECONDS = 300e-9
# Any less could be heartbeats and health checks alone.
_SLOWEST_LINK_BYTES_PER_SECOND = 4000
_CLOSING_SECONDS = 1
_WATCHDOG_IDLE_SECONDS = 2

# A server that has these sends heartbeats. An older one ignores the request for them.
_BEATING_METHODS = ("GenerateTensors", "StreamDigest")


class Stream:
    """A call that fails when it is silent for `timeout`, or stalled for too long for its work.

    Signs of life are heartbeats, bytes on their way over a slow link, and, from a server that may
    be too old for heartbeats, answers to health checks. Time counts only inside `read`, so a slow
    consumer is never taken for a silent server.

    Args:
        work: The most that can stand between now and the next progress. Any thread may call it.
    """

    def __init__(
        self,
        replica: Replica,
        method: str,
        request: bytes,
        metadata: tuple[tuple[str, str], ...],
        timeout: float,
        work: Callable[[], int],
    ) -> None:
        self._replica = replica
        self._connection = replica.connection
        self._request_bytes = len(request)
        self._timeout = timeout
        self._work = work
        self._beats = method in _BEATING_METHODS
        self._is_admitted = self._is_reading = self._is_probing = False
        self._verdict: Failure | None = None
        self._hear()
        self.note_progress()
        self._call = self._connection.methods[method](request, metadata=metadata)
        _watchdog.add(self)

    def read(self) -> bytes:
        """The next response. That the call has ended is a failure too."""
        self._is_reading = True
        try:
            payload: bytes = next(self._call)
        except StopIteration:
            raise Failure(Kind.DAMAGE, "a response ends early") from None
        except grpc.RpcError as error:
            raise self._verdict or judge(error, self._is_admitted) from None
        finally:
            self._is_reading = False
        self._is_admitted = self._replica.has_answered = True
        self._hear()
        return payload

    @property
    def was_silent_beside_answers(self) -> bool:
        """It was ended for silence, though its address answered a health check meanwhile."""
        return self._verdict is not None and self._was_vouched_for

    def note_heartbeat(self) -> None:
        self._beats = True

    def note_progress(self) -> None:
        self._stalled = 0.0
        self._plausible: float | None = None

    def finish(self) -> None:
        """Lets the call end in order, so that the server does not count it as cancelled."""
        self._beats, self._timeout = True, min(self._timeout, _CLOSING_SECONDS)
        with contextlib.suppress(Failure):
            self.read()

    def close(self) -> None:
        """From any thread."""
        _watchdog.discard(self)
        self._call.cancel()

    def tick(self, seconds: float, neighbours: int) -> None:
        if not self._is_reading:
            return
        self._quiet += seconds
        self._stalled += seconds
        self._unchecked += seconds
        if self._unchecked >= self._timeout / 4:
            self._look_for_life(neighbours)
        if self._quiet >= self._timeout:
            self._replica.reconnect(self._connection)
            self._condemn(no_answer(self._timeout))
        elif self._stalled >= 2 * self._timeout:
            plausible = self._plausible or 2 * self._timeout + self._work() * _SLOWEST_WORK_SECONDS
            self._plausible = plausible
            if self._stalled >= plausible:
                self._condemn(Failure(Kind.SILENCE, f"no progress for {plausible:.4g} s"))

    def _hear(self) -> None:
        self._quiet = self._unchecked = 0.0
        self._exchanged: int | None = None
        self._excused = 0
        self._was_vouched_for = False

    def _look_for_life(self, neighbours: int) -> None:
        before, now = self._exchanged, self._replica.bytes_exchanged()
        if before is not None and now - before >= _SLOWEST_LINK_BYTES_PER_SECOND * self._unchecked:
            # The bytes may be other streams', but only so many of those can be ahead of ours.
            self._excused += now - before
            if self._excused <= self._request_bytes + neighbours * WINDOW_BYTES:
                self._quiet = self._stalled = 0.0
        self._exchanged, self._unchecked = now, 0.0
        if not self._beats and not self._is_probing:
            self._is_probing = True
            self._replica.probe(self._timeout, self._end_probe)

    def _end_probe(self, failure: Failure | None) -> None:
        # One that is draining may yet finish its streams. But a proxy's error says nothing of them.
        if failure is None or failure is NOT_SERVING:
            self._quiet = 0.0
            self._was_vouched_for = True
        self._is_probing = False

    def _condemn(self, verdict: Failure) -> None:
        self._verdict = verdict
        self.close()


class _Watchdog:
    """Its thread lasts only while there are calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams: set[Stream] = set()
        self._is_running = False

    def add(self, stream: Stream) -> None:
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._run, name="tensorwell-watchdog", daemon=True).start()
                self._is_running = True
            self._streams.add(stream)

    def discard(self, stream: Stream) -> None:
        with self._lock:
            self._streams.discard(stream)

    def _run(self) -> None:
        idle = 0.0
        while True:
            start = time.monotonic()
            time.sleep(TICK_SECONDS)
            # Any longer, and it was this process that stood still.
            seconds = min(time.monotonic() - start, 4 * TICK_SECONDS)
            with self._lock:
                streams = list(self._streams)
                idle = 0.0 if streams else idle + seconds
                if idle >= _WATCHDOG_IDLE_SECONDS:
                    self._is_running = False
                    return
            for stream in streams:
                stream.tick(seconds, len(streams))


_watchdog = _Watchdog()
