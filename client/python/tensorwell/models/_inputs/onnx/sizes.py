"""What each ONNX operator demands of sizes, and the shapes that ONNX itself cannot infer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorwell.models._inputs import size_rules as sizes
from tensorwell.models._inputs.demands import Demand, Relation, at_least, multiple
from tensorwell.models._inputs.graph import Node, operator_table
from tensorwell.models._inputs.onnx import attention
from tensorwell.models._inputs.size_rules import SizeRule, all_of, give, integers_of, laid_out

_ELEMENTWISE = {
    *("Abs", "Cast", "Ceil", "Clip", "Cos", "Erf", "Exp", "Floor", "Gelu", "Identity", "LeakyRelu"),
    *("Log", "LogSoftmax", "Neg", "Not", "Relu", "Sigmoid", "Sin", "Softmax", "Sqrt", "Tanh"),
    *("Add", "Sub", "Mul", "Div", "Pow", "CastLike"),
}


def spread_stated_shapes(nodes: Sequence[Node]) -> None:
    """Carries the outputs' shapes back through elementwise nodes, to the nodes that decide them."""
    for node in reversed(nodes):
        if node.op in _ELEMENTWISE and node.outputs[0].known_shape is not None:
            operands = node.inputs[:1] if node.op == "CastLike" else node.inputs
            shaped = {value for value in operands if value is not None and value.known_shape != ()}
            # Of two, either may be the one that is broadcast.
            if len(shaped) == 1 and (value := shaped.pop()).known_shape is None:
                value.shape = node.outputs[0].shape


def _given(node: Node, position: int, key: str) -> Sequence[int] | None:
    """Integers that older versions of an operator take as an attribute."""
    return integers_of(node.operand(position)) if node.has(position) else node.attributes.get(key)


def _reshaped(node: Node) -> Iterator[Demand]:
    source, wanted = node.operand(0), _given(node, 1, "shape")
    if wanted is not None:
        copies = not node.attributes.get("allowzero")
        shape = [
            source.size_of(i) if size == 0 and copies else size for i, size in enumerate(wanted)
        ]
        yield from sizes.reshaped_to(node, shape)


