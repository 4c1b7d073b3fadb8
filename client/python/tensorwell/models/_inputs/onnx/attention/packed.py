"""onnxruntime's operators on sequences that are packed end to end, or kept in pages."""

from __future__ import annotations

from collections.abc import Iterator

from tensorwell.models._inputs import index_forms
from tensorwell.models._inputs import use_rules as uses
from tensorwell.models._inputs.demands import Demand, at_least, total
from tensorwell.models._inputs.domains import Domain
from tensorwell.models._inputs.forms import FormRule, Forms, operand
from tensorwell.models._inputs.graph import Node, Operator, Value
from tensorwell.models._inputs.onnx.attention.operators import exactly, first_selected
from tensorwell.models._inputs.size_rules import SizeRule, product

_CACHE, _OFFSETS, _PAST_LENGTHS, _BLOCK_TABLE = 3, 5, 6, 7
_SLOTS = {"com.microsoft.PagedAttention": 10, "com.microsoft.SparsePagedAttention": 8}
_ROTARY_TABLES = {"com.microsoft.PagedAttention": 8, "com.microsoft.SparsePagedAttention": 14}


def _split_tokens(node: Node, forms: Forms, offsets: Value, longest: int | None = None) -> None:
    """Gives running sums of the lengths of sequences, none empty, that hold all the tokens."""
    tokens, count = node.operand(0).size_of(0), (offsets.size or 1) - 1
    if tokens is None or count < 1 or offsets.rank != 1:
        return
    if count <= tokens and (longest is None or tokens - count < longest):
        text = f"offsets({operand([count], f'partition({tokens},min=1)')})"
    else:  # A random length might not fit.
        text = operand([count + 1], f"iota(0,{tokens}) | div({count})")
    forms.define(offsets, text, f"splits {tokens} tokens into {count} sequences for {node.op}")


def _lengths(forms: Forms, offsets: Value) -> str | None:
    count = (offsets.size or 1) - 1
    if count < 1 or (sums := forms.refer(offsets, [count + 1])) is None:
        return None
    return operand([count], f"{sums}[1:] | add({operand([count], f'{sums}[:-1] | mul(-1)')})")


def _offsets_at(position: int) -> FormRule:
    return lambda node, forms: _split_tokens(node, forms, node.operand(position))


def _packed_at(position: int) -> FormRule:
    """The operand there lists the places of the tokens, and then those of the padding."""

    def rule(node: Node, forms: Forms) -> None:
        places, offsets = node.operand(position), node.operand(position + 1)
        _split_tokens(node, forms, offsets, places.size_of(1))
        if places.rank == 2 and forms.paths(places) and (lengths := _lengths(forms, offsets)):
            shape, size = places.known_shape or (), places.size or 0
            if shape[:1] == ((offsets.size or 0) - 1,):
                kept = operand(shape, f"constant(1) | pad(lengths={lengths})")
                order = operand([size], f"argtop({operand([size], f'reshape({kept})')})")
                forms.define(places, f"reshape({order})", f"places the tokens of {node.op}")

    return rule


def _paged(node: Node, forms: Forms) -> None:
    offsets, past, table = (node.operand(i) for i in (_OFFSETS, _PAST_LENGTHS, _BLOCK_TABLE))
    page, tokens = node.operand(_CACHE).size_of(1), node.operand(0).size_of(0)
    if not page or not tokens or table.known_shape is None or table.rank != 2:
        return
    count, pages = table.known_shape
    room = min(pages * page, node.operand(_ROTARY_TABLES[node.op]).size_of(0) or 2**62)
    index_forms.differ(forms, table, None)
    _split_tokens(node, forms, offsets, room)
    if past.known_shape != (count,) or offsets.known_shape != (count + 1,):
        return
    if forms.paths(past) and (lengths := _lengths(forms, offsets)):
        spare = operand([count], f"{lengths} | mul(-1) | add({room + 1}) | clip(1)")
        forms.define(past, f"uniform(0,{spare})", f"leaves room for the new tokens of {node.op}")
    slots = node.operand(_SLOTS[node.op])
    if slots.known_shape == (tokens,) and forms.paths(slots):
        sums, starts = forms.refer(offsets, [count + 1]), forms.refer(past, [count])
        blocks = forms.refer(table, [count * pages])
        if sums and starts and blocks:
            text = _slots(sums, starts, blocks, tokens, count, pages, page)
            forms.define(slots, text, f"follows the block table of {node.op}")
        else:
            index_forms.differ(forms, slots, None)


