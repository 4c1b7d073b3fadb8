"""What stands in place of a distribution to rearrange or summarise other tensors."""

import math

import numpy as np

from .conversion import convert, exact, from_exact, whole_numbers
from .dtypes import DType, require
from .operand import places, tensor, values_for
from .rows import ranks, running_sums, whole_rows


def _converted(scalars, x, indices):
    return convert(x.read(indices), scalars.spec.dtype)


def _flat(scalars, axes, shape):
    """The reverse of `places`."""
    flat = np.zeros(len(scalars), np.int64)
    for place, size in zip(axes, shape, strict=True):
        flat = flat * size + place
    return flat


def _axis(x, axis):
    require(-len(x.shape) <= axis < len(x.shape), f"x has no axis {axis}")
    return axis % len(x.shape)


def _makes(scalars, shape):
    require(tuple(shape) == scalars.spec.shape, f"the result's shape is {shape}")


def cast(scalars, x):
    x = values_for(scalars, x)
    return scalars.parts(_converted(scalars, x, scalars.broadcast(x.shape)))


def take(scalars, x, indices, axis=0):
    x, indices = values_for(scalars, x), tensor(indices)
    axis = _axis(x, axis)
    n, end = x.shape[axis], axis + len(indices.shape)
    _makes(scalars, x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    require(indices.dtype.name != "bool", "a bool operand holds no indices")

    def prepare(values):
        index = whole_numbers(values)
        require((-n <= index) & (index < n), "an index is outside the axis")
        return (index % n).astype(np.int64)

    at = places(scalars.elements, scalars.spec.shape)
    index = indices.read(_flat(scalars, at[axis:end], indices.shape), prepare)
    source = _flat(scalars, [*at[:axis], index, *at[end:]], x.shape)
    return scalars.parts(_converted(scalars, x, source))


def concat(scalars, *x, axis=0):
    parts = [values_for(scalars, part) for part in x]
    axis, shape = _axis(parts[0], axis), scalars.spec.shape
    total = sum(part.shape[axis] for part in parts)
    at, start = places(scalars.elements, shape), 0
    result = np.empty(len(scalars), scalars.spec.dtype.element)
    for part in parts:
        _makes(scalars, (*part.shape[:axis], total, *part.shape[axis + 1 :]))
        place = at[axis] - start
        inside = (place >= 0) & (place < part.shape[axis])
        source = _flat(scalars, [*at[:axis], place, *at[axis + 1 :]], part.shape)
        result[inside] = _converted(scalars, part, source[inside])
        start += part.shape[axis]
    return scalars.parts(result)


def transpose(scalars, x, axes=None):
    x = values_for(scalars, x)
    every = list(range(len(x.shape)))
    axes = every[::-1] if axes is None else [_axis(x, axis) for axis in np.ravel(axes).tolist()]
    require(sorted(axes) == every, "the axes are not a permutation")
    _makes(scalars, [x.shape[axis] for axis in axes])
    at = places(scalars.elements, scalars.spec.shape)
    source = _flat(scalars, [at[axes.index(axis)] for axis in every], x.shape)
    return scalars.parts(_converted(scalars, x, source))


def reshape(scalars, x):
    x = values_for(scalars, x)
    require(math.prod(x.shape) == scalars.spec.size, "the sizes differ")
    return scalars.parts(_converted(scalars, x, scalars.elements))


def swizzle(scalars, scales):
    x, dtype = values_for(scalars, scales), scalars.spec.dtype
    require(len(x.shape) >= 2, "the scales are not matrices")
    *leading, rows, columns = x.shape
    down, across = -(-rows // 128), -(-columns // 4)
    tiled = math.prod(leading), down, across, 32, 4, 4
    require(math.prod(tiled) == scalars.spec.size, "the sizes differ")
    matrix, tile_row, tile_column, r_low, r_high, c_low = places(scalars.indices, tiled)
    r, c = tile_row * 128 + r_high * 32 + r_low, tile_column * 4 + c_low
    inside = (r < rows) & (c < columns)
    result = np.zeros(len(scalars), dtype.raw).view(dtype.scalar)
    result[inside] = _converted(scalars, x, ((matrix * rows + r) * columns + c)[inside])
    return result


def _greatest_first(scalars, x):
    """For each scalar, the value of x that has its rank, and that value's index in its row."""
    row, column, k = scalars.along(-1)
    require(len(x.shape) > 0 and k <= x.shape[-1], "a row is too short")
    _makes(scalars, (*x.shape[:-1], k))
    rows, which = whole_rows(x.read, row, x.shape[-1])
    index = np.argsort(-ranks(rows), kind="stable")[which, column]
    return rows[which, index], index


def top(scalars, x):
    values, _ = _greatest_first(scalars, values_for(scalars, x))
    return scalars.parts(from_exact(exact(values), scalars.spec.dtype))


def argtop(scalars, x):
    x, dtype = tensor(x), scalars.spec.dtype
    _, index = _greatest_first(scalars, x)
    require(x.shape[-1] - 1 <= dtype.greatest_in_sequence, "the dtype lacks an index")
    return scalars.parts(from_exact(exact(index), dtype))


def offsets(scalars, lengths):
    x = values_for(scalars, lengths)
    require(len(x.shape) > 0, "the lengths have no axis")
    _makes(scalars, (*x.shape[:-1], x.shape[-1] + 1))
    row, column, _ = scalars.along(-1)
    sums = running_sums(x.read, row, column, x.shape[-1])
    if not x.dtype.is_float:
        sums = exact(from_exact(sums, DType("int64" if x.dtype.least < 0 else "uint64")))
    return scalars.parts(from_exact(sums, scalars.spec.dtype))


def count(scalars, x):
    x, n = tensor(x), scalars.spec.size
    _makes(scalars, [n])
    needed = math.prod(x.shape) if len(scalars) else 0
    values = x.read(np.arange(needed), whole_numbers)
    require((values >= 0) & (values < n), "an element is not from 0 to n - 1")
    values, i = np.sort(values.astype(np.uint64)), scalars.elements
    counts = np.searchsorted(values, i, side="right") - np.searchsorted(values, i)
    return scalars.parts(from_exact(exact(counts), scalars.spec.dtype))
