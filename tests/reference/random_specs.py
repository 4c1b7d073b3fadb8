"""Random recipes and windows, with parameters from the ordinary to the ends of float64."""

import math

import numpy as np

from reference.stream.dtypes import COMPLEX, FLOATS, INTEGERS

# The working types come up most, as narrowing hides most of a result's bits.
_REALS = FLOATS + ("float32", "float64") * 3
_INEXACT = _REALS + COMPLEX


def _magnitude(rng):
    decades = rng.choice([1, 1, 1, 3, 10, 46, 308])
    return 10 ** rng.uniform(-decades, decades)


def _real(rng):
    return rng.choice([-1, 1]) * _magnitude(rng)


def _parameter(rng, shape, value):
    """A number, or now and then a tensor that broadcasts to `shape`."""
    if not shape or rng.random() < 0.6:
        return value(rng)
    sizes = [size if size < 20 and rng.random() < 0.7 else 1 for size in shape]
    sizes = sizes[rng.randrange(len(sizes)) :]
    return np.reshape([value(rng) for _ in range(math.prod(sizes))], sizes).tolist()


def _integer_range(rng, dtype):
    limits = np.iinfo(dtype)
    width = rng.randint(1, 2 ** rng.randint(1, limits.bits))
    low = rng.randint(limits.min, limits.max + 1 - width)
    return low, low + width


def _truncation(rng):
    if rng.random() < 0.3:
        return _real(rng), _magnitude(rng), *sorted([_real(rng), _real(rng)])
    mean, stddev = rng.uniform(-3, 3), 10 ** rng.uniform(-2, 2)
    low, high = sorted(mean + stddev * rng.gauss(0, 3) for _ in range(2))
    return mean, stddev, rng.choice([low, low, -math.inf]), rng.choice([high, high, math.inf])


def _distribution(rng, shape):
    """A dtype, a distribution's name, and its arguments."""

    def parameters(*values):
        return [_parameter(rng, shape, value) for value in values]

    def rate(rng):
        return 10 ** rng.uniform(*rng.choice([(-1, 2), (-5, 15)]))

    inexact, integer = rng.choice(_INEXACT), rng.choice(INTEGERS)
    real_or_integer = rng.choice(_REALS + INTEGERS)
    weights = [rng.choice([0, 1, _magnitude(rng)]) for _ in range(rng.randrange(100))]
    choices = [
        (integer, "bits", []),
        (integer, "uniform", _integer_range(rng, integer)),
        (inexact, "uniform", sorted([_real(rng), _real(rng)])),
        (real_or_integer, "bernoulli", parameters(lambda rng: rng.random())),
        (inexact, "normal", parameters(_real, _magnitude)),
        (inexact, "constant", [_real(rng)]),
        (inexact, "truncated_normal", _truncation(rng)),
        (inexact, "truncated_normal", _truncation(rng)),
        (inexact, "exponential", [_magnitude(rng), rng.choice([math.inf, _magnitude(rng)])]),
        (integer, "exponential", [_magnitude(rng), rng.choice([math.inf, 1 + _magnitude(rng)])]),
        (inexact, "log_uniform", sorted([_magnitude(rng), _magnitude(rng)])),
        (inexact, "gamma", parameters(_magnitude, _magnitude)),
        (inexact, "beta", parameters(_magnitude, _magnitude)),
        (real_or_integer, "poisson", parameters(rate)),
        (integer, "categorical", [[*weights, _magnitude(rng)]]),
        ("int64", "permutation", [rng.choice(["false", "true"])]),
    ]
    return rng.choice(choices)


def _slice(rng, size, most):
    step = rng.choice([1, 1, 1, -1, 2, -3, rng.randint(1, size)])
    start = rng.randrange(size)
    stop = start + step * rng.randint(1, most)
    return slice(start, stop if stop >= 0 else None, step)


def recipe_and_window(rng):
    """`rng` is a random.Random. The window holds at most some thousands of elements."""
    shape = [rng.randint(1, 9) for _ in range(rng.randint(0, 3))]
    if shape:
        shape[rng.randrange(len(shape))] = rng.randint(1, 2 ** rng.choice([4, 10, 34, 54]))
    window = tuple(
        slice(None) if size < 20 and rng.random() < 0.5 else _slice(rng, size, 200)
        for size in shape
    )
    dtype, name, arguments = _distribution(rng, shape)

    def number():
        return rng.choice([0, rng.getrandbits(8), rng.getrandbits(64), 2**64 - rng.randint(1, 50)])

    source = rng.choice([f"stream={number()}", f"name=t{number()}", "engine=threefry2x32"])
    call = f"{name}({','.join(map(str, arguments))})"
    return f"{dtype}{shape} {call} seed={number()} offset={number()} {source}", window
