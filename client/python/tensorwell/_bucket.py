"""The core's store, over any file system of fsspec's."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import fsspec

_MIB = 1 << 20
# What one shard in flight holds at a time. S3 takes at most 10,000 parts of at least 5 MiB.
_BLOCK_BYTES = 8 * _MIB
_MOST_PARTS = 9000


class Upload:
    """An object store shows the object only when this is committed."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def commit(self) -> None:
        self._file.close()

    def discard(self) -> None:
        if isinstance(self._file, fsspec.spec.AbstractBufferedFile):
            self._file.closed = True  # Closing would publish what it has, even if by its finaliser.
            self._file.discard()
        else:
            self._file.close()


class Bucket:
    """Names are relative to the URL. Other workers write too, so no listing is cached."""

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self._files, root = fsspec.core.url_to_fs(url, **storage_options)
        self._root: str = root.rstrip("/")
        self.url: str = self._files.unstrip_protocol(self._root)
        """Without any password that the given one had."""

    def stat(self, name: str) -> int:
        return int(self._files.size(self._path(name)))

    def open(self, name: str) -> Any:
        return self._files.open(self._path(name), "rb", block_size=_BLOCK_BYTES)

    def put(self, name: str, size: int) -> Upload:
        block_size = max(_BLOCK_BYTES, (size // (_MOST_PARTS * _MIB) + 1) * _MIB)
        return Upload(self._files.open(self._path(name), "wb", block_size=block_size))

    def put_if_absent(self, name: str, data: bytes) -> None:
        path = self._path(name)
        try:
            self._files.pipe_file(path, data, mode="create")
        except OSError as error:
            # Some of S3's imitators refuse conditional writes.
            if error.errno != errno.ENOSYS:
                raise
            if self._files.exists(path):
                raise FileExistsError(path) from None
            self._files.pipe_file(path, data)

    def list(self, prefix: bytes) -> Iterator[tuple[str, int]]:
        """At least the files that start with `prefix`, with their sizes."""
        folder, start = posixpath.split(prefix.decode(errors="ignore"))
        # The drivers for S3, GCS and Azure pass a prefix on to the server.
        narrowing = {"prefix": start} if start and self._files.async_impl else {}
        try:
            found = self._files.find(self._path(folder).rstrip("/"), detail=True, **narrowing)
        except FileNotFoundError:
            return
        for path, info in found.items():
            if path.startswith(f"{self._root}/"):
                yield path.removeprefix(f"{self._root}/"), int(info["size"])

    def _path(self, name: str) -> str:
        if "?versionId=" in name:
            raise ValueError("a driver would take the name for a version of another; rename it")
        self._files.invalidate_cache()
        return f"{self._root}/{name}"
