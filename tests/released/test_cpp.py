"""Runs each release's C++ programs, which work in the current folder."""

import subprocess
from pathlib import Path

import pytest
from support.programs import built_program
from support.server import PATIENCE_SECONDS

MAINS = sorted(Path(__file__).parent.glob("*/cpp/*/main.cc"))


@pytest.mark.parametrize("name", [f"released_{p.parts[-4]}_{p.parts[-2]}" for p in MAINS])
def test_a_program_still_works(name, server, tmp_path):
    command = [built_program(name), server.address]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE_SECONDS)
