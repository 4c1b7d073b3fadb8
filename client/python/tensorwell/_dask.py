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
from tensorwell._server import Server
from tensorwell._sources.source import StoredValues, TensorSource


class _Source(TensorSource):
    """A tensor in a graph. Each process that unpickles one becomes able to send its chunks.

    Pickled Dask arrays record this class's module and name, so neither can change.
    """

    __slots__ = ()
    __getitem__ = TensorSource.read

    def __init__(
        self,
        generator: _core.Generator,
        threads: int,
        server: Server | None,
        stored: StoredValues | None,
    ) -> None:
        super().__init__(generator, threads, server, stored)
        if _needs_pickling(self.dtype):
            _register_serializer()

    @property
    def ndim(self) -> int:
        return len(self.shape)


def to_array(tensor: TensorSource, chunks: Any) -> dask.array.Array:
    source = _Source(tensor.generator, tensor.threads or 1, tensor.server, tensor.stored)
    if 0 in source.shape:
        chunks = _whole_where_automatic(chunks)
    chunks = dask.array.core.normalize_chunks(chunks, source.shape, dtype=source.dtype)
    array: dask.array.Array = dask.array.from_array(
        source,
        chunks,
        name=f"tensorwell-{dask.base.tokenize(source, chunks)}",
        asarray=False,
        fancy=False,
        meta=np.empty((0,) * source.ndim, source.dtype),
    )
    return array


def _whole_where_automatic(chunks: Any) -> Any:
    """Replaces sizes such as "auto", for which Dask would divide by an empty axis's size."""
    if isinstance(chunks, dict):
        return {axis: _whole_where_automatic(size) for axis, size in chunks.items()}
    if isinstance(chunks, tuple | list):
        return tuple(map(_whole_where_automatic, chunks))
    return -1 if isinstance(chunks, str) else chunks


class _PickledDType:
    """Unpickles as a dtype, and registers the serializer so that the receiver can send it on."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._name,)


def _arrive(name: str) -> np.dtype[Any]:
    _register_serializer()
    return np.dtype(name)


def _needs_pickling(dtype: np.dtype[Any]) -> bool:
    """A cluster sends most dtypes by type code, and NumPy cannot read float8_e5m2's, "<f1"."""
    return is_ml_dtype(dtype) and dtype.kind != "V"


@functools.cache
def _register_serializer() -> None:
    """Has `distributed` send those dtypes pickled, as it does ml_dtypes' others."""
    if importlib.util.find_spec("distributed") is None:
        return
    from distributed.protocol.numpy import serialize_numpy_ndarray
    from distributed.protocol.serialize import dask_serialize

    def serialize(array: NDArray[Any], context: Any = None) -> Any:
        header, frames = serialize_numpy_ndarray(array, context)
        if _needs_pickling(array.dtype):
            header["dtype"] = (1, pickle.dumps(_PickledDType(array.dtype.name)))
        return header, frames

    dask_serialize.register(np.ndarray)(serialize)
