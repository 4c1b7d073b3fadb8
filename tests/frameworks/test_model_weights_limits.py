"""A checkpoint's header and configuration cost little, whatever they claim."""

import json
import math
import sys

import pytest
from frameworks.sparse_checkpoints import write_checkpoint as write

models = pytest.importorskip("tensorwell.models")

MATRIX = ("F32", [2, 2])


def gptq(inputs, layers=1):
    layer = {
        "qweight": ("I32", [inputs // 8, 8]),
        "qzeros": ("I32", [inputs // 128, 1]),
        "scales": ("F16", [inputs // 128, 8]),
        "g_idx": ("I32", [inputs]),
    }
    return {f"{i}.{leaf}": part for i in range(layers) for leaf, part in layer.items()}


def packed(layers):
    layer = {"weight_packed": ("I32", [8, 16]), "weight_scale": ("F16", [8, 1])}
    return {f"{i}.{leaf}": part for i in range(layers) for leaf, part in layer.items()}


def schemes(sizes):
    groups = {i: {"weights": {"num_bits": 4, "group_size": size}} for i, size in enumerate(sizes)}
    return {"quantization_config": {"config_groups": groups}}


def lines_run(folder):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        models.weights(folder)
    finally:
        sys.settrace(previous)
    return count


GROWING = {
    "tables": lambda n: [{f"{i}.embeddings.weight": MATRIX for i in range(n)}],
    "tables and heads": lambda n: [
        {
            f"{i}.{leaf}.weight": ("F32", [i + 1, 2])
            for i in range(n)
            for leaf in ("shared", "wte", "lm_head")
        },
        {"tie_word_embeddings": True},
    ],
    "residual blocks": lambda n: [{f"s.{i}.conv2.weight": ("F32", [2, 3, 1]) for i in range(n)}],
    "one layer": lambda n: [{f"w{i}": MATRIX for i in range(n)}],
    "sections": lambda n: [
        {f"{i}.weight": ("F32", [2]) for i in range(n)},
        {i: {"model_type": "toy"} for i in range(n)},
    ],
    "schemes": lambda n: [packed(n), schemes([128] * n)],
}


@pytest.mark.parametrize("kind", GROWING)
def test_the_work_of_planning_is_linear(kind, tmp_path):
    _, few, many = (lines_run(write(tmp_path, *GROWING[kind](n))) for n in (2, 100, 400))
    assert many < 4.4 * few


def test_indices_that_a_layer_lacks_cost_nothing(tmp_path):
    def awq(inputs):
        return {
            "qweight": ("I32", [inputs, 1]),
            "qzeros": ("I32", [2, 1]),
            "scales": ("F16", [2, 8]),
        }

    _, few, many = (lines_run(write(tmp_path, awq(inputs))) for inputs in (128, 256, 1 << 20))
    assert many < 1.1 * few


def test_the_widest_real_layers_are_within_the_limits(tmp_path):
    assert models.weights(write(tmp_path, gptq(73728)))["0.g_idx"][-1] == 575


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (gptq(1 << 20), None, r"'0.g_idx', int32\[1048576\].*limit is 262,144"),
        (gptq(1 << 20) | {"0.g_idx": ("I32", [8])}, None, "does not fit g_idx"),
        (gptq(1 << 18, layers=140), None, "36,700,160 values.*limit"),
        ({"inv_freq": ("F32", [1 << 20])}, None, "'inv_freq'.*limit is 262,144"),
        ({"key_decay": ("F32", [1 << 26])}, None, "'key_decay'.*limit of 2,048 tensors or 33,5"),
        ({f"t{i}": ("I64", []) for i in range(2049)}, None, "'t2048'.*limit of 2,048 tensors"),
        ({"emb" * 400: MATRIX}, None, "'embemb.*longer than the limit"),
        ({"w": ("F32", [1] * 33)}, None, "33 axes"),
        ({"w": ("F32", [0, *[1 << 60] * 20])}, None, "sizes that multiply"),
        ({"w": MATRIX}, json.loads('{"a":[' * 40 + "]}" * 40), "config.json is nested deeper"),
        (packed(1), schemes(range(1, 300)), "299 different quantisation schemes"),
        (gptq(256), {"quantization_config": {"group_size": math.inf}}, "group_size is not from"),
        (gptq(256), {"quantization_config": {"group_size": 0.5}}, "but group_size is"),
        ({"inv_freq": ("F32", [4])}, {"rope_theta": 10**400}, "rope_theta.* is not from"),
        ({"inv_freq": ("F32", [4])}, {"rope_scaling": {"type": "new"}}, "rope scaling"),
        ({"inv_freq": ("F32", [4])}, {"rope_scaling": {"type": "yarn"}}, "rope scaling"),
    ],
)
def test_what_is_past_a_limit_is_refused_by_name(tensors, config, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        models.weights(write(tmp_path, tensors, config))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_a_huge_file_is_not_read(name, tmp_path):
    with (write(tmp_path, {"w": MATRIX}) / name).open("wb") as file:
        file.truncate(257 << 20)
    with pytest.raises(ValueError, match=f"{name} is larger than the limit of 256 MiB"):
        models.write_weights(tmp_path, tmp_path / "out")


def test_an_index_of_too_many_tensors_is_refused(tmp_path):
    index = write(tmp_path, {"w": MATRIX}) / "a.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": dict.fromkeys(range(1_000_001), "")}))
    with pytest.raises(ValueError, match="more tensors than the limit of 1,000,000"):
        models.weights(index)
