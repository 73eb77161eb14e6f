"""A block with less than a whole tile to store would store its last element again and again."""

from dataclasses import dataclass
from functools import reduce
from operator import and_

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from rosec.dialects import index, loop
from rosec.dialects.base import Spread, body_of
from rosec.dialects.index import Dim
from rosec.dialects.interface import entry_function
from rosec.passes.levels import Level
from rosec.passes.library.writer import Inserter
from rosec.passes.rewriting import erase, index_values


@dataclass(frozen=True)
class GuardTails(ModulePass):
    """Turn the clamp of each store to an output, in a loop over blocks, into a test."""

    name = "guard-tails"
    takes = (Level.LOOP,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = body_of(entry_function(op))
        grids = (x for x in block.ops if isinstance(x, loop.ForOp) and x.spread == Spread.BLOCKS)
        calls = (each for grid in grids for each in grid.walk() if isinstance(each, func.CallOp))
        copies = {x.callee.root_reference.data for x in calls if x.operands[-1].owner is block}
        for function in op.ops:
            if isinstance(function, func.FuncOp) and function.sym_name.data in copies:
                for store in [each for each in function.walk() if isinstance(each, loop.StoreOp)]:
                    _guard(store, function)


def _guard(store: loop.StoreOp, function: func.FuncOp) -> None:
    def moves(dim: Dim) -> bool:
        return any(value.owner is not body_of(function) for value in index_values(dim))

    atoms = dict.fromkeys(index.atoms(store.indices[0]))
    minima = (x for x in atoms if isinstance(x, index.Extremum) and x.kind == "min")
    clamps = (sorted(each.operands, key=moves) for each in minima)
    write = Inserter(store)
    tests = [
        write.of(position) <= write.of(limit)
        for *limits, position in clamps
        if moves(position) and not any(map(moves, limits))
        for limit in sorted(limits, key=index.render)
    ]
    if tests:
        inside = Block([loop.StoreOp(store.value, store.buffer, store.indices[0])])
        write.add(loop.IfOp(reduce(and_, tests).value, [inside, Block()]))
        erase(store)
