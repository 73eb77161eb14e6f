"""The `kernel` dialect: each tensor is computed by one loop nest that is not yet spelled out.

Tensors are still values. Bodies hold `scalar` operations, loads and nested reductions.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    HasParent,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    MemoryWriteEffect,
    NoMemoryEffect,
    Pure,
    RecursiveMemoryEffect,
)
from xdsl.utils.str_enum import StrEnum

from rosec.dialects import base, functions, index, nn, syntax
from rosec.dialects.base import (
    CountedLoop,
    Dims,
    IndexedOp,
    Op,
    Requiring,
    YieldLike,
    body_of,
    check,
    yielded,
)
from rosec.dialects.index import Dim
from rosec.dialects.microkernel import CallLike, Microkernel, MicrokernelAttr
from rosec.dialects.syntax import DTYPES, SCALAR_TYPES
from rosec.dialects.types import (
    IndexType,
    TensorType,
    dtype_of,
    expression,
    extent_of,
    shape_of,
    type_of,
    variable,
)


class Role(StrEnum):
    """How an index of a kernel runs."""

    PARALLEL = "parallel"
    """In a loop, in any order."""
    SERIAL = "serial"
    """In a loop, in order, because two points may store to one element."""
    UNROLLED = "unrolled"
    """Across the accumulators of a register tile."""
    LANES = "lanes"
    """Across the lanes of a vector."""
    THREADS = "threads"
    """Across the threads of a GPU's block. All such axes form one loop, outside the others."""


class OwnsItsResults(MemoryEffect):
    """Each result is a new buffer, or with `into` an old one that is written.

    Two such operations may not be merged, however equal: a later one may update either result in
    place, and each output needs a buffer of its own.
    """

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        if isinstance(op, GenericOp) and op.into is not None:
            return {EffectInstance(MemoryEffectKind.WRITE, op.into)}
        return {EffectInstance(MemoryEffectKind.ALLOC, result) for result in op.results}


@irdl_op_definition
class EmptyOp(Op):
    """A tensor with no content yet, for kernels to store into."""

    name = "kernel.empty"
    result = result_def(TensorType)
    traits = traits_def(OwnsItsResults())

    def __init__(self, type: TensorType) -> None:
        self.setup((), [type])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" : {self.result.type.short}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_punctuation(":")
        return cls(TensorType.parse_short(parser))


@irdl_op_definition
class GenericOp(Op):
    """Runs its body, which ends in a store, at every point of its domain.

    With `into`, the result is that tensor with the stored elements replaced. The tensor may have
    no other use, so the update happens in place.
    """

    name = "kernel.generic"
    into = opt_operand_def(TensorType)
    role_names = prop_def(ArrayAttr[StringAttr])
    result = result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(OwnsItsResults())

    def __init__(
        self,
        body: Block,
        type: TensorType,
        into: SSAValue | None = None,
        roles: Sequence[Role] | None = None,
    ) -> None:
        roles = [Role.PARALLEL] * len(body.args) if roles is None else roles
        names = ArrayAttr(StringAttr(role.value) for role in roles)
        self.setup([] if into is None else [into], [type], [body], role_names=names)

    @property
    def axes(self) -> Sequence[SSAValue]:
        return body_of(self).args

    @property
    def roles(self) -> list[Role]:
        return [Role(name.data) for name in self.role_names]

    @property
    def store(self) -> "StoreOp":
        store = body_of(self).last_op
        assert isinstance(store, StoreOp)
        return store

    @property
    def whole_axes(self) -> list[SSAValue]:
        """Those that picks and peeks use, which every tile has to hold whole."""
        used = [op.axis for op in body_of(self).ops if isinstance(op, PickOp | PeekOp)]
        return [axis for axis in self.axes if axis in used]

    @property
    def reductions(self) -> "list[ReduceOp]":
        return [op for op in body_of(self).ops if isinstance(op, ReduceOp)]

    @property
    def is_formula(self) -> bool:
        """Whether the body gives any element of the result from that element's indices."""
        return (
            self.into is None
            and not self.whole_axes
            and tuple(map(extent_of, self.axes)) == shape_of(self.result)
            and tuple(map(expression, self.axes)) == self.store.indices
        )

    def verify_(self) -> None:
        check(isinstance(body_of(self).last_op, StoreOp), "a kernel ends in a store")
        check(all(isinstance(axis.type, IndexType) for axis in self.axes), "axes are indices")
        check(len(self.roles) == len(self.axes), "one role for each axis")
        check(self.roles.count(Role.LANES) <= 1, "only one axis can run across lanes")
        for axis, role in zip(self.axes, self.roles, strict=True):
            in_registers = role in (Role.UNROLLED, Role.LANES)
            check(isinstance(extent_of(axis), int) or not in_registers, f"{role} axes are fixed")
            may_combine = role != Role.LANES or self._keeps_apart(axis)
            check(
                self.store.function.data == "set" or may_combine,
                "lanes only set elements, unless each has its own",
            )
        check(self.store.value.type == SCALAR_TYPES[dtype_of(self.result)], "wrong element type")
        self.store.check_indices(shape_of(self.result))
        if self.into is None:
            check(self.store.function.data == "set", "there is nothing to combine with")
        else:
            check(self.into.type == self.result.type, "the result has the type of `into`")
            check(_is_consumed(self.into), "`into` is updated in place, so it has one use")

    def _keeps_apart(self, axis: SSAValue) -> bool:
        """Whether points that differ only along an axis store to different elements."""
        return any(
            index.stride(dim, variable(axis)) not in (0, None)
            and set(index.symbols(dim)) <= set(map(variable, self.axes))
            for dim in self.store.indices
        )

    def print(self, printer: Printer) -> None:
        def print_axis(pair: tuple[SSAValue, Role]) -> None:
            base.print_range(printer, pair[0])
            if pair[1] != Role.PARALLEL:
                printer.print_string(f" {pair[1]}")

        with printer.delimited(" (", ")"):
            printer.print_list(zip(self.axes, self.roles, strict=True), print_axis)
        if self.into is not None:
            printer.print_string(" into")
            base.print_operands(printer, self.operands)
        printer.print_string(f" : {self.result.type.short}")
        base.print_block(printer, body_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axes = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN,
            lambda: (base.parse_range(parser), parser.parse_optional_str_enum(Role)),
        )
        into = syntax.parse_value(parser) if parser.parse_optional_keyword("into") else None
        parser.parse_punctuation(":")
        type = TensorType.parse_short(parser)
        body = base.parse_block(parser, [axis for axis, _ in axes])
        return cls(body, type, into, [role or Role.PARALLEL for _, role in axes])


