"""The operators that ONNX Runtime's optimiser writes, each in place of a few standard ones."""

from collections.abc import Callable, Sequence
from typing import Any

from rosec.building.builder import check, choose
from rosec.building.tensor import Tensor
from rosec.frontend.formulas import clamp, matmul, scaled, sigmoid, tanh
from rosec.frontend.onnx.operators import activations, convolution, linear, normalization
from rosec.frontend.onnx.operators.quantization import by_column, centered, quantize_to_range
from rosec.frontend.onnx.table import MICROSOFT, operator

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "Clip": (clamp, ("low", "high")),
    "Elu": (activations.elu, ("alpha",)),
    "HardSigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
    "HardSwish": (activations.hard_swish, ()),
    "LeakyRelu": (activations.leaky_relu, ("alpha",)),
    "Relu": (activations.relu, ()),
    "Selu": (activations.selu, ("alpha", "gamma")),
    "Sigmoid": (sigmoid, ()),
    "Softplus": (activations.softplus, ()),
    "Softsign": (activations.softsign, ()),
    "Tanh": (tanh, ()),
    "ThresholdedRelu": (activations.thresholded_relu, ("alpha",)),
}
"""Each with its parameters, in the order in which FusedConv lists them."""


@operator("FusedConv", domain=MICROSOFT, wide=True)
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    **sliding: Any,
) -> Tensor:
    y = convolution.conv(x, weight, bias, group=group, **sliding)
    y = y if residual is None else y + residual.conform(y.shape)
    if not activation:
        return y
    function, names = choose("activation", activation, _ACTIVATIONS)
    check(len(activation_params) == len(names), f"{activation} takes {len(names)} parameters")
    return function(y, **dict(zip(names, activation_params, strict=True)))


@operator("FusedGemm", domain=MICROSOFT, wide=True)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Tensor:
    function, names = choose("activation", activation, _ACTIVATIONS)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    for name in names:
        check(given.get(name) is not None, f"attribute 'activation_{name}' is missing")
    y = linear.gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return function(y, **{name: given[name] for name in names})


@operator("FusedMatMul", "TransposeMatMul", domain=MICROSOFT, wide=True)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def matrices(x: Tensor, is_flipped: int, has_rows_first: int) -> Tensor:
        x = x.move_axis(0, -2) if has_rows_first else x
        return x.move_axis(-1, -2) if is_flipped and x.rank > 1 else x

    return scaled(matmul(matrices(a, transA, transBatchA), matrices(b, transB, transBatchB)), alpha)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.conform(x.shape[-1:])


@operator("Gelu", "BiasGelu", domain=MICROSOFT, wide=True)
def exact_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(_biased(x, bias))


@operator("FastGelu", domain=MICROSOFT, wide=True)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(_biased(x, bias), approximate="tanh")


@operator("QuickGelu", domain=MICROSOFT, wide=True)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return activations.swish(x, alpha=alpha)


@operator("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _biased(x + skip, bias).conform(x.shape)
    return [*normalization.layer_normalization(total, scale, shift, epsilon=epsilon), total]


# ONNX Runtime puts this one in the standard domain.
@operator("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return normalization.rms_normalization(
        x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type
    )


@operator("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    a = centered(a, None if a_zero is None else a_zero.reshape(()))
    b = centered(b, None if b_zero is None else by_column(b_zero))
    factor = by_column(a_scale) * by_column(b_scale)
    return _biased(matmul(a, b).cast(factor.dtype) * factor, bias)


@operator("DynamicQuantizeMatMul", domain=MICROSOFT)
def matmul_quantized_dynamically(
    x: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    a, a_scale, a_zero = quantize_to_range(x)
    return matmul_to_float(a, b, a_scale, b_scale, a_zero, b_zero, bias)
