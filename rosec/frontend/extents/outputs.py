"""A model's function without counts. One that reaches an output becomes the caller's room."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import SSAValue

from rosec.building.builder import Builder, check
from rosec.building.tensor import Tensor, stack
from rosec.dialects import index
from rosec.dialects.index import Count, Dim, Symbol
from rosec.dialects.interface import Argument, Room, sizes_in
from rosec.dialects.types import tensor_type_of
from rosec.frontend.extents.layouts import Extents, Held, guarded, packed
from rosec.frontend.extents.resolving import Resolver, required_rooms
from rosec.frontend.options import ImportOptions

_FIRST_ROOM = 1024
"""Where the model hints at no bound."""
_GROWING = "inner_room"


@dataclass(frozen=True)
class Resolved:
    builder: Builder
    outputs: list[Tensor]
    """With a last one for `used`, if there are rooms."""
    rooms: tuple[Room, ...]
    names: list[str]
    """All that `--dim` may have named."""
    growing: tuple[str, Dim] | None = None


def resolved(
    counted: Builder,
    inputs: Sequence[Argument],
    outputs: Sequence[Tensor],
    name_of: Callable[[int, int], str],
    given: Mapping[str, int],
    options: ImportOptions,
) -> Resolved:
    """`name_of` names an axis of an output. Unless sizes are open, its room is its bound."""
    if not counted.counts:
        return Resolved(counted, [*outputs], (), [])
    is_open = not options.fixed_shapes
    axes: dict[Dim, list[tuple[int, int]]] = {}
    for position, y in enumerate(outputs):
        for axis, extent in enumerate(y.shape):
            if index.counts(extent):
                axes.setdefault(extent, []).append((position, axis))
    names = {extent: name_of(*places[0]) for extent, places in axes.items()}
    chosen: dict[Dim, Dim] = {
        extent: given.get(name, index.size(name))
        for extent, name in names.items()
        if is_open or name in given
    }
    required = required_rooms(counted.block)
    growing = _GROWING
    while growing in (*sizes_in(inputs), *names.values()):
        growing += "_"
    resolver = Resolver(
        _rooms_of_unbounded(names, chosen, required) | required,
        given,
        is_open,
        growing if is_open and options.allocates else None,
    )
    extents, rooms = resolver.extents, list[Room]()

    def finish(results: list[Held]) -> list[Tensor]:
        for extent, places in axes.items():
            ample = _ample(extent, required, resolver)
            room = chosen[extent] if extent in chosen else extents.room(extent)
            rooms.append(Room(room, ample, tuple(places)))
        room_for = {extent: room.extent for extent, room in zip(axes, rooms, strict=True)}
        tensors = []
        for y, held in zip(outputs, results, strict=True):
            layouts = [packed(extent, room_for.get(extent, extent)) for extent in y.shape]
            tensors.append(guarded(extents.filled(layouts), extents.laid(held, layouts), 0))
        return [*tensors, stack([*map(extents.number, axes)], 0)] if axes else tensors

    builder = Builder(counted.precision)
    builder.requirements = counted.requirements
    with builder.active():
        arguments: dict[SSAValue, Held] = {
            value: Held.whole(Tensor(builder.add_input(each.name, tensor_type_of(value))))
            for each, value in zip(inputs, counted.block.args, strict=True)
        }
        tensors = resolver.run(counted.block, arguments, [y.value for y in outputs], finish)
    unbounded = (each.name for each in counted.counts.values() if each.bound is None)
    tries: list[Dim] = [1, *resolver.first_tries]
    first = (growing, reduce(index.maximum, tries)) if resolver.first_tries else None
    return Resolved(builder, tensors, tuple(rooms), [*names.values(), *unbounded], first)


def _rooms_of_unbounded(
    names: Mapping[Dim, str], chosen: Mapping[Dim, Dim], required: Mapping[Count, Dim]
) -> dict[Count, Dim]:
    """A call with too little room for an output fails, so that room serves inside too."""
    rooms: dict[Count, Dim] = {}
    for extent, name in names.items():
        for count in index.counts(extent):
            is_unbounded = count.bound is None and count not in required
            if is_unbounded and index.at_most(index.of(count), extent):
                check(
                    extent in chosen,
                    "values decide an extent of an output, and nothing in the model bounds it; "
                    f"this target needs the most that it can be: give that with --dim {name}=N",
                )
                rooms.setdefault(count, index.ceil_divide(chosen[extent], _factor(count, extent)))
    return rooms


def _factor(count: Count, extent: Dim) -> Dim:
    """How much of an extent each unit of a count takes at least, as rows do once they are flat."""
    none: dict[Symbol, Dim] = dict.fromkeys(index.counts(extent), 0)
    factor = index.substitute(extent, none | {count: 1}) - index.substitute(extent, none)
    return (
        factor
        if index.at_most(1, factor) and index.at_most(factor * index.of(count), extent)
        else 1
    )


def _ample(extent: Dim, required: Mapping[Count, Dim], resolver: Resolver) -> Dim:
    """Its bound, or else a first try. No room of the caller's enters into it."""

    def first_try(count: Count) -> Dim:
        likely = resolver.likely.get(count)
        return _FIRST_ROOM if likely is None else apart.room(likely)

    apart = Extents(first_try, required)
    apart.numbers = resolver.extents.numbers
    return apart.room(extent)
