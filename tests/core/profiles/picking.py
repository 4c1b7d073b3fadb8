"""Random arguments for the comparison with the frameworks."""

import dataclasses
import math
import random

import ml_dtypes
import numpy as np

FLOATS = ["float16", "bfloat16", "float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
WIDE = ["int32", "int64", "uint32", "uint64"]
COMPLEX = ["complex64", "complex128"]


@dataclasses.dataclass
class Case:
    """A request, and the framework's answer to it."""

    distribution: str
    fields: str  # The rest of the recipe.
    wanted: np.ndarray
    scale: float | None = None  # stddev + |mean| for a close recipe.


class Picker(random.Random):
    """Random arguments, with many of them at the edges."""

    fixed_count = None  # Set to measure standard distributions on this many elements.

    def word(self, bits=64):
        top = 2**bits
        near = self.randrange(300)
        return self.choice([near, top - 1 - near, top // 2 + near, self.randrange(top)])

    def shape(self):
        if self.fixed_count:
            return (self.fixed_count,)
        sizes = [(), (self.randint(0, 15),), (self.randint(0, 40),), (self.randint(1, 30000),)]
        ranked = [tuple(self.randint(1, 12) for _ in range(rank)) for rank in (2, 3, 4)]
        return self.choice(sizes + ranked)

    def real(self, dtype):
        """A positive number, sometimes a hair from a tie between two values of the dtype."""
        value = 10 ** self.uniform(-3, 3)
        if dtype in FLOATS[:3] and self.random() < 0.3:
            step = 2.0 ** (math.floor(math.log2(value)) - ml_dtypes.finfo(dtype).nmant)
            return (value // step + 0.5 + self.choice([-1e-7, 0, 1e-7])) * step
        return value

    def float_range(self, dtype):
        bounds = [self.real(dtype) * self.choice([-1, 1]) for _ in range(2)]
        return self.choice([(0.0, 1.0), sorted(bounds), sorted(bounds)])

    def moments(self, dtype):
        if self.fixed_count or self.random() < 0.3:
            return 0.0, 1.0
        return self.uniform(-1, 1) * self.real(dtype), self.real(dtype)

    def truncation(self):
        """Bounds in standard deviations: wide, narrow, or off in a tail."""
        low = self.uniform(-3, 2.5)
        choices = [(-2.0, 2.0), (-100.0, 100.0), (-3.0, 0.5), (low, low + self.uniform(0.2, 2))]
        return choices[0] if self.fixed_count else self.choice(choices)

    def probability(self):
        return self.choice([0.0, 1.0, self.random(), self.random()])

    def list_length(self):
        return self.choice([1, 2, 3, 64, self.randint(1, 1500)])

    def probabilities(self, length):
        """They sum to 1, in float32 or float64, and about half are 0."""
        weights = np.array([self.choice([0.0, self.random()]) for _ in range(length)])
        weights[self.randrange(length)] = 0.5
        return (weights / weights.sum()).astype(self.choice(["float32", "float64"]))

    def integer_range(self, least, end):
        """low and high, with least <= low < high <= end."""
        power = 2 ** self.randint(0, (end - least).bit_length())
        span = self.choice([power - 1, power, power + 1, self.randint(1, power), 2**28])
        span = max(1, min(span, end - least))
        low = self.choice([least, end - span, self.randint(least, end - span)])
        return low, low + span

    def permutation_size(self, dtype):
        greatest = 2 ** (ml_dtypes.finfo(dtype).nmant + 1) if dtype in FLOATS else limits(dtype)[1]
        return min(greatest, self.choice([0, 1, 2, 1625, 1626, self.randint(1, 50000)]))


def limits(dtype):
    return (0, 2) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1)


def signed(word):
    return word - 2**64 if word >= 2**63 else word
