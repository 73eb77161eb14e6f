"""What a kernel computes and touches, counted once, for the estimates that choose its schedule."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Operation, SSAValue

from rosec.dialects import functions, index, kernel, nn, scalar
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.syntax import DTYPES
from rosec.dialects.types import dtype_of, expression, extent_of, shape_of, variable
from rosec.passes.rewriting import (
    dependencies,
    depends_on_data,
    enclosing_axes,
    index_values,
    loads,
)

_NOMINAL_SIZE = 32
"""Two of the widest vectors of float32, so that such an axis may get the lanes."""

_ADDING_STORE = 6
"""A load, an addition and a store, which wait for each other and for the last term of a sum."""

_ACCUMULATING = ("dot_u8_i8", "dot_i8", "dot_bf16")
"""Their instructions add to a sum too."""

Axes: TypeAlias = frozenset[int]
"""Positions among a kernel's own axes."""
Counts: TypeAlias = frozenset[tuple[Axes, int]]
"""Amounts for one point of the domain, by the axes along which they vary."""
Resize: TypeAlias = Callable[[Dim], Dim]
"""Gives the extent to assume in place of each that the IR has."""


def unchanged(extent: Dim) -> Dim:
    return extent


def nominal(dim: Dim) -> int:
    """A typical value, for an extent that is only known at run time."""
    return max(1, int(index.evaluate(dim, lambda _: _NOMINAL_SIZE)))


def is_packable(load: kernel.LoadOp) -> bool:
    """Whether the order in which the load reads a constant is known at compile time."""
    axes = {variable(axis) for axis in enclosing_axes(load) if isinstance(extent_of(axis), int)}
    is_constant = nn.constant_value(load.tensor) is not None
    return is_constant and axes.issuperset(index.symbols(*load.indices))


def is_schedulable(op: kernel.GenericOp) -> bool:
    """Whether the kernel's points may run in any order, and no pass has chosen one yet.

    Each then has an element of its own. One that adds to it may not run twice.
    """
    return set(op.roles) <= {kernel.Role.PARALLEL} and op.store.function.data in ("set", "add")


def is_scatter(op: kernel.GenericOp) -> bool:
    """Whether the kernel's points run in order, and no pass has given it lanes yet."""
    return set(op.roles) == {kernel.Role.SERIAL}


def weight_bytes(op: kernel.GenericOp) -> int:
    """Of the constants that the kernel reads, as far as it can reach them in one run."""
    return sum(
        min(data.size, math.prod(nominal(extent_of(axis)) for axis in enclosing_axes(load)))
        * data.itemsize
        for load in loads(op)
        if (data := nn.constant_value(load.tensor)) is not None
    )


def epilogue_cost(op: kernel.GenericOp) -> int:
    """Instructions outside the reductions, for one point."""
    return sum(map(_cost, body_of(op).ops))


@dataclass(frozen=True)
class Box:
    """The bounding box of what one run of a kernel reads through one load."""

    corner: Shape
    """In the tensor's space. It may depend on loops around the kernel."""
    shape: Shape


def box_read_by(load: kernel.LoadOp) -> Box:
    """An index that rises evenly along every axis has its ends at the first and last iterations.

    Any other is taken to reach the whole extent.
    """
    inner = [variable(axis) for axis in enclosing_axes(load)]
    corner: list[Dim] = []
    shape: list[Dim] = []
    for dim, extent in zip(load.indices, shape_of(load.tensor), strict=True):
        steps = [index.stride(dim, axis) for axis in inner]
        first = index.substitute(dim, dict.fromkeys(inner, 0))
        is_box = all(isinstance(step, int) and step >= 0 for step in steps)
        is_box = is_box and not depends_on_data(first)
        last = index.substitute(dim, {axis: (axis.extent or 0) - 1 for axis in inner})
        corner.append(first if is_box else 0)
        shape.append(last - first + 1 if is_box else extent)
    return Box(tuple(corner), tuple(shape))


