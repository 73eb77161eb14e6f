"""Spells out one kernel as a function of loops.

A tiled kernel has two parts for each tile. Its reductions run with one accumulator for each
unrolled point, and leave them in a small local array. Then its epilogue loops over that array:
rolled up, so that a long activation is printed once, or unrolled if it is short, so that the
array never leaves the registers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region, SSAValue

from rosec.dialects import functions, index, kernel, loop, nn, scalar
from rosec.dialects.base import Spread, body_of, index_block, source_name, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.kernel import Role
from rosec.dialects.types import (
    BufferType,
    TensorType,
    dtype_of,
    expression,
    extent_of,
    shape_of,
    type_of,
    variable,
)
from rosec.passes.kernel.footprint import epilogue_cost, nominal
from rosec.passes.rewriting import dependencies, index_values, loads, name_hint

_SHORT_LOOP, _MOST_TERMS = 16, 128

Point: TypeAlias = dict[SSAValue, int]
"""A value for each of some unrolled axes."""
Step: TypeAlias = Callable[[Block, Sequence[SSAValue]], Sequence[SSAValue]]
"""Fills the body of a loop, and gives the next carried values."""


@dataclass(frozen=True)
class Spelling:
    """The form of loop nest that a target's compiler does best with. See `LowerToLoops`."""

    loops_in_lanes: int
    most_unrolled: int
    keeps_order: bool = False
    most_integer_terms: int = 0


def buffer_type(tensor: SSAValue) -> BufferType:
    return BufferType.of(dtype_of(tensor), [type_of(tensor).size])


def captures(op: kernel.GenericOp) -> list[SSAValue]:
    """The tensors and indices from outside that a kernel's body uses."""
    inside: set[SSAValue] = {v for inner in op.walk() for r in inner.regions for v in r.block.args}
    inside.update(value for inner in op.walk() for value in inner.results)
    used: list[SSAValue] = []
    for inner in op.body.walk():
        # By name, because the order of an expression's variables is not fixed.
        used += sorted(inner.operands, key=lambda value: value.name_hint or "")
    outside = dict.fromkeys(value for value in used if value not in inside)
    return sorted(outside, key=lambda value: isinstance(value.type, TensorType))


def outline(op: kernel.GenericOp, name: str, spelling: Spelling) -> func.FuncOp:
    """The kernel as a function of its captures and then its result."""
    parameters = [*captures(op), op.result]
    types = [buffer_type(v) if isinstance(v.type, TensorType) else v.type for v in parameters]
    block = Block(arg_types=types)
    for argument, value in zip(block.args, parameters, strict=True):
        argument.name_hint = _parameter_hint(value, op)
    _Nest(op, block, dict(zip(parameters, block.args, strict=True)), spelling).emit()
    block.add_op(func.ReturnOp())
    function = func.FuncOp(name, (types, ()), Region(block), "private")
    function.location = op.location
    return function


def _parameter_hint(value: SSAValue, op: kernel.GenericOp) -> str | None:
    if not isinstance(value.type, TensorType):
        return value.name_hint
    if value is op.result:
        return "y"
    if isinstance(value.owner, nn.ConstantOp):
        return name_hint(source_name(value.owner), "w")
    return "x"


