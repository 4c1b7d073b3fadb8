"""`tensorwell dataset status`."""

import json
import os

PLAN = json.dumps({"rows_per_shard": 4, "tensors": {"x": "uint8[10,3]", 'y"é': "int64[10]"}})


def test_it_follows_a_job_from_its_start_to_its_end(cli):
    assert "is not a dataset" in cli.error("dataset", "status", "data", status=1)
    report = json.loads(cli("dataset", "status", "data", "--json", status=1).stdout)
    assert not report["ok"] and "is not a dataset" in report["error"]

    cli("dataset", "write", "-", "data", "--worker", "0/2", input=PLAN)
    os.truncate(cli.folder / "data" / "x" / "00002.npy", 3)
    assert cli("dataset", "status", "data", status=1).stdout.splitlines() == [
        "x/00001.npy: missing",
        'y"é/00000.npy: missing',
        'y"é/00002.npy: missing',
        "x/00002.npy: short",
        "whole: 2 of 6 shards, 44 B of 110 B (44 of 110 bytes); 3 missing; 1 short",
    ]
    assert json.loads(cli("dataset", "status", "data", "--json", status=1).stdout) == {
        "ok": False,
        "shard_count": 6,
        "whole_count": 2,
        "total_bytes": 110,
        "whole_bytes": 44,
        "missing_count": 3,
        "missing": ["x/00001.npy", 'y"é/00000.npy', 'y"é/00002.npy'],
        "short_count": 1,
        "short": ["x/00002.npy"],
        "long_count": 0,
        "long": [],
    }

    cli("dataset", "write", "data", "data")
    assert cli("dataset", "status", "data").stdout.startswith("whole: 6 of 6 shards")
    assert json.loads(cli("dataset", "status", "data", "--json").stdout)["ok"]


def test_it_reads_no_shard(cli):
    cli("dataset", "write", "-", "data", input=PLAN)
    shard = cli.folder / "data" / "x" / "00000.npy"
    shard.write_bytes(bytes(shard.stat().st_size))
    cli("dataset", "status", "data")
    cli("dataset", "verify", "data", status=1)
