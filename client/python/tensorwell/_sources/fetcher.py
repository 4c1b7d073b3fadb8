"""Lets the core take a plan's bytes from a server."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from tensorwell import _core
from tensorwell._server import Server
from tensorwell._sources.source import import_remote


class ServerFetcher:
    """Fetches byte ranges of tensors for the core, which calls it on several threads."""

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
                self._remote.Part(generator, first=first, length=count)
                for generator, first, count in items
            ]
            with closing(self._remote.stream(self._server, parts)) as pieces:
                for index, data in pieces:
                    if not sink(index, data.tobytes()):
                        return
        except Exception as error:
            self.error = self.error or error
            raise


@contextmanager
def fetching_from(server: Server | None) -> Iterator[ServerFetcher | None]:
    """Yields a fetcher, and raises its own error in place of the OSError that the core gives."""
    fetcher = None if server is None else ServerFetcher(server)
    try:
        yield fetcher
    except OSError:
        if fetcher is None or fetcher.error is None:
            raise
        raise fetcher.error from None
