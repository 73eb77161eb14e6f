"""How far rounding alone can move each element of an output.

This is Monte Carlo arithmetic: the model runs several times with a little noise on the operands of
its arithmetic. So an element is judged by the size of the terms that make it, however they cancel,
and not by whatever stands beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from ml_dtypes import finfo
from xdsl.ir import Operation

from rosec.dialects import functions, nn
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.driver.probing.subject import Call, Compute, Hook, Subject
from rosec.errors import RosecError
from rosec.harness.compare import RELATIVE_TOLERANCE, difference

_SEEDS = 4
"""Each serves twice, with opposite signs, so that a kink or a tie is met from both sides."""
_NOISE = 1 / 50
"""Of the type's relative tolerance: 17 units in the last place of a float32."""
_APPROXIMATION_ULPS = 8

_EXACT_ON_INTEGERS = ("add", "sub", "mul")
_TRANSCENDENTAL = {*functions.LIBRARY, "sigmoid", "exp", "expm1", "log1p", "tanh", "pow"}
_APPROXIMATED = _TRANSCENDENTAL - {"sqrt", "exp", "pow"}
"""Runtimes get these right to some units in the last place of 1, and not of a small result."""


def deviations(
    subject: Subject,
    calls: Sequence[Call],
    coarsest: DType | None = None,
    of_a_runtime: bool = False,
) -> list[list[Array]]:
    """For each call and output, the furthest that noise moved each element.

    `coarsest` is a type in which all of the model may have been computed.
    """
    found = [[np.zeros(output.shape) for output in call.outputs] for call in calls]
    if is_exact(subject):
        return found
    stream = [call.arguments[: len(subject.inputs)] for call in calls]
    for noise in noises(subject, coarsest, of_a_runtime):
        runs = subject.calls(stream, noise, subject.most_trips)
        try:
            for furthest, call, noisy in zip(found, calls, runs, strict=True):
                for most, want, got in zip(furthest, call.outputs, noisy.outputs, strict=True):
                    np.maximum(most, difference(got, want), out=most)
        except RosecError:
            continue  # An index went out of range, which says nothing of the outputs.
    return found


def noises(
    subject: Subject, coarsest: DType | None = None, of_a_runtime: bool = False
) -> list[Hook]:
    """One for each run."""
    return [
        _Noise(subject, np.random.default_rng(seed), sign, coarsest, of_a_runtime)
        for seed, sign in product(range(_SEEDS), (1, -1))
    ]


def is_exact(subject: Subject) -> bool:
    """Whether it does no floating-point arithmetic on its inputs."""
    return not any(rounds(op) for op in subject.body.walk() if subject.varying & {*op.results})


def rounds(op: Operation) -> bool:
    if not op.results or op.regions or dtype_of(op.results[0]).kind != "f":
        return False
    if isinstance(op, nn.ConstantOp):
        return op.note == nn.FOURIER_TABLE
    if isinstance(op, nn.MapOp | nn.ReduceOp | nn.PoolOp | nn.ScatterOp):
        source, result = dtype_of(op.operands[0]), dtype_of(op.results[0])
        narrows = op.function.data == "cast" and source.kind == "f" and source > result
        return narrows or op.function.data in (*_EXACT_ON_INTEGERS, "div", *_TRANSCENDENTAL)
    return isinstance(op, nn.ContractOp | nn.ConvOp)


@dataclass(frozen=True)
class _Noise:
    subject: Subject
    generator: np.random.Generator
    sign: int
    coarsest: DType | None
    of_a_runtime: bool

    def __call__(self, op: Operation, operands: list[Array], compute: Compute) -> list[Array]:
        if not rounds(op):
            return compute(operands)
        if isinstance(op, nn.ConstantOp):
            table = op.data.array
            return [self._moved(table, _APPROXIMATION_ULPS * float(finfo(self._type(table)).eps))]
        function = op.function.data if isinstance(op, nn.MapOp) else "add"
        with np.errstate(all="ignore"):
            if function in _EXACT_ON_INTEGERS and all(map(_is_whole, operands)):
                return compute(operands)
            pairs = zip(op.operands, operands, strict=True)
            (result,) = compute(
                [self._moved(x) if v in self.subject.varying else x for v, x in pairs]
            )
            if function not in _TRANSCENDENTAL:
                return [result]
            limits = finfo(self._type(result))
            is_rough = self.of_a_runtime and function in _APPROXIMATED
            # What is too small to be normal may be flushed to zero.
            eps, tiny = float(limits.eps), float(limits.tiny)
            return [self._moved(result, _APPROXIMATION_ULPS * eps if is_rough else tiny)]

    def _type(self, array: Array) -> DType:
        return min(array.dtype, self.coarsest or array.dtype, key=lambda dtype: dtype.itemsize)

    def _moved(self, array: Array, absolute: float = 0.0) -> Array:
        if array.dtype.kind != "f":
            return array
        dtype = self._type(array)
        relative = max(_NOISE * RELATIVE_TOLERANCE[dtype.name], float(finfo(dtype).eps))
        # Never near zero, and of uneven size, so that no two cancel exactly.
        draws = self.generator.random(array.shape, np.float32).astype(np.float64) * 2 - 1
        factors = self.sign * (draws + np.copysign(0.5, draws))
        moved = (array + factors * (relative * np.abs(array) + absolute)).astype(array.dtype)
        return np.where(np.isfinite(moved), moved, array)


def _is_whole(array: Array) -> bool:
    """Whether these are small integers, whose sums and products floats hold exactly."""
    return all(((x == np.rint(x)) & (abs(x) < 2**12)).all() for x in (array.flat[:8], array))
