"""What attention operators allow in their operands."""

from __future__ import annotations

import math

import numpy as np

from tensorwell.models._inputs import use_rules as uses
from tensorwell.models._inputs.domains import FREE, Domain, between
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, Node, Operator, Rule
from tensorwell.models._inputs.limits import INTEGER_BYTES, Cause, spend
from tensorwell.models._inputs.onnx.attention.steps import (
    ATTENTIONS,
    QUERY_LENGTHS,
    Attention,
    Step,
)
from tensorwell.models._inputs.shape_rules import output_size


def _lengths(node: Node, position: int) -> Domain:
    """For the operands that count past tokens, or past and new ones."""
    step = Step(node)
    if (keys := step.keys) is None or step.new is None:
        return FREE
    offsets = {
        step.kind.key_lengths: step.kind.key_lengths_offset,
        step.kind.past_length: -step.new,
    }
    offset, least = offsets.get(position, 0), min(step.new, keys)
    return between(least + offset, keys + offset, step.reason, spans_range=True)


def _mask_index(node: Node, position: int) -> Domain:
    """A mask with one axis holds lengths. They may be followed by starts, or by running sums."""
    step, mask = Step(node), node.operand(position)
    keys, batch, count = step.keys, step.batch, mask.size_of(0)
    if mask.rank != 1 or not keys or not batch or count is None or count > MAX_CONSTANT_SIZE:
        return FREE
    # Padding after a cache would hide the new tokens.
    least, reason = keys if step.room else 1, f"holds the lengths of the keys of {node.op}"
    if count == 3 * batch + 2 and step.queries:
        starts = np.arange(batch + 1)
        exact = np.concatenate([np.full(batch, keys), starts * step.queries, starts * keys])
        return between(exact, exact, reason)
    is_length = np.arange(count) < batch if count == 2 * batch else np.ones((), bool)
    return between(least * is_length, keys * is_length, reason, spans_range=True)


def _unpadded_keys(node: Node, position: int) -> Domain:
    """The queries are the last of the keys, so a causal mask needs as many keys at least."""
    step = Step(node)
    lengths = uses.lengths_along(node, node.operand(1), -2)
    is_causal = node.attributes.get("is_causal") and step.queries
    return (
        lengths.within(min(step.queries or 1, float(lengths.high)), math.inf)
        if is_causal
        else lengths
    )


def _beam_count(node: Node, position: int) -> Domain:
    count = node.operand(position + 1).size_of(1) or 1
    return between(count, count, f"counts the beams of {node.op}")


def _beam(node: Node, position: int) -> Domain:
    return uses.indices(node.operand(position).size_of(1) or 1, f"picks a beam of {node.op}")


def _new_tokens(node: Node, position: int) -> Domain:
    count = Step(node).queries
    return FREE if count is None else between(count, count, f"counts the new tokens of {node.op}")


def _block_layout(node: Node, position: int) -> Domain:
    """A causal band of blocks in CSR form, as wide as the columns' operand has room for."""
    starts, room = node.operand(5).size_of(1), node.operand(6).size_of(1)
    if starts is None or room is None or not 1 < starts <= room + 1 <= MAX_CONSTANT_SIZE:
        return FREE
    spend(INTEGER_BYTES * room, Cause.BOUNDS)
    rows = np.arange(1, starts)
    width = int(np.searchsorted(np.cumsum(rows[::-1]), room, side="right"))
    counts = np.minimum(rows, width)
    if position == 5:
        exact = np.concatenate([[0], np.cumsum(counts)])
    else:
        columns = [np.arange(row - count, row) for row, count in zip(rows, counts, strict=True)]
        exact = np.concatenate([*columns, np.zeros(room - counts.sum())])
    return between(exact, exact, f"lays out a causal band of blocks for {node.op}")


def first_selected(node: Node, position: int) -> Domain:
    """Each query selects the first key alone, which is the only one that all are sure to see."""
    width = min(node.operand(position).size_of(-1) or 1, MAX_CONSTANT_SIZE)
    exact = np.where(np.arange(width) == 0, 0, -1)
    return between(exact, exact, f"selects the first key for {node.op}")


def exactly(number: int, what: str) -> Rule:
    return lambda node, _: between(number, number, f"{what} in {node.op}")


def _has_operand(other: int) -> Rule:
    return lambda node, _: between(node.has(other), node.has(other), f"is a flag of {node.op}")


def _rotary_positions(node: Node, position: int) -> Domain:
    """A single position is that of the first token."""
    table, source = node.operand(2), node.operand(0)
    if node.operand(position).rank in (0, 1) and node.operand(position).size == 1:
        return uses.window_starts([table.size_of(0)], [source.size_of(-2)], table.name)
    return uses.rows_of(table, 0)


def _operator(kind: Attention) -> dict[int, Rule]:
    rules: dict[int | None, Rule] = {
        **dict.fromkeys((kind.past_length, kind.total_length, kind.key_lengths), _lengths),
        kind.mask: _mask_index,
        kind.beams: _beam,
    }
    if kind.rotary_table is not None:
        rules[kind.positions] = uses.index_into(kind.rotary_table, axis=0)
    if kind.beams is not None and kind.is_one_step:
        rules[kind.beams - 1] = _beam_count
    return {position: rule for position, rule in rules.items() if position is not None}


_SCALE = uses.positive_argument
_NO_GLOBAL_TOKENS = exactly(0, "makes no token global")
_OWN_RULES: dict[str, Operator] = {
    "Attention": {6: _unpadded_keys},
    "com.microsoft.QAttention": {0: uses.quantized, 3: _SCALE, 4: _SCALE},
    "com.microsoft.GroupQueryAttention": {12: _SCALE, 13: _SCALE, QUERY_LENGTHS: _new_tokens},
    "com.microsoft.SparseAttention": {5: _block_layout, 6: _block_layout},
    "com.microsoft.DynamicSparseAttention": {7: first_selected, 8: exactly(1, "counts one key")},
}
OPERATORS: dict[str, Operator] = {
    **{op: {**_operator(kind), **_OWN_RULES.get(op, {})} for op, kind in ATTENTIONS.items()},
    "RotaryEmbedding": {3: uses.index_into(1, axis=0)},
    "com.microsoft.RotaryEmbedding": {1: _rotary_positions},
    "com.microsoft.MRotaryEmbedding": {1: uses.index_into(2, axis=0)},
    "com.microsoft.RelativePositionBias": {1: output_size(-2), 2: output_size(-1)},
    "com.microsoft.LongformerAttention": {6: _NO_GLOBAL_TOKENS},
    "com.microsoft.QOrderedLongformerAttention": {12: _NO_GLOBAL_TOKENS},
    "com.microsoft.DecoderAttention": {
        9: _has_operand(6),
        10: _has_operand(6),
        11: _has_operand(5),
    },
    "com.microsoft.AttnLSTM": {
        4: lambda node, _: uses.lengths_along(node, node.operand(0), 0),
        12: lambda node, _: uses.lengths_along(node, node.operand(11), 1),
    },
}
