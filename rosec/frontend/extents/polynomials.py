"""The count of a mask that follows from one size, such as the pairs of n particles.

It is fitted to small sizes. Like every guess, it is then checked in each call.
"""

import math

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.building.builder import current
from rosec.building.tensor import Tensor
from rosec.dialects import index, nn
from rosec.dialects.index import Dim, Size
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.types import shape_of, type_of

_DEGREE, _TRIED = 3, 40
_LARGEST_NUMBER, _MOST_OPERATIONS, _MOST_ELEMENTS = 8, 64, 2**18
_MOVEMENT = (nn.IotaOp, nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp)
_FUNCTIONS = {"add", "sub", "neg", "abs", "lt", "le", "eq", "and", "or", "not", "xor", "select"}


def count_from_sizes(flags: Tensor) -> Dim | None:
    steps = None if current().inputs_behind(flags.value) else _steps(flags.value)
    if not steps:
        return None
    extents = [extent for op in steps for extent in shape_of(op.results[0])]
    extents += (op.indices[0] for op in steps if isinstance(op, nn.IndexOp))
    sizes = index.symbols(*extents)
    if len(sizes) != 1 or type(size := sizes[0]) is not Size or not all(map(_is_plain, extents)):
        return None
    largest = Interpreter({size.name: _TRIED})
    if any(largest.number(type_of(op.results[0]).size) > _MOST_ELEMENTS for op in steps):
        return None
    try:
        counts = [_count(steps, {size.name: n}) for n in range(1, _TRIED + 1)]
    except ValueError:  # The model does not take the smallest sizes.
        return None
    if np.diff(counts, _DEGREE + 1).any():
        return None
    # Newton's series about 1, over a common denominator.
    whole, n = math.factorial(_DEGREE), index.of(size)
    terms = (
        int(np.diff(counts, order)[0])
        * (whole // math.factorial(order))
        * index.product(n - 1 - lower for lower in range(order))
        for order in range(_DEGREE + 1)
    )
    return index.total(terms) // whole


def _is_plain(dim: Dim) -> bool:
    are_sizes = all(isinstance(atom, Size) for atom in index.atoms(dim))
    return are_sizes and all(abs(factor) <= _LARGEST_NUMBER for factor in index.terms(dim).values())


def _steps(value: SSAValue) -> list[Operation] | None:
    """What computes it, in order, unless a large number may change its form at some large size."""
    found: dict[Operation, None] = {}

    def visit(op: object, depth: int) -> bool:
        if not isinstance(op, Operation) or depth + len(found) > _MOST_OPERATIONS:
            return False
        if op not in found:
            if not _is_regular(op) or not all(visit(x.owner, depth + 1) for x in op.operands):
                return False
            found[op] = None
        return True

    return [*found] if visit(value.owner, 0) else None


def _is_regular(op: Operation) -> bool:
    if isinstance(op, nn.ConstantOp):
        data = nn.final_value(op.result)
        return data is not None and data.size == 1 and abs(data.item()) <= _LARGEST_NUMBER
    if isinstance(op, nn.MapOp):
        name, dtype = op.function.data, op.type.dtype
        return name in _FUNCTIONS or (name == "cast" and (dtype.itemsize >= 4 or dtype.kind == "b"))
    return isinstance(op, (*_MOVEMENT, nn.IndexOp))


def _count(steps: list[Operation], sizes: dict[str, int]) -> int:
    interpreter = Interpreter(sizes)
    for op in steps:
        operands = [interpreter.values[value] for value in op.operands]
        (interpreter.values[op.results[0]],) = interpreter.run(op, operands)
    return int(np.count_nonzero(interpreter.values[steps[-1].results[0]]))
