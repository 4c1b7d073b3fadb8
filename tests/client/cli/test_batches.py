"""Commands that get many tensors ask a server for them together."""

import json

import numpy as np
import pytest
from support.relays import Replica

SMALL = {f"t{i:03}": f"float32[{i}] normal" for i in range(200)}


def write_plan(cli, tensors, **options):
    (cli.folder / "plan.json").write_text(json.dumps({"tensors": tensors, **options}))


def methods(replica):
    return [call.method for call in replica.calls]


def test_a_parameter_tensor_is_sent_once(cli, stub):
    for name in "ab":
        np.save(cli.folder / f"{name}.npy", np.arange(1.0, 1001) + ord(name))
    write_plan(cli, {f"t{i}": f"int32[9] categorical(@{'ab'[i % 2]}.npy)" for i in range(6)})
    with Replica(stub) as replica:
        assert cli.raw("--plan", "plan.json", "--server", replica.address) == cli.raw(
            "--plan", "plan.json"
        )
    [call] = replica.calls
    assert (len(call.request.tensors), len(call.request.parameter_tensors)) == (6, 2)
    assert call.request.ByteSize() < 3 * 8000


def test_a_datasets_shards_share_their_weights(cli, stub):
    np.save(cli.folder / "w.npy", np.arange(1.0, 100001))
    write_plan(cli, {"x": "int32[2000] categorical(@w.npy)"}, shard_bytes=400)
    for command in (["write", "plan.json"], ["verify"]):
        with Replica(stub) as replica:
            cli("dataset", *command, "data", "--server", replica.address)
        assert methods(replica) == ["GenerateTensors"]
    assert "20 shards" in cli("dataset", "verify", "data").stdout


@pytest.mark.parametrize("worker", ["0/1", "1/2"])
def test_a_sequential_tensors_shards_come_in_one_call_to_one_replica(cli, stub, worker):
    write_plan(cli, {"x": "float64[12,131072] normal profile=numpy-legacy"}, shard_bytes="1MiB")
    for command in (["write", "plan.json"], ["verify"]):
        with Replica(stub) as one, Replica(stub) as other:
            servers = f"{one.address},{other.address}"
            cli("dataset", *command, "data", "--worker", worker, "--server", servers)
        [call] = one.calls + other.calls
        assert call.data_bytes == (12 << 20) // int(worker[-1])
    cli("dataset", "verify", "data", "--worker", worker)


def test_verify_batches_the_small_tensors_and_names_each_bad_one(cli, stub):
    write_plan(cli, {**SMALL, "t100": "uint8[5000000]"})
    cli("gen", "--plan", "plan.json", "-o", "m.safetensors")
    write_plan(cli, {**SMALL, "t007": "float32[7]", "t100": "uint8[5000000]", "t150": "int8[2]"})
    with Replica(stub) as replica:
        flags = ["--plan", "plan.json", "--server", replica.address]
        result = cli("verify", "m.safetensors", *flags, status=1)
    assert [line.split('"')[1] for line in result.stdout.splitlines()] == ["t007", "t150"]
    assert sorted(methods(replica)) == ["GenerateTensor", "GenerateTensors"]
