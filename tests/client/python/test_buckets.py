"""Datasets at URLs: in memory, through a driver that writes in place, and on a real S3 server."""

import contextlib
import errno
import functools
import http.server
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import textwrap
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from support import bucket
from support.gate import Gate
from support.programs import PROJECT_ROOT
from support.server import PATIENCE_SECONDS, wait_until

tw = pytest.importorskip("tensorwell")
fsspec = pytest.importorskip("fsspec")

MIB = 1 << 20
ROWS = tw.Plan({"a b#?[1]*é": "uint8[200,100]", "x": "int64[3000]"}, seed=3, shard_bytes=4000)
LARGE = tw.Plan({"x": f"uint8[{60 * MIB}] bits"})


class Place:
    def __init__(self, root, options):
        self.url = f"{root}/{uuid.uuid4().hex}"
        self.keywords = {"storage_options": options}
        self.files, self.path = fsspec.core.url_to_fs(self.url, **options)

    def contents(self):
        self.files.invalidate_cache()
        paths = self.files.find(self.path)
        return {path.removeprefix(f"{self.path}/"): self.files.cat_file(path) for path in paths}


@pytest.fixture
def on_s3(s3):
    return Place("s3://data", s3.options)


@pytest.fixture(params=["memory", "local", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, tmp_path_factory):
    if request.param == "local":
        return Place(f"local://{tmp_path_factory.mktemp('place')}", {"auto_mkdir": True})
    return request.getfixturevalue("on_s3") if request.param == "s3" else Place("memory://data", {})


def uploads(s3, place):
    prefix = place.path.removeprefix("data/")
    return [u for u in s3.files.list_multipart_uploads("data") if prefix in u["Key"]]


def local_contents(plan, folder):
    tw.write_dataset(plan, folder)
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("format", ["npy", "checkpoint"])
def test_racing_workers_write_what_one_writes_in_a_folder(place, tmp_path, format):
    weighted = tw.Tensor(9, "int32", tw.Distribution("categorical", np.arange(70_000)))
    plan = tw.Plan({**ROWS, "w": weighted}, format=format, shard_bytes=4000)

    def write(worker):
        return tw.write_dataset(plan, place.url, worker=worker, **place.keywords)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write, ["0/3", "1/3", "2/3", "1/3"]))
    assert place.contents() == local_contents(plan, tmp_path)
    assert tw.verify_dataset(place.url + "/", **place.keywords)
    for source in place.url, f"{place.url}/tensorwell-plan.json":
        assert tw.Plan.load(source, **place.keywords) == plan
    with pytest.raises(ValueError, match="different plan"):
        tw.write_dataset(ROWS, place.url, **place.keywords)


@pytest.mark.parametrize("condition", ["refused", "ignored"])
def test_one_of_two_plans_wins_without_conditional_writes(place, monkeypatch, condition):
    pipe_file = place.files.pipe_file
    both_are_here = threading.Barrier(2)

    def unconditional(path, data, mode="overwrite"):
        if mode == "create" and condition == "refused":
            raise OSError(errno.ENOSYS, "not implemented")
        with contextlib.suppress(threading.BrokenBarrierError):
            both_are_here.wait(1)
        if path.endswith("tensorwell-plan.json"):
            writers_of_the_plan.append(data)
        pipe_file(path, data)

    def write(plan):
        try:
            return tw.write_dataset(plan, place.url, **place.keywords).ok
        except ValueError as error:
            assert "different plan" in str(error)
            return False

    writers_of_the_plan = []
    monkeypatch.setattr(place.files, "pipe_file", unconditional)
    monkeypatch.setattr(fsspec.core, "url_to_fs", lambda *_, **__: (place.files, place.path))
    plans = [ROWS, tw.Plan({**ROWS}, seed=4, shard_bytes=4000)]
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(write, plans))
    stored = tw.Plan.load(place.url, **place.keywords)
    assert len(writers_of_the_plan) == 1 and outcomes == [plan == stored for plan in plans]
    assert tw.verify_dataset(place.url, **place.keywords)
    assert not [name for name in place.contents() if "claim" in name]


def test_a_driver_that_writes_in_place_leaves_no_gap(tmp_path, server):
    plan, url = tw.Plan({"x": f"uint8[{24 * MIB}] bits"}), f"local://{tmp_path}"
    shard = tmp_path / "x/00000.npy"
    with ThreadPoolExecutor(1) as pool, Gate(after=20 * MIB) as gate:
        remote = tw.Server(gate.before(server), silence_timeout=600)
        writing = pool.submit(tw.write_dataset, plan, url, server=remote)
        wait_until(lambda: shard.exists() and shard.stat().st_size > MIB, "it has written some")
        shard.write_bytes(b"")  # As a rival does that is then killed.
        gate.open()
        assert writing.result()
    assert tw.verify_dataset(url)
    with shard.open("r+b") as file:
        file.seek(MIB)
        file.write(bytes(MIB))
    assert tw.write_dataset(plan, url).written_count == 1 and tw.verify_dataset(url)


