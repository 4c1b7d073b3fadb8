"""What an operator needs of its operands' sizes."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Relation(enum.Enum):
    """Each value precedes the wanted size in a message."""

    EQUAL = ""
    BROADCAST = "1 or "
    AT_LEAST = "at least "
    MULTIPLE = "a multiple of "


class Demand(NamedTuple):
    """A rule gives the same demands in the same order whatever the sizes, met or not."""

    have: int | None
    want: int | None
    relation: Relation = Relation.EQUAL
    is_wish: bool = False
    """Whether the operator runs without it, though not as it is meant to."""

    @property
    def gap(self) -> int | None:
        """How far it is from being met, if that is known. Broadcasting does not close a gap."""
        if self.have is None or self.want is None:
            return None
        if self.relation is Relation.MULTIPLE:
            return self.have % self.want if self.want > 0 else None
        gap = self.have - self.want
        return min(gap, 0) if self.relation is Relation.AT_LEAST else gap

    @property
    def is_unmet(self) -> bool:
        if self.have == self.want or not self.gap:
            return False
        return self.relation is not Relation.BROADCAST or 1 not in (self.have, self.want)


def at_least(have: int | None, want: int | None, *, is_wish: bool = False) -> Demand:
    return Demand(have, want, Relation.AT_LEAST, is_wish)


def multiple(have: int | None, factor: int | None) -> Demand:
    return Demand(have, factor, Relation.MULTIPLE)


def total(*sizes: int | None) -> int | None:
    known = [size for size in sizes if size is not None]
    return sum(known) if len(known) == len(sizes) else None
