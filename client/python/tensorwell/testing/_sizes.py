"""The values that a dim may take, and those of them where kernels break."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

Size: TypeAlias = int | str  # Text is an expression of other dims.


def parse_sizes(name: str, given: Any) -> Sequence[Size]:
    """The values of an entry of `dims`. Integers are sorted, and a range stays a range."""
    sizes: Sequence[Size]
    if isinstance(given, range):
        sizes = given if given.step > 0 else given[::-1]
    elif isinstance(given, list | tuple | set | frozenset) or np.ndim(given) == 1:
        sizes = _in_order([_parse_size(name, size) for size in given])
    else:
        sizes = [_parse_size(name, given)]
    if not sizes:
        raise ValueError(f"dim {name!r} is {given!r}, which is empty; give it a value")
    if isinstance(sizes, range) and max(-sizes[0], sizes[-1]) >= 2**62:
        raise ValueError(f"dim {name!r} is {given!r}; give sizes below 2**62")
    return sizes


def _parse_size(name: str, size: Any) -> Size:
    if isinstance(size, str):
        return size
    if isinstance(size, bool) or not hasattr(size, "__index__"):
        raise ValueError(
            f"dim {name!r} has {size!r}; give an integer, an expression, a list of those or a range"
        )
    return operator.index(size)


def _in_order(sizes: Iterable[Size]) -> list[Size]:
    return sorted(set(sizes), key=lambda size: (isinstance(size, str), size))


def telling_places(sizes: Sequence[Size]) -> list[int]:
    """The indices of the sizes to try, in order: all of a list, or the edges of a range."""
    if not isinstance(sizes, range):
        return list(range(len(sizes)))
    places = {0, 1, 2, len(sizes) - 2, len(sizes) - 1}
    for edge in _edges(sizes[0], sizes[-1]):
        places.add(bisect.bisect_left(sizes, edge))
    return sorted(place for place in places if 0 <= place < len(sizes))


def _edges(low: int, high: int) -> Iterable[int]:
    """Powers of two with their neighbours, and between each two, a round number and a prime."""
    yield from (-1, 0, _next_prime(low), _next_prime((low + high) // 2))
    for power in (2**exponent for exponent in range(max(high, 0).bit_length())):
        between = power * 3 // 2
        yield from (power - 1, power, power + 1, between, _next_prime(between))


def _next_prime(start: int) -> int:
    """Above 2**32, a number that has no small factor will do."""
    return next(
        number
        for number in itertools.count(max(start, 2))
        if all(number % factor for factor in range(2, min(math.isqrt(number), 2**16) + 1))
    )
