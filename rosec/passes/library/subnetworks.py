"""The library's own formulas, which are written over `nn`, and lowered as a model is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor
from rosec.dialects import lib, loop, make_context
from rosec.dialects.base import body_of
from rosec.dialects.interface import entry_function
from rosec.dialects.types import TensorType
from rosec.passes.kernel.fold_views import FoldViews
from rosec.passes.kernel.fuse import Fuse
from rosec.passes.kernel.insert_copies import InsertCopies
from rosec.passes.kernel.lower_to_kernels import LowerToKernels
from rosec.passes.kernel.split_axes import SplitAxes
from rosec.passes.library.allocate_scratch import AllocateScratch
from rosec.passes.library.form_functions import FormFunctions
from rosec.passes.library.networks import linked, networks_of, retire
from rosec.passes.library.writer import Inserter
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.loop.expand_math import ExpandMath
from rosec.passes.loop.legalize_types import LegalizeTypes
from rosec.passes.loop.lower_to_loops import LowerToLoops
from rosec.passes.loop.plan_memory import PlanMemory
from rosec.passes.rewriting import forward
from rosec.passes.schedule.tile_registers import TileRegisters

_Build = Callable[..., Sequence[Tensor]]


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
        network, context = _lowered([input], build, to_loops), make_context()
        PlanMemory().apply(context, network)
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


def inlined(write: Inserter, build: _Build, inputs: Sequence[Number]) -> list[Number]:
    """A formula over tensors of rank 0, as arithmetic on these numbers.

    A kernel has one result, which may not be its operand. Here a loop can update several in place.
    """
    network = _lowered([TensorType.of(x.dtype, []) for x in inputs], build, [LowerToLoops()])
    kernels = {op.sym_name.data: op for op in network.ops if isinstance(op, func.FuncOp)}
    arguments = body_of(entry := entry_function(network)).args
    cells: dict[SSAValue, SSAValue] = {x: y.value for x, y in zip(arguments, inputs, strict=False)}
    for call in (op for op in body_of(entry).ops if isinstance(op, func.CallOp)):
        body = body_of(kernels[call.callee.root_reference.data])
        buffers = dict[SSAValue, SSAValue](zip(body.args, call.operands, strict=True))
        values = dict[SSAValue, SSAValue]()
        for op in list(body.ops)[:-1]:
            if isinstance(op, loop.LoadOp):
                values[op.result] = cells[buffers[op.buffer]]
            elif isinstance(op, loop.StoreOp):
                cells[buffers[op.buffer]] = values[op.value]
            else:
                write.add(op.clone(values))
    return [write.number(cells[each]) for each in arguments[len(inputs) :]]


def _lowered(
    inputs: Sequence[TensorType], build: _Build, to_loops: Sequence[ModulePass]
) -> ModuleOp:
    builder, context = Builder(), make_context()
    with builder.active():
        results = build(*(Tensor(builder.add_input("x", each)) for each in inputs))
        network = builder.finish([each.value for each in results])
    to_kernels = LowerToKernels(), FoldViews(), SplitAxes(), Fuse(), InsertCopies()
    for step in (*to_kernels, *to_loops, LegalizeTypes(), ExpandMath()):
        step.apply(context, network)
    return network


def _take_scratch(function: lib.FuncOp) -> None:
    block = body_of(function)
    for pool in [op for op in block.ops if isinstance(op, loop.PoolOp) and op.result.first_use]:
        forward(pool, [argument := block.insert_arg(pool.result.type, len(block.args))])
        argument.name_hint = "scratch"
    function.set_parameters([lib.Parameter()] * len(block.args))
