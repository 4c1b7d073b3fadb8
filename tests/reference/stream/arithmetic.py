"""The steps that compute each element from itself and from their arguments, in steps.py's form."""

import math
import operator

import numpy as np

from . import functions
from .conversion import convert, dtype_of, exact, from_exact, python_integers
from .discrete import constant
from .dtypes import DType, require
from .operand import is_number, tensor, values_for


def _argument(scalars, argument, *, can_be_infinite=False):
    """The page's y for each scalar: in W for a float dtype, and otherwise Python's integers."""
    dtype = scalars.spec.dtype

    def prepare(values):
        y = exact(values)
        if dtype.is_float:
            if is_number(argument):
                dtype.round_parameter(y)
            return convert(values, DType(np.dtype(dtype.working).name))
        if dtype_of(values).is_float:
            is_whole = (y == np.floor(y)) & (np.abs(y) < 2.0**63)
            require(is_whole | (np.isinf(y) & can_be_infinite), "an argument is not whole")
            return python_integers(y)
        return y

    source = values_for(scalars, argument)
    return source.read(scalars.broadcast(source.shape), prepare)


def _so_far(scalars, before):
    dtype = scalars.spec.dtype
    v = exact(before(scalars.indices))
    return v.astype(dtype.working) if dtype.is_float else v


def _result(scalars, x):
    dtype = scalars.spec.dtype
    return from_exact(x.astype(np.float64) if dtype.is_float else x, dtype)


def _binary(of_floats, of_integers, *, divides=False):
    def step(scalars, before, x):
        v, y = _so_far(scalars, before), _argument(scalars, x)
        if not scalars.spec.dtype.is_float:
            require(not divides or y != 0, "a division by 0")
            return _result(scalars, of_integers(v, y))
        result, top = of_floats(v, y), np.finfo(v.dtype).max
        saturates = np.isfinite(v) & np.isfinite(y) & (y != 0)
        return _result(scalars, np.where(saturates, np.clip(result, -top, top), result))

    return step


def _float_mod(v, y):
    r = np.fmod(v, y)
    return np.where(r == 0, np.copysign(0, y), np.where((r < 0) != (y < 0), r + y, r))


add = _binary(operator.add, operator.add)
mul = _binary(operator.mul, operator.mul)
div = _binary(operator.truediv, operator.floordiv, divides=True)
mod = _binary(_float_mod, lambda v, y: v - y * (v // y), divides=True)


def clip(scalars, before, low=None, high=None):
    require(low is not None or high is not None, "clip has no bound")
    numbers = [bound for bound in (low, high) if is_number(bound)]
    require(not any(map(math.isnan, numbers)) and numbers == sorted(numbers), "bad bounds")
    v = _so_far(scalars, before)
    for bound, is_past in ((low, operator.lt), (high, operator.gt)):
        if bound is not None:
            y = _argument(scalars, bound, can_be_infinite=True)
            v = np.where(is_past(v, y) | (y != y), y, v)
    return _result(scalars, v)


def abs_(scalars, before):
    return _result(scalars, np.abs(_so_far(scalars, before)))


def _unary(function):
    def step(scalars, before):
        require(scalars.spec.dtype.is_float, "the dtype is not a float")
        v = _so_far(scalars, before)
        return _result(scalars, np.where(np.isnan(v), math.nan, function(v)))

    return step


@_unary
def exp(v):
    return np.where(v == math.inf, v, np.minimum(functions.exp_in_w(v), np.finfo(v.dtype).max))


@_unary
def log(v):
    cases = [v < 0, v == 0, v == math.inf]
    return np.select(cases, [math.nan, -math.inf, math.inf], functions.log_of_any(v))


@_unary
def sigmoid(v):
    e = functions.exp_in_w(-np.abs(v))
    return np.where(v < 0, e / (1 + e), 1 / (1 + e))


@_unary
def softplus(v):
    return np.where(v > 0, v, 0.0) + functions.log1p(functions.exp_in_w(-np.abs(v)))


def put(scalars, before, value, where):
    dtype, mask = scalars.spec.dtype, tensor(where)
    chosen = mask.read(scalars.broadcast(mask.shape), lambda values: exact(values) != 0)
    if is_number(value):
        new = constant(scalars, value)
    else:
        source = values_for(scalars, value)
        new = scalars.parts(convert(source.read(scalars.broadcast(source.shape)), dtype))
    old = before(scalars.indices)
    return np.where(chosen, new.view(dtype.raw), old.view(dtype.raw)).view(dtype.scalar)
