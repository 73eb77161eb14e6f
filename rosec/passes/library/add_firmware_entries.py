"""Builds the ways into networks whose inputs and outputs lie in a static arena."""

from dataclasses import dataclass
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.syntax import DTYPE_NAMES
from rosec.dialects.types import dtype_of, type_of
from rosec.errors import NotLoweredError, RosecError
from rosec.passes.library import libc
from rosec.passes.library.aliasing import (
    MOST_PAIRS,
    Extent,
    byte_count,
    may_be_same,
    pairs_of,
    search,
)
from rosec.passes.library.allocate_scratch import ARENA
from rosec.passes.library.exports import Run, export
from rosec.passes.library.guards import check_rooms
from rosec.passes.library.networks import Network, c_type_of, networks_of, retire
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.trained_parameters import GRADIENT, PARAMETERS

_PURPOSE = """\
Arrays are contiguous and row-major. Pass each one's own place in the arena, and nothing is \
copied; or pass memory outside the arena. An output may be exactly an input."""
_PLACES = """\
Each array's place in the arena. A run may overwrite the inputs there, and writing an input there \
may overwrite the last run's outputs."""
_LARGEST_OBJECT = 2**31 - 1


@dataclass(frozen=True)
class AddFirmwareEntries(ModulePass):
    """Add the accessors of the arena, and functions that copy arguments to their places in it."""

    name = "add-firmware-entries"

    max_ram: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self._check_fits(op)
        networks = networks_of(op)
        for network in networks:
            places = _places(network)
            for position, place in enumerate(places):
                _accessor(op, network, position, place)
            network.function.no_inline = UnitAttr()
            callee = _copying(op, network, places)
            owned = (
                x.result.type.data for x in network.function.walk() if isinstance(x, lib.OwnOp)
            )
            remark = " The gradient is added to the sum." * (GRADIENT in owned)
            take = partial(_for_c, network, places, callee)
            export(op, network, network.kind, _PURPOSE, take, remark=remark)
        retire(networks)

    def _check_fits(self, module: ModuleOp) -> None:
        sizes = {name: record.bytes for name, record in lib.records_of(module).items()}
        arena, state = sizes[ARENA], sizes.get("state", 0)
        training = sizes.get(PARAMETERS, 0) + sizes.get(GRADIENT, 0)
        flash = sum(op.data.array.nbytes for op in module.ops if isinstance(op, lib.ConstantOp))
        flash += sizes.get(WEIGHTS, 0)
        if (needed := arena + state + training + flash) > _LARGEST_OBJECT:
            raise RosecError(
                f"the arena and the weights take {needed:,} bytes, which no microcontroller can "
                "address; choose smaller shapes or a host target"
            )
        if self.max_ram is not None and arena + state + training > self.max_ram:
            trained = f"the trained parameters and their gradient {training:,} (see --freeze), "
            raise RosecError(
                f"the arena of all functions needs {arena:,} bytes and the state {state:,}, "
                f"{trained if training else ''}and --max-ram is {self.max_ram:,}"
            )


def _places(network: Network) -> list[loop.ViewOp]:
    """The views of the arena that hold the inputs and outputs, in their order."""
    views = (op for op in body_of(network.function).ops if isinstance(op, loop.ViewOp))
    found = {op.argument.data: op for op in views if op.argument is not None}
    if len(found) != len(network.interface.arguments):
        raise NotLoweredError("an arena needs fixed shapes, and plan-memory{arena=true} first")
    return [found[position] for position in sorted(found)]


def _view(write: Writer, place: loop.ViewOp) -> SSAValue:
    record, field = lib.records_of(write.module)[ARENA], DTYPE_NAMES[dtype_of(place.result)]
    pool = write.member(write.own(ARENA), record, field)
    return write.value(loop.ViewOp(pool, place.indices[0], type_of(place.result).size))


def _accessor(module: ModuleOp, network: Network, position: int, place: loop.ViewOp) -> None:
    label = network.interface.label(position, network.kind)
    write = Writer(
        module, f"{lib.name_of(module)}_{label}", _PLACES * (position == 0), is_public=True
    )
    function = write.finish(_view(write, place))
    function.result_c_type = StringAttr(c_type_of(network.interface.arguments[position].dtype))
    function.add_role(f"place {network.kind} {position}")


