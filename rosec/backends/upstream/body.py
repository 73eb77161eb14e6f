"""The operations of one function.

`scf` has no early return. So once a function may have returned, it carries a status that is
`_RUNNING` until it has, and whatever touches memory or may trap stands under a test of that.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import Pure

from rosec.backends.upstream import arithmetic, memory
from rosec.backends.upstream.emitter import INDEX, Emitter
from rosec.backends.upstream.indices import Indices
from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.base import body_of, yielded
from rosec.dialects.index import Dim, Size
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, IndexType, extent_of, type_of, variable
from rosec.errors import RosecError

_RUNNING = -1
_EXITS = (lib.ExitOp, lib.CheckOp, lib.ReturnOp)
_UNGUARDED = (*_EXITS, lib.AllocateOp, loop.LocalOp, loop.ViewOp)


def own_symbol(record: str, field: str) -> str:
    return f"own_{record}_{field}"


def _may_return(op: Operation) -> bool:
    return any(isinstance(each, _EXITS) for each in op.walk())


def _needs_guard(op: Operation) -> bool:
    return arithmetic.may_trap(op) or not (op.has_trait(Pure) or isinstance(op, _UNGUARDED))


class Body:
    def __init__(
        self,
        source: lib.FuncOp,
        functions: Mapping[str, lib.FuncOp],
        records: Mapping[str, lib.RecordOp],
        externals: dict[str, func.FuncOp],
    ) -> None:
        self._source, self._functions, self._records = source, functions, records
        self._entry = Block()
        self._emit = Emitter(self._entry, externals)
        self._indices = Indices(self._emit)
        self._values: dict[SSAValue, SSAValue] = {}
        self._objects: dict[SSAValue, dict[str, SSAValue]] = {}
        """An object is a memref for each of its fields."""
        self._status: SSAValue | None = None
        """None where the function is certain to be running."""

    def function(self) -> func.FuncOp:
        source, entry = self._source, self._entry
        if source.linkage == lib.Linkage.EXTERNAL or source.returns not in (None, lib.STATUS):
            raise RosecError(f"the function @{source.symbol} has no upstream form")
        for formal in source.args:
            types = self._types_of(formal, source)
            given = {key: entry.insert_arg(type, len(entry.args)) for key, type in types.items()}
            if isinstance(formal.type, lib.ObjectType):
                self._objects[formal] = {**given}
            else:
                self._bind(formal, given[""])
        self._write(body_of(source))
        results = [self._current_status()] if source.returns else []
        self._emit.add(func.ReturnOp(*results))
        signature = entry.arg_types, [each.type for each in results]
        visibility = None if source.linkage == lib.Linkage.PUBLIC else "private"
        function = func.FuncOp(source.symbol, signature, Region(entry), visibility)
        function.location = source.location
        return function

    def _types_of(self, formal: SSAValue, function: lib.FuncOp) -> dict[str, Attribute]:
        """Of what stands for an argument, by field if it is an object."""
        is_public = function.linkage == lib.Linkage.PUBLIC
        of_buffer = memory.whole_type if is_public else memory.part_type
        if isinstance(formal.type, lib.ObjectType):
            return {name: of_buffer(each.type) for name, each in self._fields(formal).items()}
        if isinstance(formal.type, BufferType):
            return {"": of_buffer(formal.type)}
        return {"": INDEX if isinstance(formal.type, IndexType | lib.SizeType) else formal.type}

    def _fields(self, object: SSAValue) -> dict[str, lib.FieldOp]:
        assert isinstance(object.type, lib.ObjectType)
        record = self._records.get(object.type.data)
        return record.fields if record else {}

    def _bind(self, source: SSAValue, value: SSAValue) -> None:
        self._values[source] = value
        value.name_hint = value.name_hint or source.name_hint
        if isinstance(source.type, IndexType):
            self._indices.bind(variable(source), value)
        elif isinstance(source.type, lib.SizeType):
            self._indices.bind(Size(source.type.data), value)

    def _write(self, block: Block) -> None:
        for needs_guard, ops in groupby(block.ops, _needs_guard):
            pending = [*ops]
            while pending and not (needs_guard and self._status):
                self._convert(pending.pop(0))
            # After an operation that may return, the rest needs a test of its own.
            while pending:
                count = next(
                    (n for n, op in enumerate(pending, 1) if _may_return(op)), len(pending)
                )
                self._guarded(pending[:count])
                del pending[:count]
        for op in block.ops:
            for buffer in op.results if isinstance(op, lib.AllocateOp) and op.on_heap else ():
                self._emit.add(memref.DeallocOp.get(self._values[buffer]))

    def _guarded(self, ops: Sequence[Operation]) -> None:
        """If the function has returned, their results are zeros that nothing acts on."""
        emit, before, running = self._emit, self._current_status(), self._is_running()
        results, may_return = [each for op in ops for each in op.results], _may_return(ops[-1])
        self._status = None
        with emit.inside() as then:
            for op in ops:
                self._convert(op)
            self._yield([self._values.pop(each) for each in results], may_return)
        self._status = before
        with emit.inside() as otherwise:
            self._yield([emit.literal(0, each.type) for each in results], may_return)
        self._take(results, self._if(running, then, otherwise), may_return)

    def _convert(self, op: Operation) -> None:
        if op.regions:
            self._control(op)
        elif (result := self._instruction(op)) is not None:
            self._bind(op.results[0], result)

    def _instruction(self, op: Operation) -> SSAValue | None:
        emit, values = self._emit, self._values
        match op:
            case scalar.ConstantOp():
                return emit.literal(op.value.item(), op.result.type)
            case scalar.ApplyOp():
                return arithmetic.apply(emit, op, [values[each] for each in op.operands])
            case scalar.LetOp():
                return self._indices.value(op.indices[0])
            case scalar.FromIndexOp():
                return self._cast(self._indices.value(op.indices[0]), i64)
            case scalar.ToIndexOp():
                return self._cast(values[op.value], INDEX)
            case loop.LoadOp():
                offset = self._indices.value(op.indices[0])
                return memory.load(emit, values[op.buffer], offset, op.result.type)
            case loop.StoreOp():
                offset = self._indices.value(op.indices[0])
                memory.store(emit, values[op.value], values[op.buffer], offset)
            case loop.ViewOp():
                return self._part(
                    values[op.buffer], op.indices[0], memory.part_type(op.result.type)
                )
            case loop.LocalOp():
                return self._on_stack(op.result)
            case loop.ProbeOp():
                emit.call_external("rosec_probe", [emit.integer(op.number.data, i32)], [])
            case loop.YieldOp() | lib.HookOp() | lib.RetypeOp():
                pass
            case _:
                return self._of_library(op)
        return None

    def _of_library(self, op: Operation) -> SSAValue | None:
        emit, values = self._emit, self._values
        match op:
            case lib.GetOp():
                return emit.value(memref.GetGlobalOp(op.symbol, memory.whole_type(op.result.type)))
            case lib.OwnOp():
                self._objects[op.result] = dict(self._own(op))
            case lib.MemberOp():
                return self._objects[op.object][op.field.data]
            case lib.IsNullOp():
                return emit.integer(0, i1)
            case lib.AddressOp():
                return memory.address(emit, values[op.buffer])
            case lib.AllocateOp():
                for buffer in op.results:
                    self._bind(buffer, (self._on_heap if op.on_heap else self._on_stack)(buffer))
            case lib.ThreadsOp():
                (count,) = emit.call_external("omp_get_max_threads", [], [i32])
                return emit.value(arith.ExtSIOp(count, i64))
            case lib.LaunchOp():
                return self._launch(op)
            case lib.CallOp():
                return self._call(op, [])
            case lib.ExitOp():
                self._return(emit.integer(op.status, i32), values[op.condition])
            case lib.CheckOp():
                status, success = values[op.status], emit.integer(Status.OK, i32)
                self._return(status, emit.value(arith.CmpiOp(status, success, "ne")))
            case lib.ReturnOp() if op.value is not None:
                self._return(values[op.value])
            case lib.ReturnOp():
                if op.parent_op() is not self._source:
                    self._return(emit.integer(Status.OK, i32))
            case _:
                raise RosecError(f"{op.name} has no upstream form")
        return None

    def _cast(self, value: SSAValue, type: Attribute) -> SSAValue:
        return value if value.type == type else self._emit.value(arith.IndexCastOp(value, type))

    def _part(self, buffer: SSAValue, offset: Dim, wanted: Attribute) -> SSAValue:
        assert isinstance(wanted, MemRefType)
        start = None if offset == 0 else self._indices.value(offset)
        return memory.part(self._emit, buffer, start, wanted)

    def _own(self, op: lib.OwnOp) -> Iterator[tuple[str, SSAValue]]:
        for name, field in self._fields(op.result).items():
            symbol, type = own_symbol(op.result.type.data, name), memory.whole_type(field.type)
            yield name, self._emit.value(memref.GetGlobalOp(symbol, type))

    def _on_stack(self, buffer: SSAValue) -> SSAValue:
        """At the top of the function: in a loop, each trip would take more of the stack."""
        type = memory.whole_type(type_of(buffer))
        op = memref.AllocaOp.get(type.element_type, lib.ALIGNMENT, type.shape)
        if self._entry.first_op:
            self._entry.insert_op_before(op, self._entry.first_op)
        else:
            self._entry.add_op(op)
        return op.memref

    def _on_heap(self, buffer: SSAValue) -> SSAValue:
        emit, type, sizes = self._emit, memory.whole_type(type_of(buffer)), list[SSAValue]()
        if type.get_shape() == (DYNAMIC_INDEX,):
            sizes = [self._indices.value(index.maximum(type_of(buffer).size, 0))]
            if self._status:
                sizes = [emit.value(arith.SelectOp(self._is_running(), sizes[0], emit.integer(0)))]
        return emit.value(memref.AllocOp.get(type.element_type, lib.ALIGNMENT, type.shape, sizes))

    def _call(self, op: lib.CallLike, first: Sequence[SSAValue]) -> SSAValue | None:
        """`first` stand in for the first arguments."""
        callee, arguments = self._functions[op.symbol], [*first]
        for actual, formal in [*zip(op.actuals, callee.args, strict=True)][len(first) :]:
            for field, type in self._types_of(formal, callee).items():
                arguments.append(self._passed(actual, field, type))
        return next(iter(self._emit.add(func.CallOp(op.symbol, arguments, op.result_types))), None)

    def _passed(self, actual: lib.Actual, field: str, wanted: Attribute) -> SSAValue:
        value, at = actual
        if value is None:
            return self._cast(self._indices.value(at), wanted)
        if isinstance(value.type, lib.ObjectType):
            return self._part(self._objects[value][field], 0, wanted)
        if isinstance(value.type, BufferType):
            return self._part(self._values[value], at, wanted)
        return self._cast(self._values[value], wanted)

    def _launch(self, op: lib.LaunchOp) -> SSAValue:
        emit, count = self._emit, self._passed(op.actuals[0], "", INDEX)
        with emit.inside([i32, i32]) as greater:
            emit.add(
                scf.ReduceReturnOp(emit.value(arith.MaxSIOp(greater.args[0], greater.args[1])))
            )
        with emit.inside([INDEX]) as body:
            status = self._call(op, body.args)
            assert status is not None
            emit.add(scf.ReduceOp([status], [Region(greater)]))
        success = emit.integer(Status.OK, i32)
        return emit.value(
            scf.ParallelOp([emit.integer(0)], [count], [emit.integer(1)], [body], [success])
        )

    def _current_status(self) -> SSAValue:
        return self._status or self._emit.integer(_RUNNING, i32)

    def _is_running(self) -> SSAValue:
        status, running = self._current_status(), self._emit.integer(_RUNNING, i32)
        return self._emit.shared(status, lambda: arith.CmpiOp(status, running, "eq"))

    def _return(self, status: SSAValue, condition: SSAValue | None = None) -> None:
        emit = self._emit
        if condition:
            status = emit.value(arith.SelectOp(condition, status, emit.integer(_RUNNING, i32)))
        if self._status:
            status = emit.value(arith.SelectOp(self._is_running(), status, self._status))
        self._status = status

    def _yield(self, values: Sequence[SSAValue], with_status: bool) -> None:
        self._emit.add(scf.YieldOp(*values, *[self._current_status()] if with_status else []))

    def _take(
        self, sources: Sequence[SSAValue], values: Sequence[SSAValue], has_status: bool
    ) -> None:
        for source, value in zip(sources, values, strict=False):
            self._bind(source, value)
        if has_status:
            self._status = values[-1]

    def _if(self, condition: SSAValue, then: Block, otherwise: Block) -> Sequence[SSAValue]:
        types = [each.type for each in yielded(then)]
        does_nothing = not types and otherwise.first_op is otherwise.last_op
        return self._emit.add(
            scf.IfOp(condition, types, [then], Region() if does_nothing else [otherwise])
        )

    def _flag(self, flag: SSAValue) -> SSAValue:
        if not isinstance(flag.type, BufferType):
            return self._values[flag]
        return memory.load(self._emit, self._values[flag], self._emit.integer(0), i1)

    def _control(self, op: Operation) -> None:
        """The function is running when `op` begins."""
        emit, may_return = self._emit, _may_return(op)
        status = [self._current_status()] if may_return else []
        match op:
            case loop.ForOp():
                initial = [*(self._values[each] for each in op.operands), *status]
                count = self._indices.value(extent_of(op.index))
                with emit.inside([INDEX, *(each.type for each in initial)]) as body:
                    self._take(body_of(op).args, body.args, may_return)
                    self._write(body_of(op))
                    self._yield([self._values[each] for each in yielded(body_of(op))], may_return)
                results = emit.add(
                    scf.ForOp(emit.integer(0), count, emit.integer(1), initial, body)
                )
            case loop.LanesOp() if not may_return:
                count = self._indices.value(extent_of(op.index))
                with emit.inside([INDEX]) as body:
                    self._bind(op.index, body.args[0])
                    self._write(body_of(op))
                    emit.add(scf.ReduceOp())
                results = emit.add(
                    scf.ParallelOp([emit.integer(0)], [count], [emit.integer(1)], [body])
                )
            case loop.WhileOp():
                types = [each.type for each in status]
                with emit.inside(types) as test:
                    self._take((), test.args, may_return)
                    goes_on = self._flag(op.flag)
                    if may_return:
                        goes_on = emit.value(arith.AndIOp(goes_on, self._is_running()))
                    emit.add(scf.ConditionOp(goes_on, *test.args))
                results = emit.add(
                    scf.WhileOp(
                        status, types, [test], [self._branch(body_of(op), may_return, types)]
                    )
                )
            case loop.IfOp():
                flag = self._flag(op.flag)
                results = self._if(flag, *(self._branch(r.block, may_return) for r in op.regions))
            case _:
                raise RosecError(f"{op.name} has no upstream form here")
        self._take(op.results, results, may_return)

    def _branch(self, source: Block, with_status: bool, types: Sequence[Attribute] = ()) -> Block:
        self._status = None
        with self._emit.inside(types) as block:
            self._write(source)
            self._yield((), with_status)
        return block
