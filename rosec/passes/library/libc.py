"""The routines of the C library that generated code may call, and those over a GPU's runtime."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import Attribute, Block

from rosec.dialects import lib
from rosec.dialects.types import BufferType

FILE = lib.ObjectType("FILE")
STREAM, WEIGHTS = lib.ObjectType("stream"), lib.ObjectType("weights")
_BYTES = BufferType.of(np.int8, [0])
_Argument = tuple[Attribute, lib.Parameter]
_SOURCE: _Argument = _BYTES, lib.Parameter(False, "void")
_TARGET: _Argument = _BYTES, lib.Parameter(True, "void")
_TEXT: _Argument = _BYTES, lib.Parameter(False, "char")
_COUNT: _Argument = i64, lib.Parameter(False, "size_t")
_STREAM: _Argument = STREAM, lib.Parameter(True)
_FILE: _Argument = FILE, lib.Parameter(True)

_SIGNATURES: dict[str, tuple[Attribute | None, dict[str, _Argument]]] = {
    "memmove": (None, {"target": _TARGET, "source": _SOURCE, "bytes": _COUNT}),
    "memcpy": (None, {"target": _TARGET, "source": _SOURCE, "bytes": _COUNT}),
    "strlen": (i64, {"text": _TEXT}),
    "fopen": (FILE, {"path": _TEXT, "mode": _TEXT}),
    "fclose": (i32, {"file": _FILE}),
    "fread": (i64, {"target": _TARGET, "width": _COUNT, "count": _COUNT, "file": _FILE}),
    "fwrite": (i64, {"source": _SOURCE, "width": _COUNT, "count": _COUNT, "file": _FILE}),
    "rename": (i32, {"old": _TEXT, "new": _TEXT}),
    "remove": (i32, {"path": _TEXT}),
    "rosec_upload": (i32, {"weights": (WEIGHTS, lib.Parameter(True))}),
    "rosec_release": (None, {"weights": (WEIGHTS, lib.Parameter(True))}),
    "rosec_uploaded": (WEIGHTS, {"weights": (WEIGHTS, lib.Parameter())}),
    "rosec_report": (None, {"status": (i32, lib.Parameter())}),
    "rosec_clear": (i32, {"target": _TARGET, "bytes": _COUNT, "stream": _STREAM}),
    "rosec_collect": (i32, {"stream": _STREAM}),
}


def routine(module: ModuleOp, name: str) -> lib.FuncOp:
    """Its declaration, which is added to the module the first time."""
    if declared := lib.functions_of(module).get(name):
        return declared
    returns, arguments = _SIGNATURES[name]
    block = Block(arg_types=[type for type, _ in arguments.values()])
    for value, hint in zip(block.args, arguments, strict=True):
        value.name_hint = hint
    parameters = [parameter for _, parameter in arguments.values()]
    module.body.block.add_op(
        op := lib.FuncOp(name, block, returns, lib.Linkage.EXTERNAL, parameters)
    )
    return op
