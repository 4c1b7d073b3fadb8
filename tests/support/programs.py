"""Where the tests find the programs that they run."""

import os
import shutil
import sys
import unittest
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("TENSORWELL_BIN_DIR", PROJECT_ROOT / "build" / "bin")).resolve()


def built_program(name: str) -> Path:
    path = BIN_DIR / name
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: build it, or set TENSORWELL_BIN_DIR")
    return path


def find_tool(name: str) -> str | None:
    """A tool on PATH, beside this Python, in the project's virtual environment, or in /usr/sbin."""
    folders = [*os.get_exec_path(), Path(sys.executable).parent, PROJECT_ROOT / ".venv" / "bin"]
    folders.append("/usr/sbin")
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def tool(name: str) -> str:
    """As find_tool, but skips the test if there is none."""
    path = find_tool(name)
    if path is None:
        raise unittest.SkipTest(f"{name} is not installed: run scripts/setup")
    return path


def is_sanitized(program: Path) -> bool:
    """Whether AddressSanitizer is built in, which makes resident memory meaningless."""
    return b"__asan_init" in program.read_bytes()
