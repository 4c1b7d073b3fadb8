"""The distributions that pick from a list, through an alias table."""

import math

import numpy as np

from .dtypes import require
from .engines import MASK64
from .functions import exp
from .operand import Operand, tensor
from .planes import as_parameter
from .rows import whole_rows


def alias_table(weights):
    """The own index, limit and alias of each column."""
    own = [index for index, weight in enumerate(weights) if weight > 0]
    greatest = float(max(weights))
    quotients = [float(weights[index]) / greatest for index in own]
    total = float(np.cumsum(quotients)[-1])  # In order, which neither sum() nor np.sum() promises.
    share = [quotient * (len(own) / total) for quotient in quotients]
    limit, alias = [0] * len(own), list(own)
    stacks = {True: [], False: []}
    for column in range(len(own)):
        stacks[share[column] < 1].append(column)
    light, heavy = stacks[True], stacks[False]
    while light and heavy:
        small, large = light.pop(), heavy[-1]
        limit[small], alias[small] = math.floor(share[small] * 2.0**64), own[large]
        share[large] = (share[large] + share[small]) - 1
        if share[large] < 1:
            light.append(heavy.pop())
    return own, limit, alias


def _lists(scalars, argument, prepare):
    """The lists that the scalars use, after `prepare`, and which of them each scalar has."""
    source = tensor(argument)
    *leading, length = source.shape or (1,)
    which = scalars.broadcast(leading)
    if isinstance(source, Operand):
        lists, which = whole_rows(lambda at: source.read(at, as_parameter), which, length)
        return prepare(lists), which
    return prepare(np.float64(argument).reshape(-1, length)), which


def _weights(lists):
    require(np.isfinite(lists) & (lists >= 0), "a bad weight")
    require((lists > 0).any(axis=-1), "a list has no weight above 0")
    return lists


def _weights_of_logits(lists):
    greatest = np.max(lists, axis=-1, keepdims=True)
    require(np.isfinite(greatest), "a list's greatest logit is not finite")
    return exp(lists - greatest)


def _indices(scalars, lists, which):
    draws, chosen = scalars.draw(0), np.empty(len(scalars), np.intp)
    for number in np.unique(which):
        own, limit, alias = alias_table(lists[number])
        m = draws[which == number].astype(object) * len(own)
        column = (m >> 64).astype(np.intp)
        stays = (m & MASK64) < np.array(limit, object)[column]
        chosen[which == number] = np.where(stays, np.take(own, column), np.take(alias, column))
    return chosen


def categorical(scalars, weights=None, logits=None):
    dtype = scalars.spec.dtype
    require((weights is None) != (logits is None), "it takes weights or logits")
    if logits is None:
        lists, which = _lists(scalars, weights, _weights)
    else:
        lists, which = _lists(scalars, logits, _weights_of_logits)
    require(lists.shape[-1] - 1 <= dtype.greatest, f"{dtype.name} does not hold every index")
    return dtype.integers(_indices(scalars, lists, which))


def choice(scalars, values, weights=None):
    values = tensor(values)
    shape = values.shape or (1,)
    require(len(shape) == 1, "the values are not a flat list")
    if weights is None:
        chosen = (scalars.draw(0).astype(object) * shape[0] >> 64).astype(np.int64)
    else:
        require((tensor(weights).shape or (1,)) == shape, "the weights and values differ in shape")
        chosen = _indices(scalars, *_lists(scalars, weights, _weights))
    return values.read(chosen, lambda x: scalars.spec.dtype.literals(as_parameter(x)))
