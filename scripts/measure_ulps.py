"""Measure the error of the math functions in compiled code, and print a Markdown table.

    python -m scripts.measure_ulps [--samples N] [--cpu CPU] [WAY ...]

float32 is compared with numpy's float64, and float64 with mpmath.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mp
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from rosec.api import emit_module
from rosec.artifact import Artifact
from rosec.dialects import functions, make_context, nn
from rosec.dialects.arrays import Array
from rosec.dialects.interface import Interface
from rosec.dialects.types import TensorType
from rosec.driver.pipeline import passes_for
from rosec.harness.build import WAYS, built
from rosec.harness.program import Checks, Program
from rosec.options import Options

_CHUNK = 2**14
"""Elements a call, few enough for the memory of an emulated board."""


@dataclass(frozen=True)
class Call:
    """A scalar function of arrays of one length. An operand of rank 0 is a constant."""

    function: str
    operands: Sequence[Array]
    target: DTypeLike | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        target = None if self.target is None else np.dtype(self.target)
        return functions.result_dtype(self.function, [a.dtype for a in self.operands], target)


def inputs_of(calls: Sequence[Call]) -> list[Array]:
    return list(
        {id(array): array for call in calls for array in call.operands if array.ndim}.values()
    )


def compile_calls(calls: Sequence[Call], options: Options) -> Artifact:
    """A model with one output for each call, which takes `_CHUNK` elements at most."""
    inputs = inputs_of(calls)
    block = Block(arg_types=[TensorType.of(a.dtype, a[:_CHUNK].shape) for a in inputs])
    values: dict[int, SSAValue] = dict(zip(map(id, inputs), block.args, strict=True))
    for array in (array for call in calls for array in call.operands if id(array) not in values):
        block.add_op(constant := nn.ConstantOp(array))
        values[id(array)] = constant.result
    maps = [nn.MapOp(c.function, [values[id(a)] for a in c.operands], c.dtype) for c in calls]
    block.add_ops([*maps, ReturnOp(*maps)])
    types = (block.arg_types, [op.results[0].type for op in maps])
    module, context = ModuleOp([FuncOp("calls", types, Region(block))]), make_context()
    Interface.of(module).attach(module)
    for step in passes_for(options):
        step.apply(context, module)
    module.verify()
    return emit_module(module, "calls", options)


@contextmanager
def _program(calls: Sequence[Call], way: str, cpu: str | None, strict: bool) -> Iterator[Program]:
    compiler = "flang" if way == "flang" else "gfortran"
    target, place = WAYS["fortran" if way == "flang" else way]
    options = Options(target, cpu=cpu, fortran_compiler=compiler)
    with built(compile_calls(calls, options), options, place, Checks(strict, strict)) as program:
        yield program


def run_calls(
    calls: Sequence[Call], way: str, cpu: str | None = None, strict: bool = False
) -> list[Array]:
    """`way` is `flang` or one of `WAYS`. Arrays longer than `_CHUNK` hold a multiple of it."""
    inputs = inputs_of(calls)
    with _program(calls, way, cpu, strict) as program:
        starts = range(0, len(inputs[0]), _CHUNK)
        chunks = [program.run([array[at : at + _CHUNK] for array in inputs]) for at in starts]
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


@dataclass(frozen=True)
class Subject:
    exact: Callable[..., Any]
    low: float
    high: float
    """Half of the samples lie between these, and the others in every binade."""


SUBJECTS = {
    "exp": Subject(mp.exp, -100, 88),
    "expm1": Subject(mp.expm1, -3, 3),
    "sigmoid": Subject(mp.sigmoid, -20, 20),
    "tanh": Subject(mp.tanh, -9, 9),
    "sinh": Subject(mp.sinh, -4, 4),
    "cosh": Subject(mp.cosh, -4, 4),
    "erf": Subject(mp.erf, -6, 6),
    "erfc": Subject(mp.erfc, -3, 27),
    "log": Subject(mp.log, 0, 4),
    "log1p": Subject(mp.log1p, -1, 3),
    "asinh": Subject(mp.asinh, -3, 3),
    "acosh": Subject(mp.acosh, 1, 3),
    "atanh": Subject(mp.atanh, -1, 1),
    "sin": Subject(mp.sin, -300, 300),
    "cos": Subject(mp.cos, -300, 300),
    "tan": Subject(mp.tan, -300, 300),
    "asin": Subject(mp.asin, -1, 1),
    "acos": Subject(mp.acos, -1, 1),
    "atan": Subject(mp.atan, -4, 4),
    "pow": Subject(mp.power, -30, 30),
}


def sample(name: str, dtype: DTypeLike, count: int) -> Call:
    random, subject = np.random.default_rng(list(name.encode())), SUBJECTS[name]

    def operand() -> Array:
        usual = random.uniform(subject.low, subject.high, count // 2).astype(dtype)
        anywhere = np.frombuffer(random.bytes(usual.nbytes), dtype)
        return np.concatenate([usual, anywhere])

    return Call(name, [operand() for _ in range(functions.FUNCTIONS[name].arity)])


def reference(call: Call) -> tuple[Array, Array]:
    """The exact results as two float64 arrays: the nearest value, and what that lacks."""
    with np.errstate(invalid="ignore"):
        operands = [array.astype(np.float64) for array in call.operands]
    nearest = np.array(functions.compute(call.function, operands, np.dtype(np.float64)))
    rest = np.zeros_like(nearest)
    if call.dtype == np.float64:
        # mpmath is slow on huge arguments, where these results are beyond doubt.
        is_plain = ~np.isfinite(nearest) | np.isin(nearest, (-1, 0, 1, 2))
        with mp.workprec(96):
            for at in np.flatnonzero(~is_plain):
                exact = SUBJECTS[call.function].exact(*(float(a[at]) for a in operands))
                rest[at] = exact - float(nearest[at])
    return nearest, rest


def ulps(actual: Array, nearest: Array, rest: Array) -> Array:
    """Errors in units of the last place. They are infinite where NaN or infinity is wrong."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = nearest.astype(actual.dtype)
        exponent = np.frexp(np.maximum(abs(nearest), info.smallest_normal))[1]
        error = abs(actual - nearest - rest) / np.ldexp(1.0, exponent - info.nmant - 1)
    is_same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    return np.where(np.isfinite(actual) & np.isfinite(rounded), error, np.where(is_same, 0, np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=["fortran", "flang", "jit", "mcu-host"])
    parser.add_argument("--samples", type=int, default=2**20, help="a 16th of that in float64")
    parser.add_argument("--cpu")
    arguments = parser.parse_args()
    worst: dict[str, list[float]] = {name: [] for name in SUBJECTS}
    for dtype, count in ((np.float32, arguments.samples), (np.float64, arguments.samples // 16)):
        calls = [sample(name, dtype, count + -count % _CHUNK) for name in SUBJECTS]
        references = [reference(call) for call in calls]
        for way in arguments.ways:
            results = run_calls(calls, way, arguments.cpu)
            for name, result, exact in zip(SUBJECTS, results, references, strict=True):
                worst[name].append(ulps(result, *exact).max())
    columns = [f"{way} {bits}" for bits in ("f32", "f64") for way in arguments.ways]
    print("| Function |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for name, errors in worst.items():
        print(f"| {name} |", " | ".join(f"{error:.2f}" for error in errors), "|")


if __name__ == "__main__":
    main()
