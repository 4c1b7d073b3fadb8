"""Runs the reference on one case's inputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from tensorwell._plan import Plan
from tensorwell.testing._buffers import Buffer
from tensorwell.testing._devices import NumpyDevice, as_arrays
from tensorwell.testing._floats import Array, precision, widened


@dataclasses.dataclass(frozen=True)
class Reference:
    function: Callable[..., object]
    device: NumpyDevice
    dtype_names: Mapping[str, str]  # Of the inputs, in order.

    def read(self, plan: Plan) -> list[Array]:
        return [plan[name][...] for name in self.dtype_names]

    def in_float64(self, inputs: list[Array]) -> list[Array]:
        return self._call([widened(array) for array in inputs])

    def in_own_precision(self, inputs: list[Array]) -> list[Array]:
        """With float32 in place of floats that have no arithmetic, or that the function refuses."""
        try:
            return self._call([_computable(array) for array in inputs])
        except Exception:
            pass
        try:
            return self._call([widened(array, 32) for array in inputs])
        except Exception:
            return self.in_float64(inputs)

    def in_layouts(self, inputs: list[Array], layouts: Mapping[str, str]) -> list[Array]:
        """In its own precision. A library may sum in another way along another axis."""
        placed = []
        for array, name in zip(map(_computable, inputs), self.dtype_names, strict=True):
            placed.append(Buffer(array.dtype, array.shape, layouts[name], "zero"))
            placed[-1].write(array)
        return _results(self.device.call(self.function, placed, [*self.dtype_names.values()]))

    def _call(self, copies: list[Array]) -> list[Array]:
        return _results(self.function(*map(self.device.lend, copies, self.dtype_names.values())))


def _computable(array: Array) -> Array:
    own = precision(array.dtype)
    return widened(array, 32) if own and own.bits <= 8 else array.copy()


def _results(returned: Any) -> list[Array]:
    try:
        return as_arrays(returned)
    except TypeError as error:
        raise ValueError(
            f"the reference returned {error}; it must return its result, or a tuple of them"
        ) from None
