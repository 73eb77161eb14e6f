"""What `kernel.call` and `loop.call` share: a microkernel's text form, and its operands' checks."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Data, SSAValue
from xdsl.irdl import irdl_attr_definition, prop_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rosec.dialects import index
from rosec.dialects.base import Op, check, print_operands
from rosec.dialects.microkernel.convolutions import Conv, Conv16, ConvF32, ConvHelium, Depthwise
from rosec.dialects.microkernel.declaration import Effect, Microkernel
from rosec.dialects.microkernel.dense import Dense, DenseF32, DenseSums
from rosec.dialects.microkernel.elementwise import Add, AddF32, AddScaled, Slide
from rosec.dialects.microkernel.settings import Choice, Settings, SettingType
from rosec.dialects.types import dtype_of, type_of

_S = TypeVar("_S", bound=Settings)

MICROKERNELS: dict[str, type[Microkernel]] = {
    each.name: each
    for each in (
        *(Conv, ConvHelium, Depthwise, Conv16, ConvF32),
        *(Dense, DenseSums, DenseF32),
        *(Add, AddScaled, AddF32, Slide),
    )
}


@irdl_attr_definition
class MicrokernelAttr(Data[Microkernel]):
    """`<add_f32 [count 64, has_relu true]>`, with every setting, and structures in brackets."""

    name = "kernel.microkernel"

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.name} {_spelled(self.data)}>")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Microkernel:
        with parser.in_angle_brackets():
            name = parser.parse_identifier()
            check(name in MICROKERNELS, f"there is no microkernel '{name}'")
            return _parse_settings(parser, MICROKERNELS[name], name)


def _spelled(value: object) -> str:
    if isinstance(value, Settings):
        members = (f"{name} {_spelled(getattr(value, name))}" for name in value.members())
        return f"[{', '.join(members)}]"
    return (value.name if isinstance(value, Choice) else str(value)).lower()


def _parse_settings(parser: AttrParser, structure: type[_S], path: str) -> _S:
    unset, values = dict(structure.members()), {}

    def member() -> None:
        name = parser.parse_identifier()
        check(name in unset, f"{path} has no setting '{name}', or has it already")
        values[name] = _parse_setting(parser, unset.pop(name), f"{path}.{name}")

    parser.parse_comma_separated_list(parser.Delimiter.SQUARE, member)
    check(not unset, f"{path} lacks the setting {', '.join(unset)}")
    return structure(**values)


def _parse_setting(parser: AttrParser, kind: SettingType, path: str) -> Any:
    if isinstance(kind, np.dtype):
        return parser.parse_integer(allow_boolean=False)
    if issubclass(kind, Settings):
        return _parse_settings(parser, kind, path)
    choices = kind if issubclass(kind, Choice) else (False, True)
    values = {_spelled(each): each for each in choices}
    word = parser.parse_optional_identifier()
    check(word in values, f"{path} is one of {', '.join(values)}")
    return values[word or ""]


class CallLike(Op):
    """`<MICROKERNEL> OPERANDS`, and what a subclass adds."""

    microkernel = prop_def(MicrokernelAttr)

    def check_call(
        self, read: Sequence[SSAValue], written: Sequence[SSAValue], is_whole: bool = True
    ) -> None:
        """What a call on parts of its arrays touches is only known when it runs."""
        microkernel = self.microkernel.data
        name, operands = microkernel.name, microkernel.operands
        check(microkernel.fault is None, f"{name}: {microkernel.fault}")
        reads = [each.name for each in operands if each.effect is Effect.READ]
        writes = [each.name for each in operands if each.effect is not Effect.READ]
        check(
            (len(read), len(written)) == (len(reads), len(writes)),
            f"{name} reads {', '.join(reads)} and writes {', '.join(writes)}",
        )
        for operand, value in zip(operands, (*read, *written), strict=True):
            dtype, size, role = dtype_of(value), type_of(value).size, f"{name}'s {operand.name}"
            if operand.dtype is None:
                size *= dtype.itemsize
            else:
                check(dtype == operand.dtype, f"{role} is {operand.dtype}, and not {dtype}")
            is_short = is_whole and not index.at_most(operand.size, size)
            check(not is_short, f"{role} needs {operand.size} elements, and has {size}")

    def print_call(self, printer: Printer, operands: Sequence[SSAValue]) -> None:
        printer.print_string(" ")
        self.microkernel.print_parameter(printer)
        print_operands(printer, operands)
