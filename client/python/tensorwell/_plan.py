"""Named tensors, as one recipe."""

from __future__ import annotations

import json
import operator
import os
import posixpath
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._base.progress import progress_bar
from tensorwell._files import npz
from tensorwell._files.output import absolute, output_file
from tensorwell._files.stores import StoreAddress
from tensorwell._server import AnyServer, as_server
from tensorwell._sources import batches
from tensorwell._sources.fetcher import fetching_from
from tensorwell._sources.source import TensorSource
from tensorwell._spec import Integer, check_seed, scalar_text, thread_count
from tensorwell._tensor import Tensor

if TYPE_CHECKING:
    import torch

PlanSource: TypeAlias = "Plan | Mapping[str, Any] | str | os.PathLike[str]"

_Module = TypeVar("_Module", bound="torch.nn.Module | Mapping[str, Any]")


class _DefaultSeed(int):
    """Tells a seed that was left out from one that is given as 0."""


_DEFAULT_SEED = _DefaultSeed(0)


class Plan(Mapping[str, Tensor]):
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
        format_version: The dataset format's version. The default is the lowest that fits the plan.
        dims: Named sizes, each an integer or an expression of the others, such as "cdiv(T,PAGE)".

    Raises:
        ValueError: The message names the tensor, the value and the remedy.
    """

    __slots__ = ("_plan", "_tensors")

    def __init__(
        self,
        tensors: Mapping[str, str | Tensor],
        seed: Integer = _DEFAULT_SEED,
        format: str | None = None,
        shard_bytes: Integer | None = None,
        *,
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
        settings = {"format": format, "shard_bytes": shard_bytes, "format_version": format_version}
        self._set_up(_create(tensors, {"seed": seed, "dims": dims, **settings}), tensors)
        checked._warn()

    @classmethod
    def load(cls, source: PlanSource, *, storage_options: Mapping[str, Any] | None = None) -> Plan:
        """Reads JSON text, the mapping that it stands for, a file of it, or a dataset's folder.

        The file or folder may be at a URL, as for `write_dataset`.
        """
        if isinstance(source, Plan):
            return source
        plan = cls.__new__(cls)
        plan._set_up(read_plan(source, storage_options), {})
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
    def _without_warnings(
        cls, tensors: Mapping[str, str | Tensor], seed: int, dims: Mapping[str, Integer]
    ) -> Plan:
        plan = cls.__new__(cls)
        plan._set_up(_create(tensors, {"seed": seed, "dims": dims}), tensors)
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

    def _set_up(self, plan: _core.Plan, given: Mapping[str, object]) -> None:
        self._plan = plan
        self._tensors = {}
        for name, generator in plan.generators():
            if not isinstance(tensor := given.get(name), Tensor):
                tensor = Tensor._of(TensorSource(generator))
            self._tensors[name] = tensor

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
    def shard_bytes(self) -> int:
        return self._plan.shard_bytes

    @property
    def format_version(self) -> int | None:
        """None unless one was given. A dataset's stored plan always gives one."""
        return self._plan.format_version

    @property
    def nbytes(self) -> int:
        """The memory that all the tensors would take."""
        return self._plan.byte_size

    def to_json(self) -> str:
        """Text to edit, which `load`, the command and C++ read. It needs no other file."""
        return self._plan.to_typed_json()

    def read(
        self, *, threads: int | None = None, server: AnyServer | None = None
    ) -> dict[str, NDArray[Any]]:
        """Every tensor, as a new NumPy array. The keywords are those of `Tensor`."""
        _core.check_memory(self.nbytes)
        thread_count(threads)
        sources = self._sources(threads if server is None else None, None)
        arrays = batches.read(list(sources.values()), as_server(server), list(sources))
        return dict(zip(self, arrays, strict=True))

    def to_torch(
        self,
        *,
        device: torch.device | str | int | None = None,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> dict[str, torch.Tensor]:
        """Every tensor, as a new PyTorch tensor."""
        from tensorwell._interop import state_dict

        return state_dict.read(self._sources(threads, server), device)

    def fill(
        self,
        module: _Module,
        *,
        strict: bool = True,
        threads: int | None = None,
        server: AnyServer | None = None,
    ) -> _Module:
        """Writes the tensors into a PyTorch module, or a `state_dict`, in place, and returns it.

        For a DTensor, only this rank's shard is made. Floats are converted to the module's dtype.
        The plan needs only one name of a tied weight. A plan that does not fit changes nothing.

        Args:
            strict: Refuse a name that only one side has.
        """
        from tensorwell._interop import state_dict

        state_dict.fill(self._sources(threads, server), module, strict)
        return module

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        in_place: bool = False,
        threads: int | None = None,
        server: AnyServer | None = None,
        progress: bool | None = None,
    ) -> None:
        """Streams every tensor into a .safetensors or .npz file, or writes the plan as .json.

        A .safetensors file has the recipes too. The keywords are those of `write_dataset`.
        """
        local = absolute(path)
        suffix = Path(local).suffix.lower()
        if suffix == ".json":
            with output_file(local, in_place=in_place) as file:
                file.write(self.to_json().encode())
            return
        if suffix not in (".safetensors", ".npz"):
            raise ValueError(
                f"path is {os.fsdecode(path)!r}; end it with .safetensors, .npz or .json, or make "
                "a folder with write_dataset"
            )
        with progress_bar("save", self.nbytes, progress) as update:
            if suffix == ".npz":
                npz.save(self._sources(threads, server), local, in_place, update)
                return
            with fetching_from(as_server(server)) as fetcher:
                self._plan.save(local, in_place, thread_count(threads), fetcher, update)

    def _sources(self, threads: int | None, server: AnyServer | None) -> dict[str, TensorSource]:
        """If either argument is given, the pair replaces each tensor's own threads and server."""
        if threads is None and server is None:
            return {name: tensor._source for name, tensor in self._tensors.items()}
        shared = as_server(server)
        return {
            name: TensorSource(tensor._source.generator, threads, shared)
            for name, tensor in self._tensors.items()
        }

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __eq__(self, other: object) -> bool:
        """Whether they make the same tensors and the same dataset, in whatever order."""
        if not isinstance(other, Plan):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> object:
        return self.seed, self.format or "npy", self.shard_bytes, frozenset(self.items())

    def __repr__(self) -> str:
        names = ", ".join([*map(repr, list(self)[:3]), *["..."] * (len(self) > 3)])
        settings = f"seed={self.seed}" + (f", dims={dict(self.dims)}" if self.dims else "")
        return f"<tensorwell.Plan of {len(self)} ({names}), {self.nbytes} bytes, {settings}>"

    def __getstate__(self) -> dict[str, Any]:
        keys = ("seed", "format", "shard_bytes", "format_version")
        settings = {key: getattr(self, key) for key in keys}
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
    folder, name = posixpath.split(address.location)
    if name.lower().endswith(".json"):
        return _core.Plan.load_from(StoreAddress.of(folder, storage_options).connect(), name)
    return _core.Dataset.open(StoreAddress.of(source, storage_options).connect()).plan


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
