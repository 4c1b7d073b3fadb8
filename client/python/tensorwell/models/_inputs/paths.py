"""Follows an operand back to the inputs whose elements it holds."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tensorwell.models._inputs import flow_rules as flow
from tensorwell.models._inputs import guard_rules as guards
from tensorwell.models._inputs import move_rules as moves
from tensorwell.models._inputs.demands import total
from tensorwell.models._inputs.graph import Node, Value
from tensorwell.models._inputs.limits import PART_BYTES, Cause, spend

# Within a valid domain, these leave a value as it is, or may be made to.
_IN_PLACE = (
    *(moves.same, flow.cast, flow.wrapped),
    *(guards.selected, guards.clipped, guards.rectified, guards.greatest, guards.least),
)
_ARITHMETIC = (flow.added, flow.subtracted, flow.multiplied, flow.dividend, flow.negated)


@dataclasses.dataclass(frozen=True)
class Path:
    """The followed elements are `scale * x + offset`, for elements x of `value`."""

    value: Value
    axis: int | None = None
    """The axis of `value`, counted from the end, that becomes the followed one."""
    column: int | None = None
    """The one index along `axis` that is followed. None follows all of `value`."""
    scale: float = 1
    offset: float = 0
    keeps_order: bool = True
    """Whether each followed element comes from one of its own, in the same order."""
    is_summed: bool = False
    reshaped: tuple[int, ...] | None = None
    """The shape that `axis` refers to, where that is not the value's own."""

    @property
    def view(self) -> tuple[int, ...]:
        return self.reshaped or self.value.known_shape or ()

    @property
    def is_shift(self) -> bool:
        return self.scale == 1 and float(self.offset).is_integer() and not self.is_summed


def summed_mask(lengths: Value) -> Path | None:
    """The path to the input with two axes whose sums are the lengths, if there is one."""
    paths = follow(Path(lengths), lambda value: value.producer is None and value.rank == 2)
    return paths[0] if len(paths) == 1 and paths[0].is_summed and paths[0].scale == 1 else None


def follow(start: Path, is_input: Callable[[Value], bool]) -> list[Path]:
    """Every path from `start` to an input."""
    found, waiting, seen = [], [start], set()
    while waiting:
        path = waiting.pop()
        value, node = path.value, path.value.producer
        if (value, path.column) in seen:
            continue
        seen.add((value, path.column))
        if is_input(value):
            found.append(path)
        elif node is not None:
            spend(PART_BYTES * len(node.inputs), Cause.BOUNDS)
            for position in reversed(range(len(node.inputs))):
                if node.has(position):
                    waiting += _back(path, node, position)
    return found


def _back(path: Path, node: Node, position: int) -> Iterator[Path]:
    rule, source = node.rule(position), node.operand(position)
    if rule in _IN_PLACE:
        yield _before_broadcast(path, source)
    elif rule in _ARITHMETIC:
        yield from _before_arithmetic(path, node, position)
    elif rule is moves.reshaped:
        yield from _before_reshape(path, source)
    elif rule is moves.transposed and (order := moves.axis_order(node)):
        axis = None if path.axis is None else order[path.axis]
        others = [a for a in order if source.size_of(a) != 1 and (a != axis or path.column is None)]
        axis = None if axis is None else axis - len(order)
        keeps_order = path.keeps_order and others == sorted(others)
        yield replace(path, value=source, axis=axis, keeps_order=keeps_order)
    elif rule is moves.concatenated:
        yield from _before_joining(path, node, position)
    elif (part := _part_taken(path.value, node, position)) is not None:
        yield _before_taking(path, source, *part)
    elif position == 0 and _keeps_axis(node, path.axis):
        yield replace(path, value=source, keeps_order=False)
    elif path.column is None and rule in (moves.moved, moves.gathered, flow.summed):
        is_summed = path.is_summed or rule is flow.summed
        yield replace(path, value=source, axis=None, keeps_order=False, is_summed=is_summed)


def _keeps_axis(node: Node, axis: int | None) -> bool:
    """Whether the node picks or repeats elements only along axes other than this one."""
    source, options = node.operand(0), node.attributes
    if axis is None or not source.rank:
        return False
    if node.op in ("Tile", "TILE"):
        return source.size_of(axis) == node.outputs[0].size_of(axis) is not None
    if node.op in ("GatherND", "GATHER_ND"):
        used = total(node.operand(1).size_of(-1), options.get("batch_dims", 0))
        return used is not None and used <= source.rank + axis
    if node.rule(0) is moves.gathered or (node.op == "Compress" and "axis" in options):
        return bool(options.get("axis", 0) % source.rank < source.rank + axis)
    return False


