"""What C calls to make, use, save and free an optimiser. Fortran shares those for own weights."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from rosec.dialects import lib
from rosec.dialects.status import Status
from rosec.dialects.training import OPTIMIZER, Method
from rosec.passes.library.training.optimizer import Optimizer
from rosec.passes.library.training.settings import FLOAT64
from rosec.passes.library.weights.exports import check_loaded, mark_loaded, take_path
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.writer import Passed, Writer, exported
from rosec.passes.loop.arithmetic.builder import Number

_OWN = " NULL stands for the library's own weights."


def add_exports(own: Optimizer, messages: Messages) -> None:
    for method in Method:
        _new(own, method)
    _settings(own)
    flat = own.layout.dtype, own.layout.parameters.offsets[-1]
    _on_weights(
        own,
        "step",
        "step",
        "Updates the weights, never during a run with them. A failure changes nothing.",
        lambda write: [write.buffer("gradient", *flat)],
    )
    _on_weights(
        own,
        "checkpoint_save",
        "save checkpoint",
        "Writes both to one file. A failure leaves the file at the path whole.",
        lambda write: [write.buffer("path", np.int8, 1)],
        take_path,
    )
    _load(own, messages)
    write = exported(own.module, "optimizer_free", "It takes NULL too.")
    optimizer = write.object(OPTIMIZER, is_written=True)
    with write.when(~write.is_null(optimizer)):
        write.add(lib.DeleteOp(optimizer))
    write.finish(None)


def _existing(write: Writer) -> SSAValue:
    optimizer = write.object(OPTIMIZER)
    write.exit_if(write.is_null(optimizer), Status.ERROR_SETTING)
    return optimizer


def _new(own: Optimizer, method: Method) -> None:
    listed = ", ".join(f"{x.name} {value:g}" for x, value in method.defaults.items())
    write = exported(
        own.module, method.name.lower(), f"A new optimiser, with the settings {listed}."
    )
    handle = write.argument(OPTIMIZER, lib.HandleType(OPTIMIZER), is_written=True)
    fresh = write.value(lib.NewOp(OPTIMIZER), "fresh")
    write.invoke(lib.serving(own.module)["start optimizer"], fresh, write.constant(method))
    write.add(lib.PublishOp(fresh, handle))
    write.finish()


def _settings(own: Optimizer) -> None:
    roles = lib.serving(own.module)
    write = exported(own.module, "optimizer_set", "A setting may change between any two steps.")
    passed: list[Passed] = [
        _existing(write),
        write.scalar("setting"),
        write.scalar("value", FLOAT64),
    ]
    write.finish(write.call(roles["change setting"], *passed))
    write = exported(own.module, "optimizer_get", "A setting, or the number of steps so far.")
    passed = [_existing(write), write.scalar("setting"), write.buffer("value", FLOAT64, 1, True)]
    write.finish(write.call(roles["read setting"], *passed))


def _on_weights(
    own: Optimizer,
    suffix: str,
    role: str,
    purpose: str,
    take: Callable[[Writer], list[Passed]],
    take_from_c: Callable[[Writer], list[Passed]] | None = None,
) -> None:
    callee = lib.serving(own.module)[role]
    write = Writer(own.module, f"{callee.symbol}_on_own_weights")
    optimizer, others = write.object(OPTIMIZER), take(write)
    check_loaded(write)
    on_own = write.finish(write.call(callee, optimizer, write.own(WEIGHTS), *others))
    on_own.add_role(f"{role} own")
    write = exported(own.module, suffix, purpose + _OWN)
    optimizer, weights = _existing(write), write.object(WEIGHTS)
    others = (take_from_c or take)(write)
    with write.when(write.is_null(weights)):
        write.leave(write.call(on_own, optimizer, *others))
    write.finish(write.call(callee, optimizer, weights, *others))


def _load(own: Optimizer, messages: Messages) -> None:
    load = lib.serving(own.module)["load checkpoint"]
    write = Writer(own.module, "load_checkpoint_on_own_weights")
    optimizer, path = write.object(OPTIMIZER), write.buffer("path", np.int8, 1)
    message, fresh = messages.take(write), write.value(lib.NewOp(WEIGHTS), "fresh")
    status = write.call(load, optimizer, fresh, path, message)
    with write.when(status.equals(Status.OK)):
        own.layout.copy(write, fresh, write.own(WEIGHTS))
        mark_loaded(write)
    write.add(lib.DeleteOp(fresh))
    (on_own := write.finish(status)).add_role("load checkpoint own")

    write = Writer(own.module, "load_checkpoint_on_new_weights")
    optimizer, handle = (
        write.object(OPTIMIZER),
        write.argument(WEIGHTS, lib.HandleType(WEIGHTS), True),
    )
    path, message = write.buffer("path", np.int8, 1), messages.take(write)
    fresh = write.value(lib.NewOp(WEIGHTS), "fresh")
    _publish(write, fresh, handle, write.call(load, optimizer, fresh, path, message))
    on_new = write.finish()

    purpose = "A new optimiser and a new set of weights from a file. A failure changes nothing."
    write = exported(own.module, "checkpoint_load", purpose + _OWN)
    handles = [write.argument(x, lib.HandleType(x), is_written=True) for x in (OPTIMIZER, WEIGHTS)]
    rest = [*take_path(write), messages.new(write)]
    fresh = write.value(lib.NewOp(OPTIMIZER), "fresh")
    with write.when(write.is_null(handles[1])):
        _publish(write, fresh, handles[0], write.call(on_own, fresh, *rest))
        write.leave(Status.OK)
    _publish(write, fresh, handles[0], write.call(on_new, fresh, handles[1], *rest))
    write.finish()


def _publish(write: Writer, fresh: SSAValue, handle: SSAValue, status: Number) -> None:
    with write.when(~status.equals(Status.OK)):
        write.add(lib.DeleteOp(fresh))
        write.leave(status)
    write.add(lib.PublishOp(fresh, handle))
