"""The steps that keep the dtype.

Each takes `Scalars` on its own planes, `before`, and its parameters. `before(indices)` gives any
scalars of the tensor as the earlier steps leave it.
"""

import math
from fractions import Fraction

import numpy as np

from . import arithmetic, distinct, rows
from .conversion import whole_numbers
from .discrete import constant, named_lengths
from .distributions import sample
from .dtypes import COMPLEX, E8M0, require, whole_number
from .operand import inherit, places, tensor
from .permutation import permuted
from .planes import Scalars, step_planes

SPRINKLED = ("nan", "inf", "neg_inf", "zero", "neg_zero", "subnormal", "max", "min")


def _where(condition, chosen, otherwise):
    """np.where on the bits, which keeps a NaN's payload."""
    raw = f"u{otherwise.itemsize}"
    return np.where(condition, chosen.view(raw), otherwise.view(raw)).view(otherwise.dtype)


def _special(scalars, kind):
    dtype = scalars.spec.dtype
    if kind == "subnormal":
        require(dtype.is_float and dtype.name != E8M0, f"{dtype.name} has no subnormal")
        x = scalars.word(1).astype(object)
        fraction = 1 + ((x >> 1) * (2**dtype.format.fraction_bits - 1) >> 31)
        return (fraction | (x & 1) << dtype.bits - 1).astype(dtype.raw).view(dtype.scalar)
    if kind == "zero":
        require(dtype.name != E8M0, f"{dtype.name} has no zero")
    if kind == "neg_zero":
        require(dtype.is_float and dtype.format.has_negative_zero, f"{dtype.name} has no -0")
    values = math.nan, math.inf, -math.inf, 0, -0.0, None, dtype.greatest, dtype.least
    return dtype.literals(values[SPRINKLED.index(kind)])


def sprinkle(scalars, before, *arguments, **keywords):
    shares = dict(zip(SPRINKLED, arguments, strict=False)) | keywords
    values, word = before(scalars.indices), scalars.word(0)
    total, start = 0.0, 0
    for kind in SPRINKLED:
        share = shares.get(kind, 0)
        require(0 <= share <= 1, f"{kind} is not a share")
        total += share
        end = math.floor(total * 2.0**32 + 0.5)
        if share > 0:
            values = _where((start <= word) & (word < end), _special(scalars, kind), values)
        start = end
    require(total <= 1 + 2.0**-34, "the shares add up to more than 1")
    return values


def signed(scalars, before):
    dtype = scalars.spec.dtype
    require(dtype.least < 0, f"{dtype.name} has no sign")
    values, chosen = before(scalars.indices), scalars.word(0) >= 2**31
    if dtype.is_integer:
        x = values.astype(np.int64)
        return dtype.integers(np.where(chosen, np.where(x == dtype.least, dtype.greatest, -x), x))
    x = values.astype(np.float64)
    stays = np.isnan(x) | ((x == 0) & (not dtype.format.has_negative_zero))
    return _where(chosen & ~stays, values.view(dtype.raw) ^ 1 << dtype.bits - 1, values)


def _round_integer(dtype, x, step):
    multiple = round(Fraction(x, step)) * step  # Python sends a tie to the even one.
    if multiple > dtype.greatest:
        return multiple - step
    return multiple + step if multiple < dtype.least else multiple


def round_(scalars, before, step):
    dtype = scalars.spec.dtype
    values = before(scalars.indices)
    if dtype.is_float:
        require(0 < step < math.inf, "a bad step")
        t = values.astype(np.float64) / float(step)
        moves = np.abs(t) < 2.0**52
        return _where(moves, dtype.finish(np.rint(np.where(moves, t, 0)) * float(step)), values)
    require(dtype.is_integer and 1 <= whole_number(step) <= dtype.greatest, "a bad step")
    rounded = [_round_integer(dtype, int(x), int(step)) for x in values.tolist()]
    return dtype.integers(np.array(rounded, object))


def _mask(scalars, before, kept, fill):
    """An element that is not kept is never read."""
    values = constant(scalars, fill)
    values[kept] = before(scalars.indices[kept])
    return values


def _diagonal(scalars):
    """c - r for each scalar."""
    return scalars.along(-1)[1].astype(np.int64) - scalars.along(-2)[1].astype(np.int64)


def tril(scalars, before, k=0, fill=0):
    return _mask(scalars, before, _diagonal(scalars) <= whole_number(k), fill)


def triu(scalars, before, k=0, fill=0):
    return _mask(scalars, before, _diagonal(scalars) >= whole_number(k), fill)


