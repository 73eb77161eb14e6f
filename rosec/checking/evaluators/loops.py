"""The meaning of `loop`. Every access is checked, and so is the rule that arguments are apart.

A loop whose trips cannot see each other's stores runs all of them at once. The others, and so
every sum, run in order and in their own precision.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from rosec.checking.evaluators.microkernels import call_microkernel
from rosec.checking.evaluators.points import Points, UndefinedBehaviorError, check_range, unwritten
from rosec.dialects import lib, loop
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.functions import FailedCheckError
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import dtype_of, type_of


@dataclass(frozen=True)
class Buffer:
    data: Array
    size: int
    start: Any = 0
    """Of each point's own copy, where a local array has several."""

    @classmethod
    def of(cls, data: Array) -> "Buffer":
        return cls(data, data.size)


class LoopInterpreter(Points):
    def __init__(
        self,
        module: ModuleOp,
        sizes: Mapping[str, int],
        variables: dict[Operation, Array],
    ) -> None:
        super().__init__(sizes, {})
        self._module, self._variables = module, variables
        self._functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self._private_locals = cache(_private_locals)
        self._arguments: list[Array] = []

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        outputs, body = Interface.of(self._module).outputs, body_of(entry_function(self._module))
        shapes = [[int(self.index(dim)) for dim in each.shape] for each in outputs]
        self._arguments = [read_only(each.flatten()) for each in inputs] + [
            unwritten([math.prod(shape)], each.dtype)
            for each, shape in zip(outputs, shapes, strict=True)
        ]
        # In an arena there are no arguments, and after `legalize-types` they have other types.
        pairs = zip(self._arguments, body.args, strict=False)
        self._run(body, [Buffer.of(array.view(dtype_of(value))) for array, value in pairs])
        results = zip(self._arguments[len(inputs) :], outputs, shapes, strict=True)
        return [array.view(each.dtype).reshape(shape) for array, each, shape in results]

    def _run(self, block: Block, arguments: Sequence[Any] = ()) -> None:
        self.values.update(zip(block.args, arguments, strict=False))
        for op in block.ops:
            self.execute(op)

    def execute(self, op: Operation) -> None:
        match op:
            case loop.StoreLike():
                self._store(op)
            case loop.ForOp():
                self._for(op)
            case loop.LanesOp():
                for _ in self.sweep([op.index]):
                    self._run(body_of(op))
            case loop.WhileOp():
                while self._holds(op.flag):
                    self._run(body_of(op))
            case loop.IfOp():
                self._run((op.then if self._holds(op.flag) else op.otherwise).block)
            case loop.RequireOp():
                if not self.values[op.flags].data[: self._size(op.flags)].all():
                    raise FailedCheckError(op.status)
            case func.CallOp():
                self._call(op)
            case loop.CallOp():
                self._call_microkernel(op)
            case loop.YieldOp() | loop.ProbeOp() | func.ReturnOp():
                pass
            case _:
                self.values[op.results[0]] = self.compute(op)

    def _holds(self, flag: SSAValue) -> bool:
        value = self.values[flag]
        return bool(value.data[0] if isinstance(value, Buffer) else value)

    def compute(self, op: Operation) -> Any:
        match op:
            case loop.LoadOp():
                return self.values[op.buffer].data[self._address(op)]
            case loop.ConstantOp():
                return Buffer.of(read_only(op.data.array.view()))
            case loop.VariableOp():
                return Buffer.of(self._variables.setdefault(op, op.data.array.copy()))
            case loop.AllocOp() | loop.PoolOp() | loop.LocalOp():
                return self._allocate(op.result)
            case loop.ViewOp():
                return self._view(op)
        return super().compute(op)

    def _call_microkernel(self, op: loop.CallOp) -> None:
        parts = zip(op.buffers, op.starts, strict=True)
        arrays = [self.values[buffer].data[self.index(start) :] for buffer, start in parts]
        varying = {path: int(self.index(dim)) for path, dim in op.varying.items()}
        varying |= {path: int(self.values[value]) for path, value in op.loaded.items()}
        call_microkernel(op, arrays, varying)

    def _size(self, buffer: SSAValue) -> int:
        return max(0, int(self.index(type_of(buffer).size)))

    def _allocate(self, buffer: SSAValue) -> Buffer:
        size, copies = self._size(buffer), math.prod(self.shape)
        starts = size * np.arange(copies).reshape(self.shape)
        return Buffer(unwritten([size * copies], dtype_of(buffer)), size, starts)

    def _view(self, op: loop.ViewOp) -> Buffer:
        whole, size = self.values[op.buffer], self._size(op.result)
        start = self.index(op.indices[0])
        if size:
            check_range(op, [start, start + size - 1], whole.size)
        part = whole.data[start : start + size]
        if op.argument is not None and self._arguments:
            if not (given := self._arguments[op.argument.data]).flags.writeable:
                part[:] = given.view(part.dtype)
            self._arguments[op.argument.data] = part
        return Buffer.of(part)

    def _address(self, op: loop.LoadOp | loop.StoreLike) -> Any:
        buffer, offset = self.values[op.buffer], self.index(op.indices[0])
        check_range(op, offset, buffer.size)
        return buffer.start + offset

    def _store(self, op: loop.StoreLike) -> None:
        data = self.values[op.buffer].data
        if not data.flags.writeable:
            raise UndefinedBehaviorError(op, "writes to an input or a constant")
        addresses, values = self.in_program_order(self._address(op), self.values[op.value])
        (np.add.at if isinstance(op, lib.AccumulateOp) else np.put)(data, addresses, values)

    def _for(self, op: loop.ForOp) -> None:
        if (private := self._private_locals(op)) is not None:
            for _ in self.sweep([op.index]):
                self.values.update({each: self._allocate(each) for each in private})
                self._run(body_of(op))
            return
        carried = [self.values[each] for each in op.operands]
        for trip in range(self.count(op.index)):
            self._run(body_of(op), [trip, *carried])
            carried = [self.values[each] for each in yielded(body_of(op))]
        self.values.update(zip(op.results, carried, strict=True))

    def _call(self, op: func.CallOp) -> None:
        callee = self._functions[op.callee.root_reference.data]
        arguments = [self.values[each] for each in op.operands]
        check_apart(callee, dict(zip(body_of(callee).args, arguments, strict=True)))
        outer, self.values = self.values, {}
        self._run(body_of(callee), arguments)
        self.values = outer