class _Nest:
    def __init__(
        self,
        op: kernel.GenericOp,
        block: Block,
        parameters: dict[SSAValue, SSAValue],
        spelling: Spelling,
    ) -> None:
        self._op, self._top, self._parameters = op, block, parameters
        self._loops_in_lanes = spelling.loops_in_lanes
        self._keeps_order, self._most_integer_terms = (
            spelling.keeps_order,
            spelling.most_integer_terms,
        )
        self._varying = dependencies(op)
        self._bound: dict[SSAValue, Dim] = {
            value: expression(argument)
            for value, argument in parameters.items()
            if not isinstance(value.type, TensorType)
        }
        self._scopes: dict[Block | None, tuple[Block, dict[object, SSAValue]]] = {}
        """For each block of the kernel: where its operations go now, and which are there."""
        self._constants: dict[object, SSAValue] = {}
        self._tiles: dict[SSAValue, SSAValue] = {}
        """The local array of each finished reduction."""
        roles = dict(zip(op.axes, op.roles, strict=True))
        roles |= dict.fromkeys(op.whole_axes, Role.UNROLLED)
        self._outer = [a for a, role in roles.items() if role in (Role.PARALLEL, Role.SERIAL)]
        self._unrolled = [axis for axis, role in roles.items() if role == Role.UNROLLED]
        self._threads = [axis for axis, role in roles.items() if role == Role.THREADS]
        self._lanes = [axis for axis, role in roles.items() if role == Role.LANES]
        is_short = len(_points(self._unrolled)) * epilogue_cost(op) <= spelling.most_unrolled
        peeked = {inner.axis for inner in body_of(op).ops if isinstance(inner, kernel.PeekOp)}
        stored = [axis for axis in self._unrolled if axis not in peeked]
        self._spelled_out = [axis for axis in stored if is_short or axis in op.whole_axes]
        self._rolled = [axis for axis in stored if axis not in self._spelled_out]

    def emit(self) -> None:
        block = self._thread() if self._threads else self._top
        self._loops(block, self._outer, (), self._tile)
        if self._threads:
            block.add_op(loop.YieldOp())
            self._top.add_op(loop.ForOp((), block).spread_over(Spread.THREADS))

    def _thread(self) -> Block:
        """Neighbouring threads differ along the last of their axes."""
        shape = tuple(map(extent_of, self._threads))
        block = index_block([index.product(shape)], ["thread"])
        positions = index.delinearize(expression(block.args[0]), shape)
        for axis, position in zip(self._threads, positions, strict=True):
            if len(shape) > 1:
                position = expression(let := _add(block, scalar.LetOp(position, extent_of(axis))))
                let.name_hint = axis.name_hint
            self._bound[axis] = position
        return block

    def _tile(self, block: Block, _: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if self._unrolled or self._lanes:
            for op in self._op.reductions:
                self._accumulate(block, op)
        return self._loops(block, self._rolled, (), self._row)

    def _row(self, block: Block, _: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """Neighbouring vectors may overlap, so each has a loop over lanes of its own."""
        stored = map(index_values, self._op.store.indices)
        beside_lanes = {axis for axes in stored if set(self._lanes) & set(axes) for axis in axes}
        vectors = [axis for axis in self._spelled_out if axis in beside_lanes]
        others = _points([axis for axis in self._spelled_out if axis not in vectors])
        for vector in _points(vectors):
            self._in_lanes(block, partial(self._epilogue, [vector | other for other in others]))
        return ()

    def _epilogue(self, points: Sequence[Point], block: Block) -> None:
        store, result = self._op.store, self._parameters[self._op.result]
        for point in points:
            value = self._value(store.value, point)
            address = self._address(store.indices, shape_of(self._op.result), point)
            if store.function.data != "set":
                old = _add(block, loop.LoadOp(result, address))
                value = _add(block, scalar.ApplyOp(store.function.data, [old, value]))
            block.add_op(loop.StoreOp(value, result, address))

    def _accumulate(self, block: Block, op: kernel.ReduceOp) -> None:
        """Leave a reduction's results for the whole tile in a local array."""
        size = index.product(map(extent_of, self._tile_axes(op.result)))
        local = self._hoist(loop.LocalOp(BufferType.of(dtype_of(op.result), [size])))
        local.name_hint = "tile"
        points = self._points(op.result)
        outer, inner = self._around_lanes(op)
        # Unrolled inside the inner loop, the taps are added in another order.
        may_move = inner and not self._keeps_order
        taps = (
            outer[-1:] if may_move and _is_worth_unrolling(outer[-1:], inner, len(points)) else ()
        )
        outer = outer[: len(outer) - len(taps)]

        def save(block: Block, values: Sequence[SSAValue]) -> None:
            for point, value in zip(points, values, strict=True):
                block.add_op(loop.StoreOp(value, local, self._slot(op.result, point)))

        def run(block: Block) -> None:
            start = [self._identity(op)] * len(points)
            if outer:
                slots = (self._slot(op.result, point) for point in points)
                start = [_add(block, loop.LoadOp(local, slot)) for slot in slots]
            save(block, self._reduce(block, op, inner, start, taps))

        def over_lanes(block: Block, fill: Callable[[Block], None]) -> Sequence[SSAValue]:
            is_uniform = self._varying[op.result].isdisjoint(self._lanes)
            return self._in_lanes(block, fill, once=is_uniform)

        if outer:
            over_lanes(block, lambda lanes: save(lanes, [self._identity(op)] * len(points)))
        self._loops(block, outer, (), lambda inner_block, _: over_lanes(inner_block, run))
        self._tiles[op.result] = local

    def _around_lanes(self, op: kernel.ReduceOp) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
        """The loops of a reduction that stand outside the loop over lanes, and those inside."""
        axes = [*op.axes]
        inside = min(len(axes), self._loops_in_lanes if self._lanes else len(axes))
        if self._lanes and self._loops_in_lanes == 1:
            if not (self._keeps_order or _has_fixed_steps(op, axes[-1])):
                axes.sort(key=lambda axis: (_has_fixed_steps(op, axis), -nominal(extent_of(axis))))
            inside = int(_is_plain_arithmetic(op) and _has_fixed_steps(op, axes[-1]))
        return axes[: len(axes) - inside], axes[len(axes) - inside :]

    def _reduce(
        self,
        block: Block,
        op: kernel.ReduceOp,
        axes: Sequence[SSAValue],
        start: Sequence[SSAValue],
        taps: Sequence[SSAValue] = (),
    ) -> Sequence[SSAValue]:
        """Loop over `axes` of a reduction, with every point of `taps` in each trip."""
        (term,) = yielded(body_of(op))
        while axes and dtype_of(term).kind == "i":
            terms = index.product(map(extent_of, (axes[-1], *taps))) * len(start)
            if not index.at_most(terms, self._most_integer_terms):
                break
            axes, taps = axes[:-1], (axes[-1], *taps)

        def step(block: Block, totals: Sequence[SSAValue]) -> Sequence[SSAValue]:
            for tap in _points(taps):
                self._bound.update(tap)
                self._scopes[body_of(op)] = block, {}
                totals = [
                    _add(block, scalar.ApplyOp(op.function.data, [total, self._value(term, point)]))
                    for point, total in zip(self._points(op.result), totals, strict=True)
                ]
            return totals

        return self._loops(block, axes, start, step)

    def _loops(
        self, block: Block, axes: Sequence[SSAValue], carried: Sequence[SSAValue], step: Step
    ) -> Sequence[SSAValue]:
        if not axes:
            return step(block, carried)
        if extent_of(axes[0]) == 1:
            self._bound[axes[0]] = 0
            return self._loops(block, axes[1:], carried, step)
        body = index_block([extent_of(axes[0])], [axes[0].name_hint])
        self._bound[axes[0]] = expression(body.args[0])
        for value in carried:
            body.insert_arg(value.type, len(body.args)).name_hint = "acc"
        body.add_op(loop.YieldOp(*self._loops(body, axes[1:], body.args[1:], step)))
        # A GPU's registers cannot be indexed.
        spread = Spread.UNROLLED if self._threads and axes[0] in self._rolled else None
        block.add_op(counted := loop.ForOp(carried, body).spread_over(spread))
        return counted.results

    def _in_lanes(
        self, block: Block, fill: Callable[[Block], None], once: bool = False
    ) -> Sequence[SSAValue]:
        """Start a fresh copy of the kernel's top level, inside its loop over lanes, if any."""
        body = block
        if self._lanes and not once:
            body = index_block([extent_of(self._lanes[0])], [self._lanes[0].name_hint])
            self._bound[self._lanes[0]] = expression(body.args[0])
        self._scopes[body_of(self._op)] = body, {}
        fill(body)
        if body is not block:
            block.add_op(loop.LanesOp(body))
        return ()

    def _points(self, value: SSAValue) -> list[Point]:
        return _points([axis for axis in self._unrolled if axis in self._varying[value]])

    def _tile_axes(self, value: SSAValue) -> list[SSAValue]:
        return [axis for axis in (*self._unrolled, *self._lanes) if axis in self._varying[value]]

    def _slot(self, value: SSAValue, point: Point) -> Dim:
        axes = self._tile_axes(value)
        return self._address(tuple(map(expression, axes)), tuple(map(extent_of, axes)), point)

    def _address(self, indices: Shape, shape: Shape, point: Point) -> Dim:
        return self._index(index.linearize(indices, shape), point)

    def _index(self, dim: Dim, point: Point) -> Dim:
        def bind(value: SSAValue) -> Dim:
            if isinstance(value.owner, scalar.ToIndexOp):
                return expression(self._value(value, point))
            return point[value] if value in point else self._bound[value]

        return index.substitute(dim, {variable(value): bind(value) for value in index_values(dim)})

    def _identity(self, op: kernel.ReduceOp) -> SSAValue:
        dtype = dtype_of(op.result)
        return self._constant(scalar.ConstantOp(functions.identity(op.function.data, dtype), dtype))

    def _constant(self, op: scalar.ConstantOp) -> SSAValue:
        if op.data not in self._constants:
            self._constants[op.data] = self._hoist(scalar.ConstantOp(op.value, op.value.dtype))
        return self._constants[op.data]

    def _hoist(self, op: Operation) -> SSAValue:
        # The outermost loop joins the function only when it is complete, so this lands before it.
        return _add(self._top, op)

    def _key(self, value: SSAValue, point: Point) -> object:
        return value, *(point.get(axis) for axis in self._unrolled if axis in self._varying[value])

    def _value(self, value: SSAValue, point: Point) -> SSAValue:
        """A value of the kernel at one unrolled point, emitted when it is first needed."""
        op = value.owner
        assert isinstance(op, Operation)
        if isinstance(op, scalar.ConstantOp):
            return self._constant(op)
        if isinstance(op, kernel.PickOp):
            return self._value(op.choices[point[op.axis]], point)
        if isinstance(op, kernel.PeekOp):
            return self._value(op.value, point | {op.axis: op.position.data})
        block, emitted = self._scopes[op.parent]
        if self._key(value, point) not in emitted:
            if isinstance(op, kernel.ReduceOp) and value not in self._tiles:
                points = self._points(value)
                results = self._reduce(block, op, op.axes, [self._identity(op)] * len(points))
                emitted.update(zip((self._key(value, p) for p in points), results, strict=True))
            else:
                emitted[self._key(value, point)] = _add(block, self._instance(op, point))
        return emitted[self._key(value, point)]

    def _instance(self, op: Operation, point: Point) -> Operation:
        match op:
            case scalar.ApplyOp():
                arguments = [self._value(operand, point) for operand in op.operands]
                return scalar.ApplyOp(op.function.data, arguments, dtype_of(op.result))
            case scalar.FromIndexOp():
                return scalar.FromIndexOp(self._index(op.indices[0], point))
            case scalar.ToIndexOp():
                return scalar.ToIndexOp(self._value(op.value, point), extent_of(op.result))
            case kernel.LoadOp():
                address = self._address(op.indices, shape_of(op.tensor), point)
                return loop.LoadOp(self._parameters[op.tensor], address)
            case kernel.ReduceOp():
                return loop.LoadOp(self._tiles[op.result], self._slot(op.result, point))
        raise NotImplementedError(f"{op.name} does not belong in a kernel")


def _points(axes: Sequence[SSAValue]) -> list[Point]:
    ranges = (range(nominal(extent_of(axis))) for axis in axes)
    return [dict(zip(axes, point, strict=True)) for point in product(*ranges)]


def _add(block: Block, op: Operation) -> SSAValue:
    block.add_op(op)
    return op.results[0]


def _is_worth_unrolling(taps: Sequence[SSAValue], inner: Sequence[SSAValue], points: int) -> bool:
    """Around a short inner loop, saving the accumulators would cost as much as the loop."""
    count, trips = (index.product(map(extent_of, axes)) for axes in (taps, inner))
    return index.at_most(trips, _SHORT_LOOP) and index.at_most(count * points, _MOST_TERMS)


def _has_fixed_steps(op: kernel.ReduceOp, axis: SSAValue) -> bool:
    """GCC vectorises no loop around one whose steps through memory depend on a size."""
    addresses = (index.linearize(load.indices, shape_of(load.tensor)) for load in loads(op))
    return not index.symbols(*(index.stride(at, variable(axis)) or 0 for at in addresses))


def _is_plain_arithmetic(op: kernel.ReduceOp) -> bool:
    """A compiler that vectorises an outer loop gives up at the first choice inside it."""
    applied = (inner.function.data for inner in op.walk() if isinstance(inner, scalar.ApplyOp))
    return {op.function.data, *applied} <= {"add", "sub", "mul"}
