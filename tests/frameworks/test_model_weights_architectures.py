"""Norms and buffers against each architecture's own code. CI runs this with transformers 4 and 5.

It tries the models whose source seems to add one to a gain, and a few that save odd buffers.
TENSORWELL_ALL_ARCHITECTURES=1 tries them all, which takes some minutes.
"""

import contextlib
import copy
import importlib
import json
import os
import re
from pathlib import Path

import pytest
from frameworks.sparse_checkpoints import write_checkpoint

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
accelerate = pytest.importorskip("accelerate")
models = pytest.importorskip("tensorwell.models")

TRIES_ALL = bool(os.environ.get("TENSORWELL_ALL_ARCHITECTURES"))
ADDS_ONE = re.compile(r"1(\.0)? \+ self\.weight|self\.(weight|gamma) \+ (1|self\.unit_offset)")
LEARNED = re.compile(
    r"(running_\w+|tracked|(norm\w*|\.1)\.(weight|bias)|(correction|logits)_bias|balancing_biases"
    r"|(put|x)_(min|max)|std_(bias|scale))$"
)
ODD_BUFFERS = ("minimax", "mra", "bros", "rt_detr_v2", "maskformer_swin")
FILES = [
    path
    for path in sorted(Path(transformers.__file__).parent.glob("models/*/modeling_*.py"))
    if not re.match("modeling_(tf|flax|auto)", path.name)
    and (
        TRIES_ALL
        or path.stem.removeprefix("modeling_") in ODD_BUFFERS
        or ADDS_ONE.search(path.read_text())
    )
]
# What some configurations need before they build.
SETTINGS = [
    {"num_hidden_layers": 4, "vocab_size": 64, "pad_token_id": 0},
    {},
    {"num_key_value_heads": 8, "head_dim": 64},
    {"indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 64},
    {"prediction_length": 8},
]
CODES = {torch.int64: "I64", torch.int32: "I32", torch.bool: "BOOL", torch.float32: "F32"}
CODES |= {torch.bfloat16: "BF16", torch.float16: "F16", torch.float64: "F64"}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def build(kind, seed=0, *, buffers):
    """Its parameters are on the meta device, and its buffers too unless they are asked for."""
    for settings in SETTINGS:
        torch.manual_seed(seed)
        with (
            contextlib.suppress(Exception),
            accelerate.init_empty_weights(include_buffers=not buffers),
        ):
            return kind(kind.config_class(**settings))
    return None


def models_in(path):
    """One model for each class of configuration, with a head if one builds."""
    try:
        module = importlib.import_module(f"transformers.models.{path.parent.name}.{path.stem}")
    except ImportError:
        return []
    kinds = [
        kind
        for name, kind in vars(module).items()
        if getattr(kind, "config_class", None)
        and kind.__module__ == module.__name__
        and "PreTrained" not in name
    ]
    built = {}
    for kind in sorted(kinds, key=lambda kind: "For" not in kind.__name__):
        if built.get(kind.config_class) is None:
            built[kind.config_class] = build(kind, buffers=False)
    return [model for model in built.values() if model is not None]


def computed_buffers(model, names):
    """Those that do not depend on the seed, and are more than zeros or ones."""
    if not names:
        return {}
    first, second = (build(type(model), seed, buffers=True).state_dict() for seed in (1, 2))
    return {
        name: first[name]
        for name in names
        if not first[name].is_meta
        and torch.equal(first[name], second[name])
        and first[name].any()
        and not (first[name] == 1).all()
    }


def check_norms(model, plan):
    """Returns how many kinds of norm ran. An input of 1 and -1 comes out as their gains."""
    ran = set()
    for path, layer in model.named_modules():
        gains = [(n, p) for n, p in layer.named_parameters(recurse=False) if n != "bias"]
        kind = re.sub("[0-9]+", "", path)
        if not re.search("(Layer|RMS)Norm", type(layer).__name__) or len(gains) != 1 or kind in ran:
            continue
        norm = copy.deepcopy(layer).to_empty(device="cpu").float()
        for leaf, parameter in norm.named_parameters():
            plan[f"{path}.{leaf}"].fill(parameter.data)
        try:
            sizes = norm((-1.0) ** torch.arange(gains[0][1].numel()).reshape(1, 1, -1)).abs()
        except (TypeError, ValueError, RuntimeError, IndexError, AttributeError):
            continue  # It takes a gate, or an image.
        assert 0.8 < sizes.min() <= sizes.max() < 1.2, f"{type(model).__name__}: {path}"
        ran.add(kind)
    return len(ran)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem.removeprefix("modeling_"))
def test_gains_are_near_one_and_computed_buffers_are_true(path, tmp_path):
    checked = 0
    for model in models_in(path):
        if not (state := model.state_dict()):
            continue
        saved = [n for n, _ in model.named_buffers() if n in state and not LEARNED.search(n)]
        buffers = computed_buffers(model, saved)
        write_checkpoint(
            tmp_path,
            {name: (CODES[tensor.dtype], tensor.shape) for name, tensor in state.items()},
            json.loads(model.config.to_json_string(use_diff=False)),
            {name: t.flatten().view(torch.uint8).numpy() for name, t in buffers.items()},
        )
        # One of each kind is enough, and a plan is slow to list hundreds of masks.
        tried = {re.sub("[0-9]+", "", name): name for name in sorted(buffers)}.values()
        others = dict.fromkeys(set(saved) - set(tried), "constant(0)")
        for source in (model, tmp_path):
            plan = models.weights(source, overrides=others)
            checked += check_norms(model, plan) + len(tried)
            for name in tried:
                assert torch.equal(plan[name].to_torch(), buffers[name]), (name, type(source))
    assert checked or TRIES_ALL