def _is_consumed(tensor: SSAValue) -> bool:
    """Whether it has one use, or one in each version of a kernel."""
    blocks = [use.operation.parent for use in tensor.uses]
    choice = blocks[0] and blocks[0].parent_op()
    if len(blocks) == 2 and isinstance(choice, nn.IfOp) and choice.versioned is not None:
        return set(blocks) == {region.block for region in choice.regions}
    return len(blocks) == 1


@irdl_op_definition
class LoadOp(IndexedOp):
    """`kernel.load %x[%i, 2*%k + 1]`. Every index is in range: there are no guards."""

    name = "kernel.load"
    tensor = operand_def(TensorType)
    variables = var_operand_def(IndexType)
    dims = prop_def(Dims)
    result = result_def()
    # Not speculatable: its indices are in range only where the loops around it run.
    traits = traits_def(NoMemoryEffect())

    def __init__(self, tensor: SSAValue, indices: Sequence[Dim]) -> None:
        self.setup_indexed([tensor], indices, [SCALAR_TYPES[dtype_of(tensor)]])

    def verify_(self) -> None:
        self.check_indices(shape_of(self.tensor))

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, [self.tensor])
        self.print_indices(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(syntax.parse_value(parser), syntax.parse_dims(parser))


@irdl_op_definition
class StoreOp(IndexedOp):
    """`kernel.store %v at [%i, %j]`. With a reducer first, it combines with the element."""

    name = "kernel.store"
    value = operand_def()
    variables = var_operand_def(IndexType)
    dims = prop_def(Dims)
    function = prop_def(StringAttr)
    traits = traits_def(IsTerminator(), HasParent(GenericOp))

    def __init__(self, value: SSAValue, indices: Sequence[Dim], function: str = "set") -> None:
        self.setup_indexed([value], indices, function=StringAttr(function))

    def verify_(self) -> None:
        if self.function.data != "set":
            functions.check_reducer(self.function.data, dtype_of(self.value))

    def print(self, printer: Printer) -> None:
        if self.function.data != "set":
            printer.print_string(f" {self.function.data}")
        base.print_operands(printer, [self.value])
        printer.print_string(" at ")
        self.print_indices(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        function, value = parser.parse_optional_identifier() or "set", syntax.parse_value(parser)
        parser.parse_keyword("at")
        return cls(value, syntax.parse_dims(parser), function)


@irdl_op_definition
class PickOp(Op):
    """`kernel.pick %i (%a, %b, %c)` has one value for each point of a short axis of the kernel.

    Such an axis is always unrolled, so the choice costs nothing, and its points share their work.
    """

    name = "kernel.pick"
    axis = operand_def(IndexType)
    choices = var_operand_def()
    result = result_def()
    traits = traits_def(Pure(), HasParent(GenericOp))

    def __init__(self, axis: SSAValue, choices: Sequence[SSAValue]) -> None:
        self.setup([axis, *choices], [choices[0].type])

    def verify_(self) -> None:
        check(self.axis.owner is self.parent, "a pick goes by an axis of its kernel")
        check(extent_of(self.axis) == len(self.choices), "one value for each point of the axis")
        check(all(value.type == self.result.type for value in self.choices), "the types differ")

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, [self.axis])
        printer.print_string(" ")
        printer.print_operands(self.choices)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axis = syntax.parse_value(parser)
        choices = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: syntax.parse_value(parser)
        )
        return cls(axis, choices) if choices else parser.raise_error("nothing to pick from")


