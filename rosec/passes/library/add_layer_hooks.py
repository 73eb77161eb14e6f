"""Marks the places where firmware may get control during a run."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from rosec.dialects import lib, loop
from rosec.passes.library.networks import networks_of


@dataclass(frozen=True)
class AddLayerHooks(ModulePass):
    """Follow each call of a kernel or a microkernel with `lib.hook`, inside loops too."""

    name = "add-layer-hooks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in networks_of(op):
            ops = network.function.walk()
            for call in [each for each in ops if isinstance(each, lib.CallOp | loop.CallOp)]:
                Rewriter.insert_op(lib.HookOp(), InsertPoint.after(call))
