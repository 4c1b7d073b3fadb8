"""Clients generated from a release's .proto files keep compiling, and keep working."""

import subprocess
from pathlib import Path

import pytest
from support.programs import PROJECT_ROOT, tool

RELEASED = sorted(Path(__file__).parent.glob("*/protocol.binpb"))


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.parent.name)
def test_nothing_in_the_protocol_is_broken(released):
    subprocess.run([tool("buf"), "breaking", "--against", released], cwd=PROJECT_ROOT, check=True)
