"""The values of tensors that decide shapes, computed when an operator asks for them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.building import limits, symbolic
from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import values_read
from rosec.dialects.index import Dim
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.nn.base import integers
from rosec.dialects.types import dtype_of, extent_of, shape_of, type_of

_MOST_SYMBOLIC_ELEMENTS = 1024
_MOVEMENT = (nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp, nn.ConcatOp, nn.GatherOp)


class Evaluator:
    """An array of objects holds elements as in `symbolic`. None stands for an unknown tensor."""

    def __init__(self, proves: Callable[[Dim], bool]) -> None:
        self._proves = proves
        self._values: dict[SSAValue, Array | None] = {}
        self._budget = limits.EVALUATED_TOTAL

    def value(self, wanted: SSAValue) -> Array | None:
        # Chains are longer than Python's stack is deep.
        pending = [wanted]
        while pending:
            value = pending.pop()
            op = value.owner
            if value in self._values:
                continue
            if isinstance(op, nn.ConstantOp):
                self._values[value] = op.data.array
            elif isinstance(op, nn.IndexOp):
                dim = op.indices[0]
                self._values[value] = np.array(dim, np.int64 if isinstance(dim, int) else object)
            elif not isinstance(op, Operation) or not self._affordable(op):
                self._values[value] = None
            elif missing := [read for read in values_read(op) if read not in self._values]:
                pending += [value, *missing]
            else:
                results = self._run(op) or [None] * len(op.results)
                self._values.update(zip(op.results, results, strict=True))
        return self._values[wanted]

    def parameters_behind(self, value: SSAValue) -> set[int]:
        found, seen, pending = set[int](), {value}, [value]
        while pending:
            if (number := nn.parameter_number(each := pending.pop())) is not None:
                found.add(number)
            if isinstance(each.owner, Operation):
                pending += (more := set(values_read(each.owner)) - seen)
                seen |= more
        return found

    def forget(self) -> None:
        """For when a requirement that may have settled a condition is withdrawn."""
        self._values.clear()

    def _settled(self, element: Any) -> Any:
        if not isinstance(element, symbolic.Condition):
            return element
        if any(self._proves(-margin - 1) for margin in element.margins):
            return False
        return all(map(self._proves, element.margins)) or element

    def _affordable(self, op: Operation) -> bool:
        cost = _cost(op)
        return cost is not None and cost <= min(limits.EVALUATED_ELEMENTS, self._budget)

    def _run(self, op: Operation) -> Sequence[Array | None] | None:
        known = {v: array for v in values_read(op) if (array := self._values[v]) is not None}
        if len(known) < len(set(values_read(op))):
            return None
        self._budget -= _cost(op) or 0
        operands = [known[value] for value in op.operands]
        if any(array.dtype == object for array in known.values()):
            return None if op.regions else [_run_symbolic(op, operands, self._settled)]
        interpreter = Interpreter()
        interpreter.values.update(known)
        return interpreter.run(op, operands)


def _cost(op: Operation) -> int | None:
    """The elements and terms that `op` computes, or None if that depends on sizes or on data."""
    extents = (extent for value in op.results for extent in shape_of(value))
    is_fixed = op.is_fixed if isinstance(op, nn.TensorOp) else not index.symbols(*extents)
    if isinstance(op, nn.WhileOp) or not is_fixed:
        return None
    cost = index.total(type_of(value).size for value in op.results)
    if isinstance(op, nn.ContractOp):
        cost = index.product(op.extents.values())
    elif isinstance(op, nn.ConvOp | nn.PoolOp):
        cost *= index.product(
            op.window.data if isinstance(op, nn.PoolOp) else shape_of(op.weight)[1:]
        )
    for body in op.regions:
        trips = extent_of(op.index) if isinstance(op, nn.ScanOp) else 1
        for inner in list(body.block.ops)[:-1]:
            if (inner_cost := _cost(inner)) is None or _reads_outer_index(inner, op):
                return None
            # A step of the interpreter takes as long as many elements do.
            cost += trips * (inner_cost + 100)
    return cost if isinstance(cost, int) else None


def _reads_outer_index(inner: Operation, loop: Operation) -> bool:
    own = loop.regions[0].block.args
    indices = [dim for op in inner.walk() if isinstance(op, nn.IndexOp) for dim in op.indices]
    return any(isinstance(s, index.Size) or s.key not in own for s in index.symbols(*indices))


def _run_symbolic(
    op: Operation, operands: list[Array], settled: Callable[[Any], Any]
) -> Array | None:
    result = op.results[0]
    if any(array.size > _MOST_SYMBOLIC_ELEMENTS for array in operands) or not index.at_most(
        type_of(result).size, _MOST_SYMBOLIC_ELEMENTS
    ):
        return None
    elements: Any
    if isinstance(op, nn.MapOp):
        elements = _elementwise(op.function.data, op)(*(a.astype(object) for a in operands))
    elif isinstance(op, nn.ReduceOp) and type_of(op.input).size != 0:
        elements = operands[0]
        for axis in reversed(integers(op.axes)):
            elements = _elementwise(op.function.data, op).reduce(elements, axis)
    elif isinstance(op, nn.GatherOp) and any(array.dtype == object for array in operands[1:]):
        return None
    elif isinstance(op, _MOVEMENT):
        (elements,) = Interpreter().run(op, operands)
    else:
        return None
    elements = np.frompyfunc(settled, 1, 1)(elements)
    array = np.asarray(elements, dtype=object).reshape(Interpreter().numbers(shape_of(result)))
    return array.astype(dtype_of(result)) if all(map(symbolic.is_number, array.flat)) else array


def _elementwise(function: str, op: nn.MapOp | nn.ReduceOp) -> Any:
    source, target = dtype_of(op.operands[-1]), op.type.dtype
    arity = len(op.operands) if isinstance(op, nn.MapOp) else 2
    return np.frompyfunc(lambda *xs: symbolic.compute(function, xs, source, target), arity, 1)
