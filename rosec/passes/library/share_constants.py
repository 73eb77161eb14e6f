"""Makes the constants of every function symbols of the library."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.base import named, source_name
from rosec.passes.library.writer import free_symbol, symbols_in
from rosec.passes.rewriting import identifier, replace


@dataclass(frozen=True)
class ShareConstants(ModulePass):
    """Give each constant a symbol. Functions that read the same weights have one copy."""

    name = "share-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        shared: dict[Hashable, lib.ConstantOp] = {}
        taken = symbols_in(op)
        for old in [each for each in op.walk() if isinstance(each, loop.ConstantOp)]:
            assert old.recipe is None, "form-weights comes first"
            if (key := (old.location, old.data)) not in shared:
                symbol = free_symbol(taken, identifier(f"w {source_name(old) or 'constant'}", "w"))
                taken.add(symbol)
                shared[key] = lib.ConstantOp(symbol, old.data.array)
                parts = source_name(old) or "Derived", old.note.data if old.note else ""
                shared[key].location = named(": ".join(filter(None, parts)))
                shared[key].of_model = UnitAttr()
                op.body.block.add_op(shared[key])
            replace(old, lib.GetOp(shared[key]))
