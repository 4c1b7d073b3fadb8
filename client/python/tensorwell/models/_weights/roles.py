"""The role of each tensor in a model, and the distribution that suits it."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Callable

from tensorwell.models._weights import norms, residuals, rotary
from tensorwell.models._weights.architecture import WIDE_FLOATS, Weight
from tensorwell.models._weights.computed import is_attention_mask, is_computed, is_index
from tensorwell.models._weights.literals import CAUSAL, literal
from tensorwell.models._weights.network import Network, is_embedding

Initializer = str | float
"""A distribution's text, or the standard deviation of a normal about zero."""

_RELU = math.sqrt(2)  # Makes up for the half that a rectifier drops.
_NEAR_ONE = "uniform(0.9,1.1)"
_NEAR_ZERO = "uniform(-0.1,0.1)"
# Rows of one length are equally likely to have the greatest product with an input.
_UNIT_ROWS = "normal | normalize"
_SMALL = 0.01

_BIAS_NAME = r"(bias[^.]*|\bbeta|_bias\.weight)$"
_GAIN_NAME = (
    r"(\b(weight|g|D|alpha|temperature|lambda_?\d|var|variance)|(\b|_|inv)std|gamma(_?\d)?"
    r"|scale(_?\d|_parameter)?|layer_scalar|\w+_residual)$"
)
_TOKEN_NAME = r"(token|embed|pos|latent|quer|probe)[^.]*$"
_ROUTER_NAME = r"\.(gate|router)(\.(layer|classifier|proj|wg|gate))?\.weight$"
_ROUTING_BIAS_NAME = r"(e_score_correction_bias|expert_bias|balancing_biases|ffn\.gate\.bias)$"
_EXPERT_TABLE_NAME = r"(tid2eid|token_?(to|2)_?expert\w*)$"
_EXPERT_COUNTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
_CODEBOOK_NAME = (
    r"(codebooks?(\.embed|\.embedding|\.weight)?|embed(ding)?_(avg|sum)|codevectors"
    r"|quantiz\w*\.embed(ding(\.weight)?)?)$"
)


@dataclasses.dataclass(frozen=True)
class Role:
    name: str
    pattern: str
    """A regular expression to search for in the tensor's name."""
    when: Callable[[Weight, Network], object]
    initializer: Initializer | Callable[[Weight, Network], Initializer | None]
    """None passes the tensor on to the next role."""


def _any(w: Weight, _: Network) -> bool:
    return True


def _real(w: Weight, _: Network) -> bool:
    return w.is_real


def _has_axes(w: Weight, _: Network) -> bool:
    return w.rank > 0


def _vector(w: Weight, _: Network) -> bool:
    return w.is_real and w.rank == 1 and w.shape[0] > 0


def _is_flag(w: Weight, _: Network) -> bool:
    return w.dtype == "bool"


def _is_index(w: Weight, _: Network) -> bool:
    return is_index(w)


def _matrix(w: Weight, _: Network) -> bool:
    return w.is_real and w.rank >= 2


def _is_mask(w: Weight, _: Network) -> bool:
    return is_attention_mask(w)


def _is_buffer(w: Weight, net: Network) -> bool:
    """Leaves out the gain and the bias of a frozen batch norm."""
    if w.read_values is None:
        return False
    return w.leaf not in ("weight", "bias") or not net.sibling(w, "running_var")


def _is_computed(w: Weight, net: Network) -> bool:
    return w.read_values is not None and 0 not in w.shape and is_computed(w, net.config)


def _is_gain(w: Weight, _: Network) -> bool:
    if w.rank <= 1 or w.leaf != "weight":
        return w.is_real
    is_norm = "norm" in w.name.lower() and re.search(r"(?i)norm\w*\.\w+$", w.name)
    return w.is_real and bool(is_norm or "LayerNorm " in w.layer or "RMSNorm " in w.layer)


def _adds_one(w: Weight, net: Network) -> bool:
    return w.rank == 1 and norms.adds_one(w, net)


def _is_slope(w: Weight, _: Network) -> bool:
    return w.rank == 1 and "prelu" in (w.name + w.layer).lower()


def _is_embedding(w: Weight, _: Network) -> bool:
    return is_embedding(w)


def _is_table(w: Weight, net: Network) -> bool:
    """A quantised weight can only be normal."""
    return _matrix(w, net) and w.shape[-1] > 1 and w.dtype in WIDE_FLOATS and not w.is_quantized


def _is_router(w: Weight, net: Network) -> bool:
    return _is_table(w, net) and w.rank == 2 and w.shape[0] > 1 and net.has_experts


def _is_bare_query(w: Weight, net: Network) -> bool:
    """These models do not divide attention scores by the root of a head's size."""
    return w.rank == 2 and (net.is_t5 or net.config.has_type("gpt_neo"))


def _is_convolution(w: Weight, _: Network) -> bool:
    return w.is_real and w.rank > 2 and "expert" not in w.name and "_moe." not in w.name


def _ends_convs(w: Weight, net: Network) -> bool:
    return w.name in net.branch_counts and _is_convolution(w, net)


