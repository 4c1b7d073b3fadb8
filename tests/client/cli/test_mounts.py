"""Writing to mounts that lack rename, link or unlink: with injected rules, and on real rclone."""

import contextlib
import fcntl
import json
import os
import subprocess

import pytest
from support import bucket
from support.gate import Gate
from support.programs import built_program, tool
from support.server import PATIENCE_SECONDS, wait_until

PLAN = {"shard_bytes": 40_000, "tensors": {"x": "float32[200000] normal", "y": "int8[9]"}}
MOUNTPOINT = "no-link no-rename no-unlink no-overwrite no-editing"
STORED_PLAN = "tensorwell-plan.json"
MIB = 1 << 20
ONE_SHARD = {"tensors": {"x": f"uint8[{16 * MIB}] bits"}}


@pytest.fixture
def mount(cli):
    (cli.folder / "plan.json").write_text(json.dumps(PLAN))
    (cli.folder / "mount").mkdir()
    return cli.folder / "mount"


def under(rules, mount):
    preload = str(built_program("libstrict_mount.so"))
    variables = {"LD_PRELOAD": preload, "STRICT_MOUNT": str(mount), "STRICT_MOUNT_RULES": rules}
    return {"env": os.environ | variables}


def write_together(cli, folders, *flags, workers=("0/2", "1/2", "0/1", "0/1"), **options):
    with contextlib.ExitStack() as stack:
        running = [
            stack.enter_context(
                cli.start("dataset", "write", "plan.json", folder, "--worker", w, *flags, **options)
            )
            for folder, w in zip(folders, workers, strict=True)
        ]
        for process in running:
            _, errors = process.communicate()
            assert process.returncode == 0, errors


def test_without_the_flag_the_error_names_it(cli, mount):
    for words in (
        ["gen", "--shape", 9, "-o", mount / "x.npy"],
        ["dataset", "write", "plan.json", mount],
    ):
        assert "--in-place" in cli.error(*words, status=1, **under(MOUNTPOINT, mount))


def test_gen_in_place(cli, mount):
    cli("gen", "--shape", 9, "-o", mount / "x.npy", "--in-place", **under(MOUNTPOINT, mount))
    cli(
        "gen",
        "--plan",
        "plan.json",
        "-o",
        mount / "x.safetensors",
        "--in-place",
        **under(MOUNTPOINT, mount),
    )
    again = ["gen", "--shape", 5, "-o", mount / "x.npy", "--in-place"]
    assert "--allow-overwrite" in cli.error(*again, status=1, **under(MOUNTPOINT, mount))
    cli("verify", mount / "x.npy", "--shape", 9)
    for size in 5, 50:
        again[2] = size
        cli(*again, **under(MOUNTPOINT.replace("no-overwrite", ""), mount))
        cli("verify", mount / "x.npy", "--shape", size)
    cli("verify", mount / "x.safetensors")
    assert sorted(os.listdir(mount)) == ["x.npy", "x.safetensors"]


@pytest.mark.parametrize(
    ("rules", "flags"),
    [(MOUNTPOINT, ["--in-place"]), ("no-link no-rename", ["--in-place"]), ("no-link", [])],
)
def test_workers_with_one_plan_never_fail_each_other(cli, mount, rules, flags):
    for attempt in range(3):
        folder = mount / str(attempt)
        write_together(cli, [folder] * 4, *flags, **under(rules, mount))
        cli("dataset", "verify", folder)
        assert not list(folder.rglob(".*"))


@pytest.mark.parametrize("abandoned", [False, True])
def test_one_of_two_plans_wins_without_hard_links(cli, mount, abandoned):
    if abandoned:
        (mount / STORED_PLAN).write_text("{")
    for seed in 0, 1:
        (cli.folder / f"{seed}.json").write_text(json.dumps({"seed": seed, **ONE_SHARD}))
    before = os.listdir(mount)
    with contextlib.ExitStack() as stack:
        workers = []
        for seed, rules in [(0, "no-link slow-rename"), (1, "no-link")] * 2:
            write = ["dataset", "write", f"{seed}.json", mount]
            workers.append(stack.enter_context(cli.start(*write, **under(rules, mount))))
            wait_until(lambda: os.listdir(mount) != before, "the first has begun to write")
        errors = [worker.communicate()[1] for worker in workers]
    winner = int(json.loads((mount / STORED_PLAN).read_text())["seed"])
    assert [w.returncode for w in workers] == [[0, 2] * 2, [2, 0] * 2][winner], errors
    assert b"different plan" in errors[1 - winner]
    cli("dataset", "verify", mount)
    assert sorted(os.listdir(mount)) == [STORED_PLAN, "x"]


