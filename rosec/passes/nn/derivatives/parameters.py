"""Derivatives by a model's parameters, which are constants of its function."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from xdsl.ir import Block, Operation

from rosec.building.control import Tensors
from rosec.building.tensor import Tensor, concat, emit, full
from rosec.dialects import nn
from rosec.dialects.base import yielded
from rosec.dialects.parameters import Given, Parameters
from rosec.dialects.syntax import DType
from rosec.passes.nn.derivatives.replay import Replay, trace, types_of
from rosec.passes.nn.derivatives.tangents import with_tangents
from rosec.passes.nn.derivatives.transposition import transposed


def trained_numbers(parameters: Parameters, frozen: Sequence[str]) -> list[int]:
    """Of the parameters that have a gradient. `frozen` are names or patterns."""
    return [
        number
        for number, name in enumerate(parameters.names)
        if number not in parameters.fixed
        and not any(name == each or fnmatchcase(name, each) for each in frozen)
    ]


def with_gradient(
    model: Block, of: Sequence[int], parameters: Parameters, trained: Sequence[int], dtype: DType
) -> Block:
    """The function with a cotangent after its arguments for each of `of`, and the flat gradient."""
    constants = {
        number: op
        for op in model.walk()
        if isinstance(op, nn.ConstantOp) and (number := _number_of(op)) in trained
    }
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


def _number_of(op: nn.ConstantOp) -> int:
    recipe = nn.recipe_of(op.result)
    return recipe.number if isinstance(recipe, Given) else -1


class _Lifting(Replay):
    def __init__(self, values: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._values = values

    def step(self, op: Operation) -> None:
        if isinstance(op, nn.ConstantOp) and (number := _number_of(op)) in self._values:
            self.bind(op.results, [self._values[number]])
        else:
            super().step(op)
