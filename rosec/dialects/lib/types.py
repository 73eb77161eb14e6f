"""The types of arguments that are neither numbers nor buffers."""

from xdsl.ir import Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from rosec.dialects.types import Concrete


class _Named(Data[str], TypeAttribute, metaclass=Concrete):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class SizeType(_Named):
    """An int64 argument that gives the size of this name its value inside a function."""

    name = "lib.size"


@irdl_attr_definition
class ObjectType(_Named):
    """A reference to an instance of a `lib.record`, or to something opaque such as C's `FILE`."""

    name = "lib.object"


@irdl_attr_definition
class HandleType(_Named):
    """The place where a caller wants a reference to a new object."""

    name = "lib.handle"
