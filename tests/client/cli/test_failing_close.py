"""On a mount that stores a file only when it is closed, a failure then is not a success."""

import json
import os

import pytest
from support.programs import built_program

FULL = "No space left on device"
PLAN = {"shard_bytes": 400, "tensors": {"x": "float32[300] normal"}}


@pytest.fixture(params=[{}, {"FAILING_CLOSE_NAMED": "1"}], ids=["unnamed", "named"])
def full(request, cli):
    """Options for a run in which closing a file under the given folder fails."""
    (cli.folder / "mount").mkdir()
    preload = {"LD_PRELOAD": str(built_program("libfailing_close.so")), **request.param}
    return lambda folder="mount": {
        "env": {**os.environ, **preload, "FAILING_CLOSE_FOLDER": str(cli.folder / folder)}
    }


def test_gen_fails_and_keeps_the_old_file(cli, full):
    cli("gen", "--shape", 9, "-o", "mount/old.npy", **full("elsewhere"))
    old = (cli.folder / "mount/old.npy").read_bytes()
    for name in ("old.npy", "new.safetensors"):
        message = cli.error("gen", "--shape", 99, "-o", f"mount/{name}", status=1, **full())
        assert name in message and FULL in message
    assert os.listdir(cli.folder / "mount") == ["old.npy"]
    assert (cli.folder / "mount/old.npy").read_bytes() == old


@pytest.mark.parametrize("command", [["gen", "-o", "-"], ["gen", "-o", "/dev/stdout"], ["digest"]])
def test_redirected_output_fails_too(cli, full, command):
    with (cli.folder / "mount/out").open("wb") as out:
        assert FULL in cli(*command, "--shape", 9, stdout=out, status=1, **full()).stderr


def test_shuffling_in_place_keeps_its_input(cli, full):
    cli("gen", "--shape", 9, "-o", "mount/x.npy")
    assert FULL in cli.error("shuffle", "mount/x.npy", "-o", "mount/x.npy", status=1, **full())
    cli("verify", "mount/x.npy", "--shape", 9)


@pytest.mark.parametrize("failing", ["mount", "mount/x"], ids=["plan", "shard"])
def test_a_dataset_fails_and_can_be_resumed(cli, full, failing):
    (cli.folder / "plan.json").write_text(json.dumps(PLAN))
    write = ["dataset", "write", "plan.json", "mount"]
    assert FULL in cli.error(*write, status=1, **full(failing))
    assert not [path for path in (cli.folder / failing).rglob("*") if path.is_file()]
    assert "wrote 3 shards" in cli(*write).stdout
    cli("dataset", "verify", "mount")
