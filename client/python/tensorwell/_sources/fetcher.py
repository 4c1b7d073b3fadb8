"""Lets the core take a plan's bytes from a server."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from tensorwell import _core
from tensorwell._server import Server, import_remote


class ServerSource:
    """The core calls it on several threads."""

    def __init__(self, server: Server) -> None:
        self._remote = import_remote()
        self._server = server
        self.error: Exception | None = None

    def __call__(
        self,
        items: list[tuple[_core.Generator, int, int | None]],
        sink: Callable[[int, bytes], bool],
    ) -> None:
        try:
            parts = [
                self._remote.Part(index, generator).narrow(first, count)
                for index, (generator, first, count) in enumerate(items)
            ]
            with closing(self._remote.stream(self._server, parts)) as pieces:
                for index, data in pieces:
                    if not sink(index, data.tobytes()):
                        return
        except Exception as error:
            self.error = self.error or error
            raise


@contextmanager
def source_from(server: Server | None) -> Iterator[ServerSource | None]:
    """A failure of the block is raised as the source met it, if it was the source's."""
    source = None if server is None else ServerSource(server)
    try:
        yield source
    except OSError:
        if source is None or source.error is None:
            raise
        raise source.error from None
