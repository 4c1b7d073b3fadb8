"""Views of NumPy and PyTorch memory. Nothing here copies."""

from __future__ import annotations

import functools
import math
import sys
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the low-bit dtypes)
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Memory: TypeAlias = NDArray[Any] | memoryview  # C-contiguous.


def is_ml_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def flat_bytes(memory: Memory) -> NDArray[np.uint8]:
    return np.asarray(memory).reshape(-1).view(np.uint8)


def is_torch_tensor(value: object) -> TypeGuard[torch.Tensor]:
    module = sys.modules.get("torch")
    return module is not None and isinstance(value, module.Tensor)


class _TorchMemory:
    """Lends NumPy a tensor's memory. `Tensor.numpy()` would stop the tensor from being resized."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor
        size = tensor.element_size()
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": f"|V{size}",
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * size for stride in tensor.stride()),
        }


@functools.lru_cache
def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy has no packed dtypes, so those are uint8."""
    return np.dtype("uint8" if name.endswith("_x2") else name)


def numpy_dtype(tensor: torch.Tensor) -> np.dtype[Any]:
    return dtype_named(str(tensor.dtype).removeprefix("torch."))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its memory holds just its values, at its strides."""
    import torch

    ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return ordinary and not tensor.is_conj() and not tensor.is_neg()


def numpy_view(tensor: torch.Tensor) -> NDArray[Any] | None:
    """A view that is valid until the tensor is resized, or None if it is not plain CPU memory."""
    if not tensor.is_cpu or not is_plain(tensor):
        return None
    dtype = numpy_dtype(tensor)
    if tensor.numel() == 0:
        return np.empty(tuple(tensor.shape), dtype)
    return np.asarray(_TorchMemory(tensor)).view(dtype)


def as_array(value: object) -> NDArray[Any]:
    """`np.asarray`, which also takes the PyTorch tensors that it would refuse."""
    view = numpy_view(value) if is_torch_tensor(value) else None
    return np.asarray(value) if view is None else view


def destination(out: object, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A caller's array or buffer, as a writable array of this dtype and shape."""
    array = np.asarray(out) if isinstance(out, np.ndarray) else _from_buffer(out, dtype, shape)
    if not array.flags.writeable:
        raise ValueError("out is read-only; give a writable array or buffer")
    if array.dtype != dtype:
        raise ValueError(f"out has dtype {array.dtype}; give one of the tensor's dtype, {dtype}")
    check_shape(array.shape, shape)
    if _overlaps_itself(array):
        raise ValueError(
            "out has elements that share memory, as after `expand` or broadcasting; give a copy"
        )
    return array.reshape(shape)


def _overlaps_itself(array: NDArray[Any]) -> bool:
    """True only if it is certain: some of the axes span too few bytes to hold their elements."""
    if array.size == 0:
        return False
    span = needed = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        span, needed = span + stride * (size - 1), needed * size
        if span < needed:
            return True
    return False


def check_shape(given: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if given not in (shape, (math.prod(shape),)):
        raise ValueError(f"out has shape {given}; give one of shape {shape}, or flat")


def _from_buffer(out: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Plain bytes take on `dtype`. A typed buffer, such as an array.array, keeps its own."""
    try:
        array = np.asarray(memoryview(out))
    except TypeError:
        kind = type(out).__name__
        raise ValueError(f"out is of type {kind}; give an array or a writable buffer") from None
    if array.itemsize > 1 or not array.flags.c_contiguous:
        return array
    if array.nbytes != (size := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"out has {array.nbytes} bytes; give a buffer of exactly {size}")
    return flat_bytes(array).view(dtype)