@dataclass(frozen=True)
class Work:
    """Equal for kernels that deserve the same tile."""

    extents: Shape
    whole: Axes
    """Those that every tile must span."""
    trips: int
    """Of all reductions together, for one point."""
    arithmetic: Counts
    """Instructions inside the reductions, over all their trips. A multiply-add is one."""
    loads: Counts
    """Likewise."""
    epilogue: Counts
    """Instructions outside them."""
    element_bytes: int
    rolled: Axes = frozenset()
    """Those that no tile may unroll."""


@dataclass(frozen=True)
class Traffic:
    """A load or store that cannot be rearranged at compile time."""

    op: kernel.LoadOp | kernel.StoreOp
    tensor: SSAValue
    trips: int | None
    """Of the reductions around it, if there are any."""
    strides: dict[int, int | None]
    """From the iteration axes that move it to the tensor's axis along which they have unit stride.

    None stands for any other stride.
    """


@dataclass(frozen=True)
class Footprint:
    op: kernel.GenericOp
    work: Work
    lane_bytes: tuple[int, ...]
    """For each axis, the widest element that varies along it."""
    traffic: tuple[Traffic, ...]
    widens: bool
    """Whether a reduction turns float32 into float64."""
    replaceable_bytes: tuple[int, ...]
    """For each axis of a dense layer, the size of the replaceable weights that it selects from."""
    fixed_bytes: tuple[int, ...]
    """The same of the others."""
    row_axes: Axes | None
    """Of a scatter, those along which it stores whole rows, so that no two points meet."""


def _is_counter(value: SSAValue) -> bool:
    """Whether it is an index that is only read as an int32, which needs no wider lanes."""
    return isinstance(value.owner, scalar.FromIndexOp) and all(
        isinstance(user := use.operation, scalar.ApplyOp)
        and (user.function.data, dtype_of(user.result).name) == ("cast", "int32")
        for use in value.uses
    )


def footprint_of(op: kernel.GenericOp, resize: Resize = unchanged) -> Footprint:
    """`resize` acts on the reductions."""
    varying = {
        value: frozenset(map(op.axes.index, axes)) for value, axes in dependencies(op).items()
    }
    numbers = {v: axes for v, axes in varying.items() if v.type in DTYPES and not _is_counter(v)}
    if any(map(_sums_bytes, op.reductions)):
        # The 64-bit product that rescales a sum of bytes must not halve the lanes of that sum.
        numbers = {v: axes for v, axes in numbers.items() if dtype_of(v).itemsize <= 4}
    lane_bytes = tuple(
        max(dtype_of(v).itemsize for v in (op.result, *numbers) if axis in numbers.get(v, [axis]))
        for axis in range(len(op.axes))
    )
    reduced = (inner for reduction in op.reductions for inner in reduction.walk())
    widens = any(
        isinstance(inner, scalar.ApplyOp)
        and (inner.operands[0].type, inner.result.type) == (f32, f64)
        for inner in reduced
    )
    replaceable, fixed = [0] * len(op.axes), [0] * len(op.axes)
    for load in loads(op) if len(op.axes) <= 2 and op.reductions else ():
        if is_packable(load) and len(varying[load.result]) == 1:
            size = nominal(index.product(shape_of(load.tensor))) * dtype_of(load.tensor).itemsize
            (replaceable if nn.recipe_of(load.tensor) else fixed)[min(varying[load.result])] += size
    traffic = tuple(_traffic(op, varying, resize))
    rows = _row_axes(op, varying) if is_scatter(op) else None
    weights = tuple(replaceable), tuple(fixed)
    return Footprint(op, _work(op, varying, resize), lane_bytes, traffic, widens, *weights, rows)


def _row_axes(op: kernel.GenericOp, varying: dict[SSAValue, Axes]) -> Axes:
    at = op.store.indices
    unit = (axis for axis, along in _unit_strides(op, at, varying).items() if along is not None)
    return frozenset(axis for axis in unit if expression(op.axes[axis]) in at)


