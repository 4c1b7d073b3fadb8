"""Tensor with PyTorch."""

import tracemalloc

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")

DTYPES = [
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.complex64, torch.complex128),
]


@pytest.mark.parametrize("shape", [(), (0, 2), (5, 7)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_torch_reads_the_same_values(dtype, shape):
    tensor = tw.Tensor(torch.Size(shape), dtype, seed=1)
    for result in (tensor.to_torch(), tensor.fill(torch.empty(shape, dtype=dtype))):
        assert (result.dtype, result.shape) == (dtype, shape)
        assert result.tolist() == tensor[...].tolist()


def test_to_torch_takes_a_window_and_keeps_numpys_memory():
    tensor = tw.Tensor((10**6, 10**6), "bfloat16", "normal")
    tracemalloc.start()  # It sees what NumPy allocates, and not what PyTorch does.
    try:
        rows = tensor.to_torch(index=np.s_[-4:])
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows.nbytes <= held <= peak < 1.1 * rows.nbytes
    assert rows[-1, -3:].tolist() == tensor[-1, -3:].tolist()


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
