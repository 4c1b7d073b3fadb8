"""Says in words what a failure depends on, and what the kernel did wrong."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tensorwell.testing._buffers import REGIONS
from tensorwell.testing._execution import Run
from tensorwell.testing._inputs import Case
from tensorwell.testing._mismatch import locate
from tensorwell.testing._regimes import ORDINARY
from tensorwell.testing._shrinking import Variations
from tensorwell.testing._sizes import telling_places
from tensorwell.testing._trials import Trials
from tensorwell.testing._words import assignments, listing, plural

_PATTERN_SIZE = 5  # An axis this long shows whether its first, its last or all of it is wrong.
_NEIGHBOURS = 12
_SEEDS = 6


def conditions(failure: Run, found: Case, variations: Variations) -> Iterator[str]:
    """Sentences that it has checked by running the kernel. `found` is the case that was shrunk."""
    choices, dims = failure.case.choices, failure.case.plan.dims
    if not variations.trials.run(failure.case).failed:
        yield "It passed when it was run again, so it has a race or keeps some state."
        return
    others = (variations.attempt(failure, seed=choices.seed + i) for i in range(1, _SEEDS + 1))
    passes = sum(outcome is True for outcome in others)
    # The rarer the failure, the more seeds a neighbour must pass before that means anything.
    seeds = _SEEDS * (1 + passes)
    if passes:
        yield f"At these sizes it depends on the values: {passes} of {_SEEDS} other seeds pass."
    if 2 * passes > _SEEDS and found.plan.dims != dims:
        yield f"It was first found with {assignments(found.plan.dims)}."
    for name in choices.places if 2 * passes <= _SEEDS else ():
        if (passing := _passing_size(failure, variations, name, seeds)) is not None:
            yield f"It fails for {name}={dims[name]} and passes for {name}={passing}."
    for name, layout in choices.layouts.items():
        if layout != "contiguous" and (failing := _failing_layouts(failure, variations, name)):
            yield f"It fails only when {name} is {listing(failing, 'or')}."
    for name, regime in choices.regimes.items():
        outcomes = (
            variations.attempt(failure, seeds, regimes={name: ORDINARY}, places=dict(places))
            for places in (choices.places, found.choices.places)
        )
        if regime != ORDINARY and all(outcome is True for outcome in outcomes):
            yield f"It fails when {name} is {regime.description}, and passes with ordinary values."


def _passing_size(failure: Run, variations: Variations, name: str, seeds: int) -> object:
    """The nearest size below that passes, or for the least size, the next above it."""
    sizes, current = variations.maker.sizes[name], failure.case.choices.places[name]
    lower = sorted({current - 1, *telling_places(sizes)} - {-1}, reverse=True)
    nearest = [place for place in lower if place < current][:_NEIGHBOURS]
    for place in nearest or range(1, min(len(sizes), 2)):
        if (outcome := variations.attempt(failure, seeds, places={name: place})) is not False:
            return sizes[place] if outcome is True else None
    return None


def _failing_layouts(failure: Run, variations: Variations, name: str) -> list[str]:
    """None of them, unless the case passes when this buffer is contiguous."""
    if variations.attempt(failure, layouts={name: "contiguous"}) is not True:
        return []
    own = failure.case.choices.layouts[name]
    return [
        layout
        for layout in variations.trials.layouts[name]
        if layout == own or isinstance(variations.attempt(failure, layouts={name: layout}), Run)
    ]


def symptoms(failure: Run, trials: Trials) -> Iterator[str]:
    yield from failure.memory_faults
    if failure.is_left_out:
        return
    if error := failure.exception:
        yield f"The kernel raises {type(error).__name__}{f': {error}' if str(error) else '.'}"
    yield from failure.form_faults
    if failure.mismatches:
        yield from _causes(failure, trials)
    for name, mismatch in failure.mismatches.items():
        yield mismatch.describe(name)


def _causes(failure: Run, trials: Trials) -> Iterator[str]:
    """Changes the poison in one place at a time, to see what the results depend on."""
    case = failure.case
    if _differs(trials.execute(case), failure):
        yield (
            "The results differ from run to run, as they do after a race, or if an element is "
            "never written."
        )
        return
    for name, buffer in failure.buffers.items():
        if name in case.inputs:
            regions = [r for r in REGIONS if _differs(trials.execute(case, (name, r)), failure)]
            if regions:
                yield f"The kernel reads outside {name}: {listing(regions)}."
        elif mismatch := failure.mismatches.get(name):
            again = trials.execute(case, (name, "in its gaps"))
            unwritten = buffer.untouched() & again.buffers[name].untouched()
            if (places := np.intersect1d(np.flatnonzero(unwritten), mismatch.places)).size:
                yield (
                    f"{plural(places.size, 'element')} of {name} "
                    f"{'is' if places.size == 1 else 'are'} never written"
                    f"{locate(places, buffer.shape)}."
                )
            elif _differs(again, failure):
                yield (
                    f"The kernel reads {name} before it writes it. If {name} must start with "
                    "certain values, make it an input as well."
                )


def _differs(a: Run, b: Run) -> bool:
    def contents(run: Run) -> list[bytes]:
        return [array.tobytes() for array in run.results.values()]

    return contents(a) != contents(b)


def pattern(failure: Run, variations: Variations) -> str | None:
    """Where the wrong elements lie in a case that is just large enough to show it."""
    places = {}
    for name, sizes in variations.maker.sizes.items():
        current = failure.case.choices.places[name]
        if failure.case.plan.dims[name] < _PATTERN_SIZE:
            fitting = [p for p in telling_places(sizes) if sizes[p] in range(_PATTERN_SIZE + 1)]
            places[name] = max([current, *fitting])
    if not failure.mismatches or all(failure.case.choices.places[n] == places[n] for n in places):
        return None
    run = variations.attempt(failure, places=places)
    if not isinstance(run, Run) or not run.mismatches:
        return None
    summaries = " ".join(mismatch.summary(name) for name, mismatch in run.mismatches.items())
    return f"With {assignments(run.case.plan.dims)}: {summaries}"
