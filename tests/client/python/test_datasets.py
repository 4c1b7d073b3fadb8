"""Datasets and Dask arrays, in this process and on a real cluster of processes on loopback."""

import filecmp
import json
import os
import pickle
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.relays import Replica
from support.server import PATIENCE_SECONDS, wait_until

tw = pytest.importorskip("tensorwell")

PLAN = {
    "seed": 2**53 + 1,
    "shard_bytes": 4000,
    "tensors": {"images": "uint8[200,10,10]", "labels": "int64[1200] uniform(0,1000)"},
}
SHARD_COUNT = 5 + 3


@pytest.fixture(params=["in_process", "cluster"])
def where(request):
    return {"client": request.getfixturevalue("client")} if request.param == "cluster" else {}


def files(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def assert_same_files(ours, theirs):
    assert files(ours) == files(theirs)
    assert [f for f in files(ours) if not filecmp.cmp(ours / f, theirs / f, shallow=False)] == []


def write_with_command(program, plan, folder, workers):
    plan_file = folder.with_suffix(".json")
    plan_file.write_text(json.dumps(plan))
    command = [program, "dataset", "write", plan_file, folder, "--worker"]
    with ThreadPoolExecutor(workers) as pool:
        list(
            pool.map(
                subprocess.check_output, ([*command, f"{i}/{workers}"] for i in range(workers))
            )
        )


@pytest.mark.parametrize("chunks", ["auto", 7, (1, -1), ((0, 30, 7), (52, 1))])
def test_dask_values_do_not_depend_on_chunks(chunks):
    tensor = tw.Tensor((37, 53), "bfloat16", "gamma(0.5)", seed=3)
    array = tensor.to_dask(chunks)
    assert array.dtype == tensor.dtype
    assert array.compute().tobytes() == tensor[...].tobytes()
    assert array[[5, 1], ::-2].compute().tobytes() == tensor[...][[5, 1], ::-2].tobytes()


@pytest.mark.parametrize(("shape", "dtype"), [((), "f32"), ((0, 3), "bool"), ((4,), "S3")])
def test_dask_takes_scalars_strings_and_empty_tensors(shape, dtype):
    tensor = tw.Tensor(shape, dtype)
    assert np.array_equal(tensor.to_dask().compute(), tensor[...])


def test_a_dask_graph_holds_the_spec_alone(client, server):
    def make(seed, **options):
        return tw.Tensor((10**4, 10**4), "float32", "normal", seed=seed, **options)

    array = make(1).to_dask(2000)
    assert len(pickle.dumps(dict(array.dask))) < 10_000
    assert array.name == make(1).to_dask(2000).name != make(2).to_dask(2000).name

    index = np.s_[1998:2002, -3:]
    for source in (array, make(1, server=server.address).to_dask(2000)):
        assert np.array_equal(source[index].compute(scheduler=client), make(1)[index])


@pytest.mark.parametrize("file_format", ["npy", "safetensors"])
def test_the_files_are_those_of_the_command(tmp_path, command_program, where, file_format):
    plan = {**PLAN, "format": file_format}
    report = tw.write_dataset(plan, tmp_path / "python", **where)
    assert (report.ok, report.shard_count, report.written_count) == (True, SHARD_COUNT, SHARD_COUNT)
    assert report.written_bytes == 200 * 10 * 10 + 1200 * 8
    write_with_command(command_program, plan, tmp_path / "command", workers=2)
    assert_same_files(tmp_path / "python", tmp_path / "command")


@pytest.mark.parametrize("worker", ["0/1", "1/2"])
def test_a_sequential_tensors_shards_come_in_one_call_to_one_replica(tmp_path, stub, where, worker):
    plan = tw.Plan({"x": "float64[12,131072] normal profile=numpy-legacy"}, shard_bytes="1MiB")
    with Replica(stub) as one, Replica(stub) as other:
        tw.write_dataset(
            plan, tmp_path, worker=worker, server=[one.address, other.address], **where
        )
    [call] = one.calls + other.calls
    assert call.data_bytes == plan.nbytes // int(worker[-1])
    assert tw.verify_dataset(tmp_path, worker=worker)


def test_shards_hold_the_tensor_of_that_name(tmp_path):
    tw.write_dataset(PLAN, tmp_path)
    rows = np.concatenate([np.load(path) for path in sorted(tmp_path.glob("images/*.npy"))])
    assert np.array_equal(rows, tw.Tensor((200, 10, 10), "uint8", seed=2**53 + 1, name="images"))


def test_shares_add_up_and_a_rerun_skips(tmp_path, where):
    assert tw.write_dataset(PLAN, tmp_path, worker="1/3", **where).written_count == 3
    assert tw.verify_dataset(tmp_path, worker=(1, 3), **where)
    assert not tw.verify_dataset(tmp_path, **where)
    assert tw.write_dataset(PLAN, tmp_path, worker=(99, 100), **where).shard_count == 0
    assert tw.write_dataset(PLAN, tmp_path, **where).written_count == SHARD_COUNT - 3
    assert tw.verify_dataset(tmp_path, **where).shard_count == SHARD_COUNT


def test_every_bad_shard_is_named_and_repaired(tmp_path, where):
    tw.write_dataset(PLAN, tmp_path)
    images = sorted(tmp_path.glob("images/*"))
    images[0].unlink()
    os.truncate(images[1], images[1].stat().st_size - 1)
    np.load(images[2], mmap_mode="r+")[3, 4, 5] ^= 1
    shutil.copy(images[4], images[3])

    report = tw.verify_dataset(tmp_path, **where)
    assert [(s.path, s.kind, s.first_bad_element) for s in report.bad_shards[:3]] == [
        ("images/00000.npy", "missing", (0, 0, 0)),
        ("images/00001.npy", "short", (79, 9, 9)),
        ("images/00002.npy", "corrupt", (83, 4, 5)),
    ]
    assert [(s.kind, s.holds) for s in report.bad_shards[3:]] == [("swapped", "images/00004.npy")]

    rerun = tw.write_dataset(PLAN, tmp_path, **where)
    assert (rerun.written_count, [s.kind for s in rerun.repaired_shards]) == (2, ["short"])
    repair = tw.write_dataset(PLAN, tmp_path, repair=True, **where)
    assert (repair.ok, repair.written_count) == (True, 2)
    assert repair.repaired_shards == report.bad_shards[2:]
    assert tw.verify_dataset(tmp_path, **where)


def test_the_progress_bar_reaches_its_end(tmp_path, where, capsys):
    tw.write_dataset(PLAN, tmp_path, **where)
    assert capsys.readouterr().err == ""
    tw.verify_dataset(tmp_path, progress=True, **where)
    assert "verify: 100%" in capsys.readouterr().err


def test_a_plan_may_be_a_mapping_text_or_a_file(tmp_path, monkeypatch, where):
    monkeypatch.chdir(tmp_path)
    text = "\ufeff// typed by hand\r\n" + json.dumps(PLAN)
    (tmp_path / "{plan}.json").write_text(text)
    plans = [{**PLAN, "seed": np.uint64(2**53 + 1)}, text, "{plan}.json", tmp_path / "{plan}.json"]
    written = [tw.write_dataset(plan, "relative", **where).written_count for plan in plans]
    assert written == [SHARD_COUNT, 0, 0, 0]


def test_bad_input_is_refused_before_anything_is_written(tmp_path):
    folder = tmp_path / "data"
    for plan, options, words in [
        ({**PLAN, "sede": 1}, {}, "sede"),
        ({"tensors": {"../x": "uint8[1]"}}, {}, r"\.\./x"),
        ({"tensors": {"x": np.ones(3)}}, {}, "recipe"),
        (PLAN, {"shards_in_flight": -1}, "shards_in_flight"),
        (PLAN, {"storage_options": {"key": "k"}}, "is a path"),
        (PLAN, {"worker": (3, 3)}, "worker"),
    ]:
        with pytest.raises(ValueError, match=words):
            tw.write_dataset(plan, folder, **options)
    with pytest.raises(FileNotFoundError):
        tw.write_dataset(tmp_path / "absent.json", folder)
    with pytest.raises(FileNotFoundError):
        tw.verify_dataset(folder)
    assert not folder.exists()

    tw.write_dataset(PLAN, folder)
    with pytest.raises(ValueError, match="seed"):
        tw.write_dataset({**PLAN, "seed": 1}, folder)


def test_tensors_that_draw_the_same_words_get_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="same"):
        tw.write_dataset({"tensors": {"a": "f32[4] stream=1", "b": "f32[4] stream=1"}}, tmp_path)


