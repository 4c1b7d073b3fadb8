"""A row that leaves out any one of its operation's facts does not compile."""

import re
import subprocess

from support.programs import PROJECT_ROOT, tool

HEADERS = {"DistributionRow": "distributions/row.h", "StepRow": "steps/step.h"}


def fields_of(row):
    text = re.sub(r"//.*", "", (PROJECT_ROOT / "core" / HEADERS[row]).read_text())
    members = re.search(rf"struct {row} {{(.*?);\s*}};", text, re.DOTALL)[1].split(";")
    return [member.split("=")[0].split()[-1] for member in members if "using " not in member]


def test_only_a_whole_row_compiles(tmp_path):
    lines = ['#include "tensorwell/core/steps/step.h"', "using namespace tensorwell::internal;"]
    faulty = set()
    for row in HEADERS:
        fields = fields_of(row)
        assert {"name", "make", "magnitude"} < set(fields)
        for omitted in [None, *fields]:
            given = ", ".join(f".{field} = {{}}" for field in fields if field != omitted)
            lines.append(f"extern constexpr {row} k{row}_{omitted} = {{{given}}};")
            if omitted:
                faulty.add(len(lines))
    (tmp_path / "rows.cc").write_text("\n".join(lines))
    (tmp_path / "tensorwell").symlink_to(PROJECT_ROOT)
    command = [tool("g++"), "-std=c++20", "-fsyntax-only", "-I.", "rows.cc"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    blamed = re.findall(r"^rows.cc:(\d+):\d+: error: (.*)", errors, re.MULTILINE)
    assert {int(line) for line, _ in blamed} == faulty, errors
    assert all("EveryRowMustSetThisField" in message for _, message in blamed)
