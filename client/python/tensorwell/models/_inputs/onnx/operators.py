"""What each ONNX operator allows in its operands. One that is not listed allows anything."""

from __future__ import annotations

import math

import numpy as np

from tensorwell.models._inputs import box_forms, index_forms, mask_forms
from tensorwell.models._inputs import flow_rules as flow
from tensorwell.models._inputs import guard_rules as guards
from tensorwell.models._inputs import move_rules as moves
from tensorwell.models._inputs import shape_rules as shapes
from tensorwell.models._inputs import use_rules as uses
from tensorwell.models._inputs.domains import FREE, Domain, between
from tensorwell.models._inputs.forms import FormRule
from tensorwell.models._inputs.graph import EVERY, Node, Operator, Rule, operator_table
from tensorwell.models._inputs.onnx import attention
from tensorwell.models._inputs.onnx import shape_rules as onnx_shapes

_MAX_TRIP_COUNT = 8
_MAX_CROP_SIZE = 16
_LEAST_SAMPLE_RATE = 8000


def _cuts(node: Node) -> moves.Cuts | None:
    starts, ends, axes, steps = (
        onnx_shapes.integers(node, i) if node.has(i) else node.attributes.get(key, ())
        for i, key in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    if starts is None or ends is None or axes is None or steps is None:
        return None
    cuts = map(slice, starts, ends, steps or [1] * len(starts))
    return list(zip(axes or range(len(starts)), cuts, strict=True))


def _dequantized(node: Node, position: int) -> Domain:
    scale = node.operand(1).constant
    zero = node.operand(2).constant if node.has(2) else 0
    if scale is None or zero is None or scale.size != 1:
        return uses.quantized(node, position)
    real = node.required.before_affine(scale, 0).before_affine(1, -1.0 * zero)
    return real & uses.quantized(node, position)


def _quantized_from(node: Node, position: int) -> Domain:
    """Passes on only the bounds, since a float need not span the range of its quantised form."""
    required, scale = node.required, node.operand(1).constant
    zero = node.operand(2).constant if node.has(2) else 0
    if scale is None or zero is None or scale.size != 1 or not scale.item() > 0:
        return FREE
    required = required.without_holes()
    real = required.bounded(required.low, required.high, spans_range=False, is_integral=False)
    return real.before_affine(1 / scale.item(), zero)


def _cache_starts(node: Node, position: int) -> Domain:
    cache, update, axis = node.operand(0), node.operand(1), node.attributes.get("axis", -2)
    return uses.window_starts([cache.size_of(axis)], [update.size_of(axis)], cache.name)


def _unpooled_index(node: Node, position: int) -> Domain:
    # Runtimes differ on whether indices count in `output_shape`; all take those of the input.
    shape = node.operand(0).known_shape if node.has(2) else node.outputs[0].known_shape
    count = math.prod(shape or ())
    return uses.indices(count, f"indexes {count} elements in {node.op}")


def _image_column(node: Node, position: int) -> Domain:
    """Each row of the operand is the index of an image, and then a box."""
    images, is_index = uses.rows_of(node.operand(0), 0), np.arange(5) == 0
    low, high = np.where(is_index, 0, -math.inf), np.where(is_index, images.high, math.inf)
    return images.bounded(low, high).rounded()


def _crop_size(node: Node, position: int) -> Domain:
    stated = shapes.output_sizes(slice(2, None))(node, position)
    return stated if stated.is_exact else uses.argument(1, _MAX_CROP_SIZE)(node, position)


def _trip_count(node: Node, position: int) -> Domain:
    """For the link from a Loop's trip count to its body's iteration number."""
    most = min(_MAX_TRIP_COUNT, node.required.high.min() + 1)
    return between(min(1, most), most, "counts the iterations of Loop")


def _mel_edge(low: float, high: float) -> Rule:
    """A frequency, as a share of the sample rate."""

    def rule(node: Node, position: int) -> Domain:
        rate = (onnx_shapes.integers(node, 2) or [_LEAST_SAMPLE_RATE])[0]
        return uses.argument(low * rate, high * rate)(node, position)

    return rule


_SCALE = uses.positive_argument
_QUANTIZED = uses.quantized

_TABLE: dict[str, Operator] = {
    # Values pass through these.
    "Identity OptionalGetElement Optional": {0: moves.same},
    "Cast CastLike": {0: flow.cast},
    "Flatten": {0: moves.reshaped},
    "Transpose": {0: moves.transposed},
    "Concat": {EVERY: moves.concatenated},
    "Compress DepthToSpace SpaceToDepth Trilu Unique": {0: moves.moved},
    "SequenceConstruct": {EVERY: moves.moved},
    "ConcatFromSequence SequenceAt": {0: moves.moved},
    "Where": {1: guards.selected, 2: guards.selected},
    "Add Sum": {EVERY: flow.added},
    "Sub": {EVERY: flow.subtracted},
    "Mul": {EVERY: flow.multiplied},
    "Neg": {0: flow.negated},
    "Abs": {0: flow.absolute},
    "Exp": {0: uses.exponential},
    "Floor": {0: flow.floored},
    "Ceil": {0: flow.ceiled},
    "Round": {0: flow.rounded},
    "Relu": {0: guards.rectified},
    "Asinh Atan Celu Elu Erf Gelu HardSwish LeakyRelu Mish PRelu Selu Sign Sinh Softsign Tanh": {
        0: flow.sign_kept
    },
    "Clip": {0: guards.clipped},
    "Max": {EVERY: guards.greatest},
    "Min": {EVERY: guards.least},
    # Indices.
    "Gather": {0: moves.gathered, 1: uses.index_into(0)},
    "GatherElements": {0: moves.moved, 1: uses.index_into(0)},
    "GatherND com.microsoft.GatherND": {0: moves.moved, 1: uses.coordinates_into_first},
    "Scatter ScatterElements": {0: moves.same, 1: uses.index_into(0), 2: moves.moved},
    "ScatterND": {0: moves.same, 1: uses.coordinates_into_first, 2: moves.moved},
    "TensorScatter": {2: _cache_starts},
    "OneHot": {0: uses.one_hot_index, 1: shapes.output_size(-1)},
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": {
        1: uses.index_into(0, axis=1),
        2: uses.positive_argument,
    },
    "RoiAlign": {2: uses.index_into(0, axis=0)},
    "MaxRoiPool": {1: _image_column},
    "com.microsoft.CropAndResize": {2: uses.index_into(0, axis=0), 3: _crop_size},
    "MaxUnpool": {1: _unpooled_index, 2: shapes.output_sizes()},
    "CumSum CumProd": {1: uses.axis_of_first},
    "RNN GRU LSTM com.microsoft.DynamicQuantizeLSTM": {4: uses.lengths_of_first("layout")},
    "ReverseSequence": {0: moves.moved, 1: uses.lengths_of_first("time_axis")},
    "ai.onnx.ml.ArrayFeatureExtractor": {0: moves.moved, 1: uses.index_into(0, axis=-1)},
    "com.microsoft.GatherBlockQuantized": {
        1: lambda node, _: uses.rows_of(node.operand(0), node.attributes.get("gather_axis", 0))
    },
    "com.microsoft.EmbedLayerNormalization": {
        0: uses.index_into(2),
        1: uses.index_into(4),
        8: uses.index_into(3),
    },
    "com.microsoft.QEmbedLayerNormalization": {0: uses.index_into(2), 1: uses.index_into(4)},
    "com.microsoft.GatherPacked com.microsoft.TorchEmbedding": {1: uses.index_into(0)},
    "com.microsoft.WordConvEmbedding": {0: uses.index_into(3)},
    "com.microsoft.NGramRepeatBlock": {0: uses.index_into(1, axis=1)},
    # Functions with a domain.
    "Log": {0: uses.logarithm},
    "Sqrt": {0: uses.square_root},
    "Pow": {0: uses.base, 1: uses.exponent},
    "Div": {0: flow.dividend, 1: uses.divisor},
    "Mod": {0: flow.wrapped, 1: uses.modulus},
    "Reciprocal": {0: uses.divisor},
    "Acos Asin": {0: uses.argument(-1, 1)},
    "Acosh": {0: uses.argument(1)},
    "Atanh": {0: uses.argument(-1, 1, is_open=True)},
    "BitShift": {1: uses.shift},
    "Bernoulli": {0: uses.argument(0, 1)},
    "Dropout": {0: moves.same, 1: uses.argument(0, 0.5)},
    "BatchNormalization": {4: uses.positive_argument},
    "NonMaxSuppression": {2: uses.argument(1), 3: uses.argument(0, 1)},
    # Quantisation.
    "QuantizeLinear": {0: _quantized_from, 1: _SCALE},
    "DequantizeLinear": {0: _dequantized, 1: _SCALE},
    "ConvInteger MatMulInteger": {0: _QUANTIZED, 1: _QUANTIZED},
    "QLinearConv QLinearMatMul": {0: _QUANTIZED, 1: _SCALE, 3: _QUANTIZED, 4: _SCALE, 6: _SCALE},
    # Operands that decide a shape.
    "Reshape": {0: moves.reshaped, 1: shapes.new_shape},
    "Squeeze": {0: moves.reshaped, 1: shapes.removed_axes},
    "Unsqueeze": {0: moves.reshaped, 1: shapes.inserted_axes},
    "Expand": {0: moves.same, 1: shapes.broadcast_shape},
    "Tile": {0: moves.moved, 1: shapes.repeats},
    "Slice": {0: moves.Sliced(_cuts), EVERY: onnx_shapes.slice_operand},
    "Split": {0: moves.Split(), 1: shapes.split_sizes},
    "SplitToSequence": {0: moves.moved, 1: onnx_shapes.sequence_split},
    "Pad": {0: moves.moved, 1: onnx_shapes.pad_operand, 2: moves.moved, 3: onnx_shapes.pad_operand},
    "CenterCropPad": {0: moves.moved, 1: onnx_shapes.crop_shape},
    "Upsample": {1: onnx_shapes.resize_operand},
    "Resize": {
        1: uses.argument(0, 1),
        2: onnx_shapes.resize_operand,
        3: onnx_shapes.resize_operand,
    },
    "TopK": {1: shapes.output_size(-1)},
    "Range": {EVERY: shapes.range_operand},
    "ConstantOfShape BlackmanWindow HammingWindow HannWindow": {0: shapes.output_sizes()},
    "ReduceMax ReduceMin": {0: moves.moved, 1: shapes.removed_axes},
    "ReduceSum ReduceMean": {0: flow.summed, 1: shapes.removed_axes},
    "ReduceLogSum": {0: uses.positive_argument, 1: shapes.removed_axes},
    "ReduceL1 ReduceL2 ReduceLogSumExp ReduceProd ReduceSumSquare": {1: shapes.removed_axes},
    "AffineGrid": {
        # The grid has no axis for the channels, so any number of them will do.
        1: shapes.solved(
            lambda node, _: [(grid := shapes.sizes_of(node.outputs[0]))[0], 1, *grid[1:-1]]
        )
    },
    "Col2Im": {1: shapes.output_sizes(slice(2, None)), 2: onnx_shapes.block_shape},
    "DFT": {1: onnx_shapes.transform_operand, 2: onnx_shapes.transform_operand},
    "STFT": {1: onnx_shapes.frame_operand, 3: onnx_shapes.frame_operand},
    "MelWeightMatrix": {
        0: shapes.output_size(1),
        1: shapes.solved(lambda node, _: 2 * (shapes.size_of(node.outputs[0], 0) - 1)),
        2: uses.argument(_LEAST_SAMPLE_RATE),
        3: _mel_edge(0, 0.1),
        4: _mel_edge(0.25, 0.45),
    },
}

OPERATORS = operator_table(_TABLE | attention.OPERATORS)

_FORMS: dict[str, FormRule] = {
    "Scatter ScatterElements": index_forms.scattered_elements,
    "ScatterND": index_forms.scattered_rows,
    "Mul Where": mask_forms.hidden_scores,
    "MaxUnpool": index_forms.second_operand,
    "RoiAlign": box_forms.in_feature_map(first_column=0),
    "MaxRoiPool": box_forms.in_feature_map(first_column=1),
    "NonMaxSuppression": box_forms.suppressed,
    "com.microsoft.CropAndResize": box_forms.in_unit_square(1),
}

FORM_RULES = operator_table(_FORMS | attention.FORM_RULES)

# These stand for the edges into and out of a subgraph, where `moves.PASS` does not.
SCAN: Operator = {0: moves.moved}
LOOP_LINKS: dict[int, Operator] = {
    0: {0: _trip_count},
    1: {0: lambda node, _: between(1, 1, "lets Loop start")},
}
