"""The lowered networks of a library, until they have their entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import SSAValue

from rosec.dialects import index, lib
from rosec.dialects.base import body_of
from rosec.dialects.callers import Caller, is_real
from rosec.dialects.index import Dim, Size
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.syntax import DType
from rosec.dialects.types import BufferType, dtype_of
from rosec.passes.library.writer import Writer

NETWORK = "network"
"""The first word of a network's role. The second is `run`, or a derivative."""
_BLOCK_WITHOUT_TILES = 32
"""Scratch then grows with the samples of a block."""


def linked(modules: Mapping[str, ModuleOp]) -> ModuleOp:
    """All in one module, which takes their operations. Each network gets its key as its name."""
    library, taken = ModuleOp([]), set(modules)
    for key, module in modules.items():
        library.attributes |= module.attributes
        Interface.of(module).attach(module)
        renamed = {entry_function(module).sym_name.data: key}
        for function in [op for op in module.ops if isinstance(op, func.FuncOp)]:
            old = function.sym_name.data
            if old not in renamed:
                new = old if key == "run" else f"{key}_{old}"
                while new in taken:
                    new += "_"
                taken.add(renamed.setdefault(old, new))
            function.sym_name = StringAttr(renamed[old])
            for call in (op for op in function.walk() if isinstance(op, func.CallOp)):
                call.callee = SymbolRefAttr(renamed[call.callee.root_reference.data])
            library.body.block.add_op(module.body.block.detach_op(function))
    return library


@dataclass(frozen=True, eq=False)
class Network:
    """Its arguments are the sizes, then on a host the inputs and outputs, and then any objects."""

    kind: str
    function: lib.FuncOp
    interface: Interface

    @property
    def label(self) -> str:
        return "_without_".join([self.kind, *self.interface.empty])

    @property
    def sizes(self) -> list[Dim]:
        return [*map(index.size, self.interface.dims)]

    @cached_property
    def buffers(self) -> list[SSAValue]:
        return [each for each in self.function.args if isinstance(each.type, BufferType)]

    @property
    def scratch(self) -> list[SSAValue]:
        ops = body_of(self.function).ops
        return [each for op in ops if isinstance(op, lib.AllocateOp) for each in op.results]

    @property
    def records(self) -> list[str]:
        types = (each.type for each in self.function.args)
        return [type.data for type in types if isinstance(type, lib.ObjectType)]

    @cached_property
    def batch(self) -> Dim | None:
        """The size along which a call can be divided into smaller ones."""
        batch = Size(self.interface.batch or "")
        margins = (requirement.margin for requirement in self.interface.requirements)
        if not all(is_real(each.dtype) for each in self.interface.outputs if each.is_summed):
            return None
        return None if not batch.name or batch in index.symbols(*margins) else index.of(batch)

    @property
    def sums(self) -> list[int]:
        """Positions of the arguments that the parts of a divided call have to add up."""
        arguments = enumerate(self.interface.arguments)
        return [at for at, each in arguments if each.is_summed and self.batch is not None]

    @property
    def summed_block(self) -> int:
        return self.interface.summed_block or _BLOCK_WITHOUT_TILES

    def is_input(self, position: int) -> bool:
        return position < len(self.interface.inputs)

    def stored_types(self, caller: Caller) -> list[DType]:
        """Of the caller's arrays, in which unsigned integers and float16 are signed integers."""
        pairs = zip(self.interface.arguments, self.buffers, strict=True)
        return [caller.dtype_of(x) if is_real(x.dtype) else dtype_of(own) for x, own in pairs]

    def take(
        self,
        writer: Writer,
        caller: Caller,
        exported: bool = False,
        counts: Mapping[int, Dim] | None = None,
    ) -> list[SSAValue]:
        """Give a new function this one's sizes and arrays, as that caller holds them.

        `counts` has the elements of any array that is longer, by its position.
        """
        for name in self.interface.dims:
            writer.size(name)
        pairs = zip(self.interface.arguments, self.stored_types(caller), strict=True)
        return [
            writer.buffer(
                argument.name,
                dtype,
                (counts or {}).get(position, index.product(argument.shape)),
                not self.is_input(position),
                c_type_of(argument.dtype) if exported else "",
            )
            for position, (argument, dtype) in enumerate(pairs)
        ]

    def take_objects(self, writer: Writer) -> list[SSAValue]:
        return [writer.object(record, record == "state") for record in self.records]

    def add_object(self, record: str) -> SSAValue:
        block = body_of(self.function)
        value = block.insert_arg(lib.ObjectType(record), len(block.args))
        value.name_hint = record
        self.function.set_parameters([*self.function.parameter_list.data, lib.Parameter()])
        return value


def c_type_of(dtype: DType) -> str:
    """Where it is not that of the signed integer which holds the bits."""
    return f"uint{8 * dtype.itemsize}_t" if dtype.kind == "u" or dtype.name == "float16" else ""


def networks_of(module: ModuleOp) -> list[Network]:
    return [
        Network(role.split()[1], function, function.interface.data)
        for role, function in lib.serving(module).items()
        if role.split()[0] == NETWORK and function.interface
    ]


def retire(networks: Sequence[Network]) -> None:
    """Make them plain functions, which later passes may change freely."""
    for network in networks:
        network.function.roles = network.function.interface = None
