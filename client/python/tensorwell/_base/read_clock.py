"""Lets a read that takes several sessions count a server's timeout from its own start."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_start: ContextVar[float | None] = ContextVar("tensorwell_read_start", default=None)


@contextmanager
def one_read() -> Iterator[None]:
    """Makes the sessions that open within it parts of one read. The outermost one counts."""
    outer = _start.get()
    token = _start.set(time.monotonic() if outer is None else outer)
    try:
        yield
    finally:
        _start.reset(token)


def seconds_so_far() -> float | None:
    """None outside `one_read`."""
    start = _start.get()
    return None if start is None else time.monotonic() - start