def _cost(op: Operation) -> int:
    if isinstance(op, scalar.ApplyOp):
        return functions.FUNCTIONS[op.function.data].cost
    if isinstance(op, kernel.StoreOp) and op.function.data == "add" and _is_parallel(op):
        return _ADDING_STORE
    return isinstance(op, kernel.LoadOp | kernel.StoreOp | scalar.FromIndexOp)


def _is_parallel(op: kernel.StoreOp) -> bool:
    return isinstance(owner := op.parent_op(), kernel.GenericOp) and is_schedulable(owner)


def _trips_around(op: Operation, owner: kernel.GenericOp, resize: Resize) -> int:
    reduced = enclosing_axes(op)[len(owner.axes) :]
    return math.prod(nominal(resize(extent_of(axis))) for axis in reduced)


def _work(op: kernel.GenericOp, varying: dict[SSAValue, Axes], resize: Resize) -> Work:
    arithmetic, loaded, epilogue = Counter[Axes](), Counter[Axes](), Counter[Axes]()
    trips = 0
    for inner in op.body.walk():
        axes = varying[inner.results[0]] if inner.results else frozenset(range(len(op.axes)))
        if isinstance(inner, kernel.ReduceOp):
            last = body_of(inner).last_op
            assert last is not None
            trips += _trips_around(last, op, resize)
            # The addition of a multiply-add comes free with its product.
            if not is_multiply_add(inner) and _term_of(inner) not in _ACCUMULATING:
                arithmetic[axes] += _trips_around(last, op, resize)
        elif inner.parent is body_of(op):
            epilogue[axes] += _cost(inner)
        else:
            counter = loaded if isinstance(inner, kernel.LoadOp) else arithmetic
            counter[axes] += _cost(inner) * _trips_around(inner, op, resize)
    return Work(
        tuple(map(extent_of, op.axes)),
        frozenset(map(op.axes.index, op.whole_axes)),
        trips,
        frozenset(arithmetic.items()),
        frozenset(loaded.items()),
        frozenset(epilogue.items()),
        dtype_of(op.result).itemsize,
    )


def is_multiply_add(op: kernel.ReduceOp) -> bool:
    return _term_of(op) == "mul" and op.function.data == "add"


def _sums_bytes(op: kernel.ReduceOp) -> bool:
    """By dot products, or as floats that then become an integer again."""
    user = op.result.get_user_of_unique_use()
    is_whole = isinstance(user, scalar.ApplyOp) and user.function.data == "unchecked_cast"
    return _term_of(op) in functions.DOTS or (is_whole and op.result.type == f32)


def _term_of(op: kernel.ReduceOp) -> str | None:
    """The function whose results it combines."""
    term = yielded(body_of(op))[0].owner
    return term.function.data if isinstance(term, scalar.ApplyOp) else None


def _traffic(
    op: kernel.GenericOp, varying: dict[SSAValue, Axes], resize: Resize
) -> Iterator[Traffic]:
    for inner in op.body.walk():
        if isinstance(inner, kernel.StoreOp):
            yield Traffic(inner, op.result, None, _unit_strides(op, inner.indices, varying))
        elif isinstance(inner, kernel.LoadOp) and not is_packable(inner):
            trips = None if inner.parent is body_of(op) else _trips_around(inner, op, resize)
            yield Traffic(inner, inner.tensor, trips, _unit_strides(op, inner.indices, varying))


def _unit_strides(
    op: kernel.GenericOp, indices: Shape, varying: dict[SSAValue, Axes]
) -> dict[int, int | None]:
    strides: dict[int, int | None] = {}
    for position, dim in enumerate(indices):
        for axis in {axis for value in index_values(dim) for axis in varying.get(value, ())}:
            is_unit = axis not in strides and index.stride(dim, variable(op.axes[axis])) == 1
            strides[axis] = position if is_unit else None
    return strides