def _before_broadcast(path: Path, source: Value) -> Path:
    keeps_order = path.keeps_order and source.size == path.value.size
    if path.axis is not None and source.size_of(path.axis) != path.value.size_of(path.axis):
        return replace(path, value=source, axis=None, column=None, keeps_order=False)
    return replace(path, value=source, keeps_order=keeps_order)


def _before_arithmetic(path: Path, node: Node, position: int) -> Iterator[Path]:
    rule, moved = node.rule(position), _before_broadcast(path, node.operand(position))
    if rule is flow.negated:
        yield replace(moved, scale=-path.scale)
        return
    known = node.operand(1 - position).elements if len(node.inputs) == 2 else None
    if known is None or known.size == 0:
        return
    spend(known.size, Cause.BOUNDS)
    if path.axis is not None and path.column is not None and known.ndim >= -path.axis:
        known = known.take([path.column], path.axis, mode="clip")
    if np.any(known != known.flat[0]) or not math.isfinite(number := float(known.flat[0])):
        return
    if rule is flow.added:
        scale, offset = 1.0, number
    elif rule is flow.subtracted:
        scale, offset = (1, -number) if position == 0 else (-1, number)
    elif number == 0:
        return
    else:
        scale, offset = (number if rule is flow.multiplied else 1 / number), 0
    yield replace(moved, scale=path.scale * scale, offset=path.offset + path.scale * offset)


def _before_reshape(path: Path, source: Value) -> Iterator[Path]:
    """The followed axis survives if the source has one of its size, with as much after it."""
    after, before = path.value.known_shape, source.known_shape
    if path.axis is not None and after is not None and before is not None:
        wanted = after[path.axis], math.prod(after[path.axis :])
        for axis in range(-1, -len(before) - 1, -1):
            if (before[axis], math.prod(before[axis:])) == wanted:
                yield replace(path, value=source, axis=axis)
                return
    if path.axis is None or path.column is None or path.value.size_of(path.axis) == 1:
        yield replace(path, value=source, axis=None, column=None)


def _before_joining(path: Path, node: Node, position: int) -> Iterator[Path]:
    source, rank = node.operand(position), path.value.rank or 1
    if (
        path.axis is None
        or path.column is None
        or node.attributes.get("axis", 0) % rank - rank != path.axis
    ):
        yield replace(path, value=source, keeps_order=path.keeps_order and len(node.inputs) == 1)
        return
    spend(position, Cause.BOUNDS)
    sizes = [node.operand(i).size_of(path.axis) or 0 for i in range(position + 1)]
    if 0 <= (column := path.column - sum(sizes[:-1])) < sizes[-1]:
        yield replace(path, value=source, column=column)


def _part_taken(result: Value, node: Node, position: int) -> tuple[int, range | list[int]] | None:
    """The axis of the operand, from the end, and the indices along it that make the result."""
    rule, source = node.rule(position), node.operand(position)
    if not source.shape:
        return None
    parts: list[tuple[int, range | list[int]]] = []
    if isinstance(rule, moves.Sliced):
        for axis, cut in rule.cuts(node) or ():
            whole = range(source.size_of(axis) or 0)
            if cut.step != 0 and whole[cut] != whole:
                parts.append((axis, whole[cut]))
    elif isinstance(rule, moves.Split) and (along := rule.axis(node)) is not None:
        spend(PART_BYTES * len(node.outputs), Cause.BOUNDS)
        earlier = node.outputs[: node.outputs.index(result) + 1]
        sizes = [1 if rule.drops_axis else part.size_of(along) or 0 for part in earlier]
        parts.append((along, range(sum(sizes[:-1]), sum(sizes))))
    elif rule is moves.gathered and (places := node.operand(1).constant) is not None:
        along = node.attributes.get("axis", 0)
        if (
            places.ndim <= 1
            and places.size <= moves.MAX_COLUMNS
            and (size := source.size_of(along))
        ):
            parts.append((along, [int(place) % size for place in places.flat]))
    rank = len(source.shape)
    return max(
        ((axis % rank - rank, taken) for axis, taken in parts), key=lambda p: p[0], default=None
    )


def _before_taking(path: Path, source: Value, axis: int, taken: range | list[int]) -> Path:
    is_dropped = source.rank != path.value.rank
    if len(taken) == 1 and path.axis in (None, *[axis] * (not is_dropped)):
        return replace(path, value=source, axis=axis, column=taken[0])
    if (
        not is_dropped
        and path.axis == axis
        and path.column is not None
        and path.column < len(taken)
    ):
        return replace(path, value=source, column=taken[path.column])
    is_shifted = is_dropped and path.axis is not None and path.axis <= axis
    followed = None if path.axis is None else path.axis - is_shifted
    return replace(path, value=source, axis=followed, keeps_order=False)
