"""The examples in the command's, the recipes' and the C++ pages do what those pages say."""

import re
import shlex
import subprocess

import numpy as np
import pytest
from support.programs import PROJECT_ROOT, built_program

REFERENCE = PROJECT_ROOT / "docs" / "reference"
MANUAL = (REFERENCE / "command.md").read_text("utf-8")


@pytest.mark.parametrize("page", ["command.md", "recipes.md"])
def test_the_manuals_sessions_are_real(cli, page):
    text = (REFERENCE / page).read_text("utf-8")
    sessions = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    steps = re.findall(r"^\$ tensorwell (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert len(steps) == sessions.count("$ ") > 0
    for line, expected in steps:
        result = cli(*shlex.split(line), status=1 if "differs" in expected else 0)
        assert result.stdout + result.stderr == expected


def test_the_manual_has_every_flag(cli):
    for command in ("gen", "digest", "verify", "stats", "shuffle", "health", "info"):
        for flag in set(re.findall(r"--[a-z][a-z-]+", cli(command, "--help").stdout)):
            assert re.search(f"{flag}[^a-z-]", MANUAL), flag


def test_the_manual_has_every_operation(cli):
    catalogue = (REFERENCE / "operations.md").read_text("utf-8")
    listing = cli("gen", "--help").stdout.partition("\nDistributions")[2].partition("\nExamples")[0]
    names = re.findall(r"^  ([a-z][\w-]*)(?:\(|$)", listing, re.MULTILINE)
    assert {"normal", "signed", "torch-cuda"} <= set(names)
    for name in names:
        assert re.search(f"`{name}[`(]", catalogue), name


def test_the_core_example(cli):
    printed = subprocess.check_output([built_program("core_example")], text=True).split()
    small = cli.raw("--recipe", "float32[2,3] normal seed=42")
    row = cli.raw("--recipe", "float32[1000000000,1000000000] seed=42", "--slice", "-1,:4")
    np.testing.assert_allclose(np.array(printed, float), np.frombuffer(small + row, "f4"), 1e-5)


def test_the_operand_example(cli):
    printed = subprocess.check_output([built_program("operand_example")], text=True).split()
    lengths = np.frombuffer(cli.raw("--recipe", "int32[3] partition(10) seed=7"), np.int32)
    assert list(map(int, printed)) == [0, *lengths.cumsum()]


def test_the_client_example(cli, server):
    recipe = ["--recipe", "int64[8,512] uniform(0,32000) seed=7"]
    ids = np.frombuffer(cli.raw(*recipe), np.int64)
    expected = f"{ids[0]} {ids[512]}\n{ids.nbytes} bytes\n{cli.digest(*recipe)}\n"
    for servers in ([], [server.address]):
        assert (
            subprocess.check_output([built_program("client_example"), *servers], text=True)
            == expected
        )
