"""Decides whether a kernel passes a case, fails it or declines its layouts."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Mapping

from tensorwell.testing._buffers import Region
from tensorwell.testing._devices import NumpyDevice
from tensorwell.testing._execution import Run, execute
from tensorwell.testing._expectation import Expectation
from tensorwell.testing._floats import Array, is_exact, precision
from tensorwell.testing._inputs import Case, other_draws
from tensorwell.testing._mismatch import (
    Mismatch,
    find_distant,
    find_unequal,
    is_clearly_distant,
)
from tensorwell.testing._reference import Reference
from tensorwell.testing._tolerances import DerivedTolerance, GivenTolerance, Tolerance
from tensorwell.testing._words import plural

# A near miss counts only if nearly all other draws fail too.
_CONFIRMATIONS = 6
_PASSES_THAT_EXCUSE = 2


class NoVerdict(Exception):
    """A case cannot be judged, because the plan or the reference raised `error`."""

    def __init__(self, error: Exception, *, from_reference: bool) -> None:
        super().__init__(error)
        self.error = error
        self.from_reference = from_reference


class Trials:
    """Runs one kernel and its reference.

    Attributes:
        layouts: Those that each buffer may have, plainest first.
        declined: Each buffer and layout for which the kernel has raised an exception.
    """

    def __init__(
        self,
        kernel: Callable[..., object],
        reference: Callable[..., object],
        device: NumpyDevice,
        given: GivenTolerance | None,
        layouts: Mapping[str, list[str]],
    ) -> None:
        self._kernel = kernel
        self._reference = reference
        self._device = device
        self.given = given
        self.layouts = layouts
        self.declined: set[tuple[str, str]] = set()
        self._last: Expectation | None = None

    def run(self, case: Case) -> Run:
        """The run that it returns has a plainer layout in place of any that the kernel declines.

        Raises:
            NoVerdict: The plan or the reference refuses the case.
        """
        first = self._run_confirmed(case)
        if not first.only_raised or first.is_left_out:
            return first
        layouts = case.choices.layouts
        plainest = {name: own[0] for name, own in self.layouts.items()}
        known = {name: plainest[name] for name in layouts if (name, layouts[name]) in self.declined}
        tried = [layouts]
        for changes in known, plainest, dict.fromkeys(layouts, "contiguous"):
            plainer = case.in_layouts(changes)
            if plainer.choices.layouts in tried:
                continue
            tried.append(plainer.choices.layouts)
            if not (run := self._run_confirmed(plainer)).only_raised:
                is_new = run.passed and changes is not known
                return self._find_declined(first, run) if is_new else run
        return first

    def _find_declined(self, raised: Run, passed: Run) -> Run:
        """Gives each buffer its layout in turn, so that one declined layout hides no other."""
        for name, layout in raised.case.choices.layouts.items():
            if layout == passed.case.choices.layouts[name]:
                continue
            run = self._run_confirmed(passed.case.in_layouts({name: layout}))
            if run.only_raised:
                self.declined.add((name, layout))
            elif run.passed:
                passed = run
            else:
                return run
        # If the very case that raised has now passed, its exception was not about a layout.
        return raised if passed.case.choices.layouts == raised.case.choices.layouts else passed

    def _run_confirmed(self, case: Case) -> Run:
        run = self._run_once(case)
        if run.failed and run.is_near_miss and not self._recurs(case):
            run.mismatches.clear()
        return run

    def _recurs(self, case: Case) -> bool:
        """A derived tolerance is an estimate, which a right kernel may exceed on rare values."""
        passes = 0
        for plan in itertools.islice(other_draws(case.plan), _CONFIRMATIONS):
            with contextlib.suppress(NoVerdict):
                passes += self._run_once(dataclasses.replace(case, plan=plan)).passed
            if passes == _PASSES_THAT_EXCUSE:
                return False
        return True

    def _run_once(self, case: Case) -> Run:
        expectation = self.expectation(case)
        run = self.execute(case)
        if expectation.truth_overflows:
            run.is_left_out = True
            return run
        if not run.exception and not run.form_faults:
            for output, (name, got) in enumerate(run.results.items()):
                if mismatch := self._compare(case, output, got):
                    run.mismatches[name] = mismatch
        if run.exception or run.mismatches:
            dtypes = [got.dtype for got in run.results.values()]
            run.is_left_out = expectation.overflows(dtypes, case.choices.layouts)
        return run

    def execute(self, case: Case, refilled: tuple[str, Region] | None = None) -> Run:
        return execute(self._kernel, self._device, case, self.expectation(case), refilled)

    def _compare(self, case: Case, output: int, got: Array) -> Mismatch | None:
        expectation = self.expectation(case)
        if tolerance := self._tolerance(case, output, got):
            return find_distant(got, expectation.truth[output], tolerance)
        return find_unequal(got, expectation.truth[output], expectation.own[output])

    def would_reject(self, case: Case, output: int, got: Array) -> bool:
        truth, tolerance = self.expectation(case).truth[output], self._tolerance(case, output, got)
        if tolerance and is_clearly_distant(got, truth, tolerance):
            return True
        return self._compare(case, output, got) is not None

    def _tolerance(self, case: Case, output: int, got: Array) -> Tolerance | None:
        """None if the comparison is exact."""
        expectation = self.expectation(case)
        own = precision(got.dtype)
        if not own or is_exact(got.dtype, expectation.truth[output].dtype):
            return None
        if self.given:
            return self.given.of(got.dtype)
        return DerivedTolerance(expectation, output, got.dtype, own, case.choices.layouts)

    def expectation(self, case: Case) -> Expectation:
        if self._last is None or self._last.plan is not case.plan:
            self._last = None  # Its memory is free for the next.
            self._last = self._expect(case)
        return self._last

    def _expect(self, case: Case) -> Expectation:
        names = {name: tensor._generator.dtype for name, tensor in case.inputs.items()}
        reference = Reference(self._reference, self._device, names)
        try:
            inputs = reference.read(case.plan)
        except ValueError as error:  # An operand has a bad element.
            raise NoVerdict(error, from_reference=False) from None
        try:
            expectation = Expectation(reference, case.plan, inputs)
            if case.outputs:
                _check_declared(case, expectation.truth)
        except Exception as error:
            raise NoVerdict(error, from_reference=True) from None
        return expectation


def _check_declared(case: Case, truths: list[Array]) -> None:
    if len(truths) != len(case.outputs):
        raise ValueError(
            f"the reference returned {plural(len(truths), 'result')}, but outputs has "
            f"{len(case.outputs)}; it must return one for each, in that order"
        )
    for (name, output), truth in zip(case.outputs.items(), truths, strict=True):
        if truth.shape != output.shape:
            raise ValueError(
                f"output {name!r} has shape {list(output.shape)}, but the reference's result for "
                f"it has shape {list(truth.shape)}"
            )
