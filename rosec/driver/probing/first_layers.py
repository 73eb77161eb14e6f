"""The inputs for which a layer's sums are of the size that its activation wants.

Many models have their scaling folded into their first weights, and their offsets into its bias.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from rosec.dialects import nn
from rosec.dialects.arrays import Array

_LARGEST_SOLVED = 1 << 20
_LARGE_BIAS = 2
"""In standard deviations. A smaller one is the layer's own, and hides no offset."""


def operand_of_layer(
    op: nn.ContractOp | nn.ConvOp, operands: Sequence[Array], at: int, wanted: Array | None
) -> tuple[Array, Array]:
    """The centre and the spread of each feature of operand number `at`.

    `wanted` has the centre of the result, then that plus a standard deviation; NaN if unknown.
    """
    view = _as_matrix(op, operands, at)
    if view is None or wanted is None:
        return np.zeros(()), np.ones(())
    taps, result_axes, shape = view
    columns = np.moveaxis(wanted, [axis + 1 for axis in result_axes], range(-len(result_axes), 0))
    columns = columns.reshape(2, -1, taps.shape[1])
    with warnings.catch_warnings(action="ignore"):
        middle = np.nan_to_num(np.nanmean(columns[0], 0), posinf=0, neginf=0)
        width = np.nanmean(abs(columns[1] - columns[0]), 0)
    width = np.where(np.isfinite(width) & (width > 0), width, 1)
    taps = np.nan_to_num(taps.astype(np.float64), posinf=0, neginf=0) / width[:, None]
    # Each feature has an equal share in sums whose variance is 1.
    strengths = np.sqrt(np.square(taps).sum(2).mean(1) * len(taps))
    spread = np.where(strengths > 0, 1 / strengths, 1)
    matrix, offsets = (taps.sum(2) * spread[:, None]).T, middle / width
    centre = np.zeros(len(taps))
    is_solvable = matrix.size <= _LARGEST_SOLVED and np.isfinite(matrix).all()
    if is_solvable and np.sqrt(np.square(offsets).mean()) > _LARGE_BIAS:
        centre = np.linalg.lstsq(matrix, offsets, rcond=1e-3)[0]
    # Coarsely, so that the last bits of a linear algebra library do not reach the inputs.
    spread_kept = np.exp2(np.rint(4 * np.log2(spread)) / 4)
    centre = np.rint(16 * centre * spread / spread_kept) / 16 * spread_kept
    return centre.reshape(shape), spread_kept.reshape(shape)


def _as_matrix(
    op: nn.ContractOp | nn.ConvOp, operands: Sequence[Array], at: int
) -> tuple[Array, list[int], list[int]] | None:
    """The weights as `[features, results, window]`, the results' axes, and the features' shape."""
    weights = operands[1 - at]
    if isinstance(op, nn.ConvOp):
        if at or op.groups.data != 1:
            return None
        taps = weights.reshape(*weights.shape[:2], -1).swapaxes(0, 1)
        return taps, [1], [len(taps), *[1] * (weights.ndim - 2)]
    data, own, result = op.subscripts[at], op.subscripts[1 - at], op.subscripts[2]
    summed, made = ([x for x in letters if x in own] for letters in (data, result))
    if sorted(summed + made) != sorted(own):
        return None
    shape = [n if x in summed else 1 for x, n in zip(data, operands[at].shape, strict=True)]
    ordered = weights.transpose([own.index(letter) for letter in summed + made])
    return ordered.reshape(int(np.prod(shape)), -1, 1), [*map(result.index, made)], shape
