"""The layouts of int8 weights that several routines read."""

import numpy as np

from rosec.dialects.arrays import Array


def deinterleaved(weights: Array, depth: int, run: int) -> Array:
    """As `[filter, depth]`, from four filters at a time with `run` weights of each in a row."""
    runs = weights.reshape(-1, depth // run, 4, run)
    return runs.swapaxes(1, 2).reshape(-1, depth).astype(np.int64)


def high_of_pair(low: Array, top: Array) -> Array:
    """`high`, from the two signed bytes of the int16 `256 * high + low`.

    A negative `low` has borrowed 1 from the top byte.
    """
    return np.asarray(top + (low < 0))
