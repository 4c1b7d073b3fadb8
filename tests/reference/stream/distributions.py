"""Which sampler serves which distribution and dtype."""

import functools
import string

import numpy as np

from . import categorical, continuous, counts, discrete, distinct, moves, partition, permutation
from .dtypes import COMPLEX, INTEGERS, require
from .engines import BLOCK_WORDS, COUNTER_BASED
from .operand import inherit
from .sequential import SEQUENTIAL

_ALPHABET = np.frombuffer(
    (string.digits + string.ascii_uppercase + string.ascii_lowercase).encode(), np.uint8
)


def _characters(scalars, low, high):
    return _ALPHABET[discrete.uniform(scalars, low, high)]


def _bits(scalars):
    spec = scalars.spec
    size = spec.dtype.scalar.itemsize
    # Each scalar is in one word or two. Byte positions could pass 2^64, but word positions cannot.
    words_each, scalars_each = max(size // 4, 1), max(4 // size, 1)
    first, part = np.divmod(scalars.indices, scalars_each)
    positions = (first[:, None] * words_each + np.arange(words_each, dtype=np.uint64)).ravel()
    if spec.engine in COUNTER_BASED:
        words = scalars.at(positions).word(0)
    else:
        require(spec.dtype.name in INTEGERS, f"{spec.engine} does not serve {spec.dtype.name}")
        per_block = BLOCK_WORDS[spec.engine]
        start, last = int(positions.min()) // per_block, int(positions.max()) // per_block
        outputs = SEQUENTIAL[spec.engine](spec.seed, spec.offset + start, last - start + 1)
        words = outputs.view("<u4")[positions - start * per_block]
    packed = words.astype("<u4").view(spec.dtype.raw).reshape(len(scalars), scalars_each)
    return (packed[np.arange(len(scalars)), part] & 2**spec.dtype.bits - 1).view(spec.dtype.scalar)


def _serves(sampler, kinds, **others):
    return dict.fromkeys(kinds.split(), sampler) | others


def _or_rounded(sampler):
    return _serves(sampler, "real complex", integer=functools.partial(discrete.rounded, sampler))


SAMPLERS = {
    "bits": _serves(_bits, "integer real complex"),
    "uniform": _serves(
        continuous.uniform, "real complex", integer=discrete.uniform, string=_characters
    ),
    "bernoulli": _serves(discrete.bernoulli, "bool integer real"),
    "normal": _or_rounded(continuous.normal),
    "constant": _serves(discrete.constant, "bool integer real complex"),
    "truncated_normal": _or_rounded(continuous.truncated_normal),
    "exponential": _serves(continuous.exponential, "integer real complex"),
    "log_uniform": _serves(continuous.log_uniform, "real complex"),
    "gamma": _serves(continuous.gamma, "real complex"),
    "beta": _serves(continuous.beta, "real complex"),
    "poisson": _serves(counts.poisson, "integer real"),
    "categorical": _serves(categorical.categorical, "integer"),
    "permutation": _serves(permutation.permutation, "integer"),
    "choice": _serves(categorical.choice, "bool integer real complex"),
    "iota": _serves(discrete.iota, "integer real"),
    "lognormal": _or_rounded(continuous.lognormal),
    "binomial": _serves(counts.binomial, "integer real"),
    "zipf": _serves(counts.zipf, "integer real"),
    "dirichlet": _serves(continuous.dirichlet, "real"),
    "lengths": _serves(discrete.lengths, "integer"),
    "cast": _serves(moves.cast, "bool integer real complex string"),
    "take": _serves(moves.take, "bool integer real complex string"),
    "concat": _serves(moves.concat, "bool integer real complex string"),
    "transpose": _serves(moves.transpose, "bool integer real complex string"),
    "reshape": _serves(moves.reshape, "bool integer real complex string"),
    "swizzle": _serves(moves.swizzle, "bool integer real"),
    "top": _serves(moves.top, "bool integer real complex"),
    "argtop": _serves(moves.argtop, "bool integer real"),
    "offsets": _serves(moves.offsets, "bool integer real complex"),
    "count": _serves(moves.count, "bool integer real complex"),
    "distinct": _serves(distinct.floats, "real", integer=distinct.integers),
    "partition": _serves(partition.partition, "bool integer real"),
}


def _kind(dtype):
    if dtype.is_float:
        return "complex" if dtype.name in COMPLEX else "real"
    return "integer" if dtype.is_integer else "string" if dtype.is_string else "bool"


def sample(scalars):
    """The scalars that the spec's distribution gives, before any step."""
    spec = scalars.spec
    name, arguments = spec.distribution, spec.arguments
    if name is None:
        name, arguments = spec.dtype.default_distribution
    require(spec.engine in COUNTER_BASED or name == "bits", f"{spec.engine} serves only bits")
    sampler = SAMPLERS[name].get(_kind(spec.dtype))
    require(sampler is not None, f"{name} does not serve {spec.dtype.name}")
    named = SAMPLERS[name].get("real", sampler)  # A rounded sampler does not name its parameters.
    arguments, keywords = inherit(named, spec, 0, arguments, spec.keywords)
    return sampler(scalars, *arguments, **keywords)
