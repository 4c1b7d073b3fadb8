"""From ONNX's types and tensors to values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tensorwell.models._inputs.folding import MAX_REPEATED_SIZE, repeated_in
from tensorwell.models._inputs.graph import MAX_CONSTANT_SIZE, STRING, Value
from tensorwell.models._inputs.limits import Cause, check_rank, spend

DTYPES = {
    number: onnx.helper.tensor_dtype_to_np_dtype(number).name
    for number in onnx.helper.get_all_tensor_dtypes()
} | {onnx.TensorProto.STRING: STRING}


def present_type(kind: onnx.TypeProto) -> Any:
    """Unwraps an optional type, since a plan always gives an optional input."""
    return kind.optional_type.elem_type if kind.HasField("optional_type") else kind


def is_small(tensor: onnx.TensorProto) -> bool:
    check_rank(tensor.name, len(tensor.dims))
    is_external = onnx.external_data_helper.uses_external_data(tensor)
    return not is_external and math.prod(tensor.dims) <= MAX_CONSTANT_SIZE


def stated_shape(name: str, kind: onnx.TypeProto) -> tuple[int | str | None, ...] | None:
    """Some exporters write -1 for a size that they do not know."""
    tensor_type = present_type(kind).tensor_type
    if not tensor_type.HasField("shape"):
        return None
    check_rank(name, len(tensor_type.shape.dim))
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor_type.shape.dim
    )


def repeated_elements(tensor: onnx.TensorProto) -> NDArray[Any] | None:
    """For a large tensor of indices that repeats a few. Other large tensors are never read."""
    is_external = onnx.external_data_helper.uses_external_data(tensor)
    if DTYPES.get(tensor.data_type) not in ("int32", "int64") or is_external or is_small(tensor):
        return None
    if math.prod(tensor.dims) > MAX_REPEATED_SIZE:
        return None
    return None if (stored := _elements(tensor)) is None else repeated_in(stored)


def _elements(tensor: onnx.TensorProto) -> NDArray[Any] | None:
    try:
        return np.asarray(onnx.numpy_helper.to_array(tensor))
    except ValueError:
        return None  # A file whose weights were stripped still says what its inputs are.


def set_stored(value: Value, tensor: onnx.TensorProto) -> None:
    dtype = DTYPES.get(tensor.data_type)
    is_read = is_small(tensor) and dtype not in (None, STRING) and "complex" not in str(dtype)
    value.dtype, value.shape = dtype, tuple(tensor.dims)
    value.constant = _elements(tensor) if is_read else None
    value.repeated = repeated_elements(tensor)
    spend(0 if value.constant is None else value.constant.nbytes, Cause.CONSTANTS)


def set_constant(value: Value, attribute: onnx.AttributeProto) -> None:
    """For the output of Constant, from its one attribute."""
    given = onnx.helper.get_attribute_value(attribute)
    if isinstance(given, onnx.TensorProto):
        set_stored(value, given)
    elif isinstance(given, onnx.SparseTensorProto):
        check_rank(value.name, len(given.dims))
        value.dtype, value.shape = DTYPES.get(given.values.data_type), tuple(given.dims)
    elif attribute.type in (attribute.STRING, attribute.STRINGS):
        value.dtype, value.shape = STRING, (len(given),) if isinstance(given, list) else ()
    else:
        is_float = attribute.type in (attribute.FLOAT, attribute.FLOATS)
        array = np.asarray(given, np.float32 if is_float else np.int64)
        spend(array.nbytes, Cause.CONSTANTS)
        value.dtype, value.shape, value.constant = array.dtype.name, array.shape, array
