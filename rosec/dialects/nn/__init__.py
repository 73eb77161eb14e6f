"""The `nn` dialect: whole tensors as values, in about twenty operations."""

from xdsl.ir import Dialect

from rosec.dialects.arrays import ArrayData
from rosec.dialects.interface import InterfaceAttr
from rosec.dialects.nn.arithmetic import ContractOp, ConvOp, MapOp, PoolOp, ReduceOp
from rosec.dialects.nn.base import TensorOp
from rosec.dialects.nn.control import IfOp, ScanOp, WhileOp, YieldOp
from rosec.dialects.nn.movement import (
    BroadcastOp,
    ConcatOp,
    GatherOp,
    PadOp,
    ReshapeOp,
    ScatterOp,
    SliceOp,
    TransposeOp,
)
from rosec.dialects.nn.quantized import RequantizeOp
from rosec.dialects.nn.sources import (
    FOURIER_TABLE,
    ConstantOp,
    IndexOp,
    IotaOp,
    constant_value,
    embed_parameters,
    final_value,
    fix_parameters,
    parameter_number,
    recipe_for,
    recipe_of,
)
from rosec.dialects.parameters import RecipeAttr
from rosec.dialects.types import TensorType

__all__ = [
    "FOURIER_TABLE",
    "NN",
    "BroadcastOp",
    "ConcatOp",
    "ConstantOp",
    "ContractOp",
    "ConvOp",
    "GatherOp",
    "IfOp",
    "IndexOp",
    "IotaOp",
    "MapOp",
    "PadOp",
    "PoolOp",
    "ReduceOp",
    "RequantizeOp",
    "ReshapeOp",
    "ScanOp",
    "ScatterOp",
    "SliceOp",
    "TensorOp",
    "TransposeOp",
    "WhileOp",
    "YieldOp",
    "constant_value",
    "embed_parameters",
    "final_value",
    "fix_parameters",
    "parameter_number",
    "recipe_for",
    "recipe_of",
]

NN = Dialect(
    "nn",
    [
        *(ConstantOp, IotaOp, IndexOp),
        *(MapOp, ReduceOp, ContractOp, ConvOp, PoolOp, RequantizeOp),
        *(ReshapeOp, TransposeOp, BroadcastOp, SliceOp, PadOp, ConcatOp, GatherOp, ScatterOp),
        *(ScanOp, WhileOp, IfOp, YieldOp),
    ],
    [TensorType, ArrayData, InterfaceAttr, RecipeAttr],
)
