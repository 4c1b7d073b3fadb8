"""What a failure says, how it is replayed, and how bad arguments are refused."""

import logging
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tensorwell as tw
from tensorwell.testing import CheckFailure, check, compare

X = {"x": "float32[M,N]"}
DIMS = {"M": range(1, 65), "N": range(1, 4097)}


def double(x):
    return 2 * x


def loses_its_tail(x):
    y = 2 * x
    if x.shape[1] > 32 and x.shape[1] % 32:
        y[:, -1] = 0
    return y


def test_a_failure_is_shrunk_and_explained(failure_of):
    failure = failure_of(loses_its_tail, double, X, dims=DIMS)
    assert isinstance(failure, AssertionError)
    assert (failure.dims, failure.layouts) == ({"M": 1, "N": 33}, {"x": "contiguous"})
    assert " normal(0,1) seed=" in failure.plan["x"].recipe
    wanted = 2 * float(failure.plan["x"][0, 32])
    for words in (
        "loses_its_tail fails with M=1, N=33.\nIt fails for N=33 and passes for N=32.\n",
        "1 of 33 elements of result is wrong, in the last column.",
        f"The worst is result[0,32], which is 0 and should be {wanted:.9g}",
        "With M=5, N=33: 5 of 165 elements of result are wrong, in the last column.",
    ):
        assert words in str(failure)


@pytest.mark.parametrize(
    ("sizes", "is_wrong", "failing", "passing"),
    [
        (range(1, 4097), lambda n: n > 1337, 1338, 1337),
        (range(16, 999, 16), lambda n: n > 300, 304, 288),
        ([8, 100, 50], lambda n: n > 50, 100, 50),
        (range(1, 99), lambda n: n == 1, 1, 2),
    ],
)
def test_shrinking_finds_the_boundary(sizes, is_wrong, failing, passing, failure_of):
    failure = failure_of(
        lambda x: x + is_wrong(len(x)), np.copy, {"x": "int32[N]"}, dims={"N": sizes}
    )
    assert f"fails for N={failing} and passes for N={passing}." in str(failure)


def test_a_rare_failure_is_not_blamed_on_a_size(failure_of):
    def kernel(x):
        return np.where(x == 777, 0, x)

    failure = failure_of(
        kernel, np.copy, {"x": "int32[N] uniform(0,5000)"}, dims={"N": range(1, 9999)}
    )
    assert "depends on the values" in str(failure) and "first found with N=" in str(failure)
    assert "passes for" not in str(failure)


def test_the_replay_line_runs(failure_of):
    def kernel(x, y):
        y[...] = loses_its_tail(x)

    inputs = {"_it's": tw.Tensor(1, seed=0), "x": "float32[M,N] | add($_it's)"}
    failure = failure_of(
        kernel, double, inputs, dims=DIMS, outputs={"y": "float32[M,N]"}, rtol=1e-3
    )
    line = str(failure).splitlines()[-1].strip()
    with pytest.raises(CheckFailure) as again:
        eval(line, {"check": check, "kernel": kernel, "double": double})
    assert str(again.value).splitlines()[-1].strip() == line


def test_the_plan_of_a_failure_works_elsewhere(failure_of, command_program, tmp_path):
    failure = failure_of(loses_its_tail, double, X, dims=DIMS)
    failure.plan.save(tmp_path / "plan.json")
    command = [command_program, "gen", "--plan", "plan.json", "-o", "x.safetensors"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "x.safetensors").read_bytes().endswith(failure.plan["x"][...].tobytes())
    assert failure_of(loses_its_tail, double, tmp_path / "plan.json").plan == failure.plan

    copy = pickle.loads(pickle.dumps(failure))
    assert (str(copy), copy.plan, copy.dims) == (str(failure), failure.plan, failure.dims)


def test_tw_seed_changes_the_cases_but_not_a_replay(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from tensorwell.testing import check\n"
        "def test_it():\n"
        "    for recipe in 'int64[] bits', 'int64[] bits seed=7':\n"
        "        check(lambda x: print('x', x) or x, lambda x: x, {'x': recipe}, cases=1)\n"
    )

    def values(*options):
        command = [sys.executable, "-m", "pytest", "-qs", "-p", "pytest_tensorwell", *options]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return [line for line in output.splitlines() if line.startswith("x ")]

    (free, kept), (other_free, other_kept) = values(), values("--tw-seed", "5")
    assert free != other_free and kept == other_kept


