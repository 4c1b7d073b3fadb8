"""What each TFLite operator allows in its operands. One that is not listed allows anything."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from tensorwell.models._inputs import box_forms, mask_forms
from tensorwell.models._inputs import flow_rules as flow
from tensorwell.models._inputs import guard_rules as guards
from tensorwell.models._inputs import move_rules as moves
from tensorwell.models._inputs import shape_rules as shapes
from tensorwell.models._inputs import use_rules as uses
from tensorwell.models._inputs.domains import Domain
from tensorwell.models._inputs.graph import EVERY, Node, Operator, operator_table
from tensorwell.models._inputs.tflite.sizes import slice_cuts, strided_cuts


def _slice_starts(node: Node, position: int) -> Domain:
    table, sizes = node.operand(0), node.operand(2).constant
    widths = node.outputs[0].shape or () if sizes is None else sizes.tolist()
    known = [None if width is None or width < 0 else width for width in widths]
    return uses.window_starts(table.shape or (), known, table.name)


def _update_starts(node: Node, position: int) -> Domain:
    table = node.operand(0)
    return uses.window_starts(table.shape or (), node.operand(1).shape or (), table.name)


def _packed(node: Node, position: int) -> Domain:
    required, rank = node.required, len(node.outputs[0].shape or ())
    is_last_axis = node.attributes.get("axis", 0) in (-1, rank - 1)
    if not is_last_axis:
        return required.tightest()
    return required.rearranged(lambda bound: np.atleast_1d(bound).take(position, -1, mode="clip"))


def _scatter_coordinates(node: Node, position: int) -> Domain:
    result, given = node.outputs[0], node.operand(2).constant
    sizes = result.shape or () if given is None else given.tolist()
    return uses.coordinates(node, position, sizes, result.name)


def _segment_ids(node: Node, position: int) -> Domain:
    return uses.rows_of(node.outputs[0], 0)


def _most_boxes(node: Node, position: int) -> Domain:
    stated = shapes.output_size(0)(node, position)
    return stated if stated.is_exact else uses.argument(1)(node, position)


@shapes.solved
def _paddings(node: Node, position: int) -> ArrayLike:
    return np.transpose(shapes.padding(node, range(len(shapes.shape_of(node.operand(0))))))


_TABLE: dict[str, Operator] = {
    # Values pass through these. The domain of a quantised tensor is that of its real values.
    "QUANTIZE DEQUANTIZE": {0: moves.same},
    "CAST": {0: flow.cast},
    "SQUEEZE": {0: moves.reshaped},
    "CONCATENATION": {EVERY: moves.concatenated},
    "PACK": {EVERY: _packed},
    "UNPACK": {0: moves.Split(drops_axis=True)},
    "DEPTH_TO_SPACE SPACE_TO_DEPTH UNIQUE": {0: moves.moved},
    "SELECT SELECT_V2": {1: guards.selected, 2: guards.selected},
    "ADD ADD_N": {EVERY: flow.added},
    "SUB": {EVERY: flow.subtracted},
    "MUL": {EVERY: flow.multiplied},
    "NEG": {0: flow.negated},
    "ABS": {0: flow.absolute},
    "SQUARE": {0: flow.squared},
    "EXP": {0: uses.exponential},
    "FLOOR": {0: flow.floored},
    "CEIL": {0: flow.ceiled},
    "ROUND": {0: flow.rounded},
    "RELU": {0: guards.rectified},
    "MAXIMUM": {EVERY: guards.greatest},
    "MINIMUM": {EVERY: guards.least},
    # Indices.
    "EMBEDDING_LOOKUP": {0: uses.index_into(1), 1: moves.moved},
    "EMBEDDING_LOOKUP_SPARSE": {0: uses.index_into(4)},
    "GATHER": {0: moves.gathered, 1: uses.index_into(0)},
    "GATHER_ND": {0: moves.moved, 1: uses.coordinates_into_first},
    "SCATTER_ND": {0: _scatter_coordinates, 2: shapes.output_sizes()},
    "ONE_HOT": {0: uses.one_hot_index, 1: shapes.output_size(-1)},
    "DYNAMIC_UPDATE_SLICE": {0: moves.same, 1: moves.moved, 2: _update_starts},
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": {
        1: _segment_ids,
        2: shapes.output_size(0),
    },
    "REVERSE_SEQUENCE": {0: moves.moved, 1: uses.lengths_of_first("seqDim")},
    "REVERSE_V2": {0: moves.moved, 1: uses.axis_of_first},
    "CUMSUM": {1: uses.axis_of_first},
    # Functions with a domain.
    "LOG": {0: uses.logarithm},
    "SQRT": {0: uses.square_root},
    "RSQRT": {0: uses.positive_argument},
    "POW": {0: uses.base, 1: uses.exponent},
    "DIV FLOOR_DIV": {0: flow.dividend, 1: uses.divisor},
    "FLOOR_MOD": {0: flow.wrapped, 1: uses.modulus},
    "ELU GELU HARD_SWISH LEAKY_RELU PRELU SIGN TANH": {0: flow.sign_kept},
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": {
        2: _most_boxes,
        3: uses.argument(0, 1),
        5: uses.argument(0),
    },
    "RIGHT_SHIFT": {1: uses.shift},
    # Operands that decide a shape.
    "RESHAPE": {0: moves.reshaped, 1: shapes.new_shape},
    "EXPAND_DIMS": {0: moves.reshaped, 1: shapes.inserted_axes},
    "BROADCAST_TO": {0: moves.same, 1: shapes.output_sizes()},
    "TRANSPOSE": {0: moves.transposed, 1: shapes.unsolved},
    "TILE": {0: moves.moved, 1: shapes.repeats},
    "SLICE": {0: moves.Sliced(slice_cuts), 1: _slice_starts, 2: shapes.output_sizes()},
    "STRIDED_SLICE": {0: moves.Sliced(strided_cuts), EVERY: shapes.unsolved},
    "SPLIT": {0: shapes.unsolved, 1: moves.Split(axis_operand=0)},
    "SPLIT_V": {0: moves.Split(axis_operand=2), EVERY: shapes.unsolved},
    "PAD PADV2 MIRROR_PAD": {0: moves.moved, 1: _paddings},
    "FILL": {0: shapes.output_sizes(), 1: moves.moved},
    "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL TRANSPOSE_CONV": {0: shapes.output_sizes()},
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": {1: shapes.output_sizes(slice(1, 3))},
    "TOPK_V2": {1: shapes.output_size(-1)},
    "RANGE": {EVERY: shapes.range_operand},
    "SEGMENT_SUM": {1: shapes.unsolved},
    "SUM MEAN": {0: flow.summed, 1: shapes.removed_axes},
    "REDUCE_MAX REDUCE_MIN": {0: moves.moved, 1: shapes.removed_axes},
    "REDUCE_PROD REDUCE_ANY REDUCE_ALL ARG_MAX ARG_MIN": {1: shapes.removed_axes},
}

OPERATORS = operator_table(_TABLE)

# SCATTER_ND adds up what goes to one place, so its indices may repeat.
FORM_RULES = operator_table(
    {
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": box_forms.suppressed,
        "MUL SELECT SELECT_V2": mask_forms.hidden_scores,
    }
)
