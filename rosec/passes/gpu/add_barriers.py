"""Keeps the threads of a block in step.

Each kernel may read what any thread of the last one wrote, or reuse memory that one still reads.
All threads read the same flags and take the same branches, so all reach every barrier.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop
from rosec.dialects.base import body_of
from rosec.passes.gpu.choose_gpu_schedule import SAMPLE
from rosec.passes.levels import Level
from rosec.passes.library.networks import networks_of


@dataclass(frozen=True)
class AddBarriers(ModulePass):
    """Put a barrier after each kernel that a block runs, and after each test of a flag."""

    name = "add-barriers"
    takes = (Level.LIBRARY,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in networks_of(op):
            if not network.kind.endswith(SAMPLE):
                _add_to(body_of(network.function))


def _add_to(block: Block) -> None:
    for op in list(block.ops):
        tests_flag = isinstance(op, loop.IfOp | loop.WhileOp)
        for region in op.regions:
            _add_to(region.block)
            if tests_flag and (first := region.block.first_op):
                region.block.insert_op_before(lib.BarrierOp(), first)
        if tests_flag or isinstance(op, lib.CallOp | lib.ExitOp):
            block.insert_op_after(lib.BarrierOp(), op)
