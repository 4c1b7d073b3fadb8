"""Inputs of attention and embedding operators, which must agree with each other."""

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.model_builders import noise, onnx_model, replays, runs, session  # noqa: E402

from tensorwell.models import inputs  # noqa: E402
from tensorwell.models._inputs.api import choose_inputs  # noqa: E402

GROUPED = "com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1{}>"
ROTARY = {"cos": noise(64, 8), "sin": noise(64, 8)}


def grouped(
    cache="P", lengths="int32[B] lens, int32 total", body="", present="?", more="", **given
):
    call = GROUPED.format(", do_rotary=1" * bool(given.get("cos") is not None))
    text = f"""(float[B,S,32] q, float[B,S,16] k, float[B,S,16] v,
                float[B,1,{cache},16] old_k, float[B,1,{cache},16] old_v, {lengths})
        => (y, float[B,1,{present},16] new_k) {{
        {body} y, new_k, new_v = {call}(q, k, v, old_k, old_v, lens, total{more}) }}"""
    return onnx_model(text, **given)


def check_cache(arrays, new_keys, past):
    """The cache keeps its first `past` tokens, and the new ones follow them."""
    count = arrays["k"].shape[1]
    np.testing.assert_array_equal(new_keys[:, 0, :past], arrays["old_k"][:, 0, :past])
    np.testing.assert_array_equal(new_keys[:, 0, past : past + count], arrays["k"])


FROM_MASK = {
    "lengths": "int64[B,M] visible",
    "body": """sums = ReduceSum<keepdims=0>(visible, one)  last = Sub(sums, one)
        lens = Cast<to=6>(last)  shape = Shape(visible)  width = Gather(shape, first)
        total = Cast<to=6>(width)""",
    "one": [1],
    "first": 1,
}


SUMS = "sums = ReduceSum<keepdims=0>(visible, one)  last = Sub(sums, one)  lens = Cast<to=6>(last)"
WIRINGS = {
    "inputs": grouped(),
    "from a mask": grouped(**FROM_MASK),
    "from its sums alone": grouped(
        lengths="int64[?,?] visible",
        body=f"{SUMS} most = ReduceMax<keepdims=0>(sums)  total = Cast<to=6>(most)",
        one=[1],
    ),
    "from a mask and a total": grouped(
        lengths="int64[?,?] visible, int32 total", body=SUMS, one=[1]
    ),
}


@pytest.mark.parametrize("model", WIRINGS.values(), ids=WIRINGS)
@pytest.mark.parametrize(
    ("dims", "new", "past"),
    [
        ({}, 16, 16),
        ({"S": 1, "P": 7, "B": 3}, 1, 7),
        ({"P": 0, "B": 2}, 16, 0),
        # onnxruntime takes several new tokens after a past only for one sequence.
        ({"B": 4}, 1, 16),
        ({"B": 4, "S": 5}, 5, 0),
    ],
    ids=str,
)
def test_grouped_attention_appends_to_its_whole_cache(model, dims, new, past):
    for arrays, (_, new_keys) in runs(model, inputs(model, dims)):
        assert (arrays["k"].shape[1], new_keys.shape[2]) == (new, past + new)
        check_cache(arrays, new_keys, past)


