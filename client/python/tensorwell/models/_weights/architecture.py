"""What every source of weights comes down to: names, dtypes, shapes and a configuration."""

from __future__ import annotations

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensorwell.models._choices import recipe_head

Values: TypeAlias = NDArray[Any]
"""Integers of 64 bits, or float64."""

WIDE_FLOATS = ("float64", "float32", "float16", "bfloat16")

_LARGE_INDEX = re.compile(r"\.[0-9]{2,}\.")


@dataclasses.dataclass(slots=True)
class Weight:
    """A tensor of a model. Only a PyTorch module tells `layer`, `adds_one` and `is_unsaved`."""

    name: str
    dtype: str
    """The dtype's name in a recipe."""
    shape: tuple[int, ...]
    tied_to: str | None = None
    """The name of the weight whose values it shares, if it is tied to one."""
    read_values: Callable[[], Values | None] | None = None
    """Set if it is a buffer, or seems to be. It gives None if the values cannot be known."""
    layer: str = ""
    """The names of the classes that its layer is an instance of."""
    fan_in: float | None = None
    """How many inputs each output sums, where the shape does not say."""
    adds_one: bool | None = None
    """Whether it is a gain to which its norm adds one."""
    is_unsaved: bool = False
    """Whether it is a buffer that the state dict leaves out."""
    is_quantized: bool = False
    """Whether it stands for the parts of a quantised weight, and so needs a normal distribution."""

    prefix: str = dataclasses.field(init=False)
    """What the names in its layer start with, dot included."""
    leaf: str = dataclasses.field(init=False)
    kind: str = dataclasses.field(init=False)
    """Its name with 10 for each index from 10 up, which no pattern tells apart. A model has few."""
    rank: int = dataclasses.field(init=False)
    is_real: bool = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        layer, dot, self.leaf = self.name.rpartition(".")
        self.prefix = layer + dot
        self.kind = _LARGE_INDEX.sub(".10.", self.name)
        self.rank = len(self.shape)
        self.is_real = not self.dtype.startswith(("int", "uint", "bool"))

    @property
    def limits(self) -> np.finfo[Any]:
        """The limits of its dtype, which must be a float."""
        return ml_dtypes.finfo(self.dtype)  # type: ignore[no-untyped-call]

    @property
    def declaration(self) -> str:
        """The dtype and shape, as its recipe starts."""
        return recipe_head(self.dtype, self.shape)


class Config:
    """A model's config.json, in which a setting may sit in a part such as `text_config`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._sections = list(_sections(settings))
        # Uncached look-ups would be quadratic, as there may be a section for every tensor.
        self.values = functools.cache(self._values)
        self.number = functools.cache(self._number)
        self.has_type = functools.cache(self._has_type)

    def _values(self, *keys: str) -> list[Any]:
        """Every value of these keys: the top level's first, then `text_config`'s, then others."""
        return [part[key] for part in self._sections for key in keys if part.get(key) is not None]

    def matching(self, pattern: str) -> list[Any]:
        """Every value whose key matches."""
        return [part[key] for part in self._sections for key in part if re.fullmatch(pattern, key)]

    def _number(self, *keys: str) -> float | None:
        """The first value of these keys that is a positive number."""
        found = next((v for v in self.values(*keys) if isinstance(v, int | float) and v > 0), None)
        if found is not None and not 2.0**-64 < found < 2.0**64:
            raise ValueError(f"the configuration's {' or '.join(keys)} is not from 2^-64 to 2^64")
        return found

    def _has_type(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, str(kind)) for kind in self.values("model_type"))


def _sections(settings: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield settings
    for key in sorted(settings, key=lambda key: key != "text_config"):
        if isinstance(settings[key], Mapping):
            yield from _sections(settings[key])


class Architecture:
    def __init__(self, weights: Iterable[Weight], config: Config) -> None:
        self.weights = {weight.name: weight for weight in weights}
        self.config = config

    @functools.cached_property
    def kinds(self) -> set[str]:
        return {weight.kind for weight in self.weights.values()}

    def sibling(self, weight: Weight, leaf: str) -> Weight | None:
        return self.weights.get(weight.prefix + leaf)

    @functools.cached_property
    def layers(self) -> dict[str, dict[str, Weight]]:
        """The tensors by their prefixes, and then by the rest of their names."""
        layers: dict[str, dict[str, Weight]] = collections.defaultdict(dict)
        for weight in self.weights.values():
            layers[weight.prefix][weight.leaf] = weight
        return layers


def exact(array: NDArray[Any]) -> Values:
    if array.dtype == np.uint64:
        return array
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)


def natural_order(name: str) -> str:
    """A sort key that puts layer 2 before layer 10."""
    return ".".join(map(_padded, name.split(".")))


@functools.lru_cache(maxsize=4096)
def _padded(word: str) -> str:
    return re.sub("[0-9]{1,9}", lambda number: f"{len(number[0])}{number[0]}", word)
