"""A whole library: its data as globals, and its functions."""

from io import StringIO

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer

from rosec.backends.upstream.body import Body, own_symbol
from rosec.backends.upstream.memory import global_of
from rosec.dialects import lib, loop
from rosec.dialects.syntax import DTYPES
from rosec.dialects.types import ShapedType
from rosec.errors import NotLoweredError, RosecError


def check_convertible(module: ModuleOp) -> None:
    """Of a library, or of a lowered network that is about to become one."""
    for op in module.walk():
        if isinstance(op, loop.CallOp):
            raise RosecError(
                f"the microkernel '{op.microkernel.data.name}' has no upstream form; "
                "lower the model with a host's passes"
            )
    for op in module.walk():
        if isinstance(op, loop.ViewOp) and op.argument is not None:
            raise RosecError("an arena has no upstream form; lower the model with a host's passes")
        if isinstance(op, lib.NewOp) or (isinstance(op, loop.ConstantOp) and op.recipe):
            raise RosecError("a weights file has no upstream form; use --weights=embed")
        arguments = (x for region in op.regions for block in region.blocks for x in block.args)
        for type in (each.type for each in (*op.results, *arguments)):
            dtype = type.dtype if isinstance(type, ShapedType) else DTYPES.get(type)
            if dtype is not None and (dtype.kind == "u" or dtype == np.float16):
                raise NotLoweredError(f"{dtype} needs lower-to-loops and legalize-types first")


def module_text(library: ModuleOp, with_locations: bool = False) -> str:
    """Of a library that `check_convertible` accepts."""
    module, stream = _converted(library), StringIO()
    module.verify()
    _ExactPrinter(stream, print_debuginfo=with_locations).print_op(module)
    return stream.getvalue() + "\n"


class _ExactPrinter(Printer):
    """xDSL takes `[0.0, -0.0]` for two equal elements, and would print one of them."""

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, DenseIntOrFPElementsAttr) and len(attribute):
            content = attribute.data.data
            is_uniform = content == content[: len(content) // len(attribute)] * len(attribute)
            if attribute.is_splat() and not is_uniform:
                self.print_string(f'dense<"0x{content.hex().upper()}"> : {attribute.type}')
                return
        super().print_attribute(attribute)


def _converted(library: ModuleOp) -> ModuleOp:
    records, data = lib.records_of(library), list[Operation]()
    for op in library.ops:
        if isinstance(op, lib.ConstantOp):
            data.append(global_of(op.sym_name.data, op.data.array, is_constant=True))
            data[-1].location = op.location
    for record_name, record in records.items():
        for name, field in record.fields.items():
            first = field.first.array if field.first else np.zeros(field.count, field.type.dtype)
            data.append(global_of(own_symbol(record_name, name), first, is_constant=False))
    functions, externals = lib.functions_of(library), dict[str, func.FuncOp]()
    bodies = [Body(each, functions, records, externals).function() for each in functions.values()]
    return ModuleOp([*externals.values(), *bodies, *data])
