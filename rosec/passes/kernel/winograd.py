"""Winograd's minimal filtering F(2, 3), along one or two axes of a convolution.

Two outputs of a window of 3 take 4 products in place of 6, so a 3x3 convolution takes 2.25 times
fewer. Larger forms save more, but lose digits, and let a NaN spoil outputs whose window does not
hold it. This one needs only sums and halves, and each output depends on its own window alone.

A convolution becomes three kernels: the transform of the image, a product for each position in a
tile, and the transform back with the old epilogue. They run on one block of tiles after another,
so that what passes between them stays in cache. The direct kernel remains, for the weights and
the data that `winograd_guard.py` rules out.

Along each axis, a *tile* of 2 outputs is computed from 4 pixels, which the transform turns into
4 *points*. Between the kernels, tensors are `[points..., tiles of a block..., other axes...]`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, constant, contract
from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import body_of, index_block
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.interface import entry_function
from rosec.dialects.types import TensorType, dtype_of, expression, extent_of, type_of, variable
from rosec.machine import Machine, machine_for
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.footprint import is_multiply_add, is_packable, is_schedulable, nominal
from rosec.passes.kernel.rebuild import Rebuilder
from rosec.passes.kernel.versions import add_fast_version
from rosec.passes.kernel.winograd_guard import NEVER, guard, pixel_limit
from rosec.passes.nn.fold_constants import ANY_GROWTH, FoldConstants
from rosec.passes.nn.graph import Constants
from rosec.passes.remarks import remark

_OUTPUTS, _TAPS, _POINTS = 2, 3, 4
# G, B transposed and A transposed, in: outputs = A^T ((G taps) * (B^T pixels)).
_FILTER_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_IMAGE_TRANSFORM = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_RESULT_TRANSFORM = ((1, 1, 1, 0), (0, 1, -1, -1))

_FEWEST_CHANNELS = {1: 32, 2: 16}
"""By the number of axes. With fewer, in or out, the transforms cost what the products save."""
_FEWEST_TILES = 8
"""With fewer, the time goes to fetching the filters, which the transform makes larger."""
_TILES_IN_BLOCK = 16
"""Enough rows for a register tile of the products, and few enough to stay near L1."""
_TILES_ALONG_A_SIZE = 8
"""A field that is smaller than a block takes the direct form, and a ragged one repeats work."""


@dataclass(frozen=True)
class Winograd(ModulePass):
    """Compute convolutions with windows of 3 in fewer multiplications, where that pays."""

    name = "winograd"

    cpu: str = "native"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        recognized = filter(None, map(_recognize, rewriting.kernels(block)))
        worthwhile = [each for each in recognized if each.is_worthwhile]
        for each in worthwhile:
            _add_version(each, machine_for(self.cpu))
        if worthwhile:
            rewriting.remove_dead(block)
            FoldConstants(most_growth=ANY_GROWTH).apply(ctx, op)


@dataclass(frozen=True)
class _Convolution:
    op: kernel.GenericOp
    image: kernel.LoadOp
    weight: kernel.LoadOp
    windows: dict[SSAValue, SSAValue]
    """The axes of the kernel along which a window slides, each with the axis of its taps."""

    def plain_axes(self, load: kernel.LoadOp) -> list[SSAValue]:
        """Those that index the load and belong to no window."""
        used = set(rewriting.index_values(*load.indices)) - {*self.windows, *self.windows.values()}
        return [axis for axis in rewriting.enclosing_axes(load) if axis in used]

    @property
    def channels(self) -> list[SSAValue]:
        return [axis for axis in self.op.reductions[0].axes if axis not in self.windows.values()]

    @property
    def is_worthwhile(self) -> bool:
        filters = set(self.plain_axes(self.weight)) - set(self.plain_axes(self.image))
        counts = (math.prod(_extents(axes)) for axes in (self.channels, list(filters)))
        tiles = math.prod(extent // _OUTPUTS for extent in _extents(list(self.windows)))
        return min(counts) >= _FEWEST_CHANNELS[len(self.windows)] and tiles >= _FEWEST_TILES


def _recognize(op: kernel.GenericOp) -> _Convolution | None:
    is_wide_float = dtype_of(op.result) in (np.float32, np.float64)
    if not (is_wide_float and is_schedulable(op) and len(op.reductions) == 1):
        return None
    (reduction,) = op.reductions
    sums = [reduction.result]
    if op.store.value is reduction.result:
        sums += (load.result for load in rewriting.readers(op.result))
    if any(_is_integer(use.operation) for each in sums for use in each.uses):
        # Such a sum is exact, and has to stay so.
        return None
    loads = sorted(rewriting.loads(reduction), key=is_packable)
    # Two loads, their product and the yield.
    is_product = is_multiply_add(reduction) and len(body_of(reduction).ops) == 4
    if not is_product or list(map(is_packable, loads)) != [False, True]:
        return None
    image, weight = loads
    uses = [value for dim in image.indices for value in rewriting.index_values(dim)]
    # An image's index of the form `axis + tap + constant`, where neither is used in another way.
    windows = [
        (axis, tap)
        for axis in op.axes
        for tap in reduction.axes
        if not index.at_most(extent_of(axis), _OUTPUTS - 1)
        if extent_of(tap) == _TAPS and uses.count(axis) == uses.count(tap) == 1
        if axis not in rewriting.index_values(*weight.indices)
        if any(isinstance(dim - expression(axis) - expression(tap), int) for dim in image.indices)
    ]
    is_float = dtype_of(reduction.result) == dtype_of(op.result)
    return _Convolution(op, image, weight, dict(windows[-2:])) if windows and is_float else None


def _is_integer(op: Operation) -> bool:
    return any(dtype_of(result).kind in "iu" for result in op.results)


def _add_version(conv: _Convolution, machine: Machine) -> None:
    """What depends on the weights alone is written in `nn`, so that it can be folded or loaded."""
    op, weights, rank = conv.op, conv.weight.tensor, len(conv.windows)
    source = weights.owner
    assert isinstance(source, nn.ConstantOp)
    assert source.next_op is not None
    with rewriting.building_before(source.next_op, source):
        # [taps..., the weight's other axes...]
        axes = [*conv.windows.values(), *conv.plain_axes(conv.weight)]
        filters = rewriting.read_table(conv.weight, axes)
        limit = pixel_limit(filters, rank).value
        transformed = _transformed_filters(filters, rank).value
    if nn.final_value(weights) is not None and Constants()(limit) == NEVER:
        remark(op, "computed directly: a large input would leak through a tap that is 0 or tiny")
        return
    taps = {axis for axis in op.reductions[0].axes if extent_of(axis) == _TAPS}
    transformer = _Transformer(conv, transformed, machine)
    checks = guard(conv.image, taps, limit, transformer.margins)
    flag = [rewriting.insert_before(op, each.at(op)) for each in checks][-1].result
    add_fast_version(op, flag, transformer.loop)


def _transformed_filters(filters: Tensor, rank: int) -> Tensor:
    """From `[taps..., others...]` to `[points..., others...]`, rounded once."""
    wide = filters.cast(np.float64).reshape([_TAPS**rank, filters.size // _TAPS**rank])
    matrix = constant(reduce(np.kron, [_FILTER_TRANSFORM] * rank))
    points = contract("pt,tw->pw", matrix, wide).cast(filters.dtype)
    return points.reshape([*[_POINTS] * rank, *filters.shape[rank:]])


def _extents(axes: Sequence[SSAValue]) -> list[int]:
    return [nominal(extent_of(axis)) for axis in axes]


def _bind(axes: Sequence[SSAValue], values: Sequence[Dim]) -> dict[Variable, Dim]:
    return dict(zip(map(variable, axes), values, strict=True))


def _transform(
    body: Body,
    matrix: Sequence[Sequence[int]],
    rows: Shape,
    element: Callable[[Shape], SSAValue],
) -> SSAValue:
    """Apply a matrix of signs along each of some axes, and take the entry at `rows`."""
    if not rows:
        return element(())

    def column(at: int) -> SSAValue:
        return _transform(body, matrix, rows[1:], lambda rest: element((at, *rest)))

    columns = [column(at) for at in range(_POINTS)]
    choices = []
    for signs in matrix:
        first = signs.index(1)
        total = columns[first]
        for at, sign in enumerate(signs):
            if sign and at != first:
                total = body.apply("add" if sign > 0 else "sub", total, columns[at])
        choices.append(total)
    return body.pick(rows[0], choices)


class _Transformer(Rebuilder):
    def __init__(self, convolution: _Convolution, filters: SSAValue, machine: Machine) -> None:
        self._conv, self._op = convolution, convolution.op
        self._dtype = dtype_of(self._op.result)
        self._sliding = list(convolution.windows)
        self._points = (_POINTS,) * len(self._sliding)
        self._others = [axis for axis in self._op.axes if axis not in self._sliding]
        self._filters = filters
        # Filters that outgrow L2 come from memory for each block, so blocks are made larger.
        filter_bytes = nominal(type_of(filters).size) * self._dtype.itemsize
        budget = _TILES_IN_BLOCK * (4 if filter_bytes > machine.l2_bytes else 1)
        self._tiles: tuple[int, ...] = ()
        """In a block, along each sliding axis."""
        self._blocks: Shape = ()
        self._extents = [*map(extent_of, self._sliding)]
        self.margins: list[Dim] = []
        """A block fits an extent that is only known at run time, where these are 0 or more."""
        # The last axis takes what it can of the budget, in blocks that are as even as possible.
        for extent in reversed(self._extents):
            room = max(1, budget // math.prod(self._tiles))
            if isinstance(extent, int):
                tiles = math.ceil(extent / _OUTPUTS)
                count = math.ceil(tiles / max(1, round(tiles / room)))
            else:
                count = min(room, _TILES_ALONG_A_SIZE)
                self.margins.append(extent - _OUTPUTS * count)
            self._tiles = (count, *self._tiles)
            self._blocks = (index.ceil_divide(extent, _OUTPUTS * count), *self._blocks)

    def loop(self, into: SSAValue) -> kernel.LoopOp:
        op, block = self._op, index_block([index.product(self._blocks)], ["block"])
        self._origins = self._block_origins(block)
        result = block.insert_arg(op.result.type, 1)
        image = self._image_kernel()
        products = self._product_kernel(image.result)
        last = self._result_kernel(products.result, result)
        block.add_ops([image.at(op), products.at(op), last.at(op), kernel.YieldOp(last.result)])
        return kernel.LoopOp([into], block).at(op)

    def _block_origins(self, block: Block) -> list[Dim]:
        """The first output of the block along each sliding axis. The last block moves back."""
        numbers = index.delinearize(expression(block.args[0]), self._blocks)
        origins: list[Dim] = []
        along = zip(self._extents, self._tiles, numbers, strict=True)
        for extent, tiles, number in along:
            last = extent - _OUTPUTS * tiles
            last = max(0, last) if isinstance(last, int) else last
            origins.append(index.minimum(_OUTPUTS * tiles * number, last))
            if not isinstance(origins[-1], int):
                block.add_op(let := scalar.LetOp(origins[-1], last + 1))
                let.result.name_hint, origins[-1] = "origin", expression(let.result)
        return origins

    def _corner(self, tile: Shape) -> list[Dim]:
        """From a tile of the block to its first output. At an odd extent the last moves back."""
        along = zip(self._extents, self._origins, tile, strict=True)
        return [index.minimum(at + _OUTPUTS * i, extent - _OUTPUTS) for extent, at, i in along]

    def _start(self, points: Shape, axes: Sequence[SSAValue]) -> tuple[Body, Shape, Shape, Shape]:
        """A body over the points of a tile, the tiles of a block, and some of the old axes."""
        body, rank = Body([*points, *self._tiles, *map(extent_of, axes)]), len(points)
        return body, body.indices[:rank], body.indices[rank : 2 * rank], body.indices[2 * rank :]

    def _finish(self, body: Body, value: SSAValue) -> kernel.GenericOp:
        """Rows are padded to an odd length, which puts a tile's points in different cache sets."""
        shape = [extent_of(axis) for axis in body.block.args]
        shape[2 * len(self._tiles) - 1] = self._tiles[-1] | 1
        return body.finish(value, body.indices, TensorType.of(self._dtype, shape))

    def _image_kernel(self) -> kernel.GenericOp:
        image, axes = self._conv.image, self._conv.plain_axes(self._conv.image)
        body, point, tile, rest = self._start(self._points, axes)
        bound = _bind(axes, rest) | _bind(self._sliding, self._corner(tile))

        def pixel(offsets: Shape) -> SSAValue:
            at = bound | _bind(list(self._conv.windows.values()), offsets)
            return body.load(image.tensor, [index.substitute(dim, at) for dim in image.indices])

        return self._finish(body, _transform(body, _IMAGE_TRANSFORM, point, pixel))

    def _product_kernel(self, image: SSAValue) -> kernel.GenericOp:
        conv = self._conv
        body, point, tile, rest = self._start(self._points, self._others)

        def term(inner: Body, channel: Shape) -> SSAValue:
            at = dict(zip([*self._others, *conv.channels], rest + channel, strict=True))
            pixel = [*point, *tile, *(at[axis] for axis in conv.plain_axes(conv.image))]
            weight = [*point, *(at[axis] for axis in conv.plain_axes(conv.weight))]
            factors = inner.load(image, pixel), inner.load(self._filters, weight)
            return inner.apply("mul", *factors)

        extents = [extent_of(axis) for axis in conv.channels]
        return self._finish(body, body.reduce("add", self._dtype, extents, term))

    def _result_kernel(self, products: SSAValue, into: SSAValue) -> kernel.GenericOp:
        body, offsets, tile, rest = self._start((_OUTPUTS,) * len(self._sliding), self._others)
        self._sum = _transform(
            body, _RESULT_TRANSFORM, offsets, lambda at: body.load(products, at + tile + rest)
        )
        positions = map(index.total, zip(self._corner(tile), offsets, strict=True))
        at = dict(zip([*self._sliding, *self._others], [*positions, *rest], strict=True))
        return body.finish(*self.inline(body, self._op, [at[axis] for axis in self._op.axes]), into)

    def reduction(self, *_: object) -> SSAValue:
        return self._sum
