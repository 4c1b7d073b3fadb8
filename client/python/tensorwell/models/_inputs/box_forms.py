"""Boxes whose corners are in order, and inside their image."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensorwell.models._inputs.domains import Domain, between
from tensorwell.models._inputs.forms import Form, FormRule, Forms, operand
from tensorwell.models._inputs.graph import Node, Value
from tensorwell.models._inputs.move_rules import MAX_COLUMNS
from tensorwell.models._inputs.paths import Path
from tensorwell.models._inputs.recipes import Unsatisfiable, distribution_for, spell_numbers


@dataclasses.dataclass(frozen=True)
class _Draw:
    """One column of an input, or two that are sorted, with the lesser first."""

    paths: Sequence[Path]
    low: float
    high: float


def in_feature_map(first_column: int) -> FormRule:
    """Boxes of x1, y1, x2, y2, which `spatial_scale` takes to the first operand's last two axes."""

    def rule(node: Node, forms: Forms) -> None:
        image, scale = node.operand(0), node.attributes.get("spatial_scale", 1)
        if scale > 0:
            sides = [max((image.size_of(axis) or 1) - 1, 0.5) / scale for axis in (-1, -2)]
            reason = f"ordered boxes inside {image.name}, for {node.op}"
            _corners(forms, node.operand(1), first_column, sides, reason)

    return rule


def in_unit_square(position: int) -> FormRule:
    """Boxes whose coordinates are shares of the image's sides."""

    def rule(node: Node, forms: Forms) -> None:
        boxes, reason = node.operand(position), f"boxes inside the unit square, for {node.op}"
        if not node.attributes.get("center_point_box"):
            _corners(forms, boxes, 0, [1, 1], f"ordered {reason}")
            return
        ranges = enumerate([(0.25, 0.75)] * 2 + [(0.05, 0.5)] * 2)
        draws = [_Draw([path], *ends) for i, ends in ranges for path in forms.columns(boxes, i)]
        _give(forms, draws, f"centres and sizes of {reason}")

    return rule


def suppressed(node: Node, forms: Forms) -> None:
    """The scores are probabilities, so that some of them pass a usual threshold."""
    in_unit_square(0)(node, forms)
    paths = [
        path
        for path in forms.paths(node.operand(1))
        if not (path.is_summed or path.value.is_integer)
    ]
    draws = [_Draw([replace(path, axis=None, column=None)], 0, 1) for path in paths]
    _give(forms, draws, f"scores from 0 to 1, for {node.op}")


def _corners(forms: Forms, boxes: Value, first: int, sides: Sequence[float], reason: str) -> None:
    draws = []
    for column, side in enumerate(sides, first):
        ends = {path.value: path for path in forms.columns(boxes, column + 2)}
        for start in forms.columns(boxes, column):
            end = ends.get(start.value)
            if end and end != start and replace(end, column=start.column) == start:
                draws.append(_Draw([start, ends.pop(start.value)], 0, side))
            else:
                draws.append(_Draw([start], 0, side / 2))
        # Corners that come from different inputs take a half each.
        draws += [_Draw([end], side / 2, side) for end in ends.values()]
    _give(forms, draws, reason)


def _give(forms: Forms, draws: Sequence[_Draw], reason: str) -> None:
    by_input = collections.defaultdict(list)
    for draw in draws:
        by_input[draw.paths[0].value].append(draw)
    for source, own in by_input.items():
        if (
            source.dtype != "bool"
            and len({(path.axis, path.view) for draw in own for path in draw.paths}) == 1
        ):
            # Its other uses may rule such boxes out.
            with contextlib.suppress(Unsatisfiable):
                forms.give(source, Form(_recipe(forms, own), reason))


def _recipe(forms: Forms, draws: Sequence[_Draw]) -> str:
    """Draws each column or pair along a last axis, and then puts the columns in their places."""
    path = draws[0].paths[0]
    dtype, view, axis = path.value.dtype or "float32", path.view, path.axis
    if axis is None or path.column is None:
        return _uniform(forms, draws[0])
    if 0 in view or view[axis] > MAX_COLUMNS:
        raise Unsatisfiable
    rows = [size for i, size in enumerate(view) if i - len(view) != axis]
    parts, order = [], list[int]()
    for draw in draws:
        columns = [end.column or 0 for end in draw.paths][:: 1 if draw.paths[0].scale > 0 else -1]
        if set(order).isdisjoint(columns):
            text = _uniform(forms, draw) + " | sort" * (len(columns) - 1)
            parts.append(operand([*rows, len(columns)], text, dtype))
            order += columns
    others = collections.defaultdict(list)
    for column in sorted(set(range(view[axis])) - set(order)):
        others[_other_column(forms.column_domain(replace(path, column=column)), dtype)].append(
            column
        )
    for (text, kind), columns in others.items():
        parts.append(operand([*rows, len(columns)], text, kind))
        order += columns
    joined = operand([*rows, len(order)], f"concat({','.join(parts)},axis=-1)", dtype)
    text = f"take({joined},{spell_numbers(np.argsort(order))},axis=-1)"
    if axis != -1:
        axes = spell_numbers(np.insert(range(len(rows)), len(view) + axis, len(rows)))
        return f"transpose({operand([*rows, len(order)], text, dtype)},{axes})"
    return f"reshape({operand(view, text, dtype)})" if path.reshaped else text


def _other_column(domain: Domain, dtype: str) -> tuple[str, str]:
    """The distribution and dtype of a column that is no part of a box. Most often it is a score."""
    if "float" in dtype and not domain.is_integral and domain.allows(0, 1):
        return "uniform(0,1)", dtype
    kind = "int64" if domain.is_integral and domain.high - domain.low < 2**31 else dtype
    return distribution_for(kind, domain)[0], kind


def _uniform(forms: Forms, draw: _Draw) -> str:
    path = draw.paths[0]
    domain = between(draw.low, draw.high, "").before_affine(path.scale, path.offset)
    if path.value.quantization is not None:
        scale, zero_point = path.value.quantization
        domain = domain.before_affine(scale, -scale * zero_point)
    for own in map(forms.column_domain, draw.paths):
        domain = domain.within(own.low, own.high)
    domain, dtype = replace(domain, spans_range=True), path.value.dtype or "float32"
    return distribution_for(dtype, domain if "float" in dtype else domain.rounded())[0]