@contextlib.contextmanager
def held_writer(cli, server, words, path, after):
    """Yields a command that has fetched `after` bytes for `path`, and the gate that holds it."""
    with Gate(after) as gate:
        remote = ["--server", gate.before(server), "--silence-timeout", 600]
        with cli.start(*words, "--in-place", *remote) as writer:
            gate.wait_until_shut()
            wait_until(lambda: path.stat().st_size > after // 2, "it has written some")
            yield writer, gate


@pytest.mark.parametrize("rival", ["worker", "emptier"])
@pytest.mark.parametrize("command", ["dataset", "gen"])
def test_a_rival_that_is_killed_in_place_leaves_no_gap(cli, mount, server, command, rival):
    (cli.folder / "plan.json").write_text(json.dumps(ONE_SHARD))
    words, path = ["dataset", "write", "plan.json", mount], mount / "x/00000.npy"
    if command == "gen":
        path = mount / "x.safetensors"
        words = ["gen", "--plan", "plan.json", "-o", path]
    with held_writer(cli, server, words, path, after=12 * MIB) as (writer, gate):
        if rival == "worker":
            with held_writer(cli, server, words, path, after=3 * MIB) as (other, _):
                other.kill()
        else:
            os.truncate(path, 0)
        gate.open()
        _, errors = writer.communicate()
    if (command, rival) == ("gen", "emptier"):
        assert writer.returncode == 1 and b"another program" in errors
    else:
        assert writer.returncode == 0, errors
        cli(*["verify", path] if command == "gen" else ["dataset", "verify", mount])


def test_a_rerun_in_place_rewrites_a_shard_of_full_size_with_a_gap(cli, mount):
    write = ["dataset", "write", "plan.json", mount, "--in-place"]
    cli(*write)
    with (mount / "x/00003.npy").open("r+b") as shard:
        shard.seek(4096)
        shard.write(bytes(4096))
    assert "wrote 1 shard " in cli(*write).stdout
    cli("dataset", "verify", mount)


def test_a_worker_waits_while_the_plan_is_locked_or_half_written(cli, mount):
    cli("dataset", "write", "plan.json", "whole")
    text = (cli.folder / "whole" / STORED_PLAN).read_bytes()
    write = ["dataset", "write", "plan.json", mount, "--in-place"]
    with (mount / STORED_PLAN).open("wb", buffering=0) as plan:
        fcntl.flock(plan, fcntl.LOCK_EX)
        with cli.start(*write, **under(MOUNTPOINT, mount)) as worker:
            for step in (lambda: plan.write(text[:50]), lambda: fcntl.flock(plan, fcntl.LOCK_UN)):
                step()
                with pytest.raises(subprocess.TimeoutExpired):
                    worker.wait(0.3)
            plan.write(text[50:])
            assert worker.wait() == 0
    cli("dataset", "verify", mount)


def test_what_a_killed_writer_left_in_place_is_rewritten(cli, mount):
    write = ["dataset", "write", "plan.json", mount, "--in-place"]
    (mount / STORED_PLAN).write_text('{\n  "format_version"')
    assert "File too large" in cli(*write, through=["prlimit", "--fsize=2000"], status=1).stderr
    assert {path.stat().st_size for path in mount.glob("x/*")} & {2000}
    assert "short" in cli(*write).stdout
    cli("dataset", "verify", mount)


def test_in_place_never_writes_through_a_link(cli, mount):
    cli("dataset", "write", "plan.json", mount)
    (cli.folder / "precious").write_text("precious")
    for number, make in enumerate([os.symlink, os.link]):
        (mount / f"x/{number:05}.npy").unlink()
        make(cli.folder / "precious", mount / f"x/{number:05}.npy")
    cli("dataset", "write", "plan.json", mount, "--in-place")
    cli("dataset", "verify", mount)
    assert (cli.folder / "precious").read_text() == "precious"


@contextlib.contextmanager
def rclone_mount(s3, remote, folder):
    folder.mkdir()
    settings = {"PROVIDER": "SeaweedFS", "ENDPOINT": s3.options["endpoint_url"]}
    settings |= {"ACCESS_KEY_ID": bucket.KEY, "SECRET_ACCESS_KEY": bucket.SECRET}
    env = {f"RCLONE_S3_{key}": value for key, value in settings.items()}
    command = [tool("rclone"), "mount", f":s3:{remote}", folder, "--config=", "--dir-cache-time=1s"]
    with subprocess.Popen(command, env={"PATH": os.environ["PATH"], **env}) as rclone:
        try:
            wait_until(lambda: folder.is_mount() or rclone.poll() is not None, "rclone has mounted")
            if not folder.is_mount():
                pytest.skip("this machine cannot mount with FUSE")
            yield folder
        finally:
            rclone.terminate()
            rclone.wait(PATIENCE_SECONDS)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--in-place"]], ids=["renaming", "in-place"])
def test_workers_on_two_real_mounts_of_a_bucket(cli, mount, s3, flags):
    remote = f"data/mounted-{len(flags)}"
    with rclone_mount(s3, remote, mount / "a") as a, rclone_mount(s3, remote, mount / "b") as b:
        write_together(cli, [a, a, b, b], *flags, workers=["0/4", "1/4", "2/4", "3/4"])
        (a / "x/00004.npy").write_text("short")
        cli("dataset", "write", "plan.json", a, "--worker", "0/4", *flags)
    s3.files.get(f"{remote}/", str(cli.folder / "copy"), recursive=True)
    cli("dataset", "verify", "copy")
