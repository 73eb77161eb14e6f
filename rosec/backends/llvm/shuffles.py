"""Rearranging the lanes of vectors."""

from collections.abc import Sequence

from rosec.backends.llvm.ir import FunctionBuilder, Value


def width(vector: Value) -> int:
    assert vector.lanes is not None
    return vector.lanes


def pick(function: FunctionBuilder, vector: Value, lanes: Sequence[int | None]) -> Value:
    is_identity = list(lanes) == list(range(width(vector)))
    return vector if is_identity else function.shuffle(vector, None, lanes)


def concatenate(function: FunctionBuilder, vectors: Sequence[Value]) -> Value:
    """Of vectors of one width."""
    if len(vectors) == 1:
        return vectors[0]
    middle = (len(vectors) + 1) // 2
    left, right = concatenate(function, vectors[:middle]), concatenate(function, vectors[middle:])
    padded = pick(function, right, [n if n < width(right) else None for n in range(width(left))])
    return function.shuffle(left, padded, range(width(left) + width(right)))


def interleave(function: FunctionBuilder, vectors: Sequence[Value]) -> Value:
    """The first lane of each vector, then the second of each, and so on."""
    lanes = width(vectors[0])
    order = [lanes * which + lane for lane in range(lanes) for which in range(len(vectors))]
    return pick(function, concatenate(function, vectors), order)


def deinterleave(function: FunctionBuilder, vector: Value, count: int) -> list[Value]:
    return [pick(function, vector, range(first, width(vector), count)) for first in range(count)]


def transpose_squares(function: FunctionBuilder, vectors: Sequence[Value]) -> list[Value]:
    """Take N vectors as a row of N by N squares, and transpose each. N is a power of two.

    No lane leaves its group of N, so each step is one of the cheapest shuffles on any processor.
    """
    side, lanes = len(vectors), width(vectors[0])
    half = side // 2

    def zipped(start: int) -> list[int]:
        sources = (n - n % side + start + n % side // 2 for n in range(lanes))
        return [source + n % 2 * lanes for n, source in enumerate(sources)]

    for _ in range(side.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [function.shuffle(a, b, zipped(start)) for a, b in pairs for start in (0, half)]
    return list(vectors)
