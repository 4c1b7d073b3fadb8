"""The shapes and constants of TFLite's operators, and what they demand of sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from ai_edge_litert import schema_py_generated as schema

from tensorwell.models._inputs import folding
from tensorwell.models._inputs import size_rules as sizes
from tensorwell.models._inputs.demands import Demand, at_least, multiple, total
from tensorwell.models._inputs.domains import Shape
from tensorwell.models._inputs.graph import Node, operator_table
from tensorwell.models._inputs.limits import MAX_RANK
from tensorwell.models._inputs.move_rules import Cuts
from tensorwell.models._inputs.size_rules import SizeRule, give, integers_of

_Entry: TypeAlias = slice | int | None
"""A part of an index, as NumPy reads it."""

# The operators that compute shapes and indices, with the names that `folding` has for them.
_FOLDED = {
    **{
        op: op.title()
        for op in ["ADD", "SUB", "MUL", "CAST", "SHAPE", "PACK", "RESHAPE", "RANGE", "FILL", "TILE"]
    },
    "BROADCAST_TO": "Expand",
    "CONCATENATION": "Concat",
    "EXPAND_DIMS": "Unsqueeze",
    "FLOOR_DIV": "FloorDiv",
    "FLOOR_MOD": "Mod",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "GATHER": "Gather",
    "ZEROS_LIKE": "ZerosLike",
}


def resize_and_fold(node: Node) -> list[Demand]:
    demands = sizes.demands_of(_RULES.get(node.op), node)
    fold(node)
    return demands


def fold(node: Node) -> None:
    result, source = node.outputs[0], node.operand(0)
    if node.op == "DEQUANTIZE":
        result.constant = source.constant
    elif result.quantization is not None or node.attributes.get("fusedActivationFunction"):
        return
    elif node.op == "STRIDED_SLICE" and source.constant is not None and source.rank == 1:
        if (cuts := strided_cuts(node)) and cuts[0][1].step != 0:
            part = source.constant[cuts[0][1]]
            is_dropped = node.attributes.get("shrinkAxisMask") and part.size == 1
            result.constant = part.reshape(()) if is_dropped else part
            result.shape = result.constant.shape
    elif node.op in _FOLDED and (node.op != "PACK" or source.rank == 0):
        folding.fold(_FOLDED[node.op], node)


def slice_cuts(node: Node) -> Cuts | None:
    starts, widths = integers_of(node.operand(1)), integers_of(node.operand(2))
    if starts is None or widths is None:
        return None
    pairs = zip(starts, widths, strict=True)
    return [
        *enumerate(slice(start, None if width < 0 else start + width) for start, width in pairs)
    ]


def _strided_index(node: Node) -> list[_Entry] | None:
    starts, ends, steps = (integers_of(node.operand(i)) for i in (1, 2, 3))
    if starts is None or ends is None or steps is None or node.attributes.get("offset"):
        return None
    index: list[_Entry] = []
    for i, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True)):
        is_ellipsis, is_new, has_open_start, has_open_end, is_dropped = (
            node.attributes.get(f"{kind}Mask", 0) >> i & 1
            for kind in ("ellipsis", "newAxis", "begin", "end", "shrinkAxis")
        )
        first = None if has_open_start else start
        if is_ellipsis:
            if (rank := node.operand(0).rank) is None:
                return None
            added = node.attributes.get("newAxisMask", 0).bit_count()
            index += [slice(None)] * (rank + added + 1 - len(starts))
        elif is_new:
            index.append(None)
        else:
            index.append(
                first or 0 if is_dropped else slice(first, None if has_open_end else end, step)
            )
    return index


def strided_cuts(node: Node) -> Cuts | None:
    """None where the slice adds an axis, since the rules that take cuts do not expect that."""
    if (index := _strided_index(node)) is None or None in index:
        return None
    cuts = (slice(e, e + 1 or None) if isinstance(e, int) else e for e in index if e is not None)
    return [*enumerate(cuts)]


def _sliced(node: Node) -> Iterator[Demand]:
    if (shape := node.operand(0).shape) is not None and (cuts := slice_cuts(node)) is not None:
        yield from (at_least(shape[axis], cut.stop) for axis, cut in cuts)
        give(node, _indexed_shape(shape, [cut for _, cut in cuts]))


def _strided(node: Node) -> list[Demand]:
    if (shape := node.operand(0).shape) is not None and (index := _strided_index(node)):
        give(node, _indexed_shape(shape, index))
    return []


def _indexed_shape(shape: Shape, index: Sequence[_Entry]) -> Shape:
    rest, result = [*shape], list[int | None]()
    for entry in index:
        size = 1 if entry is None else rest.pop(0)
        if not isinstance(entry, int):
            result.append(size and len(range(size)[entry or slice(None)]))
    return result + rest


def _windows(node: Node) -> Iterator[Demand]:
    """For convolutions and pools, whose axes are the batch, height, width and channels."""
    options, (batch, *sides, channels) = node.attributes, node.operand(0).shape or ()
    if node.op.endswith("POOL_2D"):
        kernel = [options["filterHeight"], options["filterWidth"]]
    else:
        count, *kernel, depth = node.operand(1).shape or ()
        yield multiple(channels, depth) if node.op == "CONV_2D" else multiple(depth, channels)
        channels = count if node.op == "CONV_2D" else depth
    places = []
    for side, width, letter in zip(sides, kernel, "HW", strict=True):
        reach = (width - 1) * options.get(f"dilation{letter}Factor", 1) + 1
        reach = 1 if options["padding"] == schema.Padding.SAME else reach
        yield at_least(side, reach)
        places.append(None if side is None else (side - reach) // options[f"stride{letter}"] + 1)
    give(node, [batch, *places, channels])


def _connected(node: Node) -> Iterator[Demand]:
    source, (count, depth) = node.operand(0), node.operand(1).shape or ()
    if node.attributes.get("keepNumDims"):
        yield from sizes.multiplied(node, source.shape, [depth, count])
    else:
        yield multiple(source.size, depth)
        give(node, [source.size // depth if source.size and depth else None, count])


def _reshaped(node: Node) -> Iterator[Demand]:
    wanted = integers_of(node.operand(1)) if node.has(1) else node.attributes.get("newShape")
    if wanted is not None:
        yield from sizes.reshaped_to(node, [int(size) for size in wanted[: MAX_RANK + 1]])


def _squeezed(node: Node) -> Iterator[Demand]:
    if shape := node.operand(0).shape:
        given = node.attributes.get("squeezeDims")
        axes = [] if given is None else [int(axis) % len(shape) for axis in given[:MAX_RANK]]
        yield from (Demand(shape[axis], 1) for axis in axes)
        if axes or None not in shape:
            give(node, [s for i, s in enumerate(shape) if (i not in axes if axes else s != 1)])


def _split(node: Node) -> Iterator[Demand]:
    axis, shape = sizes.integer_of(node.operand(0)), [*(node.operand(1).shape or ())]
    if axis is None:
        return
    yield multiple(size := shape[axis], len(node.outputs))
    shape[axis] = None if size is None else size // len(node.outputs)
    for output in range(len(node.outputs)):
        give(node, shape, output)


def _packed(node: Node) -> Iterator[Demand]:
    if (shape := node.operand(0).shape) is not None:
        for other in filter(None, node.inputs[1:]):
            yield from (Demand(other.size_of(axis), size) for axis, size in enumerate(shape))
        axis = node.attributes.get("axis", 0) % (len(shape) + 1)
        give(node, [*shape[:axis], len(node.inputs), *shape[axis:]])


def _unpacked(node: Node) -> Iterator[Demand]:
    shape = [*(node.operand(0).shape or ())]
    yield Demand(shape.pop(node.attributes.get("axis", 0)), len(node.outputs))
    for output in range(len(node.outputs)):
        give(node, shape, output)


def _gathered(node: Node) -> Iterator[Demand]:
    yield from sizes.looked_up(node)
    axis, batch_rank = node.attributes.get("axis", 0), node.attributes.get("batchDims", 0)
    give(node, sizes.gathered_shape(node.operand(0), node.operand(1), axis, batch_rank))


def _shaped_by_first(node: Node) -> list[Demand]:
    give(node, integers_of(node.operand(0)))
    return []


def _in_blocks(node: Node) -> Iterator[Demand]:
    to_depth = node.op == "SPACE_TO_DEPTH"
    return sizes.in_blocks(node, node.attributes["blockSize"], 3, to_depth=to_depth)


def _mirrored(node: Node) -> Iterator[Demand]:
    """A reflection does not repeat the edge."""
    edge = node.attributes.get("mode", 0) == schema.MirrorPadMode.REFLECT
    for i, width in enumerate(integers_of(node.operand(1)) or ()):
        yield at_least(node.operand(0).size_of(i // 2), width + edge)


def _shaped(change: Callable[[Node, list[int | None], list[int]], Shape]) -> SizeRule:
    """For an operator that demands nothing, from its first operand's shape and second's values."""

    def rule(node: Node) -> list[Demand]:
        shape = node.operand(0).shape
        given = integers_of(node.operand(1)) if node.has(1) else []
        if shape is not None and given is not None:
            give(node, change(node, [*shape], given))
        return []

    return rule


@_shaped
def _with_new_axis(node: Node, shape: list[int | None], given: list[int]) -> Shape:
    shape.insert(given[0] % (len(shape) + 1), 1)
    return shape


@_shaped
def _reduced(node: Node, shape: list[int | None], given: list[int]) -> Shape:
    axes = {axis % len(shape) for axis in given}
    if node.attributes.get("keepDims"):
        return [1 if axis in axes else size for axis, size in enumerate(shape)]
    return [size for axis, size in enumerate(shape) if axis not in axes]


@_shaped
def _padded(node: Node, shape: list[int | None], given: list[int]) -> Shape:
    return [total(size, *given[2 * axis : 2 * axis + 2]) for axis, size in enumerate(shape)]


_RULES: dict[str, SizeRule] = operator_table(
    {
        "ABS CAST CEIL COS CUMSUM DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH": sizes.like_first,
        "L2_NORMALIZATION LEAKY_RELU LOG LOG_SOFTMAX LOGICAL_NOT LOGISTIC NEG": sizes.like_first,
        "QUANTIZE RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SOFTMAX SQRT": sizes.like_first,
        "SQUARE TANH ZEROS_LIKE DYNAMIC_UPDATE_SLICE REVERSE_V2": sizes.like_first,
        "DIV": sizes.divided,
        "ADD ADD_N SUB MUL FLOOR_DIV FLOOR_MOD POW MAXIMUM MINIMUM PRELU": sizes.broadcast,
        "SQUARED_DIFFERENCE SELECT_V2 LOGICAL_AND LOGICAL_OR EQUAL NOT_EQUAL": sizes.broadcast,
        "LESS LESS_EQUAL GREATER GREATER_EQUAL": sizes.broadcast,
        "SELECT": sizes.laid_out(", * -> *"),
        "BROADCAST_TO": sizes.expanded,
        "CONCATENATION": sizes.joined,
        "RESHAPE": _reshaped,
        "SQUEEZE": _squeezed,
        "EXPAND_DIMS": _with_new_axis,
        "SLICE": _sliced,
        "STRIDED_SLICE": _strided,
        "DEPTH_TO_SPACE SPACE_TO_DEPTH": _in_blocks,
        "SPLIT": _split,
        "PACK": _packed,
        "UNPACK": _unpacked,
        "TILE": _shaped(
            lambda node, shape, counts: [*map(sizes.product, zip(shape, counts, strict=True))]
        ),
        "PAD PADV2": _padded,
        "MIRROR_PAD": sizes.all_of(_padded, _mirrored),
        "SUM MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL": _reduced,
        "TRANSPOSE": _shaped(lambda node, shape, order: [shape[axis] for axis in order]),
        "FILL TRANSPOSE_CONV": _shaped_by_first,
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": _shaped(
            lambda node, shape, sides: [shape[0], *sides, shape[3]]
        ),
        "GATHER": _gathered,
        "EMBEDDING_LOOKUP": sizes.laid_out("n, _ * -> n *"),
        "TOPK_V2": sizes.top_values,
        "CONV_2D DEPTHWISE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": _windows,
        "FULLY_CONNECTED": _connected,
        "BATCH_MATMUL": sizes.product_with_flips("adjX", "adjY"),
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": sizes.laid_out("n 4, n"),
    }
)