@pytest.mark.parametrize(
    "call",
    [
        "y, k, v = com.microsoft.GroupQueryAttention<num_heads=3, kv_num_heads=3>"
        "(x, x, x, old, old, lens, total)",
        "y, k, v = com.microsoft.GroupQueryAttention<num_heads=3, kv_num_heads=3>"
        "(packed, , , old, old, lens, total)",
        "y, k, v = com.microsoft.MultiHeadAttention<num_heads=3>(x, x, x, , , , old, old)",
        "y, k, v = Attention<q_num_heads=3, kv_num_heads=3>(x, x, x, , old, old)",
        "o = Unsqueeze(old, zero)  both = Concat<axis=0>(o, o) "
        "y, k = com.microsoft.Attention<num_heads=3>(x, w, bias, , both)",
    ],
    ids=["grouped", "packed", "multi-head", "ONNX's", "with weights"],
)
def test_a_cache_gets_the_operators_heads(call):
    text = f"""(float[2,S,24] x, float[?,?,?,?] old, int32[?] lens, int32 total) => (y) {{
        packed = MatMul(x, w) {call} }}"""
    model = onnx_model(text, opset=24, w=noise(24, 72), bias=noise(72), zero=[0])
    ((arrays, _),) = runs(model, inputs(model), 1)
    assert arrays["old"].shape == (2, 3, 16, 8)


def test_a_size_that_is_equal_by_chance_does_not_move():
    model = grouped(**FROM_MASK)
    model.graph.input.add().CopyFrom(onnx.helper.make_tensor_value_info("gain", 1, ["gain_length"]))
    model.graph.node[-1].input[0] = "scaled"
    model.graph.node.extend(
        onnx_model("() => () { m = ReduceMax(gain) scaled = Mul(q, m) }").graph.node
    )
    plan = inputs(model, {"M": 100})
    assert (plan["q"].shape[1], plan["old_k"].shape[2], plan["gain"].shape) == (50, 50, (16,))


@pytest.mark.parametrize("hide", ["Mul(low, f)", "Where(b, low, f)"])
@pytest.mark.parametrize("axes", ["40,9", "9", "40,1,9"])
def test_a_mask_that_hides_scores_is_known_by_its_use(hide, axes):
    text = f"""(int64[{axes}] input_2) => (y) {{
        c = Cast<to=1>(input_2)  f = Sub(one, c)  b = Cast<to=9>(f)  y = {hide} }}"""
    model = onnx_model(text, one=np.float32(1), low=np.finfo(np.float32).min)
    for arrays, _ in runs(model, inputs(model), 2):
        mask = arrays["input_2"]
        assert (mask == (np.arange(9) < mask.sum(-1, keepdims=True))).all() and mask[..., 0].all()


@pytest.mark.parametrize(("dims", "past"), [({"S": 3}, 37), ({"S": 3, "B": 2}, 0)], ids=str)
def test_a_cache_of_fixed_size_is_not_outgrown(dims, past):
    model = grouped(cache=40, present=40)
    for arrays, (_, new_keys) in runs(model, inputs(model, dims)):
        assert new_keys.shape[2] == 40
        check_cache(arrays, new_keys, past)


@pytest.mark.parametrize(
    ("overrides", "lens"),
    [
        ({"total": 9}, [8, 8]),
        ({"lens": [2, 6]}, [2, 6]),
        ({"total": "| add(-1)"}, [10, 10]),
        ({"lens": "$total | add([-5,-1])"}, [7, 11]),
        ({"lens": "int32[2] $total | add(-1)", "total": 4}, [3, 3]),
    ],
    ids=str,
)
def test_the_lengths_follow_whichever_is_overridden(overrides, lens):
    model = grouped(cache=12, present=12)
    for arrays, _ in runs(model, inputs(model, {"B": 2, "S": 1}, overrides=overrides)):
        assert (arrays["lens"].tolist(), arrays["total"]) == (lens, max(lens) + 1)


@pytest.mark.parametrize("name", ["total", "lens"])
def test_positions_follow_random_lengths(name):
    lengths = "int32[B] lens, int32 total, int64[B,S] places"
    model = grouped(12, lengths, present=12, more=", cos, sin, places", **ROTARY)
    plan = inputs(model, {"B": 3, "S": 1}, overrides={name: "uniform(2,11)"})
    results = [arrays for arrays, _ in runs(model, plan)]
    assert len({int(arrays["total"]) for arrays in results}) > 1
    for arrays in results:
        assert arrays["total"] == arrays["lens"].max() + 1
        assert (arrays["places"][:, 0] == arrays["lens"]).all()