def check_apart(kernel: Operation, arguments: Mapping[SSAValue, Any]) -> None:
    arrays = {
        x: each.data[: each.size] for x, each in arguments.items() if isinstance(each, Buffer)
    }
    for written in _buffers(kernel, loop.StoreOp) & arrays.keys():
        others = (array for value, array in arrays.items() if value is not written)
        if any(np.may_share_memory(arrays[written], array) for array in others):
            raise UndefinedBehaviorError(kernel, "is given a result that overlaps an operand")


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _buffers(op: Operation, access: type[loop.LoadOp | loop.StoreOp]) -> set[SSAValue]:
    return {inner.buffer for inner in op.walk() if isinstance(inner, access)}


def _private_locals(op: loop.ForOp) -> set[SSAValue] | None:
    """The arrays of which each trip needs its own copy, or None if the trips run in order."""
    if op.operands or any(isinstance(inner, _IN_ORDER) for inner in op.walk()):
        return None
    updated = _buffers(op, loop.LoadOp) & _buffers(op, loop.StoreOp)
    is_private = (
        isinstance(each.owner, loop.LocalOp) and op.is_ancestor(use.operation)
        for each in updated
        for use in each.uses
    )
    return updated if all(is_private) else None


_IN_ORDER = (
    *(func.CallOp, loop.CallOp, loop.IfOp, loop.WhileOp, loop.ViewOp, loop.RequireOp),
    *(lib.CallLike, lib.ExitOp),
)
