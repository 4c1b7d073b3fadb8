"""Inputs for published models, and for ONNX's own tests of each operator."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")
hub = pytest.importorskip("huggingface_hub")
pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.hub_revisions import REVISIONS  # noqa: E402
from frameworks.model_builders import session  # noqa: E402

from tensorwell.models import feed, inputs  # noqa: E402

MINILM = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"


def download(name, path):
    return hub.hf_hub_download(name, path, revision=REVISIONS[name])


@pytest.mark.parametrize(
    ("source", "dims"),
    [(MINILM, {"batch_size": 4}), (PIPER, {}), (KOKORO, {"sequence_length": 3})],
    ids=["MiniLM", "Piper", "Kokoro"],
)
def test_outputs_are_finite_for_20_seeds(source, dims):
    path = download(*source)
    runner, plan = session(path), inputs(path, dims)
    recipes = json.loads(plan.to_json())["tensors"]
    firsts = set()
    for seed in range(20):
        outputs = runner.run(None, feed(tw.Plan(recipes, seed)))
        assert all(output.size and np.isfinite(output).all() for output in outputs)
        firsts.add(outputs[0].tobytes())
    assert len(firsts) == 20


def test_default_ranges_fail_on_minilm():
    path = download(*MINILM)
    defaults = {name: tw.Tensor(t.shape, t.dtype) for name, t in inputs(path).items()}
    with pytest.raises(Exception, match="out of data bounds"):
        session(path).run(None, feed(defaults))


def test_the_documented_commands(tmp_path):
    """Runs the page's first table and its Polygraphy example."""
    page = (PROJECT_ROOT / "docs/guide/model-inputs.md").read_text()
    blocks = [block.split("\n", 1)[1] for block in page.split("```")[1::2]]
    (tmp_path / "model.onnx").symlink_to(download(*MINILM))

    def shell(script):
        programs = (
            f'tensorwell-model() {{ "{sys.executable}" -m tensorwell.models "$@"; }}\n'
            f'PATH="{Path(sys.executable).parent}:$PATH"\n'
        )
        command = ["bash", "-ec", programs + script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    command, shown = next(b for b in blocks if b.startswith("$ ")).split("\n", 1)
    assert shell(command.removeprefix("$ ")) == shown
    (tmp_path / "loader.py").write_text(next(b for b in blocks if "def load_data" in b))
    output = shell(next(b for b in blocks if "polygraphy run" in b))
    assert output.count("PASSED | Output: last_hidden_state is valid") == 3


def test_shares_of_onnx_node_tests_are_as_documented():
    program = Path(__file__).with_name("onnx_node_shares.py")
    done = subprocess.run([sys.executable, program], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    counted, inferred, default = (len(result[key]) for key in ("counted", "inferred", "default"))
    page = (PROJECT_ROOT / "docs/guide/model-inputs.md").read_text()
    for count in (inferred, default):
        assert f"| {count:,} of {counted:,} | {count / counted:.1%} |" in page
