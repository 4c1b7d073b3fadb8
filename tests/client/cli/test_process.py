"""Signals, full disks, closed pipes and the terminal."""

import os
import pty
import signal
from pathlib import Path

import pytest
from support.server import wait_until

# Slow to make, so that it never finishes and never fills a disk.
SLOW = ["--recipe", "float32[200000000] beta(0.01,0.01)", "--threads", "1"]
ENDLESS = ["--recipe", "uint8[1000000000000]"]


def bytes_written(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str)
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(cli, source, number):
    (cli.folder / "a.npy").write_text("precious")
    # A test runner in the background hands down ignored signals.
    heed = ["env", f"--default-signal={number.name}"]
    with cli.start("gen", *SLOW, "-o", "a.npy", *source, through=heed) as process:
        wait_until(lambda: bytes_written(process) > 1_000_000, "it writes")
        process.send_signal(number)
        assert process.wait() == -number
        assert process.stderr.read() == b""
    assert cli.files() == ["a.npy"]
    assert (cli.folder / "a.npy").read_text() == "precious"


def test_a_signal_ends_a_command_blocked_on_its_pipe(cli, source):
    with cli.start("gen", *ENDLESS, "-o", "-", *source) as process:
        process.stdout.read(1)
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_a_closed_pipe_ends_the_command_quietly(cli, source):
    with cli.start("gen", *ENDLESS, "-o", "-", *source) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    "arguments", ["gen --shape 2", "gen --shape 2 -o -", "digest --shape 2", "--help", "info"]
)
def test_a_full_standard_output_is_an_error(cli, arguments):
    with open("/dev/full", "w") as full:
        assert "space" in cli.error(*arguments.split(), stdout=full, status=1)


def test_a_closed_standard_output_is_an_error(cli, source):
    close_output = ["sh", "-c", 'exec "$@" >&-', "sh"]
    cli("gen", "--shape", "2", "-o", "-", *source, through=close_output, status=1)


def test_a_write_that_runs_out_of_room_leaves_the_old_file(cli, source):
    (cli.folder / "a.npy").write_text("precious")
    flags = ["--shape", "2000000", "-o", "a.npy", *source]
    assert "a.npy" in cli.error("gen", *flags, through=["prlimit", "--fsize=3000000"], status=1)
    assert cli.files() == ["a.npy"]
    assert (cli.folder / "a.npy").read_text() == "precious"


def test_a_file_that_cannot_be_made_is_an_error(cli):
    assert "a.bin" in cli.error("gen", "--shape", "1000000000,1000000", "-o", "a.bin", status=1)
    assert "absent" in cli.error("gen", "--shape", "2", "-o", "absent/a.bin", status=1)
    assert cli.files() == []


def test_a_terminal_shows_a_progress_bar_which_is_erased(cli):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with (
        open(screen, "rb", buffering=0) as reader,
        cli.start("digest", *ENDLESS, stderr=terminal, env=environment) as process,
    ):
        os.close(terminal)
        shown = b""
        while b" left" not in shown:
            shown += reader.read(1000)
        process.terminate()
        with pytest.raises(OSError):  # How a terminal ends.
            while True:
                shown += reader.read(1000)
    assert b"0%" in shown and b"GiB" in shown
    assert shown.endswith(b"\r\x1b[K")
