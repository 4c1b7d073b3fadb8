"""Reads a checkpoint's headers, configuration and computed tensors, and none of its weights."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Mapping
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from tensorwell import Tensor
from tensorwell.models._choices import Choice, listed
from tensorwell.models._weights import limits
from tensorwell.models._weights.architecture import (
    WIDE_FLOATS,
    Architecture,
    Config,
    Values,
    Weight,
    exact,
    natural_order,
)
from tensorwell.models._weights.computed import is_attention_mask, is_computed, looks_learned
from tensorwell.models._weights.experts import Experts
from tensorwell.models._weights.headers import Entry, read_header
from tensorwell.models._weights.model_files import QUANTIZATION_FILES, ModelFiles
from tensorwell.models._weights.network import HEAD_NAME
from tensorwell.models._weights.recipes import Overrides, choose
from tensorwell.models._weights.repositories import Repository

_HEADERS_IN_FLIGHT = 8
_LARGEST_MASK_TO_READ = 1 << 20  # A larger one is taken to be causal.

_EMBEDDING = re.compile(
    r"(^|\.)(shared|embed_tokens|wte|word_embeddings|embed_in|tok_embeddings|embeddings)\.weight$"
)


class Checkpoint(ModelFiles):
    """Its entry is its one safetensors file, or its index."""

    def __init__(self, repository: Repository, entry: str) -> None:
        super().__init__(repository, entry)
        self._read_budget = limits.ReadBudget()

    def choices(self, overrides: Overrides) -> list[Choice]:
        settings = self._optional_object("config.json")
        for file in QUANTIZATION_FILES:
            if "quantization_config" not in settings and (found := self._optional_object(file)):
                settings["quantization_config"] = found
        config = Config(settings)
        entries = self._entries()
        if not entries:
            raise ValueError(f"{self.repository.describe(self.entry)} holds no tensors")

        def weight(name: str) -> Weight:
            return self._weight(name, entries[name], config)

        # An override may single out an expert.
        experts = Experts(entries, lambda name: not overrides and not weight(name).read_values)
        weights = {name: weight(name) for name in experts.names_to_plan()}
        limits.check_listed_values(weights.values(), len(entries))
        for name, owner in list(_ties(weights, config)):
            weights[name].tied_to = owner
        planned = choose(Architecture(weights.values(), config), overrides)
        return list(experts.all_choices({choice.name: choice for choice in planned}))

    def is_own_file(self, name: str) -> bool:
        shards = self._weight_map().values() if self.entry.endswith(".json") else ()
        loaded = ("model.safetensors", "model.safetensors.index.json", *shards)
        return name in loaded or super().is_own_file(name)

    def _entries(self) -> dict[str, Entry]:
        file_of = self._weight_map() if self.entry.endswith(".json") else None
        files = [self.entry] if file_of is None else sorted(set(file_of.values()))
        headers = self._headers(files)
        if file_of is None:
            file_of = dict.fromkeys(headers[self.entry], self.entry)
        try:
            return {n: headers[file_of[n]][n] for n in sorted(file_of, key=natural_order)}
        except KeyError as error:
            name = error.args[0]
            where = self.repository.describe(file_of[name])
            raise ValueError(f"{where} lacks {name!r}, which its index puts there") from None

    def _weight(self, name: str, entry: Entry, config: Config) -> Weight:
        code, shape, file, start = entry
        try:
            dtype = _dtype_name(code)
        except ValueError:
            raise ValueError(f"{name!r} has the dtype {code}, which is not understood") from None
        if dtype.endswith("_x2") and shape:  # A header counts values, and a recipe counts pairs.
            shape = (*shape[:-1], shape[-1] // 2)
        weight = Weight(name, dtype, shape)
        if is_computed(weight, config):
            weight.read_values = functools.partial(self._read, weight, file, start)
        return weight

    def _read(self, weight: Weight, file: str, start: int) -> Values | None:
        """Zeros suggest a file that is only a header, except in a mask that may hide nothing."""
        count, is_mask = math.prod(weight.shape), is_attention_mask(weight)
        is_readable = count > 0 and (weight.dtype in WIDE_FLOATS or not weight.is_real)
        if not is_readable or (is_mask and count > _LARGEST_MASK_TO_READ):
            return None
        self._read_budget.spend(weight)
        dtype = np.dtype(weight.dtype)
        data = self.repository.read_range(file, start, count * dtype.itemsize)
        if len(data) != count * dtype.itemsize:
            return None
        values = exact(np.frombuffer(data, dtype).reshape(weight.shape))
        if looks_learned(weight, values):
            weight.read_values = None  # It is an ordinary weight after all.
            return None
        return values if values.any() or (weight.leaf.endswith("mask") and not is_mask) else None

    def _headers(self, files: list[str]) -> dict[str, dict[str, Entry]]:
        headers, count = {}, 0
        # Unlike an executor, a pool lets an error or Ctrl-C through while others wait to retry.
        with ThreadPool(_HEADERS_IN_FLIGHT) as pool:
            found = pool.imap(functools.partial(read_header, self.repository), files)
            for file, header in zip(files, found, strict=True):
                count += len(header)
                limits.check_count(count, self.repository.describe(self.entry))
                limits.check_name(max(header, key=len, default=""))
                for shape, name in {entry[1]: name for name, entry in header.items()}.items():
                    limits.check_shape(name, shape)
                headers[file] = header
        return headers

    def _weight_map(self) -> dict[str, str]:
        index = self.repository.describe(self.entry)
        file_of = self.read_object(self.entry).get("weight_map")
        if not isinstance(file_of, dict) or not all(isinstance(v, str) for v in file_of.values()):
            raise ValueError(f"{index} is not an index: it has no weight_map of names and files")
        limits.check_count(len(file_of), index)
        if absent := sorted(set(file_of.values()) - set(self.repository.files)):
            raise ValueError(f"{index} names files that are not beside it: {listed(absent)}")
        return file_of

    def _optional_object(self, file: str) -> dict[str, Any]:
        return self.read_object(file) if file in self.repository.files else {}


@functools.cache
def _dtype_name(code: str) -> str:
    """A recipe refuses F4, which to NumPy is float32."""
    return "float4_e2m1fn_x2" if code == "F4" else str(Tensor((), code).dtype)


def _ties(by_name: Mapping[str, Weight], config: Config) -> Iterator[tuple[str, str]]:
    """Yields each stored name that a loader ties to another, with that other name."""
    weights = [w for w in by_name.values() if w.is_real and w.leaf in ("weight", "bias")]
    tables = {w.name: w for w in weights if w.rank == 2 and _EMBEDDING.search(w.name)}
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
        elif ties_head and HEAD_NAME.search(weight.name):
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
