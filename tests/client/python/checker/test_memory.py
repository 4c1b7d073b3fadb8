"""Faults in how a kernel uses memory, and layouts that it declines."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tensorwell.testing import CheckFailure, check

X = {"x": "float32[M,N]"}
DIMS = {"M": range(1, 9), "N": range(1, 70)}
INTO_Y = {"dims": DIMS, "outputs": {"y": "float32[M,N]"}}


def double(x):
    return 2 * x


def wider(x):
    """A view with one more column than the array has."""
    return as_strided(x, (len(x), x.shape[1] + 1), x.strides)


def test_a_kernel_that_writes_into_buffers_passes():
    def kernel(x, total, y):
        np.multiply(x, 2, out=y)
        total += x.sum(0)

    report = check(
        kernel,
        lambda x, total: (2 * x, total + x.sum(0)),
        {**X, "total": "float32[N]"},
        dims=DIMS,
        outputs={"y": "float32[M,N]", "total": "float32[N]"},
    )
    assert (report.cases, report.declined, report.left_out) == (100, {}, 0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "uint8"])
def test_a_copy_past_the_end(dtype, failure_of):
    def kernel(x, y):
        wider(y)[-1] = wider(x)[-1]
        y[...] = x

    inputs, outputs = {"x": f"{dtype}[M,N]"}, {"y": f"{dtype}[M,N]"}
    failure = failure_of(kernel, lambda x: x, inputs, dims=DIMS, outputs=outputs)
    assert "writes outside y: 1 element past its end" in str(failure)


def test_an_addition_past_the_end(failure_of):
    def kernel(x, y):
        wider(y)[-1, -1] += x[0, 0]
        y[...] = 2 * x

    assert "writes outside y" in str(failure_of(kernel, double, X, **INTO_Y))


def test_a_write_before_the_start(failure_of):
    def kernel(x, y):
        y[...] = 2 * x
        as_strided(y, [3], [-y.itemsize])[1:] = 0

    failure = failure_of(kernel, double, X, **INTO_Y)
    assert "writes outside y: 2 elements before its start" in str(failure)


def test_a_write_into_a_gap(failure_of):
    def kernel(x, y):
        wider(y)[:-1] = 0
        y[...] = 2 * x

    failure = failure_of(kernel, double, X, **INTO_Y, layouts=["contiguous", "padded"])
    assert "writes outside y: 1 element in its gaps" in str(failure)
    assert "only when y is padded." in str(failure)
    assert (failure.dims, failure.layouts) == ({"M": 2, "N": 1}, {"x": "contiguous", "y": "padded"})


@pytest.mark.parametrize("reduce", [np.add.reduce, np.fmax.reduce, np.fmin.reduce])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_read_past_the_end_is_found_though_nan_may_not_spread(reduce, dtype, failure_of):
    def kernel(x):
        return reduce(wider(x), 1)

    failure = failure_of(kernel, lambda x: reduce(x, 1), {"x": f"{dtype}[1,300]"})
    assert "reads outside x: past its end" in str(failure)


def test_a_read_past_the_end_that_counts_zeros(failure_of):
    def zeros(x):
        return (x == 0).sum()

    failure = failure_of(lambda x: zeros(wider(x)), zeros, {"x": "int32[1,9] uniform(0,3)"})
    assert "reads outside x: past its end" in str(failure)


def test_a_read_that_is_multiplied_by_zero(failure_of):
    failure = failure_of(lambda x: 2 * x + 0 * wider(x)[-1, -1], double, X, dims=DIMS)
    assert "reads outside x" in str(failure)


def test_an_element_that_is_never_written(failure_of):
    def kernel(x, y):
        y[:, :32] = 2 * x[:, :32]

    failure = failure_of(kernel, double, X, **INTO_Y)
    assert "1 element of y is never written, in the last column" in str(failure)


def test_an_element_of_a_new_array_that_is_never_written(failure_of):
    def kernel(x):
        y = np.empty(x.shape, x.dtype)
        y[1:] = x[1:]
        return y

    failure = failure_of(kernel, np.copy, X, dims=DIMS)
    assert failure.dims == {"M": 1, "N": 1} and "which is nan" in str(failure)


def test_an_output_that_is_added_to(failure_of):
    failure = failure_of(lambda x, y: np.add(y, 2 * x, out=y), double, X, **INTO_Y)
    assert "reads y before it writes it" in str(failure) and "never" not in str(failure)


def test_a_change_to_an_input(failure_of):
    def kernel(x):
        x *= 2
        return x

    assert "changes its input x" in str(failure_of(kernel, double, X, dims=DIMS))
    assert check(kernel, double, X, dims=DIMS, outputs=["x"]).cases == 100


@pytest.mark.parametrize("layout", ["offset", "padded", "transposed", "strided"])
def test_a_changed_element_is_located_in_any_layout(layout, failure_of):
    def kernel(x):
        y = 2 * x
        x[40, 2] = np.nan
        return y

    failure = failure_of(kernel, double, {"x": "float32[50,4]"}, layouts=layout)
    assert "changes its input x: 1 element, in row 40 and in column 2." in str(failure)


def test_a_reference_may_change_its_inputs():
    assert check(double, lambda x: np.multiply(x, 2, out=x), X, dims=DIMS).cases == 100


def test_a_result_that_changes_from_run_to_run(failure_of):
    counts = iter(range(1, 10**6))
    failure = failure_of(lambda x: x + next(counts), double, {"x": "int32[2] constant(0)"})
    assert "differ from run to run" in str(failure) and "reads outside" not in str(failure)


@pytest.mark.parametrize("misbehave", [lambda x: 3 * x, lambda x: 1 / 0])
def test_a_failure_that_does_not_repeat_is_blamed_on_nothing_else(misbehave):
    counts = iter(range(10**6))

    def kernel(x):
        return misbehave(x) if next(counts) == 40 else 2 * x

    with pytest.raises(CheckFailure, match="passed when it was run again") as failure:
        check(kernel, double, X, dims=DIMS, layouts=["offset", "strided"])
    assert "only when" not in str(failure.value)


def dense_rows_only(x, w):
    if x.strides[1] != x.itemsize:
        raise NotImplementedError("rows must be dense")
    return x * w


def test_a_declined_layout_is_reported():
    inputs = {"x": "float32[3,4]", "w": "float32[3,4]"}
    report = check(dense_rows_only, np.multiply, inputs)
    assert report.declined == {"transposed": ("x",), "strided": ("x",)} and report.cases == 100
    assert "declined these layouts: transposed x; strided x." in str(report)
    report = check(dense_rows_only, np.multiply, inputs, layouts="strided")
    assert report.declined == {"strided": ("x",)}


@pytest.mark.parametrize("layouts", [None, {"x": "strided", "w": ["contiguous", "strided"]}])
def test_a_declined_layout_hides_no_other_buffers_bug(layouts, failure_of):
    def kernel(x, w):
        return dense_rows_only(x, as_strided(w, w.shape, [w.itemsize]))

    failure = failure_of(
        kernel, np.multiply, {"x": "float32[3,4]", "w": "float32[4]"}, layouts=layouts
    )
    assert failure.layouts == {"x": "contiguous", "w": "strided"}


def test_a_kernel_may_need_a_layout():
    def kernel(a, b):
        assert a.flags.c_contiguous and b.flags.f_contiguous
        return a @ b

    inputs = {"a": "float32[3,4]", "b": "float32[4,5]"}
    report = check(kernel, np.matmul, inputs, layouts={"b": "transposed"})
    assert report.declined == dict.fromkeys(["padded", "transposed", "strided"], ("a",))


def test_an_exception_for_a_contiguous_case_is_a_failure(failure_of):
    def kernel(x):
        if x.shape[1] > 40:
            raise IndexError("too wide")
        return 2 * x

    failure = failure_of(kernel, double, X, dims=DIMS)
    assert failure.dims == {"M": 1, "N": 41} and failure.layouts == {"x": "contiguous"}
    assert "raises IndexError: too wide" in str(failure) and type(failure.__cause__) is IndexError
