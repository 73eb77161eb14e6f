"""Loops and branches over tensors. Their bodies may use values from outside."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from rosec.dialects import base, syntax
from rosec.dialects.base import CountedLoop, Op, YieldLike, body_of, check, yielded
from rosec.dialects.types import TensorType, dtype_of, extent_of, shape_of

FLAG = TensorType.of(np.bool_, ())


def _types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]


@irdl_op_definition
class YieldOp(YieldLike):
    name = "nn.yield"
    values = var_operand_def(TensorType)
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class ScanOp(CountedLoop):
    """A loop whose count is an expression of sizes.

    The body yields the next carried values, then any others. Those are stacked along a new first
    axis, and follow the final carried values as results.
    """

    name = "nn.scan"
    initial = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, initial: Sequence[SSAValue], body: Block) -> None:
        stacked = [
            TensorType.of(dtype_of(value), (extent_of(body.args[0]), *shape_of(value)))
            for value in yielded(body)[len(initial) :]
        ]
        self.setup(initial, [*_types(initial), *stacked], [body])

    def next_values_types(self) -> list[Attribute]:
        return super().next_values_types()[: len(self.operands)]


@irdl_op_definition
class WhileOp(Op):
    """Repeats while the first carried value, a boolean of rank 0, is true."""

    name = "nn.while"
    initial = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, initial: Sequence[SSAValue], body: Block) -> None:
        self.setup(initial, _types(initial), [body])

    def verify_(self) -> None:
        types = _types(self.operands)
        check(types[:1] == [FLAG], "the first carried value is the condition, an i1[]")
        check(_types(body_of(self).args) == types, "arguments differ from operands")
        check(_types(yielded(body_of(self))) == types, "a carried value changes its type")

    def print(self, printer: Printer) -> None:
        base.print_carried(printer, body_of(self).args, self.operands)
        base.print_block(printer, body_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments, initial = base.parse_carried(parser)
        return cls(initial, base.parse_block(parser, arguments))


@irdl_op_definition
class IfOp(Op):
    """`nn.if %c { ... } else { ... }`

    With `versioned`, the first branch is a faster way to the second's results, and the condition
    says that no element of the data rules it out. It nearly always holds.

    With `sparse`, the condition says that some row is selected, and nothing needs the results'
    other rows.
    """

    name = "nn.if"
    condition = operand_def(FLAG)
    outputs = var_result_def(TensorType)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    versioned = opt_prop_def(UnitAttr)
    sparse = opt_prop_def(UnitAttr)
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(
        self,
        condition: SSAValue,
        then: Block,
        otherwise: Block,
        versioned: bool = False,
        sparse: bool = False,
    ) -> None:
        self.setup([condition], _types(yielded(then)), [then, otherwise])
        self.versioned, self.sparse = (UnitAttr() if x else None for x in (versioned, sparse))

    def verify_(self) -> None:
        for region in self.regions:
            same = _types(yielded(region.block)) == _types(self.results)
            check(same, "the branches yield different types")

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, self.operands)
        if self.versioned is not None:
            printer.print_string(" versioned")
        if self.sparse is not None:
            printer.print_string(" sparse")
        base.print_block(printer, self.then.block)
        printer.print_string(" else")
        base.print_block(printer, self.otherwise.block)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = syntax.parse_value(parser)
        versioned = parser.parse_optional_keyword("versioned") is not None
        sparse = parser.parse_optional_keyword("sparse") is not None
        then = base.parse_block(parser)
        parser.parse_keyword("else")
        return cls(condition, then, base.parse_block(parser), versioned, sparse)
