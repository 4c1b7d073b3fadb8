"""Quantised checkpoints dequantise, as their loaders do it, to weights of the role's scale."""

import json

import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
mxfp4 = pytest.importorskip("transformers.integrations.mxfp4")
safetensors_torch = pytest.importorskip("safetensors.torch")
affine = pytest.importorskip("torchao.quantization.quant_primitives")
mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
nv = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
models = pytest.importorskip("tensorwell.models")

OUT, IN = 256, 1024
E4M3, E8M0 = "float8_e4m3fn", "float8_e8m0fnu"


@pytest.fixture
def plan_for(tmp_path):
    """The plan of a checkpoint with one norm, and one layer `up` of these tensors."""

    def make(layer, quantization=None, **keywords):
        declared = {f"up.{leaf}": text for leaf, text in layer.items()}
        tw.Plan(declared | {"norm.weight": "float32[8]"}).save(tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps({"quantization_config": quantization}))
        return models.weights(tmp_path, **keywords)

    return make


def parts_of(plan):
    return {name.removeprefix("up."): tensor for name, tensor in plan.to_torch().items()}


def check_like_a_normal_matrix(weight, stddev=IN**-0.5):
    """Its singular values would show an offset, a repeated row, or a scale that does not fit."""
    assert weight.shape == (OUT, IN)
    weight = weight.float() / stddev
    assert weight.std() == pytest.approx(1, rel=0.04)
    assert abs(weight.mean()) < 0.015
    values = torch.linalg.svdvals(weight)
    assert 0.85 * (IN**0.5 - OUT**0.5) < values.min() < values.max() < 1.1 * (IN**0.5 + OUT**0.5)


def unpack(words, bits, axis):
    shifts = torch.arange(0, 32, bits, dtype=torch.int32)
    codes = (words.movedim(axis, -1)[..., None] >> shifts) & (2**bits - 1)
    return codes.flatten(-2).movedim(-1, axis)


