"""The interface to a checkpoint's files, and its implementation for a local folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Protocol

from tensorwell.models._weights.limits import check_size

# Subfolders are searched only for these, since those beside a single file may be vast.
_NESTED_FILES = (
    "[0-9]*_*/config.json",
    "additional_chat_templates/*",
    "*/model.safetensors",
    "*/diffusion_pytorch_model.safetensors",
)


class Repository(Protocol):
    @property
    def files(self) -> list[str]:
        """Relative names, with slashes. Only these may be read."""

    def describe(self, file: str = "") -> str: ...

    def read(self, file: str) -> bytes: ...

    def read_range(self, file: str, start: int, count: int) -> bytes:
        """Gives fewer bytes if the file ends first."""

    def size(self, file: str) -> int | None:
        """None if it is not known without asking a server."""


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        found = [*path.iterdir(), *(file for where in _NESTED_FILES for file in path.glob(where))]
        self.files = sorted({f.relative_to(path).as_posix() for f in found if os.path.isfile(f)})

    def describe(self, file: str = "") -> str:
        return str(self._path / file)

    def read(self, file: str) -> bytes:
        check_size(self.size(file), self.describe(file))
        return (self._path / file).read_bytes()

    def read_range(self, file: str, start: int, count: int) -> bytes:
        with (self._path / file).open("rb") as opened:
            opened.seek(min(start, self.size(file)))
            return opened.read(count)

    def size(self, file: str) -> int:
        return (self._path / file).stat().st_size
