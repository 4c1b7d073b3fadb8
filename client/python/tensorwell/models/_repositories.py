"""The places that hold a checkpoint's files: a folder, or a model on the Hugging Face hub."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from tensorwell._extras import importing_extra

_HUB_TIMEOUT_SECONDS = 30
# Other folders are not listed: those beside a lone file may be anything, and of any size.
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
        return (self._path / file).read_bytes()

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
            raise ValueError(f"{path} {_fault(path)}: {error}") from None


def _fault(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        return "is empty"
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the weights; give the model's name on the hub instead"
    if start[8:9] == b"{":
        return "is truncated or damaged"
    return "is not a safetensors file"


class HubModel:
    """A folder of one commit of a model. Headers are fetched by range, and weights never."""

    def __init__(self, name: str, subfolder: str, revision: str | None) -> None:
        with importing_extra("models"):
            import huggingface_hub

        self._name = name
        self._prefix = f"{subfolder}/" if subfolder else ""
        source = self.describe()
        self._api = huggingface_hub.HfApi(library_name="tensorwell")
        try:
            info = self._api.model_info(name, revision=revision, timeout=_HUB_TIMEOUT_SECONDS)
        except huggingface_hub.errors.HFValidationError:
            raise FileNotFoundError(f"{source}: no such file or folder") from None
        except Exception as error:  # Its HTTP client, and so its errors, differ between releases.
            status = getattr(getattr(error, "response", None), "status_code", None)
            at = f" at revision {revision!r}" if revision else ""
            if status in (401, 403, 404):
                raise FileNotFoundError(
                    f"{source} is not a file or folder here, and the hub has no such model{at} "
                    f"that you may read (HTTP {status}); check the name, or run `hf auth login`"
                ) from None
            raise ConnectionError(
                f"{source} is not a file or folder here, and asking the hub failed: {error}"
            ) from error
        self._commit = info.sha
        names = sorted(file.rfilename for file in info.siblings or ())
        self.files = [n.removeprefix(self._prefix) for n in names if n.startswith(self._prefix)]
        if not self.files:
            raise FileNotFoundError(f"{source}: the model on the hub has no such folder")

    def describe(self, file: str = "") -> str:
        return f"{self._name}/{self._prefix}{file}".rstrip("/")

    def read(self, file: str) -> bytes:
        with self._fetching(file):
            path = self._api.hf_hub_download(self._name, self._prefix + file, revision=self._commit)
        return Path(path).read_bytes()

    def read_header(self, file: str) -> Header:
        with self._fetching(file):
            found = self._api.parse_safetensors_file_metadata(
                self._name, self._prefix + file, revision=self._commit
            )
        return {name: (info.dtype, info.shape) for name, info in found.tensors.items()}

    @contextlib.contextmanager
    def _fetching(self, file: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise OSError(f"cannot read {self.describe(file)} from the hub: {error}") from error
