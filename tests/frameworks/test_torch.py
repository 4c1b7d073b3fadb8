"""Tensor with PyTorch."""

import subprocess

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")

DTYPES = [
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.complex64, torch.complex128),
    *(torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu),
]


@pytest.mark.parametrize("shape", [(), (0, 2), (5, 7)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_torch_reads_the_same_values(dtype, shape):
    tensor = tw.Tensor(torch.Size(shape), dtype, seed=1)
    for result in (tensor.to_torch(), tensor.fill(torch.empty(shape, dtype=dtype))):
        assert (result.dtype, result.shape) == (dtype, shape)
        assert result.tolist() == tensor[...].tolist()


def test_to_torch_takes_a_window_and_gives_ordinary_storage():
    tensor = tw.Tensor((10**6, 10**6), "bfloat16", "normal")
    rows = tensor.to_torch(index=np.s_[torch.tensor([7, -1]), :999])
    assert rows[-1, -3:].tolist() == tensor[-1, 996:999].tolist()
    assert rows.data_ptr() % 64 == 0 and not rows._is_view()
    assert rows.resize_(10**6).shape == (10**6,)


def test_to_torch_goes_to_the_device_that_it_is_given():
    assert tw.Tensor((10**6, 10**6)).to_torch(device="meta").shape == (10**6, 10**6)
    with torch.device("meta"):
        assert tw.Tensor(3).to_torch().device.type == "cpu"


def test_tracers_and_transforms_see_the_values():
    from torch.fx.experimental.proxy_tensor import make_fx

    tensor = tw.Tensor((4, 4), "bfloat16", "normal")
    ones = torch.ones(4, 4, dtype=torch.bfloat16)

    class Scale(torch.nn.Module):
        def forward(self, x):
            return x * tensor.to_torch()

    for function in (
        make_fx(Scale())(ones),
        make_fx(lambda x: tensor.fill(x.clone()))(ones),
        torch.func.grad(lambda x: Scale()(x).sum()),
        torch.func.functionalize(Scale()),
        torch.export.export(Scale(), (ones,)).module(),
    ):
        assert torch.equal(function(ones), tensor.to_torch())


def test_deterministic_mode_takes_the_4_bit_dtypes(request):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)
    tensor = tw.Tensor(4, "float4_e2m1fn_x2")
    assert tensor.to_torch().view(torch.uint8).tolist() == tensor[:].tolist()


def test_packed_dtypes_keep_their_bytes():
    for dtype, wanted in (("float4_e2m1fn_x2", torch.float4_e2m1fn_x2), ("int4_x2", torch.uint8)):
        tensor = tw.Tensor((3, 5), dtype)
        assert tensor.to_torch().dtype == wanted
        assert tensor.to_torch().view(torch.uint8).tolist() == tensor[:].tolist()
    with pytest.raises(ValueError, match="use float4_e2m1fn_x2"):
        tw.Tensor(2, "float4_e2m1fn").to_torch()


@pytest.mark.parametrize("part", [lambda w: w, lambda w: w.T, lambda w: w[0], lambda w: w.conj()])
def test_fill_makes_a_stale_backward_pass_raise(part):
    w = torch.ones(3, 3, dtype=torch.complex64, requires_grad=True)
    loss = (w * w).abs().sum()
    tw.Tensor(part(w).shape, w.dtype).fill(part(w))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_filled_tensor_can_still_be_resized():
    out = tw.Tensor(4).fill(torch.empty(4))
    assert torch.equal(out.resize_(10**5)[:4], tw.Tensor(4).to_torch())


def test_fill_keeps_to_inference_mode_and_changes_nothing_if_refused():
    with torch.inference_mode():
        out = tw.Tensor(4, dist="constant(1)").fill(torch.empty(4))
    with pytest.raises(RuntimeError, match="inference"):
        tw.Tensor(4).fill(out)
    assert out.tolist() == [1] * 4


def test_fill_initialises_a_parameter_in_place():
    layer = torch.nn.Linear(3, 4, dtype=torch.bfloat16)
    tensor = tw.Tensor(layer.weight.shape, layer.weight.dtype, "normal(0,0.02)")
    address = layer.weight.data_ptr()
    tensor.fill(layer.weight)
    assert layer.weight.data_ptr() == address and layer.weight.requires_grad
    assert torch.equal(layer.weight, tensor.to_torch())


def test_fill_respects_strides_and_conjugation():
    tensor = tw.Tensor((3, 4), "complex64")
    empty = torch.empty(4, 3, dtype=torch.complex64)
    for out in (empty.T, empty.reshape(3, 4).conj()):
        assert torch.equal(tensor.fill(out), tensor.to_torch())


def test_torch_tensors_serve_as_parameters():
    mean = torch.arange(4, dtype=torch.bfloat16, requires_grad=True)
    assert tw.Tensor(4, dist=tw.Distribution("normal", mean, 0))[:].tolist() == [0, 1, 2, 3]


def test_the_torch_profile_gives_torchs_values():
    expected = torch.rand(5, 6, generator=torch.Generator().manual_seed(42))
    assert torch.equal(
        tw.Tensor((5, 6), dist="uniform", seed=42, profile="torch").to_torch(), expected
    )


def test_mismatches_are_refused():
    with pytest.raises(ValueError, match="S4"):
        tw.Tensor(10**12, "S4").to_torch()
    with pytest.raises(ValueError, match="torch.float16"):
        tw.Tensor(2, "bfloat16").fill(torch.empty(2, dtype=torch.float16))
    with pytest.raises(ValueError, match="shape"):
        tw.Tensor(2).fill(torch.empty(3))
    with pytest.raises(ValueError, match="share memory"):
        tw.Tensor((2, 3)).fill(torch.empty(3).expand(2, 3))


def test_verify_passes_torchs_own_normals_within_a_tolerance(command_program, tmp_path):
    np.save(tmp_path / "x.npy", torch.randn(1000, generator=torch.Generator().manual_seed(0)))
    verify = [
        command_program,
        "verify",
        tmp_path / "x.npy",
        "--dist",
        "normal",
        "--profile",
        "torch",
    ]
    assert subprocess.run([*verify, "--atol", "1e-6"]).returncode == 0
    assert subprocess.run([*verify, "--atol", "1e-6", "--seed", "1"]).returncode == 1
