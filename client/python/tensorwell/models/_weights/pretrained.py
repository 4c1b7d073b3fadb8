"""What `save_pretrained` would write for a transformers model, which may be on the meta device."""

from __future__ import annotations

import copy
import dataclasses
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tensorwell.models._choices import Choice
from tensorwell.models._weights import modules
from tensorwell.models._weights.architecture import Architecture, Weight
from tensorwell.models._weights.recipes import (
    Overrides,
    choose,
    on_stream_of,
    overrides_by_owner,
)


def checkpoint(module: Any, overrides: Overrides) -> tuple[list[Choice], dict[str, bytes]]:
    """The tensors and the configuration files. Any other module is saved as its state dict."""
    # A wrapper such as torch.compile's passes the method on.
    inner = getattr(getattr(module, "save_pretrained", None), "__self__", None)
    library = sys.modules.get("transformers.modeling_utils")
    if library is None or not isinstance(inner, library.PreTrainedModel):
        choices = choose(modules.architecture(module, False), overrides)
        return choices, _configuration_files(module)
    if getattr(inner, "_hf_peft_config_loaded", False):
        raise ValueError("the model has PEFT adapters, which a checkpoint of it cannot hold")
    model, architecture = _copy_for_saving(inner), modules.architecture(inner, False)
    state = {
        weight.name: torch.empty(weight.shape, dtype=getattr(torch, weight.dtype), device="meta")
        for weight in _weights_to_save(architecture, model, library._get_tied_weight_keys(inner))
    }
    with _OriginTracker(state) as origins:
        if hasattr(library, "revert_weight_conversion"):
            model.config.dtype = str(model.dtype).removeprefix("torch.")
            saved = library.revert_weight_conversion(model, dict(state))
        else:
            saved = _save_in_transformers_4(model, dict(state))
    sources = {name: origins.of(tensor) for name, tensor in saved.items()}
    moved = {n for n, t in saved.items() if not (sources[n] and t is state[sources[n][0]])}
    own = {choice.name: choice for choice in choose(architecture, overrides)}
    new = _choose_stored(architecture, overrides, saved, sources) if moved else {}
    choices = [new[n] if n in moved else _renamed(own[sources[n][0]], n) for n in saved]
    return choices, _configuration_files(model)


def _copy_for_saving(module: Any) -> Any:
    """A copy that shares the module's layers but not its configurations, which saving changes."""
    model = object.__new__(type(module))
    vars(model).update(vars(module))
    for name in ("config", "generation_config"):
        vars(model)[name] = copy.deepcopy(getattr(module, name, None))
    return model


def _configuration_files(model: Any) -> dict[str, bytes]:
    files = {}
    for name in ("config", "generation_config"):
        config: Any = copy.copy(getattr(model, name, None))
        if hasattr(config, "to_json_string"):
            if name == "config":  # Servers pick the model's class by this.
                config.architectures = [type(model).__name__.removeprefix("FSDP")]
            files[f"{name}.json"] = config.to_json_string().encode()
    return files


def _weights_to_save(
    architecture: Architecture, model: Any, tied_patterns: list[str]
) -> Iterator[Weight]:
    """Leaves out the names that the model declares as tied, since a loader restores those."""
    groups: dict[str, list[Weight]] = {}
    for weight in architecture.weights.values():
        if weight.name not in (model._keys_to_ignore_on_save or ()):
            groups.setdefault(weight.tied_to or weight.name, []).append(weight)
    for group in groups.values():
        if len(group) > 1:
            stored = [w for w in group if not any(re.search(p, w.name) for p in tied_patterns)]
            group = stored or [max(group, key=lambda weight: weight.name)]
        yield from group


def _save_in_transformers_4(model: Any, state: dict[str, Any]) -> dict[str, torch.Tensor]:
    """That version renames tensors only in `save_pretrained`, so call it and write nothing."""
    saved: dict[str, torch.Tensor] = {}
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(
            folder,
            is_main_process=False,
            state_dict=state,
            save_function=lambda shard, path: saved.update(shard),
            safe_serialization=False,
        )
    if model.can_generate():
        for key, value in model.config._get_non_default_generation_parameters().items():
            setattr(model.generation_config, key, value)
            setattr(model.config, key, None)
    return saved


class _OriginTracker(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Tells which tensors of a state dict another was computed from."""

    def __init__(self, state: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self._names = {tensor: [name] for name, tensor in state.items()}

    def of(self, *values: object) -> list[str]:
        tensors = [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]
        return sorted({name for tensor in tensors for name in self._names.get(tensor, ())})

    def __torch_function__(
        self, call: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = call(*args, **(kwargs or {}))
        for value in tree_leaves(result):
            if isinstance(value, torch.Tensor):
                self._names.setdefault(value, self.of(args, kwargs))
        return result


def _renamed(choice: Choice, name: str) -> Choice:
    """Renames a tensor and keeps its values."""
    if name == choice.name:
        return choice
    return Choice(name, on_stream_of(choice.name, choice.recipe), choice.reason)


def _choose_stored(
    model: Architecture,
    overrides: Overrides,
    saved: Mapping[str, torch.Tensor],
    sources: Mapping[str, list[str]],
) -> dict[str, Choice]:
    """Chooses recipes by stored name and shape. A tensor inherits its sources' override."""
    given = overrides_by_owner(overrides, model)
    weights, inherited = [], {}
    for name, tensor in saved.items():
        parts = [model.weights[source] for source in sources[name]]
        weight = Weight(name, str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape))
        if parts and parts[0].shape == weight.shape:
            weight = dataclasses.replace(parts[0], name=name, tied_to=None)
        weights.append(weight)
        texts = {given.get(part.tied_to or part.name) for part in parts}
        if len(texts) > 1:
            raise ValueError(f"{sources[name]} are saved as one, {name!r}; give them one override")
        if (text := next(iter(texts), None)) is not None:
            inherited[name] = text
    return {c.name: c for c in choose(Architecture(weights, model.config), inherited)}
