"""Finds the sizes of one dimension that meet one demand, by trying them."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

from tensorwell.models._inputs.demands import Demand, Relation

_MAX_SIZE = 1 << 24
_POWERS_OF_TWO = [1 << bits for bits in range(1, 11)]
_MAX_SCAN = 32


@dataclasses.dataclass(frozen=True)
class Line:
    """A demand, as one size varies."""

    start: int
    probe: Callable[[int], Demand | None]
    unmet: Demand
    """The demand at `start`."""
    steps: Sequence[int]
    """Numbers whose multiples are worth trying, besides the powers of two."""

    @functools.cached_property
    def matters(self) -> bool:
        return any(d is not None and d.gap is not None for d in self._changes())

    @property
    def has_effect(self) -> bool:
        """Unlike `matters`, this counts a change that leaves the gap unknown."""
        return any(True for _ in self._changes())

    def _changes(self) -> Iterator[Demand | None]:
        """A stride may hide a small change of size, and a slice any growth."""
        others = (2 * self.start + 1, 1024 * (self.start + 1), 1, 0)
        demands = (self.probe(size) for size in others if size <= _MAX_SIZE and size != self.start)
        return (demand for demand in demands if demand != self.unmet)

    def gap(self, size: int) -> int | None:
        demand = self.probe(size) if 0 <= size <= _MAX_SIZE else None
        return None if demand is None else demand.gap

    def is_past(self, size: int) -> bool:
        """Whether the gap has closed, or changed its sign."""
        gap = self.gap(size)
        return gap is not None and gap * (self.unmet.gap or 0) <= 0

    def is_worse(self, size: int) -> bool:
        gap = self.gap(size)
        return gap is None or abs(gap) > abs(self.unmet.gap or 0)


def exact_sizes(line: Line) -> Iterator[int]:
    """The nearest sizes at which the gap closes, and the next round size at which it is closed."""
    have, want, relation, _ = line.unmet
    factors = [1, *_POWERS_OF_TWO, *line.steps] if relation is not Relation.AT_LEAST else []
    if relation is Relation.MULTIPLE and have and want and line.start:
        factors = [want // math.gcd(want, have // line.start), want, *factors]
    else:
        crossings = (_crossing(line, ratio) for ratio in (2, 0.5))
        yield from (_roundest(line, size) for size in crossings if size and line.gap(size) == 0)
    multiples = sorted({line.start + factor - line.start % factor for factor in factors})
    yield from _first_met(line, multiples)


def close_sizes(line: Line) -> Iterator[int]:
    """For a demand that only scattered sizes meet, such as odd ones."""
    yield from _first_met(line, [*range(line.start + 1, line.start + _MAX_SCAN)])


def unit_size(line: Line) -> Iterator[int]:
    """The size 1, if it narrows a gap that another dimension may then close."""
    if line.start > 1 and not line.is_worse(1) and line.gap(1) != line.unmet.gap:
        yield 1


def empty_size(line: Line) -> Iterator[int]:
    yield from _first_met(line, [0])


def _first_met(line: Line, sizes: list[int]) -> Iterator[int]:
    for size in sizes:
        if line.gap(size) == 0:
            yield size
            return


def _crossing(line: Line, ratio: float) -> int | None:
    """The nearest size that is past the gap, in one direction."""
    near, far = line.start, max(int(line.start * ratio), 1)
    while not line.is_past(far):
        if far == near or line.is_worse(far):
            return None
        near, far = far, max(int(far * ratio), 1)
    while abs(far - near) > 1:
        middle = (near + far) // 2
        near, far = (near, middle) if line.is_past(middle) else (middle, far)
    return far


def _roundest(line: Line, size: int) -> int:
    """Of the few sizes that a stride makes equal, the one with the most factors of two."""
    if 0 in (line.gap(2 * size), line.gap(size // 2)):
        return size
    while rounder := [
        s for s in (size + (size & -size), size & size - 1) if s and line.gap(s) == 0
    ]:
        size = rounder[0]
    return size
