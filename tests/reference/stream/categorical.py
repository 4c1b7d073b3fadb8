"""The distributions that pick from a list, through an alias table."""

import math

import numpy as np

from .dtypes import require
from .engines import MASK64
from .functions import exp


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


def _indices(scalars, weights):
    require(np.isfinite(weights) & (weights >= 0), "a bad weight")
    require((weights > 0).any(axis=-1), "a list has no weight above 0")
    lists = weights.reshape(-1, weights.shape[-1])
    which = scalars.parameter(np.arange(len(lists)).reshape(weights.shape[:-1]))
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
    if logits is not None:
        greatest = np.max(np.float64(logits), axis=-1, keepdims=True)
        require(np.isfinite(greatest), "a list's greatest logit is not finite")
        weights = exp(np.float64(logits) - greatest)
    weights = np.float64(weights)
    require(weights.shape[-1] - 1 <= dtype.greatest, f"{dtype.name} does not hold every index")
    return dtype.integers(_indices(scalars, weights))


def choice(scalars, values, weights=None):
    require(np.ndim(values) == 1, "the values are not a flat list")
    weights = np.ones(len(values)) if weights is None else np.float64(weights)
    require(weights.shape == (len(values),), "the weights are not as long as the values")
    return scalars.spec.dtype.literals(values)[_indices(scalars, weights)]