def from_groups(codes, scales, zeros):
    block = (1, IN // scales.shape[1])
    return affine.dequantize_affine(codes, block, scales.float(), zeros, torch.int32)


@pytest.mark.parametrize(
    ("dtype", "leaf", "scale", "block"),
    [
        (E4M3, "weight_scale", "float32[]", (OUT, IN)),
        (E4M3, "weight_scale", "bfloat16[256,1]", (1, IN)),
        (E4M3, "weight_scale_inv", "float32[2,8]", (128, 128)),
        (E4M3, "weight_scale", "bfloat16[2,8]", (128, 128)),
        (E4M3, "weight_scale_inv", f"{E8M0}[2,8]", (128, 128)),
        ("float8_e5m2", "weight_scale", "float32[1]", (OUT, IN)),
        ("int8", "weight_scale", "float16[256,1]", (1, IN)),
        ("int8", "weight_scale", "float16[256,8]", (1, 128)),
    ],
)
def test_bytes_with_scales(plan_for, dtype, leaf, scale, block):
    layer = {"weight": f"{dtype}[256,1024]", leaf: scale, "input_scale": "float32[]"}
    parts = parts_of(plan_for(layer))
    scales = parts[leaf].float().reshape(OUT // block[0], IN // block[1])
    check_like_a_normal_matrix(affine._dequantize_affine_float8(parts["weight"], scales))
    top = (torch.iinfo if dtype == "int8" else torch.finfo)(parts["weight"].dtype).max
    assert parts["weight"].float().abs().max() > top / 2
    assert 8 < parts["input_scale"] * top < 32


def test_float8_blocks_are_the_real_quantisation_of_the_plain_weight(plan_for):
    plain = plan_for({"weight": "float32[200,1000]"})["up.weight"].quantized("fp8", group=64)
    layer = {"weight": f"{E4M3}[200,1000]", "weight_scale_inv": "float32[4,16]"}
    plan = plan_for(layer, {"quant_method": "fp8", "weight_block_size": [64, 64]})
    assert plan["up.weight"].digest() == plain.data.digest()
    assert plan["up.weight_scale_inv"].digest() == plain.scales.digest()


def test_float8_without_scales_does_not_round_to_zero(plan_for):
    weight = parts_of(plan_for({"weight": f"{E4M3}[1,4000000]"}))["weight"]
    assert (weight.float() != 0).float().mean() > 0.75


@pytest.mark.parametrize(
    ("leaf", "data", "element"),
    [
        ("weight_packed", "uint8[256,512]", torch.float4_e2m1fn_x2),
        ("weight", f"{E4M3}[256,1024]", torch.float8_e4m3fn),
    ],
)
def test_mx_rows(plan_for, leaf, data, element):
    parts = parts_of(plan_for({leaf: data, "weight_scale": "uint8[256,32]"}))
    scales = parts["weight_scale"].view(torch.float8_e8m0fnu)
    check_like_a_normal_matrix(mx.to_dtype(parts[leaf], scales, element, 32, torch.float32))


@pytest.mark.parametrize(
    ("leaf", "overall", "power"),
    [("weight", "weight_scale_2", 1), ("weight_packed", "weight_global_scale", -1)],
)
def test_nvfp4(plan_for, leaf, overall, power):
    layer = {leaf: "uint8[256,512]", "weight_scale": f"{E4M3}[256,64]", overall: "float32[]"}
    parts = parts_of(plan_for(layer))
    scale = parts[overall] ** power
    tensor = nv.NVFP4Tensor(parts[leaf], parts["weight_scale"], 16, torch.float32, scale)
    check_like_a_normal_matrix(tensor.dequantize(torch.float32))


@pytest.mark.parametrize(
    ("data", "scale"),
    [("int8", E8M0), ("int8", "uint8"), ("int8", "float32"), ("float4_e2m1fn_x2", E8M0)],
)
def test_deepseeks_float4_experts(plan_for, data, scale):
    layer = {"weight": f"{data}[256,512]", "scale": f"{scale}[256,32]"}
    parts = parts_of(plan_for(layer, {"quant_method": "fp8", "weight_block_size": [128, 128]}))
    scales = parts["scale"].view(torch.float8_e8m0fnu) if scale == "uint8" else parts["scale"]
    powers = scales.to(torch.float8_e8m0fnu)
    assert torch.equal(powers.float(), scales.float())
    codes = parts["weight"].view(torch.uint8)
    check_like_a_normal_matrix(
        mx.to_dtype(codes, powers, torch.float4_e2m1fn_x2, 32, torch.float32)
    )


@pytest.mark.parametrize(
    "weight",
    [
        {"weight": f"{E4M3}[256,1024]", "weight_scale": "float32[]"},
        {"weight": "uint8[256,512]", "weight_scale": f"{E4M3}[256,64]", "weight_scale_2": "f32[]"},
        {"weight": "bfloat16[256,1024]"},
    ],
)
@pytest.mark.parametrize("leaf", ["k_scale", "v_scale"])
def test_modelopt_keeps_the_caches_scales_in_a_layer(plan_for, weight, leaf):
    plan = plan_for(weight | {leaf: "float32[]"}, {"quant_method": "modelopt"})
    cache = tw.Tensor(1000, dist="normal").to_torch()
    scale = parts_of(plan)[leaf]
    assert ((cache / scale).to(torch.float8_e4m3fn).float() * scale - cache).std() < 0.04
    assert plan["up.weight"] == plan_for(weight)["up.weight"]


def test_gpt_oss_in_mxfp4_loads_and_computes(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_local_experts": 4, "head_dim": 16}
    config = transformers.GptOssConfig(num_hidden_layers=2, vocab_size=500, **sizes)
    with torch.device("meta"):
        model = transformers.GptOssForCausalLM(config)
        plain = models.weights(model).to_torch()
        for layer in model.model.layers:
            layer.mlp.experts = mxfp4.Mxfp4GptOssExperts(config)
    config.quantization_config = {"quant_method": "mxfp4", "modules_to_not_convert": []}
    models.write_weights(model, tmp_path)

    how = transformers.Mxfp4Config(dequantize=True)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=how)
    for name, weight in loaded.named_parameters():
        if name.endswith("_proj"):
            assert weight.float().std().item() == pytest.approx(plain[name].std().item(), rel=0.05)
    assert 0.5 < loaded(torch.arange(8)[None]).logits.std() < 2


def gptq_layer(bits=4, groups=8):
    return {
        "qweight": f"int32[{IN * bits // 32},{OUT}]",
        "qzeros": f"int32[{groups},{OUT * bits // 32}]",
        "scales": f"float16[{groups},{OUT}]",
        "g_idx": f"int32[{IN}]",
    }


@pytest.mark.parametrize(
    ("bits", "groups", "form", "offset"),
    [(4, 8, "gptq", 1), (4, 1, "gptq_v2", 0), (8, 8, "gptq", 1)],
)
def test_gptq(plan_for, bits, groups, form, offset):
    size = IN // groups if groups > 1 else -1
    config = {"quant_method": "gptq", "bits": bits, "group_size": size, "checkpoint_format": form}
    parts = parts_of(plan_for(gptq_layer(bits, groups), config))
    assert torch.equal(parts["g_idx"], torch.arange(IN, dtype=torch.int32) // (IN // groups))
    zeros = unpack(parts["qzeros"], bits, 1) + offset
    assert (zeros == 2 ** (bits - 1)).all()
    codes = unpack(parts["qweight"], bits, 0)
    check_like_a_normal_matrix(from_groups(codes.T.contiguous(), parts["scales"].T, zeros.T))


@pytest.mark.parametrize(("model", "own", "groups"), [(128, 32, 32), (-1, 64, 16), (32, -1, 1)])
def test_gptq_with_a_group_size_for_some_layers(plan_for, model, own, groups):
    dynamic = {
        "-:lm_head": {},
        r"+:down": {"group_size": 256},
        r"+:up": {"group_size": own, "bits": 8},
    }
    config = {"quant_method": "gptq", "bits": 4, "group_size": model, "dynamic": dynamic}
    parts = parts_of(plan_for(gptq_layer(8, groups), config))
    assert torch.equal(parts["g_idx"], torch.arange(IN, dtype=torch.int32) // (IN // groups))
    codes, zeros = unpack(parts["qweight"], 8, 0), unpack(parts["qzeros"], 8, 1) + 1
    check_like_a_normal_matrix(from_groups(codes.T.contiguous(), parts["scales"].T, zeros.T))


def test_awq(plan_for):
    layer = {"qweight": "int32[1024,32]", "qzeros": "int32[8,32]", "scales": "float16[8,256]"}
    parts = parts_of(plan_for(layer, {"quant_method": "awq", "version": "GEMM"}))
    codes, zeros = (unpack(parts[leaf], 4, 1).T.contiguous() for leaf in ("qweight", "qzeros"))
    check_like_a_normal_matrix(from_groups(codes, parts["scales"].T, zeros))


def test_compressed_tensors_packed_int4(plan_for):
    layer = {
        "weight_packed": "int32[256,128]",
        "weight_scale": "bfloat16[256,8]",
        "weight_zero_point": "int32[32,8]",
        "weight_shape": "int64[2]",
    }
    groups = {"group_0": {"weights": {"num_bits": 4, "type": "int", "group_size": 128}}}
    parts = parts_of(
        plan_for(layer, {"quant_method": "compressed-tensors", "config_groups": groups})
    )
    assert parts["weight_shape"].tolist() == [OUT, IN]
    codes, zeros = unpack(parts["weight_packed"], 4, 1), unpack(parts["weight_zero_point"], 4, 0)
    check_like_a_normal_matrix(from_groups(codes, parts["weight_scale"], zeros))


def test_an_override_describes_the_weight_that_the_codes_stand_for(plan_for):
    layer = {"weight": f"{E4M3}[256,1024]", "weight_scale": "float32[]"}
    parts = parts_of(plan_for(layer, overrides={"up.*": "normal(std=0.5)"}))
    check_like_a_normal_matrix(parts["weight"].float() * parts["weight_scale"], 0.5)
    with pytest.raises(ValueError, match=r"'up.weight' is quantised.*normal\(0,STDDEV\)"):
        plan_for(layer, overrides={"up.weight": "uniform(1,2)"})


@pytest.mark.parametrize(
    ("layer", "quantization", "message"),
    [
        ({"weight": "uint8[64,1]"}, {"quant_method": "bitsandbytes"}, "'bitsandbytes'"),
        ({"weight": "uint32[8,8]", "scales": "float16[8,1]"}, None, "'up.weight', uint32"),
        ({"weight": "int8[8,8]", "SCB": "float32[8]"}, None, "'up.SCB'"),
        ({"weight": "float16[8,8]", "weight_scale": "float16[8,1]"}, None, "'up.weight_scale'"),
        ({"weight": "int8[8,32]", "weight_scale": f"{E8M0}[8,1]"}, None, "does not fit"),
        ({"weight": "uint8[8,32]", "weight_scale": "uint8[8,3]"}, None, "does not fit"),
        ({"weight": f"{E4M3}[8,8]", "multiplier": "float32[]"}, None, "'multiplier'"),
        ({"weight_packed": "int32[8,8]", "weight_scale": "float16[8,1]"}, None, "how many bits"),
        ({"qweight": "int32[8,8]", "scales": "float16[1,8]"}, None, "has no qzeros"),
        (gptq_layer(bits=3), None, "have 3 bits"),
        (gptq_layer(), {"group_size": 32, "dynamic": {"a": {"group_size": 64}}}, "is 32 or 64"),
        (gptq_layer(), {"checkpoint_format": "marlin"}, "'marlin'"),
        (gptq_layer() | {"pre_scale": "float16[1024]"}, None, "also has 'pre_scale'"),
    ],
)
def test_a_layout_that_is_not_understood_is_refused_by_name(plan_for, layer, quantization, message):
    with pytest.raises(ValueError, match="not understood") as refusal:
        plan_for(layer, quantization)
    assert message in str(refusal.value)
