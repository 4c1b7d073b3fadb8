"""`gen` and `digest`: flags, files and the preview."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import safetensors
from support.programs import PROJECT_ROOT


def golden_lines(path):
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    return [line.split(maxsplit=1) for line in lines]


def array(cli, recipe, dtype, shape):
    return np.frombuffer(cli.raw("--recipe", recipe), dtype).reshape(shape)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((PROJECT_ROOT / "tests" / "data").glob("golden*.txt")), ids=lambda p: p.name
)
def test_the_command_and_the_service_agree_with_every_golden_digest(cli, server, stub, path):
    lines = golden_lines(path)
    assert lines

    def check(digest, recipe):
        assert cli.digest("--recipe", recipe) == digest, recipe
        fetched = cli.raw("--recipe", recipe, "--server", server.address)
        assert hashlib.sha256(fetched).hexdigest() == digest, recipe
        assert stub.digest(recipe=recipe).sha256 == digest, recipe

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, *zip(*lines, strict=True)))


def test_the_first_words_are_philoxs_published_answer(cli, source):
    words = np.frombuffer(cli.raw("--recipe", "uint32[4] bits", *source), "<u4")
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_digest_is_the_sha256_of_the_raw_bytes(cli, source):
    flags = ["--recipe", "int64[8,512] uniform(0,32000) seed=7 name=ids", "--slice", "1:,::-3"]
    assert cli.digest(*flags, *source) == hashlib.sha256(cli.raw(*flags)).hexdigest()


@pytest.mark.parametrize(
    ("flags", "recipe"),
    [
        (["--shape", "2x3", "--dtype", "BF16"], "bfloat16[2,3]"),
        (["--shape", "[2, 3]", "--dist", "Normal(stddev=2)"], "float32[2,3] normal(0,2)"),
        (["--shape=(2,3)", "--seed", "010"], "float32[2,3] seed=10"),
        (["--shape", "[]", "--seed", "0xff"], "float32[] seed=255"),
        (["--shape", "2", "--seed", 2**64 - 1], f"float32[2] seed={2**64 - 1}"),
        (["--shape", "2", "--offset", "9", "--stream", "4"], "float32[2] stream=4 offset=9"),
        (["--shape", "2", "--name", '-a "b" [c]'], r'float32[2] name="-a \"b\" [c]"'),
        (["--name", "[a,b]", "--shape", "2"], 'float32[2] name="[a,b]"'),
        (["--name=", "--shape", "2"], 'float32[2] name=""'),
        (["--shape", "2", "--dist", "normal([1,2],1)"], "float32[2] normal([1,2],1)"),
        (["--shape", "2", "--engine", "threefry2x32"], "float32[2] engine=threefry2x32"),
        (["--shape", "2", "--profile", "torch"], "float32[2] profile=torch"),
        (["--seed", "2", "--recipe", "int8[3] seed=1 name=a"], "int8[3] seed=2 name=a"),
        (["--recipe", "int8[3] name=a", "--stream", "5", "--shape", "4"], "int8[4] stream=5"),
    ],
)
def test_flags_mean_what_the_recipe_does(cli, flags, recipe):
    assert cli("gen", *flags).stdout == cli("gen", "--recipe", recipe).stdout


@pytest.mark.parametrize("index", ["-1", "-2:,5:8", "::-1", "...,-3", "3,4", "2:2", "None,1:99:4"])
def test_a_slice_is_numpys(cli, source, index):
    whole = array(cli, "int32[6,9] seed=3", np.int32, (6, 9))
    cli("gen", "--recipe", "int32[6,9] seed=3", "--slice", index, "-o", "a.npy", *source)
    np.testing.assert_array_equal(
        np.load(cli.folder / "a.npy"), eval(f"whole[{index}]"), strict=True
    )
    assert whole.any()


def test_threads_and_chunks_never_change_the_bytes(cli, source):
    flags = ["--recipe", "complex128[20001] normal"]
    expected = cli.raw(*flags)
    for threads, chunk_bytes in [(1, "1000"), (3, "64KiB"), (0, "1GiB")]:
        assert (
            cli.raw(*flags, "--threads", threads, "--chunk-bytes", chunk_bytes, *source) == expected
        )


@pytest.mark.parametrize(("dtype", "tag"), [("bfloat16", "BF16"), ("float8_e5m2", "F8_E5M2")])
def test_the_safetensors_library_loads_the_data_recipe_and_window(cli, source, dtype, tag):
    recipe = f"{dtype}[30,50] normal(0,0.02) seed=42 name=w"
    cli("gen", "--recipe", recipe, "--slice", "10:20,::7", "-o", "w.safetensors", *source)
    path = cli.folder / "w.safetensors"
    [(name, tensor)] = safetensors.deserialize(path.read_bytes())
    expected = array(cli, recipe, getattr(ml_dtypes, dtype), (30, 50))[10:20, ::7]
    assert (name, tensor["dtype"], tensor["shape"]) == ("w", tag, [10, 8])
    assert bytes(tensor["data"]) == expected.tobytes()
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    again = cli.raw("--recipe", metadata["recipe"], "--slice", metadata["window"])
    assert again == expected.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (1, 0), (1,)])
def test_scalar_and_empty_tensors(cli, source, shape):
    cli("gen", "--shape", list(shape), "-o", "a.npy", *source)
    assert np.load(cli.folder / "a.npy").shape == shape


def test_a_parameter_comes_from_a_npy_file(cli, source):
    means = np.arange(1000, dtype=np.float32) * 100
    np.save(cli.folder / "mean.npy", means)
    values = cli.raw("--shape", "1000", "--dist", "normal(@mean.npy,1)", *source)
    assert 0.9 < np.std(np.frombuffer(values, np.float32) - means) < 1.1


@pytest.mark.parametrize(
    ("shape", "index"),
    [
        ((), "..."),
        ((0, 3), "..."),
        ((1000,), "..."),
        ((1001,), "..."),
        ((2, 3, 30), "..."),
        ((500, 6), "..."),
        ((20, 5, 40), "..."),
        ((90, 3, 70), "::-2,1,None,3:"),
    ],
)
def test_the_preview_is_what_numpy_prints(cli, source, shape, index):
    recipe = f"int16[{','.join(map(str, shape))}] uniform(-500,500)"
    shown = eval(f"whole[{index}]", {"whole": array(cli, recipe, np.int16, shape)})
    lines = cli("gen", "--recipe", recipe, "--slice", index, *source).stdout.splitlines()
    assert lines[1 if index == "..." else 2 :] == str(shown).splitlines()


def test_the_previews_recipe_and_floats_read_back(cli):
    recipe, values = cli("gen", "--shape", "4,3", "--dist", "normal").stdout.split("\n", 1)
    assert "normal(" in recipe and "version=1" in recipe
    printed = np.array(re.sub(r"[][]", " ", values).split(), np.float32)
    assert printed.tobytes() == cli.raw("--recipe", recipe)


@pytest.mark.parametrize("shape", [[10**9] * 2, [100] * 9, [2] * 32, [3] * 32])
def test_the_preview_of_a_vast_tensor_is_short(cli, source, shape):
    text = cli("gen", "--dtype", "u8", "--shape", shape, *source).stdout
    assert "..." in text
    assert len(text) < 100_000


def test_a_remote_preview_fetches_only_what_it_shows(cli, start_server):
    server = start_server()
    cli("gen", "--shape", "1000000,1000000", "--server", server.address)
    server.stop()
    assert sum(call["bytes"] for call in server.logs("call")) == 6 * 6 * 4


def test_help_and_version(cli):
    assert re.fullmatch(r"tensorwell \d+\.\d+\.\d+\n", cli("--version").stdout)
    assert all(name in cli("--help").stdout for name in ("gen", "digest", "verify", "health"))
    text = cli("gen", "--help").stdout
    assert all(word in text for word in ("--slice", "bfloat16", "truncated_normal(", "tensorflow("))
    assert cli("help", "gen").stdout == text


def test_info_describes_this_build_or_the_server(cli, source):
    info = dict(line.split(": ") for line in cli("info", *source).stdout.splitlines())
    assert info["version"] == cli("--version").stdout.split()[1]
    assert info.get("max_streams") == ("1024" if source else None)
