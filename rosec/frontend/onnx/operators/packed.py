"""`DequantizePacked`: GGUF's blocks of small integers and their scales, decoded in float32."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto

from rosec.building.builder import check, choose
from rosec.building.tensor import Tensor, apply, concat, constant, where
from rosec.frontend.onnx.table import operator
from rosec.frontend.onnx.tensors import element_type

_NONLINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_FP4_LEVELS = tuple(sign * level for sign in (1, -1) for level in (0, 1, 2, 3, 4, 6, 8, 12))
"""Twice the numbers of E2M1, so its scales are halved."""


class _Blocks:
    """Each method takes offsets in bytes, and gives a row for each block."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows

    def bytes(self, start: int, count: int) -> Tensor:
        return self._rows.slice(1, start, count).cast(np.int32)

    def signed(self, start: int, count: int) -> Tensor:
        return self._rows.slice(1, start, count).bitcast(np.int8)

    def real(self, start: int, width: int = 2) -> Tensor:
        places = constant(256 ** np.arange(width), np.uint32)
        bits = (self.bytes(start, width).cast(np.uint32) * places).reduce("add", [1], keep=True)
        return bits.cast(f"u{width}").bitcast(f"f{width}").cast(np.float32)

    def fields(self, start: int, count: int, bits: int, run: int) -> Tensor:
        """A run of so many bytes gives the lowest field of each, then the next of each."""
        runs = self.bytes(start, count).reshape([self._rows.shape[0], count // run, 1, run])
        shifts = constant(np.arange(0, 8, bits)[:, None], np.int32)
        return _flat(apply("shr", runs, shifts) & (2**bits - 1))


def _flat(x: Tensor) -> Tensor:
    return x.reshape([x.shape[0], math.prod(x.shape[1:])])


def _times(scales: Tensor, steps: Tensor) -> Tensor:
    """Each scale serves an equal part of its row."""
    spread = scales.cast(np.float32).repeat(1, steps.shape[1] // scales.shape[1])
    return spread * steps.cast(np.float32)


def _looked_up(table: Sequence[float], codes: Tensor) -> Tensor:
    return constant(table, np.float32).take(0, codes.cast(np.int64))


def _linear(bits: int, has_offset: bool, b: _Blocks) -> Tensor:
    start = 2 + 2 * has_offset
    steps = b.fields(start + 4 * (bits == 5), 16, 4, 16)
    if bits == 5:
        steps += 16 * b.fields(start, 4, 1, 1)
    if has_offset:
        return _times(b.real(0), steps) + b.real(2)
    return _times(b.real(0), steps - 2 ** (bits - 1))


def _with_minima(d: Tensor, scales: Tensor, steps: Tensor, m: Tensor, minima: Tensor) -> Tensor:
    lowest = _times(m, minima).repeat(1, steps.shape[1] // minima.shape[1])
    return _times(_times(d, scales), steps) - lowest


def _q2_k(b: _Blocks) -> Tensor:
    scales, minima = b.fields(0, 16, 4, 16).chunks(1, 2)
    return _with_minima(b.real(80), scales, b.fields(16, 64, 2, 32), b.real(82), minima)


def _q3_k(b: _Blocks) -> Tensor:
    scales = b.fields(96, 8, 4, 8) + 16 * b.fields(104, 4, 2, 4) - 32
    steps = b.fields(32, 64, 2, 32) + 4 * b.fields(0, 32, 1, 32) - 4
    return _times(_times(b.real(108), scales), steps)


def _q4_k(bits: int, b: _Blocks) -> Tensor:
    steps = b.fields(16 + 32 * (bits == 5), 128, 4, 32)
    if bits == 5:
        steps += 16 * b.fields(16, 32, 1, 32)
    # Four factors have six bits of a byte. The next four have a nibble, and the two bits left.
    pairs = zip(b.bytes(4, 8).chunks(1, 2), b.fields(12, 4, 4, 4).chunks(1, 2), strict=True)
    scales, minima = (concat([x & 63, low + 16 * apply("shr", x, 6)], 1) for x, low in pairs)
    return _with_minima(b.real(0), scales, steps, b.real(2), minima)


def _q6_k(b: _Blocks) -> Tensor:
    steps = b.fields(0, 128, 4, 64) + 16 * b.fields(128, 64, 2, 32) - 32
    return _times(_times(b.real(208), b.signed(192, 16)), steps)


def _iq4_nl(b: _Blocks) -> Tensor:
    return _times(b.real(0), _looked_up(_NONLINEAR_LEVELS, b.fields(2, 16, 4, 16)))


def _iq4_xs(b: _Blocks) -> Tensor:
    scales = _times(b.real(0), b.fields(4, 4, 4, 1) + 16 * b.fields(2, 2, 2, 1) - 32)
    return _times(scales, _looked_up(_NONLINEAR_LEVELS, b.fields(8, 128, 4, 16)))


def _tq1_0(b: _Blocks) -> Tensor:
    """A byte is a fraction of 256, whose digits in base 3 are the numbers."""

    def digits(start: int, count: int, places: int) -> Tensor:
        powers = constant(3 ** np.arange(places)[:, None], np.int32)
        return _flat(apply("shr", 3 * (b.bytes(start, count).unsqueeze(1) * powers & 255), 8))

    return _times(
        b.real(52), concat([digits(0, 32, 5), digits(32, 16, 5), digits(48, 4, 4)], 1) - 1
    )


def _mxfp4(b: _Blocks) -> Tensor:
    scales = _looked_up([2.0 ** (code - 128) for code in range(256)], b.bytes(0, 1))
    return _times(scales, _looked_up(_FP4_LEVELS, b.fields(1, 16, 4, 16)))


def _nvfp4(b: _Blocks) -> Tensor:
    """Its scales are E4M3 without a sign, and NaN counts as 0."""
    halves = [math.ldexp(m + 8 * (e > 0), max(e, 1) - 11) for e in range(16) for m in range(8)]
    scales = _looked_up([*halves[:-1], 0, *halves], b.bytes(0, 4))
    return _times(scales, _looked_up(_FP4_LEVELS, b.fields(4, 32, 4, 8)))


_FORMATS: dict[str, tuple[int, int, Callable[[_Blocks], Tensor]]] = {
    "gguf:q1_0": (128, 18, lambda b: where(b.fields(2, 16, 1, 1) > 0, b.real(0), -b.real(0))),
    "gguf:q2_0": (64, 18, lambda b: _times(b.real(0), b.fields(2, 16, 2, 1) - 1)),
    "gguf:q4_0": (32, 18, partial(_linear, 4, False)),
    "gguf:q4_1": (32, 20, partial(_linear, 4, True)),
    "gguf:q5_0": (32, 22, partial(_linear, 5, False)),
    "gguf:q5_1": (32, 24, partial(_linear, 5, True)),
    "gguf:q8_0": (32, 34, lambda b: _times(b.real(0), b.signed(2, 32))),
    "gguf:q8_1": (32, 36, lambda b: _times(b.real(0), b.signed(4, 32))),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, partial(_q4_k, 4)),
    "gguf:q5_k": (256, 176, partial(_q4_k, 5)),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, lambda b: _times(b.real(0, 4), b.signed(4, 256))),
    "gguf:iq4_nl": (32, 18, _iq4_nl),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq1_0": (256, 54, _tq1_0),
    "gguf:tq2_0": (256, 66, lambda b: _times(b.real(64), b.fields(0, 64, 2, 32) - 1)),
    "gguf:mxfp4": (32, 17, _mxfp4),
    "gguf:nvfp4": (64, 36, _nvfp4),
}
"""A block's elements, bytes and decoder. IQ1 to IQ3 are left out: they need large codebooks."""


@operator("DequantizePacked")
def dequantize_packed(
    x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = TensorProto.FLOAT
) -> Tensor:
    elements, size, decode = choose("format", format, _FORMATS)
    check(x.dtype == np.uint8 and x.rank == 1, "the blocks must be a vector of uint8")
    check((dtype := element_type(output_dtype)).kind == "f", "output_dtype must be a real type")
    check(
        shape and min(shape) >= 0 and shape[-1] % elements == 0,
        f"shape must be sizes, of which the last is a multiple of {elements}",
    )
    count = math.prod(shape) // elements
    rows = x.conform([count * size]).reshape([count, size])
    return decode(_Blocks(rows)).reshape(shape).cast(dtype)
