"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rosec.building import windows
from rosec.building.builder import check, check_choice, larger, require, smaller
from rosec.building.indices import checked
from rosec.building.phases import Phases
from rosec.building.tensor import Tensor, concat, full, grid, scatter, where
from rosec.building.windows import Window
from rosec.dialects import functions, index, nn
from rosec.dialects.index import Dim, Shape
from rosec.dialects.types import dtype_of
from rosec.frontend import known
from rosec.frontend.formulas import is_nan, mean, p_norm
from rosec.frontend.onnx.table import operator

Integers = Sequence[int] | None


def window_over(
    space: Shape,
    *,
    kernel_shape: Sequence[Dim],
    auto_pad: str = "NOTSET",
    pads: Sequence[Dim] | None = None,
    strides: Integers = None,
    dilations: Integers = None,
) -> Window:
    """The attributes that every sliding operator has."""
    check_choice("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    rank, kernel = len(space), [known.fixed(width, "kernel") for width in kernel_shape]
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    fits = len(kernel) == len(strides) == len(dilations) == rank > 0 and len(pads) == 2 * rank
    check(fits, f"the kernel, strides, dilations or pads do not match {rank} spatial axes")
    check(min(*kernel, *strides, *dilations) > 0, "kernel, strides and dilations must be positive")
    check(all(map(index.nonnegative, pads)), "pads must not be negative")
    check(auto_pad == "NOTSET" or set(pads) == {0}, "pads and auto_pad exclude each other")
    window = Window(kernel, strides, dilations, pads[:rank], pads[rank:])
    if not auto_pad.startswith("SAME"):
        return window
    totals = list(map(windows.same_padding, space, window.spans, strides))
    before = [_first_half(total, auto_pad) for total in totals]
    return replace(
        window, before=before, after=[t - b for t, b in zip(totals, before, strict=True)]
    )


def _first_half(total: Dim, auto_pad: str) -> Dim:
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2


def weight_window(x: Tensor, weight: Tensor, attributes: dict[str, Any]) -> Window:
    kernel = list(weight.shape[2:])
    stated = attributes.get("kernel_shape", kernel)
    check(stated == kernel, f"kernel_shape {stated} does not match the weight")
    return window_over(x.shape[2:], **{**attributes, "kernel_shape": kernel})


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.conform(y.shape[1:2]).along(0, y.rank - 1)


@operator("Conv", wide=True)
def conv(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, group: int, **sliding: Any
) -> Tensor:
    return with_bias(windows.convolve(x, weight, weight_window(x, weight, sliding), group), bias)


@operator("ConvTranspose", wide=True)
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    auto_pad: str,
    output_padding: Integers = None,
    output_shape: Integers = None,
    **sliding: Any,
) -> Tensor:
    check_choice("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    window = weight_window(x, weight, sliding)
    extras = output_padding or [0] * window.rank
    check(len(extras) == window.rank, "output_padding needs a number for each spatial axis")
    starts, counts = [], []
    for axis, (extent, stride) in enumerate(zip(x.shape[2:], window.strides, strict=True)):
        whole = (extent - 1) * stride + window.spans[axis] + extras[axis]
        start, count = window.before[axis], whole - window.before[axis] - window.after[axis]
        if output_shape or auto_pad.startswith("SAME"):
            count = output_shape[axis - window.rank] if output_shape else extent * stride
            start = _first_half(larger(whole - count, 0), auto_pad)
        require(count - 1, f"the result would have an extent of {count}")
        starts.append(start)
        counts.append(count)
    if group == 1 and set(window.dilations) == {1} and all(map(_is_dequantized, (x, weight))):
        # As one convolution and its bias, it is a layer like any other to `use-integers`.
        phases = Phases(replace(window, before=starts), tuple(counts))
        if bias is not None:
            bias = concat([bias.conform(weight.shape[1:2])] * phases.count, 0)
        return phases.interleaved(with_bias(phases.convolve(x, weight), bias))
    y = windows.convolve_transposed(x, weight, window, group)
    for axis, (start, count) in enumerate(zip(starts, counts, strict=True), 2):
        y = windows.crop_or_pad(y, axis, start, count)
    return with_bias(y, bias)


def _is_dequantized(x: Tensor) -> bool:
    """Whether it is bytes, less a zero point, times a scale."""
    value = x.value
    for function in ("mul", "cast", "sub", "cast"):
        if isinstance(op := value.owner, nn.MapOp) and op.function.data == function:
            value = op.operands[0]
    return dtype_of(value).name in ("int8", "uint8")


def _rounded_up(window: Window, space: Shape, ceil_mode: int) -> Window:
    """Pad further for a last, partial position, unless that would start in the padding."""
    if not ceil_mode:
        return window
    lists = zip(window.after, window.strides, window.spans, strict=True)
    after = [larger(pad, smaller(pad + step - 1, span - 1)) for pad, step, span in lists]
    positions = replace(window, after=after).positions(space)
    for axis, count in enumerate(positions):
        reach = (count - 1) * window.strides[axis] + window.spans[axis]
        if isinstance(needed := reach - window.before[axis] - space[axis], int):
            after[axis] = larger(window.after[axis], needed)
    return replace(window, after=after)


def _pool_windows(x: Tensor, ceil_mode: int, sliding: dict[str, Any]) -> tuple[Window, Window]:
    """The window with the padding that was asked for, and with what `ceil_mode` adds."""
    window = window_over(x.shape[2:], **sliding)
    exact = sliding["auto_pad"].startswith("SAME")
    return window, _rounded_up(window, x.shape[2:], ceil_mode and not exact)


@operator("MaxPool")
def max_pool(
    x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, outputs: int, **sliding: Any
) -> list[Tensor]:
    check_choice("storage_order", storage_order, 0, 1)
    _, window = _pool_windows(x, ceil_mode, sliding)
    lowest = functions.identity("max", x.dtype).item()
    y = windows.pool("max", x, window, lowest)
    if outputs < 2:
        return [y]
    space, seen = x.shape[2:], windows.patches(x, window, lowest)
    area = index.product(space)
    found = seen.equals(y.along(0, seen.rank)) | is_nan(seen)
    offsets = windows.patches(windows.flat_positions(space), window, area)
    first = where(found, offsets, area).reduce("min", range(x.rank, seen.rank))
    if storage_order:
        by_columns = windows.flat_positions(space[::-1]).transpose(*reversed(range(len(space))))
        first = by_columns.reshape([area]).take(0, first)
    return [y, first + windows.flat_positions(x.shape[:2]).along(0, x.rank) * area]


@operator("AveragePool", wide=True)
def average_pool(
    x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> Tensor:
    asked, window = _pool_windows(x, ceil_mode, sliding)
    sums, counted = windows.pool("add", x, window, 0), full(x.shape[2:], 1, x.dtype)
    if count_include_pad:
        counted = counted.pad(asked.before, asked.after, 1)
        added = [all_ - own for all_, own in zip(window.after, asked.after, strict=True)]
        check(
            set(added) == {0} or set(window.dilations) == {1},
            "with dilations, ceil_mode and count_include_pad together, ONNX's reference and its "
            "runtimes divide the last window differently; write the padding as pads",
        )
        window = replace(window, before=[0] * window.rank, after=added)
    if all(amount == 0 for amount in (*window.before, *window.after)):
        return sums / math.prod(window.kernel)
    return sums / windows.pool("add", counted, window, 0)


@operator("LpPool", wide=True)
def lp_pool(x: Tensor, *, p: int, ceil_mode: int = 0, **sliding: Any) -> Tensor:
    _, window = _pool_windows(x, ceil_mode, sliding)
    return p_norm(x, p, lambda powers: windows.pool("add", powers, window, 0))


@operator("GlobalAveragePool", wide=True)
def global_average_pool(x: Tensor) -> Tensor:
    return mean(x, range(2, x.rank), keep=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.reduce("max", range(2, x.rank), keep=True)


@operator("GlobalLpPool", wide=True)
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return p_norm(x, p, lambda powers: powers.reduce("add", range(2, x.rank), keep=True))


@operator("MaxUnpool")
def max_unpool(x: Tensor, indices: Tensor, shape: Tensor | None = None, **sliding: Any) -> Tensor:
    window = window_over(x.shape[2:], **sliding)
    lists = zip(
        x.shape[2:], window.strides, window.kernel, window.before, window.after, strict=True
    )
    natural = [*x.shape[:2], *((n - 1) * step + k - low - high for n, step, k, low, high in lists)]
    wanted = natural if shape is None else known.dims(shape, "output shape")
    zeros = full([index.product(wanted)], 0, x.dtype)
    return scatter("set", zeros, x, [checked(indices.conform(x.shape), zeros.size)]).reshape(wanted)


@operator("Col2Im", wide=True)
def col2im(x: Tensor, image_shape: Tensor, block_shape: Tensor, **sliding: Any) -> Tensor:
    space = tuple(known.dims(image_shape, "image shape"))
    window = window_over(space, kernel_shape=known.integers(block_shape, "block shape"), **sliding)
    leading = (x.shape[0], x.shape[1] // math.prod(window.kernel))
    blocks = x.reshape([*leading, *window.kernel, *window.positions(space)])
    batch, channel, *axes = grid(blocks.shape)
    lists = zip(axes, window.dilations, axes[window.rank :], window.strides, strict=False)
    inside = [tap * gap + position * step for tap, gap, position, step in lists]
    padded = map(index.total, zip(window.before, space, window.after, strict=True))
    image = scatter("add", full([*leading, *padded], 0, x.dtype), blocks, [batch, channel, *inside])
    for axis, extent in enumerate(space):
        image = image.slice(2 + axis, window.before[axis], extent)
    return image
