"""What a user may decide about a model's interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.errors import UsageError

_PRECISIONS = {None: None, "f32": np.dtype(np.float32), "f64": np.dtype(np.float64)}
_PRECISIONS["bf16"] = _PRECISIONS["f32"]


@dataclass(frozen=True)
class ImportOptions:
    dims: Mapping[str, int] = field(default_factory=dict)
    """Values for symbolic dimensions."""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Shapes for inputs."""
    bind: Mapping[str, Array] = field(default_factory=dict)
    """Inputs that become constants."""
    precision: str | None = None
    """The type that every floating-point tensor gets. Under `bf16` that is float32."""
    fixed_shapes: bool = False
    """An open batch becomes 1, and other open dimensions are refused."""
    allocates: bool = True
    """With open shapes, whether the room for an inner extent that has no bound may grow."""
    stateless: bool = False
    """Variables start afresh at each call."""
    replaceable: bool = False
    """Whether the parameters may be replaced after compiling."""
    retrainable: bool = False
    """Whether all that training decides may be, by compiling again: scales and integers too."""
    output_only: Sequence[str] = ()
    """The outputs to keep. With none, all are."""
    seeds_along: tuple[str, int] | None = None
    """The input and its axis that have the batch, if each sample is to have a seed."""
    noise_axes: Mapping[str, int] = field(default_factory=dict)
    """Where that batch is fixed, its axis in each random node, as found while it was open."""

    @property
    def float_type(self) -> DType | None:
        if self.precision not in _PRECISIONS:
            raise UsageError(f"the precision is f32, f64 or bf16, not '{self.precision}'")
        return _PRECISIONS[self.precision]
