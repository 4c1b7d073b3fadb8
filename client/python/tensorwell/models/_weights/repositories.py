"""The interface to a checkpoint's files, and its implementation for a local folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Protocol

from tensorwell._base.extras import importing_extra
from tensorwell.models._weights.limits import check_size

# Subfolders are searched only for these, since those beside a single file may be vast.
_NESTED_FILES = (
    "[0-9]*_*/config.json",
    "additional_chat_templates/*",
    "*/model.safetensors",
    "*/diffusion_pytorch_model.safetensors",
)

Header = dict[str, tuple[str, list[int]]]
"""Each tensor's dtype, as safetensors spells it, and shape."""


class Repository(Protocol):
    @property
    def files(self) -> list[str]:
        """Relative names, with slashes. Only these may be read."""

    def describe(self, file: str = "") -> str: ...

    def read(self, file: str) -> bytes: ...

    def read_header(self, file: str) -> Header: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        found = [*path.iterdir(), *(file for where in _NESTED_FILES for file in path.glob(where))]
        self.files = sorted({f.relative_to(path).as_posix() for f in found if os.path.isfile(f)})

    def describe(self, file: str = "") -> str:
        return str(self._path / file)

    def read(self, file: str) -> bytes:
        path = self._path / file
        check_size(path.stat().st_size, str(path))
        return path.read_bytes()

    def read_header(self, file: str) -> Header:
        with importing_extra("models"):
            import safetensors

        path = self._path / file
        path.open("rb").close()  # safetensors reports every failure to open as a missing file.
        try:
            with safetensors.safe_open(os.fspath(path), "numpy") as opened:
                slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
                return {name: (part.get_dtype(), part.get_shape()) for name, part in slices.items()}
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} {_diagnose(path)}: {error}") from None


def _diagnose(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        return "is empty"
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the weights; give the model's name on the hub instead"
    if start[8:9] == b"{":
        return "is truncated or damaged"
    return "is not a safetensors file"
