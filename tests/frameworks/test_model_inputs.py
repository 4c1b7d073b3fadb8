"""What is inferred from small ONNX graphs. onnxruntime judges it."""

import re

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.model_builders import onnx_model, session, table  # noqa: E402

from tensorwell.models import feed, inputs  # noqa: E402

T7 = table(7, 2)


def run(model, plan):
    return session(model).run(None, feed(plan))


def distribution(plan, name):
    return plan[name].recipe.split(" seed=")[0].split(" ", 1)[1]


def indexing(dtype, body, declarations="", **initializers):
    """`body` makes `i` from the input `x`, and `i` indexes seven rows."""
    text = f"({dtype}[500] x) => (float[?,?] y) {{ {body} y = Gather(t, i) }} {declarations}"
    return onnx_model(text, t=T7, **initializers)


BRANCHES = """
    i = If(c) <then_branch = a () => (int64[500] p) { p = Identity(x) },
               else_branch = b () => (int64[500] q) { q = Abs(x) }>
"""
FUNCTION = """
    <domain: "local", opset_import: ["" : 21]>
    Shifted <by> (a) => (b) { c = Constant<value_int: int = @by>()  b = Add(a, c) }
"""
NESTED_FUNCTIONS = """
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    Outer <by: int = 9> (a, most) => (b) {
        c = local.Shifted<by: int = @by>(a)  d = Clip(c, , most)  b = local.Shifted<by=-2>(d) }
"""
INDEX_PATHS = {
    "direct": indexing("int64", "i = Identity(x)"),
    "cast": indexing("uint8", "i = Cast<to=7>(x)"),
    "from a float": indexing("float", "i = Cast<to=7>(x)"),
    "from a scaled float": indexing("float", "m = Mul(x, c) i = Cast<to=7>(m)", c=np.float32(-4)),
    "reshapes": indexing(
        "int32", "r = Reshape(x, s) p = Transpose(r) i = Reshape(p, f)", s=[20, 25], f=[-1]
    ),
    "added": indexing("int64", "i = Add(c, x)", c=-1000),
    "subtracted from": indexing("int64", "i = Sub(c, x)", c=3),
    "negated": indexing("int64", "i = Neg(x)"),
    "divided": indexing("int64", "i = Div(x, c)", c=1000),
    "divided by a negative": indexing("int64", "i = Div(x, c)", c=-3),
    "masked": indexing("int64", "g = Greater(x, z) m = Cast<to=7>(g) i = Mul(x, m)", z=0),
    "hashed": indexing("int64", "i = Mod(x, c)", c=7),
    "remainder of a larger divisor": indexing("int64", "i = Mod(x, c)", c=30),
    "computed constant": indexing("int64", "n = Shape(x) i = Add(x, n)"),
    "slice": indexing("int64", "i = Slice(x, a, b)", a=[3], b=[400]),
    "concat": indexing("int64", "i = Concat<axis=0>(x, c)", c=[0]),
    "clipped": indexing("int64", "i = Clip(x, a, b)", a=0, b=50),
    "wrapped": indexing("int64", "l = Less(x, z) w = Add(x, n) i = Where(l, w, x)", z=0, n=7),
    "branches": indexing("int64", BRANCHES, c=True),
    "function": indexing("int64", "i = local.Shifted<by=40>(x)", FUNCTION),
    "defaults of functions": indexing("int64", "i = local.Outer(x)", NESTED_FUNCTIONS + FUNCTION),
}


@pytest.mark.parametrize("model", INDEX_PATHS.values(), ids=INDEX_PATHS)
def test_an_index_covers_its_table_and_never_leaves_it(model):
    model.graph.output.append(onnx.helper.make_tensor_value_info("i", 0, None))
    model.graph.output[-1].ClearField("type")
    _, indices = run(model, inputs(model))
    assert set(indices.tolist()) == set(range(7))


