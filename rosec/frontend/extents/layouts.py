"""Where the elements of a counted axis lie in its room.

The rows that a mask selects stay in their places, so `y[m] = f(x[m])` moves nothing. The other
slots are padding: they hold any value, which whatever combines slots has to leave out.
"""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from rosec.building.builder import check, larger, proves, smaller
from rosec.building.tensor import Operand, Tensor, apply, concat, full, iota, scalar, scatter, where
from rosec.dialects import index
from rosec.dialects.index import Atom, Count, Dim, Extremum, Quotient, Shape
from rosec.frontend.formulas import accumulated, maximum, minimum


@dataclass(frozen=True, eq=False)
class Chosen:
    """The slots that a mask picks. What nothing comes to read is dropped again."""

    flags: Tensor
    ranks: Tensor
    """For each slot, how many elements lie before it."""
    places: Tensor
    """For each element, its slot."""

    @classmethod
    def by(cls, flags: Tensor) -> "Chosen":
        ranks = accumulated("add", flags.cast(np.int64), 0, exclusive=True, reverse=False)
        nowhere = full([flags.size + 1], 0, np.int64)
        places = scatter("set", nowhere, iota(flags.size), [where(flags, ranks, flags.size)])
        return cls(flags, ranks, places)


@dataclass(frozen=True)
class Part:
    """`extent` elements in `room` slots: in the first ones, unless they are `chosen`."""

    extent: Dim
    room: Dim
    chosen: Chosen | None = None

    @property
    def is_full(self) -> bool:
        return self.extent == self.room


Layout: TypeAlias = tuple[Part, ...]
"""Of one axis, as the digits of a position: a reshape merges axes by putting theirs together."""


def merged(parts: Iterable[Part]) -> Layout:
    layout: list[Part] = []
    for part in parts:
        if part.is_full and layout and layout[-1].is_full:
            extent = layout.pop().extent * part.extent
            part = Part(extent, extent)
        layout += [part] * (part != Part(1, 1))
    return tuple(layout)


def packed(extent: Dim, room: Dim) -> Layout:
    return merged([Part(extent, room)])


def room_of(layout: Layout) -> Dim:
    return index.product(part.room for part in layout)


def is_full(layout: Layout) -> bool:
    return all(part.is_full for part in layout)


def _is_packed(layout: Layout) -> bool:
    return is_full(layout[1:]) and all(part.chosen is None for part in layout)


@dataclass(frozen=True)
class Held:
    """A tensor of slots, with a layout for each axis."""

    slots: Tensor
    layouts: tuple[Layout, ...]

    @classmethod
    def whole(cls, x: Tensor) -> "Held":
        return cls(x, tuple(packed(extent, extent) for extent in x.shape))


def lengthened(x: Tensor, axes: Iterable[int]) -> Tensor:
    """With one more slot along these axes."""
    chosen = {*axes}
    return x.pad([0] * x.rank, [int(axis in chosen) for axis in range(x.rank)])


def taken(x: Tensor, axis: int, places: Tensor) -> Tensor:
    """Padding may point into an axis that has no slot."""
    return (x if proves(x.shape[axis] - 1) else lengthened(x, [axis])).take(axis, places)


def guarded(flags: Tensor | None, x: Tensor, otherwise: Operand) -> Tensor:
    """So marked that computing the padding of `x` raises no floating-point exception."""
    if flags is None:
        return x
    filler = otherwise if isinstance(otherwise, Tensor) else scalar(otherwise, x.dtype)
    return apply("select", flags, x, filler, kink="guard")


