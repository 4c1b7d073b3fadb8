"""The words and draws that each scalar owns."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from .engines import BLOCK_WORDS, COUNTER_BASED, philox
from .recipe import Spec


@functools.lru_cache(maxsize=4096)
def plane_key(seed, plane):
    if plane == 0:
        return seed
    block = philox(seed, 0x7477656C6C2D7631 << 64, np.array([plane], np.uint64))
    return int(block[1][0]) << 32 | int(block[0][0])


@dataclass(frozen=True)
class Scalars:
    """Any of a tensor's scalars, in any order."""

    spec: Spec
    indices: np.ndarray  # Flat, of uint64.

    def __len__(self):
        return len(self.indices)

    def at(self, indices):
        """Other scalars of the same tensor."""
        return replace(self, indices=np.asarray(indices, np.uint64))

    def word(self, plane):
        spec = self.spec
        steps, lanes = np.divmod(self.indices, BLOCK_WORDS[spec.engine])
        block = COUNTER_BASED[spec.engine](plane_key(spec.seed, plane), spec.counter, steps)
        return np.choose(lanes.astype(np.intp), block)

    def draw(self, number, kind=np.float64):
        """A uint32 for a draw that becomes a float32, and otherwise a uint64."""
        if kind == np.float32:
            return self.word(2 * number).astype(np.uint32)
        return self.word(2 * number) << 32 | self.word(2 * number + 1)

    def parameter(self, value):
        """Each scalar's value of a parameter, which may be a tensor."""
        spread = np.broadcast_to(value, self.spec.shape or (1,))
        elements = self.indices // self.spec.dtype.scalars_per_element
        return spread[np.unravel_index(elements.astype(np.intp), spread.shape)]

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
