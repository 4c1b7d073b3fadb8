"""Every distribution follows its exact law. fit.py has the method and the false-alarm rate."""

import zlib

import numpy as np
import pytest
from scipy import stats

from reference import fit
from reference.fit import SAMPLES
from reference.stream.counts import binomial_proposal, poisson_proposal

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")

IN_BOTH_PRECISIONS = """
    uniform(0,1) uniform(-7,0.1) uniform(-3e38,3e38) uniform(0,1e-42) uniform(1000,1000.01)

    normal(0,1) normal(-5,1e-3) normal(0,1e-41) normal(0,3e38)

    truncated_normal(0,1,-2,2) truncated_normal(3,0.5,-inf,inf) truncated_normal(0,1,0,inf)
    truncated_normal(0,1,0,2.5) truncated_normal(0,1,-2.49,0) truncated_normal(0,1,-0.3,1.7)
    truncated_normal(0,1,1e-3,inf) truncated_normal(0,1,0.5,0.6) truncated_normal(0,1,5.5,1e6)
    truncated_normal(0,1,-11,-10) truncated_normal(0,1,-inf,-40) truncated_normal(0,1,8,8.001)
    truncated_normal(-1e10,1,0,inf) truncated_normal(0,1,-1e-30,1e-30) truncated_normal(0,1e20,1,2)
    truncated_normal(-3e38,2e38,-3e38,3e38)

    exponential(1) exponential(1e-30) exponential(1e30) exponential(2,0.1) exponential(2,3)
    exponential(1e-12,5) exponential(1e-30,5)

    log_uniform(1e-5,0.1) log_uniform(1,1.001) log_uniform(1e-44,3e38)

    gamma(1e-3) gamma(1e-3,1e38) gamma(0.05) gamma(0.5,2) gamma(0.999) gamma(1) gamma(1.001)
    gamma(2.5,1e-40) gamma(10) gamma(30) gamma(300) gamma(1e4) gamma(1e6) gamma(1e8) gamma(1e10)

    beta(1,1) beta(0.5,0.5) beta(2,5) beta(0.01,0.01) beta(1e-3,3e-3) beta(1e-30,3e-30)
    beta(1e-3,5) beta(5,0.1) beta(0.3,1e8) beta(1e4,0.7) beta(2,1e30) beta(1e6,3e6) beta(1e8,1e8)

    lognormal(0,1) lognormal(3,0.01) lognormal(-2,8) lognormal(0,100) lognormal(-100,2)

    poisson(4) poisson(1e9) binomial(30,0.2) binomial(1e9,0.4) zipf(1.1,50000)
""".split()  # noqa: SIM905

IN_FLOAT64 = """
    uniform(-1e308,1e308) uniform(0,1e-320) normal(1e10,1e-3) exponential(1e300)
    log_uniform(1e-200,1) log_uniform(5e-324,1e308) log_uniform(1,1.000000000001)
    truncated_normal(0,1,1e5,inf) truncated_normal(0,1,30,30.000000001)
    truncated_normal(-1e308,1e308,1e308,1.7e308) truncated_normal(0,1e308,-1e308,1e308)
    truncated_normal(-1.7e308,1e308,-1.7e308,1.7e308)
    gamma(1e-5) gamma(1e-3,1e300) gamma(1e15) gamma(1e24) beta(1e-300,2e-300) beta(1e10,1e10)
    lognormal(0,1e-12) lognormal(700,5) lognormal(-735,4) lognormal(0,500)
""".split()  # noqa: SIM905

IN_INT64 = """
    uniform(0,2) uniform(-3,4) uniform(0,16711931) uniform(0,16777217) uniform(0,3e9)
    uniform(-9223372036854775808,3074457345618258603)

    bernoulli(0.5) bernoulli(1e-3) bernoulli(0.99) exponential(0.5) exponential(0.01,40)
    exponential(1e-12) exponential(1e-30,6)

    poisson(1e-3) poisson(0.5) poisson(3) poisson(9.999) poisson(10) poisson(10.5) poisson(12)
    poisson(14.05) poisson(17) poisson(30) poisson(100) poisson(1234.5) poisson(1e5) poisson(1e8)
    poisson(1e12) poisson(1e15)

    binomial(1,0.5) binomial(5,0.9) binomial(19,0.5) binomial(20,0.5) binomial(21,0.52)
    binomial(100,0.0999) binomial(100,0.1) binomial(100,0.9) binomial(47,0.3) binomial(1000,0.0141)
    binomial(1e6,0.5) binomial(1e9,1e-12) binomial(1e12,0.999) binomial(1e15,9.9e-15)
    binomial(1e15,1.01e-14) binomial(1e15,0.5) binomial(1e15,0.01) binomial(1e15,0.99999999999997)

    zipf(0,7) zipf(0,1e12) zipf(0.5,2) zipf(0.5,1000) zipf(0.7,1e12) zipf(1,10) zipf(1,1e12)
    zipf(0.9999999999999999,1e9) zipf(1.0000000000000002,1e9) zipf(1.2,1e12) zipf(2,100)
    zipf(5,1e12) zipf(12,3)

    categorical([1,1,1]) categorical([0,5,0,0,1,0.01,0]) categorical([1e308,1.7e308,1e305])
    categorical([5e-324,1e-323])
""".split()  # noqa: SIM905

