"""What the docs say of values is true, and the protocol's generated stubs can be imported."""

import re

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")


def page(name):
    return (PROJECT_ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_streams_worked_values():
    section = page("spec/stream.md").partition("## Worked values")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \|", section, re.MULTILINE)
    assert len(rows) == section.count("\n| `") > 0
    for recipe, text in rows:
        tensor = tw.Tensor.from_recipe(recipe)
        values = [int(word, 16) if "bits" in recipe else float(word) for word in text.split()]
        assert tensor[:].tolist() == np.array(values, tensor.dtype).tolist(), recipe


@pytest.mark.parametrize(("dtype", "most"), [("float32", 524288), ("float16", 64), ("bfloat16", 8)])
def test_sums_of_rounded_values_are_exact_up_to_the_stated_count(dtype, most):
    assert f" {most:,} " in page("guide/random-inputs.md")
    values = tw.Tensor(10_000, dtype, "uniform(-4,4) | round(0.125)")[:]
    eighths = values.astype(float) * 8
    assert np.array_equal(eighths, np.round(eighths)) and np.abs(eighths).max() == 32
    sums = np.arange(32 * most + 2) / 8  # Every partial sum's size, and the next above them.
    held = sums.astype(values.dtype).astype(float) == sums
    assert held[:-1].all() and not held[-1]


def test_a_permutation_shows_the_wrong_strides_that_iota_hides():
    def shows(dist):
        x = tw.Tensor((4, 4, 4), "int32", dist)[...]
        wrong = [x.transpose(1, 0, 2), np.broadcast_to(x[:1], x.shape), x.transpose(0, 2, 1)]
        return [not np.array_equal(x, view) for view in wrong]

    assert (shows("permutation"), shows("iota")) == ([True] * 3, [False, False, True])


def test_zipf_less_one_is_an_index():
    assert set(tw.Tensor(10_000, "int32", "zipf(1.2,10) | add(-1)")[:]) == set(range(10))


def test_narrow_floats_are_float32_rounded_until_a_step_follows():
    def agree(dist):
        narrow = tw.Tensor(10_000, "bfloat16", dist)[:]
        return np.array_equal(narrow, tw.Tensor(10_000, "float32", dist)[:].astype(narrow.dtype))

    assert agree("normal") and not agree("normal | round(0.5)")


def test_pad_gives_every_cursor_of_a_seed_the_same_lengths():
    def mask(test, dist):
        return tw.Cursor(0, test).draw((64, 32), "bool", f"constant(1) | {dist}")[...]

    assert np.array_equal(mask("one", "pad"), mask("another", "pad"))
    assert not np.array_equal(mask("one", "pad"), mask("one", "pad(lengths=second)"))


def test_generated_stubs_can_be_imported_beside_the_package(run_python, tmp_path, monkeypatch):
    (tmp_path / "tensorwell" / "v1").mkdir(parents=True)  # As protoc lays them out.
    (tmp_path / "tensorwell" / "v1" / "spec_pb2.py").write_text("FOUND = True")
    monkeypatch.chdir(tmp_path)
    code = "from tensorwell.v1 import spec_pb2; print(spec_pb2.FOUND, tw.Tensor(2).shape)"
    assert run_python(code) == "True (2,)"
