"""Quantised weights: which tensors make one up, and recipes for them that belong together.

Where the core's `quantize` and `scales` steps give a layout's dtypes, the parts are the real
quantisation of one source. Elsewhere the codes have a known spread about zero, and the scales
bring that to the weight's own.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from tensorwell.models._choices import listed
from tensorwell.models._weights.architecture import WIDE_FLOATS, Architecture, Config, Weight
from tensorwell.models._weights.limits import check_scheme_count
from tensorwell.models._weights.roles import near

_METHODS = (
    *("fp8", "fbgemm_fp8", "mxfp8", "mxfp4", "modelopt"),
    *("compressed-tensors", "gptq", "awq"),
)
_EXPONENTS = ("uint8", "float8_e8m0fnu")
_EXPONENT_BIAS = 127
_GREATEST_ACTIVATION = 16
_FLOAT4_RMS = math.sqrt(sum(x * x for x in (0, 0.5, 1, 1.5, 2, 3, 4, 6)) / 8)
_NVFP4_RANGE = 6 * 448
_NVFP4_BLOCK_SCALE = 224  # Half of float8_e4m3fn's range.
# What a layer may hold besides a weight. ModelOpt keeps the attention cache's scales there.
_BESIDE = re.compile(r"([kv]_)?bias|(q|k|v|kv|prob)_scale|[kv]_zero_point")

_Schemes: TypeAlias = set[tuple[float, float | None]]

# Random bits would average half a step below the zero point, and a wide layer adds that up.
# These codes are orthogonal to their rotations, if a code changes sign as it wraps around. So
# across all 16 rotations each place has the mean zero, and no two places are correlated.
_INT4_CODES = (-4, -2, 4, -5, -2, 0, 6, 1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a layer stores a quantised weight. It names the parts as they are named in the layer."""

    name: str
    data: str
    """The part with the codes."""
    parts: tuple[str, ...]
    logical: Weight
    """The float weight that the parts stand for."""
    distributions: Callable[[float], dict[str, str]]
    """Gives each part's distribution, for a weight with this standard deviation."""
    same_stream: tuple[str, ...] = ()
    """Parts that must draw from the stream of `data`."""


class QuantizedWeight(NamedTuple):
    logical: Weight
    """That of the layout, under its whole name."""
    layout: Layout


class _Parts:
    """Collects the tensors of one quantised weight, each with its distribution."""

    def __init__(self, data: Weight, layer: Mapping[str, Weight]) -> None:
        self.data = data
        self._layer = layer
        self._initializers: dict[str, str | Callable[[float], str]] = {}

    def find(self, *leaves: str) -> Weight | None:
        return next(filter(None, map(self._layer.get, leaves)), None)

    def require(self, *leaves: str) -> Weight:
        if (found := self.find(*leaves)) is None:
            raise self.layout_error(f"it has no {leaves[0]}")
        return found

    def add(self, part: Weight | None, initializer: str | Callable[[float], str]) -> None:
        if part is not None:
            self._initializers[part.leaf] = initializer

    def layout_error(self, reason: str) -> ValueError:
        return ValueError(
            f"{self.data.name!r}, {self.data.declaration}, is quantised in a layout that is not "
            f"understood: {reason}"
        )

    def mismatch_error(self, *others: Weight) -> ValueError:
        found = ", ".join(f"{other.leaf} {other.declaration}" for other in others)
        return self.layout_error(f"it does not fit {found}")

    def unknown_leaves(self) -> list[str]:
        known = (self.data.leaf, *self._initializers)
        return [leaf for leaf in self._layer if leaf not in known and not _BESIDE.fullmatch(leaf)]

    def finish(
        self, name: str, shape: tuple[int, ...], same_stream: tuple[str, ...] = ()
    ) -> Layout:
        data, initializers = self.data, self._initializers
        leaf = "weight" if data.leaf in ("qweight", "weight_packed", "blocks") else data.leaf
        if leaf == "weight" and data.prefix and (others := self.unknown_leaves()):
            raise self.layout_error(f"its layer also has {listed(others)}")

        @functools.cache
        def distributions(stddev: float) -> dict[str, str]:
            return {
                part: initializer(stddev) if callable(initializer) else initializer
                for part, initializer in initializers.items()
            }

        # Unpacked data keeps its layer's own order of axes.
        fan_in = None if data.shape == shape else shape[-1]
        logical = Weight(leaf.removesuffix("_blocks"), "float32", shape, fan_in=fan_in)
        return Layout(name, data.leaf, tuple(initializers), logical, distributions, same_stream)


