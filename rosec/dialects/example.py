"""The call that `NAME_self_test` repeats. It rides on the module until a pass makes code of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp

from rosec.dialects.arrays import Array, ArrayData, Blob

_KEY = "lib.example"


@dataclass(frozen=True, eq=False)
class Example:
    """A real output is right within `relative * abs(wanted) + absolute`, and any other if equal.

    A model's states are its last inputs and outputs here.
    """

    sizes: tuple[int, ...]
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]
    relative: tuple[float, ...]
    absolute: tuple[Array, ...]
    """For each output, with the shape of some of its last axes, or of none.

    A real output's is finite. Any other's is boolean, and true where rounding decides the element.
    """

    def attach(self, module: ModuleOp) -> None:
        numbers = [np.array(self.sizes, np.int64), np.array(self.relative, np.float64)]
        groups = numbers, self.inputs, self.outputs, self.absolute
        module.attributes[_KEY] = ArrayAttr(
            ArrayAttr(ArrayData(Blob(x)) for x in g) for g in groups
        )

    @staticmethod
    def is_on(module: ModuleOp) -> bool:
        return _KEY in module.attributes

    @classmethod
    def taken_from(cls, module: ModuleOp) -> Self | None:
        if not isinstance(groups := module.attributes.pop(_KEY, None), ArrayAttr):
            return None
        (sizes, relative), inputs, outputs, absolute = ((*(x.array for x in g),) for g in groups)
        return cls((*sizes.tolist(),), inputs, outputs, (*relative.tolist(),), absolute)
