"""The release's number, wherever it appears, and the numbers that `find_package` accepts."""

import re
import subprocess
from pathlib import Path

import pytest
from support.programs import PROJECT_ROOT, tool

VERSION = re.search(r"tensorwell VERSION (\S+)", (PROJECT_ROOT / "CMakeLists.txt").read_text())[1]
MAJOR, MINOR, _ = map(int, VERSION.split("."))
RELEASED = sorted(path.parent.name for path in Path(__file__).parent.glob("*/commands.txt"))


def test_the_programs_report_it(command_program, server_program):
    for program in (command_program, server_program):
        assert subprocess.check_output([program, "--version"], text=True).split()[1] == VERSION


def test_the_python_package_reports_it():
    assert pytest.importorskip("tensorwell").__version__ == VERSION


def test_the_changelog_has_each_release():
    sections = re.findall(r"^## (.*)", (PROJECT_ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert set(sections) - {"Unreleased"} == {VERSION, *RELEASED}


def test_the_manifests_name_its_images():
    text = "".join(path.read_text() for path in PROJECT_ROOT.glob("docker/kubernetes/*.yaml"))
    assert set(re.findall(r"image: \S*tensorwell\S*:(\S+)", text)) == {VERSION}


@pytest.mark.parametrize(
    ("wanted", "is_found"),
    [
        *((v.rpartition(".")[0], True) for v in [*RELEASED, VERSION]),
        (f"{MAJOR}.{MINOR + 1}", False),
    ],
)
def test_find_package_accepts_earlier_releases_and_no_later_one(wanted, is_found, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user LANGUAGES CXX)\n"
        f"find_package(tensorwell {wanted} REQUIRED COMPONENTS element)\n"
    )
    command = [tool("cmake"), "-S", tmp_path, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode == 0) == is_found, result.stderr
    assert is_found or f"version: {VERSION}" in result.stderr
