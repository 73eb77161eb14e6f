"""One step: it tests the gradient, updates a set's flat vector where it lies, and repacks the set.

The formulas are networks, whose outputs may not be their inputs. So they run on a block at a time,
which is copied back while it is in the nearest cache, and each array is passed over once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from rosec.building.tensor import Tensor, apply, where
from rosec.dialects import lib
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.training import OPTIMIZER, Method, Setting
from rosec.dialects.types import TensorType
from rosec.passes.library.subnetworks import Subnetworks
from rosec.passes.library.training.optimizer import METHOD, MOMENTS, SETTINGS, STEPS, Optimizer
from rosec.passes.library.training.settings import FLOAT64
from rosec.passes.library.training.totals import write_total
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.writer import INT64, Passed, Writer
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.nn.training.optimizers import Adam, AdamStep, Sgd, clipping_factor

_BLOCK, _LANES = 128, 16


def _sgd(setting: dict[Setting, Tensor], method: Tensor, count: Tensor, dtype: DType) -> Sgd:
    return Sgd(
        *(setting[x].cast(dtype) for x in (Setting.LR, Setting.MOMENTUM, Setting.WEIGHT_DECAY))
    )


def _adam(setting: dict[Setting, Tensor], method: Tensor, count: Tensor, dtype: DType) -> AdamStep:
    is_decoupled, decay = method.equals(Method.ADAMW), setting[Setting.WEIGHT_DECAY]
    plain = (setting[x] for x in (Setting.LR, Setting.BETA1, Setting.BETA2, Setting.EPS))
    rate, beta1, beta2, epsilon = plain
    decays = where(is_decoupled, 0, decay), where(is_decoupled, decay, 0)
    return Adam(rate, beta1, beta2, epsilon, *decays).at(count, dtype)


@dataclass(frozen=True)
class _Rule:
    method: Method
    formula: type[Sgd] | type[AdamStep]
    prepare: Callable[[dict[Setting, Tensor], Tensor, Tensor, DType], tuple[Tensor, ...]]

    @property
    def name(self) -> str:
        return self.method.name.lower()

    @property
    def factors(self) -> int:
        """The formula's, after that of clipping."""
        return 1 + len(self.formula._fields)


_SGD, _ADAM = _Rule(Method.SGD, Sgd, _sgd), _Rule(Method.ADAM, AdamStep, _adam)


def add_step(own: Optimizer, networks: Subnetworks) -> None:
    """`(optimizer, weights, gradient)`. Whatever can fail comes before the first store."""
    dtype, survey = own.layout.dtype, _survey(own)
    rules = {x: (_factors(networks, x, dtype), _update(networks, x, dtype)) for x in (_SGD, _ADAM)}
    write = Writer(own.module, "take_step")
    optimizer, weights = (write.object(each, is_written=True) for each in (OPTIMIZER, WEIGHTS))
    gradient = write.buffer("gradient", dtype, own.layout.parameters.offsets[-1])
    method, steps, settings, moments = (
        own.field(write, optimizer, name) for name in (METHOD, STEPS, SETTINGS, MOMENTS)
    )
    squares = write.local("squares", FLOAT64)
    write.pass_on_failure(write.call(survey, settings, gradient, squares))
    write.store(write.load(steps) + 1, steps)
    is_sgd, flat = write.load(method).equals(Method.SGD), own.parameters(write, weights)
    for rule, is_chosen in ((_SGD, is_sgd), (_ADAM, ~is_sgd)):
        (prepare, update), factors = rules[rule], write.local("factors", dtype, rule.factors)
        with write.when(is_chosen):
            write.invoke(prepare, settings, method, steps, squares, *_each(factors, rule))
            for offset, count, place in own.runs:
                kept = (
                    lib.Actual(moments, n * own.count + place) for n in range(rule.method.moments)
                )
                arrays = lib.Actual(gradient, offset), flat._replace(at=flat.at + offset), *kept
                write.invoke(update, count, factors, *arrays)
    scratch = (own.field(write, optimizer, name) for name in own.scratch)
    write.finish(write.call(own.repack, weights, *scratch)).add_role("step")


def _each(factors: SSAValue, rule: _Rule) -> list[lib.Actual]:
    return [lib.Actual(factors, at) for at in range(rule.factors)]


def _headroom(value: Number) -> Number:
    """Negative for an infinity or NaN. It looks at bits, since fast-math rules those out."""
    integer = np.dtype(f"i{value.dtype.itemsize}")
    exponent = int(np.array(np.inf, value.dtype).view(integer))
    return exponent - 1 - (value.bitcast(integer) & exponent)


def _square(value: Number) -> Number:
    return value.cast(FLOAT64) * value.cast(FLOAT64)


