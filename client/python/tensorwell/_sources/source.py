"""Reads windows of one tensor. This is all that the adapters know of a tensor."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from tensorwell import _core
from tensorwell._base import buffers
from tensorwell._base.extras import importing_extra
from tensorwell._base.index import Index, index_items
from tensorwell._server import AnyServer, as_server
from tensorwell._spec import thread_count

_CHUNK_BYTES = 8 << 20


def import_remote() -> ModuleType:
    """Imports the remote client, which needs gRPC, when a read first uses a server."""
    with importing_extra("remote"):
        from tensorwell import _remote
    return _remote


class StoredValues(Protocol):
    """A tensor's values in files. It can be pickled."""

    def open(self, window: _core.Reader, /) -> _core.Reader:
        """A reader of the same window, which reads the files."""

    def identity(self) -> object:
        """A value that is equal for the same files."""


class TensorSource:
    """A compiled spec, and where its values come from: this process, `server`, or `stored`."""

    __slots__ = ("dtype", "generator", "server", "stored", "threads")

    def __init__(
        self,
        generator: _core.Generator,
        threads: int | None = None,
        server: AnyServer | None = None,
        stored: StoredValues | None = None,
    ) -> None:
        self.generator = generator
        self.dtype = buffers.dtype_named(generator.dtype)
        self.threads = thread_count(threads)
        self.server = None
        self.stored = stored
        if server is not None:
            self.server = as_server(server)
            self.check_can_fetch()

    def check_can_fetch(self) -> None:
        if self.stored is not None:
            raise ValueError("server is given, but a dataset is read from its files; leave it out")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.generator.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.generator.shape) * self.dtype.itemsize

    @property
    def is_local(self) -> bool:
        """Whether this process generates the values, so that a GPU may do it instead."""
        return self.server is None and self.stored is None

    def identity(self) -> str:
        """Text that is equal for equal specs, and stays short when they have large parameters."""
        return self.generator.recipe(elide_above=0)

    def open(self, index: Index, resident: bool = False) -> _core.Reader:
        """Resolves a window. With `resident`, one that cannot fit in memory is refused."""
        reader = self.generator.open(index_items(index), resident)
        return reader if self.stored is None else self.stored.open(reader)

    def read(self, index: Index) -> Any:
        """Reads a window into a new array, or into a scalar where NumPy would give one."""
        reader = self.open(index, True)
        array = np.empty(reader.shape, self.dtype)
        self.fill(reader, array)
        if array.ndim == 0 and not any(item is ... for item in index_items(index)):
            return array[()]
        return array

    def fill(self, reader: _core.Reader, memory: buffers.Memory, first: int = 0) -> None:
        """Writes a window's elements, from `first` on, until the contiguous `memory` is full."""
        if self.server is None:
            reader.fill(memory, self.threads, first)
        else:
            remote = import_remote()
            count = memory.nbytes // reader.item_size
            remote.fill(self.server, [remote.Part(self.generator, reader, memory, first, count)])

    def fill_buffer(self, reader: _core.Reader, out: object) -> None:
        """Checks a caller's array or buffer, which may have any strides, and writes a window."""
        array = buffers.destination(out, self.dtype, tuple(reader.shape))
        if array.flags.c_contiguous:
            self.fill(reader, array)
            return
        _core.check_memory(array.nbytes)
        dense = np.empty(array.shape, self.dtype)
        self.fill(reader, dense)
        array[...] = dense

    def chunks(self, reader: _core.Reader) -> Generator[memoryview, None, None]:
        """Yields a window's bytes in order. A chunk may be empty, and is valid until the next."""
        if self.server is not None:
            remote = import_remote()
            parts = [remote.Part(self.generator, reader)]
            with closing(remote.stream(self.server, parts)) as pieces:
                yield from (data for _, data in pieces)
            return
        count, step = math.prod(reader.shape), _CHUNK_BYTES // reader.item_size
        buffer = np.empty(min(step, count) * reader.item_size, np.uint8)
        for first in range(0, count, step):
            chunk = buffer[: (count - first) * reader.item_size]
            reader.fill(chunk, self.threads, first)
            yield chunk.data

    def digest(self, reader: _core.Reader) -> str:
        if self.server is None:
            return reader.digest(self.threads, 0 if self.stored is None else _CHUNK_BYTES)
        remote = import_remote()
        return str(remote.digest(self.server, remote.Part(self.generator, reader)))

    def __dask_tokenize__(self) -> object:
        origin = repr(self.server) if self.stored is None else self.stored.identity()
        return "tensorwell.Tensor", self.identity(), self.threads, origin

    def __getstate__(self) -> dict[str, Any]:
        state = {"spec": self.generator.pack(), "threads": self.threads, "server": self.server}
        return state if self.stored is None else state | {"stored": self.stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        generator = _core.Generator.unpack(state["spec"])
        type(self).__init__(self, generator, state["threads"], state["server"], state.get("stored"))
