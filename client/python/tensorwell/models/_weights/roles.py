"""The role of each tensor in a model, and the distribution that suits it."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from tensorwell.models._weights import residuals, rotary
from tensorwell.models._weights.architecture import Architecture, Config, Weight

Initializer = str | float
"""A distribution's text, or the standard deviation of a normal about zero."""

_RELU = math.sqrt(2)  # Makes up for the half that a rectifier drops.
_NEAR_ONE = "uniform(0.9,1.1)"
_NEAR_ZERO = "uniform(-0.1,0.1)"
_CAUSAL = "constant(1) | tril"
_SMALL = 0.01

_BIAS_NAME = r"(bias[^.]*|\bbeta|_bias\.weight)$"
_GAIN_NAME = (
    r"(\b(weight|g|D|alpha|temperature|lambda_?\d|var|variance)|(\b|_|inv)std|gamma(_?\d)?"
    r"|scale(_?\d|_parameter)?|cluster_(size|usage))$"
)
_TOKEN_NAME = r"(token|embed|pos|latent|quer|probe)[^.]*$"


class Network(Architecture):
    """An architecture, with what roles need to know of the whole."""

    def __init__(self, weights: Iterable[Weight], config: Config) -> None:
        super().__init__(weights, config)
        self.branch_counts = residuals.branch_counts(self)
        self.gated = residuals.gated_convolutions(self)

    @functools.cached_property
    def renormalises(self) -> bool:
        """Whether layers rescale what they get. Batch norm in eval mode does not."""
        return any(
            re.search(r"(?i)norm|(^|[._])ln", w.name + w.layer)
            and not self.sibling(w, "running_var")
            for w in self.weights.values()
        )

    @functools.cached_property
    def is_t5(self) -> bool:
        return any(name.endswith("SelfAttention.q.weight") for name in self.weights)


@dataclasses.dataclass(frozen=True)
class Role:
    name: str
    pattern: str
    """A regular expression to search for in the tensor's name."""
    when: Callable[[Weight, Network], object]
    initializer: Initializer | Callable[[Weight, Network], Initializer]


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


def _is_count(w: Weight, _: Network) -> bool:
    """A matrix of narrower integers is more likely a quantised weight."""
    return not w.is_real and (w.rank < 2 or w.dtype == "int64")


def _matrix(w: Weight, _: Network) -> bool:
    return w.is_real and w.rank >= 2


def _square(w: Weight, _: Network) -> bool:
    return w.rank == 4 and w.shape[:2] == (1, 1) and w.shape[2] == w.shape[3] > 1


def _has_values(w: Weight, _: Network) -> bool:
    return w.read_buffer is not None


def _is_gain(w: Weight, _: Network) -> bool:
    named = re.search(r"(?i)norm\w*\.\w+$", w.name) or re.search(r"(Layer|RMS)Norm\b", w.layer)
    return w.is_real and (w.rank <= 1 or bool(named) or w.leaf != "weight")


def _is_offset_gain(w: Weight, net: Network) -> bool:
    """These models multiply by one plus the weight, but not in a vision tower's LayerNorm."""
    if w.rank != 1 or w.name.endswith("linear_attn.norm.weight"):
        return False
    if net.sibling(w, "bias"):
        return net.config.has_type("nemotron|videoprism.*")
    return net.config.has_type(r"(recurrent_|t5|vault)?gemma[23]?(_text)?|qwen3_(next|5.*)")


def _is_slope(w: Weight, _: Network) -> bool:
    return w.rank == 1 and "prelu" in (w.name + w.layer).lower()


def _is_embedding(w: Weight, _: Network) -> bool:
    named = re.search(r"(?i)(^|\.)(\w*emb\w*|wte|wpe|shared)\.weight$", w.name)
    return w.is_real and w.rank == 2 and bool(named or "Embedding" in w.layer)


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
    """All the branches together then add as much variance as one would."""
    return _scaled(1)(w, net) / math.sqrt(net.branch_counts[w.name])


def _bias(w: Weight, net: Network) -> float:
    return _SMALL / math.sqrt(net.branch_counts.get(f"{w.prefix}weight", 1))


