"""Where each attention operator has its operands, and how many tokens a call of it has."""

from __future__ import annotations

import dataclasses
import functools

from tensorwell.models._inputs.demands import total
from tensorwell.models._inputs.graph import Node, Value
from tensorwell.models._inputs.paths import summed_mask


@dataclasses.dataclass(frozen=True)
class Attention:
    """Where an operator has each of its operands, if it has one. The queries come first."""

    layout: str = ""
    """The axes that operands share, as `laid_out` takes them."""
    keys: int | None = None
    cache: int | None = None
    mask: int | None = None
    bias: int | None = None
    past_length: int | None = None
    total_length: int | None = None
    key_lengths: int | None = None
    key_lengths_offset: int = 0
    """What `key_lengths` adds to the number of past and new tokens."""
    rotary_table: int | None = None
    positions: int | None = None
    beams: int | None = None
    always_shares: bool = False
    """Whether the cache is always a buffer for both past and new tokens."""
    is_one_step: bool = False


QUERY_LENGTHS = 16
"""The operand with which GroupQueryAttention takes any number of new tokens."""

_MAX_UNKNOWN_OPERATORS = 16
_WITH_WEIGHTS = "b s k, k _, , , 2 b _ _ _"
_GROUPED = "b s _, b t _, b t _, b n p d, b n p d"
ATTENTIONS = {
    "Attention": Attention(
        "b ... _, b ... t _, b ... t _, , b n p _, b n p _, b", keys=1, cache=4, bias=3
    ),
    "com.microsoft.Attention": Attention(_WITH_WEIGHTS, cache=4, mask=3, bias=5, past_length=6),
    "com.microsoft.QAttention": Attention("b s k, k _, , , , , , , 2 b _ _ _", cache=8, mask=5),
    "com.microsoft.QOrderedAttention": Attention(cache=18, mask=17, bias=19),
    "com.microsoft.DecoderMaskedSelfAttention": Attention(
        _WITH_WEIGHTS, cache=4, mask=3, bias=5, past_length=6, beams=8, is_one_step=True
    ),
    "com.microsoft.MultiHeadAttention": Attention(
        "b ..., b t _, b t _, , , , b n p _, b n p _",
        keys=1,
        cache=6,
        mask=4,
        bias=5,
        past_length=8,
        beams=9,
    ),
    "com.microsoft.DecoderMaskedMultiHeadAttention": Attention(
        "b ..., b t _, b t _, , , b n p _, b n p _",
        keys=1,
        cache=5,
        mask=3,
        bias=4,
        past_length=7,
        beams=9,
        is_one_step=True,
    ),
    "com.microsoft.GroupQueryAttention": Attention(
        f"{_GROUPED}, , , , , b s",
        cache=3,
        bias=10,
        key_lengths=5,
        total_length=6,
        rotary_table=7,
        key_lengths_offset=-1,
        positions=9,
    ),
    "com.microsoft.DynamicSparseAttention": Attention(
        _GROUPED,
        cache=3,
        key_lengths=9,
        total_length=10,
        rotary_table=11,
        positions=13,
        key_lengths_offset=-1,
        always_shares=True,
    ),
    "com.microsoft.SparseAttention": Attention(
        _GROUPED,
        cache=3,
        total_length=7,
        key_lengths=8,
        rotary_table=9,
        always_shares=True,
    ),
}


class Step:
    """The numbers of tokens in one call of an attention operator. None is unknown."""

    def __init__(self, node: Node) -> None:
        self.node, self.kind = node, ATTENTIONS[node.op]
        query, keys, cache = node.operand(0), self.at(self.kind.keys), self.at(self.kind.cache)
        query = _nearest_shaped(query)
        self.batch = query.size_of(0)
        self.queries = _tokens(query)
        self.new = _tokens(keys) if self.has(self.kind.keys) else self.queries
        self.room = cache.size_of(-2) if self.has(self.kind.cache) else 0
        self.shares = self.has(self.kind.cache) and self._is_buffer(cache)
        """Whether the cache holds the new tokens too, rather than growing by them."""
        self.most = self.room if self.shares else total(self.room, self.new)
        """The most keys that the operands can stand for."""
        self.slides = bool(node.attributes.get("sliding_window_cache"))
        """Whether the cache drops its oldest tokens."""
        if self.slides and self.given is not None:
            self.most = self.given

    def _is_buffer(self, cache: Value) -> bool:
        if self.kind.always_shares or self.has(self.kind.past_length):
            return True
        if self.kind.total_length is None or len(self.node.outputs) < 2:
            return False
        before, after = ((value.stated or ())[2:3] for value in (cache, self.node.outputs[1]))
        return before == after and before not in ((), (None,))

    def has(self, position: int | None) -> bool:
        return position is not None and self.node.has(position)

    def at(self, position: int | None) -> Value:
        return Value("") if position is None else self.node.operand(position)

    @functools.cached_property
    def given(self) -> int | None:
        """The number of keys, where constants or overrides state it, or a mask's sum gives it."""
        kind = self.kind
        for position, added in (
            (kind.total_length, 0),
            (kind.key_lengths, -kind.key_lengths_offset),
            (kind.past_length, self.new),
        ):
            known = self.at(position).constant
            if known is not None and known.size:
                return total(int(known.max()), added)
        if (mask := summed_mask(self.at(kind.total_length))) is None:
            return None
        known = mask.value.constant
        most = mask.value.size_of(-1) if known is None else int(known.sum(-1).max(initial=0))
        return total(most, int(mask.offset))

    @property
    def needs_first_step(self) -> bool:
        """Whether onnxruntime refuses these queries after any past tokens."""
        if self.kind.total_length is None or self.node.has(QUERY_LENGTHS):
            return False
        is_sparse = self.node.op.endswith(".SparseAttention")
        return (self.queries or 0) > 1 and (is_sparse or (self.batch or 0) > 1)

    @property
    def keys(self) -> int | None:
        """The number of past and new tokens: as many as the operands have room for."""
        if self.given is not None or self.most is None:
            return self.given
        if not self.shares and self.kind.total_length is None:
            return self.most
        if self.needs_first_step:
            return self.new
        mask, limits = self.at(self.kind.mask), [self.at(self.kind.bias).size_of(-1)]
        limits += [mask.size_of(-1) if mask.rank != 1 else None, self._longest_layout]
        limits += [self.at(self.kind.rotary_table).size_of(0)]
        return min([self.most, *(n for n in limits if n is not None and n >= (self.new or 1))])

    @property
    def reason(self) -> str:
        past = max((self.keys or 0) - (self.new or 0), 0)
        return f"agrees with {past} past and {self.new} new tokens in {self.node.op.split('.')[-1]}"

    @property
    def _longest_layout(self) -> int | None:
        blocks, size = (
            self.node.operand(5).size_of(1),
            self.node.attributes.get("sparse_block_size"),
        )
        return None if blocks is None or size is None else (blocks - 1) * size


def _nearest_shaped(query: Value) -> Value:
    """Whatever unknown operators make the queries, they keep the batch and the tokens."""
    value = query
    for _ in range(_MAX_UNKNOWN_OPERATORS):
        if _tokens(value) is not None or value.producer is None:
            break
        value = value.producer.operand(0)
    return value if value.rank == 3 and query.rank in (None, 3) else query


def _tokens(value: Value) -> int | None:
    """Of [batch, tokens, width], [batch, heads, tokens, width] or a packed tensor of five axes."""
    return value.size_of(1 if value.rank == 5 else -2)