CASES = [
    *((dtype, law) for law in IN_BOTH_PRECISIONS for dtype in ("float32", "float64")),
    *(("float64", law) for law in IN_FLOAT64),
    *(("int64", law) for law in IN_INT64),
]

# One of each way in which a sampler spends its words.
SAMPLERS = [
    ("float32", "uniform(0,1)"),
    ("float32", "normal(0,1)"),
    ("float64", "normal(0,1)"),
    ("float32", "truncated_normal(0,1,0,2.5)"),
    ("float32", "truncated_normal(0,1,1,3)"),
    ("float32", "exponential(1)"),
    ("float32", "log_uniform(1,9)"),
    ("float32", "gamma(0.5)"),
    ("float64", "beta(0.5,2)"),
    ("int32", "uniform(0,1000)"),
    ("int32", "bernoulli(0.3)"),
    ("int32", "poisson(3)"),
    ("int32", "poisson(20)"),
    ("int32", "categorical([3,1,4,1,5])"),
    ("float32", "lognormal(0,1)"),
    ("int32", "binomial(12,0.4)"),
    ("int32", "binomial(90,0.4)"),
    ("int32", "zipf(0.8,1000)"),
]


def draw(dtype, distribution, shape=SAMPLES, **source):
    """A sample, under a seed of its own so that no two cases share their luck."""
    source.setdefault("seed", zlib.crc32(f"{dtype} {distribution}".encode()))
    return tw.Tensor(shape, dtype, distribution, **source)[...]


def p_value(sample, distribution):
    ulps = 1
    if distribution.startswith("beta") and sample.dtype == np.float64:
        # Its sum and quotient round one after the other, which shows just below 1. Its numerator
        # underflows before the quotient would, which shows in the last few subnormals.
        ulps, sample = 2, np.maximum(sample, 1e-318)
    return fit.p_value(sample, fit.exact_cdf(f"{sample.dtype}[] {distribution}"), ulps=ulps)


@pytest.mark.parametrize(("dtype", "distribution"), CASES)
def test_follows_its_law(dtype, distribution):
    assert p_value(draw(dtype, distribution), distribution) > fit.FALSE_ALARM


@pytest.mark.parametrize("engine", ["ars7", "threefry2x32"])
@pytest.mark.parametrize(("dtype", "distribution"), SAMPLERS)
def test_follows_its_law_with_another_engine(dtype, distribution, engine):
    sample = draw(dtype, distribution, engine=engine)
    assert p_value(sample, distribution) > fit.FALSE_ALARM


@pytest.mark.parametrize(
    ("dtype", "drawn", "claimed"),
    [
        ("float32", "normal(0,1.02)", "normal(0,1)"),
        ("float32", "truncated_normal(0,1,-3.7,3.7)", "normal(0,1)"),
        ("float32", "normal(1e8,9800)", "gamma(1e8)"),
        ("float64", "beta(0.01,0.0105)", "beta(0.01,0.01)"),
        ("int64", "poisson(10.05)", "poisson(10)"),
        ("int64", "poisson(999999999200000)", "poisson(1e15)"),
        ("float32", "lognormal(0,1.02)", "lognormal(0,1)"),
        ("int64", "binomial(1e15,0.5000000004)", "binomial(1e15,0.5)"),
        ("int64", "poisson(10)", "binomial(100,0.1)"),
        ("int64", "zipf(1.003,1e12)", "zipf(1,1e12)"),
    ],
)
def test_the_fit_notices_a_slightly_wrong_law(dtype, drawn, claimed):
    assert p_value(draw(dtype, drawn), claimed) < fit.FALSE_ALARM


