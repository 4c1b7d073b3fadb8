"""Where a dataset or a file is: a path, or a URL."""

from __future__ import annotations

import dataclasses
import io
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from tensorwell import _core
from tensorwell._base.extras import importing_extra
from tensorwell._files.output import absolute, output_file

if TYPE_CHECKING:
    from tensorwell._files.bucket import Bucket

_FILE_URL = "file://"


@dataclasses.dataclass(frozen=True)
class StoreAddress:
    """How to reach a store. It holds no connection, so it can be sent to a worker."""

    location: str = dataclasses.field(repr=False)
    """An absolute path, or a URL. It may hold a password, and Dask logs a task that fails."""
    storage_options: Mapping[str, Any] = dataclasses.field(repr=False)
    in_place: bool

    @classmethod
    def of(
        cls,
        folder: str | os.PathLike[str],
        storage_options: Mapping[str, Any] | None = None,
        in_place: bool = False,
    ) -> StoreAddress:
        if isinstance(folder, str) and folder.startswith(_FILE_URL):
            # The core writes a local file atomically, and fsspec does not.
            folder = unquote(folder.removeprefix(_FILE_URL).removeprefix("localhost"))
        if isinstance(folder, str) and _core.is_url(folder) and "://" in folder:
            return cls(folder, dict(storage_options or {}), in_place)
        if storage_options:
            raise ValueError(
                f"storage_options is for a URL, and {os.fsdecode(folder)!r} is a path; give text "
                'such as "s3://bucket/data"'
            )
        return cls(absolute(folder), {}, in_place)

    @property
    def is_url(self) -> bool:
        return not os.path.isabs(self.location)

    def connect(self) -> _core.Store:
        if not self.is_url:
            return _core.Store.local(self.location, self.in_place)
        bucket = self._bucket()
        return _core.Store.of_bucket(bucket, bucket.url)

    def split(self) -> tuple[StoreAddress, str]:
        """For the address of a file: that of its folder, and its name there."""
        folder, _, name = self.location.rpartition("/")
        return dataclasses.replace(self, location=f"{folder}/"), name

    def open_to_write(self, size: int) -> AbstractContextManager[io.RawIOBase]:
        """For the address of a file: as `output_file`. It will have about `size` bytes."""
        if not self.is_url:
            return output_file(self.location, in_place=self.in_place)
        folder, name = self.split()
        return folder._bucket().output_file(name, size)

    def _bucket(self) -> Bucket:
        with importing_extra("stores"):
            from tensorwell._files.bucket import Bucket
        return Bucket(self.location, self.storage_options)