def _is_normalised(w: Weight, net: Network) -> bool:
    return _matrix(w, net) and net.renormalises


def _ends_matrices(w: Weight, net: Network) -> bool:
    return w.name in net.branch_counts and _is_normalised(w, net)


def _fan_in(w: Weight, net: Network) -> float:
    if w.fan_in is not None:
        return w.fan_in
    if w.leaf == "kernel":  # Flax and Keras put the outputs last.
        return math.prod(w.shape[:-1])
    if w.rank == 3 and not _is_convolution(w, net):
        # Libraries stack experts either way round. One of the axes is the model's width.
        width = net.config.number("hidden_size", "d_model")
        ends_branch = w.name in net.branch_counts
        return w.shape[1] if width == w.shape[2 if ends_branch else 1] else w.shape[2]
    bias = net.sibling(w, "bias")
    if w.rank == 2 and w.leaf == "weight" and bias and bias.shape == w.shape[1:]:
        return w.shape[0]  # GPT-2's Conv1D.
    return math.prod(w.shape[1:])


def _scaled(gain: float) -> Callable[[Weight, Network], float]:
    return lambda w, net: gain / math.sqrt(max(_fan_in(w, net), 1))


def _convolution(w: Weight, net: Network) -> float:
    """A gated block needs more gain: its gate halves values, and SiLU passes less than ReLU."""
    return _scaled(2.5 if w.name in net.gated else _RELU)(w, net)


def _last_conv(w: Weight, net: Network) -> float:
    return _convolution(w, net) / math.sqrt(net.branch_counts[w.name])


def _last_matrix(w: Weight, net: Network) -> float:
    """All the branches together then add as much variance as one of the network's size would."""
    return net.branch_size / math.sqrt(max(_fan_in(w, net), 1) * net.branch_counts[w.name])


def _bias(w: Weight, net: Network) -> float:
    return _SMALL * net.branch_size / math.sqrt(net.branch_counts.get(f"{w.prefix}weight", 1))


def _embedding(w: Weight, net: Network) -> float:
    return net.embedding_size(w.shape[-1])


def _expert_table(w: Weight, net: Network) -> str:
    """Each row lists the experts of one token."""
    router = net.sibling(w, "weight")
    count = router.shape[0] if router and router.rank == 2 else net.config.number(*_EXPERT_COUNTS)
    if w.is_real or not w.shape or count is None or count < w.shape[-1]:
        raise ValueError(
            f"{w.name!r}, {w.declaration}, lists experts, but the model does not show that it has "
            "as many as a row holds; give it an override"
        )
    return f"distinct(0,{int(count)},axis=-1)"


def _bare_query(w: Weight, net: Network) -> float:
    heads = net.config.number("num_heads")
    return _scaled(1 / math.sqrt(max(w.shape[0] / heads, 1) if heads else 64))(w, net)


def _direction_of(w: Weight, net: Network) -> Weight | None:
    return net.sibling(w, "weight_v" if w.leaf == "weight_g" else "original1")


def _magnitude(w: Weight, net: Network) -> str:
    """Weight norm's magnitude, chosen so that the whole weight has an ordinary matrix's spread."""
    direction = _direction_of(w, net)
    assert direction is not None
    size = math.prod(direction.shape) / max(math.prod(w.shape), 1)
    return near(_scaled(1)(direction, net) * math.sqrt(max(size, 1)))


def _frequencies(w: Weight, net: Network) -> str:
    own = w.read_values() if w.read_values else None
    if own is not None and rotary.look_like_frequencies(own):
        return literal(own)
    if (values := rotary.frequencies(w.shape[0], net.config)) is None:
        raise ValueError(
            f"{w.name!r} depends on a rope scaling that is not understood; give it an override"
        )
    return f"constant([{','.join(f'{value:.9g}' for value in values)}])"


def _bias_table_of(w: Weight, net: Network) -> Weight | None:
    return net.sibling(w, "relative_position_bias_table")


def _table_rows(w: Weight, net: Network) -> str:
    table = _bias_table_of(w, net)
    assert table is not None
    return f"uniform(0,{table.shape[0]})"


def _own_values(w: Weight, _: Network) -> str | None:
    values = w.read_values() if w.read_values else None
    return None if values is None else literal(values)


def _computed_values(w: Weight, net: Network) -> str | None:
    """Passes on a buffer that waits to learn its values: one of zeros, or a gain of ones."""
    values = w.read_values() if w.read_values else None
    if values is None:
        return None
    is_blank = (values.size > 1 and not values.any()) or (
        (values == 1).all() and re.search(_GAIN_NAME, w.name)
    )
    is_learned = is_blank and w.is_real and not is_computed(w, net.config)
    return None if is_learned else literal(values)


def _unknown_values(w: Weight, _: Network) -> str:
    raise ValueError(
        f"{w.name!r}, {w.declaration}, is a buffer whose values are not known; give it an override"
    )


def near(value: float) -> str:
    return f"uniform({0.9 * value:.3g},{1.1 * value:.3g})"


