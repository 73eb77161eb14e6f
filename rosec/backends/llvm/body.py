"""The operations of one function as instructions. A loop over lanes becomes one trip on vectors."""

from dataclasses import dataclass, field

from xdsl.ir import Attribute, Block, Operation, SSAValue

from rosec.backends.library import Library, purpose_of
from rosec.backends.llvm import arithmetic, dots, features, threads
from rosec.backends.llvm.indices import Indices
from rosec.backends.llvm.ir import (
    NULL,
    TRUE,
    FunctionBuilder,
    Value,
    integer,
    integers,
    literal,
    memory_type,
    register_type,
)
from rosec.backends.llvm.memory import Memory, Place
from rosec.backends.llvm.target import Target
from rosec.backends.llvm.transposer import Transposer
from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Size, Variable
from rosec.dialects.status import Status
from rosec.dialects.syntax import DTYPES
from rosec.dialects.transposes import trips
from rosec.dialects.types import BufferType, IndexType, dtype_of, extent_of, type_of, variable
from rosec.machine import machine_for


@dataclass
class Module:
    """What the functions of one file share."""

    library: Library
    declarations: set[str] = field(default_factory=set)
    outlined: list[str] = field(default_factory=list)


def _type(type: Attribute | None) -> str:
    if isinstance(type, IndexType | lib.SizeType):
        return "i64"
    return "void" if type is None else register_type(DTYPES[type]) if type in DTYPES else "ptr"


