"""Models that ONNX's checker dislikes. They are accepted if onnxruntime runs them."""

import pytest

tw = pytest.importorskip("tensorwell")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.model_builders import (  # noqa: E402
    onnx_model,
    runs,
    session,
    table,
)

from tensorwell.models import inputs  # noqa: E402

LOOK_UP = "y = Gather(t, x)"
BRANCH = "g () => (float[?] r) { r = Neg(late) }"


def looking_up(body, outputs="y", stated=""):
    """`body` makes the table `t` from the seven rows of `rows`."""
    text = f"(float[7] rows, int64[99] x) => ({outputs}) {stated} {{ {body} }}"
    return onnx_model(text, flag=True, kept=table(2))


def importing(*domains):
    model = looking_up(f"t = Neg(rows) {LOOK_UP}")
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*pair) for pair in domains)
    return model


def with_empty_initializer():
    model = looking_up(f"t = Neg(rows) {LOOK_UP}")
    model.graph.initializer.add(name="unused", data_type=onnx.TensorProto.FLOAT, dims=[4])
    return model


ACCEPTED = {
    "an unused initializer that has no data": with_empty_initializer(),
    "a domain that is not imported": looking_up(f"t = com.microsoft.Gelu(rows) {LOOK_UP}"),
    "the same for one of ONNX's": looking_up(f"t = ai.onnx.ml.Binarizer(rows) {LOOK_UP}"),
    "the same for the default one": importing(("com.microsoft", 1)),
    "the default domain by its long name": importing(("ai.onnx", 13)),
    "an operator that only onnxruntime has": looking_up(
        f"t = SimplifiedLayerNormalization(rows, rows) {LOOK_UP}"
    ),
    "a stale constant output": looking_up(
        f"t = Constant<value=float[7]{{1,2,3,4,5,6,7}}>() {LOOK_UP}", "y, float[3,3] t"
    ),
    "a stale stored output": looking_up(f"t = Neg(rows) {LOOK_UP}", "y, float[5,5] kept"),
    "a stale type": looking_up(f"t = Neg(rows) {LOOK_UP}", "y, int64[2] kept"),
    "a stale output": looking_up(f"t = Neg(rows) {LOOK_UP}", "y, float[90] t"),
    "a stale rank": looking_up(f"t = Neg(rows) {LOOK_UP}", stated="<float[90,2] t>"),
    "a stale branch": looking_up(
        f"""t = If(flag) <then_branch = a () => (float[90] p) {{ p = Neg(rows) }},
                          else_branch = b () => (float[90] q) {{ q = Abs(rows) }}> {LOOK_UP}"""
    ),
    "a size of -1": looking_up(f"t = com.microsoft.Gelu(rows) {LOOK_UP}", stated="<float[-1] t>"),
    "nodes out of order": looking_up(f"{LOOK_UP} t = Neg(a) a = Abs(rows)"),
    "a branch that reads a later node": looking_up(
        f"t = If(flag) <then_branch = {BRANCH}, else_branch = {BRANCH}> {LOOK_UP} late = Abs(rows)"
    ),
    "a constant with two values": looking_up(
        f"c = Constant<value_float=1.0, value_int=1>() t = Add(rows, c) {LOOK_UP}"
    ),
}


@pytest.mark.parametrize("model", ACCEPTED.values(), ids=ACCEPTED)
def test_what_onnxruntime_runs_is_accepted_and_understood(model):
    for arrays, _ in runs(model, inputs(model), 2):
        assert set(arrays["x"]) == set(range(7))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"t = Neg(lost) {LOOK_UP}", "is damaged: Neg reads 'lost', which nothing makes"),
        (f"t = Neg(a) a = Abs(t) {LOOK_UP}", "is damaged: '[at]' is computed from itself"),
        (f"t = Constant() {LOOK_UP}", "is damaged: the constant 't' has no value"),
    ],
)
def test_a_damaged_graph_is_refused_with_the_cause(body, message):
    model = looking_up(body)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session(model)
    with pytest.raises(ValueError, match=message):
        inputs(model)