@pytest.mark.parametrize(
    "mask", ["constant(1) | pad(lengths=rows)", "| tril(4)", f"{[1] * 5 + [0] * 7}"]
)
@pytest.mark.parametrize("batch", [1, 3])
def test_positions_follow_an_overridden_mask(mask, batch):
    wiring = FROM_MASK | {"lengths": "int64[B,12] seen, int64[B,S] places"}
    wiring["body"] = f"visible = Identity(seen) {wiring['body']}"
    model = grouped(12, present=12, more=", cos, sin, places", **wiring, **ROTARY)
    for arrays, _ in runs(model, inputs(model, {"B": batch, "S": 1}, overrides={"seen": mask})):
        assert (arrays["places"][:, 0] == arrays["seen"].sum(1) - 1).all()


def test_a_sliding_cache_may_be_shorter_than_the_total():
    model = grouped(cache=8, present=8)
    options = {"sliding_window_cache": 1, "local_window_size": 4}
    model.graph.node[-1].attribute.extend(onnx.helper.make_attribute(*o) for o in options.items())
    assert choose_inputs(model, {"S": 1}, {"total": 50}, None).misfit is None
    assert runs(model, inputs(model, {"S": 1}, overrides={"total": 50}), 1)


def test_a_total_that_is_given_sets_the_size_of_the_cache():
    model = grouped()
    ((arrays, (_, new_keys)),) = runs(model, inputs(model, {"S": 2}, overrides={"total": 50}), 1)
    check_cache(arrays, new_keys, 48)


def test_past_and_new_tokens_fit_the_rotary_table():
    model = grouped(more=", cos, sin", **ROTARY)
    ((arrays, _),) = runs(model, inputs(model, {"S": 60}), 1)
    assert (arrays["old_k"].shape[2], arrays["total"]) == (4, 64)


def test_shapes_are_followed_through_onnxruntimes_own_operators():
    layer = """n{i} = SimplifiedLayerNormalization(x{i}, gain)
        s{i} = com.microsoft.SkipSimplifiedLayerNormalization(n{i}, x{i}, gain)
        p{i} = com.microsoft.MatMulNBits<K=32, N=64, bits=4, block_size=32>(s{i}, w, scales)
        x{j}, k{i}, v{i} = {call}(p{i}, , , a{i}, b{i}, lens, total)"""
    layers = " ".join(layer.format(i=i, j=i + 1, call=GROUPED.format("")) for i in range(2))
    caches = ", ".join(f"float[1,1,?,16] {name}" for name in ("a0", "b0", "a1", "b1"))
    model = onnx_model(
        f"""(int64[1,S] ids, {caches}, int32[1,1] lens, int32[1] total) => (x2, k1) {{
            x0 = Gather(words, ids) {layers} }}""",
        words=noise(9, 32),
        gain=noise(32),
        w=tw.Tensor((64, 1, 16), "uint8")[...],
        scales=noise(64),
    )
    ((arrays, (_, keys)),) = runs(model, inputs(model, {"S": 3, "a0.2": 5}), 1)
    assert {arrays[name].shape[2] for name in ("b0", "a1", "b1")} == {5}
    assert (arrays["lens"].item(), keys.shape[2]) == (7, 8)


def test_an_unknown_operator_does_not_hide_the_number_of_tokens():
    model = grouped(body="u = com.microsoft.Trilu(q)")
    model.graph.node[-1].input[0] = "u"
    ((arrays, (_, new_keys)),) = runs(model, inputs(model, {"S": 3}), 1)
    check_cache(arrays, new_keys, 16)


