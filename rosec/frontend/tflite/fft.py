"""Transforms of real signals, with the roundings of TensorFlow Lite Micro, which are KISS FFT's.

Complex numbers are `[rows, 2, ...]`, the real parts first. In integers, each stage divides by its
radix and sums wrap. The stages are in Stockham's order, so every address is affine.
"""

import math

import numpy as np

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.building.tensor import Operand, Tensor, concat, constant, full, stack
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.frontend.tflite.integers import shift_right

_FORWARD, _INVERSE = -1, 1
"""The sign of the exponent."""


def real_transform(x: Tensor, length: int) -> Tensor:
    """From `[rows, length]` to `[rows, length / 2 + 1, 2]`. Integers come divided by the length."""
    rows, count = x.shape[0], length // 2
    z = _transform(x.reshape([rows, count, 2]).move_axis(2, 1), count, _FORWARD)
    shared, turned = _untangled(z, count, _FORWARD)
    lower = _half(_promoted(shared) + _promoted(turned)).cast(x.dtype)
    upper = _half(_conjugate(_promoted(shared) - _promoted(turned))).cast(x.dtype)
    real, imaginary = _divided(z.slice(2, 0, 1), 2).chunks(1, 2)
    zero = full([rows, 1, 1], 0, x.dtype)
    first, last = (concat([part, zero], 1) for part in (real + imaginary, real - imaginary))
    return concat([first, *_both_halves(lower, upper, count), last], 2).move_axis(1, 2)


def inverse_real_transform(x: Tensor, length: int) -> Tensor:
    """From `[rows, length / 2 + 1, 2]` to `[rows, length]`, divided by the length."""
    z, count = x.move_axis(2, 1), length // 2
    shared, turned = _untangled(z, count, _INVERSE)
    first, last = (z.slice(1, 0, 1).slice(2, at, 1) for at in (0, count))
    ends = _divided(concat([first + last, first - last], 1), 2)
    halves = _both_halves(shared + turned, _conjugate(shared - turned), count)
    y = _transform(concat([ends, *halves], 2), count, _INVERSE)
    y = y.move_axis(1, 2).reshape([x.shape[0], length])
    return y / length if x.dtype.kind == "f" else y


