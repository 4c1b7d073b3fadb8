"""Runs the built `tensorwell` command."""

import contextlib
import os
import subprocess
import threading

import pytest
from support.server import PATIENCE_SECONDS


class Command:
    """Runs in the test's own folder."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder

    def __call__(self, *arguments, status=0, through=(), **options):
        """Runs to the end, and checks the exit status.

        `through` is a command, such as prlimit, that sets something up and then runs the rest.
        A `preexec_fn` would restart grpcio's threads in the child, which can then abort.
        """
        options = {"stdout": subprocess.PIPE, "text": True, **options}
        result = subprocess.run(
            [*through, self.program, *map(str, arguments)],
            cwd=self.folder,
            stderr=subprocess.PIPE,
            timeout=PATIENCE_SECONDS,
            **options,
        )
        assert result.returncode == status, result.stderr
        return result

    def raw(self, *arguments):
        return self("gen", *arguments, "-o", "-", text=False).stdout

    def digest(self, *arguments):
        return self("digest", *arguments).stdout.split()[0]

    def error(self, *arguments, status=2, **options):
        """The message of a run that must fail, and print nothing else."""
        result = self(*arguments, status=status, **options)
        assert not result.stdout
        return result.stderr

    @contextlib.contextmanager
    def start(self, *arguments, through=(), **options):
        """A running command, which is killed if it hangs or outlives the block."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [*through, self.program, *map(str, arguments)]
        with subprocess.Popen(command, cwd=self.folder, **options) as process:
            watchdog = threading.Timer(5 * PATIENCE_SECONDS, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()

    def files(self):
        return sorted(os.listdir(self.folder))


@pytest.fixture
def cli(command_program, tmp_path):
    return Command(command_program, tmp_path)


@pytest.fixture(params=["in-process", "remote"])
def source(request):
    """The flags for each place where a tensor can be made."""
    if request.param == "in-process":
        return []
    return ["--server", request.getfixturevalue("server").address, "--silence-timeout", "60"]
