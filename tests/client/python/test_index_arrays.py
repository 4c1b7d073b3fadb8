"""Rows by index, against NumPy's own indexing."""

import hashlib
import random

import numpy as np
import pytest

tw = pytest.importorskip("tensorwell")

RECIPES = [
    "int32[5,6,7] bits",
    "complex64[4,3,300] normal",
    "S3[6,5,4]",
    "int4_x2[4,5,9] normal(0,3) | tril",
    "float32[3,4,600] normal | dequantize(int4)",
    "uint32[5,6,7] bits engine=mt19937",
    "float64[5,6,7] uniform profile=numpy-legacy",
    "int64[5,6,7] permutation profile=torch",
]


def random_index(rng, shape):
    """One array or mask, among any basic items."""

    def basic(size):
        start, stop = (rng.choice([None, rng.randrange(-size, size)]) for _ in range(2))
        return rng.choice([rng.randrange(-size, size), slice(start, stop, rng.choice([1, 2, -1]))])

    def array(size):
        if rng.random() < 0.25:
            return np.array([rng.random() < 0.5 for _ in range(size)])
        own = rng.choice([(1,), (4,), (9,), (0,), (2, 3), (1, 1)])
        return np.reshape([rng.randrange(-size, size) for _ in range(np.prod(own))], own).astype(
            int
        )

    chosen = rng.randrange(len(shape))
    items = [array(size) if axis == chosen else basic(size) for axis, size in enumerate(shape)]
    for extra in (None, ...):
        if rng.random() < 0.3:
            items.insert(rng.randrange(len(items) + 1), extra)
    return tuple(items)


def assert_same(actual, expected, context):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
    assert actual.tobytes() == expected.tobytes(), context


@pytest.mark.parametrize("recipe", RECIPES)
def test_any_index_gives_numpys_result(recipe):
    tensor = tw.Tensor.from_recipe(recipe)
    whole = tensor[...]
    rng = random.Random(recipe)
    for _ in range(300):
        index = random_index(rng, tensor.shape)
        assert_same(tensor[index], whole[index], index)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_server_gives_it_too(recipe, server):
    pytest.importorskip("grpc")
    remote = tw.Tensor.from_recipe(recipe, server=tw.Server(server.address, chunk_bytes=100))
    whole = tw.Tensor.from_recipe(recipe)[...]
    rng = random.Random(recipe)
    for _ in range(40):
        index = random_index(rng, whole.shape)
        assert_same(remote[index], whole[index], index)
        assert remote.digest(index) == hashlib.sha256(whole[index].tobytes()).hexdigest()


def test_many_indices_cross_the_wire(server):
    pytest.importorskip("grpc")
    rows = np.random.default_rng(1).integers(0, 10**12, 200_000)
    assert np.array_equal(tw.Tensor(10**12, "int64", "iota", server=server.address)[rows], rows)


@pytest.mark.parametrize(
    "rows",
    [
        [5, 99, 17],
        [np.int8(5), -1, 17],
        np.array([5, 99, 17], "uint8"),
        np.array([5, 99, 17], ">i4"),
        np.array([5, 0, 99, 0, 17])[::2],
        ((5, 99, 17),),
        tw.Tensor(3, "int16", "constant([5,99,17])"),
    ],
    ids=repr,
)
def test_ordinary_spellings_of_rows(rows):
    assert tw.Tensor(100, "int32", "iota")[rows].tolist() == [5, 99, 17]


def test_every_reading_call_takes_them():
    tensor = tw.Tensor((10**9, 3), "int64", "iota(axis=0)", threads=2)
    rows = np.random.default_rng(2).integers(0, 10**9, 300_000)
    expected = rows.repeat(3).reshape(-1, 3)
    assert np.array_equal(tensor.fill(np.empty_like(expected), rows), expected)
    assert tensor.digest(rows) == hashlib.sha256(expected).hexdigest()
    assert tensor[[]].shape == (0, 3)
    assert tensor[range(3, 0, -1), 0].tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([4], "index 4 is outside axis 0"),
        (np.array([2**64 - 1], "uint64"), "outside"),
        ([2**70], "dtype object"),
        ([0.5], "dtype float64"),
        ([True, False], "mask has shape"),
        (np.ones((4, 3), bool), "give a vector"),
        (([0], [1]), "two axes"),
        (True, "type bool"),
    ],
    ids=repr,
)
def test_bad_arrays_are_index_errors(index, message):
    with pytest.raises(IndexError, match=message):
        tw.Tensor((4, 3))[index]
