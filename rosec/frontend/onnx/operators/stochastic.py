"""The random operators. The model's input `seed` takes the place of their attribute `seed`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from rosec.building.builder import check, check_choice, require
from rosec.building.tensor import Tensor, apply, full, scalar, where
from rosec.dialects.index import Shape
from rosec.dialects.syntax import DType
from rosec.frontend import known
from rosec.frontend.formulas import accumulated
from rosec.frontend.noise import Noise, wide_enough
from rosec.frontend.onnx.table import operator
from rosec.frontend.onnx.tensors import element_type


def _real(dtype: DType) -> DType:
    check(dtype.kind == "f", f"it needs a floating-point type, not {dtype}")
    return dtype


def _normal(
    shape: Shape, dtype: DType, *, noise: Noise, mean: float, scale: float, seed: float = 0
) -> Tensor:
    return (noise.normal(shape, _real(dtype)) * scale + mean).cast(dtype)


def _uniform(
    shape: Shape, dtype: DType, *, noise: Noise, low: float, high: float, seed: float = 0
) -> Tensor:
    check(low <= high, f"low is {low:g}, and high is {high:g}")
    drawn = (noise.uniform(shape, _real(dtype)) * (high - low) + low).cast(dtype)
    # Rounding could reach `high` itself.
    with np.errstate(over="ignore"):
        return apply("min", drawn, float(np.nextafter(dtype.type(high), dtype.type(low))))


def _of_shape(
    draw: Callable[..., Tensor], *, shape: Sequence[int], dtype: int, noise: Noise, **others: Any
) -> Tensor:
    check(min(shape, default=0) >= 0, f"the shape {list(shape)} has a negative extent")
    return draw(tuple(shape), element_type(dtype), noise=noise, **others)


def _like(
    draw: Callable[..., Tensor], x: Tensor, *, dtype: int = 0, noise: Noise, **others: Any
) -> Tensor:
    return draw(x.shape, element_type(dtype) if dtype else x.dtype, noise=noise, **others)


operator("RandomNormal")(partial(_of_shape, _normal))
operator("RandomNormalLike")(partial(_like, _normal))
operator("RandomUniform")(partial(_of_shape, _uniform))
operator("RandomUniformLike")(partial(_like, _uniform))


@operator("Bernoulli", since=15)
def bernoulli(p: Tensor, *, noise: Noise, dtype: int = 0, seed: float = 0) -> Tensor:
    drawn = noise.uniform(p.shape, _real(p.dtype))
    return (drawn < p.cast(drawn.dtype)).cast(element_type(dtype) if dtype else p.dtype)


@operator("Multinomial", wide=True)
def multinomial(
    logits: Tensor, *, noise: Noise, dtype: int, sample_size: int, seed: float = 0
) -> Tensor:
    """The class in whose share of the running sum a uniform number falls."""
    check_choice("dtype", dtype, TensorProto.INT32, TensorProto.INT64)
    check(logits.rank == 2, "its input must have rank 2")
    check(sample_size > 0, f"sample_size is {sample_size}")
    rows, classes = logits.shape
    require(classes - 1, "it needs a class to choose")
    drawn = noise.uniform((rows, sample_size), _real(logits.dtype))
    weights = apply("exp", logits - logits.reduce("max", [1], keep=True))
    sums = accumulated("add", weights, 1, False, False)
    is_past = sums.unsqueeze(1) <= (drawn * sums.slice(1, classes - 1, 1)).unsqueeze(2)
    return is_past.cast(np.int32).reduce("add", [2]).cast(element_type(dtype))


@operator("Dropout")
def dropout(
    x: Tensor,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    noise: Noise,
    opset: int,
    seed: int = 0,
) -> list[Tensor]:
    unchanged = [x, full(x.shape, 1, np.bool_ if opset >= 10 else x.dtype)]
    if training_mode is None or _is_zero(training_mode):
        return unchanged
    ratio = ratio if isinstance(ratio, Tensor) else scalar(0.5, np.float32)
    if _is_zero(ratio):
        return unchanged
    if (given := known.maybe_array(ratio)) is not None:
        check(np.all((given >= 0) & (given < 1)), f"its ratio is {given}, and not in [0, 1)")
    real = wide_enough(_real(x.dtype))
    dropped = where(training_mode.reshape(()), ratio.reshape(()).cast(real), 0)
    kept = noise.uniform(x.shape, real) >= dropped
    return [(x.cast(real) * where(kept, 1 / (1 - dropped), 0)).cast(x.dtype), kept]


def _is_zero(x: Tensor) -> bool:
    return (value := known.maybe_array(x)) is not None and not value.any()
