"""Passes arrays to the user's functions, as NumPy's or as PyTorch's, and takes their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorwell._base import buffers
from tensorwell.testing._buffers import Buffer
from tensorwell.testing._floats import Array

_MAX_SPOILT_BYTES = 1 << 18


class NumpyDevice:
    """Each method that takes `name` gets tensorwell's name of the dtype, which may be packed."""

    def lend(self, array: Array, name: str) -> Any:
        """The function may change the array."""
        return array

    def call(
        self, kernel: Callable[..., object], placed: Sequence[Buffer], names: Sequence[str]
    ) -> object:
        """Afterwards, each buffer's memory has whatever the kernel wrote."""
        return kernel(*(buffer.array() for buffer in placed))

    def spoil_free_memory(self, byte_count: int) -> None:
        """Fills blocks that an allocator is likely to reuse with NaN, or -1.

        Otherwise an element that a kernel never writes may hold the reference's result.
        """
        if byte_count <= _MAX_SPOILT_BYTES:
            _ = [self._spoilt_block(byte_count) for _ in range(4)]

    def _spoilt_block(self, byte_count: int) -> object:
        return np.full(byte_count, 255, np.uint8)


class TorchDevice(NumpyDevice):
    def __init__(self, device: Any) -> None:
        import torch

        try:
            self._device = torch.empty(0, device=device).device
        except (AssertionError, RuntimeError, TypeError) as error:
            raise ValueError(f"device is {device!r}, which PyTorch cannot use: {error}") from None
        if self._device.type == "meta":
            raise ValueError(f"device is {device!r}, which has no values; give one such as 'cpu'")

    def lend(self, array: Array, name: str) -> Any:
        import torch

        from tensorwell._interop import pytorch

        dtype = pytorch.dtype_named(name if name.endswith("_x2") else array.dtype.name)
        if array.size == 0:
            return torch.empty(array.shape, dtype=dtype, device=self._device)
        data = torch.from_numpy(buffers.flat_bytes(array)).to(self._device)
        return data.view(dtype).view(array.shape).detach()

    def call(
        self, kernel: Callable[..., object], placed: Sequence[Buffer], names: Sequence[str]
    ) -> object:
        import torch

        blocks, tensors = [], []
        for buffer, name in zip(placed, names, strict=True):
            block = self.lend(buffer.memory, name)
            blocks.append(block.view(torch.uint8))
            # DLPack gives a storage that starts at the array, as an ordinary tensor's does.
            storage = torch.from_dlpack(blocks[-1][buffer.start * block.element_size() :])
            view = storage.view(block.dtype).as_strided(buffer.shape, buffer.strides, buffer.offset)
            tensors.append(view.detach())
        result = kernel(*tensors)
        for buffer, block in zip(placed, blocks, strict=True):
            if block.data_ptr() != buffer.memory.ctypes.data:  # It is a copy, on another device.
                torch.from_numpy(buffers.flat_bytes(buffer.memory)).copy_(block)
        return result

    def _spoilt_block(self, byte_count: int) -> object:
        import torch

        return torch.full((byte_count,), 255, dtype=torch.uint8, device=self._device)


def as_arrays(result: object) -> list[Array]:
    """One array, or a tuple or list of them, from any device. A list of numbers is one array.

    Raises:
        TypeError: The message describes the value, as in "None".
    """
    if isinstance(result, tuple) or (
        isinstance(result, list) and any(getattr(item, "ndim", 0) for item in result)
    ):
        return [_as_array(item) for item in result]
    return [_as_array(result)]


def _as_array(value: object) -> Array:
    if buffers.is_torch_tensor(value):
        value = value.detach().to_dense().cpu().resolve_conj().resolve_neg()
    array = buffers.as_array(value)
    if array.dtype == object:
        raise TypeError("None" if value is None else f"a {type(value).__name__}")
    return array
