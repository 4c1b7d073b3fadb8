"""Bad usage and bad specs exit with 2, name the field and the value, and touch nothing."""

import pytest


@pytest.mark.parametrize(
    ("flags", "mentions"),
    [
        ("--shape 2 --dtype float33", "dtype float33"),
        ("--shape 4294967296,4294967296,2", "shape 4294967296"),
        ("--shape 2,-3", "shape -3"),
        ("--shape " + ",".join(["1"] * 33), "shape 33"),
        ("--dtype u8", "--shape"),
        ("--shape 2 --dist cauchy", "cauchy normal"),
        ("--shape 2 --dist uniform(nan,1)", "low nan"),
        ("--shape 2 --dist uniform(3,2)", "3 2"),
        ("--shape 2 --dist normal(sigma=1)", "sigma stddev"),
        ("--shape 2 --dtype uint8 --dist uniform(0,300)", "300 uint8"),
        ("--shape 2 --dtype bool --dist normal", "normal bool"),
        ("--shape 2 --dtype bf16 --dist uniform(1.001,1.002)", "bfloat16 1.001"),
        ("--shape 2 --dist normal(@absent.npy,1)", "absent.npy"),
        ("--shape 2 --seed -1", "seed -1"),
        ("--shape 2 --seed 18446744073709551616", "seed 18446744073709551616"),
        ("--shape 2 --seed 1 --seed 2", "--seed once"),
        ("--shape 2 --stream 1 --name a", "stream name"),
        ("--shape 2 --engine lcg", "engine lcg"),
        ("--shape 2 --profile matlab", "profile matlab"),
        ("--shape 2,3 --slice 2", "2 axis"),
        ("--shape 2,3 --slice 0,0,0", "slice"),
        ("--shape 2,3 --slice ::0", "step"),
        ("--recipe float32", "recipe"),
        ("--shape 2 --threads -1", "--threads -1"),
        ("--shape 2 --threads 99999", "--threads 99999"),
        ("--shape 2 --chunk-bytes big", "--chunk-bytes big"),
        ("--shape 2 --sede 1", "--sede --help"),
        ("--shape 2 3", '"3"'),
        ("--shape", "--shape"),
        ("--shape 2 --server 127.0.0.1:99999", "server 99999"),
        ("--shape 2 --server 127.0.0.1:1 --retry-timeout soon", "--retry-timeout soon"),
        ("--shape 2 --tls", "--tls --server"),
    ],
)
def test_is_refused_and_harms_no_file(cli, flags, mentions):
    (cli.folder / "a.bin").write_text("precious")
    message = cli.error("gen", "-o", "a.bin", *flags.split())
    assert all(word in message for word in mentions.split()), message
    assert cli.files() == ["a.bin"]
    assert (cli.folder / "a.bin").read_text() == "precious"


def test_a_bad_spec_is_refused_the_same_way_everywhere(cli, source):
    for command in ("gen", "digest"):
        assert "stddev" in cli.error(command, "--recipe", "float32[2] normal(0,-1)", *source)
        assert "version" in cli.error(command, "--recipe", "float32[2] version=99", *source)


@pytest.mark.parametrize(
    ("dtype", "path", "remedy"),
    [("bf16", "a.npy", "safetensors"), ("S4", "a.safetensors", "npy"), ("f32", "a.csv", "npy")],
)
def test_a_format_that_cannot_serve_names_one_that_can(cli, dtype, path, remedy):
    assert remedy in cli.error("gen", "--shape", "2", "--dtype", dtype, "-o", path)
    assert cli.files() == []


def test_a_missing_or_unknown_command_lists_the_commands(cli):
    assert "digest" in cli.error()
    assert "digest" in cli.error("generate", "--shape", "2")
    assert "FILE" in cli.error("verify")


def test_a_users_text_cannot_move_the_cursor(cli):
    for flags in (["--dtype", "\x1b[2J"], ["--\x1b[2J"], ["--server", "\x1b[2J"]):
        assert "\x1b" not in cli.error("gen", "--shape", "2", *flags)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("gen float32[2,3]", "put --recipe before a recipe"),
        ("gen --shape 2 a.npy", "-o before a file"),
        ("digest a.npy", "check a file with `verify`"),
        ("verify a.npy b.npy", "one file at a time"),
        ("verify .", "dataset verify"),
        ("shuffle a.npy b.npy -o c.npy", "one file at a time"),
        ("health localhost:1", "put --server before an address"),
        ("info localhost:1", "put --server before an address"),
        ("dataset verify plan.json data", "only the dataset's folder"),
        ("dataset write . plan.json", 'PLAN "." is a folder'),
        ("gen --shape 2 --seed", "--seed needs a value"),
        ("gen --shape 2 --seed --dist normal", '--seed takes the flag "--dist" as its value'),
        ("gen --shape 2 --threads -1", "1 to 4096"),
    ],
)
def test_a_misplaced_word_gets_the_advice_that_fits(cli, line, advice):
    assert advice in cli.error(*line.split())
    assert cli.files() == []


def test_a_flag_taken_as_a_value_gets_a_warning(cli):
    slip = cli("gen", "--shape", "2", "--name", "--seed=1")
    assert '--name takes the flag "--seed=1" as its value' in slip.stderr
    meant = cli("gen", "--shape", "2", "--name=--seed=1", "--slice", "-2:")
    assert not meant.stderr
    assert meant.stdout == slip.stdout


@pytest.mark.parametrize("line", ["verify - --shape 2", "shuffle - -o a.npy"])
def test_a_tensor_cannot_come_from_standard_input(cli, line):
    assert "standard input" in cli.error(*line.split(), status=1, input="")


def test_shuffle_warns_of_a_name_that_promises_another_format(cli):
    cli("gen", "--shape", "5", "-o", "a.npy")
    assert not cli("shuffle", "a.npy", "-o", "b.npy").stderr
    assert "the .npy format" in cli("shuffle", "a.npy", "-o", "b.csv").stderr
    assert (cli.folder / "b.csv").read_bytes() == (cli.folder / "b.npy").read_bytes()
