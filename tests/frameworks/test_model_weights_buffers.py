"""A buffer that a model computes keeps its values, and one that it learns gets random ones."""

import copy
import math

import numpy as np
import pytest
from frameworks.sparse_checkpoints import write_checkpoint

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
models = pytest.importorskip("tensorwell.models")
save_file = pytest.importorskip("safetensors.torch").save_file
nn = torch.nn


def encodec(device):
    config = transformers.EncodecConfig(
        hidden_size=32, num_filters=4, codebook_size=64, num_lstm_layers=1, target_bandwidths=[1.5]
    )
    with torch.device(device):
        return transformers.EncodecModel(config).eval()


def minimax(device):
    sizes = {"hidden_size": 32, "intermediate_size": 16, "vocab_size": 50, "num_hidden_layers": 4}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "block_size": 64}
    with torch.device(device):
        return transformers.MiniMaxForCausalLM(transformers.MiniMaxConfig(**sizes, **heads))


@pytest.mark.parametrize("source", ["new", "meta", "trained", "checkpoint"])
def test_a_codec_uses_its_codebooks(source, tmp_path):
    model = encodec("cpu")
    if source == "trained":
        for buffer in model.state_dict().values():
            buffer.fill_(7)
    model.save_pretrained(tmp_path)
    plan = models.weights({"meta": encodec("meta"), "checkpoint": tmp_path}.get(source, model))
    assert "constant(7)" not in plan.to_json()
    plan.fill(model)
    with torch.no_grad():
        result = model(tw.Tensor((2, 1, 32_000), dist="normal").to_torch())
    assert all(len(codes.unique()) > 8 for codes in result.audio_codes[0, 0])
    first, second = result.audio_values
    assert (first - second).std() > 0.3 * first.std()


@pytest.mark.parametrize("source", ["cpu", "meta", "emptied", "checkpoint"])
def test_decay_masks_are_the_real_models(source, tmp_path):
    real = minimax("cpu").bfloat16()
    real.save_pretrained(tmp_path)
    given = minimax("cpu" if source == "cpu" else "meta").bfloat16()
    if source == "emptied":
        given = copy.deepcopy(given.to_empty(device="cpu"))
    plan = models.weights(tmp_path if source == "checkpoint" else given)
    masks = {name: t for name, t in real.state_dict().items() if name.endswith(("decay", "rate"))}
    assert len(masks) == 8
    for name, mask in masks.items():
        assert torch.equal(tw.Plan.load(plan.to_json())[name].to_torch(), mask), name
    assert len(plan.to_json()) < 80_000  # Listing every element would take five times as much.


def test_a_deep_codec_stays_finite_in_float16():
    config = transformers.DacConfig(decoder_hidden_size=64, encoder_hidden_size=8, codebook_size=64)
    model = transformers.DacModel(config).eval()
    models.weights(model).fill(model)
    with torch.no_grad():
        assert model.encoder(tw.Tensor((1, 1, 2048), dist="normal").to_torch()).abs().max() < 1000


def test_a_computed_buffer_whose_values_are_not_there_is_refused(tmp_path):
    layer = nn.Linear(2, 2, device="meta")
    layer.register_buffer("key_decay", torch.empty(4, 8, device="meta"))
    for source in (layer, write_checkpoint(tmp_path, {"key_decay": ("F32", [4, 8])})):
        with pytest.raises(ValueError, match=r"'key_decay', float32\[4,8\].*values are not known"):
            models.weights(source)
        assert models.weights(source, overrides={"key_decay": "constant(1)"})["key_decay"][0, 0]


def test_a_checkpoints_tables_of_integers_are_kept_exactly(tmp_path):
    tables = {
        "multipliers": torch.tensor([2**62 + 1, -(2**63), 5]),
        "offsets": torch.tensor([0, 11, 24], dtype=torch.int32),
        "position_ids": torch.arange(2, 514)[None],
        "local.bias": torch.ones(1, 1, 40, 40, dtype=torch.bool).tril().triu(-7),
        "flags": torch.tensor([False, True]),
        "attn_mask": torch.zeros(2, 4, 4),
        "steps": torch.zeros((), dtype=torch.int64),
    }
    save_file(tables, tmp_path / "model.safetensors")
    for name, made in models.weights(tmp_path).to_torch().items():
        assert torch.equal(made, tables[name]), name


def test_buffers_that_wait_to_learn_get_values_and_the_others_keep_theirs():
    module = nn.Module()
    learned = {"queue": torch.zeros(8, 8), "mean": torch.zeros(8), "scale": torch.ones(8)}
    kept = {"mask": torch.zeros(4, 4), "step": torch.zeros(()), "ones": torch.ones(8)}
    kept["codes"] = torch.zeros(4, 4, dtype=torch.int8)
    for name, buffer in (learned | kept).items():
        module.register_buffer(name, buffer)
    made = models.weights(module).to_torch()
    assert all(len(made[name].unique()) == made[name].numel() for name in learned)
    assert all(torch.equal(made[name], buffer) for name, buffer in kept.items())


def test_nothing_that_a_transformers_model_has_learned_reaches_the_plan():
    class Learner(transformers.PreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.register_buffer("scale", torch.ones(4))
            self.register_buffer("features", torch.randn(2, 4))

    model = Learner(transformers.PretrainedConfig())
    model.load_state_dict({n: torch.full_like(t, 7) for n, t in model.state_dict().items()})
    assert all(values.max() < 5 for values in models.weights(model).read().values())


def test_a_name_that_may_be_learned_keeps_only_what_looks_computed(tmp_path):
    noise = tw.Tensor((8, 4), dist="normal").to_torch()
    computed = {"a.pe": torch.arange(32.0).cos().reshape(8, 4), "a.mask": (noise > 0) * -100.0}
    learned = {name: noise.clone() for name in ("b.pe", "b.mask", "b.weight_mask")}
    save_file(computed | learned, tmp_path / "model.safetensors")
    made = models.weights(tmp_path).to_torch()
    assert all(torch.equal(made[name], values) for name, values in computed.items())
    assert not any((made[name] == noise).any() for name in learned)


def test_large_causal_masks_are_not_read(tmp_path):
    masks = {f"h.{i}.attn.bias": ("BOOL", [1, 1, 2048, 2048]) for i in range(12)}
    plan = models.weights(write_checkpoint(tmp_path, masks))
    assert plan["h.11.attn.bias"][0, 0, :2, :2].tolist() == [[True, False], [True, True]]


def test_bounds_and_factors_of_a_checkpoint_let_values_through(tmp_path):
    names = ("input_min", "input_max", "layer_scalar")
    plan = models.weights(write_checkpoint(tmp_path, {f"a.{name}": ("F16", []) for name in names}))
    low, high, factor = (float(np.asarray(plan[f"a.{name}"])) for name in names)
    assert low < -100 and high > 100 and math.isclose(factor, 1, rel_tol=0.11)


def test_a_norm_of_any_library_is_asked_whether_it_adds_one():
    class OwnNorm(nn.Module):
        def __init__(self, offset):
            super().__init__()
            self.offset, self.scale = offset, nn.Parameter(torch.empty(64))

        def forward(self, x):
            return nn.functional.rms_norm(x, (64,)) * (self.offset + self.scale)

    with torch.device("meta"):
        norms = nn.ModuleList([OwnNorm(0), OwnNorm(1)])
    models.weights(norms).fill(norms.to_empty(device="cpu"))
    for norm in norms:
        assert 0.85 < norm(torch.ones(64)).min() < norm(torch.ones(64)).max() < 1.15
