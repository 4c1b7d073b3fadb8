"""What attention operators demand of sizes, and the shapes of their outputs."""

from __future__ import annotations

from collections.abc import Iterator

from tensorwell.models._inputs.demands import Demand, Relation, at_least, multiple, total
from tensorwell.models._inputs.graph import Node
from tensorwell.models._inputs.onnx.attention.steps import ATTENTIONS, Step
from tensorwell.models._inputs.paths import summed_mask
from tensorwell.models._inputs.size_rules import SizeRule, all_of, give, laid_out, product


def _sizes(node: Node) -> Iterator[Demand]:
    step = Step(node)
    kind, keys = step.kind, step.keys
    _give_shapes(step)
    yield from laid_out(kind.layout)(node)
    yield at_least(step.queries, 1)
    if kind.keys is not None:
        yield from _heads(node)
    yield from _cached_heads(step)
    yield Demand(step.at(kind.key_lengths).size, step.batch)
    if kind.is_one_step:
        yield Demand(step.queries, 1)
    if step.shares:
        yield at_least(step.room, step.new if step.given is None or step.slides else step.given)
    if kind.total_length is not None:
        yield from _total_length(step)
    mask, bias = step.at(kind.mask), step.at(kind.bias)
    if mask.rank == 1 and step.batch is not None:
        is_paired = mask.size_of(0) in (2 * step.batch, 3 * step.batch + 2)
        yield Demand(step.batch if is_paired else mask.size_of(0), step.batch)
    elif mask.rank in (2, 3):
        yield Demand(mask.size_of(0), step.batch, Relation.BROADCAST)
        yield Demand(mask.size_of(-1), keys)
        is_chosen = step.shares and step.given is None
        yield Demand(mask.size_of(-1), step.room if is_chosen else None, is_wish=True)
        yield Demand(mask.size_of(1) if mask.rank == 3 else None, step.queries)
    for lengths, offset in ((step.at(kind.key_lengths), kind.key_lengths_offset), (mask, 0)):
        if (summed := summed_mask(lengths)) is not None:
            yield Demand(
                total(summed.value.size_of(-1), int(summed.offset) - offset), keys, is_wish=True
            )
    if bias.shape:
        yield Demand(bias.size_of(-1), keys, is_wish=node.op == "Attention")
        query = node.operand(0)
        heads = query.size_of(1) if query.rank == 4 else None
        for axis, size in ((-2, step.queries), (-3, heads), (-4, step.batch)):
            yield Demand(None if bias.size_of(axis) == 1 else bias.size_of(axis), size)


def _heads(node: Node) -> Iterator[Demand]:
    """Queries and keys have heads of one size, and each head of keys serves as many queries."""
    query, keys, options = node.operand(0), node.operand(1), node.attributes
    if query.rank == keys.rank == 4:
        yield from laid_out("_ _ _ d, _ n _ d, _ n _ e, , _ n _ d, _ n _ e")(node)
        yield multiple(query.size_of(1), keys.size_of(1))
    elif query.rank == keys.rank == 3:
        ratio = options.get("q_num_heads", 1) // options.get("kv_num_heads", 1)
        yield Demand(query.size_of(2), product([keys.size_of(2), ratio]))


def _cached_heads(step: Step) -> Iterator[Demand]:
    """The cache has the heads of the keys, each as wide as one of the queries'."""
    options, cache = step.node.attributes, step.at(step.kind.cache)
    heads = options.get("num_heads") or options.get("q_num_heads")
    if heads and (cache.rank or 0) >= 4:
        yield Demand(cache.size_of(-3), options.get("kv_num_heads", heads))
        width, per_byte = _query_width(step), 2 if options.get("kv_cache_bit_width") == 4 else 1
        yield Demand(cache.size_of(-1), width and -(-width // heads // per_byte))


def _query_width(step: Step) -> int | None:
    """Of all the heads together."""
    node, query, options = step.node, step.node.operand(0), step.node.attributes
    if step.kind.total_length is None and step.kind.keys is None:
        joint = node.operand(1).size_of(1) if node.operand(1).rank == 2 else None
        widths: list[int | None] = options.get("qkv_hidden_sizes", [joint and joint // 3])
        return widths[0]
    if query.rank != 3 or (width := query.size_of(2)) is None:
        return None
    if node.has(1):
        return width
    heads: int = options["num_heads"]
    groups: int = options.get("kv_num_heads", heads)
    return width // (heads + 2 * groups) * heads


def _total_length(step: Step) -> Iterator[Demand]:
    """For an operator that is told its number of keys. With too few, it skips some of its cache."""
    whole = None if step.shares else step.most
    for keys, is_wish in ((whole, True), (step.given, False)):
        has_past = keys is not None and step.new is not None and keys > step.new
        yield Demand(step.queries if has_past and step.needs_first_step else 1, 1, is_wish=is_wish)
    yield at_least(step.given, step.new)
    yield Demand(step.given, whole, is_wish=True)
    yield at_least(step.most, step.given)
    table = step.at(step.kind.rotary_table).size_of(0)
    yield at_least(table, step.keys)
    yield at_least(table, whole, is_wish=True)


def _give_shapes(step: Step) -> None:
    node, query, options = step.node, step.node.operand(0), step.node.attributes
    if node.op == "Attention" or query.rank != 3:
        return
    if step.kind.keys is not None:
        width = node.operand(2).size_of(2) if node.operand(2).rank == 3 else None
    else:
        width = options.get("qkv_hidden_sizes", [_query_width(step)])[-1]
    give(node, [step.batch, step.queries, width])
    if cache := step.at(step.kind.cache).shape:
        length = step.room if step.shares else step.keys and max(step.keys, step.room or 0)
        for output in (1, 2)[: 1 + (len(cache) == 4)]:
            give(node, [*cache[:-2], length, cache[-1]], output)


def _rotary_sizes(table: int, positions: int) -> SizeRule:
    def rule(node: Node) -> Iterator[Demand]:
        source, given = node.operand(0), node.operand(positions)
        give(node, source.shape)
        if (given.rank or 0) > 1:
            yield Demand(given.size_of(-1), source.size_of(-2))
            yield Demand(source.size_of(0), given.size_of(-2))
        if source.rank == 4:
            rotated = product([node.operand(table).size_of(-1), 2])
            yield at_least(source.size_of(-1), rotated)
            is_whole = not node.attributes.get("rotary_embedding_dim")
            yield Demand(source.size_of(-1), rotated if is_whole else None, is_wish=True)
        if node.operand(table).rank == 3:
            yield Demand(node.operand(table).size_of(0), source.size_of(0))
            yield Demand(node.operand(table).size_of(1), source.size_of(-2))
        if node.operand(table).rank == 2:
            yield at_least(node.operand(table).size_of(0), source.size_of(-2), is_wish=True)

    return rule


def _longformer_sizes(node: Node) -> Iterator[Demand]:
    give(node, node.operand(0).shape)
    yield multiple(node.operand(0).size_of(1), 2 * node.attributes["window"])


SIZE_RULES: dict[str, SizeRule] = {
    "LinearAttention com.microsoft.LinearAttention": all_of(
        laid_out("b t _, b t _, b t _, b ..., b t _, b t _"), _heads
    ),
    **dict.fromkeys(ATTENTIONS, _sizes),
    "RotaryEmbedding": _rotary_sizes(1, 3),
    "com.microsoft.RotaryEmbedding com.microsoft.MRotaryEmbedding": _rotary_sizes(2, 1),
    "com.microsoft.LongformerAttention": _longformer_sizes,
    "com.microsoft.QOrderedLongformerAttention": _longformer_sizes,
}
