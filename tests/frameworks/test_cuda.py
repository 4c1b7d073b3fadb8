"""PyTorch tensors on a GPU. Where there is none, CPU memory takes the same route."""

import ctypes
import re
import subprocess
import sys
import types

import numpy as np
import pytest
from support.programs import PROJECT_ROOT

tw = pytest.importorskip("tensorwell")
torch = pytest.importorskip("torch")
_cuda = pytest.importorskip("tensorwell._interop.cuda")
testing = pytest.importorskip("tensorwell.testing")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


def fill_host_memory(reader, first, address, size, _stream, _scratch):
    reader.fill(memoryview((ctypes.c_char * size).from_address(address)), 1, first)


@pytest.fixture(params=["kernel", "copy"])
def route(request, monkeypatch):
    """Pieces are small, so that there are many."""
    monkeypatch.setattr(_cuda, "_PIECE_BYTES", 4096)
    if DEVICE == "cpu":
        stream = types.SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
        monkeypatch.setattr(_cuda, "holds", lambda _: True)
        monkeypatch.setattr(tw._core, "fill_cuda", fill_host_memory, raising=False)
        monkeypatch.setattr(tw._core, "cuda_scratch_bytes", lambda _: 8, raising=False)
    if DEVICE == "cpu" or request.param == "copy":
        monkeypatch.setattr(tw._core, "has_cuda_kernel", lambda *_: request.param == "kernel")


def bytes_of(values):
    return values.detach().contiguous().reshape(-1).view(torch.uint8).cpu().numpy().tobytes()


def empty_for(values):
    return tw._interop.pytorch.allocate(values.shape, values.dtype, DEVICE)


def test_every_golden_tensor_that_pytorch_can_hold(route):
    dtypes = set()
    for path in (PROJECT_ROOT / "tests" / "data").glob("golden*.txt"):
        for line in path.read_text().splitlines():
            if not line or line.startswith("#"):
                continue
            tensor = tw.Tensor.from_recipe(line[66:])
            if tensor.dtype.kind == "S" or tensor.dtype.name.startswith(("float4_", "float6_")):
                continue
            out = tensor.fill(empty_for(tensor.to_torch()))
            assert bytes_of(out) == tensor[...].tobytes(), line
            dtypes.add(out.dtype)
    assert {torch.float64, torch.complex128, torch.float4_e2m1fn_x2, torch.bool} <= dtypes


@pytest.mark.parametrize("index", [np.s_[7, 3], np.s_[:0], np.s_[-9::2, 5:999], np.s_[[8, 1], :77]])
def test_windows(route, index):
    tensor = tw.Tensor((10**9, 10**6), "bfloat16", "normal", seed=3)
    wanted = tensor.to_torch(index)
    assert torch.equal(tensor.fill(empty_for(wanted), index).cpu(), wanted)
    assert torch.equal(tensor.to_torch(index, device=DEVICE).cpu(), wanted)


def test_a_view_is_filled_and_nothing_around_it(route):
    tensor = tw.Tensor((50, 33), "float16", "normal")
    for index in (np.s_[1:51], np.s_[1::2]):
        wanted = torch.zeros(101, 33, dtype=torch.float16)
        out = wanted.to(DEVICE, copy=True)
        tensor.fill(out[index])
        wanted[index] = tensor.to_torch()
        assert torch.equal(out.cpu(), wanted)


