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
from rosec.building.control import Tensors
from rosec.dialects import index
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.errors import RosecError
from rosec.machine import machine_for
from rosec.options import DERIVATIVES
from rosec.passes import rewriting
from rosec.passes.levels import Level
from rosec.passes.nn.derivatives.jacobian import Jacobian
from rosec.passes.nn.derivatives.parameters import trained_numbers, with_gradient
from rosec.passes.nn.derivatives.replay import Replay, trace, types_of
from rosec.passes.nn.derivatives.samples import batch_of
from rosec.passes.nn.derivatives.signature import extended, positions, renamed
from rosec.passes.nn.derivatives.tangents import with_tangents
from rosec.passes.nn.derivatives.transposition import transposed
from rosec.passes.nn.guard_operands import GuardOperands
from rosec.passes.nn.states import drop_next_state, restore_as_held

_MOST_BYTES_WITHOUT_CACHES = 2048
"""Of a Jacobian's tensor in all directions, on a microcontroller or in a GPU's thread."""


@dataclass(frozen=True)
class Differentiate(ModulePass):
    """Replace the model's function with its `jvp`, `vjp` or `jacobian`."""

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
        by = positions(before.inputs[: len(before.inputs) - len(before.states)], self.by, "input")
        of = positions(interface.outputs, self.of, "output")
        if self.function in ("jacobian", "gradient"):
            interface = replace(interface, batch=batch_of(ctx, op))
        GuardOperands(for_slopes=True).apply(ctx, op)
        builder = Builder()
        builder.requirements = interface.requirements
        with builder.active():
            block, interface = self._derive(body_of(model), interface, by, of)
        types = types_of(block.args), types_of(yielded(block))
        rewriting.replace(model, FuncOp("run", types, Region(block)))
        replace(interface, requirements=builder.requirements).attach(op)
        restore_as_held(op, before)

    def _derive(
        self, model: Block, interface: Interface, by: Sequence[int], of: Sequence[int]
    ) -> tuple[Block, Interface]:
        xs, ys = interface.inputs, interface.outputs
        if self.function == "jacobian":
            return self._jacobian(model, interface, by, of)
        if self.function == "gradient":
            return self._gradient(model, interface, of)
        forward = with_tangents(model, by, of)
        if self.function == "jvp":
            tangents = renamed(xs, by, "tangent"), renamed(ys, of, "tangent")
            return forward, extended(interface, *tangents)
        adjoint, us = transposed(forward, len(xs), len(ys)), renamed(ys, of, "cotangent")
        if self.function == "vjp":
            return adjoint, extended(interface, us, renamed(xs, by, "gradient"))
        second = with_tangents(adjoint, by, range(len(ys), len(ys) + len(by)))

        def product(arguments: Tensors) -> Tensors:
            results = Replay().run(second, arguments)
            return [*results[: len(ys)], *results[-len(by) :]]

        given = [*us, *renamed(xs, by, "tangent")]
        block = trace(types_of(second.args), product)
        return block, extended(interface, given, renamed(xs, by, "hvp"))

    def _gradient(
        self, model: Block, interface: Interface, of: Sequence[int]
    ) -> tuple[Block, Interface]:
        if (parameters := interface.parameters) is None:
            raise RosecError("the gradient needs --weights=file")
        dtype, trained = (
            parameters.precision or parameters.dtype,
            trained_numbers(parameters, self.frozen),
        )
        flat = Argument(
            "gradient", dtype, (parameters.offsets[-1],), is_summed=bool(interface.batch)
        )
        block = with_gradient(model, of, parameters, trained, dtype)
        return block, extended(interface, renamed(interface.outputs, of, "cotangent"), [flat])

    def _jacobian(
        self, model: Block, interface: Interface, by: Sequence[int], of: Sequence[int]
    ) -> tuple[Block, Interface]:
        machine = machine_for(self.cpu)
        most_bytes = machine.l2_bytes // 4 if machine.vector_bytes else _MOST_BYTES_WITHOUT_CACHES
        batch = () if interface.batch is None else (index.size(interface.batch),)
        blocks = []
        for o, i in product(of, by):
            y, x = interface.outputs[o], interface.inputs[i]
            rows, columns = ([n for n in each.shape if n not in batch] for each in (y, x))
            shape, ranks = (*batch, *rows, *columns), (len(rows), len(columns))
            blocks.append(Argument(f"d{y.name}_d{x.name}", y.dtype, shape, ranks))
        jacobian = Jacobian(model, batch[0] if batch else None, most_bytes)
        return jacobian.function(by, of), extended(interface, (), blocks)
