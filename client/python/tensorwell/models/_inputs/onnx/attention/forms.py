"""Makes the lengths, masks and positions of an attention operator agree with each other."""

from __future__ import annotations

from collections.abc import Sequence

from tensorwell.models._inputs.forms import FormRule, Forms, Past, operand, plus
from tensorwell.models._inputs.graph import Node, Value
from tensorwell.models._inputs.onnx.attention.steps import ATTENTIONS, Step
from tensorwell.models._inputs.paths import summed_mask


def _forms(node: Node, forms: Forms) -> None:
    step = Step(node)
    kind, mask, keys = step.kind, step.at(step.kind.mask), step.keys
    has_past = step.room != 0
    forms.mark_mask(
        mask, hides_nothing=has_past or mask.rank not in (1, 2), are_lengths=mask.rank == 1
    )
    if node.op == "Attention":
        if node.operand(3).dtype == "bool":
            forms.mark_mask(node.operand(3), hides_nothing=True)
        _follow_the_cache(node, forms)
    forms.mark_mask(step.at(kind.total_length), hides_nothing=True, are_lengths=True)
    forms.mark_mask(step.at(kind.key_lengths), hides_nothing=has_past, are_lengths=True)
    forms.mark_positions(step.at(kind.positions))
    if keys is None or step.new is None:
        return
    _agree(step, keys, forms)
    forms.fill(step.at(kind.past_length), keys - step.new, step.reason)
    if forms.past is None and keys > step.new:
        forms.past = _past(step, keys - step.new, forms)


def _agree(step: Step, keys: int, forms: Forms) -> None:
    """The lengths follow the total, unless it is they that the user has set."""
    lengths, longest = step.at(step.kind.key_lengths), step.at(step.kind.total_length)
    offset, reason = step.kind.key_lengths_offset, step.reason
    if forms.is_overridden(lengths) and (given := forms.refer(lengths, [lengths.size or 1])):
        greatest = operand([1], f"top({given})")
        forms.define(longest, f"reshape({greatest}){plus(-offset)}", "the longest sequence")
    forms.fill(longest, keys, reason)
    if forms.paths(lengths) and (given := forms.refer(longest, [])):
        forms.define(lengths, given + plus(offset), reason)
    forms.fill(lengths, keys + offset, reason)


def _past(step: Step, length: int, forms: Forms) -> Past:
    lengths, new = step.at(step.kind.key_lengths), step.new or 0
    shape = [] if lengths.size == 1 else [lengths.size or 1, 1]
    if given := forms.refer(lengths, shape) or _sums_of_overridden_mask(lengths, shape, forms):
        added = plus(-step.kind.key_lengths_offset - new)
        return Past(length, operand(shape, f"{given}{added} | clip(0)"), lengths.size or 1)
    given = forms.refer(step.at(step.kind.past_length), [])
    return Past(length, given)


def _sums_of_overridden_mask(lengths: Value, shape: Sequence[int], forms: Forms) -> str | None:
    mask = summed_mask(lengths)
    if mask is None or not forms.is_changed(mask.value) or mask.view[:1] != (lengths.size,):
        return None
    counts = operand(mask.view, f"{forms.refer(mask.value, mask.view)} | cumsum")
    return operand(shape, f"reshape({counts}[:,-1:]){plus(int(mask.offset))}")


def _follow_the_cache(node: Node, forms: Forms) -> None:
    """Where TensorScatter has just written the keys, the last new one is the last that counts."""
    writer, lengths = node.operand(1).producer, node.operand(6)
    if (
        writer is None
        or writer.op != "TensorScatter"
        or writer.attributes.get("mode") == b"circular"
    ):
        return
    starts, new = writer.operand(2), writer.operand(1).size_of(writer.attributes.get("axis", -2))
    if new is None or not lengths.known_shape or starts.size != lengths.size:
        return
    if forms.is_overridden(lengths):
        if forms.paths(starts) and (given := forms.refer(lengths, starts.known_shape or ())):
            forms.define(starts, given + plus(-new), f"leaves room for {new} new tokens")
    elif forms.paths(lengths) and (given := forms.refer(starts, lengths.known_shape)):
        forms.define(lengths, given + plus(new), f"counts the past and {new} new tokens")


def _positions_at(position: int) -> FormRule:
    return lambda node, forms: forms.mark_positions(node.operand(position))


def _embedding_forms(node: Node, forms: Forms) -> None:
    forms.mark_mask(node.operand(7), hides_nothing=False)
    if node.op == "com.microsoft.EmbedLayerNormalization":
        forms.mark_positions(node.operand(8))


FORM_RULES: dict[str, FormRule] = {
    **dict.fromkeys(ATTENTIONS, _forms),
    "RotaryEmbedding": _positions_at(3),
    "com.microsoft.RotaryEmbedding com.microsoft.MRotaryEmbedding": _positions_at(1),
    "com.microsoft.EmbedLayerNormalization": _embedding_forms,
    "com.microsoft.QEmbedLayerNormalization": _embedding_forms,
}
