"""What a checkpoint may claim. Each limit is well above what real models need."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tensorwell import _core
from tensorwell.models._weights.architecture import Config, Weight

MAX_FILE_BYTES = 256 << 20
"""Limits a header, an index or a configuration, and all the copied files together."""
MAX_TENSORS = 1_000_000
_MAX_SCHEMES = 256
_MAX_CONFIGURED_LAYERS = 4096
_MAX_NAME_LENGTH = 1024
_MAX_JSON_DEPTH = 64
_MAX_ELEMENTS = 1 << 62

# A plan lists the values of these one by one. The widest dense models have 73,728 in a layer and
# 19 million in all. Mixtures of experts have more in all, but under 1,600 for each tensor.
_LISTED = ("g_idx", "inv_freq")
_MAX_LISTED_IN_TENSOR = 1 << 18
_MAX_LISTED = 1 << 25
_MORE_LISTED_FOR_EACH_TENSOR = 1 << 11

_MAX_READ_VALUES = 1 << 25
_MAX_READ_TENSORS = 2048


class ReadBudget:
    """Bounds the computed tensors that are read from one checkpoint, and listed in its plan."""

    def __init__(self) -> None:
        self._tensors = self._values = 0

    def spend(self, weight: Weight) -> None:
        self._tensors += 1
        self._values += math.prod(weight.shape)
        if self._tensors > _MAX_READ_TENSORS or self._values > _MAX_READ_VALUES:
            raise ValueError(
                f"{weight.name!r}, {weight.declaration}, must keep its values, but with it such "
                f"tensors pass the limit of {_MAX_READ_TENSORS:,} tensors or {_MAX_READ_VALUES:,} "
                "values; give it an override, or give only the model's config.json"
            )


def check_size(size: int, what: str) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"{what} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")


def check_count(count: int, where: str) -> None:
    if count > MAX_TENSORS:
        raise ValueError(f"{where} has more tensors than the limit of {MAX_TENSORS:,}")


def check_configured_size(config: Config, where: str) -> None:
    """Building a model takes time and memory for each layer and expert."""
    layers, experts = (
        max((count for count in config.matching(keys) if isinstance(count, int)), default=1)
        for keys in (r"(.*_)?(layers|depth)|n_layer", r"(.*_)?experts")
    )
    if layers > _MAX_CONFIGURED_LAYERS:
        raise ValueError(f"{where} has more layers than the limit of {_MAX_CONFIGURED_LAYERS:,}")
    check_count(max(layers, 1) * experts, where)


def check_scheme_count(count: int) -> None:
    if count > _MAX_SCHEMES:
        raise ValueError(
            f"the configuration has {count:,} different quantisation schemes, and the limit is "
            f"{_MAX_SCHEMES}"
        )


def check_depth(parsed: object, where: str) -> None:
    level: list[Any] = [parsed]
    for _ in range(_MAX_JSON_DEPTH):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        level = [value for part in parts for value in part if isinstance(value, dict | list)]
    if level:
        raise ValueError(f"{where} is nested deeper than the limit of {_MAX_JSON_DEPTH}")


def check_name(name: str) -> None:
    if len(name) > _MAX_NAME_LENGTH:
        raise ValueError(
            f"the name that starts {name[:40]!r} is longer than the limit of {_MAX_NAME_LENGTH:,}"
        )


def check_shape(name: str, shape: Sequence[int]) -> None:
    if len(shape) > _core.MAX_RANK:
        raise ValueError(f"{name!r} has {len(shape):,} axes, and the limit is {_core.MAX_RANK}")
    if math.prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise ValueError(f"{name!r} has sizes that multiply to more than the limit of 2^62")


def check_listed_values(weights: Iterable[Weight], tensor_count: int) -> None:
    listed = [weight for weight in weights if weight.name.endswith(_LISTED) and weight.shape]
    for weight in listed:
        if weight.shape[-1] > _MAX_LISTED_IN_TENSOR:
            raise ValueError(
                f"{weight.name!r}, {weight.declaration}, has more values than a plan will list; "
                f"the limit is {_MAX_LISTED_IN_TENSOR:,}"
            )
    total = sum(weight.shape[-1] for weight in listed)
    if total > (limit := _MAX_LISTED + _MORE_LISTED_FOR_EACH_TENSOR * tensor_count):
        raise ValueError(
            f"the tensors named {' or '.join(_LISTED)} have {total:,} values for a plan to list; "
            f"the limit for a model of {tensor_count:,} tensors is {limit:,}"
        )