def test_faults_are_found_and_repaired(place):
    tw.write_dataset(ROWS, place.url, **place.keywords)
    whole = place.contents()
    place.files.rm_file(f"{place.path}/x/00000.npy")
    for number, data in [
        (1, whole["x/00001.npy"][:-8]),
        (2, whole["x/00002.npy"][:-1] + b"\1"),
        (3, whole["x/00004.npy"]),
        (6, whole["x/00004.npy"]),
    ]:
        place.files.pipe_file(f"{place.path}/x/{number:05}.npy", data)
    found = tw.verify_dataset(place.url, **place.keywords).bad_shards
    assert [s.kind for s in found] == ["missing", "short", "corrupt", "swapped", "unexpected"]
    assert [s.first_bad_element for s in found[:3]] == [(0,), (999,), (1499,)]
    place.files.rm_file(f"{place.path}/x/00006.npy")
    reports = [tw.write_dataset(ROWS, place.url, repair=r, **place.keywords) for r in (False, True)]
    is_in_place = place.url.startswith("local")
    assert [report.written_count for report in reports] == ([4, 0] if is_in_place else [2, 2])
    assert place.contents() == whole


def test_a_place_with_no_plan_is_neither_verified_nor_adopted(place):
    with pytest.raises(FileNotFoundError, match="not a dataset"):
        tw.verify_dataset(place.url, **place.keywords)
    place.files.pipe_file(f"{place.path}/x/00000.npy", b"another's")
    with pytest.raises(ValueError, match="has shards"):
        tw.write_dataset(ROWS, place.url, **place.keywords)


def test_a_drivers_error_is_raised_with_its_cause(monkeypatch):
    place = Place("memory://data", {})
    tw.write_dataset(ROWS, place.url, worker="0/2")

    def refuse(*_, **__):
        raise PermissionError("the bucket's policy says no")

    monkeypatch.setattr("fsspec.implementations.memory.MemoryFile.write", refuse)
    monkeypatch.setattr(type(place.files), "size", refuse)
    with pytest.raises(PermissionError, match="cannot write .*policy says no"):
        tw.write_dataset(ROWS, place.url)


@pytest.mark.slow
def test_resuming_lists_rather_than_asking_about_each_shard(on_s3, monkeypatch):
    plan = tw.Plan({f"t{i}": "int8[20]" for i in range(20)}, shard_bytes=10)
    tw.write_dataset(plan, on_s3.url, **on_s3.keywords)
    calls = []
    call = type(on_s3.files)._call_s3

    def counted(self, method, *args, **kwargs):
        calls.append(method)
        return call(self, method, *args, **kwargs)

    monkeypatch.setattr(type(on_s3.files), "_call_s3", counted)
    assert tw.write_dataset(plan, on_s3.url, worker="1/2", **on_s3.keywords).written_count == 0
    assert 0 < len(calls) <= 4, calls


@pytest.mark.slow
def test_all_parts_of_an_upload_but_the_last_have_one_size(on_s3, monkeypatch):
    sizes = []
    call = on_s3.files.call_s3

    def recorded(method, *args, **kwargs):
        if method == "upload_part":
            sizes.append(len(kwargs["Body"]))
        return call(method, *args, **kwargs)

    monkeypatch.setattr(on_s3.files, "call_s3", recorded)
    plan = tw.Plan({f"t{i}": f"uint8[{i * 1_000_003}]" for i in range(9)}, format="checkpoint")
    tw.write_dataset(plan, on_s3.url, **on_s3.keywords)
    assert sizes[:-1] == [8 * MIB] * 4 and 0 < sizes[-1] <= 8 * MIB
    assert tw.verify_dataset(on_s3.url, **on_s3.keywords)


@pytest.mark.slow
def test_a_worker_whose_upload_a_faster_rival_ends_does_not_fail(on_s3, s3, server):
    with ThreadPoolExecutor(1) as pool, Gate(after=30 * MIB) as gate:
        remote = tw.Server(gate.before(server), silence_timeout=600)
        slow = pool.submit(tw.write_dataset, LARGE, on_s3.url, server=remote, **on_s3.keywords)
        wait_until(lambda: uploads(s3, on_s3), "the upload has begun")
        assert tw.write_dataset(LARGE, on_s3.url, **on_s3.keywords).written_count == 1
        gate.open()
        assert slow.result()
    assert tw.verify_dataset(on_s3.url, **on_s3.keywords) and not uploads(s3, on_s3)


