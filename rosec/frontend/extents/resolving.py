"""Builds a function again without its counts."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from rosec.building import limits
from rosec.building.builder import current
from rosec.building.control import Tensors, branch, repeat_while, scan
from rosec.building.counted import CoordinatesOp, NumberOp, RequireOp
from rosec.building.tensor import Tensor, apply, emit, full, scalar, where
from rosec.dialects import index, nn
from rosec.dialects.base import Dims, body_of, source_name, values_read, yielded
from rosec.dialects.index import Count, Dim
from rosec.dialects.types import dtype_of, extent_of, shape_of, variable
from rosec.errors import Faults, RosecError
from rosec.frontend.extents.blocks import Layers, grouped, in_blocks
from rosec.frontend.extents.indexing import mask_layouts
from rosec.frontend.extents.layouts import Chosen, Extents, Held, Layout, Part, packed, room_of
from rosec.frontend.extents.rules import on_slots

_LARGEST_COUNT = 2**40
"""Sums of counts then stay within an int64."""
_FIRST_TRY = 64
"""Of the growing room, where the model hints at no bound."""


def required_rooms(block: Block) -> dict[Count, Dim]:
    """The bounds that the model's own requirements give to counts."""
    rooms: dict[Count, Dim] = {}
    for op in block.ops:
        if isinstance(op, RequireOp) and isinstance(margin := op.margin.owner, nn.IndexOp):
            for count in index.counts(margin.indices[0]):
                if not index.counts(room := margin.indices[0] + index.of(count)):
                    rooms.setdefault(count, index.maximum(room, 0))
    return rooms


def _needed(block: Block, results: Sequence[SSAValue]) -> list[Operation]:
    live, ops = {*results}, []
    for op in reversed(block.ops):
        if isinstance(op, CoordinatesOp | NumberOp | RequireOp) or not live.isdisjoint(op.results):
            live.update(values_read(op))
            ops.append(op)
    return ops[::-1]


def _has_counts(op: Operation) -> bool:
    lists = [each.data for each in op.properties.values() if isinstance(each, Dims)]
    lists += map(shape_of, (*op.operands, *op.results))
    return any(index.counts(*dims) for dims in lists)


