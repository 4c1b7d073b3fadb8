"""Weights for real models: they load, and the models then compute something."""

import datetime
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from frameworks.hub_revisions import REVISIONS

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors_torch = pytest.importorskip("safetensors.torch")
models = pytest.importorskip("tensorwell.models")
nn = torch.nn

TEXT = {
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "vocab_size": 500,
    "pad_token_id": 0,
}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16}
KINDS = {
    "decoder": transformers.AutoModelForCausalLM,
    "encoder": transformers.AutoModelForMaskedLM,
    "both": transformers.AutoModelForSeq2SeqLM,
    "images": transformers.AutoModelForImageClassification,
    "speech": transformers.AutoModelForCTC,
}


def build(kind, model_type, device="meta", **settings):
    with torch.device(device):
        config = transformers.AutoConfig.for_model(model_type, **settings)
        return KINDS[kind].from_config(config).eval()


def load(kind, folder):
    model, report = KINDS[kind].from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    return model


def two_inputs(kind, side=64):
    if kind == "images":
        noise = tw.Tensor((2, 3, side, side), dist="normal", name="noise").to_torch()
        colours = tw.Tensor((2, 3, 1, 1), dist="normal", name="colours").to_torch()
        return {"pixel_values": (noise + colours) / 2**0.5}
    if kind == "speech":
        return {"input_values": tw.Tensor((2, 2000), dist="normal").to_torch()}
    ids = {"input_ids": tw.Tensor((2, 8), "int64", "uniform(3,500)").to_torch()}
    # The decoder gets the same tokens twice, so any difference has come through the encoder.
    return ids | {"decoder_input_ids": torch.full((2, 4), 5)} if kind == "both" else ids


def check_alive(logits):
    logits = logits.float()
    assert logits.isfinite().all()
    assert 0.01 < logits.std() < 100
    assert (logits[0] - logits[1]).std() > 0.1 * logits.std()


def stddev(plan, name):
    return float(plan[name].to_torch().float().std())


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("distilbert/distilgpt2", "decoder"),
        ("distilbert/distilbert-base-uncased", "encoder"),
        ("google-t5/t5-small", "both"),
        ("google/vit-base-patch16-224", "images"),
        ("microsoft/resnet-50", "images"),
    ],
)
def test_a_model_from_the_hub_loads_and_computes(name, kind, tmp_path):
    folder = tmp_path / "random"
    command = [sys.executable, "-m", "tensorwell.models", "weights", name, "-o", folder]
    subprocess.run([*command, "--revision", REVISIONS[name]], check=True)
    with torch.no_grad():
        check_alive(load(kind, folder)(**two_inputs(kind, side=224)).logits)
    if kind != "images":
        assert transformers.AutoTokenizer.from_pretrained(folder)("a word").input_ids
    assert tw.verify_dataset(folder).ok
    for path in folder.glob("*.safetensors"):
        path.unlink()


@pytest.mark.parametrize(
    ("kind", "model_type", "settings"),
    [
        ("decoder", "llama", {**DECODER, "num_hidden_layers": 80, "tie_word_embeddings": True}),
        ("decoder", "gpt2", {"n_embd": 64, "n_head": 4, "n_layer": 48, "vocab_size": 500}),
        ("decoder", "mixtral", DECODER),
        ("decoder", "mamba", {"hidden_size": 64, "num_hidden_layers": 4, "vocab_size": 500}),
        ("encoder", "bert", {**TEXT, "num_hidden_layers": 48}),
        ("both", "bart", {**TEXT, "d_model": 64, "decoder_ffn_dim": 128, "encoder_ffn_dim": 128}),
        ("speech", "wav2vec2", {**TEXT, "conv_dim": [32] * 7}),
        ("images", "swin", {"embed_dim": 24, "image_size": 64, "window_size": 2}),
        ("images", "convnext", {"hidden_sizes": [16, 32, 64, 128]}),
        ("images", "resnet", {"depths": [3, 8, 36, 3], "hidden_sizes": [64, 128, 256, 512]}),
        ("images", "mobilenet_v1", {}),
        ("images", "mobilenet_v2", {}),
        ("images", "efficientnet", {"width_coefficient": 0.5, "hidden_dim": 640}),
    ],
)
def test_a_module_on_the_meta_device_gives_a_live_checkpoint(kind, model_type, settings, tmp_path):
    module = build(kind, model_type, num_labels=100, **settings)
    models.write_weights(module, tmp_path, seed=1)
    with torch.no_grad():
        check_alive(load(kind, tmp_path)(**two_inputs(kind)).logits)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["architectures"] == [type(module).__name__]
    stored = tw.Plan.load(tmp_path)
    assert dict(stored).items() <= dict(models.weights(module, seed=1)).items()
    assert all(t.digest() == stored[n].digest() for n, t in models.weights(tmp_path, 1).items())


