"""Runs the layers on pairs within a cutoff in blocks, since most of that room is padding.

A mask over a batch is not treated so: its samples would lose their tiles.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from rosec.building.builder import current
from rosec.building.control import Tensors, branch, scan
from rosec.building.counted import CoordinatesOp
from rosec.building.tensor import Tensor, emit, full, iota, scalar
from rosec.dialects import index, nn
from rosec.dialects.base import source_name, values_read
from rosec.dialects.index import Dim
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.frontend.extents.layouts import Extents, Held, packed, taken
from rosec.frontend.formulas import minimum

_ROWS = 64
_PRODUCTS_FOR_A_MOVE = 8
"""Gathering an element into a block, or out of one, takes about as long as so many products."""


@dataclass
class Layers:
    """Operations that each treat the rows along a first axis apart."""

    extent: Dim
    ops: list[Operation] = field(default_factory=list)
    results: list[SSAValue] = field(default_factory=list)
    """Those that anything else reads."""

    @property
    def inputs(self) -> list[SSAValue]:
        operands = (value for op in self.ops for value in op.operands)
        return [*dict.fromkeys(value for value in operands if value.owner not in self.ops)]

    @property
    def pays(self) -> bool:
        contractions = (op for op in self.ops if isinstance(op, nn.ContractOp))
        products = index.total(index.product(op.extents.values()) for op in contractions)
        shapes = map(shape_of, (*self.inputs, *self.results))
        moved = index.total(index.product(shape) for shape in shapes if index.counts(*shape))
        return index.at_most(_PRODUCTS_FOR_A_MOVE * moved, products)


def _keeps_rows_apart(op: Operation, extent: Dim) -> bool:
    shapes = [shape_of(x) for x in (*op.operands, *op.results) if isinstance(x.type, TensorType)]
    counted = [shape for shape in shapes if index.counts(*shape)]
    if not isinstance(op, nn.TensorOp) or op.type.shape[:1] != (extent,):
        return False
    if any(shape[0] != extent or index.counts(*shape[1:]) for shape in counted):
        return False
    match op:
        case nn.ContractOp():
            pairs = zip(op.subscripts, shapes, strict=True)
            return len({letters[0] for letters, shape in pairs if shape in counted}) == 1
        case nn.ConcatOp():
            return bool(op.axis.data)
        case nn.SliceOp():
            starts = op.starts.data
            return (starts[0], op.steps.data[0]) == (0, 1) and not index.counts(*starts)
    return isinstance(op, nn.MapOp | nn.ReduceOp | nn.ReshapeOp | nn.TransposeOp | nn.BroadcastOp)


def grouped(ops: Sequence[Operation], results: Container[SSAValue]) -> Iterator[Operation | Layers]:
    """Layers begin at a product, and end where something else reads one of them."""
    masks = [(op, shape_of(op.flags)) for op in ops if isinstance(op, CoordinatesOp)]
    pairs = {index.of(op.count) for op, shape in masks if len({*shape}) < len(shape)}
    readers: dict[SSAValue, set[Operation]] = {}
    for op in ops if pairs else ():
        for value in values_read(op):
            readers.setdefault(value, set()).add(op)

    def closed(layers: Layers) -> Sequence[Operation | Layers]:
        made = (op.results[0] for op in layers.ops)
        layers.results = [x for x in made if x in results or readers[x].difference(layers.ops)]
        return [layers] if layers.pays else layers.ops

    layers = None
    for op in ops:
        if layers and any(value.owner in layers.ops for value in values_read(op)):
            if _keeps_rows_apart(op, layers.extent):
                layers.ops.append(op)
                continue
            yield from closed(layers)
            layers = None
        extent = next(iter(op.type.shape), 0) if isinstance(op, nn.ContractOp) else 0
        if extent in pairs and _keeps_rows_apart(op, extent):
            layers = layers or Layers(extent)
            if layers.extent == extent:
                layers.ops.append(op)
                continue
        yield op
    if layers:
        yield from closed(layers)


def in_blocks(extents: Extents, layers: Layers, held: Mapping[SSAValue, Held]) -> list[Held]:
    """The last block repeats the last row, so nothing is computed from padding."""
    count = extents.number(layers.extent)
    blocks = index.ceil_divide(extents.room(layers.extent), _ROWS)

    def block_type(value: SSAValue) -> TensorType:
        return TensorType.of(dtype_of(value), (_ROWS, *shape_of(value)[1:]))

    def step(trip: Dim, _: Tensors) -> Tensors:
        def compute() -> Tensors:
            positions, copies = minimum(iota(_ROWS) + trip * _ROWS, count - 1), {}
            for value in layers.inputs:
                rows = held[value].slots
                if index.counts(*shape_of(value)):
                    rows = taken(rows, 0, extents.places(held[value].layouts[0], positions))
                copies[value] = rows.value
            for op in layers.ops:
                copy = op.create(
                    operands=[copies[value] for value in op.operands],
                    result_types=[block_type(op.results[0])],
                    properties=dict(op.properties),
                )
                with current().located(source_name(op)):
                    copies[op.results[0]] = emit(copy).value
            return [Tensor(copies[value]) for value in layers.results]

        def idle() -> Tensors:
            return [full(each.shape, 0, each.dtype) for each in map(block_type, layers.results)]

        return branch(scalar(trip * _ROWS) < count, compute, idle)

    stacks = (x.reshape([blocks * _ROWS, *x.shape[2:]]) for x in scan(blocks, [], step))
    first = packed(layers.extent, blocks * _ROWS)
    return [Held(x, (first, *Held.whole(x).layouts[1:])) for x in stacks]
