"""A test of fit that is exact at any sample size, and allows for the dtype's rounding.

Cuts divide the line into bins, finer towards both tails. The count of every bin, of runs of 2, 4,
8, ... bins, and of everything below each cut, is binomial, and is given its exact two-sided
p-value. The least of them, times their number, is a valid p-value for the whole (Bonferroni).
"""

import os

import numpy as np
from scipy import stats

from reference import laws
from reference.stream import parse_recipe

# Raise it for a deeper look than the suite has time for.
SAMPLES = int(os.environ.get("TENSORWELL_FIT_SAMPLES", 400_000))

# The chance that one statistical check fails on a perfect generator. There are under 2,000 checks,
# so another choice of seeds would fail the suite less than once in 500. The seeds are fixed.
FALSE_ALARM = 1e-6

# A twentieth of a sample only chooses the cuts, which must not depend on the values they count.
_PILOT_SHARE = 20


def exact_cdf(recipe):
    """The distribution function for a recipe with positional, scalar parameters."""
    spec = parse_recipe(recipe)
    name, arguments = spec.distribution, spec.arguments
    if name == "uniform" and not spec.dtype.is_float:
        name = "uniform_integer"
    elif spec.dtype.is_float and name not in ("poisson", "bernoulli", "binomial", "zipf"):
        arguments = spec.dtype.round_unless_zero(arguments).tolist()
    return lambda x: getattr(laws, name)(x, *arguments)


def _cuts(pilot, bins):
    size = len(pilot)
    from_end = 2 ** np.arange((size // bins).bit_length()) - 1
    ranks = np.concatenate([from_end, np.arange(1, bins) * size // bins, size - 1 - from_end])
    return np.unique(np.sort(pilot)[ranks])


def _chance_up_to(cuts, cdf, ulps):
    """The least and greatest that P(value <= cut) can be, if values are within `ulps` of exact."""
    if cuts.dtype.kind != "f":
        return cdf(cuts), cdf(cuts)
    below, above = cuts, np.nextafter(cuts, np.inf)
    for _ in range(ulps - 1):
        below, above = np.nextafter(below, -np.inf), np.nextafter(above, np.inf)
    return cdf(below.astype(np.float64)), cdf(above.astype(np.float64))


def p_value(sample, cdf, *, ulps=1, bins=64):
    pilot, sample = np.split(sample, [len(sample) // _PILOT_SHARE])
    cuts = _cuts(pilot, bins)
    with np.errstate(all="ignore"):
        least, most = (np.r_[0, chance, 1] for chance in _chance_up_to(cuts, cdf, ulps))
    counts = np.r_[0, np.searchsorted(np.sort(sample), cuts, side="right"), len(sample)]

    last = len(counts) - 1
    spans = {(0, end) for end in range(1, last)}
    for width in 2 ** np.arange(last.bit_length()):
        spans |= {(start, min(start + width, last)) for start in range(0, last, width)}
    start, end = np.array(sorted(spans)).T

    count = counts[end] - counts[start]
    too_few = stats.binom.cdf(count, len(sample), np.clip(least[end] - most[start], 0, 1))
    too_many = stats.binom.sf(count - 1, len(sample), np.clip(most[end] - least[start], 0, 1))
    return 2 * len(spans) * np.minimum(too_few, too_many).min()


def independence_p_value(first, second, bins=12):
    """Pearson's test on the table of two samples' quantile bins."""

    def binned(sample):
        edges = np.unique(np.quantile(sample[:2000], np.arange(1, bins) / bins, method="lower"))
        return np.searchsorted(edges, sample)

    table = np.bincount(binned(first) * bins + binned(second), minlength=bins**2).reshape(bins, -1)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    assert min(table.shape) > 1
    return stats.chi2_contingency(table, correction=False).pvalue


def mean_p_value(observations, expected):
    """The z test that many independent observations have this mean."""
    return 2 * stats.norm.sf(abs(np.mean(observations) - expected) / stats.sem(observations))
