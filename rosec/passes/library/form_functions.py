"""Turns lowered networks and their kernels into the functions of a library."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from rosec.dialects import index, lib, loop
from rosec.dialects.base import IndexedOp, body_of, named
from rosec.dialects.functions import LARGEST_SIZE
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface, InterfaceAttr
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, IndexType, expression, type_of
from rosec.errors import NotLoweredError, RosecError
from rosec.passes.levels import Level
from rosec.passes.library.networks import NETWORK
from rosec.passes.library.writer import Inserter, free_symbol, symbols_in
from rosec.passes.rewriting import erase, replace


@dataclass(frozen=True)
class FormFunctions(ModulePass):
    """Pass the sizes as arguments, and let each network return a status."""

    name = "form-functions"
    takes = (Level.LOOP,)

    library: str = "net"
    """What every exported symbol starts with."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Interface.of(op).attach(op)
        op.attributes["lib.name"] = StringAttr(self.library)
        symbols, taken = dict[str, str](), symbols_in(op)
        kernels: list[func.FuncOp] = []
        for old in [each for each in op.ops if isinstance(each, func.FuncOp)]:
            if not isinstance(interface := old.attributes.get("interface"), InterfaceAttr):
                kernels.append(old)
                continue
            _check_lowered(old, interface.data)
            for kernel in kernels:
                # `kernel_` stands before a name that begins with a digit, as `layer_` does here.
                stem = re.sub(r"^kernel_(?=\d)", "", kernel.sym_name.data)
                symbols[kernel.sym_name.data] = symbol = free_symbol(taken, f"layer_{stem}")
                taken.add(symbol)
                new = _convert(kernel, symbol, interface.data, symbols, is_network=False)
                new.attributes |= kernel.attributes
                new.cpu = StringAttr(cpu) if (cpu := interface.data.cpu) else None
            kernels.clear()
            kind = re.split("_without_|_on_", old.sym_name.data)[0]
            symbol = free_symbol(taken, f"{old.sym_name.data}_layers")
            network = _convert(old, symbol, interface.data, symbols, is_network=True)
            network.interface = InterfaceAttr(dataclasses.replace(interface.data, derived=()))
            network.location = named("The network, layer by layer.")
            words = [NETWORK, kind, *interface.data.empty, interface.data.cpu]
            network.add_role(" ".join(filter(None, words)))


def _check_lowered(function: func.FuncOp, interface: Interface) -> None:
    signature = function.function_type
    if signature.outputs or not all(isinstance(each, BufferType) for each in signature.inputs):
        raise NotLoweredError("the model has to be lowered to loops before it can be a library")
    if interface.states:
        raise RosecError("a model with state needs keep-state before it can be a library")
    if any(isinstance(op, loop.AllocOp) for op in function.walk()):
        raise NotLoweredError("loop.alloc has to be lowered by plan-memory first")


def _convert(
    old: func.FuncOp, symbol: str, interface: Interface, symbols: dict[str, str], is_network: bool
) -> lib.FuncOp:
    given = [*interface.dims, *(interface.growing or ())[:1]]
    names = [*given, *(name for name, _ in interface.derived)]
    for op in [each for each in old.walk() if isinstance(each, func.CallOp | loop.RequireOp)]:
        if isinstance(op, func.CallOp):
            sizes = [lib.Actual(None, index.size(name)) for name in names]
            callee = symbols[op.callee.root_reference.data]
            replace(op, lib.CallOp(callee, [*sizes, *map(_actual, op.operands)], None))
        else:
            _lower_require(op)
    block = body_of(old)
    if is_network and interface.derived:
        _spell_out(block, {index.Size(name): dim for name, dim in interface.derived})
    for position, name in enumerate(given if is_network else names):
        block.insert_arg(lib.SizeType(name), position).name_hint = name
    end: Operation | None = block.last_op
    assert end is not None
    status = Inserter(end).constant(Status.OK, np.int32).value if is_network else None
    replace(end, lib.ReturnOp(status))
    return replace(
        old, lib.FuncOp(symbol, old.body.detach_block(0), lib.STATUS if is_network else None)
    )


def _spell_out(block: Block, sizes: dict[index.Size, Dim]) -> None:
    """A network has only the caller's sizes, and computes those that it passes to its kernels."""
    ops = list(block.walk())
    write = Inserter(ops[0])
    lets = {size: write.let(dim, 2 * LARGEST_SIZE, size.name) for size, dim in sizes.items()}
    for op in ops:
        for value in (*op.results, *(x for region in op.regions for x in region.block.args)):
            if isinstance(type := value.type, IndexType):
                type = IndexType(index.substitute(type.extent, sizes))
            elif isinstance(type, BufferType):
                type = BufferType.of(type.dtype, [index.substitute(type.size, sizes)])
            if type != value.type:
                Rewriter.replace_value_with_new_type(value, type)
        if isinstance(op, IndexedOp):
            op.substitute(lets)


def _actual(value: SSAValue) -> lib.Actual:
    is_index = isinstance(value.type, IndexType)
    return lib.Actual(None, expression(value)) if is_index else lib.Actual(value)


def _lower_require(op: loop.RequireOp) -> None:
    write = Inserter(op)
    (holds,) = write.fold(
        type_of(op.flags).size,
        [write.constant(True, np.bool_)],
        lambda at, so_far: [so_far & write.load(op.flags, at)],
    )
    write.exit_if(~holds, op.status)
    erase(op)
