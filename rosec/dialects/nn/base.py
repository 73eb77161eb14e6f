"""The syntax and the type checking that the plain tensor operations share."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from rosec.dialects import index, syntax
from rosec.dialects.base import Dims, Op, check, parse_operands, print_operands
from rosec.dialects.index import Dim, Shape
from rosec.dialects.types import TensorType, tensor_type_of


def broadcast_shapes(*shapes: Shape) -> Shape:
    """numpy's rule. Symbolic extents must be the same expression."""
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            listed = " and ".join(map(syntax.format_dims, shapes))
            raise VerifyException(f"shapes {listed} do not broadcast")
        result.append(extents.pop() if extents else 1)
    return tuple(result)


def integers(dims: Dims) -> tuple[int, ...]:
    fixed = tuple(dim for dim in dims.data if isinstance(dim, int))
    check(len(fixed) == len(dims.data), "expected integers, not symbolic sizes")
    return fixed


class TensorOp(Op):
    """`nn.NAME [FUNCTION] OPERANDS (PROPERTY VALUE)* : TYPE`, with one result and no region."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    def define(
        self, operands: Sequence[SSAValue], hint: TensorType | None = None, **properties: Attribute
    ) -> None:
        """Initialise, and raise VerifyException if the operands do not fit.

        `hint` carries what the operands do not decide, such as the shape after a reshape.
        """
        self.setup(operands, [hint or operands[0].type], (), **properties)
        if (inferred := self.infer()) != self.type:
            Rewriter.replace_value_with_new_type(self.results[0], inferred)

    def infer(self) -> TensorType:
        """Check the operation, and give the type of its result."""
        raise NotImplementedError

    @property
    def type(self) -> TensorType:
        return tensor_type_of(self.results[0])

    @property
    def is_fixed(self) -> bool:
        """Whether it can be computed from its operands alone, without knowing any size."""
        lists = (each.data for each in self.properties.values() if isinstance(each, Dims))
        return not index.symbols(*self.type.shape, *(dim for dims in lists for dim in dims))

    def verify_(self) -> None:
        inferred = self.infer()
        check(inferred == self.type, f"the result is {inferred.short}, not {self.type.short}")
        check(not any(index.at_most(dim, -1) for dim in inferred.shape), "an extent is negative")

    def print(self, printer: Printer) -> None:
        properties = dict(self.properties)
        if isinstance(function := properties.pop("function", None), StringAttr):
            printer.print_string(f" {function.data}")
        print_operands(printer, self.operands)
        for name, value in properties.items():
            printer.print_string(f" {name} ")
            if isinstance(value, Dims):
                printer.print_string(syntax.format_dims(value.data))
            elif isinstance(value, IntAttr):
                printer.print_int(value.data)
            else:
                printer.print_attribute(value)
        printer.print_string(f" : {self.type.short}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if "function" in cls.get_irdl_definition().properties:
            properties["function"] = StringAttr(parser.parse_identifier())
        operands = parse_operands(parser)
        while name := parser.parse_optional_identifier():
            if (text := parser.parse_optional_str_literal()) is not None:
                properties[name] = StringAttr(text)
            elif (number := parser.parse_optional_integer()) is not None:
                properties[name] = IntAttr(number)
            else:
                properties[name] = Dims(syntax.parse_dims(parser))
        parser.parse_punctuation(":")
        result_types = [TensorType.parse_short(parser)]
        return cls.create(operands=operands, properties=properties, result_types=result_types)
