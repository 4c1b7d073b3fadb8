"""Random recipes and windows, with parameters from the ordinary to the ends of float64."""

import math

import numpy as np

from reference.stream.dtypes import COMPLEX, FLOATS, INTEGERS, NUMERIC, PACKED, DType
from reference.stream.quantisation import QUANTISING, SCHEMES
from reference.stream.steps import SPRINKLED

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


def random_slice(rng, size, most):
    step = rng.choice([1, 1, 1, -1, 2, -3, rng.randint(1, size)])
    start = rng.randrange(size)
    stop = start + step * rng.randint(1, most)
    return slice(start, stop if stop >= 0 else None, step)


def call(name, *arguments, **keywords):
    named = (f"{key}={value}" for key, value in keywords.items())
    return f"{name}({','.join([*map(str, arguments), *named])})"


def fields(rng):
    def number():
        return rng.choice([0, rng.getrandbits(8), rng.getrandbits(64), 2**64 - rng.randint(1, 50)])

    engine = rng.choice(["", "", " engine=ars7"])
    streams = [f"stream={number()}{engine}", f"name=t{number()}{engine}"]
    source = rng.choice([*streams, "engine=threefry2x32"])
    return f"seed={number()} offset={number()} {source}"


def recipe_and_window(rng):
    """`rng` is a random.Random. The window holds at most some thousands of elements."""
    shape = [rng.randint(1, 9) for _ in range(rng.randint(0, 3))]
    if shape:
        shape[rng.randrange(len(shape))] = rng.randint(1, 2 ** rng.choice([4, 10, 34, 54]))
    window = tuple(
        slice(None) if size < 20 and rng.random() < 0.5 else random_slice(rng, size, 200)
        for size in shape
    )
    dtype, name, arguments = _distribution(rng, shape)
    return f"{dtype}{shape} {call(name, *arguments)} {fields(rng)}", window


def _any_distribution(rng, dtype, shape):
    """One that usually suits the dtype, which is not packed. It may be the default."""

    def parameter(value):
        return _parameter(rng, shape, value)

    def literal(rng):
        return any_literal(rng, dtype)

    calls = ["", call("constant", parameter(literal))]
    calls.append(call("choice", [literal(rng) for _ in range(rng.randint(1, 9))]))
    if dtype.name == "bool":
        return rng.choice(calls)
    axis = rng.randrange(-len(shape), len(shape))
    calls += [
        "bits",
        call("uniform", parameter(lambda rng: rng.randint(1, 2)), rng.randint(4, 6)),
        call("normal", parameter(_real), parameter(_magnitude)),
        call("truncated_normal", rng.uniform(1, 5), rng.uniform(1, 30)),
        call("lognormal", parameter(lambda rng: rng.gauss(0, 3)), _magnitude(rng)),
    ]
    if dtype.name not in COMPLEX:
        most = int(min(dtype.greatest, 10 ** rng.uniform(1, 12)))
        calls += [
            call("binomial", rng.randint(0, most), rng.random() ** rng.choice([1, 9])),
            call("zipf", rng.choice([1, rng.uniform(0, 3)]), most),
            call("iota", rng.randint(0, 3), _real(rng) if dtype.is_float else 1, axis),
        ]
        if dtype.is_float and shape[-1] < 50:
            calls.append(call("dirichlet", parameter(_magnitude)))
    if dtype.is_integer:
        logits = parameter(lambda rng: 0)
        logits = np.reshape(
            [rng.gauss(0, 2) for _ in range(5 * np.size(logits))], (*np.shape(logits), 5)
        )
        calls += [
            call("categorical", logits=logits.tolist()),
            call("permutation", inverse=rng.choice(["false", "true"]), axis=axis),
            call("lengths", "batch", rng.randint(1, min(dtype.greatest, 2**40))),
        ]
    return rng.choice(calls)


def any_literal(rng, dtype):
    if not dtype.is_float:
        return rng.randint(max(dtype.least, -(2**52)), min(dtype.greatest, 2**52))
    return rng.choice([math.nan, -math.inf, -0.0]) if rng.random() < 0.1 else rng.gauss(0, 3)


