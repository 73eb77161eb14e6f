"""The last tile of a grid is filled up with copies of the last sample. Only one is stored."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from rosec.dialects import index, loop
from rosec.dialects.base import Spread, body_of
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
                    _guard(store)


def _guard(store: loop.StoreOp) -> None:
    clamps = [x for x in index.atoms(store.indices[0]) if isinstance(x, index.Extremum)]
    if len(clamps) == 1:
        last, sample = sorted(clamps[0].operands, key=lambda dim: bool(index_values(dim)))
        write = Inserter(store)
        is_inside = write.of(sample) <= write.of(last)
        inside = Block([loop.StoreOp(store.value, store.buffer, store.indices[0])])
        write.add(loop.IfOp(is_inside.value, [inside, Block()]))
        erase(store)
