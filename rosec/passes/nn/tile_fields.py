"""Runs a network of stencils on one crop of a large field after another, through all its layers.

Scratch then has a bound, whatever the field's size. The crops overlap by the network's reach, and
are as large as that bound allows, so that little is computed twice.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from rosec.building.borders import extended
from rosec.building.tensor import Tensor
from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import Dims, Spread, body_of, index_block, named, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import TensorType, dtype_of, expression, shape_of, tensor_type_of
from rosec.machine import KIB
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import nominal
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.nn.fields.crops import Crops
from rosec.passes.nn.fields.locality import Along, Border, Locality, NotLocalError
from rosec.passes.remarks import remark

_LIVE_TENSORS = 3
"""A layer's input, its output, and a padded copy or a skip connection."""
_REACHES_IN_A_CROP = 8
"""At least. What a padding reads at one end is then never spoilt from the other."""


@dataclass(frozen=True)
class TileFields(ModulePass):
    """Bound the scratch of a local network. If it does, it runs `lower-to-kernels` too."""

    name = "tile-fields"

    most_bytes: int = 48 * KIB * KIB
    """Of scratch for one sample, by a rough estimate."""
    bf16: bool = False
    """For `lower-to-kernels`."""
    on_grid: bool = False
    """Whether crops are the blocks of a GPU, which run at once. They then have fixed sizes."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, interface = body_of(entry_function(op)), Interface.of(op)
        stencils = [each for each in block.ops if isinstance(each, nn.ConvOp | nn.PoolOp)]
        sizes = [each.type.size // (each.type.shape[0] or 1) for each in stencils]
        is_suited = not interface.dims if self.on_grid else len(stencils) > 1
        if not is_suited or all(
            index.at_most(8 * _LIVE_TENSORS * n, self.most_bytes) for n in sizes
        ):
            return
        localities, derived = [*_local_axes(block)], dict[str, Dim]()

        def name(field: Dim, word: str, value: Dim) -> Dim:
            if isinstance(value, int):
                return value
            wish = f"{field}_{word}"
            while wish in interface.dims:
                wish += "_"
            derived[wish] = index.substitute(value, {index.Size(n): x for n, x in derived.items()})
            return index.size(wish)

        axes = [
            Crops.of(locality, yielded(block), most, partial(name, locality.extent))
            for locality, most in _longest_crops(localities, self.most_bytes)
        ]
        crops = index.product(each.count for each in axes)
        # The samples of a batch make better blocks, if they are as many.
        if axes and not (self.on_grid and index.at_most(crops, stencils[0].type.shape[0])):
            replace(interface, derived=(*derived.items(),)).attach(op)
            _Tiling(axes, self.on_grid).wrap(block)
            LowerToKernels(self.bf16).apply(ctx, op)


def _local_axes(block: Block) -> Iterator[Locality]:
    """A size is followed wherever it stands, and a number by its distance from the last axis."""
    largest = max(map(shape_of, block.args), key=lambda x: nominal(index.product(x)), default=())
    for from_end, extent in enumerate(largest, -len(largest)):
        inputs: dict[SSAValue, int] = {
            x: axis
            for x in block.args
            for axis, own in enumerate(shape_of(x))
            if (own == extent and axis - len(shape_of(x)) == from_end)
            or (index.as_atom(extent) and isinstance(own - extent, int))
        }
        try:
            locality = Locality.of(block, extent, inputs)
        except NotLocalError as error:
            if from_end + len(largest) >= 2:
                remark(error.op, f"no crops along {extent}: {error}")
            continue
        if locality.windows and (isinstance(extent, int) or index.as_atom(extent)):
            yield locality


def _longest_crops(localities: list[Locality], most_bytes: int) -> Iterator[tuple[Locality, int]]:
    """Those that need cutting. An axis that is short leaves its share to the others."""
    if not localities:
        return
    fields = [x for x in localities[0].values if all(_is_along(each, x) for each in localities)]
    cells = most_bytes // (_LIVE_TENSORS * max(_bytes_in_cell(x, localities) for x in fields))
    ordered = sorted(localities, key=lambda x: x.extent if isinstance(x.extent, int) else math.inf)
    for done, locality in enumerate(ordered):
        share = round(cells ** (1 / (len(ordered) - done)))
        most = max(share, _REACHES_IN_A_CROP * locality.reach, 1)
        if index.at_most(locality.extent, most):
            most = nominal(locality.extent)
        else:
            yield locality, most
        cells //= most


def _is_along(locality: Locality, value: SSAValue) -> bool:
    return isinstance(locality.values.get(value), Along)


def _bytes_in_cell(value: SSAValue, localities: Sequence[Locality]) -> int:
    """Any other size is taken for the batch, which has tiles of its own."""
    axes = {each.values[value].axis for each in localities}
    others = (
        n for axis, n in enumerate(shape_of(value)) if axis not in axes and isinstance(n, int)
    )
    return max(1, math.prod(others)) * dtype_of(value).itemsize


class _Tiling:
    """Moves the network into a loop, between kernels that read a crop and that store one."""

    def __init__(self, axes: Sequence[Crops], on_grid: bool) -> None:
        self._on_grid = on_grid
        self._axes, counts = axes, tuple(each.count for each in axes)
        self._body = index_block([index.product(counts)], ["crop"])
        numbers = index.delinearize(expression(self._body.args[0]), counts)
        self._numbers = [*map(partial(self._let, "tile"), numbers, counts)]
        self._origins = [
            self._let("origin", each.origin(number), each.last_origin + 1)
            for each, number in zip(axes, self._numbers, strict=True)
        ]
        self._body.add_op(end := kernel.YieldOp())
        self._end, self._crops = end, dict[SSAValue, SSAValue]()

    def _let(self, hint: str, value: Dim, extent: Dim) -> Dim:
        self._body.add_op(let := scalar.LetOp(value, extent))
        let.result.name_hint = hint
        return expression(let.result)

    def wrap(self, block: Block) -> None:
        end, outputs = block.last_op, yielded(block)
        assert end is not None
        self._crops |= {x: self._read(x) for x in block.args if self._axes_of(x)}
        for op in [each for each in block.ops if any(map(self._axes_of, each.results))]:
            self._crops[op.results[0]] = self._on_crop(op)
        self._end.operands = [*map(self._store, outputs)]
        empties = [rewriting.insert_before(end, kernel.EmptyOp(tensor_type_of(y))) for y in outputs]
        loop = kernel.LoopOp([each.result for each in empties], self._body)
        loop.spread_over(Spread.BLOCKS if self._on_grid else None)
        end.operands = rewriting.insert_before(end, loop).results
        rewriting.remove_dead(block)

    def _axes_of(self, value: SSAValue) -> list[tuple[int, Crops, Along | Border]]:
        found = ((n, each, each.locality.values.get(value)) for n, each in enumerate(self._axes))
        return [(n, each, kind) for n, each, kind in found if kind]

    def _type(self, value: SSAValue) -> TensorType:
        shape = [*shape_of(value)]
        for _, crops, kind in self._axes_of(value):
            shape[kind.axis] += crops.change * isinstance(kind, Along)
        return TensorType.of(dtype_of(value), shape)

    def _add(self, op: Operation) -> SSAValue:
        if isinstance(op, kernel.GenericOp):
            op.location = named("crop")
        return rewriting.insert_before(self._end, op).results[0]

    def _read(self, x: SSAValue) -> SSAValue:
        type = self._type(x)
        body = Body(type.shape)
        at = [*body.indices]
        for n, crops, kind in self._axes_of(x):
            at[kind.axis] = crops.source(self._origins[n], at[kind.axis])
        # Stored `into` a tensor it is no view, so the first layer sees no wrapping addresses.
        wraps = any(each.locality.is_periodic for each in self._axes)
        result = self._add(kernel.EmptyOp(type)) if wraps else type
        return self._add(body.finish(body.load(x, at), body.indices, result))

    def _on_crop(self, op: Operation) -> SSAValue:
        (result,) = op.results
        if isinstance(op, nn.GatherOp) and op.border is not None:
            axis, before, after, wraps = op.border.data
            x, mode = Tensor(self._crops[op.input]), "wrap" if wraps else "reflect"
            assert isinstance(axis, int)
            with rewriting.building_before(self._end, op):
                return extended(x, axis, before, after, mode).value
        copy = op.clone({x: self._crops.get(x, x) for x in op.operands})
        if isinstance(copy, nn.SliceOp):
            copy.starts = Dims(self._starts(copy.starts.data, result))
        return Rewriter.replace_value_with_new_type(self._add(copy), self._type(result))

    def _starts(self, old: Shape, piece: SSAValue) -> Shape:
        starts = [*old]
        for _, crops, kind in self._axes_of(piece):
            starts[kind.axis] += crops.change * (isinstance(kind, Border) and kind.is_from_end)
        return (*starts,)

    def _store(self, y: SSAValue) -> SSAValue:
        shape = [*shape_of(y)]
        for _, crops, kind in self._axes_of(y):
            shape[kind.axis] = crops.kept(y)
        body = Body(shape)
        inside, outside = [*body.indices], [*body.indices]
        for n, crops, kind in self._axes_of(y):
            skipped, first = crops.first_kept(self._numbers[n], self._origins[n])
            at = body.indices[kind.axis]
            if self._on_grid:
                at = index.minimum(at, crops.owned(y, self._numbers[n], first) - 1)
            inside[kind.axis], outside[kind.axis] = skipped + at, first + at
        whole = self._body.insert_arg(y.type, len(self._body.args))
        return self._add(body.finish(body.load(self._crops[y], inside), outside, whole))
