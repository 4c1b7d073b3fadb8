"""Makes a failing case as small and as plain as it can be."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from tensorwell.testing._buffers import POISONS
from tensorwell.testing._inputs import CaseMaker
from tensorwell.testing._regimes import REGIMES
from tensorwell.testing._sizes import telling_places
from tensorwell.testing._trials import Run, Trials

_MOST_RUNS = 400
_SEEDS = 4


class Variations:
    """Runs cases that differ a little from another, and remembers which passed."""

    def __init__(self, maker: CaseMaker, trials: Trials) -> None:
        self.maker = maker
        self.trials = trials
        self.run_count = 0
        self._passed: set[Hashable] = set()

    def attempt(self, base: Run, seeds: int = 1, **changes: Any) -> Run | bool:
        """A failing run, or else whether the kernel passed, rather than the case proving nothing.

        Each change is to a field of the choices, and a mapping updates its field. Whether a case
        fails may depend on its values, so it can try several seeds.
        """
        choices = base.case.choices
        for field, change in changes.items():
            merged = getattr(choices, field) | change if isinstance(change, dict) else change
            choices = dataclasses.replace(choices, **{field: merged})
        passed = False
        for seed in range(choices.seed, choices.seed + seeds):
            with contextlib.suppress(Exception):  # The plan or the reference refuses the case.
                case = self.maker.make(dataclasses.replace(choices, seed=seed))
                if case.identity not in self._passed:
                    self.run_count += 1
                    run = self.trials.run(case)
                    if run.case.identity != case.identity:  # The kernel declined a layout.
                        return False
                    if run.failed:
                        return run
                    if not run.passed:
                        continue
                    self._passed.add(case.identity)
                passed = True
        return passed


def shrink(failure: Run, variations: Variations) -> Run:
    while variations.run_count < _MOST_RUNS:
        for seeds, changes in _simplifications(failure, variations):
            if isinstance(simpler := variations.attempt(failure, seeds, **changes), Run):
                failure = simpler
                break
            if variations.run_count >= _MOST_RUNS:
                break
        else:
            break
    return failure


def _simplifications(failure: Run, variations: Variations) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with the number of seeds to try. Those that gain the most come first."""
    choices = failure.case.choices
    options: dict[str, Mapping[str, Sequence[object]]] = {
        "layouts": variations.trials.layouts,
        "regimes": dict.fromkeys(choices.regimes, REGIMES),
        "places": {name: telling_places(sizes) for name, sizes in variations.maker.sizes.items()},
    }
    for field, by_name in options.items():
        for name, own in by_name.items():
            if getattr(choices, field)[name] != own[0]:
                yield 1, {field: {name: own[0]}}
    for field in "layouts", "regimes":  # A failure may need two buffers to be alike.
        plainest = {name: own[0] for name, own in options[field].items()}
        if getattr(choices, field) != plainest:
            yield _SEEDS if field == "regimes" else 1, {field: plainest}

    for name, current in choices.places.items():
        lower = [place for place in telling_places(variations.maker.sizes[name]) if place < current]
        for place in lower:
            yield 1, {"places": {name: place}}
        step = current - lower[-1] if lower else 0
        while step > 1:
            step //= 2
            yield 1, {"places": {name: current - step}}
        if lower:
            yield _SEEDS, {"places": {name: current - 1}}

    for field in "layouts", "regimes":
        for name, own in options[field].items():
            for option in own[: own.index(getattr(choices, field)[name])]:
                yield _SEEDS if option is REGIMES[0] else 1, {field: {name: option}}
    for poison in POISONS[: POISONS.index(choices.poison)]:
        yield 1, {"poison": poison}
