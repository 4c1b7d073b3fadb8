"""Tells the tensors that a model's code computes from those that it learns, going by names."""

from __future__ import annotations

import re

from tensorwell.models._weights.architecture import Config, Weight

_COMPUTED_LEAF = re.compile(
    r"slope_rate|(query|key|diagonal)_decay|\w*slopes|alibi|\w*mask|attn_mask_probs|box_bias"
    r"|freqs(_cos|_sin)?|inv_timescales|pos_idx_to_embed|pos_encoding|pe|relative_coords_table"
    r"|anchors|boundaries|bin_centers|n(um)?_points_scale|norm_(mean|std)|empty_weight|eps"
    r"|(grid|mesh)_\w+_features|mel_filters|window|fb|filter"
)


def is_computed(weight: Weight, config: Config) -> bool:
    """Training changes no integers, but a matrix of narrow ones is likely a quantised weight."""
    if not weight.is_real:
        return weight.rank < 2 or weight.dtype in ("int64", "bool") or "ind" in weight.leaf
    return (
        _COMPUTED_LEAF.fullmatch(weight.leaf) is not None
        or (weight.leaf == "beta" and weight.rank == 0)
        or (weight.leaf == "position_embedding" and config.has_type("videoprism.*"))
    )