@irdl_op_definition
class PeekOp(Op):
    """`kernel.peek %v where %w = 2` is the value that `%v` has at one point of a short axis.

    Such an axis is always unrolled. It serves to compute several values at once for one store.
    """

    name = "kernel.peek"
    value = operand_def()
    axis = operand_def(IndexType)
    position = prop_def(IntAttr)
    result = result_def()
    traits = traits_def(Pure(), HasParent(GenericOp))

    def __init__(self, value: SSAValue, axis: SSAValue, position: int) -> None:
        self.setup([value, axis], [value.type], position=IntAttr(position))

    def verify_(self) -> None:
        check(self.axis.owner is self.parent, "a peek goes along an axis of its kernel")
        extent = extent_of(self.axis)
        check(isinstance(extent, int) and 0 <= self.position.data < extent, "no such point")

    def print(self, printer: Printer) -> None:
        base.print_operands(printer, [self.value])
        printer.print_string(" where")
        base.print_operands(printer, [self.axis])
        printer.print_string(f" = {self.position.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = syntax.parse_value(parser)
        parser.parse_keyword("where")
        axis = syntax.parse_value(parser)
        parser.parse_punctuation("=")
        return cls(value, axis, parser.parse_integer())


@irdl_op_definition
class YieldOp(YieldLike):
    name = "kernel.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class ReduceOp(Op):
    """`kernel.reduce add (%k < 8) { ... }` combines what the body yields, last axis fastest."""

    name = "kernel.reduce"
    function = prop_def(StringAttr)
    result = result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, function: str, body: Block) -> None:
        self.setup((), [yielded(body)[0].type], [body], function=StringAttr(function))

    @property
    def axes(self) -> Sequence[SSAValue]:
        return body_of(self).args

    def verify_(self) -> None:
        check(len(yielded(body_of(self))) == 1, "a reduction yields one value")
        check(self.result.type in DTYPES, "a reduction yields a scalar")
        functions.check_reducer(self.function.data, dtype_of(self.result))

    def print(self, printer: Printer) -> None:
        with printer.delimited(f" {self.function.data} (", ")"):
            printer.print_list(self.axes, lambda axis: base.print_range(printer, axis))
        base.print_block(printer, body_of(self))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        function = parser.parse_identifier()
        axes = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: base.parse_range(parser)
        )
        return cls(function, base.parse_block(parser, axes))


@irdl_op_definition
class LoopOp(CountedLoop):
    """Repeats kernels, over time steps or over the tiles of a batch, carrying tensors."""

    name = "kernel.loop"
    initial = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())


@irdl_op_definition
class CallOp(CallLike):
    """A microkernel. It sees its operands as flat memory, so their layout is fixed.

    A second result is its scratch.
    """

    name = "kernel.call"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(OwnsItsResults())

    def __init__(
        self, microkernel: Microkernel, inputs: Sequence[SSAValue], types: Sequence[TensorType]
    ) -> None:
        self.setup(inputs, types, microkernel=MicrokernelAttr(microkernel))

    def verify_(self) -> None:
        self.check_call(self.operands, self.results)

    def print(self, printer: Printer) -> None:
        self.print_call(printer, self.operands)
        printer.print_string(f" : {', '.join(type_of(value).short for value in self.results)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        microkernel, inputs = MicrokernelAttr.parse_parameter(parser), base.parse_operands(parser)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: TensorType.parse_short(parser)
        )
        return cls(microkernel, inputs, types)


@irdl_op_definition
class RequireOp(Requiring):
    """Ends the call with a status, unless every element is true."""

    name = "kernel.require"
    flags = operand_def(TensorType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$flags attr-dict `:` type($flags)"


Kernel = Dialect(
    "kernel",
    [
        *(EmptyOp, GenericOp, LoadOp, StoreOp, PickOp, PeekOp, ReduceOp, LoopOp, CallOp),
        *(RequireOp, YieldOp),
    ],
    [MicrokernelAttr],
)
