"""Reads from the service. Any replica can serve any byte, so a failed call resumes on another."""

from __future__ import annotations

import copy
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence

from tensorwell._remote._failures import Failure, Kind
from tensorwell._remote._messages import Part, Piece, Receiver, Requests, read_digest
from tensorwell._remote._streams import TICK_SECONDS
from tensorwell._remote._supervisor import ClosedError, Peer, Supervisor
from tensorwell._server import Server

__all__ = ["Part", "digest", "fill", "stream"]

_MIB = 1 << 20
_MAX_CHUNK_BYTES = 4 * _MIB
# Half of what a server takes by default. A batch that is refused even so is halved.
_MAX_BATCH_PARAMETER_BYTES = 32 * _MIB
_MAX_HEARTBEAT_SECONDS = 0.5

_MAX_LANES = 8
_MIN_STRIPE_BYTES = 2 * _MIB
_MAX_FILLED_STRIPE_BYTES = 64 * _MIB
# How much may wait for earlier stripes, in all and in one lane.
_MAX_WAITING_BYTES = 32 * _MIB
_MAX_LANE_BYTES = 8 * _MIB
_BOOKKEEPING_BYTES_PER_PIECE = 256
# While only one replica is up: long enough to cost nothing, and short enough for others to rejoin.
_LONE_STRIPE_BYTES = 256 * _MIB


def fill(server: Server, parts: Sequence[Part]) -> None:
    """Writes each part to its `out`. Even an empty one is asked for, so no failure is hidden."""
    transfer = _Transfer(server, parts, in_order=False)
    stripe = transfer.cut_stripe()
    if transfer.is_all_cut:
        transfer.fetch(stripe, _store)
    else:
        deque(_Lanes(transfer).run(stripe), maxlen=0)


def stream(server: Server, parts: Sequence[Part]) -> Generator[tuple[int, memoryview], None, None]:
    """Yields checked bytes in order, with their part's index, in constant memory.

    While it waits it yields no bytes now and then, so that the caller can close it.
    """
    transfer = _Transfer(server, parts, in_order=True)
    yield from _Lanes(transfer).run(transfer.cut_stripe())


def digest(server: Server, part: Part) -> str:
    supervisor, requests = Supervisor(server), _requests(server, [part])
    most_done = 0

    def work() -> int:
        return max(part.work(0, part.end), part.end)  # Hashing a byte is like making a word.

    def call(peer: Peer, streaming: bool) -> str:
        nonlocal most_done
        method = "StreamDigest" if streaming else "DigestTensor"
        with supervisor.open(peer, method, requests.digest(part, streaming), work) as responses:
            done = 0
            while isinstance(result := read_digest(responses.read(), part, streaming), int):
                if result > done:
                    done = result
                    responses.note_progress()
                # A digest starts over after a failure, so only going further than before counts.
                if done > most_done:
                    most_done = done
                    supervisor.note_progress(peer)
            responses.finish()
            return result

    def attempt(peer: Peer) -> str:
        try:
            return call(peer, streaming=True)
        except Failure as failure:
            if failure.kind is not Kind.UNSUPPORTED:
                raise
        return call(peer, streaming=False)

    return supervisor.persist(attempt)


def _requests(server: Server, parts: Sequence[Part]) -> Requests:
    heartbeat = min(server.silence_timeout / 4, _MAX_HEARTBEAT_SECONDS)
    return Requests(parts, server.chunk_bytes, heartbeat)


def _store(pieces: list[Piece]) -> None:
    for part, start, data in pieces:
        assert part.out is not None
        part.out[start : start + len(data)] = data


