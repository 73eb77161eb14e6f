"""Lets a kernel overwrite an operand that it is the last to read, element for element.

Most elementwise work is fused into its producer. What follows a microkernel is not, and would
otherwise hold the layer's result twice.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, loop
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import expression, extent_of, type_of
from rosec.passes.levels import Level
from rosec.passes.loop.liveness import Liveness
from rosec.passes.rewriting import erase, replace


@dataclass(frozen=True)
class UpdateInPlace(ModulePass):
    """Store a kernel's result over an operand that is no longer needed."""

    name = "update-in-place"
    takes = (Level.LOOP,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        liveness = Liveness(block)
        callers: dict[str, list[func.CallOp]] = defaultdict(list)
        for each in block.walk():
            if isinstance(each, func.CallOp):
                callers[each.callee.root_reference.data].append(each)
        # All are chosen first, since a merged buffer no longer tells when each value ends.
        merges = []
        for routine in (each for each in op.ops if isinstance(each, func.FuncOp)):
            calls = callers[routine.sym_name.data]
            for position in _read_where_written(routine) if calls else ():
                if all(_hands_over(call, position, liveness) for call in calls):
                    merges.append((routine, calls, position))
                    break
        for merge in merges:
            _merge(*merge)


def _read_where_written(routine: func.FuncOp) -> list[int]:
    """The parameters of which each element is read just before the result's is stored."""
    *sources, result = body_of(routine).args
    store = result.get_user_of_unique_use()
    if not isinstance(store, loop.StoreOp) or not _stores_each_element_once(store):
        return []

    def is_read_just_before(source: SSAValue) -> bool:
        return source.type == result.type and all(
            isinstance(load := use.operation, loop.LoadOp)
            and load.indices == store.indices
            and load.parent is store.parent
            and load.is_before_in_block(store)
            for use in source.uses
        )

    return [position for position, source in enumerate(sources) if is_read_just_before(source)]


def _stores_each_element_once(store: loop.StoreOp) -> bool:
    """Not so where the last tile overlaps its neighbour, which would then be updated twice."""
    counters: list[SSAValue] = []
    around = store.parent_op()
    while isinstance(around, loop.ForOp):
        counters.insert(0, around.index)
        around = around.parent_op()
    extents = tuple(map(extent_of, counters))
    return (
        isinstance(around, func.FuncOp)
        and store.indices == (index.linearize(map(expression, counters), extents),)
        and index.product(extents) == type_of(store.buffer).size
    )


def _hands_over(call: func.CallOp, position: int, liveness: Liveness) -> bool:
    """Whether the operand's life ends at this call, and the result's begins."""
    source, result, now = call.operands[position], call.operands[-1], liveness.time_of(call)
    return (
        all(isinstance(x.owner, loop.AllocOp) for x in (source, result))
        and source.owner.parent is result.owner.parent is call.parent
        and [*call.operands].count(source) == 1
        and liveness.lifetime(source)[1] == now == liveness.lifetime(result)[0]
    )


def _merge(routine: func.FuncOp, calls: Sequence[func.CallOp], position: int) -> None:
    block = body_of(routine)
    block.args[position].replace_all_uses_with(block.args[-1])
    block.erase_arg(block.args[position])
    routine.function_type = FunctionType.from_lists(block.arg_types, ())
    for call in calls:
        *operands, result = call.operands
        assert isinstance(result.owner, loop.AllocOp)
        source = operands.pop(position)
        result.replace_all_uses_with(source)
        erase(result.owner)
        replace(call, func.CallOp(call.callee, [*operands, source], ()))
