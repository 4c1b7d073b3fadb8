"""Indices, in the form that the core takes."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorwell._base.buffers import as_array

_Item: TypeAlias = SupportsIndex | slice | EllipsisType | Sequence[int] | ArrayLike | None
Index: TypeAlias = _Item | tuple[_Item, ...]

_BASIC = frozenset({int, slice, EllipsisType, NoneType})


def index_items(index: Index) -> tuple[object, ...]:
    """The items, with every list or array as contiguous int64 or bool."""
    if index is ...:
        return (...,)
    items = index if isinstance(index, tuple) else (index,)
    if _BASIC.issuperset(map(type, items)):
        return items
    return tuple(_index_array(item) if _has_axes(item) else item for item in items)


def _has_axes(item: object) -> bool:
    return isinstance(item, list | tuple | range) or getattr(item, "ndim", 0) > 0


def _index_array(item: object) -> NDArray[Any]:
    array = as_array(item)
    kind = "i" if array.size == 0 and not hasattr(item, "dtype") else array.dtype.kind
    if kind not in "biu":
        raise IndexError(
            f"an index array has dtype {array.dtype}; give integers, or a mask of bools"
        )
    if kind == "u" and (greatest := int(array.max(initial=0))) >= 2**63:
        raise IndexError(f"index {greatest} is outside any axis")
    return np.ascontiguousarray(array, np.bool_ if kind == "b" else np.int64)