def with_mask(op, mask, cache=""):
    operands = {
        "Attention": f"x, w, bias, mask, {cache and 'both'}",
        "QAttention": f"bytes, w8, bias, scale, scale, mask, , , {cache and 'both'}",
        "MultiHeadAttention": f"x, x, x, , mask, , {cache and 'old, old'}",
    }[op].rstrip(", ")
    outputs = "y, k, v" if op == "MultiHeadAttention" else "y, k"
    text = f"""(float[B,S,8] x, uint8[B,S,8] bytes, float[2,B,2,P,4] both, float[B,2,P,4] old,
                int32[{mask}] mask) => (y) {{
        {outputs if cache else "y"} = com.microsoft.{op}<num_heads=2>({operands}) }}"""
    weights = {"w": noise(8, 24), "w8": tw.Tensor((8, 24), "uint8")[...], "bias": noise(24)}
    return onnx_model(text, scale=np.float32(1e-3), **weights)


@pytest.mark.parametrize("op", ["Attention", "QAttention", "MultiHeadAttention"])
@pytest.mark.parametrize("cache", ["", "cache"])
@pytest.mark.parametrize("mask", ["B", "B,M", "B,S,M"])
def test_a_mask_has_the_form_that_its_rank_stands_for(op, cache, mask):
    model, keys = with_mask(op, mask, cache), 12 if cache else 5
    for arrays, _ in runs(model, inputs(model, {"B": 9, "S": 5, "P": 7}), 2):
        given = arrays["mask"]
        lengths = given if mask == "B" else given.sum(-1)
        assert lengths.min() >= (keys if cache else 1) and lengths.max() <= keys
        assert mask == "B" or (given == (np.arange(keys) < lengths[..., None])).all()
        assert cache or mask == "B,S,M" or len(set(lengths)) > 1


def test_a_mask_of_ends_and_starts():
    model = with_mask("Attention", "6")
    for arrays, _ in runs(model, inputs(model, {"B": 3})):
        assert (arrays["mask"][3:] < arrays["mask"][:3]).all() and arrays["mask"].max() <= 16


def test_the_operator_and_not_the_name_says_which_value_hides():
    text = """(float[4,9,8] x, int32[4,9] key_padding_mask) => (y) {
        y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, , key_padding_mask) }"""
    assert inputs(onnx_model(text))["key_padding_mask"][:, 0].all()


def test_a_decoder_step_writes_to_the_last_place_of_its_buffer():
    call = "DecoderMaskedMultiHeadAttention<num_heads=1, past_present_share_buffer=1>"
    model = onnx_model(
        f"""(float[4,S,32] x, int32[4,M] mask, float[4,1,10,32] old, int32[1] past, int32[1] width,
             int32[2,2,10] beams) => (y, k) {{
        y, k, v = com.microsoft.{call}(x, x, x, mask, , old, old, past, width, beams) }}"""
    )
    for arrays, (_, keys) in runs(model, inputs(model)):
        np.testing.assert_array_equal(keys[:, 0, 9], arrays["x"][:, 0])
        assert arrays["width"] == 2 and set(arrays["beams"].flat) == {0, 1}


