"""What each `nn` operation does on slots, so that no element ever depends on padding."""

from collections.abc import Sequence

from rosec.building.builder import check
from rosec.building.counted import ClearedOp
from rosec.building.tensor import Tensor, concat, constant, contract, emit, replaced, where
from rosec.dialects import functions, index, nn
from rosec.dialects.index import Dim
from rosec.dialects.nn.base import integers
from rosec.dialects.types import shape_of
from rosec.errors import RosecError
from rosec.frontend.extents.indexing import gathered, scattered
from rosec.frontend.extents.layouts import (
    Extents,
    Held,
    Layout,
    Part,
    guarded,
    is_full,
    merged,
    room_of,
    taken,
)
from rosec.frontend.formulas import maximum


def on_slots(extents: Extents, op: nn.TensorOp, operands: Sequence[Held]) -> Held:
    match op:
        case nn.IotaOp():
            layout = extents.usual(op.type.shape[0])
            return Held(extents.ranks(layout), (layout,))
        case nn.MapOp():
            return _map(extents, op, operands)
        case nn.ContractOp():
            return _contract(extents, op, operands)
        case nn.ConcatOp():
            return _concat(extents, op.axis.data, operands)
        case nn.GatherOp():
            return gathered(extents, op, operands[0], operands[1:])
        case nn.ScatterOp():
            return scattered(extents, op, operands[0], operands[1], operands[2:])
        case nn.PadOp():
            return _pad(extents, op, operands[0], operands[1].slots)
        case nn.ConvOp() | nn.PoolOp():
            return _window(op, operands)
        case nn.ReshapeOp():
            return _reshape(extents, op, operands[0])
        case nn.SliceOp():
            return _slice(extents, op, operands[0])
        case nn.BroadcastOp():
            layouts = extents.common(operands, op.type.shape)
            return Held(operands[0].slots.expand([*map(room_of, layouts)]), layouts)
        case nn.TransposeOp():
            x, order = operands[0], integers(op.permutation)
            return Held(x.slots.transpose(*order), tuple(x.layouts[axis] for axis in order))
        case ClearedOp():
            x = operands[0]
            return Held(guarded(extents.filled(x.layouts), x.slots, 0), x.layouts)
        case nn.ReduceOp():
            x, axes, function = operands[0], integers(op.axes), op.function.data
            nothing = constant(functions.identity(function, x.slots.dtype))
            total = guarded(extents.filled(x.layouts, axes), x.slots, nothing)
            kept = (layout for axis, layout in enumerate(x.layouts) if axis not in axes)
            return Held(total.reduce(function, axes), tuple(kept))
    raise RosecError("it does not take a tensor with an extent that values decide")


def _map(extents: Extents, op: nn.MapOp, operands: Sequence[Held]) -> Held:
    layouts = extents.common(operands, op.type.shape)
    slots = [extents.broadcasting(x, layouts) for x in operands]
    if op.function.data == "checked_index" and (filled := extents.filled(layouts)) is not None:
        position, lowest, extent = slots
        slots = [where(filled, position, lowest), lowest]
        slots.append(where(filled, extent, maximum(extent, lowest + 1)))
    values = [x.value for x in slots]
    return Held(emit(nn.MapOp(op.function.data, values, op.type.dtype, op.convention)), layouts)


def _contract(extents: Extents, op: nn.ContractOp, operands: Sequence[Held]) -> Held:
    """Both factors are cleared, since 0 times an infinity is not 0."""
    *subscripts, output = op.subscripts
    layouts: dict[str, Layout] = {}
    factors = []
    for letters, x in zip(subscripts, operands, strict=True):
        own = [*map(layouts.setdefault, letters, x.layouts)]
        summed = [axis for axis, letter in enumerate(letters) if letter not in output]
        check(
            all(
                letters[at] in each for at in summed for each in subscripts if not is_full(own[at])
            ),
            "it sums one operand alone along an extent that values decide; use ReduceSum first",
        )
        factors.append(guarded(extents.filled(own, summed), extents.laid(x, own), 0))
    return Held(contract(op.equation.data, *factors), tuple(map(layouts.__getitem__, output)))


def _concat(extents: Extents, axis: int, pieces: Sequence[Held]) -> Held:
    before, after = pieces[0].layouts[:axis], pieces[0].layouts[axis + 1 :]
    slots = [extents.laid(x, (*before, x.layouts[axis], *after)) for x in pieces]
    joined = extents.joined([x.layouts[axis] for x in pieces])
    return Held(concat(slots, axis), (*before, joined, *after))


