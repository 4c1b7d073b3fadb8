"""Chooses the cases of a check."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, TypeVar

from tensorwell import _core
from tensorwell.testing._buffers import LAYOUTS, POISONS
from tensorwell.testing._inputs import Case, CaseMaker, Choices
from tensorwell.testing._regimes import ORDINARY, REGIMES
from tensorwell.testing._sizes import telling_places
from tensorwell.testing._words import assignments, listing

_T = TypeVar("_T")

_DEFAULT_CASES = 100
# By default, large cases stop once they hold this many elements in all, unless they are too few.
_DEFAULT_TOTAL_ELEMENTS = 1 << 25
_FEWEST_CASES = 20
# A case passes this size only for the sake of one dim, so that large dims do not multiply.
_CASE_ELEMENTS = 1 << 21
# The inputs, their copies, the reference's results and its temporaries.
_BYTES_PER_ELEMENT = 48
_DRAWS_PER_CASE = 30
_SCAN = 512  # How far to look for a size that the plan accepts.


@dataclasses.dataclass(frozen=True)
class Search:
    """The cases to run, smallest first, and the layouts of each buffer, plainest first."""

    cases: list[Case]
    layouts: dict[str, list[str]]


def choose_cases(maker: CaseMaker, layouts: Any, count: int | None, seed: int) -> Search:
    """Raises the plan's own ValueError if it refuses every combination of sizes."""
    random = Random(f"{seed} {maker.seed}")
    sized = _SizeChooser(maker, random).cases()
    first = next(sized)
    allowed = _parse_layouts(layouts, first)
    all_regimes = _mixtures(dict.fromkeys(maker.inspect(first.choices), REGIMES), random)
    all_layouts = _mixtures(allowed, random)
    poisons = _deck(("nan", *POISONS), random)

    cases: dict[object, Case] = {}
    total = 0
    for case in itertools.islice(itertools.chain([first], sized), count or _DEFAULT_CASES):
        total += case.element_count
        if count is None and total > _DEFAULT_TOTAL_ELEMENTS and len(cases) >= _FEWEST_CASES:
            break
        _check_memory(case)
        choices = dataclasses.replace(
            case.choices, regimes=next(all_regimes), layouts=next(all_layouts), poison=next(poisons)
        )
        try:
            case = maker.make(choices)
        except ValueError:  # The recipe's steps or its profile do not go with the regime.
            ordinary = dict.fromkeys(choices.regimes, ORDINARY)
            case = dataclasses.replace(case, choices=dataclasses.replace(choices, regimes=ordinary))
        cases[case.identity] = case
    return Search(sorted(cases.values(), key=lambda case: case.element_count), allowed)


def _check_memory(case: Case) -> None:
    try:
        _core.check_memory(min(case.element_count * _BYTES_PER_ELEMENT, 2**63))
    except MemoryError as error:
        sizes = assignments(case.plan.dims) or "these inputs"
        raise MemoryError(f"a case with {sizes} is too large to check: {error}") from None


def _deck(items: Sequence[_T], random: Random) -> Iterator[_T]:
    """Every item in a random order, and then again, so that none is missed by chance."""
    while True:
        yield from random.sample(items, len(items))


def _mixtures(options: Mapping[str, Sequence[_T]], random: Random) -> Iterator[dict[str, _T]]:
    """One option for each name: the plainest for all, the same for all, or any for some."""
    plainest = {name: own[0] for name, own in options.items()}
    unusual = {name: own[1:] for name, own in options.items() if len(own) > 1}
    if not unusual:
        yield from itertools.repeat(plainest)
    shared = _deck([*dict.fromkeys(itertools.chain(*unusual.values()))], random)
    singles = _deck([(name, option) for name, own in unusual.items() for option in own], random)
    yield plainest
    for kind in _deck(("plainest", "same", "same", "single", "any"), random):
        mixture = dict(plainest)
        if kind == "same":
            option = next(shared)
            mixture |= {name: option for name, own in unusual.items() if option in own}
        elif kind == "single":
            mixture.update([next(singles)])
        elif kind == "any":
            mixture = {name: random.choice(own) for name, own in options.items()}
        yield mixture


