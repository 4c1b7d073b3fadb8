"""A tensor as a Dask array."""

from __future__ import annotations

import functools
import importlib.util
import pickle
from typing import Any

import dask.array
import dask.base
import numpy as np
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._base.buffers import is_ml_dtype
from tensorwell._server import AnyServer
from tensorwell._tensor import Tensor


class _Source(Tensor):
    """A tensor in a graph. It makes each process that holds it able to send its chunks."""

    __slots__ = ()

    def _set_up(
        self, generator: _core.Generator, threads: int | None, server: AnyServer | None
    ) -> None:
        super()._set_up(generator, threads, server)
        if _is_lost_in_transit(self.dtype):
            _mend_transport()


def to_array(tensor: Tensor, chunks: Any) -> dask.array.Array:
    source = _Source.__new__(_Source)
    source._set_up(tensor._generator, tensor._threads or 1, tensor._server)

    if tensor.size == 0:
        chunks = _whole_where_automatic(chunks)
    chunks = dask.array.core.normalize_chunks(chunks, tensor.shape, dtype=tensor.dtype)
    array: dask.array.Array = dask.array.from_array(
        source,
        chunks,
        name=f"tensorwell-{dask.base.tokenize(source, chunks)}",
        asarray=False,
        fancy=False,
        meta=np.empty((0,) * tensor.ndim, tensor.dtype),
    )
    return array


def _whole_where_automatic(chunks: Any) -> Any:
    """To size an "auto" or "1MiB" chunk, Dask divides by the other axes, of which one is 0."""
    if isinstance(chunks, dict):
        return {axis: _whole_where_automatic(size) for axis, size in chunks.items()}
    if isinstance(chunks, tuple | list):
        return tuple(map(_whole_where_automatic, chunks))
    return -1 if isinstance(chunks, str) else chunks


class _DTypeInTransit:
    """Unpickles as a dtype, by way of this module, so that whoever gets an array can pass it on."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._name,)


def _arrive(name: str) -> np.dtype[Any]:
    _mend_transport()
    return np.dtype(name)


def _is_lost_in_transit(dtype: np.dtype[Any]) -> bool:
    """A cluster sends most dtypes by type code, and NumPy cannot read float8_e5m2's, "<f1"."""
    return is_ml_dtype(dtype) and dtype.kind != "V"


@functools.cache
def _mend_transport() -> None:
    """Has `distributed` send those dtypes pickled, as it does ml_dtypes' others."""
    if importlib.util.find_spec("distributed") is None:
        return
    from distributed.protocol.numpy import serialize_numpy_ndarray
    from distributed.protocol.serialize import dask_serialize

    def serialize(array: NDArray[Any], context: Any = None) -> Any:
        header, frames = serialize_numpy_ndarray(array, context)
        if _is_lost_in_transit(array.dtype):
            header["dtype"] = (1, pickle.dumps(_DTypeInTransit(array.dtype.name)))
        return header, frames

    dask_serialize.register(np.ndarray)(serialize)
