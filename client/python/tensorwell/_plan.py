"""Named tensors, as one recipe."""

from __future__ import annotations

import json
import operator
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from tensorwell import _core
from tensorwell._base.progress import progress_bar
from tensorwell._files import npz
from tensorwell._files.stores import StoreAddress
from tensorwell._server import AnyServer, as_server
from tensorwell._sources.fetcher import fetching_from
from tensorwell._sources.source import TensorSource
from tensorwell._spec import Integer, check_seed, scalar_text, thread_count
from tensorwell._tensor import Tensor
from tensorwell._tensor_mapping import TensorMapping

PlanSource: TypeAlias = "Plan | Mapping[str, Any] | str | os.PathLike[str]"


class _DefaultSeed(int):
    """Tells a seed that was left out from one that is given as 0."""


_DEFAULT_SEED = _DefaultSeed(0)
_SETTINGS = ("seed", "format", "shard_bytes", "rows_per_shard", "format_version")


class _Tensors(Mapping[str, Tensor]):
    """Makes each Tensor when it is first asked for, since most of a large plan's never are."""

    def __init__(self, entries: dict[str, Tensor | _core.Generator]) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Tensor:
        if not isinstance(entry := self._entries[name], Tensor):
            entry = self._entries[name] = Tensor._of(TensorSource(entry))
        return entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class Plan(TensorMapping[Tensor]):
    """An immutable mapping of names to tensors, in the order given. It holds only their specs.

    >>> plan = Plan({"ids": "int64[8,512] uniform(0,32000)", "w": "bf16[64,64] normal"}, seed=42)
    >>> plan.save("all.safetensors")
    >>> Plan({"lens": "int32[B] partition(64)", "cu": "int32[B+1] offsets($lens)"}, dims={"B": 8})

    Args:
        tensors: A recipe takes the plan's seed, and its stream from its name, unless it sets them.
            It may use the dims, and `$name` for any other entry. A `Tensor` is kept exactly. If
            this is a `Plan`, `seed` and `dims` change it as they do in `replace`.
        seed: From 0 to 2**64 - 1.
        format: How a dataset stores the tensors: "npy" (the default), "safetensors" or
            "checkpoint". The first two make a folder of each name; the last allows any name.
        shard_bytes: The most data in a shard, such as "1GiB". The default is 256 MiB.
        rows_per_shard: In place of `shard_bytes`, cuts every tensor at the same rows.
        format_version: The dataset format's version. The default is the lowest that fits the plan.
        dims: Named sizes, each an integer or an expression of the others, such as "cdiv(T,PAGE)".

    Raises:
        ValueError: The message names the tensor, the value and the remedy.
    """

    __slots__ = ("_plan",)

    def __init__(
        self,
        tensors: Mapping[str, str | Tensor],
        seed: Integer = _DEFAULT_SEED,
        format: str | None = None,
        shard_bytes: Integer | None = None,
        *,
        rows_per_shard: Integer | None = None,
        format_version: Integer | None = None,
        dims: Mapping[str, Integer] | None = None,
    ) -> None:
        check_seed(seed)
        checked = self
        if isinstance(tensors, Plan):
            changed = tensors._replaced(seed, dims)
            if seed is not _DEFAULT_SEED:
                checked = changed  # It has the new seed's warnings.
            tensors, dims = changed._definition()
        values = seed, format, shard_bytes, rows_per_shard, format_version
        settings = dict(zip(_SETTINGS, values, strict=True), dims=dims)
        self._set_up(_create(tensors, settings), tensors)
        checked._warn()

    @classmethod
    def load(cls, source: PlanSource, *, storage_options: Mapping[str, Any] | None = None) -> Plan:
        """Reads JSON text, the mapping that it stands for, a file of it, or a dataset's folder.

        The file or folder may be at a URL, as for `write_dataset`.
        """
        if isinstance(source, Plan):
            return source
        plan = cls._of(read_plan(source, storage_options))
        plan._warn()
        return plan

    def replace(
        self, *, seed: Integer = _DEFAULT_SEED, dims: Mapping[str, Integer] | None = None
    ) -> Plan:
        """This plan with another seed, other values for some of its dims, or both.

        Every tensor that had the old seed takes the new one, and whatever uses a changed dim
        follows it. The other settings are kept.
        """
        check_seed(seed)
        plan = self._replaced(seed, dims)
        plan._warn()
        return plan

    @classmethod
    def _of(cls, resolved: _core.Plan) -> Plan:
        plan = cls.__new__(cls)
        plan._set_up(resolved, {})
        return plan

    @classmethod
    def _without_warnings(
        cls,
        tensors: Mapping[str, str | Tensor],
        seed: Integer,
        dims: Mapping[str, Integer] | None = None,
        format: str | None = None,
    ) -> Plan:
        check_seed(seed)
        plan = cls.__new__(cls)
        plan._set_up(_create(tensors, {"seed": seed, "dims": dims, "format": format}), tensors)
        return plan

    def _replaced(self, seed: Integer, dims: object) -> Plan:
        if seed is _DEFAULT_SEED and dims is None:
            return self
        plan = type(self).__new__(type(self))
        plan._plan = self._plan.with_dims(_dim_texts(dims))
        if seed is not _DEFAULT_SEED:
            plan._plan = plan._plan.with_seed(scalar_text(seed))
        plan._tensors = {
            name: self[name]._with_generator(generator)
            for name, generator in plan._plan.generators()
        }
        return plan

    def _definition(self) -> tuple[dict[str, str | Tensor], dict[str, str]]:
        """Tensors and dims that make this plan again, with its uses of dims and `$name`."""
        dims = {name: expression for name, expression, _ in self._plan.dims()}
        return {**self._tensors, **dict(self._plan.typed_recipes())}, dims

    def _set_up(self, plan: _core.Plan, given: Mapping[str, str | Tensor]) -> None:
        self._plan = plan
        entries: dict[str, Tensor | _core.Generator] = dict(plan.generators())
        for name, tensor in given.items():
            if not isinstance(tensor, str):
                entries[name] = tensor
        self._tensors = _Tensors(entries)

    def _warn(self) -> None:
        for warning in self._plan.warnings():
            warnings.warn(warning, stacklevel=3)

    @property
    def seed(self) -> int:
        return self._plan.seed

    @property
    def dims(self) -> Mapping[str, int]:
        """The value of each dim, in the order given. A dataset's stored plan has none."""
        return MappingProxyType({name: value for name, _, value in self._plan.dims()})

    @property
    def format(self) -> str | None:
        """None unless one was given."""
        return self._plan.format

    @property
    def shard_bytes(self) -> int | None:
        """None if the plan has `rows_per_shard`."""
        return self._plan.shard_bytes or None

    @property
    def rows_per_shard(self) -> int | None:
        """None unless one was given."""
        return self._plan.rows_per_shard

    @property
    def format_version(self) -> int | None:
        """None unless one was given. A dataset's stored plan always gives one."""
        return self._plan.format_version

    @property
    def nbytes(self) -> int:
        return self._plan.byte_size

    def to_json(self) -> str:
        """Text to edit, which `load`, the command and C++ read. It needs no other file."""
        return self._plan.to_typed_json()

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        in_place: bool = False,
        threads: int | None = None,
        server: AnyServer | None = None,
        progress: bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Streams every tensor into a .safetensors or .npz file, or writes the plan as .json.

        A .safetensors file has the recipes too. `path` may be a URL. The keywords are those of
        `write_dataset`.
        """
        address = StoreAddress.of(path, storage_options, in_place)
        suffix = Path(address.location).suffix.lower()
        if suffix == ".json":
            text = self.to_json().encode()
            with address.open_to_write(len(text)) as file:
                file.write(text)
            return
        if suffix not in (".safetensors", ".npz"):
            raise ValueError(
                f"path ends with {Path(address.location).name!r}; end it with .safetensors, .npz "
                "or .json, or make a folder with write_dataset"
            )
        with progress_bar("save", self.nbytes, progress) as update:
            if suffix == ".npz":
                npz.save(self._sources(threads, server), address, update)
                return
            with fetching_from(as_server(server)) as fetcher:
                work = thread_count(threads), fetcher, update
                if address.is_url:
                    folder, name = address.split()
                    self._plan.save_in(folder.connect(), name, *work)
                else:
                    self._plan.save(address.location, in_place, *work)

    def __eq__(self, other: object) -> bool:
        """Whether they make the same tensors and the same dataset, in whatever order."""
        if not isinstance(other, Plan):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> object:
        layout = self.format or "npy", self.shard_bytes, self.rows_per_shard
        return self.seed, layout, frozenset(self.items())

    def __repr__(self) -> str:
        settings = f"seed={self.seed}" + (f", dims={dict(self.dims)}" if self.dims else "")
        return f"<tensorwell.Plan {self._summary()}, {settings}>"

    def __getstate__(self) -> dict[str, Any]:
        settings = {key: getattr(self, key) for key in _SETTINGS}
        tensors, dims = self._definition()
        return {"tensors": tensors, "settings": settings | {"dims": dims or None}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(_create(state["tensors"], state["settings"]), state["tensors"])


def read_plan(source: PlanSource, storage_options: Mapping[str, Any] | None) -> _core.Plan:
    """`storage_options` is used only for a URL."""
    if isinstance(source, Plan):
        return source._plan
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if not isinstance(source, str | bytes | os.PathLike):
        kind = type(source).__name__
        raise ValueError(f"plan is of type {kind}; give a Plan, a mapping, JSON text or a path")
    if isinstance(source, str) and "{" in source and not os.path.exists(source):
        return _core.Plan.parse(source)
    address = StoreAddress.of(source)
    if not address.is_url:
        return _core.Plan.load(address.location)
    address = StoreAddress.of(source, storage_options)
    folder, name = address.split()
    if name.lower().endswith(".json"):
        return _core.Plan.load_from(folder.connect(), name)
    return _core.Dataset.open(address.connect()).plan


def _from_mapping(source: Mapping[str, Any]) -> _core.Plan:
    tensors = source.get("tensors")
    settings = {key: source[key] for key in source if key != "tensors"}
    if isinstance(tensors, Plan):
        seed = _DEFAULT_SEED if source.get("seed") is None else source["seed"]
        tensors, settings["dims"] = tensors._replaced(seed, source.get("dims"))._definition()
        return _create(tensors, settings)
    if isinstance(tensors, Mapping) and any(isinstance(t, Tensor) for t in tensors.values()):
        return _create(tensors, settings)
    return _core.Plan.parse(json.dumps(source, default=_to_json))


def _to_json(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    try:
        return operator.index(value)
    except TypeError:
        raise ValueError(
            f'plan holds {value!r}; give recipes or Tensors under "tensors", or a Plan'
        ) from None


def _dim_texts(dims: object) -> list[tuple[str, str]]:
    if dims is None:
        return []
    if not isinstance(dims, Mapping):
        raise ValueError(
            f'dims is of type {type(dims).__name__}; give a mapping, as in {{"B": 8, "T": "2*B"}}'
        )
    texts = []
    for name, value in dims.items():
        if not isinstance(name, str):
            raise ValueError(f"a dim's name is {name!r}; give a str")
        is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
        text = scalar_text(value)
        if not isinstance(value, str) and not (is_whole and text.lstrip("-").isdecimal()):
            raise ValueError(
                f"dim {name!r} is {value!r}; give an integer, or an expression as a str"
            )
        (name + text).encode()  # As for a tensor's name.
        texts.append((name, text))
    return texts


def _create(tensors: Mapping[str, object], settings: Mapping[str, object]) -> _core.Plan:
    if not isinstance(tensors, Mapping):
        raise ValueError(
            f"tensors is of type {type(tensors).__name__}; give a mapping of names to recipes or "
            "Tensors. Plan.load reads text and files"
        )
    entries: list[tuple[str, str | _core.Generator]] = []
    for name, tensor in tensors.items():
        if not isinstance(name, str):
            raise ValueError(f"a tensor's name is {name!r}; give a str")
        if not isinstance(tensor, str | Tensor):
            advice = "; Plan.load takes a whole plan" if "tensors" in tensors else ""
            raise ValueError(
                f"tensor {name!r} is of type {type(tensor).__name__}; give a recipe or a "
                f"tensorwell.Tensor{advice}"
            )
        for text in (name, tensor if isinstance(tensor, str) else ""):
            text.encode()  # For a lone surrogate, this gives a clearer error than the binding.
        entries.append((name, str(tensor) if isinstance(tensor, str) else tensor._source.generator))
    given = {key: value for key, value in settings.items() if value is not None}
    dims = _dim_texts(given.pop("dims", None))
    return _core.Plan.create(entries, {key: scalar_text(given[key]) for key in given}, dims)
