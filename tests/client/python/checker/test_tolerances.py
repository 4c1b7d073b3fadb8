"""What a check accepts and rejects, with no tolerance given and with one."""

import numpy as np
import pytest

from tensorwell.testing import CheckFailure, check, compare

DTYPES = ["float64", "float32", "bfloat16", "float16"]
LONG_ROWS = {"M": range(1, 4), "N": range(1, 9000)}
SHORT_ROWS = {"M": range(1, 4), "N": range(1, 200)}


def with_accumulator(function):
    """A kernel that computes in at least float32, and rounds its result."""

    def kernel(*arrays):
        dtype = arrays[0].dtype
        wide = dtype if dtype.itemsize > 2 else "float32"
        return function(*(array.astype(wide) for array in arrays)).astype(dtype)

    return kernel


def in_order(x):
    return np.cumsum(x, -1)[..., -1]


def row_sums(x):
    return x.sum(-1)


def softmax(x, total=row_sums):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / total(powers)[:, None]


def standardized(x, total=row_sums):
    count, epsilon = np.array([x.shape[1], 1e-5], x.dtype)
    centred = x - total(x)[:, None] / count
    return centred / np.sqrt(total(centred * centred)[:, None] / count + epsilon)


def scaled_then_shifted(x, b):
    """As PyTorch's layer norm does it, with a fused multiply-add."""
    mean = x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt(x.var(-1, keepdims=True) + x.dtype.type(1e-5))
    return (x.astype(float) * scale - mean * scale).astype(x.dtype) + b


def softmax_gradient(x, dy):
    y = softmax(x)
    return y * (dy - (y * dy).sum(-1, keepdims=True))


def exact_softmax_gradient(x, dy):
    y = softmax(x)
    return y * (y[:, None] * (dy[:, :, None] - dy[:, None])).sum(-1)


RIGHT = {
    "sum in order": (in_order, row_sums, "x", LONG_ROWS),
    "sum of sorted terms": (lambda x: in_order(np.sort(x)), row_sums, "x", LONG_ROWS),
    "dot": (lambda x, y: in_order(np.sort(x * y)), lambda x, y: row_sums(x * y), "xy", LONG_ROWS),
    "softmax": (lambda x: softmax(x, in_order), softmax, "x", LONG_ROWS),
    "norm": (lambda x: standardized(x, in_order), standardized, "x", LONG_ROWS),
    "one column": (
        scaled_then_shifted,
        lambda x, b: standardized(x) + b,
        "xb",
        {"M": 9, "N": [1, 9]},
    ),
    "saturation": (softmax_gradient, exact_softmax_gradient, "xy", {"M": 2, "N": range(2, 40)}),
    "division": (lambda x, y: x * (1 / y), np.divide, "xy", SHORT_ROWS),
    "logarithm": (lambda x: np.log2(x) * 0.6931471805599453, np.log, "x", SHORT_ROWS),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(name, dtype):
    function, reference, names, dims = RIGHT[name]
    inputs = dict.fromkeys(names, f"{dtype}[M,N]")
    assert check(with_accumulator(function), reference, inputs, dims=dims, cases=60).cases > 30


def test_running_sums_that_cancel_pass():
    inputs = {
        "_a": "float32[N] uniform(0,1000)",
        "x": "float32[2*N+1] concat($_a, {float32[N] $_a | mul(-1)}, {float32[1] normal})",
    }
    check(np.cumsum, lambda x: np.cumsum(x, dtype=float), inputs, dims={"N": range(1, 9000)})


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_reference_passes_as_its_own_kernel(dtype):
    """NumPy adds along a transposed axis in the dtype itself."""
    check(row_sums, row_sums, {"x": f"{dtype}[M,N]"}, dims=LONG_ROWS, seed=1)


@pytest.mark.parametrize(
    ("dtype", "error"),
    [("float64", 1e-11), ("float32", 1e-5), ("bfloat16", 0.04), ("float16", 0.005)],
)
@pytest.mark.parametrize("function", [softmax, row_sums, standardized, np.exp])
def test_a_small_relative_error_fails(function, dtype, error, failure_of):
    kernel = with_accumulator(lambda x: function(x) * (1 + error))
    failure_of(kernel, function, {"x": f"{dtype}[M,N]"}, dims=SHORT_ROWS)


def one_pass_variance(x):
    return (x * x).mean(-1) - x.mean(-1) ** 2


WRONG = {
    "large": (lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), softmax),
    "somewhat large": (lambda x: np.exp(np.minimum(x, 10)), np.exp),
    "tiny": (lambda x: np.exp(x) - 1, np.expm1),
    "far from zero": (one_pass_variance, lambda x: x.var(-1)),
    "all negative": (lambda x: x.max(-1, initial=0), lambda x: x.max(-1)),
    "full of ties": (lambda x: np.floor(x + 0.5), np.round),
}


