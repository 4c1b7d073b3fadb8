"""Inputs in the form that onnxruntime takes."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorwell._base.buffers import is_ml_dtype
from tensorwell._base.extras import importing_extra


def feed(plan: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """What `InferenceSession.run` takes, from a plan or from arrays such as those of an .npz.

    Strings become arrays of `str`, since onnxruntime misreads NumPy's bytes. The dtypes that NumPy
    lacks, such as bfloat16, become `OrtValue`s. Everything else stays a NumPy array.
    """
    return {name: _for_onnxruntime(np.asarray(values)) for name, values in plan.items()}


def _for_onnxruntime(array: NDArray[Any]) -> Any:
    if array.dtype.kind == "S":
        return np.char.decode(array).astype(object)
    if not is_ml_dtype(array.dtype):
        return array
    with importing_extra("models"):
        import onnx
    import onnxruntime

    # ONNX packs values of under a byte, and onnxruntime holds them as ONNX stores them.
    stored = onnx.numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, stored.data_type)
    data = stored.raw_data
    ctypes.memmove(value.data_ptr(), data, min(len(data), value.tensor_size_in_bytes()))
    return value