@pytest.mark.parametrize(
    ("dtype", "name", "columns"),
    [
        ("float32", "normal", [(0, 1), (100, 0.01), (-3, 1e6)]),
        ("float32", "gamma", [(0.01, 1), (1, 5), (1e8, 0.5)]),
        ("float64", "gamma", [(0.5, 1e-9), (3, 1), (1e12, 2)]),
        ("float32", "beta", [(0.01, 0.01), (2, 0.5), (1e4, 30)]),
        ("int64", "poisson", [(0.1,), (9.9,), (10,), (3,), (1e12,)]),
        ("int8", "bernoulli", [(0.01,), (0.5,), (0.9,)]),
        ("float32", "uniform", [(0, 1), (-3e38, 3e38), (5, 5.5)]),
        ("int64", "uniform", [(0, 2), (-7, 2**24), (0, 3 * 10**15)]),
        ("float32", "lognormal", [(0, 1), (5, 0.1)]),
    ],
)
def test_each_column_follows_its_own_parameters(dtype, name, columns):
    distribution = tw.Distribution(name, *np.transpose(columns))
    table = draw(dtype, distribution, (SAMPLES // 2, len(columns)))
    for sample, parameters in zip(table.T, columns, strict=True):
        assert p_value(sample, f"{name}{parameters}") > fit.FALSE_ALARM, parameters


def test_categorical_with_many_weights():
    weights = np.random.default_rng(0).uniform(0.2, 3, 5000) * (np.arange(5000) % 3 != 0)
    sample = draw("int32", tw.Distribution("categorical", weights))
    counts = np.bincount(sample, minlength=len(weights))
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] * (SAMPLES / weights.sum())
    assert stats.chisquare(counts[weights > 0], expected).pvalue > fit.FALSE_ALARM


@pytest.mark.parametrize(("dtype", "distribution"), SAMPLERS)
def test_neighbours_are_independent(dtype, distribution):
    # Within a Box-Muller pair, between pairs, and at the same place in the next block.
    rows = draw(dtype, distribution, (SAMPLES // 4, 8))
    for first, second in [(0, 1), (1, 2), (0, 2), (3, 4), (0, 4)]:
        assert fit.independence_p_value(rows[:, first], rows[:, second]) > fit.FALSE_ALARM


@pytest.mark.parametrize("distribution", ["normal", "gamma(0.5)"])
def test_tensors_from_neighbouring_sources_are_independent(distribution):
    def sample(**source):
        return draw("float64", distribution, SAMPLES // 4, **{"seed": 0, **source})

    following = tw.Tensor(SAMPLES // 4, "float64", distribution).next_counter._asdict()
    for first, second in [
        ({}, {"seed": 1}),
        ({}, {"seed": 2**32}),
        ({}, {"stream": 1}),
        ({"seed": 1}, {"stream": 1}),
        ({"name": "layer0"}, {"name": "layer1"}),
        ({}, following),
        ({}, {"engine": "ars7"}),
        ({"engine": "ars7"}, {"engine": "ars7", "seed": 1}),
        ({"engine": "ars7"}, {"engine": "ars7", "stream": 1}),
        ({"engine": "ars7", "seed": 1}, {"engine": "ars7", "offset": 1}),
        ({}, {"engine": "threefry2x32"}),
        ({"engine": "threefry2x32"}, {"engine": "threefry2x32", "seed": 1}),
    ]:
        p = fit.independence_p_value(sample(**first), sample(**second))
        assert p > fit.FALSE_ALARM, (first, second)


def test_the_poisson_hat_covers_the_law():
    """Where it did not, a count would be too rare by less than any sample could show."""
    u = np.linspace(-0.5, 0.5, 4001)[1:-1]
    for rate in np.r_[np.arange(10, 40, 0.07), np.geomspace(40, 1e15, 100)]:
        with np.errstate(all="ignore"):
            k, left, right = poisson_proposal(rate, u, v=1.0)
        assert np.all((left >= right)[k >= 0]), rate


def test_the_binomial_hat_covers_the_law():
    u = np.linspace(-0.5, 0.5, 2001)[1:-1]
    for p in (0.5, 0.47, 0.4, 0.3, 0.2, 0.1, 0.03, 1e-3, 1e-9):
        for mean in np.r_[np.arange(10, 40, 0.23), np.geomspace(40, 1e15 * p, 30)]:
            n = np.ceil(mean / p)
            with np.errstate(all="ignore"):
                k, left, right = binomial_proposal(n, p, u, v=1.0)
            assert np.all((left >= right)[(k >= 0) & (k <= n)]), (n, p)
