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


def _indices(spec, window):
    indices = np.zeros((), np.uint64)
    for axis, size in enumerate(spec.shape):
        taken = range(size)[window[axis]] if axis < len(window) else range(size)
        indices = indices[..., None] * size + np.array(taken, np.uint64)
    return indices


def assert_reads_alike(recipe, *windows):
    """Compares windows of a valid recipe, or all of it, and the next counter.

    Returns how many of the reads fail on both sides, because of a bad element.
    """
    spec, tensor, failures = stream.parse_recipe(recipe), tw.Tensor.from_recipe(recipe), 0
    assert tensor.next_counter == stream.next_counter(spec), recipe
    assert tw.Tensor.from_recipe(tensor.recipe) == tensor, recipe
    for window in windows or [()]:
        try:
            expected = stream.elements(spec, _indices(spec, window))
        except stream.RefusedError as reason:
            try:
                tensor[(*window, ...)]
            except ValueError:
                failures += 1
                continue
            pytest.fail(f"{recipe} is read at {window}, but {reason}")
        try:
            actual = tensor[(*window, ...)]
        except ValueError as error:
            pytest.fail(f"{recipe} has no bad element at {window}, but: {error}")
        assert_same(actual, expected, f"{recipe} at {window}")
    return failures


def assert_agrees(recipe, window=()):
    """Compares a window, which has one slice for each leading axis, and the next counter.

    Returns False if both sides refuse the spec.
    """
    spec = stream.parse_recipe(recipe)
    try:
        expected = stream.elements(spec, _indices(spec, window))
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