def _reshape(extents: Extents, op: nn.ReshapeOp, x: Held) -> Held:
    """Axes that both shapes begin or end with keep their layouts. The others are moved as one."""
    old = [(n, each) for n, each in zip(shape_of(op.input), x.layouts, strict=True) if n != 1]
    new = [n for n in op.type.shape if n != 1]
    first, last = list[Layout](), list[Layout]()
    for kept, end in ((first, 0), (last, -1)):
        while old and new and old[end][0] == new[end]:
            kept.append(old.pop(end)[1])
            del new[end]
    last.reverse()
    source = merged(part for _, layout in old for part in layout)
    middle = _split(source, new) or [*map(extents.usual, new)]
    flat = x.slots.reshape([*map(room_of, (*first, source, *last))])
    target = merged(part for layout in middle for part in layout)
    slots = extents.moved(flat, len(first), source, target)
    rest = iter((*first, *map(extents.remember, middle), *last))
    layouts = tuple(() if n == 1 else next(rest) for n in op.type.shape)
    return Held(slots.reshape([*map(room_of, layouts)]), layouts)


def _split(layout: Layout, shape: Sequence[Dim]) -> list[Layout] | None:
    """The layouts of these axes, if the slots can stay where they are."""
    parts, layouts = [*layout], []
    for extent in shape:
        own = []
        while extent != 1:
            if not parts or 0 in (extent, parts[0].extent):
                return None
            part = parts.pop(0)
            if part.is_full and extent % part.extent != 0:
                if index.counts(extent) or part.extent % extent != 0:
                    return None
                parts[:0] = merged([Part(part.extent // extent, part.room // extent)])
                part = Part(extent, extent)
            elif extent % part.extent != 0:
                return None
            own.append(part)
            extent //= part.extent
        layouts.append(merged(own))
    return None if parts else layouts


def _slice(extents: Extents, op: nn.SliceOp, x: Held) -> Held:
    slots, layouts = x.slots, [*x.layouts]
    lists = (op.starts.data, integers(op.steps), op.type.shape, shape_of(op.input))
    for axis, (start, step, count, extent) in enumerate(zip(*lists, strict=True)):
        if (start, step, count) == (0, 1, extent):
            continue
        layouts[axis] = extents.usual(count)
        if index.counts(start, count, extent):
            positions = extents.ranks(layouts[axis]) * step + extents.number(start)
            slots = extents.marked(slots, [(axis, x.layouts[axis])])
            slots = taken(slots, axis, extents.places(x.layouts[axis], positions))
        else:
            slots = slots.slice(axis, start, count, step)
    return Held(slots, tuple(layouts))


def _pad(extents: Extents, op: nn.PadOp, x: Held, value: Tensor) -> Held:
    for axis, sides in enumerate(zip(op.before.data, op.after.data, strict=True)):
        if sides != (0, 0):
            borders = [
                Held(
                    value.expand(replaced(x.slots.shape, axis, room_of(layout))),
                    (*x.layouts[:axis], layout, *x.layouts[axis + 1 :]),
                )
                for layout in map(extents.usual, sides)
            ]
            pieces = [*borders[: sides[0] != 0], x, *borders[1:] * (sides[1] != 0)]
            x = _concat(extents, axis, pieces)
    return x


def _window(op: nn.ConvOp | nn.PoolOp, operands: Sequence[Held]) -> Held:
    x, steps, gaps = operands[0], integers(op.strides), integers(op.dilations)
    if isinstance(op, nn.ConvOp):
        free = [0] if all(map(is_full, operands[1].layouts)) else []
    else:
        free = [
            at for at, pair in enumerate(zip(op.window.data, steps, strict=True)) if pair == (1, 1)
        ]
    moving = (layout for axis, layout in enumerate(x.layouts) if axis not in free)
    check(
        free and all(map(is_full, moving)),
        "its window moves along an extent that values decide, where it would meet padding; "
        "apply it before selecting",
    )
    if isinstance(op, nn.ConvOp):
        y = emit(nn.ConvOp(x.slots.value, operands[1].slots.value, steps, gaps, op.groups.data))
    else:
        y = emit(nn.PoolOp(op.function.data, x.slots.value, integers(op.window), steps, gaps))
    whole = Held.whole(y).layouts
    return Held(y, tuple((x.layouts if at in free else whole)[at] for at in range(y.rank)))
