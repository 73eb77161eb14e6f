"""Sums products of narrow numbers two or four at a time, by the processor's dot products.

The terms along one axis of a reduction are packed into int32 *words*, and one scalar function
multiplies two words field by field and adds up. What comes after sees an ordinary, shorter sum.

A word holds no neighbours, but one term from each *run*: each half or quarter of the axis. Packing
is then elementwise on slices, and vectorises in any layout. Where the runs do not divide the axis,
the last moves back, and what it repeats is made 0.
"""

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, apply, constant, where
from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import body_of, yielded
from rosec.dialects.functions import BFLOAT16, DOTS
from rosec.dialects.index import Dim, Shape, Variable
from rosec.dialects.interface import entry_function
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of, expression, extent_of, shape_of, variable
from rosec.passes import rewriting
from rosec.passes.kernel.body import Body
from rosec.passes.kernel.fold_views import FoldViews
from rosec.passes.kernel.footprint import is_packable, nominal
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.kernel.ranges import range_of
from rosec.passes.kernel.rebuild import Rebuilder
from rosec.passes.nn.fold_constants import ANY_GROWTH, FoldConstants
from rosec.passes.remarks import remark

_FEWEST_READS = 2
"""Of each word of integers that is packed at run time. One that is read once saves nothing."""


@dataclass(frozen=True)
class UseDotProducts(ModulePass):
    """Pack the factors of int8 and bfloat16 sums into words. It runs before `fuse`."""

    name = "use-dot-products"

    dots: tuple[str, ...] = ()
    """Those of `functions.DOTS` that may be used, best first."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        plans = [plan for each in rewriting.kernels(block) if (plan := _plan(each, self.dots))]
        packer = _Packer()
        # All words come first: rebuilding a kernel replaces a tensor that others may read.
        for each in [_Rewriter(plan, packer) for plan in plans]:
            each.rebuild(each.plan.op)
        if plans:
            rewriting.remove_dead(block)
            for step in (FoldConstants(most_growth=ANY_GROWTH), LowerToKernels(), FoldViews()):
                step.apply(ctx, op)


@dataclass(frozen=True)
class _Factor:
    load: kernel.LoadOp
    field: DType = BFLOAT16
    offset: int = 0
    """What is added to it, so that it fits the field."""

    @property
    def table_axes(self) -> list[SSAValue] | None:
        """Weights become a table over these: the kernel's axes that select them, and the sum's."""
        reduction = self.load.parent_op()
        assert isinstance(reduction, kernel.ReduceOp)
        used = rewriting.index_values(*self.load.indices)
        axes = [axis for axis in rewriting.enclosing_axes(self.load) if axis in used]
        is_modest = nominal(index.product(map(extent_of, axes))) <= _size(self.load.tensor)
        return (
            axes if is_packable(self.load) and is_modest and {*reduction.axes} <= {*axes} else None
        )


@dataclass(frozen=True)
class _Runs:
    """The runs of a reduction's axis, as they lie in one tensor."""

    dimension: int
    starts: tuple[int, ...]
    count: int
    """Of words along the dimension."""
    is_whole: bool
    """Whether the dimension is that axis and no more, so that repeats have a fixed place."""


