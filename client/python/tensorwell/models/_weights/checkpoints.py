"""Reads a checkpoint's headers and configuration, and none of its weights."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import re
from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from tensorwell import Tensor
from tensorwell.models._choices import listed
from tensorwell.models._weights import limits
from tensorwell.models._weights.architecture import Architecture, Config, Weight, natural_order
from tensorwell.models._weights.repositories import Folder, Header, Repository

_HEADERS_IN_FLIGHT = 8
_INDEX = ".safetensors.index.json"
OTHER_WEIGHTS = (".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".gguf", ".onnx")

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

_EMBEDDING = re.compile(
    r"(^|\.)(shared|embed_tokens|wte|word_embeddings|embed_in|tok_embeddings|embeddings)\.weight$"
)
_HEAD = re.compile(
    r"(^|\.)(lm_head(\.decoder)?|predictions\.decoder|vocab_projector|proj_out|embed_out"
    r"|output_projection|generator_lm_head)\.weight$"
)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    repository: Repository
    entry: str
    """Its one safetensors file, or its index."""

    def architecture(self) -> Architecture:
        settings = self._optional_object("config.json")
        for file in ("quantize_config.json", "quant_config.json"):
            if "quantization_config" not in settings and (found := self._optional_object(file)):
                settings["quantization_config"] = found
        config = Config(settings)
        weights = self._weights()
        if not weights:
            raise ValueError(f"{self.repository.describe(self.entry)} holds no tensors")
        limits.check_listed_values(weights)
        ties = dict(_ties(weights, config))
        return Architecture(
            (dataclasses.replace(w, tied_to=ties.get(w.name)) for w in weights), config
        )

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
        shards = self._weight_map().values() if self.entry.endswith(".json") else ()
        loaded = (self.entry, "model.safetensors", "model.safetensors.index.json", *shards)
        return name in loaded or _SUPPORT_FILE.fullmatch(name) is not None

    def _weights(self) -> list[Weight]:
        file_of = self._weight_map() if self.entry.endswith(".json") else None
        files = [self.entry] if file_of is None else sorted(set(file_of.values()))
        headers = self._headers(files)
        if file_of is None:
            file_of = dict.fromkeys(headers[self.entry], self.entry)
        weights = []
        for name in sorted(file_of, key=natural_order):
            try:
                code, shape = headers[file_of[name]][name]
                weights.append(Weight(name, _dtype_name(code), tuple(shape)))
            except KeyError:
                where = self.repository.describe(file_of[name])
                raise ValueError(f"{where} lacks {name!r}, which its index puts there") from None
            except ValueError:
                raise ValueError(
                    f"{name!r} has the dtype {code}, which is not understood"
                ) from None
        return weights

    def _headers(self, files: list[str]) -> dict[str, Header]:
        headers, count = {}, 0
        # Unlike an executor, a pool lets an error or Ctrl-C through while others wait to retry.
        with ThreadPool(_HEADERS_IN_FLIGHT) as pool:
            found = pool.imap(self.repository.read_header, files)
            for file, header in zip(files, found, strict=True):
                count += len(header)
                limits.check_count(count, self.repository.describe(self.entry))
                for name, (_, shape) in header.items():
                    limits.check_tensor(name, shape)
                headers[file] = header
        return headers

    def _weight_map(self) -> dict[str, str]:
        index = self.repository.describe(self.entry)
        file_of = self._object(self.entry).get("weight_map")
        if not isinstance(file_of, dict) or not all(isinstance(v, str) for v in file_of.values()):
            raise ValueError(f"{index} is not an index: it has no weight_map of names and files")
        limits.check_count(len(file_of), index)
        if absent := sorted(set(file_of.values()) - set(self.repository.files)):
            raise ValueError(f"{index} names files that are not beside it: {listed(absent)}")
        return file_of

    def _optional_object(self, file: str) -> dict[str, Any]:
        return self._object(file) if file in self.repository.files else {}

    def _object(self, file: str) -> dict[str, Any]:
        data = self.repository.read(file)
        try:
            found = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.repository.describe(file)} is not JSON: {error}") from None
        if not isinstance(found, dict):
            raise ValueError(f"{self.repository.describe(file)} is not a JSON object")
        limits.check_depth(found, self.repository.describe(file))
        return found


def open_checkpoint(source: str | os.PathLike[str], revision: str | None) -> Checkpoint:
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
    elif path.is_file():
        return Checkpoint(Folder(path.parent), path.name)
    else:
        raise ValueError(f"{text} is not a regular file or a folder")
    return Checkpoint(repository, _find_entry(repository))


def _find_entry(repository: Repository) -> str:
    top = [file for file in repository.files if "/" not in file]
    for usual in ("model.safetensors", f"model{_INDEX}"):
        if usual in top:
            return usual
    where = repository.describe()
    found = [file for file in top if file.endswith(_INDEX)] or [
        file for file in top if file.endswith(".safetensors")
    ]
    if len(found) == 1 and not re.search(r"-of-[0-9]+\.safetensors$", found[0]):
        return found[0]
    nested = {file.rpartition("/")[0] for file in repository.files if ".safetensors" in file}
    if found := found or sorted(nested - {""}):
        raise ValueError(
            f"{where} has no model.safetensors or model{_INDEX}; give one of its {listed(found)}"
        )
    others = [file for file in top if file.endswith(OTHER_WEIGHTS)]
    raise ValueError(
        f"{where} has no safetensors weights{f', only {listed(others)}' if others else ''}; build "
        "the model on PyTorch's meta device, and give that to tensorwell.models.weights"
    )


@functools.cache
def _dtype_name(code: str) -> str:
    return str(Tensor((), code).dtype)


def _ties(weights: list[Weight], config: Config) -> Iterator[tuple[str, str]]:
    """Yields each stored name that a loader ties to another, with that other name."""
    by_name = {weight.name: weight for weight in weights}
    tables = {w.name: w for w in weights if w.is_real and w.rank == 2 and _EMBEDDING.search(w.name)}
    # The first of each dtype and shape.
    first = {w.declaration: w for w in reversed(tables.values())}
    shared = {
        w.declaration: w for w in reversed(tables.values()) if w.name.endswith("shared.weight")
    }
    # transformers 4 leaves this setting out of config.json when it is true.
    ties_head = any((config.values("tie_word_embeddings") or config.values("model_type"))[:1])
    for weight in weights:
        if weight.name in tables:
            owners = shared
        elif ties_head and _HEAD.search(weight.name):
            owners = shared or first
        elif ties_head and weight.name.endswith(
            ("lm_head.decoder.bias", "predictions.decoder.bias")
        ):
            twin = by_name.get(weight.name.removesuffix("decoder.bias") + "bias")
            owners = {twin.declaration: twin} if twin else {}
        else:
            continue
        owner = owners.get(weight.declaration, weight)
        if owner is not weight:
            yield weight.name, owner.name