def test_autograd_sees_the_change(route):
    weight = torch.nn.Parameter(torch.ones(4, device=DEVICE))
    loss = (weight * weight).sum()
    tw.Tensor(4).fill(weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_a_plan_fills_a_module_in_its_own_dtype(route, dtype):
    plan = tw.Plan({"weight": "float32[70,99] normal", "bias": "float32[70] gamma(2)"})
    module = torch.nn.Linear(99, 70, device=DEVICE, dtype=dtype)
    plan.fill(module)
    for name, values in module.state_dict().items():
        assert torch.equal(values.cpu(), plan[name].to_torch().to(dtype))


def test_tensors_come_from_their_server(route, start_server, monkeypatch):
    server = start_server()
    local = tw.Plan({"small": "float32[999] normal", "large": "float32[999,999]"})
    remote = {
        name: tw.Tensor.from_recipe(local[name].recipe, server=server.address) for name in local
    }
    outs = {name: empty_for(local[name].to_torch()) for name in local}
    monkeypatch.setattr(tw._core, "fill_cuda", None, raising=False)
    tw.Plan(remote).fill(outs)
    for name, out in outs.items():
        assert torch.equal(out.cpu(), local[name].to_torch())


def test_the_benchmark_needs_no_curand(monkeypatch, capsys):
    def load(name):
        raise OSError(f"{name}: cannot open shared object file")

    benchmark = pytest.importorskip("benchmarks.gpu")
    monkeypatch.setattr(ctypes, "CDLL", load)
    benchmark.main("cpu")
    report = capsys.readouterr().out
    assert "cuRAND was not found" in report
    assert re.search(r"\| float32 normal \| [\d.]+ \|  \| [\d.]+ \| [\d.]+ ", report)


@needs_gpu
def test_a_graph_replays_a_kernel_and_refuses_a_copy():
    tensor, graph = tw.Tensor(999, dist="normal"), torch.cuda.CUDAGraph()
    out = tensor.to_torch(device="cuda")
    with torch.cuda.graph(graph):
        tensor.fill(out)
        with pytest.raises(RuntimeError, match="cannot replay"):
            tw.Tensor(999, dist="gamma(2)").fill(out)
    out.zero_()
    graph.replay()
    assert torch.equal(out.cpu(), tensor.to_torch())


def run_in_new_process(code):
    command = [sys.executable, "-c", f"import torch, tensorwell as tw\n{code}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@needs_gpu
def test_a_graph_captures_the_first_use_and_an_index_array():
    run_in_new_process("""
tensor, rows = tw.Tensor((5000, 3), dist="normal"), list(range(4999, 0, -3))
out, graph = torch.empty(len(rows), 3, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    tensor.fill(out, rows)
for _ in range(2):
    out.zero_()
    graph.replay()
    assert torch.equal(out.cpu(), tensor.to_torch(rows))
""")


@needs_gpu
def test_only_the_tensors_gpu_gets_a_context():
    run_in_new_process("""
last = torch.cuda.device_count() - 1
for dist in ("normal", "gamma(2)"):
    tw.Tensor(99, dist=dist).to_torch([3, 1], device=f"cuda:{last}")
assert [i for i in range(last + 1) if torch._C._cuda_hasPrimaryContext(i)] == [last]
""")


@needs_gpu
def test_an_index_array_takes_its_memory_from_pytorch():
    rows, out = np.arange(10**5)[::-1], torch.empty(10**5, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    tw.Tensor(10**5).fill(out, rows)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() >= rows.nbytes


@needs_gpu
def test_this_build_has_kernels_for_the_gpu():
    assert tw._core.has_cuda_kernel(tw.Tensor(1)._source.generator, 0)


@needs_gpu
@pytest.mark.parametrize("dist", ["normal", "gamma(2)"])
def test_a_fill_follows_the_work_on_the_current_stream(dist):
    tensor = tw.Tensor(10**7, dist=dist)
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    out = tensor.to_torch(device=last)
    assert torch.equal(out.cpu(), tensor.to_torch())
    with torch.cuda.stream(torch.cuda.Stream(last)):
        torch.cuda._sleep(10**8)
        out.zero_()
        values = tensor.fill(out).cpu()
    assert torch.equal(values, tensor.to_torch())


@needs_gpu
@pytest.mark.parametrize("count", [2**29, 2**29 + 1, 2**30 + 12345])
def test_torch_cuda_follows_a_tensor_that_pytorch_fills_in_parts(count):
    gpu = torch.cuda.get_device_properties(0)
    size = f"sms={gpu.multi_processor_count},threads_per_sm={gpu.max_threads_per_multi_processor}"
    script = tw.Cursor(7, profile=f"torch-cuda({size})")
    torch.manual_seed(7)
    for length, step in ((count, 9973), (99, 1)):
        wanted = torch.rand(length, device="cuda")[::step].cpu()
        assert torch.equal(script.draw(length, "float32").to_torch(np.s_[::step]), wanted)


def test_the_checker_sees_what_a_kernel_writes_on_a_device(monkeypatch):
    if DEVICE == "cpu":  # Moving to a device makes a copy.
        monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor.clone())

    def double(x, y):
        assert x.device.type == y.device.type == DEVICE
        torch.mul(x, 2, out=y)

    def overruns(x, y):
        y.as_strided([len(y) + 1], y.stride()).zero_()
        double(x, y)

    def run(kernel):
        keywords = {"dims": {"N": range(1, 999)}, "outputs": {"y": "bfloat16[N]"}, "device": DEVICE}
        return testing.check(kernel, lambda x: 2 * x, {"x": "bfloat16[N]"}, **keywords)

    assert run(double).cases == 100
    with pytest.raises(testing.CheckFailure, match="writes outside y: 1 element past its end"):
        run(overruns)
