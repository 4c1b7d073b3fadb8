"""Turns Python values into the text that the core parses, so that only the core validates them."""

from __future__ import annotations

import copy
import functools
import math
import numbers
import operator
import re
from collections.abc import Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar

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

_Self = TypeVar("_Self", bound="Distribution")

_MAX_THREADS = 4096
_INTEGRAL = (int, numbers.Integral)  # The first is many times quicker to test for.


class Operand:
    """A lazy tensor that a distribution can read. `Tensor` is the only kind."""

    __slots__ = ()

    @property
    def _generator(self) -> _core.Generator:
        raise NotImplementedError


class Distribution:
    """A distribution whose parameters are Python values, arrays and Tensors among them.

    >>> Distribution("normal", 0, 0.02)                # the same as "normal(0,0.02)"
    >>> Distribution("poisson", rate=np.arange(10))    # broadcast to the tensor's shape
    >>> Distribution("normal", means) | "tril"         # with steps, as text
    >>> Distribution("concat", a, b) | Step("add", c)  # and as a `Step`

    Array parameters become float64. A `Tensor` copies them when it is made.

    A parameter that is a `Tensor` becomes an operand, with its own seed and stream, of which a
    read makes only the parts that it needs. Where no operand can stand, as under a profile, it is
    read into an array instead.
    """

    def __init__(self, name: str, /, *values: ArrayLike, **named: ArrayLike | None) -> None:
        # The text names each as `@KEY`. Pickles record these attributes' names.
        self._arrays: dict[str, NDArray[np.float64] | Operand] = {}
        arguments = [self._spell(f"parameter {i}", value) for i, value in enumerate(values, 1)]
        arguments += [f"{k}={self._spell(k, v)}" for k, v in named.items() if v is not None]
        self._text = f"{name}({','.join(arguments)})" if arguments else name

    def __or__(self: _Self, steps: str | Step) -> _Self:
        if not isinstance(steps, str | Distribution):
            return NotImplemented
        result = copy.copy(self)
        if isinstance(steps, Distribution):
            result._arrays = dict(self._arrays)
            texts = {key: result._add(value) for key, value in steps._arrays.items()}
            steps = replace_keys(steps._text, texts).removeprefix("| ")
        result._text = f"{self._text} | {steps}"
        return result

    def __repr__(self) -> str:
        return f"<tensorwell.{type(self).__name__} {self._text}>"

    def _add(self, value: NDArray[np.float64] | Operand) -> str:
        key = f"array{len(self._arrays)}"
        self._arrays[key] = value
        return f"@{key}"

    def _spell(self, field: str, value: object) -> str:
        if isinstance(value, str | numbers.Number):
            return scalar_text(value)
        read = value if isinstance(value, Operand) else _read_parameter(field, value)
        return read if isinstance(read, str) else self._add(read)


class Step(Distribution):
    """A step whose parameters are Python values, as those of a `Distribution` are.

    >>> "normal" | Step("pad", lengths=lengths) | "abs"

    With no distribution before it, it follows the dtype's default range.
    """

    def __init__(self, name: str, /, *values: ArrayLike, **named: ArrayLike | None) -> None:
        super().__init__(f"| {name}", *values, **named)

    def __ror__(self, before: str) -> Distribution:
        return Distribution(before) | self if isinstance(before, str) else NotImplemented


class Spelt(NamedTuple):
    """The text of a recipe's field, and the arrays and operands that it names as `@KEY`."""

    text: str
    arrays: Mapping[str, NDArray[np.float64]] = {}
    operands: Mapping[str, _core.Generator] = {}


def replace_keys(text: str, texts: Mapping[str, str]) -> str:
    """Puts each of `texts` in place of its `@KEY`."""
    return re.sub(r"@(array\d+)(?=[,)])", lambda key: texts.get(key[1], key[0]), text)


def _read_parameter(field: str, value: object) -> str | NDArray[np.float64]:
    """The values as float64, or the exact text of one that has no axes."""
    try:
        array = as_array(value)
        if array.dtype.kind not in "biufOV":  # ml_dtypes' floats are of kind V.
            raise TypeError(f"its dtype is {array.dtype}")
        if array.ndim == 0:
            return scalar_text(array.item())
        return np.ascontiguousarray(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{field} must be a real number or an array of them: {error}") from None


def _spell_distribution(distribution: Distribution, has_profile: bool) -> Spelt:
    """Reads each Tensor among the parameters that cannot be an operand."""
    text, given = distribution._text, distribution._arrays
    arrays = {key: value for key, value in given.items() if not isinstance(value, Operand)}
    operands = {key: value._generator for key, value in given.items() if isinstance(value, Operand)}
    if not operands:
        return Spelt(text, arrays)
    if has_profile:
        reasons = dict.fromkeys(operands, "a profile takes no operands")
    else:
        reasons = _core.find_non_operands(text, operands)
    for key, reason in reasons.items():
        del operands[key]
        try:
            values = np.asarray(given[key])
        except MemoryError as error:
            raise MemoryError(f"{reason}. So that Tensor is read whole, but {error}") from None
        read = _read_parameter(f"{reason}. So that Tensor", values)
        if isinstance(read, str):
            text = replace_keys(text, {key: read})
        else:
            arrays[key] = read
    return Spelt(text, arrays, operands)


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


def spell_field(key: str, value: Any, has_profile: bool = False) -> Spelt:
    if key == "shape":
        return Spelt(_shape_text(value))
    if key == "dtype":
        return Spelt(_dtype_text(value))
    if key == "name" and not isinstance(value, str):
        raise ValueError(f"name is {value!r}; give a str, or pick a stream by number with `stream`")
    if key != "dist":
        return Spelt(scalar_text(value))
    if isinstance(value, Operand):
        value = Distribution("cast", value)  # type: ignore[arg-type]
    if isinstance(value, Distribution):
        return _spell_distribution(value, has_profile)
    if isinstance(value, tuple | list | dict) or callable(value):
        raise ValueError(
            f'dist is of type {type(value).__name__}; give text such as "normal(0,1)", or a '
            "Distribution"
        )
    return Spelt(str(value))


spell_field_for_profile = functools.partial(spell_field, has_profile=True)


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