def test_a_vast_plan_starts_at_once_and_a_failure_ends_it(tmp_path, where):
    plan = {"shard_bytes": 1, "tensors": {"x": "uint8[1000000000000]"}}
    tw.write_dataset(plan, tmp_path, worker=(0, 10**12))
    shutil.rmtree(tmp_path / "x")
    (tmp_path / "x").write_text("a file, where the shards' folder should be")
    with pytest.raises(OSError, match=str(tmp_path / "x")):
        tw.write_dataset(plan, tmp_path, **where)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_writes_what_the_command_does(
    tmp_path, command_program, start_cluster
):
    plan = {
        "seed": "42",
        "shard_bytes": 64 << 20,
        "tensors": {
            "images": "uint8[12288,512,512] bits",
            "weights": "float32[16384,16384] normal",
        },
    }
    ours, theirs = tmp_path / "dask", tmp_path / "command"

    def is_writing(pid):
        links = (f"/proc/{pid}/fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd"))
        return any(os.path.realpath(link).startswith(str(ours / "images") + "/") for link in links)

    try:
        with ThreadPoolExecutor(1) as pool, start_cluster(3) as client:
            victim = min(client.run(os.getpid).values())
            writing = pool.submit(tw.write_dataset, plan, ours, client=client)
            wait_until(lambda: any(ours.glob("images/*.npy")), "a shard is written")
            wait_until(lambda: is_writing(victim), "the victim is in the middle of a shard")
            os.kill(victim, signal.SIGKILL)
            assert writing.result(10 * PATIENCE_SECONDS).shard_count == 64
            assert victim not in client.run(os.getpid).values()
            assert tw.verify_dataset(ours, client=client)

        assert sum(path.stat().st_size for path in ours.glob("*/*.npy")) > 4 << 30
        write_with_command(command_program, plan, theirs, workers=3)
        assert_same_files(ours, theirs)
    finally:
        shutil.rmtree(ours, ignore_errors=True)
        shutil.rmtree(theirs, ignore_errors=True)


