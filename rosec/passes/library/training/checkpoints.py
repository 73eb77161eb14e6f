"""Writes and reads the file of `checkpoint_file`."""

import numpy as np

from rosec.checkpoint_file import HEADER_WORDS, MAGIC, NO_CHECKPOINT, VERSION, Header
from rosec.dialects import lib
from rosec.dialects.parameters import architecture_of
from rosec.dialects.status import Status
from rosec.dialects.training import OPTIMIZER, Method, Setting
from rosec.passes.library import libc
from rosec.passes.library.training.optimizer import (
    METHOD,
    MOMENTS,
    SETTINGS,
    STEPS,
    Optimizer,
    by_formula,
)
from rosec.passes.library.training.settings import FLOAT64
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.weights.reading import Reading, Source, opened
from rosec.passes.library.weights.saving import Saving, replace_file
from rosec.passes.library.writer import INT64, Writer
from rosec.passes.loop.arithmetic.builder import Number

_COUNTERS = {Header.METHOD: METHOD, Header.STEPS: STEPS}
_MOST_STEPS = 2**62


def add_checkpoints(own: Optimizer, reading: Reading, saving: Saving, messages: Messages) -> None:
    put, read = _put(own, saving), _read(own, reading, messages)
    write = Writer(own.module, "save_checkpoint", "A failure leaves a file at the path as it was.")
    objects = [write.object(each) for each in (OPTIMIZER, WEIGHTS)]
    path = write.buffer("path", np.int8, 1)
    replace_file(write, path, put, *objects).add_role("save checkpoint")

    write = Writer(own.module, "load_checkpoint", "Fills new objects, of no use after a failure.")
    objects = [write.object(each, is_written=True) for each in (OPTIMIZER, WEIGHTS)]
    path, message = write.buffer("path", np.int8, 1), messages.take(write)
    with opened(write, path) as source:
        status = write.call(read, *objects, *source.passed, message)
    write.finish(status).add_role("load checkpoint")


def _fixed_words(own: Optimizer) -> dict[Header, int]:
    runs = [(run.offset, run.length) for run in own.runs]
    return {
        Header.MAGIC: MAGIC,
        Header.VERSION: VERSION,
        Header.ELEMENT_BYTES: own.layout.dtype.itemsize,
        Header.TRAINED: own.count,
        Header.TRAINED_HASH: architecture_of([own.layout.parameters.uses, runs]),
    }


def _put(own: Optimizer, saving: Saving) -> lib.FuncOp:
    write = Writer(own.module, "put_checkpoint")
    file, optimizer, weights = map(write.object, (libc.FILE.data, OPTIMIZER, WEIGHTS))
    header = write.local("header", INT64, HEADER_WORDS)
    for word, value in _fixed_words(own).items():
        write.store(value, header, word.value)
    for word, name in _COUNTERS.items():
        write.store(write.load(own.field(write, optimizer, name)), header, word.value)
    with write.loop(len(Setting)) as at:
        setting = write.load(own.field(write, optimizer, SETTINGS), at)
        write.store(setting.bitcast(INT64), header, len(Header) + at)
    saving.put_sealed(write, file, header, HEADER_WORDS)
    for formula, is_so in by_formula(write.load(header, Header.METHOD.value)).items():
        with write.when(is_so):
            saving.put_sealed(
                write, file, own.field(write, optimizer, MOMENTS), formula.moments * own.count
            )
    return write.finish(write.call(saving.put, file, own.parameters(write, weights)))


def _read(own: Optimizer, reading: Reading, messages: Messages) -> lib.FuncOp:
    roles, fixed = lib.serving(own.module), _fixed_words(own)
    take_words, take_values = reading.take(INT64), reading.take(own.layout.dtype)
    write = Writer(own.module, "read_checkpoint")
    optimizer, weights = (write.object(each, is_written=True) for each in (OPTIMIZER, WEIGHTS))
    source, message = Source.taken(write), messages.take(write)
    header = write.local("header", INT64, HEADER_WORDS)

    def refuse_if(condition: Number, status: Status, reason: str) -> None:
        with write.when(condition):
            messages.say(write, message, reason)
            write.leave(status)

    def differs(*words: Header) -> Number:
        first, *others = (~write.load(header, x.value).equals(fixed[x]) for x in words)
        return first | others[0] if others else first

    opening = write.call(take_words, *source.passed, Header.ELEMENT_BYTES.value, header)
    refuse_if(~opening.equals(Status.OK), Status.ERROR_FORMAT, NO_CHECKPOINT)
    refuse_if(differs(Header.MAGIC, Header.VERSION), Status.ERROR_FORMAT, NO_CHECKPOINT)
    rest = lib.Actual(header, Header.ELEMENT_BYTES.value)
    write.pass_on_failure(write.call(take_words, *source.passed, HEADER_WORDS - rest.at, rest))
    write.pass_on_failure(write.call(reading.check_seal, *source.passed))
    for words, reason in (
        ([Header.ELEMENT_BYTES], "the checkpoint is of a library with another --precision"),
        (
            [Header.TRAINED, Header.TRAINED_HASH],
            "the checkpoint is of another model, or of one with other parameters frozen",
        ),
    ):
        refuse_if(differs(*words), Status.ERROR_OTHER_MODEL, reason)
    method, steps = (write.load(header, word.value) for word in _COUNTERS)
    is_sound = (method >= 0) & (method < len(Method)) & (steps >= 0) & (steps < _MOST_STEPS)
    write.exit_if(~is_sound, Status.ERROR_DAMAGED)
    write.invoke(roles["start optimizer"], optimizer, method)
    write.store(steps, own.field(write, optimizer, STEPS))
    with write.loop(len(Setting)) as at:
        bits = write.load(header, len(Header) + at)
        status = write.call(roles["change setting"], optimizer, write.of(at), bits.bitcast(FLOAT64))
        # One that the method does not have is 0.
        write.exit_if(~status.equals(Status.OK) & ~bits.equals(0), Status.ERROR_DAMAGED)
    for formula, is_so in by_formula(method).items():
        with write.when(is_so):
            moments = formula.moments * own.count, own.field(write, optimizer, MOMENTS)
            write.pass_on_failure(write.call(take_values, *source.passed, *moments))
    write.pass_on_failure(write.call(reading.check_seal, *source.passed))
    status = write.call(reading.read, weights, *source.passed, message)
    write.exit_if(status.equals(Status.ERROR_FORMAT), Status.ERROR_DAMAGED)
    return write.finish(status)
