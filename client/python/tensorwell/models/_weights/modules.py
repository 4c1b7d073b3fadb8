"""Reads the structure of a `torch.nn.Module`, which may be on the meta device."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from typing import Any

import torch

from tensorwell._interop.state_dict import is_dense, memory_of
from tensorwell.models._weights.architecture import Architecture, Config, Weight
from tensorwell.models._weights.unsaved_buffers import UnsavedBuffers, has_values, read


def architecture(module: torch.nn.Module, unsaved_buffers: bool) -> Architecture:
    layers = dict(module.named_modules(remove_duplicate=False))
    buffers = dict(module.named_buffers(remove_duplicate=False))
    saved = module.state_dict(keep_vars=True)
    tensors = {**saved, **buffers} if unsaved_buffers else saved
    # What a hook has saved may be a copy, which would hide a tie.
    originals = dict(module.named_parameters(remove_duplicate=False)) | buffers
    unsaved = UnsavedBuffers(layers)
    owners: dict[Hashable, str] = {}
    weights = []
    for name, tensor in tensors.items():
        if name.endswith("_extra_state"):
            continue
        _check_plain(name, tensor)
        layer = layers.get(name.rpartition(".")[0])
        owner = owners.setdefault(memory_of(originals.get(name, tensor)), name)
        if name in saved:
            values = tensor if name in buffers and has_values(tensor) else None
        else:
            values = unsaved.find(name, tensor)
        weights.append(
            Weight(
                name,
                str(tensor.dtype).removeprefix("torch."),
                tuple(tensor.shape),
                tied_to=None if owner == name else owner,
                layer=" ".join(kind.__name__ for kind in type(layer).__mro__),
                fan_in=_transposed_fan_in(layer),
                read_buffer=None if values is None else functools.partial(read, values),
                is_unsaved=name not in saved,
            )
        )
    if not weights:
        raise ValueError(f"{type(module).__name__} has no parameters or buffers")
    config: Any = getattr(module, "config", None)
    return Architecture(weights, Config(config.to_dict() if hasattr(config, "to_dict") else {}))


def _check_plain(name: str, tensor: object) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError(f"{name!r} has no shape yet; run the lazy module once first")
    if not isinstance(tensor, torch.Tensor) or not is_dense(tensor):
        raise ValueError(
            f"{name!r} is a {type(tensor).__name__} whose layout is not understood; give the model "
            "before it is quantised or made sparse"
        )


def _transposed_fan_in(layer: Any) -> float | None:
    if not getattr(layer, "transposed", False) or not hasattr(layer, "in_channels"):
        return None
    taps = math.prod(layer.kernel_size) / math.prod(layer.stride)
    return float(layer.in_channels / layer.groups * taps)