@pytest.mark.slow
def test_wrong_keys_are_a_permission_error(s3):
    with pytest.raises(PermissionError, match="s3://data/x"):
        tw.write_dataset(ROWS, "s3://data/x", storage_options={**s3.options, "secret": "wrong"})


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", "failure"])
def test_a_shard_that_is_cut_off_never_appears(on_s3, s3, start_server, ending):
    server = start_server()
    code = """
        import json, sys, tensorwell as tw
        plan, url, options, address = sys.argv[1:]
        server = tw.Server(address, silence_timeout=600, retry_timeout=0.5)
        tw.write_dataset(plan, url, storage_options=json.loads(options), server=server)
    """

    with Gate(after=30 * MIB) as gate:
        arguments = [LARGE.to_json(), on_s3.url, json.dumps(s3.options), gate.before(server)]
        with subprocess.Popen([sys.executable, "-c", textwrap.dedent(code), *arguments]) as writer:
            try:
                gate.wait_until_shut()
                wait_until(lambda: uploads(s3, on_s3), "the upload has begun")
                if ending == "failure":
                    server.kill()
                    gate.open()
                    assert writer.wait(PATIENCE_SECONDS) == 1 and not uploads(s3, on_s3)
            finally:
                writer.kill()
    assert list(on_s3.contents()) == ["tensorwell-plan.json"]
    assert tw.write_dataset(LARGE, on_s3.url, **on_s3.keywords).written_count == 1
    assert tw.verify_dataset(on_s3.url, **on_s3.keywords) and not uploads(s3, on_s3)


@pytest.mark.slow
def test_a_large_shard_streams_in_bounded_memory(on_s3, s3, run_python):
    code = """
        import json, re
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        for size in 40 << 20, 400 << 20:
            place = {"folder": f"{sys.argv[1]}/{size}", "storage_options": json.loads(sys.argv[2])}
            tw.write_dataset(tw.Plan({"x": f"uint8[{size}] bits"}, shard_bytes=size), **place)
            assert tw.verify_dataset(**place)
            print(peak())
    """
    small, large = map(int, run_python(code, on_s3.url, json.dumps(s3.options)).split())
    assert large < small + 100 * MIB


def test_a_profiler_that_samples_threads_as_dasks_does_causes_no_deadlock(run_python):
    code = """
        import gc, threading, time
        tw.write_dataset(tw.Plan({"x": "uint8[1]"}), "memory://imports")
        done = threading.Event()
        def look():
            sys._current_frames()
        def sample():
            while not done.is_set():
                look()
        sampler = threading.Thread(target=sample)
        def finalizer(*_):
            if threading.get_ident() == sampler.ident:
                time.sleep(0.001)
        gc.callbacks.append(finalizer)
        gc.set_threshold(1, 10**6)
        sampler.start()
        plan = tw.Plan({"x": "uint8[5000]"}, shard_bytes=100)
        print(tw.write_dataset(plan, "memory://data").written_count)
        done.set()
    """
    assert run_python(code) == "50"


@pytest.mark.slow
def test_a_cluster_writes_to_a_bucket(on_s3, tmp_path, client):
    for written in 11, 0:
        report = tw.write_dataset(ROWS, on_s3.url, client=client, **on_s3.keywords)
        assert report.written_count == written
    assert tw.verify_dataset(on_s3.url, client=client, **on_s3.keywords)
    assert on_s3.contents() == local_contents(ROWS, tmp_path)


@pytest.mark.slow
def test_the_kubernetes_jobs_command_writes_to_a_bucket(on_s3, s3, tmp_path):
    manifests = yaml.safe_load_all((PROJECT_ROOT / "docker/kubernetes/bucket.yaml").read_text())
    job = next(manifest for manifest in manifests if manifest["kind"] == "Job")["spec"]
    (container,) = job["template"]["spec"]["containers"]
    ROWS.save(tmp_path / "plan.json")
    env = os.environ | {variable["name"]: variable["value"] for variable in container["env"]}
    assert int(env["WORKERS"]) == job["completions"] and env["AWS_ACCESS_KEY_ID"] == bucket.KEY
    env |= {"PLAN": str(tmp_path / "plan.json"), "URL": on_s3.url, "WORKERS": "2"}
    env["AWS_ENDPOINT_URL"] = s3.options["endpoint_url"]
    for index in "01":
        command = [sys.executable, *container["command"][1:]]
        subprocess.run(command, env=env | {"JOB_COMPLETION_INDEX": index}, check=True)
    assert tw.verify_dataset(on_s3.url, **on_s3.keywords)


