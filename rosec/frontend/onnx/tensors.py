"""ONNX's element types and stored tensors."""

import math

import numpy as np
import onnx
from onnx import TensorProto

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.dialects import syntax
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.errors import RosecError

_DTYPES: dict[int, DType] = {
    onnx.helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in syntax.SCALAR_TYPES
}


def type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else f"type {code}"


def element_type(code: int) -> DType:
    """The type that a tensor gets when the model declares it with `code`."""
    check(code in _DTYPES, f"{type_name(code)} tensors are not supported")
    dtype, precision = _DTYPES[code], current().precision
    return precision if dtype.kind == "f" and precision is not None else dtype


def stored_array(tensor: TensorProto) -> Array:
    check(
        tensor.data_location != TensorProto.EXTERNAL,
        "its data is in an external file that was not loaded; pass the model's path",
    )
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise RosecError(f"its data does not fill the shape {list(tensor.dims)}") from None


def to_array(tensor: TensorProto | onnx.SparseTensorProto, as_stored: bool = False) -> Array:
    if isinstance(tensor, onnx.SparseTensorProto):
        return _densify(tensor)
    dtype = element_type(tensor.data_type)
    dtype = _DTYPES[tensor.data_type] if as_stored else dtype
    limits.check_shape(tuple(tensor.dims))
    current().reserve(math.prod(tensor.dims) * dtype.itemsize)
    with np.errstate(over="ignore"):
        return stored_array(tensor).astype(dtype, copy=False)


def _densify(sparse: onnx.SparseTensorProto) -> Array:
    shape, values, places = tuple(sparse.dims), to_array(sparse.values), to_array(sparse.indices)
    limits.check_shape(shape)
    check(
        math.prod(shape) <= limits.EVALUATED_TOTAL,
        f"a sparse tensor exceeds the limit of {limits.EVALUATED_TOTAL:,} elements",
    )
    current().reserve(math.prod(shape) * values.itemsize)
    dense = np.zeros(shape, values.dtype)
    try:
        dense.flat[np.ravel_multi_index(places.T, shape) if places.ndim > 1 else places] = values
    except (ValueError, IndexError, TypeError):
        raise RosecError("the indices of a sparse tensor do not fit its shape") from None
    return dense
