"""Builds the optimisers of firmware: plain objects of the caller's, and steps that work in place.

Each family has a record and functions of its own, so a linker drops those that are never called.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, apply, scalar
from rosec.dialects import lib, training
from rosec.dialects.base import named
from rosec.dialects.functions import HIGH_PRODUCTS
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.syntax import SCALAR_TYPES
from rosec.dialects.training import OPTIMIZER, Method, Setting
from rosec.passes.library.fields import field_of, store_first_values
from rosec.passes.library.form_parameters import GRADIENT_RESET, largest_bits
from rosec.passes.library.formulas import Formula
from rosec.passes.library.writer import Writer, exported
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.loop.arithmetic.formats import bits_of
from rosec.passes.loop.expand_math import ExpandMath
from rosec.passes.nn.training.optimizers import clipping_factor, rule_of
from rosec.trained_parameters import FINGERPRINT, GRADIENT, PARAMETERS, VALUES, WEIGHT

_SETTINGS, _MOMENTS, _METHOD, _STEPS = "settings", "moments", "method", "steps"


@dataclass(frozen=True)
class _Family:
    """Optimisers that share a record and a step."""

    name: str
    title: str
    starts: dict[str, Method]
    """The functions that start one."""
    moments: int

    @property
    def method(self) -> Method:
        return next(iter(self.starts.values()))

    @property
    def settings(self) -> list[Setting]:
        return [x for x in self.method.defaults if self.moments or x is not Setting.MOMENTUM]


_FAMILIES = (
    _Family("plain_sgd", "SGD without momentum", {"plain_sgd": Method.SGD}, moments=0),
    _Family("sgd", "SGD", {"sgd": Method.SGD}, Method.SGD.moments),
    _Family(
        "adam", "Adam or AdamW", {"adam": Method.ADAM, "adamw": Method.ADAMW}, Method.ADAM.moments
    ),
)


@dataclass(frozen=True)
class AddFirmwareOptimizers(ModulePass):
    """Add a record and functions for each optimiser. It needs `form-parameters` first."""

    name = "add-firmware-optimizers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if PARAMETERS in lib.records_of(op):
            for family in _FAMILIES:
                _Optimizer(op, family).add_functions()
            ExpandMath(inline_pow=False, kept=(*HIGH_PRODUCTS,)).apply(ctx, op)


class _Optimizer:
    def __init__(self, module: ModuleOp, family: _Family) -> None:
        self._module, self._family, self._records = module, family, lib.records_of(module)
        fields = self._records[PARAMETERS].fields
        self._dtype, self._count = fields[VALUES].type.dtype, fields[VALUES].count
        fingerprint = fields[FINGERPRINT].first
        assert fingerprint is not None
        self._fingerprint = int(fingerprint.array[0])
        self._record = self._started_as(family.method)
        self._record.location = named(f"{family.title}. A copy of its bytes saves it.")
        module.body.block.add_op(self._record)

    def add_functions(self) -> None:
        for name, method in self._family.starts.items():
            self._start(name, method)
        self._set()
        self._get()
        self._step()

    def _started_as(self, method: Method) -> lib.RecordOp:
        words = {_METHOD: method.value, _STEPS: 0, FINGERPRINT: self._fingerprint}
        arrays = {
            _SETTINGS: np.array([method.defaults.get(each, 0) for each in Setting], self._dtype),
            _MOMENTS: np.zeros(self._family.moments * self._count, self._dtype),
            **{name: np.array([word], np.int32) for name, word in words.items()},
        }
        fields = [field_of(name, array) for name, array in arrays.items() if array.size]
        return lib.RecordOp(f"{self._family.name}_{OPTIMIZER}", fields)

    def _begin(self, suffix: str, purpose: str) -> tuple[Writer, SSAValue]:
        write = exported(self._module, suffix, purpose)
        return write, write.argument(OPTIMIZER, lib.ObjectType(self._record.sym_name.data))

    def _begin_checked(self, verb: str, purpose: str) -> tuple[Writer, dict[str, SSAValue]]:
        """With the optimiser's fields, if it has been started for these parameters."""
        write, optimizer = self._begin(f"{self._family.name}_{verb}", purpose)
        own = {name: write.member(optimizer, self._record, name) for name in self._record.fields}
        write.exit_if(~write.load(own[FINGERPRINT]).equals(self._fingerprint), Status.ERROR_SETTING)
        return write, own

    def _start(self, name: str, method: Method) -> None:
        listed = ", ".join(f"{x.name} {method.defaults[x]:g}" for x in self._family.settings)
        write, optimizer = self._begin(name, f"Starts one afresh, with the settings {listed}.")
        store_first_values(write, optimizer, self._started_as(method))
        write.finish(None)

    def _set(self) -> None:
        write, own = self._begin_checked("set", "A setting may change between any two steps.")
        setting = write.number(write.argument("setting", i32))
        value = write.number(write.argument("number", SCALAR_TYPES[self._dtype]))
        write.exit_if(bits_of(value) < 0, Status.ERROR_SETTING)
        for each in self._family.settings:
            fits = setting.equals(each) & (bits_of(value) < bits_of(value.like(each.limit)))
            if least := each.least(self._dtype):
                fits &= bits_of(value) >= bits_of(value.like(least))
            with write.when(fits):
                write.store(value, own[_SETTINGS], each.value)
                write.leave(Status.OK)
        write.finish(Status.ERROR_SETTING)

    def _get(self) -> None:
        write, own = self._begin_checked("get", "A setting, or the number of steps so far.")
        setting = write.number(write.argument("setting", i32))
        value = write.buffer("number", self._dtype, 1, is_written=True)
        places = {each.value: (own[_SETTINGS], each.value) for each in self._family.settings}
        for number, place in (places | {training.STEPS: (own[_STEPS], 0)}).items():
            with write.when(setting.equals(number)):
                write.store(write.load(*place).cast(self._dtype), value)
                write.leave(Status.OK)
        write.finish(Status.ERROR_SETTING)

    def _step(self) -> None:
        purpose = (
            "Updates the parameters by the mean of the gradients since the last step, and drops "
            "those. If they are not finite, it only drops them."
        )
        write, own = self._begin_checked("step", purpose)
        parameters, gradient, weight = (
            write.member(write.own(record), self._records[record], field)
            for record, field in ((PARAMETERS, VALUES), (GRADIENT, VALUES), (GRADIENT, WEIGHT))
        )
        reset = lib.serving(self._module)[GRADIENT_RESET]
        for condition, status in self._obstacles(write, gradient, write.load(weight)):
            with write.when(condition):
                write.invoke(reset)
                write.leave(status)
        settings = [write.load(own[_SETTINGS], each.value) for each in Setting]
        factor = self._factor(write, gradient, write.load(weight), settings[Setting.MAX_NORM])
        count = write.load(own[_STEPS]).at_most(np.iinfo(np.int32).max - 1) + 1
        write.store(count, own[_STEPS])
        uniform = [factor, write.load(own[_METHOD]), count, *settings]
        update = Formula(write, self._update, uniform, [self._dtype] * (2 + self._family.moments))
        with write.loop(self._count) as at:
            moments = ((own[_MOMENTS], n * self._count + at) for n in range(self._family.moments))
            places = [(parameters, at), *moments]
            results = update(write.load(gradient, at), *(write.load(*each) for each in places))
            for result, place in zip(results, places, strict=True):
                write.store(result, *place)
        write.invoke(reset)
        write.finish()

    def _obstacles(
        self, write: Writer, gradient: SSAValue, weight: Number
    ) -> Iterator[tuple[Number, Status]]:
        limits, bits = np.finfo(self._dtype), largest_bits(write, gradient)
        # Below this, no square and no sum of them overflows.
        limit = weight.like(math.sqrt(limits.max / self._count) / 2)
        yield bits >= bits_of(limit), Status.ERROR_NOT_FINITE
        yield weight < float(limits.tiny), Status.OK
        yield ~(bits.bitcast(self._dtype) < limit * weight), Status.ERROR_NOT_FINITE

    def _factor(self, write: Writer, gradient: SSAValue, weight: Number, most: Number) -> Number:
        """What makes the sum a mean, and clips that."""

        def add_square(at: Dim, total: Number) -> list[Number]:
            element = write.load(gradient, at)
            return [total + element * element]

        def clipped(share: Tensor, squares: Tensor, most: Tensor) -> list[Tensor]:
            return [share * clipping_factor(share * apply("sqrt", squares), most)]

        factor, share = write.local("factor", self._dtype), 1 / weight
        write.store(share, factor)
        with write.when(most > 0):
            (squares,) = write.fold(self._count, [share.like(0)], add_square)
            write.store(Formula(write, clipped, [share, squares, most], [])()[0], factor)
        return write.load(factor)

    def _update(self, factor: Tensor, method: Tensor, count: Tensor, *rest: Tensor) -> list[Tensor]:
        settings = dict(zip(Setting, rest, strict=False))
        gradient, parameter, *moments = rest[len(Setting) :]
        rule = rule_of(self._family.method, settings, method, count, self._dtype)
        # Without momentum, the velocity is the gradient.
        kept = moments or [scalar(0, self._dtype)]
        return [*rule.step(parameter, factor * gradient, *kept)][: 1 + len(moments)]
