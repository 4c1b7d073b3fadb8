"""Recipes for operands whose elements depend on each other, or on other inputs.

A domain bounds each element alone. A *form* says more, such as that indices differ. An operator's
rule asks for one, and the inputs that the operand comes from get it, where their domains allow.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from tensorwell.models._choices import recipe_head
from tensorwell.models._inputs.domains import Domain
from tensorwell.models._inputs.graph import STRING, Graph, Node, Value, integer_range
from tensorwell.models._inputs.overrides import Override, references
from tensorwell.models._inputs.paths import Path, follow

FormRule: TypeAlias = Callable[[Node, "Forms"], None]


@dataclasses.dataclass(frozen=True)
class Form:
    distribution: str
    reason: str
    is_any_order: bool = False
    """Whether it asks only that indices differ, as positions that count up do."""


@dataclasses.dataclass(frozen=True)
class Past:
    """How many tokens a cache holds."""

    length: int
    operand: str | None = None
    """The length for each sequence, as a column, where an input gives it."""
    rows: int = 1


class Forms:
    """The forms that rules have asked for. An input keeps the first that it is given."""

    def __init__(
        self, graph: Graph, domains: Mapping[str, Domain], given: Mapping[str, Override]
    ) -> None:
        """`domains` has the inputs that are inferred, rather than overridden."""
        self.chosen: dict[str, Form] = {}
        self.masks: set[str] = set()
        """The inputs that are used as masks in which 1 keeps a token."""
        self.positions: set[str] = set()
        self.read = {name for override in given.values() for name in references(override.text)}
        """The inputs that other recipes refer to. So that none is circular, these refer to none."""
        self.past: Past | None = None
        self._names = {
            value: name
            for name, value in graph.inputs.items()
            if value.dtype != STRING and "complex" not in str(value.dtype)
        }
        self._domains = domains
        self._changed = {name for name, override in given.items() if override.text}

    def paths(self, value: Value, axis: int | None = None, column: int | None = None) -> list[Path]:
        """The paths to inputs that can still take a form."""
        paths = follow(Path(value, axis, column), self._names.__contains__)
        return [path for path in paths if self._is_open(self._names[path.value])]

    def columns(self, value: Value, column: int) -> list[Path]:
        """The paths from one index along the last axis."""
        if (value.size_of(-1) or 0) <= column:
            return []
        if paths := [path for path in self.paths(value, -1, column) if not path.is_summed]:
            return paths
        whole = self.source(value) if self.paths(value) else None
        return [replace(whole, axis=-1, column=column, reshaped=value.known_shape)] if whole else []

    def column_domain(self, path: Path) -> Domain:
        """The bounds that suit all the elements that a path follows."""
        domain, shape = self.domain(path.value), path.value.known_shape or ()
        if path.axis is None or path.column is None:
            return domain.tightest()
        return domain.column(shape, path.view, path.axis, path.column)

    def source(self, value: Value) -> Path | None:
        """The path to an input of which the value is a copy, perhaps with a number added."""
        paths = follow(Path(value), self._names.__contains__)
        path = paths[0] if len(paths) == 1 else None
        is_copy = path and path.keeps_order and path.is_shift and path.value.size == value.size
        return path if is_copy and value.size else None

    def name(self, source: Value) -> str:
        return self._names[source]

    def domain(self, source: Value) -> Domain:
        return self._domains[self._names[source]]

    def is_overridden(self, value: Value) -> bool:
        path = self.source(value)
        return path is not None and self._names[path.value] not in self._domains

    def is_changed(self, source: Value) -> bool:
        """Whether an input has an override of its values, even one that only adds steps."""
        return self._names.get(source) in self._changed

    def give(self, source: Value, form: Form) -> None:
        if self._is_open(name := self._names[source]):
            self.chosen[name] = form

    def define(self, value: Value, integers: str, reason: str) -> None:
        """Makes an operand hold these integers, if it is a copy of an input."""
        path = self.source(value)
        if path is not None and ("$" not in integers or self.name(path.value) not in self.read):
            text = shaped(integers, value.known_shape or (), path.value, -int(path.offset))
            self.give(path.value, Form(text, reason))

    def fill(self, value: Value, greatest: int, reason: str) -> None:
        """Gives an operand the greatest value up to this one that all its uses allow."""
        for path in self.paths(value):
            domain = self.domain(path.value).tightest()
            if path.is_shift:
                number = int(min(greatest - path.offset, float(domain.high)))
                if domain.allows(number, number):
                    self.give(path.value, Form(f"constant({number})", reason))

    def refer(self, value: Value, shape: Sequence[int]) -> str | None:
        """An operand that has the value's integers in this shape, if it is a copy of an input."""
        if (path := self.source(value)) is None or value.size != math.prod(shape):
            return None
        self.read.add(name := self._names[path.value])
        text = f"${name if re.fullmatch(r'[A-Za-z_][A-Za-z0-9_.]*', name) else json.dumps(name)}"
        if path.value.known_shape == tuple(shape) and not path.offset:
            return text
        return operand(shape, f"reshape({text}){plus(int(path.offset))}")

    def mark_mask(self, value: Value, *, hides_nothing: bool, are_lengths: bool = False) -> None:
        """For a mask in which 1 keeps a token, or for lengths that may be the sums of one."""
        for path in self.paths(value):
            if path.is_summed != are_lengths or path.scale != 1:
                continue
            if path.offset == 0 or are_lengths:
                self.masks.add(self._names[path.value])
                if hides_nothing and self.domain(path.value).allows(1, 1):
                    self.give(path.value, Form("constant(1)", "a mask that hides nothing"))

    def mark_positions(self, value: Value) -> None:
        if (path := self.source(value)) is not None and not path.offset:
            self.positions.add(self._names[path.value])

    def _is_open(self, name: str) -> bool:
        domain = self._domains.get(name)
        if domain is None or domain.decides_shape or domain.is_empty:
            return False
        return name not in self.chosen


def find_forms(
    graph: Graph,
    rules: Mapping[str, FormRule],
    domains: Mapping[str, Domain],
    given: Mapping[str, Override],
) -> Forms:
    forms = Forms(graph, domains, given)
    for node in graph.nodes:
        if (rule := rules.get(node.op)) is not None:
            rule(node, forms)
    return forms


def operand(shape: Sequence[int], distribution: str, dtype: str = "int64") -> str:
    return f"{{{recipe_head(dtype, shape)} {distribution}}}"


def plus(number: int) -> str:
    return f" | add({number})" if number else ""


def shaped(integers: str, shape: Sequence[int], source: Value, added: int = 0) -> str:
    """A distribution for an input, from one that makes its integers in some shape."""
    text = integers + plus(added)
    if source.known_shape != tuple(shape):
        return f"reshape({operand(shape, text)})"
    is_wide = (integer_range(source.dtype) or (0, 0))[0] <= -(2**31)
    return text if is_wide else operand(shape, text)
