"""Writes into each function's signature what it does to memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import lib, loop

_IMPURE = (lib.LaunchOp, lib.GridOp, lib.ThreadsOp, lib.NewOp, lib.DeleteOp, lib.PublishOp)


@dataclass(frozen=True)
class InferEffects(ModulePass):
    """Mark what each function writes, what may alias in it, and whether it has other effects."""

    name = "infer-effects"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = lib.functions_of(op)
        for function in functions.values():
            is_impure = function.linkage == lib.Linkage.EXTERNAL
            written, aliased = set[SSAValue](), set[SSAValue]()
            for each in function.walk():
                written.update(map(_root, _written_by(each, functions)))
                aliased.update(map(_root, _exposed_by(each, functions)))
                is_impure |= isinstance(each, _IMPURE)
                is_impure |= isinstance(each, lib.CallOp) and bool(functions[each.symbol].impure)
            if is_impure or any(isinstance(value.owner, lib.OwnOp) for value in written):
                function.impure = UnitAttr()
            function.set_parameters(
                [
                    lib.Parameter(
                        p.is_written or x in written, p.c_type, p.may_alias or x in aliased
                    )
                    for x, p in function.parameters.items()
                ]
            )


def _exposed_by(op: Operation, functions: Mapping[str, lib.FuncOp]) -> Iterator[SSAValue]:
    if isinstance(op, lib.AddressOp | lib.DistanceOp | lib.DeleteOp):
        yield from op.operands
    elif isinstance(op, lib.CallLike):
        pairs = zip(op.actuals, functions[op.symbol].parameter_list.data, strict=True)
        yield from (value for (value, _), formal in pairs if value and formal.may_alias)


def _written_by(op: Operation, functions: Mapping[str, lib.FuncOp]) -> Iterator[SSAValue]:
    if isinstance(op, loop.StoreLike):
        yield op.buffer
    elif isinstance(op, loop.CallOp):
        yield from op.buffers[op.reads.data :]
    elif isinstance(op, lib.CallLike):
        pairs = zip(op.actuals, functions[op.symbol].parameter_list.data, strict=True)
        yield from (value for (value, _), formal in pairs if value and formal.is_written)


def _root(value: SSAValue) -> SSAValue:
    storage = lib.storage_of(value)
    return storage.owner.object if isinstance(storage.owner, lib.MemberOp) else storage
