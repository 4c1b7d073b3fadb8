"""Real nginx and HAProxy processes, on loopback."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from support.ports import ReservedPort
from support.programs import PROJECT_ROOT, tool
from support.server import PATIENCE_SECONDS, wait_until

# What makes nginx keep to a test's folder.
_NGINX_FILES = "access_log off;" + "".join(
    f"{kind}_temp_path temporary;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
)

_HAPROXY = """
defaults
  mode {mode}
  timeout connect 1s
  timeout client {idle}
  timeout server {idle}
  retries 3
  option redispatch 1
listen tensorwell
  bind {address} {protocol}
  balance roundrobin
  option httpchk GET /healthz
  default-server inter 100ms fall 1 rise 1
"""


class _Proxy(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._port = self.enter_context(ReservedPort())
        self.address = self._port.address

    def _start(self, *command: str | Path) -> None:
        process = self.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        self.callback(process.wait, PATIENCE_SECONDS)
        self.callback(process.terminate)

        def listens() -> bool:
            assert process.poll() is None, f"{command[0]} did not start"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self._port.number)) == 0

        wait_until(listens, "the proxy listens")


class Nginx(_Proxy):
    """Runs docker/nginx.conf, with these addresses, and with each key of `edits` replaced."""

    def __init__(self, folder: Path, backends: Sequence[str], edits: Mapping[str, str] = {}):
        super().__init__()
        text = (PROJECT_ROOT / "docker" / "nginx.conf").read_text()
        for old, new in {
            "127.0.0.1:50051": self.address,
            "127.0.0.1:50061": backends[0],
            "127.0.0.1:50062": backends[-1],
            "http {": "http {" + _NGINX_FILES,
            **edits,
        }.items():
            assert old in text
            text = text.replace(old, new)
        path = folder / "nginx.conf"
        user = "user root;" if os.geteuid() == 0 else ""  # Its default may not exist.
        path.write_text(f"daemon off; master_process off; pid nginx.pid; {user}\n{text}")
        self._start(tool("nginx"), "-p", folder, "-c", path, "-e", "stderr")


class Haproxy(_Proxy):
    """In "tcp" mode it passes connections on, and in "http" mode, calls.

    `checks` gives the metrics address of each backend whose health it should watch.
    """

    def __init__(
        self,
        folder: Path,
        backends: Sequence[str],
        mode: str,
        idle: str,
        checks: Mapping[str, str],
    ):
        super().__init__()
        protocol = "proto h2" if mode == "http" else ""
        text = _HAPROXY.format(mode=mode, idle=idle, address=self.address, protocol=protocol)
        for index, backend in enumerate(backends):
            port = checks.get(backend, "").rpartition(":")[2]
            check = f"check port {port} check-proto h1" if port else ""
            text += f"  server s{index} {backend} {protocol} {check}\n"
        (folder / "haproxy.cfg").write_text(text)
        self._start(tool("haproxy"), "-db", "-f", folder / "haproxy.cfg")
