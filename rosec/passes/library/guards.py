"""The tests on its sizes that an entry makes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from xdsl.ir import SSAValue

from rosec.dialects import index, lib
from rosec.dialects.functions import LARGEST_SIZE
from rosec.dialects.index import Atom, Dim, Extremum, Quotient, Size
from rosec.dialects.interface import Interface
from rosec.dialects.status import Status
from rosec.passes.library.aliasing import byte_count
from rosec.passes.library.networks import Network
from rosec.passes.library.writer import Inserter, Writer


def check_sizes(
    write: Writer,
    network: Network,
    forms: Mapping[tuple[str, frozenset[str]], Network],
    entry_of: Callable[[Network], lib.FuncOp],
    arguments: Sequence[SSAValue],
) -> None:
    """Each test may rely on those before it, so that none overflows or divides by 0.

    `forms` are by their kind and their sizes that are 0. A call with such a size goes to that
    form's entry, with the other sizes and `arguments`.
    """
    interface = network.interface
    keys = {n: (network.kind, frozenset({n, *interface.empty})) for n in interface.dims}
    without = {name: forms[key] for name, key in keys.items() if key in forms}
    sizes = {name: write.of(index.size(name)) for name in interface.dims}
    for size in sizes.values():
        write.exit_if(size < 0, Status.ERROR_SIZE)
    # A size that may not be 0 alone, as a graph's nodes, may be once another is, as its edges.
    for name in sorted(sizes, key=lambda n: (not empties_outputs(interface, n), n not in without)):
        # Such a form may have no output but the next state.
        if name in without:
            with write.when(sizes[name] < 1):
                rest = [each for each in network.sizes if each != index.size(name)]
                write.leave(write.call(entry_of(without[name]), *rest, *arguments))
        elif empties_outputs(interface, name):
            write.exit_if(sizes[name] < 1, Status.OK)
        else:
            write.exit_if(sizes[name] < 1, Status.ERROR_SHAPE)
    for name, room in size_limits(network, interface.dims):
        write.exit_if(write.of(room) < sizes[name], Status.ERROR_SIZE)
    for requirement in interface.requirements:
        constant = index.terms(requirement.margin).get(index.ONE, 0)
        is_unmet = write.of(requirement.margin - constant) < -constant
        write.exit_if(is_unmet, Status.ERROR_SHAPE, requirement.reason)


def check_rooms(write: Inserter, interface: Interface, arrays: Sequence[SSAValue]) -> None:
    """Once the caller has the outputs, since the last of them says how much room is needed."""
    for position, room in enumerate(interface.rooms):
        write.exit_if(write.of(room.extent) < write.load(arrays[-1], position), Status.ERROR_ROOM)


def empties_outputs(interface: Interface, size: str) -> bool:
    def vanishes(extent: Dim) -> bool:
        with suppress(ZeroDivisionError):
            return index.substitute(extent, {Size(size): 0}) == 0
        return False

    return all(any(map(vanishes, output.shape)) for output in interface.outputs)


def size_limits(network: Network, sizes: Sequence[str]) -> Iterator[tuple[str, Dim]]:
    """Keep every term of every array's byte count within `LARGEST_SIZE`."""
    interface = network.interface
    amounts = [*map(byte_count, [*network.buffers, *network.scratch])]
    amounts += (requirement.margin for requirement in interface.requirements)
    limits: dict[tuple[str, ...], int] = {(name,): LARGEST_SIZE for name in sizes}
    for amount in amounts:
        for monomial, factor in index.terms(_magnitude(amount)).items():
            names = sorted(a.name for a, n in monomial for _ in range(n) if isinstance(a, Size))
            for count in range(1, len(names) + 1):
                prefix = tuple(names[:count])
                limits[prefix] = min(limits.get(prefix, LARGEST_SIZE), LARGEST_SIZE // factor)
    for (*others, last), limit in sorted(limits.items()):
        yield last, limit // index.product(map(index.size, others))


def _magnitude(dim: Dim) -> Dim:
    """A polynomial in the sizes alone that is no smaller than `abs(dim)`."""

    def of_atom(atom: Atom) -> Dim:
        if isinstance(atom, Quotient):
            return _magnitude(atom.numerator)
        if isinstance(atom, Extremum):
            # A bound that the model sets, such as a slice's end, may be huge and is harmless.
            return index.total(_magnitude(o) for o in atom.operands if not isinstance(o, int))
        return index.of(atom)

    return index.total(
        abs(factor) * index.product(of_atom(atom) for atom, n in monomial for _ in range(n))
        for monomial, factor in index.terms(dim).items()
    )
