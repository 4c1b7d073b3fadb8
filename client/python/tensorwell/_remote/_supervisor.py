"""Which replica takes work, when one is tried again, and when a read gives up.

The rules are those of the C++ client, and tests/client/faults holds both to them.
"""

from __future__ import annotations

import dataclasses
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tensorwell._remote._failures import Failure, Kind
from tensorwell._remote._replicas import Replica, connect, turns
from tensorwell._remote._streams import TICK_SECONDS, Stream
from tensorwell._server import Server, ServerError

_T = TypeVar("_T")

_MAX_BATCH_TENSORS = 16384
_FIRST_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 1.0
_MAX_DAMAGED_IN_A_ROW = 5
_MAX_UNEXPLAINED_IN_A_ROW = 4
_MAX_PATIENCE = 64
_MAX_LISTED_FAILURES = 8
_LOOKUP_LIFETIME_SECONDS = 30
_LOOKUP_LIFETIME_IN_TROUBLE_SECONDS = 1
# Even a read with no time to connect gets one try, and for that it needs an address.
_LEAST_LOOKUP_SECONDS = 2
# A refusal for overload looks like no connection, until a health check has had this long.
_LEAST_PROBE_SECONDS = 1

# Its own generator, so that a retry cannot disturb the user's seeded `random`.
_jitter = random.SystemRandom()


class ClosedError(Exception):
    """The read has ended on another thread."""


@dataclasses.dataclass(eq=False)
class Peer:
    """One read's view of a replica."""

    replica: Replica
    is_suspect: bool
    is_excluded: bool = False  # For the rest of this read.
    has_failed: bool = False  # Since the read last made progress.
    is_probed: bool = False  # A health check is in flight.
    # It answered health checks while a call was silent, so it is a proxy with a frozen server. Were
    # each retry to follow a check, round robin could give that server every call.
    retries_unchecked: bool = False
    failure: Failure | None = None
    retry_at: float = 0
    stream_count: int = 0
    max_batch: int = _MAX_BATCH_TENSORS
    # These three start over when it makes progress.
    failures: int = 0
    damaged: int = 0
    patience: int = 1  # Multiplies the timeouts, so that a very slow server gets through.


