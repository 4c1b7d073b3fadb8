"""--fail-skips catches every way of skipping."""

import os
import subprocess
import sys

import pytest

from support.programs import PROJECT_ROOT

SKIPS = {
    "module": "pytest.importorskip('absent_package')",
    "test": "def test_it(): pytest.importorskip('absent_package')",
    "marker": "@pytest.mark.skip(reason='absent_package')\ndef test_it(): pass",
    "fixture": "@pytest.fixture\ndef it(): pytest.skip('absent_package')\ndef test_it(it): pass",
}


def passes(folder, code, *flags):
    (folder / "test_it.py").write_text(f"import pytest\n{code}\ndef test_other(): pass\n")
    (folder / "test_more.py").write_text("def test_more(): pass\n")
    settings = {"PYTHONPATH": str(PROJECT_ROOT / "tests")}
    command = [sys.executable, "-m", "pytest", "-p", "support.skips", *flags]
    result = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True)
    assert result.returncode == 0 or b"--fail-skips makes this a failure" in result.stdout
    return result.returncode == 0


@pytest.mark.parametrize("code", SKIPS.values(), ids=SKIPS)
def test_a_skip_fails(tmp_path, code):
    assert not passes(tmp_path, code, "--fail-skips", "--allow-skip=another_package")


@pytest.mark.parametrize("flags", [[], ["--fail-skips", "--allow-skip=absent_package"]])
def test_a_skip_may_be_allowed(tmp_path, flags):
    assert passes(tmp_path, SKIPS["module"], *flags)
