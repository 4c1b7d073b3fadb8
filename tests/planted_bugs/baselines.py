"""Two usual ways to test a kernel. Each function says whether it flags a kernel of a subject.

Both use contiguous buffers, outputs that start as zeros, and `assert_close` at its default
tolerances. They run the reference in float64 and round its results, so that the reference's own
errors are not held against a kernel.
"""

import re
import tempfile
from functools import partial

import hypothesis
import ml_dtypes
import numpy as np
import torch
from hypothesis import configuration, strategies
from hypothesis.extra.numpy import arrays

import tensorwell as tw

SLACK_BYTES = 1 << 16
FLOAT_LIMIT = 100

# Even with no database, Hypothesis would keep a cache in the current folder.
_CACHE = tempfile.TemporaryDirectory()
configuration.set_hypothesis_home_dir(_CACHE.name)


def randn(subject, kernel, seed=0):
    """`torch.randn` on three shapes, whose sizes are powers of two where the dims allow."""
    generator = torch.Generator().manual_seed(seed)
    plans = [_plan(subject, partial(_typical, fraction=f), seed) for f in (0.5, 0.75, 1)]
    plans = [plan for plan in plans if plan is not None]
    if not plans:
        raise ValueError(f"the plan of {subject.name} refuses every typical shape")
    for plan in plans:
        tensors = plan.to_torch()
        for name in _free_inputs(subject):
            like = tensors[name]
            tensors[name] = torch.randn(like.shape, dtype=like.dtype, generator=generator)
        if _fails(subject, kernel, tensors):
            return True
    return False


def with_hypothesis(subject, kernel, seed=0):
    """Hypothesis, which draws the dims and the arrays of 100 examples."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=100,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],  # Shrinking would not change the verdict
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategies.data())
    def test(data):
        plan = _plan(
            subject,
            lambda sizes: data.draw(_sizes(sizes)),
            data.draw(strategies.integers(0, 2**32 - 1)),
        )
        hypothesis.assume(plan is not None)
        tensors = plan.to_torch()
        for name in _free_inputs(subject):
            like = tensors[name]
            # Hypothesis has no bfloat16, so that is rounded from float32.
            width = 32 if like.dtype == torch.bfloat16 else 8 * like.itemsize
            elements = strategies.floats(-FLOAT_LIMIT, FLOAT_LIMIT, width=width)
            drawn = data.draw(arrays(f"float{width}", tuple(like.shape), elements=elements))
            tensors[name] = torch.from_numpy(drawn).to(like.dtype)
        if _fails(subject, kernel, tensors):
            raise _Flagged

    try:
        test()
    except (_Flagged, hypothesis.errors.FlakyFailure):
        return True
    return False


class _Flagged(Exception):
    pass


def _typical(sizes, fraction):
    powers = sorted(size for size in sizes if size.bit_count() == 1) or sorted(sizes)
    return powers[int(fraction * (len(powers) - 1) + 0.5)]


def _sizes(sizes):
    if isinstance(sizes, range) and sizes.step == 1:
        return strategies.integers(sizes[0], sizes[-1])
    return strategies.sampled_from(sizes)


def _plan(subject, choose, seed):
    """The inputs and outputs at the sizes that `choose` picks, or None if those are refused."""
    dims = {
        name: sizes if isinstance(sizes, int | str) else choose(sizes)
        for name, sizes in (subject.dims or {}).items()
    }
    try:
        return tw.Plan({**(subject.outputs or {}), **subject.inputs}, dims=dims, seed=seed)
    except ValueError:
        return None


def _free_inputs(subject):
    """The float inputs that name no distribution, and that no other input is made from."""
    operands = re.findall(r"\$(\w+)", " ".join(subject.inputs.values()))
    return [
        name
        for name, recipe in subject.inputs.items()
        if re.fullmatch(r"b?float(16|32|64)\[[^]]*\]", recipe) and name not in operands
    ]


def _fails(subject, kernel, tensors):
    """Whether the kernel raises or differs from the reference. An error of the latter escapes."""
    inputs = [name for name in subject.inputs if not name.startswith("_")]
    outputs = list(subject.outputs or ())
    buffers = {name: _with_slack(tensors[name]) for name in inputs}
    for name in outputs:
        if name not in buffers:
            buffers[name] = _with_slack(torch.zeros_like(tensors[name]))

    def run(function, arguments):
        return function(*(arguments if subject.device else map(_to_numpy, arguments)))

    wide = (t.double() if t.is_floating_point() else t for t in map(tensors.get, inputs))
    wanted = _to_tensors(run(subject.reference, wide))
    try:
        returned = run(kernel, buffers.values())
        results = [buffers[name] for name in outputs] or _to_tensors(returned)
        for got, want in zip(results, wanted, strict=True):
            torch.testing.assert_close(got, want.to(got.dtype))
    except Exception:
        return True
    return False


def _with_slack(tensor):
    """A copy between unchecked zeros, so that a stray write does not corrupt the process."""
    slack = SLACK_BYTES // tensor.itemsize
    memory = tensor.new_zeros(tensor.numel() + 2 * slack)
    return memory[slack:-slack].view(tensor.shape).copy_(tensor)


def _to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def _to_tensors(results):
    return [_to_tensor(r) for r in (results if isinstance(results, tuple) else (results,))]


def _to_tensor(result):
    if isinstance(result, torch.Tensor):
        return result
    array = np.array(result, order="C")
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
