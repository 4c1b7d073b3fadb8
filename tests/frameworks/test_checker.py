"""`check` with PyTorch's tensors, on planted bugs and right kernels, and as the guide shows it."""

import importlib
import re
import subprocess
import sys

import pytest
from support.programs import PROJECT_ROOT

torch = pytest.importorskip("torch")

from planted_bugs import torch_operators  # noqa: E402

from tensorwell.testing import CheckFailure, check, compare  # noqa: E402

# Triton is a gigabyte, so `scripts/release-check kernels` has its kernels, and more seeds.
PLANTED = [
    subject
    for module in ("first.numpy", "first.cpp", "second.numpy", "second.cpp")
    for subject in importlib.import_module(f"planted_bugs.{module}_kernels").subjects()
]
# Each operator has three dtypes in a row, so these take turns.
OPERATORS = [s for i, s in enumerate(torch_operators.subjects()) if i % 3 == i // 3 % 3]


def name_of(subject):
    return f"{subject.language} {subject.name}"


@pytest.fixture(autouse=True)
def _one_thread():
    """Another test file is running, and OpenMP's threads would spin while they wait for a core."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)


@pytest.mark.parametrize("subject", PLANTED + OPERATORS, ids=name_of)
def test_the_right_kernel_passes_and_each_bug_is_found(subject):
    assert subject.check().cases >= 20
    for description, kernel in subject.bugs.items():
        if "partition" in description:  # How rarely it shows depends on NumPy's code for the CPU.
            continue
        with pytest.raises(CheckFailure, match="To replay it"):
            subject.check(kernel)


@pytest.mark.parametrize(
    "dtype", ["bfloat16", "bool", "uint16", "complex64", "float8_e4m3fn", "float4_e2m1fn_x2"]
)
@pytest.mark.parametrize("shape", ["[]", "[N,3]"])
def test_tensors_have_the_recipes_dtype(dtype, shape):
    def kernel(x):
        assert x.dtype == getattr(torch, dtype) and x.is_leaf
        return x

    inputs = {"x": dtype + shape}
    assert not check(kernel, lambda x: x, inputs, dims={"N": range(4)}, device="cpu").declined


def test_only_the_offset_layout_has_a_storage_offset():
    def kernel(x):
        return x.as_strided(x.shape, x.stride(), 0)

    with pytest.raises(CheckFailure, match="only when x is offset") as failure:
        check(kernel, torch.clone, {"x": "float16[3,4]"}, device=torch.device("cpu"))
    assert "reads outside x: before its start" in str(failure.value)
    assert "layouts={'x': 'offset'}, device='cpu')" in str(failure.value)


def test_a_write_past_a_tensor():
    def kernel(x, y):
        y.as_strided([5], y.stride()).zero_()[:4] = x

    with pytest.raises(CheckFailure, match="writes outside y: 1 element past its end"):
        check(kernel, torch.clone, {"x": "bf16[4]"}, outputs={"y": "bf16[4]"}, device="cpu")


def test_results_may_be_a_named_tuple_or_need_gradients():
    def kernel(x):
        return x.requires_grad_().topk(2)

    check(kernel, kernel, {"x": "bfloat16[4,9] distinct(-4,4,axis=-1)"}, device="cpu")
    compare(torch.ones(3, dtype=torch.bfloat16, requires_grad=True), [1.0, 1.0, 1.001])


@pytest.mark.parametrize("device", ["gpu", "meta", "cuda:99", 1.5])
def test_a_bad_device_is_named(device):
    with pytest.raises(ValueError, match=f"device is {device!r}"):
        check(torch.abs, torch.abs, {"x": "float32[2]"}, device=device)


def test_a_dtype_that_pytorch_lacks_is_not_the_kernels_failure():
    with pytest.raises(ValueError, match="float4_e2m1fn, which PyTorch"):
        check(torch.abs, torch.abs, {"x": "float4_e2m1fn[2]"}, device="cpu")


def test_the_guide(tmp_path):
    guide = (PROJECT_ROOT / "docs" / "guide" / "testing.md").read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL))
    fixed = code.replace("range(max(x.shape[1] // 32, 1))", "range(-(-x.shape[1] // 32))")
    assert "`range(-(-x.shape[1] // 32))`" in guide

    def run(text):
        (tmp_path / "test_rmsnorm.py").write_text(text, "utf-8")
        command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-c", "/dev/null"]
        command += ["-p", "no:cacheprovider", "test_rmsnorm.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    output = run(code)
    assert "1 failed, 3 passed" in output and (tmp_path / "case.json").exists()
    [message] = re.findall(r"```text\n(.*?)```", guide, re.DOTALL)
    for line in message.splitlines():  # A tolerance's last digit may depend on the CPU.
        assert line.partition(", where")[0].strip() in output
    assert "4 passed" in run(fixed)
