"""How much arithmetic an operation does in one call."""

from collections.abc import Iterator

from xdsl.ir import Operation

from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.base import CountedLoop, body_of, yielded
from rosec.dialects.index import Dim
from rosec.dialects.types import extent_of, shape_of, type_of
from rosec.passes.kernel.footprint import is_multiply_add
from rosec.passes.kernel.versions import in_fallback
from rosec.passes.rewriting import dependencies, enclosing_axes

_FREE = ("cast", "bitcast")


def multiply_adds(op: Operation) -> Dim:
    match op:
        case nn.ContractOp():
            return _trips(op) * index.product(op.extents.values())
        case nn.ConvOp():
            return _trips(op) * op.type.size * index.product(shape_of(op.weight)[1:])
        case kernel.GenericOp():
            return _trips(op) * index.total(count for is_mac, count in _arithmetic(op) if is_mac)
    return 0


def other_operations(op: Operation) -> Dim:
    """Each scalar function counts once, however costly."""
    match op:
        case kernel.CallOp():
            return _trips(op) * type_of(op.results[0]).size
        case kernel.GenericOp():
            counts = (count for is_mac, count in _arithmetic(op) if not is_mac)
            return _trips(op) * index.total(counts)
    return 0


def _trips(op: Operation) -> Dim:
    """A branch, or a loop that data end, counts as one trip, and a fallback as none."""
    if in_fallback(op):
        return 0
    if (parent := op.parent_op()) is None:
        return 1
    return _trips(parent) * (extent_of(parent.index) if isinstance(parent, CountedLoop) else 1)


def _arithmetic(op: kernel.GenericOp) -> Iterator[tuple[bool, Dim]]:
    """For each step of a kernel: whether it is a multiply-add, and how often it runs."""
    varying = dependencies(op)
    reductions = [inner for inner in op.walk() if isinstance(inner, kernel.ReduceOp)]
    products = {yielded(body_of(each))[0] for each in reductions if is_multiply_add(each)}
    for inner in op.walk():
        if isinstance(inner, kernel.ReduceOp):
            is_mac, reduced = is_multiply_add(inner), [*inner.axes]
        elif isinstance(inner, scalar.ApplyOp) and inner.result not in products:
            if inner.function.data in _FREE:
                continue
            is_mac, reduced = False, []
        else:
            continue
        axes = [*varying[inner.results[0]], *enclosing_axes(inner)[len(op.axes) :], *reduced]
        yield is_mac, index.product(map(extent_of, axes))
