"""Appending upstream operations to nested blocks."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, builtin, func
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

INDEX = builtin.IndexType()


class Emitter:
    def __init__(self, entry: Block, externals: dict[str, func.FuncOp]) -> None:
        self.block, self._externals = entry, externals
        self._shared = ChainMap[Hashable, SSAValue]()

    def add(self, op: Operation) -> Sequence[SSAValue]:
        self.block.add_op(op)
        return op.results

    def value(self, op: Operation) -> SSAValue:
        return self.add(op)[0]

    def shared(self, key: Hashable, make: Callable[[], Operation]) -> SSAValue:
        """The result of a pure operation, which is emitted unless an equal one dominates it."""
        if key not in self._shared:
            self._shared[key] = self.value(make())
        return self._shared[key]

    def integer(
        self, number: int, type: builtin.IntegerType | builtin.IndexType = INDEX
    ) -> SSAValue:
        attribute = builtin.IntegerAttr(number, type)
        return self.shared(attribute, lambda: arith.ConstantOp(attribute))

    def real(self, number: float, type: builtin.AnyFloat) -> SSAValue:
        # By its digits, as -0.0 equals 0.0.
        key = number.hex(), type
        return self.shared(key, lambda: arith.ConstantOp(builtin.FloatAttr(number, type)))

    def literal(self, number: float, type: Attribute) -> SSAValue:
        if isinstance(type, builtin.IntegerType | builtin.IndexType):
            return self.integer(int(number), type)
        assert isinstance(type, builtin.AnyFloat)
        return self.real(float(number), type)

    def call_external(
        self, symbol: str, arguments: Sequence[SSAValue], results: Sequence[Attribute]
    ) -> Sequence[SSAValue]:
        """A routine that the program is linked with."""
        signature = [each.type for each in arguments], results
        self._externals.setdefault(symbol, func.FuncOp(symbol, signature, Region(), "private"))
        return self.add(func.CallOp(symbol, arguments, results))

    @contextmanager
    def inside(self, types: Sequence[Attribute] = ()) -> Iterator[Block]:
        """A new block with arguments of these types, for an operation that is added after it."""
        outer = self.block, self._shared
        self.block, self._shared = Block(arg_types=types), self._shared.new_child()
        yield self.block
        self.block, self._shared = outer
