"""Notices a test that no result could have failed."""

from __future__ import annotations

import numpy as np

from tensorwell.testing._execution import Run
from tensorwell.testing._floats import Array, largest_magnitude, precision
from tensorwell.testing._mismatch import find_unequal
from tensorwell.testing._trials import Trials


class Vacuity:
    """Judges the results of a kernel that does nothing, until they have been rejected."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        # Each is an output's name, and whether the idle result is the input, rather than zeros.
        self._rejected: set[tuple[str, bool]] = set()
        self._excused: set[tuple[str, bool]] = set()  # Wrong, but within the tolerance.
        self._largest: dict[str, float] = {}

    def observe(self, passed: Run) -> None:
        case = passed.case
        expectation = self._trials.expectation(case)
        inputs = dict(zip(case.inputs, expectation.inputs, strict=True))
        for output, (name, got) in enumerate(passed.results.items()):
            truth = expectation.truth[output]
            idle: dict[tuple[str, bool], Array] = {}
            # Where one output is only rounding noise, a derived tolerance rightly excuses zeros.
            if (name, False) not in self._rejected and (self._trials.given or not self._has_power):
                idle[name, False] = _zeros_where_finite(truth, got)
            if name in case.outputs and name in inputs and (name, True) not in self._rejected:
                idle[name, True] = inputs[name]
            for key, result in idle.items():
                if self._trials.would_reject(case, output, result):
                    self._rejected.add(key)
                elif find_unequal(result, truth, truth):
                    self._excused.add(key)
                    self._largest[name] = max(self._largest.get(name, 0), largest_magnitude(truth))

    @property
    def _has_power(self) -> bool:
        return any(not is_input for _, is_input in self._rejected)

    def complaint(self, is_replay: bool) -> str | None:
        """A replayed case may rightly give zeros, having failed in some other way."""
        given = self._trials.given
        if is_replay and not given:
            return None
        remedy = (
            "Lower rtol and atol, or leave them out to have a tolerance derived."
            if given
            else "Either the results are no larger than their rounding errors, or the reference "
            "gives other results in float64 than in the inputs' dtypes."
        )
        for name, is_input in sorted(self._excused - self._rejected):
            if is_input:
                return f"In every case, the tolerance would accept {name} unchanged. {remedy}"
            if given or not self._has_power:
                return (
                    f"In every case, the tolerance would accept an output of zeros for {name}, "
                    f"whose largest element is {self._largest[name]:.3g}. {remedy}"
                )
        if self._has_power or is_replay:
            return None
        return "In every case, the reference gives only zeros, NaN or infinities."


def _zeros_where_finite(truth: Array, got: Array) -> Array:
    """Matching a reference's NaN shows nothing about a kernel's numbers."""
    zeros = np.zeros_like(got)
    if precision(truth.dtype):
        np.copyto(zeros, got, where=~np.isfinite(truth))
    return zeros
