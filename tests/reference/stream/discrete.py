"""Given values and the plainer distributions of whole numbers, in continuous.py's form."""

from dataclasses import replace

import numpy as np

from . import continuous
from .dtypes import COMPLEX, require, whole_number
from .engines import stream_for_name
from .operand import Operand
from .planes import Scalars, step_planes


def _in_range(scalars, low, high):
    """Python's integers, since a product has up to 128 bits. Each scalar has its own bounds."""

    def attempt(a, waiting, low, r):
        narrow = r <= 2**24
        m = np.where(narrow, waiting.word(a), waiting.draw(a)).astype(object) * r
        modulus = np.array([2**64, 2**32], object)[narrow.astype(np.intp)]
        return low + m // modulus, m % modulus >= modulus % r

    return scalars.first_accepted(object, attempt, low, high - low)


def uniform(scalars, low=None, high=None):
    dtype = scalars.spec.dtype
    bounds = dtype.least if low is None else low, dtype.greatest + 1 if high is None else high

    def prepare(*given):
        low, high = (np.vectorize(whole_number, [object])(np.array(b, object)) for b in given)
        require((dtype.least <= low) & (low < high) & (high <= dtype.greatest + 1), "bad bounds")
        if np.ndim(low) or np.ndim(high):
            require((abs(low) < 2**53) & (abs(high) < 2**53), "too great a bound beside a tensor")
        return low, high

    bounds = [bound if isinstance(bound, Operand) else np.array(bound, object) for bound in bounds]
    return dtype.integers(_in_range(scalars, *scalars.parameters(prepare, *bounds)))


def named_lengths(spec, indices, name, max, min):
    """What `lengths` and `pad` share. Of the spec, only the seed matters."""
    require(0 <= whole_number(min) <= whole_number(max), "min is not from 0 to max")
    source = replace(spec, engine="philox4x32", stream=stream_for_name(name), offset=0)
    low, high = (np.full(len(indices), bound, object) for bound in (int(min), int(max) + 1))
    return _in_range(Scalars(source, indices, step_planes(4)), low, high)


def lengths(scalars, name, max, min=1):
    dtype = scalars.spec.dtype
    require(max <= dtype.greatest, f"{dtype.name} does not hold {max}")
    return dtype.integers(named_lengths(scalars.spec, scalars.indices, name, max, min))


def bernoulli(scalars, p=0.5):
    p = np.float64(scalars.parameter(p))
    require((p >= 0) & (p <= 1), "a bad p")
    ones = scalars.word(0) < np.floor(p * 2.0**32)
    return scalars.spec.dtype.literals([0, 1])[ones.astype(np.intp)]


def constant(scalars, value):
    dtype = scalars.spec.dtype
    [values] = scalars.parameters(lambda x: [dtype.literals(x).reshape(np.shape(x))], value)
    if dtype.name in COMPLEX:
        values[scalars.indices % 2 == 1] = 0
    return values


def iota(scalars, start=0, step=1, axis=-1):
    dtype = scalars.spec.dtype
    spec = replace(scalars.spec, shape=scalars.spec.shape or (1,))
    _, j, length = replace(scalars, spec=spec).along(axis)
    if dtype.is_float:
        require(np.isfinite([float(start), float(step)]), "a parameter is not finite")
        return dtype.finish(float(start) + j.astype(np.float64) * float(step))
    start, step = whole_number(start), whole_number(step)
    require(abs(step) <= dtype.greatest - dtype.least, "the step is too great")
    for end in (start, start + (length - 1) * step):
        require(dtype.least <= end <= dtype.greatest, f"{dtype.name} does not hold {end}")
    return dtype.integers(start + j.astype(object) * step)


def rounded(sampler, scalars, *arguments, **keywords):
    """Integers from the sampler of normal, truncated_normal or lognormal."""
    dtype = scalars.spec.dtype
    reals = continuous.as_dtype(scalars, "float32" if dtype.bits <= 16 else "float64")
    x = np.rint(sampler(reals, *arguments, **keywords).astype(np.float64))
    if sampler is continuous.truncated_normal:
        low, high = continuous.truncation_bounds(*arguments, **keywords)
        low, high = float(np.ceil(low)), float(np.floor(high))
        require(max(low, dtype.least) <= min(high, dtype.greatest), "empty bounds")
        x = np.clip(x, low, high)
    return dtype.take_count(x)
