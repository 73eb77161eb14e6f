"""Lower bounds on sizes, which a model only reveals after the operators that could use them.

A periodic border is sliced off before the convolution says that the field has two rows or more.
Imported again with that known, an extent such as `min(2, height)` is just 2.
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import index, nn
from rosec.dialects.interface import Interface, Requirement

_TRIED = np.arange(1, 1025)


def useful_bounds(module: ModuleOp) -> list[Requirement]:
    """For each size in the minima and maxima of extents, if the requirements imply one above 1."""
    shapes = {op.type.shape for op in module.walk() if isinstance(op, nn.TensorOp)}
    atoms = {atom for shape in shapes for dim in shape for atom in index.nested_atoms(dim)}
    clamped = index.symbols(*(index.of(a) for a in atoms if isinstance(a, index.Extremum)))
    interface = Interface.of(module)
    sizes = (size for size in map(index.Size, interface.dims) if size in clamped)
    return [bound for size in sizes if (bound := _bound(size, interface))]


def _bound(size: index.Size, interface: Interface) -> Requirement | None:
    own = [each for each in interface.requirements if index.symbols(each.margin) == [size]]
    with np.errstate(all="ignore"):
        are_met = np.array([index.evaluate(each.margin, lambda _: _TRIED) >= 0 for each in own])
    if not own or (first := int(are_met.all(0).argmax())) == 0:
        return None
    node, _, _ = own[int(are_met[:, first - 1].argmin())].reason.partition(": ")
    least = int(_TRIED[first])
    return Requirement(
        index.of(size) - least, f"{node}: it needs {size.name} to be {least} or more"
    )
