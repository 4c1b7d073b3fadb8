"""`fill` of a DTensor, on four real ranks that talk over loopback."""

import datetime
import os
import subprocess
import sys
import unittest.mock

import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")


def check_rank(rank, store):
    from torch import distributed
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, empty
    from torch.distributed.tensor.placement_types import _StridedShard

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=60)
    distributed.init_process_group("gloo", f"file://{store}", patience, 4, rank)
    mesh = distributed.init_device_mesh("cpu", (2, 2))
    for shape, placements in [
        ((5, 7), [Shard(0), Shard(1)]),
        ((5, 7), [Shard(1), Shard(1)]),
        ((1, 7), [Replicate(), Shard(0)]),
        ((8, 3), [_StridedShard(0, split_factor=2), Shard(0)]),
        ((8, 3), [_StridedShard(0, split_factor=2), Replicate()]),
    ]:
        tensor = tw.Tensor(shape, "bfloat16", "normal")
        zeros = torch.zeros(shape, dtype=torch.bfloat16)
        weight = torch.nn.Parameter(distribute_tensor(zeros, mesh, placements))
        loss = (weight * weight).sum()
        tensor.fill(weight)
        expected = distribute_tensor(tensor.to_torch(), mesh, placements)
        assert torch.equal(weight.to_local(), expected.to_local()), placements
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()

    # Some ranks hold nothing of the bias, and the plan's dtype is not the module's.
    model = fully_shard(
        torch.nn.Linear(6, 3, device="meta"), mesh=distributed.init_device_mesh("cpu", (4,))
    )
    plan = tw.Plan({"weight": "float32[3,6] normal", "bias": "bfloat16[3] normal"})
    plan.fill(model.to_empty(device="cpu"))
    for name, weight in model.named_parameters():
        assert torch.equal(weight.to_local(), plan[name].to_torch()[rank : rank + 1].float())

    # FSDP's hooks do not cost a second copy. A layer's own get shards, in the plan's dtype.
    seen = {}
    with unittest.mock.patch.object(torch, "empty_like", side_effect=AssertionError):
        plan.fill(model)
    model.register_load_state_dict_pre_hook(lambda _, state, *rest: seen.update(state))
    plan = tw.Plan({"weight": "float32[3,6] normal", "bias": "bfloat16[3] normal"}, seed=1)
    plan.fill(model)
    with pytest.raises(ValueError, match="bias"):
        tw.Plan({"weight": "float32[3,6] normal"}).fill(model)
    for name, weight in model.named_parameters():
        assert torch.equal(weight.to_local(), plan[name].to_torch()[rank : rank + 1].float())
    assert torch.equal(seen["bias"].to_local(), plan["bias"].to_torch()[rank : rank + 1])

    with pytest.raises(ValueError, match="partial"):
        tw.Tensor(4).fill(empty(4, device_mesh=mesh, placements=[Partial(), Replicate()]))
    with pytest.raises(ValueError, match="shape"):
        tw.Tensor(5).fill(empty(4, device_mesh=mesh))
    distributed.destroy_process_group()


def test_each_rank_makes_its_own_shard(tmp_path):
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(i), tmp_path / "store"]) for i in range(4)
    ]
    try:
        assert [rank.wait(240) for rank in ranks] == [0] * 4
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    check_rank(int(sys.argv[1]), sys.argv[2])
