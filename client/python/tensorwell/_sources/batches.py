"""Reads many whole tensors. Those that come from the same server share calls to it."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._base.buffers import Memory, flat_bytes
from tensorwell._base.errors import naming_tensor
from tensorwell._base.read_clock import one_read
from tensorwell._server import Server
from tensorwell._sources.source import TensorSource, import_remote

# For a larger tensor, a call of its own costs less than a second copy.
_MAX_PREFETCHED_TENSOR_BYTES = 2 << 20
_MAX_PREFETCHED_BYTES = 64 << 20


@one_read()
def read(
    sources: Sequence[TensorSource], server: Server | None = None, names: Sequence[str] = ()
) -> list[NDArray[Any]]:
    """Reads each into a new array. `server` overrides the sources' own; `names` is for errors."""
    arrays = [np.empty(source.generator.shape, source.dtype) for source in sources]
    groups: dict[object, list[int]] = {}
    for index, source in enumerate(sources):
        if server is not None:
            source.check_can_fetch()
        groups.setdefault(server or _server_key(source), []).append(index)
    for indices in groups.values():
        if (shared := server or sources[indices[0]].server) is None:
            for i in indices:
                with naming_tensor(names[i]) if names else nullcontext():
                    sources[i].fill(sources[i].open(...), arrays[i])
            continue
        remote = import_remote()
        parts = [remote.Part(sources[i].generator, None, arrays[i]) for i in indices]
        remote.fill(shared, parts)
    return arrays


def chunks(sources: Iterable[TensorSource]) -> Generator[memoryview, None, None]:
    """Yields all their bytes in order. A chunk may be empty, and never spans two tensors."""
    for _, group in itertools.groupby(sources, _server_key):
        run = list(group)
        if (server := run[0].server) is None:
            for source in run:
                yield from source.chunks(source.open(...))
            continue
        remote = import_remote()
        parts = [remote.Part(source.generator) for source in run]
        with closing(remote.stream(server, parts)) as pieces:
            yield from (data for _, data in pieces)


def prefetched(sources: Iterable[TensorSource]) -> Iterator[TensorSource]:
    """Yields the sources, after fetching the small remote ones in batches. Read each one whole."""
    run: list[TensorSource] = []
    size = 0
    for source in sources:
        run.append(source)
        size += source.nbytes if _is_worth_prefetching(source) else 0
        if size >= _MAX_PREFETCHED_BYTES:
            yield from _prefetch(run)
            run, size = [], 0
    yield from _prefetch(run)


class _Prefetched(TensorSource):
    """A tensor whose bytes have already arrived. It ignores the window, and gives them all."""

    __slots__ = ("_bytes",)
    is_local = False

    def __init__(self, source: TensorSource, array: NDArray[Any]) -> None:
        super().__init__(source.generator)
        self._bytes = flat_bytes(array)

    def fill(self, reader: _core.Reader, memory: Memory, first: int = 0) -> None:
        flat_bytes(memory)[:] = self._bytes[first * reader.item_size :][: memory.nbytes]

    def chunks(self, reader: _core.Reader) -> Generator[memoryview, None, None]:
        yield self._bytes.data


def _prefetch(sources: list[TensorSource]) -> Iterator[TensorSource]:
    arrays = iter(read(list(filter(_is_worth_prefetching, sources))))
    return (_Prefetched(s, next(arrays)) if _is_worth_prefetching(s) else s for s in sources)


def _is_worth_prefetching(source: TensorSource) -> bool:
    return source.server is not None and source.nbytes <= _MAX_PREFETCHED_TENSOR_BYTES


def _server_key(source: TensorSource) -> object:
    """A key that is equal for servers with the same settings, and None for a local source."""
    return source.server and tuple(vars(source.server).values())