def test_a_deep_plain_network_keeps_its_signal_where_the_default_loses_it():
    torch.manual_seed(0)
    network = nn.Sequential(*(m for _ in range(20) for m in (nn.Linear(256, 256), nn.ReLU())))
    inputs = torch.randn(2, 256)
    with torch.no_grad():
        with pytest.raises(AssertionError):
            check_alive(network(inputs))
        models.weights(network).fill(network)
        check_alive(network(inputs))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (transformers.pytorch_utils.Conv1D(64, 1024), (64, 1024)),
        (nn.Linear(1024, 64), (64, 1024)),
        (nn.Conv2d(64, 32, 3, groups=4), (4, 64, 16, 16)),
        (nn.ConvTranspose1d(256, 8, 4, stride=4), (4, 256, 64)),
        (nn.utils.parametrizations.weight_norm(nn.Conv1d(64, 32, 5), dim=2), (4, 64, 64)),
    ],
)
def test_a_layer_keeps_the_spread_of_its_input(layer, shape):
    models.weights(layer).fill(layer)
    assert 0.9 < layer(tw.Tensor(shape, dist="normal").to_torch()).std() < 1.6


@pytest.mark.parametrize("model_type", ["llama", "gemma2", "nemotron"])
def test_norms_multiply_by_about_one(model_type):
    model = build("decoder", model_type, "cpu", **DECODER)
    models.weights(model).fill(model)
    gains = model.model.norm(torch.tensor([1.0, -1.0] * 32)).abs()
    assert 0.85 < gains.min() < gains.max() < 1.15


def test_t5s_attention_is_not_saturated():
    sizes = {"d_model": 64, "d_ff": 128, "num_layers": 1, "vocab_size": 500}
    model = build("both", "t5", "cpu", **sizes, attn_implementation="eager")
    models.weights(model).fill(model)
    shares = model(**two_inputs("both"), output_attentions=True).encoder_attentions[0]
    assert 0.2 < shares.amax(-1).mean() < 0.6


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_stacked_experts_are_scaled_whichever_way_round(order, tmp_path):
    stacks = {"gate_up_proj": torch.zeros(4, 64, 512), "down_proj": torch.zeros(4, 256, 64)}
    tensors = {f"layers.0.experts.{k}": v.permute(order).contiguous() for k, v in stacks.items()}
    safetensors_torch.save_file(
        tensors | {"norm.weight": torch.ones(64)}, tmp_path / "a.safetensors"
    )
    (tmp_path / "config.json").write_text(json.dumps({"text_config": {"hidden_size": 64}}))
    plan = models.weights(tmp_path)
    assert stddev(plan, "layers.0.experts.gate_up_proj") == pytest.approx(1 / 8, rel=0.02)
    assert stddev(plan, "layers.0.experts.down_proj") == pytest.approx(1 / 16, rel=0.02)


def test_each_tensor_has_its_own_stream_but_tied_ones_share_one():
    plan = models.weights(build("decoder", "llama", **DECODER, tie_word_embeddings=True))
    assert plan["lm_head.weight"] == plan["model.embed_tokens.weight"]
    assert len({tensor.stream for tensor in plan.values()}) == len(plan) - 1


