"""What libtensorwell.so exports, how it is found, and the examples in C."""

import ctypes
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.programs import BIN_DIR, PROJECT_ROOT, built_program, tool

LIBRARY = BIN_DIR.parent / "lib" / "libtensorwell.so"
HEADER = PROJECT_ROOT / "client" / "c" / "tensorwell.h"


def output(*command, **options):
    return subprocess.check_output(command, text=True, timeout=300, **options)


def test_it_exports_the_headers_functions_and_nothing_else():
    declared = re.findall(r"^\w.* (tw_\w+)\(", HEADER.read_text(), re.MULTILINE)
    exported = output(tool("nm"), "--dynamic", "--defined-only", "--just-symbols", LIBRARY)
    assert sorted(exported.split()) == sorted(declared) and len(declared) >= 12


def test_it_has_a_versioned_soname_and_needs_no_grpc():
    headers = output(tool("objdump"), "--private-headers", LIBRARY)
    assert re.search(r"SONAME +libtensorwell\.so\.1$", headers, re.MULTILINE)
    assert not re.search("NEEDED.*(grpc|protobuf)", headers)


def test_the_example_reads_a_parameter_file_and_a_slice(command_program, tmp_path):
    np.save(tmp_path / "means.npy", np.arange(900.0))
    recipe, index = "float64[7,900] normal(@means.npy)", "::-2,5:"
    options = {"cwd": tmp_path, "timeout": 300}
    found = subprocess.check_output([built_program("c_example"), recipe, index], **options)
    command = [command_program, "gen", "--recipe", recipe, "--slice", index, "-o", "-"]
    assert len(found) == 4 * 895 * 8 and found == subprocess.check_output(command, **options)


def test_the_guides_example_prints_what_the_guide_says():
    guide = (PROJECT_ROOT / "docs" / "guide" / "c.md").read_text("utf-8")
    assert output(built_program("c_guide_example")) == re.search(r"\$ \./a\.out\n([^`]+)", guide)[1]


def test_the_python_package_says_where_they_are():
    tw = pytest.importorskip("tensorwell")
    assert Path(tw.get_include(), "tensorwell.h").read_text() == HEADER.read_text()
    assert Path(tw.get_include(), "tensorwell/v1/spec.proto").is_file()
    version = ctypes.CDLL(tw.get_library()).tw_version
    version.restype = ctypes.c_char_p
    assert version().decode() == tw.__version__


def test_pkg_config_finds_a_moved_installation(prefix):
    [description] = prefix.rglob("tensorwell.pc")
    environment = {**os.environ, "PKG_CONFIG_PATH": str(description.parent)}
    flags = output(tool("pkg-config"), "--cflags", "--libs", "tensorwell", env=environment)
    include, folder, library = shlex.split(flags)
    assert Path(include.removeprefix("-I"), "tensorwell.h").is_file()
    assert Path(folder.removeprefix("-L"), "libtensorwell.so").is_file()
    assert library == "-ltensorwell"


@pytest.mark.parametrize("components", ["", "COMPONENTS c"])
def test_cmake_finds_it_with_no_cpp_and_no_abseil(prefix, tmp_path, components):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user LANGUAGES C)\n"
        f"find_package(tensorwell REQUIRED {components})\n"
        f'add_library(user OBJECT "{PROJECT_ROOT}/examples/c/main.c")\n'
        "target_link_libraries(user PRIVATE tensorwell::c)\n"
    )
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_absl=ON"]
    output(tool("cmake"), "-S", tmp_path, "-B", tmp_path / "build", *options)
    assert "main.c.o" in output(tool("cmake"), "--build", tmp_path / "build")


def test_the_installed_protocol_is_whole(prefix):
    installed = sorted(path.name for path in prefix.glob("include/tensorwell/v1/*"))
    source = sorted(path.name for path in PROJECT_ROOT.glob("proto/tensorwell/v1/*.proto"))
    assert installed == source and "tensor_service.proto" in source
