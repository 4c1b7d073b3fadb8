"""Rules for the ONNX operators in which several operands decide a shape together."""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs import flow_rules as flow
from tensorwell.models._inputs import shape_rules as shapes
from tensorwell.models._inputs import use_rules as uses
from tensorwell.models._inputs.domains import FREE, Domain
from tensorwell.models._inputs.graph import Node
from tensorwell.models._inputs.limits import INTEGER_BYTES, NODE_BYTES, PART_BYTES, Cause, spend
from tensorwell.models._inputs.shape_rules import Unsolved, count_of, shape_of, size_of, solved

_STARTS, _ENDS, _AXES, _STEPS = 1, 2, 3, 4


def integers(node: Node, position: int) -> list[int] | None:
    constant = node.operand(position).constant
    if constant is None:
        return None
    spend(PART_BYTES * constant.size, Cause.BOUNDS)
    return [int(value) for value in constant.flat]


def slice_operand(node: Node, position: int) -> Domain:
    (start, start_offset), (end, end_offset) = (flow.origin(node.operand(i)) for i in (1, 2))
    axes = integers(node, _AXES) if node.has(_AXES) else [0]
    if start is not end or position > _ENDS or axes is None:
        return _slice_solution(node, position)
    # A window of a fixed width that an input only moves.
    if position == _ENDS:
        return FREE
    table, width = node.operand(0), int(end_offset - start_offset)
    return uses.window_starts([table.size_of(a) for a in axes], [width] * len(axes), table.name)


@solved
def _slice_solution(node: Node, position: int) -> ArrayLike:
    count = count_of(node, _STARTS)
    axes = _axes(node, _AXES, count)
    steps = integers(node, _STEPS) or [1] * count
    given_starts, given_ends = integers(node, _STARTS), integers(node, _ENDS)
    starts, ends = [], []
    for i, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        size, length = size_of(node.operand(0), axis), size_of(node.outputs[0], axis)
        start = given_starts[i] if given_starts else None
        end = given_ends[i] if given_ends else None
        places = range(size)[start : end : step or 1]
        if len(places) < length or (given_starts and given_ends and len(places) != length):
            raise Unsolved
        places = places[len(places) - length :] if given_ends else places[:length]
        starts.append(places.start)
        ends.append(places.stop if places.stop >= 0 else -size - 1)
    return {_STARTS: starts, _ENDS: ends, _AXES: axes, _STEPS: steps}[position]


@solved
def pad_operand(node: Node, position: int) -> ArrayLike:
    axes = _axes(node, 3, count_of(node, 1) // 2)
    return axes if position == 3 else np.concatenate(shapes.padding(node, axes))


@solved
def resize_operand(node: Node, position: int) -> ArrayLike:
    """Scales or sizes. An empty one stands for none."""
    if count_of(node, position) == 0:
        return []
    before, after = shapes.before_and_after(node)
    axes = node.attributes.get("axes", range(len(before)))
    if position == 3:
        return [after[axis] for axis in axes]
    # Sizes are rounded down, so a ratio that a float cannot hold aims half an element higher.
    ratios = [(after[axis], max(before[axis], 1)) for axis in axes]
    return [(new + (new * 1024 % old != 0) / 2) / old for new, old in ratios]


@solved
def crop_shape(node: Node, position: int) -> ArrayLike:
    after = shape_of(node.outputs[0])
    return [after[axis] for axis in node.attributes.get("axes", range(len(after)))]


@solved
def sequence_split(node: Node, position: int) -> ArrayLike:
    """A sequence states no shapes, so any sizes that add up to the axis will do."""
    size = size_of(node.operand(0), node.attributes.get("axis", 0))
    count = count_of(node, position)
    return [(size + i) // count for i in range(count)]


@solved
def block_shape(node: Node, position: int) -> ArrayLike | None:
    """The block of Col2Im that has the input's number of elements and of places in the image."""
    (_, rows, place_count), (_, channels, *image) = (
        shape_of(node.operand(0)),
        shape_of(node.outputs[0]),
    )
    rank, volume = len(image), rows // max(channels, 1)
    pads = np.reshape(node.attributes.get("pads", [0] * 2 * rank), (2, rank)).sum(0)
    dilations, strides = (node.attributes.get(key, 1) for key in ("dilations", "strides"))
    spend(INTEGER_BYTES * max(volume, 0), Cause.BOUNDS)
    factors = [factor for factor in range(1, volume + 1) if volume % factor == 0]
    spend(NODE_BYTES * len(factors) ** rank, Cause.BOUNDS)
    for block in itertools.product(factors, repeat=rank):
        places = (image + pads - (np.array(block) - 1) * dilations - 1) // strides + 1
        if math.prod(block) == volume and places.min() > 0 and places.prod() == place_count:
            return block
    return None


@solved
def transform_operand(node: Node, position: int) -> ArrayLike:
    """The length or the axis of DFT."""
    before, after = shape_of(node.operand(0))[:-1], shape_of(node.outputs[0])[:-1]
    changed = [axis for axis, size in enumerate(before) if after[axis : axis + 1] != (size,)]
    axes = integers(node, 2) or changed or [node.attributes.get("axis", len(before) - 1)]
    if position == 2:
        return axes[0]
    length = size_of(node.outputs[0], axes[0])
    is_halved = node.attributes.get("onesided") and not node.attributes.get("inverse")
    return 2 * (length - 1) if is_halved else length


@solved
def frame_operand(node: Node, position: int) -> ArrayLike:
    """The step or the frame length of STFT."""
    frame_count, bin_count = size_of(node.outputs[0], 1), size_of(node.outputs[0], 2)
    length = 2 * (bin_count - 1) if node.attributes.get("onesided", 1) else bin_count
    length = node.operand(2).size_of(0) or (integers(node, 3) or [length])[0]
    spare = size_of(node.operand(0), 1) - length
    step = spare // (frame_count - 1) if frame_count > 1 else spare + 1
    return length if position == 3 else step


def _axes(node: Node, position: int, count: int) -> list[int]:
    if not node.has(position):
        return list(range(count))
    return integers(node, position) or shapes.changed_axes(node, count)
