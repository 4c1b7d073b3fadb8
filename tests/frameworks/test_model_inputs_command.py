"""`tensorwell-model inputs`: its table, the files that it writes, and its errors."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
onnx = pytest.importorskip("onnx")
safetensors = pytest.importorskip("safetensors.numpy")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from frameworks.model_builders import (  # noqa: E402
    TfliteBuilder,
    onnx_model,
    run_tflite,
    session,
    table,
)

from tensorwell.models import feed, inputs  # noqa: E402
from tensorwell.models._cli.main import main  # noqa: E402

MODEL = onnx_model(
    "(int64[n,m] ids, float[n] x) => (y, z) { y = Gather(words, ids) z = Log(x) }",
    words=table(1000, 2),
)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in an empty folder, beside which the model lies. Gives the status and both outputs."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")

    def run(*flags, model=MODEL):
        data = model if isinstance(model, bytes) else model.SerializeToString()
        (tmp_path / "model.onnx").write_bytes(data)
        try:
            status = main(["inputs", "../model.onnx", *flags])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def declaring(**tensors):
    """A model with these inputs, each a dtype's name and a shape, and no nodes."""
    infos = [
        onnx.helper.make_tensor_value_info(name, getattr(onnx.TensorProto, dtype), shape)
        for name, (dtype, shape) in tensors.items()
    ]
    return onnx.helper.make_model(onnx.helper.make_graph([], "g", infos, infos))


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_the_table_gives_recipes_reasons_and_default_sizes(command):
    status, out, _ = command("--dim", "n=4")
    assert status == 0
    assert [line.split() for line in out.splitlines()[1:]] == [
        ["ids", "int64[4,16]", "uniform(0,1000)", "indexes", "1000", "rows", "of", "words"],
        ["x", "float32[4]", "uniform(0.5,1.5)", "is", "an", "argument", "of", "Log"],
        ["Default", "sizes:", "m=16.", "Set", "them", "with", "--dim", "NAME=SIZE."],
    ]


def read_raw(folder):
    shapes = {"ids": (np.int64, (2, 3)), "x": (np.float32, (2,))}
    return {n: np.fromfile(f"{folder}/{n}", dtype).reshape(s) for n, (dtype, s) in shapes.items()}


def read_test_data_set(folder):
    tensors = [onnx.load_tensor(f"{folder}/input_{i}.pb") for i in range(2)]
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


@pytest.mark.parametrize(
    ("flags", "single", "numbered", "read"),
    [
        (["-o", "a.json"], "a.json", "a_{}.json", lambda path: tw.Plan.load(path).read()),
        (["-o", "a.NPZ"], "a.NPZ", "a_{}.NPZ", lambda path: dict(np.load(path))),
        (["-o", "a.safetensors"], "a.safetensors", "a_{}.safetensors", safetensors.load_file),
        (["-o", "a/b"], "a/b", "a/b/{}", read_raw),
        (
            ["-o", "a", "--format=onnx"],
            "a/test_data_set_0",
            "a/test_data_set_{}",
            read_test_data_set,
        ),
    ],
    ids=["json", "npz", "safetensors", "raw", "onnx"],
)
def test_each_format_holds_the_plan_and_set_i_has_the_seed_plus_i(
    command, flags, single, numbered, read
):
    def check(path, seed):
        expected, arrays = inputs(MODEL, {"n": 2, "m": 3}, seed).read(), read(path)
        assert sorted(arrays) == ["ids", "x"]
        for name in arrays:
            np.testing.assert_array_equal(arrays[name], expected[name], strict=True)
        session(MODEL).run(None, feed(arrays))

    flags = [*flags, "--dim", "n=2", "--dim=m=3", "--seed", str(2**64 - 2)]
    assert command(*flags) == (0, "", "")
    check(single, 2**64 - 2)
    assert command(*flags, "--count", "3") == (0, "", "")
    for number, seed in enumerate([2**64 - 2, 2**64 - 1, 0]):
        check(numbered.format(number), seed)


def test_strings_and_packed_values_in_folders(command, tmp_path):
    model = declaring(text=("STRING", [2]), nibbles=("INT4", [3]), half=("BFLOAT16", [2]))
    arrays, here = inputs(model).read(), tmp_path / "here"
    assert command("-o", "raw", model=model)[0] == 0
    assert (here / "raw/text").read_bytes().splitlines() == arrays["text"].tolist()
    a, b, c = (int(value) & 15 for value in arrays["nibbles"])
    assert (here / "raw/nibbles").read_bytes() == bytes([a | b << 4, c])
    assert (here / "raw/half").read_bytes() == arrays["half"].tobytes()

    assert command("-o", "pb", "--format", "onnx", model=model)[0] == 0
    for number, array in enumerate(arrays.values()):
        stored = onnx.load_tensor(here / f"pb/test_data_set_0/input_{number}.pb")
        assert onnx.numpy_helper.to_array(stored).astype(array.dtype).tolist() == array.tolist()

    b = TfliteBuilder()
    b.input("text", "string", [2])
    assert command("-o", "lite", model=b.to_bytes())[0] == 0
    assert (here / "lite/text").read_bytes().split(b"\0") == [*arrays["text"].tolist(), b""]