def find_quantized(model: Architecture) -> list[QuantizedWeight]:
    """Refuses an unknown layout, since independent random parts would not form a valid weight."""
    settings = _settings(model.config)
    if (method := settings.values("quant_method")[:1]) and method[0] not in _METHODS:
        raise ValueError(
            f"the quantisation method {method[0]!r} is not understood; those that are: "
            + ", ".join(_METHODS)
        )
    schemes, group_sizes = _packing_schemes(settings), _group_sizes(settings)
    layouts: dict[object, list[Layout]] = {}  # A large model has only a few kinds of layer.
    found = []
    for prefix, layer in model.layers.items():
        key = (not prefix, *[(w.leaf, w.dtype, w.shape) for w in layer.values()])
        if key not in layouts:
            layouts[key] = list(_read_layouts(layer, settings, schemes, group_sizes))
            _check_claimed(layer, layouts[key])
        for layout in layouts[key]:
            w = layout.logical
            logical = Weight(prefix + w.leaf, w.dtype, w.shape, fan_in=w.fan_in, is_quantized=True)
            found.append(QuantizedWeight(logical, layout))
    return found


def _check_claimed(layer: Mapping[str, Weight], layouts: list[Layout]) -> None:
    claimed = {part for layout in layouts for part in layout.parts}
    for leaf, weight in layer.items():
        if leaf not in claimed and re.match(
            r"weight_\w*(scale|zero)|scale_weight|qzeros|absmax|quant_map|SCB", leaf
        ):
            raise _Parts(weight, layer).layout_error("no codes of a known kind go with it")


def _settings(config: Config) -> Config:
    found = config.values("quantization_config", "compression_config")
    return Config(next((value for value in found if isinstance(value, Mapping)), {}))


def _read_layouts(
    layer: Mapping[str, Weight], settings: Config, schemes: _Schemes, group_sizes: set[int]
) -> Iterator[Layout]:
    for data in layer.values():
        if data.rank < 2 or 0 in data.shape or "scale" in data.leaf:
            continue
        parts = _Parts(data, layer)
        scale = parts.find(*_scale_leaves(data))
        if data.leaf == "qweight":
            yield _gptq_or_awq(parts, settings, group_sizes)
        elif scale is None:
            is_bare = data.dtype.startswith("float8") and data.leaf == "weight"
            if is_bare and (others := parts.unknown_leaves()):
                raise parts.layout_error(f"it has no weight_scale, but {listed(others)}")
        elif data.leaf == "weight_packed" and data.dtype == "int32":
            yield _packed_integers(parts, scale, schemes)
        elif data.dtype in ("uint8", "float4_e2m1fn_x2") or _is_float4(data, scale, settings):
            yield _float4(parts, scale)
        elif data.dtype == "int8" or data.dtype.startswith(("float8_e4", "float8_e5")):
            yield _scaled_bytes(parts, scale, settings)


def _is_float4(data: Weight, scale: Weight, settings: Config) -> bool:
    """DeepSeek-V4 packs its experts in int8, and the loader of fp8 takes any int8 for that."""
    is_fp8 = settings.values("quant_method")[:1] == ["fp8"]
    return data.dtype == "int8" and (is_fp8 or scale.dtype in _EXPONENTS)


