"""scripts/compare-frameworks answers what it can before it downloads anything."""

import os
import subprocess

from support.programs import PROJECT_ROOT


def run(tmp_path, *arguments):
    settings = {"TENSORWELL_FRAMEWORKS_VENV": str(tmp_path / "venv"), "PYTHON": "false"}
    return subprocess.run(
        [PROJECT_ROOT / "scripts" / "compare-frameworks", *arguments],
        env=os.environ | settings | {"TENSORWELL_BIN_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )


def test_help_needs_no_framework(tmp_path):
    result = run(tmp_path, "--help")
    assert result.returncode == 0
    assert "--cases" in result.stdout


def test_a_missing_command_is_reported_first(tmp_path):
    result = run(tmp_path, "torch")
    assert result.returncode == 2
    assert f"{tmp_path}/tensorwell is missing" in result.stderr
