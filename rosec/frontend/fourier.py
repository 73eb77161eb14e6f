"""The discrete Fourier transform of `[..., parts, n]`, whose parts are real and perhaps imaginary.

A short transform is one product with a constant matrix. A longer one is split by Cooley and Tukey's
rule, or by Bluestein's if its length is a large prime, so the work is O(n log n).
"""

import math
import string

import numpy as np

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.building.tensor import Tensor, apply, concat, contract, emit, grid, scalar, stack
from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.frontend import known

_LONGEST_DIRECT = 64
"""Up to here one matrix product is about as fast as two smaller ones and the work between them."""
_LARGEST_DIRECT_PRIME = 127


def transform(x: Tensor, length: Dim, inverse: bool, count: Dim, parts: int = 2) -> Tensor:
    """The first `count` sums, not divided by the length. `x` is continued with zeros."""
    if not isinstance(length, int):
        return _product(x, _computed_matrix(x, length, inverse, count, parts))
    limit = limits.FOURIER_LENGTH
    check(length <= limit, f"a transform of {length:,} exceeds the limit of {limit:,}")
    sign, factor = (1 if inverse else -1), _first_factor(length)
    if length <= _LONGEST_DIRECT or factor == length <= _LARGEST_DIRECT_PRIME:
        if not isinstance(x.shape[-1], int):
            x = x.pad([0], [length - x.shape[-1]])
        given, wanted = (known.fixed(n, "length") for n in (x.shape[-1], count))
        roots = _roots(np.outer(np.arange(given), np.arange(wanted)), length, sign)
        matrix = np.stack([_parts(roots, 1), _parts(1j * roots, 1)])
        return _product(x, _table(matrix[: x.shape[-2], :, :parts], x))
    x = x.pad([0], [length - x.shape[-1]])
    y = _bluestein(x, length, sign) if factor == length else _split(x, length, factor, sign)
    return y.slice(-1, 0, count).slice(-2, 0, parts)


def _first_factor(length: int) -> int:
    """The largest short one up to the square root, or else the smallest prime."""
    factors = [f for f in range(2, math.isqrt(length) + 1) if length % f == 0]
    short = [factor for factor in factors if factor <= _LONGEST_DIRECT]
    return max(short) if short else min(factors, default=length)


def _roots(powers: Array, order: int, sign: int) -> Array:
    roots: Array = np.exp(sign * 2j * np.pi * (powers % order) / order)
    return roots


def _parts(numbers: Array, axis: int) -> Array:
    return np.stack([numbers.real, numbers.imag], axis)


def _table(numbers: Array, like: Tensor) -> Tensor:
    current().reserve(numbers.size * like.dtype.itemsize)
    table = nn.ConstantOp(numbers.astype(like.dtype))
    table.note = nn.FOURIER_TABLE
    return emit(table)


def _product(x: Tensor, matrix: Tensor) -> Tensor:
    leading = string.ascii_uppercase[: x.rank - 2]
    return contract(f"{leading}pj,pjqk->{leading}qk", x, matrix)


def _computed_matrix(x: Tensor, length: Dim, inverse: bool, count: Dim, parts: int) -> Tensor:
    """A symbolic length has no factors, so this is the whole matrix, computed in each call."""
    j, k = grid((x.shape[-1], count))
    turns = (j * k % length).cast(x.dtype) / scalar(length, x.dtype)
    angle = turns * (2 * math.pi if inverse else -2 * math.pi)
    cos, sin = apply("cos", angle), apply("sin", angle)
    rows = [[cos, sin]] if x.shape[-2] == 1 else [[cos, sin], [-sin, cos]]
    return stack([stack(row[:parts], 1) for row in rows], 0)


def _times(x: Tensor, numbers: Array) -> Tensor:
    """The complex product with constants that match the axes around the parts."""
    real, imaginary = (_table(part[..., None, :], x) for part in (numbers.real, numbers.imag))
    if x.shape[-2] == 1:
        return x * concat([real, imaginary], -2)
    return x * real + x.flip(-2) * concat([-imaginary, imaginary], -2)


def _split(x: Tensor, length: int, rows: int, sign: int) -> Tensor:
    """Transform the columns of a `rows` by `columns` matrix, turn, and transform its rows."""
    columns, leading = length // rows, x.shape[:-2]
    x = x.reshape([*x.shape[:-1], rows, columns]).move_axis(-1, -3)
    x = transform(x, rows, sign > 0, rows)
    x = _times(x, _roots(np.outer(np.arange(columns), np.arange(rows)), length, sign))
    x = transform(x.move_axis(-1, -3).move_axis(-2, -1), columns, sign > 0, columns)
    return x.move_axis(-3, -1).reshape([*leading, 2, length])


def _bluestein(x: Tensor, length: int, sign: int) -> Tensor:
    """As a cyclic convolution with a chirp, whose length is a power of 2."""
    padded = 1 << (2 * length - 2).bit_length()
    chirp = _roots(np.arange(length) ** 2, 2 * length, sign)
    kernel = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = _times(
        transform(_times(x, chirp), padded, False, padded), np.fft.fft(kernel) / padded
    )
    return _times(transform(spectrum, padded, True, length), chirp)
