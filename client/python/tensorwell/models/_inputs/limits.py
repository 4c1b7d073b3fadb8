"""Limits on what reading one model may cost.

A small file can stand for a vast graph, since its parts may be used many times over. So anything
that may grow faster than the file is charged to one budget of bytes, and anything large is charged
before it is made. That bounds the time too.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_RANK = 64
MAX_NESTING = 100

_MIB = 1 << 20
_LEAST_BUDGET, _MOST_BUDGET = 256 * _MIB, 4096 * _MIB
_BUDGET_PER_MODEL_BYTE = 64

NODE_BYTES = 2048
PART_BYTES = 256
"""The charge for an operand, an attribute or a tensor."""
INTEGER_BYTES = 40
"""The charge for an integer in a list."""


class ModelError(Exception):
    """A model cannot be read. The message follows its name."""


class Cause(enum.Enum):
    NODES = "its nodes, with each function and subgraph counted at every use"
    TABLES = "its tables, with each shared one counted at every use"
    CONSTANTS = "its constants, and those computed from them"
    SHAPES = "the inference of its shapes"
    BOUNDS = "the bounds of its values"
    NAMES = "matching its inputs by name"


@dataclasses.dataclass
class _Budget:
    limit: int = _LEAST_BUDGET
    total: int = 0
    shares: collections.Counter[Cause] = dataclasses.field(default_factory=collections.Counter)


_budget: ContextVar[_Budget] = ContextVar("budget")


@contextmanager
def budgeted() -> Iterator[None]:
    """Starts a budget, which `spend` charges on this thread. It is as large as any outer one."""
    token = _budget.set(_Budget(_budget.get(_Budget()).limit))
    try:
        yield
    finally:
        _budget.reset(token)


def allow_for(model_bytes: int) -> None:
    """A larger model gets a larger budget."""
    _budget.get().limit = min(_LEAST_BUDGET + _BUDGET_PER_MODEL_BYTE * model_bytes, _MOST_BUDGET)


def spend(size: int, cause: Cause) -> None:
    budget = _budget.get()
    budget.total += size
    budget.shares[cause] += size
    if budget.total > budget.limit:
        ((greatest, _),) = budget.shares.most_common(1)
        raise ModelError(
            f"is too complex: reading it would take over {budget.limit // _MIB} MiB, the limit for "
            f"a model of its size, mostly for {greatest.value}"
        )


def check_rank(name: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ModelError(f"gives the tensor {name!r} {rank} axes; the limit is {MAX_RANK}")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ModelError(
            f"nests functions or subgraphs over {MAX_NESTING} deep, or has one that calls itself"
        )
