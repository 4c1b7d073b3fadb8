"""Plausible values for inputs whose names or uses show their roles, such as attention masks.

A role applies only where its values lie within the input's domain.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._inputs.domains import FREE, Domain
from tensorwell.models._inputs.forms import Forms
from tensorwell.models._inputs.graph import STRING, Dim, Input, integer_range
from tensorwell.models._inputs.limits import PART_BYTES, Cause, spend

_MASK = re.compile(r"(^|_)masks?(_|$)")
_ATTENTION = re.compile(r"att(entio)?n|input_mask|padding_mask|pixel_mask")
_TRUE_ON_PADDING = re.compile(r"key_padding_mask")
_POSITIONS = re.compile(r"(^|_)(position_?ids?|positions?|pos_ids?|input_pos)(_|$)")
_SEGMENTS = re.compile(r"(type|segment)_ids?(_|$)")
_TOKENS = re.compile(r"(^|_)(ids?|tokens?)(_|$)")
_LENGTHS = re.compile(r"(^|_)(seq)?(len|length)s?(_|$)")
_CACHE = re.compile(r"(^|_)(past|cache)(_|$)")
_USES_CACHE = re.compile(r"use_cache")
_FACTOR = re.compile(r"(^|_)(scales?|scale_factor|speed|temperature)(_\d+)?$")


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    """An input that has no override."""

    declared: Input
    shape: tuple[int, ...]
    domain: Domain
    use: re.Pattern[str] | None = None
    """The kind of name that its use in the graph stands in for."""

    @functools.cached_property
    def words(self) -> str:
        """The name in lower case, with underscores between its words."""
        parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.declared.name)
        return re.sub(r"[\W_]+", "_", parted).lower()

    @property
    def is_integer(self) -> bool:
        return integer_range(self.declared.dtype) is not None

    def named(self, pattern: re.Pattern[str]) -> bool:
        return pattern is self.use or pattern.search(self.words) is not None


@dataclasses.dataclass(frozen=True)
class Role:
    reason: str
    distribution: str | None = None
    """None keeps the distribution that the domain gives."""
    steps: str = ""


def cache_flags(
    inputs: Sequence[Input], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, NDArray[Any]]:
    """The values of the flags that turn a cache on, which decide the branch that runs."""
    candidates = [Candidate(one, shapes[one.name], FREE) for one in inputs]
    flags = [c for c in candidates if _is_cache_flag(c) and math.prod(c.shape) == 1]
    has_cache = any(map(_is_cache, candidates))
    return {c.declared.name: np.ones(c.shape, bool) for c in flags if has_cache}


def assign_roles(candidates: Sequence[Candidate], forms: Forms) -> dict[str, Role]:
    """What the graph shows of an input counts for more than its name."""
    usable = [
        dataclasses.replace(c, use=_MASK if c.declared.name in forms.masks else _POSITIONS)
        if c.declared.name in forms.masks or c.declared.name in forms.positions
        else c
        for c in candidates
        if 0 not in c.shape and c.declared.dtype != STRING and "complex" not in c.declared.dtype
    ]
    named = _named_roles(usable, forms)
    counting = {c.declared.name for c in usable if c.named(_POSITIONS)} & named.keys()
    return named | {
        name: Role(form.reason, form.distribution)
        for name, form in forms.chosen.items()
        if not (form.is_any_order and name in counting)
    }


def _named_roles(usable: Sequence[Candidate], forms: Forms) -> dict[str, Role]:
    # Each of these is compared with every other input.
    matched = sum(any(map(c.named, (_MASK, _LENGTHS, _POSITIONS))) for c in usable)
    spend(matched * sum(PART_BYTES + len(c.words) for c in usable), Cause.NAMES)
    has_cache = forms.past is not None or any(map(_is_cache, usable))
    roles: dict[str, Role] = {}
    # For each mask or sequence that is padded, the name of the lengths that it is padded to.
    groups: dict[Candidate, str] = {}
    for c in usable:
        if _is_mask(c):
            role = _mask(c, groups, has_cache)
        elif c.is_integer and c.named(_POSITIONS):
            role = _positions(c, usable, has_cache, forms)
        elif c.is_integer and c.named(_SEGMENTS) and c.domain.is_free:
            role = Role("segment ids", "uniform(0,2)")
        elif _is_cache_flag(c):
            role = Role("turns the cache on", "constant(1)") if has_cache else None
        elif "float" in c.declared.dtype and c.named(_FACTOR) and c.domain.allows(0.5, 1.5):
            role = Role("a factor near 1", "uniform(0.5,1.5)")
        else:
            role = None
        if role is not None and not c.domain.decides_shape:
            roles[c.declared.name] = role
    for c in usable:
        if c.declared.name in forms.chosen:
            continue
        is_vector = len(c.shape) < 2 or c.shape[1:] == (1,)
        if (
            c.is_integer
            and c.named(_LENGTHS)
            and is_vector
            and (role := _lengths(c, usable, groups))
        ):
            roles[c.declared.name] = role
    return roles | _padded_tokens(usable, groups, roles)


def _is_cache(c: Candidate) -> bool:
    return c.named(_CACHE) and len(c.shape) > 2 and 0 not in c.shape


def _is_cache_flag(c: Candidate) -> bool:
    return c.declared.dtype == "bool" and c.named(_USES_CACHE)


def _is_mask(c: Candidate) -> bool:
    if c.use is _MASK:
        return len(c.shape) > 0
    return c.named(_MASK) and (len(c.shape) == 2 or (len(c.shape) > 0 and c.named(_ATTENTION)))


def _mask(mask: Candidate, groups: dict[Candidate, str], has_cache: bool) -> Role | None:
    if len(mask.shape) > 2 and "float" in mask.declared.dtype and mask.use is not _MASK:
        is_valid = mask.domain.allows(0, 0)
        return Role("an additive mask that hides nothing", "constant(0)") if is_valid else None
    kept, hidden = (0, 1) if mask.named(_TRUE_ON_PADDING) and mask.use is not _MASK else (1, 0)
    if not mask.domain.allows(kept, kept):
        return None
    # Padding between the cache and the new tokens would hide those tokens.
    if len(mask.shape) > 2 or has_cache or not mask.domain.allows(0, 1):
        return Role("a mask that hides nothing", f"constant({kept})")
    groups[mask] = _new_group(groups)
    steps = f" | pad(lengths={groups[mask]}{',fill=1' * hidden})"
    return Role(f"a mask: {('zeros', 'ones')[kept]}, then padding", f"constant({kept})", steps)


def _positions(
    c: Candidate, others: Sequence[Candidate], has_cache: bool, forms: Forms
) -> Role | None:
    count = c.shape[-1] if c.shape else 1
    masks = [other for other in others if _is_mask(other) and len(other.shape) == 2]
    # A longer mask also covers a cache, which the new positions follow.
    start = max(_nearest(c, masks).shape[-1] - count, 0) if masks and has_cache else 0
    past = forms.past
    start = start if past is None else past.length
    limits = integer_range(c.declared.dtype) or (0, 0)
    if not c.shape or not c.domain.allows(start, start + count - 1) or start + count > limits[1]:
        return None
    reason = "positions, which count up"
    if past is None or past.operand is None or c.declared.name in forms.read:
        return Role(reason, f"iota({start})")
    is_aligned = past.rows == 1 or c.shape[-2:-1] == (past.rows,)
    return Role(reason, f"iota | add({past.operand})" if is_aligned else f"iota({start})")


def _lengths(
    c: Candidate, others: Sequence[Candidate], groups: dict[Candidate, str]
) -> Role | None:
    batch = c.shape[0] if c.shape else 1
    sequences = [o for o in others if o is not c and len(o.shape) > 1 and o.shape[0] == batch]
    if not sequences or c.domain.is_exact or c.domain.spans_range:
        return None
    sequence = _nearest(c, sequences)
    axes = sequence.declared.axes or ()
    open_axes = [i for i, axis in enumerate(axes) if i > 0 and isinstance(axis, Dim)]
    most = sequence.shape[open_axes[-1] if open_axes else 1]
    if not c.domain.allows(most, most):
        return None
    reason = f"the lengths of {sequence.declared.name}"
    if c.domain.decides_shape or not c.domain.allows(1, most):
        return Role(f"{reason}, which has no padding", f"constant({most})")
    masks = [mask for mask in groups if _are_aligned(mask, sequence)]
    group = groups[_nearest(c, masks)] if masks else _new_group(groups)
    groups.setdefault(sequence, group)
    return Role(reason, f"lengths({group},{most})")


def _padded_tokens(
    candidates: Sequence[Candidate], groups: Mapping[Candidate, str], roles: Mapping[str, Role]
) -> dict[str, Role]:
    """Ids are 0 wherever their mask or their lengths say that there is padding."""
    padded = {}
    for c in candidates:
        role = roles.get(c.declared.name)
        is_tokens = (
            c.is_integer and len(c.shape) <= 2 and (c.named(_TOKENS) or c.domain.spans_range)
        )
        partners = [other for other in groups if _are_aligned(other, c)]
        if not is_tokens or not partners or _is_mask(c) or c.named(_POSITIONS):
            continue
        if c.domain.allows(0, 0) and not c.domain.decides_shape:
            partner = _nearest(c, partners)
            reason = "padded" if partner is c else f"padded as {partner.declared.name} is"
            padded[c.declared.name] = Role(
                f"{role.reason}; {reason}" if role else reason,
                role.distribution if role else None,
                f" | pad(lengths={groups[partner]})",
            )
    return padded


def _are_aligned(a: Candidate, b: Candidate) -> bool:
    """Whether two inputs run along one sequence, rather than having equal sizes by chance."""
    last_axes = [(c.declared.axes or [None])[-1] for c in (a, b)]
    names = {axis.name for axis in last_axes if isinstance(axis, Dim) and axis.is_named}
    return a.shape == b.shape and len(names) < 2


def _nearest(c: Candidate, others: Sequence[Candidate]) -> Candidate:
    """The one whose name is most alike, as `decoder_attention_mask` is to `decoder_input_ids`."""
    own = set(c.words.split("_"))

    def likeness(other: Candidate) -> int:
        words = set(other.words.split("_"))
        return len(own & words) - len(words - own)

    return max(others, key=likeness)


def _new_group(groups: Mapping[Candidate, str]) -> str:
    count = len(set(groups.values()))
    return f"text{count + 1}" if count else "text"
