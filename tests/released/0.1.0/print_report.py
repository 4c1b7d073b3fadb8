"""Reads `tensorwell dataset verify --json` as a user's script would, by the keys that it knows."""

import json
import sys

report = json.load(sys.stdin)
if "error" in report:
    print(report["ok"], type(report["error"]).__name__)
else:
    print(report["ok"], report["shard_count"], report["bad_count"])
    for shard in report["bad_shards"]:
        keys = ("path", "tensor", "problem", "first_bad_element", "holds")
        print(*(shard[key] for key in keys), type(shard["detail"]).__name__)