@pytest.mark.parametrize("regime", WRONG)
def test_a_bug_that_needs_a_regime_is_found_and_the_regime_is_named(regime, failure_of):
    failure = failure_of(*WRONG[regime], {"x": "float32[4,50]"})
    assert f"when x is {regime}" in str(failure)


def test_tiny_outputs_are_judged_by_their_own_size(failure_of):
    inputs = {"x": "float32[8] uniform(-40,-30)"}
    check(lambda x: np.exp(x / 2) ** 2, np.exp, inputs)
    failure_of(lambda x: np.exp(x) * 1.001, np.exp, inputs)


def test_huge_elements_excuse_no_others(failure_of):
    def kernel(x):
        return np.where(np.abs(x) > 1, 0, 1 / x).astype(x.dtype)

    failure_of(kernel, np.reciprocal, {"x": "bfloat16[10000] normal"})


def test_a_reference_whose_sum_stalls_excuses_no_other_error(failure_of):
    def reference(x):
        return x / np.sqrt(row_sums(x * x))

    def kernel(x):
        return with_accumulator(reference)(x) * (np.arange(4096) < 4000)

    inputs = {"x": "bfloat16[4096] normal"}
    check(reference, reference, inputs, cases=5)
    failure_of(kernel, reference, inputs)
    check(with_accumulator(row_sums), row_sums, {"x": "bfloat16[4096] uniform(0,1)"}, cases=5)


@pytest.mark.parametrize(("dtype", "top"), [("float8_e4m3fn", 448), ("float4_e2m1fn", 6)])
def test_a_quantiser_may_differ_at_ties_and_no_more(dtype, top, failure_of):
    def reference(x):
        x = x.astype("float64")
        return (x / (np.abs(x).max() / top)).astype(dtype)

    def kernel(x, error=1):
        x = x.astype("float32")
        return (x * (top / np.abs(x).max() / error)).astype(dtype)

    check(kernel, reference, {"x": "bfloat16[N]"}, dims={"N": range(1, 5000)})
    failure_of(lambda x: kernel(x, 1.3 if top == 6 else 1.05), reference, {"x": "bf16[999] normal"})


def test_an_exponent_is_exact(failure_of):
    failure_of(lambda x: (x / 2).astype(x.dtype), np.copy, {"x": "float8_e8m0fnu[9]"})


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "masked",
    [
        lambda x, keep: np.where(keep, x, x.dtype.type(-6e4)),
        lambda x, keep: x - np.where(keep, 0, 6e4).astype(x.dtype),
        lambda x, keep: np.where(keep, x, np.finfo(x.dtype).min),
        lambda x, keep: x * np.where(keep, 1e-3, 1e3).astype(x.dtype),
    ],
)
def test_elements_of_another_scale_excuse_nothing(masked, dtype, failure_of):
    inputs = {"x": f"{dtype}[N,N] normal", "keep": "bool[N,N] constant(1) | tril"}
    dims = {"N": range(8, 65)}
    assert check(masked, masked, inputs, dims=dims, cases=10).cases == 10
    failure_of(lambda x, keep: masked(x + x * keep / 8, keep), masked, inputs, dims=dims)


