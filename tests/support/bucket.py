"""A real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

from support.ports import ReservedPort
from support.programs import tool
from support.server import wait_until

KEY, SECRET = "test-key", "test-secret"

# Even a client that is given no options then reaches no other host, and reads nobody's keys.
ISOLATION = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": ",".join(filter(None, [os.getenv("no_proxy"), "127.0.0.1"])),
}


class S3Server:
    """It has one bucket, "data", which takes writes once this returns."""

    def __init__(self, folder: Path) -> None:
        program = tool("weed")
        import s3fs

        flags = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        self._reserved = contextlib.ExitStack()
        ports = {flag: self._reserved.enter_context(ReservedPort()).number for flag in flags}
        user = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        settings = {
            **ports,
            "ip": "127.0.0.1",
            "dir": folder,
            "s3.config": folder / "users.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 4096,
            "volume.max": 32,
            "volume.minFreeSpace": "1MiB",
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
        }
        with (folder / "log").open("wb") as log:
            command = [program, "server", "-s3", *(f"-{k}={v}" for k, v in settings.items())]
            # It ends with this process, even if that is killed.
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command], cwd=folder, stdout=log, stderr=log
            )
        self.port = ports["s3.port"]
        self.options: dict[str, Any] = {
            "endpoint_url": f"http://127.0.0.1:{self.port}",
            "key": KEY,
            "secret": SECRET,
        }
        self.files = s3fs.S3FileSystem(**self.options, use_listings_cache=False)

        def is_ready() -> bool:
            assert self._process.poll() is None, (folder / "log").read_text()[-4000:]
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                self.files.makedirs("data", exist_ok=True)
                self.files.pipe_file("data/ready", bytes(1 << 16))
                return True
            return False

        try:
            wait_until(is_ready, "the S3 server takes writes")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._reserved.close()
