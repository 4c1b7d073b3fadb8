"""Permutations look uniform, even just past n = 256, where the Feistel network is narrowest."""

import functools
import math

import numpy as np
import pytest
from scipy import stats

from reference import fit

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")

SEEDS = fit.SAMPLES // 150
NARROW = [256, 257, 300, 512, 513]


@functools.cache
def permutations(n):
    """One to a row, from consecutive seeds."""
    return np.array([tw.Tensor(n, "int16", "permutation", seed=s)[...] for s in range(SEEDS)])


def cycle_counts(rows):
    least, step = np.broadcast_to(np.arange(rows.shape[1], dtype=rows.dtype), rows.shape), rows
    for _ in range(rows.shape[1].bit_length()):
        least = np.minimum(least, np.take_along_axis(least, step, axis=1))
        step = np.take_along_axis(step, step, axis=1)
    return (least == np.arange(rows.shape[1])).sum(axis=1)


@pytest.mark.parametrize("n", [0, 1, 2, 255, 256, 257, 1000, 2**16, 2**16 + 1])
def test_each_index_appears_once_and_the_inverse_undoes_it(n):
    forward, inverse = (
        tw.Tensor(n, "int32", f"permutation(inverse={flag})", seed=n)[...]
        for flag in ("false", "true")
    )
    assert np.array_equal(np.sort(forward), np.arange(n))
    assert np.array_equal(inverse[forward], np.arange(n))


def test_the_inverse_undoes_a_permutation_too_large_to_build():
    forward = tw.Tensor(10**18, "int64", "permutation")
    inverse = tw.Tensor(10**18, "int64", "permutation(inverse=true)")
    for i in range(0, 10**18, 10**16 + 1):
        assert inverse[forward[i]] == i


def test_every_order_of_four_is_equally_likely():
    _, counts = np.unique(permutations(4), axis=0, return_counts=True)
    assert len(counts) == math.factorial(4)
    assert stats.chisquare(counts).pvalue > fit.FALSE_ALARM


@pytest.mark.parametrize("n", NARROW)
def test_any_value_is_as_likely_at_any_position(n):
    rows = permutations(n)
    counts = np.bincount((rows + n * np.arange(n)).ravel(), minlength=n * n)
    # Both margins of the table are fixed, which scales Pearson's statistic by n / (n - 1).
    statistic = stats.chisquare(counts).statistic * (n - 1) / n
    assert stats.chi2.sf(statistic, (n - 1) ** 2) > fit.FALSE_ALARM


@pytest.mark.parametrize("n", NARROW)
def test_parity_cycles_and_fixed_points(n):
    rows = permutations(n)
    cycles = cycle_counts(rows)
    assert stats.binomtest(int(np.sum((n - cycles) % 2)), len(rows)).pvalue > fit.FALSE_ALARM
    assert fit.mean_p_value(cycles, np.sum(1 / np.arange(1, n + 1))) > fit.FALSE_ALARM
    assert fit.mean_p_value((rows == np.arange(n)).sum(axis=1), 1) > fit.FALSE_ALARM


@pytest.mark.parametrize("n", NARROW)
def test_pairs_do_not_remember_how_close_they_were(n):
    """Too few rounds would show here first: a pair that shared half its bits would still."""
    rows = permutations(n)
    half = (n - 1).bit_length() // 2
    distinct = np.nonzero(~np.eye(n, dtype=bool))
    for lag in (1, 2**half, 128):
        relations = {
            "ascending": lambda a, b: a < b,
            "as far apart": lambda a, b, lag=lag: b - a == lag,
            "same low half": lambda a, b: (a ^ b) % 2**half == 0,
            "same high half": lambda a, b: (a ^ b) >> half == 0,
        }
        for name, related in relations.items():
            shares = related(rows[:, : n - lag], rows[:, lag:]).mean(axis=1)
            p = fit.mean_p_value(shares, related(*distinct).mean())
            assert p > fit.FALSE_ALARM, (name, lag)
