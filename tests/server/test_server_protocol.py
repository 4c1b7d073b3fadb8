"""What a stock gRPC client sees."""

import hashlib
import json
import random
import subprocess

import numpy as np
import pytest
from support.programs import tool
from support.wire import SERVICE, read_stream, refusal

MIB = 1 << 20


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_first_philox_block_is_the_published_one(stub):
    words = np.frombuffer(stub.fetch(recipe="uint32[4] bits"), "<u4")
    assert list(words) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_header_warns_of_a_likely_slip_in_the_recipe(stub):
    (slip,) = stub.generate(recipe="f32[3] name=a, seed=1")
    (meant,) = stub.generate(recipe='f32[3] name="a," seed=1')
    assert slip.data == meant.data
    assert "comma" in slip.header.warnings[0] and not meant.header.warnings


def test_small_tensor_is_one_message_with_its_header(stub):
    (response,) = stub.generate(spec={"seed": "42", "counter_offset": "5", "shape": [2, 3]})
    header = response.header
    assert (response.byte_offset, len(response.data), header.byte_size) == (0, 24, 24)
    assert list(header.shape) == [2, 3]
    assert (header.next_counter.stream, header.next_counter.offset) == (0, 7)
    assert (header.range.first, header.range.count) == (0, 6)
    assert header.spec.version == 1
    assert header.spec.distribution.uniform.low.number_value == -0.5
    assert stub.fetch(recipe=header.recipe) == response.data
    again = stub.wire.message("GenerateTensorRequest")
    again.spec.CopyFrom(header.spec)
    assert list(stub.generate(again)) == [response]


@pytest.mark.parametrize(
    "fields", [{"recipe": "f32[1,0]"}, {"recipe": "f32[5]", "range": {"first": 5}}]
)
def test_nothing_is_still_one_message(stub, fields):
    (response,) = stub.generate(**fields)
    assert read_stream([response]) == b""
    assert stub.digest(**fields).sha256 == sha256(b"")


def distribution(dtype, **choice):
    return {"dtype": f"DTYPE_{dtype.upper()}", "distribution": choice}


def profile(base, **choice):
    return base | {"profile": choice}


F32_UNIFORM = distribution("float32", uniform={})
SPELLINGS = {
    "f32 normal(0,1)": distribution("float32", normal={}),
    "bf16 normal(0,0.02)": distribution("bfloat16", normal={"stddev": 0.02}),
    "f32 normal(3,0)": distribution("float32", normal={"mean": 3, "stddev": 0}),
    "f64 normal([[1],[2]],[1,2,3])": distribution(
        "float64",
        normal={
            "mean_tensor": {"shape": [2, 1], "values": [1, 2]},
            "stddev_tensor": {"values": [1, 2, 3]},
        },
    ),
    "u64 uniform(18446744073709551613,18446744073709551616)": distribution(
        "uint64", uniform={"low": "18446744073709551613", "high": "18446744073709551616"}
    ),
    "i64 uniform(0,3000000000)": distribution("int64", uniform={"low": 0, "high": 3e9}),
    "i64 constant(9007199254740993)": distribution("int64", constant={"value": "9007199254740993"}),
    "bool constant(1)": distribution("bool", constant={"value": True}),
    "bool bernoulli(0)": distribution("bool", bernoulli={"p": 0}),
    "f32 truncated_normal(0,1,5,inf)": distribution(
        "float32", truncated_normal={"low": 5, "high": "inf"}
    ),
    "i32 exponential(percentile=0.9,value=4,max=6)": distribution(
        "int32", exponential={"percentile": 0.9, "value": 4, "max": 6}
    ),
    "f16 log_uniform(0.01,10)": distribution("float16", log_uniform={"low": 0.01, "high": 10}),
    "f32 gamma(2.5,3)": distribution("float32", gamma={"shape": 2.5, "scale": 3}),
    "f32 beta(2,3)": distribution("float32", beta={"alpha": 2, "beta": 3}),
    "i16 poisson([1,40,900])": distribution(
        "int16", poisson={"rate_tensor": {"values": [1, 40, 900]}}
    ),
    "u8 categorical([1,0,3])": distribution("uint8", categorical={"weights": [1, 0, 3]}),
    "i32 permutation(inverse=true)": distribution("int32", permutation={"inverse": True}),
    "S5 name=q": {"dtype": "DTYPE_STRING", "string_bytes": 5, "name": "q"},
    "complex64 stream=3 offset=4": {"dtype": "DTYPE_COMPLEX64", "stream": 3, "counter_offset": 4},
    **{
        f"u64 bits engine={engine}": distribution("uint64", bits={})
        | {"engine": f"ENGINE_{engine.upper()}"}
        for engine in ["ars7", "threefry2x32", "splitmix64", "xoroshiro128plus", "mt19937"]
    },
    **{
        f"f32 uniform profile={name}(seed2=7)": profile(
            F32_UNIFORM, **{name.replace("-", "_"): {"seed2": 7}}
        )
        for name in ["tensorflow", "tensorflow-stateful", "numpy"]
    },
    **{
        f"f32 uniform profile={name}": profile(F32_UNIFORM, **{name: {}})
        for name in ["torch", "tflite", "curand", "megengine"]
    },
    "f32 uniform profile=jax(key_path=[3,0])": profile(F32_UNIFORM, jax={"key_path": [3, 0]}),
    "f64 uniform profile=numpy-legacy": profile(
        distribution("float64", uniform={}), numpy_legacy={}
    ),
    "u32 bits profile=stablehlo(layout=xla,state_words=3)": profile(
        distribution("uint32", bits={}), stablehlo={"layout": "xla", "state_words": 3}
    ),
}