@pytest.mark.parametrize("room", [4, 7, 10])
@pytest.mark.parametrize("new", [1, 20])
def test_sparse_attention_gets_a_causal_layout(room, new):
    call = "SparseAttention<num_heads=2, kv_num_heads=1, sparse_block_size=16>"
    model = onnx_model(
        f"""(float[2,S,32] q, float[2,S,16] k, float[2,1,64,16] old_k, float[2,1,64,16] old_v,
             int32[1,5] rows, int32[1,{room}] columns, int32 total, int32[2] lens) => (y, a, b) {{
        y, a, b = com.microsoft.{call}(q, k, k, old_k, old_v, rows, columns, total, lens) }}"""
    )
    plan, runner = inputs(model, {"S": new}), session(model)
    arrays, binding = plan.read(), runner.io_binding()
    values = {n: onnxruntime.OrtValue.ortvalue_from_numpy(a) for n, a in arrays.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    # This operator runs only if its caches are bound as outputs too.
    binding.bind_output("y")
    binding.bind_ortvalue_output("a", values["old_k"])
    binding.bind_ortvalue_output("b", values["old_v"])
    runner.run_with_iobinding(binding)
    assert np.isfinite(binding.copy_outputs_to_cpu()[0]).all()
    assert arrays["lens"].tolist() == [arrays["total"]] * 2 == [64 if new == 1 else new] * 2
    rows = np.split(arrays["columns"][0], arrays["rows"][0, 1:])[:4]
    assert [row.max() for row in rows] == [0, 1, 2, 3] and sum(map(len, rows)) == room


@pytest.mark.parametrize("overrides", [{}, {"starts": [0, 5, 2]}, {"lengths": [3, 9, 4]}], ids=str)
def test_onnxs_attention_reads_what_was_just_written(overrides):
    text = """(float[3,2,3,4] x, float[3,2,12,4] old, int64[3] starts, int64[3] lengths) => (y) {
        k = TensorScatter(old, x, starts)  y = Attention<is_causal=1>(x, k, k, , , , lengths) }"""
    model = onnx_model(text, opset=24)
    for arrays, _ in runs(model, inputs(model, overrides=overrides)):
        assert (arrays["lengths"] == arrays["starts"] + 3).all() and arrays["lengths"].max() <= 12


def test_a_mask_of_onnxs_attention_covers_the_cache():
    text = """(float[1,2,S,4] x, float[1,2,P,4] old, bool[S,M] seen) => (y) {
        y, k, v = Attention(x, x, x, seen, old, old) }"""
    model = onnx_model(text, opset=24)
    ((arrays, _),) = runs(model, inputs(model, {"P": 5, "S": 16}), 1)
    assert arrays["seen"].shape == (16, 21) and arrays["seen"].all()


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("RotaryEmbedding(x, cos, sin, at)", "2,?"),
        ("com.microsoft.RotaryEmbedding(x, at, cos, sin)", "2,?"),
        ("com.microsoft.RotaryEmbedding(x, at, cos, sin)", "1"),
        ("com.microsoft.MRotaryEmbedding<mrope_section=[2,3,3]>(x, at, cos, sin)", "3,2,?"),
    ],
)
def test_positions_stay_in_the_rotary_table(call, shape):
    text = f"(float[2,1,60,16] x, int64[{shape}] at) => (y) {{ y = {call} }}"
    model = onnx_model(text, opset=24, **ROTARY)
    for arrays, _ in runs(model, inputs(model)):
        assert arrays["at"] <= 4 if shape == "1" else (arrays["at"] == np.arange(60)).all()


def test_a_fused_embedding_gets_ids_and_a_mask_that_fit():
    text = """(int32[B,S] a, int32[B,S] b, int32[B,S] c) => (y, counts) { y, counts =
        com.microsoft.EmbedLayerNormalization(a, b, words, places, kinds, gain, gain, c) }"""
    tables = {"words": noise(7, 4), "places": noise(10, 4), "kinds": noise(2, 4)}
    model = onnx_model(text, gain=noise(4), **tables)
    for arrays, (_, counts) in runs(model, inputs(model, {"B": 30})):
        assert (arrays["c"] == (np.arange(10) < counts[:, None])).all() and len(set(counts)) > 1
        assert set(arrays["a"].flat) == set(range(7)) and not arrays["a"][arrays["c"] == 0].any()


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        ("int64", "GatherBlockQuantized<block_size=16, bits=8>(bytes, x, scales)"),
        ("int64", "GatherND(rows, x)"),
        ("int32", "WordConvEmbedding(x, kernel, bias, rows)"),
    ],
)
def test_other_embeddings_are_covered(dtype, call):
    width = 1 if "ND" in call else 5
    model = onnx_model(
        f"({dtype}[99,{width}] x) => (y) {{ y = com.microsoft.{call} }}",
        bytes=np.ones((7, 16), np.uint8),
        scales=noise(7, 1),
        rows=noise(7, 3),
        kernel=noise(2, 1, 2, 3),
        bias=noise(2),
    )
    assert all(set(a["x"].flat) == set(range(7)) for a, _ in runs(model, inputs(model)))