def _steps(rng, dtype, shape):
    """Up to four that usually suit the dtype and shape, each after its bar."""
    kinds = SPRINKLED if dtype.is_float and dtype.format.has_infinities else ("zero", "max", "min")
    steps = []
    for _ in range(rng.randint(0, 4)):
        of = min(shape[-1], rng.choice([2, 4, rng.randint(1, 20), rng.randint(1, 600)]))
        diagonal = rng.choice([0, rng.randint(-5, 5), rng.randint(-max(shape), max(shape))])
        calls = [
            call("sprinkle", **{kind: rng.random() / 3 for kind in rng.sample(kinds, 2)}),
            call("round", _magnitude(rng) if dtype.is_float else rng.randint(1, 7)),
            call("sparse", rng.randint(0, of), of),
            call(
                "pad", rng.choice("ab"), rng.randint(0, min(shape[-1], 3)), any_literal(rng, dtype)
            ),
            *["signed"] * (dtype.least < 0),
        ]
        if len(shape) > 1:
            calls += [call(name, diagonal, any_literal(rng, dtype)) for name in ("tril", "triu")]
            calls += ["symmetric"] * 3 * (shape[-1] == shape[-2])
        steps.append(f" | {rng.choice(calls)}")
    return "".join(steps)


def _rows(rng, longest):
    """A shape whose last axis is even, so that it can be packed, and a square now and then."""
    length = 2 * rng.randint(1, 2 ** rng.choice([2, 4, 6, 11, longest]))
    height = rng.choice([length, rng.randint(1, 9), rng.randint(1, 2**20)])
    return [rng.choice([1, 3, 2**10]), height, length][rng.choice([0, 1, 1, 2]) :]


def _window(rng, shape, longest):
    most = [2, 4, longest][-len(shape) :]
    return tuple(
        slice(None) if size <= 2 * limit and rng.random() < 0.5 else random_slice(rng, size, limit)
        for size, limit in zip(shape, most, strict=True)
    )


def _packed(dtype, shape):
    return [*shape[:-1], shape[-1] // 2] if dtype in PACKED else shape


def with_steps(rng):
    """A recipe of any numeric dtype and any distribution, with a chain of steps, and a window."""
    name = rng.choice(NUMERIC + _REALS)
    dtype, shape = DType(name).unpacked, _rows(rng, 24)
    if name not in PACKED and shape[-2:] != shape[-1:] * 2:
        shape[-1] -= rng.randint(0, 1)
    text = _any_distribution(rng, dtype, shape) + _steps(rng, dtype, shape)
    shape = _packed(name, shape)
    return f"{name}{shape} {text} {fields(rng)}", _window(rng, shape, rng.choice([30, 1500]))


def quantised(rng):
    """A recipe that ends in quantize, scales or dequantize, and a window."""
    scheme, output = rng.choice(list(SCHEMES)), rng.choice(QUANTISING)
    element, group, scale, _, option = SCHEMES[scheme]
    shape = _rows(rng, 11 if group is None else 24)
    options = {}
    if scheme == "fp8" or rng.random() < 0.4:
        group = options["group"] = rng.randint(1, 12 if scheme == "fp8" else 200)
    if option == "tensor_scale":
        options[option] = 10 ** rng.uniform(*rng.choice([(-4, 0), (-30, 30)]))
    elif option == "rounding" and rng.random() < 0.5:
        options[option] = "up"
    elif option == "scale_dtype" and rng.random() < 0.5:
        scale = options[option] = rng.choice(["float16", "bfloat16"])

    float32 = DType("float32")
    source = _any_distribution(rng, float32, shape) + _steps(rng, float32, shape)
    name = {"quantize": element, "scales": scale, "dequantize": "float32"}[output]
    if output == "scales":
        options["shape"], axes = shape, 2 if scheme == "fp8" else 1
        shape = [*shape[:-axes], *(-(-size // (group or size)) for size in shape[-axes:])]
    elif f"{name}_x2" in PACKED and rng.random() < 0.5:
        name += "_x2"
    shape = _packed(name, shape)
    recipe = f"{name}{shape} {source} | {call(output, scheme, **options)} {fields(rng)}"
    return recipe, _window(rng, shape, 20)