class _SizeChooser:
    def __init__(self, maker: CaseMaker, random: Random) -> None:
        self._maker = maker
        self._random = random
        self._places = {name: telling_places(sizes) for name, sizes in maker.sizes.items()}
        self._refusals: list[ValueError] = []  # The first and the latest.

    def cases(self) -> Iterator[Case]:
        """Cases that have only their sizes and seeds. Each dim's ends come first."""
        known = self._any_accepted()
        for name in self._places:
            self._learn(name, known.choices.places)
        free = [name for name, places in self._places.items() if len(places) > 1]
        any_places = self._draws(self._places)
        # A kernel may have a path of its own for when every size is round.
        round_places = self._draws({name: self._round_places(name) for name in self._places})
        wanted: list[tuple[Iterator[dict[str, int]], str | None]] = [
            (iter([{name: places[end] for name, places in self._places.items()}]), None)
            for end in (0, -1)
        ]
        for name, end in itertools.product(free, (-1, 0)):
            wanted.append((self._draws(self._places | {name: [self._places[name][end]]}), name))
        kinds = itertools.cycle([any_places] * 6 + [round_places])
        others = zip(kinds, itertools.cycle(free or [None]))

        accepted = refused = 0
        for draws, kept in itertools.chain(wanted, others):
            tries = itertools.islice(draws, _DRAWS_PER_CASE if free else 1)
            if case := next(filter(None, (self._fit(places, kept) for places in tries)), None):
                accepted += 1
                yield case
            elif (refused := refused + 1) > 50 + 10 * accepted:
                break
        yield known

    def _any_accepted(self) -> Case:
        """Raises the plan's first refusal if there seems to be none."""
        draws = self._draws(self._places)
        scans = (
            next(draws) | {name: place}
            for place in range(_SCAN)
            for name, sizes in self._maker.sizes.items()
            if place < len(sizes)
        )
        for places in itertools.chain(
            [dict.fromkeys(self._places, 0)], scans, itertools.islice(draws, _SCAN)
        ):
            if case := self._make(places):
                return case
        raise self._refusals[0]

    def _learn(self, name: str, known: Mapping[str, int]) -> None:
        """Adds the multiples that a dim may have to be, and finds a mistake in an expression."""
        sizes, start = self._maker.sizes[name], known[name]
        if isinstance(sizes, range):
            later = range(start + 1, min(start + _SCAN, len(sizes)))
            step = next((p for p in later if self._make({**known, name: p})), start + 1) - start
            multiples = (
                start % step + step * p for p in telling_places(sizes[start % step :: step])
            )
            self._places[name] = sorted({*self._places[name], *multiples})
            return
        for place, size in enumerate(sizes):
            draws = itertools.islice(self._draws(self._places | {name: [place]}), _SCAN)
            if isinstance(size, str) and place != start and not any(map(self._make, draws)):
                raise self._refusals[-1]

    def _draws(self, places: Mapping[str, list[int]]) -> Iterator[dict[str, int]]:
        decks = {name: _deck(own, self._random) for name, own in places.items()}
        while True:
            yield {name: next(deck) for name, deck in decks.items()}

    def _round_places(self, name: str) -> list[int]:
        sizes, places = self._maker.sizes[name], self._places[name]
        powers = {2**exponent for exponent in range(2, 62)}
        return [place for place in places if sizes[place] in powers] or places

    def _fit(self, places: dict[str, int], kept: str | None) -> Case | None:
        """Lowers the dims other than `kept` until the case is small, as far as the plan lets it."""
        case = self._make(places)
        while case and case.element_count > _CASE_ELEMENTS:
            dims = case.plan.dims
            lowerable = [name for name, place in places.items() if place and name != kept]
            smaller = (
                self._make(places | {name: place})
                for name in sorted(lowerable, key=lambda name: -dims[name])
                for place in reversed(self._places[name])
                if place <= places[name] // 2
            )
            count = case.element_count
            if not (found := next((c for c in smaller if c and c.element_count < count), None)):
                break
            case, places = found, dict(found.choices.places)
        return case

    def _make(self, places: dict[str, int]) -> Case | None:
        try:
            return self._maker.make(Choices(places, seed=self._random.randrange(1, 10**9)))
        except ValueError as error:
            self._refusals[1:] = [error]
            return None


def _parse_layouts(layouts: Any, case: Case) -> dict[str, list[str]]:
    buffers = case.buffers
    by_name = layouts if isinstance(layouts, Mapping) else dict.fromkeys(buffers, layouts)
    if unknown := [name for name in by_name if name not in buffers]:
        raise ValueError(
            f"layouts has {unknown[0]!r}, but the kernel's arguments are {listing(buffers)}"
        )
    allowed = {}
    for name, tensor in buffers.items():
        given = by_name.get(name)
        if given is None:
            given = [*LAYOUTS]
        names = [*given] if isinstance(given, list | tuple | set | frozenset) else [given]
        if not names or any(layout not in [*LAYOUTS] for layout in names):
            raise ValueError(f"layouts has {given!r}; give one or more of {listing(LAYOUTS)}")
        own = {layout if tensor.ndim >= LAYOUTS[layout] else "contiguous" for layout in names}
        allowed[name] = [layout for layout in LAYOUTS if layout in own]
    return allowed
