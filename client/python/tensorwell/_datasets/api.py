"""Writes and verifies datasets, in this process or on a Dask cluster."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorwell import _core
from tensorwell._base.extras import importing_extra
from tensorwell._base.progress import progress_bar
from tensorwell._datasets import shards
from tensorwell._datasets.shards import DatasetReport, Operation, ShardOptions
from tensorwell._files.stores import StoreAddress
from tensorwell._plan import Plan, PlanSource, read_plan
from tensorwell._server import AnyServer, as_server
from tensorwell._spec import thread_count

if TYPE_CHECKING:
    import distributed


def write_dataset(
    plan: PlanSource,
    folder: str | os.PathLike[str],
    *,
    client: distributed.Client | None = None,
    worker: str | tuple[int, int] = "0/1",
    repair: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    in_place: bool = False,
    server: AnyServer | None = None,
    shards_in_flight: int | None = None,
) -> DatasetReport:
    """Writes the shards that are not there yet: the same files as `tensorwell dataset write`.

    Args:
        plan: A `Plan`, or anything that `Plan.load` reads.
        folder: A path, or any fsspec URL, such as "s3://bucket/data". One that holds a different
            plan is refused.
        client: Does the work on this Dask cluster, whose workers must all see `folder`.
        worker: Writes only share I of N, given as "I/N" or (I, N). "auto" asks torchrun, mpirun
            or Slurm.
        repair: Also verifies the shards that are there, and rewrites the bad ones.
        threads: The default is one for each CPU; or on a cluster, one for each task.
        progress: Whether to show a bar. By default, a terminal or a notebook shows one.
        storage_options: For the URL's driver: an endpoint, credentials and so on.
        in_place: Writes each file straight to its name, for a mount that cannot rename.
        server: Fetches the values from there, as for `Tensor`.
        shards_in_flight: How many shards a process or a task works on at once. The default is 8.

    Raises:
        ValueError: The plan is wrong, or differs from the folder's.
        OSError: A file could not be written. No partial shard is left, unless `in_place`.
    """
    parsed = read_plan(plan, storage_options)
    address = StoreAddress.of(folder, storage_options, in_place)
    operation: Operation = "repair" if repair else "write"
    options = _checked_options(address, operation, threads, shards_in_flight, server, client)
    share = _share(parsed, worker)
    for warning in [] if isinstance(plan, Plan) else parsed.warnings():
        warnings.warn(warning, stacklevel=2)
    dataset = _core.Dataset.create(parsed, address.connect())
    report = _run(dataset, options, share, client, progress)
    dataset.remove_leftovers()
    if not report.ok:
        warnings.warn(
            f"{len(report.bad_shards)} of the files there are unexpected, such as "
            f"{report.bad_shards[0].path!r}; move them away yourself, as repair deletes nothing "
            "that it did not make",
            stacklevel=2,
        )
    return report


def verify_dataset(
    folder: str | os.PathLike[str],
    *,
    client: distributed.Client | None = None,
    worker: str | tuple[int, int] = "0/1",
    threads: int | None = None,
    progress: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    server: AnyServer | None = None,
    shards_in_flight: int | None = None,
) -> DatasetReport:
    """Regenerates every shard and compares. Bad shards raise nothing: the report lists them.

    The keywords are those of `write_dataset`.
    """
    address = StoreAddress.of(folder, storage_options)
    options = _checked_options(address, "verify", threads, shards_in_flight, server, client)
    dataset = _core.Dataset.open(address.connect())
    return _run(dataset, options, _share(dataset.plan, worker), client, progress)


def _checked_options(
    address: StoreAddress,
    operation: Operation,
    threads: int | None,
    shards_in_flight: int | None,
    server: AnyServer | None,
    client: object,
) -> ShardOptions:
    if client is not None and not hasattr(client, "nthreads"):
        raise ValueError(
            f"client is {client!r}; give a distributed.Client, as in Client(address_or_cluster)"
        )
    in_flight, most = shards_in_flight or 0, _core.MAX_SHARDS_IN_FLIGHT
    if not isinstance(in_flight, numbers.Integral) or not 0 <= in_flight <= most:
        raise ValueError(f"shards_in_flight is {shards_in_flight!r}; give 1 to {most}, or None")
    thread_limit = thread_count(threads) or (0 if client is None else 1)
    return ShardOptions(address, operation, thread_limit, int(in_flight), as_server(server))


def _share(plan: _core.Plan, worker: str | tuple[int, int]) -> range:
    text = "/".join(map(str, worker)) if isinstance(worker, tuple | list) else str(worker)
    index, count = _core.parse_worker(text)
    return range(index, plan.shard_count, count)


def _run(
    dataset: _core.Dataset,
    options: ShardOptions,
    share: range,
    client: distributed.Client | None,
    progress: bool | None,
) -> DatasetReport:
    total = shards.share_bytes(dataset.plan, share)
    with progress_bar(options.operation, total, progress) as update:
        if client is None:
            return shards.run(dataset, options, share, update)
        with importing_extra("dask"):
            from tensorwell._datasets import cluster
        return cluster.run(client, dataset.plan, options, share, update)
