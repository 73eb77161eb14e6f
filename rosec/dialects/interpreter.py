"""The meaning of `nn`, in numpy: the constant folder, and a reference for compiled code."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import functions, index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim, Size, Symbol
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.nn.base import integers
from rosec.dialects.status import Status
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of, extent_of, shape_of
from rosec.errors import RosecError

T = TypeVar("T")

_MOST_ROOM = 2**24


def interpret(module: ModuleOp, inputs: Sequence[Array]) -> list[Array]:
    """Run a module of `nn` operations."""
    values = after_running(module, inputs).values
    return [values[value] for value in yielded(body_of(entry_function(module)))]


def after_running(module: ModuleOp, inputs: Sequence[Array]) -> "Interpreter":
    """With the sizes of the call, and all its values."""

    def run(sizes: dict[str, int]) -> Interpreter:
        (interpreter := Interpreter(sizes)).run_block(body_of(entry_function(module)), inputs)
        return interpreter

    return with_sizes(Interface.of(module), inputs, run)


def with_sizes(
    interface: Interface, inputs: Sequence[Array], run: Callable[[dict[str, int]], T]
) -> T:
    """As generated code does, it runs again while the growing room is too small."""
    sizes = sizes_of(interface, inputs)
    while True:
        try:
            return run(sizes)
        except functions.FailedCheckError as error:
            if error.status != Status.ERROR_ROOM or interface.growing is None:
                raise
        if (room := 2 * sizes[interface.growing[0]]) > _MOST_ROOM:
            raise functions.FailedCheckError(Status.ERROR_MEMORY)
        sizes = sizes_of(interface, inputs, room)


def sizes_of(interface: Interface, inputs: Sequence[Array], grown: int = 0) -> dict[str, int]:
    """The symbolic dimensions of a call, which is refused if the model does not take it."""
    sizes = {
        atom.name: extent
        for argument, array in zip(interface.inputs, inputs, strict=True)
        for dim, extent in zip(argument.shape, array.shape, strict=False)
        if isinstance(atom := index.as_atom(dim), Size)
    }
    interpreter = Interpreter(sizes)
    for argument, array in zip(interface.inputs, inputs, strict=True):
        if array.shape != interpreter.numbers(argument.shape) or array.dtype != argument.dtype:
            raise RosecError(
                f"input '{argument.name}' is {array.dtype}{list(array.shape)}, "
                f"but the model takes {argument.dtype}{list(argument.shape)}"
            )
    for room in interface.rooms:
        if isinstance(atom := index.as_atom(room.extent), Size):
            interpreter.sizes[atom.name] = sizes[atom.name] = interpreter.number(room.ample)
    if interface.growing:
        name, first = interface.growing
        interpreter.sizes[name] = sizes[name] = grown or interpreter.number(first)
    for requirement in interface.requirements:
        if interpreter.number(requirement.margin) < 0:
            raise RosecError(f"the model does not take these sizes: {requirement.reason}")
    return sizes | {name: interpreter.number(dim) for name, dim in interface.derived}


class Interpreter:
    def __init__(self, sizes: dict[str, int] | None = None) -> None:
        self.sizes = sizes or {}
        self.values: dict[Any, Any] = {}

    def number(self, dim: Dim) -> int:
        def value_of(symbol: Symbol) -> Any:
            return self.sizes[symbol.name] if isinstance(symbol, Size) else self.values[symbol.key]

        return int(index.evaluate(dim, value_of))

    def numbers(self, dims: Sequence[Dim]) -> tuple[int, ...]:
        return tuple(map(self.number, dims))

    def run_block(self, block: Block, arguments: Sequence[Any]) -> list[Array]:
        self.values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            if op is not block.last_op:
                results = self.run(op, [self.values[value] for value in op.operands])
                self.values.update(zip(op.results, results, strict=True))
        return [self.values[value] for value in yielded(block)]

    def run(self, op: Operation, operands: list[Array]) -> list[Array]:
        match op:
            case nn.IfOp():
                return self.run_block((op.then if operands[0] else op.otherwise).block, ())
            case nn.WhileOp():
                while operands[0]:
                    operands = self.run_block(body_of(op), operands)
                return operands
            case nn.ScanOp():
                return self._scan(op, operands)
        with np.errstate(all="ignore"):
            return [np.asarray(self._compute(op, operands))]

    def _scan(self, op: nn.ScanOp, carried: list[Array]) -> list[Array]:
        stacks = [self._empty(value) for value in op.results[len(carried) :]]
        for step in range(self.number(extent_of(op.index))):
            results = self.run_block(body_of(op), [step, *carried])
            carried = results[: len(carried)]
            for stack, value in zip(stacks, results[len(carried) :], strict=True):
                stack[step] = value
        return carried + stacks

    def _empty(self, value: SSAValue) -> Array:
        return np.empty(self.numbers(shape_of(value)), dtype_of(value))

    def _compute(self, op: Operation, operands: list[Array]) -> Any:
        if isinstance(op, nn.RequantizeOp):  # also run on the bounds of sums, with no sizes known
            return op.formula(_apply, np.array, *operands)
        shape, dtype = self.numbers(shape_of(op.results[0])), dtype_of(op.results[0])
        if 0 in shape:
            return np.empty(shape, dtype)
        match op:
            case nn.ConstantOp():
                return op.data.array
            case nn.IotaOp():
                return np.arange(shape[0], dtype=dtype)
            case nn.IndexOp():
                return np.array(self.number(op.indices[0]), dtype)
            case nn.MapOp():
                return functions.compute(op.function.data, operands, dtype)
            case nn.ReduceOp():
                return _reduce(op.function.data, operands[0], integers(op.axes))
            case nn.ContractOp():
                wide = map(_widen, operands)
                return np.einsum(op.equation.data, *wide, optimize=True).astype(dtype)
            case nn.ConvOp():
                return _convolve(op, *map(_widen, operands)).astype(dtype)
            case nn.PoolOp():
                window, steps = integers(op.window), integers(op.strides)
                windows = _windows(operands[0], window, steps, integers(op.dilations))
                return _reduce(op.function.data, windows, tuple(range(-len(window), 0)))
            case nn.ReshapeOp():
                return operands[0].reshape(shape)
            case nn.TransposeOp():
                return operands[0].transpose(integers(op.permutation))
            case nn.BroadcastOp():
                return np.broadcast_to(operands[0], shape)
            case nn.SliceOp():
                ranges = zip(self.numbers(op.starts.data), integers(op.steps), shape, strict=True)
                return operands[0][tuple(_slice(*bounds) for bounds in ranges)]
            case nn.PadOp():
                padded = np.full(shape, operands[1])
                inside = zip(self.numbers(op.before.data), operands[0].shape, strict=True)
                padded[tuple(slice(start, start + count) for start, count in inside)] = operands[0]
                return padded
            case nn.ConcatOp():
                return np.concatenate(operands, op.axis.data)
            case nn.GatherOp():
                return operands[0][_clamp(operands[1:], operands[0].shape)]
            case nn.ScatterOp():
                return _scatter(op.function.data, operands[0], operands[1], operands[2:])
        raise NotImplementedError(f"{op.name} cannot be interpreted")


def _apply(function: str, *operands: Array, dtype: DType | None = None) -> Array:
    return functions.compute(function, operands, dtype or operands[0].dtype)


def _slice(start: int, step: int, count: int) -> slice:
    stop = start + step * count
    return slice(start, stop if stop >= 0 else None, step)


def _widen(array: Array) -> Array:
    """Sums of floats run in double precision, so that their order hardly matters."""
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def ufunc_of(reducer: str) -> Any:
    return functions.FUNCTIONS[reducer].compute


def _reduce(reducer: str, array: Array, axes: tuple[int, ...]) -> Array:
    wide = _widen(array)
    initial = functions.identity(reducer, wide.dtype)[()]
    reduced = ufunc_of(reducer).reduce(wide, axes, dtype=wide.dtype, initial=initial)
    return np.asarray(reduced).astype(array.dtype)


def _windows(
    array: Array, window: Sequence[int], steps: Sequence[int], gaps: Sequence[int]
) -> Array:
    """`[leading..., positions..., window...]`, for a window over the last axes."""
    spans = [(width - 1) * gap + 1 for width, gap in zip(window, gaps, strict=True)]
    view: Callable[..., Array] = sliding_window_view
    every = view(array, spans, axis=tuple(range(-len(window), 0)))
    leading = [1] * (array.ndim - len(window))
    return every[tuple(slice(None, None, step) for step in (*leading, *steps, *gaps))]


def _convolve(op: nn.ConvOp, image: Array, weight: Array) -> Array:
    rank, groups = image.ndim - 2, op.groups.data
    windows = _windows(image, weight.shape[2:], integers(op.strides), integers(op.dilations))
    summed = (1, *range(-rank, 0))
    parts = [
        np.tensordot(channels, filters, (summed, summed))
        for channels, filters in zip(
            np.split(windows, groups, axis=1), np.split(weight, groups), strict=True
        )
    ]
    return np.moveaxis(np.concatenate(parts, axis=-1), -1, 1)


def _clamp(coordinates: Sequence[Array], shape: tuple[int, ...]) -> tuple[Array, ...]:
    return tuple(np.clip(c, 0, extent - 1) for c, extent in zip(coordinates, shape, strict=True))


def _scatter(function: str, array: Array, updates: Array, coordinates: Sequence[Array]) -> Array:
    offsets = sum(
        c * int(np.prod(array.shape[axis + 1 :]))
        for axis, c in enumerate(_clamp(coordinates, array.shape))
    )
    offsets = np.broadcast_to(offsets, updates.shape).ravel()
    result = array.flatten()
    if function == "set":
        np.put(result, offsets, updates.ravel())
    else:
        ufunc_of(function).at(result, offsets, updates.ravel())
    return result.reshape(array.shape)
