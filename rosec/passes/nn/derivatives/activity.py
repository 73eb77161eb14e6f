"""Finds the values that need a tangent, and refuses a path that has none."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import nn
from rosec.dialects.base import source_name
from rosec.dialects.types import dtype_of
from rosec.errors import RosecError
from rosec.passes.nn.derivatives.flow import Flow, carriers, real_carriers

_WIDEST_QUANTISED_BYTES = 2


def active_values(
    block: Block, by: Sequence[SSAValue], of: Sequence[SSAValue], is_second: bool = False
) -> set[SSAValue]:
    """The real values on the way from some arguments of the block to some of its results.

    A second derivative refuses nothing more than the first has: a slope may well change in steps.
    """
    flow = Flow(block, carriers)
    between = flow.after(by) & flow.before(of)
    smooth = Flow(block, real_carriers).after(by)
    # Whole numbers beside a smooth path, such as the cell of a table, rightly add nothing.
    only_in_steps = flow.before(value for value in of if value not in smooth)
    for op in () if is_second else block.walk():
        for result in op.results:
            if result in between and (obstacle := _obstacle(op, result, result in only_in_steps)):
                node = f"node '{source_name(op)}'" if source_name(op) else op.name
                raise RosecError(
                    f"{node} has no derivative: {obstacle}, or leave this path out with "
                    "--derivatives-of, --derivatives-by or --freeze"
                )
    return between & smooth


def _obstacle(op: Operation, result: SSAValue, is_only_path: bool) -> str | None:
    dtype = dtype_of(result)
    if isinstance(op, nn.WhileOp) and dtype.kind == "f":
        return "it is a loop whose number of trips depends on the data; use a fixed number"
    if not isinstance(op, nn.MapOp) or dtype.kind not in "iu":
        return None
    if dtype_of(op.operands[-1]).kind != "f":
        return None
    if op.function.data == "bitcast":
        return "it reads real numbers as bits; use arithmetic"
    if dtype.itemsize <= _WIDEST_QUANTISED_BYTES:
        return f"it quantises real numbers to {dtype}; use the model from before quantisation"
    return f"it rounds real numbers to {dtype}; keep them real" if is_only_path else None