def test_an_override_of_one_tied_name_keeps_the_tie():
    model = build("decoder", "llama", **DECODER, tie_word_embeddings=True)
    plan = models.weights(model, overrides={"lm_head.*": "normal(0,3)"})
    assert plan["lm_head.weight"] == plan["model.embed_tokens.weight"]
    assert stddev(plan, "model.embed_tokens.weight") == pytest.approx(3, rel=0.02)
    with pytest.raises(ValueError, match="overrides differ"):
        models.weights(model, overrides={"lm_head.*": "normal", "*embed*": "uniform"})


def test_a_tie_is_seen_through_a_hook_that_saves_copies():
    module = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    module[1].weight = module[0].weight
    module.register_state_dict_post_hook(
        lambda _, state, *rest: state.update({k: v.bfloat16() for k, v in state.items()})
    )
    plan = models.weights(module)
    assert torch.equal(plan.fill(module)[0].weight, plan["1.weight"].to_torch().float())


def test_a_modules_buffers_keep_their_values():
    module = nn.BatchNorm1d(4)
    module.register_buffer("table", torch.tensor([[0.1, 10.0, -torch.inf]] * 2))
    module.register_buffer("order", torch.tensor([[20, 0], [1, 100]]))
    module.register_buffer("visible", torch.ones(300, 300, dtype=torch.bool).tril())
    module.register_buffer("near", module.visible.triu(-9))
    module.register_buffer("first", torch.tensor([[1, 0, 0]] * 3))
    module.register_buffer("places", torch.arange(2, 900).expand(2, -1))
    plan = models.weights(module)
    made = plan.to_torch()
    for name in ("table", "order", "visible", "near", "first", "places"):
        assert torch.equal(made[name], getattr(module, name))
    assert len(plan.to_json()) < 1000
    assert made["running_var"].min() > 0 and made["running_mean"].count_nonzero() == 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (nn.ReLU(), "ReLU has no parameters"),
        (nn.LazyLinear(3), "'weight' has no shape yet"),
        ({"weight": torch.ones(3)}, "source is of type dict"),
    ],
)
def test_what_is_not_a_whole_module_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        models.weights(source)


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.write_weights(build("decoder", "llama", **DECODER), "random-smol")
    page = (Path(__file__).parents[2] / "docs/guide/model-weights.md").read_text()
    scope = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, scope)
    check_alive(scope["model"](**two_inputs("decoder")).logits)
    (line,) = re.findall(r"^tensorwell-model (weights random-smol .*)", page, re.MULTILINE)
    command = [sys.executable, "-m", "tensorwell.models", *shlex.split(line)]
    assert "sparse(2,4)" in subprocess.check_output(command, text=True)


def check_rank(rank, folder):
    from torch import distributed
    from torch.distributed.tensor import Shard, distribute_tensor, empty

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=60)
    distributed.init_process_group("gloo", f"file://{folder}/store", patience, 2, rank)
    mesh = distributed.init_device_mesh("cpu", (2,))
    stored = safetensors_torch.load_file(f"{folder}/model/model.safetensors")
    cuts = {name: [Shard(int("o_proj" in name or "down_proj" in name))] for name in stored}
    shards = {n: empty(t.shape, device_mesh=mesh, placements=cuts[n]) for n, t in stored.items()}
    models.weights(f"{folder}/model", seed=7).fill(shards)
    for name, whole in stored.items():
        expected = distribute_tensor(whole, mesh, cuts[name]).to_local()
        assert expected.numel() < whole.numel() and torch.equal(shards[name].to_local(), expected)
    distributed.destroy_process_group()


def test_two_ranks_shards_equal_the_checkpoint(tmp_path):
    models.write_weights(build("decoder", "llama", **DECODER), tmp_path / "model", seed=7)
    command = [sys.executable, "-m", "frameworks.test_model_weights"]
    tests = Path(__file__).parents[1]
    ranks = [subprocess.Popen([*command, str(i), tmp_path], cwd=tests) for i in range(2)]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    check_rank(int(sys.argv[1]), sys.argv[2])
