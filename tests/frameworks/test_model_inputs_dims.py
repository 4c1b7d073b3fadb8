"""Default sizes that a graph allows."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.model_builders import TfliteBuilder, noise, onnx_model, run_tflite, runs  # noqa: E402

from tensorwell.models import inputs  # noqa: E402
from tensorwell.models._cli.main import main  # noqa: E402

DECODER = """
    k = Concat<axis=1>(old, x)  t = Transpose<perm=[0,2,1]>(k)  s = MatMul(x, t)
    m = Unsqueeze(seen, one)  a = Add(s, m)  y = MatMul(a, k)"""
WITH_CACHE = f"(float[b,new,4] x, float[b,kept,4] old, float[b,span] seen) => (y) {{ {DECODER} }}"


def sizes(model, dims=None, **more):
    """The inputs' shapes, which onnxruntime has accepted."""
    ((arrays, outputs),) = runs(model, inputs(model, dims, **more), 1)
    assert all(output.size for output in outputs)
    return [array.shape for array in arrays.values()]


@pytest.mark.parametrize(
    ("dims", "new", "kept"),
    [
        ({}, 16, 16),
        ({"kept": 100}, 16, 100),
        ({"new": 1}, 1, 16),
        ({"span": 40, "new": 3}, 3, 37),
        ({"span": 8}, 4, 4),
        ({"span": 9}, 1, 8),
        ({"span": 5, "new": 5}, 5, 0),
    ],
    ids=str,
)
def test_a_mask_is_as_long_as_past_and_new_tokens(dims, new, kept):
    model = onnx_model(WITH_CACHE, one=[1])
    assert sizes(model, dims) == [(1, new, 4), (1, kept, 4), (1, new + kept)]


def test_an_overrides_shape_is_kept_too():
    model = onnx_model(WITH_CACHE, one=[1])
    shapes = sizes(model, overrides={"old": "float32[2,5,4] normal", "seen": "constant(0)"})
    assert shapes == [(2, 16, 4), (2, 5, 4), (2, 21)]


def test_only_the_branch_that_runs_counts():
    text = f"""(float[b,new,4] x, float[b,kept,4] past, float[b,span] seen, bool[1] use_cache)
        => (z) {{
        z = If(use_cache) <
            then_branch = p () => (y) {{ old = Identity(past) {DECODER} }},
            else_branch = q () => (w) {{ u = Unsqueeze(seen, two)  w = Add(x, u) }}> }}"""
    model = onnx_model(text, one=[1], two=[2])
    assert sizes(model)[2] == (1, 32)
    assert sizes(model, overrides={"use_cache": "false"})[2] == (1, 16)


def halved_and_doubled(depth):
    down = (f"v{i + 1} = MaxPool<kernel_shape=[2,2], strides=[2,2]>(v{i})" for i in range(depth))
    up = (
        f"r{i} = Resize(u{i + 1}, , twice) u{i} = Concat<axis=1>(r{i}, v{i})"
        for i in reversed(range(depth))
    )
    return " ".join(["v0 = Abs(x)", *down, f"u{depth} = Abs(v{depth})", *up, "y = Abs(u0)"])