@pytest.mark.parametrize(
    ("node", "shape", "highs"),
    [
        ("Gather<axis=-1>(t, x)", "200", 5),
        ("GatherElements<axis=1>(t, x)", "3,200,5", 4),
        ("GatherND(t, x)", "200,2", [3, 4]),
        ("GatherND<batch_dims=1>(t, x)", "3,200,2", [4, 5]),
        ("ScatterND(t, x, u)", "200,3", [3, 4, 5]),
        ("OneHot(x, d, v)", "200", 6),
    ],
)
def test_each_indexing_operator(node, shape, highs):
    constants = {"t": table(3, 4, 5), "u": table(200), "d": 6, "v": table(2)}
    model = onnx_model(f"(int64[{shape}] x) => (y) {{ y = {node} }}", **constants)
    plan = inputs(model)
    columns = plan["x"][...].reshape(-1, np.size(highs))
    assert (columns.min(0) == 0).all() and (columns.max(0) + 1 == highs).all()
    run(model, plan)


@pytest.mark.parametrize("body", ["Tanh(x) y = Log", "Erf(x) y = Sqrt", "LeakyRelu(x) y = Sqrt"])
def test_a_domain_passes_through_an_activation(body):
    model = onnx_model(f"(float[500] x) => (y) {{ a = {body}(a) }}")
    assert np.isfinite(run(model, inputs(model))[0]).all()


def test_ids_times_their_mask_cover_the_table():
    text = "(int64[9,9] ids, int64[9,9] mask) => (y) { i = Mul(ids, mask) y = Gather(t, i) }"
    plan = inputs(onnx_model(text, t=table(900, 2)))
    assert distribution(plan, "ids").startswith("uniform(0,900) | pad")
    assert np.unique(plan["mask"][...]).tolist() == [0, 1]


@pytest.mark.parametrize("steps", ["", " | tril"])
def test_a_shape_alone_keeps_what_is_inferred(steps):
    model = onnx_model("(int64[] x) => (y) { y = Gather(t, x) }", t=T7)
    plan = inputs(model, overrides={"x": f"int64[30,20]{steps}"})
    assert plan["x"].shape == (30, 20) and ("tril" in plan["x"].recipe) == bool(steps)
    assert np.unique(plan["x"][...]).tolist() == [*range(7)]


def test_uses_are_intersected():
    text = "(int64[99] x) => (y, z) { y = Gather(t, x) i = Add(x, c) z = Gather(u, i) }"
    plan = inputs(onnx_model(text, t=T7, u=table(50), c=-2))
    assert distribution(plan, "x") == "uniform(2,7)"


@pytest.mark.parametrize(
    "columns",
    [
        "a = Gather<axis=1>(x, zero) b = Gather<axis=1>(x, one)",
        "a = Slice(x, zero, one, one) b = Slice(x, one, end, one)",
        "a, b, c = Split<axis=1, num_outputs=3>(x)",
        "p = Transpose(x) a = Gather(p, zero) b = Gather(p, one)",
    ],
)
def test_columns_keep_their_own_tables(columns):
    text = f"(int64[900,3] x) => (y, z) {{ {columns} y = Gather(t, a) z = Gather(u, b) }}"
    model = onnx_model(text, t=T7, u=table(20), zero=[0], one=[1], end=[2])
    plan = inputs(model)
    assert (plan["x"][...].max(0) == [6, 19, 99]).all()
    run(model, plan)


def test_offsets_into_one_table():
    text = "(int64[900,2] x) => (y) { i = Add(x, offsets) y = Gather(t, i) }"
    values = inputs(onnx_model(text, t=T7, offsets=[0, 4]))["x"][...]
    assert set(values[:, 0]) == set(values[:, 1] + 4) == set(range(7))


def test_two_inputs_share_a_table():
    text = "(int64[500] a, int64[500] b) => (y) { i = Add(a, b) y = Gather(t, i) }"
    arrays = inputs(onnx_model(text, t=T7)).read()
    assert set(arrays["a"] + arrays["b"]) == set(range(7))


