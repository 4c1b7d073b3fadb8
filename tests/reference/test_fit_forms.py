"""The laws of what has no single distribution function: rows, lists, rounded normals and steps."""

import math
import zlib

import numpy as np
import pytest
from scipy import special, stats

from reference import fit, laws
from reference.fit import FALSE_ALARM, SAMPLES

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")

ROWS = SAMPLES // 4


def draw(recipe):
    """A sample, under a seed of its own so that no two cases share their luck."""
    return tw.Tensor.from_recipe(recipe, seed=zlib.crc32(recipe.encode()))[...]


def assert_shares(indices, weights):
    """Index i comes up in proportion to weights[i], and never if that is 0."""
    weights = np.asarray(weights, np.float64)
    counts = np.bincount(np.ravel(indices), minlength=len(weights))
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] * (counts.sum() / weights.sum())
    assert stats.chisquare(counts[weights > 0], expected).pvalue > FALSE_ALARM


def assert_equally_likely(rows, kinds):
    found, indices = np.unique(rows, axis=0, return_inverse=True)
    assert len(found) == kinds
    assert_shares(indices, np.ones(kinds))


def assert_independent(first, second):
    assert fit.independence_p_value(first, second) > FALSE_ALARM


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "alpha",
    [
        [1, 1],
        [0.5, 2, 7],
        [0.01] * 3,
        [1e-3, 5, 0.3],
        [1e-30, 3e-30],
        [1e6, 2e6, 3e6],
        [2, 1e30],
        [0.3] * 9,
    ],
    ids=str,
)
def test_each_part_of_a_dirichlet_is_a_beta(alpha, dtype):
    rows = draw(f"{dtype}[{ROWS},{len(alpha)}] dirichlet({alpha})")
    assert np.abs(rows.sum(axis=1, dtype=np.float64) - 1).max() <= 4 * np.finfo(dtype).eps
    alpha = np.array(alpha, dtype).tolist()
    for part in range(min(len(alpha), 3)):
        a, b = alpha[part], math.fsum(alpha[:part] + alpha[part + 1 :])
        # As for beta: a sum and a quotient round in turn, and a numerator underflows early.
        sample = np.maximum(rows[:, part], 1e-318) if dtype == "float64" else rows[:, part]
        ulps = 3 if dtype == "float64" else 1
        assert fit.p_value(sample, lambda x, a=a, b=b: laws.beta(x, a, b), ulps=ulps) > FALSE_ALARM


def test_dirichlet_at_the_ends_of_its_range():
    corners = draw(f"float64[{ROWS},3] dirichlet([1e-250,2e-250,5e-250])")
    assert np.array_equal(np.sort(corners), np.broadcast_to([0, 0, 1], corners.shape))
    assert_shares(corners.argmax(axis=1), [1, 2, 5])
    assert draw("float64[99,2] dirichlet([1e250,2.5e249])") == pytest.approx(
        np.broadcast_to([0.8, 0.2], (99, 2)), rel=1e-15
    )


def test_dirichlet_has_its_joint_law():
    x, y, _ = draw(f"float64[{ROWS},3] dirichlet([0.5,2,3])").T
    assert fit.p_value(y / (1 - x), stats.beta(2, 3).cdf) > FALSE_ALARM
    assert_independent(x, y / (1 - x))
    assert_independent(x[0::2], x[1::2])


def test_each_column_follows_its_own_weights_or_logits():
    weights = [[1, 0, 3, 2], [0, 0, 1e-300, 2e-300], [5, 5, 5, 0.1]]
    table = draw(f"int32[{ROWS},3] categorical({weights})")
    for column, own in zip(table.T, weights, strict=True):
        assert_shares(column, np.divide(own, max(own)))
    assert_independent(table[:, 0], table[:, 2])

    logits = [[0, -math.inf, 1, -2], [1000, 1001, 999.5, 0], [-1e6, -1e6 - 3, -1e6, -math.inf]]
    table = draw(f"int32[{ROWS},3] categorical(logits={logits})")
    for column, own in zip(table.T, logits, strict=True):
        assert_shares(column, special.softmax(own))


