"""Streams tensors into NumPy's archive."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import IO, cast

from tensorwell import _core
from tensorwell._base.errors import naming_tensor
from tensorwell._base.read_clock import one_read
from tensorwell._files.stores import StoreAddress
from tensorwell._sources import batches
from tensorwell._sources.source import TensorSource


@one_read()
def save(
    tensors: Mapping[str, TensorSource],
    address: StoreAddress,
    on_progress: Callable[[int], object],
) -> None:
    headers = {name: _header(name, tensors) for name in tensors}
    done = 0
    with (
        address.open_to_write(sum(tensor.nbytes for tensor in tensors.values())) as file,
        zipfile.ZipFile(cast(IO[bytes], file), "w") as archive,
        closing(batches.chunks(tensors.values())) as chunks,
    ):
        for name, tensor in tensors.items():
            # A ZipInfo has a fixed date, so the archive has the same bytes whenever it is written.
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.file_size = len(headers[name]) + tensor.nbytes
            with archive.open(entry, "w") as member:
                member.write(headers[name])
                end = done + tensor.nbytes
                while done < end:
                    done += member.write(next(chunks))
                    on_progress(done)
        for _ in chunks:  # Lets the last call to a server finish, and report any failure.
            pass


def _header(name: str, tensors: Mapping[str, TensorSource]) -> bytes:
    if "\0" in name or ".." in re.split(r"[/\\]", name):
        raise ValueError(f"tensor {name!r}: .npz makes a path of its name; use .safetensors")
    if f"{name}.npy" in tensors:
        raise ValueError(f"NumPy would load tensor {name!r} for {name + '.npy'!r}; rename one")
    with naming_tensor(name):
        return _core.npy_header(tensors[name].generator)
