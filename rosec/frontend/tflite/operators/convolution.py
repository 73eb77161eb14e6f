"""Convolution and pooling. The file's images have their channels last, and `nn`'s first."""

from functools import partial

import numpy as np

from rosec.building.builder import agree, check, choose
from rosec.building.phases import Phases
from rosec.building.tensor import Tensor, full, where
from rosec.building.windows import (
    Window,
    convolve,
    convolve_transposed,
    crop_or_pad,
    pool,
    same_padding,
)
from rosec.dialects import functions
from rosec.dialects.index import Shape
from rosec.frontend import known
from rosec.frontend.tflite.file import UNSTATED, Declared
from rosec.frontend.tflite.integers import NONE, Target, bounded, bounds_of
from rosec.frontend.tflite.products import layer
from rosec.frontend.tflite.table import FLOAT, QUANTIZED, operator
from rosec.frontend.tflite.values import Input, check_same_grid

_SAME, _VALID = 0, 1


def _window(space: Shape, kernel: Shape, *, padding: int = _SAME, **steps: int) -> Window:
    """`steps` has options such as `stride_h` and `dilation_w_factor`."""
    taps, axes = [known.fixed(extent, "window") for extent in kernel], "dhw"[-len(space) :]
    strides = [steps.pop(f"stride_{axis}", 0) for axis in axes]
    gaps = [steps.pop(f"dilation_{axis}_factor", 1) for axis in axes]
    check(not steps, f"the options {steps} are not supported")
    check(min(*taps, *strides, *gaps) > 0, "its window, strides and dilations must be positive")
    window = Window(taps, strides, gaps, [0] * len(taps), [0] * len(taps))
    if not choose("the padding", padding, {_SAME: True, _VALID: False}):
        return window
    totals = [same_padding(*each) for each in zip(space, window.spans, strides, strict=True)]
    return Window(taps, strides, gaps, [n // 2 for n in totals], [n - n // 2 for n in totals])


def _channels_first(x: Input, rank: int = 4) -> Input:
    check(x.rank == rank, f"an image must have rank {rank}")
    return Input(x.move_axis(-1, 1), x.declared)


def _channels_last(x: Tensor) -> Tensor:
    return x.move_axis(1, -1)


def _convolution(
    is_depthwise: bool,
    x: Input,
    weight: Input,
    bias: Input | None = None,
    *,
    out: Declared,
    fused_activation_function: int = NONE,
    quantized_bias_type: int = UNSTATED,
    **steps: int,
) -> Tensor:
    x, order = _channels_first(x), (3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2)
    window = _window(x.shape[2:], weight.shape[1:3], **steps)
    groups = known.fixed(x.shape[1] // weight.shape[order[1]], "number of channels")

    def product(image: Tensor, filters: Tensor) -> Tensor:
        return convolve(image, filters.transpose(*order), window, max(groups, 1))

    # LiteRT keeps its older, symmetric kernel for weights whose channels all have one scale.
    is_asymmetric = is_depthwise or groups > 1 or len(set(weight.declared.scales)) > 1
    activation, bias_type = fused_activation_function, quantized_bias_type
    y = layer(product, x, weight, bias, out, activation, order[0], 2, is_asymmetric, bias_type)
    return _channels_last(y)


operator("CONV_2D", on=(*FLOAT, *QUANTIZED))(partial(_convolution, False))
# The shapes overrule the multiplier, as in LiteRT. Where they differ, Micro gives nonsense.
operator("DEPTHWISE_CONV_2D", on=(*FLOAT, *QUANTIZED), ignores=("depth_multiplier",))(
    partial(_convolution, True)
)


@operator("CONV_3D", on=FLOAT)
def volume_convolution(
    x: Input,
    weight: Input,
    bias: Input | None = None,
    *,
    out: Declared,
    fused_activation_function: int = NONE,
    **steps: int,
) -> Tensor:
    x = _channels_first(x, 5)
    window = _window(x.shape[2:], weight.shape[:3], **steps)

    def product(volume: Tensor, filters: Tensor) -> Tensor:
        return convolve(volume, filters.transpose(4, 3, 0, 1, 2), window)

    return _channels_last(layer(product, x, weight, bias, out, fused_activation_function, 4, 3))


def _transposed_convolution(
    order: tuple[int, ...],
    shape: Input,
    weight: Input,
    x: Input,
    bias: Input | None = None,
    *,
    out: Declared,
    fused_activation_function: int = NONE,
    **steps: int,
) -> Tensor:
    """`order` lists the weight's axes of channels, filters and space."""
    x, (batch, *space, _) = _channels_first(x, len(order)), known.dims(shape, "shape")
    agree(batch, x.shape[0])
    window = _window(tuple(space), tuple(weight.shape[axis] for axis in order[2:]), **steps)
    activation, axis = fused_activation_function, order[1]
    if x.is_quantized and set(window.dilations) == {1}:
        # Rescaled before they are interleaved, the sums never reach memory.
        phases = Phases(window, tuple(space))

        def by_phase(image: Tensor, filters: Tensor) -> Tensor:
            return phases.convolve(image, filters.transpose(*order))

        y = layer(by_phase, x, weight, bias, out, activation, axis, len(space), copies=phases.count)
        return _channels_last(phases.interleaved(y))

    def product(image: Tensor, filters: Tensor) -> Tensor:
        sums = convolve_transposed(image, filters.transpose(*order), window, 1)
        for axis, (start, count) in enumerate(zip(window.before, space, strict=True), 2):
            sums = crop_or_pad(sums, axis, start, count)
        return sums

    return _channels_last(layer(product, x, weight, bias, out, activation, axis, len(space)))


# Without a bias Micro sums int16 in 64 bits whatever the option says, though LiteRT heeds it.
operator("TRANSPOSE_CONV", on=(*FLOAT, *QUANTIZED), data=2, ignores=("quantized_bias_type",))(
    partial(_transposed_convolution, (3, 0, 1, 2))
)
operator("CONV_3D_TRANSPOSE", on=FLOAT, data=2)(partial(_transposed_convolution, (4, 3, 0, 1, 2)))


def _pooling(
    is_average: bool,
    x: Input,
    *,
    out: Declared,
    filter_height: int = 0,
    filter_width: int = 0,
    fused_activation_function: int = NONE,
    **steps: int,
) -> Tensor:
    x, bounds = _channels_first(x), bounds_of(fused_activation_function)
    window = _window(x.shape[2:], (filter_height, filter_width), **steps)
    lowest = functions.identity("max", x.dtype).item()
    y = _average(x, window) if is_average else pool("max", x, window, lowest)
    if not x.is_quantized:
        return _channels_last(bounded(y, *bounds))
    check_same_grid(x, out)
    return _channels_last(Target.of(out, bounds).clamped(y))


operator("AVERAGE_POOL_2D", on=(*FLOAT, *QUANTIZED))(partial(_pooling, True))
operator("MAX_POOL_2D", on=(*FLOAT, *QUANTIZED))(partial(_pooling, False))


def _average(x: Input, window: Window) -> Tensor:
    """Of the elements inside the image. Integers round away from zero."""
    sums = pool("add", x.cast(np.int32) if x.is_quantized else x, window, 0)
    if all(amount == 0 for amount in (*window.before, *window.after)):
        count = full((), window.kernel[0] * window.kernel[1], sums.dtype)
    else:
        count = pool("add", full(x.shape[2:], 1, sums.dtype), window, 0)
    if not x.is_quantized:
        return sums / count
    if x.declared.was_unsigned:  # None of those sums is negative, so ties go up.
        return (sums + 128 * count + count / 2) / count - 128
    return where(sums > 0, sums + count / 2, sums - count / 2) / count
