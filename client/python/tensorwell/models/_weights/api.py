"""From a model to a plan of weights that it loads."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from tensorwell import DatasetReport, Plan, _core, write_dataset
from tensorwell._files.stores import StoreAddress
from tensorwell.models._choices import Choice, listed
from tensorwell.models._weights.model_files import OTHER_WEIGHTS
from tensorwell.models._weights.recipes import Overrides, choose
from tensorwell.models._weights.sources import open_model

if TYPE_CHECKING:
    import torch

Source: TypeAlias = "str | os.PathLike[str] | torch.nn.Module"


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Planning a large model would spend a tenth of its time scanning objects that all stay."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def weights(
    source: Source,
    seed: int | str = 0,
    overrides: Overrides | None = None,
    *,
    revision: str | None = None,
    unsaved_buffers: bool = False,
) -> Plan:
    """A plan of random weights for a model, each with a distribution that suits its role.

    Args:
        source: A name on the Hugging Face hub, a folder, a safetensors file or index, a
            config.json, or a `torch.nn.Module`, which may be on the meta device. No weights are
            read.
        seed: From 0 to 2**64 - 1.
        overrides: For names or globs, a distribution, a whole recipe or `Tensor`, or steps such
            as "| sparse(2,4)" to follow the role's distribution.
        revision: A branch, tag or commit on the hub.
        unsaved_buffers: Whether to add the buffers that a module's state dict leaves out.

    Raises:
        ValueError: A file is damaged, a layout is not understood, or an override does not fit.
        OSError: The source is not there, or cannot be read.
        ImportError: The source has only a configuration, and transformers is not installed.
    """
    if is_module := _is_module(source, revision):
        from tensorwell.models._weights import modules

        choices = choose(modules.architecture(source, unsaved_buffers), overrides or {})
    else:
        choices = open_model(source, revision).choices(overrides or {})
    return to_checkpoint(choices, seed, warn=is_module or bool(overrides))


def write_weights(
    source: Source,
    folder: str | os.PathLike[str],
    seed: int | str = 0,
    overrides: Overrides | None = None,
    *,
    revision: str | None = None,
    **options: Any,
) -> DatasetReport:
    """Writes `weights(...)` as a checkpoint, with the model's configuration and tokenizer files.

    A transformers model gets the names, shapes and configuration that `save_pretrained` gives it.
    `folder` may be an fsspec URL. `options` are those of `write_dataset`.
    """
    if is_module := _is_module(source, revision):
        from tensorwell.models._weights import pretrained

        choices, files = pretrained.checkpoint(source, overrides or {})
    else:
        model = open_model(source, revision)
        choices, files = model.choices(overrides or {}), model.support_files()
    plan = to_checkpoint(choices, seed, warn=is_module or bool(overrides))
    where = {key: options[key] for key in ("storage_options", "in_place") if key in options}
    store = StoreAddress.of(folder, **where).connect()
    missing = _files_to_add(store, files)
    report = write_dataset(plan, folder, **options)
    for name in missing:
        store.put(name, files[name])
    return report


def to_checkpoint(choices: Iterable[Choice], seed: int | str, *, warn: bool) -> Plan:
    """Looking for mistakes is slow, and the recipes that suit a checkpoint's headers have none."""
    create = Plan if warn else Plan._without_warnings
    return create({choice.name: choice.recipe for choice in choices}, seed, format="checkpoint")


def _is_module(source: object, revision: str | None) -> bool:
    if isinstance(source, str | os.PathLike):
        return False
    if "torch" not in sys.modules or not isinstance(source, sys.modules["torch"].nn.Module):
        raise ValueError(
            f"source is of type {type(source).__name__}; give a name on the hub, a path or a "
            "torch.nn.Module"
        )
    if revision is not None:
        raise ValueError(f"revision is {revision!r}, but source is a module, not a name on the hub")
    return True


def _files_to_add(store: _core.Store, files: Mapping[str, bytes]) -> list[str]:
    """Refuses a store that holds another model's files. `write_dataset` checks only the shards."""
    names = sorted(map(os.fsdecode, store.names()))
    held = {name: store.read_start(name, len(files[name]) + 1) for name in files.keys() & names}
    # A file that is only the start of ours is one that a worker has not finished writing in place.
    others = sorted(name for name, data in held.items() if not files[name].startswith(data))
    if "tensorwell-plan.json" not in names:
        others += [name for name in names if "/" not in name and name.endswith(OTHER_WEIGHTS)]
    if others:
        raise ValueError(
            f"{store.describe()} holds another model's {listed(others)}; give a new folder"
        )
    return [name for name, data in files.items() if held.get(name) != data]
