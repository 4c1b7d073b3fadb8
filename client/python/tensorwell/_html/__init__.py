"""What a notebook shows of tensors. Every name and recipe is escaped."""

from __future__ import annotations

import html
import itertools
import math
from collections.abc import Iterable

from tensorwell import _core
from tensorwell._html import drawing, sampling
from tensorwell._sources import stats
from tensorwell._sources.source import TensorSource

_MAX_TABLE_ROWS = 50
_MAX_TEXT_LENGTH = 1000
_HISTOGRAM_ELEMENTS = 1 << 16
_HISTOGRAM_ROW = 1 << 12
_PICTURE_SIDE = 128
_LEFT = 'style="text-align:left;overflow-wrap:anywhere"'
_RIGHT = 'style="text-align:right;white-space:nowrap"'
_SIDE_BY_SIDE = 'style="display:flex;flex-wrap:wrap;gap:8px 24px;margin-top:8px"'


def describe_tensor(source: TensorSource) -> str:
    size = f"{math.prod(source.shape):,} elements, {_size(source.nbytes)}"
    # A server would give the same values, and might take long to answer.
    here = TensorSource(source.generator, 1, None, source.stored)
    try:
        figures = _histogram(here) + _picture(here) if source.nbytes else ""
    except (ValueError, OSError, MemoryError) as error:
        figures = f"<div>Its values cannot be shown: {_text(str(error))}</div>"
    return (
        f"<div><div {_LEFT}>{_recipe(source)}</div><div>{size}</div>"
        f"<div {_SIDE_BY_SIDE}>{figures}</div></div>"
    )


def describe_tensors(
    kind: str, tensors: Iterable[tuple[str, TensorSource]], count: int, nbytes: int
) -> str:
    rows = "".join(
        f"<tr><td {_LEFT}>{_text(name)}</td><td {_LEFT}>{_recipe(source)}</td>"
        f"<td {_RIGHT}>{_size(source.nbytes)}</td></tr>"
        for name, source in itertools.islice(tensors, _MAX_TABLE_ROWS)
    )
    note = f"; this sample is the first {_MAX_TABLE_ROWS}" if count > _MAX_TABLE_ROWS else ""
    return (
        f"<div><div>{kind} of {count:,} tensor{'s' * (count != 1)}, {_size(nbytes)}{note}</div>"
        f"<table><thead><tr><th {_LEFT}>Name</th><th {_LEFT}>Recipe</th><th {_RIGHT}>"
        f"Size</th></tr></thead><tbody>{rows}</tbody></table></div>"
    )


def _histogram(source: TensorSource) -> str:
    sample = sampling.find(source, sampling.spread(source, _HISTOGRAM_ELEMENTS), _HISTOGRAM_ROW)
    if sample is None:
        return "<div>No values are shown, since even a sample would be slow to read.</div>"
    found = stats.of_window(source, sample.reader)
    if sample.is_whole:
        lines = ["All the values"]
    else:
        place = "from its start" if sample.is_corner else "evenly spaced"
        lines = [f"A sample of {found.count:,} values, {place}"]
    counts, _ = found.histogram
    if counts:
        lines.append(f"min {_number(found.min)}, max {_number(found.max)}")
        lines.append(f"mean {_number(found.mean)}, std {_number(found.std)}")
    kinds = ("zero", found.zero_count), ("NaN", found.nan_count), ("infinite", found.inf_count)
    lines.append(", ".join(f"{count:,} {kind}" for kind, count in kinds))
    bars = drawing.histogram(counts, _number(found.min), _number(found.max)) if counts else ""
    return _figure(bars, lines)


def _picture(source: TensorSource) -> str:
    if not source.shape or source.dtype.kind == "S":
        return ""
    plane = source.shape[-2:]
    counts = [1] * (len(source.shape) - len(plane)) + [min(n, _PICTURE_SIDE) for n in plane]
    if (sample := sampling.find(source, counts, _PICTURE_SIDE)) is None:
        return ""
    values = sampling.as_floats(source, source.read(sample.slices))
    values = values.reshape(-1, values.shape[-1])
    texts = ["0"] * (len(source.shape) - len(plane))
    texts += map(_slice_text, sample.slices[-2:], plane)
    label = "The whole tensor" if sample.is_whole else f"A sample: [{', '.join(texts)}]"
    if source.dtype.kind == "c":
        label += ", in magnitude"
    return _figure(drawing.picture(values), [label, drawing.LEGEND])


def _figure(image: str, lines: list[str]) -> str:
    return f'<div>{image}<div style="font-size:smaller">{"<br>".join(lines)}</div></div>'


def _slice_text(part: slice, size: int) -> str:
    stop = "" if part.stop >= size else part.stop
    return f":{stop}" if part.step == 1 else f":{stop}:{part.step}"


def _recipe(source: TensorSource) -> str:
    return _text(source.generator.recipe(elide_above=8))


def _text(text: str) -> str:
    shown = text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}..."
    # Outside a code element, notebooks would typeset what lies between dollar signs.
    return f"<code>{html.escape(shown)}</code>"


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.5g}"


def _size(nbytes: int) -> str:
    return _core.format_byte_count(nbytes) if nbytes < 2**64 else f"{nbytes / 2**60:,.1f} EiB"
