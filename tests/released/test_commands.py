"""Replays each release's commands.txt.

`# ` starts a section, which runs in a new folder with a copy of `stored/`. `$ ` starts a Bash
command. Its standard output follows, and then `[N]` if its exit status is not 0.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.server import PATIENCE_SECONDS

SECTIONS = [
    pytest.param(path.parent, text, id=f"{path.parent.name}: {title}")
    for path in sorted(Path(__file__).parent.glob("*/commands.txt"))
    for section in ("\n" + path.read_text()).split("\n# ")[1:]
    for title, text in [section.split("\n", 1)]
]

# Transformers 4 refused the first release's .safetensors files for want of `"format":"pt"`. Where
# 0.1.0 pinned such a file, the digest is taken with that key, and its padding, cut out again.
WITHOUT_FORMAT_KEY = """
import sys
data = open(sys.argv[1], "rb").read()
end = 8 + int.from_bytes(data[:8], "little")
before, after = data[8:end].rstrip().split(b'"format":"pt",')
header = before + after + b" " * (-len(before + after) % 8)
open(sys.argv[1], "wb").write(len(header).to_bytes(8, "little") + header + data[end:])
"""
PINNED_FILE = re.compile(r"sha256sum (\S+\.safetensors)$")


@pytest.fixture
def variables(bin_dir, server, start_server, certificates, tmp_path):
    """What the commands may use. $SECURE wants mutual TLS and the token, and $DEAD refuses."""
    (tmp_path / "token").write_text("open-sesame-open-sesame\n")
    flags = [*certificates.server_flags(mutual=True), "--token-file", tmp_path / "token"]
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield {
            "PATH": f"{bin_dir}{os.pathsep}{os.environ['PATH']}",
            "LC_ALL": "C",
            "PYTHON": sys.executable,
            "WITHOUT_FORMAT_KEY": WITHOUT_FORMAT_KEY,
            "SERVER": server.address,
            "SECURE": start_server(*flags).address,
            "DEAD": f"127.0.0.1:{reserved.getsockname()[1]}",
            "CA": str(certificates.ca),
            "CERT": str(certificates.client_cert),
            "KEY": str(certificates.client_key),
        }


@pytest.mark.parametrize(("release", "text"), SECTIONS)
def test_commands_still_work(release, text, variables, tmp_path):
    shutil.copytree(release / "stored", tmp_path / "stored")
    steps = ("\n" + text).split("\n$ ")[1:]
    assert steps
    for step in steps:
        command, *expected = step.rstrip("\n").split("\n")
        if release.name == "0.1.0":
            command = PINNED_FILE.sub(r'$PYTHON -c "$WITHOUT_FORMAT_KEY" \1 && \g<0>', command)
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=os.environ | variables | {"RELEASE": str(release)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        status = [f"[{result.returncode}]"] if result.returncode else []
        assert result.stdout.splitlines() + status == expected, f"{command}\n{result.stderr}"
