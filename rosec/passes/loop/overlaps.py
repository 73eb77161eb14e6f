"""Packs buffers of which some may overlap: a result that starts far enough below its input."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

_MOST_PLACEMENTS = 40_000
_MOST_ROUNDS = 400


def pack(
    sizes: Sequence[int],
    alignments: Sequence[int],
    lifetimes: Sequence[range],
    distances: Mapping[tuple[int, int], int],
    apart: Iterable[tuple[int, int]] = (),
) -> list[int]:
    """The offset of each buffer. `distances[result, input]` is how far below is far enough.

    Those that are `apart` share no memory whatever their lifetimes are.

    This is first fit, with a local search over the order: the buffer that ends highest is moved
    ahead of one that it interferes with, again and again, and the best round wins.
    """
    live: dict[int, list[int]] = defaultdict(list)
    for buffer, lifetime in enumerate(lifetimes):
        for time in lifetime:
            live[time].append(buffer)
    neighbours = [{other for t in each for other in live[t]} for each in lifetimes]
    for one, other in apart:
        neighbours[one].add(other)
        neighbours[other].add(one)

    def separation(lower: int, upper: int) -> int:
        """How far below `upper` the start of `lower` must be."""
        return min(sizes[lower], distances.get((lower, upper), sizes[lower]))

    def place(order: Sequence[int]) -> dict[int, int]:
        offsets: dict[int, int] = {}
        for buffer in order:
            placed = ((other, offsets[other]) for other in neighbours[buffer] if other in offsets)
            barred = ((at - separation(buffer, b), at + separation(b, buffer)) for b, at in placed)
            offset = 0
            for start, stop in sorted(barred):
                offset = stop + -stop % alignments[buffer] if start < offset < stop else offset
            offsets[buffer] = offset
        return offsets

    everyone = range(len(sizes))
    starts = (
        sorted(everyone, key=lambda buffer: -sizes[buffer]),
        sorted(everyone, key=lambda buffer: -lifetimes[buffer].stop),
    )
    best, lowest = {}, sum(sizes) + sum(alignments) + 1
    # Without overlaps, nothing is below the largest live set.
    floor = 0 if distances else max(sum(sizes[x] for x in each) for each in live.values())
    for order in starts:
        for attempt in range(max(1, min(_MOST_ROUNDS, _MOST_PLACEMENTS // len(sizes)))):
            offsets = place(order)
            end, highest = max((offsets[buffer] + sizes[buffer], buffer) for buffer in order)
            if end < lowest:
                best, lowest = offsets, end
            ahead = [b for b in order[: order.index(highest)] if b in neighbours[highest]]
            if not ahead or lowest <= floor:
                break
            # It goes to the front, or ahead of each of them in rotation, so that no cycle lasts.
            order.remove(highest)
            order.insert(
                order.index(ahead[attempt // 2 % len(ahead)]) if attempt % 2 else 0, highest
            )
    return [best[buffer] for buffer in everyone]
