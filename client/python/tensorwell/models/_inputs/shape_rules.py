"""Rules for operands that decide a shape: each works back from the shape that the model states."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs.domains import Domain, between
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, Node, Rule, Value
from tensorwell.models._inputs.limits import INTEGER_BYTES, Cause, spend

Solver: TypeAlias = Callable[[Node, int], ArrayLike | None]
"""The operand's values, with NaN for any that cannot be known. It may raise `Unsolved`."""


class Unsolved(Exception):
    """The model does not state enough."""


def solved(solver: Solver) -> Rule:
    def rule(node: Node, position: int) -> Domain:
        shape = node.operand(position).known_shape
        try:
            solution = solver(node, position)
        except Unsolved:
            solution = None
        values = np.asarray(math.nan if solution is None else solution, np.float64)
        if shape is not None and values.ndim:
            fits = values.size == math.prod(shape)
            values = values.reshape(shape) if fits else np.asarray(math.nan)
        return between(
            np.where(np.isnan(values), -math.inf, values),
            np.where(np.isnan(values), math.inf, values),
            f"decides the shape of {node.outputs[0].name} in {node.op}",
            decides_shape=True,
        )

    return rule


unsolved = solved(lambda node, position: None)


def shape_of(value: Value) -> tuple[int, ...]:
    if (shape := value.known_shape) is None:
        raise Unsolved
    return shape


def sizes_of(value: Value) -> list[float]:
    if value.shape is None:
        raise Unsolved
    return [math.nan if size is None else size for size in value.shape]


def size_of(value: Value, axis: int) -> int:
    if (size := value.size_of(axis)) is None:
        raise Unsolved
    return size


def count_of(node: Node, position: int) -> int:
    count = math.prod(shape_of(node.operand(position)))
    if count > MAX_CONSTANT_SIZE:
        raise Unsolved
    spend(INTEGER_BYTES * max(count, 0), Cause.BOUNDS)  # The solver lists that many.
    return count


def before_and_after(node: Node) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of the first operand and output, which have one rank."""
    before, after = shape_of(node.operand(0)), shape_of(node.outputs[0])
    if len(before) != len(after):
        raise Unsolved
    return before, after


def changed_axes(node: Node, count: int) -> list[int]:
    """The axes whose size changes, and enough of the last others to make `count`."""
    before, after = before_and_after(node)
    axes = sorted(range(len(before)), key=lambda axis: (before[axis] == after[axis], -axis))
    if len(axes) < count or any(before[axis] != after[axis] for axis in axes[count:]):
        raise Unsolved
    return sorted(axes[:count])


def output_sizes(part: slice = slice(None)) -> Rule:
    return solved(lambda node, _: sizes_of(node.outputs[0])[part])


def output_size(default_axis: int) -> Rule:
    return solved(
        lambda node, _: size_of(node.outputs[0], node.attributes.get("axis", default_axis))
    )


@solved
def new_shape(node: Node, position: int) -> ArrayLike:
    sizes = sizes_of(node.outputs[0])
    # One size may be left for the operator to work out.
    return np.nan_to_num(sizes, nan=-1) if np.isnan(sizes).sum() == 1 else sizes


@solved
def broadcast_shape(node: Node, position: int) -> ArrayLike:
    sizes = sizes_of(node.outputs[0])
    return sizes[len(sizes) - count_of(node, position) :]


@solved
def repeats(node: Node, position: int) -> ArrayLike:
    return [new // old if old else 1 for old, new in zip(*before_and_after(node), strict=True)]


@solved
def split_sizes(node: Node, position: int) -> ArrayLike:
    axis = node.attributes.get("axis", 0)
    return [size_of(output, axis) for output in node.outputs]


@solved
def removed_axes(node: Node, position: int) -> ArrayLike:
    """Of a squeeze or a reduction."""
    before, after = shape_of(node.operand(0)), shape_of(node.outputs[0])
    if (count := count_of(node, position)) == 0:
        return []
    if len(before) == len(after):
        axes = [axis for axis in range(len(before)) if after[axis] == 1]
        return sorted(sorted(axes, key=lambda axis: before[axis] == 1)[:count])
    return _extra_axes(before, after)


@solved
def inserted_axes(node: Node, position: int) -> ArrayLike:
    return _extra_axes(shape_of(node.outputs[0]), shape_of(node.operand(0)))


@solved
def range_operand(node: Node, position: int) -> ArrayLike:
    """The start, limit or step that gives the stated length."""
    count = size_of(node.outputs[0], 0)
    known = [node.operand(i).constant for i in range(3)]
    start, limit, step = (None if value is None else float(value.flat[0]) for value in known)
    if step is None:
        step = 1 if start is None or limit is None else (limit - start) / max(count, 1)
    if start is None:
        start = 0 if limit is None else limit - count * step
    return [start, start + count * step, step][position]


def padding(node: Node, axes: Sequence[int]) -> tuple[list[int], list[int]]:
    """What to add before and after each axis, in halves."""
    growths = [size_of(node.outputs[0], axis) - size_of(node.operand(0), axis) for axis in axes]
    return [growth // 2 for growth in growths], [growth - growth // 2 for growth in growths]


def _extra_axes(longer: Sequence[int], shorter: Sequence[int]) -> list[int]:
    """The axes to drop from one shape to leave the other."""
    extra, remaining = [], list(shorter)
    for axis, size in enumerate(longer):
        if remaining[:1] == [size]:
            del remaining[0]
        else:
            extra.append(axis)
    if remaining:
        raise Unsolved
    return extra