class Body:
    def __init__(self, module: Module, source: lib.FuncOp) -> None:
        self._module, self._library, self._source = module, module.library, source
        self._machine = machine_for(source.cpu.data) if source.cpu else module.library.machine
        self._function = function = FunctionBuilder(module.declarations)
        self._indices = Indices(function)
        self._memory = Memory(function, self._indices)
        self._values: dict[SSAValue, Value] = {}
        self._lane: Variable | None = None
        self._block: Value | None = None
        """On the heap, which every return frees."""

    def definition(self) -> str:
        source, is_public = self._source, self._source.linkage == lib.Linkage.PUBLIC
        for argument, parameter in source.parameters.items():
            is_apart = source.is_kernel and isinstance(argument.type, BufferType)
            attributes = [
                "noalias",
                "nocapture",
                *["readonly"] * (not parameter.is_written),
            ] * is_apart
            self._bind(
                argument,
                self._function.parameter(_type(argument.type), argument.name_hint, attributes),
            )
        self._write(body_of(source))
        linkage = "" if is_public else "internal "
        head = f"{linkage}{_type(source.returns)} @{self._library.symbols[source.symbol]}"
        purpose = purpose_of(source)
        members = [each.cpu for each in self._library.machine.members]
        group = 1 + members.index(source.cpu.data) if source.cpu and members else 0
        return f"; {purpose}\n" * bool(purpose) + self._function.text(head, group)

    def _bind(self, source: SSAValue, value: Value) -> None:
        self._values[source] = value
        if isinstance(source.type, IndexType):
            self._indices.bind(variable(source), value)
        elif isinstance(source.type, lib.SizeType):
            self._indices.bind(Size(source.type.data), value)

    def _write(self, block: Block) -> None:
        for op in block.ops:
            if op.regions:
                self._control(op)
            elif (result := self._instruction(op)) is not None:
                self._bind(op.results[0], result)

    def _place(self, op: loop.LoadOp | loop.StoreOp | loop.ViewOp) -> Place:
        return Place(self._values[op.buffer], dtype_of(op.buffer), op.indices[0])

    def _instruction(self, op: Operation) -> Value | None:
        match op:
            case scalar.ConstantOp():
                return literal(op.value)
            case scalar.ApplyOp() if dots.is_accumulated(op):
                pass
            case scalar.ApplyOp() if found := dots.match(op):
                name, sources = found
                operands = [self._values[source] for source in sources]
                return dots.accumulate(self._function, self._machine, name, *operands)
            case scalar.ApplyOp():
                operands = [self._values[operand] for operand in op.operands]
                types = dtype_of(op.operands[-1]), dtype_of(op.result)
                may_fuse = not self._library.options.reproducible
                return arithmetic.apply(
                    self._function, op.function.data, operands, *types, may_fuse
                )
            case scalar.FromIndexOp() | scalar.LetOp():
                return self._indices.value(op.indices[0])
            case scalar.ToIndexOp():
                return self._values[op.value]
            case loop.LoadOp():
                return self._memory.load(self._place(op), self._lane)
            case loop.StoreOp():
                self._memory.store(self._values[op.value], self._place(op), self._lane)
            case loop.ViewOp():
                return self._memory.address(self._place(op))
            case loop.LocalOp():
                return self._on_stack(op.result)
            case loop.ProbeOp():
                self._function.perform("rosec_probe", integer(op.number.data, "i32"))
            case loop.YieldOp():
                pass
            case _:
                return self._of_library(op)
        return None

    def _of_library(self, op: Operation) -> Value | None:
        function, operands = self._function, [self._values[each] for each in op.operands]
        match op:
            case lib.GetOp():
                return Value(f"@{self._library.symbols[op.symbol]}", "ptr")
            case lib.OwnOp():
                return Value(f"@own_{op.result.type.data}", "ptr")
            case lib.MemberOp():
                assert isinstance(op.object.type, lib.ObjectType)
                offset = self._library.records[op.object.type.data].offsets[op.field.data]
                return function.offset(operands[0], "i8", integer(offset), op.field.data)
            case lib.NullOp():
                return NULL
            case lib.IsNullOp():
                return function.binary("icmp eq", operands[0], NULL, "is_null")
            case lib.AddressOp():
                return function.convert("ptrtoint", operands[0], "i64")
            case lib.SupportsOp():
                member = machine_for(op.cpu.data)
                return features.has_all(function, member.arch, Target.among_others(member).needs)
            case lib.ThreadsOp():
                return function.convert("sext", function.call("i32", "omp_get_max_threads"), "i64")
            case lib.CallLike():
                return self._call(op)
            case lib.NewOp():
                return self._malloc(integer(self._library.records[op.result.type.data].bytes))
            case lib.AllocateOp():
                self._allocate(op)
            case lib.PublishOp():
                function.statement(f"store {operands[0]}, {operands[1]}")
            case lib.DeleteOp():
                function.perform("free", operands[0])
            case lib.ExitOp():
                self._return_if(operands[0], integer(op.status, "i32"), op.status.name.lower())
            case lib.CheckOp():
                has_failed = function.binary("icmp ne", operands[0], integer(Status.OK, "i32"))
                self._return_if(has_failed, operands[0], "failed")
            case lib.ReturnOp():
                self._return(*operands)
            case _:
                raise NotImplementedError(f"{op.name} has no LLVM form")
        return None

    def _return(self, result: Value | None = None) -> None:
        if self._block:
            self._function.perform("free", self._block)
        self._function.statement(f"ret {result or 'void'}")

    def _return_if(self, condition: Value, result: Value, hint: str) -> None:
        with self._function.leaving_if(condition, hint):
            self._return(result)

    def _on_stack(self, buffer: SSAValue) -> Value:
        size = type_of(buffer).size
        assert isinstance(size, int)
        element = memory_type(dtype_of(buffer))
        return self._function.alloca(element, size, lib.ALIGNMENT, buffer.name_hint)

    def _malloc(self, length: Value) -> Value:
        block = self._function.call("ptr", "malloc", length, hint="block")
        has_failed = self._function.binary("icmp eq", block, NULL)
        self._return_if(has_failed, integer(Status.ERROR_MEMORY, "i32"), "no_memory")
        return block

    def _allocate(self, op: lib.AllocateOp) -> None:
        if not op.on_heap:
            self._values.update({buffer: self._on_stack(buffer) for buffer in op.results})
            return
        function, (*starts, total) = self._function, op.offsets
        # glibc's aligned_alloc is slower, and fragments the heap until each call faults pages in.
        self._block = block = self._malloc(self._indices.value(total + lib.ALIGNMENT))
        negated = function.binary("sub", integer(0), function.convert("ptrtoint", block, "i64"))
        slack = function.binary("and", negated, integer(lib.ALIGNMENT - 1), "slack")
        aligned = function.offset(block, "i8", slack, "aligned")
        for buffer, start in zip(op.results, starts, strict=True):
            offset = self._indices.value(start)
            self._values[buffer] = function.offset(aligned, "i8", offset, buffer.name_hint or "at")

    def _actual(self, actual: lib.Actual) -> Value:
        value, at = actual
        if value is None:
            return self._indices.value(at)
        if isinstance(value.type, BufferType):
            return self._memory.address(Place(self._values[value], dtype_of(value), at))
        return self._values[value]

    def _call(self, op: lib.CallLike) -> Value | None:
        function, callee = self._function, self._library.functions[op.symbol]
        name, result = self._library.symbols[op.symbol], _type(callee.returns)
        arguments = [*map(self._actual, op.actuals)]
        if isinstance(op, lib.LaunchOp):
            thunk = f"@{name}.thread{len(self._module.outlined)}"
            outlined = FunctionBuilder(self._module.declarations)
            self._module.outlined.append(threads.thunk(outlined, thunk, name, arguments))
            return threads.launch(function, thunk, arguments)
        text = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if callee.linkage == lib.Linkage.EXTERNAL:
            text = function.call_text(result, name, arguments)
        if layer := purpose_of(op):
            function.statement(f"; {layer}")
        if op.result is not None:
            return function.assign(text, result, None, "result")
        function.statement(text)
        return None

    def _control(self, op: Operation) -> None:
        function = self._function
        match op:
            case loop.ForOp() if op.transposes:
                Transposer(function, self._indices, self._memory).copy(op, self._lane, self._place)
            case loop.ForOp():
                self._for(op)
            case loop.LanesOp():
                self._lane = variable(op.index)
                self._bind(op.index, integers(range(trips(self._lane))))
                self._write(body_of(op))
                self._lane = None
            case loop.WhileOp():
                with function.repeating() as end:
                    function.break_unless(self._flag(op.flag), end)
                    self._write(body_of(op))
            case loop.IfOp():
                self._branch(flag := self._flag(op.flag), op.then.block)
                if op.otherwise.block.first_op:
                    self._branch(function.binary("xor", flag, TRUE, "not"), op.otherwise.block)

    def _branch(self, condition: Value, block: Block) -> None:
        leaves = isinstance(block.last_op, lib.ReturnOp)
        with (
            self._function.leaving_if(condition, "leave")
            if leaves
            else self._function.only_if(condition)
        ):
            self._write(block)

    def _flag(self, flag: SSAValue) -> Value:
        if not isinstance(flag.type, BufferType):
            return self._values[flag]
        return self._memory.load(Place(self._values[flag], dtype_of(flag), 0), None)

    def _widened(self, source: SSAValue) -> Value:
        lanes = None if self._lane is None else trips(self._lane)
        return self._function.splat(self._values[source], lanes)

    def _for(self, op: loop.ForOp) -> None:
        initial, extent = [*map(self._widened, op.operands)], extent_of(op.index)
        count, always_runs = self._indices.value(extent), index.at_most(1, extent)
        hint = op.index.name_hint
        with self._function.counting(count, hint, initial, always_runs=always_runs) as trip:
            for argument, value in zip(body_of(op).args, [trip.index, *trip.carried], strict=True):
                self._bind(argument, value)
            self._write(body_of(op))
            trip.following = [*map(self._widened, yielded(body_of(op)))]
        for result, value in zip(op.results, trip.results, strict=True):
            self._bind(result, value)
