"""Producer-consumer fusion, by substitution: a producer's formula replaces loads of its result.

The plan is made from the last kernel to the first, so that each producer knows where its readers
end up. Every kernel that remains is then built once, which keeps long chains linear.
"""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import functions, index, kernel, nn, scalar
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.interface import entry_function
from rosec.dialects.types import dtype_of, extent_of, type_of, variable
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.rebuild import Rebuilder
from rosec.passes.remarks import remark, title
from rosec.passes.rewriting import (
    depends_on_data,
    enclosing_axes,
    fused_location,
    is_only_loaded,
    kernels,
    loads,
    readers,
    remove_dead,
)

_MOST_OPERATIONS = 160
"""In one kernel. This bounds statement lengths, register pressure and recursion."""


@dataclass(frozen=True)
class Fuse(ModulePass):
    """Fuse biases, activations and elementwise chains with their producers."""

    name = "fuse"

    saves_memory: bool = False
    """Masks are stored, though their bytes fit no vector of the numbers that they choose. What
    only widens or pads a reduction's operand is computed at each read."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        plan = _plan(kernels(block), self.saves_memory)
        fuser = _Fuser({member for members in plan.values() for member in members})
        for root, members in plan.items():
            fuser.rebuild(root).location = fused_location([*reversed(members), root])
        remove_dead(block)


@dataclass(frozen=True)
class _Read:
    """A load as it will be once its kernel has been fused into `root`."""

    root: kernel.GenericOp
    indices: Shape
    """From the root's iteration space, with the reductions around the load, to the tensor's."""
    count: Dim
    """How often it runs."""
    in_reduction: bool


def _plan(
    ordered: list[kernel.GenericOp], saves_memory: bool
) -> dict[kernel.GenericOp, list[kernel.GenericOp]]:
    """The kernels that go into each root, last first."""
    epilogues = _epilogues(ordered)
    reads: dict[SSAValue, dict[_Read, None]] = defaultdict(dict)
    members: dict[kernel.GenericOp, list[kernel.GenericOp]] = defaultdict(list)
    sizes = {op: sum(1 for _ in op.walk()) for op in ordered}
    obstacles: dict[kernel.GenericOp, str] = {}
    for op in reversed(ordered):
        sites = list(reads[op.result])
        obstacle = _why_illegal(op, sites)
        is_worth_repeating = (
            _inflates(op) and _stays_in_reductions(op, sites) if saves_memory else _is_mask(op)
        )
        if not is_worth_repeating:
            obstacle = obstacle or _why_unprofitable(op, sites, op in epilogues)
        if any(sizes[site.root] + sizes[op] > _MOST_OPERATIONS for site in sites):
            obstacle = obstacle or f"together they have more than {_MOST_OPERATIONS} operations"
        if obstacle is None:
            for site in sites:
                members[site.root].append(op)
                # Less the kernel itself, its store, and the load that it replaces.
                sizes[site.root] += sizes[op] - 3 or 1
        else:
            if sites:
                obstacles[op] = obstacle
            axes = tuple(index.of(variable(axis)) for axis in op.axes)
            sites = [_Read(op, axes, index.product(map(extent_of, op.axes)), False)]
        for site in sites:
            # Only a formula fuses, and its iteration space is its result's. So these maps compose:
            # root's iterations -> iterations of `op` -> the tensor that `op` loads.
            bound = dict(zip(map(variable, op.axes), site.indices, strict=True))
            for load in loads(op):
                reduced = enclosing_axes(load)[len(op.axes) :]
                indices = tuple(index.substitute(dim, bound) for dim in load.indices)
                count = site.count * index.product(map(extent_of, reduced))
                inside = site.in_reduction or bool(reduced)
                reads[load.tensor][_Read(site.root, indices, count, inside)] = None
    for op, obstacle in reversed(obstacles.items()):
        remark(op, f"not fused into {title(readers(op.result)[0])}: {obstacle}")
    return members


def _why_illegal(producer: kernel.GenericOp, reads: list[_Read]) -> str | None:
    if not producer.is_formula:
        return "it is stored piece by piece, so no one formula gives its elements"
    if not reads or not is_only_loaded(producer.result):
        return "an output, a loop or a microkernel needs it in memory"
    return None


def _why_unprofitable(
    producer: kernel.GenericOp, reads: list[_Read], is_epilogue: bool
) -> str | None:
    """No element is computed twice, and reductions stay where they can be tiled."""
    if any(read.root.parent is not producer.parent for read in reads):
        return "it would move into a loop or a branch"
    if not index.at_most(index.total(read.count for read in reads), type_of(producer.result).size):
        return "its elements would be computed more than once"
    if producer.reductions or is_epilogue:
        if len(reads) != 1:
            return "a reduction and its epilogue go to one reader only"
        return _why_tiles_break(reads[0])
    if any(read.in_reduction for read in reads) and not _is_cheap(producer):
        return "a costly function would move into a reduction"
    return None


def _why_tiles_break(read: _Read) -> str | None:
    """None if the reader walks the producer's elements in plain, independent loops."""
    variables = [symbol for symbol in index.symbols(*read.indices) if isinstance(symbol, Variable)]
    if read.in_reduction:
        return "a reduction inside another could not be tiled"
    if kernel.Role.SERIAL in read.root.roles:
        return "the reader runs in order, so a reduction in it could not be tiled"
    if depends_on_data(*read.indices):
        return "the data decide which of its elements are read"
    if any(index.stride(dim, v) is None for dim in read.indices for v in variables):
        return "its elements are read at uneven steps"
    return None