def symmetric(scalars, before):
    below = np.maximum(-_diagonal(scalars), 0).astype(np.uint64)
    height, width = scalars.spec.shape[-2:]
    require(height == width, "the last two axes differ")
    # (c, r) is r - c rows up, and as many columns on.
    return before(scalars.indices - below * (width - 1) * scalars.spec.dtype.scalars_per_element)


def sparse(scalars, before, keep, of):
    row, column, length = scalars.along(-1)
    keep, of = whole_number(keep), whole_number(of)
    require(0 <= keep <= of and 1 <= of <= length, "a bad pattern")
    block, j = row * -(-length // of) + column // of, column % of
    if of <= 16:
        patterns = np.array([m for m in range(2**of) if m.bit_count() == keep], np.uint64)
        kept = patterns[scalars.at(block).word(0) * len(patterns) >> 32] >> j & 1 == 1
    else:
        kept = permuted(scalars, block, j, of) < keep
    return _where(kept, before(scalars.indices), constant(scalars, 0))


def _given_lengths(lengths, place, leading, size):
    """The length at each place on the `leading` axes."""

    def prepare(values):
        x = whole_numbers(values)
        require((x >= 0) & (x <= size), "a bad length")
        return x

    flat = np.zeros(len(place), np.int64)
    if math.prod(lengths.shape) != 1:
        require(len(lengths.shape) == len(leading), "the lengths have other axes")
        for at, own, full in zip(places(place, leading), lengths.shape, leading, strict=True):
            require(own in (1, full), "the lengths have another shape")
            flat = flat * own + at % own
    return lengths.read(flat, prepare)


def pad(scalars, before, lengths="default", min=None, fill=0, axis=-1):
    shape = scalars.spec.shape
    _, index, size = scalars.along(axis)
    wanted, which = np.unique(scalars.elements // math.prod(shape[axis:]), return_inverse=True)
    if isinstance(lengths, str):
        kept = named_lengths(scalars.spec, wanted, lengths, size, 1 if min is None else min)
    else:
        require(min is None, "a tensor of lengths takes no min")
        kept = _given_lengths(tensor(lengths), wanted, shape[:axis], size)
    return _mask(scalars, before, index < kept.astype(np.uint64)[which], fill)


_REAL_ONLY = {
    "add": arithmetic.add,
    "mul": arithmetic.mul,
    "div": arithmetic.div,
    "mod": arithmetic.mod,
    "clip": arithmetic.clip,
    "abs": arithmetic.abs_,
    "exp": arithmetic.exp,
    "log": arithmetic.log,
    "sigmoid": arithmetic.sigmoid,
    "softplus": arithmetic.softplus,
    "softmax": rows.softmax,
    "normalize": rows.normalize,
    "sort": rows.sort,
    "cumsum": rows.cumsum,
}
STEPS = _REAL_ONLY | {
    "sprinkle": sprinkle,
    "signed": signed,
    "round": round_,
    "tril": tril,
    "triu": triu,
    "symmetric": symmetric,
    "sparse": sparse,
    "pad": pad,
    "put": arithmetic.put,
}
_NUMBERS = {"sprinkle": 1, "signed": 2, "sparse": 3}


def after_steps(spec, indices, count=None):
    """The scalars at `indices` after the first `count` steps, or all of them."""
    steps = spec.steps[:count]
    if not steps:
        return sample(Scalars(spec, indices))
    require(not spec.dtype.is_string, "strings take no steps")
    *earlier, last = steps
    require(last.name in STEPS, f"{last.name} is not the last step")
    require(spec.dtype.name not in COMPLEX or last.name not in _REAL_ONLY, "the dtype is complex")
    same = sum(step.name == last.name for step in earlier)
    scalars = Scalars(spec, indices, step_planes(_NUMBERS.get(last.name, 0), same))

    def before(indices):
        return after_steps(spec, indices, len(earlier))

    step = STEPS[last.name]
    arguments, keywords = inherit(step, spec, len(steps), last.arguments, last.keywords)
    return step(scalars, before, *arguments, **keywords)


def words_used(spec):
    """The page's n: the most words that the distribution or a step may own in one plane."""
    elements = spec.size
    if spec.distribution == "distinct":
        elements = distinct.scalars_used(spec, *spec.arguments, **spec.keywords)
    for step in spec.steps:
        if step.name == "sparse":
            of = int(step.keywords["of"] if "of" in step.keywords else step.arguments[1])
            elements = max(elements, math.prod(spec.shape[:-1]) * -(-spec.shape[-1] // of) * of)
    return elements * spec.dtype.scalars_per_element