class Supervisor:
    """Watches over the replicas for one read, which may use it from several threads.

    A replica that fails gets no more work until it answers a health check, so a frozen one delays
    a read once.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._metadata = server._metadata()
        self._names = connect(server)
        self._changed = threading.Condition()
        self._peers: dict[Replica, Peer] = {}
        self._streams: set[Stream] = set()
        self._is_closed = False
        self._turn = next(turns)
        self._started = time.monotonic()
        self._failing_since: float | None = None

        self._add_peers(_LOOKUP_LIFETIME_SECONDS)
        if unknown := [name for name in self._names if not name.has_looked.is_set()]:
            deadline = self._started + max(server.connect_timeout, _LEAST_LOOKUP_SECONDS)
            for name in unknown:
                while time.monotonic() < deadline and not name.has_looked.wait(TICK_SECONDS):
                    pass
        self._add_peers(_LOOKUP_LIFETIME_SECONDS)

    @property
    def replica_count(self) -> int:
        return len(self._peers)

    def count_usable(self) -> int:
        with self._changed:
            return len(self._survey())

    def persist(self, attempt: Callable[[Peer], _T]) -> _T:
        """Makes attempts until one raises no Failure. The errors that it raises are the user's."""
        unexplained = 0
        while True:
            peer = self._acquire()
            try:
                return attempt(peer)
            except Failure as failure:
                unexplained = unexplained + 1 if failure.kind is Kind.UNEXPLAINED else 0
                if not 0 < unexplained <= _MAX_UNEXPLAINED_IN_A_ROW:
                    self._reject(peer, failure)
            finally:
                with self._changed:
                    peer.stream_count -= 1

    @contextmanager
    def open(
        self, peer: Peer, method: str, request: bytes, work: Callable[[], int]
    ) -> Iterator[Stream]:
        timeout = self._server.silence_timeout * peer.patience
        stream = Stream(peer.replica, method, request, self._metadata, timeout, work)
        try:
            with self._changed:
                if self._is_closed:
                    raise ClosedError
                self._streams.add(stream)
            yield stream
        finally:
            stream.close()
            with self._changed:
                self._streams.discard(stream)
                peer.retries_unchecked = stream.was_silent_beside_answers

    def note_progress(self, peer: Peer) -> None:
        with self._changed:
            peer.failures, peer.damaged, peer.patience = 0, 0, 1
            if self._failing_since is not None:
                self._failing_since = None
                for other in self._peers.values():
                    other.has_failed = False

    def close(self) -> None:
        """Ends the attempts of other threads, which raise ClosedError."""
        with self._changed:
            self._is_closed = True
            streams = list(self._streams)
            self._changed.notify_all()
        for stream in streams:
            stream.close()

    def _acquire(self) -> Peer:
        """The usable replica with the fewest streams."""
        with self._changed:
            while not self._is_closed:
                if usable := self._survey():
                    peer = min(usable, key=lambda peer: (peer.has_failed, peer.stream_count))
                    peer.stream_count += 1
                    for other in usable:  # Silent replicas are found out at once, not in turn.
                        if not other.replica.has_answered and not other.stream_count:
                            self._probe(other)
                    return peer
                if self._is_hopeless():
                    break
                self._changed.wait(TICK_SECONDS / 2)
            else:
                raise ClosedError
        raise self._give_up()

    def _add_peers(self, max_age: float) -> None:
        for name in self._names:
            for replica in name.replicas(max_age):
                if replica not in self._peers:
                    self._peers[replica] = Peer(replica, replica.is_suspect)

    def _survey(self) -> list[Peer]:
        """The usable replicas, in this read's order. It starts the health checks that are due."""
        if not self._peers or any(p.is_suspect for p in self._peers.values()):
            self._add_peers(_LOOKUP_LIFETIME_IN_TROUBLE_SECONDS)
        now = time.monotonic()
        peers = [peer for peer in self._peers.values() if not self._is_spent(peer, now)]
        usable = [peer for peer in peers if not peer.is_suspect]
        for peer in peers:
            if peer.is_suspect and now >= peer.retry_at:
                # While others serve, a run of short reads shares one probe for each pause.
                is_stale = now - peer.replica.probed_at >= _MAX_BACKOFF_SECONDS
                if peer.retries_unchecked and not usable:
                    peer.is_suspect = peer.retries_unchecked = False
                    usable.append(peer)
                elif peer.failures or not usable or is_stale:
                    self._probe(peer)
        turn = self._turn % max(len(usable), 1)
        return usable[turn:] + usable[:turn]

    def _probe(self, peer: Peer) -> None:
        def end(failure: Failure | None) -> None:
            with self._changed:
                peer.is_probed = False
                if failure is None:
                    peer.is_suspect = time.monotonic() < peer.retry_at
                elif not peer.is_excluded:
                    self._suspend(peer, failure)
                self._changed.notify_all()

        if not peer.is_probed:
            peer.is_probed = True
            peer.replica.probe(self._server.silence_timeout * peer.patience, end)

    def _reject(self, peer: Peer, failure: Failure) -> None:
        with self._changed:
            if self._is_closed:
                raise ClosedError from None
            peer.replica.has_answered |= failure.is_answer
            if failure.kind in (Kind.TOO_LARGE, Kind.REFUSED, Kind.DENIED):
                error = PermissionError if failure.kind is Kind.DENIED else ServerError
                raise error(f"server {peer.replica.label}: {failure}") from None
            peer.damaged += failure.kind is Kind.DAMAGE
            if failure.kind is Kind.SILENCE:
                peer.patience = min(2 * peer.patience, _MAX_PATIENCE)
            if failure.kind is Kind.UNSUPPORTED or peer.damaged >= _MAX_DAMAGED_IN_A_ROW:
                peer.is_excluded = True
            else:
                peer.replica.is_suspect = True
            # Its traceback would keep the call, and the read's buffers, alive.
            self._suspend(peer, Failure(failure.kind, str(failure)))

    def _suspend(self, peer: Peer, failure: Failure) -> None:
        now = time.monotonic()
        limit = min(_FIRST_BACKOFF_SECONDS * 2 ** min(peer.failures, 16), _MAX_BACKOFF_SECONDS)
        peer.retry_at = now + _jitter.uniform(limit / 2, limit)
        peer.failures += 1
        peer.failure, peer.is_suspect, peer.has_failed = failure, True, True
        if self._failing_since is None:
            self._failing_since = now

    def _is_spent(self, peer: Peer, now: float) -> bool:
        if peer.is_excluded or not peer.has_failed:
            return peer.is_excluded
        assert self._failing_since is not None
        failing = now - self._failing_since
        if peer.replica.has_answered:
            return failing >= self._server.retry_timeout
        has_had_probe = peer.failures > 1 or failing >= _LEAST_PROBE_SECONDS
        return has_had_probe and now - self._started >= self._server.connect_timeout

    def _is_hopeless(self) -> bool:
        now = time.monotonic()
        if any(p.stream_count or not self._is_spent(p, now) for p in self._peers.values()):
            return False
        has_waited = now - self._started >= self._server.connect_timeout
        return has_waited or all(n.replicas(_LOOKUP_LIFETIME_SECONDS) for n in self._names)

    def _give_up(self) -> Exception:
        peers = list(self._peers.values())
        heard = [peer for peer in peers if peer.replica.has_answered]
        if not heard:
            causes = [(n.address, n.failure) for n in self._names if not n.replicas(math.inf)]
            for count, peer in enumerate(peers):
                cause = str(peer.failure)
                is_listed = count < _MAX_LISTED_FAILURES
                causes.append(
                    (peer.replica.label, peer.replica.explain(cause) if is_listed else cause)
                )
            return ConnectionError(
                "no server can be reached; check the address, that the server runs, and that both "
                f"sides agree on TLS and certificates:{_listed(causes)}"
            )
        # Whether a name's other addresses have no server is beside the point.
        news = [peer for peer in peers if peer.replica.is_alone or peer in heard]
        listed = _listed([(peer.replica.label, str(peer.failure)) for peer in news])
        if not all(peer.is_excluded for peer in heard):
            return ConnectionError(
                f"gave up after {self._server.retry_timeout:g} s without progress; check the "
                f"servers, or raise retry_timeout:{listed}"
            )
        lasting = all(peer.failure and peer.failure.kind is Kind.UNSUPPORTED for peer in news)
        error = ServerError if lasting else ConnectionError
        return error(f"no server can serve this request:{listed}")


def _listed(causes: list[tuple[str, str]]) -> str:
    lines = [f"{label}: {cause}" for label, cause in causes[:_MAX_LISTED_FAILURES]]
    if len(causes) > len(lines):
        lines.append(f"and {len(causes) - len(lines)} more")
    return "".join(f"\n  {line}" for line in lines)
