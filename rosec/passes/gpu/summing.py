"""Outputs that are summed over the batch, to which all blocks add at once."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import lib, loop, scalar
from rosec.dialects.base import body_of
from rosec.passes.gpu.launched import grid_loop
from rosec.passes.library.networks import Network
from rosec.passes.rewriting import erase, replace


def share_sums(module: ModuleOp, network: Network) -> list[int]:
    """Gives the positions of the arguments that have to be cleared before the launch.

    No block can do that, since none can wait for another.
    """
    if (tiles := grid_loop(network)) is None:
        return []
    functions = lib.functions_of(module)
    summed = [at for at, each in enumerate(network.interface.arguments) if each.is_summed]
    for total in (network.buffers[at] for at in summed):
        for call in [use.operation for use in total.uses]:
            assert isinstance(call, lib.CallOp)
            if tiles.is_ancestor(call):
                position = [value for value, _ in call.actuals].index(total)
                _add_atomically(body_of(functions[call.symbol]).args[position])
            else:
                erase(call)
    return summed


def _add_atomically(total: SSAValue) -> None:
    for store in [x for use in total.uses if isinstance(x := use.operation, loop.StoreOp)]:
        addition = store.value.owner
        assert isinstance(addition, scalar.ApplyOp) and addition.function.data == "add"
        old, term = addition.operands
        assert isinstance(old.owner, loop.LoadOp) and old.owner.buffer is total
        replace(store, lib.AccumulateOp(term, total, store.indices[0]))