def _embedding(w: Weight, net: Network) -> float:
    """Small, so that a tied head's logits have a spread of one. T5 shrinks those itself."""
    return 1.0 if net.is_t5 or not net.renormalises else 1 / math.sqrt(max(w.shape[-1], 1))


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
    if w.read_buffer is not None and rotary.look_like_frequencies(own := w.read_buffer()):
        return _literal(own)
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


def _own_values(w: Weight, _: Network) -> str:
    assert w.read_buffer is not None
    values = w.read_buffer()
    if w.dtype in ("int32", "int64") and values.ndim > 0 and values.shape[-1] > 1:
        start = int(values.flat[0])
        if (values == start + np.arange(values.shape[-1])).all():
            return f"iota({start})" if start else "iota"
    return _literal(values)


def _literal(values: NDArray[np.float64]) -> str:
    """A distribution that gives exactly these values, without the axes along which they repeat."""
    if values.ndim >= 2 and min(values.shape[-2:]) > 1:
        rows, columns = values.shape[-2:]
        window = int(np.count_nonzero(values[..., 0].flat[:rows]))
        band = np.triu(np.tri(rows, columns, dtype=bool), 1 - window)
        if window and (values == band).all():
            return _CAUSAL if window == rows else f"{_CAUSAL} | triu({1 - window})"
    for axis in range(values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    text = str(values.item() if values.size == 1 else values.tolist())
    return f"constant({re.sub(r'[.]0(?![0-9])| ', '', text)})"


def near(value: float) -> str:
    return f"uniform({0.9 * value:.3g},{1.1 * value:.3g})"


# The first row that fits applies.
# fmt: off
_STATISTICS = (
    Role("batch count",        r"num_batches_tracked$",      _any,            "constant(1)"),
    Role("running mean",       r"(running|moving)_mean$",    _real,           _SMALL),
    Role("running variance",   r"(running|moving)_var\w*$",  _real,           _NEAR_ONE),
)
_OWN = Role("the module's own", "", _has_values, _own_values)
# Nothing is loaded over an unsaved buffer, so its values must not be guessed from its name.
UNSAVED_ROLES = (*_STATISTICS, _OWN)
ROLES = (
    *_STATISTICS,
    Role("positions",          r"position_ids$",             _has_axes,       "iota"),
    Role("rotary frequencies", r"inv_freq$",                 _vector,         _frequencies),
    _OWN,
    Role("causal mask",        r"(bias|mask)$",              _square,         _CAUSAL),
    Role("masked score",       r"masked_bias$",              _real,           "constant(-1e4)"),
    Role("token types",        r"token_type_ids$",           _any,            "constant(0)"),
    Role("index of a table",   r"relative_position_index$",  _bias_table_of,  _table_rows),
    Role("flag",               "",                           _is_flag,        "constant(1)"),
    Role("index or count",     "",                           _is_count,       "constant(0)"),
    Role("cache scale",        r"\.(q|k|v|kv|prob)_scale$",  _real,           "constant(1)"),
    Role("cache zero point",   r"\.[kv]_zero_point$",        _any,            "constant(0)"),
    Role("log temperature",    r"logit_scale$",              _real,           "constant(2.66)"),
    Role("log decay rate",     r"A_log$",                    _real,           "uniform(0,2.77)"),
    Role("time step",          r"dt_(proj\.)?bias$",         _real,           "uniform(-7,-2)"),
    Role("bias",               _BIAS_NAME,                   _real,           _bias),
    Role("weight norm",        r"weight(_g|\.original0)$",   _direction_of,   _magnitude),
    Role("slope",              r"weight$",                   _is_slope,       near(0.25)),
    Role("gain less one",      r"weight$",                   _is_offset_gain, _NEAR_ZERO),
    Role("gain",               _GAIN_NAME,                   _is_gain,        _NEAR_ONE),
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


def find_role(weight: Weight, network: Network) -> tuple[str, Initializer]:
    """The role's name, and its initializer for this tensor."""
    for role in UNSAVED_ROLES if weight.is_unsaved else ROLES:
        if re.search(role.pattern, weight.name) and role.when(weight, network):
            return role.name, role.initializer(weight, network) if callable(
                role.initializer
            ) else role.initializer
    problem = (
        "is a buffer whose values are not known"
        if weight.is_unsaved
        else "seems to be quantised, in a layout that is not understood"
    )
    raise ValueError(f"{weight.name!r}, {weight.declaration}, {problem}; give it an override")