def test_packed_sequences_hold_all_the_tokens():
    call = "VarlenNGramHashMapping<max_ngram_size=2, n_head_per_ngram=1, pad_id=0>"
    text = f"(int64[T] ids, int32[5] sums) => (y) {{ y = com.microsoft.{call}(ids, m, n, sums) }}"
    model = onnx_model(text, m=[3, 5], n=[11])
    sums = [arrays["sums"] for arrays, _ in runs(model, inputs(model))]
    assert all(s[0] == 0 and s[-1] == 16 and np.diff(s).min() > 0 for s in sums)
    assert len({tuple(s) for s in sums}) > 1


# onnxruntime has only GPU kernels for the operators below, so these check its documented rules.


@pytest.mark.parametrize("tokens", [6, 11])
def test_packed_attention_places_its_tokens_and_then_its_padding(tokens):
    text = """(float[T,8] x, int32[3,4] places, int32[?] sums) => (y) {
        y = com.microsoft.PackedMultiHeadAttention<num_heads=2>(x, x, x, , places, sums) }"""
    for arrays in replays(inputs(onnx_model(text), {"T": tokens})):
        is_token = np.arange(4) < np.diff(arrays["sums"])[:, None]
        assert is_token.sum() == tokens == arrays["sums"][-1]
        expected = [*np.flatnonzero(is_token), *np.flatnonzero(~is_token)]
        assert arrays["places"].ravel().tolist() == expected


