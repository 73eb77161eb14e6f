"""The meaning of `lib`: any function of a library, with its objects, statuses and files."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.checking.evaluators.loops import Buffer, LoopInterpreter, check_apart, read_only
from rosec.checking.evaluators.points import UndefinedBehaviorError, unwritten
from rosec.dialects import lib, loop
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of
from rosec.dialects.functions import FailedCheckError
from rosec.dialects.interpreter import Interpreter, with_sizes
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, dtype_of

Object = dict[str, Array]
"""An instance of a record, by field."""

_OF_DEVICE = (
    *("rosec_upload", "rosec_release", "rosec_uploaded"),
    *("rosec_report", "rosec_collect", "rosec_clear"),
)
_THREADS = 3
_UNKNOWN = 2**31


class _Sizes(dict[str, int]):
    def __missing__(self, name: str) -> int:
        """A function is not passed a size that only its types mention."""
        return _UNKNOWN


@dataclass
class _Return(Exception):
    value: Any


class LibraryInterpreter(LoopInterpreter):
    """One loaded copy of a library."""

    def __init__(self, module: ModuleOp) -> None:
        super().__init__(module, {}, {})
        self._library, self._records = lib.functions_of(module), lib.records_of(module)
        self._constants = {
            op.sym_name.data: op for op in module.ops if isinstance(op, lib.ConstantOp)
        }
        self.fault: int = Status.OK
        self.own = {name: self.new(name) for name in self._records}

    def new(self, record: str) -> Object:
        fields = self._records[record].fields.items()
        if self._records[record].is_union:
            memory = unwritten([self._records[record].bytes], np.dtype(np.int8))
            return {name: memory.view(field.type.dtype)[: field.count] for name, field in fields}
        return {
            name: field.first.array.copy()
            if field.first
            else unwritten([field.count], field.type.dtype)
            for name, field in fields
        }

    def call(self, symbol: str, *arguments: Any) -> Any:
        """A buffer is a flat array, a handle is a list that gets the object, and null is None."""
        function = self._library[symbol]
        if symbol in _OF_DEVICE:
            return self._on_device(symbol, *arguments)
        if function.linkage == lib.Linkage.EXTERNAL:
            return (
                np.asarray(result)
                if isinstance(result := _LIBC[symbol](*arguments), int)
                else result
            )
        pairs = [*zip(function.args, arguments, strict=True)]
        outer = self.values, self._sizes
        self.values = {}
        self._sizes = _Sizes(
            {x.type.data: int(n) for x, n in pairs if isinstance(x.type, lib.SizeType)}
        )
        try:
            bound = [self._bound(function, *pair) for pair in pairs]
            if function.is_kernel:
                check_apart(function, dict(zip(function.args, bound, strict=True)))
            self._run(body_of(function), bound)
        except _Return as leaving:
            return leaving.value
        finally:
            self.values, self._sizes = outer

    def _on_device(self, symbol: str, argument: Any, *others: Any) -> Any:
        """Here a GPU shares the host's memory, and has done its work when a launch returns."""
        if symbol == "rosec_report":
            self.fault = max(self.fault, int(argument))
        elif symbol == "rosec_clear":
            argument.view(np.int8)[: int(others[0])] = 0
        elif symbol == "rosec_collect":
            fault, self.fault = self.fault, Status.OK
            return np.int32(fault)
        return argument if symbol == "rosec_uploaded" else np.int32(Status.OK)

    def call_network(
        self, function: lib.FuncOp, sizes: Mapping[str, int], arrays: list[Array]
    ) -> Any:
        """On the library's own objects. In an arena, a network's arrays are views."""
        self._arguments, following = arrays * ("C run" not in function.role_names), iter(arrays)

        def passed(formal: SSAValue) -> Any:
            if isinstance(formal.type, lib.ObjectType):
                return self.own.get(formal.type.data)
            return (
                sizes[formal.type.data]
                if isinstance(formal.type, lib.SizeType)
                else next(following)
            )

        status = self.call(function.symbol, *map(passed, function.args))
        for array, place in zip(arrays, self._arguments, strict=False):
            if array.flags.writeable:
                array[:] = place.view(array.dtype)
        return status

    def _bound(self, function: lib.FuncOp, formal: SSAValue, given: Any) -> Any:
        if not isinstance(formal.type, BufferType) or given is None:
            return given
        array, size = given.view(formal.type.dtype), self._size(formal)
        # An entry takes the sizes that it is about to refuse.
        if function.is_kernel and array.size < size < _UNKNOWN:
            raise UndefinedBehaviorError(function, f"is given {array.size} elements for {size}")
        return Buffer(array, min(size, array.size))

    def _view(self, op: loop.ViewOp) -> Buffer:
        if self._size(op.result) < _UNKNOWN:
            return super()._view(op)
        return Buffer.of(self.values[op.buffer].data[self.index(op.indices[0]) :])

    def execute(self, op: Operation) -> None:
        operands = [self.values[each] for each in op.operands]
        match op:
            case lib.ReturnOp():
                result = operands[0] if operands else None
                raise _Return(result.data[: result.size] if isinstance(result, Buffer) else result)
            case lib.ExitOp():
                if operands[0]:
                    raise _Return(np.int32(op.status))
            case lib.CheckOp():
                if operands[0] != Status.OK:
                    raise _Return(operands[0])
            case lib.AllocateOp():
                self.values.update({each: self._allocate(each) for each in op.results})
            case lib.PublishOp() if op.handle is None:
                self.own["weights"] = operands[0]
            case lib.PublishOp():
                operands[1][:] = [operands[0]]
            case lib.DeleteOp():
                operands[0].clear()
            case lib.HookOp() | lib.RetypeOp() | lib.BarrierOp():
                pass
            case lib.CallLike():
                self._call_function(op)
            case _:
                super().execute(op)

    def compute(self, op: Operation) -> Any:
        match op:
            case lib.GetOp():
                return Buffer.of(read_only(self._constants[op.symbol].data.array.view()))
            case lib.OwnOp():
                return self.own[op.result.type.data]
            case lib.NewOp():
                return self.new(op.result.type.data)
            case lib.OverlayOp():
                record, content = self._records[op.result.type.data], self.values[op.buffer].data
                return {
                    name: np.frombuffer(
                        content, field.type.dtype, field.count, record.offsets[name]
                    )
                    for name, field in record.fields.items()
                }
            case lib.MemberOp():
                return Buffer.of(self.values[op.object][op.field.data])
            case lib.NullOp():
                return None
            case lib.IsNullOp():
                return np.asarray(self.values[op.reference] is None)
            case lib.AddressOp():
                return np.int64(self.values[op.buffer].data.ctypes.data)
            case lib.DistanceOp():
                origin, end = (self.values[each].data.ctypes.data for each in op.operands)
                return np.int32(end - origin if abs(end - origin) < 2**31 else 2**31 - 1)
            case lib.SupportsOp():
                return np.True_
            case lib.ThreadsOp():
                return np.int64(_THREADS)
        return super().compute(op)

    def _call_function(self, op: lib.CallLike) -> None:
        def passed(actual: lib.Actual) -> Any:
            value, at = (
                None if actual.value is None else self.values[actual.value],
                self.index(actual.at),
            )
            return (
                at
                if actual.value is None
                else value.data[at:]
                if isinstance(value, Buffer)
                else value
            )

        arguments = [*map(passed, op.actuals)]
        if isinstance(op, lib.LaunchOp):
            # Backwards, so that nothing can rely on an order.
            count, *rest = arguments
            result = max(self.call(op.symbol, at, *rest) for at in reversed(range(int(count))))
        elif isinstance(op, lib.GridOp):
            self.call(op.symbol, *arguments)
            result = np.int32(Status.OK)
        else:
            result = self.call(op.symbol, *arguments)
        if op.result is not None:
            self.values[op.result] = (
                Buffer.of(result) if isinstance(op.result.type, BufferType) else result
            )


