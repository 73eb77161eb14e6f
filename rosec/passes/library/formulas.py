"""Spells a formula of `nn` on single numbers, for a loop that updates arrays in place."""

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor
from rosec.dialects import nn
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim
from rosec.dialects.interface import entry_function
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of
from rosec.passes.library.writer import Inserter
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.nn.graph import arguments_of


class Formula:
    """A function of tensors of rank 0, whose first arguments are the same in every trip."""

    def __init__(
        self,
        write: Inserter,
        function: Callable[..., Sequence[Tensor]],
        uniform: Sequence[Number],
        varying: Sequence[DType],
    ) -> None:
        """What follows from `uniform` alone is written at once."""
        builder, dtypes = Builder(), [*(each.dtype for each in uniform), *varying]
        with builder.active():
            arguments = [Tensor(builder.add_input("x", TensorType.of(x, ()))) for x in dtypes]
            module = builder.finish([each.value for each in function(*arguments)])
        self._write, self._block = write, body_of(entry_function(module))
        self._known = self._extended(dict(zip(self._block.args, uniform, strict=False)))

    def __call__(self, *varying: Number) -> list[Number]:
        arguments = (each for each in self._block.args if each not in self._known)
        known = self._extended(self._known | dict(zip(arguments, varying, strict=True)))
        return [known[each] for each in yielded(self._block)]

    def _extended(self, known: dict[SSAValue, Number]) -> dict[SSAValue, Number]:
        for op in list(self._block.ops)[:-1]:
            (result,) = op.results
            if result in known or not known.keys() >= {*op.operands}:
                continue
            if isinstance(op, nn.ConstantOp):
                known[result] = self._write.constant(op.data.array, dtype_of(result))
            elif (count := _whole_exponent(op)) is not None:
                known[result] = self._power(known[op.operands[0]], known[count])
            else:
                assert isinstance(op, nn.MapOp), "a formula works element by element"
                operands = [known[each] for each in op.operands]
                apply = operands[0].builder.apply
                known[result] = apply(op.function.data, operands, dtype_of(result))
        return known

    def _power(self, base: Number, count: Number) -> Number:
        """By squaring, since the C library's routine takes kilobytes of flash."""

        def step(_: Dim, product: Number, square: Number, rest: Number) -> list[Number]:
            return [select((rest & 1) > 0, product * square, product), square * square, rest >> 1]

        return self._write.fold(8 * count.dtype.itemsize - 1, [base.like(1), base, count], step)[0]


def _whole_exponent(op: Operation) -> SSAValue | None:
    """Of a power, if that is an integer. In a formula it is a count, and so not negative."""
    exponent = arguments_of(op.results[0], "pow")
    source = arguments_of(exponent[1], "cast") if exponent else None
    return source[0] if source and dtype_of(source[0]).kind == "i" else None