def test_it_needs_no_pytorch_and_no_pytest():
    code = (
        "import sys; from tensorwell.testing import check; check(abs, abs, {'x': 'f32[2]'});"
        "assert not {'torch', 'pytest'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_each_case_is_logged_before_the_kernel_runs(caplog):
    def kernel(x):
        [*_, record] = caplog.records
        assert np.array_equal(tw.Plan.load(record.getMessage().partition("plan ")[2])["x"], x)
        return 2 * x

    with caplog.at_level(logging.DEBUG, "tensorwell.testing"):
        check(kernel, double, X, dims=DIMS, cases=3)


@pytest.mark.parametrize(
    ("shape", "index", "words"),
    [
        ((6, 9), np.s_[:, -1], "in the last column."),
        ((6, 9), np.s_[1:], "in every row after the first."),
        ((6, 9), np.s_[0, 4:], "in the first row and in columns 4 to 8 (the last)."),
        ((6, 99), np.s_[:, 7::8], "in columns 7 to 95 in steps of 8."),
        ((6, 9), np.s_[[1, 2, 4]], "in rows 1, 2 and 4."),
        ((3, 2, 2), np.s_[1], "in position 1 of axis 0."),
        ((9,), np.s_[2:5], "in positions 2 to 4."),
        ((5, 5), np.triu_indices(5, 1), "above the diagonal."),
        ((5, 5), np.diag_indices(5), "on the diagonal."),
        ((), (), "1 of 1 element of got is wrong.\nThe worst is got, which is 2 and should be 1"),
    ],
)
def test_where_the_wrong_elements_lie(shape, index, words):
    got = np.ones(shape)
    got[index] = 2
    with pytest.raises(CheckFailure) as failure:
        compare(got, np.ones(shape))
    assert words in str(failure.value)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x: None, "returns None, and not an array"),
        (lambda x: (2 * x, x), "returns 2 results, but the reference returns 1"),
        (lambda x: x.astype("S9"), "The dtype of result is |S9, but should be float64"),
        (lambda x: 2 * x[0], "The shape of result is [3], but should be [1, 3]"),
    ],
)
def test_a_result_of_the_wrong_form(kernel, words, failure_of):
    assert words in str(failure_of(kernel, double, {"x": "float32[1,3]"}))


def test_an_error_in_the_reference_is_not_the_kernels_failure():
    with pytest.raises(IndexError) as error:
        check(double, lambda x: 2 * x[:, 3], X, dims=DIMS)
    assert "came from the reference" in error.value.__notes__[0]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"kernel": None}, "kernel is of type NoneType"),
        ({"inputs": ["float32[2]"]}, "inputs is of type list"),
        ({"inputs": {"_x": "float32[2]"}}, "no tensor to pass"),
        ({"inputs": {"x": np.ones(2)}}, "tensor 'x' is of type ndarray"),
        ({"inputs": {"x": "float32[M,K]"}}, 'dim "K" is unknown'),
        ({"inputs": {"x": "float32[N] norml"}}, "norml"),
        ({"inputs": {"x": "float32[2] normal(0,{float32[2] constant(-1)})"}}, "stddev"),
        (
            {"inputs": tw.Plan(X, dims={"M": 1, "N": 1}), "dims": {"n": [1, 2]}},
            "dim 'n' is unknown",
        ),
        ({"dims": [1, 2]}, "dims is [1, 2]"),
        ({"dims": {"M": 1, "N": range(5, 5)}}, "which is empty"),
        ({"dims": {"M": 1, "N": [1, 2.5]}}, "dim 'N' has 2.5"),
        ({"dims": {"M": 1, "N": range(10**30)}}, "below 2**62"),
        ({"dims": {"M": 1, "N": [3, "4*m"]}}, 'dim "m" is unknown'),
        ({"outputs": {}}, "outputs is {}"),
        ({"outputs": ["y"]}, "give its DTYPE[SHAPE]"),
        ({"outputs": {"y": "float32[M,N] constant(0)"}}, "make it an input as well"),
        ({"outputs": {"x": "float16[M,N]"}}, "the input that it updates is float32[1, 1]"),
        ({"outputs": {"y": "float32[M]"}}, "the reference's result for it has shape [1, 1]"),
        ({"outputs": {"x": "f32[M,N]", "y": "f32[M]"}}, "returned 1 result, but outputs has 2"),
        ({"reference": lambda x: None}, "the reference returned None"),
        ({"layouts": ["paded"]}, "give one or more of contiguous, offset"),
        ({"layouts": []}, "layouts has []"),
        ({"layouts": {"z": "padded"}}, "the kernel's arguments are x"),
        ({"cases": 0}, "cases is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"rtol": float("nan")}, "rtol is nan"),
        ({"atol": "1e-3"}, "atol is '1e-3'"),
    ],
)
def test_a_bad_argument_is_named(keywords, words):
    arguments = {"kernel": double, "reference": double, "inputs": X, "dims": DIMS} | keywords
    with pytest.raises(ValueError) as error:
        check(**arguments)
    assert words in str(error.value)


def test_a_case_that_cannot_fit_in_memory_is_refused_before_any_runs():
    with pytest.raises(MemoryError, match=f"N={10**15 - 1} is too large to check"):
        check(pytest.fail, pytest.fail, {"x": "float32[N]"}, dims={"N": range(1, 10**15)})


def test_a_plans_warning_is_given_once():
    with pytest.warns(UserWarning, match="same random") as warnings:
        check(np.add, np.add, {"x": "float32[3] stream=1", "y": "int8[3] stream=1"})
    assert [warning.filename for warning in warnings] == [__file__]
