"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_extra(extra: str) -> Iterator[None]:
    """Tells the user what to install, if an import inside the block fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{error}; install tensorwell with its {extra!r} extra, as in 'tensorwell[{extra}]'"
        ) from error
