"""One step: it tests the gradient, updates a set's flat vector where it lies, and repacks."""

import math
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from rosec.building.tensor import Tensor, apply, where
from rosec.dialects import lib
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.training import OPTIMIZER, Method, Setting
from rosec.passes.library.formulas import Formula
from rosec.passes.library.training.optimizer import (
    METHOD,
    MOMENTS,
    SETTINGS,
    STEPS,
    Optimizer,
    by_formula,
)
from rosec.passes.library.training.settings import FLOAT64
from rosec.passes.library.training.totals import write_total
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.loop.arithmetic.formats import bits_of, signed_like
from rosec.passes.loop.expand_math import ExpandMath
from rosec.passes.nn.training.optimizers import AdamStep, Sgd, clipping_factor, rule_of

_LANES = 16
_FORMULAS: dict[Method, type[Sgd] | type[AdamStep]] = {Method.SGD: Sgd, Method.ADAM: AdamStep}
"""Adam's serves AdamW too."""


def add_step(own: Optimizer) -> None:
    """`(optimizer, weights, gradient)`. Whatever can fail comes before the first store."""
    dtype, survey = own.layout.dtype, _survey(own)
    updates = {each: _update(own, each) for each in _FORMULAS}
    write = Writer(own.module, "take_step")
    optimizer, weights = (write.object(each, is_written=True) for each in (OPTIMIZER, WEIGHTS))
    gradient = write.buffer("gradient", dtype, own.layout.parameters.offsets[-1])
    method, steps, settings, moments = (
        own.field(write, optimizer, name) for name in (METHOD, STEPS, SETTINGS, MOMENTS)
    )
    squares, flat = write.local("squares", FLOAT64), own.parameters(write, weights)
    write.pass_on_failure(write.call(survey, write.load(method), settings, gradient, squares))
    write.store(write.load(steps) + 1, steps)
    for formula, is_chosen in by_formula(write.load(method)).items():
        with write.when(is_chosen):
            numbers = [*map(write.load, (method, steps, squares))]
            numbers += (write.load(settings, each.value) for each in Setting)
            factors = Formula(write, partial(_factors, formula, dtype), numbers, [])()
            for offset, count, place in own.runs:
                kept = (lib.Actual(moments, n * own.count + place) for n in range(formula.moments))
                arrays = lib.Actual(gradient, offset), flat._replace(at=flat.at + offset), *kept
                write.invoke(updates[formula], count, *factors, *arrays)
    scratch = (own.field(write, optimizer, name) for name in own.scratch)
    (step := write.finish(write.call(own.repack, weights, *scratch))).add_role("step")
    for function in (*updates.values(), step):
        ExpandMath().expand(function)


def _factors(
    formula: Method, dtype: DType, method: Tensor, count: Tensor, squares: Tensor, *settings: Tensor
) -> list[Tensor]:
    """What all parameters share: that of clipping, and then the formula's."""
    named, most = dict(zip(Setting, settings, strict=True)), settings[Setting.MAX_NORM]
    clipping = where(most > 0, clipping_factor(apply("sqrt", squares), most), 1)
    return [clipping.cast(dtype), *rule_of(formula, named, method, count, dtype)]


def _update(own: Optimizer, method: Method) -> lib.FuncOp:
    """`(count, factors..., gradient, parameters, moments...)`"""
    formula, dtype = _FORMULAS[method], own.layout.dtype
    write = Writer(own.module, f"{method.name.lower()}_update", "It passes over each array once.")
    count = write.size("count")
    factors = [write.scalar(hint, dtype) for hint in ("clipping", *formula._fields)]
    hints = ["gradient", "parameters", "means", "squares"][: 2 + method.moments]
    arrays = [write.buffer(hint, dtype, count) for hint in hints]

    def build(clipping: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        gradient, parameter, *moments = others[-len(arrays) :]
        return formula(*others[: -len(arrays)]).step(parameter, gradient * clipping, *moments)

    step = Formula(write, build, factors, [dtype] * len(arrays))

    def update(at: Dim) -> None:
        results = step(*(write.load(each, at) for each in arrays))
        for result, array in zip(results, arrays[1:], strict=True):
            write.store(result, array, at)

    write.for_each(count, _LANES, "row", update)
    return write.finish(None)


def _headroom(value: Number, limit: float = math.inf) -> Number:
    """Negative from a power of two on, and for NaN. It reads bits, which fast-math leaves alone."""
    return bits_of(value.like(limit)) - 1 - (bits_of(value) & bits_of(value.like(math.inf)))


def _square(value: Number) -> Number:
    return value.cast(FLOAT64) * value.cast(FLOAT64)


def _survey(own: Optimizer) -> lib.FuncOp:
    """`(method, settings, gradient, squares)`"""
    module, dtype = own.module, own.layout.dtype
    integer, large = signed_like(dtype), 2.0 ** (np.finfo(dtype).maxexp // 2 - 1)

    def finder(kind: str, limit: float) -> lib.FuncOp:
        symbol, purpose = f"find_{kind.replace(' ', '_')}", f"Sets the sign if any is {kind}."
        term = partial(_headroom, limit=limit)
        return write_total(module, symbol, purpose, (dtype, integer), term, "or")

    find_large, find = finder("too large to square", large), finder("not finite", math.inf)
    add_squares = write_total(module, "add_squares", "", (dtype, FLOAT64), _square)
    write = Writer(module, "survey_gradient", "Whether it is finite; and for clipping, its norm.")
    method, settings = write.scalar("method"), write.buffer("settings", FLOAT64, len(Setting))
    gradient = write.buffer("gradient", dtype, own.layout.parameters.offsets[-1])
    squares, found = write.buffer("squares", FLOAT64, 1, True), write.local("found", integer)

    def gather(function: lib.FuncOp, total: SSAValue) -> Number:
        write.store(0, total)
        for run in own.runs:
            write.invoke(function, run.length, lib.Actual(gradient, run.offset), total)
        return write.load(total)

    write.store(0, squares)
    most = write.load(settings, Setting.MAX_NORM.value)
    with write.when(gather(find_large, found) < 0):
        # An infinite mean square would stop its parameter for good.
        is_harmless = method.equals(Method.SGD) | ((most > 0) & (most < large))
        write.exit_if(~is_harmless, Status.ERROR_NOT_FINITE)
        write.exit_if(gather(find, found) < 0, Status.ERROR_NOT_FINITE)
    with write.when(most > 0):
        write.exit_if(_headroom(gather(add_squares, squares)) < 0, Status.ERROR_NOT_FINITE)
    return write.finish()
