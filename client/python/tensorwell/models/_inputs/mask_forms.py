"""Finds the masks of attention that is written out in plain operators, whatever their names."""

from __future__ import annotations

from tensorwell.models._inputs.forms import Forms
from tensorwell.models._inputs.graph import Node

_HIDING_SCORE = -1000


def hidden_scores(node: Node, forms: Forms) -> None:
    """For `(1 - mask) * LOW` and `where(c, LOW, 1 - mask)`, by their last two operands."""
    operands = [node.operand(i) for i in range(len(node.inputs))][-2:]
    for low, flipped in zip(operands, reversed(operands), strict=True):
        if (low.sole_element or 0) <= _HIDING_SCORE:
            for path in forms.paths(flipped):
                is_flipped = (path.scale, path.offset, path.is_summed) == (-1, 1, False)
                if is_flipped and path.value.quantization is None:
                    forms.mark_mask(path.value, hides_nothing=False)
