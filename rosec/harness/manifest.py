"""`NAME.json`: how to call generated code."""

import ast
import json
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.machine import Machine, machine_for

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max}


def evaluate_extent(extent: int | str, dims: Mapping[str, int]) -> int:
    """The value of an extent. Its text comes from a file, so it is never handed to `eval`."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name) if name in dims:
                return dims[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(func=ast.Name(id=name), args=operands) if name in _FUNCTIONS:
                return reduce(_FUNCTIONS[name], map(value, operands))
        raise RosecError(f"the extent '{extent}' is not an expression of {list(dims)}")

    if isinstance(extent, int):
        return extent
    return dims[extent] if extent in dims else value(ast.parse(extent, mode="eval").body)


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def shape_for(self, dims: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(evaluate_extent(extent, dims) for extent in self.shape)

    def __str__(self) -> str:
        return f"'{self.name}' {self.dtype}[{', '.join(map(str, self.shape))}]"

    def converted(self, given: Array) -> Array:
        """`given` as the code reads it. Floats may be rounded; any other value has to survive."""
        with np.errstate(all="ignore"):
            array = np.asarray(given, dtype=self.dtype, order="C")
        if self.dtype.kind != "f" and not np.array_equal(array, given):
            raise RosecError(f"input {self} cannot hold the {given.dtype} values given")
        return array


@dataclass(frozen=True)
class Room:
    """What one element of the last output, `used`, is about."""

    room: int | str
    ample: int | str
    axes: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Call:
    """The arguments of one `NAME_run`, with the outputs not yet written."""

    dims: list[int]
    inputs: list[Array]
    outputs: list[Array]


@dataclass(frozen=True)
class Manifest:
    name: str
    target: str
    machine: Machine
    symbol: str
    dims: tuple[str, ...]
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    weights_file: str | None
    weight_bytes: int
    scratch_bytes: int | str
    """On `mcu`, the arena. On hosts it may be an expression of the dimensions."""
    batch: str | None
    """The dimension to vary when more samples are wanted: the batch, or failing that the first."""
    function: str = "run"
    """The one that this describes."""
    reset: str | None = None
    """The symbol that clears the state, if there is one."""
    state_bytes: int = 0
    training_bytes: int = 0
    rooms: tuple[Room, ...] = ()
    caller: str = ""
    """C that defines the symbol, where the library does not."""

    @classmethod
    def parse(cls, text: bytes, function: str = "run") -> Self:
        def arguments(entries: list[dict[str, Any]]) -> tuple[Argument, ...]:
            return tuple(Argument(e["name"], np.dtype(e["dtype"]), (*e["shape"],)) for e in entries)

        fields = json.loads(text)
        run = fields["functions"][function]
        return cls(
            name=fields["name"],
            target=fields["target"],
            machine=machine_for(fields["cpu"]),
            symbol=run["symbol"],
            dims=tuple(run["dims"]),
            inputs=arguments(run["inputs"]),
            outputs=arguments(run["outputs"]),
            weights_file=fields["weights_file"],
            weight_bytes=fields["weight_bytes"],
            scratch_bytes=run.get("scratch_bytes", fields["scratch_bytes"]),
            batch=run["batch"] or next(iter(run["dims"]), None),
            function=function,
            reset=fields.get("reset"),
            state_bytes=fields.get("state_bytes", 0),
            training_bytes=fields.get("training_bytes", 0),
            rooms=tuple(Room(e["room"], e["ample"], e["axes"]) for e in run.get("used", ())),
        )

    def call_with(self, inputs: Sequence[Array], needed: Sequence[int] = ()) -> Call:
        """Check `inputs` against the interface, since the generated C has only their addresses.

        Each room is ample, or what is `needed` if that is more.
        """
        if len(inputs) != len(self.inputs):
            expected = ", ".join(map(str, self.inputs)) or "none"
            raise RosecError(f"{len(inputs)} inputs were given, but the model's are: {expected}")
        dims = self._dims_of(inputs)
        for each, least in zip(self.rooms, needed or [0] * len(self.rooms), strict=True):
            if isinstance(each.room, str):
                dims[each.room] = max(evaluate_extent(each.ample, dims), least)
        shapes = [output.shape_for(dims) for output in self.outputs]
        for output, shape in zip(self.outputs, shapes, strict=True):
            if min(shape, default=0) < 0:
                raise RosecError(f"the inputs are too small: output {output} would be {[*shape]}")
        return Call(
            dims=[dims[name] for name in self.dims],
            inputs=[a.converted(x) for a, x in zip(self.inputs, inputs, strict=True)],
            outputs=[np.empty(s, a.dtype) for a, s in zip(self.outputs, shapes, strict=True)],
        )

    def _dims_of(self, inputs: Sequence[Array]) -> dict[str, int]:
        pairs = list(zip(self.inputs, inputs, strict=True))
        dims: dict[str, int] = {}
        for argument, array in pairs:
            if array.ndim != len(argument.shape):
                raise RosecError(f"input {argument} was given shape {[*array.shape]}")
            for extent, size in zip(argument.shape, array.shape, strict=True):
                if isinstance(extent, str) and extent in self.dims:
                    dims.setdefault(extent, size)
        for argument, array in pairs:
            if array.shape != argument.shape_for(dims):
                where = "".join(f", with {name} = {size}" for name, size in dims.items())
                raise RosecError(f"input {argument} was given shape {[*array.shape]}{where}")
        return dims
