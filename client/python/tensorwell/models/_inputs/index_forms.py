"""Indices that differ. Where a scatter writes to one place twice, either value may stay."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tensorwell.models._inputs.domains import Domain
from tensorwell.models._inputs.forms import Form, Forms, operand, shaped
from tensorwell.models._inputs.graph import Node, Value
from tensorwell.models._inputs.move_rules import MAX_COLUMNS
from tensorwell.models._inputs.paths import Path
from tensorwell.models._inputs.recipes import spell_numbers

# A recipe's lists hold integers exactly only below 2**53.
_MAX_CELLS = 2**52
_MAX_UNUSED = 100


class _Digit(NamedTuple):
    """A column of indices, as `cell // stride % size + low`."""

    stride: int
    size: int
    low: int


def scattered_elements(node: Node, forms: Forms) -> None:
    places = node.operand(1)
    if _overwrites(node) and places.shape:
        rank = len(places.shape)
        differ(forms, places, node.attributes.get("axis", 0) % rank - rank)


def scattered_rows(node: Node, forms: Forms) -> None:
    """Numbers the cells that the columns span, and takes each row from a different one."""
    places = node.operand(1)
    if not _overwrites(node) or not places.known_shape or places.known_shape[-1] > MAX_COLUMNS:
        return
    paths = [path for i in range(places.known_shape[-1]) for path in forms.columns(places, i)]
    usable = [path for path in paths if _is_one_to_one(path)]
    in_order = [path for path in usable if path.keeps_order]
    if not _give_cells(forms, in_order, places.known_shape[:-1]):
        # The graph adds columns of its own, as for a batch, or repeats the rows.
        for source in dict.fromkeys(path.value for path in usable):
            _give_cells(forms, [path for path in usable if path.value is source], None)


def second_operand(node: Node, forms: Forms) -> None:
    differ(forms, node.operand(1), None)


def differ(forms: Forms, value: Value, axis: int | None) -> None:
    """No index repeats along the axis. Without one, as few repeat as each input's range allows."""
    paths = forms.paths(value, axis)
    if axis is not None and paths and paths[0].axis is None and (whole := forms.source(value)):
        paths = [replace(whole, axis=axis, reshaped=value.known_shape)]
    for path in paths:
        shape, domain = path.view, _exactly_stored(path, forms.domain(path.value).tightest())
        if not shape or 0 in shape or not _is_one_to_one(path) or not _is_bounded(domain):
            continue
        low, count = int(domain.low), int(domain.high - domain.low) + 1
        along = _fitting_axis(shape, count) if path.axis is None else f",axis={path.axis}"
        if along is not None and (path.axis is None or 1 < shape[path.axis] <= count):
            text = shaped(f"distinct({low},{low + count}{along})", shape, path.value)
            forms.give(path.value, _form(text))


def _exactly_stored(path: Path, domain: Domain) -> Domain:
    """A narrow float would round larger indices together, or beyond their table."""
    if "float" not in str(path.value.dtype):
        return domain
    most = 2 ** (ml_dtypes.finfo(path.value.dtype).nmant + 1)  # type: ignore[no-untyped-call]
    return domain.within(-most, most) if _is_bounded(domain) else domain


def _fitting_axis(shape: Sequence[int], count: int) -> str | None:
    """The argument with which `distinct` keeps the most elements apart, given so many values."""
    if math.prod(shape) <= count:
        return "" if math.prod(shape) > 1 else None
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    return f",axis={axes[-1]}" if shape[axes[-1]] <= count else None


def _overwrites(node: Node) -> bool:
    return bool(node.attributes.get("reduction", b"none") == b"none")


def _is_one_to_one(path: Path) -> bool:
    return abs(path.scale) >= 1 and not path.is_summed


def _is_bounded(domain: Domain) -> bool:
    return domain.spans_range and bool(np.all(abs(domain.high) + abs(domain.low) < _MAX_CELLS))


def _form(distribution: str) -> Form:
    return Form(distribution, "no place twice", is_any_order=True)


def _give_cells(forms: Forms, paths: Sequence[Path], rows: Sequence[int] | None) -> bool:
    """With `rows`, the paths' inputs share the cells, and must have enough for all those rows."""
    digits: dict[tuple[Value, int], _Digit] = {}
    cells = 1
    for path in reversed(paths):
        domain = _exactly_stored(path, forms.column_domain(path))
        key = path.value, path.column or 0
        if _is_bounded(domain) and key not in digits:
            digits[key] = _Digit(cells, int(domain.high - domain.low) + 1, int(domain.low))
            cells = min(cells * digits[key].size, _MAX_CELLS)
    if not digits or (rows is not None and math.prod(rows) > cells):
        return False
    sources = {path.value: path for path in paths if (path.value, path.column or 0) in digits}
    shared = json.dumps(f"{forms.name(next(iter(sources)))} cells")
    for source, path in sources.items():
        axis, view = None if path.column is None else path.axis, path.view
        own_rows = [1 if i - len(view) == axis else size for i, size in enumerate(view)]
        width = 1 if axis is None else view[axis]
        if width > MAX_COLUMNS or 0 in view or (along := _fitting_axis(own_rows, cells)) is None:
            continue
        drawn = f"distinct(0,{cells}{along})" + f" name={shared}" * (len(sources) > 1)
        own = [
            digits.get((source, i)) or _unused(forms.column_domain(replace(path, column=i)))
            for i in range(width)
        ]
        text = operand(own_rows, drawn) + _steps(own, cells, axis or -1)
        forms.give(source, _form(shaped(text, view, source)))
    return True


def _unused(domain: Domain) -> _Digit:
    """For a column of the input that is no index of the scatter."""
    low = int(np.clip(0, domain.low, domain.high))
    return _Digit(1, int(min(float(domain.high) - low + 1, _MAX_UNUSED)), low)


def _steps(digits: Sequence[_Digit], cells: int, axis: int) -> str:
    """Turn a cell's number into its digits, which lie along `axis`."""
    strides, sizes, lows = zip(*digits, strict=True)
    text = ""
    for step, numbers, idle in (("div", strides, 1), ("mod", sizes, cells), ("add", lows, 0)):
        if set(numbers) != {idle}:
            column = numbers[0] if len(digits) == 1 else np.reshape(numbers, (-1, *[1] * ~axis))
            text += f" | {step}({spell_numbers(column)})"
    return text