class Extents:
    """What is known of the counts, in the block that is being built."""

    def __init__(self, unbounded: Callable[[Count], Dim], rooms: Mapping[Count, Dim]) -> None:
        """`rooms` serves counts that have no bound of their own, and `unbounded` the rest."""
        self._unbounded = unbounded
        self.rooms: ChainMap[Count, Dim] = ChainMap(dict(rooms))
        self.numbers: ChainMap[Count, Tensor] = ChainMap()
        self.selections: ChainMap[Count, tuple[Part, tuple[Layout, ...]]] = ChainMap()
        """For the count of a mask: its part, and the layouts of the mask's own axes."""
        self._layouts: ChainMap[Hashable, Layout] = ChainMap()

    @contextmanager
    def nested(self) -> Iterator[None]:
        tables: list[ChainMap[Any, Any]] = [self.rooms, self.numbers, self.selections]
        for table in (*tables, self._layouts):
            table.maps.insert(0, {})
        yield
        for table in (*tables, self._layouts):
            del table.maps[0]

    def _check_known(self, dim: Dim) -> None:
        check(
            all(count in self.numbers for count in index.counts(dim)),
            "an extent that values decide inside a loop or a branch cannot leave it; "
            "scatter the result into a tensor of fixed shape there",
        )

    def number(self, dim: Dim) -> Tensor:
        """Its value in the call."""
        if not index.counts(dim):
            return scalar(dim)
        self._check_known(dim)
        terms = []
        for monomial, factor in index.terms(dim).items():
            atoms = sorted((atom for atom, n in monomial for _ in range(n)), key=_spelling)
            factors = [*map(self._atom, atoms), *[scalar(factor)] * (factor != 1 or not atoms)]
            terms.append(reduce(Tensor.__mul__, factors))
        return reduce(Tensor.__add__, terms)

    def _atom(self, atom: Atom) -> Tensor:
        if isinstance(atom, Count):
            return self.numbers[atom]
        if isinstance(atom, Extremum):
            operands = map(self.number, sorted(atom.operands, key=index.render))
            return reduce(minimum if atom.kind == "min" else maximum, operands)
        if isinstance(atom, Quotient):
            top, bottom = self.number(atom.numerator), self.number(atom.divisor)
            return top / bottom - (top % bottom < 0).cast(np.int64)
        return scalar(index.of(atom))

    def room(self, dim: Dim) -> Dim:
        self._check_known(dim)
        return larger(self._limit(dim, True), 0) if index.counts(dim) else dim

    def has_bound(self, dim: Dim) -> bool:
        return all(each.bound is not None or each in self.rooms for each in index.counts(dim))

    def _limit(self, dim: Dim, upper: bool) -> Dim:
        terms = []
        for monomial, factor in index.terms(dim).items():
            atoms = sorted((atom for atom, n in monomial for _ in range(n)), key=_spelling)
            is_monotonic = len(atoms) < 2 or all(proves(index.of(atom)) for atom in atoms)
            check(
                is_monotonic or not index.counts(*map(index.of, atoms)),
                f"no bound is known for the extent {dim}",
            )
            limits = (self._limit_of_atom(atom, upper == (factor > 0)) for atom in atoms)
            terms.append(factor * index.product(limits))
        return index.total(terms)

    def _limit_of_atom(self, atom: Atom, upper: bool) -> Dim:
        if isinstance(atom, Count) and upper:
            if atom.bound is not None:
                return self._limit(atom.bound, True)
            if atom not in self.rooms:
                self.rooms[atom] = self._unbounded(atom)
            return self.rooms[atom]
        if isinstance(atom, Extremum):
            operands = sorted(atom.operands, key=index.render)
            if atom.kind == "min" and upper:
                operands = [*filter(self.has_bound, operands)] or operands
            limits = (self._limit(each, upper) for each in operands)
            return reduce(smaller if atom.kind == "min" else larger, limits)
        if isinstance(atom, Quotient) and not index.counts(atom.divisor):
            return self._limit(atom.numerator, upper) // atom.divisor
        if isinstance(atom, Quotient):
            check(proves(atom.numerator), f"no bound is known for the extent {index.of(atom)}")
            return self._limit(atom.numerator, True) if upper else 0
        return 0 if isinstance(atom, Count) else index.of(atom)

    def usual(self, extent: Dim) -> Layout:
        """For a new axis: that of the others of this extent, which it is likely to meet."""
        return self._layouts.get(extent) or packed(extent, self.room(extent))

    def remember(self, layout: Layout) -> Layout:
        if not is_full(layout):
            self._layouts.setdefault(index.product(part.extent for part in layout), layout)
        return layout

    def joined(self, layouts: Sequence[Layout]) -> Layout:
        """Of a concatenation."""
        extent = index.total(index.product(part.extent for part in each) for each in layouts)
        room = index.total(map(room_of, layouts))
        if all(map(is_full, layouts[:-1])) and _is_packed(layouts[-1]):
            return packed(extent, room)
        if (key := tuple(layouts)) not in self._layouts:
            flags = concat([*map(self._flags, layouts)], 0)
            self._layouts[key] = (Part(extent, room, Chosen.by(flags)),)
        return self.remember(self._layouts[key])

    def _flags(self, layout: Layout) -> Tensor:
        rooms = [part.room for part in layout]
        flags = [
            (part.chosen.flags if part.chosen else iota(part.room) < self.number(part.extent))
            .along(at, len(layout))
            for at, part in enumerate(layout)
            if not part.is_full
        ]  # fmt: skip
        every = reduce(Tensor.__and__, flags or [scalar(True, bool)])
        return every.expand(rooms).reshape([room_of(layout)])

    def filled(self, layouts: Sequence[Layout], axes: Iterable[int] | None = None) -> Tensor | None:
        """Which slots hold elements, as far as these axes tell. None if all do."""
        chosen = range(len(layouts)) if axes is None else axes
        flags = [
            self._flags(layouts[axis]).along(axis, len(layouts))
            for axis in chosen
            if not is_full(layouts[axis])
        ]
        return reduce(Tensor.__and__, flags) if flags else None

    def marked(self, x: Tensor, layouts: Iterable[tuple[int, Layout]]) -> Tensor:
        """Tells `guard-operands` of the padding along these axes, before a gather or a loop."""
        for axis, layout in layouts:
            if x.dtype.kind == "f" and not is_full(layout):
                x = apply("select", self._flags(layout).along(axis, x.rank), x, x, kink="padding")
        return x

    def with_marks(self, x: Held) -> Held:
        return Held(self.marked(x.slots, enumerate(x.layouts)), x.layouts)

    def ranks(self, layout: Layout) -> Tensor:
        """For each slot, the position of its element."""
        if _is_packed(layout):
            return iota(room_of(layout))
        digits = [part.chosen.ranks if part.chosen else iota(part.room) for part in layout]
        ranks = digits[0]
        for part, digit in zip(layout[1:], digits[1:], strict=True):
            ranks = ranks.unsqueeze(-1) * self.number(part.extent) + digit
        return ranks.reshape([room_of(layout)])

    def places(self, layout: Layout, positions: Tensor) -> Tensor:
        """The slots of the elements at these positions."""
        if _is_packed(layout):
            return positions
        terms = []
        for at, part in reversed([*enumerate(layout)]):
            digit = positions
            if at:
                extent = maximum(self.number(part.extent), 1)
                digit, positions = positions % extent, positions / extent
            place = part.chosen.places.take(0, digit) if part.chosen else digit
            terms.append(place * room_of(layout[at + 1 :]) if layout[at + 1 :] else place)
        return reduce(Tensor.__add__, terms)

    def moved(self, x: Tensor, axis: int, old: Layout, new: Layout) -> Tensor:
        """The same elements in another layout."""
        is_in_order = _is_packed(old) and _is_packed(new)
        if old == new or (is_in_order and room_of(old) == room_of(new)):
            return x
        return taken(self.marked(x, [(axis, old)]), axis, self.places(old, self.ranks(new)))

    def laid(self, x: Held, layouts: Sequence[Layout]) -> Tensor:
        slots = x.slots
        for axis, (old, new) in enumerate(zip(x.layouts, layouts, strict=True)):
            slots = self.moved(slots, axis, old, new)
        return slots

    def broadcasting(self, x: Held, layouts: Sequence[Layout]) -> Tensor:
        """As `laid`, for the last axes of a result. An axis of one element stays that."""
        last = layouts[len(layouts) - len(x.layouts) :]
        return self.laid(x, [old and new for old, new in zip(x.layouts, last, strict=True)])

    def common(self, operands: Sequence[Held], shape: Shape) -> tuple[Layout, ...]:
        """For the result of broadcasting: along each axis, that of the first that has it."""

        def first(axis: int) -> Layout:
            own = (x.layouts[axis] for x in operands if len(x.layouts) >= -axis)
            return next(filter(None, own), None) or self.usual(shape[axis])

        return tuple(map(first, range(-len(shape), 0)))


def _spelling(atom: Atom) -> str:
    """An order that is the same in every run."""
    return index.render(index.of(atom))