@pytest.mark.parametrize("overrides", [{}, {"sums": "int32[4] constant([0,1,8,9])"}], ids=str)
def test_paged_attention_writes_each_token_after_its_own_past(overrides):
    text = """(float[9,16] x, float[N,4,1,16] cache, int32[?] sums, int32[3] past,
               int32[3,6] blocks, int32[?] slots) => (y) {
        y = com.microsoft.PagedAttention<num_heads=1, kv_num_heads=1>(
            x, x, x, cache, cache, sums, past, blocks, , , slots) }"""
    for arrays in replays(inputs(onnx_model(text), overrides=overrides)):
        blocks, counts = arrays["blocks"], np.diff(arrays["sums"])
        assert len(set(blocks.flat)) == 18 and blocks.max() < len(arrays["cache"])
        expected = [
            row[place // 4] * 4 + place % 4
            for row, past, count in zip(blocks, arrays["past"], counts, strict=True)
            for place in range(past, past + count)
        ]
        assert arrays["slots"].tolist() == expected and arrays["past"].any()


def by_schema(op, attributes="", **declared):
    """A call whose operands go where onnxruntime's schema has their names."""
    schemas = onnxruntime.capi._pybind_state.get_all_operator_schema()
    schema = next(s for s in schemas if (s.domain, s.name) == ("com.microsoft", op))
    names = [one.name if one.name in declared else "" for one in schema.inputs]
    assert set(declared) <= set(names)
    given = ", ".join(f"{kind} {name}" for name, kind in declared.items())
    call = f"com.microsoft.{op}{attributes}({', '.join(names).rstrip(', ')})"
    return onnx_model(f"({given}) => (float[1,2,5,6] y) {{ y = {call} }}")


X, IDS, TABLE = "float[40,6,8]", "int64[40,6]", "float[7,8]"
HEADS = "<num_heads=1, kv_num_heads=1>"
CACHE = "float[2,1,9,8]"
# The values that each operand takes, over several seeds.
BY_SCHEMA = {
    "AttnLSTM": (
        {"X": "float[3,40,8]", "sequence_lens": "int32[40]", "M": "float[40,2,8]"}
        | {"memory_seq_lens": "int32[40]"},
        {"sequence_lens": {1, 2, 3}, "memory_seq_lens": {1, 2}},
    ),
    "DynamicQuantizeLSTM": (
        {"X": "float[3,40,8]", "sequence_lens": "int32[40]"},
        {"sequence_lens": {1, 2, 3}},
    ),
    "GatherPacked": ({"data": "uint8[7,8]", "indices": IDS}, {"indices": {*range(7)}}),
    "TorchEmbedding": ({"weight": TABLE, "indices": IDS}, {"indices": {*range(7)}}),
    "NGramRepeatBlock": ({"input_ids": IDS, "scores": "float[40,3]"}, {"input_ids": {0, 1, 2}}),
    "QEmbedLayerNormalization": (
        {"input_ids": IDS, "word_embedding_quant": TABLE, "mask": IDS},
        {"input_ids": {*range(7)}, "mask": {0, 1}},
    ),
    "RelativePositionBias": (
        {"bias_table": TABLE, "query_length": "int64", "key_length": "int64"},
        {"query_length": {5}, "key_length": {6}},
    ),
    "RemovePadding": (
        {"input": X, "sequence_token_count": "int32[40]"},
        {"sequence_token_count": {*range(1, 7)}},
    ),
    "RestorePadding": (
        {"input": "float[5,8]", "token_offset": "int32[2,3]"},
        {"token_offset": {*range(6)}},
    ),
    "DecoderAttention": (
        {"query": X, "key_cache": CACHE, "use_past": "bool", "has_key_padding_mask": "bool"},
        {"use_past": {True}, "has_key_padding_mask": {False}},
    ),
    "DecoderMaskedSelfAttention": (
        {"input": "float[2,1,8]", "past": "float[2,2,1,9,8]", "past_sequence_length": "int32[1]"},
        {"past_sequence_length": {8}},
    ),
    "QOrderedAttention": (
        {"input": X, "mask_index": "int32[40]"},
        {"mask_index": {*range(1, 7)}},
    ),
    "LongformerAttention<window=3>": ({"input": X, "global": IDS}, {"global": {0}}),
    "QOrderedLongformerAttention<window=3>": ({"input": X, "global": IDS}, {"global": {0}}),
    f"DynamicSparseAttention{HEADS}": (
        {"query": "float[2,1,24]", "past_key": CACHE, "selected_indices": "int32[2,3]"}
        | {"seqlens_k": "int32[2]", "total_sequence_length": "int32"},
        {"selected_indices": {0, -1}, "seqlens_k": {8}, "total_sequence_length": {9}},
    ),
    f"SparsePagedAttention{HEADS}": (
        {"query": "float[2,8]", "key_cache": "float[4,16,1,8]", "block_table": "int32[2,2]"}
        | {"cumulative_sequence_length": "int32[3]", "selected_counts": "int32[2]"},
        {"cumulative_sequence_length": {0, 1, 2}, "block_table": {0, 1, 2, 3}},
    ),
    **{
        op: ({first: "float[2,8]", sums: "int32[3]"}, {sums: {0, 1, 2}})
        for op, first, sums in [
            ("GatedDeltaNet", "query", "cu_seqlens"),
            ("PackedAttention", "input", "cumulative_sequence_length"),
            ("PackedSparseAttentionIndexer", "query", "cumulative_sequence_lengths"),
            ("VarlenCausalConvWithState", "input", "cumulative_sequence_length"),
        ]
    },
}


@pytest.mark.parametrize("call", BY_SCHEMA)
def test_rules_find_their_operands_where_the_schema_has_them(call):
    (declared, expected), op = BY_SCHEMA[call], call.partition("<")[0]
    sets = replays(inputs(by_schema(op, call.removeprefix(op), **declared)))
    assert {
        name: {n for arrays in sets for n in arrays[name].flat} for name in expected
    } == expected
