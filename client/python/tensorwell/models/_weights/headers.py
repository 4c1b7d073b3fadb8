"""The header of a safetensors file, here or on the hub."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from tensorwell.models._weights import limits
from tensorwell.models._weights.repositories import Repository

_USUAL_HEADER_BYTES = 100_000


class Entry(NamedTuple):
    dtype: str
    """As safetensors spells it."""
    shape: tuple[int, ...]
    start: int
    """Where its data starts in the file."""


def read_header(repository: Repository, file: str) -> dict[str, Entry]:
    where = repository.describe(file)
    data = repository.read_range(file, 0, _USUAL_HEADER_BYTES)
    if not data:
        raise ValueError(f"{where} is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ValueError(
            f"{where} is a Git LFS pointer, not the weights; give the model's name on the hub "
            "instead"
        )
    if data[8:9] != b"{":
        raise ValueError(f"{where} is not a safetensors file")
    end = 8 + int.from_bytes(data[:8], "little")
    limits.check_size(end, f"the header of {where}")
    if end > len(data):
        data = repository.read_range(file, 0, end)
    try:
        fields = json.loads(data[8:end])
        fields.pop("__metadata__", None)
        header = {name: _entry(name, field, end) for name, field in fields.items()}
        if (size := repository.size(file)) is not None:
            expected = end + max((f["data_offsets"][1] for f in fields.values()), default=0)
            if size != expected:
                raise ValueError(f"it has {size:,} bytes, and its header describes {expected:,}")
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{where} is truncated or damaged: {error}") from None
    return header


def _entry(name: str, field: Any, data_start: int) -> Entry:
    dtype, shape, start = field["dtype"], tuple(field["shape"]), field.get("data_offsets", [0])[0]
    numbers = (*shape, start)
    if type(dtype) is not str or set(map(type, numbers)) != {int} or min(numbers) < 0:
        raise ValueError(f"{name[:200]!r} has no valid dtype, shape and offsets")
    return Entry(dtype, shape, data_start + start)
