"""The ways to read a tensor, whether it is generated or stored."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensorwell import _html
from tensorwell._base.buffers import is_torch_tensor
from tensorwell._base.extras import importing_extra
from tensorwell._base.index import Index
from tensorwell._interop import arrow
from tensorwell._sources import stats
from tensorwell._sources.source import TensorSource
from tensorwell._sources.stats import Stats

if TYPE_CHECKING:
    import dask.array
    import jax
    import torch
    from numpy.typing import DTypeLike

_Out = TypeVar("_Out")
_Self = TypeVar("_Self", bound="LazyTensor")


@functools.cache
def _torch_tensors() -> ModuleType:
    """Imports PyTorch when it is first needed. An `import` in every call would slow small reads."""
    from tensorwell._interop import torch_tensors

    return torch_tensors


class LazyTensor:
    """A tensor that holds no values. Reading a part costs only that part."""

    __slots__ = ("__weakref__", "_source")
    _source: TensorSource

    @classmethod
    def _of(cls: type[_Self], source: TensorSource) -> _Self:
        tensor = cls.__new__(cls)
        tensor._source = source
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._source.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the arrays that it gives. NumPy has no packed dtypes, so those are uint8."""
        return self._source.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that the whole tensor would take."""
        return self._source.nbytes

    @property
    def recipe(self) -> str:
        """The whole spec on one line, as the command, the service and `from_recipe` read it."""
        return self._source.generator.recipe()

    def __getitem__(self, index: Index) -> Any:
        """Reads a NumPy index into a new array; or a scalar, where NumPy gives one.

        One item may be a list or array of integers, or a mask of bools.
        """
        return self._source.read(index)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("copy is False, but a Tensor has no memory to share; leave it out")
        return np.asarray(self._source.read(...), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar Tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        raise ValueError("a Tensor has no truth value; test its elements, or compare it with None")

    def fill(self, out: _Out, index: Index = ...) -> _Out:
        """Writes the tensor, or the window `index` of it, into `out`, and returns `out`.

        `out` is a NumPy array or a PyTorch tensor with the same dtype, and with the same shape or
        flat; or a buffer of exactly as many bytes, such as a bytearray or an mmap. Contiguous CPU
        memory is written directly. An interrupted call leaves `out` partly written.

        To PyTorch this is an in-place operation under `no_grad`, as those of `nn.init` are. Of a
        DTensor, only this rank's shard is made. A CUDA tensor is written on its device's current
        stream, by a kernel where there is one.
        """
        if is_torch_tensor(out):
            _torch_tensors().fill(self._source, out, index)
        else:
            self._source.fill_buffer(self._source.open(index), out)
        return out

    def digest(self, index: Index = ...) -> str:
        """The SHA-256 of the raw bytes, in hex. A server sends only the digest."""
        return self._source.digest(self._source.open(index))

    def to_torch(
        self, index: Index = ..., *, device: torch.device | str | int | None = None
    ) -> torch.Tensor:
        """Reads the tensor, or a window of it, into a new PyTorch tensor: by default, a CPU one."""
        out: torch.Tensor = _torch_tensors().read(self._source, index, device)
        return out

    def to_dask(self, chunks: Any = "auto") -> dask.array.Array:
        """A Dask array with the same values, whatever the chunks. Its graph holds no values.

        Each task uses one thread, unless the tensor was given `threads`.
        """
        with importing_extra("dask"):
            from tensorwell import _dask

        return _dask.to_array(self._source, chunks)

    def to_jax(self, sharding: jax.sharding.Sharding | jax.Device | None = None) -> jax.Array:
        """A JAX array, of which only the shards on this process's devices are made.

        By default it is all on JAX's default device.
        """
        from tensorwell._interop import jax_arrays

        return jax_arrays.read(self._source, sharding)

    def stats(self, index: Index = ...) -> Stats:
        """Counts the values of the tensor, or of a window of it, in constant memory."""
        return stats.of_window(self._source, self._source.open(index))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return arrow.export_column(self._source)

    def _repr_html_(self) -> str:
        return _html.describe_tensor(self._source)

    def __dask_tokenize__(self) -> object:
        return self._source.__dask_tokenize__()

    def __copy__(self: _Self) -> _Self:
        return self._of(self._source)

    def __getstate__(self) -> dict[str, Any]:
        return self._source.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._source = TensorSource.__new__(TensorSource)
        self._source.__setstate__(state)