def test_no_name_becomes_a_path(command, tmp_path):
    names = ["../up", "..", ".", str(tmp_path / "absolute"), "a/b", "a%2Fb", "x:0", "a\\b", "é\n"]
    names += ["n" * 300 + "1", "n" * 300 + "2"]
    model = declaring(**dict.fromkeys(names, ("FLOAT", [4])))
    status, _, err = command("-o", "out", model=model)
    assert status == 0 and "x:0 is in the file x%3A0" in err
    written = [*(tmp_path / "here/out").iterdir()]
    assert files_under(tmp_path) == sorted(["model.onnx", *(f"here/out/{p.name}" for p in written)])
    expected = {array.tobytes() for array in inputs(model).read().values()}
    assert {path.read_bytes() for path in written} == expected and len(expected) == len(names)
    assert len(command(model=model)[1].splitlines()) == 1 + len(names)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"hello, world\n", "is not an ONNX or TFLite model"),
        (b"PK\x03\x04" + bytes(100), "is not an ONNX or TFLite model"),
        (onnx.numpy_helper.from_array(table(3)).SerializeToString(), "is not an ONNX or TFLite"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (declaring().SerializeToString(), "has no inputs"),
    ],
)
def test_a_wrong_file_is_named(command, data, message):
    status, out, err = command(model=data)
    assert (status, out) == (2, "") and err.startswith(f"tensorwell-model: ../model.onnx {message}")


def test_every_truncation_is_named(tmp_path):
    model = onnx_model("(int64[n] x) => (y) { y = Gather(t, x) }", t=table(3))
    del model.opset_import[1]
    whole, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.onnx is .*truncated"):
            inputs(path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dim", "n"], "is not NAME=SIZE"),
        (["--dim", "n=-1"], "is not NAME=SIZE"),
        (["--dim", "batch=1"], "dimension 'batch' matches none of 'n', 'm'"),
        (["--override", "x"], "is not NAME=DIST"),
        (["--seed", "many"], "seed"),
        (["--count", "0", "-o", "a"], "from 1"),
        (["--count", "2"], "need --output"),
        (["-o", "a.npy"], "a.npy has no suffix among"),
        (["-o", "a.npz", "--format", "raw"], "--format is for a folder"),
        (["-o", "s3://bucket/a"], "local file or folder"),
    ],
    ids=str,
)
def test_a_bad_flag_is_named_and_nothing_is_written(command, tmp_path, flags, message):
    status, _, err = command(*flags)
    assert status == 2 and message in err
    assert not any((tmp_path / "here").iterdir())


def test_as_a_program(tmp_path):
    command = [sys.executable, "-m", "tensorwell.models", "inputs", tmp_path / "absent.onnx"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "absent.onnx" in done.stderr and "Traceback" not in done.stderr


def test_importing_the_package_imports_no_framework():
    code = "import sys, tensorwell.models; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"onnx", "onnxruntime", "ai_edge_litert", "torch"} & set(done.stdout.split())


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        (["-o", "out", "--format", "onnx"], "out/test_data_set_2/input_0.pb"),
        (["-o", "out"], "out/2/ids"),
        (["-o", "x.json"], "x_2.json"),
    ],
    ids=str,
)
def test_sets_of_two_runs_are_never_mixed(command, tmp_path, flags, left):
    def contents():
        return {name: (here / name).read_bytes() for name in files_under(here)}

    here = tmp_path / "here"
    (here / "out/v2").mkdir(parents=True)
    for unrelated in ("out/v2/notes", "out/notes", "x_best.json", "x_9.npz", "y_9.json"):
        (here / unrelated).touch()
    for count in "233":
        assert command(*flags, "--count", count)[0] == 0
    before = contents()
    status, _, err = command(*flags, "--count", "2", "--seed", "9")
    assert status == 2 and left in err and contents() == before


@pytest.mark.parametrize("left", ["input_2.pb", "output_0.pb"])
def test_a_test_data_set_is_never_left_with_files_for_other_inputs(command, tmp_path, left):
    folder = tmp_path / "here/out/test_data_set_0"
    folder.mkdir(parents=True)
    (folder / left).touch()
    status, _, err = command("-o", "out", "--format", "onnx")
    assert status == 2 and left in err and files_under(folder) == [left]


@pytest.mark.parametrize("flags", [[], ["--signature", "main"]], ids=str)
def test_benchmark_model_gets_each_file_at_its_position(command, flags):
    b = TfliteBuilder()
    ids, offsets = b.input("main_z:0", "int32", [-1, 50]), b.input("main_a:0", "int32", [1])
    b.add("GATHER", [b.constant("t", table(7)), ids], "float32", [-1, 50], None, "GatherOptions")
    b.sign("main", "z", "a")
    b.model.signatureDefs[0].inputs.reverse()  # As TensorFlow sorts them, by name.
    model = b.to_bytes()
    status, _, err = command("-o", "a:b", "--dim", "*.0=3", *flags, model=model)
    program, *words = shlex.split(err.partition("To run it:")[2])
    given = dict(word.removeprefix("--").split("=") for word in words)
    assert (status, program, given["signature_to_run_for"]) == (0, "benchmark_model", "main")

    # benchmark_model pairs names with files, and then takes them in the subgraph's order.
    pairs = (re.split("(?<!:):(?!:)", item) for item in given["input_layer_value_files"].split(","))
    files = {name: path.replace("::", ":") for name, path in pairs}
    shapes = [[*map(int, text.split(","))] for text in given["input_layer_shape"].split(":")]
    arrays = {
        b.graph.tensors[place].name: np.fromfile(files[name], np.int32).reshape(shape)
        for place, name, shape in zip(
            [ids, offsets], given["input_layer"].split(","), shapes, strict=True
        )
    }
    output = run_tflite(model, arrays)
    assert output.shape == (3, 50) and set(output.flat) == set(range(7))
    rows = command(*flags, model=model)[1].splitlines()
    assert rows[1].split()[0] == ("z" if flags else "main_z:0")
