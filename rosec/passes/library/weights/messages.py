"""Text that says more than a status can. It ends with a zero, and is cut where it is full."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import lib
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.dialects.status import MESSAGE_BYTES
from rosec.passes.library import libc
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number, select

_DIGITS = 19


def text_constant(write: Writer, hint: str, text: str) -> SSAValue:
    return write.data(hint, c_string(text), f'The characters "{text}", and a zero.')


def c_string(text: str) -> Array:
    return np.frombuffer(text.encode("ascii", "backslashreplace") + b"\0", np.int8)


class Messages:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self.append = self._write_append()
        """`(message, text)`"""
        self.append_number = self._write_append_number()
        """`(message, number)`, which is not negative."""

    def take(self, write: Writer, c_type: str = "") -> SSAValue:
        return write.buffer("message", np.int8, MESSAGE_BYTES, True, c_type)

    def new(self, write: Writer) -> SSAValue:
        write.store(0, message := write.local("message", np.int8, MESSAGE_BYTES))
        return message

    def say(self, write: Writer, message: SSAValue, *parts: str | Number) -> None:
        for part in parts:
            if isinstance(part, str):
                write.invoke(self.append, message, text_constant(write, "text", part))
            else:
                write.invoke(self.append_number, message, part)

    def _write_append(self) -> lib.FuncOp:
        strlen, memmove = (libc.routine(self._module, name) for name in ("strlen", "memmove"))
        write = Writer(self._module, "append_text")
        message, text = self.take(write), write.buffer("text", np.int8, 1)
        used = write.call(strlen, message)
        count = write.call(strlen, text).at_most(MESSAGE_BYTES - 1 - used)
        write.invoke(memmove, lib.Actual(message, write.as_index(used, MESSAGE_BYTES)), text, count)
        write.store(0, message, write.as_index(used + count, MESSAGE_BYTES, "end"))
        return write.finish()

    def _write_append_number(self) -> lib.FuncOp:
        write = Writer(self._module, "append_number")
        message, number = self.take(write), write.scalar("number")
        digits = write.local("digits", np.int8, _DIGITS + 1)
        write.store(0, digits, _DIGITS)

        def step(place: Dim, rest: Number, first: Number) -> list[Number]:
            digit = rest.apply("unchecked_rem", 10) + ord("0")
            write.store(digit.unchecked_cast(np.int8), digits, _DIGITS - 1 - place)
            return [
                rest.apply("unchecked_div", 10),
                select(rest > 0, write.of(_DIGITS - 1 - place), first),
            ]

        _, first = write.fold(_DIGITS, [number, write.constant(_DIGITS - 1)], step)
        return write.finish(
            write.call(self.append, message, lib.Actual(digits, write.as_index(first, _DIGITS)))
        )
