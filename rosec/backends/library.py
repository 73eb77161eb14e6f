"""A finished library as every printer sees it: its symbols, and the identifiers that they get."""

import json
import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.backends.names import Namespace, comment_text
from rosec.dialects import functions, index, lib, loop, scalar
from rosec.dialects.base import source_name
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface
from rosec.dialects.status import Status
from rosec.dialects.training import OPTIMIZER
from rosec.dialects.types import BufferType, dtype_of
from rosec.errors import NotLoweredError
from rosec.machine import Machine
from rosec.options import Options
from rosec.version import __version__

_OF_FORTRAN = ("weights", "state", "state_bytes", "parameters", "onnx_real32", "onnx_real64")
_LONGEST_COMMENT = 2000
_LONGEST_SYMBOL = 50
"""With a prefix and a number, it is within Fortran's 63 characters."""


class Library:
    def __init__(
        self, module: ModuleOp, options: Options, machine: Machine, dots: tuple[str, ...] = ()
    ) -> None:
        """`dots` are the dot products that the printer can spell."""
        self.module, self.options, self.machine = module, options, machine
        self.name, self.roles, self.records = (
            lib.name_of(module),
            lib.serving(module),
            lib.records_of(module),
        )
        self.functions = lib.functions_of(module)
        self.defined = [f for f in self.functions.values() if f.linkage != lib.Linkage.EXTERNAL]
        self.exported = [f for f in self.defined if f.linkage == lib.Linkage.PUBLIC]
        self.constants = {
            op.sym_name.data: op for op in module.ops if isinstance(op, lib.ConstantOp)
        }
        self.ways = {
            role.removeprefix("C "): function.interface.data
            for role, function in self.roles.items()
            if role.startswith("C ") and function.interface
        }
        """`run`, then any `run_parallel`, `run_device`, derivatives and their `_parallel` ways."""
        self.interface = self.ways["run"]
        self.extras = json.loads(self.interface.extras)
        for function in self.defined:
            for op in function.body.walk():
                _check_printable(op, dots)
        calls = (op for op in module.walk() if isinstance(op, loop.CallOp))
        self.microkernels = sorted({call.microkernel.data.name for call in calls})
        self._choose_names()

    def _choose_names(self) -> None:
        """The caller's names come first."""
        suffixes = [
            *_OF_FORTRAN,
            *[OPTIMIZER] * self.has_optimizer,
            *self.training_records,
            *(status.name for status in Status),
        ]
        taken = [self.name, *(f"{self.name}_{each}" for each in suffixes)]
        taken += (f.symbol for f in self.defined if f.linkage != lib.Linkage.PRIVATE)
        taken += (f"rosec_{name}" for name in self.microkernels)
        self.public = Namespace(taken)
        """No function's own names may hide these."""
        self.scope = Namespace(outer=self.public)
        self._arguments: dict[Hashable, str] = {}
        for interface in self.ways.values():
            self.argument_names(interface), self.size_names(interface)
        self.symbols: dict[str, str] = {}
        for symbol, function in self.functions.items():
            is_own = function.linkage != lib.Linkage.PRIVATE
            self.symbols[symbol] = symbol if is_own else self._claim(symbol, "layer_")
        self.symbols |= {symbol: self._claim(symbol, "w_") for symbol in self.constants}

    def _claim(self, symbol: str, prefix: str) -> str:
        """A long name loses its start, but not the prefix that keeps it clear of any library's."""
        prefix *= symbol.startswith(prefix)
        return self.scope.claim(symbol.removeprefix(prefix), prefix=prefix, longest=_LONGEST_SYMBOL)

    def _argument(self, key: Hashable, wish: str, fallback: str) -> str:
        if key not in self._arguments:
            self._arguments[key] = self.scope.claim(wish, fallback)
        return self._arguments[key]

    def argument_names(self, interface: Interface) -> list[str]:
        """An argument that several functions have has the same name in each."""
        names, seen = [], Counter[Hashable]()
        for position, argument in enumerate(interface.arguments):
            role = "input" if position < len(interface.inputs) else "output"
            seen[key := (role, argument.name)] += 1
            names.append(self._argument((key, seen[key]), argument.name, role))
        return names

    def size_names(self, interface: Interface) -> dict[str, str]:
        return {size: self._argument(size, size, "size") for size in interface.dims}

    def object_name(self, record: str) -> str:
        """Of an argument beside a model's own, which keep their names."""
        return self._argument(("object", record), record, record)

    def parameter_names(self, function: lib.FuncOp) -> dict[SSAValue, str]:
        """Those that the header shows too."""
        if function.interface is None:
            scope = Namespace(outer=self.public)
            return {each: scope.claim(each.name_hint or "", "x") for each in function.args}
        arrays = iter(self.argument_names(function.interface.data))
        sizes, names = self.size_names(function.interface.data), {}
        for each in function.args:
            if isinstance(each.type, BufferType):
                names[each] = next(arrays)
            elif isinstance(each.type, lib.SizeType):
                names[each] = sizes[each.type.data]
            elif isinstance(each.type, lib.ObjectType):
                names[each] = self.object_name(each.type.data)
        return names

    def extents_text(self, interface: Interface, extents: Iterable[Dim]) -> str:
        """For a comment, with the sizes under the names that the code gives them."""
        names = {index.Size(s): index.size(name) for s, name in self.size_names(interface).items()}
        return ", ".join(index.render(index.substitute(dim, names)) for dim in extents)

    def launched_arrays(self, op: lib.LaunchOp) -> tuple[list[SSAValue], list[SSAValue]]:
        """Those that its callee only reads, and those that it writes."""
        read, written = list[SSAValue](), list[SSAValue]()
        formals = self.functions[op.symbol].parameter_list.data
        for (value, _), formal in zip(op.actuals, formals, strict=True):
            if value and isinstance(value.type, BufferType):
                (written if formal.is_written else read).append(value)
        return read, written

    def status_name(self, status: Status) -> str:
        return f"{self.name.upper()}_{status.name}"

    @property
    def top_down(self) -> list[lib.FuncOp]:
        """The defined functions, each after its callers, and layers in the order of their calls."""
        postorder: dict[lib.FuncOp, None] = {}

        def visit(function: lib.FuncOp) -> None:
            if function not in postorder and function.linkage != lib.Linkage.EXTERNAL:
                calls = [op for op in function.walk() if isinstance(op, lib.CallLike)]
                for call in reversed(calls):
                    visit(self.functions[call.symbol])
                postorder[function] = None

        called = {op.symbol for op in self.module.walk() if isinstance(op, lib.CallLike)}
        for function in reversed(self.defined):
            if function.symbol not in called:
                visit(function)
        return [*reversed(postorder)]

    def reached_from(self, roots: Iterable[lib.FuncOp]) -> set[lib.FuncOp]:
        """Those and all that they call, short of a grid, which runs on the other side."""
        waiting, found = [*roots], set[lib.FuncOp]()
        while waiting:
            if (function := waiting.pop()) not in found:
                found.add(function)
                calls = (op for op in function.walk() if isinstance(op, lib.CallOp | lib.LaunchOp))
                waiting += (self.functions[op.symbol] for op in calls)
        return found

    @property
    def parallel(self) -> bool:
        return "run_parallel" in self.ways

    @property
    def has_optimizer(self) -> bool:
        """Whether callers make and hold such objects."""
        return "start optimizer" in self.roles

    def has_own(self, record: str) -> bool:
        """Whether there is a static instance."""
        return not (record.endswith(OPTIMIZER) and (self.has_optimizer or self.is_firmware))

    @property
    def has_weights_file(self) -> bool:
        return "weights" in self.records

    @property
    def parameters(self) -> list[dict[str, Any]] | None:
        """As `NAME.json` lists them, if they can be replaced or have a gradient."""
        own = self.interface.parameters
        return self.extras.get("parameters") or (own.entries if own else None)

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(each["shape"]) for each in self.parameters or ())

    @property
    def image(self) -> lib.RecordOp | None:
        """The weights, if they are an image for firmware."""
        return next((x for x in self.records.values() if x.fingerprint is not None), None)

    @property
    def banner(self) -> str:
        return (
            f"The network '{self.name}', compiled by rosec {__version__} for "
            f"{self.machine.description}. Do not edit."
        )

    @property
    def provenance(self) -> list[str]:
        """The lines of the comment that a source file opens with."""
        facts = {"The model's SHA-256": "model_sha256", "Options": "options"}
        lines = (
            f"{title}: {self.extras[key]}" for title, key in facts.items() if key in self.extras
        )
        return [self.banner, *(comment_text(line, _LONGEST_COMMENT) for line in lines)]

    @property
    def weight_bytes(self) -> int:
        embedded = sum(op.data.array.nbytes for op in self.constants.values() if op.of_model)
        return embedded + (self.records["weights"].bytes if self.has_weights_file else 0)

    @property
    def stack_bytes(self) -> int | None:
        bounds = (each.stack.data for each in self.exported if each.stack is not None)
        return max(bounds, default=None)

    @property
    def is_firmware(self) -> bool:
        return "arena" in self.records

    @property
    def training_records(self) -> list[str]:
        """Of firmware. They are plain data, which the header declares in full."""
        others = ("arena", "weights", "state")
        return [name for name in self.records if self.is_firmware and name not in others]

    @property
    def training_bytes(self) -> int:
        """Of the library's own objects of those records."""
        return sum(self.records[name].bytes for name in filter(self.has_own, self.training_records))

    @property
    def hook_macro(self) -> str:
        """By which firmware names the function that `lib.hook` calls."""
        return f"{self.name.upper()}_LAYER_HOOK"

    @property
    def state_bytes(self) -> int:
        return self.records["state"].bytes if "state" in self.records else 0


def constants_read(functions: Iterable[lib.FuncOp]) -> set[str]:
    return {op.symbol for each in functions for op in each.walk() if isinstance(op, lib.GetOp)}


def purpose_of(op: Operation) -> str:
    """What a function does or a constant holds, fit for a comment."""
    note = op.note.data if isinstance(op, lib.FuncOp) and op.note else ""
    return ": ".join(comment_text(each, 400) for each in (source_name(op), note) if each)


def _check_printable(op: Operation, dots: tuple[str, ...]) -> None:
    if isinstance(op, scalar.ApplyOp):
        name, operand = op.function.data, dtype_of(op.operands[-1])
        if name not in dots and not functions.is_primitive(name, operand, dtype_of(op.result)):
            raise NotLoweredError(f"{name} of {operand} needs legalize-types and expand-math first")
    elif op.dialect_name() not in ("loop", "lib", "scalar") or isinstance(op, _UNPLACED):
        raise NotLoweredError(f"{op.name} has to be lowered before a back end can print it")


_UNPLACED = (loop.AllocOp, loop.PoolOp, loop.ConstantOp, loop.VariableOp, loop.RequireOp)