def _survey(own: Optimizer) -> lib.FuncOp:
    """`(settings, gradient, squares)`"""
    module, dtype = own.module, own.layout.dtype
    integer, purpose = np.dtype(f"i{dtype.itemsize}"), "Sets the sign if any is not finite."
    find = write_total(module, "find_not_finite", purpose, (dtype, integer), _headroom, "or")
    add_squares = write_total(module, "add_squares", "", (dtype, FLOAT64), _square)
    write = Writer(module, "survey_gradient", "Whether it is finite; and for clipping, its norm.")
    settings = write.buffer("settings", FLOAT64, len(Setting))
    gradient = write.buffer("gradient", dtype, own.layout.parameters.offsets[-1])
    squares, found = write.buffer("squares", FLOAT64, 1, True), write.local("found", integer)
    for total in (squares, found):
        write.store(0, total)
    for run in own.runs:
        write.invoke(find, run.count, lib.Actual(gradient, run.offset), found)
    write.exit_if(write.load(found) < 0, Status.ERROR_NOT_FINITE)
    with write.when(write.load(settings, Setting.MAX_NORM.value) > 0):
        for run in own.runs:
            write.invoke(add_squares, run.count, lib.Actual(gradient, run.offset), squares)
        write.exit_if(_headroom(write.load(squares)) < 0, Status.ERROR_NOT_FINITE)
    return write.finish()


def _factors(networks: Subnetworks, rule: _Rule, dtype: DType) -> lib.FuncOp:
    """`(settings, method, steps, squares, factors...)`"""

    def build(settings: Tensor, method: Tensor, count: Tensor, squares: Tensor) -> list[Tensor]:
        setting = {each: settings.at(0, each.value) for each in Setting}
        most = setting[Setting.MAX_NORM]
        clipping = where(most > 0, clipping_factor(apply("sqrt", squares), most), 1)
        return [clipping.cast(dtype), *rule.prepare(setting, method, count, dtype)]

    types = [TensorType.of(FLOAT64, [len(Setting)])]
    types += (TensorType.of(each, []) for each in (INT64, INT64, FLOAT64))
    return networks.add(f"{rule.name}_factors", "What all parameters share.", types, build)


def _update(networks: Subnetworks, rule: _Rule, dtype: DType) -> lib.FuncOp:
    """`(count, factors, gradient, parameters, moments...)`"""
    block = _update_block(networks, rule, dtype)
    write = Writer(networks.module, f"{rule.name}_update")
    count, factors = write.size("count"), write.buffer("factors", dtype, rule.factors)
    arrays = [write.buffer(hint, dtype, count) for hint in _hints(rule)]
    with write.loop(count // _BLOCK, "block") as number:
        write.invoke(block, factors, *(lib.Actual(each, _BLOCK * number) for each in arrays))
    first, rest = count // _BLOCK * _BLOCK, count % _BLOCK
    with write.when(write.of(rest) > 0):
        ends = {each: write.local(f"{each.name_hint}_end", dtype, _BLOCK) for each in arrays}
        with write.loop(_BLOCK // _LANES) as row, write.lanes(_LANES) as lane:
            for end in ends.values():
                write.store(1, end, _LANES * row + lane)
        with write.loop(rest) as at:
            for array, end in ends.items():
                write.store(write.load(array, first + at), end, at)
        write.invoke(block, factors, *ends.values())
        with write.loop(rest) as at:
            for array in arrays[1:]:
                write.store(write.load(ends[array], at), array, first + at)
    return write.finish(None)


def _hints(rule: _Rule) -> list[str]:
    return ["gradient", "parameters", "means", "squares"][: 2 + rule.method.moments]


def _update_block(networks: Subnetworks, rule: _Rule, dtype: DType) -> lib.FuncOp:
    def build(clipping: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        gradient, parameters, *moments = others[rule.factors - 1 :]
        formula = rule.formula(*others[: rule.factors - 1])
        return formula.step(parameters, gradient * clipping, *moments)

    types = [TensorType.of(dtype, [])] * rule.factors
    types += [TensorType.of(dtype, [_BLOCK])] * len(_hints(rule))
    formula = networks.add(rule.name, "A block's next parameters and moments.", types, build)
    write = Writer(networks.module, f"{rule.name}_update_block")
    factors = write.buffer("factors", dtype, rule.factors)
    gradient, *old = (write.buffer(hint, dtype, _BLOCK) for hint in _hints(rule))
    new = [write.local(f"next_{hint}", dtype, _BLOCK) for hint in _hints(rule)[1:]]
    passed: list[Passed] = [*_each(factors, rule), gradient, *old, *new]
    write.invoke(formula, *passed)
    with write.loop(_BLOCK // _LANES) as row, write.lanes(_LANES) as lane:
        for source, target in zip(new, old, strict=True):
            write.store(write.load(source, _LANES * row + lane), target, _LANES * row + lane)
    return write.finish(None)
