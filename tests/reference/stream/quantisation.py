"""The steps that read a float32 source in blocks: quantize, scales and dequantize."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .dtypes import E8M0, DType, require, whole_number
from .recipe import Spec
from .steps import after_steps

QUANTISING = ("quantize", "scales", "dequantize")

# The element type, a block's length, the scale type, the rule, and the option beside `group`.
SCHEMES = {
    "mxfp4": ("float4_e2m1fn", 32, E8M0, "floor", "rounding"),
    "mxfp8": ("float8_e4m3fn", 32, E8M0, "floor", "rounding"),
    "nvfp4": ("float4_e2m1fn", 16, "float8_e4m3fn", "nearest", "tensor_scale"),
    "int4": ("int4", 128, "float32", "nearest", "scale_dtype"),
    "int8": ("int8", None, "float32", "nearest", "scale_dtype"),
    "fp8": ("float8_e4m3fn", 128, "float32", "nearest", "scale_dtype"),
}
_FLOAT32 = DType("float32")


@dataclass(frozen=True)
class Quantiser:
    output: str  # The step's name.
    source: Spec
    element_type: DType
    scale_type: DType
    height: int
    length: int
    rule: str
    tensor_scale: np.float32

    @property
    def _matrix(self):
        return (1, *self.source.shape)[-2:]

    @property
    def _grid(self):
        """How many blocks go down and across each matrix."""
        rows, columns = self._matrix
        return -(-rows // self.height), -(-columns // self.length)

    def _blocks_of(self, indices):
        (rows, columns), (down, across) = self._matrix, self._grid
        rest, c = np.divmod(indices, columns)
        matrix, r = np.divmod(rest, rows)
        return (matrix * down + r // self.height) * across + c // self.length

    def _amax(self, blocks):
        """Not finite for a block that holds a NaN or an infinity."""
        (rows, columns), (down, across) = self._matrix, self._grid
        blocks, which = np.unique(blocks, return_inverse=True)
        rest, j = np.divmod(blocks[:, None, None], across)
        matrix, i = np.divmod(rest, down)
        r = i * self.height + np.arange(min(self.height, rows), dtype=np.uint64)[:, None]
        c = j * self.length + np.arange(min(self.length, columns), dtype=np.uint64)
        # A short block repeats its last row and column, which leaves its maximum as it is.
        indices = (matrix * rows + np.minimum(r, rows - 1)) * columns + np.minimum(c, columns - 1)
        x = after_steps(self.source, indices.ravel())
        return np.abs(x).reshape(indices.shape).max(axis=(1, 2))[which]

    def _scale(self, amax):
        """As a float32, which holds every value of every scale type."""
        top = np.float32(self.element_type.greatest)
        if self.rule == "nearest":
            least = self.scale_type.format.least_normal
            scale = np.maximum(amax / top / self.tensor_scale, least)
            return self.scale_type.narrow(scale).astype(np.float32)
        if self.rule == "floor":
            mantissa, exponent = np.frexp(amax)
            exponent = exponent - np.frexp(top)[1]
        else:
            mantissa, exponent = np.frexp(amax / top)
            exponent = exponent - (mantissa == 0.5)
        return np.ldexp(np.float32(1), np.where(mantissa == 0, -127, np.maximum(exponent, -127)))

    def scalars(self, indices):
        amax = self._amax(indices if self.output == "scales" else self._blocks_of(indices))
        finite = np.isfinite(amax)
        scale = self._scale(np.where(finite, amax, 1))
        if self.output == "scales":
            return self.scale_type.literals(np.where(finite, scale, np.nan))

        top = self.element_type.greatest
        x = np.where(finite, after_steps(self.source, indices), 0)
        q = np.clip(x * (1 / self.tensor_scale / scale), -top, top)
        if self.element_type.is_float:
            q = self.element_type.narrow(q)
        else:
            q = self.element_type.integers(np.rint(q))
        if self.output == "quantize":
            return q
        value = _FLOAT32.narrow(q.astype(np.float32) * (self.tensor_scale * scale))
        return _FLOAT32.literals(np.where(finite, value, np.nan))


def _source_of_scales(counts, group, axes, shape):
    """The source's shape. The last `axes` of `counts` count blocks; no group means a row."""
    if shape is None:
        require(group is not None, "blocks that are rows need a shape")
        return (*counts[:-axes], *(count * group for count in counts[-axes:]))
    blocks = (-(-size // group) if group else 1 for size in shape[-axes:])
    require((*shape[:-axes], *blocks) == counts, "the shape does not have these blocks")
    return tuple(shape)


def quantiser(spec):
    """For the last step of a spec that is not packed, or None if that does not quantise."""
    if not spec.steps or spec.steps[-1].name not in QUANTISING:
        return None
    output, arguments, options = spec.steps[-1]
    scheme = arguments[0] if arguments else options["scheme"]
    element_type, group, scale_type, rule, option = SCHEMES[scheme]
    allowed = {"scheme", "group", option, *(["shape"] if output == "scales" else [])}
    require(options.keys() <= allowed, f"{scheme} does not take these options")

    if "group" in options:
        group = whole_number(options["group"])
        require(group >= 1, "a bad group")
    if option == "rounding":
        rule = options.get(option, rule)
        require(rule in ("floor", "up"), "a bad rounding")
    if option == "scale_dtype":
        scale_type = options.get(option, scale_type)
        require(scale_type in ("float32", "float16", "bfloat16"), "a bad scale_dtype")
    tensor_scale = options.get("tensor_scale", math.nan if option == "tensor_scale" else 1)
    require(2.0**-100 <= tensor_scale <= 2.0**100, "a bad tensor_scale")

    dtype = {"quantize": element_type, "scales": scale_type, "dequantize": "float32"}[output]
    require(spec.dtype.name == dtype, f"it gives {dtype}")
    shape, axes = spec.shape, 2 if scheme == "fp8" else 1
    require(len(shape) >= axes, "the shape has too few axes")
    if output == "scales":
        shape = _source_of_scales(shape, group, axes, options.get("shape"))
    return Quantiser(
        output,
        replace(spec, dtype=_FLOAT32, shape=shape, steps=spec.steps[:-1]),
        DType(element_type),
        DType(scale_type),
        height=group if axes == 2 else 1,
        length=group or shape[-1],
        rule=rule,
        tensor_scale=np.float32(tensor_scale),
    )
