"""What a check raises or returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from tensorwell._plan import Plan
from tensorwell.testing._words import listing, plural


class CheckFailure(AssertionError):
    """The kernel is wrong, or the test could not have shown that it is.

    Attributes:
        plan: The inputs of the failing case, with their sizes, distributions and seeds. It is None
            from `compare`.
        dims: The value of each of the plan's dims.
        layouts: The layout of each input and output.
    """

    def __init__(
        self, message: str, plan: Plan | None = None, layouts: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.plan = plan
        self.dims = {} if plan is None else dict(plan.dims)
        self.layouts = dict(layouts or {})


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """What a check that passed has covered."""

    cases: int
    """How many cases the kernel passed."""
    declined: Mapping[str, tuple[str, ...]]
    """Each layout for which the kernel raised an exception, with the buffers that had it."""
    left_out: int
    """How many more cases proved nothing, as when the reference overflowed."""

    def __str__(self) -> str:
        text = f"The kernel passed {plural(self.cases, 'case')}."
        if self.declined:
            layouts = (f"{layout} {listing(names)}" for layout, names in self.declined.items())
            text += f" It declined these layouts: {'; '.join(layouts)}."
        if self.left_out:
            text += f" The reference had no usable result in {self.left_out} more."
        return text