def _scale_leaves(data: Weight) -> tuple[str, ...]:
    if data.leaf.endswith("blocks"):
        return (data.leaf.removesuffix("blocks") + "scales",)
    stem = data.leaf.removesuffix("_packed")
    return (f"{stem}_scale", f"{stem}_scale_inv", *(("scale", "scale_weight") * (stem == "weight")))


def _scaled_bytes(parts: _Parts, scale: Weight, settings: Config) -> Layout:
    """float8 or int8, times a scale for the tensor, or for each channel, group or block."""
    data = parts.data
    top = float(data.limits.max) if data.is_real else 127
    parts.add(parts.find(f"{data.leaf}_zero_point"), "constant(0)")
    _add_activation_scales(parts, top)
    is_exponent = scale.dtype in _EXPONENTS
    if scale.dtype not in WIDE_FLOATS and not (is_exponent and data.is_real):
        raise parts.mismatch_error(scale)
    wants_powers = is_exponent or settings.values("scale_fmt") == ["ue8m0"]
    if not wants_powers and (scheme := _core_scheme(data, scale, settings)):
        source = ",".join(map(str, data.shape))
        parts.add(data, lambda stddev: f"normal(0,{stddev:.3g}) | quantize({scheme})")
        parts.add(
            scale, lambda stddev: f"normal(0,{stddev:.3g}) | scales({scheme},shape=[{source}])"
        )
        return parts.finish(data.dtype, data.shape, same_stream=(scale.leaf,))
    spread = top / 4  # As if the greatest value were four standard deviations out.
    if wants_powers:

        def exponent(stddev: float) -> int:
            return math.ceil(math.log2(stddev / spread))

        parts.add(data, lambda stddev: f"normal(0,{stddev / 2 ** exponent(stddev):.3g})")
        parts.add(scale, lambda stddev: f"constant({_power_of_two(scale, exponent(stddev))})")
    else:
        # Servers fuse a layer's query, key and value, and requantise them if their scales differ.
        spell = "constant({:.3g})".format if math.prod(scale.shape) == 1 else near
        parts.add(data, f"normal(0,{spread:.3g})")
        parts.add(scale, lambda stddev: spell(stddev / spread))
    return parts.finish(data.dtype, data.shape)


def _core_scheme(data: Weight, scale: Weight, settings: Config) -> str | None:
    """The scheme of the core's that has exactly these dtypes and shapes, if there is one."""
    option = "" if scale.dtype == "float32" else f",scale_dtype={scale.dtype}"
    if data.dtype == "int8" and scale.shape == (*data.shape[:-1], 1):
        return f"int8{option}"
    sizes: Any = next(iter(settings.values("weight_block_size", "block_structure")), [128, 128])
    if data.dtype != "float8_e4m3fn" or not isinstance(sizes, list | tuple) or len(sizes) != 2:
        return None
    if sizes[0] != sizes[1] or not isinstance(side := sizes[0], int) or side < 1:
        return None
    blocks = (*data.shape[:-2], *(math.ceil(size / side) for size in data.shape[-2:]))
    return f"fp8,group={side}{option}" if scale.shape == blocks else None


def _add_activation_scales(parts: _Parts, top: float) -> None:
    step = _GREATEST_ACTIVATION / top
    for leaf in ("input_scale", "output_scale", "activation_scale", "scale_input"):
        parts.add(parts.find(leaf), f"constant({step:.3g})")
    parts.add(parts.find(f"{parts.data.leaf}_activation_scale"), f"constant({step:.3g})")
    parts.add(parts.find("input_global_scale"), f"constant({1 / step:.3g})")
    parts.add(parts.find("input_scale_ub"), "constant(1200)")  # transformers' default.
    for leaf in ("input_zero_point", "output_zero_point"):
        parts.add(parts.find(leaf), "constant(0)")


def _power_of_two(scale: Weight, exponent: int) -> str:
    return str(exponent + _EXPONENT_BIAS if scale.dtype == "uint8" else 2.0**exponent)