@dataclass(frozen=True)
class _Plan:
    op: kernel.GenericOp
    function: str
    factors: tuple[_Factor, _Factor]
    axis: SSAValue | None = None
    """Without one, bfloat16 factors are only rounded beforehand, and stay float32."""

    @property
    def fields(self) -> int:
        return 4 // self.factors[0].field.itemsize

    def extent(self, axis: SSAValue) -> Dim:
        return index.ceil_divide(extent_of(axis), self.fields if axis is self.axis else 1)

    def place(self, factor: _Factor) -> tuple[Shape, Shape]:
        """The shape of what is packed, and the indices into it."""
        if axes := factor.table_axes:
            return tuple(map(extent_of, axes)), tuple(map(expression, axes))
        return shape_of(factor.load.tensor), factor.load.indices

    def runs(self, factor: _Factor) -> _Runs | None:
        assert self.axis is not None
        shape, indices = self.place(factor)
        moved = [at for at, dim in enumerate(indices) if self.axis in rewriting.index_values(dim)]
        if len(moved) != 1:
            return None
        (at,), terms, length = moved, extent_of(self.axis), nominal(self.extent(self.axis))
        step, extent = index.stride(indices[at], variable(self.axis)), shape[at]
        if not (isinstance(step, int) and isinstance(extent, int) and isinstance(terms, int)):
            return None
        starts = tuple(step * min(run * length, terms - length) for run in range(self.fields))
        is_whole = (indices[at], extent) == (expression(self.axis), terms)
        return _Runs(at, starts, extent - starts[-1], is_whole) if step > 0 else None

    @property
    def is_possible(self) -> bool:
        if self.axis is None:
            return True
        runs = [found for factor in self.factors if (found := self.runs(factor))]
        # A float that is repeated may be infinite, so it is not enough that the other factor is 0.
        cleared = (all if self.function == "dot_bf16" else any)(each.is_whole for each in runs)
        return len(runs) == 2 and (cleared or extent_of(self.axis) % self.fields == 0)

    @property
    def trips(self) -> int:
        return nominal(index.product(map(self.extent, self.op.reductions[0].axes)))

    def words(self, factor: _Factor) -> int:
        """How many are packed at run time for each run of the kernel."""
        tensor = factor.load.tensor
        if factor.table_axes:
            return 0
        count = _size(tensor)
        if self.axis is not None and (runs := self.runs(factor)):
            count = count // nominal(shape_of(tensor)[runs.dimension]) * runs.count
        outside = rewriting.loops_around(rewriting.first_after(tensor))
        inside = (loop for loop in rewriting.loops_around(self.op) if loop not in outside)
        return count // nominal(index.product(extent_of(loop.index) for loop in inside))

    @property
    def cost(self) -> tuple[int, int]:
        return self.trips, sum(map(self.words, self.factors))

    @property
    def is_worthwhile(self) -> bool:
        reads = self.trips * nominal(index.product(map(extent_of, self.op.axes)))
        # Floats have to be rounded in any case.
        fewest = 1 if self.factors[0].field == BFLOAT16 else _FEWEST_READS
        return fewest * max(map(self.words, self.factors)) <= reads


def _size(tensor: SSAValue) -> int:
    return nominal(index.product(shape_of(tensor)))


def _arguments(value: SSAValue, function: str) -> list[SSAValue]:
    op = value.owner
    return [*op.operands] if isinstance(op, scalar.ApplyOp) and op.function.data == function else []


def _plan(op: kernel.GenericOp, dots: tuple[str, ...]) -> _Plan | None:
    if len(op.reductions) != 1 or op.reductions[0].function.data != "add":
        return None
    (reduction,) = op.reductions
    factors = _arguments(yielded(body_of(reduction))[0], "mul")
    is_integer = dtype_of(reduction.result) == np.int32
    sources = [_source(factor, is_integer) for factor in factors]
    loads = [x for x in sources if isinstance(x, kernel.LoadOp) and x.parent_op() is reduction]
    if len(loads) != 2 or rewriting.depends_on_data(*loads[0].indices, *loads[1].indices):
        return None
    a, b = map(_Factor, sorted(loads, key=is_packable))
    if is_integer:
        plans = [each for name in dots if (each := _of_integers(op, name, a, b))][:1]
        unpacked = []
    else:
        plans = [_Plan(op, "dot_bf16", (a, b))] * ("dot_bf16" in dots)
        unpacked = [_Plan(op, "mul", (a, b))]
    packed = [replace(plan, axis=axis) for plan in plans for axis in reduction.axes]
    possible = [plan for plan in (*packed, *unpacked) if plan.is_possible]
    best = min((x for x in possible if x.is_worthwhile), key=lambda x: x.cost, default=None)
    if dots and (best is None or best.axis is None):
        reason = "its words would be read too seldom" if possible[:1] != unpacked else None
        reason = reason or "no axis of its sum runs evenly through both factors"
        remark(op, f"no dot products: {reason if plans else 'the processor has none that fit'}")
    return best


def _source(factor: SSAValue, is_integer: bool) -> object:
    """The operation that gives a factor its value, before that is widened or rounded."""
    inner = _arguments(factor, "cast" if is_integer else "round_bf16")
    if not inner:
        return factor.owner if is_integer else None
    return inner[0].owner if not is_integer or dtype_of(inner[0]).kind in "iu" else None


