"""Tells the tensors that a model computes from those that it learns, mostly by their names."""

from __future__ import annotations

import re

import numpy as np

from tensorwell.models._weights.architecture import Config, Values, Weight

_COMPUTED_LEAF = re.compile(
    r"slope_rate|(query|key|diagonal)_decay|\w*slopes|alibi|(?!weight_|bias_)\w*mask|attn_mask_probs"
    r"|box_bias|freqs(_cos|_sin)?|inv_timescales|pos_idx_to_embed|pos_encoding|pe"
    r"|relative_coords_table|anchors|boundaries|bin_centers|n(um)?_points_scale|norm_(mean|std)"
    r"|empty_weight|eps|(grid|mesh)_\w+_features|mel_filters|window|fb|filter"
    r"|dft_mat\w*|\w*inv_freq"
)


def is_computed(weight: Weight, config: Config) -> bool:
    if not weight.is_real:  # Training changes no integers, unless they are quantised.
        return weight.dtype == "bool" or (is_index(weight) and weight.leaf != "bias")
    return (
        _COMPUTED_LEAF.fullmatch(weight.leaf) is not None
        or weight.name.endswith("act_fn.beta")
        or (weight.leaf == "position_embedding" and config.has_type("videoprism.*"))
    )


def looks_learned(weight: Weight, values: Values) -> bool:
    """For the names that some models learn. Sines peak at one, and a mask has two values."""
    if weight.leaf in ("pe", "pos_encoding"):
        return bool(np.abs(values).max() not in (0, 1))
    return weight.is_real and weight.leaf.endswith("mask") and np.unique(values).size > 2


def is_index(weight: Weight) -> bool:
    """A matrix of narrower integers is more likely a quantised weight."""
    return not weight.is_real and (weight.rank < 2 or weight.dtype == "int64")


def is_attention_mask(weight: Weight) -> bool:
    is_square = weight.rank == 4 and weight.shape[2] == weight.shape[3] > 1
    return is_square and weight.shape[:2] == (1, 1) and weight.leaf.endswith(("bias", "mask"))