@pytest.mark.parametrize("weights", [None, [3, 0, 0.5, 1]], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_choice(dtype, weights):
    values = [-7, 0, 3, 100]
    sample = draw(f"{dtype}[{ROWS}] choice({values}{f',{weights}' if weights else ''})")
    assert np.isin(sample.astype(np.float64), values).all()
    assert_shares(np.searchsorted(values, sample.astype(np.float64)), weights or [1] * 4)


def test_every_order_of_a_line_is_equally_likely():
    assert_equally_likely(draw(f"int8[{ROWS},4] permutation(axis=-1)"), 24)
    assert_equally_likely(draw(f"int8[4,{ROWS}] permutation(axis=0)").T, 24)
    assert_equally_likely(draw(f"int8[{ROWS},2,3] permutation(axis=2)").reshape(-1, 6), 36)


@pytest.mark.parametrize("n", [256, 257, 600])
def test_long_lines_are_uniform_and_independent(n):
    rows, inverse = (
        tw.Tensor((ROWS // 10, n), "int16", f"permutation(inverse={flag},axis=1)", seed=n)[...]
        for flag in ("false", "true")
    )
    assert (np.take_along_axis(inverse, rows, axis=1) == np.arange(n)).all()
    for place in (0, 1, n - 1):
        assert_shares(rows[:, place], np.ones(n))
        assert_independent(rows[0::2, place], rows[1::2, place])
    assert fit.mean_p_value((rows[0::2] == rows[1::2]).sum(axis=1), 1) > FALSE_ALARM


@pytest.mark.parametrize(
    ("dtype", "distribution", "law"),
    [
        ("int8", "normal(0.3,0.6)", stats.norm(0.3, 0.6)),
        ("int8", "normal(0,90)", stats.norm(0, 90)),
        ("uint4", "normal(3,6)", stats.norm(3, 6)),
        ("int64", "normal(1e12,3)", stats.norm(1e12, 3)),
        ("int16", "truncated_normal(0,4,-2,8)", stats.truncnorm(-0.5, 2, 0, 4)),
        ("int32", "truncated_normal(0,10,100,inf)", stats.truncnorm(10, np.inf, 0, 10)),
        ("uint8", "lognormal(4,1)", stats.lognorm(1, scale=math.exp(4))),
        ("int64", "lognormal(1,5)", stats.lognorm(5, scale=math.e)),
    ],
)
def test_integers_are_the_nearest_to_the_real_law(dtype, distribution, law):
    greatest = 15 if dtype == "uint4" else np.iinfo(dtype).max
    sample = draw(f"{dtype}[{SAMPLES}] {distribution}").astype(np.int64)
    assert fit.p_value(sample, lambda k: np.where(k < greatest, law.cdf(k + 0.5), 1)) > FALSE_ALARM


def test_sprinkle_gives_each_kind_its_share():
    shares = "nan=0.01,inf=0.02,neg_inf=0.03,zero=0.1,neg_zero=0.2,subnormal=0.3,max=0.05,min=0.001"
    x = draw(f"float16[{SAMPLES}] uniform(1,2) | sprinkle({shares})")
    subnormal = (x != 0) & (np.abs(x) < 2.0**-14)
    zeros = [(x == 0) & (np.signbit(x) == sign) for sign in (False, True)]
    kinds = [np.isnan(x), x == np.inf, x == -np.inf, *zeros, subnormal, x == 65504, x == -65504]
    kinds.append((x >= 1) & (x < 2))
    assert (np.sum(kinds, axis=0) == 1).all()
    assert_shares(np.argmax(kinds, axis=0), [0.01, 0.02, 0.03, 0.1, 0.2, 0.3, 0.05, 0.001, 0.289])
    assert_equally_likely(x[subnormal], 2 * 1023)


def test_signed_is_a_fair_coin_apart_from_the_value():
    x = draw(f"float32[{SAMPLES}] uniform(1,2) | signed")
    assert_shares(x < 0, [1, 1])
    assert_independent(np.sign(x), np.abs(x))
    assert_independent(np.sign(x[0::2]), np.sign(x[1::2]))


def test_steps_draw_apart_from_each_other():
    ones = f"int8[{SAMPLES}] constant(1)"
    assert_shares(draw(f"{ones} | signed | signed") < 0, [1, 1])
    assert_shares(draw(f"{ones} | sprinkle(zero=0.5) | sprinkle(zero=0.5)"), [3, 1])
    assert_shares(draw(f"{ones} | sprinkle(zero=0.5) | signed") + 1, [1, 2, 1])
    assert_shares(draw(f"{ones} | sparse(1,2) | sparse(1,2)")[0::2], [3, 1])
    assert_shares(draw(f"int8[{SAMPLES}] bernoulli | sprinkle(zero=0.5)"), [3, 1])


@pytest.mark.parametrize(("keep", "of"), [(1, 2), (2, 4), (3, 8), (2, 16), (2, 17), (19, 20)])
def test_every_sparse_pattern_is_equally_likely(keep, of):
    blocks = draw(f"uint8[{ROWS // 4},{2 * of}] constant(1) | sparse({keep},{of})").reshape(-1, of)
    assert (blocks.sum(axis=1) == keep).all()
    patterns = blocks @ 2 ** np.arange(of)
    assert_equally_likely(patterns, math.comb(of, keep))
    for lag in (1, 2):
        pairs = patterns.reshape(-1, 4)
        assert_independent(pairs[:, 0], pairs[:, lag])


def test_long_and_short_sparse_blocks():
    rows = draw(f"uint8[{ROWS // 20},303] constant(1) | sparse(100,300)")
    assert (rows[:, :300].sum(axis=1) == 100).all()
    for column in (0, 150, 299):
        assert_shares(rows[:, column], [2, 1])
    assert_shares(rows[:, 300:].sum(axis=1, dtype=int), stats.hypergeom(300, 100, 3).pmf(range(4)))


def test_pad_lengths_are_uniform_and_independent_between_names():
    first, second = (
        tw.Tensor.from_recipe(f"uint8[{ROWS},9] constant(1) | pad({name},2)")[...].sum(1, dtype=int)
        for name in "ab"
    )
    assert_shares(first, [0] * 2 + [1] * 8)
    assert_independent(first, second)
    assert_independent(first[0::2], first[1::2])
    assert_independent(first, tw.Tensor(ROWS, "int32", "uniform(2,10)", name="a")[...])