def test_an_address_in_place_of_a_client_is_refused_before_any_work(tmp_path):
    with pytest.raises(ValueError, match="distributed.Client"):
        tw.write_dataset(PLAN, tmp_path / "data", client="tcp://127.0.0.1:8786")
    with pytest.raises(ValueError, match="distributed.Client"):
        tw.verify_dataset(tmp_path / "data", client="tcp://127.0.0.1:8786")
    assert not list(tmp_path.iterdir())


def test_a_url_that_a_path_has_mangled_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="is a URL"):
        tw.write_dataset(PLAN, Path("s3://bucket/data"))
    assert not list(tmp_path.iterdir())
    tw.write_dataset(PLAN, (tmp_path / "a b").as_uri())
    assert tw.verify_dataset("a b").shard_count == SHARD_COUNT


def test_an_unexpected_file_is_reported_once_and_never_deleted(tmp_path, where):
    tw.write_dataset(PLAN, tmp_path)
    stray = os.fsdecode(b"images/\xff.npy")
    (tmp_path / stray).write_text("mine")
    (tmp_path / "labels/00002.npy").unlink()
    found = tw.verify_dataset(tmp_path, **where).bad_shards
    assert [(s.kind, s.path) for s in found] == [
        ("missing", "labels/00002.npy"),
        ("unexpected", stray),
    ]
    with pytest.warns(UserWarning, match="deletes nothing"):
        report = tw.write_dataset(PLAN, tmp_path, repair=True, **where)
    assert (report.ok, report.repaired_shards, report.bad_shards) == (False, found[:1], found[1:])
    assert (tmp_path / stray).read_text() == "mine"


def test_shards_may_come_from_a_server(tmp_path, where, start_server):
    server = start_server()
    tw.write_dataset(PLAN, tmp_path / "remote", server=server.address, **where)
    sent = 200 * 10 * 10 + 1200 * 8
    wait_until(lambda: sum(c["bytes"] for c in server.logs("call")) == sent, "all came from it")
    tw.write_dataset(PLAN, tmp_path / "local")
    assert_same_files(tmp_path / "remote", tmp_path / "local")
    assert tw.verify_dataset(tmp_path / "local", server=server.address, **where)

    server.stop()
    gone = tw.Server(server.address, connect_timeout=0.1, retry_timeout=0.1)
    with pytest.raises(ConnectionError, match=server.address):
        tw.verify_dataset(tmp_path / "local", server=gone, **where)