class Resolver:
    """It appends to the active builder."""

    def __init__(
        self,
        rooms: Mapping[Count, Dim],
        given: Mapping[str, int],
        may_guess: bool,
        growing: str | None,
    ) -> None:
        """`given` is from `--dim`, for counts that have neither a bound nor one of `rooms`.

        The rest share the size `growing`, if the target can allocate.
        """
        self.extents = Extents(self._unbounded, rooms)
        self.likely: dict[Count, Dim] = {}
        self.first_tries: list[Dim] = []
        """One for each count that has the growing room."""
        self._given, self._may_guess, self._growing = given, may_guess, growing
        self._held: dict[SSAValue, Held] = {}
        self._counters: dict[index.Variable, Dim] = {}
        self._checks: list[Tensor] = []

    def run(
        self,
        block: Block,
        arguments: Mapping[SSAValue, Held],
        results: Sequence[SSAValue],
        finish: Callable[[list[Held]], list[Tensor]],
    ) -> list[Tensor]:
        """`finish` lays the results out, while the block's own counts are still known."""
        outer, self._checks = self._checks, []
        self._held.update(arguments)
        with self.extents.nested():
            for step in grouped(_needed(block, results), results):
                source = source_name(step.ops[0] if isinstance(step, Layers) else step)
                with current().located(source):
                    try:
                        self._held.update(zip(step.results, self._marking(step), strict=True))
                    except (Faults, limits.LimitError):
                        raise
                    except RosecError as error:
                        raise Faults([f"node '{source}': {error}"]) from None
            tensors = finish([self._held[value] for value in results])
        checks, self._checks = self._checks, outer
        if not checks:
            return tensors
        # Operations are pure, so a check lasts only as long as a result reads it.
        passed = reduce(Tensor.__and__, (each >= 0 for each in checks))
        return [where(passed, x, 0) for x in tensors]

    def _check(self, function: str, value: Tensor, end: Dim) -> None:
        self._checks.append(apply(function, value, 0, end))

    def _unbounded(self, count: Count) -> Dim:
        function = "checked_room"
        if count.name in self._given:
            room: Dim = self._given[count.name]
        elif self._growing:
            function, room = "checked_growing_room", index.size(self._growing)
            first = self.extents.room(self.likely.get(count, _FIRST_TRY))
            self.first_tries.append(index.substitute(first, {index.Size(self._growing): 1}))
        elif count in self.likely and self._may_guess:
            room = self.extents.room(self.likely[count])
        else:
            raise RosecError(
                "values decide one of its extents, and nothing in the model bounds that; "
                f"give the most that it can be with --dim {count.name}=N"
            )
        self._check(function, self.extents.numbers[count], room + 1)
        return room

    def _marking(self, op: Operation | Layers) -> list[Held]:
        """Its results, from marked operands if it has a body: no mask is followed out of one."""
        read = op.inputs if isinstance(op, Layers) else values_read(op) if op.regions else ()
        plain = {value: self._held[value] for value in read if value in self._held}
        self._held.update({value: self.extents.with_marks(x) for value, x in plain.items()})
        results = self._results(op)
        self._held.update(plain)
        return results

    def _results(self, op: Operation | Layers) -> list[Held]:
        match op:
            case Layers():
                return in_blocks(self.extents, op, self._held)
            case nn.IndexOp():
                number = self.extents.number(index.substitute(op.indices[0], self._counters))
                return [Held.whole(number)]
            case nn.ScanOp():
                return self._scan(op)
            case nn.WhileOp():
                return self._while(op)
            case nn.IfOp():
                return self._if(op)
        operands = [self._held[value] for value in op.operands]
        match op:
            case RequireOp():
                self._check("checked_extent", operands[0].slots, np.iinfo(np.int64).max)
                return []
            case NumberOp():
                if op.count not in self.extents.numbers:
                    self._check("checked_extent", operands[0].slots, _LARGEST_COUNT)
                    self.extents.numbers[op.count] = operands[0].slots
                    self.likely.update((op.count, each) for each in op.likely.data)
                return operands
            case CoordinatesOp():
                return [self._coordinates(op, operands[0])]
            case nn.TensorOp() if _has_counts(op):
                return [on_slots(self.extents, op, operands)]
        copies = {old: new.slots.value for old, new in zip(op.operands, operands, strict=True)}
        return [Held.whole(emit(op.clone(copies)))]

    def _coordinates(self, op: CoordinatesOp, mask: Held) -> Held:
        extents = self.extents
        if op.count not in extents.selections:
            filled = extents.filled(mask.layouts)
            flags = (mask.slots if filled is None else mask.slots & filled).reshape(
                [mask.slots.size]
            )
            part = Part(index.of(op.count), flags.size, Chosen.by(flags))
            extents.selections[op.count] = part, mask.layouts
            extents.numbers[op.count] = flags.cast(np.int64).reduce("add", [0])
            extents.remember((part,))
        layout, axes = mask_layouts(extents, op)
        positions = extents.ranks(axes[op.axis.data]).along(op.axis.data, len(axes))
        slots = positions.expand([*map(room_of, axes)]).reshape([room_of(layout)])
        return Held(slots, (extents.remember(layout),))

    def _usual(self, value: SSAValue) -> tuple[Layout, ...]:
        return tuple(map(self.extents.usual, shape_of(value)))

    def _body(
        self,
        block: Block,
        arguments: Sequence[SSAValue],
        carried: Tensors,
        layouts: Sequence[tuple[Layout, ...]],
    ) -> list[Tensor]:
        """`layouts` are those of its results, of which the first are carried."""
        given = dict(zip(arguments, map(Held, carried, layouts), strict=True))
        return self.run(
            block,
            given,
            yielded(block),
            lambda results: [
                self.extents.marked(self.extents.laid(y, own), enumerate(own))
                for y, own in zip(results, layouts, strict=True)
            ],
        )

    def _scan(self, op: nn.ScanOp) -> list[Held]:
        count, initial = extent_of(op.index), [self._held[value] for value in op.operands]
        rows = yielded(body_of(op))[len(initial) :]
        layouts = [*(x.layouts for x in initial), *map(self._usual, rows)]
        room = self.extents.room(count)

        def step(trip: Dim, carried: Tensors) -> Tensors:
            def body() -> Tensors:
                return self._body(body_of(op), op.carried, carried, layouts)

            def idle() -> Tensors:
                pairs = zip(rows, layouts[len(initial) :], strict=True)
                return [*carried, *(full([*map(room_of, at)], 0, dtype_of(x)) for x, at in pairs)]

            self._counters[variable(op.index)] = trip
            if room == count:
                return body()
            return branch(scalar(trip) < self.extents.number(count), body, idle)

        results = scan(room, [x.slots for x in initial], step)
        stacks = [(packed(count, room), *each) for each in layouts[len(initial) :]]
        return [*map(Held, results, [*layouts[: len(initial)], *stacks])]

    def _while(self, op: nn.WhileOp) -> list[Held]:
        initial, block = [self._held[value] for value in op.operands], body_of(op)
        layouts = [x.layouts for x in initial]
        results = repeat_while(
            [x.slots for x in initial],
            lambda carried: self._body(block, block.args, carried, layouts),
        )
        return [*map(Held, results, layouts)]

    def _if(self, op: nn.IfOp) -> list[Held]:
        layouts = [*map(self._usual, op.results)]
        results = branch(
            self._held[op.condition].slots,
            lambda: self._body(op.then.block, (), (), layouts),
            lambda: self._body(op.otherwise.block, (), (), layouts),
        )
        return [*map(Held, results, layouts)]
