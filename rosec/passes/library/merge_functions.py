"""Identical code folding. A derivative repeats the model's layers, and a tile size many others'."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.passes import ModulePass

from rosec.dialects import lib
from rosec.passes.loop.lower_to_loops import generalize
from rosec.passes.rewriting import erase


@dataclass(frozen=True)
class MergeFunctions(ModulePass):
    """Keep one of any kernels that are the same but for their names."""

    name = "merge-functions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kept: dict[Hashable, list[lib.FuncOp]] = defaultdict(list)
        merged: dict[str, str] = {}
        for function in lib.functions_of(op).values():
            for call in (each for each in function.walk() if isinstance(each, lib.CallLike)):
                call.callee = SymbolRefAttr(merged.get(call.symbol, call.symbol))
            if not function.is_kernel or function.roles:
                continue
            alike = kept[_outline(function)]
            if twin := next((f for f in alike if _are_the_same(f, function)), None):
                merged[function.symbol] = twin.symbol
                if twin.location != function.location:
                    generalize(twin)
                erase(function)
            else:
                alike.append(function)


def _outline(function: lib.FuncOp) -> Hashable:
    """Equal for functions that are the same, and for few others."""
    ops = function.body.walk()
    parts = ((each.name, *each.properties.values()) for each in ops)
    return function.parameter_list, function.cpu, *parts


def _are_the_same(one: lib.FuncOp, other: lib.FuncOp) -> bool:
    """xDSL's test leaves out the types of results."""
    pairs = zip(one.body.walk(), other.body.walk(), strict=True)
    return one.body.is_structurally_equivalent(other.body) and all(
        a.result_types == b.result_types for a, b in pairs
    )