@pytest.mark.parametrize("text", SPELLINGS)
def test_spec_and_recipe_are_two_spellings_of_one_tensor(stub, text):
    dtype, _, rest = text.partition(" ")
    from_spec = list(stub.generate(spec=SPELLINGS[text] | {"shape": [2, 3], "seed": 42}))
    assert from_spec == list(stub.generate(recipe=f"{dtype}[2,3] {rest} seed=42"))


def test_profile_gives_what_numpy_does(stub):
    served = stub.fetch(recipe="f64[300000] uniform seed=7 profile=numpy-legacy", chunk_bytes=50000)
    assert served == np.random.RandomState(7).random_sample(300000).tobytes()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "tail",
    ["normal", "gamma(0.5)", "uniform profile=torch", "exponential(1,2) profile=tflite"],
)
def test_any_window_range_and_chunk_size_gives_the_same_bytes(wire, start_server, threads, tail):
    shape = (37, 53, 61)
    recipe = f"float32{list(shape)} {tail} seed={threads}"
    draw = random.Random(recipe)
    with wire.connect(start_server("--threads", threads).address) as stub:
        whole = np.frombuffer(stub.fetch(recipe=recipe), "<f4").reshape(shape)
        for _ in range(12):
            index = [
                slice(draw.choice([None, draw.randrange(n)]), None, draw.choice([1, 1, 2, -1, -7]))
                for n in shape
            ]
            text = ",".join(f"{'' if s.start is None else s.start}::{s.step}" for s in index)
            flat = whole[tuple(index)].ravel()
            first = draw.randrange(flat.size)
            count = draw.randint(0, flat.size - first)
            fields = {"recipe": recipe, "slice": text, "range": {"first": first, "count": count}}
            responses = list(stub.generate(**fields, chunk_bytes=draw.choice([0, 3001, 40000])))
            assert responses[0].byte_offset == 4 * first
            assert read_stream(responses) == flat[first : first + count].tobytes()
            assert stub.digest(**fields).sha256 == sha256(flat[first : first + count].tobytes())


def test_window_of_a_huge_tensor_matches_its_slice_text(stub):
    recipe = "f32[1000000000,1000000000] normal"
    axes = [{"start": 999999999, "drop": True}, {"new_axis": True}, {"count": 3, "step": -2}]
    (response,) = stub.generate(recipe=recipe, window={"axes": axes})
    assert list(response.header.shape) == [1, 3]
    assert stub.fetch(recipe=recipe, slice="-1,None,:-6:-2") == response.data


