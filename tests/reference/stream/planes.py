"""The words and draws that each scalar owns."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from .conversion import exact
from .dtypes import require
from .engines import BLOCK_WORDS, COUNTER_BASED, philox
from .operand import Operand
from .recipe import Spec


@functools.lru_cache(maxsize=4096)
def plane_key(seed, plane):
    if plane == 0:
        return seed
    block = philox(seed, 0x7477656C6C2D7631 << 64, np.array([plane], np.uint64))
    return int(block[1][0]) << 32 | int(block[0][0])


def step_planes(k, earlier=0):
    """The first plane of the step with the number k, after `earlier` steps of the same name."""
    return 2**63 + k * 2**48 + earlier * 2**32


def as_parameter(elements):
    """Those of an operand, as a distribution takes them."""
    return exact(elements).astype(np.float64)


@dataclass(frozen=True)
class Scalars:
    """Any of a tensor's scalars, in any order."""

    spec: Spec
    indices: np.ndarray  # Flat, of uint64.
    first_plane: int = 0

    def __len__(self):
        return len(self.indices)

    def at(self, indices):
        """Other scalars of the same tensor."""
        return replace(self, indices=np.asarray(indices, np.uint64))

    def word(self, plane):
        spec = self.spec
        steps, lanes = np.divmod(self.indices, BLOCK_WORDS[spec.engine])
        key = plane_key(spec.seed, self.first_plane + plane)
        block = COUNTER_BASED[spec.engine](key, spec.counter, steps)
        return np.choose(lanes.astype(np.intp), block)

    def draw(self, number, kind=np.float64):
        """A uint32 for a draw that becomes a float32, and otherwise a uint64."""
        if kind == np.float32:
            return self.word(2 * number).astype(np.uint32)
        return self.word(2 * number) << 32 | self.word(2 * number + 1)

    @property
    def elements(self):
        """The index of the element that each is part of."""
        return self.indices // self.spec.dtype.scalars_per_element

    def along(self, axis):
        """Each one's line along the axis and its place in that line, and the axis's size."""
        shape = self.spec.shape
        require(-len(shape) <= axis < len(shape), f"the shape has no axis {axis}")
        stride = math.prod(shape[axis:][1:])
        rest, inner = np.divmod(self.elements, stride)
        outer, place = np.divmod(rest, shape[axis])
        return outer * stride + inner, place, shape[axis]

    def parts(self, elements):
        """Each one's part of its element, given an element for each."""
        dtype = self.spec.dtype
        parts = elements.view(dtype.scalar).reshape(len(self), dtype.scalars_per_element)
        return parts[np.arange(len(self)), self.indices % dtype.scalars_per_element]

    def broadcast(self, shape):
        """The row-major index of each one's element in a tensor that is broadcast from `shape`."""
        flat = np.zeros(len(self), np.uint64)
        for axis, size in enumerate(shape, -len(shape)):
            _, place, length = self.along(axis)
            require(size in (1, length), "a parameter does not broadcast to the shape")
            flat = flat * size + place % size
        return flat

    def parameter(self, value):
        """Each scalar's value of a parameter, which may be a tensor or an operand."""
        if isinstance(value, Operand):
            return value.read(self.broadcast(value.shape), as_parameter)
        value = np.asarray(value)
        return value.ravel()[self.broadcast(value.shape)]

    def parameters(self, prepare, *values):
        """Each scalar's part of every array that `prepare(*values)` gives.

        `prepare` checks and rounds. It sees all of a list, but only what is read of an operand.
        """
        if any(isinstance(value, Operand) for value in values):
            return prepare(*map(self.parameter, values))
        return [self.parameter(array) for array in prepare(*values)]

    def first_accepted(self, kind, attempt, *parameters):
        """Each scalar's value from its first accepted try.

        `attempt(number, scalars, *parameters)` returns values and which of them it accepts. It is
        given the scalars that are still waiting, and their part of each parameter array.
        """
        result = np.empty(len(self), kind)
        waiting = np.arange(len(self))
        number = 0
        while len(waiting):
            assert number < 200, "a rejection loop does not end"
            theirs = (parameter[waiting] for parameter in parameters)
            values, accepted = attempt(number, self.at(self.indices[waiting]), *theirs)
            result[waiting[accepted]] = values[accepted]
            waiting = waiting[~accepted]
            number += 1
        return result
