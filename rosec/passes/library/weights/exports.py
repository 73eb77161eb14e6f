"""What C calls to load, change, save and free sets of weights."""

from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import index, lib
from rosec.dialects.status import MESSAGE_BYTES, Status
from rosec.dialects.types import BufferType
from rosec.passes.library import libc
from rosec.passes.library.weights.layout import DEVICE, WEIGHTS, Layout
from rosec.passes.library.weights.messages import Messages
from rosec.passes.library.writer import Passed, Writer, exported
from rosec.passes.loop.arithmetic.builder import Number

LOADING = "loading"


class Exports:
    """The functions that they call have their roles already."""

    def __init__(self, module: ModuleOp, layout: Layout, messages: Messages) -> None:
        self._module, self._layout, self._messages = module, layout, messages
        flag = lib.RecordOp(
            LOADING, [lib.FieldOp("is_done", BufferType.of(np.bool_, [1]), np.zeros(1, np.bool_))]
        )
        module.body.block.add_op(flag)

    def write_all(self) -> None:
        self._init()
        self._new("load", "A new set of weights from a file. A failure changes nothing.", take_path)
        self._new(
            "from_bytes", "The same from a file's content, which may be freed afterwards.", _content
        )
        self._explain()
        self._others()

    def _call(self, write: Writer, role: str, *arguments: Passed) -> Number:
        return write.call(lib.serving(self._module)[role], *arguments)

    def _uploaded(self, write: Writer, weights: SSAValue, filling: Number) -> Number:
        """The status of filling a set, and then of copying it to the GPU, if it is for one."""
        if DEVICE not in self._layout.record.fields:
            return filling
        write.store(filling, status := write.local("status", np.int32))
        with write.when(filling.equals(Status.OK)):
            write.store(write.call(libc.routine(self._module, "rosec_upload"), weights), status)
        return write.load(status)

    def _delete(self, write: Writer, weights: SSAValue) -> None:
        if DEVICE in self._layout.record.fields:
            write.invoke(libc.routine(self._module, "rosec_release"), weights)
        write.add(lib.DeleteOp(weights))

    def _init(self) -> None:
        write = Writer(self._module, "load_own_weights")
        path, message = write.buffer("path", np.int8, 1), self._messages.take(write)
        with write.when(~write.load(_is_loaded(write))):
            status = self._call(write, "load", own := write.own(WEIGHTS), path, message)
            write.pass_on_failure(self._uploaded(write, own, status))
            mark_loaded(write)
            write.leave(Status.OK)
        fresh = write.value(lib.NewOp(WEIGHTS), "fresh")
        status = self._call(write, "load", fresh, path, message)
        with write.when(status.equals(Status.OK)):
            self._layout.copy(write, fresh, write.own(WEIGHTS))
        write.add(lib.DeleteOp(fresh))
        write.finish(self._uploaded(write, write.own(WEIGHTS), status)).add_role("init")
        write = exported(
            self._module,
            "init",
            "Loads the library's own weights, before the first run with them and never during "
            "one. A failure leaves those that were loaded as they were.",
        )
        status = self._call(write, "init", *take_path(write), self._messages.new(write))
        write.finish(status).add_role("C init")

    def _new(self, role: str, purpose: str, take: Callable[[Writer], list[Passed]]) -> None:
        write = exported(self._module, f"weights_{role}", purpose)
        handle = write.argument("weights", lib.HandleType(WEIGHTS), is_written=True)
        source, fresh = take(write), write.value(lib.NewOp(WEIGHTS), "fresh")
        if DEVICE in self._layout.record.fields:
            write.store(0, write.member(fresh, self._layout.record, DEVICE))
        status = self._call(write, role, fresh, *source, self._messages.new(write))
        status = self._uploaded(write, fresh, status)
        with write.when(~status.equals(Status.OK)):
            self._delete(write, fresh)
            write.leave(status)
        write.add(lib.PublishOp(fresh, handle))
        write.finish()

    def _explain(self) -> None:
        write = exported(
            self._module,
            "weights_explain",
            f"The status of loading a file. Where there is more to say, such as a tensor and both "
            f"its shapes or how to upgrade format 1, "
            f"a message of {MESSAGE_BYTES} bytes says it, and is otherwise empty.",
        )
        path = write.buffer("path", np.int8, 1, c_type="char")
        write.store(0, message := self._messages.take(write, "char"))
        write.exit_if(write.is_null(path), Status.ERROR_FILE)
        fresh = write.value(lib.NewOp(WEIGHTS), "fresh")
        status = self._call(write, "load", fresh, path, message)
        write.add(lib.DeleteOp(fresh))
        write.finish(status)

    def _others(self) -> None:
        dtype, total = self._layout.dtype, self._layout.parameters.offsets[-1]
        own = " NULL stands for the library's own."
        write = exported(
            self._module, "weights_save", "A failure leaves the file at the path whole." + own
        )
        weights = write.object(WEIGHTS)
        self._finish(write, "save", weights, *take_path(write))
        write = exported(
            self._module,
            "weights_get",
            "Copies out the model's parameters, one after another." + own,
        )
        weights = write.object(WEIGHTS)
        self._finish(write, "get", weights, write.buffer("parameters", dtype, total, True))
        write = exported(
            self._module, "weights_set", "Replaces them, never during a run with this set." + own
        )
        weights, flat = (
            write.object(WEIGHTS, is_written=True),
            write.buffer("parameters", dtype, total),
        )
        message = self._messages.new(write)
        with write.when(write.is_null(weights)):
            status = self._call(write, "set", static := write.own(WEIGHTS), flat, message)
            write.pass_on_failure(self._uploaded(write, static, status))
            mark_loaded(write)
            write.leave(Status.OK)
        status = self._call(write, "set", weights, flat, message)
        write.finish(self._uploaded(write, weights, status))
        write = exported(self._module, "weights_free", "It takes NULL too.")
        weights = write.object(WEIGHTS, is_written=True)
        with write.when(~write.is_null(weights)):
            self._delete(write, weights)
        write.finish(None)

    def _finish(self, write: Writer, role: str, weights: SSAValue, *others: Passed) -> None:
        with write.when(write.is_null(weights)):
            check_loaded(write)
            write.leave(self._call(write, role, write.own(WEIGHTS), *others))
        write.finish(self._call(write, role, weights, *others))


def _is_loaded(write: Writer) -> SSAValue:
    return write.member(write.own(LOADING), lib.records_of(write.module)[LOADING], "is_done")


def mark_loaded(write: Writer) -> None:
    write.store(True, _is_loaded(write))


def check_loaded(write: Writer) -> None:
    """Fail unless the library's own weights have been loaded."""
    write.exit_if(~write.load(_is_loaded(write)), Status.ERROR_NOT_LOADED)


def take_path(write: Writer) -> list[Passed]:
    path = write.buffer("path", np.int8, 1, c_type="char")
    write.exit_if(write.is_null(path), Status.ERROR_FILE)
    return [path]


def _content(write: Writer) -> list[Passed]:
    content = write.buffer("file_content", np.int8, index.size("size"), c_type="void")
    write.exit_if(write.is_null(content), Status.ERROR_FORMAT)
    return [content, write.size("size")]
