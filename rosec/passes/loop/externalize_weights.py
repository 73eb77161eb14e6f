"""Decides whether constants go in the generated source or in `NAME.weights`, and where."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from rosec.dialects import loop
from rosec.dialects.interface import entry_function
from rosec.errors import UsageError

_LINE_BYTES = 64
"""The file's header fills one cache line, and each constant starts on one."""

MOST_EMBEDDED = {"fortran": 2**19, "llvm": 2**22}
"""In elements. gfortran parses every number, while LLVM takes a string of bytes."""


@dataclass(frozen=True)
class ExternalizeWeights(ModulePass):
    """Give every constant an offset in the weights file, or leave them all in the source."""

    name = "externalize-weights"

    place: str = "auto"
    """`embed`, `file`, or `auto`, which embeds up to `most_embedded` elements."""
    most_embedded: int = MOST_EMBEDDED["llvm"]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        constants = [each for each in function.walk() if isinstance(each, loop.ConstantOp)]
        is_large = sum(constant.data.array.size for constant in constants) > self.most_embedded
        needs_file = {"auto": is_large, "embed": False, "file": True}
        if self.place not in needs_file:
            raise UsageError(f"unknown place '{self.place}'; choose from {', '.join(needs_file)}")
        if not needs_file[self.place]:
            return
        function.attributes["weights_file"] = UnitAttr()
        offset = _LINE_BYTES
        for constant in constants:
            constant.file_offset = IntAttr(offset)
            offset += constant.data.array.nbytes
            offset += -offset % _LINE_BYTES
