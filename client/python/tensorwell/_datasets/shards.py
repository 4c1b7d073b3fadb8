"""Work on a range of a dataset's shards, and its results. This is all that a Dask worker runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tensorwell import _core
from tensorwell._files.stores import StoreAddress
from tensorwell._server import Server
from tensorwell._sources.fetcher import fetching_from

Operation: TypeAlias = Literal["write", "verify", "repair"]


@dataclass(frozen=True)
class ShardOptions:
    """What to do with each shard, and how. A count of 0 asks for the core's default."""

    address: StoreAddress
    operation: Operation
    threads: int
    shards_in_flight: int
    server: Server | None


@dataclass(frozen=True)
class BadShard:
    """A file that is not what the plan says.

    Attributes:
        path: Inside the dataset, such as "images/00042.npy".
        tensor: The name of the tensor that it is part of. Empty if there is none.
        first_bad_element: In the whole tensor's coordinates. None if only the bytes around the
            data are wrong.
        holds: For a swapped shard, the path of the shard whose data it has.
        detail: One line, for people.
    """

    kind: Literal["missing", "short", "swapped", "corrupt", "unreadable", "unexpected"]
    path: str
    tensor: str
    first_bad_element: tuple[int, ...] | None
    holds: str | None
    detail: str

    def __str__(self) -> str:
        return f"{self.path}: {self.kind}: {self.detail}"


@dataclass(frozen=True)
class DatasetReport:
    """What writing or verifying did. It is true if `ok` is.

    Attributes:
        shard_count: The shards that were dealt with.
        written_count: Those of them that were written, rather than found.
        written_bytes: Their size, without headers.
        bad_shards: Those that are bad now, in the plan's order, and then any unexpected files.
        repaired_shards: Those that were bad or missing, and that were rewritten. Without
            `repair`, that is only those of the wrong size, unless the write is in place.
    """

    shard_count: int
    written_count: int
    written_bytes: int
    bad_shards: tuple[BadShard, ...]
    repaired_shards: tuple[BadShard, ...]

    @property
    def ok(self) -> bool:
        return not self.bad_shards

    def __bool__(self) -> bool:
        return self.ok


def merge(reports: Sequence[DatasetReport]) -> DatasetReport:
    bad = (shard for report in reports for shard in report.bad_shards)
    return DatasetReport(
        sum(report.shard_count for report in reports),
        sum(report.written_count for report in reports),
        sum(report.written_bytes for report in reports),
        tuple(sorted(bad, key=lambda shard: shard.kind == "unexpected")),
        tuple(shard for report in reports for shard in report.repaired_shards),
    )


def share_bytes(plan: _core.Plan, shards: range) -> int:
    return plan.share_bytes((shards.start, shards.step, shards.stop))


def run(
    dataset: _core.Dataset,
    options: ShardOptions,
    shards: range,
    on_progress: Callable[[int], object],
) -> DatasetReport:
    methods = {"write": dataset.write, "verify": dataset.verify, "repair": dataset.repair}
    share = (shards.start, shards.step, shards.stop)
    with fetching_from(options.server) as fetcher:
        shard_count, written_count, written_bytes, found = methods[options.operation](
            share, options.threads, options.shards_in_flight, fetcher, on_progress
        )
    bad: list[BadShard] = []
    repaired: list[BadShard] = []
    for shard in map(_describe, found):
        stays_bad = options.operation == "verify" or shard.kind == "unexpected"
        (bad if stays_bad else repaired).append(shard)
    return DatasetReport(shard_count, written_count, written_bytes, tuple(bad), tuple(repaired))


def reopen(address: StoreAddress, plan_fingerprint: str) -> _core.Dataset:
    """Opens, on a worker, a dataset that another process has opened."""
    remedy = "every worker must see the same folder at that path"
    try:
        dataset = _core.Dataset.open(address.connect())
    except FileNotFoundError as error:
        raise FileNotFoundError(f"on a worker, {error}; {remedy}") from None
    if dataset.plan.fingerprint() != plan_fingerprint:
        raise ValueError(f"on a worker, the folder holds another plan; {remedy}")
    return dataset


def run_on_worker(options: ShardOptions, plan_fingerprint: str, shards: range) -> DatasetReport:
    return run(reopen(options.address, plan_fingerprint), options, shards, lambda _: None)


def _describe(shard: _core.BadShard) -> BadShard:
    element = shard.first_bad_element
    return BadShard(
        kind=shard.kind,
        path=os.fsdecode(shard.path),
        tensor=shard.tensor,
        first_bad_element=None if element is None else tuple(element),
        holds=shard.holds or None,
        detail=shard.detail.decode(errors="backslashreplace"),
    )
