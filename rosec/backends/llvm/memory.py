"""Loads and stores, by how the address moves from lane to lane."""

from collections.abc import Sequence
from dataclasses import dataclass

from rosec.backends.llvm import shuffles
from rosec.backends.llvm.indices import Indices
from rosec.backends.llvm.ir import TRUE, FunctionBuilder, Value, integer, memory_type, vector_type
from rosec.dialects import index
from rosec.dialects.index import Dim, Variable
from rosec.dialects.syntax import DType
from rosec.dialects.transposes import trips


@dataclass(frozen=True)
class Place:
    """An element of a buffer."""

    pointer: Value
    dtype: DType
    offset: Dim

    def at(self, offset: Dim) -> "Place":
        return Place(self.pointer, self.dtype, offset)

    def __add__(self, distance: Dim) -> "Place":
        return self.at(self.offset + distance)

    def where(self, values: dict[Variable, Dim]) -> "Place":
        return self.at(index.substitute(self.offset, values))


class Memory:
    def __init__(self, function: FunctionBuilder, indices: Indices) -> None:
        self._function, self._indices = function, indices

    def address(self, place: Place) -> Value:
        """The constant comes last, where it folds into an addressing mode."""
        element, constant = memory_type(place.dtype), index.terms(place.offset).get(index.ONE, 0)
        moving = self._indices.value(place.offset - constant)
        base = self._function.offset(place.pointer, element, moving)
        return self._function.offset(base, element, integer(constant))

    def read(self, place: Place, lanes: int | None = None) -> Value:
        """Adjacent elements, as they lie in memory."""
        element, address = memory_type(place.dtype), self.address(place)
        text = f"load {vector_type(element, lanes)}, {address}, align {place.dtype.itemsize}"
        return self._function.assign(text, element, lanes, place.pointer.stem)

    def write(self, value: Value, place: Place) -> None:
        address = self.address(place)
        self._function.statement(f"store {value}, {address}, align {place.dtype.itemsize}")

    def load(self, place: Place, lane: Variable | None) -> Value:
        if lane is None or not self._indices.varying(place.offset):
            value = self.read(place)
        elif pattern := self._pattern(place, lane):
            value = self._read_lanes(*pattern)
        else:
            value = self._gather(place)
        if place.dtype.kind == "b":
            return self._function.binary("icmp ne", value, integer(0, "i8"))
        return value

    def store(self, value: Value, place: Place, lane: Variable | None) -> None:
        if place.dtype.kind == "b":
            value = self._function.convert("zext", value, "i8")
        if lane is None or not (value.lanes or self._indices.varying(place.offset)):
            self.write(value, place)
        elif pattern := self._pattern(place, lane):
            self._write_lanes(self._function.splat(value, trips(lane)), *pattern)
        else:
            self._scatter(self._function.splat(value, trips(lane)), place)

    def _pattern(self, place: Place, lane: Variable) -> tuple[Place, list[Dim]] | None:
        """The first lane's place and each lane's distance from it, unless they are irregular."""
        if any(symbol != lane for symbol in self._indices.varying(place.offset)):
            return None
        lanes = range(trips(lane))
        if (step := index.stride(place.offset, lane)) is not None:
            return place + -step * index.of(lane), [step * n for n in lanes]
        places = [place.where({lane: n}) for n in lanes]
        distances = [each.offset - places[0].offset for each in places]
        return (places[0], distances) if _constants(distances) else None

    def _read_lanes(self, first: Place, distances: Sequence[Dim]) -> Value:
        lanes = len(distances)
        if known := _constants(distances):
            low, span = min(known), max(known) - min(known) + 1
            if span <= lanes:
                window = self.read(first + low, span)
                return shuffles.pick(self._function, window, [n - low for n in known])
            # Whole vectors pay while each holds several of the lanes.
            if span <= lanes * lanes // 3:
                return self._read_windows(first, known)
        vector = Value("poison", memory_type(first.dtype), lanes)
        for position, distance in enumerate(distances):
            vector = self._function.insert(vector, self.read(first + distance), position)
        return vector

    def _read_windows(self, first: Place, distances: Sequence[int]) -> Value:
        """Merge whole vectors, none of which reaches outside the elements that are wanted."""
        lanes, missing = len(distances), set(distances)
        vector = Value("poison", memory_type(first.dtype), lanes)
        while missing:
            start = min(min(missing), max(distances) + 1 - lanes)
            missing -= set(window := range(start, start + lanes))
            picks = [
                lanes + distance - start
                if distance in window
                else None
                if distance in missing
                else n
                for n, distance in enumerate(distances)
            ]
            vector = self._function.shuffle(vector, self.read(first + start, lanes), picks)
        return vector

    def _write_lanes(self, vector: Value, first: Place, distances: Sequence[Dim]) -> None:
        known = _constants(distances)
        if known and sorted(known) == list(range(min(known), min(known) + len(known))):
            order = sorted(range(len(known)), key=known.__getitem__)
            self.write(shuffles.pick(self._function, vector, order), first + min(known))
            return
        for position, distance in enumerate(distances):
            self.write(self._function.extract(vector, position), first + distance)

    def _gather(self, place: Place) -> Value:
        addresses = self.address(place)
        unused = Value("poison", memory_type(place.dtype), addresses.lanes)
        name = f"llvm.masked.gather.{unused.suffix}.{addresses.suffix}"
        arguments = [addresses, *self._every_lane(place, addresses), unused]
        text = self._function.call_text(unused.type, name, arguments)
        return self._function.assign(text, unused.element, unused.lanes, place.pointer.stem)

    def _scatter(self, vector: Value, place: Place) -> None:
        addresses = self._function.splat(self.address(place), vector.lanes)
        name = f"llvm.masked.scatter.{vector.suffix}.{addresses.suffix}"
        self._function.perform(name, vector, addresses, *self._every_lane(place, addresses))

    def _every_lane(self, place: Place, addresses: Value) -> tuple[Value, Value]:
        """The alignment and the mask of a gather or scatter."""
        return integer(place.dtype.itemsize, "i32"), self._function.splat(TRUE, addresses.lanes)


def _constants(dims: Sequence[Dim]) -> list[int]:
    """All of them, or none."""
    known = [dim for dim in dims if isinstance(dim, int)]
    return known if len(known) == len(dims) else []