def _reaches(node: Node, kernel: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each axis of a window, how far it reaches beyond the padding, and its stride."""
    options, rank = node.attributes, len(kernel)
    is_same = options.get("auto_pad", b"").startswith(b"SAME")
    pads, strides = options.get("pads", [0] * 2 * rank), options.get("strides", [1] * rank)
    dilations = options.get("dilations", [1] * rank)
    for i, width in enumerate(kernel):
        spare = pads[i] + pads[rank + i] + (strides[i] - 1) * options.get("ceil_mode", 0)
        yield 1 if is_same else (width - 1) * dilations[i] + 1 - spare, strides[i]


def _windows(node: Node, channels: int | None, kernel: Sequence[int]) -> Iterator[Demand]:
    """A window must fit on each axis after the first two."""
    source, places = node.operand(0), []
    for axis, (reach, stride) in enumerate(_reaches(node, kernel), 2):
        yield at_least(side := source.size_of(axis), reach)
        places.append(None if side is None else (side - reach) // stride + 1)
    give(node, [source.size_of(0), channels, *places])


def _pooled(node: Node) -> Iterator[Demand]:
    if not node.attributes.get("channels_last"):
        yield from _windows(node, node.operand(0).size_of(1), node.attributes["kernel_shape"])


def _convolution(weights: int) -> SizeRule:
    def rule(node: Node) -> Iterator[Demand]:
        count, channels, *kernel = node.operand(weights).known_shape or ()
        yield Demand(node.operand(0).size_of(1), channels * node.attributes.get("group", 1))
        yield from _windows(node, count, kernel)

    return rule


def _transposed_convolution(node: Node) -> Iterator[Demand]:
    """The padding is cut from the result, and must leave something."""
    source, (channels, _, *kernel) = node.operand(0), node.operand(1).known_shape or ()
    yield Demand(source.size_of(1), channels)
    if "output_shape" not in node.attributes:
        added = node.attributes.get("output_padding", [0] * len(kernel))
        for i, (reach, stride) in enumerate(_reaches(node, kernel)):
            yield at_least(source.size_of(2 + i), 1 - (reach + added[i] - 1) // stride)


def _quantized_pair(node: Node) -> list[Demand]:
    return sizes.broadcast_of(node, [node.operand(0), node.operand(3)])


def _matrices(second: int) -> SizeRule:
    return lambda node: sizes.multiplied(node, node.operand(0).shape, node.operand(second).shape)


def _general_product(node: Node) -> Iterator[Demand]:
    if not node.attributes.get("transBatchA") and not node.attributes.get("transBatchB"):
        yield from sizes.product_with_flips("transA", "transB")(node)


def _packed_product(node: Node) -> Iterator[Demand]:
    return sizes.multiplied(node, node.operand(0).shape, [node.attributes[key] for key in "KN"])


def _einsum(node: Node) -> Iterator[Demand]:
    terms = node.attributes["equation"].replace(b" ", b"").partition(b"->")[0].split(b",")
    found: dict[int, int | None] = {}
    for position, term in enumerate(terms[: len(node.inputs)]):
        first, _, last = term.partition(b"...")
        for axis, letter in (*enumerate(first), *enumerate(last, -len(last))):
            size = node.operand(position).size_of(axis)
            yield Demand(size, found.setdefault(letter, size), Relation.BROADCAST)


def _split(node: Node) -> Iterator[Demand]:
    size = node.operand(0).size_of(node.attributes.get("axis", 0))
    if parts := _given(node, 1, "split"):
        yield Demand(size, sum(parts))
    elif "num_outputs" in node.attributes:
        yield at_least(size, len(node.outputs))
    elif not node.has(1):
        yield multiple(size, len(node.outputs))


def _squeezed(node: Node) -> list[Demand]:
    return [Demand(node.operand(0).size_of(axis), 1) for axis in _given(node, 1, "axes") or ()]


def _padded(node: Node) -> Iterator[Demand]:
    """A reflection needs as much again as it adds, and negative padding what it removes."""
    pads = _given(node, 1, "pads") or ()
    is_reflected = node.attributes.get("mode") == b"reflect"
    for i, axis in enumerate(_given(node, 3, "axes") or range(len(pads) // 2)):
        ends = pads[i :: len(pads) // 2]
        yield at_least(node.operand(0).size_of(axis), max(ends) + 1 if is_reflected else -sum(ends))


def _framed(node: Node) -> Iterator[Demand]:
    length = sizes.integer_of(node.operand(3)) or node.operand(2).size_of(0)
    yield at_least(node.operand(0).size_of(1), length)


def _in_blocks(node: Node) -> Iterator[Demand]:
    to_depth = node.op == "SpaceToDepth"
    return sizes.in_blocks(node, node.attributes["blocksize"], 1, to_depth=to_depth)


def _recurrent(node: Node) -> Iterator[Demand]:
    batch, state = ("b t", "b d h") if node.attributes.get("layout") else ("t b", "d b h")
    yield from laid_out(f"{batch} k, d _ k, d _ h, , b, {state}, {state}")(node)


def _room_to_differ(node: Node, places: int | None, count: int | None) -> Demand:
    is_reduced = node.attributes.get("reduction", b"none") != b"none"
    is_fixed = is_reduced or node.operand(1).constant is not None
    return at_least(None if is_fixed else places, count, is_wish=True)


def _by_elements(node: Node) -> Iterator[Demand]:
    """For GatherElements and ScatterElements."""
    table, places = node.operand(0), node.operand(1)
    axis = node.attributes.get("axis", 0) % (table.rank or 1)
    for i, size in enumerate(places.shape or ()):
        if i != axis:
            yield at_least(table.size_of(i), size)
        if node.has(2):
            yield Demand(node.operand(2).size_of(i), size)
    if node.has(2):
        yield _room_to_differ(node, table.size_of(axis), places.size_of(axis))


def _scattered(node: Node) -> Iterator[Demand]:
    table, (*rows, depth) = node.operand(0).shape, node.operand(1).shape or ()
    if table is not None and depth is not None:
        yield at_least(len(table), depth)
        yield Demand(node.operand(2).rank, len(rows) + len(table) - depth)
        for axis, size in enumerate([*rows, *table[depth:]]):
            yield Demand(node.operand(2).size_of(axis), size)
        yield _room_to_differ(node, sizes.product(table[:depth]), sizes.product(rows))


def _written_to_cache(node: Node) -> Iterator[Demand]:
    cache, update = node.operand(0), node.operand(1)
    along = node.attributes.get("axis", -2) % (cache.rank or 1)
    for axis, size in enumerate(cache.shape or ()):
        yield (at_least if axis == along else Demand)(size, update.size_of(axis))
    yield Demand(node.operand(2).size_of(0), cache.size_of(0))


def _normalized(node: Node) -> Iterator[Demand]:
    source, scale = node.operand(0), node.operand(1)
    for axis, size in enumerate(scale.shape or (), -(scale.rank or 0)):
        yield Demand(source.size_of(axis), None if size == 1 else size)
    give(node, source.shape)


def _in_groups(node: Node) -> Iterator[Demand]:
    """In the operator's first version, the scale has an element for each group."""
    channels, count, groups = (
        node.operand(0).size_of(1),
        node.operand(1).size,
        node.attributes["num_groups"],
    )
    yield multiple(channels, groups) if count == groups else Demand(channels, count)


def _reversed(node: Node) -> Iterator[Demand]:
    yield Demand(
        node.operand(0).size_of(node.attributes.get("batch_axis", 1)), node.operand(1).size
    )


def _embedded(node: Node) -> Iterator[Demand]:
    """Without positions of its own, each token takes the next row of the table of positions."""
    yield from laid_out("b s, b s, _ h, , , , , b s -> b s h, b, b s h")(node)
    if node.op.endswith("QEmbedLayerNormalization") or not node.has(8):
        yield at_least(node.operand(3).size_of(0), node.operand(0).size_of(1))


def _gathered_blocks(node: Node) -> list[Demand]:
    table, options = node.operand(0), node.attributes
    shape = sizes.gathered_shape(table, node.operand(1), options.get("gather_axis", 0))
    # A byte holds several values.
    count = 8 // options.get("bits", 4) if table.dtype == "uint8" else 1
    give(node, shape and [*shape[:-1], sizes.product([shape[-1], count])])
    return []


def _microsoft(names: str) -> str:
    return " ".join(f"com.microsoft.{name}" for name in names.split())


_TABLE: dict[str, SizeRule] = {
    "Div": sizes.divided,
    "Add Sub Mul Pow Mod Max Min Sum Mean PRelu Where And Or Xor BitShift": sizes.broadcast,
    "BitwiseAnd BitwiseOr BitwiseXor": sizes.broadcast,
    "Equal Less LessOrEqual Greater GreaterOrEqual": sizes.broadcast,
    "Expand": sizes.expanded,
    "Concat": sizes.joined,
    "Reshape": _reshaped,
    "Split": _split,
    "Squeeze": _squeezed,
    "Pad": _padded,
    "DepthToSpace SpaceToDepth": _in_blocks,
    "TopK": sizes.top_values,
    "Gather": sizes.looked_up,
    "GatherElements Scatter ScatterElements": _by_elements,
    "ScatterND": _scattered,
    "TensorScatter": _written_to_cache,
    "MatMul MatMulInteger": _matrices(1),
    _microsoft("DynamicQuantizeMatMul MatMulIntegerToFloat"): _matrices(1),
    "QLinearMatMul": _matrices(3),
    f"Gemm {_microsoft('FusedGemm FusedMatMul')}": _general_product,
    "Einsum": _einsum,
    "Conv ConvInteger com.microsoft.FusedConv": _convolution(1),
    "QLinearConv": _convolution(3),
    "ConvTranspose": _transposed_convolution,
    "MaxPool AveragePool LpPool com.microsoft.QLinearAveragePool": _pooled,
    "STFT": _framed,
    "RNN GRU LSTM": _recurrent,
    "BatchNormalization InstanceNormalization": laid_out("_ c ..., c, c"),
    "GroupNormalization": _in_groups,
    "LayerNormalization RMSNormalization SimplifiedLayerNormalization": _normalized,
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": laid_out("n c *, n *, c"),
    "RoiAlign com.microsoft.CropAndResize": laid_out(", r 4, r"),
    "MaxRoiPool": laid_out(", _ 5"),
    "NonMaxSuppression": laid_out("b n 4, b _ n"),
    "GridSample": laid_out("n ..., n ..."),
    "MaxUnpool": laid_out("*, *"),
    "ReverseSequence": _reversed,
    "CausalConvWithState com.microsoft.CausalConvWithState": laid_out("b c _, c 1 _, c, b c _"),
    # ONNX infers nothing for onnxruntime's own operators, so these also give the shapes.
    "Affine ImageScaler ParametricSoftplus ScaledTanh ThresholdedRelu": sizes.like_first,
    _microsoft("Gelu FastGelu QuickGelu BiasGelu BiasAdd MoE QMoE GroupNorm"): sizes.like_first,
    _microsoft("QuantizeLinear DequantizeLinear"): sizes.like_first,
    _microsoft("QLinearLeakyRelu QLinearSigmoid QLinearSoftmax"): sizes.like_first,
    _microsoft("QLinearAdd QLinearMul"): _quantized_pair,
    _microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization"): all_of(
        laid_out("* -> *, , , *"), laid_out("_ s h, _ s h, h")
    ),
    _microsoft("MatMulNBits MatMulBnb4"): _packed_product,
    _microsoft("EmbedLayerNormalization QEmbedLayerNormalization"): _embedded,
    _microsoft("GatherBlockQuantized"): _gathered_blocks,
}

SIZE_RULES = operator_table(_TABLE | attention.SIZE_RULES)