@pytest.mark.parametrize(
    ("recipe", "chunk_bytes", "sizes"),
    [
        ("f32[5]", 11, [8, 8, 4]),
        ("f64[2]", 1, [8, 8]),
        ("S4096[3]", 9000, [8192, 4096]),
        (f"f32[{MIB // 2 + 1}]", 0, [MIB, MIB, 4]),
        (f"f32[{MIB}]", 2**64 - 1, [2 * MIB, 2 * MIB]),
    ],
)
def test_chunk_bytes_is_a_maximum_in_whole_elements(stub, recipe, chunk_bytes, sizes):
    responses = list(stub.generate(recipe=recipe, chunk_bytes=chunk_bytes))
    assert [len(response.data) for response in responses] == sizes
    assert read_stream(responses) == stub.fetch(recipe=recipe)


def test_large_tensor_arrives_whole_with_default_options(stub):
    recipe = "float32[43,3,256,256]"
    data = stub.fetch(recipe=recipe)
    assert len(data) == 43 * 3 * 256 * 256 * 4
    assert stub.digest(recipe=recipe).sha256 == sha256(data)


def test_large_parameter_travels_beside_a_recipe_and_is_not_echoed(stub):
    mean = np.arange(1_000_000, dtype="<f8")
    recipe = f"f64[1000,1000] normal(sha256:{sha256(mean.tobytes())}[1000,1000],0)"
    request = stub.wire.message("GenerateTensorRequest", recipe=recipe)
    code, message = refusal(lambda: stub.fetch(request))
    assert code == "INVALID_ARGUMENT"
    assert "parameter_tensors" in message

    request.parameter_tensors.add(raw_values=mean.tobytes())
    responses = list(stub.generate(request))
    assert np.array_equal(np.frombuffer(read_stream(responses), "<f8"), mean)
    header = responses[0].header
    assert header.ByteSize() < 1000
    assert header.spec.distribution.normal.mean_tensor.sha256 == sha256(mean.tobytes())

    request.spec.CopyFrom(header.spec)
    assert list(stub.generate(request)) == responses


def normal(**parameters):
    return {"spec": {"shape": [2], "distribution": {"normal": parameters}}}


