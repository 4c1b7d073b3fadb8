"""A histogram and a picture, as HTML that needs no script and no other file."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WIDTH, _BAR_HEIGHT = 256, 112
_MIN_PICTURE_SIDE, _MAX_CELL_SIDE = 24, 24

# The palette has shades from the least value to the greatest, and then three colours of their own.
_SHADES = 64
_LIGHT, _DARK = (184, 212, 234), (72, 132, 186)
_SPECIALS = {"zero": (255, 255, 255), "NaN": (230, 0, 0), "infinite": (0, 0, 0)}
_PALETTE = np.vstack([np.linspace(_LIGHT, _DARK, _SHADES), *_SPECIALS.values()]).astype(np.uint8)

LEGEND = " ".join(
    f'<span style="display:inline-block;width:.8em;height:.8em;border:1px solid #888;'
    f'background:rgb{colour}"></span>&nbsp;{label}'
    for label, colour in {"low": _LIGHT, "high": _DARK, **_SPECIALS}.items()
)


def histogram(counts: Sequence[int], low: str, high: str) -> str:
    """A bin that has any value is at least a pixel high."""
    bars = "".join(
        f'<div title="{count:,}" style="flex:1;background:#4292c6;margin-right:1px;'
        f'height:{-(-count * _BAR_HEIGHT // max(counts))}px"></div>'
        for count in counts
    )
    return (
        f'<div style="display:flex;align-items:flex-end;width:{_WIDTH}px;height:{_BAR_HEIGHT}px;'
        f'border-bottom:1px solid #888">{bars}</div>'
        f'<div style="display:flex;justify-content:space-between;width:{_WIDTH}px;'
        f'font-size:smaller;margin-bottom:4px"><span>{low}</span><span>{high}</span></div>'
    )


def picture(values: NDArray[np.float64]) -> str:
    """One pixel for each value of a matrix, enlarged."""
    zoom = max(1, min(_WIDTH // max(values.shape), _MAX_CELL_SIDE))
    height, width = (max(side * zoom, _MIN_PICTURE_SIDE) for side in values.shape)
    data = base64.b64encode(_png(_colours(values))).decode()
    return (
        f'<img alt="The last two axes" src="data:image/png;base64,{data}" style="display:block;'
        f"width:{width}px;height:{height}px;image-rendering:pixelated;border:1px solid #888;"
        f'margin-bottom:4px">'
    )


def _colours(values: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Shades go by rank, so that a few huge values do not flatten the rest."""
    distinct = np.unique(values[np.isfinite(values) & (values != 0)])
    above = len(distinct) - 1 - np.searchsorted(distinct, values)
    shades = _SHADES - 1 - above * (_SHADES - 1) // max(len(distinct) - 1, 1)
    specials = [values == 0, np.isnan(values), np.isinf(values)]
    return np.select(specials, range(_SHADES, len(_PALETTE)), shades).astype(np.uint8)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    height, width = pixels.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),  # Bytes of a palette.
        b"PLTE" + _PALETTE.tobytes(),
        b"IDAT" + zlib.compress(np.pad(pixels, [(0, 0), (1, 0)]).tobytes()),  # No row is filtered.
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
