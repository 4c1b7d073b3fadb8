"""Writes a plan as Parquet with Ray Data. Each task makes its own rows.

python main.py FOLDER
"""

import sys
from typing import Any

import pyarrow
import ray

import tensorwell as tw

PLAN = tw.Plan({"image": "uint8[25000,32,32,3]", "label": "int64[25000] uniform(0,10)"}, seed=42)
ROWS_PER_TASK = 10_000


def make_rows(batch: dict[str, Any]) -> pyarrow.Table:
    start = int(batch["item"][0])
    return pyarrow.table(PLAN.to_arrow(start, start + ROWS_PER_TASK, threads=1))


if __name__ == "__main__":
    starts = list(range(0, len(PLAN["label"]), ROWS_PER_TASK))
    rows = ray.data.from_items(starts).map_batches(make_rows, batch_size=1)
    rows.write_parquet(sys.argv[1])
