"""Threefry-2x32 with 20 rounds, the counter-based generator of Random123.

It only adds, rotates and xors 32-bit words, which every vector unit and Cortex-M does quickly.
"""

import numpy as np

from rosec.dialects.arrays import Array

WORDS = ("threefry_first", "threefry_second")
"""A scalar function has one result, so each word has its own. In one kernel they share the work."""
PARITY = 0x1BD11BDA
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24)) * 2 + ((13, 15, 26, 6),)
"""For each group of rounds. After a group, the key is added again."""


def threefry(*words: Array) -> tuple[Array, Array]:
    """Two random words, of the two of a key and the two of a counter."""
    unsigned: list[Array] = [word.astype(np.uint32) for word in words]
    k0, k1, a, b = unsigned
    keys: tuple[Array, ...] = k0, k1, k0 ^ k1 ^ PARITY
    a, b = a + k0, b + k1
    for group, rotations in enumerate(ROTATIONS, 1):
        for count in rotations:
            a = a + b
            b = (b << count | b >> (32 - count)) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return a, b