def _bytes(array: Array) -> Array:
    return array.view(np.uint8)


def _text(array: Array) -> bytes:
    return array.tobytes().partition(b"\0")[0]


def _memmove(target: Array, source: Array, count: int) -> None:
    _bytes(target)[np.arange(count)] = _bytes(source)[np.arange(count)]


def _fopen(path: Array, mode: Array) -> IO[bytes] | None:
    with suppress(OSError):
        return open(_text(path), {b"rb": "rb", b"wbx": "xb"}[_text(mode)])  # noqa: PTH123
    return None


def _fread(target: Array, width: int, count: int, file: IO[bytes]) -> int:
    content = np.frombuffer(file.read(int(width * count)), np.uint8)
    _memmove(target, content, content.size)
    return content.size // int(width)


def _succeeds(action: Callable[..., object]) -> Callable[..., Any]:
    def attempt(*paths: Array) -> np.int32:
        with suppress(OSError):
            action(*map(_text, paths))
            return np.int32(0)
        return np.int32(-1)

    return attempt


_LIBC: Mapping[str, Callable[..., Any]] = {
    "memmove": _memmove,
    "memcpy": _memmove,
    "strlen": lambda text: len(_text(text)),
    "fopen": _fopen,
    "fclose": lambda file: np.int32(file.close() or 0),
    "fread": _fread,
    "fwrite": lambda x, width, n, file: file.write(_bytes(x)[: width * n].tobytes()) // int(width),
    "rename": _succeeds(os.rename),
    "remove": _succeeds(os.remove),
}


def run_library(module: ModuleOp, calls: Sequence[Sequence[Array]]) -> list[Array]:
    """The outputs of the last of some calls, with the model's own weights and state.

    They go to `NAME_run`, or to the network itself while that has no entries yet.
    """
    library, roles = LibraryInterpreter(module), lib.serving(module)
    function = roles.get("C run") or roles["network run"]
    assert function.interface is not None
    interface = function.interface.data
    if interface.parameters and "get" in roles:
        flat = interface.parameters.flat(dtype_of(roles["get"].args[1]))
        _succeed(library.call(f"{lib.name_of(module)}_weights_set", None, flat))

    def run(inputs: Sequence[Array], known: dict[str, int]) -> list[Array]:
        sizes = Interpreter(known)
        outputs = [unwritten(sizes.numbers(each.shape), each.dtype) for each in interface.outputs]
        arrays = [read_only(each.flatten()) for each in inputs] + [y.reshape(-1) for y in outputs]
        _succeed(library.call_network(function, sizes.sizes, arrays) or library.fault)
        return outputs

    return [with_sizes(interface, inputs, partial(run, inputs)) for inputs in calls][-1]


def _succeed(status: int) -> None:
    if status != Status.OK:
        raise FailedCheckError(Status(status))
