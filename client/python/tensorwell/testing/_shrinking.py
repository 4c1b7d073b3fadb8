"""Makes a failing case as small and as plain as it can be."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from tensorwell.testing._buffers import POISONS
from tensorwell.testing._execution import Run
from tensorwell.testing._inputs import Case, CaseMaker
from tensorwell.testing._regimes import REGIMES
from tensorwell.testing._sizes import telling_places
from tensorwell.testing._trials import NoVerdict, Trials

_MOST_RUNS = 400
_SEEDS = 4


class Variations:
    """Runs cases that differ a little from another, and remembers those that did not fail."""

    def __init__(self, maker: CaseMaker, trials: Trials) -> None:
        self.maker = maker
        self.trials = trials
        self.run_count = 0
        self._known: dict[Hashable, bool] = {}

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
            try:
                case = self.maker.make(dataclasses.replace(choices, seed=seed))
            except ValueError:
                break
            if isinstance(outcome := self._outcome(case), Run):
                return outcome
            passed |= outcome
        return passed

    def _outcome(self, case: Case) -> Run | bool:
        if case.identity in self._known:
            return self._known[case.identity]
        self.run_count += 1
        try:
            run = self.trials.run(case)
        except NoVerdict:
            return False
        is_declined = run.case.choices.layouts != case.choices.layouts
        if run.failed and not is_declined:
            return run
        return self._known.setdefault(case.identity, run.passed and not is_declined)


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
    """Each with the number of seeds to try. Small sizes count for more than ordinary values."""
    choices = failure.case.choices
    layouts = variations.trials.layouts
    yield from _plainer("layouts", choices.layouts, layouts, seeds=1)

    if any(choices.places.values()):
        for regime in REGIMES if choices.regimes else REGIMES[:1]:
            regimes = dict.fromkeys(choices.regimes, regime)
            yield 1, {"places": dict.fromkeys(choices.places, 0), "regimes": regimes}
    for name, current in choices.places.items():
        if current:
            yield 1, {"places": {name: 0}}
    for name, current in choices.places.items():
        lower = [place for place in telling_places(variations.maker.sizes[name]) if place < current]
        for place in lower:
            yield 1, {"places": {name: place}}
        step = current - lower[-1] if lower else 0
        while step := step // 2:
            yield 1, {"places": {name: current - step}}
        if lower:
            yield _SEEDS, {"places": {name: current - 1}}

    regime_options = dict.fromkeys(choices.regimes, REGIMES)
    yield from _plainer("regimes", choices.regimes, regime_options, seeds=_SEEDS)
    for poison in POISONS[: POISONS.index(choices.poison)]:
        yield 1, {"poison": poison}


def _plainer(
    field: str, current: Mapping[str, object], options: Mapping[str, Sequence[object]], seeds: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The plainest option for every name at once, and then each plainer one for each name."""
    plainest = {name: own[0] for name, own in options.items()}
    if current != plainest:
        yield seeds, {field: plainest}
    for name, own in options.items():
        # A buffer is contiguous, whatever its options, if the kernel declines them all.
        for option in own[: own.index(current[name])] if current[name] in own else ():
            yield seeds if option == own[0] else 1, {field: {name: option}}
