"""Runs a kernel on one case, and judges what it did."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from tensorwell.testing._buffers import Buffer, Region
from tensorwell.testing._devices import NumpyDevice, as_arrays
from tensorwell.testing._expectation import Expectation
from tensorwell.testing._floats import Array, is_exact, precision
from tensorwell.testing._inputs import Case, other_draws
from tensorwell.testing._mismatch import (
    Mismatch,
    describe_unlike,
    find_distant,
    find_unequal,
    is_clearly_distant,
    locate,
)
from tensorwell.testing._reference import Reference
from tensorwell.testing._tolerances import DerivedTolerance, GivenTolerance, Tolerance
from tensorwell.testing._words import plural

_LOG = logging.getLogger("tensorwell.testing")

# An error within this many times its tolerance counts only if most other draws fail too.
_NEAR_MISS = 32
_CONFIRMATIONS = 6
_PASSES_THAT_EXCUSE = 2


class NoVerdict(Exception):
    """A case cannot be judged, because the plan or the reference raised `error`."""

    def __init__(self, error: Exception, *, from_reference: bool) -> None:
        super().__init__(error)
        self.error = error
        self.from_reference = from_reference


@dataclasses.dataclass
class Run:
    """What a kernel did with one case."""

    case: Case
    buffers: dict[str, Buffer]
    results: dict[str, Array] = dataclasses.field(default_factory=dict)
    exception: Exception | None = None
    memory_faults: list[str] = dataclasses.field(default_factory=list)
    form_faults: list[str] = dataclasses.field(
        default_factory=list
    )  # In counts, shapes and dtypes.
    mismatches: dict[str, Mismatch] = dataclasses.field(default_factory=dict)
    is_left_out: bool = False

    @property
    def only_raised(self) -> bool:
        return self.exception is not None and not self.memory_faults

    @property
    def is_near_miss(self) -> bool:
        excesses = [mismatch.excess for mismatch in self.mismatches.values()]
        return not self.memory_faults and max(excesses, default=math.inf) < _NEAR_MISS

    @property
    def failed(self) -> bool:
        is_wrong = self.exception is not None or self.form_faults or self.mismatches
        return bool(self.memory_faults or (is_wrong and not self.is_left_out))

    @property
    def passed(self) -> bool:
        return not self.failed and not self.is_left_out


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
                return (
                    self._find_declined(first, run) if run.passed and changes is not known else run
                )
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
        if run.failed and not self.given and run.is_near_miss and not self._recurs(case):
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
        if not run.exception and not run.form_faults:
            run.form_faults = [*_form_faults(run, expectation)]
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

    def execute(self, case: Case, refilled: tuple[str, Region] | None = None) -> Run:
        """Calls the kernel and looks at its memory. `refilled` gets another poison."""
        expectation = self.expectation(case)
        inputs = dict(zip(case.inputs, expectation.inputs, strict=True))
        run = Run(case, _place(case, inputs, refilled))
        names = [tensor._generator.dtype for tensor in case.buffers.values()]
        if _LOG.isEnabledFor(logging.DEBUG):  # A kernel that crashes leaves no other trace.
            _LOG.debug("layouts %s, plan %s", case.choices.layouts, case.plan.to_json())
        if not case.outputs:
            for result in expectation.own:
                self._device.spoil_free_memory(result.nbytes)
        try:
            returned = self._device.call(self._kernel, [*run.buffers.values()], names)
            if case.outputs:
                run.results = {name: run.buffers[name].array() for name in case.outputs}
            else:
                _take_returned(run, returned)
        except Exception as error:
            run.exception = error
        if refilled is None:
            run.memory_faults = _memory_faults(run, inputs)
        return run


def _form_faults(run: Run, expectation: Expectation) -> Iterator[str]:
    if len(run.results) != len(expectation.truth):
        yield (
            f"The kernel returns {plural(len(run.results), 'result')}, but the reference returns "
            f"{len(expectation.truth)}."
        )
        return
    coarsest = max(map(_epsilon, expectation.inputs))
    for (name, got), truth, own in zip(
        run.results.items(), expectation.truth, expectation.own, strict=False
    ):
        if fault := describe_unlike(name, got, truth):
            yield fault
        # Otherwise a kernel could widen its own tolerance.
        elif coarsest and not run.case.outputs and _epsilon(got) > max(coarsest, _epsilon(own)):
            yield (
                f"The dtype of {name} is {got.dtype}, which is coarser than every input and than "
                f"the reference's {own.dtype}. If that is meant, have the reference convert too."
            )


def _epsilon(array: Array) -> float:
    return own.epsilon if (own := precision(array.dtype)) else 0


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


def _place(
    case: Case, inputs: Mapping[str, Array], refilled: tuple[str, Region] | None
) -> dict[str, Buffer]:
    placed = {}
    for position, (name, tensor) in enumerate(case.buffers.items()):
        buffer = placed[name] = Buffer(
            tensor.dtype,
            tensor.shape,
            case.choices.layouts[name],
            case.choices.poison,
            position=position,
            is_written=name in case.outputs,
        )
        if refilled and refilled[0] == name:
            buffer.refill(refilled[1])
        if name in inputs:
            buffer.write(inputs[name])
    return placed


def _take_returned(run: Run, returned: object) -> None:
    try:
        arrays = as_arrays(returned)
    except TypeError as error:
        run.form_faults.append(
            f"The kernel returns {error}, and not an array. If it writes into buffers, name them "
            "in `outputs`."
        )
        return
    names = ["result"] if len(arrays) == 1 else [f"result[{i}]" for i in range(len(arrays))]
    run.results = dict(zip(names, arrays, strict=True))


def _memory_faults(run: Run, inputs: Mapping[str, Array]) -> list[str]:
    faults = []
    for name, buffer in run.buffers.items():
        for region, count in buffer.changed_outside().items():
            faults.append(f"The kernel writes outside {name}: {plural(count, 'element')} {region}.")
        if name not in run.case.outputs and (changed := buffer.differences(inputs[name])).any():
            places = np.flatnonzero(changed)
            faults.append(
                f"The kernel changes its input {name}: {plural(places.size, 'element')}"
                f"{locate(places, buffer.shape)}. If it should, name that input in `outputs`."
            )
    return faults
