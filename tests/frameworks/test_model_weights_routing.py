"""Random weights send tokens to every expert. CI runs this with transformers 4 and with 5."""

import itertools

import pytest
from frameworks.sparse_checkpoints import write_checkpoint

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
models = pytest.importorskip("tensorwell.models")

EXPERTS, PICKED, TOKENS = 64, 4, 2000
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 32,
    "moe_intermediate_size": 16,
    "num_hidden_layers": 8,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "vocab_size": TOKENS,
    "num_experts_per_tok": PICKED,
    "pad_token_id": 0,
}
MIXTURES = {
    "plain": ("qwen3_moe", {"num_experts": EXPERTS}),
    "tied": ("qwen3_moe", {"num_experts": EXPERTS, "tie_word_embeddings": True}),
    "tied, with biases": (
        "gpt_oss",
        {"num_local_experts": EXPERTS, "head_dim": 16, "tie_word_embeddings": True},
    ),
    "tied, with a bias beside the experts": (
        "jetmoe",
        {"num_local_experts": EXPERTS, "kv_channels": 8, "num_attention_heads": 16},
    ),
    "norms after branches": ("flex_olmo", {"num_experts": EXPERTS}),
    "a bias on a softmax": (
        "ernie4_5_moe",
        {"moe_num_experts": EXPERTS, "moe_k": PICKED, "moe_layer_start_index": 0},
    ),
}


class Picks(torch.overrides.TorchFunctionMode):
    """Counts how often each router's top-k picks each expert."""

    def __init__(self):
        super().__init__()
        self.counts = []

    def __torch_function__(self, call, types, args=(), kwargs=None):
        result = call(*args, **(kwargs or {}))
        if call.__name__ == "topk" and args[0].shape[-1] == EXPERTS:
            self.counts.append(result[1].flatten().bincount(minlength=EXPERTS))
        return result


@pytest.mark.parametrize("name", MIXTURES)
def test_every_expert_gets_its_share_in_every_layer(name, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model_type, settings = MIXTURES[name]
    config = transformers.AutoConfig.for_model(model_type, **(SIZES | settings))
    config.save_pretrained(tmp_path / "source")
    models.write_weights(tmp_path / "source", tmp_path / "random", seed=3)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "random")
    with torch.no_grad(), Picks() as picks:
        logits = model(tw.Tensor((2, 256), "int64", f"uniform(1,{TOKENS})").to_torch()).logits
    assert len(picks.counts) >= 8
    for counts in picks.counts:
        assert (
            counts.min() > 0
            and counts.max() < (2 if name == "plain" else 3) * counts.float().mean()
        )
    assert 0.5 < logits.std() < 2


@pytest.mark.parametrize("dtype", ["I32", "I64"])
@pytest.mark.parametrize("count_is_in", ["router", "config"])
def test_a_table_gives_each_token_distinct_experts(dtype, count_is_in, tmp_path):
    tensors = {"layers.0.ffn.gate.tid2eid": (dtype, [20_000, 6])}
    if count_is_in == "router":
        tensors["layers.0.ffn.gate.weight"] = ("BF16", [256, 64])
    config = {"n_routed_experts": 256} if count_is_in == "config" else {}
    plan = models.weights(write_checkpoint(tmp_path, tensors, config))
    table = plan["layers.0.ffn.gate.tid2eid"].to_torch()
    assert (table.sort().values.diff() > 0).all()
    shares = table.flatten().bincount() * 256 / table.numel()
    assert len(shares) == 256 and 0.75 < shares.min() < shares.max() < 1.25


@pytest.mark.parametrize(
    ("other", "rows", "size"), [("lm_head", 999, 1), ("a.proj_out", 64, 1 / 8)]
)
def test_an_embedding_is_small_only_if_it_may_be_the_head(other, rows, size, tmp_path):
    shapes = {"embed_tokens.weight": [999, 64], f"{other}.weight": [rows, 64], "norm.weight": [64]}
    plan = models.weights(write_checkpoint(tmp_path, {n: ("F32", s) for n, s in shapes.items()}))
    assert plan["embed_tokens.weight"][:].std() == pytest.approx(size, rel=0.02)


def test_experts_that_are_alike_get_what_each_would_alone(tmp_path):
    tensors = {"norm.weight": ("F32", [8])}
    for block, number in itertools.product(("layers.0.mlp", 'layers.1."mlp"'), range(12)):
        prefix, width = f"{block}.experts.{number}.down_proj", 256 if number == 5 else 128
        tensors[f"{prefix}.weight"] = ("F8_E4M3", [128, width])
        tensors[f"{prefix}.weight_scale_inv"] = ("F32", [1, width // 128])
        tensors[f"other.experts.{number}.id"] = ("I64", [])
    ids = {f"other.experts.{i}.id": i.to_bytes(8, "little") for i in range(12)}
    plan = models.weights(write_checkpoint(tmp_path, tensors, data=ids))
    # With an override, every tensor is planned by itself.
    one_by_one = models.weights(tmp_path, overrides={"norm.weight": "uniform(0.9,1.1)"})
    assert plan.to_json() == one_by_one.to_json()
    assert plan["other.experts.11.id"][...] == 11


def test_a_table_of_experts_that_cannot_be_counted_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'gate.tid2eid', int64\[9,2\], lists experts"):
        models.weights(write_checkpoint(tmp_path, {"gate.tid2eid": ("I64", [9, 2])}))
