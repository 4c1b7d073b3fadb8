"""Reads the structure of a `torch.nn.Module`, which may be on the meta device."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from typing import Any

import torch

from tensorwell._interop.state_dict import is_dense, memory_of
from tensorwell.models._weights.architecture import Architecture, Config, Weight
from tensorwell.models._weights.buffers import Buffers


def architecture(module: torch.nn.Module, unsaved_buffers: bool) -> Architecture:
    layers = dict(module.named_modules(remove_duplicate=False))
    buffers = dict(module.named_buffers(remove_duplicate=False))
    saved = module.state_dict(keep_vars=True)
    tensors = {**saved, **buffers} if unsaved_buffers else saved
    # What a hook has saved may be a copy, which would hide a tie.
    originals = dict(module.named_parameters(remove_duplicate=False)) | buffers
    known = Buffers(layers)
    owners: dict[Hashable, str] = {}
    weights = []
    for name, tensor in tensors.items():
        if name.endswith("_extra_state"):
            continue
        _check_plain(name, tensor)
        layer = layers.get(name.rpartition(".")[0])
        owner = owners.setdefault(memory_of(originals.get(name, tensor)), name)
        read = functools.partial(known.values, name, tensor, name in saved)
        weights.append(
            Weight(
                name,
                str(tensor.dtype).removeprefix("torch."),
                tuple(tensor.shape),
                tied_to=None if owner == name else owner,
                read_values=read if name in buffers else None,
                layer=" ".join(kind.__name__ for kind in type(layer).__mro__),
                fan_in=_transposed_fan_in(layer),
                adds_one=_adds_one(layer, name.rpartition(".")[2]),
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


def _adds_one(layer: Any, leaf: str) -> bool | None:
    """Runs a copy of a norm whose parameters are zero. None if it is no norm, or will not run."""
    if "norm" not in type(layer).__name__.lower() or leaf not in layer._parameters:
        return None
    if any(parameter.ndim != 1 for parameter in layer.parameters()):
        return None
    if type(layer).__module__.startswith("torch.nn."):
        return False
    try:
        with torch.no_grad(), torch.device("cpu"):
            zeroed = object.__new__(type(layer))
            zeros = {
                name: None if parameter is None else torch.zeros(parameter.shape)
                for name, parameter in layer._parameters.items()
            }
            vars(zeroed).update(vars(layer), _parameters=zeros)
            (width,) = layer._parameters[leaf].shape
            signs = (-1.0) ** torch.arange(width)
            output = type(layer).forward(zeroed, signs.reshape(1, 1, width))
            return bool(torch.allclose(output.float().abs(), torch.ones(width), atol=0.25))
    except Exception:  # Its code may raise anything, as when it needs a GPU or more arguments.
        return None


def _transposed_fan_in(layer: Any) -> float | None:
    if not getattr(layer, "transposed", False) or not hasattr(layer, "in_channels"):
        return None
    taps = math.prod(layer.kernel_size) / math.prod(layer.stride)
    return float(layer.in_channels / layer.groups * taps)
