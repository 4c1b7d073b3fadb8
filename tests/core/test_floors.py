"""Configuring the project refuses what breaks its floor plan."""

import shutil
import subprocess

import pytest
from support.programs import PROJECT_ROOT, tool

FAULTS = [
    ("core/spec/slice.cc", '"tensorwell/core/kernel/output.h"', "includes kernel/output.h, which"),
    ("core/base/text.h", '"tensorwell/core/dtype.h"', "core/base/text.h includes dtype.h"),
    ("core/recipe.h", '"tensorwell/core/generator.h"', "core/recipe.h includes generator.h"),
    ("core/engines/jump.h", '"../read/layout.h"', "includes ../read/layout.h"),
    ("core/read/tensor.cc", "<grpcpp/grpcpp.h>", "includes grpcpp/grpcpp.h"),
    ("core/files/npy.cc", '"tensorwell/client/client.h"', "includes tensorwell/client/client.h"),
    ("core/tensor.h", '"tensorwell/core/base/text.h"', "core/tensor.h is installed, but includes"),
    ("core/loose.cc", "<string>", "core/loose.cc is on no floor"),
    ("server/net/socket.h", '"tensorwell/server/rpc/call.h"', "socket.h includes rpc/call.h"),
    ("server/rpc/call.cc", '"tensorwell/server/server.h"', "rpc/call.cc includes server.h"),
    ("server/rpc/batch.h", '"tensorwell/client/client.h"', "batch.h includes tensorwell/client"),
    ("server/scheduler/budget.h", "<grpc/grpc.h>", "scheduler/budget.h includes grpc/grpc.h"),
    ("server/attic/old.h", "<string>", "server/attic/old.h is on no floor"),
    (
        "client/protocol/session.h",
        '"tensorwell/client/grpc/transport.h"',
        "includes grpc/transport",
    ),
    (
        "client/protocol/stripes.cc",
        '"tensorwell/proto/convert.h"',
        "includes tensorwell/proto/conv",
    ),
]
CROWDED = "server/telemetry"
COMPLAINTS = [wanted for _, _, wanted in FAULTS] + [f"{CROWDED} has more than 19 modules"]


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    copy = tmp_path_factory.mktemp("project")
    for folder in ("client", "cmake", "core", "server"):
        shutil.copytree(PROJECT_ROOT / folder, copy / folder)
    for file in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(PROJECT_ROOT / file, copy)
    for file, header, _ in FAULTS:
        (copy / file).parent.mkdir(exist_ok=True)
        with (copy / file).open("a") as source:
            source.write(f"#include {header}\n")
    for number in range(20):
        (copy / CROWDED / f"extra_{number}.h").touch()
    options = ["-DBUILD_TESTING=OFF", "-DTENSORWELL_BUILD_SERVICE=OFF"]
    command = [tool("cmake"), "-S", copy, "-B", copy / "build", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode != 0
    return " ".join(result.stderr.split())


@pytest.mark.parametrize("wanted", COMPLAINTS)
def test_each_fault_is_named(complaints, wanted):
    assert wanted in complaints


def test_nothing_else_is(complaints):
    assert complaints.count("CMake Error") == len(COMPLAINTS)