@pytest.mark.parametrize(
    ("fields", "mention"),
    [
        ({}, "recipe"),
        ({"recipe": "float33[2]"}, "float33"),
        ({"recipe": "f32[2] normal(@parameters.npy)"}, "no file is read"),
        ({"recipe": "f32[2] " + "x" * 100000}, "xxx"),
        ({"recipe": "f32[2] name=" + "x" * MIB}, "name"),
        ({"spec": {"shape": [2**32, 2**32, 2]}}, "shape"),
        ({"spec": {"shape": [-1]}, "slice": "0"}, "shape"),
        ({"spec": {"shape": [1] * 33}}, "shape"),
        ({"spec": {"shape": [1] * 100000}}, "fields"),
        ({"spec": {"dtype": "DTYPE_STRING"}}, "string_bytes"),
        ({"spec": {"string_bytes": 4}}, "string_bytes"),
        ({"spec": distribution("uint8", uniform={"high": 300})}, "high"),
        ({"spec": distribution("float32", uniform={"low": 2, "high": 1})}, "low"),
        ({"spec": distribution("float32", uniform={"low": [1]})}, "low"),
        ({"spec": distribution("float32", uniform={"high": "ten"})}, "ten"),
        ({"spec": distribution("bool", normal={})}, "bool"),
        (
            {
                "spec": distribution(
                    "int32", categorical={"weights": [1], "weights_tensor": {"values": [1, 2]}}
                )
            },
            "both",
        ),
        (normal(mean="NaN"), "mean"),
        (normal(stddev_tensor={"values": [1, -1]}), "stddev"),
        (normal(mean_tensor={"shape": [2], "values": [1]}), "mean"),
        (normal(mean_tensor={"raw_values": "AAAA"}), "raw_values"),
        (normal(mean_tensor={"values": [1, 2], "sha256": "0" * 64}), "sha256"),
        ({"recipe": "f32[4]", "window": {"axes": [{"start": 2, "count": 3}]}}, "window"),
        ({"recipe": "f32[4]", "window": {"axes": [{"step": 0}]}}, "step"),
        ({"recipe": "f32[4]", "slice": "4"}, "4"),
        ({"recipe": "f32[4]", "range": {"first": 2, "count": 2**64 - 1}}, "range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_is_refused_by_name(stub, fields, mention):
    for method in (stub.fetch, stub.digest):
        code, message = refusal(lambda method=method: method(**fields))
        assert code == "INVALID_ARGUMENT"
        assert mention in message


@pytest.mark.parametrize(
    "payload",
    [b"\xff\xff\xff", b"\x12\x02\xff\xfe", b"\x32\x00" * 200000, b"\x0a\xff\xff\x7f" * 50000],
    ids=["garbage", "recipe not UTF-8", "swells when parsed", "long garbage"],
)
def test_malformed_message_is_refused(stub, payload):
    assert refusal(lambda: stub.fetch(payload))[0] == "INVALID_ARGUMENT"


@pytest.mark.parametrize("spec", [{"dtype": 99}, {"engine": 99}, {"version": 2}])
def test_value_from_a_later_release_is_unimplemented(stub, spec):
    assert refusal(lambda: stub.fetch(spec=spec))[0] == "UNIMPLEMENTED"


def test_unknown_field_is_ignored_only_where_it_cannot_change_the_bytes(stub):
    field_99 = b"\x98\x06\x01"
    request = stub.wire.message("GenerateTensorRequest", spec={"shape": [3]})
    assert stub.fetch(request.SerializeToString() + field_99) == stub.fetch(request)
    request.spec.MergeFromString(field_99)
    assert refusal(lambda: stub.fetch(request))[0] == "UNIMPLEMENTED"


def test_unknown_method_is_unimplemented(stub):
    assert refusal(lambda: stub.channel.unary_unary("/a.B/C")(b""))[0] == "UNIMPLEMENTED"


def test_health_knows_the_server_and_its_service(stub):
    assert stub.health() == stub.health(SERVICE) == "SERVING"
    assert refusal(lambda: stub.health("other"))[0] == "NOT_FOUND"


def grpcurl(server, *arguments, request=None):
    data = [] if request is None else ["-d", request]
    command = [tool("grpcurl"), "-plaintext", "-max-time", "60", *data, server.address, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_grpcurl_finds_and_describes_every_service(server):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl(server, "list").split())
    assert "rpc GenerateTensor" in grpcurl(server, "describe")
    assert json.loads(grpcurl(server, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert json.loads(grpcurl(server, f"{SERVICE}/GetServerInfo"))["streamVersions"] == [1]


@pytest.mark.parametrize(
    "line",
    [
        '{"spec": {"seed": "42", "counter_offset": "0", "dtype": "DTYPE_FLOAT32",'
        ' "shape": ["2", "3"]}}',
        '{"recipe": "bfloat16[4096,4096] normal(0,0.02) seed=42"}',
        '{"spec": {"dtype": "DTYPE_UINT64", "shape": [4], "seed": "9007199254740993",'
        ' "distribution": {"uniform": {"low": 5, "high": "18446744073709551615"}}}}',
    ],
)
def test_grpcurl_takes_one_line_requests(server, stub, line):
    output = grpcurl(server, f"{SERVICE}/GenerateTensor", request=line)
    messages = json.loads("[" + output.replace("}\n{", "},{") + "]")
    responses = [stub.wire.message("GenerateTensorResponse", **fields) for fields in messages]
    assert responses[0].header == stub.digest(**json.loads(line)).header
    digest = json.loads(grpcurl(server, f"{SERVICE}/DigestTensor", request=line))
    assert digest["sha256"] == sha256(read_stream(responses))
