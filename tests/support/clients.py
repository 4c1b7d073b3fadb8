"""The command and the Python package behind one interface, so that one test can drive both.

As a program, this module is the Python client in a process of its own.
"""

import dataclasses
import hashlib
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support.programs import PROJECT_ROOT, built_program
from support.server import PATIENCE_SECONDS

# A test shortens only the timeout that it is about.
_PATIENT = dict.fromkeys(("connect_timeout", "retry_timeout", "silence_timeout"), PATIENCE_SECONDS)


@dataclasses.dataclass(frozen=True)
class Job:
    """A "tensor" or a "digest" of one recipe, or a "batch" of several."""

    kind: str
    recipes: Sequence[str]
    first_row: int = 0

    def plan(self) -> dict[str, str]:
        return {f"t{index:05}": recipe for index, recipe in enumerate(self.recipes)}


@dataclasses.dataclass
class Outcome:
    """The SHA-256 of the bytes. Or else an error: an exit status, or the name of an exception."""

    sha256: str | None = None
    error: int | str | None = None
    message: str = ""


class CommandClient:
    def __init__(self, folder: Path):
        self._folder = folder

    def run(
        self, job: Job, server: str | None, through: Sequence[object] = (), **options: Any
    ) -> Outcome:
        """`options` are keywords of tensorwell.Server. `through` is a command that runs it."""
        output = self._folder / "output.safetensors"
        if job.kind == "batch":
            (self._folder / "plan.json").write_text(json.dumps({"tensors": job.plan()}))
            arguments = ["gen", "--plan", self._folder / "plan.json", "-o", output]
        else:
            arguments = ["digest"] if job.kind == "digest" else ["gen", "-o", "-"]
            arguments += ["--recipe", job.recipes[0], "--slice", f"{job.first_row}:"]
        if server is not None:
            for name, value in {"server": server, **_PATIENT, **options}.items():
                arguments += ["--" + name.replace("_", "-"), value]
        result = _run([*through, built_program("tensorwell"), *arguments])
        message = result.stderr.decode()
        if result.returncode != 0:
            assert not output.exists()
            return Outcome(error=result.returncode, message=message)
        if job.kind == "digest":
            return Outcome(result.stdout.decode().split()[0], message=message)
        data = _take_tensors(output) if job.kind == "batch" else result.stdout
        return Outcome(hashlib.sha256(data).hexdigest(), message=message)


class PythonClient:
    def run(
        self, job: Job, server: str | None, through: Sequence[object] = (), **options: Any
    ) -> Outcome:
        """As CommandClient.run."""
        if through:
            call = json.dumps([dataclasses.asdict(job), server, options], default=str)
            tests = str(PROJECT_ROOT / "tests")
            code = f"import sys; sys.path.append({tests!r}); import support.clients as c; c.main()"
            result = _run([*through, sys.executable, "-c", code, call])
            assert result.returncode == 0, result.stderr.decode()
            return Outcome(**json.loads(result.stdout))

        import tensorwell as tw

        source = None if server is None else tw.Server(server, **{**_PATIENT, **options})
        try:
            if job.kind == "batch":
                arrays = list(tw.Plan(job.plan()).read(server=source).values())
            else:
                tensor = tw.Tensor.from_recipe(job.recipes[0], server=source)
                if job.kind == "digest":
                    return Outcome(tensor.digest(slice(job.first_row, None)))
                arrays = [tensor[job.first_row :]]
        except (tw.ServerError, OSError, ValueError) as error:
            return Outcome(error=type(error).__name__, message=str(error))
        return Outcome(hashlib.sha256(b"".join(a.tobytes() for a in arrays)).hexdigest())


class Client:
    """Runs jobs with one of the clients, and checks how they end."""

    def __init__(self, name: str, folder: Path):
        self.name = name
        self._command = CommandClient(folder)
        self._runner = self._command if name == "command" else PythonClient()

    def succeeds(self, job: Job, server: str, **options: Any) -> Outcome:
        """With the bytes that the command makes in-process."""
        outcome = self._runner.run(job, server, **options)
        assert outcome.error is None, outcome.message
        if repr(job) not in _expected:
            _expected[repr(job)] = self._command.run(job, None).sha256
        assert outcome.sha256 == _expected[repr(job)]
        return outcome

    def fails(self, job: Job, server: str, error: Mapping[str, object], **options: Any) -> str:
        """With one of the errors below. Returns its message."""
        outcome = self._runner.run(job, server, **options)
        assert outcome.error == error[self.name], outcome
        return outcome.message


CLIENTS = ("command", "python")

GAVE_UP = {"command": 1, "python": "ConnectionError"}
TIMED_OUT = {"command": 1, "python": "TimeoutError"}
REFUSED = {"command": 1, "python": "ServerError"}
NOT_UNDERSTOOD = {"command": 2, "python": "ServerError"}
INVALID = {"command": 2, "python": "ValueError"}
DENIED = {"command": 1, "python": "PermissionError"}

_expected: dict[str, str | None] = {}


def _run(command: Sequence[object]) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(
        list(map(str, command)), capture_output=True, timeout=2 * PATIENCE_SECONDS
    )


def _take_tensors(path: Path) -> bytes:
    """The data of a .safetensors file, in the order of the names. The file is removed."""
    content = path.read_bytes()
    path.unlink()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    spans = [header[name]["data_offsets"] for name in sorted(header) if name != "__metadata__"]
    return b"".join(content[start + begin : start + end] for begin, end in spans)


def main() -> None:
    job, server, options = json.loads(sys.argv[1])
    print(json.dumps(dataclasses.asdict(PythonClient().run(Job(**job), server, **options))))
