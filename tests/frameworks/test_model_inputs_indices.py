"""Indices that a graph wraps or scatters with, and boxes."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.model_builders import TfliteBuilder, onnx_model, replays, run_tflite, runs, table  # noqa: E402

from tensorwell.models import inputs  # noqa: E402

N = 500
ZEROS = {
    "stored": "z = Identity(zeros)",
    "filled": "s = Shape(x) z = ConstantOfShape<value=int64[1]{0}>(s)",
    "cast": "s = Shape(x) f = ConstantOfShape(s) z = Cast<to=7>(f)",
    "expanded": "s = Shape(x) z = Expand(zero, s)",
    "rearranged": "s = Flatten(zeros) r = Transpose(s) z = Gather(r, zero)",
    "multiplied": "z = Mul(x, zero)",
    "subtracted": "z = Sub(x, x)",
}
WRAPS = [
    "l = Less(x, z) w = Add(x, n) i = Where(l, w, x)",
    "l = Greater(z, x) m = Add(z, n) w = Add(m, x) i = Where(l, w, x)",
    "l = GreaterOrEqual(x, z) w = Add(x, n) i = Where(l, x, w)",
    "m = Sub(z, n) l = Equal(m, x) w = Add(x, n) i = Where(l, w, x)",
    "l = Less(x, z) k = Not(l) w = Add(x, n) i = Where(k, x, w)",
]


@pytest.mark.parametrize("zeros", ZEROS.values(), ids=ZEROS)
@pytest.mark.parametrize(("wrap", "count"), [*((wrap, N) for wrap in WRAPS), (WRAPS[0], 70000)])
def test_a_wrapped_index_covers_its_table(zeros, wrap, count):
    text = f"(int64[{count}] x) => (y) {{ {zeros} {wrap} y = Gather(t, i) }}"
    model = onnx_model(text, t=table(7), n=7, zero=0, zeros=np.zeros(count, np.int64))
    for arrays, (rows,) in runs(model, inputs(model), 2):
        assert set(arrays["x"]) == set(rows) == set(range(7))


def test_wrapped_columns_keep_their_own_sizes():
    text = f"(int64[{N},2] x) => (y) {{ {WRAPS[0]} y = GatherND(t, i) }}"
    model = onnx_model(text, t=table(7, 3), n=np.tile([7, 3], (N, 1)), z=np.zeros((N, 2), np.int64))
    assert all(a["x"].max(0).tolist() == [6, 2] for a, _ in runs(model, inputs(model)))


@pytest.mark.parametrize("select", ["SELECT", "SELECT_V2"])
@pytest.mark.parametrize("zeros", ["stored", "large", "ZEROS_LIKE", "FILL", "BROADCAST_TO"])
def test_a_wrapped_index_in_tflite(select, zeros):
    b, shape = TfliteBuilder(), [70000 if zeros == "large" else N]
    x, zero = b.input("x", "int32", shape), b.constant("zero", np.zeros((), np.int32))
    size = b.add("SHAPE", [x], "int32", [1], None, "ShapeOptions", outType=2)
    operands = {"ZEROS_LIKE": [x], "FILL": [size, zero], "BROADCAST_TO": [zero, size]}
    if zeros in operands:
        z = b.add(zeros, operands[zeros], "int32", shape)
    else:
        z = b.constant("z", np.zeros(shape, np.int32))
    below = b.add("LESS", [x, z], "bool", shape)
    moved = b.add("ADD", [x, b.constant("n", np.full(shape, 7, np.int32))], "int32", shape)
    index = b.add(select, [below, moved, x], "int32", shape)
    b.add("GATHER", [b.constant("t", table(7)), index], "float32", shape, None, "GatherOptions")
    b.model.operatorCodes[1].version = 2 if zeros == "BROADCAST_TO" else 1
    model = b.to_bytes()
    for arrays in replays(inputs(model), 2):
        assert set(arrays["x"]) == set(run_tflite(model, arrays)) == set(range(7))


ND, COLUMNS = "y = ScatterND(t, i, u)", "i = Concat<axis=-1>(p, q)"
SCATTERS = {
    "rows": ("int64[3,1] i", ND, (3, 5)),
    "cells": ("int64[18,2] i", ND, (18,)),
    "every cell": ("int64[2,10,2] i", ND, (2, 10)),
    "floats": ("float[18,2] x", f"i = Cast<to=7>(x) {ND}", (18,)),
    "bytes": ("uint8[18,2] x", f"c = Cast<to=7>(x) i = Sub(c, one) {ND}", (18,)),
    "flat": ("int64[36] x", f"i = Reshape(x, pairs) {ND}", (18,)),
    "transposed": ("int64[2,18] x", f"i = Transpose(x) {ND}", (18,)),
    "wrapped": ("int64[18,2] x", f"{WRAPS[0]} {ND}", (18,)),
    "two inputs": (
        "int64[18] a, int64[18] b",
        f"p = Unsqueeze(a, one) q = Unsqueeze(b, one) {COLUMNS} {ND}",
        (18,),
    ),
    "columns of a wider input": ("int64[18,3] x", f"i = Gather<axis=1>(x, ends) {ND}", (18,)),
    "the same places in each row": (
        "int64[4] x",
        f"p = Expand(batch, grid) c = Unsqueeze(x, one) q = Expand(c, grid) {COLUMNS} {ND}",
        (4, 4),
    ),
    "other places in each row": (
        "int64[4,4,1] q",
        f"p = Expand(batch, grid) {COLUMNS} {ND}",
        (4, 4),
    ),
    "elements": ("int32[4,5] i", "y = ScatterElements(t, i, u)", (4, 5)),
    "elements of rows": ("int64[4,4] i", "y = ScatterElements<axis=-1>(t, i, u)", (4, 4)),
    "transposed elements": (
        "int64[4,4] x",
        "i = Transpose(x) y = ScatterElements(t, i, u)",
        (4, 4),
    ),
    "flat elements": ("int64[20] x", "i = Reshape(x, wide) y = ScatterElements(t, i, u)", (4, 5)),
    "tiled elements": ("int64[4,2] x", "i = Tile(x, twice) y = ScatterElements(t, i, u)", (4, 4)),
    "expanded elements": (
        "int64[4] x",
        "c = Unsqueeze(x, one) i = Expand(c, wide) y = ScatterElements(t, i, u)",
        (4, 5),
    ),
}


@pytest.mark.parametrize(("declared", "body", "updates"), SCATTERS.values(), ids=SCATTERS)
def test_no_update_of_a_scatter_is_overwritten(declared, body, updates):
    model = onnx_model(
        f"({declared}) => (y) {{ {body} }}",
        t=np.zeros((4, 5), np.float32),
        u=np.ones(updates, np.float32),
        one=[1],
        pairs=[-1, 2],
        ends=[2, 0],
        grid=[4, 4, 1],
        wide=[4, 5],
        twice=[1, 2],
        batch=np.arange(4).reshape(4, 1, 1),
        z=[0, 0],
        n=[4, 5],
    )
    results = runs(model, inputs(model))
    assert all(written.sum() == np.prod(updates) for _, (written,) in results)
    assert len({b"".join(a.tobytes() for a in arrays.values()) for arrays, _ in results}) > 1


def test_a_scatter_with_a_reduction_may_repeat():
    text = '(int64[4,50] i, float[4,50] u) => (y) { y = ScatterElements<reduction="add">(t, i, u) }'
    places = inputs(onnx_model(text, t=table(4, 50)))["i"][...]
    assert any(len(set(column)) < 4 for column in places.T)


def test_by_default_there_are_no_more_indices_than_places():
    text = "(int64[count] i, float[count] u) => (y) { y = ScatterElements(t, i, u) }"
    model = onnx_model(text, t=table(5))
    assert sorted(inputs(model)["i"][...]) == [*range(5)]
    ((arrays, _),) = runs(model, inputs(model, {"count": 99}), 1)
    assert set(arrays["i"]) == set(range(5))


def test_indices_of_a_narrow_float_stay_exact():
    text = "(float16[2000,1] x, float[2000] u) => (y) { i = Cast<to=7>(x) y = ScatterND(t, i, u) }"
    model = onnx_model(text, t=table(9000))
    assert all(len(set(arrays["x"].flat)) == 2000 for arrays, _ in runs(model, inputs(model)))


def test_an_open_number_of_coordinates_follows_the_updates():
    model = onnx_model(f"(int64[12,?] i, float[12,5] u) => (y) {{ {ND} }}", t=table(3, 4, 5))
    ((arrays, _),) = runs(model, inputs(model), 1)
    assert len({tuple(row) for row in arrays["i"]}) == 12


ALIGN = "y = RoiAlign<spatial_scale=0.25>(x, boxes, images)"
POOLS = {
    "RoiAlign": ("float[N,4] boxes, int64[?] images", ALIGN),
    "MaxRoiPool": (
        "float[N,5] r",
        """y = MaxRoiPool<pooled_shape=[2,2], spatial_scale=0.25>(x, r)
           images, boxes = Split<axis=1>(r, parts)""",
    ),
    "one input for both": (
        "float[N,5] r",
        f"""c = Gather<axis=1>(r, zero) images = Cast<to=7>(c)
            boxes = Slice(r, one, five, one) {ALIGN}""",
    ),
    "shares of the sides": ("float[N,4] r, int64[N] images", f"boxes = Mul(r, sides) {ALIGN}"),
    "columns first": ("float[4,N] r, int64[N] images", f"boxes = Transpose(r) {ALIGN}"),
    "gathered rows": (
        "float[900,4] r, int64[N] i, int64[N] images",
        f"boxes = Gather(r, i) {ALIGN}",
    ),
    "rows that flags keep": (
        "float[N,4] r, bool[N] kept, int64[N] all",
        f"""n = NonZero(kept) i = Transpose(n) boxes = GatherND(r, i)
            images = Compress(all, kept) {ALIGN}""",
    ),
    "compressed rows": (
        "float[N,4] r, bool[N] kept, int64[N] all",
        f"boxes = Compress<axis=0>(r, kept) images = Compress(all, kept) {ALIGN}",
    ),
    "an input for each corner": (
        "float[N,2] a, float[N,2] b, int64[N] images",
        f"boxes = Concat<axis=1>(a, b) {ALIGN}",
    ),
}


@pytest.mark.parametrize(("declared", "body"), POOLS.values(), ids=POOLS)
def test_boxes_are_in_order_and_spread_over_the_image(declared, body):
    model = onnx_model(
        f"(float[3,1,11,31] x, {declared}) => (y, boxes, images) {{ {body} }}",
        zero=0,
        one=[1],
        five=[5],
        parts=[1, 4],
        sides=np.float32([124, 44, 124, 44]),
    )
    for output in model.graph.output:
        output.ClearField("type")
    for _, (pooled, boxes, images) in runs(model, inputs(model, {"N": 200}), 3):
        assert (boxes[:, :2] >= 0).all() and (boxes[:, :2] < boxes[:, 2:]).all()
        assert (boxes.max(0)[2:] <= [120.01, 40.01]).all() and (boxes.max(0)[2:] > [108, 36]).all()
        assert set(images.flat) == {0, 1, 2} and pooled.all()


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_gets_proper_boxes_and_keeps_some(centred):
    text = f"""(float[2,50,4] boxes, float[2,1,?] scores, int64[1] most) => (y) {{
        y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap) }}"""
    model = onnx_model(text, overlap=np.float32([0.3]))
    for arrays, (kept,) in runs(model, inputs(model)):
        a, b = np.split(arrays["boxes"], 2, -1)
        low, high = (a - b / 2, a + b / 2) if centred else (a, b)
        assert (low >= 0).all() and (low < high).all() and (high <= 1).all() and 0 < len(kept) < 100


@pytest.mark.parametrize(
    ("declared", "body"),
    [
        ("float[1,50,4] boxes, float[1,80,50] scores", ""),
        (
            "float[1,84,50] x",
            "columns, scores = Split<axis=1>(x, parts) boxes = Transpose<perm=[0,2,1]>(columns)",
        ),
    ],
    ids=["two inputs", "one"],
)
def test_some_scores_pass_the_threshold(declared, body):
    text = f"({declared}) => (y) {{ {body} y = NonMaxSuppression(boxes, scores, most, p, p) }}"
    model = onnx_model(text, most=[9], p=np.float32([0.7]), parts=[4, 80])
    plan = inputs(model)
    assert all(len(kept) for _, (kept,) in runs(model, plan)) and len(plan.to_json()) < 1500


def test_quantised_boxes_lie_in_the_unit_square():
    b = TfliteBuilder()
    boxes = b.add("DEQUANTIZE", [b.input("q", "uint8", [99, 4], (0.01, 100))], "float32", [99, 4])
    b.add("NON_MAX_SUPPRESSION_V4", [boxes, b.input("scores", "float32", [99])], "int32", [-1])
    stored = inputs(b.to_bytes())["q"][...]
    assert 100 <= stored.min() < 110 and 190 < stored.max() <= 200


def test_crops_lie_inside_their_images():
    text = """(float[9,4] boxes, int32[9] images, int32[2] size) => (y) {
        y = com.microsoft.CropAndResize(x, boxes, images, size) }"""
    model = onnx_model(text, x=np.ones((2, 1, 5, 5), np.float32))
    for arrays, (crops,) in runs(model, inputs(model)):
        assert (
            crops.size and crops.all() and (arrays["boxes"][:, :2] < arrays["boxes"][:, 2:]).all()
        )


def test_suppression_in_tflite():
    b = TfliteBuilder()
    operands = [b.input("boxes", "float32", [40, 4]), b.input("scores", "float32", [40])]
    operands += [b.input("most", "int32", []), b.input("overlap", "float32", [])]
    operands += [b.constant("least", np.array(-1, np.float32))]
    b.add("NON_MAX_SUPPRESSION_V4", operands, "int32", [-1])
    b.graph.outputs = [b.tensor("count", "int32", [])]
    b.graph.operators[-1].outputs += b.graph.outputs
    for arrays in replays(inputs(b.to_bytes())):
        assert (arrays["boxes"][:, :2] < arrays["boxes"][:, 2:]).all()
        assert run_tflite(b.to_bytes(), arrays) > 0