def test_ids_that_pick_between_two_tables_cover_both():
    text = """(int64[500] x) => (y, z) {
        l = Less(x, seven)  i = Where(l, x, zero)  y = Gather(t, i)
        s = Sub(x, seven)   j = Where(l, zero, s)  z = Gather(u, j) }"""
    model = onnx_model(text, t=T7, u=table(3), seven=7, zero=0)
    plan = inputs(model)
    assert set(plan["x"][...]) == set(range(10))
    run(model, plan)


def test_a_table_of_computed_shape():
    text = """(float[n,3] t, int64[99] x) => (y) {
        s = Shape(t)  d = Div(s, c)  e = Mul(d, k)  r = Reshape(t, e)  y = Gather(r, x) }"""
    model = onnx_model(text, opset=13, c=[2, 1], k=[1, 2])
    assert distribution(inputs(model, {"n": 10}), "x") == "uniform(0,5)"


@pytest.mark.parametrize(
    "body",
    [
        # The number of rows of `some` depends on the data.
        """f = Greater(v, half)  some = Compress<axis=0>(t, f)  s = Shape(some)
           e = Slice(s, zero, one)  w = Gather(s, one)  d = Mul(w, two)
           c = Concat<axis=0>(e, d)  r = ConstantOfShape(c)""",
        """f = Cast<to=9>(half)
           r = If(f) <then_branch = a () => (p) { p = Concat<axis=1>(t, t) },
                      else_branch = b () => (q) { q = Concat<axis=1>(t, t) }>""",
        "r = Scan<num_scan_inputs=1, body = b (row) => (q) { q = Concat<axis=0>(row, row) }>(t)",
        "c = Concat<axis=1>(t, t)  s = SequenceConstruct(c)  r = SequenceAt(s, first)",
    ],
    ids=["partly known", "If", "Scan", "sequence"],
)
def test_a_tables_size_is_followed(body):
    text = f"(float[7,3] t, float[7] v, int64[99] x) => (y) {{ {body} y = Gather<axis=1>(r, x) }}"
    model = onnx_model(text, half=np.float32(0), zero=[0], one=[1], two=[2], first=0)
    plan = inputs(model)
    assert distribution(plan, "x") == "uniform(0,6)"
    run(model, plan)


def test_a_subgraph_that_is_given_to_a_function_keeps_its_callers_names():
    function = """<domain: "local", opset_import: ["" : 21]>
        Either <g> (x) => (b) { b = If(x) <then_branch: graph = @g, else_branch: graph = @g> }"""
    call = "i = local.Either<g = s () => (int64[500] r) { r = Neg(x) }>(c)"
    assert distribution(inputs(indexing("int64", call, function, c=True)), "x") == "uniform(-6,1)"


def test_a_loop_uses_outer_inputs_and_its_iteration_number():
    text = """(int64 count, int64[50] x, int64[50] carried) => (float[?,2] rows) {
        last, rows = Loop(count, , carried) <body = b (int64 n, bool go, int64[50] state)
            => (bool more, int64[50] next, float[2] row) {
            more = Identity(go)  next = Identity(state)  row = Gather(short, n)
            p = Gather(t, x)  q = Gather(short, state) }> }"""
    plan = inputs(onnx_model(text, t=T7, short=table(3, 2)))
    assert [distribution(plan, name) for name in plan] == [
        *("uniform(1,4)", "uniform(0,7)", "uniform(0,3)")
    ]


def test_a_moving_window_stays_inside():
    text = "(int64[1] x) => (float[?,2] y) { e = Add(x, width) y = Slice(t, x, e) }"
    model = onnx_model(text, t=T7, width=[3])
    windows = [run(model, inputs(model, seed=seed))[0][:, 0].tolist() for seed in range(40)]
    assert {tuple(rows) for rows in windows} == {(i, i + 1, i + 2) for i in range(5)}