@pytest.mark.parametrize("format", ["npy", "checkpoint"])
def test_a_dataset_is_read_from_its_url(place, format):
    plan = tw.Plan(ROWS, seed=3, format=format, shard_bytes=4000)
    tw.write_dataset(plan, place.url, worker="0/2", **place.keywords)
    missing = tw.dataset_status(place.url, **place.keywords).missing
    with pytest.raises(FileNotFoundError, match=re.escape(missing[0])):
        tw.open_dataset(place.url, **place.keywords)
    tw.write_dataset(plan, place.url, **place.keywords)
    dataset = pickle.loads(pickle.dumps(tw.open_dataset(place.url, **place.keywords)))
    for name, tensor in plan.items():
        for index in np.s_[..., 7, ::-3, [199, 0, 41, 41]]:
            assert np.array_equal(dataset[name][index], tensor[index])

    path = f"{place.path}/{missing[-1]}"
    for damage, problem in (
        (place.files.cat_file(path)[:-1], "short"),
        (b"", "short"),
        (None, "missing"),
    ):
        place.files.rm_file(path) if damage is None else place.files.pipe_file(path, damage)
        with pytest.raises(OSError, match=f'{re.escape(missing[-1])}" is {problem}'):
            dataset.read()


@pytest.mark.slow
def test_only_the_needed_bytes_leave_the_bucket(on_s3, monkeypatch):
    plan = tw.Plan({"x": f"uint8[60,{MIB}] bits"}, rows_per_shard=20)
    tw.write_dataset(plan, on_s3.url, **on_s3.keywords)
    call, calls = type(on_s3.files)._call_s3, []

    async def counted(files, method, *arguments, **keywords):
        answer = await call(files, method, *arguments, **keywords)
        calls.append((method, answer.get("ContentLength", 0) if method == "get_object" else 0))
        return answer

    monkeypatch.setattr(type(on_s3.files), "_call_s3", counted)
    x = tw.open_dataset(on_s3.url, **on_s3.keywords)["x"]
    assert sum(size for _, size in calls) < 1000 and len(calls) < 5
    for index in np.s_[33, 5:9], np.s_[[59, 2], :1000], np.s_[:, 7], np.s_[...]:
        calls.clear()
        values = x[index]
        assert np.array_equal(values, plan["x"][index])
        assert values.nbytes <= sum(size for _, size in calls) < values.nbytes + 1000


@pytest.mark.parametrize("suffix", [".safetensors", ".npz", ".json"])
def test_a_plan_is_saved_at_a_url_as_it_is_in_a_file(place, tmp_path, suffix):
    plan = tw.Plan({**ROWS, "large": f"uint8[{9 * MIB}] bits"})
    plan.save(tmp_path / f"all{suffix}")
    plan.save(f"{place.url}/all{suffix}", **place.keywords)
    assert place.contents() == {f"all{suffix}": (tmp_path / f"all{suffix}").read_bytes()}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_a_save_that_fails_leaves_nothing_in_the_bucket(s3, on_s3, suffix):
    plan = tw.Plan({"a": f"uint8[{20 * MIB}]", "b": "uint8[9] poisson({float32[9] normal})"})
    with pytest.raises(ValueError, match="rate"):
        plan.save(f"{on_s3.url}/all{suffix}", **on_s3.keywords)
    assert not on_s3.contents() and not uploads(s3, on_s3)


@pytest.mark.parametrize(("kind", "inside"), [("tar", "data"), ("zip", "data"), ("zip", "")])
def test_threads_read_a_dataset_in_an_archive(tmp_path, kind, inside):
    plan = tw.Plan({"x": "uint8[400,20000] bits"}, rows_per_shard=50)
    tw.write_dataset(plan, tmp_path / "root" / inside)
    archive = shutil.make_archive(tmp_path / "archive", kind, tmp_path / "root", inside or None)
    x = tw.open_dataset(f"{kind}://{inside}::{archive}")["x"]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(x.__getitem__, range(400))), plan["x"])


def test_a_web_server_that_lists_no_sizes_and_ignores_ranges(tmp_path):
    pytest.importorskip("aiohttp")
    tw.write_dataset(tw.Plan({"x": "int8[9] iota"}, rows_per_shard=4), tmp_path / "data")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{web.server_port}/data"
            assert tw.dataset_status(url).whole_count == 3
            with pytest.raises(OSError, match="gave 132 bytes for a range of 128"):
                tw.open_dataset(url)["x"][0]
        finally:
            web.shutdown()


@pytest.mark.parametrize("suffix", [".safetensors", ".npz", ".json"])
def test_a_save_that_reaches_no_server_is_an_os_error(reserve_address, suffix):
    pytest.importorskip("s3fs")
    once = {"retries": {"total_max_attempts": 1}}
    options = {"endpoint_url": f"http://{reserve_address()}", "config_kwargs": once}
    with pytest.raises(OSError, match=f"cannot write .s3://data/all{suffix}.*Could not connect"):
        ROWS.save(f"s3://data/all{suffix}", storage_options=options)
