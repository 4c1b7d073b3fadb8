"""Compares the C++ with the reference. Importing it skips a test file if there is no package."""

import numpy as np
import pytest

from reference import stream

tw = pytest.importorskip("tensorwell", reason="this build has no Python package")


def assert_same(actual, expected, recipe):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), recipe
    if actual.tobytes() != expected.tobytes():
        pair = [np.ravel(array) for array in (actual, expected)]
        raw = [array.view(f"V{array.itemsize}") for array in pair]
        wrong = np.flatnonzero(raw[0] != raw[1])
        pytest.fail(
            f"{recipe}: {len(wrong)} of {actual.size} elements differ; element {wrong[0]} is "
            f"{pair[0][wrong[0]]!r}, and the page gives {pair[1][wrong[0]]!r}"
        )


def assert_agrees(recipe, window=()):
    """Compares a window, which has one slice for each leading axis, and the next counter.

    Returns False if both sides refuse the spec.
    """
    spec = stream.parse_recipe(recipe)
    indices = np.zeros((), np.uint64)
    for axis, size in enumerate(spec.shape):
        taken = range(size)[window[axis]] if axis < len(window) else range(size)
        indices = indices[..., None] * size + np.array(taken, np.uint64)
    try:
        expected = stream.elements(spec, indices)
    except stream.RefusedError as reason:
        try:
            tw.Tensor.from_recipe(recipe)
        except ValueError:
            return False
        pytest.fail(f"{recipe} is accepted, but {reason}")
    tensor = tw.Tensor.from_recipe(recipe)
    assert_same(tensor[(*window, ...)], expected, f"{recipe} at {window}")
    assert tensor.next_counter == stream.next_counter(spec), recipe
    return True
