"""Moves default sizes to the nearest ones that a graph allows.

The graph is evaluated with trial sizes, so the search needs no formula for any size. It takes the
unmet demands in the graph's order, and keeps a change only if all the demands so far are then met.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from tensorwell.models._inputs import size_probes as probes
from tensorwell.models._inputs.demands import Demand, Relation
from tensorwell.models._inputs.dims import Dimensions
from tensorwell.models._inputs.graph import Graph, Node, Value
from tensorwell.models._inputs.limits import (
    NODE_BYTES,
    PART_BYTES,
    Cause,
    ModelError,
    budgeted,
    spend,
)

Moved: TypeAlias = Mapping[str, int]
"""The dimensions that leave their usual defaults, and their sizes."""
_Place: TypeAlias = tuple[float, int]
"""The number of a task, and of one of its demands."""

_END: _Place = (math.inf, 0)
_MAX_SUSPECTS = 12
_MAX_MOVES_PER_DEMAND = 24
_MAX_FAILURES = 4


@dataclasses.dataclass(frozen=True)
class Conflict:
    place: _Place
    node: Node
    demand: Demand

    def __str__(self) -> str:
        have, want, relation, _ = self.demand
        where = f"the {self.node.op} that makes {self.node.outputs[0].name!r}"
        return f"{where} gets a size of {have} where it needs {relation.value}{want}"


def conflicts_in(evaluation: Iterator[tuple[Node | None, Sequence[Demand]]]) -> Iterator[Conflict]:
    for task, (node, demands) in enumerate(evaluation):
        for number, demand in enumerate(demands):
            if demand.is_unmet and node is not None and _applies(node, demand):
                yield Conflict((task, number), node, demand)


def _applies(node: Node, demand: Demand) -> bool:
    """Branches may need different sizes, so one that may not run can ask only for enough room."""
    for flag, runs_if in node.conditions:
        known = flag.sole_element
        if demand.relation is not Relation.AT_LEAST if known is None else bool(known) != runs_if:
            return False
    return True


def search(graph: Graph, dimensions: Dimensions, constants: Mapping[str, NDArray[Any]]) -> Moved:
    """Gives what it has found so far if its own budget runs out, or a trial size overflows."""
    state = _Search(graph, dimensions, constants)
    with budgeted(), contextlib.suppress(ModelError, ValueError, ArithmeticError):
        state.run()
    return state.moved


class _Search:
    def __init__(
        self, graph: Graph, dimensions: Dimensions, constants: Mapping[str, NDArray[Any]]
    ) -> None:
        self.moved: Moved = {}
        self._graph, self._dimensions, self._constants = graph, dimensions, constants
        self._names = {value: name for name, value in graph.inputs.items()}
        self._failures: list[Conflict] = []
        self._first_conflicts: dict[frozenset[tuple[str, int]], Conflict | None] = {}

    def run(self) -> None:
        while len(self._failures) < _MAX_FAILURES and (target := self._first_conflict(self.moved)):
            if (repaired := self._repair(target)) is not None:
                self.moved = repaired
            else:
                self._failures.append(target)
                self._first_conflicts.clear()

    def _repair(self, target: Conflict) -> Moved | None:
        """A move may break an earlier demand, which the next one mends. None goes back."""
        moved, conflict = self.moved, target
        for _ in range(_MAX_MOVES_PER_DEMAND):
            if (better := self._best_move(moved, conflict)) is None:
                return None
            moved, following = better, self._first_conflict(better)
            if following is None or following.place > target.place:
                return moved
            conflict = following
        return None

    def _best_move(self, moved: Moved, conflict: Conflict) -> Moved | None:
        """Of the first kind of move that helps, the one that gets furthest, and then the least."""
        before, now = (self._dimensions.sizes(m).dims for m in (self.moved, moved))
        lines = self._lines(moved, now, conflict)
        for kind in (probes.exact_sizes, probes.close_sizes, probes.unit_size, probes.empty_size):
            options = [
                (group, size)
                for group, line in lines.items()
                if line.matters
                for size in kind(line)
                if all((size - now[name]) * (now[name] - before[name]) >= 0 for name in group)
            ]
            if options:
                group, size = min(options, key=lambda option: self._cost(moved, now, *option))
                return {**moved, **dict.fromkeys(group, size)}
        return None

    def _cost(
        self, moved: Moved, now: Mapping[str, int], group: Sequence[str], size: int
    ) -> tuple[float, ...]:
        moved = {**moved, **dict.fromkeys(group, size)}
        conflict = self._first_conflict(moved)
        task, number = _END if conflict is None else conflict.place
        # An empty cache leaves the outputs whole, and an empty sequence does not.
        evaluation = self._evaluate(moved) if size == 0 else ()
        empty = sum(node.outputs[0].size == 0 for node, _ in evaluation if node is not None)
        is_batch = any(map(self._dimensions.is_batch, group))
        distance = abs(math.log((size + 1) / (now[group[0]] + 1)))
        return empty, is_batch, -task, -number, distance

    def _lines(
        self, moved: Moved, now: Mapping[str, int], conflict: Conflict
    ) -> dict[tuple[str, ...], probes.Line]:
        """Each dimension moves with its twins, alone, and with those of its size that count too."""
        suspects = self._suspects(conflict.node)
        steps = self._steps(moved, conflict)
        lines: dict[tuple[str, ...], probes.Line] = {}

        def line(name: str, others: Sequence[str]) -> probes.Line:
            group = tuple(other for other in others if now[other] == now[name])
            probe = self._prober(moved, group, conflict)
            return lines.setdefault(group, probes.Line(now[name], probe, conflict.demand, steps))

        for name in suspects:
            line(name, self._dimensions.twins(name))
        counting = [name for name in suspects if line(name, [name]).has_effect]
        for name in suspects:
            # Of two empty factors, neither has an effect alone.
            line(name, [other for other in counting if now[other] == now[name]] or suspects)
        return lines

    def _steps(self, moved: Moved, conflict: Conflict) -> list[int]:
        """The sizes of the node's result, of which one may be the width of a frame or a window."""
        self._demands_at(moved, conflict.place[0])
        return [size for size in conflict.node.outputs[0].shape or () if size and size > 1]

    def _suspects(self, node: Node) -> list[str]:
        """The free dimensions of the inputs that are nearest to the node."""
        waiting = collections.deque(filter(None, node.inputs))
        seen: set[Value] = set()
        found: dict[str, None] = {}
        while waiting and len(found) < _MAX_SUSPECTS:
            spend(PART_BYTES, Cause.SHAPES)
            if (value := waiting.popleft()) in seen:
                continue
            seen.add(value)
            if value in self._names:
                found |= dict.fromkeys(self._dimensions.free_in(self._names[value]))
            elif value.producer is not None:
                waiting.extend(filter(None, value.producer.inputs))
        return [*found]

    def _prober(
        self, moved: Moved, group: Sequence[str], conflict: Conflict
    ) -> Callable[[int], Demand | None]:
        @functools.cache
        def probe(size: int) -> Demand | None:
            task, number = conflict.place
            demands = self._demands_at({**moved, **dict.fromkeys(group, size)}, task)
            return demands[number] if number < len(demands) else None

        return probe

    def _demands_at(self, moved: Moved, last: float) -> Sequence[Demand]:
        """Evaluates the graph as far as this task."""
        return next((d for task, (_, d) in enumerate(self._evaluate(moved)) if task == last), ())

    def _first_conflict(self, moved: Moved) -> Conflict | None:
        """Passes over those that could not be mended, and their copies in later layers."""
        key = frozenset(moved.items())
        if key not in self._first_conflicts:
            conflicts = (
                conflict
                for conflict in conflicts_in(self._evaluate(moved))
                if all(
                    conflict.place != f.place and conflict.demand != f.demand
                    for f in self._failures
                )
            )
            self._first_conflicts[key] = next(conflicts, None)
        return self._first_conflicts[key]

    def _evaluate(self, moved: Moved) -> Iterator[tuple[Node | None, Sequence[Demand]]]:
        sizes = self._dimensions.sizes(moved)
        spend(NODE_BYTES * len(sizes.shapes), Cause.SHAPES)
        constants = {n: a for n, a in self._constants.items() if a.shape == sizes.shapes[n]}
        for result in self._graph.evaluate(sizes, constants):
            spend(NODE_BYTES // 2, Cause.SHAPES)
            yield result
