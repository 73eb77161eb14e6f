"""The call that `NAME_self_test` repeats, with the interpreter's answer to it."""

import math
from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.backends.features import Example
from rosec.dialects import index
from rosec.dialects.arrays import Array
from rosec.dialects.interface import Argument, Interface
from rosec.dialects.interpreter import Interpreter, interpret
from rosec.errors import RosecError
from rosec.harness.compare import RELATIVE_TOLERANCE

_EXTENTS = (67, 35, 16, 5, 2, 1)
"""Of the first symbolic dimension: whole tiles and single samples, as far as they are cheap."""
_OTHER_EXTENT = 16
_USUAL_ELEMENTS, _MOST_ELEMENTS = 2**14, 2**19


def example_of(module: ModuleOp) -> Example:
    """For a module of `nn` operations."""
    interface = Interface.of(module)
    sizes = _sizes(interface)
    generator = np.random.default_rng(0)
    # A logarithm or a root needs the second kind, and a self-test must not trap.
    for low in (-1.0, 0.25):
        inputs = [
            _random(generator, each, Interpreter(sizes).numbers, low) for each in interface.inputs
        ]
        outputs = interpret(module, inputs)
        if all(np.isfinite(output).all() for output in outputs):
            return Example(tuple(sizes.values()), (*inputs, *outputs), RELATIVE_TOLERANCE)
    raise RosecError("--self-test found no input between -1 and 1 for which the outputs are finite")


def _sizes(interface: Interface) -> dict[str, int]:
    arguments = (*interface.inputs, *interface.outputs)
    if half := next((each for each in arguments if each.dtype == np.float16), None):
        raise RosecError(f"--self-test cannot check the float16 '{half.name}'; use --precision=f32")
    elements = {}
    for extent in _EXTENTS:
        values = (extent, *[_OTHER_EXTENT] * len(interface.dims))
        sizes = Interpreter(dict(zip(interface.dims, values, strict=False)))
        if all(sizes.number(each.margin) >= 0 for each in interface.requirements):
            total = sizes.number(index.total(index.product(each.shape) for each in arguments))
            elements[total] = sizes.sizes
    if not elements:
        raise RosecError("--self-test found no sizes that suit the model; fix them with --dim")
    chosen = max((n for n in elements if n <= _USUAL_ELEMENTS), default=min(elements))
    if chosen > _MOST_ELEMENTS:
        raise RosecError(
            f"--self-test would embed {chosen:,} numbers, and the limit is {_MOST_ELEMENTS:,}"
        )
    return elements[chosen]


def _random(
    generator: np.random.Generator,
    argument: Argument,
    numbers: Callable[[index.Shape], tuple[int, ...]],
    low: float,
) -> Array:
    dtype, shape = argument.dtype, numbers(argument.shape)
    values: Array
    if dtype.kind == "f":
        values = generator.uniform(low, 1, math.prod(shape))
    elif dtype.kind in "iu" and dtype.itemsize == 1:
        values = generator.integers(0, 256, math.prod(shape))
    else:
        # Wider integers are usually indices, lengths or masks, for which 0 and 1 are in range.
        values = generator.integers(0, 2, math.prod(shape))
    return values.astype(dtype).reshape(shape)
