"""Modules against transformers' own results. CI runs this with transformers 4 and with 5."""

import copy
import json

import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
rope = pytest.importorskip("transformers.modeling_rope_utils")
safetensors_torch = pytest.importorskip("safetensors.torch")
models = pytest.importorskip("tensorwell.models")

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
VISION = {**SIZES, "num_attention_heads": 4, "image_size": 32, "patch_size": 8}
TEXT = {**SIZES, "num_attention_heads": 4, "vocab_size": 99, "pad_token_id": 0}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16}
MODELS = {
    "ViTForImageClassification": VISION,
    "MixtralForCausalLM": {**DECODER, "num_local_experts": 3},
    "LlamaForCausalLM": {**DECODER, "tie_word_embeddings": True},
    "LlavaForConditionalGeneration": {
        "text_config": {"model_type": "llama", **DECODER},
        "vision_config": {"model_type": "clip_vision_model", **VISION},
    },
    "T5ForConditionalGeneration": {"d_model": 32, "d_ff": 64, "num_layers": 1, "vocab_size": 99},
    "BertForMaskedLM": TEXT,
    "GptOssForCausalLM": {**DECODER, "num_local_experts": 4},
    "Gemma3ForCausalLM": {**DECODER, "layer_types": ["sliding_attention", "full_attention"]},
    "GPTNeoForCausalLM": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 2,
        "vocab_size": 99,
        "attention_types": [[["global", "local"], 1]],
        "max_position_embeddings": 300,
    },
    "NystromformerModel": TEXT,
    "Qwen2VLForConditionalGeneration": {
        "text_config": {**DECODER, "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}},
        "vision_config": {"depth": 1, "embed_dim": 32, "num_heads": 2, "hidden_size": 64},
    },
}
TRAINED = {"factor": 8.0, "original_max_position_embeddings": 256}
SCALINGS = [
    {"rope_type": "default"},
    {"rope_type": "linear", "factor": 8.0},
    {"rope_type": "dynamic", "factor": 8.0},
    {"rope_type": "yarn", **TRAINED},
    {"rope_type": "yarn", **TRAINED, "truncate": False, "beta_fast": 16.0, "beta_slow": 2.0},
    {"rope_type": "llama3", **TRAINED, "low_freq_factor": 1.0, "high_freq_factor": 8.0},
    {"rope_type": "longrope", **TRAINED, "short_factor": [1.5, 2.0] * 4, "long_factor": [9.0] * 8},
    {"rope_type": "proportional", "factor": 2.0, "partial_rotary_factor": 0.5},
]
SCALINGS = [s for s in SCALINGS if s["rope_type"] in ("default", *rope.ROPE_INIT_FUNCTIONS)]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """transformers 5 asks the hub about kernels when it builds some models."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def build(name, device, **settings):
    kind = getattr(transformers, name)
    with torch.device(device):
        return kind(kind.config_class(**copy.deepcopy(MODELS[name] | settings)))


def llama(device, scaling):
    return build("LlamaForCausalLM", device, rope_theta=500000.0, rope_scaling=scaling)


def saved(folder):
    tensors = safetensors_torch.load_file(folder / "model.safetensors")
    files = {path.name: json.loads(path.read_text()) for path in folder.glob("*config.json")}
    return {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()}, files


def check_buffers(plan, real):
    buffers = {n: b for n, b in real.named_buffers() if n not in real.state_dict()}
    assert buffers
    for name, buffer in buffers.items():
        torch.testing.assert_close(plan[name].to_torch(), buffer, rtol=0, atol=0)


@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_is_laid_out_as_save_pretrained_does_it(name, tmp_path):
    model = build(name, "meta").bfloat16()
    before = model.config.to_dict()
    models.write_weights(model, tmp_path / "ours")
    assert model.config.to_dict() == before
    build(name, "cpu").bfloat16().save_pretrained(tmp_path / "theirs")
    assert saved(tmp_path / "ours") == saved(tmp_path / "theirs")

    loaded, report = type(model).from_pretrained(tmp_path / "ours", output_loading_info=True)
    assert not any(report.values())
    plan = models.weights(model)
    for key, tensor in loaded.state_dict().items():
        expected = plan[key].to_torch().float()
        if name == "MixtralForCausalLM" and ".experts." in key:  # transformers 5 stacks these.
            assert 0.95 < tensor.float().std() / expected.std() < 1.05, key
        else:
            assert torch.equal(tensor.float(), expected), key


def test_a_compiled_model_is_saved_as_the_model_itself(tmp_path):
    model = build("ViTForImageClassification", "cpu")
    models.write_weights(torch.compile(model, backend="eager"), tmp_path / "ours")
    model.save_pretrained(tmp_path / "theirs")
    assert saved(tmp_path / "ours") == saved(tmp_path / "theirs")


def test_an_override_follows_a_tensor_that_is_saved_in_parts(tmp_path):
    model = build("MixtralForCausalLM", "meta")
    name = next(name for name in reversed(model.state_dict()) if ".experts." in name)
    models.write_weights(model, tmp_path, overrides={name: "constant(3)"})
    state = type(model).from_pretrained(tmp_path).state_dict()
    assert [key for key, tensor in state.items() if (tensor == 3).all()] == [name]


def test_every_scaling_of_transformers_is_tried():
    assert {scaling["rope_type"] for scaling in SCALINGS} >= set(rope.ROPE_INIT_FUNCTIONS)


@pytest.mark.parametrize("scaling", SCALINGS, ids=lambda scaling: scaling["rope_type"])
def test_rotary_frequencies_are_the_real_models(scaling, tmp_path):
    real = llama("cpu", scaling)
    check_buffers(models.weights(llama("meta", scaling), unsaved_buffers=True), real)

    # Some checkpoints store them. A part of a model may have its own, and a file may have none.
    expected = real.model.rotary_emb.inv_freq
    stored = {"part.inv_freq": expected / 3, "inv_freq": torch.zeros_like(expected)}
    safetensors_torch.save_file(stored, tmp_path / "model.safetensors")
    real.config.save_pretrained(tmp_path)
    made = models.weights(tmp_path).to_torch()
    assert torch.equal(made["part.inv_freq"], expected / 3)
    torch.testing.assert_close(made["inv_freq"], expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("state", ["meta", "emptied"])
@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith(("ViT", "T5"))])
def test_unsaved_buffers_are_the_real_models(name, state):
    model = build(name, "meta")
    if state == "emptied":
        model.to_empty(device="cpu")
        for buffer in model.buffers():
            buffer.numpy()[...] = 0  # As fresh memory may be, and PyTorch sees no write.
    random_state = torch.get_rng_state()
    with torch.device("meta"):
        plan = models.weights(model, unsaved_buffers=True)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert len(plan.to_json()) < 20_000
    check_buffers(plan, build(name, "cpu"))


def test_rotary_frequencies_that_were_edited_keep_their_values():
    model = build("Gemma3ForCausalLM", "cpu")
    for buffer in model.model.rotary_emb.buffers():
        buffer /= 3
    check_buffers(models.weights(model, unsaved_buffers=True), model)


def test_a_copy_of_an_emptied_model_never_gives_what_its_memory_holds():
    model = build("Gemma3ForCausalLM", "meta").to_empty(device="cpu")
    for buffer in model.buffers():
        buffer.numpy()[...] = 0
    model, real = copy.deepcopy(model), build("Gemma3ForCausalLM", "cpu")
    with pytest.raises(ValueError, match=r"embed_scale.*values are not known"):
        models.weights(model, unsaved_buffers=True)
    model.model.embed_tokens.embed_scale.copy_(real.model.embed_tokens.embed_scale)
    check_buffers(models.weights(model, unsaved_buffers=True), real)


@pytest.mark.parametrize("name", ["inv_freq", "position_ids", "mask", "noise"])
def test_a_buffer_whose_values_cannot_be_known_is_refused(name):
    class Noisy(transformers.LlamaModel):
        def __init__(self, config):
            super().__init__(config)
            self.register_buffer("noise", torch.randn(4), persistent=False)

    with torch.device("meta"):
        model = Noisy(transformers.LlamaConfig(**DECODER))
        if name != "noise":
            del model.noise
            shape = (1, 1, 4, 4) if name == "mask" else (4,)
            model.register_buffer(name, torch.empty(shape), persistent=False)
    with pytest.raises(ValueError, match=f"'{name}'.*values are not known"):
        models.weights(model, unsaved_buffers=True)
    plan = models.weights(model, overrides={name: "constant(2)"}, unsaved_buffers=True)
    assert (plan[name][...] == 2).all()