def _float4(parts: _Parts, scale: Weight) -> Layout:
    """Two float4_e2m1fn to a byte. Every pair of codes is valid, and the signs are even."""
    data = parts.data
    if data.leaf.endswith("blocks"):
        if data.rank < 3 or data.shape != (*scale.shape, 16):
            raise parts.mismatch_error(scale)
        shape = (*data.shape[:-2], data.shape[-2] * 32)
    else:
        shape = (*data.shape[:-1], data.shape[-1] * 2)
    parts.add(data, "bits")
    if scale.dtype in (*_EXPONENTS, "float32") and scale.shape == (*shape[:-1], shape[-1] / 32):
        parts.add(scale, lambda stddev: _mixed_powers(scale, stddev / _FLOAT4_RMS))
        return parts.finish("MXFP4", shape)
    if scale.dtype != "float8_e4m3fn" or scale.shape != (*shape[:-1], shape[-1] / 16):
        raise parts.mismatch_error(scale)
    overall = parts.require("weight_global_scale", f"{data.leaf}_scale_2")
    power = -1 if overall.leaf == "weight_global_scale" else 1  # compressed-tensors divides.
    parts.add(scale, near(_NVFP4_BLOCK_SCALE))
    parts.add(
        overall,
        lambda stddev: f"constant({(stddev / _FLOAT4_RMS / _NVFP4_BLOCK_SCALE) ** power:.3g})",
    )
    _add_activation_scales(parts, _NVFP4_RANGE)
    return parts.finish("NVFP4", shape)


def _mixed_powers(scale: Weight, rms: float) -> str:
    """The powers of two on either side of `rms`, in the shares that have it as their RMS."""
    below = math.floor(math.log2(rms))
    upper_share = ((rms / 2.0**below) ** 2 - 1) / 3
    values = f"{_power_of_two(scale, below)},{_power_of_two(scale, below + 1)}"
    return f"choice([{values}],[{1 - upper_share:.2f},{upper_share:.2f}])"


def _gptq_or_awq(parts: _Parts, settings: Config, sizes: set[int]) -> Layout:
    """GPTQ packs along the inputs, and AWQ along the outputs. Both are (code - zero) * scale."""
    data, scales, zeros = parts.data, parts.require("scales"), parts.require("qzeros")
    if {data.dtype, zeros.dtype} != {"int32"} or {data.rank, scales.rank, zeros.rank} != {2}:
        raise parts.mismatch_error(scales, zeros)
    groups, outputs = scales.shape
    if (
        zeros.shape[0] != groups
        or 0 in scales.shape
        or data.shape[1] not in (outputs, zeros.shape[1])
    ):
        raise parts.mismatch_error(scales, zeros)
    bits = _checked_bits(parts, 32 * zeros.shape[1] / outputs)
    is_gptq = data.shape[1] == outputs
    inputs = data.shape[0] * 32 // bits if is_gptq else data.shape[0]
    keys = ("checkpoint_format", "format") if is_gptq else ("version", "format")
    variant = str(next(iter(settings.values(*keys)), "gptq" if is_gptq else "gemm")).lower()
    if variant not in (("gptq", "gptq_v2") if is_gptq else ("gemm",)):
        raise parts.layout_error(f"its format is {variant!r}")
    _add_integer_codes(parts, scales, bits)
    stored_zero = 2 ** (bits - 1) - (variant == "gptq")  # GPTQ's first format stores one less.
    parts.add(zeros, f"constant({_pack_int32([stored_zero] * (32 // bits))})")
    _add_group_indices(parts, "g_idx", inputs, _group_size(parts, inputs, groups, sizes))
    return parts.finish(f"{'GPTQ' if is_gptq else 'AWQ'} int{bits}", (outputs, inputs))


def _group_sizes(settings: Config) -> set[int]:
    """The model's group size and those in GPTQ's `dynamic`, with 0 for a whole row."""
    given = {size for size in settings.values("group_size") if isinstance(size, int | float)}
    check_scheme_count(len(given))
    return {math.ceil(Config({"group_size": size}).number("group_size") or 0) for size in given}


