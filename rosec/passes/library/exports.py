"""What C calls to run a network: with the library's own objects, or with the caller's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import index, lib
from rosec.dialects.base import Dims
from rosec.dialects.example import Example
from rosec.dialects.index import Dim
from rosec.dialects.interface import InterfaceAttr
from rosec.passes.library.aliasing import byte_count
from rosec.passes.library.allocate_scratch import ARENA
from rosec.passes.library.networks import Network
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number

Run = Callable[[dict[str, SSAValue]], Number]
"""Given some objects by their records, it calls the network with the library's own for the rest."""

ON_STATE = "run on state"
"""The role of what the self-test calls, with a state of its own."""

_IN_THREADS = "The same, with the batch divided among threads. Link with -fopenmp."
PURPOSES = {
    "run_device": "The same on a GPU. An array that is mapped there already is not transferred.",
    "jvp": "Also gives each output's tangent, for a tangent of each input.",
    "vjp": "Also gives each input's gradient, for a cotangent of each output.",
    "jacobian": "Also gives each output's derivatives by each input, sample by sample.",
    "gradient": "Also gives the parameters' gradient, summed over the batch, for a cotangent of "
    "each output.",
    "mse": "Also gives the mean squared error against targets, and its gradient by the parameters.",
    "weighted_mse": "The same with a weight for each target. The mean divides by their sum.",
    "cross_entropy": "Also gives the mean cross-entropy against labels, which start at 0, and its "
    "gradient by the parameters. A label of -100 is ignored.",
    "backward": "Also gives the parameters' gradient, for a cotangent of each output.",
    "hvp": "Also gives the Hessian of the outputs' product with cotangents, times a tangent of "
    "each input.",
    "hessian": "Also gives each output's second derivatives by each pair of inputs, sample by "
    "sample.",
}


def export(
    module: ModuleOp,
    network: Network,
    way: str,
    purpose: str,
    take: Callable[[Writer], Run],
    suffix: str = "",
    remark: str = "",
) -> None:
    """`NAME_WAY`, and `NAME_WAY_with` if there are objects. `take` adds their other arguments."""
    symbol = f"{lib.name_of(module)}_{way}{suffix}"
    purpose = _IN_THREADS if way.endswith("_parallel") else PURPOSES.get(way, purpose)
    write = Writer(module, symbol, purpose + remark, is_public=True)
    function = write.finish(take(write)({}))
    # One copy of the parameters serves the whole library.
    plain = InterfaceAttr(replace(network.interface, parameters=None))
    function.interface = InterfaceAttr(network.interface) if way == "run" else plain
    function.scratch = Dims((_scratch_bytes(module, network),))
    function.add_role(f"C {way}")
    if not network.records:
        return
    purpose = "The same with the caller's objects. NULL stands for the library's own."
    write = Writer(module, f"{symbol}_with", purpose, is_public=True)
    # Both are always there, so that a program can call any model that has either.
    objects = {record: write.object(record, record == "state") for record in ("weights", "state")}
    given = [(record, objects[record]) for record in network.records]
    twin = write.finish(_each_or_own(write, take(write), given, {}))
    twin.interface = plain
    if way == "run" and "state" in network.records and Example.is_on(module):
        # A firmware's self-test is in a file of its own, and can call only what is exported.
        (twin if ARENA in lib.records_of(module) else _on_state(module, take)).add_role(ON_STATE)


def _on_state(module: ModuleOp, take: Callable[[Writer], Run]) -> lib.FuncOp:
    write = Writer(module, "run_on_state")
    state = write.object("state", is_written=True)
    return write.finish(take(write)({"state": state}))


def _scratch_bytes(module: ModuleOp, network: Network) -> Dim:
    if arena := lib.records_of(module).get(ARENA):
        return arena.bytes
    if network.function.scratch is not None:
        return network.function.scratch.data[0]
    scratch = index.total(map(byte_count, network.scratch))
    if not network.sums:
        return scratch
    # That of a block of samples, and its sums.
    scratch = index.substitute(scratch, {index.Size(str(network.batch)): network.summed_block})
    return scratch + index.total(byte_count(network.buffers[at]) for at in network.sums)


def _each_or_own(
    write: Writer, run: Run, rest: Sequence[tuple[str, SSAValue]], chosen: dict[str, SSAValue]
) -> Number:
    if not rest:
        return run(chosen)
    (record, object), *others = rest
    with write.when(write.is_null(object)):
        write.leave(_each_or_own(write, run, others, chosen))
    return _each_or_own(write, run, others, chosen | {record: object})
