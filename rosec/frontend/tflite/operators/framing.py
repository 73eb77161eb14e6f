"""TensorFlow Lite Micro's signal operators that cut a stream into frames, or join frames."""

import numpy as np

from rosec.building.builder import check
from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, concat, constant, iota, where
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.formulas import minimum
from rosec.frontend.tflite.custom_options import check_range
from rosec.frontend.tflite.file import Declared
from rosec.frontend.tflite.integers import saturated, shift_right
from rosec.frontend.tflite.table import FLOAT, Layouts, custom_operator
from rosec.frontend.tflite.values import check_type, element_type

_SAMPLES = ("int16",)
_COUNTER = (), np.int32


@custom_operator("SignalWindow", on=_SAMPLES)
def window(x: Tensor, weights: Tensor, *, shift: int) -> Tensor:
    check_type(weights, "int16", "weights")
    check_range("shift", shift, 0, 31)
    frames = x.reshape([x.size // weights.size, weights.size]).cast(np.int32)
    products = frames * weights.reshape([weights.size]).cast(np.int32)
    return saturated(shift_right(products, shift), np.int16).reshape(x.shape)


def _after_history(memory: list[Tensor], x: Tensor) -> Tensor:
    """The remembered samples and then the new. As many of the latest are remembered in turn."""
    joined = concat([memory[0], x], -1)
    memory[0] = joined.slice(-1, x.shape[-1], memory[0].shape[-1]).conform(memory[0].shape)
    return joined


def _delay_line(x: Declared, delay_length: int) -> Layouts:
    check_range("delay_length", delay_length)
    return [((*x.shape[:-1], delay_length), np.int16)]


@custom_operator("SignalDelay", on=_SAMPLES, remembers=_delay_line)
def delay(x: Tensor, *, memory: list[Tensor], delay_length: int) -> Tensor:
    return _after_history(memory, x).slice(-1, 0, x.shape[-1])


def _unfinished_frame(x: Declared, frame_size: int, frame_step: int, prefill: int) -> Layouts:
    """Without the zeros of a prefill, frames start where steps do, and the first few are short."""
    check_range("frame_size", frame_size, 1)
    check_range("frame_step", frame_step, 1, frame_size if prefill else 2**31 - 1)
    if prefill:
        return [((*x.shape[:-1], frame_size - frame_step), np.int16)]
    return [((*x.shape[:-1], (frame_size - 1) // frame_step * frame_step), np.int16), _COUNTER]


@custom_operator("SignalFramer", on=_SAMPLES, remembers=_unfinished_frame)
def framer(
    x: Tensor, *, memory: list[Tensor], frame_size: int, frame_step: int, prefill: int
) -> list[Tensor]:
    """The frames, and whether all are complete. One that is not is zeros."""
    count, rest = divmod(known.fixed(x.shape[-1], "number of samples"), frame_step)
    check(count and not rest, f"its samples are no multiple of its frame_step, {frame_step}")
    steps = iota(count).unsqueeze(1)
    frames = _after_history(memory, x).take(-1, steps * frame_step + iota(frame_size))
    if prefill:
        return [frames, constant(True)]
    seen, needed = memory[1], (frame_size - 1) // frame_step
    memory[1] = minimum(seen + count, needed)
    return [where(steps.cast(np.int32) + seen >= needed, frames, 0), seen >= needed]


def _tail(x: Declared, T: int, frame_step: int) -> Layouts:
    check(len(x.shape) >= 2, "its input must have an axis of frames, and one of samples")
    x.check_stated_type(T)
    check_range("frame_step", frame_step, 1, x.shape[-1])
    return [((*x.shape[:-2], x.shape[-1] - frame_step), element_type(x))]


@custom_operator("SignalOverlapAdd", on=(*FLOAT, *_SAMPLES), remembers=_tail)
def overlap_add(x: Tensor, *, memory: list[Tensor], T: int, frame_step: int) -> Tensor:
    *streams, count, size = x.shape

    def step(time: Dim, tails: Tensors) -> Tensors:
        frame, tail = x.at(x.rank - 2, time), tails[0].pad([0], [frame_step])
        frame = frame.conform(tail.shape)
        if x.dtype.kind == "f":
            total = frame + tail
        else:
            total = saturated(frame.cast(np.int32) + tail.cast(np.int32), np.int16)
        return [total.slice(-1, frame_step, size - frame_step), total.slice(-1, 0, frame_step)]

    memory[0], finished = scan(count, memory, step)
    return finished.move_axis(0, -2).reshape([*streams, count * frame_step])


def _context(
    x: Declared,
    num_channels: int,
    stacker_left_context: int,
    stacker_right_context: int,
    stacker_step: int,
) -> Layouts:
    check_range("num_channels", num_channels, 1)
    check_range("stacker_left_context", stacker_left_context)
    check_range("stacker_right_context", stacker_right_context)
    earlier = stacker_left_context + stacker_right_context
    check_range("stacker_step", stacker_step, 1, earlier + 1)
    return [((earlier, num_channels), np.int16), _COUNTER]


@custom_operator("SignalStacker", on=_SAMPLES, remembers=_context)
def stacker(
    x: Tensor,
    *,
    memory: list[Tensor],
    num_channels: int,
    stacker_left_context: int,
    stacker_right_context: int,
    stacker_step: int,
) -> list[Tensor]:
    """The latest frames side by side, and whether they are due. If not, they are zeros."""
    frame, (earlier, countdown) = x.conform([num_channels]).unsqueeze(0), memory
    # The countdown never reaches 0 again. The first frame also stands for all before it.
    is_first = countdown.equals(0)
    frames = concat([where(is_first, frame, earlier), frame], 0)
    countdown = where(is_first, stacker_right_context + 1, countdown)
    is_due = countdown.equals(1)
    memory[0] = frames.slice(0, 1, earlier.shape[0])
    memory[1] = where(is_due, stacker_step, countdown - 1)
    return [where(is_due, frames, 0).reshape([frames.size]), is_due]