def test_an_unrelated_input_excuses_nothing(failure_of):
    inputs = {"q": "float32[1,64] normal(0,0.001)", "k": "float32[1,64] normal(0,100)"}
    failure_of(lambda q, k: (0 * q, k), lambda q, k: (q, k), inputs)


def test_the_floor_is_that_of_the_outputs_dtype_unless_the_kernel_chose_it(failure_of):
    def narrowed(x):
        return (2 * x).astype("float16")

    inputs = {"x": "float32[50]"}
    check(lambda x, y: np.copyto(y, 2 * x), lambda x: 2 * x, inputs, outputs={"y": "float16[50]"})
    check(narrowed, narrowed, inputs)
    assert "coarser than every input" in str(failure_of(narrowed, lambda x: 2 * x, inputs))


def test_the_reference_gets_float64_and_the_inputs_own_dtypes():
    dtypes = set()

    def reference(*arrays):
        dtypes.add(" ".join(str(array.dtype) for array in arrays))
        return arrays[0]

    check(
        lambda *arrays: arrays[0], reference, {"a": "f16[2]", "b": "int8[2]", "c": "complex64[2]"}
    )
    assert dtypes == {"float64 int8 complex128", "float16 int8 complex64"}


def test_a_reference_may_lack_a_narrow_dtype():
    inputs = {"x": "float16[4,4] normal"}
    check(with_accumulator(np.linalg.det), np.linalg.det, inputs)


def test_integers_are_exact(failure_of):
    failure = failure_of(lambda x: x | 1, lambda x: x, {"x": "int64[1] uniform(2e18,4e18)"})
    wanted = failure.plan["x"][0]
    assert f"is {wanted + 1} and should be {wanted}." in str(failure)
    failure_of(lambda x: 8 - x[::-1].argmax(), np.argmax, {"x": "float32[9]"})


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: np.nan_to_num(x, posinf=np.inf, neginf=-np.inf),
        lambda x: np.clip(x, -3e38, 3e38),
        lambda x: np.where(np.isinf(x), -x, x),
        lambda x: np.where(np.isinf(x), np.nan, x),
    ],
)
def test_nan_and_infinity_must_be_in_the_same_places(kernel, failure_of):
    inputs = {"x": "float32[50] | sprinkle(nan=0.1,neg_inf=0.1)"}
    assert check(np.copy, np.copy, inputs).cases == 100
    failure_of(kernel, np.copy, inputs)


def test_a_nan_that_is_no_overflow_is_required(failure_of):
    failure_of(lambda x: np.sqrt(np.abs(x)), np.sqrt, {"x": "float32[50] normal(0,1000)"})


@pytest.mark.filterwarnings("error")
def test_a_case_in_which_the_reference_overflows_is_left_out(failure_of):
    naive = WRONG["large"][0]
    report = check(softmax, naive, {"x": "float32[4,50]"})
    assert report.left_out > 0 and report.cases + report.left_out == 100
    failure = failure_of(softmax, naive, {"x": "float32[4,50] normal(0,1e4)"})
    assert "The reference overflows in 100 cases" in str(failure)


def test_a_given_tolerance_replaces_the_derived_one(failure_of):
    inputs = {"x": "float32[50] uniform(1,2)"}
    for loose, tight in ({"rtol": 0.02}, {"rtol": 0.005}), ({"atol": 0.03}, {"atol": 0.005}):
        check(lambda x: x * 1.01, np.copy, inputs, **loose)
        failure_of(lambda x: x * 1.01, np.copy, inputs, **tight)
    check(np.sqrt, np.sqrt, inputs, rtol=0, atol=0)
    failure_of(lambda x: np.nextafter(np.sqrt(x), 9), np.sqrt, inputs, rtol=0, atol=0)


