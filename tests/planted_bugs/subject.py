"""A kernel to check, with its reference and its wrong versions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tensorwell import testing


@dataclass(frozen=True)
class Subject:
    """`kernel` is right, and `bugs` maps a description of each mistake to a kernel that makes it.

    The fields from `reference` to `device` are the arguments of `tensorwell.testing.check`.
    """

    name: str
    language: str
    kernel: Callable
    reference: Callable
    inputs: Mapping[str, Any]
    dims: Mapping[str, Any] | None = None
    outputs: Mapping[str, str] | None = None
    layouts: Any = None
    device: str | None = None
    bugs: Mapping[str, Callable] = field(default_factory=dict)

    def check(self, kernel=None, seed=0):
        """Checks `kernel`, or else the right version, with the checker's default settings."""
        return testing.check(
            self.kernel if kernel is None else kernel,
            self.reference,
            self.inputs,
            dims=self.dims,
            outputs=self.outputs,
            layouts=self.layouts,
            device=self.device,
            seed=seed,
        )
