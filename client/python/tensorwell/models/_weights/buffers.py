"""The values of a module's buffers, which on the meta device only a constructor knows."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
import threading
from collections.abc import Mapping
from typing import Any

import torch

from tensorwell.models._weights.architecture import Values, exact
from tensorwell.models._weights.rotary import look_like_frequencies


class Buffers:
    """Builds a transformers layer again from its configuration, without its parameters."""

    def __init__(self, layers: Mapping[str, torch.nn.Module]) -> None:
        self._layers = layers
        self._built: dict[str, dict[str, torch.Tensor]] = {}

    def values(self, name: str, buffer: torch.Tensor, is_saved: bool) -> Values | None:
        """None if they cannot be known. After `to_empty`, a buffer has memory but no values."""
        found = (self._saved if is_saved else self._unsaved)(name, buffer)
        return None if found is None else _read(found)

    def _saved(self, name: str, buffer: torch.Tensor) -> torch.Tensor | None:
        """What a model holds may have been trained, so its constructor is asked first."""
        if name.endswith("inv_freq"):
            return self._unsaved(name, buffer)
        is_built, rebuilt = self._rebuild(name, buffer)
        return buffer if not is_built and _has_values(buffer) else rebuilt

    def _unsaved(self, name: str, buffer: torch.Tensor) -> torch.Tensor | None:
        if not _has_values(buffer):
            return self._rebuild(name, buffer)[1]
        if name.endswith("inv_freq"):
            is_intact = look_like_frequencies(_read(buffer))
        elif name.endswith("position_ids"):
            is_intact = buffer.ndim > 0 and bool((buffer.diff() == 1).all())
        else:
            rebuilt = self._rebuild(name, buffer)[1]
            if rebuilt is None:
                return buffer
            # It may have been edited, but copying an emptied model counts as a write too.
            was_written = not buffer.is_inference() and buffer._version > 0
            return None if was_written and not torch.equal(rebuilt, buffer.cpu()) else rebuilt
        return buffer if is_intact else self._rebuild(name, buffer)[1]

    def _rebuild(self, name: str, buffer: torch.Tensor) -> tuple[bool, torch.Tensor | None]:
        """Builds the smallest layer around the buffer that can be built.

        Tells whether that has the buffer, and gives its values if they are not random.
        """
        parts = name.split(".")
        for depth in reversed(range(len(parts))):
            path = ".".join(parts[:depth])
            if path not in self._built:
                self._built[path] = _new_buffers(self._layers[path])
            found = self._built[path].get(".".join(parts[depth:]))
            if found is not None and found.shape == buffer.shape:
                return True, found.to(buffer.dtype) if _has_values(found) else None
        return False, None


def _has_values(tensor: torch.Tensor) -> bool:
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return plain and not (tensor.is_meta or tensor.is_complex()) and tensor.numel() > 0


def _read(tensor: torch.Tensor) -> Values:
    tensor = tensor.detach().cpu()
    return exact((tensor.double() if tensor.is_floating_point() else tensor).numpy())


def _new_buffers(layer: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Those that differ between two builds are random or uninitialised, and lose their values."""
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
        name: buffer if _has_values(buffer) and buffer.equal(second[name]) else buffer.to("meta")
        for name, buffer in first.items()
        if name in second
    }


def _build(kind: Any, config: object) -> dict[str, torch.Tensor]:
    """The buffers of a new layer on the CPU, or none if it cannot be built so."""
    thread = threading.get_ident()

    def drop_values(_: object, __: str, parameter: Any) -> torch.nn.Parameter | None:
        if threading.get_ident() != thread or parameter.is_meta:
            return None
        return torch.nn.Parameter(parameter.detach().to("meta"), parameter.requires_grad)

    is_cpu = torch.get_default_device().type == "cpu"
    with (
        torch.nn.modules.module.register_module_parameter_registration_hook(drop_values),
        # Naming the device breaks initialisers that write into a parameter with `out=`.
        contextlib.nullcontext() if is_cpu else torch.device("cpu"),
        contextlib.suppress(Exception),  # A constructor may raise anything.
    ):
        return dict(kind(copy.deepcopy(config)).named_buffers(remove_duplicate=False))
    return {}
