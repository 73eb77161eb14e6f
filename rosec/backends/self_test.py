"""What `NAME_self_test` compares, on every target."""

from dataclasses import dataclass

import numpy as np

from rosec.backends.program import Program
from rosec.dialects.arrays import Array


@dataclass(frozen=True)
class Stored:
    """One argument of the built-in call: flat, never empty, and signed as in the generated code."""

    name: str
    values: Array
    count: int
    is_input: bool
    relative: Array
    absolute: Array
    """Flat. Element `i` has `absolute[i % absolute.size]`; `Example` says what they mean."""

    @property
    def is_real(self) -> bool:
        return self.values.dtype.kind == "f"


def stored_call(program: Program) -> tuple[tuple[int, ...], list[Stored]]:
    example = program.features.self_test
    assert example is not None
    stored = []
    for position, array in enumerate(example.arrays):
        flat = array.flatten() if array.size else np.zeros(1, array.dtype)
        signed = flat.view(f"i{flat.itemsize}") if flat.dtype.kind == "u" else flat
        name = program.argument_names[position]
        relative, absolute = np.zeros((), array.dtype), np.zeros(1, bool)
        is_input = program.is_input(position)
        if not is_input and array.size:
            output = position - len(example.arrays)
            relative = np.array(example.relative[output], array.dtype)
            absolute = example.absolute[output].flatten()
        stored.append(Stored(name, signed, array.size, is_input, relative, absolute))
    return example.sizes, stored
