"""Which values feed which, through loops and branches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import functions, nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.types import dtype_of


class Flow:
    def __init__(self, block: Block, sources: Callable[[Operation], Sequence[SSAValue]]) -> None:
        """`sources` gives the operands that count, of an operation with no region."""
        self._forward: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self._backward: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in block.walk():
            for source, target in _edges(op, sources):
                self._forward[source].append(target)
                self._backward[target].append(source)

    def after(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """These values, and all that they feed."""
        return _reached(self._forward, values)

    def before(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """These values, and all that feed them."""
        return _reached(self._backward, values)


def carriers(op: Operation) -> Sequence[SSAValue]:
    """The operands whose values enter the result. The others choose, or are compared."""
    match op:
        case nn.MapOp() if functions.FUNCTIONS[op.function.data].rule == "compare":
            return ()
        case nn.MapOp() if op.function.data == "select":
            return op.operands[1:]
        case nn.GatherOp():
            return (op.input,)
        case nn.ScatterOp():
            return op.input, op.updates
    return op.operands


def real_carriers(op: Operation) -> Sequence[SSAValue]:
    return carriers(op) if dtype_of(op.results[0]).kind == "f" else ()


def _edges(
    op: Operation, sources: Callable[[Operation], Sequence[SSAValue]]
) -> Iterator[tuple[SSAValue, SSAValue]]:
    if not op.regions:
        yield from ((source, result) for result in op.results for source in sources(op))
    elif isinstance(op, nn.IfOp):
        for region in op.regions:
            yield from zip(yielded(region.block), op.results, strict=True)
    else:
        count, following = len(op.operands), yielded(body_of(op))
        carried = op.carried if isinstance(op, nn.ScanOp) else body_of(op).args
        yield from zip(op.operands, carried, strict=True)
        yield from zip(following[:count], carried, strict=True)
        yield from zip((*carried, *following[count:]), op.results, strict=True)


def _reached(
    edges: Mapping[SSAValue, Sequence[SSAValue]], start: Iterable[SSAValue]
) -> set[SSAValue]:
    found = set(start)
    pending = list(found)
    while pending:
        for value in edges.get(pending.pop(), ()):
            if value not in found:
                found.add(value)
                pending.append(value)
    return found
