"""Derivatives by a model's parameters, which are constants of its function."""

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation

from rosec.building.control import Tensors
from rosec.building.tensor import Tensor, concat, emit, full
from rosec.dialects import nn
from rosec.dialects.base import yielded
from rosec.dialects.parameters import Parameters
from rosec.dialects.syntax import DType
from rosec.passes.nn.derivatives.replay import Replay, trace, types_of
from rosec.passes.nn.derivatives.tangents import with_tangents
from rosec.passes.nn.derivatives.transposition import transposed


def with_gradient(
    model: Block, of: Sequence[int], parameters: Parameters, trained: Sequence[int], dtype: DType
) -> Block:
    """The function with a cotangent after its arguments for each of `of`, and the flat gradient."""
    ops = (op for op in model.walk() if isinstance(op, nn.ConstantOp))
    stored = {nn.parameter_number(op.result): op for op in ops}
    constants = {number: stored[number] for number in trained if number in stored}
    inputs, outputs = len(model.args), len(yielded(model))

    def of_parameters(arguments: Tensors) -> Tensors:
        replay = _Lifting(dict(zip(constants, arguments[inputs:], strict=True)))
        return replay.run(model, arguments[:inputs])

    lifted = trace(
        types_of([*model.args, *(op.result for op in constants.values())]), of_parameters
    )
    forward = with_tangents(lifted, range(inputs, len(lifted.args)), of)
    adjoint = transposed(forward, len(lifted.args), outputs)

    def function(arguments: Tensors) -> Tensors:
        values = [emit(op.clone()) for op in constants.values()]
        results = Replay().run(adjoint, [*arguments[:inputs], *values, *arguments[inputs:]])
        found = dict(zip(constants, results[outputs:], strict=True))
        parts = [
            found[number].reshape([size]).cast(dtype) if number in found else full([size], 0, dtype)
            for number, size in enumerate(each.array.size for each in parameters.tensors)
        ]
        return [*results[:outputs], concat(parts, 0)]

    return trace(types_of([*model.args, *(yielded(model)[i] for i in of)]), function)


class _Lifting(Replay):
    def __init__(self, values: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._values = values

    def step(self, op: Operation) -> None:
        number = nn.parameter_number(op.result) if isinstance(op, nn.ConstantOp) else None
        if number is not None and number in self._values:
            self.bind(op.results, [self._values[number]])
        else:
            super().step(op)
