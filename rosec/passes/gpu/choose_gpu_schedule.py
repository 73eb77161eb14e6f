"""Chooses between a sample a thread and a tile a block.

A thread is faster as long as the whole network is straight code on registers: it then has no
loads, since the weights become operands of its instructions, and no barriers.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from rosec.dialects import index, lib, loop, nn, scalar
from rosec.dialects.base import Spread, body_of
from rosec.dialects.index import Dim
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.dialects.types import TensorType, extent_of
from rosec.machine import BLOCK_SHARED_BYTES, BLOCK_THREADS, KIB
from rosec.passes.levels import Level
from rosec.passes.library.aliasing import byte_count
from rosec.passes.library.networks import Network, networks_of
from rosec.passes.remarks import remark
from rosec.passes.rewriting import erase

SAMPLE = "_sample"
"""What ends the name of a network that is scheduled for one thread."""

_LOCAL_BYTES = 16 * KIB
"""Of a thread's scratch. A GPU reserves it for every thread that could be resident."""
_REGISTER_BYTES = 512
"""Half of a thread's. Accumulators, constants and the terms of activations need the rest."""
_MOST_OPERATIONS = 10_000
"""Two of them are often one instruction of 16 bytes, and the cache for code holds 128 KiB."""


def may_fit_a_thread(module: ModuleOp) -> bool:
    """A quick test of a model as it is imported, to spare a large one a schedule that is no use."""
    if Interface.of(module).rooms:
        return False
    dims = Interface.of(module).dims
    ops = (op for op in entry_function(module).walk() if not isinstance(op, nn.ConstantOp))
    types = (x.type for op in ops for x in op.results if isinstance(x.type, TensorType))
    sizes = (_in_sample(each.size, dims) for each in types if not dims or index.symbols(each.size))
    return len(dims) <= 1 and all(index.at_most(size, _LOCAL_BYTES // 4) for size in sizes)


def _in_sample(amount: Dim, dims: tuple[str, ...]) -> Dim:
    return index.substitute(amount, dict.fromkeys(map(index.Size, dims), 1))


def pitch(argument: Argument, dims: tuple[str, ...]) -> int:
    """Between samples in shared memory. It is odd, so that each thread has a bank of its own."""
    size = _in_sample(index.product(argument.shape), dims)
    assert isinstance(size, int)
    return size | 1


@dataclass(frozen=True)
class ChooseGpuSchedule(ModulePass):
    """Keep the schedule for threads where it fits their registers, and else that for blocks."""

    name = "choose-gpu-schedule"
    takes = (Level.LIBRARY,)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = lib.functions_of(op)
        networks = {each.kind: each for each in networks_of(op) if not each.interface.empty}
        for sample in (each for each in networks.values() if each.kind.endswith(SAMPLE)):
            interface, scratch = sample.interface, index.total(map(byte_count, sample.scratch))
            is_callable = interface.dims == () or sample.batch is not None
            if not (is_callable and index.at_most(scratch, _LOCAL_BYTES)):
                erase(sample.function)
                continue
            is_small = index.at_most(scratch, _REGISTER_BYTES)
            if is_small and _operations(body_of(sample.function), functions) <= _MOST_OPERATIONS:
                _unroll(sample.function, functions)
                if _can_be_staged(sample):
                    erase(networks[sample.kind.removesuffix(SAMPLE)].function)
                    continue
            remark(None, f"{sample.kind.removesuffix(SAMPLE)} takes a block for each tile")
            if interface.parameters:
                # The caller's kernel has no set of weights to give it.
                erase(sample.function)


def _can_be_staged(sample: Network) -> bool:
    interface = sample.interface
    staged = [each for each in interface.arguments if sample.batch in each.shape]
    room = sum(pitch(each, interface.dims) * each.dtype.itemsize for each in staged)
    return (
        all(each in staged for each in interface.outputs)
        and all(0 not in each.shape for each in staged)
        and BLOCK_THREADS * room + lib.ALIGNMENT * len(staged) <= BLOCK_SHARED_BYTES
    )


def _operations(block: Block, functions: Mapping[str, lib.FuncOp]) -> int:
    """For one sample. The only loop whose count is not fixed is the one over samples."""
    total = 0
    for op in block.ops:
        if isinstance(op, lib.CallOp):
            total += _operations(body_of(functions[op.symbol]), functions)
        count = extent_of(op.index) if isinstance(op, loop.ForOp) else 1
        inside = sum(_operations(region.block, functions) for region in op.regions)
        total += isinstance(op, scalar.ApplyOp | loop.StoreOp)
        total += inside * (count if isinstance(count, int) else 1)
    return total


def _unroll(function: lib.FuncOp, functions: Mapping[str, lib.FuncOp]) -> None:
    for op in function.walk():
        if isinstance(op, loop.ForOp) and isinstance(extent_of(op.index), int):
            op.spread_over(Spread.UNROLLED)
        elif isinstance(op, lib.CallOp):
            _unroll(functions[op.symbol], functions)
