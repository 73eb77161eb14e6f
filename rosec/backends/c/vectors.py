"""A loop over lanes as one trip on the vectors of `rosec-lanes.h` or `rosec-bytes.h`.

Compilers for microcontrollers vectorise little by themselves. A loop that has no such form is
printed like any other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.backends.syntax import Expression, Level, Spelling, call
from rosec.dialects import index, loop, scalar
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim
from rosec.dialects.syntax import DTYPE_NAMES, DTYPES
from rosec.dialects.types import dtype_of, extent_of, variable
from rosec.machine import Machine

WORDS = "i32x4"
_CASTS = ("cast", "unchecked_cast", "bitcast")
_COMMUTING = ("add", "mul", "min", "max", "and", "or", "xor", "eq")
_OF_MASKS = {
    "and": Spelling("(rosec_mask)({} & {})", operands=(Level.ATOM,) * 2),
    "or": Spelling("(rosec_mask)({} | {})", operands=(Level.ATOM,) * 2),
    "xor": Spelling("(rosec_mask)({} ^ {})", operands=(Level.ATOM,) * 2),
    "not": Spelling("(rosec_mask)~{}", operands=(Level.ATOM,)),
}
_CHOICE = Spelling("{} ? {} : {}", Level.CHOICE, (Level.COMPARISON, Level.SUM, Level.SUM))

Access = loop.LoadOp | loop.StoreOp


@dataclass(frozen=True)
class Vectors:
    """The vector form of one loop."""

    type: str
    lane: SSAValue
    varying: frozenset[SSAValue]

    @staticmethod
    def of(op: loop.LanesOp, machine: Machine) -> Vectors | None:
        if not (machine.has_helium or machine.has_dsp):
            return None
        varying, ops = {op.index}, []
        for each in body_of(op).walk():
            if isinstance(each, loop.ForOp):
                varying.update(each.carried, each.results)
            elif isinstance(each, loop.StoreOp) or not varying.isdisjoint(each.operands):
                varying.update(each.results)
                ops.append(each)
        count = extent_of(op.index)
        words, bytes = (Vectors(x, op.index, frozenset(varying)) for x in (WORDS, f"i8x{count}"))
        if machine.has_helium and count == 4 and all(map(words._has_words, ops)):
            carried = (x for each in op.walk() for x in each.results if each.regions)
            return words if all(dtype_of(x) == np.int32 for x in carried) else None
        return bytes if count in (4, 16) and all(map(bytes._has_bytes, ops)) else None

    @property
    def header(self) -> str:
        return "rosec-lanes.h" if self.type == WORDS else "rosec-bytes.h"

    def _steps(self, op: Access) -> dict[SSAValue, Dim | None]:
        """How far the address moves with each index that differs between the lanes."""
        moving = (x for x in op.operands if x in self.varying and x.type not in DTYPES)
        return {x: index.stride(op.indices[0], variable(x)) for x in moving}

    def _has_words(self, op: Operation) -> bool:
        if isinstance(op, Access):
            steps, dtype = self._steps(op).values(), dtype_of(op.buffer)
            is_even = bool(steps) and all(isinstance(step, int) for step in steps)
            return is_even and dtype.kind == "i" and dtype.itemsize <= 4
        if not isinstance(op, scalar.ApplyOp):
            return isinstance(op, scalar.ToIndexOp | loop.YieldOp)
        source, result = dtype_of(op.operands[-1]), dtype_of(op.result)
        if op.function.data in _CASTS:
            return source.kind == result.kind == "i"
        if op.function.data == "unchecked_clamp" and self.varying & {*op.operands[1:]}:
            return False
        return source == np.int32 or (source.kind == "b" and op.function.data in _OF_MASKS)

    def _has_bytes(self, op: Operation) -> bool:
        if isinstance(op, Access):
            return dtype_of(op.buffer) == np.int8 and self._steps(op) == {self.lane: 1}
        if not isinstance(op, scalar.ApplyOp):
            return isinstance(op, loop.YieldOp) and all(map(_is_byte, op.operands))
        if op.function.data == "select":
            return op.operands[0] not in self.varying and all(map(_is_byte, op.operands[1:]))
        keeps = op.function.data in (*_CASTS, "min", "max", "unchecked_clamp")
        return keeps and dtype_of(op.result).kind == "i" and all(map(_is_byte, op.operands))

    def type_of(self, value: SSAValue) -> str:
        is_mask = value.type in DTYPES and dtype_of(value).kind == "b"
        return "rosec_mask" if is_mask else f"rosec_{self.type}"

    def _call(self, name: str, *operands: Expression) -> Expression:
        return call(f"rosec_{name}_{self.type}", len(operands))(*operands)

    def spread(self, value: SSAValue, text: Expression) -> Expression:
        """As a vector, even if it is the same in all lanes."""
        if value in self.varying:
            return text
        is_flag = dtype_of(value).kind == "b"
        return call("rosec_splat_mask")(text) if is_flag else self._call("splat", text)

    def is_absorbed(self, op: Operation) -> bool:
        """Whether it is a vector times a number, which one instruction adds to a vector."""
        if not isinstance(op, scalar.ApplyOp) or _plain(op) != "mul":
            return False
        user = op.result.get_user_of_unique_use()
        return (
            sum(x in self.varying for x in op.operands) == 1
            and isinstance(user, scalar.ApplyOp)
            and (_plain(user), user.parent) == ("add", op.parent)
            and user.operands[1] is op.result
            and user.operands[0] in self.varying
            and op.next_op is user
        )

    def applied(self, op: scalar.ApplyOp, text: Callable[[SSAValue], Expression]) -> Expression:
        name, operands = _plain(op), [*op.operands]

        def vector(value: SSAValue) -> Expression:
            return self.spread(value, text(value))

        def binary(name: str, a: Expression, b: SSAValue) -> Expression:
            if b not in self.varying and self.type == WORDS:
                return self._call(f"{name}_n", a, text(b))
            return self._call(name, a, vector(b))

        if op.function.data in _CASTS:
            return text(operands[0])
        if name == "select" and operands[0] not in self.varying:
            return _CHOICE(text(operands[0]), *map(vector, operands[1:]))
        if name == "select":
            return self._call(name, *map(vector, operands))
        if dtype_of(operands[-1]).kind == "b":
            return _OF_MASKS[name](*map(vector, operands))
        if name == "not":
            return self._call("xor_n", text(operands[0]), Expression("-1"))
        if name == "clamp":
            return binary("min", binary("max", vector(operands[0]), operands[1]), operands[2])
        if isinstance(product := operands[1].owner, Operation) and self.is_absorbed(product):
            factors = sorted(product.operands, key=lambda x: x not in self.varying)
            return self._call("mla_n", text(operands[0]), *map(text, factors))
        if name in _COMMUTING:
            operands.sort(key=lambda x: x not in self.varying)
        return binary(name, vector(operands[0]), operands[1])

    def access(
        self,
        op: Access,
        address: Callable[[SSAValue, Dim], str],
        text: Callable[[SSAValue], Expression],
    ) -> Expression:
        steps = self._steps(op)
        start = index.substitute(op.indices[0], dict.fromkeys(map(variable, steps), 0))
        operands, names = [Expression(address(op.buffer, start))], ("load", "store")
        if steps != {self.lane: 1}:
            terms = []
            for value, step in sorted(steps.items(), key=lambda item: str(item[1])):
                term = self._call("iota") if value is self.lane else text(value)
                terms.append(
                    term if step == 1 else self._call("mul_n", term, Expression(str(step)))
                )
            for term in terms[1:]:
                terms[0] = self._call("add", terms[0], term)
            operands, names = [*operands, terms[0]], ("gather", "scatter")
        if isinstance(op, loop.StoreOp):
            operands.append(self.spread(op.value, text(op.value)))
        element = f"_{DTYPE_NAMES[dtype_of(op.buffer)]}" * (self.type == WORDS)
        return self._call(names[isinstance(op, loop.StoreOp)] + element, *operands)


def _plain(op: scalar.ApplyOp) -> str:
    return op.function.data.removeprefix("unchecked_")


def _is_byte(value: SSAValue) -> bool:
    """Whether it is an int8, in whatever type it is held."""
    op = value.owner
    if dtype_of(value) == np.int8:
        return True
    if isinstance(op, scalar.ConstantOp):
        return bool(op.value.dtype.kind == "i" and -128 <= op.value <= 127)
    if isinstance(op, scalar.ApplyOp):
        choices = op.operands[op.function.data == "select" :]
        keeps = op.function.data in (*_CASTS, "min", "max", "select", "unchecked_clamp")
        return keeps and all(map(_is_byte, choices))
    # What a loop carries: its later values are checked where they are yielded.
    owner = op if isinstance(op, Operation) else op.parent_op()
    if not isinstance(owner, loop.ForOp):
        return False
    held = owner.results if owner is op else owner.carried
    return _is_byte(owner.operands[[*held].index(value)])