class _Transfer:
    """Cuts a read into stripes, which are runs of its parts, and fetches them."""

    def __init__(self, server: Server, parts: Sequence[Part], in_order: bool) -> None:
        self.supervisor = Supervisor(server)
        self.in_order = in_order
        self._requests = _requests(server, parts)
        self._uncut = deque(parts)
        self._total_bytes = sum(part.end - part.next for part in parts)

    @property
    def is_all_cut(self) -> bool:
        return not self._uncut

    def count_lanes(self) -> int:
        return min(max(self.supervisor.count_usable(), 1), _MAX_LANES)

    def cut_stripe(self) -> list[Part]:
        stripe: list[Part] = []
        room = self._stripe_bytes()
        while self._uncut and (room >= 0 or _continues_sequence(stripe[-1], self._uncut[0])):
            part = self._uncut.popleft()
            if part.end - part.next > room and (rest := _split(part, room)):
                self._uncut.appendleft(rest)
                return [*stripe, part]
            stripe.append(part)
            room -= part.end - part.next
        return stripe

    def _stripe_bytes(self) -> int:
        if self.supervisor.replica_count == 1 or self._total_bytes <= _MIN_STRIPE_BYTES:
            return self._total_bytes
        lanes = self.count_lanes()
        size = _LONE_STRIPE_BYTES
        if lanes > 1:
            waiting = min(_MAX_WAITING_BYTES // lanes, _MAX_LANE_BYTES)
            size = waiting if self.in_order else _MAX_FILLED_STRIPE_BYTES
            size = max(min(size, self._total_bytes // (2 * lanes)), _MIN_STRIPE_BYTES)
        return max(size, 16 * self._requests.parameter_bytes)  # Every call sends those again.

    def fetch(self, stripe: list[Part], deliver: Callable[[list[Piece]], None]) -> None:
        """Takes parts off the stripe as they finish. Threads may fetch different stripes."""

        def attempt(peer: Peer) -> None:
            while stripe:
                batch = stripe[: peer.max_batch]
                del batch[self._requests.count_fitting(batch, _MAX_BATCH_PARAMETER_BYTES) :]
                receiver = Receiver(batch)
                try:
                    self._call(peer, batch, receiver, deliver)
                except Failure as failure:
                    peer.max_batch = _smaller_batch(batch, failure)
                finally:
                    del stripe[: receiver.finished_count]

        self.supervisor.persist(attempt)

    def _call(
        self,
        peer: Peer,
        batch: list[Part],
        receiver: Receiver,
        deliver: Callable[[list[Piece]], None],
    ) -> None:
        def work() -> int:
            parts = batch[receiver.finished_count :]
            return sum(p.work(p.next, min(p.end, p.next + _MAX_CHUNK_BYTES)) for p in parts)

        method = "GenerateTensor" if len(batch) == 1 else "GenerateTensors"
        with self.supervisor.open(peer, method, self._requests.generate(batch), work) as responses:
            while receiver.finished_count < len(batch):
                pieces: list[Piece] = []
                finished_before = receiver.finished_count
                try:
                    if not receiver.read(responses.read(), pieces):
                        responses.note_heartbeat()
                finally:
                    if receiver.finished_count > finished_before or any(len(p[2]) for p in pieces):
                        responses.note_progress()
                        self.supervisor.note_progress(peer)
                        deliver(pieces)
            responses.finish()


def _smaller_batch(batch: list[Part], failure: Failure) -> int:
    """The size to go on with. If none would help, it raises the failure."""
    if failure.item is not None and failure.item < len(batch):
        recipe = batch[failure.item].generator.recipe(8)
        raise Failure(failure.kind, f"tensor {recipe!r}: {failure}") from None
    if len(batch) > 1 and failure.kind is Kind.UNSUPPORTED:
        return 1
    if len(batch) > 1 and failure.kind is Kind.TOO_LARGE:
        return len(batch) // 2
    raise failure


def _continues_sequence(before: Part, part: Part) -> bool:
    """A server goes on from one such part to the next, but another would start the tensor again."""
    return part.generator is before.generator and part.reader.is_sequential


def _split(part: Part, size: int) -> Part | None:
    """Shortens the part to about `size` bytes, and returns the rest; unless that wastes work."""
    item_size = part.reader.item_size
    size = max(size, _MIN_STRIPE_BYTES) // item_size * item_size
    if not 0 < size < part.end - part.next or part.reader.is_sequential:
        return None
    # Every call repeats any set-up, such as a whole permutation.
    if part.work(part.end - item_size, part.end) > part.work(part.end - size, part.end) // 2:
        return None
    rest = copy.copy(part)
    part.end = rest.next = part.next + size
    return rest


class _Lane:
    """A thread that fetches one stripe, and what it has fetched that waits its turn."""

    def __init__(self, fetch: Callable[[_Lane], None]) -> None:
        self.waiting: list[Piece] = []
        self.waiting_bytes = 0
        self.is_done = False
        self.thread = threading.Thread(target=fetch, args=(self,), name="tensorwell", daemon=True)


class _Lanes:
    """Fetches a stripe from each replica at once, so a faster replica takes more of them."""

    def __init__(self, transfer: _Transfer) -> None:
        self._transfer = transfer
        self._changed = threading.Condition()
        self._lanes: list[_Lane] = []  # In the order of their stripes.
        self._error: BaseException | None = None
        self._is_closed = False

    def run(self, first: list[Part]) -> Generator[tuple[int, memoryview], None, None]:
        """Once it has ended, in whatever way, nothing more is written."""
        transfer = self._transfer
        index = first[0].index
        try:
            self._start(first)
            while self._lanes or not transfer.is_all_cut:
                while not transfer.is_all_cut and len(self._lanes) < transfer.count_lanes():
                    self._start(transfer.cut_stripe())
                pieces = self._collect()
                for part, _, data in pieces:
                    index = part.index
                    yield index, data.data
                if not pieces:
                    yield index, memoryview(b"")
        finally:
            transfer.supervisor.close()
            with self._changed:
                self._is_closed = True
                self._changed.notify_all()
            for lane in self._lanes:
                if lane.thread.is_alive():
                    lane.thread.join()

    def _start(self, stripe: list[Part]) -> None:
        self._lanes.append(_Lane(lambda lane: self._fetch(lane, stripe)))
        self._lanes[-1].thread.start()

    def _collect(self) -> list[Piece]:
        """Waits a moment for what is next in order, and forgets lanes that are done with."""
        with self._changed:
            eligible = self._lanes[:1] if self._transfer.in_order else self._lanes
            self._changed.wait_for(
                lambda: self._error or any(lane.waiting or lane.is_done for lane in eligible),
                TICK_SECONDS,
            )
            if self._error is not None:
                raise self._error
            front = self._lanes[0]
            pieces, front.waiting, front.waiting_bytes = front.waiting, [], 0
            self._lanes = [x for x in self._lanes if not (x.is_done and x in eligible)]
            self._changed.notify_all()
            return pieces

    def _fetch(self, lane: _Lane, stripe: list[Part]) -> None:
        def hold(pieces: list[Piece]) -> None:
            size = sum(len(data) + _BOOKKEEPING_BYTES_PER_PIECE for _, _, data in pieces)
            with self._changed:
                self._changed.wait_for(
                    lambda: self._is_closed or lane.waiting_bytes < _MAX_LANE_BYTES
                )
                if self._is_closed:
                    raise ClosedError
                lane.waiting += pieces
                lane.waiting_bytes += size
                self._changed.notify_all()

        error = None
        try:
            self._transfer.fetch(stripe, hold if self._transfer.in_order else _store)
        except BaseException as raised:
            error = raised
        with self._changed:
            self._error = self._error or error
            lane.is_done = True
            self._changed.notify_all()
