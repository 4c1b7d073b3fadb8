"""Reads windows of one tensor. This is all that the adapters know of a tensor."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from types import ModuleType
from typing import Any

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


class TensorSource:
    """A compiled spec, and where its values are made: in this process, or on `server`."""

    __slots__ = ("dtype", "generator", "server", "threads")

    def __init__(
        self,
        generator: _core.Generator,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> None:
        self.generator = generator
        self.dtype = buffers.dtype_named(generator.dtype)
        self.threads = thread_count(threads)
        self.server = as_server(server)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.generator.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.generator.shape) * self.dtype.itemsize

    @property
    def is_local(self) -> bool:
        """Whether this process generates the values, so that a GPU may do it instead."""
        return self.server is None

    def identity(self) -> str:
        """Text that is equal for equal specs, and stays short when they have large parameters."""
        return self.generator.recipe(elide_above=0)

    def open(self, index: Index, resident: bool = False) -> _core.Reader:
        """Resolves a window. With `resident`, one that cannot fit in memory is refused."""
        return self.generator.open(index_items(index), resident)

    def read(self, index: Index) -> Any:
        """Reads a window into a new array, or into a scalar where NumPy would give one."""
        items = index_items(index)
        reader = self.generator.open(items, True)
        array = np.empty(reader.shape, self.dtype)
        self.fill(reader, array)
        if array.ndim == 0 and not any(item is ... for item in items):
            return array[()]
        return array

    def fill(self, reader: _core.Reader, memory: buffers.Memory) -> None:
        """Writes a window into contiguous memory of its size."""
        if self.server is None:
            reader.fill(memory, self.threads, 0)
        else:
            remote = import_remote()
            remote.fill(self.server, [remote.Part(self.generator, reader, memory)])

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
            return reader.digest(self.threads)
        remote = import_remote()
        return str(remote.digest(self.server, remote.Part(self.generator, reader)))

    def __dask_tokenize__(self) -> object:
        return "tensorwell.Tensor", self.identity(), self.threads, repr(self.server)

    def __getstate__(self) -> dict[str, Any]:
        return {"spec": self.generator.pack(), "threads": self.threads, "server": self.server}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(
            self, _core.Generator.unpack(state["spec"]), state["threads"], state["server"]
        )
