"""Low-bit dtypes and quantisation, against other people's implementations."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
gfloat = pytest.importorskip("gfloat")
formats = pytest.importorskip("gfloat.formats")
mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
nv = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
affine = pytest.importorskip("torchao.quantization.quant_primitives")

SOURCES = [
    "normal(0,0.02)",
    "log_uniform(1e-20,1e20) | signed",
    "uniform(-8,8) | round(0.25)",  # Ties.
    "normal | tril(k=20)",  # Blocks of zeros.
]


def source(dist, shape=(128, 256)):
    return tw.Tensor(shape, "float32", dist, seed=11)


def same_bytes(ours, theirs):
    return ours[...].tobytes() == theirs.contiguous().view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize(
    ("dtype", "name"),
    [("float4_e2m1fn", "ocp_e2m1"), ("float6_e2m3fn", "ocp_e2m3"), ("float6_e3m2fn", "ocp_e3m2")],
)
def test_narrowing_is_gfloats(dtype, name):
    dist = "choice([" + ",".join(map(str, np.arange(-1000, 1000) / 32)) + "])"
    for text in (dist, "normal(0,5)"):
        wide = tw.Tensor(20000, "float32", text)[:].astype(float)
        expected = gfloat.round_ndarray(getattr(formats, f"format_info_{name}"), wide, sat=True)
        assert np.array_equal(tw.Tensor(20000, dtype, text)[:].astype(float), expected)


@pytest.mark.parametrize("dist", SOURCES)
@pytest.mark.parametrize(("scheme", "name"), [("mxfp4", "mxfp4_e2m1"), ("mxfp8", "mxfp8_e4m3")])
def test_mx_values_are_gfloats(scheme, name, dist):
    tensor = source(dist, (16, 128))
    block_format = getattr(formats, f"format_info_{name}")
    expected = [
        gfloat.quantize_block(block_format, block, gfloat.compute_scale_amax)
        for block in tensor[:].astype(float).reshape(-1, 32)
    ]
    assert np.array_equal(tensor.quantized(scheme).values[:].reshape(-1, 32), expected)


@pytest.mark.parametrize("dist", SOURCES)
@pytest.mark.parametrize(("rounding", "mode"), [("floor", "FLOOR"), ("up", "RCEIL")])
@pytest.mark.parametrize("scheme", ["mxfp4", "mxfp8"])
def test_mx_bytes_are_torchaos(scheme, rounding, mode, dist):
    q = source(dist).quantized(scheme, rounding=rounding)
    data = q.packed if scheme == "mxfp4" else q.data
    element = data.to_torch(0).dtype
    scales, codes = mx.to_mx(source(dist).to_torch(), element, 32, mx.ScaleCalculationMode[mode])
    assert same_bytes(q.scales, scales)
    assert same_bytes(data, codes)
    assert same_bytes(q.values, mx.to_dtype(codes, scales, element, 32, torch.float32))


@pytest.mark.parametrize("dist", SOURCES)
def test_nvfp4_bytes_are_torchaos(dist):
    q = source(dist).quantized("nvfp4")
    theirs = nv.NVFP4Tensor.to_nvfp4(source(dist).to_torch(), 16, torch.tensor(q.tensor_scale))
    assert same_bytes(q.scales, theirs.scale)
    assert same_bytes(q.packed, theirs.qdata)
    assert torch.equal(q.values.to_torch(), theirs.dequantize(torch.float32))


@pytest.mark.parametrize("dist", SOURCES[::2])
@pytest.mark.parametrize(("scheme", "width", "top"), [("int4", 128, 7), ("int8", 256, 127)])
def test_integers_are_torchaos_symmetric_ones(scheme, width, top, dist):
    x, q = source(dist).to_torch(), source(dist).quantized(scheme)
    limits = (torch.int8, -top, top)
    scales, zeros = affine.choose_qparams_affine(
        x, affine.MappingType.SYMMETRIC, (1, width), *limits
    )
    assert same_bytes(q.scales, scales)
    codes = affine.quantize_affine(x, (1, width), scales, zeros, *limits)
    assert np.array_equal(q.data[:].astype("int8"), codes)


def test_fp8_blocks_are_torchaos():
    tensor = source(SOURCES[0], (256, 384))
    x, q = tensor.to_torch(), tensor.quantized("fp8")
    scales = affine._choose_scale_float8(x, [128, 128], torch.float8_e4m3fn)
    assert same_bytes(q.scales, scales)
    # torchao divides by the scale, where its other quantisers and ours multiply by its reciprocal.
    codes = affine._quantize_affine_float8(x, scales, torch.float8_e4m3fn)
    assert (q.data.to_torch().view(torch.uint8) != codes.view(torch.uint8)).sum() <= 2


def test_safetensors_loads_the_low_bit_dtypes_that_it_has(tmp_path):
    load_file = pytest.importorskip("safetensors.torch").load_file
    names = ["float4_e2m1fn_x2", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
    tensors = {name: tw.Tensor((3, 5), name, name=name) for name in names}
    plan = {"format": "safetensors", "tensors": {k: t.recipe for k, t in tensors.items()}}
    tw.write_dataset(plan, tmp_path)
    for name, tensor in tensors.items():
        loaded = load_file(tmp_path / name / "00000.safetensors")[name]
        assert (loaded.dtype, loaded.shape) == (getattr(torch, name), (3, 5))
        assert same_bytes(tensor, loaded)
