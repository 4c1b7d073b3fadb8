"""Dask arrays of the shapes and dtypes that Dask itself trips on."""

import pickle

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")


@pytest.mark.parametrize("shape", [(0,), (0, 10000), (10000, 0), (3, 0, 10**12), (0, 0)])
@pytest.mark.parametrize("chunks", ["auto", "1MiB", -1, {0: "auto"}])
def test_an_empty_tensor(shape, chunks):
    array = tw.Tensor(shape, "int8").to_dask(chunks).compute()
    assert (array.shape, array.dtype) == (shape, np.int8)


def test_an_empty_tensor_keeps_the_chunks_that_are_given():
    assert tw.Tensor((0, 10)).to_dask(("auto", 5)).chunks == ((0,), (5, 5))


def test_a_graph_that_an_old_release_pickled_finds_its_tensor():
    source = pickle.loads(
        b"ccopy_reg\n_reconstructor\n(ctensorwell._dask\n_Source\nc__builtin__\nobject\nNtR(dVspec\n"
        b"(Vint8[2,3] uniform(-127,128) seed=7 engine=philox4x32 version=1\n(ltsVthreads\nI1\n"
        b"sVserver\nNsb."
    )
    assert np.array_equal(source[1:, :], tw.Tensor((2, 3), "int8", seed=7)[1:])


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float8_e4m3fn", "bfloat16", "S3", "bool"])
def test_chunks_cross_a_cluster(client, dtype):
    tensor = tw.Tensor((40, 30), dtype, seed=3)
    maker, other = client.nthreads()
    # The second worker runs nothing of ours, and still has to pass the array on.
    chunk = client.compute(tensor.to_dask((10, 10)), workers=[maker])
    array = client.submit(np.transpose, chunk, workers=[other]).result(timeout=60)
    assert array.dtype == tensor.dtype
    assert array.T.tobytes() == tensor[:].tobytes()


def test_chunks_read_operands():
    scale = tw.Tensor(6, "float32", "uniform(1,2)")
    tensor = tw.Tensor((5, 6), dist=tw.Distribution("normal", 0, scale) | "softmax")
    assert np.array_equal(pickle.loads(pickle.dumps(tensor.to_dask((2, 4)))).compute(), tensor[...])
    bad = tw.Tensor(3, dist="normal(0,{int8[3] constant([1,1,-1])})").to_dask(2)
    assert np.isfinite(bad[:2].compute()).all()
    with pytest.raises(ValueError, match=r"stddev\[2\] is -1"):
        bad.compute()
