"""Which norms multiply by one plus their weight, where the layer is not there to be asked."""

from __future__ import annotations

import re

from tensorwell.models._weights.architecture import Architecture, Weight

# Pairs of model types and the names of such weights. A LayerNorm with a bias is not one of them,
# as in a vision tower, unless the type is in _WITH_BIASES.
_ADD_ONE = (
    (r"(recurrent_|t5|vault)?gemma[23]?(_text|_encoder|_decoder)?", ""),
    (r"qwen(3_next|3_5.*|4.*)", r"(?<!linear_attn\.norm\.weight)$"),
    (r"minimax_m3.*|step3p[57]", ""),
    (r"muse_glimmer(_text)?", r"_layernorm\.weight$"),
    (r"muse_spark(_text)?", r"(_layernorm|_expert_norm)\.weight$"),
    (r"moonshine_streaming.*", r"\.gamma$"),
)
_WITH_BIASES = r"nemotron|videoprism.*"


def adds_one(weight: Weight, model: Architecture) -> bool:
    if weight.adds_one is not None:
        return weight.adds_one
    if model.sibling(weight, "bias"):
        return model.config.has_type(_WITH_BIASES)
    return any(
        model.config.has_type(types) and re.search(names, weight.name) for types, names in _ADD_ONE
    )
