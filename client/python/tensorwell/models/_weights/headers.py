"""The header of a safetensors file, here or on the hub."""

from __future__ import annotations

import functools
import json
from typing import Any, TypeAlias

from tensorwell.models._weights import limits
from tensorwell.models._weights.repositories import Repository

_USUAL_HEADER_BYTES = 100_000

Entry: TypeAlias = tuple[str, tuple[int, ...], str, int]
"""A tensor's dtype as safetensors spells it, its shape, its file, and where its data starts."""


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
        header = {name: _entry(name, field, file, end) for name, field in fields.items()}
        if (size := repository.size(file)) is not None:
            expected = end + max((f["data_offsets"][1] for f in fields.values()), default=0)
            if size != expected:
                raise ValueError(f"it has {size:,} bytes, and its header describes {expected:,}")
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{where} is truncated or damaged: {error}") from None
    return header


def _entry(name: str, field: Any, file: str, data_start: int) -> Entry:
    start = field["data_offsets"][0] if "data_offsets" in field else 0
    declared = _checked(field["dtype"], *field["shape"])
    if declared is None or type(start) is not int or start < 0:
        raise ValueError(f"{name[:200]!r} has no valid dtype, shape and offsets")
    return *declared, file, data_start + start


@functools.lru_cache(maxsize=256, typed=True)
def _checked(dtype: Any, *shape: Any) -> tuple[str, tuple[int, ...]] | None:
    is_valid = type(dtype) is str and all(type(size) is int and size >= 0 for size in shape)
    return (dtype, shape) if is_valid else None
