"""Context for errors."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def naming_tensor(name: str) -> Iterator[None]:
    """Puts the tensor's name before the message of a ValueError from inside the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"tensor {name!r}: {error}") from None
