"""Matrix products."""

from functools import partial

import numpy as np

from rosec.building.builder import agree, check
from rosec.building.tensor import Tensor, contract
from rosec.frontend.formulas import matmul
from rosec.frontend.tflite.dynamic_range import dynamic_product, is_dynamic, weight_scales
from rosec.frontend.tflite.file import UNSTATED, Declared
from rosec.frontend.tflite.integers import NONE, Target
from rosec.frontend.tflite.products import layer
from rosec.frontend.tflite.table import FLOAT, QUANTIZED, operator
from rosec.frontend.tflite.values import Input

dense_product = partial(contract, "mk,nk->mn")


@operator("FULLY_CONNECTED", on=(*FLOAT, *QUANTIZED))
def fully_connected(
    x: Input,
    weight: Input,
    bias: Input | None = None,
    *,
    out: Declared,
    fused_activation_function: int = NONE,
    keep_num_dims: bool = False,
    quantized_bias_type: int = UNSTATED,
    asymmetric_quantize_inputs: bool = False,
) -> Tensor:
    filters, depth = weight.shape
    check(depth != 0, "its weights are empty")
    if keep_num_dims:
        agree(x.shape[-1], depth)
    rows = Input(x.reshape([x.size // depth, depth]), x.declared)
    activation, is_asymmetric = fused_activation_function, asymmetric_quantize_inputs
    y = layer(
        dense_product,
        rows,
        weight,
        bias,
        out,
        activation,
        is_asymmetric=is_asymmetric,
        bias_type=quantized_bias_type,
    )
    return y.reshape([*x.shape[:-1], filters]) if keep_num_dims else y


@operator("BATCH_MATMUL", on=(*FLOAT, *QUANTIZED))
def batch_matmul(
    a: Input,
    b: Input,
    *,
    out: Declared,
    adj_x: bool = False,
    adj_y: bool = False,
    adjoint_lhs: bool = False,
    adjoint_rhs: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Tensor:
    """circle has its own names for the options."""
    check(min(a.rank, b.rank) >= 2, "both inputs must have a rank of 2 or more")
    a, b = (
        Input(x.move_axis(-1, -2), x.declared) if is_flipped else x
        for x, is_flipped in ((a, adj_x or adjoint_lhs), (b, adj_y or adjoint_rhs))
    )
    if is_dynamic(a, b):
        scales = weight_scales(b, b.rank - (2 if adj_y or adjoint_rhs else 1))
        return dynamic_product(matmul, a, b, scales, [-1], asymmetric_quantize_inputs)
    if not a.is_quantized:
        return matmul(a, b)
    dtype = np.int32 if a.dtype == np.int8 else np.int64
    sums = matmul(a.centered().cast(dtype), b.centered().cast(dtype))
    return Target.of(out).rescaled(sums, a.grid.scale * b.grid.scale / out.grid.scale)
