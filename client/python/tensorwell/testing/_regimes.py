"""The distributions that stand in for one that a float input leaves out."""

from __future__ import annotations

from typing import NamedTuple

from tensorwell.testing._floats import Precision


class Regime(NamedTuple):
    description: str  # It follows "when x is".
    distribution: str


# Plainest first. No values are so large that a few products of them overflow float32.
REGIMES = (
    ORDINARY := Regime("ordinary", "normal"),
    Regime("full of ties and zeros", "normal | round(0.5)"),
    Regime("all negative", "uniform(-4,-0.125)"),
    Regime("somewhat large", "normal(0,{somewhat_large:g})"),
    Regime("large", "normal(0,{large:g})"),
    Regime("tiny", "normal(0,{tiny:g})"),
    Regime("far from zero", "normal({far:g},{spread:g})"),
    Regime("negative and far from zero", "normal(-{far:g},{spread:g})"),
    Regime("almost all zeros", "normal(0,0.25) | round"),
    Regime("very large", "normal(0,{very_large:g})"),
    Regime("very tiny", "normal(0,{very_tiny:g})"),
)


def distribution(regime: Regime, precision: Precision) -> str:
    # In float32, exp(200) overflows and exp(-200) is zero. The square of 256 overflows float16.
    far = min({64: 1e6, 32: 1e3}.get(precision.bits, 200), precision.largest / 2)
    return regime.distribution.format(
        somewhat_large=min(8, precision.largest / 8),
        large=min(100, precision.largest / 4),
        very_large=1e4 if precision.largest > 1e6 else min(256, precision.largest / 2),
        tiny=max(1e-3, precision.smallest_normal),
        very_tiny=max(1e-8, precision.smallest_normal / 4),
        far=far,
        spread=max(1, round(2 * far * precision.epsilon)),
    )
