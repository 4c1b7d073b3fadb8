"""`tensorwell-model weights`: what it reads, what it writes, and what it refuses."""

import json
import subprocess
import sys

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")
safetensors_numpy = pytest.importorskip("safetensors.numpy")
pytest.importorskip("huggingface_hub")
models = pytest.importorskip("tensorwell.models")
command = pytest.importorskip("tensorwell.models._cli.main")

INDEX = "model.safetensors.index.json"
SHAPES = {
    "embed_tokens.weight": (50, 16),
    "layers.0.up.weight": (32, 16),
    "layers.1.up.weight": (32, 16),
    "lm_head.weight": (50, 16),
    "norm.weight": (16,),
}


def save(path, shapes, dtype="float32"):
    safetensors_numpy.save_file({name: np.zeros(s, dtype) for name, s in shapes.items()}, path)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "model").mkdir()
    save(folder / "model.safetensors", SHAPES)
    (folder / "config.json").write_text('{"model_type": "toy", "tie_word_embeddings": false}')
    return folder


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert command.main(["weights", *map(str, arguments)]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_every_spelling_of_a_source_gives_one_plan(model, tmp_path, monkeypatch):
    expected = models.weights(model).to_json()
    (sharded := tmp_path / "sharded").mkdir()
    homes = {name: f"part{i % 2}.safetensors" for i, name in enumerate(SHAPES)}
    for file in set(homes.values()):
        save(sharded / file, {name: SHAPES[name] for name in homes if homes[name] == file})
    (sharded / INDEX).write_text(json.dumps({"weight_map": homes}))
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in ("model/", "~/model", model / "model.safetensors", sharded, sharded / INDEX):
        assert models.weights(source).to_json() == expected


def test_a_checkpoint_needs_neither_torch_nor_transformers(model):
    code = (
        "import sys; sys.modules.update(torch=None, transformers=None, huggingface_hub=None)\n"
        "import tensorwell.models; tensorwell.models.write_weights('model', 'out')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert tw.verify_dataset("out").ok


def test_the_table_has_one_row_for_layers_that_are_alike(model, run):
    rows = [" ".join(line.split()) for line in run(model).splitlines()]
    assert "layers.*.up.weight float32[32,16] normal(0,0.25) matrix (2)" in rows
    assert rows[-1] == "5 tensors, 10,560 bytes"


def test_the_cpp_command_writes_the_same_checkpoint_from_the_plan(model, run, command_program):
    flags = ("--seed", 5, "--override", "*.up.*=uniform(low=1,high=2)")
    run(model, "-o", "direct", *flags)
    run(model, "-o", "plan.json", *flags)
    run(model, "-o", "one.safetensors", *flags)
    subprocess.run([command_program, "dataset", "write", "plan.json", "replayed"], check=True)
    direct, replayed, one = (
        {name: array.tolist() for name, array in safetensors_numpy.load_file(path).items()}
        for path in ("direct/model.safetensors", "replayed/model.safetensors", "one.safetensors")
    )
    assert direct == replayed == one
    assert np.min(direct["layers.1.up.weight"]) >= 1
    assert direct["norm.weight"] != models.weights(model)["norm.weight"][:].tolist()


def test_only_configuration_and_tokenizer_files_are_copied(model, run, tmp_path):
    wanted = {"tokenizer.json", "spiece.model", "vocab.txt", "1_Pooling/config.json"}
    others = {
        "modeling.py",
        "tokenizer_code.py",
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
    }
    (model / "1_Pooling").mkdir()
    for name in wanted | others | {"notes.txt", "trained.model"}:
        (model / name).write_text(name)
    for _ in range(2):
        run(model, "-o", "out/")
    made = {"config.json", "model.safetensors", "tensorwell-plan.json"}
    assert files_in(tmp_path / "out") == wanted | made
    assert all((tmp_path / "out" / name).read_text() == name for name in wanted)


def test_a_checkpoint_goes_to_a_bucket_and_is_finished_there(model, s3):
    for _ in range(2):
        models.write_weights(model, "s3://data/model", storage_options=s3.options)
        assert tw.verify_dataset("s3://data/model", storage_options=s3.options).ok
        assert s3.files.cat("data/model/config.json") == (model / "config.json").read_bytes()
        s3.files.pipe_file("data/model/config.json", b'{"model_')


@pytest.mark.parametrize("store", ["folder", "bucket"])
@pytest.mark.parametrize(
    "held",
    [
        {"config.json": b'{"model_type": "other"}'},
        {"config.json": b'{"model_type": "toy", "tie_word_embeddings": false}\n'},
        {"pytorch_model.bin": b"weights"},
        {"other.safetensors": b"weights"},
    ],
)
def test_every_store_that_holds_another_model_is_left_alone(model, tmp_path, s3, store, held):
    url, options = f"s3://data/{tmp_path.name}", s3.options
    if store == "folder":
        url, options = f"file://{tmp_path}/out", {}
        (tmp_path / "out").mkdir()
    there = pytest.importorskip("fsspec").get_mapper(url, **options)
    there.update(held)
    with pytest.raises(ValueError, match=f"{tmp_path.name}.*{next(iter(held))}"):
        models.write_weights(model, url, storage_options=options)
    there.fs.invalidate_cache()
    assert dict(there) == held


def test_names_from_a_model_stay_text(model, run, tmp_path):
    names = ["../../escape.weight", "/tmp/escape", 'a "b" | tril\n seed=3.shared.weight']
    save(model / "model.safetensors", dict.fromkeys([*names, "embed_tokens.weight"], (2, 2)))
    before = files_in(tmp_path)
    run(model, "-o", "deep/er/out")
    made = {"config.json", "model.safetensors", "tensorwell-plan.json"}
    assert files_in(tmp_path) - before == {f"deep/er/out/{name}" for name in made}
    stored = safetensors_numpy.load_file("deep/er/out/model.safetensors")
    assert set(stored) > set(names)
    assert np.array_equal(stored["embed_tokens.weight"], stored[names[2]])


@pytest.mark.parametrize("tied", [True, False, None])
def test_a_stored_head_is_tied_as_the_configuration_says(model, tied):
    setting = {} if tied is None else {"tie_word_embeddings": tied}
    (model / "config.json").write_text(json.dumps({"model_type": "toy", **setting}))
    plan = models.weights(model)
    assert (plan["lm_head.weight"] == plan["embed_tokens.weight"]) == (tied is not False)


def test_stored_buffers_are_valid(model):
    tensors = {
        "position_ids": np.zeros((1, 5), "int64"),
        "attn.bias": np.zeros((1, 1, 3, 3), "uint8"),
        "attn.inv_freq": np.zeros(2, "float32"),
        "attn.relative_position_bias_table": np.zeros((9, 2), "float32"),
        "attn.relative_position_index": np.zeros((40, 40), "int64"),
    }
    safetensors_numpy.save_file(tensors, model / "model.safetensors")
    (model / "config.json").write_text('{"rope_parameters": {"rope_theta": 16}}')
    made = models.weights(model).read()
    assert made["position_ids"].tolist() == [[0, 1, 2, 3, 4]]
    assert made["attn.bias"].tolist() == [[[[1, 0, 0], [1, 1, 0], [1, 1, 1]]]]
    assert made["attn.inv_freq"].tolist() == [1, 0.25]
    assert set(made["attn.relative_position_index"].flat) == set(range(9))


def test_an_override_may_be_a_whole_recipe(model):
    plan = models.weights(model, overrides={"norm.*": "float16[16] constant(2)"})
    assert plan["norm.weight"].dtype == "float16" and plan["norm.weight"][3] == 2


def test_an_override_may_be_steps_a_distribution_or_a_tensor(model):
    exact = tw.Tensor((50, 16), seed=9)
    ramp = tw.Distribution("constant", np.arange(16))
    overrides = {"*.up.*": "| sparse(2,4)", "norm.weight": ramp, "lm_head.weight": exact}
    plan = models.weights(model, overrides=overrides)
    dense, sparse = (p["layers.0.up.weight"][:] for p in (models.weights(model), plan))
    assert (sparse == dense).mean() == (sparse == 0).mean() == 0.5
    assert plan["norm.weight"][:].tolist() == list(range(16))
    assert plan["lm_head.weight"] == exact


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("nothing*=normal", "'nothing*' matches none"),
        ("norm.weight=normall", "the override of 'norm.weight'"),
        ("norm.weight=float32[3] normal", "the model's is [16]"),
    ],
)
def test_a_bad_override_is_refused(model, run, override, message):
    assert message in run(model, "--override", override, status=2)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda data: b"", "is empty"),
        ("model.safetensors", lambda data: data[:40], "is truncated"),
        ("model.safetensors", lambda data: data[:-1], "is truncated"),
        ("model.safetensors", lambda data: b"PK\3\4" + bytes(99), "is not a safetensors file"),
        ("model.safetensors", lambda data: b"version https://git-lfs", "is a Git LFS pointer"),
        ("model.safetensors", lambda data: safetensors_numpy.save({}), "holds no tensors"),
        ("config.json", lambda data: data[:-1], "is not JSON"),
        ("config.json", lambda data: b"[]", "is not a JSON object"),
    ],
)
def test_a_bad_file_is_named(model, run, tmp_path, file, damage, message):
    (model / file).write_bytes(damage((model / file).read_bytes()))
    assert f"{model / file} {message}" in run(model, "-o", "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("weight_map", "message"),
    [
        ({"norm.weight": "../model/model.safetensors"}, "not beside it: '../model/"),
        ({"norm.weight": "gone.safetensors"}, "not beside it: 'gone.safetensors'"),
        ({"other": "a.safetensors"}, "a.safetensors lacks 'other'"),
        (None, "is not an index"),
    ],
)
def test_a_bad_index_is_named(model, run, tmp_path, weight_map, message):
    (sharded := tmp_path / "sharded").mkdir()
    save(sharded / "a.safetensors", SHAPES)
    (sharded / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    assert message in run(sharded, status=2)


def test_a_source_that_is_not_there_or_has_no_safetensors_is_named(model, run):
    assert "./modle: no such file or folder" in run("./modle", status=1)
    assert "tensorwell/no-such-model is not a file or folder" in run(
        "tensorwell/no-such-model", status=1
    )
    assert "give a name on the hub" in run("memory://model", status=2)
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    assert "does not know its model_type, 'toy'" in run(model, status=2)
    (model / "config.json").unlink()
    assert "no safetensors weights, only 'pytorch_model.bin'" in run(model, status=2)


@pytest.mark.parametrize("name", ["model.onnx", "Model.TFLITE"])
def test_a_graph_is_sent_to_the_other_command(run, tmp_path, name):
    (tmp_path / name).write_text("a graph")
    assert "`tensorwell-model inputs`" in run(tmp_path / name, status=2)
    assert "`tensorwell-model inputs`" in run(tmp_path, status=2)


@pytest.mark.parametrize("output", ["model", "model/model.safetensors", "model/config.json", "old"])
def test_a_real_model_is_never_written_over(model, tmp_path, output):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/pytorch_model.bin").write_text("weights")
    before = {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)}
    assert command.main(["weights", "model", "-o", output]) != 0
    assert {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)} == before


@pytest.mark.parametrize("source", ["model", f"model/{INDEX}"])
@pytest.mark.parametrize("output", ["part.safetensors", "config.json", INDEX, "model.safetensors"])
def test_no_file_replaces_or_hides_a_part_of_the_source(model, run, source, output):
    (model / "model.safetensors").rename(model / "part.safetensors")
    (model / INDEX).write_text(
        json.dumps({"weight_map": dict.fromkeys(SHAPES, "part.safetensors")})
    )
    assert "own files" in run(source, "-o", model / output, status=2)


def test_a_plan_beside_a_file_can_be_written_again(model, run):
    for seed in (1, 2):
        run(model / "model.safetensors", "--seed", seed, "-o", model / "plan.json")
    assert tw.Plan.load(model / "plan.json").seed == 2


def test_an_edited_configuration_is_kept(model, tmp_path, run):
    run(model, "-o", "out")
    (config := tmp_path / "out/config.json").write_text('{"edited": true}')
    assert "config.json" in run(model, "-o", "out", status=2)
    assert json.loads(config.read_text()) == {"edited": True}
