"""Spreads a dataset's shards over a Dask cluster."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Iterator

import distributed

from tensorwell import _core
from tensorwell._datasets import shards
from tensorwell._datasets.shards import DatasetReport, ShardOptions

# A task is a batch of shards: enough to outweigh its scheduling, yet quick to redo or wait for.
_BATCH_BYTES = 256 << 20
_BATCH_SHARDS = 1024
_TASKS_PER_THREAD = 4
# Submitted at once even to a small cluster, so that an adaptive one sees a reason to grow.
_MIN_PENDING_TASKS = 256


def run(
    client: distributed.Client,
    plan: _core.Plan,
    options: ShardOptions,
    share: range,
    on_progress: Callable[[int], object],
) -> DatasetReport:
    """Does what `shards.run` does. It submits tasks as others finish, so any plan starts at once.

    A task is safe to repeat, so Dask's own rescheduling makes up for a lost worker.
    """
    wanted_tasks = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
    batches = _batches(plan, share, min(_BATCH_SHARDS, max(1, len(share) // wanted_tasks)))
    key = f"tensorwell-{options.operation}-{uuid.uuid4().hex}"
    fingerprint = plan.fingerprint()
    pending: dict[distributed.Future[DatasetReport], range] = {}
    finished = distributed.as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for batch in itertools.islice(batches, count):
            arguments = (options, fingerprint, batch)
            future = client.submit(shards.run_on_worker, *arguments, key=f"{key}-{batch.start}")
            pending[future] = batch
            finished.add(future)

    reports: dict[int, DatasetReport] = {}
    done_bytes = 0
    try:
        submit(max(wanted_tasks, _MIN_PENDING_TASKS))
        for future in finished:
            batch = pending[future]
            reports[batch.start] = future.result()
            del pending[future]
            future.release()
            submit(1)
            done_bytes += shards.share_bytes(plan, batch)
            on_progress(done_bytes)
    finally:
        if pending and client.status == "running":
            client.cancel(list(pending))
    return shards.merge([reports[start] for start in sorted(reports)])


def _batches(plan: _core.Plan, share: range, most_shards: int) -> Iterator[range]:
    while share:
        count = most_shards
        while count > 1 and shards.share_bytes(plan, share[:count]) > _BATCH_BYTES:
            count //= 2
        end = plan.next_cheap_start(share[:count][-1])
        count = len(range(share.start, end, share.step))
        yield share[:count]
        share = share[count:]
