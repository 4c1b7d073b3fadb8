"""Rotary frequencies from a configuration, for a source that names them but has no values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._weights.architecture import Config


def look_like_frequencies(values: NDArray[np.float64]) -> bool:
    """Tells real frequencies from the uninitialised memory that `to_empty` leaves."""
    if values.ndim != 1 or not (1e-3 < values[0] <= 1 and values[-1] >= 0):
        return False
    return bool((np.diff(values) <= 0).all() and (values.size == 1 or values[-1] < values[0]))


def frequencies(count: int, config: Config) -> NDArray[np.float64] | None:
    """The frequencies for a short sequence, or None if the scaling is unknown or invalid."""
    theta = config.number("rope_theta", "rotary_emb_base", "rotary_embedding_base") or 10000
    scaling: Any = next(iter(config.values("rope_parameters", "rope_scaling")), {})
    if not isinstance(scaling, Mapping) or any(isinstance(v, Mapping) for v in scaling.values()):
        return None  # Each kind of layer has its own.
    try:
        with np.errstate(all="raise", under="ignore"):
            plain = np.array([theta ** (-i / count) for i in range(count)])
            scaled = _scaled(plain, theta, scaling, config)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return None
    return scaled if scaled.shape == plain.shape and np.isfinite(scaled).all() else None


def _scaled(
    plain: NDArray[np.float64], theta: float, scaling: Mapping[str, Any], config: Config
) -> NDArray[np.float64]:
    kind = scaling.get("rope_type") or scaling.get("type") or "default"
    if kind in ("default", "dynamic", "mrope") and not scaling.get("alpha"):
        return plain
    if kind in ("longrope", "su"):
        return plain / np.array(scaling["short_factor"], np.float64).ravel()
    longest: Any = config.number("max_position_embeddings")
    trained = config.number("original_max_position_embeddings") or longest
    places = np.arange(plain.size)
    slowed: Any  # From 0 where a frequency stays, to 1 where the factor divides it.
    if kind == "linear":
        slowed = 1
    elif kind == "proportional":
        turning = places < int((config.number("partial_rotary_factor") or 1) * plain.size)
        return np.where(turning, plain / float(scaling.get("factor", 1)), 0)
    elif kind == "llama3":
        low, high = float(scaling["low_freq_factor"]), float(scaling["high_freq_factor"])
        turns = plain * trained / math.tau
        slowed = np.clip((high - turns) / max(high - low, 1e-9), 0, 1)
    elif kind == "yarn":
        # The places of the frequencies that turn so many times in the trained length.
        first, last = (
            plain.size * math.log(trained / math.tau / turns, theta)
            for turns in (scaling.get("beta_fast") or 32, scaling.get("beta_slow") or 1)
        )
        if scaling.get("truncate", True):
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, 2 * plain.size - 1)
        slowed = np.clip((places - first) / (last - first or 1e-3), 0, 1)
    else:
        raise KeyError(kind)
    factor = float(scaling.get("factor") or longest / trained)
    return np.asarray(plain * (1 - slowed + slowed / factor))