def _is_cheap(op: kernel.GenericOp) -> bool:
    applied = (inner for inner in op.walk() if isinstance(inner, scalar.ApplyOp))
    return all(functions.FUNCTIONS[inner.function.data].cost == 1 for inner in applied)


def _inflates(op: kernel.GenericOp) -> bool:
    """Whether it only pads one tensor, widens its integers or centres those."""
    applied = {inner.function.data for inner in op.walk() if isinstance(inner, scalar.ApplyOp)}
    sources = {load.tensor for load in loads(op) if nn.constant_value(load.tensor) is None}
    if op.reductions or len(sources) != 1 or not applied <= {"cast", "sub", "select", "eq", "and"}:
        return False
    (source,) = sources
    if dtype_of(op.result).kind == "f" and not applied.isdisjoint(("cast", "sub")):
        return False
    if not index.at_most(_bytes(op.result), _bytes(source)):
        return True
    return applied == {"sub"} and _ends_in_cast(source.owner)


def _ends_in_cast(op: object) -> bool:
    value = op.store.value.owner if isinstance(op, kernel.GenericOp) else None
    return isinstance(value, scalar.ApplyOp) and value.function.data == "cast"


def _bytes(tensor: SSAValue) -> Dim:
    return type_of(tensor).size * dtype_of(tensor).itemsize


def _stays_in_reductions(producer: kernel.GenericOp, reads: list[_Read]) -> bool:
    return all(read.in_reduction and read.root.parent is producer.parent for read in reads)


def _is_mask(op: kernel.GenericOp) -> bool:
    return dtype_of(op.result) == functions.BOOL and not op.reductions and _is_cheap(op)


def _epilogues(ordered: list[kernel.GenericOp]) -> set[kernel.GenericOp]:
    """Elementwise kernels that follow a reduction, and belong with it and not with the next."""
    found: set[kernel.GenericOp] = set()
    # Results of reductions and of their epilogues so far, to which an epilogue may be added.
    extensible: set[SSAValue] = set()
    for op in ordered:
        size, sources = type_of(op.result).size, (load.tensor for load in loads(op))
        if any(x in extensible and type_of(x).size == size for x in sources):
            found.add(op)
        if (op in found or op.reductions) and not _is_reduced(op.result):
            extensible.add(op.result)
    return found


def _is_reduced(tensor: SSAValue) -> bool:
    """Whether a reduction reads the tensor, which therefore has to exist whatever else fuses."""
    return any(isinstance(load.parent_op(), kernel.ReduceOp) for load in readers(tensor))


class _Fuser(Rebuilder):
    def __init__(self, fused: set[kernel.GenericOp]) -> None:
        self._fused = fused
        self._emitted: dict[tuple[Body, SSAValue, Shape], SSAValue] = {}

    def load(self, body: Body, op: kernel.LoadOp, indices: Shape) -> SSAValue:
        producer = op.tensor.owner
        if not isinstance(producer, kernel.GenericOp) or producer not in self._fused:
            return super().load(body, op, indices)
        key = (body, op.tensor, indices)
        if key not in self._emitted:
            self._emitted[key] = self.inline(body, producer, indices)[0]
        return self._emitted[key]
