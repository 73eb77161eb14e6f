"""Threefry-2x32 with 20 rounds, the counter-based generator of Random123.

It only adds, rotates and xors 32-bit words, which every vector unit and Cortex-M does quickly.
A key, a counter and a result are each an int64, with the first word in its low half.
"""

import numpy as np

from rosec.dialects.arrays import Array

PARITY = 0x1BD11BDA
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24)) * 2 + ((13, 15, 26, 6),)
"""A group of rounds. After each, the key is added again."""


def threefry(key: Array, counter: Array) -> Array:
    k0, k1, a, b = ((x >> shift).astype(np.uint32) for x in (key, counter) for shift in (0, 32))
    keys = k0, k1, k0 ^ k1 ^ PARITY
    a, b = a + k0, b + k1
    for group, rotations in enumerate(ROTATIONS, 1):
        for count in rotations:
            a = a + b
            b = (b << count | b >> (32 - count)) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return np.asarray(b.astype(np.int64) << 32 | a.astype(np.int64))
