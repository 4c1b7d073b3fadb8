"""What the docs of 0.2.0 show with PyTorch and the `models` extra. See tests/released/README.md."""

import pkgutil
import sys

import numpy as np
import pytest
import tomllib
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
models = pytest.importorskip("tensorwell.models")

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
graph (int64[batch_size,4] ids, float[batch_size,4] x) => (float[batch_size,4] y)
  <float[3] table = {1, 2, 3}> {
  rows = Gather(table, ids)
  y = Add(rows, x)
}"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `tensorwell-model` as pip's script would, in a new folder, and gives its exit status."""
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    main = pkgutil.resolve_name(project["scripts"]["tensorwell-model"])
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tensorwell-model", *line.split()])
        return main()

    return run


def test_filling_modules():
    plan = tw.Plan({"weight": "float32[2,3] normal", "bias": "float32[2]"})
    layer = plan.fill(torch.nn.Linear(3, 2), strict=True)
    assert torch.equal(layer.weight, plan.to_torch(device=None, threads=1)["weight"])
    assert torch.equal(layer.weight[[1]], plan["weight"].to_torch([1], device="cpu"))


def test_inputs(command, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    plan = models.inputs("model.onnx", dims={"batch_size": 2}, overrides={"x": "normal"}, seed=1)
    (y,) = onnxruntime.InferenceSession("model.onnx").run(None, models.feed(plan))
    np.testing.assert_allclose(y, plan["ids"][:] + 1 + plan["x"][:], rtol=1e-6)

    inputs = "inputs model.onnx --dim batch_size=2 --override x=normal --seed 1"
    for output in ("x.json --count 2", "x.npz", "x.safetensors", "raw", "sets --format onnx"):
        assert command(f"{inputs} -o {output}") == 0
    assert tw.Plan.load("x_0.json") == plan != tw.Plan.load("x_1.json")
    assert (tmp_path / "raw/x").read_bytes() == np.load("x.npz")["x"].tobytes()
    assert (tmp_path / "sets/test_data_set_0/input_1.pb").exists()
    assert command("inputs model.onnx --dim absent=1") == 2


def test_weights(command):
    layer = torch.nn.Linear(3, 2)
    plan = models.weights(layer, seed=1, overrides={"b*": "constant(1)"}, unsaved_buffers=True)
    assert plan.fill(layer).bias.tolist() == [1, 1]

    models.write_weights(layer, "first", seed=1, threads=1)
    assert (
        command("weights first --override bias=constant(1) -o second --worker 0/1 --in-place") == 0
    )
    assert command("weights first -o plan.json") == 0
    assert tw.verify_dataset("second").ok and tw.Plan.load("second")["bias"][:].tolist() == [1, 1]
    assert set(tw.Plan.load("plan.json")) == {"weight", "bias"}
