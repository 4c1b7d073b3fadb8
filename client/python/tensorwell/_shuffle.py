"""Permutes an array's rows, and puts them back."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorwell import _core
from tensorwell._base.buffers import as_array, flat_bytes
from tensorwell._spec import Integer
from tensorwell._tensor import Tensor


def shuffle(
    array: ArrayLike,
    *,
    seed: Integer = 0,
    stream: Integer | None = None,
    name: str | None = None,
    offset: Integer = 0,
    engine: str | None = None,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Returns `(array[indices], indices)`: the rows along the first axis, permuted.

    The indices are the `permutation` tensor with these keywords, as for `Tensor`.
    """
    rows = _as_rows(array)
    permutation = Tensor(
        _core.count_rows(rows.shape),
        "int64",
        "permutation",
        seed=seed,
        stream=stream,
        name=name,
        offset=offset,
        engine=engine,
    )
    indices = np.asarray(permutation)
    return _permute(rows, indices, inverse=False), indices


def unshuffle(array: ArrayLike, indices: ArrayLike) -> NDArray[Any]:
    """The inverse of `shuffle`, and so its backward pass: row i goes back to `indices[i]`.

    Raises:
        ValueError: The indices are not a permutation of the rows.
    """
    order = np.asarray(indices)
    if order.ndim != 1 or (order.size > 0 and order.dtype.kind not in "iu"):
        raise ValueError(
            f"indices has dtype {order.dtype} and shape {order.shape}; give a vector of integers"
        )
    # A copy, which no other thread can change between the core's check and its use.
    return _permute(_as_rows(array), order.astype(np.int64, order="C"), inverse=True)


def _as_rows(array: ArrayLike) -> NDArray[Any]:
    return array if isinstance(array, np.ma.MaskedArray) else as_array(array)


def _permute(rows: NDArray[Any], indices: NDArray[np.int64], *, inverse: bool) -> NDArray[Any]:
    row_count = _core.count_rows(rows.shape)
    if rows.dtype.hasobject:
        raise ValueError(f"array has dtype {rows.dtype}, which holds objects; give plain values")
    _core.check_memory(rows.nbytes)
    if isinstance(rows, np.ma.MaskedArray):  # Its own indexing keeps the mask and the fill value.
        masked: NDArray[Any] = rows[_permute(np.arange(row_count), indices, inverse=inverse)]
        return masked
    out = np.empty(rows.shape, rows.dtype)
    data = flat_bytes(np.ascontiguousarray(rows))
    _core.permute_rows(data, row_count, indices, flat_bytes(out), inverse)
    return out