def _group_size(parts: _Parts, inputs: int, groups: int, sizes: set[int]) -> int:
    """A layer's shapes tell which of the sizes it has, so no pattern of the file's is run."""
    options = {min(size or inputs, inputs) for size in sizes} or {math.ceil(inputs / groups)}
    fits = [size for size in options if math.ceil(inputs / size) == groups]
    if len(fits) != 1:
        given = " or ".join(map(str, sorted(options)))
        raise parts.layout_error(f"it has {groups} groups, but group_size is {given}")
    return fits[0]


def _packing_schemes(settings: Config) -> _Schemes:
    """The bits and the group size of each of compressed-tensors' schemes of integers."""
    schemes = {
        (width, scheme.number("group_size"))
        for scheme in (Config(s) for s in settings.values("weights") if isinstance(s, Mapping))
        if (width := scheme.number("num_bits")) and "float" not in scheme.values("type")
    }
    check_scheme_count(len(schemes))
    return schemes


def _packed_integers(parts: _Parts, scale: Weight, schemes: _Schemes) -> Layout:
    """compressed-tensors' pack-quantized, in which only the configuration tells the width."""
    data = parts.data
    groups = scale.shape[-1] if scale.shape else 1
    fits = set()
    for width, group_size in schemes:
        count = int(data.shape[-1] * 32 // width)
        if (size := int(group_size or count)) * groups == count:
            fits.add((width, count, size))
    if len({fit[:2] for fit in fits}) != 1:
        raise parts.layout_error("config.json does not tell how many bits its codes have")
    width, inputs, size = fits.pop()
    bits = _checked_bits(parts, width)
    shape = (*data.shape[:-1], inputs)
    _add_integer_codes(parts, scale, bits)
    if zeros := parts.find("weight_zero_point"):
        middle = _pack_int32([2 ** (bits - 1)] * (32 // bits))
        parts.add(zeros, f"constant({middle if zeros.dtype == 'int32' else 0})")
    parts.add(parts.find("weight_shape"), f"constant([{','.join(map(str, shape))}])")
    _add_group_indices(parts, "weight_g_idx", inputs, size)
    _add_activation_scales(parts, 127)
    return parts.finish(f"packed int{bits}", shape)


def _checked_bits(parts: _Parts, bits: float) -> int:
    if bits not in (4, 8):
        raise parts.layout_error(f"its codes have {bits:g} bits, not 4 or 8")
    return int(bits)


def _add_integer_codes(parts: _Parts, scale: Weight, bits: int) -> None:
    """Adds packed codes that are centred on their range, in whatever order they are unpacked."""
    if scale.dtype not in WIDE_FLOATS:
        raise parts.mismatch_error(scale)
    if bits == 8:
        codes, rms = "bits", 256 / math.sqrt(12)
    else:
        ring = [8 + sign * code for sign in (1, -1) for code in _INT4_CODES] * 2
        codes = f"choice([{','.join(str(_pack_int32(ring[i : i + 8])) for i in range(16))}])"
        rms = math.sqrt(sum(code * code for code in _INT4_CODES) / 8)
    parts.add(parts.data, codes)
    parts.add(scale, lambda stddev: near(stddev / rms))


def _pack_int32(codes: list[int]) -> int:
    """The int32 that holds these, the first in its low bits."""
    unsigned = sum(code << (i * 32 // len(codes)) for i, code in enumerate(codes))
    return unsigned - (unsigned >> 31 << 32)


def _add_group_indices(parts: _Parts, leaf: str, inputs: int, size: int) -> None:
    if indices := parts.find(leaf):
        if indices.shape[-1:] != (inputs,):
            raise parts.mismatch_error(indices)
        parts.add(indices, _group_indices(inputs, size))


@functools.lru_cache(maxsize=16)
def _group_indices(inputs: int, size: int) -> str:
    if size >= inputs:
        return "constant(0)"
    return f"constant([{','.join(str(i // size) for i in range(inputs))}])"
