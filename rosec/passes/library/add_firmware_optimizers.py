"""Builds the optimisers of firmware: plain objects of the caller's, and steps that work in place.

Each kind has a record and functions of its own, so a linker drops those that are never called.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.building.tensor import Tensor, apply, scalar
from rosec.dialects import lib
from rosec.dialects.base import named
from rosec.dialects.index import Dim
from rosec.dialects.status import Status
from rosec.dialects.syntax import SCALAR_TYPES
from rosec.dialects.types import BufferType
from rosec.passes.library.form_parameters import CALLS, count_up, reaches
from rosec.passes.library.formulas import Formula
from rosec.passes.library.writer import Writer
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.nn.training.optimizers import Adam, Sgd, clipping_factor
from rosec.trained_parameters import FINGERPRINT, GRADIENT, PARAMETERS, VALUES


@dataclass(frozen=True)
class AddFirmwareOptimizers(ModulePass):
    """Add a record and functions for each optimiser. It needs `form-parameters` first."""

    name = "add-firmware-optimizers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