ARGUMENTS = [
    "y = Log(x)",
    "y = Sqrt(x)",
    "y = Acosh(x)",
    "y = Pow(x, half)",
    "y = Pow(x, w)",
    "a = Sub(x, ten) y = Log(a)",
    "a = Sub(half, x) b = Sub(a, ten) y = Sqrt(b)",
    "a = Mul(x, ten) y = Asin(a)",
    "a = Mul(x, ten) y = Atanh(a)",
    "a = Log(x) y = Log(a)",
    "a = Reciprocal(x) y = Acos(a)",
    "a = Mul(x, w) b = Mul(a, ten) y = Acos(b)",
    "a = Relu(x) y = Log(a)",
    "a = Floor(x) y = Div(w, a)",
    "a = Add(x, w) y = Sqrt(a)",
    "a = Mul(x, w) y = Log(a)",
    "a = Div(x, w) y = Sqrt(a)",
    "a = Exp(x) b = Sub(a, ten) y = Sqrt(b)",
    "a = Mul(x, x) b = Sub(a, ten) y = Sqrt(b)",
    "a = Log(x) b = Sub(half, x) c = Log(b) y = Add(a, c)",
    "a = Cast<to=6>(x) b = Div(a, a) y = Cast<to=1>(b)",
    "a = QuantizeLinear(x, half) b = DequantizeLinear(a, half) y = Log(b)",
]


@pytest.mark.parametrize("body", ARGUMENTS)
def test_an_argument_stays_in_its_domain(body):
    text = f"(float[4000] x, float[4000] w) => (y) {{ {body} }}"
    model = onnx_model(text, half=np.float32(0.5), ten=np.float32(10))
    plan = inputs(model)
    assert np.isfinite(run(model, plan)[0]).all()
    assert len(set(plan["x"][...])) > 1


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_an_integer_divisor_is_never_zero(dtype):
    text = f"({dtype}[4000] a, {dtype}[4000] b) => (y) {{ y = Mod(a, b) }}"
    assert inputs(onnx_model(text))["b"][...].all()


@pytest.mark.parametrize(
    "body",
    [
        "s = Pow(x, two) m = ReduceMean(s) e = Add(m, tiny) r = Sqrt(e) y = Div(x, r)",
        "s = Mul(x, x) m = ReduceSum(s) r = Sqrt(m) y = Div(x, r)",
        "e = Exp(x) s = ReduceSum(e) y = Div(e, s)",
        "a = Abs(x) b = Add(a, two) y = Div(x, b)",
        "a = Max(x, tiny) y = Log(a)",
        "a = Add(x, two) y = Log(a)",
        "a = Sub(x, two) y = Reciprocal(a)",
    ],
)
def test_an_input_that_the_graph_makes_safe_keeps_the_default_range(body):
    text = f"(float[9] x) => (y) {{ {body} }}"
    plan = inputs(onnx_model(text, two=np.float32(2), tiny=np.float32(1e-5)), seed=3)
    assert plan["x"] == tw.Tensor(9, seed=3, name="x")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_a_quantised_input_uses_its_whole_type(dtype):
    text = f"({dtype}[1000000] x) => (y) {{ y = DequantizeLinear(x, s) }}"
    values = inputs(onnx_model(text, s=np.float32(0.1)))["x"][...]
    assert (values.min(), values.max()) == (np.iinfo(dtype).min, np.iinfo(dtype).max)


def test_uses_that_contradict_each_other_are_both_named():
    model = onnx_model("(float[2] x) => (y, z) { y = Acosh(x) n = Neg(x) z = Sqrt(n) }")
    with pytest.raises(ValueError, match=r"input 'x'.*Acosh.*Sqrt.*--override 'x="):
        inputs(model)


