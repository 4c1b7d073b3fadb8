"""Writes and verifies datasets, in this process or on a Dask cluster."""

from __future__ import annotations

import json
import operator
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorwell import _core, _shards
from tensorwell._extras import importing_extra
from tensorwell._shards import DatasetReport, Operation
from tensorwell._spec import thread_count

if TYPE_CHECKING:
    import distributed


def write_dataset(
    plan: Mapping[str, Any] | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    client: distributed.Client | None = None,
    worker: str | tuple[int, int] = "0/1",
    repair: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> DatasetReport:
    """Writes the shards that are not there yet: the same files as `tensorwell dataset write`.

    Args:
        plan: A mapping, JSON text, or the path of a plan file.
        folder: Made if need be. One that holds a different plan is refused.
        client: Does the work on this Dask cluster, whose workers must all see `folder`.
        worker: Writes only share I of N, given as "I/N" or (I, N).
        repair: Also verifies the shards that are there, and rewrites the bad ones.
        threads: The default is one for each CPU; or on a cluster, one for each task.
        progress: Whether to show a bar. The default is to, on a terminal or in a notebook.

    Raises:
        ValueError: The plan is wrong, or differs from the folder's.
        OSError: A file could not be written. No partial shard is left.
    """
    parsed = _read_plan(plan)
    shards, thread_limit, path = _share(parsed, worker), thread_count(threads), _absolute(folder)
    _check_client(client)
    if re.match(r"[a-z][a-z0-9+]+://", os.fsdecode(folder)):
        warnings.warn(
            f"folder {folder!r} looks like a URL, but is taken as the local folder {path!r}; "
            "mount the storage and give its path, or copy the files afterwards",
            stacklevel=2,
        )
    for warning in parsed.warnings():
        warnings.warn(warning, stacklevel=2)
    dataset = _core.Dataset.create(parsed, path)
    operation: Operation = "repair" if repair else "write"
    report = _run(dataset, path, operation, shards, client, thread_limit, progress)
    dataset.remove_leftovers()
    if not report.ok:
        warnings.warn(
            f"{len(report.bad_shards)} of the shards already there are bad, such as "
            f"{report.bad_shards[0]}; pass repair=True to rewrite them",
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
) -> DatasetReport:
    """Regenerates every shard and compares. Bad shards raise nothing: the report lists them.

    The keywords are those of `write_dataset`.
    """
    _check_client(client)
    path = _absolute(folder)
    dataset = _core.Dataset.open(path)
    shards = _share(dataset.plan, worker)
    return _run(dataset, path, "verify", shards, client, thread_count(threads), progress)


def _check_client(client: object) -> None:
    if client is not None and not hasattr(client, "nthreads"):
        raise ValueError(
            f"client is {client!r}; give a distributed.Client, as in Client(address_or_cluster)"
        )


def _read_plan(plan: Mapping[str, Any] | str | os.PathLike[str]) -> _core.Plan:
    if isinstance(plan, Mapping):
        return _core.Plan.parse(json.dumps(plan, default=_to_json))
    if isinstance(plan, str) and "{" in plan and not os.path.exists(plan):
        return _core.Plan.parse(plan)
    return _core.Plan.load(_absolute(plan))


def _to_json(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    try:
        return operator.index(value)
    except TypeError:
        raise ValueError(
            f"plan holds {value!r}; give each tensor as a recipe, in text, such as `tensor.recipe`"
        ) from None


def _absolute(path: str | os.PathLike[str]) -> str:
    """A path that means the same on a worker with another working directory."""
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise ValueError(f"path is {text!r}; give the name of a file or folder")
    return str(Path(text).expanduser().absolute())


def _share(plan: _core.Plan, worker: str | tuple[int, int]) -> range:
    text = "/".join(map(str, worker)) if isinstance(worker, tuple | list) else str(worker)
    index, count = _core.parse_worker(text)
    return range(index, plan.shard_count, count)


def _run(
    dataset: _core.Dataset,
    folder: str,
    operation: Operation,
    shards: range,
    client: distributed.Client | None,
    threads: int,
    progress: bool | None,
) -> DatasetReport:
    with _progress_bar(operation, _shards.share_bytes(dataset.plan, shards), progress) as update:
        if client is None:
            return _shards.run(dataset, operation, shards, threads, update)
        with importing_extra("dask"):
            from tensorwell import _cluster
        return _cluster.run(client, dataset.plan, folder, operation, shards, threads, update)


@contextmanager
def _progress_bar(label: str, total: int, show: bool | None) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the bytes done so far."""
    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not show:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, unit="B", unit_scale=True, unit_divisor=1024) as bar:
        yield lambda done: bar.update(done - bar.n)
