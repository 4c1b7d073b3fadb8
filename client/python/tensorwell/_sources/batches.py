"""Reads many tensors. Those that share a server share calls to it."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._base import buffers
from tensorwell._server import Server, import_remote
from tensorwell._tensor import Tensor

# For a larger tensor, a call of its own costs less than a second copy.
_MAX_STAGED_TENSOR_BYTES = 2 << 20
_MAX_STAGED_BYTES = 64 << 20


def read(tensors: Sequence[Tensor], server: Server | None = None) -> list[NDArray[Any]]:
    """Each as a new array: from `server`, or else from its own source."""
    arrays = [np.empty(tensor._generator.shape, tensor._dtype) for tensor in tensors]
    groups: dict[object, list[int]] = {}
    for index, tensor in enumerate(tensors):
        groups.setdefault(server or _source(tensor), []).append(index)
    for indices in groups.values():
        if (shared := server or tensors[indices[0]]._server) is None:
            for i in indices:
                tensors[i].fill(arrays[i])
            continue
        remote = import_remote()
        flat = buffers.flat_bytes
        parts = [remote.Part(i, tensors[i]._generator, None, flat(arrays[i])) for i in indices]
        remote.fill(shared, parts)
    return arrays


def chunks(tensors: Iterable[Tensor]) -> Generator[memoryview, None, None]:
    """All their bytes in order, in constant memory. A chunk is of one tensor, and may be empty."""
    for _, group in itertools.groupby(tensors, _source):
        run = list(group)
        if (server := run[0]._server) is None:
            for tensor in run:
                yield from tensor._chunks(tensor._generator.open((), resident=False))
            continue
        remote = import_remote()
        parts = [remote.Part(index, tensor._generator) for index, tensor in enumerate(run)]
        with closing(remote.stream(server, parts)) as pieces:
            yield from (data for _, data in pieces)


def staged(tensors: Iterable[Tensor]) -> Iterator[Tensor]:
    """Equal tensors, to be read whole and in turn. Small remote ones are fetched ahead."""
    run: list[Tensor] = []
    size = 0
    for tensor in tensors:
        run.append(tensor)
        size += tensor.nbytes if _is_worth_staging(tensor) else 0
        if size >= _MAX_STAGED_BYTES:
            yield from _stage(run)
            run, size = [], 0
    yield from _stage(run)


class _Staged(Tensor):
    __slots__ = ("_array",)
    _is_made_here = False

    def __init__(self, tensor: Tensor, array: NDArray[Any]) -> None:
        self._set_up(tensor._generator, None, None)
        self._array = array

    def _fill(self, reader: _core.Reader, memory: buffers.Memory) -> None:
        buffers.flat_bytes(memory)[:] = buffers.flat_bytes(self._array)

    def _chunks(self, reader: _core.Reader) -> Generator[memoryview, None, None]:
        yield buffers.flat_bytes(self._array).data


def _stage(tensors: list[Tensor]) -> Iterator[Tensor]:
    arrays = iter(read(list(filter(_is_worth_staging, tensors))))
    return (_Staged(t, next(arrays)) if _is_worth_staging(t) else t for t in tensors)


def _is_worth_staging(tensor: Tensor) -> bool:
    return tensor._server is not None and tensor.nbytes <= _MAX_STAGED_TENSOR_BYTES


def _source(tensor: Tensor) -> object:
    """The same for servers that are set up alike."""
    return tensor._server and tuple(vars(tensor._server).values())