def _slots(
    sums: str, starts: str, blocks: str, tokens: int, count: int, pages: int, page: int
) -> str:
    """Where each new token goes in the cache, after the past tokens of its sequence."""
    begun = operand([tokens + 1], f"count({sums}[1:]) | cumsum")
    before = operand([count], f"{sums}[:-1] | mul(-1) | add({starts})")
    shifts = operand([count], f"iota(0,{pages * page}) | add({before})")
    place = f"take({shifts},{begun}[:-1]) | add({operand([tokens], 'iota')})"
    block, within = (operand([tokens], f"{place} | {step}({page})") for step in ("div", "mod"))
    return f"take({blocks},{block}) | mul({page}) | add({within})"


def _slot(node: Node, position: int) -> Domain:
    count = product((node.operand(_CACHE).shape or [None])[:2]) or 1
    return uses.indices(count, f"indexes {count} slots of {node.operand(_CACHE).name}")


def _place(node: Node, position: int) -> Domain:
    return uses.indices(node.operand(position).size or 1, f"places the tokens of {node.op}")


def _sequence_sizes(position: int) -> SizeRule:
    def rule(node: Node) -> Iterator[Demand]:
        count = total(node.operand(position).size_of(0), -1)
        yield at_least(count, 1)
        yield at_least(node.operand(0).size_of(0), count, is_wish=True)

    return rule


def _packed_sizes(position: int) -> SizeRule:
    def rule(node: Node) -> Iterator[Demand]:
        places = node.operand(position)
        yield Demand(node.operand(position + 1).size_of(0), total(places.size_of(0), 1))
        yield from _sequence_sizes(position + 1)(node)
        yield at_least(places.size, node.operand(0).size_of(0))

    return rule


def _paged_sizes(node: Node) -> Iterator[Demand]:
    cache, table = node.operand(_CACHE), node.operand(_BLOCK_TABLE)
    tokens, count = node.operand(0).size_of(0), table.size_of(0)
    yield Demand(node.operand(_PAST_LENGTHS).size_of(0), count)
    yield Demand(node.operand(_OFFSETS).size_of(0), total(count, 1))
    yield from _sequence_sizes(_OFFSETS)(node)
    yield from (Demand(node.operand(i).size_of(0), tokens) for i in (1, 2, _SLOTS[node.op]))
    yield at_least(product([table.size, cache.size_of(1)]), tokens)
    yield at_least(cache.size_of(0), table.size, is_wish=True)


_BLOCKS = uses.index_into(_CACHE, axis=0)
_NO_BOUNDS = exactly(0, "states no bound")
OPERATORS: dict[str, Operator] = {
    "com.microsoft.PagedAttention": {_BLOCK_TABLE: _BLOCKS, 10: _slot, 16: _NO_BOUNDS},
    "com.microsoft.SparsePagedAttention": {
        _BLOCK_TABLE: _BLOCKS,
        8: _slot,
        21: _NO_BOUNDS,
        9: first_selected,
        10: exactly(1, "counts one key"),
    },
    "com.microsoft.RemovePadding": {
        1: lambda node, _: uses.lengths_along(node, node.operand(0), 1)
    },
    "com.microsoft.RestorePadding": {1: _place},
}

# Where each operator that needs nothing more has the running sums of its sequences' lengths.
_VARIABLE_LENGTH = {
    "com.microsoft.GatedDeltaNet": 3,
    "com.microsoft.PackedSparseAttentionIndexer": 6,
    "com.microsoft.VarlenCausalConvWithState": 2,
    "com.microsoft.VarlenNGramHashMapping": 3,
}
_PACKED = {"com.microsoft.PackedAttention": 3, "com.microsoft.PackedMultiHeadAttention": 4}
SIZE_RULES: dict[str, SizeRule] = {
    **{op: _sequence_sizes(position) for op, position in _VARIABLE_LENGTH.items()},
    **{op: _packed_sizes(position) for op, position in _PACKED.items()},
    **dict.fromkeys(_SLOTS, _paged_sizes),
}
FORM_RULES: dict[str, FormRule] = {
    **{op: _offsets_at(position) for op, position in _VARIABLE_LENGTH.items()},
    **{op: _packed_at(position) for op, position in _PACKED.items()},
    **dict.fromkeys(_SLOTS, _paged),
    "com.microsoft.RemovePadding": lambda node, forms: forms.mark_mask(
        node.operand(1), hides_nothing=False, are_lengths=True
    ),
    "com.microsoft.RestorePadding": index_forms.second_operand,
}
