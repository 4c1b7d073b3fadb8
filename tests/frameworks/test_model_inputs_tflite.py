"""What is inferred from TFLite models. LiteRT judges it."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
litert = pytest.importorskip("ai_edge_litert.interpreter")

from frameworks.model_builders import TfliteBuilder, run_tflite, table  # noqa: E402

from tensorwell.models import inputs  # noqa: E402

SEEDS = range(20)


def integers(*values):
    return np.array(values, np.int32)


def embedding_model():
    b = TfliteBuilder()
    ids = b.input("ids:0", "float32", [-1, 30])
    whole = b.add("CAST", [ids], "int32", [-1, 30])
    shifted = b.add("ADD", [whole, b.constant("two", integers(2))], "int32", [-1, 30])
    flat = b.add("RESHAPE", [shifted, b.constant("flat", integers(-1))], "int32", [-1])
    b.add("EMBEDDING_LOOKUP", [flat, b.constant("words", table(7, 4))], "float32", [-1, 4])
    return b.to_bytes()


def test_an_embedding_is_covered_and_never_left():
    model = embedding_model()
    assert inputs(model)["ids:0"].shape == (1, 30)
    for seed in SEEDS:
        rows = run_tflite(model, inputs(model, {"ids:0.0": 8}, seed).read())
        assert rows.shape == (240, 4) and set(rows.flat) == set(range(7))


def test_int8_inputs_use_their_whole_type():
    b = TfliteBuilder()
    image = b.input("image", "int8", [100, 64], (0.02, -5))
    weights = b.constant("weights", tw.Tensor((3, 64), "int8")[...], (0.01, 0))
    dense = b.add("FULLY_CONNECTED", [image, weights, -1], "int8", [100, 3], (0.5, 0))
    b.add("DEQUANTIZE", [dense], "float32", [100, 3])
    model = b.to_bytes()
    for seed in SEEDS:
        arrays = inputs(model, seed=seed).read()
        assert (arrays["image"].min(), arrays["image"].max()) == (-128, 127)
        output = run_tflite(model, arrays)
        assert np.isfinite(output).all() and output.std() > 0


def test_a_quantised_argument_stays_above_its_zero_point():
    b = TfliteBuilder()
    real = b.add("DEQUANTIZE", [b.input("x", "int8", [5000], (0.1, 20))], "float32", [5000])
    b.add("LOG", [real], "float32", [5000])
    arrays = inputs(b.to_bytes()).read()
    assert (arrays["x"].min(), arrays["x"].max()) == (21, 127)
    assert np.isfinite(run_tflite(b.to_bytes(), arrays)).all()


def test_columns_keep_their_own_tables():
    b = TfliteBuilder()
    x, rows = b.input("x", "int32", [900, 2]), []
    for column, size in enumerate([7, 20]):
        cut = [b.constant("cut", integers(*v)) for v in ((0, column), (0, column + 1), (1, 1))]
        masks = {"beginMask": 1, "endMask": 1, "shrinkAxisMask": 2}
        ids = b.add(
            "STRIDED_SLICE", [x, *cut], "int32", [900], None, "StridedSliceOptions", **masks
        )
        gathered = [b.constant("t", table(size)), ids]
        rows.append(b.add("GATHER", gathered, "float32", [900], None, "GatherOptions"))
    b.add("PACK", rows, "float32", [2, 900], None, "PackOptions", valuesCount=2)
    output = run_tflite(b.to_bytes(), inputs(b.to_bytes()).read())
    assert output.max(1).tolist() == [6, 19]


def test_uses_in_branches_count():
    b = TfliteBuilder()
    operands = [b.input("which", "bool", [1]), b.input("x", "int32", [200])]
    branches = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    b.add("IF", operands, "float32", [200], None, "IfOptions", **branches)
    for size in (9, 7):
        b.begin_subgraph()
        gathered = [b.constant("t", table(size)), b.input("i", "int32", [200])]
        b.add("GATHER", gathered, "float32", [200], None, "GatherOptions")
    model = b.to_bytes()
    for seed in SEEDS:
        assert set(run_tflite(model, inputs(model, seed=seed).read())) == set(range(7))


def test_a_signature_has_its_own_graph_and_names():
    b = TfliteBuilder()
    b.add("SQRT", [b.input("main_x:0", "float32", [3])], "float32", [3])
    b.sign("main", "x")
    b.begin_subgraph()
    looked_up = [b.input("decode_tokens:0", "int32", [200]), b.constant("t", table(7, 1))]
    b.add("EMBEDDING_LOOKUP", looked_up, "float32", [200, 1])
    b.sign("decode", "tokens")
    model = b.to_bytes()
    runner = litert.Interpreter(model_content=model).get_signature_runner("decode")
    assert set(runner(**inputs(model, signature="decode").read())["output"].flat) == set(range(7))
    assert [*inputs(model)] == ["main_x:0"]
    with pytest.raises(ValueError, match="no signature 'decod'; it has 'main', 'decode'"):
        inputs(model, signature="decod")


@pytest.mark.parametrize(
    ("op", "operand_shape", "shape"),
    [("RESHAPE", [2], [3, 8]), ("PAD", [2, 2], [7, 6]), ("TILE", [2], [8, 6])],
)
def test_a_shape_is_inferred_where_it_is_stated_and_refused_elsewhere(op, operand_shape, shape):
    def model(stated):
        b = TfliteBuilder()
        operands = [b.input("x", "float32", [4, 6]), b.input("s", "int32", operand_shape)]
        b.add(op, operands, "float32", stated)
        return b.to_bytes()

    assert [*run_tflite(model(shape), inputs(model(shape)).read()).shape] == shape
    with pytest.raises(ValueError, match=r"input 's'.*decides the shape"):
        inputs(model([-1, -1]))


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "string"],
)
def test_litert_reads_each_dtype(dtype):
    b = TfliteBuilder()
    operands = [b.input("x", dtype, [3]), b.constant("order", integers(2, 1, 0))]
    b.add("GATHER", operands, dtype, [3], None, "GatherOptions")
    arrays = inputs(b.to_bytes()).read()
    assert run_tflite(b.to_bytes(), arrays).tolist() == arrays["x"][::-1].tolist()


def test_every_truncation_is_named(tmp_path):
    whole, path = embedding_model(), tmp_path / "cut.tflite"
    # The last bytes are a string's terminator and padding.
    for size in range(0, len(whole) - 4, 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.tflite is .*(truncated|empty)"):
            inputs(path)
