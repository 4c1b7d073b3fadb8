"""From a spec to its elements."""

from dataclasses import replace

import numpy as np

from .dtypes import require
from .engines import BLOCK_WORDS, COUNTER_BASED
from .quantisation import quantiser
from .steps import after_steps, words_used


def _unpacked(spec):
    if not spec.dtype.is_packed:
        return spec
    *leading, last = spec.shape or (1,)
    return replace(spec, dtype=spec.dtype.unpacked, shape=(*leading, 2 * last))


def _from_profile(spec):
    """Profiles have their own page. This one, from NumPy itself, stands for them in operands."""
    offered = spec.profile, spec.dtype.name, spec.distribution, spec.steps
    assert offered == ("numpy-default", "float64", "normal", ())
    return np.random.default_rng(spec.seed).normal(*spec.arguments, size=spec.size)


def _scalars(spec, indices):
    if spec.profile:
        return _from_profile(spec)[indices]
    require(len(spec.steps) <= 16, "too many steps")
    require(not spec.steps or spec.engine in COUNTER_BASED, f"{spec.engine} serves no steps")
    blocks = quantiser(spec)
    return blocks.scalars(indices) if blocks else after_steps(spec, indices)


def elements(spec, indices):
    """The elements at an array of row-major indices, in that array's shape.

    A sequential engine makes everything between the least index and the greatest. An operation
    along a row makes each row that an index is in, and quantisation each block.
    """
    indices = np.asarray(indices, np.uint64)
    if indices.size == 0:
        return np.empty(indices.shape, spec.dtype.element)
    each = 2 if spec.dtype.is_packed else spec.dtype.scalars_per_element
    parts = (indices[..., None] * each + np.arange(each, dtype=np.uint64)).ravel()
    # Overflow is part of the definition, and the side of a branch that is not taken may be NaN.
    with np.errstate(all="ignore"):
        values = _scalars(_unpacked(spec), parts)
    if spec.dtype.is_packed:
        values = values.view(np.uint8)[0::2] | values.view(np.uint8)[1::2] << 4
    return values.view(spec.dtype.element).reshape(indices.shape)


def whole(spec):
    return elements(spec, np.arange(spec.size).reshape(spec.shape))


def next_counter(spec):
    """Its stream and offset."""
    spec = _unpacked(spec)
    blocks = quantiser(spec)
    source = blocks.source if blocks else spec
    used_bytes = 4 * words_used(source)
    if spec.distribution == "bits":
        dense = source.size * source.dtype.element.itemsize
        used_bytes = max(dense, used_bytes) if spec.steps else dense
    counter = spec.counter - (-used_bytes // (4 * BLOCK_WORDS[spec.engine]))
    return divmod(counter % (2**64 if spec.engine == "threefry2x32" else 2**128), 2**64)
