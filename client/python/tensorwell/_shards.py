"""Work on a range of a dataset's shards, and its results. This is all that a Dask worker runs."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tensorwell import _core

Operation: TypeAlias = Literal["write", "verify", "repair"]


@dataclass(frozen=True)
class BadShard:
    """A shard that is not what the plan says.

    Attributes:
        path: Inside the dataset, such as "images/00042.npy".
        tensor: The name of the tensor that it is part of.
        first_bad_element: In the whole tensor's coordinates. None if only the bytes around the
            data are wrong.
        holds: For a swapped shard, the path of the shard whose data it has.
        detail: One line, for people.
    """

    kind: Literal["missing", "short", "swapped", "corrupt", "unreadable"]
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
        bad_shards: Those that are bad now, in the plan's order.
        repaired_shards: Those that were bad or missing, and that `repair` rewrote.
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
    return DatasetReport(
        sum(report.shard_count for report in reports),
        sum(report.written_count for report in reports),
        sum(report.written_bytes for report in reports),
        tuple(shard for report in reports for shard in report.bad_shards),
        tuple(shard for report in reports for shard in report.repaired_shards),
    )


def share_bytes(plan: _core.Plan, shards: range) -> int:
    return plan.share_bytes((shards.start, shards.step, shards.stop))


def fingerprint(plan: _core.Plan) -> str:
    return hashlib.sha256(plan.to_json().encode()).hexdigest()


def run(
    dataset: _core.Dataset,
    operation: Operation,
    shards: range,
    threads: int,
    on_progress: Callable[[int], object],
) -> DatasetReport:
    method = {"write": dataset.write, "verify": dataset.verify, "repair": dataset.repair}[operation]
    share = (shards.start, shards.step, shards.stop)
    shard_count, written_count, written_bytes, found = method(share, threads, on_progress)
    described = tuple(map(_describe, found))
    bad, repaired = ((), described) if operation == "repair" else (described, ())
    return DatasetReport(shard_count, written_count, written_bytes, bad, repaired)


def run_on_worker(
    folder: str, plan_fingerprint: str, operation: Operation, shards: range, threads: int
) -> DatasetReport:
    remedy = "every worker must see the same folder at that path"
    try:
        dataset = _core.Dataset.open(folder)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"on a Dask worker, {error}; {remedy}") from None
    if fingerprint(dataset.plan) != plan_fingerprint:
        raise ValueError(f"on a Dask worker, {folder!r} holds another plan; {remedy}")
    return run(dataset, operation, shards, threads, lambda _: None)


def _describe(shard: _core.BadShard) -> BadShard:
    element = shard.first_bad_element
    return BadShard(
        kind=shard.kind,
        path=shard.path,
        tensor=shard.tensor,
        first_bad_element=None if element is None else tuple(element),
        holds=shard.holds or None,
        detail=shard.detail.decode(errors="backslashreplace"),
    )
