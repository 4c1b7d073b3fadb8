"""The examples in docs/stream.md are true, and those in docs/protocol.md can be imported."""

import re

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")


def page(name):
    return (PROJECT_ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_streams_worked_values():
    section = page("stream.md").partition("## Worked values")[2]
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \|", section, re.MULTILINE)
    assert len(rows) == section.count("\n| `") > 0
    for recipe, text in rows:
        tensor = tw.Tensor.from_recipe(recipe)
        values = [int(word, 16) if "bits" in recipe else float(word) for word in text.split()]
        assert tensor[:].tolist() == np.array(values, tensor.dtype).tolist(), recipe


def test_generated_stubs_can_be_imported_beside_the_package(run_python, tmp_path, monkeypatch):
    (tmp_path / "tensorwell" / "v1").mkdir(parents=True)  # As protoc lays them out.
    (tmp_path / "tensorwell" / "v1" / "spec_pb2.py").write_text("FOUND = True")
    monkeypatch.chdir(tmp_path)
    code = "from tensorwell.v1 import spec_pb2; print(spec_pb2.FOUND, tw.Tensor(2).shape)"
    assert run_python(code) == "True (2,)"
