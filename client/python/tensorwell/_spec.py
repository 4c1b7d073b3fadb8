"""Turns Python values into the text that the core parses, so that only the core validates them."""

from __future__ import annotations

import copy
import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorwell import _core
from tensorwell._base.buffers import as_array

if TYPE_CHECKING:
    import torch
    from numpy.typing import DTypeLike

    AnyDType: TypeAlias = DTypeLike | torch.dtype

Integer: TypeAlias = SupportsIndex | str
AnyShape: TypeAlias = Integer | Iterable[SupportsIndex]

_MAX_THREADS = 4096
_INTEGRAL = (int, numbers.Integral)  # The first is many times quicker to test for.


class Distribution:
    """A distribution whose parameters are Python values, arrays among them.

    >>> Distribution("normal", 0, 0.02)                # the same as "normal(0,0.02)"
    >>> Distribution("poisson", rate=np.arange(10))    # broadcast to the tensor's shape
    >>> Distribution("normal", means) | "tril"         # with steps, as text

    Array parameters become float64. A `Tensor` copies them when it is made.
    """

    def __init__(self, name: str, /, *values: ArrayLike, **named: ArrayLike | None) -> None:
        self._arrays: dict[str, NDArray[np.float64]] = {}
        arguments = [self._spell(f"parameter {i}", value) for i, value in enumerate(values, 1)]
        arguments += [f"{k}={self._spell(k, v)}" for k, v in named.items() if v is not None]
        self._text = f"{name}({','.join(arguments)})" if arguments else name

    def __or__(self, steps: str) -> Distribution:
        if not isinstance(steps, str):
            return NotImplemented
        result = copy.copy(self)
        result._text = f"{self._text} | {steps}"
        return result

    def __repr__(self) -> str:
        return f"<tensorwell.Distribution {self._text}>"

    def _spell(self, field: str, value: object) -> str:
        if isinstance(value, str | numbers.Number):
            return scalar_text(value)
        try:
            array = as_array(value)
            if array.dtype.kind not in "biufOV":  # ml_dtypes' floats are of kind V.
                raise TypeError(f"its dtype is {array.dtype}")
            if array.ndim == 0:
                return scalar_text(array.item())
            key = f"array{len(self._arrays)}"
            self._arrays[key] = np.ascontiguousarray(array, np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"{field} must be a real number or an array of them: {error}"
            ) from None
        return f"@{key}"


def scalar_text(value: object) -> str:
    """Spells a value exactly. `repr(2.0**63)` would not do, as it reads back as another integer."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        real = float(value)
        return f"{real:.0f}" if real.is_integer() and abs(real) <= 2**64 else repr(real)
    try:
        return str(operator.index(value))  # type: ignore[arg-type]
    except TypeError:
        return str(value)


def _shape_text(shape: AnyShape) -> str:
    if isinstance(shape, str):
        if shape.partition("[")[0].strip().isidentifier() and "[" in shape:
            raise ValueError(f"shape is {shape!r}, which is a recipe; call Tensor.from_recipe")
        return shape
    is_list = isinstance(shape, Iterable) and getattr(shape, "ndim", 1) > 0
    if is_list and isinstance(shape, Sized):
        # Data given in place of a shape may be far too long to spell out, or to generate.
        count = math.prod(getattr(shape, "shape", [len(shape)]))
        if count > _core.MAX_RANK:
            raise ValueError(
                f"shape has {count} values, but a tensor has at most {_core.MAX_RANK} axes; "
                "give axis sizes, such as an array's `.shape`, rather than data"
            )
    sizes: Iterable[object] = shape if is_list else [shape]  # type: ignore[assignment]
    return f"[{','.join(map(scalar_text, sizes))}]"


def _dtype_text(dtype: AnyDType) -> str:
    if isinstance(dtype, str):
        return dtype
    if isinstance(dtype, int):
        raise ValueError(f"dtype is {dtype}; give the shape as one argument, as in Tensor((2, 3))")
    if type(dtype).__module__ == "torch":
        return str(dtype)
    given: Any = getattr(dtype, "as_numpy_dtype", dtype)  # TensorFlow's dtypes have this.
    try:
        resolved: np.dtype[Any] = np.dtype(given)
    except TypeError:
        return str(dtype)
    if resolved.kind == "S":
        return f"S{resolved.itemsize}"
    return resolved.name if resolved.isnative else resolved.str


def _plain(value: Any) -> object:
    """The number in an array or tensor with no axes."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def scheme_text(scheme: str, options: Mapping[str, Any]) -> str:
    """Spells the arguments of a `quantize` step."""
    spelt = (
        f"{key}={_dtype_text(value) if key == 'scale_dtype' else scalar_text(_plain(value))}"
        for key, value in options.items()
        if value is not None
    )
    return ",".join([scheme, *spelt])


def spell_field(key: str, value: Any) -> tuple[str, Mapping[str, NDArray[np.float64]]]:
    """The text of a recipe's field, and the arrays that it names as `@KEY`."""
    if key == "shape":
        return _shape_text(value), {}
    if key == "dtype":
        return _dtype_text(value), {}
    if key == "name" and not isinstance(value, str):
        raise ValueError(f"name is {value!r}; give a str, or pick a stream by number with `stream`")
    if key != "dist":
        return scalar_text(value), {}
    if isinstance(value, Distribution):
        return value._text, value._arrays
    if isinstance(value, tuple | list | dict) or callable(value):
        raise ValueError(
            f'dist is of type {type(value).__name__}; give text such as "normal(0,1)", or a '
            "Distribution"
        )
    return str(value), {}


def check_seed(seed: object) -> None:
    if seed is None:
        raise ValueError("seed is None, but nothing here draws a fresh seed; give an integer")


def thread_count(threads: int | None) -> int:
    """The core's form of a `threads` argument, in which 0 is one for each CPU."""
    if threads is None:
        return 0
    if not isinstance(threads, _INTEGRAL) or not 0 <= threads <= _MAX_THREADS:
        raise ValueError(f"threads is {threads!r}; give None, or a count up to {_MAX_THREADS}")
    return int(threads)
