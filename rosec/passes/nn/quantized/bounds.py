"""How large the elements of integer tensors can be, from their types and what computes them."""

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.types import dtype_of, shape_of

_DEEPEST = 8
_MOVEMENTS = (nn.ReshapeOp, nn.TransposeOp, nn.SliceOp, nn.BroadcastOp, nn.PadOp, nn.ConcatOp)


def magnitude(value: SSAValue, depth: int = _DEEPEST) -> int:
    """No element is further from 0."""
    limits, op = np.iinfo(dtype_of(value)), value.owner
    found = unwrapped_magnitude(op, depth - 1) if depth and isinstance(op, nn.TensorOp) else None
    return found if found is not None and found <= limits.max and limits.min else _of_type(limits)


def _of_type(limits: np.iinfo[np.integer]) -> int:
    return int(max(-limits.min, limits.max))


def unwrapped_magnitude(op: nn.TensorOp, depth: int = _DEEPEST) -> int | None:
    """The same for an operation's exact result, even if that does not fit its type."""
    if (data := nn.final_value(op.result)) is not None:
        return max(-int(data.min(initial=0)), int(data.max(initial=0)))
    if isinstance(op, nn.RequantizeOp):
        return int(max(-op.low.data, op.high.data))
    if any(dtype_of(x).kind not in "iu" for x in op.operands):
        return None
    function = op.function.data.removeprefix("unchecked_") if isinstance(op, nn.MapOp) else None
    if isinstance(op, _MOVEMENTS) or function in ("cast", "min", "max"):
        return max(magnitude(x, depth) for x in op.operands)
    if function in ("add", "sub", "mul"):
        a, b = (magnitude(x, depth) for x in op.operands)
        return a * b if function == "mul" else a + b
    if isinstance(op, nn.ContractOp | nn.ConvOp) and (sums := weight_sums(op, depth)) is not None:
        return magnitude(op.operands[0], depth) * int(sums.max(initial=0))
    return None


def summed_axes(op: nn.ContractOp | nn.ConvOp) -> list[int]:
    """Of the second operand."""
    if isinstance(op, nn.ConvOp):
        return [*range(1, len(shape_of(op.weight)))]
    _, right, output = op.subscripts
    return [axis for axis, letter in enumerate(right) if letter not in output]


def weight_sums(op: nn.ContractOp | nn.ConvOp, depth: int = _DEEPEST) -> Array | None:
    """For each sum, a bound on the total magnitude of its factors from the second operand."""
    weight, axes = op.operands[1], summed_axes(op)
    if isinstance(op, nn.ContractOp):
        left, right, output = op.subscripts
        if not {*left} <= {*right, *output}:
            return None
    if (data := nn.final_value(weight)) is not None:
        return np.asarray(abs(data.astype(np.float64)).sum(tuple(axes)))
    count = index.product(shape_of(weight)[axis] for axis in axes)
    return np.array(float(count * magnitude(weight, depth))) if isinstance(count, int) else None