@pytest.mark.parametrize(
    ("operands", "body", "shape"),
    [
        ("int64[2] s", "r = Reshape(x, s) y = Relu(r)", (3, 8)),
        ("int32[1] s", "c = Cast<to=7>(s) d = Concat<axis=0>(two, c) y = Reshape(x, d)", (2, 12)),
        ("int64[2] s", "y = Tile(x, s)", (8, 18)),
        ("int64[1] s", "y, i = TopK(x, s)", (4, 2)),
        ("int64[4] s", "y = Pad(x, s)", (7, 6)),
        ("int64[1] s, int64[1] e, int64[1] a", "y = Slice(x, s, e, a)", (4, 5)),
        ("float[2] s", "y = Resize(x, , s)", (4, 7)),
        ("int64[1] s", "y = ReduceSum<keepdims=0>(x, s)", (6,)),
    ],
)
def test_a_shape_is_inferred_from_the_stated_output(operands, body, shape):
    sizes = ",".join(map(str, shape))
    model = onnx_model(f"(float[4,6] x, {operands}) => (float[{sizes}] y) {{ {body} }}", two=[2])
    assert run(model, inputs(model))[0].shape == shape


def test_a_shape_that_is_not_stated_is_refused_with_the_override_to_give():
    text = "(float[4,6] x, int64[2] s, int64[99] i) => (y) { r = Reshape(x, s) y = Gather(r, i) }"
    model = onnx_model(text)
    with pytest.raises(ValueError, match=r"input 's'.*decides the shape.*--override 's=constant"):
        inputs(model)
    plan = inputs(model, overrides={"s": "constant([8,3])"})
    assert distribution(plan, "i") == "uniform(0,8)"


def declaring(*declarations):
    return onnx_model(f"({', '.join(declarations)}) => (y) {{ y = Constant<value_int=1>() }}")


def test_masks_agree_with_their_own_ids():
    model = declaring(
        *("int64[b,s] input_ids", "bool[b,s] attention_mask", "int32[b] input_lengths"),
        *("int64[b,t] decoder_input_ids", "float[b,t] decoder_attention_mask"),
        *("int64[b,t] position_ids", "int64[b,s] token_type_ids"),
    )
    arrays = inputs(model, {"b": 200}).read()
    for prefix in ("", "decoder_"):
        ids, mask = arrays[f"{prefix}input_ids"], arrays[f"{prefix}attention_mask"].astype(int)
        assert (mask == (np.arange(16) < mask.sum(1, keepdims=True))).all()
        assert set(mask.sum(1)) == set(range(1, 17))
        assert not ids[mask == 0].any() and (ids[mask == 1] != 0).mean() > 0.95
    assert (arrays["attention_mask"] != arrays["decoder_attention_mask"]).any()
    assert (arrays["input_lengths"] == arrays["attention_mask"].sum(1)).all()
    assert (arrays["position_ids"] == np.arange(16)).all()
    assert set(arrays["token_type_ids"].flat) == {0, 1}


def test_a_decoder_with_a_cache():
    model = declaring(
        *("int64[b,sequence_length] input_ids", "int64[b,sequence_length] position_ids"),
        *("int64[b,total] attention_mask", "float[b,2,past_sequence_length,4] past_key"),
    )
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past_sequence_length + 1"
    arrays = inputs(model, {"sequence_length": 3, "past_sequence_length": 5}).read()
    assert arrays["attention_mask"].tolist() == [[1] * 8]
    assert arrays["position_ids"].tolist() == [[5, 6, 7]]


def test_a_role_yields_to_the_graph():
    model = onnx_model("(int64[1,99] position_ids) => (y) { y = Gather(t, position_ids) }", t=T7)
    assert distribution(inputs(model), "position_ids") == "uniform(0,7)"


OPEN = declaring("float[batch,length] a", "int32[batch,?] b", "float[] c", "string[2] text")
WITH_C = {"c": "float32[1]"}


def test_dimensions_by_name_axis_and_glob():
    def shapes(dims):
        return [tensor.shape for tensor in inputs(OPEN, dims, overrides=WITH_C).values()][:2]

    assert shapes({}) == [(1, 16), (1, 16)]
    assert shapes({"batch": np.int64(4), "b.1": 0}) == [(4, 16), (4, 0)]
    assert shapes({"length": 2, "*": 5}) == [(5, 2), (5, 5)]


