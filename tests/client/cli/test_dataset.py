"""`tensorwell dataset`, on real files that NumPy and the safetensors library read."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from support import programs
from support.gate import Gate
from support.server import wait_until

STORED_PLAN = "tensorwell-plan.json"
MIB = 1 << 20
PLAN = {
    "seed": "42",
    "shard_bytes": 4000,
    "tensors": {"images": "uint8[95,10,10,4]", "labels": "int64[950] uniform(0,1000)"},
}
SIX_SHARDS = {"shard_bytes": 8 * MIB, "tensors": {"x": "float32[12,1048576]"}}


class Workspace:
    """A plan, and the command that works on it, in one folder."""

    def __init__(self, cli):
        self.cli, self.folder, self.data = cli, cli.folder, cli.folder / "data"
        self.save(PLAN)

    def save(self, plan, **changes):
        (self.folder / "plan.json").write_text(json.dumps(plan | changes))

    def run(self, *words, **options):
        result = self.cli(*words, **options)
        return result.stdout, result.stderr

    def start_writing(self, to, *flags):
        return self.cli.start("dataset", "write", "plan.json", to, *flags, text=True)

    def write(self, *flags, to="data", **options):
        return self.run("dataset", "write", "plan.json", to, *flags, **options)

    def problems(self, *flags, status=1):
        report = json.loads(
            self.run("dataset", "verify", "data", "--json", *flags, status=status)[0]
        )
        assert report["ok"] == (status == 0)
        assert report["bad_count"] == len(report["bad_shards"])
        return {bad["path"]: bad for bad in report["bad_shards"]}


def finish(process, status=0):
    out, err = process.communicate()
    assert process.returncode == status, out + err
    return out, err


@pytest.fixture
def work(cli):
    return Workspace(cli)


def files(folder):
    return {str(p.relative_to(folder)): p for p in sorted(folder.rglob("*")) if p.is_file()}


def contents(folder):
    return {name: path.read_bytes() for name, path in files(folder).items()}


def identities(folder):
    return {name: (p.stat().st_ino, p.stat().st_mtime_ns) for name, p in files(folder).items()}


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def swap(a, b):
    held = a.read_bytes()
    a.write_bytes(b.read_bytes())
    b.write_bytes(held)


@contextlib.contextmanager
def writer_inside_a_shard(work, server, folder):
    """A writer with one shard done and the next under half written, and the gate that holds it."""

    def is_inside():
        assert writer.poll() is None, "the writer ended first"
        with contextlib.suppress(FileNotFoundError):  # It closed a file meanwhile.
            return any(folder.glob("x/*.npy")) and any(
                "/data/x/" in os.readlink(fd) and MIB < fd.stat().st_size < 4 * MIB
                for fd in Path(f"/proc/{writer.pid}/fd").iterdir()
            )

    work.save(SIX_SHARDS)
    with Gate(after=SIX_SHARDS["shard_bytes"] + 3 * MIB) as gate:
        flags = ["--server", gate.before(server), "--silence-timeout", "600"]
        flags += ["--shards-in-flight", "1"]
        with work.start_writing(folder, *flags) as writer:
            gate.wait_until_shut()
            wait_until(is_inside, "the writer has written what it was sent")
            yield writer, gate


@contextlib.contextmanager
def small_disk(mount_point, size):
    """A tmpfs in a mount namespace of its own, reached through the process that holds it."""
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo ready && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("this user cannot make a mount namespace")
        yield Path(f"/proc/{holder.pid}/root{mount_point}")


@pytest.mark.parametrize("extension", ["npy", "safetensors"])
def test_shards_join_into_the_named_tensor(work, extension):
    work.save(PLAN, format=extension)
    work.write()
    for name, count in ("images", 10), ("labels", 2):
        paths = sorted((work.data / name).iterdir())
        assert [p.name for p in paths] == [f"{i:05}.{extension}" for i in range(count)]
        if extension == "npy":
            shards = [np.load(path) for path in paths]
        else:
            shards = [safe_open(path, "numpy").get_tensor(name) for path in paths]
            work.run("verify", paths[-1])  # A shard carries its own recipe and window.
        recipe = f"{PLAN['tensors'][name]} seed=42 name={name}"
        work.run("gen", "--recipe", recipe, "-o", "whole.npy")
        np.testing.assert_array_equal(
            np.concatenate(shards), np.load(work.folder / "whole.npy"), strict=True
        )


def test_the_bytes_do_not_depend_on_workers_threads_or_a_server(work, server):
    extra = {"mt": "uint32[2500] bits engine=mt19937", "scalar": "float64[]", "none": "int8[0,3]"}
    work.save(PLAN, tensors=PLAN["tensors"] | extra)
    work.write()
    with contextlib.ExitStack() as stack:
        overlapping = [
            stack.enter_context(work.start_writing("many", "--worker", *flags))
            for flags in [
                ("0/3", "--threads", "3", "--chunk-bytes", "100"),
                ("1/3", "--server", server.address),
                ("2/3",),
                ("2/3",),
                ("1/2",),
            ]
        ]
        for process in overlapping:
            finish(process)
    work.write("--server", server.address, to="remote")
    assert contents(work.folder / "many") == contents(work.data) == contents(work.folder / "remote")
    assert work.problems("--server", server.address, status=0) == {}


def test_a_rerun_with_any_worker_count_skips_what_is_there(work):
    work.write("--worker", "1/3")
    before = identities(work.data)
    assert len(before) == 1 + 4
    assert work.problems("--worker", "1/3", status=0) == {}
    assert len(work.problems("--worker", "0/3")) == 4
    assert "wrote 8 shards" in work.write()[0]
    assert before.items() <= identities(work.data).items()
    assert "wrote 0 shards" in work.write("--worker", "99/100")[0]


@pytest.mark.parametrize("extension", ["npy", "safetensors"])
def test_a_partial_dataset_does_not_look_whole_and_repair_rewrites_just_its_faults(work, extension):
    work.save(PLAN, format=extension)
    work.write(to="good")
    for worker in range(6):
        if worker != 5:  # It has images 5 and labels 1.
            work.write("--worker", f"{worker}/6")

    def images(number):
        return f"images/{number:05}.{extension}"

    def first_difference(a, b):
        x, y = (np.frombuffer((work.data / images(n)).read_bytes()[-4000:], "u1") for n in (a, b))
        return [int(i) for i in np.argwhere((x != y).reshape(10, 10, 10, 4))[0]]

    row, *rest = first_difference(3, 4)
    flip(work.data / images(1), -4000 + 400 * 7 + 45)
    os.truncate(work.data / images(2), (work.data / images(2)).stat().st_size - 401)
    swap(work.data / images(3), work.data / images(4))
    swap(work.data / images(9), work.data / f"labels/00000.{extension}")
    (work.data / images(6)).write_bytes(b"")
    (work.data / images(7)).write_bytes((work.data / images(7)).read_bytes() + b"\0")
    expected = {
        images(1): ("corrupt", [17, 1, 1, 1], None),
        images(2): ("short", [28, 9, 9, 3], None),
        images(3): ("swapped", [30 + row, *rest], images(4)),
        images(4): ("swapped", [40 + row, *rest], images(3)),
        images(5): ("missing", [50, 0, 0, 0], None),
        images(6): ("short", [60, 0, 0, 0], None),
        images(7): ("corrupt", None, None),
        images(9): ("swapped", [90, 0, 0, 0], f"labels/00000.{extension}"),
        f"labels/00000.{extension}": ("swapped", [0], images(9)),
        f"labels/00001.{extension}": ("missing", [500], None),
    }
    found = work.problems()
    assert {
        path: (bad["problem"], bad["first_bad_element"], bad["holds"])
        for path, bad in found.items()
    } == expected
    lines = work.run("dataset", "verify", "data", status=1)[0].splitlines()
    assert lines == [f"{path}: {bad['problem']}: {bad['detail']}" for path, bad in found.items()]
    assert "element [17,1,1,1] is " in lines[0]

    before = identities(work.data)
    work.run("dataset", "write", f"data/{STORED_PLAN}", "data", "--repair")
    changed = {name for name, _ in identities(work.data).items() - before.items()}
    assert changed == expected.keys()
    assert contents(work.data) == contents(work.folder / "good")


def test_a_damaged_header_is_found_even_where_the_values_are_right(work):
    work.save(PLAN, format="safetensors")
    work.write()
    shard = work.data / "labels/00000.safetensors"
    shard.write_bytes(shard.read_bytes().replace(b"seed=42", b"seed=43"))
    assert "header" in work.problems()["labels/00000.safetensors"]["detail"]


@pytest.mark.parametrize(("size", "kind"), [(200, "short"), (9000, "corrupt")])
def test_a_plain_rerun_rewrites_a_shard_of_the_wrong_size(work, size, kind):
    work.write()
    os.truncate(work.data / "labels/00001.npy", size)
    out, _ = work.write()
    assert f"labels/00001.npy: {kind}" in out and "wrote 1 shard " in out
    assert work.problems(status=0) == {}


def test_any_other_file_named_like_a_shard_is_reported_and_left(work):
    work.write()
    strays = ["00001.npy", "gone/00000.npy", "images/0.npy", "images/00003 copy.npy"]
    strays += ["images/00003.safetensors", "images/00010.npy", "labels/a\nb.npy"]
    for name in [*strays, "README.md", "mean.npy", "images/notes.txt", "old/images/00000.npy"]:
        (work.data / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(work.data / "images/00003.npy", work.data / name)
    assert {p: bad["problem"] for p, bad in work.problems().items()} == dict.fromkeys(
        strays, "unexpected"
    )
    assert len(work.run("dataset", "verify", "data", status=1)[0].splitlines()) == len(strays)
    before = identities(work.data)
    for flags in [], ["--repair"]:
        assert "deletes nothing" in work.write(*flags, status=1)[1]
    assert identities(work.data) == before


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("RANK=1 WORLD_SIZE=3", "worker 1/3"),
        ("SLURM_PROCID=2 SLURM_NTASKS=4", "worker 2/4"),
        ("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=5 WORLD_SIZE=8", "worker 5/8"),
        ("SLURM_PROCID=0 ID=4 COUNT=3 MIN=1 MAX=7 STEP=3", "worker 1/3"),
        ("SLURM_PROCID=1 SLURM_NTASKS=2 ID=2 COUNT=3 MIN=0 MAX=2", "worker 5/6"),
        ("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=9 SLURM_STEP_ID=0", "worker 0/4"),
        ("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=9 ID=1 COUNT=3 MIN=0 MAX=2", "worker 1/3"),
        ("", "none of RANK"),
        ("RANK=0", "WORLD_SIZE is not set"),
        ("RANK=3 WORLD_SIZE=3", "is only 3"),
        ("RANK=x WORLD_SIZE=3", "RANK"),
        ("ID=2 COUNT=3 MIN=1 MAX=7", "evenly spaced"),
    ],
)
def test_worker_auto_asks_torchrun_and_slurm(work, variables, expected):
    spelt = re.sub(r"\b(ID|COUNT|MIN|MAX|STEP)=", r"SLURM_ARRAY_TASK_\1=", variables)
    env = {k: v for k, v in os.environ.items() if not re.match("SLURM|RANK|WORLD|OMPI|PMI", k)}
    env |= dict(item.split("=") for item in spelt.split())
    works = expected.startswith("worker")
    assert expected in "".join(work.write("--worker", "auto", env=env, status=0 if works else 2))
    assert work.data.exists() == works


def test_a_batch_script_that_starts_no_other_task_writes_it_all(work):
    env = {k: v for k, v in os.environ.items() if not re.match("SLURM|RANK|WORLD|OMPI|PMI", k)}
    env |= {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_JOB_ID": "9"}
    work.write("--worker", "auto", env=env)
    work.run("dataset", "verify", work.data)


@pytest.mark.parametrize("url", ["s3://bucket/x", "s3:/bucket/x", "simplecache::gs://b/x"])
def test_a_url_is_refused_with_the_way_to_do_it(work, url):
    for words in (
        ["dataset", "write", "plan.json", url],
        ["dataset", "write", url, "data"],
        ["dataset", "verify", url],
        ["gen", "--shape", "1", "-o", f"{url}.npy"],
    ):
        assert "write_dataset" in work.run(*words, status=2)[1]
    assert os.listdir(work.folder) == ["plan.json"]


def test_a_checkpoint_is_the_same_from_any_workers_and_splits_no_tensor(work, server):
    tensors = {f"h.{i}/w:0": f"float32[{30 * i},10] normal" for i in range(8)} | {"ids": "int8[3]"}
    work.save(PLAN, format="checkpoint", tensors=tensors)
    work.write()
    index = json.loads((work.data / "model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": 28 * 1200 + 3}
    names = [f"model-{i:05}-of-00007.safetensors" for i in range(1, 8)]
    assert list(files(work.data)) == [*names, "model.safetensors.index.json", STORED_PLAN]
    for name, recipe in tensors.items():
        work.run("gen", "--recipe", f"{recipe} seed=42", "--name", name, "-o", "whole.npy")
        found = safe_open(work.data / index["weight_map"][name], "numpy").get_tensor(name)
        np.testing.assert_array_equal(found, np.load(work.folder / "whole.npy"), strict=True)
    work.run("verify", work.data / names[0])
    assert f"in {names[0]}" in work.write("--dry-run")[0]

    for worker, flags in ("2/3", []), ("1/3", ["--server", server.address]), ("0/3", []):
        work.run("dataset", "write", "data", "many", "--worker", worker, *flags)
    assert contents(work.folder / "many") == contents(work.data)
    (work.data / "model.safetensors.index.json").unlink()
    assert list(work.problems()) == ["model.safetensors.index.json"]
    work.write()
    assert contents(work.folder / "many") == contents(work.data)


def test_a_real_models_folder_is_never_written_over(work):
    work.save(PLAN, format="checkpoint", shard_bytes="1GiB")
    work.data.mkdir()
    (work.data / "model.safetensors").write_text("precious")
    assert "use a new folder" in work.write(status=2)[1]
    assert contents(work.data) == {"model.safetensors": b"precious"}


def test_a_large_parameter_is_kept_beside_the_stored_plan(work):
    weights = np.arange(100_000, dtype=np.float32)
    np.save(work.folder / "w.npy", weights)
    work.save({"tensors": {"x": "int64[100] categorical(@w.npy)"}})
    work.write()
    (stored,) = work.data.glob("tensorwell-parameter-*.npy")
    np.testing.assert_array_equal(np.load(stored), weights)
    assert (work.data / STORED_PLAN).stat().st_size < 1000
    work.run("verify", "data/x/00000.npy", "--name", "x", "--dist", "categorical(@w.npy)")
    (work.folder / "w.npy").unlink()
    work.run("dataset", "write", f"data/{STORED_PLAN}", "copy")
    assert contents(work.folder / "copy") == contents(work.data)
    assert work.problems(status=0) == {}
    stored.unlink()
    assert stored.name in work.run("dataset", "verify", "data", status=1)[1]


def test_a_folder_that_is_someone_elses_says_what_to_do(work):
    # Root may write anywhere, unless it gives that up.
    folder, through = Path("/usr"), []
    if os.geteuid() == 0:
        folder, through = work.folder / "share", ["setpriv", "--bounding-set=-dac_override"]
        folder.mkdir(0o755)
        os.chown(folder, 1234, 1234)
    message = work.write(to=folder / "data", through=through, status=1)[1]
    assert f"belongs to user {folder.stat().st_uid}" in message and "runAsUser" in message


@pytest.mark.parametrize(
    "change", [{"seed": 43}, {"format": "safetensors"}, {"shard_bytes": 8000}], ids=str
)
@pytest.mark.parametrize("flags", [[], ["--repair"], ["--dry-run"]], ids=str)
def test_a_different_plan_is_refused(work, change, flags):
    work.write("--worker", "0/2")
    before = identities(work.data)
    work.save(PLAN, **change)
    assert f"in yours, {next(iter(change))} is" in work.write(*flags, status=2)[1]
    assert identities(work.data) == before


def test_a_dry_run_prints_sizes_and_warnings_and_writes_nothing(work):
    work.save({"tensors": {"a": "uint8[1000000,224,224,3]", "b": "int64[1000000] name=a"}})
    out, err = work.write("--dry-run", "--worker", "1/2")
    assert "(150528000000 bytes) in 561 shards of up to 1783 rows" in out
    assert "(150536000000 bytes) in 562 shards" in out
    assert out.endswith("in 281 shards\n")
    assert 'warning: tensors "a" and "b" draw the same' in err
    assert not work.data.exists()


@pytest.mark.parametrize(
    ("change", "flags", "named"),
    [
        ({"shard_byte": 1}, [], "shard_byte"),
        ({"tensors": {"../up": "uint8[1]"}}, [], "../up"),
        ({"tensors": {"x": "float32[2] normal(@absent.npy)"}}, [], "absent.npy"),
        ({}, ["--worker", "2/2"], "2/2"),
        ({}, ["--threads", "many"], "many"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(work, change, flags, named):
    work.save(PLAN, **change)
    assert named in work.write(*flags, status=2)[1]
    assert os.listdir(work.folder) == ["plan.json"]


def test_json_is_whole_even_when_verify_cannot_run(work):
    report = json.loads(work.run("dataset", "verify", "absent", "--json", status=1)[0])
    assert not report["ok"]
    assert "not a dataset" in report["error"]


def test_parameter_files_are_found_beside_the_plan_and_kept_in_the_dataset(work):
    plans = work.folder / "plans"
    plans.mkdir()
    means = np.array([0.1, 1e300, -7])
    np.save(plans / "mean.npy", means)
    (plans / "p.json").write_text('{"tensors": {"x": "float64[2,3] normal(@mean.npy, 0)"}}')
    work.run("dataset", "write", "plans/p.json", "data")
    (plans / "mean.npy").unlink()
    np.testing.assert_array_equal(np.load(work.data / "x/00000.npy"), [means, means])
    assert work.problems(status=0) == {}


def test_a_plan_may_come_from_standard_input(work):
    with (work.folder / "plan.json").open() as plan:
        work.run("dataset", "write", "-", "data", stdin=plan)
    assert "wrote 0 shards" in work.write()[0]


@pytest.mark.parametrize("shard_count", [10**6, 10**15])
def test_a_plan_of_very_many_shards_starts_at_once(work, shard_count):
    work.save({"shard_bytes": 8, "tensors": {"x": f"int64[{shard_count}]"}})
    assert f"in {shard_count} shards" in work.write("--dry-run")[0]
    worker = f"{shard_count - 1}/{shard_count}"
    work.write("--worker", worker)
    assert list(files(work.data / "x")) == [f"{shard_count - 1}.npy"]
    assert work.problems("--worker", worker, status=0) == {}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=lambda s: s.name)
def test_a_killed_writer_leaves_only_whole_shards(work, server, ending):
    with writer_inside_a_shard(work, server, work.data) as (writer, _):
        writer.send_signal(ending)
        finish(writer, -ending)
    missing = work.problems()
    assert len(missing) == 5
    assert {bad["problem"] for bad in missing.values()} == {"missing"}
    assert len(list(work.data.glob("x/[!.]*"))) == 6 - len(missing)
    assert f"wrote {len(missing)} shard" in work.write()[0]
    assert work.problems(status=0) == {}


def test_a_disk_that_fills_inside_a_shard_is_an_error_and_leaves_only_whole_shards(work, server):
    (work.folder / "disk").mkdir()
    with small_disk(work.folder / "disk", 64 * MIB) as disk:
        data = disk / "data"
        with writer_inside_a_shard(work, server, data) as (writer, gate):
            before = identities(data)
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(64 * MIB))
            gate.open()
            assert "No space left" in finish(writer, 1)[1]
        assert "is free" in work.write(to=data, status=1)[1]  # Now it can tell beforehand.
        assert identities(data) == before
        (disk / "filler").unlink()
        work.write(to=data)
        work.run("dataset", "verify", data)


def test_a_failed_repair_keeps_the_old_shard(work):
    work.write()
    flip(work.data / "images/00000.npy", -1)
    before = contents(work.data)
    limit_file_size = ["prlimit", "--fsize=2000"]
    assert "File too large" in work.write("--repair", through=limit_file_size, status=1)[1]
    assert contents(work.data) == before


@pytest.mark.slow
def test_ten_times_the_data_takes_no_more_memory(work):
    if programs.is_sanitized(work.cli.program):
        pytest.skip("a sanitizer holds freed memory")

    def peak_bytes(mebibytes):
        """Read while the writer lives: after its end, the figure would count this process's too."""
        work.save({"tensors": {"x": f"uint32[{mebibytes},262144] bits"}})
        peak = 0
        with work.start_writing(mebibytes, "--threads", "2") as writer:
            while writer.poll() is None:
                for line in Path(f"/proc/{writer.pid}/status").read_text().splitlines():
                    if line.startswith("VmHWM:"):
                        peak = int(line.split()[1]) << 10
                time.sleep(0.002)
            finish(writer)
        for shard in (work.folder / str(mebibytes)).glob("x/*"):
            shard.unlink()
        return peak

    assert 0 < peak_bytes(1000) < min(peak_bytes(100) + 16 * MIB, 100 * MIB)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize("folder", ["plan.json", "plan.json/data"])
