"""Streams tensors into NumPy's archive."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import IO, cast

from tensorwell import _core
from tensorwell._files.output import output_file
from tensorwell._sources import batches
from tensorwell._tensor import Tensor


def save(
    tensors: Mapping[str, Tensor],
    path: str | os.PathLike[str],
    in_place: bool,
    on_progress: Callable[[int], object],
) -> None:
    headers = {name: _header(name, tensors) for name in tensors}
    done = 0
    with (
        output_file(path, in_place=in_place) as file,
        zipfile.ZipFile(cast(IO[bytes], file), "w") as archive,
        closing(batches.chunks(tensors.values())) as chunks,
    ):
        for name, tensor in tensors.items():
            entry = zipfile.ZipInfo(
                f"{name}.npy"
            )  # Its date is fixed, and so are the file's bytes.
            entry.file_size = len(headers[name]) + tensor.nbytes
            with archive.open(entry, "w") as member:
                member.write(headers[name])
                end = done + tensor.nbytes
                while done < end:
                    done += member.write(next(chunks))
                    on_progress(done)
        for _ in chunks:  # Only now does a server's last call end in order.
            pass


def _header(name: str, tensors: Mapping[str, Tensor]) -> bytes:
    if "\0" in name or ".." in re.split(r"[/\\]", name):
        raise ValueError(f"tensor {name!r}: .npz makes a path of its name; use .safetensors")
    if f"{name}.npy" in tensors:
        raise ValueError(f"NumPy would load tensor {name!r} for {name + '.npy'!r}; rename one")
    try:
        return _core.npy_header(tensors[name]._generator)
    except ValueError as error:
        raise ValueError(f"tensor {name!r}: {error}") from None
