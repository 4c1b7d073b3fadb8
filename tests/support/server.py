"""Runs real tensorwell-server processes on loopback."""

import base64
import json
import os
import select
import signal
import subprocess
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from support.ports import ReservedPort
from support.programs import built_program

# Long enough for a sanitized build on a busy machine. Only a failing test waits this long.
PATIENCE_SECONDS = 60.0

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)
    return result


def server_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment, without settings that would reconfigure a server."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TENSORWELL_")}
    return inherited | dict(extra or {})


class Server:
    """A server that is ready for calls.

    Unless told otherwise, it listens on a port that stays reserved until `close`. A test can
    therefore kill it and start another at its address.
    """

    def __init__(
        self,
        *flags: object,
        log_path: Path,
        env: Mapping[str, str] | None = None,
        through: Sequence[str] = (),
    ):
        """`through` is a command that ends by becoming the server."""
        arguments = [str(flag) for flag in flags]
        self._reserved = ReservedPort()
        environment = server_environment(
            {"TENSORWELL_LISTEN": self._reserved.address, **(env or {})}
        )
        self.log_path = log_path
        self._killed = False
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*through, built_program("tensorwell-server"), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                text=True,
            )
        assert self.process.stdout is not None
        self.stdout = self.process.stdout
        ready, _, _ = select.select([self.stdout], [], [], PATIENCE_SECONDS)
        line = self.stdout.readline() if ready else ""
        if not line.startswith("listening on "):
            self.kill()
            self.stdout.close()
            self._reserved.close()
            raise RuntimeError(f"the server did not start: {line}{log_path.read_text()}")
        self.address = line.removeprefix("listening on ").strip()
        is_socket = self.address.startswith("unix:")
        self.port = 0 if is_socket else int(self.address.rpartition(":")[2])
        self.pid = self.process.pid

    def next_address(self) -> str:
        """For a server with several `--listen` addresses: each after the first, in order."""
        return str(self.stdout.readline().removeprefix("listening on ").strip())

    def reload(self) -> dict[str, Any]:
        """Sends SIGHUP, and returns the log's record of it."""
        before = len(self.logs("reload"))
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.logs("reload")[before:], "it has reloaded")[0]

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.thaw()
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        """Returns once every thread has stopped, which can be well after the signal."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        """Stops the server. Fails if it crashed, or if a sanitizer found a fault."""
        try:
            status = self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            self.stdout.close()
            self._reserved.close()
        if status != 0 and not self._killed:
            log = self.log_path.read_text(errors="replace")
            raise RuntimeError(f"the server exited with status {status}:\n{log[-8000:]}")

    def logs(self, event: str | None = None) -> list[dict[str, Any]]:
        """The log records written so far, or those of one event."""
        whole_lines = self.log_path.read_text(errors="replace").split("\n")[:-1]
        records = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [record for record in records if event in (None, record["event"])]

    def page(self, path: str, password: str | None = None) -> str:
        """From the metrics port. Start the server with `--metrics-listen 127.0.0.1:0`."""
        address = wait_until(lambda: self.logs("start"), "the start is logged")[0]["metrics"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        if password is not None:
            login = base64.b64encode(f"prometheus:{password}".encode()).decode()
            direct.addheaders = [("Authorization", f"Basic {login}")]
        with direct.open(f"http://{address}{path}", timeout=PATIENCE_SECONDS) as page:
            return str(page.read().decode())

    def metrics_text(self, password: str | None = None) -> str:
        return self.page("/metrics", password)

    def metrics(self, password: str | None = None) -> dict[str, float]:
        """Each sample by its name and labels, spelt as on the page."""
        page = self.metrics_text(password)
        lines = [line for line in page.splitlines() if line and line[0] != "#"]
        return {name: float(value) for name, _, value in (s.rpartition(" ") for s in lines)}

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
