"""Small models that stand for vast ones. Each is answered or refused, within bounded memory."""

import resource
from pathlib import Path

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
flatbuffers = pytest.importorskip("flatbuffers")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")

from frameworks.model_builders import TfliteBuilder, onnx_model, table  # noqa: E402

from tensorwell.models import inputs  # noqa: E402

HUGE = 2**40
LOCAL = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


@pytest.fixture(autouse=True)
def bounded_memory():
    """So that a model which gets past the limits fails its test, and not the machine."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def chain(count, step):
    """`step` makes `{next}` from `{last}`. The chain runs from v0."""
    return " ".join(step.format(last=f"v{i}", next=f"v{i + 1}") for i in range(count))


def calling(count, body, last="b = Neg(a)"):
    """Functions from `a` to `b`, in which `{f}` is the next one."""
    bodies = [*(body.replace("{f}", f"local.F{i + 1}") for i in range(count)), last]
    functions = " ".join(f"{LOCAL} F{i} (a) => (b) {{ {text} }}" for i, text in enumerate(bodies))
    return onnx_model(f"(float[2] x) => (y) {{ y = local.F0(x) }} {functions}")


TWICE = "c = {f}(a) b = {f}(c)"


def doubled_subgraph():
    """Each function calls the next only once, with a subgraph that has its own one twice."""
    both = "If(c) <then_branch: graph = @g, else_branch: graph = @g>"
    bodies = [f"b = local.F{i + 1}<g = s () => (r) {{ r = {both} }}>(c)" for i in range(30)]
    functions = (
        f"{LOCAL} F{i} <g> (c) => (b) {{ {text} }}"
        for i, text in enumerate([*bodies, f"b = {both}"])
    )
    call = "y = local.F0<g = s () => (r) { r = Not(x) }>(x)"
    return onnx_model(f"(bool x) => (y) {{ {call} }} {' '.join(functions)}")


def doubled_shape(use):
    doubling = chain(30, "{next} = Concat<axis=0>({last}, {last})")
    return onnx_model(f"(float[2] x) => (y) {{ v0 = Shape(x) {doubling} y = {use} }}")


def with_rows_and_columns(body):
    """Two short constants, made in the graph, that broadcast to 1.6 billion elements."""
    made = "row = Range(zero, n, one) column = Unsqueeze(row, axes)"
    text = f"(float[40000,40000] x) => (y) {{ {made} {body} }}"
    numbers = {"zero": np.float32(0), "one": np.float32(1), "n": np.float32(40000)}
    return onnx_model(text, axes=[1], **numbers)


def nested_ifs(count, branches=lambda i: (i + 1, i + 1)):
    b = TfliteBuilder()
    for i in range(count):
        flag = b.input("flag", "bool", [1])
        options = dict(zip(("thenSubgraphIndex", "elseSubgraphIndex"), branches(i), strict=True))
        b.add("IF", [flag, flag], "bool", [1], None, "IfOptions", **options)
        b.begin_subgraph()
    b.add("LOGICAL_NOT", [b.input("flag", "bool", [1])], "bool", [1])
    return b.to_bytes()


def sharing(subgraphs=1, tensors=1, variants=0, input_count=1, name="x", rank=1):
    """A TFLite model in which all the items of each list are one table."""
    builder = flatbuffers.Builder()

    def repeated(offset, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def made(kind, **fields):
        getattr(schema, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(schema, f"{kind}Add{field}")(builder, value)
        return getattr(schema, f"{kind}End")(builder)

    tensor = made(
        "Tensor",
        Name=builder.CreateString(name),
        Shape=builder.CreateNumpyVector(np.ones(rank, np.int32)),
        VariantTensors=repeated(made("VariantSubType"), variants),
    )
    places = builder.CreateNumpyVector(np.zeros(input_count, np.int32))
    graph = made("SubGraph", Tensors=repeated(tensor, tensors), Inputs=places)
    builder.Finish(made("Model", Subgraphs=repeated(graph, subgraphs)), file_identifier=b"TFL3")
    return bytes(builder.Output())


NODES = "over 25\\d MiB, the limit for a model of its size, mostly for its nodes"
BOUNDS = "mostly for the bounds of its values"
NESTING = "nests functions or subgraphs over 100 deep, or has one that calls itself"
AXES = "axes; the limit is 64"
LONG_NAME = "n" * 9000
REFUSED = {
    "functions that call the next twice": (lambda: calling(30, TWICE), NODES),
    "functions that pass on a subgraph": (doubled_subgraph, NODES),
    "functions with long names": (
        lambda: calling(14, TWICE, f"{LONG_NAME} = Neg(a) b = Neg({LONG_NAME})"),
        NODES,
    ),
    "functions with a long attribute": (
        lambda: calling(13, TWICE, f"b = Transpose<perm={[0] * 2000}>(a)"),
        NODES,
    ),
    "a function that calls itself": (lambda: calling(0, "", "b = local.F0(a)"), NESTING),
    "a long chain of functions": (lambda: calling(2000, "b = {f}(a)"), NESTING),
    "a doubled shape": (lambda: doubled_shape("Reshape(x, v30)"), f"'y' {2**30} {AXES}"),
    "a doubled rank": (
        lambda: onnx_model(
            f"(int64[1,1] v0) => (v30) {{ {chain(30, '{next} = Gather({last}, {last})')} }}"
        ),
        f"'v6' 65 {AXES}",
    ),
    "a claimed rank": (
        lambda: onnx_model(f"(float[1] x, int64[{HUGE}] s) => (y) {{ y = Expand(x, s) }}", opset=8),
        f"'y' {HUGE} {AXES}",
    ),
    "a claimed count": (
        lambda: onnx_model(f"(float[4] x) => (y) {{ y = Split<num_outputs={2**31 - 1}>(x) }}"),
        "Split has num_outputs=2147483647",
    ),
    "many folded constants": (
        lambda: calling(
            11,
            TWICE,
            "z = Constant<value_int=0>() n = Constant<value_int=60000>() "
            "s = Constant<value_int=1>() r = Range(z, n, s) b = Neg(a)",
        ),
        "mostly for its constants",
    ),
    **{
        f"bounds: {name}": (lambda body=body: with_rows_and_columns(body), BOUNDS)
        for name, body in {
            "in turn": "a = Add(x, row) b = Add(a, column) y = Log(b)",
            "in one sum": "a = Sum(x, row, column) y = Log(a)",
            "in two uses": "a = Add(x, row) b = Add(x, column) y = Log(a) z = Log(b)",
            "in a clamp": "a = Clip(x, row, column) y = Log(a)",
        }.items()
    },
    "a search for a block": (
        lambda: onnx_model(
            "(float[1,720720,7] x, int64[6] block) => (float[1,1,9,9,9,9,9,9] y) "
            "{ y = Col2Im(x, image, block) }",
            image=[9] * 6,
        ),
        BOUNDS,
    ),
    "a claimed number of sizes": (
        lambda: onnx_model(f"(float[4] x, int64[{HUGE}] s) => (y) {{ y = SplitToSequence(x, s) }}"),
        "input 's'.*decides the shape",
    ),
    "nested IFs": (lambda: nested_ifs(30), NODES),
    "a long chain of IFs": (lambda: nested_ifs(1500, lambda i: (i + 1, 0)), NESTING),
    "shared tables": (lambda: sharing(subgraphs=1000, tensors=1000), "mostly for its tables"),
    "a shared name": (lambda: sharing(tensors=30000, name="x" * 10**5), "mostly for its tables"),
    "a stored rank": (lambda: sharing(rank=1000), f"'x' 1000 {AXES}"),
    "inputs that share a tensor": (
        lambda: sharing(input_count=3000, name="mask", rank=2),
        "mostly for matching its inputs by name",
    ),
}


@pytest.mark.parametrize(("make", "message"), REFUSED.values(), ids=REFUSED)
def test_a_model_past_a_limit_is_refused_with_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        inputs(make())


ANSWERED = {
    "a doubled shape that shapes nothing": (lambda: doubled_shape("Neg(v30)"), "float32[2]"),
    "a huge vector": (
        lambda: onnx_model(f"(float[{HUGE}] x) => (y) {{ a = Add(x, x) y = Sqrt(a) }}"),
        f"float32[{HUGE}] uniform(0,1)",
    ),
    "a huge split": (
        lambda: onnx_model(
            f"(int64[{HUGE}] x) => (y) {{ a, b = Split<num_outputs=2>(x) y = Gather(t, a) }}",
            t=table(7),
        ),
        f"int64[{HUGE}] uniform(0,7)",
    ),
    "a huge concatenation": (
        lambda: onnx_model(
            f"(int64[{HUGE},2] x) => (y) {{ c = Concat<axis=0>(x, x) y = GatherND(t, c) }}",
            t=table(7, 3),
        ),
        f"int64[{HUGE},2] uniform(0,[7,3])",
    ),
    "a thousand calls": (lambda: calling(9, TWICE, "b = Sqrt(a)"), "float32[2] uniform(0,1)"),
    "sizes that no search can mend": (
        lambda: onnx_model(
            f"""(float[1,size] v0) => (y) {{ {chain(100, "{next} = Neg({last})")}
                longer = Concat<axis=1>(v100, c)
                y = Concat<axis=0>({"v0, longer, " * 50} v0) }}""",
            c=table(1, 2),
        ),
        "float32[1,16]",
    ),
    "IFs that call themselves": (lambda: nested_ifs(3, lambda i: (i, i + 1)), "bool[1]"),
    "shared tables that are not needed": (
        lambda: sharing(subgraphs=30, tensors=300, variants=3000),
        "float32[1]",
    ),
}


@pytest.mark.parametrize(("make", "recipe"), ANSWERED.values(), ids=ANSWERED)
def test_a_model_within_the_limits_is_answered(make, recipe):
    ((name, tensor),) = inputs(make()).items()
    assert tensor == tw.Tensor.from_recipe(f"{recipe} name={name}")


def test_the_limit_grows_with_the_model():

    made = " ".join(f"r{i} = Neg(c)" for i in range(520))
    text, constant = f"(float[2] x) => (y) {{ {made} y = Neg(x) }}", np.zeros(60000, np.int64)
    with pytest.raises(ValueError, match="too complex"):
        inputs(onnx_model(text.replace("{", "{ c = Range(a, b, s)"), a=0, b=60000, s=1))
    assert [*inputs(onnx_model(text, c=constant))] == ["x"]
