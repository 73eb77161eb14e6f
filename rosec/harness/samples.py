"""Seeded random inputs for a model that came without any."""

import math

import numpy as np

from rosec.harness.arrays import Array
from rosec.harness.manifest import Argument, Manifest

OTHER_EXTENT = 16
"""For a symbolic dimension that is not the batch. It survives four halvings."""
BATCH_BYTES = 4 << 20


def batch_position(manifest: Manifest) -> int:
    """Among the dimensions. Only the passes find out which of them is the batch."""
    return manifest.dims.index(manifest.batch) if manifest.batch else 0


def affordable_batch(manifest: Manifest, wanted: int) -> int:
    """`wanted`, or fewer where samples are so large that it would take minutes and gigabytes."""
    arguments = (*manifest.inputs, *manifest.outputs)
    dims = _dims(manifest, 1)
    sample_bytes = sum(math.prod(each.shape_for(dims)) * each.dtype.itemsize for each in arguments)
    return min(wanted, max(2, BATCH_BYTES // max(1, sample_bytes)))


def random_inputs(
    manifest: Manifest, batch: int, seed: int = 0, other_extent: int = OTHER_EXTENT
) -> list[Array]:
    generator = np.random.default_rng(seed)
    dims = _dims(manifest, batch, other_extent)
    return [_random(generator, each, each.shape_for(dims)) for each in manifest.inputs]


def _dims(manifest: Manifest, batch: int, other_extent: int = OTHER_EXTENT) -> dict[str, int]:
    return {name: batch if name == manifest.batch else other_extent for name in manifest.dims}


def _random(generator: np.random.Generator, argument: Argument, shape: tuple[int, ...]) -> Array:
    dtype = argument.dtype
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        limits = np.iinfo(dtype)
        return np.asarray(generator.integers(limits.min, limits.max + 1, shape), dtype)
    # Wider integers are usually indices, lengths or masks, for which 0 and 1 are in range.
    return np.asarray(generator.integers(0, 2, shape), dtype)
