"""Files that appear whole or not at all."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tensorwell import _core

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def absolute(path: str | os.PathLike[str]) -> str:
    """A local path that means the same on a worker with another working directory."""
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise ValueError(f"path is {text!r}; give the name of a file or folder")
    _core.check_path(text)
    return str(Path(text).expanduser().absolute())


class Appender(io.RawIOBase):
    """A file that cannot seek, and passes its bytes to `append`."""

    def __init__(self, append: Callable[[NDArray[np.uint8]], object]) -> None:
        self._append = append

    def writable(self) -> bool:
        return True

    def write(self, data: ReadableBuffer, /) -> int:
        if self.closed:
            raise ValueError("write to a closed file")
        array = np.frombuffer(memoryview(data), np.uint8)
        self._append(array)
        return array.size


@contextmanager
def output_file(path: str | os.PathLike[str], *, in_place: bool = False) -> Iterator[io.RawIOBase]:
    """A file that cannot seek. It gets its name only if the block ends without an error."""
    file = _core.OutputFile.open(absolute(path), in_place)
    try:
        with Appender(file.append) as appender:
            yield appender
        file.commit()
    finally:
        file.close()
