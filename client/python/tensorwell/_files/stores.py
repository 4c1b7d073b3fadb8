"""Where a dataset is: a folder, or a URL."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from tensorwell import _core
from tensorwell._base.extras import importing_extra
from tensorwell._files.output import absolute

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
        with importing_extra("stores"):
            from tensorwell._files.bucket import Bucket
        bucket = Bucket(self.location, self.storage_options)
        return _core.Store.of_bucket(bucket, bucket.url)