def test_a_file_in_the_folders_place_is_refused(work, folder, flags):
    assert '"plan.json" is a file' in work.write(*flags, to=folder, status=1)[1]


def test_warns_before_a_share_that_cannot_fit(work):
    assert not work.write("--dry-run", to="new/data")[1]
    # Each row is a shard that no disk holds, so the real run writes nothing either.
    work.save({"tensors": {"x": f"uint8[4,{1 << 60}]"}})
    assert "needs 4 EiB more" in work.write("--dry-run", to="new/data")[1]
    assert "needs 2 EiB more" in work.write("--worker", "1/2", status=1)[1]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("{'tensors': {'x': 'f32[2]'}}", "straight double quotes"),
        ('{"tensors": {“x”: "f32[2]"}}', "straight double quotes"),
        ('{"tensors":\u00a0{"x": "f32[2]"}}', "no-break space"),
        ("seed: 42\ntensors:\n  x: f32[2]\n", "a plan is one object"),
        ('```json\n{"tensors": {"x": "f32[2]"}}\n```\n', "a plan is one object"),
    ],
)
def test_a_plan_that_is_nearly_json_gets_advice(work, text, advice):
    (work.folder / "plan.json").write_text(text, encoding="utf-8")
    assert advice in work.write(status=2)[1]
