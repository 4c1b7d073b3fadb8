"""Short recipes for values that a plan must give exactly."""

from __future__ import annotations

import re

import numpy as np

from tensorwell.models._weights.architecture import Values

CAUSAL = "constant(1) | tril"
_GREATEST_LISTED_INTEGER = 1 << 53
_LEAST_WORTH_SHORTENING = 16


def literal(values: Values) -> str:
    """A distribution that gives exactly these values, and lists as few of them as it can."""
    if values.dtype.kind in "iu" and values.ndim > 0 and values.shape[-1] > 1:
        start = int(values.flat[0])
        if (values - start == np.arange(values.shape[-1])).all():
            return f"iota({start})" if start else "iota"
    if values.dtype.kind in "iu" and np.abs(values.astype(float)).max() >= _GREATEST_LISTED_INTEGER:
        high, low = np.divmod(values, 1 << 32)
        return f"constant({_listed(high)}) | mul({1 << 32}) | add({_listed(low)})"
    if values.ndim >= 2 and min(values.shape[-2:]) > 1 and (text := _by_diagonals(values)):
        return text
    return f"constant({_listed(values)})"


def _by_diagonals(values: Values) -> str | None:
    """For matrices that are constant along each diagonal, as masks and decays are."""
    if not (values[..., 1:, 1:] == values[..., :-1, :-1]).all() or values.min() == values.max():
        return None
    rows, columns = values.shape[-2:]
    diagonals = np.concatenate([values[..., 0, :0:-1], values[..., 0]], axis=-1)
    below = np.arange(1 - columns, rows)  # How far below the main diagonal each one is.
    window = int(np.count_nonzero(diagonals.reshape(-1, below.size)[0]))
    if (diagonals == ((below >= 0) & (below < window))).all():
        return CAUSAL if window == rows else f"{CAUSAL} | triu({1 - window})"
    if min(rows, columns) < _LEAST_WORTH_SHORTENING:
        return None
    places = f"iota({columns - 1},axis=0) | add({{int32[{columns}] iota(0,-1)}})"
    return f"take({_text(diagonals)},{{int32[{rows},{columns}] {places}}},axis=-1)"


def _listed(values: Values) -> str:
    """Leaves out the axes along which the values repeat."""
    for axis in range(values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    return _text(values.reshape(()) if values.size == 1 else values)


def _text(values: Values) -> str:
    return re.sub(r"[.]0(?![0-9])| ", "", str(values.tolist()))
