"""Finds the weights that end a residual branch, going by the usual names."""

from __future__ import annotations

import collections
import re
from bisect import bisect_left

from tensorwell.models._weights.architecture import Architecture, natural_order

_LAST_MATRIX = re.compile(
    r"\.(o|wo|wo_b|o_b_proj|w2|o_proj|out_proj|c_proj|down_proj|fc2|fc_out|lin2|out_lin|linear2|linear_out|pwconv2"
    r"|output[._]dense|output_linear|dense_4h_to_h|to_out\.0|ff\.net\.2|mlp\.[23]"
    r"|\w*(attn|attention)\.(proj|dense|out))(\.weight|\.kernel)?$"
)
_LAST_CONVOLUTION = re.compile(
    r"(?P<block>.*\.(?:b|res_unit)?[0-9]+\.)"
    r"(conv[23]|conv_pwl|pw_proj|reduce_1x1|conv3_1x1|projection\.project_conv|stack\.conv3\.conv_pw"
    r"|layer\.[1-3]|conv\.2|layers\.6|block\.[1-3]\.0|f\.c\.0)(\.conv|\.convolution)?\.weight"
)
_SHORTCUT = re.compile("shortcut|downsample|^proj\\.")
GATE_NAME = r"(^|\.)(se|squeeze_excit[a-z]*|(?<=[0-9]\.)block\.[12]\.fc[12])\."
"""Of the weights of a squeeze-and-excitation gate."""


def branch_counts(model: Architecture) -> dict[str, int]:
    """For each weight that ends a branch, how many branches add to the same stream."""
    last = {k for k in model.kinds if _LAST_MATRIX.search(k) and not re.search(GATE_NAME, k)}
    ends = [w.name for w in model.weights.values() if w.kind in last] + _last_convolutions(model)
    # A block's experts together are one branch.
    branch_of = {name: name.partition("expert")[0] for name in ends}
    stack_of = {branch: _stack(branch) for branch in set(branch_of.values())}
    sizes = collections.Counter(stack_of.values())
    return {name: sizes[stack] for name in ends if (stack := stack_of[branch_of[name]])}


def gated_convolutions(model: Architecture) -> set[str]:
    """The last convolutions of blocks that have a gate."""
    kinds = {kind for kind in model.kinds if re.search(GATE_NAME, kind)}
    names = (w.name for w in model.weights.values() if w.kind in kinds)
    gated = {name[: found.end(1)] for name in names if (found := re.search(GATE_NAME, name))}
    return {name for block, name in _block_ends(model).items() if block in gated}


def _stack(name: str) -> str | None:
    """What the names of a list of blocks start with: "model.layers", or "layer" for "layer3.0"."""
    found = re.match(r"(.*?)([0-9]*\.|^)b?[0-9]+\.", name)
    return found and f"{found[1]}."


def _block_ends(model: Architecture) -> dict[str, str]:
    found = [
        match
        for weight in model.weights.values()
        if weight.rank > 2 and (match := _LAST_CONVOLUTION.fullmatch(weight.name))
    ]
    found.sort(key=lambda match: natural_order(match[0]))
    return {match["block"]: match[0] for match in found}


def _last_convolutions(model: Architecture) -> list[str]:
    """A block is residual if it has a shortcut, or gives as many channels as it takes."""
    convolutions = sorted(
        w.name for w in model.weights.values() if w.rank > 2 and not re.search(GATE_NAME, w.name)
    )

    def inside(block: str) -> list[str]:
        after = block.removesuffix(".") + "/"  # The next character, so the first name past it.
        return convolutions[bisect_left(convolutions, block) : bisect_left(convolutions, after)]

    return [
        name
        for block, name in _block_ends(model).items()
        if any(
            model.weights[other].shape[1] == model.weights[name].shape[0]
            or _SHORTCUT.search(other[len(block) :])
            for other in inside(block)
        )
    ]
