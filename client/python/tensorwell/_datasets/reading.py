"""Reads what the workers wrote."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from tensorwell import _core
from tensorwell._datasets.shards import reopen
from tensorwell._files.stores import StoreAddress
from tensorwell._lazy_tensor import LazyTensor
from tensorwell._plan import Plan
from tensorwell._sources.source import TensorSource
from tensorwell._tensor_mapping import TensorMapping


def open_dataset(
    folder_or_url: str | os.PathLike[str],
    storage_options: Mapping[str, Any] | None = None,
    *,
    threads: int | None = None,
) -> Dataset:
    """Opens a dataset of any format for reading. It takes one listing, and reads no shard.

    The arguments are those of `write_dataset`.

    Raises:
        OSError: A shard is missing or has the wrong size. The message names the first few.
    """
    address = StoreAddress.of(folder_or_url, storage_options)
    store = address.connect()
    opened = _core.Dataset.open(store)
    opened.check_whole()
    shards = _Shards(address, opened.plan.fingerprint(), opened)
    tensors = {
        name: StoredTensor._of(TensorSource(generator, threads, None, _TensorShards(shards, name)))
        for name, generator in opened.plan.generators()
    }
    return Dataset(shards, tensors, store.describe())


def dataset_status(
    folder_or_url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> DatasetStatus:
    """Says from one listing how much of a dataset is there. `verify_dataset` checks the values."""
    store = StoreAddress.of(folder_or_url, storage_options).connect()
    return DatasetStatus(*_core.Dataset.open(store).status())


@dataclasses.dataclass(frozen=True)
class DatasetStatus:
    """What a listing shows of a dataset. It is true if `ok` is.

    Attributes:
        shard_count: With `total_bytes`, what the plan calls for. Sizes leave out headers.
        whole_count: With `whole_bytes`, the shards that are there and have the right size.
        missing: The paths, inside the dataset, of the first 100,000 files that are not there.
            `short` and `long` have those of the wrong size. All three cover a checkpoint's index.
    """

    shard_count: int
    whole_count: int
    total_bytes: int
    whole_bytes: int
    missing_count: int
    missing: tuple[str, ...] = dataclasses.field(repr=False)
    short_count: int
    short: tuple[str, ...] = dataclasses.field(repr=False)
    long_count: int
    long: tuple[str, ...] = dataclasses.field(repr=False)

    @property
    def ok(self) -> bool:
        return not (self.missing_count or self.short_count or self.long_count)

    def __bool__(self) -> bool:
        return self.ok


class StoredTensor(LazyTensor):
    """A tensor of a dataset. It is read as a `Tensor` is, but from its files.

    A read raises `OSError`, with the shard's name, if one has gone missing or short. Two are
    equal if they read the same files.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StoredTensor):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> object:
        return self._source.stored and self._source.stored.identity()

    def __repr__(self) -> str:
        return f"<tensorwell.StoredTensor {self._source.generator.recipe(elide_above=8)}>"


class Dataset(TensorMapping[StoredTensor]):
    """The tensors that `open_dataset` finds, sorted by name. It is read as a `Plan` is.

    It keeps no file open. A pickle holds the dataset's address, with its `storage_options`.
    """

    __slots__ = ("_place", "_shards")

    def __init__(self, shards: _Shards, tensors: dict[str, StoredTensor], place: str) -> None:
        self._shards, self._tensors, self._place = shards, tensors, place

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._tensors.values())

    @property
    def plan(self) -> Plan:
        """The stored plan, whose tensors generate the values instead."""
        return Plan._of(self._shards.opened.plan)

    def __hash__(self) -> int:
        return hash(self._shards.fingerprint)

    def __repr__(self) -> str:
        return f"<tensorwell.Dataset {self._summary()}, in {self._place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._shards, self._tensors, self._place)


class _Shards:
    """An open dataset. After unpickling, the first read opens it again, with no listing.

    Pickles record this class's module and name, and those of the next.
    """

    def __init__(
        self, address: StoreAddress, fingerprint: str, opened: _core.Dataset | None = None
    ) -> None:
        self.address, self.fingerprint = address, fingerprint
        self._opened = opened

    @property
    def opened(self) -> _core.Dataset:
        if self._opened is None:
            self._opened = reopen(self.address, self.fingerprint)
        return self._opened

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shards, (self.address, self.fingerprint)


@dataclasses.dataclass(frozen=True)
class _TensorShards:
    shards: _Shards
    name: str

    def open(self, window: _core.Reader) -> _core.Reader:
        return self.shards.opened.open_tensor(self.name, window)

    def identity(self) -> object:
        address = self.shards.address
        return address.location, repr(address.storage_options), self.shards.fingerprint, self.name
