"""`check` and `compare`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tensorwell._plan import PlanSource
from tensorwell.testing import _explaining
from tensorwell.testing._buffers import LAYOUTS
from tensorwell.testing._cases import choose_cases
from tensorwell.testing._devices import NumpyDevice, TorchDevice, as_arrays
from tensorwell.testing._execution import Run
from tensorwell.testing._floats import is_exact, precision
from tensorwell.testing._inputs import Case, CaseMaker, other_draws
from tensorwell.testing._mismatch import describe_unlike, find_distant, find_unequal
from tensorwell.testing._regimes import ORDINARY
from tensorwell.testing._replay import function_name, replay_line
from tensorwell.testing._results import CheckFailure, CheckReport
from tensorwell.testing._shrinking import Variations, shrink
from tensorwell.testing._tolerances import GivenTolerance, RoundingTolerance
from tensorwell.testing._trials import NoVerdict, Trials
from tensorwell.testing._vacuity import Vacuity
from tensorwell.testing._words import assignments, plural

if TYPE_CHECKING:
    import torch

_Layouts: TypeAlias = str | Sequence[str]


def check(
    kernel: Callable[..., object],
    reference: Callable[..., object],
    inputs: PlanSource,
    *,
    dims: Mapping[str, int | str | Sequence[int | str]] | None = None,
    outputs: Mapping[str, str] | Sequence[str] | None = None,
    layouts: _Layouts | Mapping[str, _Layouts] | None = None,
    device: torch.device | str | int | None = None,
    cases: int | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
) -> CheckReport:
    """Compares a kernel with a reference, on the sizes, values and layouts that break kernels.

    Args:
        kernel: Gets the inputs by position, and then the buffers of `outputs`.
        reference: Gets the inputs, both in float64 and in their own dtypes, and returns one result
            or a tuple. It should compute in the precision of what it is given.
        inputs: A plan, or a mapping of names to recipes. A float that names no distribution gets
            many. A name that starts with `_` is only an operand, and is not passed.
        dims: For each name, an integer, an expression, a list or a range.
        outputs: For a kernel that writes into buffers, their names and "DTYPE[SHAPE]". The name of
            an input means that it is updated in place. Without this, its result is compared.
        layouts: Any of "contiguous", "offset", "padded", "transposed" and "strided", as one list or
            by name. The default is all. A kernel declines a layout by raising an exception.
        device: None passes NumPy arrays, and any other passes PyTorch tensors on that device.
        cases: The most cases to try. The default is 100, or fewer if they are large.
        seed: Selects other cases. pytest's `--tw-seed` is added to it.
        rtol: With `atol`, replaces the derived tolerance. If only one is given, the other is 0.
        atol: See `rtol`.

    Raises:
        CheckFailure: The kernel is wrong, or no result could have failed the test.
        ValueError: An argument is invalid, or the plan refuses every combination of sizes.
    """
    __tracebackhide__ = True
    for name, function in ("kernel", kernel), ("reference", reference):
        if not callable(function):
            raise ValueError(f"{name} is of type {type(function).__name__}; give a function")
    count = None if cases is None else _parse_integer("cases", cases, 1, 10**6)
    seed = (_parse_integer("seed", seed, 0, 2**64 - 1) + _pytest_seed()) % 2**64
    given = GivenTolerance.parse(rtol, atol)
    lender = NumpyDevice() if device is None else TorchDevice(device)
    maker = CaseMaker(inputs, dims, outputs)
    search = choose_cases(maker, layouts, count, seed)
    for tensor in search.cases[0].buffers.values():  # PyTorch lacks some dtypes.
        lender.lend(np.empty(0, tensor.dtype), tensor._generator.dtype)
    trials = Trials(kernel, reference, lender, given, search.layouts)
    settings = {
        "outputs": maker.outputs or None,
        "device": device if isinstance(device, int | None) else str(device),
        "rtol": None if rtol is None else float(rtol),
        "atol": None if atol is None else float(atol),
    }

    def replay(case: Case) -> str:
        return replay_line(kernel, reference, case, settings)

    with np.errstate(all="ignore"):
        outcome = _run_all(search.cases, trials, replay)
        if isinstance(outcome, CheckReport):
            return outcome
        variations = Variations(maker, trials)
        failure = shrink(outcome, variations)
        message = _describe(failure, outcome.case, variations, function_name(kernel, "The kernel"))
    case = failure.case
    raise CheckFailure(
        f"{message}\n\nTo replay it:\n    {replay(case)}", case.plan, case.choices.layouts
    ) from failure.exception


def _run_all(cases: list[Case], trials: Trials, replay: Callable[[Case], str]) -> Run | CheckReport:
    """Stops at the first run that fails."""
    __tracebackhide__ = True
    vacuity = Vacuity(trials)
    passed = left_out = 0
    refusal = None
    for case in cases:
        try:
            run = trials.run(case)
        except NoVerdict as problem:
            error = problem.error
            if not problem.from_reference:
                refusal = refusal or error
                continue
            # A reference may refuse extreme values, but not those that the user asked for.
            if set(case.choices.regimes.values()) <= {ORDINARY}:
                note = f"This came from the reference, which also gets float64, in {replay(case)}"
                vars(error).setdefault("__notes__", []).append(note)
                raise error from error.__cause__
            left_out += 1
            continue
        if run.failed:
            return run
        if run.is_left_out:
            left_out += 1
        else:
            passed += 1
            vacuity.observe(run)

    if refusal and not passed + left_out:
        raise refusal
    complaint = vacuity.complaint(_is_replay(cases))
    if not passed:
        complaint = f"The reference overflows in {plural(left_out, 'case')}, and no other is left."
    if complaint:
        plan, layouts = next(other_draws(cases[-1].plan)), cases[-1].choices.layouts
        raise CheckFailure(f"This test cannot fail. {complaint}", plan, layouts)
    declined = {
        layout: tuple(name for name in trials.layouts if (name, layout) in trials.declined)
        for layout in LAYOUTS
    }
    return CheckReport(passed, {layout: own for layout, own in declined.items() if own}, left_out)


def _is_replay(cases: list[Case]) -> bool:
    """Whether they differ only in their poison."""
    first, *others = ((case.plan, case.choices.layouts) for case in cases)
    return bool(others) and all(other == first for other in others)


def _describe(failure: Run, found: Case, variations: Variations, kernel_name: str) -> str:
    dims = assignments(failure.case.plan.dims)
    symptoms = list(_explaining.symptoms(failure, variations.trials))
    heading = f"{kernel_name} fails{f' with {dims}' if dims else ''}."
    lines = [heading, *_explaining.conditions(failure, found, variations), "", *symptoms]
    if pattern := _explaining.pattern(failure, variations):
        lines.append(pattern)
    return "\n".join(lines)


def compare(got: Any, want: Any, *, rtol: float | None = None, atol: float | None = None) -> None:
    """Raises a `CheckFailure` that describes the wrong elements of `got`, if it has any.

    Each is a NumPy array or a PyTorch tensor. Without `rtol` or `atol`, it allows for the rounding
    of the coarser dtype. It cannot see how sensitive the computation is, as `check` does.
    """
    __tracebackhide__ = True
    given = GivenTolerance.parse(rtol, atol)
    got, want = _one_array("got", got), _one_array("want", want)
    if fault := describe_unlike("got", got, want):
        raise CheckFailure(fault)
    own, wanted = precision(got.dtype), precision(want.dtype)
    with np.errstate(all="ignore"):
        if not own or not wanted or is_exact(got.dtype, want.dtype):
            mismatch = find_unequal(got, want, want)
        elif given:
            tolerance = given.of(got.dtype)
            mismatch = find_distant(got, want, tolerance)
            zeros = np.zeros_like(got)
            if not mismatch and want.any() and not find_distant(zeros, want, tolerance):
                raise CheckFailure(
                    "This test cannot fail. The tolerance would accept an output of zeros."
                )
        else:
            coarser = (got.dtype, own) if own.epsilon >= wanted.epsilon else (want.dtype, wanted)
            mismatch = find_distant(got, want, RoundingTolerance(want, *coarser))
        if mismatch:
            raise CheckFailure(mismatch.describe("got"))


def _one_array(name: str, value: object) -> Any:
    try:
        [array] = as_arrays((value,))
    except TypeError as error:
        raise ValueError(f"{name} is {error}; give an array or a tensor") from None
    return array


def _parse_integer(name: str, value: Any, low: int, high: int) -> int:
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_integer or not low <= operator.index(value) <= high:
        raise ValueError(f"{name} is {value!r}; give an integer from {low} to {high:,}")
    return operator.index(value)


def _pytest_seed() -> int:
    plugin = sys.modules.get("pytest_tensorwell")
    return 0 if plugin is None else int(plugin.current_seed)
