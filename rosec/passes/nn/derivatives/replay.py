"""Building a function, and copying another's operations into it."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.builder import Builder, current
from rosec.building.control import Tensors, branch, repeat_while, scan
from rosec.building.tensor import Tensor, emit, full, grid, scalar
from rosec.dialects import index, nn
from rosec.dialects.base import body_of, source_name, yielded
from rosec.dialects.index import Dim
from rosec.dialects.interface import entry_function
from rosec.dialects.types import TensorType, dtype_of, extent_of, shape_of, variable


def trace(parameters: Sequence[TensorType], function: Callable[[Tensors], Tensors]) -> Block:
    """The body of a new function. It shares the active builder's knowledge of the sizes."""
    builder, outer = Builder(), current()
    builder.requirements = outer.requirements
    with builder.active():
        arguments = [Tensor(builder.add_input("argument", type)) for type in parameters]
        module = builder.finish([result.value for result in function(arguments)])
    outer.requirements = builder.requirements
    return entry_function(module).body.detach_block(0)


def without(block: Block, dropped: Container[int]) -> Block:
    """The same function with fewer results."""

    def function(arguments: Tensors) -> Tensors:
        return [y for at, y in enumerate(Replay().run(block, arguments)) if at not in dropped]

    return trace(types_of(block.args), function)


def types_of(values: Sequence[SSAValue]) -> list[TensorType]:
    return [TensorType.of(dtype_of(value), shape_of(value)) for value in values]


def zeros_like(value: SSAValue) -> Tensor:
    return full(shape_of(value), 0, dtype_of(value))


def row_of(stack: Tensor, trip: Dim) -> Tensor:
    """In a loop over its rows. Unlike `take`, it does not require that there be any."""
    if 0 in stack.shape:
        return full(stack.shape[1:], 0, stack.dtype)
    return emit(nn.GatherOp(stack.value, [x.value for x in (scalar(trip), *grid(stack.shape[1:]))]))


def operations(block: Block) -> list[Operation]:
    """All but the terminator."""
    return list(block.ops)[:-1]


class Replay:
    """Copies operations into the active builder. A subclass adds to what `step` does."""

    def __init__(self) -> None:
        self._copies: dict[SSAValue, Tensor] = {}
        self._counters: dict[Any, Dim] = {}

    def __getitem__(self, value: SSAValue) -> Tensor:
        return self._copies[value]

    def bind(self, values: Sequence[SSAValue], copies: Tensors) -> None:
        self._copies.update(zip(values, copies, strict=True))

    def bind_counter(self, loop: nn.ScanOp, trip: Dim) -> None:
        self._counters[variable(loop.index)] = trip

    def run(self, block: Block, arguments: Tensors = ()) -> list[Tensor]:
        """`arguments` stand for the block's last ones: a loop's counter is bound apart."""
        self.bind(block.args[len(block.args) - len(arguments) :], arguments)
        for op in operations(block):
            with current().located(source_name(op)):
                self.step(op)
        return [self[value] for value in yielded(block)]

    def step(self, op: Operation) -> None:
        self.bind(op.results, self._copy(op))

    def _copy(self, op: Operation) -> Tensors:
        if isinstance(op, nn.IndexOp):
            return [scalar(index.substitute(op.indices[0], self._counters))]
        operands = [self[value] for value in op.operands]
        match op:
            case nn.ScanOp():

                def trip(counter: Dim, carried: Tensors) -> Tensors:
                    self.bind_counter(op, counter)
                    return self.run(body_of(op), carried)

                return scan(extent_of(op.index), operands, trip)
            case nn.WhileOp():
                return repeat_while(operands, lambda carried: self.run(body_of(op), carried))
            case nn.IfOp():
                then, otherwise = op.then.block, op.otherwise.block
                return branch(operands[0], lambda: self.run(then), lambda: self.run(otherwise))
        return [applied(op, *operands)]


def applied(op: Operation, *operands: Tensor) -> Tensor:
    """The same operation on other operands, which give a result of the same type."""
    copy = op.create(
        operands=[x.value for x in operands],
        result_types=op.result_types,
        properties=dict(op.properties),
    )
    return emit(copy)