def test_a_test_that_cannot_fail_is_a_failure(failure_of):
    inputs = {"x": "float32[2,5000] normal"}
    failure = failure_of(softmax, softmax, inputs, atol=0.1, cases=5)
    assert "would accept an output of zeros for result" in str(failure)
    assert "zeros" in str(failure_of(np.zeros_like, np.zeros_like, inputs, cases=5))
    assert "NaN" in str(failure_of(np.log, np.log, {"x": "float32[9] uniform(-2,-1)"}, cases=5))


def test_a_given_tolerance_may_hide_no_output(failure_of):
    def both(x):
        return x, x * 1e-6

    failure = failure_of(both, both, {"x": "float32[9] normal"}, atol=1e-3)
    assert "zeros for result[1]" in str(failure)


def test_an_update_that_is_too_small_to_see_is_a_failure(failure_of):
    inputs = {"w": "bfloat16[50] uniform(1,2)"}
    failure = failure_of(lambda w: None, lambda w: w + 1e-4, inputs, outputs=["w"], cases=5)
    assert "would accept w unchanged" in str(failure)


@pytest.mark.parametrize("tolerance", [{}, {"atol": 1e-5}])
def test_a_replay_of_zeros_passes_once_the_bug_is_fixed(tolerance, failure_of):
    def spoils_input(x):
        x[...] = 1
        return standardized(x)

    failure = failure_of(
        spoils_input, standardized, {"x": "float32[M,N]"}, dims=SHORT_ROWS, **tolerance
    )
    assert failure.dims["N"] == 1
    check(standardized, standardized, failure.plan, layouts=failure.layouts, **tolerance)


def test_compare_allows_for_rounding():
    want = np.linspace(-1, 1, 1000).reshape(10, 100)
    for dtype in DTYPES:
        compare(want.astype(dtype), want)
        compare(want, want.astype(dtype))
        with pytest.raises(CheckFailure, match="of 1,000 elements of got are wrong"):
            compare((want * 1.1).astype(dtype), want)
    compare(want * 1.1, want, rtol=0.2)
    compare([0.0, np.nan], [0.0, np.nan], atol=1)
    compare(np.zeros(3), np.zeros(3), atol=1)
    with pytest.raises(CheckFailure, match="3 of 4 elements"):
        compare(np.float32([-1e9, 7, 8, 9]), np.float32([-1e9, 1, 2, 3]))
    with pytest.raises(CheckFailure, match="cannot fail"):
        compare(want, want, atol=2)
    with pytest.raises(
        CheckFailure, match=r"shape of got is \[100, 10\], but should be \[10, 100\]"
    ):
        compare(want.T, want)


def test_only_a_long_sum_excuses_a_long_sums_error(failure_of):
    inputs = {"x": "float32[1,100000] normal | round(0.5)"}
    check(lambda x: softmax(x, in_order), softmax, inputs, cases=5)
    failure_of(lambda x: np.exp(x) * 1.0003, np.exp, inputs)


def test_a_gross_error_counts_however_rare_it_is(failure_of):
    def kernel(x, length):
        return row_sums(x[:, : length - (length == 16)].astype("float32")).astype(x.dtype)

    inputs = {"x": "bfloat16[8,20] normal", "length": "int32[] uniform(1,21)"}
    failure = failure_of(kernel, lambda x, length: row_sums(x[:, :length]), inputs)
    assert failure.plan["length"][()] == 16


def test_results_that_only_scale_down_are_not_taken_for_saturated(failure_of):
    failure_of(lambda x: 1.01 / x, np.reciprocal, {"x": "float32[9999] normal(0,1e6)"})


def test_zeros_do_not_make_a_typical_element_small():
    def kernel(x, dy):
        return dy * (1 + np.tanh(x / 2)) / 2

    inputs = {"x": "float32[999] uniform(-20,20)", "dy": "float32[999] bernoulli(0.05)"}
    check(kernel, lambda x, dy: dy / (1 + np.exp(-x)), inputs)
