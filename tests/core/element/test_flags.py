"""What element.h asks of a compiler: no library, and IEEE arithmetic."""

import subprocess

import pytest
from support.programs import PROJECT_ROOT, tool

PROGRAM = """
#include "tensorwell/core/element.h"
int main(int count, char**) { return tensorwell::Elements{}.Normal<float>(count) > 100; }
"""


@pytest.fixture
def compile_with(tmp_path):
    (tmp_path / "tensorwell").symlink_to(PROJECT_ROOT)
    (tmp_path / "main.cc").write_text(PROGRAM)

    def run(*flags):
        command = [tool("c++"), "-std=c++20", "-I.", "main.cc", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def test_it_builds_cleanly_with_the_standard_library_alone(compile_with):
    result = compile_with("-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", "-H")
    assert result.returncode == 0, result.stderr
    assert "absl" not in result.stderr
    assert "hwy" not in result.stderr


def test_it_follows_the_macros_of_c_headers(compile_with):
    result = compile_with("-std=gnu++20", "-fsyntax-only", "-include", "complex.h")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "flag", ["-ffast-math", "-Ofast", "-ffinite-math-only", "-funsafe-math-optimizations"]
)
def test_it_refuses_inexact_arithmetic(compile_with, flag):
    result = compile_with("-E", flag)
    assert result.returncode != 0
    assert "needs IEEE arithmetic" in result.stderr
