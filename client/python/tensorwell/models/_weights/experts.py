"""Most tensors of a large checkpoint belong to experts that are alike, so one stands for all."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping

from tensorwell.models._choices import Choice
from tensorwell.models._weights.headers import Entry
from tensorwell.models._weights.recipes import with_stream_moved


class Experts:
    """Finds the experts that have the names, dtypes and shapes of an earlier one in their block.

    `is_plain` tells whether a tensor's recipe depends on no more than those.
    """

    def __init__(self, entries: Mapping[str, Entry], is_plain: Callable[[str], bool]) -> None:
        tensors = collections.defaultdict(list)
        for name, (dtype, shape, _, _) in entries.items():
            block, _, rest = name.partition(".experts.")
            number, dot, leaf = rest.partition(".")
            if dot and number.isdecimal():
                tensors[block, number].append((leaf, dtype, shape))
        firsts: dict[object, str | None] = {}
        self._repeats: dict[str, tuple[str, str, str]] = {}
        for (block, number), held in tensors.items():
            prefix, key = f"{block}.experts.{number}.", (block, *held)
            if key not in firsts:
                firsts[key] = prefix if all(is_plain(prefix + part[0]) for part in held) else None
            elif first := firsts[key]:
                for leaf, _, _ in held:
                    self._repeats[prefix + leaf] = (first + leaf, first, prefix)
        self._names = entries.keys()

    def names_to_plan(self) -> Iterator[str]:
        return (name for name in self._names if name not in self._repeats)

    def all_choices(self, planned: Mapping[str, Choice]) -> Iterator[Choice]:
        """In the order of the entries."""
        for name in self._names:
            if (repeat := self._repeats.get(name)) is None:
                yield planned[name]
            else:
                like, old, new = planned[repeat[0]], repeat[1], repeat[2]
                yield Choice(name, with_stream_moved(like.recipe, old, new), like.reason)
