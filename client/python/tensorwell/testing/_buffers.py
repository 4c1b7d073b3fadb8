"""Places an array in memory, in a layout and between guard bands."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorwell.testing._floats import Array, precision

# Each layout, plainest first, and the fewest axes with which it differs from the first.
LAYOUTS = {"contiguous": 0, "offset": 0, "padded": 2, "transposed": 2, "strided": 1}

# What fills the memory that a kernel must not read. NaN spreads through arithmetic, but a maximum
# or a minimum may pass over it. Integers stay small, so that one that is used as an index or a
# length leads into a guard band, and are 0 in place of NaN. No case has "zero" as its poison.
Poison: TypeAlias = Literal["nan", "high", "low", "zero"]
POISONS: tuple[Poison, ...] = ("nan", "high", "low")

Region: TypeAlias = Literal["before its start", "in its gaps", "past its end"]
REGIONS: tuple[Region, ...] = ("past its end", "in its gaps", "before its start")

_ALIGNMENT = 256
_GAP_BYTES = 64  # A gap leaves rows as aligned as they were.
_GUARD_ROWS = 64
_MIN_GUARD_BYTES = 1 << 16
_MAX_GUARD_BYTES = 1 << 19


def strides_of(layout: str, shape: Sequence[int], gap: int) -> list[int]:
    """In elements."""
    axes = list(reversed(range(len(shape))))
    if layout == "transposed":
        axes[:2] = reversed(axes[:2])
    strides = [0] * len(shape)
    stride = 2 if layout == "strided" else 1
    for axis in axes:
        strides[axis] = stride
        has_gap = layout == "strided" or (layout == "padded" and axis == axes[0])
        stride = stride * max(shape[axis], 1) + gap * has_gap
    return strides


@functools.cache
def _poison_value(dtype: np.dtype[Any], poison: Poison, is_written: bool) -> Array:
    """Buffers that are written get other bits, so that copying poison into one changes it."""
    value: complex = {"nan": 0, "high": 113, "low": -59, "zero": 0}[poison] + 2 * is_written
    if own := precision(dtype):
        high = own.largest / (2 + 2 * is_written)
        # Adding to NaN or to a huge value changes nothing, so one poison is small.
        low = -1.375 if is_written else -high
        value = {"nan": math.nan, "high": high, "low": low, "zero": 0}[poison]
        value = complex(value, value) if dtype.kind == "c" else value
    elif dtype.kind == "b":
        value = (poison == "high") != is_written
    elif dtype.kind == "u":
        value = abs(value)
    with np.errstate(all="ignore"):
        array = np.array([value]).astype(dtype)
    if own and own.bits > 8 and poison == "nan" and is_written:
        array.view(np.uint8)[0] |= 0x15  # A payload that no arithmetic makes.
    return array


def _bits(array: Array) -> Array:
    """A view that compares equal only where the bytes do."""
    size = array.dtype.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


class Buffer:
    """An array inside a larger block of memory, all of which starts as poison.

    Attributes:
        memory: The whole block.
        start: Where the array's aligned address lies in `memory`. The array begins `offset`
            elements later.
        strides: In elements.
    """

    def __init__(
        self,
        dtype: np.dtype[Any],
        shape: Sequence[int],
        layout: str,
        poison: Poison,
        *,
        position: int = 0,
        is_written: bool = False,
    ) -> None:
        """Buffers at different positions have different gaps, so their strides cannot be mixed."""
        size = dtype.itemsize
        self.shape = tuple(shape)
        self.strides = strides_of(layout, shape, (position + 1) * max(_GAP_BYTES // size, 1))
        self.offset = int(layout == "offset")
        self._is_written = is_written
        self._is_transposed = layout == "transposed"
        steps = [(count - 1) * stride for count, stride in zip(shape, self.strides, strict=True)]
        span = sum(steps) + 1 if all(shape) else 0

        row_bytes = max(self.strides[-2:], default=1) * size
        guard_bytes = min(max(_GUARD_ROWS * row_bytes, _MIN_GUARD_BYTES), _MAX_GUARD_BYTES)
        self.start = -(-guard_bytes // (size * _ALIGNMENT)) * _ALIGNMENT
        self._first = self.start + self.offset
        self._end = self._first + span
        byte_count = (self._end + self.start) * size
        block = np.empty(byte_count + _ALIGNMENT, np.uint8)
        self.memory = block[-block.ctypes.data % _ALIGNMENT :][:byte_count].view(dtype)
        self._poison = _bits(_poison_value(dtype, poison, is_written))
        _bits(self.memory)[...] = self._poison[0]

    def array(self) -> Array:
        """A new view of the elements."""
        size = self.memory.itemsize
        strides = [stride * size for stride in self.strides]
        block = self.memory.view(np.uint8)
        return np.ndarray(self.shape, self.memory.dtype, block, self._first * size, strides)

    def write(self, values: Array) -> None:
        target, source = _bits(self.array()), _bits(values)
        if self._is_transposed:  # A few rows at a time stay in the cache.
            for row in range(0, self.shape[-2], 32):
                target[..., row : row + 32, :] = source[..., row : row + 32, :]
        else:
            target[...] = source

    def snapshot(self) -> Array:
        return self.memory[self._first : self._end].copy()

    def changed_inside(self, snapshot: Array) -> Array:
        """The flat indices of the elements that have other bytes than in the snapshot."""
        changed = _bits(self.memory[self._first : self._end]) != _bits(snapshot)
        if not changed.any():
            return np.empty(0, np.intp)
        return np.flatnonzero(np.ndarray(self.shape, bool, changed, strides=self.strides))

    def untouched(self) -> Array:
        """Which elements are still poison."""
        return np.asarray(_bits(self.array()) == self._poison[0])

    def refill(self, region: Region) -> None:
        """Gives one region another poison, and for the gaps, the elements between them too.

        Afterwards, `changed_outside` has no meaning.
        """
        dtype, is_written = self.memory.dtype, self._is_written
        zero, high = (_bits(_poison_value(dtype, other, is_written)) for other in ("zero", "high"))
        self._poison = high if zero == self._poison else zero
        _bits(self.memory)[self._bounds(region)] = self._poison[0]

    def changed_outside(self) -> dict[Region, int]:
        """How many elements of each region are no longer poison, where there are any."""
        counts: dict[Region, Any] = {}
        for region in REGIONS:
            part = _bits(self.memory[self._bounds(region)])
            if region != "in its gaps":
                counts[region] = np.count_nonzero(part != self._poison[0])
            elif part.size > math.prod(self.shape):
                inside = np.count_nonzero(~self.untouched())
                counts[region] = np.count_nonzero(part != self._poison[0]) - inside
        return {region: int(count) for region, count in counts.items() if count}

    def _bounds(self, region: Region) -> slice:
        if region == "in its gaps":
            return slice(self._first, self._end)
        return slice(self._first) if region == "before its start" else slice(self._end, None)
