"""What the reader of each format provides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from tensorwell.models._inputs.forms import FormRule
from tensorwell.models._inputs.graph import Graph, Input


class Model(Protocol):
    @property
    def inputs(self) -> Sequence[Input]: ...

    @property
    def order(self) -> Sequence[str]:
        """The inputs' names, in the order in which a runtime takes them by position."""

    @property
    def benchmark_flags(self) -> Sequence[str] | None:
        """The flags that make benchmark_model run this graph, or None if it cannot."""

    @property
    def string_terminator(self) -> bytes:
        """What follows each string in a raw file, for the tools that run this format."""

    @property
    def form_rules(self) -> Mapping[str, FormRule]: ...

    def trace(self) -> Graph:
        """The graph, whose shapes are unknown until it is evaluated."""
