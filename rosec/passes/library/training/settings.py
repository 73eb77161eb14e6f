"""Starts an optimiser, and changes and reads its settings."""

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import training
from rosec.dialects.status import Status
from rosec.dialects.training import OPTIMIZER, Method, Setting
from rosec.dialects.types import type_of
from rosec.passes.library.training.optimizer import METHOD, MOMENTS, SETTINGS, STEPS, Optimizer
from rosec.passes.library.writer import INT64, Writer
from rosec.passes.loop.arithmetic.builder import Number

FLOAT64 = np.dtype(np.float64)


def add_settings(optimizer: Optimizer) -> None:
    _start(optimizer)
    _change(optimizer)
    _read(optimizer)


def _start(own: Optimizer) -> None:
    write = Writer(own.module, "start_optimizer", "Gives it PyTorch's defaults, and no history.")
    optimizer, method = write.object(OPTIMIZER, is_written=True), write.scalar("method")
    rows = [[each.defaults.get(setting, 0.0) for setting in Setting] for each in Method]
    defaults = write.data("default_settings", rows, "For SGD, Adam and AdamW.")
    write.store(method, own.field(write, optimizer, METHOD))
    write.store(0, own.field(write, optimizer, STEPS))
    first = len(Setting) * write.as_index(method, len(Method))
    with write.loop(len(Setting)) as at:
        write.store(write.load(defaults, first + at), own.field(write, optimizer, SETTINGS), at)
    moments = own.field(write, optimizer, MOMENTS)
    with write.loop(type_of(moments).size) as at:
        write.store(0, moments, at)
    write.finish(None).add_role("start optimizer")


def _limit(own: Optimizer, write: Writer, optimizer: SSAValue, setting: Number) -> Number:
    """Its bits. Fails unless the optimiser has this setting."""
    rows = [
        [setting.limit if setting in x.defaults else 0.0 for setting in Setting] for x in Method
    ]
    purpose = "The bits of a number that each stays below, for SGD, Adam and AdamW."
    limits = write.data("limits_of_settings", np.array(rows).view(INT64), purpose)
    write.exit_if((setting < 0) | (setting >= len(Setting)), Status.ERROR_SETTING)
    place = len(Setting) * write.load(own.field(write, optimizer, METHOD)) + setting
    limit = write.load(limits, write.as_index(place, len(Setting) * len(Method)))
    write.exit_if(limit.equals(0), Status.ERROR_SETTING)
    return limit


def _change(own: Optimizer) -> None:
    write = Writer(own.module, "change_setting", "It compares bits, which fast-math leaves alone.")
    optimizer, setting = write.object(OPTIMIZER, is_written=True), write.scalar("setting")
    value, limit = write.scalar("value", FLOAT64), _limit(own, write, optimizer, setting)
    bits, least = value.bitcast(INT64), value.like(Setting.EPS.least(own.layout.dtype))
    write.exit_if((bits < 0) | (bits >= limit), Status.ERROR_SETTING)
    write.exit_if(setting.equals(Setting.EPS) & (bits < least.bitcast(INT64)), Status.ERROR_SETTING)
    settings = own.field(write, optimizer, SETTINGS)
    write.store(value, settings, write.as_index(setting, len(Setting)))
    write.finish().add_role("change setting")


def _read(own: Optimizer) -> None:
    write = Writer(own.module, "read_setting")
    optimizer, setting = write.object(OPTIMIZER), write.scalar("setting")
    value = write.buffer("value", FLOAT64, 1, True)
    with write.when(setting.equals(training.STEPS)):
        write.store(write.load(own.field(write, optimizer, STEPS)).cast(FLOAT64), value)
        write.leave(Status.OK)
    _limit(own, write, optimizer, setting)
    settings = own.field(write, optimizer, SETTINGS)
    write.store(write.load(settings, write.as_index(setting, len(Setting))), value)
    write.finish().add_role("read setting")
