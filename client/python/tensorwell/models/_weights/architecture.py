"""What every source of weights comes down to: names, dtypes, shapes and a configuration."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensorwell.models._choices import recipe_head


@dataclasses.dataclass(frozen=True)
class Weight:
    """A tensor of a model. The fields after `tied_to` are known only for a PyTorch module."""

    name: str
    dtype: str
    """The dtype's name in a recipe."""
    shape: tuple[int, ...]
    tied_to: str | None = None
    """The name of the weight whose values it shares, if it is tied to one."""
    layer: str = ""
    """The names of the classes that its layer is an instance of."""
    fan_in: float | None = None
    """How many inputs each output sums, where the shape does not say."""
    read_buffer: Callable[[], NDArray[np.float64]] | None = None
    """Reads the values of a buffer, if they are known."""
    is_unsaved: bool = False
    """Whether it is a buffer that the state dict leaves out."""

    @property
    def prefix(self) -> str:
        """What the names in its layer start with, dot included."""
        return self.name.removesuffix(self.leaf)

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_real(self) -> bool:
        return not self.dtype.startswith(("int", "uint", "bool"))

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

    def sibling(self, weight: Weight, leaf: str) -> Weight | None:
        return self.weights.get(weight.prefix + leaf)

    def layer_of(self, weight: Weight) -> list[Weight]:
        """The tensors of its layer, itself included."""
        return self._layers[weight.prefix]

    @functools.cached_property
    def _layers(self) -> dict[str, list[Weight]]:
        layers: dict[str, list[Weight]] = {}
        for weight in self.weights.values():
            layers.setdefault(weight.prefix, []).append(weight)
        return layers


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts layer 2 before layer 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]{1,18})", name))]
