"""Finds a model by a path or by its name on the hub."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tensorwell.models._choices import listed
from tensorwell.models._weights.checkpoints import Checkpoint
from tensorwell.models._weights.configured import BUILD_IT_YOURSELF, ConfiguredModel
from tensorwell.models._weights.model_files import GRAPHS, OTHER_WEIGHTS, ModelFiles
from tensorwell.models._weights.repositories import Folder, Repository

_INDEX = ".safetensors.index.json"


def open_model(source: str | os.PathLike[str], revision: str | None) -> ModelFiles:
    """A path that exists wins over a name on the hub."""
    text = os.fspath(source)
    if not text or "://" in text.removeprefix("hf://"):
        raise ValueError(
            f"source is {text!r}; give a name on the hub, as org/name, or a local path"
        )
    path = Path(os.path.expanduser(text))
    repository: Repository
    if not path.exists():
        is_path = text.startswith((".", "/", "~")) or text.endswith(
            (".safetensors", ".json", *OTHER_WEIGHTS)
        )
        if is_path or not isinstance(source, str):
            raise FileNotFoundError(f"{text}: no such file or folder")
        from tensorwell.models._weights.hub import HubModel

        parts = text.removeprefix("hf://").rstrip("/").split("/")
        repository = HubModel("/".join(parts[:2]), "/".join(parts[2:]), revision)
    elif revision is not None:
        raise ValueError(f"revision is {revision!r}, but {text} is a path, not a name on the hub")
    elif path.is_dir():
        repository = Folder(path)
    elif path.name.lower().endswith(OTHER_WEIGHTS):
        raise ValueError(f"{text} is not a safetensors file; {_advice([path.name])}")
    elif path.is_file():
        model = Checkpoint(Folder(path.parent), path.name)
        may_configure = path.suffix.lower() == ".json" and not path.name.endswith("index.json")
        if may_configure and "weight_map" not in model.read_object(path.name):
            return ConfiguredModel(model.repository, path.name)
        return model
    else:
        raise ValueError(f"{text} is not a regular file or a folder")
    return _find_model(repository)


def _find_model(repository: Repository) -> ModelFiles:
    top = [file for file in repository.files if "/" not in file]
    for usual in ("model.safetensors", f"model{_INDEX}"):
        if usual in top:
            return Checkpoint(repository, usual)
    where = repository.describe()
    found = [file for file in top if file.endswith(_INDEX)] or [
        file for file in top if file.endswith(".safetensors")
    ]
    if len(found) == 1 and not re.search(r"-of-[0-9]+\.safetensors$", found[0]):
        return Checkpoint(repository, found[0])
    nested = {file.rpartition("/")[0] for file in repository.files if ".safetensors" in file}
    if found := found or sorted(nested - {""}):
        raise ValueError(
            f"{where} has no model.safetensors or model{_INDEX}; give one of its {listed(found)}"
        )
    if "config.json" in top:
        return ConfiguredModel(repository, "config.json")
    others = [file for file in top if file.lower().endswith(OTHER_WEIGHTS)]
    raise ValueError(
        f"{where} has no safetensors weights{f', only {listed(others)}' if others else ''}, and no "
        f"config.json; {_advice(others)}"
    )


def _advice(files: list[str]) -> str:
    if files and all(file.lower().endswith(GRAPHS) for file in files):
        return (
            "an ONNX or TFLite model has its weights already, and `tensorwell-model inputs` makes "
            "its inputs"
        )
    return f"give a folder that has the model's config.json, or {BUILD_IT_YOURSELF}"
