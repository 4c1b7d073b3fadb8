"""From a spec to its elements."""

import string

import numpy as np

from . import continuous, discrete
from .engines import BLOCK_WORDS, COUNTER_BASED
from .planes import Scalars
from .sequential import SEQUENTIAL

_ALPHABET = np.frombuffer(
    (string.digits + string.ascii_uppercase + string.ascii_lowercase).encode(), np.uint8
)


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
        per_block = BLOCK_WORDS[spec.engine]
        start, last = int(positions.min()) // per_block, int(positions.max()) // per_block
        outputs = SEQUENTIAL[spec.engine](spec.seed, spec.offset + start, last - start + 1)
        words = outputs.view("<u4")[positions - start * per_block]
    packed = words.astype("<u4").view(spec.dtype.scalar).reshape(len(scalars), scalars_each)
    return packed[np.arange(len(scalars)), part]


def _uniform(scalars, *arguments, **keywords):
    family = continuous if scalars.spec.dtype.is_float else discrete
    return family.uniform(scalars, *arguments, **keywords)


SAMPLERS = {
    "bits": _bits,
    "uniform": _uniform,
    "bernoulli": discrete.bernoulli,
    "normal": continuous.normal,
    "constant": discrete.constant,
    "truncated_normal": continuous.truncated_normal,
    "exponential": continuous.exponential,
    "log_uniform": continuous.log_uniform,
    "gamma": continuous.gamma,
    "beta": continuous.beta,
    "poisson": discrete.poisson,
    "categorical": discrete.categorical,
    "permutation": discrete.permutation,
}


def elements(spec, indices):
    """The elements at an array of row-major indices, in that array's shape.

    A sequential engine makes everything between the least index and the greatest.
    """
    indices = np.asarray(indices, np.uint64)
    if indices.size == 0:
        return np.empty(indices.shape, spec.dtype.element)
    each = spec.dtype.scalars_per_element
    scalars = Scalars(spec, (indices[..., None] * each + np.arange(each, dtype=np.uint64)).ravel())
    # Overflow is part of the definition, and the side of a branch that is not taken may be NaN.
    with np.errstate(all="ignore"):
        values = SAMPLERS[spec.distribution](scalars, *spec.arguments, **spec.keywords)
    if spec.dtype.is_string:
        values = _ALPHABET[values]
    return values.view(spec.dtype.element).reshape(indices.shape)


def whole(spec):
    return elements(spec, np.arange(spec.size).reshape(spec.shape))


def next_counter(spec):
    """Its stream and offset."""
    if spec.distribution == "bits":
        used_bytes = spec.size * spec.dtype.element.itemsize
    else:
        used_bytes = spec.size * spec.dtype.scalars_per_element * 4
    counter = spec.counter - (-used_bytes // (4 * BLOCK_WORDS[spec.engine]))
    return divmod(counter % (2**64 if spec.engine == "threefry2x32" else 2**128), 2**64)
