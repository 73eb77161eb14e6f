"""The `lib` dialect: a whole library, with its functions, data and objects as symbols.

The bodies of its functions are `loop` and `scalar`. Nothing is implicit any more: a function is
passed every size and object that it uses, and says which of its arguments it writes.
"""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Dialect

from rosec.dialects.lib.functions import (
    STATUS,
    AccumulateOp,
    Actual,
    BarrierOp,
    CallLike,
    CallOp,
    CheckOp,
    ExitOp,
    FuncOp,
    GridOp,
    HookOp,
    LaunchOp,
    Linkage,
    Parameter,
    ParametersAttr,
    ReturnOp,
    SupportsOp,
    ThreadsOp,
    functions_of,
    serving,
)
from rosec.dialects.lib.memory import (
    ALIGNMENT,
    AddressOp,
    AllocateOp,
    ConstantOp,
    DeleteOp,
    DistanceOp,
    FieldOp,
    GetOp,
    IsNullOp,
    MemberOp,
    NewOp,
    NullOp,
    OverlayOp,
    OwnOp,
    Place,
    PublishOp,
    RecordOp,
    RetypeOp,
    records_of,
    storage_of,
)
from rosec.dialects.lib.types import HandleType, ObjectType, SizeType

__all__ = [
    "ALIGNMENT",
    "STATUS",
    "AccumulateOp",
    "Actual",
    "AddressOp",
    "AllocateOp",
    "BarrierOp",
    "CallLike",
    "CallOp",
    "CheckOp",
    "ConstantOp",
    "DeleteOp",
    "DistanceOp",
    "ExitOp",
    "FieldOp",
    "FuncOp",
    "GetOp",
    "GridOp",
    "HandleType",
    "HookOp",
    "IsNullOp",
    "LaunchOp",
    "Lib",
    "Linkage",
    "MemberOp",
    "NewOp",
    "NullOp",
    "ObjectType",
    "OverlayOp",
    "OwnOp",
    "Parameter",
    "Place",
    "PublishOp",
    "RecordOp",
    "ReturnOp",
    "RetypeOp",
    "SizeType",
    "SupportsOp",
    "ThreadsOp",
    "functions_of",
    "is_library",
    "name_of",
    "records_of",
    "serving",
    "storage_of",
]


def is_library(module: ModuleOp) -> bool:
    return "lib.name" in module.attributes


def name_of(module: ModuleOp) -> str:
    """What every exported symbol starts with."""
    name = module.attributes["lib.name"]
    assert isinstance(name, StringAttr)
    return name.data


Lib = Dialect(
    "lib",
    [
        *(FuncOp, ReturnOp, ExitOp, CheckOp, CallOp, LaunchOp, ThreadsOp, SupportsOp, HookOp),
        *(RetypeOp, GridOp, BarrierOp, AccumulateOp),
        *(ConstantOp, GetOp, RecordOp, FieldOp, OwnOp, MemberOp, NewOp, PublishOp, DeleteOp),
        *(OverlayOp, AllocateOp, AddressOp, DistanceOp, NullOp, IsNullOp),
    ],
    [SizeType, ObjectType, HandleType, ParametersAttr],
)
