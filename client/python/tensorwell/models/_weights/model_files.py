"""What a model's folder holds besides its weights."""

from __future__ import annotations

import abc
import json
import re
from typing import Any

from tensorwell.models._choices import Choice
from tensorwell.models._weights import limits
from tensorwell.models._weights.recipes import Overrides
from tensorwell.models._weights.repositories import Repository

GRAPHS = (".onnx", ".ort", ".tflite")
OTHER_WEIGHTS = (".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".gguf", *GRAPHS)
QUANTIZATION_FILES = ("quantize_config.json", "quant_config.json", "hf_quant_config.json")

# The files that loaders need besides weights. They are copied under these names, so this must
# match no code, and no path that leads out of a folder.
_SUPPORT_FILE = re.compile(
    r"""([0-9]+_\w+/)?  # A part of a sentence-transformers model.
    ( [\w-]*(config|tokenizer|vocab|tokens|merges|chat_template|normalizer|modules|tekken)[\w-]*
      \.(json|txt|jinja)
    | [\w.-]*(tokenizer|spiece|sentencepiece|spm|tiktoken)[\w.-]*\.model(\.v[0-9]+)?
    | \w[\w.-]*\.(tiktoken|spm|codes)
    ) | additional_chat_templates/[\w-]+\.jinja""",
    re.VERBOSE | re.ASCII,
)


class ModelFiles(abc.ABC):
    """A model in a folder or on the hub. `entry` is the file that describes its tensors."""

    def __init__(self, repository: Repository, entry: str) -> None:
        self.repository = repository
        self.entry = entry

    @abc.abstractmethod
    def choices(self, overrides: Overrides) -> list[Choice]: ...

    def support_files(self) -> dict[str, bytes]:
        """The configuration and tokenizer files."""
        files, size = {}, 0
        for name in filter(_SUPPORT_FILE.fullmatch, self.repository.files):
            files[name] = self.repository.read(name)
            size += len(files[name])
            limits.check_size(size, f"what there is to copy from {self.repository.describe()}")
        return files

    def is_own_file(self, name: str) -> bool:
        """Whether a loader would take a file of this name, beside the entry, as the model's."""
        return name == self.entry or _SUPPORT_FILE.fullmatch(name) is not None

    def read_object(self, file: str) -> dict[str, Any]:
        data = self.repository.read(file)
        try:
            found = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.repository.describe(file)} is not JSON: {error}") from None
        if not isinstance(found, dict):
            raise ValueError(f"{self.repository.describe(file)} is not a JSON object")
        limits.check_depth(found, self.repository.describe(file))
        return found
