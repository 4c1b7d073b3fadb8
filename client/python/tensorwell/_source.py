"""Lets the core take a plan's bytes from a server."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorwell import _core
from tensorwell._extras import importing_extra
from tensorwell._server import Server


class ServerSource:
    """The core calls it on several threads."""

    def __init__(self, server: Server) -> None:
        with importing_extra("remote"):
            from tensorwell._remote import RemoteReader
        self._open = RemoteReader
        self._server = server
        self.error: Exception | None = None

    def __call__(
        self, items: list[tuple[_core.Generator, int, int]], sink: Callable[[int, bytes], bool]
    ) -> None:
        try:
            for index, (generator, first, count) in enumerate(items):
                remote = self._open(self._server, generator, generator.open((), resident=False))
                remote.visit(functools.partial(sink, index), first, count)
                if not sink(index, b""):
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
