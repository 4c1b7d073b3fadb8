"""A model that has only a configuration. CI runs this with transformers 4 and with 5."""

import json
import sys

import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
models = pytest.importorskip("tensorwell.models")
command = pytest.importorskip("tensorwell.models._cli.main")

LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "torch_dtype": "bfloat16",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 99,
}


@pytest.fixture
def folder_with(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def make(**changes):
        (folder := tmp_path / "source").mkdir()
        (folder / "config.json").write_text(json.dumps(LLAMA | changes))
        return folder

    return make


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({}, "LlamaForCausalLM"),
        ({"architectures": None}, "LlamaForCausalLM"),
        ({"architectures": ["LlamaForTokenClassification"]}, "LlamaForTokenClassification"),
        ({"architectures": None, "model_type": "bert"}, "BertForMaskedLM"),
        ({"_attn_implementation": "flash_attention_2"}, "LlamaForCausalLM"),
    ],
)
def test_the_checkpoint_loads_whole(folder_with, changes, kind, tmp_path):
    source, out = folder_with(**changes), tmp_path / "random"
    (source / "vocab.txt").write_text("word")
    (source / "pytorch_model.bin").write_text("real weights")
    assert command.main(["weights", str(source), "-o", str(out)]) == 0
    for name in ("config.json", "vocab.txt"):
        assert (out / name).read_bytes() == (source / name).read_bytes()
    loader = getattr(transformers, kind)
    _, report = loader.from_pretrained(out, output_loading_info=True, attn_implementation="eager")
    assert not any(report.values())
    stored = tw.Plan.load(out)
    assert {str(tensor.dtype) for tensor in stored.values()} == {"bfloat16"}
    assert stored == models.weights(source) == models.weights(source / "config.json")


def test_workers_can_write_the_weights_beside_the_configuration(folder_with):
    folder = folder_with()
    for worker in ("1/2", "0/2", "0/2"):
        models.write_weights(folder / "config.json", folder, worker=worker)
    assert tw.verify_dataset(folder).ok


def test_a_copy_under_another_name_becomes_the_configuration(folder_with, tmp_path):
    small = folder_with() / "small.json"
    small.write_text(json.dumps(LLAMA | {"num_hidden_layers": 1}))
    models.write_weights(small, tmp_path / "out")
    assert (tmp_path / "out/config.json").read_text() == small.read_text()
    assert not any(".layers.1." in name for name in tw.Plan.load(tmp_path / "out"))


@pytest.mark.parametrize("real", ["model.safetensors", "a.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("output", ["", "model.safetensors", "model.safetensors.index.json"])
def test_weights_beside_a_configuration_are_not_replaced_or_hidden(folder_with, real, output):
    (folder := folder_with()).joinpath(real).write_text("real weights")
    assert command.main(["weights", str(folder / "config.json"), "-o", str(folder / output)]) != 0
    assert {path.name for path in folder.iterdir()} == {"config.json", real}
    assert (folder / real).read_text() == "real weights"


def test_a_quantisation_in_a_file_of_its_own_is_refused(folder_with):
    (folder := folder_with()).joinpath("hf_quant_config.json").write_text("{}")
    with pytest.raises(ValueError, match=r"remove its hf_quant_config\.json"):
        models.weights(folder)


def test_without_transformers_the_error_says_what_to_install(folder_with, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert command.main(["weights", str(folder_with())]) == 1
    assert "install transformers and torch" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": None}, "which has no model_type"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "model_type, 'own'"),
        ({"architectures": ["pipeline"]}, "has no class 'pipeline'"),
        ({"hidden_size": "wide"}, "cannot do that"),
        ({"quantization_config": {"quant_method": "fp8"}}, "remove its quantization_config"),
        ({"num_hidden_layers": 10**9}, "more layers than the limit of 4,096"),
        ({"text_config": {"num_experts": 10**9}}, "more tensors than the limit"),
    ],
)
def test_what_cannot_be_built_is_refused(folder_with, changes, message):
    with pytest.raises(ValueError, match=message):
        models.weights(folder_with(**changes))