# The first row that fits applies.
# fmt: off
_STATISTICS = (
    Role("batch count",        r"num_batches_tracked$",      _any,            "constant(1)"),
    Role("running mean",       r"(running|moving)_mean$",    _real,           _SMALL),
    Role("running variance",   r"(running|moving)_var\w*$",  _real,           _NEAR_ONE),
)
# Nothing is loaded over an unsaved buffer, so its values must not be guessed from its name.
_UNSAVED_ROLES = (
    *_STATISTICS,
    Role("computed",           "",                           _any,            _own_values),
    Role("computed",           "",                           _any,            _unknown_values),
)
_ROLES = (
    *_STATISTICS,
    Role("routing bias",       _ROUTING_BIAS_NAME,           _real,           "constant(0)"),
    Role("experts of a token", _EXPERT_TABLE_NAME,           _any,            _expert_table),
    Role("codebook",           _CODEBOOK_NAME,               _is_table,       _UNIT_ROWS),
    Role("code count",         r"cluster_(size|usage)$",     _real,           _NEAR_ONE),
    Role("lower bound",        r"(input|output)_min$",       _real,           "constant(-1e4)"),
    Role("upper bound",        r"(input|output)_max$",       _real,           "constant(1e4)"),
    Role("bias",               r"final_logits_bias$",        _real,           _bias),
    Role("rotary frequencies", r"inv_freq$",                 _vector,         _frequencies),
    Role("computed",           "",                           _is_buffer,      _computed_values),
    Role("positions",          r"position_ids$",             _has_axes,       "iota"),
    Role("causal mask",        r"(bias|mask)$",              _is_mask,        CAUSAL),
    Role("masked score",       r"masked_bias$",              _real,           "constant(-1e4)"),
    Role("index of a table",   r"relative_position_index$",  _bias_table_of,  _table_rows),
    Role("flag",               "",                           _is_flag,        "constant(1)"),
    Role("flag",               r"\binit(ed|ted|ialized)$",   _any,            "constant(1)"),
    Role("index or count",     "",                           _is_index,       "constant(0)"),
    Role("computed",           "",                           _is_computed,    _unknown_values),
    Role("cache scale",        r"\.(q|k|v|kv|prob)_scale$",  _real,           "constant(1)"),
    Role("cache zero point",   r"\.[kv]_zero_point$",        _any,            "constant(0)"),
    Role("log temperature",    r"logit_scale$",              _real,           "constant(2.66)"),
    Role("log decay rate",     r"A_log$",                    _real,           "uniform(0,2.77)"),
    Role("time step",          r"dt_(proj\.)?bias$",         _real,           "uniform(-7,-2)"),
    Role("branch gate",        r"residual_gate\.weight$",    _vector,         "uniform(-3,-2)"),
    Role("bias",               _BIAS_NAME,                   _real,           _bias),
    Role("weight norm",        r"weight(_g|\.original0)$",   _direction_of,   _magnitude),
    Role("slope",              r"weight$",                   _is_slope,       near(0.25)),
    Role("gain less one",      _GAIN_NAME,                   _adds_one,       _NEAR_ZERO),
    Role("gain",               _GAIN_NAME,                   _is_gain,        _NEAR_ONE),
    Role("router",             _ROUTER_NAME,                 _is_router,      _UNIT_ROWS),
    Role("embedding",          "",                           _is_embedding,   _embedding),
    Role("learned token",      _TOKEN_NAME,                  _real,           0.02),
    Role("unscaled query",     r"\.(q|q_proj)\.weight$",     _is_bare_query,  _bare_query),
    Role("recurrent matrix",   r"weight_[ih][hr](_\w+)?$",   _matrix,         _scaled(1)),
    Role("gate",               residuals.GATE_NAME,          _matrix,         _scaled(0.25)),
    Role("residual conv",      "",                           _ends_convs,     _last_conv),
    Role("residual matrix",    "",                           _ends_matrices,  _last_matrix),
    Role("convolution",        "",                           _is_convolution, _convolution),
    Role("matrix",             "",                           _is_normalised,  _scaled(1)),
    Role("rectified matrix",   "",                           _matrix,         _scaled(_RELU)),
    Role("other",              "",                           _real,           0.02),
)
# fmt: on


@functools.lru_cache(maxsize=1 << 14)
def _roles_named(kind: str, is_unsaved: bool) -> list[Role]:
    return [r for r in (_UNSAVED_ROLES if is_unsaved else _ROLES) if re.search(r.pattern, kind)]


def find_role(weight: Weight, network: Network) -> tuple[str, Initializer]:
    """The role's name, and its initializer for this tensor."""
    for role in _roles_named(weight.kind, weight.is_unsaved):
        if role.when(weight, network):
            made = role.initializer
            if (initializer := made(weight, network) if callable(made) else made) is not None:
                return role.name, initializer
    raise ValueError(
        f"{weight.name!r}, {weight.declaration}, seems to be quantised, in a layout that is not "
        "understood; give it an override"
    )
