"""Configuring the project refuses what breaks core's floor plan."""

import shutil
import subprocess

import pytest
from support.programs import PROJECT_ROOT, tool

FAULTS = [
    ("spec/recipe.cc", '"tensorwell/core/kernel/output.h"', "includes kernel/output.h, which is"),
    ("base/text.h", '"tensorwell/core/dtype.h"', "core/base/text.h includes dtype.h"),
    ("recipe.h", '"tensorwell/core/generator.h"', "core/recipe.h includes generator.h"),
    ("engines/jump.h", '"../read/layout.h"', "includes ../read/layout.h"),
    ("read/tensor.cc", "<grpcpp/grpcpp.h>", "includes grpcpp/grpcpp.h"),
    ("files/npy.cc", '"tensorwell/client/client.h"', "includes tensorwell/client/client.h"),
    ("tensor.h", '"tensorwell/core/base/text.h"', "core/tensor.h is installed, but includes"),
    ("loose.cc", "<string>", "core/loose.cc is on no floor"),
]


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    copy = tmp_path_factory.mktemp("project")
    for folder in ("cmake", "core", "server"):
        shutil.copytree(PROJECT_ROOT / folder, copy / folder)
    for file in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(PROJECT_ROOT / file, copy)
    for file, header, _ in FAULTS:
        with (copy / "core" / file).open("a") as source:
            source.write(f"#include {header}\n")
    options = ["-DBUILD_TESTING=OFF", "-DTENSORWELL_BUILD_SERVICE=OFF"]
    command = [tool("cmake"), "-S", copy, "-B", copy / "build", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode != 0
    return " ".join(result.stderr.split())


@pytest.mark.parametrize("wanted", [wanted for _, _, wanted in FAULTS])
def test_each_fault_is_named(complaints, wanted):
    assert wanted in complaints


def test_nothing_else_is(complaints):
    assert complaints.count("CMake Error") == len(FAULTS)
