"""Operands whose values must be known when the model is compiled."""

from collections.abc import Sequence
from typing import Any

from rosec.building import limits
from rosec.building.builder import check, current
from rosec.building.tensor import Tensor
from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim, Expr
from rosec.errors import RosecError
from rosec.frontend.extents.counts import in_counts, is_drawn_from_data

Numbers = Tensor | Sequence[int]
"""Later opsets take as an input what earlier ones took as an attribute."""


def elements(x: Tensor) -> Array | None:
    """The value of `x` if it is known, perhaps in terms of sizes, as `symbolic` describes."""
    return current().evaluate(x.value)


def is_replaceable(x: Tensor) -> bool:
    """Whether it is a parameter. To ask for the values of one makes them part of the code."""
    return nn.recipe_of(x.value) is not None


def maybe_array(x: Tensor) -> Array | None:
    value = elements(x)
    return None if value is None or value.dtype == object else value


def maybe_dims(x: Tensor) -> list[Dim] | None:
    value = elements(x) if x.dtype.kind in "iu" else None
    if value is None:
        return None
    found: list[Any] = value.ravel().tolist()
    return found if all(isinstance(element, int | Expr) for element in found) else None


def maybe_dim(x: Tensor) -> Dim | None:
    found = maybe_dims(x) if x.size == 1 else None
    return found[0] if found else None


def why_unknown(x: Tensor, role: str) -> RosecError:
    subject = f"its {role} must be known at compile time"
    if inputs := sorted(current().inputs_behind(x.value)):
        listed = ", ".join(f"'{name}'" for name in inputs[:4])
        if is_drawn_from_data(x):
            return RosecError(f"{subject}, but is computed from the values of input {listed}")
        return RosecError(
            f"{subject}, but depends on the value of input {listed}; "
            f"make that a constant with --bind {inputs[0]}=FILE.npy"
        )
    if index.counts(*(maybe_dims(x) or x.shape)):
        return RosecError(f"{subject}, but depends on an extent that values decide")
    if elements(x) is not None:
        return RosecError(
            f"{subject}, but depends on a symbolic dimension; fix that with --dim or --shape"
        )
    return RosecError(
        f"{subject}, but changes in a loop, depends on a symbolic dimension (see --dim), or "
        f"exceeds the limit of {limits.EVALUATED_ELEMENTS:,} elements computed during import"
    )


def array(x: Tensor, role: str) -> Array:
    if (value := maybe_array(x)) is None:
        raise why_unknown(x, role)
    return value


def number(x: Tensor, role: str) -> Any:
    check(x.size == 1, f"its {role} must be one number")
    return array(x, role).item()


def dims(x: Numbers, role: str) -> list[Dim]:
    if not isinstance(x, Tensor):
        return list(x)
    check(x.dtype.kind in "iu", f"its {role} must be integers")
    if (found := maybe_dims(x)) is None and (counted := in_counts(x)) is not None:
        found = maybe_dims(counted)
    if found is None:
        raise why_unknown(x, role)
    return found


def dim(x: Tensor | int, role: str) -> Dim:
    if isinstance(x, int):
        return x
    check(x.size == 1, f"its {role} must be one number")
    return dims(x, role)[0]


def integers(x: Numbers, role: str) -> list[int]:
    return [fixed(found, role) for found in dims(x, role)]


def integer(x: Tensor | int, role: str) -> int:
    return fixed(dim(x, role), role)


def fixed(extent: Dim, role: str) -> int:
    check(not index.counts(extent), f"its {role} must be fixed, but the inputs' values decide it")
    if isinstance(extent, Expr):
        raise RosecError(f"its {role} must be fixed, but is {extent}; use --dim or --shape")
    return extent