def _take(
    write: Writer, network: Network, places: list[loop.ViewOp], exported: bool
) -> list[SSAValue]:
    return [
        write.buffer(
            argument.name,
            dtype_of(place.result),
            type_of(place.result).size,
            not network.is_input(at),
            c_type_of(argument.dtype) if exported else "",
        )
        for at, (argument, place) in enumerate(
            zip(network.interface.arguments, places, strict=True)
        )
    ]


def _for_c(network: Network, places: list[loop.ViewOp], callee: lib.FuncOp, write: Writer) -> Run:
    arrays = _take(write, network, places, exported=True)

    def run(given: dict[str, SSAValue]) -> Number:
        objects = [given.get(record) or write.own(record) for record in network.records]
        return write.call(callee, *arrays, *objects)

    return run


def _copying(module: ModuleOp, network: Network, places: list[loop.ViewOp]) -> lib.FuncOp:
    """Every input is in the arena before any output leaves it, so the two may be one array."""
    write = Writer(module, f"{network.kind}_in_arena", "Copies what is not in its place already.")
    arrays, objects = _take(write, network, places, exported=False), network.take_objects(write)
    for record, object in zip(network.records, objects, strict=True):
        if record == WEIGHTS:
            write.exit_if(write.is_null(object), Status.ERROR_NOT_LOADED)
    views = [_view(write, place) for place in places]
    # Most firmware has memcpy already, and memmove would cost it some 250 bytes.
    slides = len(places) == 2 and _overlap_in_part(*places)
    _check_overlaps(write, arrays, views, len(network.interface.inputs), slides)
    copier = "memmove" if slides else "memcpy"

    def copy(is_input: bool) -> None:
        for position, (array, view) in enumerate(zip(arrays, views, strict=True)):
            if network.is_input(position) == is_input and byte_count(view) != 0:
                with write.when(~write.distance(view, array).equals(0)):
                    ends = (view, array) if is_input else (array, view)
                    write.invoke(libc.routine(module, copier), *ends, byte_count(view))

    copy(is_input=True)
    write.pass_on_failure(write.call(network.function, *objects))
    copy(is_input=False)
    check_rooms(write, network.interface, arrays)
    return write.finish()


def _overlap_in_part(one: loop.ViewOp, other: loop.ViewOp) -> bool:
    """Passing one place for the other, as a step in time does, then moves an array over itself."""
    gap, size = one.indices[0] - other.indices[0], type_of(one.result).size
    assert isinstance(gap, int) and isinstance(size, int)
    return may_be_same(one.result, other.result) and 0 < abs(gap) < size


def _check_overlaps(
    write: Writer, arrays: list[SSAValue], views: list[SSAValue], inputs: int, may_slide: bool
) -> None:
    """Places in the arena overlap by design, so an array that is in its own is left out."""
    places, arena = dict(zip(arrays, views, strict=True)), lib.records_of(write.module)[ARENA]
    distance_of = cache(write.distance)

    def is_elsewhere(array: SSAValue, place: SSAValue) -> Number:
        return ~distance_of(place, array).equals(0)

    def touches(origin: SSAValue, length: Dim, array: SSAValue) -> Number:
        distance, before = distance_of(origin, array), byte_count(array)
        assert isinstance(length, int) and isinstance(before, int)
        return (distance < length) & (distance > -before)

    for side in (arrays[:inputs], arrays[inputs:]):
        for array in (each for each in side if byte_count(each) != 0):
            if len(side) > 1:  # The copy of one could overwrite another that lies in the arena.
                start = write.member(write.own(ARENA), arena, next(iter(arena.fields)))
                is_near = touches(start, arena.bytes, array)
            elif may_slide or type_of(array).size == 1:
                continue
            else:
                is_near = touches(places[array], byte_count(array), array)
            is_astray = is_near & is_elsewhere(array, places[array])
            write.exit_if(is_astray, Status.ERROR_OVERLAP)

    def extent_of(array: SSAValue) -> Extent:
        whole = Extent.of(write, array)
        return Extent(whole.start, select(is_elsewhere(array, places[array]), whole.length, 0))

    if len(pairs := pairs_of(arrays, inputs)) > MOST_PAIRS:
        search(write, arrays, inputs, extent_of)
        return
    for earlier, output in ((arrays[a], arrays[b]) for a, b in pairs):
        clashes = touches(earlier, byte_count(earlier), output)
        if earlier in arrays[:inputs] and may_be_same(earlier, output):
            if type_of(output).size == 1:
                continue  # Aligned as they are, two single elements are one or apart.
            clashes &= is_elsewhere(output, earlier)
        write.exit_if(clashes & is_elsewhere(output, places[output]), Status.ERROR_OVERLAP)
