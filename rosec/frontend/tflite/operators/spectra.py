"""TensorFlow Lite Micro's signal operators between a frame and its spectrum.

A spectrum has the real and the imaginary part of each frequency side by side, on its last axis.
"""

import numpy as np

from rosec.building.builder import agree, check, require
from rosec.building.control import Tensors, branch, scan
from rosec.building.tensor import Tensor, scalar, where
from rosec.dialects import index
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.formulas import maximum
from rosec.frontend.tflite import fft
from rosec.frontend.tflite.custom_options import check_range
from rosec.frontend.tflite.file import Declared
from rosec.frontend.tflite.fractions import highest_bit, power_of_two
from rosec.frontend.tflite.table import FLOAT, custom_operator
from rosec.frontend.tflite.values import Input

_TRANSFORMED = (*FLOAT, "int16", "int32")


@custom_operator("SignalFftAutoScale", on=("int16",))
def auto_scale(x: Tensor, *, outputs: tuple[Declared, ...]) -> list[Tensor]:
    """The frame, shifted left until it fills 16 bits, and the places."""
    check(x.rank == 1 and x.size != 0, "its input must be one frame, of rank 1")
    largest = abs(x.cast(np.int32)).reduce("max", [0])
    (peak,) = branch(largest < 2**15, lambda: [largest], lambda: [_wrapped_peak(x)])
    places = where(peak > 0, 14 - highest_bit(peak, 0, 14), 0)
    return [x * power_of_two(places).cast(np.int16), places.reshape(outputs[-1].shape)]


def _wrapped_peak(x: Tensor) -> Tensor:
    """Micro keeps the largest magnitude in 16 bits, so -32768 makes it forget what came before."""

    def step(time: Dim, peaks: Tensors) -> Tensors:
        sample, peak = x.at(0, time).cast(np.int32), peaks[0].cast(np.int32)
        return [where(sample > peak, sample, maximum(peak, -sample)).cast(np.int16)]

    return scan(x.shape[0], [scalar(0, np.int16)], step)[0].cast(np.int32)


@custom_operator("SignalRfft", on=_TRANSFORMED)
def rfft(x: Input, *, T: int, fft_length: int) -> Tensor:
    x.declared.check_stated_type(T)
    fft.check_length(fft_length)
    *leading, size = x.shape
    require(fft_length - size, f"its frames are longer than its fft_length, {fft_length}")
    frames = x.reshape([index.product(leading), size]).pad([0], [fft_length - size])
    return fft.real_transform(frames, fft_length).reshape([*leading, fft_length + 2])


@custom_operator("SignalIrfft", on=_TRANSFORMED)
def irfft(x: Input, *, T: int, fft_length: int) -> Tensor:
    x.declared.check_stated_type(T)
    fft.check_length(fft_length)
    *leading, size = x.shape
    agree(size, fft_length + 2, f"an fft_length of {fft_length} needs {fft_length + 2} numbers")
    spectra = x.reshape([index.product(leading), fft_length // 2 + 1, 2])
    return fft.inverse_real_transform(spectra, fft_length).reshape([*leading, fft_length])


@custom_operator("SignalEnergy", on=("int16",))
def energy(x: Tensor, *, out: Declared, start_index: int, end_index: int) -> Tensor:
    """It is 0 outside the range."""
    check(x.rank == len(out.shape) == 1, "its input and its result must have rank 1")
    (size,), frequencies = out.shape, known.fixed(x.size, "length") // 2
    check_range("end_index", end_index, 0, min(size, frequencies))
    check_range("start_index", start_index, 0, end_index)
    real, imaginary = (
        x.slice(0, 2 * start_index + part, end_index - start_index, 2).cast(np.int32)
        for part in range(2)
    )
    squares = (real * real + imaginary * imaginary).bitcast(np.uint32)
    return squares.pad([start_index], [size - end_index])
