"""The operations along a row. `read(indices)` gives any elements of the rows' tensor."""

import math

import numpy as np

from .conversion import exact, from_exact
from .dtypes import require
from .functions import exp, exp_in_w, log_of_any


def whole_rows(read, row, length):
    """The rows that `row` names, each once, and which of them each of its items names."""
    rows, which = np.unique(row, return_inverse=True)
    indices = rows[:, None] * length + np.arange(length, dtype=np.uint64)
    return read(indices.ravel()).reshape(len(rows), length), which


def running_sums(read, row, count, length):
    """The sum of the first `count` elements of each `row`, in the form that `exact` gives."""
    rows, which = np.unique(row, return_inverse=True)
    needed = np.zeros(len(rows), np.uint64)
    np.maximum.at(needed, which, count)
    wanted = np.arange(needed.max(initial=0), dtype=np.uint64) < needed[:, None]
    r, c = np.nonzero(wanted)
    values = exact(read(rows[r] * length + c.astype(np.uint64)))
    terms = np.zeros(wanted.shape, values.dtype)
    terms[wanted] = values
    zeros = np.zeros((len(rows), 1), values.dtype)
    return np.hstack([zeros, np.cumsum(terms, axis=1)])[which, count]


def ranks(values):
    """Numbers that are in the order of the values. NaNs are equal and last, and -0 equals +0."""
    x = values if values.dtype.kind in "iu" else values.astype(np.float64)
    return np.unique(x, return_inverse=True)[1].reshape(values.shape)


def _along_rows(scalars, before, function):
    row, column, length = scalars.along(-1)
    rows, which = whole_rows(before, row, length)
    return from_exact(exact(function(rows)[which, column]), scalars.spec.dtype)


def _sum(terms):
    padded = np.pad(terms, [(0, 0), (0, -terms.shape[1] % 8)])
    s = np.cumsum(padded.reshape(len(terms), padded.shape[1] // 8, 8), axis=1)[:, -1].T
    return (((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7])))[:, None]


def softmax(scalars, before):
    dtype = scalars.spec.dtype

    def function(rows):
        v = rows.astype(dtype.working)
        m = v.max(axis=1, keepdims=True)
        t = exp_in_w(np.where(np.isfinite(m), v - m, 0))
        return np.where(np.isfinite(m), t / _sum(exact(t)).astype(t.dtype), math.nan)

    require(dtype.is_float, "the dtype is not a float")
    return _along_rows(scalars, before, function)


def _norm(t, p):
    if p == 1:
        return _sum(np.abs(t))
    if p == 2:
        return np.sqrt(_sum(t * t))
    if p == math.inf:
        return np.abs(t).max(axis=1, keepdims=True)
    terms = np.where(t == 0, 0, exp(p * log_of_any(np.abs(t))))
    return exp(log_of_any(_sum(terms)) / p)


def normalize(scalars, before, p=2):
    dtype = scalars.spec.dtype

    def function(rows):
        v, limits = rows.astype(dtype.working), np.finfo(dtype.working)
        m = np.abs(v).max(axis=1, keepdims=True)
        k = np.clip(np.frexp(m)[1] - 1, limits.minexp, -limits.minexp)
        t = v * np.ldexp(dtype.working(1), -k)
        norm = np.minimum(_norm(exact(t), p), limits.max).astype(t.dtype)
        return np.where(m == 0, v, np.where(np.isfinite(m), t / norm, math.nan))

    require(dtype.is_float, "the dtype is not a float")
    require(1 / 8 <= p <= 16 or p == math.inf, "a bad p")
    return _along_rows(scalars, before, function)


def sort(scalars, before, descending=False):
    def function(rows):
        keys = 2 * ranks(rows) - np.signbit(rows.astype(np.float64))
        order = np.argsort(-keys if descending else keys)
        return np.take_along_axis(rows, order, axis=1)

    return _along_rows(scalars, before, function)


def cumsum(scalars, before):
    row, column, length = scalars.along(-1)
    return from_exact(running_sums(before, row, column + 1, length), scalars.spec.dtype)