@pytest.mark.parametrize(
    ("override", "recipe"),
    [
        ("normal(0,2)", "float32[1,16] normal(0,2) seed=7 name=a"),
        (" | round(0.25)", "float32[1,16] | round(0.25) seed=7 name=a"),
        ("f32[3,2] normal", "float32[3,2] normal seed=7 name=a"),
        (tw.Tensor((3, 2), seed=1), "float32[3,2] seed=1"),
        (
            tw.Distribution("normal", [[1.5]]) | "tril",
            "f32[1,16] normal([[1.5]]) | tril seed=7 name=a",
        ),
        (3, "float32[1,16] constant(3) seed=7 name=a"),
        ("-2.5", "float32[1,16] constant(-2.5) seed=7 name=a"),
        (np.arange(16), "float32[1,16] iota"),
    ],
    ids=str,
)
def test_forms_of_override(override, recipe):
    plan = inputs(OPEN, seed=7, overrides={"[ac]": "float32[1,1]", "a": override})
    expected = tw.Tensor.from_recipe(recipe)
    np.testing.assert_array_equal(plan["a"][...], expected[...], strict=True)
    assert plan["b"].shape[0] == expected.shape[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dims": {"bach": 1}}, "dimension 'bach' matches none of 'batch', 'length', 'b.1'"),
        ({"dims": {"batch": -1}}, "dimension 'batch' is -1"),
        ({"dims": {"batch": 2.5}}, "dimension 'batch' is 2.5"),
        ({"overrides": {"z*": "normal"}}, "override 'z*' matches none of 'a'"),
        ({"overrides": {**WITH_C, "a": "nromal"}}, "input 'a': "),
        ({"overrides": {**WITH_C, "a": "| pda"}}, "input 'a': "),
        ({"overrides": {"a": None}}, "override of 'a'"),
        ({"overrides": {"a": "int8[1,2]"}}, "the model takes float32"),
        ({"overrides": {"a": "float32[4]"}}, "the model takes [batch"),
        ({"overrides": {"a": "float32[4,4]"}, "dims": {"batch": 2}}, "takes [batch=2"),
        ({}, "input 'c' has no stated shape; override it with a whole recipe"),
        ({"signature": "main"}, "only TFLite models have signatures"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        inputs(OPEN, **arguments)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [("seq(float[2]) x", "'x', which is a sequence"), ("int2[4] x", "'x', whose dtype int2")],
)
def test_an_input_that_no_plan_can_hold_is_named(declaration, message):
    with pytest.raises(ValueError, match=message):
        inputs(declaring(declaration))


@pytest.mark.parametrize(
    "dtype",
    [
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float", "double", "bfloat16", "int4", "uint4", "float8e8m0"),
        *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"),
    ],
)
def test_onnxruntime_reads_what_is_fed(dtype):
    model = onnx_model(f"({dtype}[3,5] x) => (float[3,5] y) {{ y = Cast<to=1>(x) }}", opset=24)
    plan = inputs(model)
    np.testing.assert_array_equal(run(model, plan)[0], plan["x"][...].astype(np.float32))


@pytest.mark.parametrize("shape", ["", "[2,3]"])
def test_onnxruntime_reads_strings(shape):
    model = onnx_model(f"(string{shape} x) => (y) {{ y = Identity(x) }}")
    plan = inputs(model, overrides={"x": f"S4{shape or '[]'}"})
    assert run(model, plan)[0].tolist() == plan["x"][...].astype(str).tolist()


def test_external_weights_are_not_read_and_a_loaded_model_is_not_changed(tmp_path):
    model = onnx_model("(int64[n] x) => (y) { y = Gather(t, x) }", t=table(7, 20000))
    before = model.SerializeToString()
    plan = inputs(model)
    assert model.SerializeToString() == before
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    assert dict(inputs(tmp_path / "m.onnx")) == dict(inputs(before)) == dict(plan)
    assert distribution(plan, "x") == "uniform(0,7)"
