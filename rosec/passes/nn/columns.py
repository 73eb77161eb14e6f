"""The form of a network for Fortran's `x(n, features)`, in which the batch varies fastest.

Its first and last layers work on the caller's arrays as they lie, where the network for C would
need a transposed copy of each.
"""

from dataclasses import replace

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.rewriter import Rewriter

from rosec.dialects import index, nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.dialects.types import TensorType, dtype_of, shape_of
from rosec.passes.rewriting import insert_before

COLUMNS = "run_columns"
"""Its name among the networks of a library."""


def takes_columns(interface: Interface) -> bool:
    """Whether each argument is a row for each sample. An image would be read with large strides."""
    if len(interface.dims) != 1 or interface.states:
        return False
    batch, shapes = index.size(interface.dims[0]), [each.shape for each in interface.arguments]
    are_rows = all(x[:1] == (batch,) and len(x) <= 2 and not index.symbols(*x[1:]) for x in shapes)
    return (
        are_rows
        and all(0 not in x for x in shapes)
        and any(x[1:] not in ((), (1,)) for x in shapes)
    )


def in_columns(module: ModuleOp) -> ModuleOp:
    function = entry_function(form := module.clone())
    block, interface = body_of(function), Interface.of(module)
    start, end = block.first_op, block.last_op
    assert start is not None and end is not None
    for old in [each for each in block.args if len(shape_of(each)) == 2]:
        new = Rewriter.replace_value_with_new_type(
            old, TensorType.of(dtype_of(old), shape_of(old)[::-1])
        )
        uses, rows = list(new.uses), insert_before(start, nn.TransposeOp(new, (1, 0)))
        for use in uses:
            use.operation.operands[use.index] = rows.result
    for position, y in enumerate(yielded(block)):
        if len(shape_of(y)) == 2:
            end.operands[position] = insert_before(end, nn.TransposeOp(y, (1, 0))).result
    function.function_type = FunctionType.from_lists(block.arg_types, end.operand_types)
    inputs, outputs = ((*map(_turned, each),) for each in (interface.inputs, interface.outputs))
    replace(interface, inputs=inputs, outputs=outputs).attach(form)
    return form


def _turned(argument: Argument) -> Argument:
    return replace(argument, shape=argument.shape[::-1])
