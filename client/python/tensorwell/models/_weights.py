"""From a model to a plan of weights that it loads."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tensorwell import DatasetReport, Plan, write_dataset
from tensorwell._stores import Place, put_file
from tensorwell.models._checkpoints import OTHER_WEIGHTS, open_checkpoint
from tensorwell.models._choices import listed, to_plan
from tensorwell.models._weight_recipes import Overrides, choose

if TYPE_CHECKING:
    import torch

Source: TypeAlias = "str | os.PathLike[str] | torch.nn.Module"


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
        source: A name on the Hugging Face hub, a folder, a safetensors file or index, or a
            `torch.nn.Module`, which may be on the meta device. No weights are read.
        seed: From 0 to 2**64 - 1.
        overrides: For names or globs, a distribution, a whole recipe or `Tensor`, or steps such
            as "| sparse(2,4)" to follow the role's distribution.
        revision: A branch, tag or commit on the hub.
        unsaved_buffers: Whether to add the buffers that a module's state dict leaves out.

    Raises:
        ValueError: A file is damaged, a layout is not understood, or an override does not fit.
        OSError: The source is not there, or cannot be read.
    """
    if _is_module(source, revision):
        from tensorwell.models import _modules

        model = _modules.architecture(source, unsaved_buffers)
    else:
        model = open_checkpoint(source, revision).architecture()
    return to_plan(choose(model, overrides or {}), seed, format="checkpoint")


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

    `folder` may be an fsspec URL. `options` are those of `write_dataset`.
    """
    if _is_module(source, revision):
        from tensorwell.models import _modules

        model, files = _modules.architecture(source, False), _modules.companions(source)
    else:
        checkpoint = open_checkpoint(source, revision)
        model, files = checkpoint.architecture(), checkpoint.companions()
    plan = to_plan(choose(model, overrides or {}), seed, format="checkpoint")
    if not (place := Place.of(folder)).is_url:
        _check_no_other_model(Path(place.location), files)
    report = write_dataset(plan, folder, **options)
    where = {key: options[key] for key in ("storage_options", "in_place") if key in options}
    for name, data in files.items():
        put_file(folder, name, data, **where)
    return report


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


def _check_no_other_model(folder: Path, files: Mapping[str, bytes]) -> None:
    """A dataset refuses other safetensors files. These would be hidden or replaced in silence."""
    if not folder.is_dir():
        return
    # The start of a file is one that a worker is writing in place, or was.
    found = [
        name
        for name, data in files.items()
        if (path := folder / name).is_file() and not data.startswith(path.read_bytes())
    ]
    if not (folder / "tensorwell-plan.json").exists():
        found += [path.name for path in folder.iterdir() if path.name.endswith(OTHER_WEIGHTS)]
    if found:
        raise ValueError(f"{folder} holds another model's {listed(found)}; give a new folder")
