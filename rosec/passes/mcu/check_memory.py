"""Checks a memory plan, and shares no reasoning with `plan-memory`.

It follows the entry function, and keeps track of which buffers still hold what was put in them.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from rosec.dialects import loop
from rosec.dialects.base import body_of, check, source_name
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import dtype_of, type_of
from rosec.errors import RosecError
from rosec.passes.levels import Level
from rosec.passes.loop.trailing import Trailing
from rosec.text import shortened

_MOST_NAMED = 6
_LONGEST_NAME = 60
"""Converters join the names of all the nodes that they have fused."""


@dataclass(frozen=True)
class CheckMemory(ModulePass):
    """Check that no buffer of an arena is overwritten before its last use, and the arena's size."""

    name = "check-memory"
    takes = (Level.LOOP,)

    most_bytes: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block, interface = body_of(entry_function(op)), Interface.of(op)
        views = (each for each in block.ops if isinstance(each, loop.ViewOp))
        places = {view: view.argument.data for view in views if view.argument is not None}
        inputs = [view for view, at in places.items() if at < len(interface.inputs)]
        run = _Run(Trailing(op))
        run.use(inputs)
        run.follow(block)
        run.use([view for view in places if view not in inputs])
        needed = loop.structure_bytes(
            [type_of(each.result) for each in block.ops if isinstance(each, loop.PoolOp)], True
        )
        if self.most_bytes is not None and needed > self.most_bytes:
            arguments = (*interface.inputs, *interface.outputs)
            names = {view: arguments[at].name for view, at in places.items()}
            listed = (
                f"'{shortened(names.get(view) or source_name(view), _LONGEST_NAME)}' "
                f"({_bytes(view):,})"
                for view in sorted(run.peak(), key=_bytes, reverse=True)[:_MOST_NAMED]
            )
            raise RosecError(
                f"the arena needs {needed:,} bytes, and --max-ram is {self.most_bytes:,}; "
                f"the largest tensors at the peak, in bytes, are {', '.join(listed)}"
            )


def _span(view: loop.ViewOp) -> range:
    """In bytes. All pools start at the same address."""
    start, size = view.indices[0], type_of(view.result).size
    if not (isinstance(start, int) and isinstance(size, int)):
        raise RosecError("an arena needs fixed shapes")
    width = type_of(view.result).dtype.itemsize
    return range(start * width, (start + size) * width)


def _bytes(view: loop.ViewOp) -> int:
    return len(_span(view))


def _overlap(a: loop.ViewOp, b: loop.ViewOp) -> bool:
    one, other = _span(a), _span(b)
    return max(one.start, other.start) < min(one.stop, other.stop)


def _views(op: Operation) -> list[loop.ViewOp]:
    return [value.owner for value in op.operands if isinstance(value.owner, loop.ViewOp)]


class _Run:
    def __init__(self, trailing: Trailing) -> None:
        self._trailing = trailing
        self._intact: set[loop.ViewOp] = set()
        self._uses: dict[loop.ViewOp, list[int]] = {}
        self._time = 0

    def follow(self, block: Block) -> None:
        for op in block.ops:
            self.use(_views(op), op)
            for region in op.regions:
                self.follow(region.block)
            if isinstance(op, loop.ForOp | loop.WhileOp):
                # The next trip needs again whatever this one used from outside.
                used = (view for inner in op.walk() for view in _views(inner))
                self.use([view for view in used if not op.is_ancestor(view)])

    def use(self, views: list[loop.ViewOp], op: Operation | None = None) -> None:
        self._time += 1
        written, distances = (None, {}) if op is None else self._trailing.of(op)
        output = written and written.owner
        for view in sorted(dict.fromkeys(views), key=lambda view: view is output):
            is_lost = view in self._uses and view not in self._intact
            check(not is_lost, f"'{source_name(view)}' is used after it has been overwritten")
            for other in [
                each for each in self._intact if each is not view and _overlap(each, view)
            ]:
                distance = distances.get(other.result) if view is output else None
                below = (_span(other).start - _span(view).start) // dtype_of(view.result).itemsize
                is_safe = distance is not None and below >= distance
                check(other not in views or is_safe, f"'{source_name(view)}' overlaps an operand")
                self._intact.remove(other)
            self._intact.add(view)
            self._uses.setdefault(view, []).append(self._time)

    def peak(self) -> list[loop.ViewOp]:
        """The buffers in use when they take the most bytes."""
        live: list[list[loop.ViewOp]] = [[] for _ in range(self._time + 1)]
        for view, times in self._uses.items():
            for time in range(times[0], times[-1] + 1):
                live[time].append(view)
        return max(live, key=lambda views: sum(map(_bytes, views)))
