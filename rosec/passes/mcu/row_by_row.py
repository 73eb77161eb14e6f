"""A product of int8 matrices as a loop over the rows of its result.

Each row is then a dense layer on one sample. What follows it element by element moves into the
loop, so that only one row of int32 sums ever exists.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, contract, emit
from rosec.dialects import nn
from rosec.dialects.index import Dim
from rosec.dialects.types import TensorType
from rosec.passes.nn.graph import fixed_shape
from rosec.passes.nn.quantized.layer import Product, widened
from rosec.passes.rewriting import building_before, forward

_FEWEST_TERMS, _FEWEST_COLUMNS = 12, 4
"""With fewer, the call for each row costs more than it saves."""


def split_rows(op: nn.ContractOp) -> None:
    left, right, output = op.subscripts
    a, product = widened(op.left), Product.match(op.result)
    b = op.right if product else widened(op.right)
    if a is None or b is None or not has_dense_rows(op):
        return
    chain = _elementwise_after(op)
    outer = [(axis, letter) for axis, letter in enumerate(output[:-1]) if op.extents[letter] != 1]
    others = [*dict.fromkeys(x for each in chain for x in each.operands if x.owner not in chain)]
    others = [x for x in others if x is not op.result]

    def rows(a: Tensor, b: Tensor, operands: Tensors, loops: Sequence[tuple[int, str]]) -> Tensor:
        if not loops:
            sums = contract(op.equation.data, a.cast(op.type.dtype), b.cast(op.type.dtype))
            return _repeated(chain, {op.result: sums, **dict(zip(others, operands, strict=True))})
        (axis, letter), *inner = loops

        def step(at: Dim, _: Tensors) -> Tensors:
            def part(x: Tensor, own: int) -> Tensor:
                return x.slice(own, at, 1) if own >= 0 and x.shape[own] != 1 else x

            factors = part(a, left.find(letter)), part(b, right.find(letter))
            parts = [part(x, axis - len(output) + x.rank) for x in operands]
            return [rows(*factors, parts, inner).squeeze(axis)]

        return scan(op.extents[letter], [], step)[0].move_axis(0, axis)

    if outer:
        last = (op, *chain)[-1]
        with building_before(last, op):
            result = rows(Tensor(a), Tensor(b), [*map(Tensor, others)], outer)
        forward(last, [result.value])


def has_dense_rows(op: nn.ContractOp) -> bool:
    left, right, output = op.subscripts
    summed = {*left, *right} - {*output}
    if not all(map(fixed_shape, op.operands)) or len(summed) != 1 or not output:
        return False
    terms, columns = (op.extents[letter] for letter in (min(summed), output[-1]))
    return (
        all(len({*x}) == len(x) and summed <= {*x} for x in (left, right))
        and output[-1] not in left
        and {*output[:-1]} <= {*left}
        and isinstance(terms, int)
        and isinstance(columns, int)
        and 0 not in op.type.shape
        and (terms >= _FEWEST_TERMS and columns >= _FEWEST_COLUMNS)
    )


def _elementwise_after(op: nn.TensorOp) -> list[nn.TensorOp]:
    user = op.result.get_user_of_unique_use()
    if not isinstance(user, nn.MapOp | nn.RequantizeOp) or user.parent is not op.parent:
        return []
    return [user, *_elementwise_after(user)] if user.type.shape == op.type.shape else []


def _repeated(chain: Sequence[nn.TensorOp], values: dict[SSAValue, Tensor]) -> Tensor:
    result = next(iter(values.values()))
    for op in chain:
        operands = [values[x].value for x in op.operands]
        types = [TensorType.of(op.type.dtype, result.shape)]
        new = op.create(operands=operands, result_types=types, properties=dict(op.properties))
        result = values[op.result] = emit(new)
    return result
