"""The core's store, over any file system of fsspec's."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import posixpath
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import fsspec

from tensorwell._files.output import Appender

_MIB = 1 << 20
# What one shard in flight holds at a time. S3 takes at most 10,000 parts of at least 5 MiB.
_BLOCK_BYTES = 8 * _MIB
_MOST_PARTS = 9000
_REQUESTS_IN_FLIGHT = 32
_KEPT_ERRORS = (FileNotFoundError, PermissionError)
# These protocols never mix two writers' bytes, and need no folders.
_OBJECT_STORES = {"s3", "gs", "gcs", "az", "abfs", "memory"}
# Threads may share these, and any asynchronous driver. Others hang, as sftp does, or mix up their
# readers' bytes, as tar does.
_THREAD_SAFE = {"memory", "local"}


class Download:
    """A file that is open for reading."""

    def __init__(self, file: Any) -> None:
        # The driver for memory gives every reader the same object, and so one position.
        self._file = io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file
        self._file.seek(0, io.SEEK_END)
        self.size: int = self._file.tell()

    def read(self, offset: int, count: int) -> bytes:
        self._file.seek(offset)
        return bytes(self._file.read(count))


class Upload:
    """A file that is being written. An object store shows it only when it is committed."""

    def __init__(self, files: Any, path: str, size: int) -> None:
        self._files, self._path = files, path
        self._block_bytes = max(_BLOCK_BYTES, (size // (_MOST_PARTS * _MIB) + 1) * _MIB)
        self._file = files.open(path, "wb", block_size=self._block_bytes)
        self._written = 0

    def write(self, data: bytes) -> None:
        # Once a driver has a block, it sends all that it has as one part. Cloudflare R2 needs parts
        # of one size, so no write goes past the end of a block.
        while data:
            room = self._block_bytes - self._written % self._block_bytes
            piece, data = data[:room], data[room:]
            self._file.write(piece)
            self._written += len(piece)

    def commit(self) -> None:
        self._file.close()
        if self._written >= self._block_bytes and "s3" in _protocols(self._files):
            with contextlib.suppress(OSError):  # The keys may not allow it.
                self._abort_others()

    def _abort_others(self) -> None:
        """S3 keeps, and charges for, the parts that a killed writer of this object had sent."""
        bucket, key, _ = self._files.split_path(self._path)
        found = self._files.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
        for upload in found.get("Uploads", []):
            if upload["Key"] == key:
                self._files.call_s3(
                    "abort_multipart_upload", Bucket=bucket, Key=key, UploadId=upload["UploadId"]
                )

    def discard(self) -> None:
        if isinstance(self._file, fsspec.spec.AbstractBufferedFile):
            self._file.closed = True  # Closing would publish what it has, even if by its finaliser.
            self._file.discard()
        else:
            self._file.close()


class Bucket:
    """Names are relative to the URL. Other workers write too, so no listing is cached."""

    def __init__(self, url: str, storage_options: Mapping[str, Any]) -> None:
        self._connect = functools.partial(fsspec.core.url_to_fs, url, **storage_options)
        first, root = self._connect()
        self._is_shared = first.async_impl or bool(_THREAD_SAFE & _protocols(first))
        self._connections = {self._user(): first}
        self._root: str = root.rstrip("/")
        self.url: str = self._files.unstrip_protocol(self._root)
        """The URL for messages, without any password."""
        self.writes_in_place = not _OBJECT_STORES & _protocols(self._files)

    @property
    def _files(self) -> Any:
        if (user := self._user()) not in self._connections:
            self._connections[user] = self._connect(skip_instance_cache=True)[0]
        return self._connections[user]

    def _user(self) -> object:
        """Who may share a connection. None survives a fork, as of a DataLoader's workers."""
        return os.getpid(), self._is_shared or threading.get_ident()

    def stat(self, name: str) -> int:
        return int(self._files.size(self._path(name)))

    def open(self, name: str) -> Download:
        return Download(self._files.open(self._path(name), "rb", block_size=_BLOCK_BYTES))

    def read_ranges(
        self, ranges: Sequence[tuple[str, int, int]], store: Callable[[int, int, bytes], object]
    ) -> None:
        """Fetches each (name, offset, count), and no more, several at a time if the driver can.

        `store` gets a range's index, a place within that range, and the bytes from there on.
        """
        paths = {name: self._path(name) for name, _, _ in ranges}
        blocks = [
            (index, done, paths[name], offset + done, offset + min(done + _BLOCK_BYTES, count))
            for index, (name, offset, count) in enumerate(ranges)
            for done in range(0, count, _BLOCK_BYTES)
        ]
        files = self._files
        options = (
            {"batch_size": _REQUESTS_IN_FLIGHT} if files.async_impl else {"cache_type": "none"}
        )
        _, _, *wanted = map(list, zip(*blocks, strict=True))
        found = files.cat_ranges(*wanted, **options)
        for (index, done, _, start, stop), data in zip(blocks, found, strict=True):
            if isinstance(data, BaseException):
                raise data
            if len(data) != stop - start:
                name = ranges[index][0]
                raise OSError(f"{name!r} gave {len(data)} bytes for a range of {stop - start}")
            store(index, done, bytes(data))

    @contextlib.contextmanager
    def output_file(self, name: str, size: int) -> Iterator[io.RawIOBase]:
        """A file of about `size` bytes, which is committed if the block ends without an error."""

        def call(method: Callable[..., Any], *arguments: object) -> Any:
            try:
                return method(*arguments)
            except Exception as error:  # Each driver has exceptions of its own.
                kind = type(error) if type(error) in _KEPT_ERRORS else OSError
                raise kind(f"cannot write {self.url + '/' + name!r}: {error}") from error

        upload = call(self.put, name, size)
        try:
            with Appender(lambda data: call(upload.write, data.tobytes())) as appender:
                yield appender
            call(upload.commit)
        except BaseException:
            with contextlib.suppress(Exception):  # The first failure is the one to report.
                upload.discard()
            raise

    def put(self, name: str, size: int) -> Upload:
        return Upload(self._files, self._path_to_write(name), size)

    def put_if_absent(self, name: str, data: bytes) -> None:
        """Two writers may both succeed, as some drivers and servers do not check atomically."""
        path = self._path_to_write(name)
        try:
            self._files.pipe_file(path, data, mode="create")
        except OSError as error:
            # Some S3-compatible servers refuse conditional writes.
            if error.errno != errno.ENOSYS:
                raise
            if self._files.exists(path):
                raise FileExistsError(path) from None
            self._files.pipe_file(path, data)

    def remove(self, name: str) -> None:
        self._files.rm_file(self._path(name))

    def list(self, prefix: bytes) -> tuple[tuple[str, int | None], ...]:
        """Lists the files that start with `prefix`, and perhaps others, with any known sizes."""
        folder, start = posixpath.split(prefix.decode(errors="ignore"))
        # The drivers for S3, GCS and Azure pass a prefix on to the server.
        narrowing = {"prefix": start} if start and self._files.async_impl else {}
        try:
            found = self._files.find(self._path(folder).rstrip("/"), detail=True, **narrowing)
        except FileNotFoundError:
            return ()
        root = f"{self._root}/".lstrip("/")  # An archive's paths have no slash before them.
        sizes = ((path.lstrip("/"), info.get("size")) for path, info in found.items())
        return tuple(
            (path.removeprefix(root), None if size is None else int(size))
            for path, size in sizes
            if path.startswith(root)
        )

    def _path_to_write(self, name: str) -> str:
        path = self._path(name)
        if self.writes_in_place:
            with contextlib.suppress(OSError):  # Another worker may be making it too.
                self._files.makedirs(posixpath.dirname(path), exist_ok=True)
        return path

    def _path(self, name: str) -> str:
        if "?versionId=" in name:
            raise ValueError("a driver would take the name for a version of another; rename it")
        self._files.invalidate_cache()
        return f"{self._root}/{name}"


def _protocols(files: Any) -> set[str]:
    return {files.protocol} if isinstance(files.protocol, str) else set(files.protocol)
