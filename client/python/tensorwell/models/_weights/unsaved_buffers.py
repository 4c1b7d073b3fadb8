"""The values of the buffers that a state dict leaves out, which only a constructor knows."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tensorwell.models._weights.rotary import look_like_frequencies


class UnsavedBuffers:
    """Builds a transformers layer again from its configuration, without its parameters."""

    def __init__(self, layers: Mapping[str, torch.nn.Module]) -> None:
        self._layers = layers
        self._built: dict[str, dict[str, torch.Tensor]] = {}

    def find(self, name: str, buffer: torch.Tensor) -> torch.Tensor | None:
        """A tensor that has its values, or None if they cannot be known.

        A buffer that has memory may still have no values, as after `to_empty`.
        """
        if not has_values(buffer):
            return self._rebuilt(name, buffer)
        if name.endswith("inv_freq"):
            is_intact = look_like_frequencies(read(buffer))
        elif name.endswith("position_ids"):
            is_intact = buffer.ndim > 0 and bool((buffer.diff() == 1).all())
        else:
            rebuilt = self._rebuilt(name, buffer)
            if rebuilt is None:
                return buffer
            # It may have been edited, but copying an emptied model counts as a write too.
            was_written = not buffer.is_inference() and buffer._version > 0
            return None if was_written and not torch.equal(rebuilt, buffer.cpu()) else rebuilt
        return buffer if is_intact else self._rebuilt(name, buffer)

    def _rebuilt(self, name: str, buffer: torch.Tensor) -> torch.Tensor | None:
        """Computes the buffer by building the smallest layer around it that can be built."""
        parts = name.split(".")
        for depth in reversed(range(len(parts))):
            path = ".".join(parts[:depth])
            if path not in self._built:
                self._built[path] = _computed_buffers(self._layers[path])
            found = self._built[path].get(".".join(parts[depth:]))
            if found is not None and found.shape == buffer.shape:
                return found.to(buffer.dtype)
        return None


def has_values(tensor: torch.Tensor) -> bool:
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return plain and not (tensor.is_meta or tensor.is_complex()) and tensor.numel() > 0


def read(tensor: torch.Tensor) -> NDArray[np.float64]:
    return np.asarray(tensor.detach().cpu().double().numpy())


def _computed_buffers(layer: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The buffers that are equal in two builds. Any other is random or uninitialised."""
    transformers = sys.modules.get("transformers")
    config = vars(layer).get("config")
    if transformers is None or not isinstance(config, transformers.PretrainedConfig):
        return {}
    # A whole model is always built from its configuration alone. A part may have been given more.
    arguments = set(inspect.signature(type(layer).__init__).parameters) - {"self", "device"}
    if not isinstance(layer, transformers.PreTrainedModel) and arguments - {"kwargs"} != {"config"}:
        return {}
    with torch.random.fork_rng(devices=[]):
        first, second = (_build(type(layer), config) for _ in range(2))
    return {
        name: buffer
        for name, buffer in first.items()
        if has_values(buffer) and name in second and torch.equal(buffer, second[name])
    }


def _build(kind: Any, config: object) -> dict[str, torch.Tensor]:
    """The buffers of a new layer on the CPU, or none if it cannot be built so."""
    thread = threading.get_ident()

    def drop_values(_: object, __: str, parameter: Any) -> torch.nn.Parameter | None:
        if threading.get_ident() != thread or parameter.is_meta:
            return None
        return torch.nn.Parameter(parameter.detach().to("meta"), parameter.requires_grad)

    with (
        torch.nn.modules.module.register_module_parameter_registration_hook(drop_values),
        torch.device("cpu"),
        contextlib.suppress(Exception),  # A constructor may raise anything.
    ):
        return dict(kind(copy.deepcopy(config)).named_buffers(remove_duplicate=False))
    return {}
