"""Puts tensors in flat buffers, and makes each kernel a function that the entry function calls.

Kernels that differ only in their buffers share one function.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, kernel, loop, nn, scalar
from rosec.dialects.base import IndexedOp, body_of, index_block, named, source_name, yielded
from rosec.dialects.index import Dim
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import BufferType, IndexType, TensorType, expression, extent_of, variable
from rosec.errors import NotLoweredError
from rosec.passes.kernel.aliases import Aliases
from rosec.passes.levels import Level
from rosec.passes.loop import describing, nest
from rosec.passes.rewriting import identifier, index_values, insert_before, name_hint, replace

_SHARED = ", and layers like it"
NOTE = "note"
"""The attribute in which a kernel's function says what it does."""


@dataclass(frozen=True)
class LowerToLoops(ModulePass):
    """Turn kernels into functions of loops over buffers. It needs `insert-copies` first."""

    name = "lower-to-loops"
    takes = (Level.NN, Level.KERNEL)

    loops_in_lanes: int = 15
    """How many loops of a reduction may stand inside the loop over lanes.

    LLVM takes any number, gfortran vectorises an outer loop around one, and flang needs the lanes
    innermost. Across the loops that stay outside, accumulators live in a local array.
    """
    most_unrolled: int = 128
    """A tile's epilogue is unrolled if that takes no more instructions than this."""
    reproducible: bool = False
    """Whether the loops of a reduction keep their order."""
    most_integer_terms: int = 0
    """The inner loops of a reduction of integers are unrolled, up to so many terms a trip."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        interface, old = Interface.of(op), entry_function(op)
        tensors = [*body_of(old).args, *yielded(body_of(old))]
        block = Block(arg_types=[nest.buffer_type(tensor) for tensor in tensors])
        names = (argument.name for argument in (*interface.inputs, *interface.outputs))
        for argument, name in zip(block.args, names, strict=True):
            argument.name_hint = name_hint(name, "x")
        limits = self.most_unrolled, self.reproducible, self.most_integer_terms
        lowering = _Lowering(old, block, nest.Spelling(self.loops_in_lanes, *limits))
        for tensor, argument in zip(tensors, block.args, strict=True):
            lowering.bind(tensor, argument)
        lowering.lower(body_of(old), block)
        block.add_op(func.ReturnOp())
        replace(old, func.FuncOp(old.sym_name.data, (block.arg_types, ()), Region(block)))
        interface.attach(op)


class _Lowering:
    def __init__(self, function: func.FuncOp, top: Block, spelling: nest.Spelling) -> None:
        self._function, self._top, self._spelling = function, top, spelling
        self._aliases = Aliases(body_of(function))
        self._values: dict[SSAValue, SSAValue] = {}
        self._constants: dict[Hashable, SSAValue] = {}
        self._routines: dict[Hashable, func.FuncOp] = {}
        self._names = Counter({function.sym_name.data: 1})

    def bind(self, tensor: SSAValue, buffer: SSAValue) -> None:
        leader = self._aliases.leader(tensor)
        if leader in self._values:
            raise NotLoweredError("an output shares its buffer: run insert-copies first")
        self._values[leader] = buffer

    def _lowered(self, value: SSAValue) -> SSAValue:
        return self._values[self._aliases.leader(value)]

    def lower(self, old: Block, new: Block) -> Block:
        for op in list(old.ops)[:-1]:
            if isinstance(op, nn.ConstantOp):
                self.bind(op.result, self._constant(op))
                continue
            # Before the operation's regions, so that a branch writes to a buffer that outlives it.
            for result in op.results:
                if isinstance(result.type, TensorType):
                    self._allocate(result, op, new)
            if lowered := self._operation(op):
                lowered.location = op.location
                new.add_op(lowered)
        return new

    def _constant(self, op: nn.ConstantOp) -> SSAValue:
        """Two packings of one weight may differ in nothing but their shapes."""
        constant = loop.ConstantOp(op.data.array, nn.recipe_of(op.result)).at(op)
        constant.note = StringAttr(describing.constant_note(op))
        if (key := (op.location, constant.data, op.recipe)) not in self._constants:
            self._top.add_op(constant)
            self._constants[key] = constant.result
        return self._constants[key]

    def _allocate(self, tensor: SSAValue, op: Operation, block: Block) -> None:
        if self._aliases.leader(tensor) not in self._values:
            block.add_op(alloc := loop.AllocOp(nest.buffer_type(tensor)).at(op))
            self.bind(tensor, alloc.result)

    def _operation(self, op: Operation) -> Operation | None:
        match op:
            case kernel.EmptyOp():
                return None
            case kernel.GenericOp():
                return self._call(op)
            case kernel.CallOp():
                read, written = (list(map(self._lowered, v)) for v in (op.inputs, op.outputs))
                return loop.CallOp(op.microkernel.data, read, written)
            case kernel.RequireOp():
                return loop.RequireOp(self._lowered(op.flags), op.status)
            case scalar.LetOp():
                used = index_values(*op.indices)
                bound = {variable(value): expression(self._lowered(value)) for value in used}
                let = scalar.LetOp(index.substitute(op.indices[0], bound), extent_of(op.result))
                let.result.name_hint, self._values[op.result] = op.result.name_hint, let.result
                return let
            case kernel.LoopOp():
                body = index_block([extent_of(op.index)], [op.index.name_hint])
                self._values[op.index] = body.args[0]
                self.lower(body_of(op), body).add_op(loop.YieldOp())
                return loop.ForOp((), body).spread_over(op.spread)
            case nn.WhileOp() | nn.IfOp():
                blocks = [self.lower(region.block, Block()) for region in op.regions]
                kind = loop.WhileOp if isinstance(op, nn.WhileOp) else loop.IfOp
                return kind(self._lowered(op.operands[0]), blocks)
        raise NotLoweredError(f"{op.name} is still here: run lower-to-kernels first")

    def _call(self, op: kernel.GenericOp) -> Operation:
        parameters = [*nest.captures(op), op.result]
        if (key := _structure(op, parameters)) in self._routines:
            generalize(self._routines[key])
        else:
            routine = nest.outline(op, self._new_name(op), self._spelling)
            routine.attributes[NOTE] = StringAttr(describing.description(op))
            self._routines[key] = insert_before(self._function, routine)
        arguments = [self._lowered(value) for value in parameters]
        return func.CallOp(self._routines[key].sym_name.data, arguments, ())

    def _new_name(self, op: kernel.GenericOp) -> str:
        node = identifier(source_name(op).split(", ")[0], "kernel")
        stem = f"{node}_{describing.title(op)}"
        self._names[stem] += 1
        # Identifiers hold no double underscore, so a numbered name cannot meet another stem.
        return stem if self._names[stem] == 1 else f"{stem}__{self._names[stem]}"


def _structure(op: kernel.GenericOp, parameters: list[SSAValue]) -> Hashable:
    """Equal for kernels that one function can compute."""
    numbers = {value: position for position, value in enumerate(parameters)}
    parts: list[Hashable] = [op.role_names]
    for inner in op.walk():
        for value in (*inner.results, *(v for region in inner.regions for v in region.block.args)):
            numbers.setdefault(value, len(numbers))
    for inner in op.body.walk():
        properties = [value for name, value in inner.properties.items() if name != "dims"]
        operands, indices = list(inner.operands), tuple[Dim, ...]()
        if isinstance(inner, IndexedOp):
            used = index_values(*inner.indices)
            names = {variable(value): index.Variable(numbers[value]) for value in used}
            operands = [value for value in operands if not isinstance(value.type, IndexType)]
            indices = tuple(index.rename(dim, names) for dim in inner.indices)
        parts.append((inner.name, *properties, *map(numbers.get, operands), indices))
    return *parts, *(value.type for value in numbers)


def generalize(routine: Operation) -> None:
    """A function that serves several layers names none of their weights."""
    if (title := source_name(routine)) and not title.endswith(_SHARED):
        routine.location = named(title + _SHARED)
        for argument in body_of(routine).args:
            if isinstance(argument.type, BufferType) and argument.name_hint not in ("x", "y"):
                argument.name_hint = "w"
