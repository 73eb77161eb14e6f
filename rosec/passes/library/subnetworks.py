"""Functions of the library's own that are written over `nn`, and lowered as a model is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor
from rosec.dialects import lib, loop, make_context
from rosec.dialects.base import body_of
from rosec.dialects.types import TensorType
from rosec.passes.kernel.fold_views import FoldViews
from rosec.passes.kernel.fuse import Fuse
from rosec.passes.kernel.insert_copies import InsertCopies
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.kernel.split_axes import SplitAxes
from rosec.passes.library.allocate_scratch import AllocateScratch
from rosec.passes.library.form_functions import FormFunctions
from rosec.passes.library.networks import linked, networks_of, retire
from rosec.passes.loop.expand_math import ExpandMath
from rosec.passes.loop.legalize_types import LegalizeTypes
from rosec.passes.loop.lower_to_loops import LowerToLoops
from rosec.passes.loop.plan_memory import PlanMemory
from rosec.passes.rewriting import forward
from rosec.passes.schedule.tile_registers import TileRegisters

_Build = Callable[[Tensor], Sequence[Tensor]]


@dataclass(frozen=True)
class Subnetworks:
    module: ModuleOp
    cpu: str | None = None
    """To vectorise them for. What runs once for each load needs none."""

    def add(
        self, name: str, input: TensorType, build: _Build, takes_scratch: bool = False
    ) -> lib.FuncOp:
        """It takes a buffer for the input and each result, and then any for its scratch."""
        to_loops: list[ModulePass] = [LowerToLoops()]
        if self.cpu is not None:
            # Sums keep one order, so that a number is the same whichever function computes it.
            to_loops = [TileRegisters(self.cpu, True), LowerToLoops(0, reproducible=True)]
        builder, context = Builder(), make_context()
        with builder.active():
            results = build(Tensor(builder.add_input("x", input)))
            network = builder.finish([each.value for each in results])
        to_kernels = LowerToKernels(), FoldViews(), SplitAxes(), Fuse(), InsertCopies()
        for step in (*to_kernels, *to_loops, LegalizeTypes(), ExpandMath(), PlanMemory()):
            step.apply(context, network)
        part = linked({name: network})
        FormFunctions(lib.name_of(self.module)).apply(context, part)
        (found,) = networks_of(part)
        if takes_scratch:
            _take_scratch(found.function)
        AllocateScratch().apply(context, part)
        retire([found])
        for op in list(part.ops):
            self.module.body.block.add_op(part.body.block.detach_op(op))
        return found.function


def _take_scratch(function: lib.FuncOp) -> None:
    block = body_of(function)
    for pool in [op for op in block.ops if isinstance(op, loop.PoolOp) and op.result.first_use]:
        forward(pool, [argument := block.insert_arg(pool.result.type, len(block.args))])
        argument.name_hint = "scratch"
    function.set_parameters([lib.Parameter()] * len(block.args))