STRIDES = [(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]
WAVES = " ".join(
    f"v{i + 1} = Conv<strides=[{stride}]>(v{i}, w{width})"
    for i, (width, stride) in enumerate(STRIDES)
)
CONSTRAINED = {
    "a wide convolution": ("1,1,size", "y = Conv(x, w400)", (1, 1, 400)),
    "a padded, dilated one": (
        "1,1,size",
        "y = Conv<dilations=[9], pads=[2,3]>(x, w10)",
        (1, 1, 77),
    ),
    "a stack of them": ("b,size", f"v0 = Unsqueeze(x, one) {WAVES} y = Neg(v7)", (1, 400)),
    "channels": ("b,channels,size", "y = Conv<group=5>(x, grouped)", (1, 10, 16)),
    "a pool": ("1,1,size", "y = AveragePool<kernel_shape=[50]>(x)", (1, 1, 50)),
    "a spectrogram": ("b,size,1", "y = STFT(x, hop, , frame)", (1, 400, 1)),
    "a reflection": ("size", 'y = Pad<mode="reflect">(x, pads)', (201,)),
    "frames": ("b,size", "y = Reshape(x, frames)", (1, 160)),
    "a matrix": ("b,size", "y = Gemm<transB=1>(x, matrix)", (1, 300)),
    "an equation": ("b,size", 'y = Einsum<equation="...i,ji->...j">(x, matrix)', (1, 300)),
    "a sum": ("b,size", "y = Add(x, matrix)", (1, 300)),
    "the greatest": ("size", "y, i = TopK(x, many)", (50,)),
    "equal parts": ("size", "y, b, c = Split(x, parts)", (6,)),
    "two frame sizes": ("1,size", "y = Reshape(x, sevens) z = Reshape(x, elevens)", (1, 77)),
    "whole frames": (
        "1,size",
        """s = Shape<start=1>(x) n = Div(s, wide) t = Concat<axis=0>(one, n, wide)
           y = Reshape(x, t)""",
        (1, 160),
    ),
    "an odd size": (
        "1,1,size",
        """c = Conv<strides=[2], pads=[1,1]>(x, w3)
           d = ConvTranspose<strides=[2], pads=[1,1]>(c, w3) y = Add(x, d)""",
        (1, 1, 17),
    ),
    "a width, and not the length too": ("1,?,?", "y = MatMul(x, tall)", (1, 16, 300)),
    "a trimmed output": ("size", "y = Slice(x, many, back)", (101,)),
    "one that is trimmed on two axes": (
        "b,?,?",
        "t = Slice(x, many, back, one) u = Slice(t, many, back, last) y = Flatten(u)",
        (1, 101, 101),
    ),
    "a cropped transposition": ("1,1,size", "y = ConvTranspose<pads=[30,30]>(x, w3)", (1, 1, 59)),
    "negative padding": ("size", "n = Neg(pads) y = Pad(x, n)", (401,)),
    "padding as PyTorch exports it": (
        "size",
        """r = Reshape(pads, pairs) s = Slice(r, last, back, first, last) t = Transpose(s)
           p = Reshape(t, last) y = Pad<mode="reflect">(x, p)""",
        (201,),
    ),
    "blocks": ("1,1,?,?", "y = SpaceToDepth<blocksize=3>(x)", (1, 1, 18, 18)),
    "a short table of positions": (
        "b,size",
        "s = Shape<start=1>(x) n = Squeeze(s) r = Range(zero, n, step) y = Gather(short, r)",
        (1, 9),
    ),
    "a variance over frames": (
        "1,1,size",
        """c = Conv(x, w400) s = Shape<start=2>(c) n = Sub(s, one) f = Cast<to=1>(n)
           y = Div(c, f)""",
        (1, 1, 401),
    ),
    "patches": (
        "b,1,height,width",
        "c = Conv<strides=[16,16]>(x, patch) f = Flatten(c) y = Add(f, places)",
        (1, 1, 384, 384),
    ),
    "skip connections": ("b,1,height,width", halved_and_doubled(6), (1, 1, 256, 256)),
    "nothing": ("b,1,height,width", halved_and_doubled(5), (1, 1, 224, 224)),
}
CONSTANTS = {
    **{f"w{width}": noise(1, 1, width) for width in (2, 3, 10, 400)},
    "grouped": noise(5, 2, 3),
    "matrix": noise(2, 300),
    "short": noise(9),
    "patch": noise(1, 1, 16, 16),
    "places": noise(576),
    "twice": np.float32([1, 1, 2, 2]),
    "one": [1],
    "zero": 0,
    "step": 1,
    "hop": 160,
    "frame": 400,
    "many": [50],
    "pads": [200, 200],
    "frames": [-1, 160],
    "parts": [1, 2, 3],
    "tall": noise(300, 2),
    "sevens": [-1, 7],
    "elevens": [-1, 11],
    "pairs": [-1, 2],
    "wide": [160],
    "back": [-50],
    "first": [0],
    "last": [-1],
}


@pytest.mark.parametrize(("axes", "body", "shape"), CONSTRAINED.values(), ids=CONSTRAINED)
def test_a_default_moves_to_the_nearest_size_that_runs(axes, body, shape):
    assert sizes(onnx_model(f"(float[{axes}] x) => (y) {{ {body} }}", **CONSTANTS)) == [shape]


Q = "s, z"
RUNTIME_OPERATORS = [
    *(f"{op}(x)" for op in ("Affine", "ThresholdedRelu", "ImageScaler<bias=[0.0]>")),
    *(f"{op}<alpha=1.0, beta=1.0>(x)" for op in ("ScaledTanh", "ParametricSoftplus")),
    *(
        f"com.microsoft.{call}"
        for call in (
            *("FastGelu(x)", "QuickGelu(x)", "BiasGelu(x, bias)"),
            'FusedConv<activation="Relu", strides=[2,1], pads=[1,0,0,0]>(x, w)',
            "FusedMatMul<transA=1>(x, x)",
            "DynamicQuantizeMatMul(x, bytes, s)",
            "MatMulIntegerToFloat(q, bytes, s, s)",
            *(f"QLinear{op}(q, {Q}, q, {Q}, {Q})" for op in ("Add", "Mul")),
            *(f"QLinear{op}(q, {Q}, {Q})" for op in ("LeakyRelu", "Sigmoid", "Softmax<opset=13>")),
            f"QLinearAveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(q, {Q}, {Q})",
        )
    ),
]


@pytest.mark.parametrize("call", RUNTIME_OPERATORS)
def test_shapes_that_onnx_cannot_infer_are_those_of_the_runtime(call):
    """The last input must have as many elements as the operator's result."""
    text = f"""(float[1,1,9,5] x, uint8[1,1,9,5] q, float[?] flat) => (y) {{
        r = {call}  size = Shape(r)  y = Reshape(flat, size) }}"""
    constants = {"w": noise(3, 1, 3, 2), "bias": noise(5), "bytes": np.ones((5, 3), np.uint8)}
    assert sizes(onnx_model(text, opset=9, s=np.float32(1), z=np.uint8(0), **constants))


def test_indices_follow_the_size_that_was_found():
    text = (
        "(float[1,1,n] x, int64[9999] i) => (y, z) { y = Conv(x, w400) z = Gather<axis=2>(x, i) }"
    )
    assert inputs(onnx_model(text, **CONSTANTS))["i"][...].max() == 399


def test_a_size_that_cannot_work_is_kept_and_the_others_still_move(tmp_path, capsys):
    text = "(float[1,1,n] a, float[1,1,m] b) => (y, z) { y = Conv(a, w400) z = Conv(b, w400) }"
    onnx.save(onnx_model(text, **CONSTANTS), tmp_path / "m.onnx")
    assert main(["inputs", str(tmp_path / "m.onnx"), "--dim", "n=99"]) == 0
    out, err = capsys.readouterr()
    assert "float32[1,1,99]" in out and "Default sizes: m=400." in out
    assert "the Conv that makes 'y' gets a size of 99 where it needs at least 400" in err


def integers(b, *values):
    return b.constant("integers", np.array(values, np.int32))


def test_audio_in_tflite():
    b = TfliteBuilder()
    x = b.input("audio", "float32", [1, -1])
    x = b.add("RESHAPE", [x, integers(b, 1, 1, -1, 1)], "float32", [1, 1, -1, 1])
    for width, stride in ((400, 160), (3, 1)):
        operands = [x, b.constant("w", noise(1, 1, width, 1)), b.constant("bias", noise(1))]
        options = {"padding": 1, "strideH": 1, "strideW": stride}
        x = b.add("CONV_2D", operands, "float32", [1, 1, -1, 1], None, "Conv2DOptions", **options)
    arrays = inputs(b.to_bytes()).read()
    assert arrays["audio"].shape == (1, 720) and run_tflite(b.to_bytes(), arrays).size == 1


def test_a_mask_in_tflite():
    b = TfliteBuilder()
    new, old, mask = (b.input(name, "float32", [1, -1]) for name in ("new", "old", "seen"))
    keys = b.add(
        "CONCATENATION", [old, new], "float32", [1, -1], None, "ConcatenationOptions", axis=1
    )
    size = b.add("SHAPE", [keys], "int32", [2], None, "ShapeOptions", outType=2)
    b.add("MUL", [keys, b.add("RESHAPE", [mask, size], "float32", [1, -1])], "float32", [1, -1])
    arrays = inputs(b.to_bytes(), {"new.1": 3, "old.1": 5}).read()
    assert run_tflite(b.to_bytes(), arrays).shape == arrays["seen"].shape == (1, 8)


def test_a_reflection_and_blocks_in_tflite():
    b, shape = TfliteBuilder(), [1, -1, -1, 1]
    pads = integers(b, [0, 0], [0, 0], [9, 9], [0, 0])
    x = b.input("x", "float32", shape)
    x = b.add("MIRROR_PAD", [x, pads], "float32", shape, None, "MirrorPadOptions")
    b.add("SPACE_TO_DEPTH", [x], "float32", [-1] * 4, None, "SpaceToDepthOptions", blockSize=4)
    assert run_tflite(b.to_bytes(), inputs(b.to_bytes()).read()).shape[2:] == (7, 16)


def test_a_skip_connection_in_tflite():
    b, shape, strides = TfliteBuilder(), [1, -1, -1, 1], {"strideH": 2, "strideW": 2}
    x, w = b.input("x", "float32", shape), b.constant("w", noise(1, 2, 2, 1))
    operands = [x, w, b.constant("bias", noise(1))]
    half = b.add("CONV_2D", operands, "float32", shape, None, "Conv2DOptions", **strides)
    size = b.add("SHAPE", [half], "int32", [4], None, "ShapeOptions", outType=2)
    size = b.add("MUL", [size, integers(b, 1, 2, 2, 1)], "int32", [4])
    operands, options = [size, w, half], "TransposeConvOptions"
    whole = b.add("TRANSPOSE_CONV", operands, "float32", shape, None, options, **strides)
    b.add("CONCATENATION", [x, whole], "float32", [-1] * 4, None, "ConcatenationOptions", axis=3)
    assert run_tflite(b.to_bytes(), inputs(b.to_bytes()).read()).shape == (1, 2, 2, 2)


WINDOW = {"strideH": 2, "strideW": 3, "padding": 1}
TFLITE_SHAPES = {
    "AVERAGE_POOL_2D": ([], "Pool2DOptions", {**WINDOW, "filterHeight": 2, "filterWidth": 3}),
    "DEPTHWISE_CONV_2D": (
        [noise(1, 3, 2, 8), noise(8)],
        "DepthwiseConv2DOptions",
        {**WINDOW, "padding": 0, "depthMultiplier": 2},
    ),
    "FULLY_CONNECTED": ([noise(3, 4), noise(3)], "FullyConnectedOptions", {}),
    "BATCH_MATMUL": ([noise(5, 4)], "BatchMatMulOptions", {"adjY": True}),
    "MEAN": ([[1]], "ReducerOptions", {"keepDims": True}),
    "PAD": ([[[0, 0], [1, 2], [3, 0], [0, 0]]], None, {}),
    "TILE": ([[1, 2, 3, 1]], None, {}),
    "TRANSPOSE": ([[0, 2, 3, 1]], None, {}),
    "EXPAND_DIMS": ([-2], None, {}),
    "SQUEEZE": ([], "SqueezeOptions", {"squeezeDims": [0]}),
    "PACK": ([], "PackOptions", {"valuesCount": 1, "axis": 2}),
    "SLICE": ([[0, 1, 2, 0], [1, -1, 3, -1]], None, {}),
    "STRIDED_SLICE": (
        [[0, 1, 0, 0], [1, -1, 0, 4], [1, 2, 1, 1]],
        "StridedSliceOptions",
        {"endMask": 4, "shrinkAxisMask": 1},
    ),
    "STRIDED_SLICE with a new axis": (
        [[0, 0, 1, 2], [0, 0, 8, 3], [1, 1, 3, 1]],
        "StridedSliceOptions",
        {"ellipsisMask": 1, "newAxisMask": 2, "shrinkAxisMask": 8},
    ),
    "DEPTH_TO_SPACE": ([], "DepthToSpaceOptions", {"blockSize": 2}),
    "GATHER": ([[0, 2]], "GatherOptions", {"axis": 2}),
    "RESIZE_BILINEAR": ([[5, 6]], "ResizeBilinearOptions", {}),
}


@pytest.mark.parametrize("op", TFLITE_SHAPES)
def test_tflite_shapes_are_those_of_the_runtime(op):
    """The second input must have as many elements as the operator's result."""
    b, (constants, options, fields) = TfliteBuilder(), TFLITE_SHAPES[op]
    arrays = (c if isinstance(c, np.ndarray) else np.array(c, np.int32) for c in constants)
    operands = [b.input("x", "float32", [1, -1, -1, 4]), *(b.constant("c", a) for a in arrays)]
    result = b.add(op.split()[0], operands, "float32", [-1], None, options, **fields)
    size = b.add("SHAPE", [result], "int32", [-1], None, "ShapeOptions", outType=2)
    b.add("RESHAPE", [b.input("flat", "float32", [-1]), size], "float32", [-1])
    arrays = inputs(b.to_bytes(), {"x.1": 9, "x.2": 11}).read()
    assert run_tflite(b.to_bytes(), arrays).size == arrays["flat"].size > 1