def check_length(length: int) -> None:
    most = limits.FOURIER_LENGTH
    check(4 <= length <= most, f"its fft_length is {length}, and must be from 4 to {most:,}")
    is_smooth = length % 2 == 0 and math.prod(_radices(length // 2)) == length // 2
    check(is_smooth, f"its fft_length is {length}, and must be even, with no prime factor above 5")


def _untangled(z: Tensor, count: int, sign: int) -> tuple[Tensor, Tensor]:
    """Two terms whose sum is at 1 to `count / 2`, and whose difference at the mirror images."""
    half = count // 2
    near = _divided(z.slice(2, 1, half), 2)
    far = _divided(_conjugate(z.slice(2, count - 1, half, -1)), 2)
    phases = sign * math.pi * (np.arange(1, half + 1) / count + 0.5)
    return near + far, _rotated(near - far, phases)


def _both_halves(lower: Tensor, upper: Tensor, count: int) -> list[Tensor]:
    """In order. Where they meet, the upper one counts."""
    return [lower.slice(2, 0, (count - 1) // 2), upper.flip(2)]


def _radices(count: int) -> list[int]:
    """Of the stages, as they run. The order decides the roundings."""
    found: list[int] = []
    for radix in (4, 2, 3, 5):
        while count % radix == 0:
            found.insert(0, radix)
            count //= radix
    return found


def _transform(z: Tensor, count: int, sign: int) -> Tensor:
    rows, radices, done = z.shape[0], _radices(count), 1
    z = _divided(z, radices[0])
    # A stage divides for the next, which saves a pass over the data.
    for radix, following in zip(radices, [*radices[1:], 1], strict=True):
        left = count // (done * radix)
        terms = z.reshape([rows, 2, done, radix, left]).move_axis(3, 2)
        if done > 1:
            powers = np.outer(np.arange(radix), np.arange(done) * left)[..., None]
            terms = _rotated(terms, _phases(powers, count, sign))
        terms = terms.reshape([rows, 2, radix, count // radix])
        z, done = _butterflies(terms, radix, count, sign, following), done * radix
    return z.reshape([rows, 2, count])


def _butterflies(terms: Tensor, radix: int, count: int, sign: int, divisor: int) -> Tensor:
    """The transform along axis 2, divided by `divisor`."""
    parts = terms.chunks(2, radix)
    if radix % 2:
        roots = _roots(_phases(np.arange(3) * (count // radix), count, sign), terms.dtype)
        results = (_three if radix == 3 else _five)(parts, *roots)
        return concat([_divided(each, divisor) for each in results], 2)
    # Broadcast before adding, so that each result is one formula and no sum is stored.
    a, b, *others = (x.expand([*x.shape[:2], 2, x.shape[3]]) for x in parts)
    signs = constant([[1], [-1]], terms.dtype)
    if radix == 2:
        return _divided(a + b * signs, divisor)
    c, d = others
    even = (a + c) + (b + d) * signs
    odd = (a - c) + (b - d).flip(1) * (_by_part(-sign, sign, a) * signs)
    return stack([_divided(even, divisor), _divided(odd, divisor)], 3)


def _three(parts: list[Tensor], cosines: Array, sines: Array) -> list[Tensor]:
    a, b, c = parts
    total = b + c
    middle, side = a - _half(total), _times_i(_scaled(b - c, sines[1].item()))
    return [a + total, middle + side, middle - side]


def _five(parts: list[Tensor], cosines: Array, sines: Array) -> list[Tensor]:
    a, b, c, d, e = parts
    (_, cos_1, cos_2), (_, sin_1, sin_2) = cosines.tolist(), sines.tolist()
    outer, inner, outer_gap, inner_gap = b + e, c + d, b - e, c - d
    near = a + _scaled(outer, cos_1) + _scaled(inner, cos_2)
    far = a + _scaled(outer, cos_2) + _scaled(inner, cos_1)
    near_side = _times_i(_scaled(outer_gap, sin_1) + _scaled(inner_gap, sin_2))
    far_side = _times_i(_scaled(outer_gap, sin_2) - _scaled(inner_gap, sin_1))
    return [a + (outer + inner), near + near_side, far + far_side, far - far_side, near - near_side]


def _phases(powers: Array, count: int, sign: int) -> Array:
    return np.asarray(sign * 2 * math.pi * powers / count)


def _roots(phases: Array, dtype: DType) -> tuple[Array, Array]:
    """Cosines and sines, from the C library: at 60 degrees, the last bit decides a tie."""
    current().reserve(2 * phases.size * dtype.itemsize)
    parts = np.array([np.vectorize(function)(phases) for function in (math.cos, math.sin)])
    if dtype.kind != "f":
        parts = np.floor(0.5 + np.iinfo(dtype.name).max * parts)
    return parts[0].astype(dtype), parts[1].astype(dtype)


def _rotated(z: Tensor, phases: Array) -> Tensor:
    """Times `exp(i * phases)`, with one rounding for each part."""
    cosines, sines = (_widened(constant(part)) for part in _roots(phases, z.dtype))
    across = _widened(z.flip(1)) * sines
    return _rounded(_widened(z) * cosines + across * _by_part(-1, 1, across), z.dtype)


def _by_part(real: int, imaginary: int, like: Tensor) -> Tensor:
    return constant([real, imaginary], like.dtype).along(1, like.rank)


def _conjugate(z: Tensor) -> Tensor:
    return z * _by_part(1, -1, z)


def _times_i(z: Tensor) -> Tensor:
    return z.flip(1) * _by_part(-1, 1, z)


def _promoted(x: Tensor) -> Tensor:
    """As C would before adding."""
    return x if x.dtype.kind == "f" else x.cast(np.int32)


def _widened(x: Tensor) -> Tensor:
    """So that it holds a product."""
    return x if x.dtype.kind == "f" else x.cast(f"i{2 * x.dtype.itemsize}")


def _rounded(product: Tensor, dtype: DType) -> Tensor:
    if dtype.kind == "f":
        return product
    places = 8 * dtype.itemsize - 1
    return shift_right(product + 2 ** (places - 1), places).cast(dtype)


def _scaled(x: Tensor, fraction: Operand) -> Tensor:
    return _rounded(_widened(x) * fraction, x.dtype)


def _divided(x: Tensor, divisor: int) -> Tensor:
    """Floats need no headroom, and stay as they are."""
    if x.dtype.kind == "f" or divisor == 1:
        return x
    return _scaled(x, np.iinfo(x.dtype.name).max // divisor)


def _half(x: Tensor) -> Tensor:
    return x * 0.5 if x.dtype.kind == "f" else shift_right(x, 1)
