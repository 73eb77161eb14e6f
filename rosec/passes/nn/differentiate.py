"""Turns a freshly imported model into one of its derivatives. `derivatives/` has the steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass

from rosec.building.builder import Builder, check_choice
from rosec.dialects import index
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.errors import RosecError
from rosec.machine import machine_for
from rosec.options import DERIVATIVES
from rosec.passes import rewriting
from rosec.passes.levels import Level
from rosec.passes.nn.derivatives.freezing import trained_numbers
from rosec.passes.nn.derivatives.jacobian import Jacobian
from rosec.passes.nn.derivatives.parameters import with_gradient
from rosec.passes.nn.derivatives.replay import types_of, without
from rosec.passes.nn.derivatives.samples import batch_of, has_fixed_batch
from rosec.passes.nn.derivatives.signature import block_of, extended, positions, renamed
from rosec.passes.nn.derivatives.tangents import with_tangents
from rosec.passes.nn.derivatives.transposition import transposed
from rosec.passes.nn.guard_operands import GuardOperands
from rosec.passes.nn.states import drop_next_state, restore_as_held

_MOST_BYTES_WITHOUT_CACHES = 2048
"""Of a Jacobian's tensor in all directions, on a microcontroller or in a GPU's thread."""


@dataclass(frozen=True)
class Differentiate(ModulePass):
    """Replace the model with its `jvp`, `vjp`, `jacobian`, `gradient`, `hvp` or `hessian`."""

    name = "differentiate"
    takes = (Level.NN,)

    function: str = "jvp"
    of: tuple[str, ...] = ()
    """Names of outputs. By default, all that are floating-point."""
    by: tuple[str, ...] = ()
    """Likewise of inputs."""
    cpu: str = "native"
    frozen: tuple[str, ...] = ()
    """Names or patterns of the parameters that have no gradient."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_choice("the derivative", self.function, *DERIVATIVES)
        # A derivative is that of one call's outputs, at a state that it leaves as it is.
        before, model, interface = drop_next_state(op), entry_function(op), Interface.of(op)
        inputs = before.inputs[: len(before.inputs) - len(before.states)]
        needs_inputs = self.function != "gradient" or self.by
        by = positions(inputs, self.by, "input") if needs_inputs else []
        of = positions(interface.outputs, self.of, "output")
        if self.function in ("jacobian", "hessian", "gradient"):
            interface = replace(interface, batch=batch_of(ctx, op))
        is_summed = self.function == "gradient" and _adds_up(ctx, op, interface, of)
        if self.function == "gradient" and not is_summed:
            interface = replace(interface, batch=None)
        GuardOperands(for_slopes=True, by_weights=self.function == "gradient").apply(ctx, op)
        builder = Builder()
        builder.requirements = interface.requirements
        with builder.active():
            if self.function == "gradient":
                block, interface = self._gradient(body_of(model), interface, of, is_summed)
            else:
                block, interface = self._derive(body_of(model), interface, by, of)
        types = types_of(block.args), types_of(yielded(block))
        rewriting.replace(model, FuncOp("run", types, Region(block)))
        replace(interface, requirements=builder.requirements).attach(op)
        restore_as_held(op, before)

    def _derive(
        self, model: Block, interface: Interface, by: Sequence[int], of: Sequence[int]
    ) -> tuple[Block, Interface]:
        xs, ys = interface.inputs, interface.outputs
        if self.function in ("jacobian", "hessian"):
            return self._blocks(model, interface, by, of)
        forward = with_tangents(model, by, of)
        if self.function == "jvp":
            tangents = renamed(xs, by, "tangent"), renamed(ys, of, "tangent")
            return forward, extended(interface, *tangents)
        adjoint, us = transposed(forward, len(xs), len(ys)), renamed(ys, of, "cotangent")
        if self.function == "vjp":
            return adjoint, extended(interface, us, renamed(xs, by, "gradient"))
        first = range(len(ys), len(yielded(adjoint)))
        block = without(with_tangents(adjoint, by, first, is_second=True), first)
        given = [*us, *renamed(xs, by, "tangent")]
        return block, extended(interface, given, renamed(xs, by, "hvp"))

    def _gradient(
        self, model: Block, interface: Interface, of: Sequence[int], is_summed: bool
    ) -> tuple[Block, Interface]:
        if (parameters := interface.parameters) is None:
            raise RosecError("this IR lists no parameters; dump it with --weights=file")
        dtype, trained = (
            parameters.precision or parameters.dtype,
            trained_numbers(parameters, self.frozen),
        )
        flat = Argument("gradient", dtype, (parameters.offsets[-1],), is_summed=is_summed)
        block = with_gradient(model, of, parameters, trained, dtype)
        return block, extended(interface, renamed(interface.outputs, of, "cotangent"), [flat])

    def _blocks(
        self, model: Block, interface: Interface, by: Sequence[int], of: Sequence[int]
    ) -> tuple[Block, Interface]:
        machine = machine_for(self.cpu)
        most_bytes = machine.l2_bytes // 4 if machine.vector_bytes else _MOST_BYTES_WITHOUT_CACHES
        batch = None if interface.batch is None else index.size(interface.batch)
        ys, xs = [interface.outputs[o] for o in of], [interface.inputs[i] for i in by]
        block, sides = Jacobian(model, batch, most_bytes).function(by, of), [ys, xs]
        if self.function == "hessian":
            first = range(len(interface.outputs), len(yielded(block)))
            block = Jacobian(block, batch, most_bytes, is_second=True).function(by, first)
            block, sides = without(block, first), [ys, xs, xs]
        return block, extended(interface, (), (block_of(batch, *x) for x in product(*sides)))


def _adds_up(context: Context, module: ModuleOp, interface: Interface, of: Sequence[int]) -> bool:
    """Whether the gradient is the samples' sum. An output that they share would count for each."""
    if not interface.batch and not has_fixed_batch(context, module):
        return False
    samples = index.size(interface.batch) if interface.batch else interface.inputs[0].shape[0]
    return all(samples in interface.outputs[at].shape for at in of)