def _of_integers(op: kernel.GenericOp, name: str, a: _Factor, b: _Factor) -> _Plan | None:
    """Bytes change between signed and unsigned if weights can make up for that."""
    left, right = DOTS[name]
    if left == BFLOAT16 or not range_of(b.load.result).fits(right):
        return None
    values = range_of(a.load.result)
    for offset in (0, 128, -128) if left.itemsize == 1 and b.table_axes else (0,):
        if values.fits(left, offset):
            return _Plan(op, name, (_Factor(a.load, left, offset), _Factor(b.load, right)))
    return None


def _words(x: Tensor, factor: _Factor, runs: _Runs) -> Tensor:
    fields, width = [], 8 * factor.field.itemsize
    for number, start in enumerate(runs.starts):
        part = x.slice(runs.dimension, start, runs.count)
        if factor.field == BFLOAT16:
            bits = apply("shr", apply("round_bf16", part).bitcast(np.int32), 16)
        else:
            bits = part.cast(np.int32)
        if runs.is_whole and (repeats := number * runs.count - start):
            is_new = constant(np.arange(runs.count) >= repeats).along(runs.dimension, x.rank)
            bits = where(is_new, bits, 0)
        bits = bits & (1 << width) - 1
        fields.append(apply("shl", bits, number * width) if number else bits)
    words = reduce(operator.or_, fields)
    # Adding 128 to a byte, or taking it off, turns its top bit.
    return apply("xor", words, -0x7F7F7F80) if factor.offset else words


class _Packer:
    """Writes in `nn`, so that weights fold, and keep their recipes."""

    def __init__(self) -> None:
        self._packed: dict[object, SSAValue] = {}

    def words(self, plan: _Plan, factor: _Factor) -> SSAValue:
        """Where the tensor is made, so that a loop that reads it does not pack it again."""
        tensor, runs = factor.load.tensor, plan.axis and plan.runs(factor)
        key = factor.load if factor.table_axes else (tensor, runs, factor.field, factor.offset)
        if key not in self._packed:
            source = tensor.owner if isinstance(tensor.owner, nn.ConstantOp) else plan.op
            with rewriting.building_before(rewriting.first_after(tensor), source):
                x = _table(factor) if factor.table_axes else Tensor(tensor)
                packed = _words(x, factor, runs) if runs else apply("round_bf16", x)
            self._packed[key] = packed.value
        return self._packed[key]

    def correction(self, plan: _Plan) -> SSAValue | None:
        """`sum(x w) = sum((x + offset) w) - offset sum(w)`, over the table's leading axes."""
        a, b = plan.factors
        if not a.offset:
            return None
        with rewriting.building_before(rewriting.first_after(b.load.tensor), plan.op):
            table, summed = _table(b).cast(np.int32), len(plan.op.reductions[0].axes)
            return (table.reduce("add", range(table.rank - summed, table.rank)) * -a.offset).value


def _table(factor: _Factor) -> Tensor:
    return rewriting.read_table(factor.load, factor.table_axes or ())


class _Rewriter(Rebuilder):
    def __init__(self, plan: _Plan, packer: _Packer) -> None:
        self.plan, self._correction = plan, packer.correction(plan)
        self._places = [(packer.words(plan, x), plan.place(x)[1]) for x in plan.factors]

    def reduction(
        self,
        body: Body,
        op: kernel.ReduceOp,
        bound: dict[Variable, Dim],
        values: dict[SSAValue, SSAValue],
    ) -> SSAValue:
        def load(body: Body, tensor: SSAValue, indices: Shape) -> SSAValue:
            return body.load(tensor, [index.substitute(dim, bound) for dim in indices])

        def term(inner: Body, point: Shape) -> SSAValue:
            bound.update(zip(map(variable, op.axes), point, strict=True))
            return inner.apply(self.plan.function, *(load(inner, *at) for at in self._places))

        total = body.reduce("add", dtype_of(op.result), [*map(self.plan.extent, op.axes)], term)
        if self._correction is None:
            return total
        outputs = self._places[1][1][: -len(op.axes)]
        return body.apply("add", total, load(body, self._correction, outputs))
