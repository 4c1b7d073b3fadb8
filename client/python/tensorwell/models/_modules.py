"""Reads the structure of a `torch.nn.Module`, which may be on the meta device."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tensorwell import _torch
from tensorwell.models._architecture import Architecture, Config, Weight


def architecture(module: torch.nn.Module, unsaved_buffers: bool) -> Architecture:
    layers = dict(module.named_modules(remove_duplicate=False))
    buffers = dict(module.named_buffers(remove_duplicate=False))
    saved = module.state_dict(keep_vars=True)
    tensors = {**saved, **buffers} if unsaved_buffers else saved
    owners: dict[Hashable, str] = {}
    weights = []
    for name, tensor in tensors.items():
        if name.endswith("_extra_state"):
            continue
        _check_plain(name, tensor)
        layer = layers.get(name.rpartition(".")[0])
        owner = owners.setdefault(_identity(tensor), name)
        has_values = name in buffers and _is_in_memory(tensor) and not tensor.is_complex()
        weights.append(
            Weight(
                name,
                str(tensor.dtype).removeprefix("torch."),
                tuple(tensor.shape),
                tied_to=None if owner == name else owner,
                layer=" ".join(kind.__name__ for kind in type(layer).__mro__),
                fan_in=_transposed_fan_in(layer),
                read_buffer=functools.partial(_read, tensor) if has_values else None,
                is_unsaved=name not in saved,
            )
        )
    if not weights:
        raise ValueError(f"{type(module).__name__} has no parameters or buffers")
    config: Any = getattr(module, "config", None)
    return Architecture(weights, Config(config.to_dict() if hasattr(config, "to_dict") else {}))


def companions(module: torch.nn.Module) -> dict[str, bytes]:
    """The configuration files of a transformers model."""
    files = {}
    for name in ("config", "generation_config"):
        config: Any = copy.copy(getattr(module, name, None))
        if not hasattr(config, "to_json_string"):
            continue
        if name == "config":  # Servers pick the model's class by this.
            config.architectures = [type(module).__name__.removeprefix("FSDP")]
        files[f"{name}.json"] = config.to_json_string().encode()
    return files


def _check_plain(name: str, tensor: object) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError(f"{name!r} has no shape yet; run the lazy module once first")
    if (
        not isinstance(tensor, torch.Tensor)
        or tensor.is_quantized
        or tensor.layout != torch.strided
        or (hasattr(tensor, "__tensor_flatten__") and not _torch.is_sharded(tensor))
    ):
        raise ValueError(
            f"{name!r} is a {type(tensor).__name__} whose layout is not understood; give the model "
            "before it is quantised or made sparse"
        )


def _is_in_memory(tensor: torch.Tensor) -> bool:
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return plain and not tensor.is_meta and tensor.numel() > 0


def _identity(tensor: torch.Tensor) -> Hashable:
    if _is_in_memory(tensor):
        return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
    return id(tensor)


def _transposed_fan_in(layer: Any) -> float | None:
    if not getattr(layer, "transposed", False) or not hasattr(layer, "in_channels"):
        return None
    taps = math.prod(layer.kernel_size) / math.prod(layer.stride)
    return float(layer.in_channels / layer.groups * taps)


def _read(tensor: torch.Tensor) -> NDArray[np.float64]:
    return np.asarray(tensor.detach().cpu().double().numpy())
