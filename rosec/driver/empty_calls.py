"""The forms of a model for calls in which a size is 0 and an output still has elements.

The index algebra takes every size for 1 or more. So a graph with no edges, or a sum over nothing,
gets a network of its own, imported with that size fixed at 0: it has ONNX's value by construction.
A sum over no samples needs no import: it is zero.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from rosec.building.builder import Builder
from rosec.building.tensor import full
from rosec.dialects import index
from rosec.dialects.index import Dim, Shape, Size
from rosec.dialects.interface import Interface
from rosec.dialects.types import TensorType
from rosec.errors import RosecError
from rosec.passes.library.guards import empties_outputs

MOST_FORMS = 15
"""Every combination of four such sizes. Beyond that, a call with many at 0 is a shape error."""


def empty_forms(
    module: ModuleOp, build: Callable[[dict[str, int]], ModuleOp]
) -> Iterator[ModuleOp]:
    """`build` makes the same function with some sizes fixed."""
    whole, count = Interface.of(module), 0
    pending, seen = [whole], set[frozenset[str]]()
    while pending:
        parent = pending.pop(0)
        for size in parent.dims:
            empty = frozenset({size, *parent.empty})
            if empty in seen or count == MOST_FORMS or not _needs_form(parent, size):
                continue
            seen.add(empty)
            if form := _form(whole, tuple(each for each in whole.dims if each in empty), build):
                count += 1
                pending.append(Interface.of(form))
                yield form


def _at_zero(dim: Dim, sizes: tuple[str, ...]) -> Dim:
    return index.substitute(dim, {Size(name): 0 for name in sizes})


def _needs_form(interface: Interface, size: str) -> bool:
    with suppress(ZeroDivisionError):
        margins = (_at_zero(each.margin, (size,)) for each in interface.requirements)
        is_refused = any(index.at_most(margin, -1) for margin in margins)
        return not is_refused and not empties_outputs(interface, size)
    return False


def _zeros(whole: Interface, shapes: Sequence[Shape]) -> ModuleOp:
    arguments = [replace(x, shape=shape) for x, shape in zip(whole.arguments, shapes, strict=True)]
    inputs, outputs = arguments[: len(whole.inputs)], arguments[len(whole.inputs) :]
    builder = Builder()
    with builder.active():
        for each in inputs:
            builder.add_input(each.name, TensorType.of(each.dtype, each.shape))
        module = builder.finish([full(each.shape, 0, each.dtype).value for each in outputs])
    outputs = [replace(each, is_summed=False) for each in outputs]
    interface = replace(whole, inputs=(*inputs,), outputs=(*outputs,), requirements=(), batch=None)
    interface.attach(module)
    return module


def _form(
    whole: Interface, empty: tuple[str, ...], build: Callable[[dict[str, int]], ModuleOp]
) -> ModuleOp | None:
    """None where the model has no value at these sizes, or one of another shape."""
    try:
        shapes = [tuple(_at_zero(n, empty) for n in each.shape) for each in whole.arguments]
        outputs = zip(whole.outputs, shapes[len(whole.inputs) :], strict=True)
        is_zero = whole.batch in empty and all(y.is_summed or 0 in shape for y, shape in outputs)
        form = _zeros(whole, shapes) if is_zero else build(dict.fromkeys(empty, 0))
        interface = Interface.of(form)
    except (RosecError, ZeroDivisionError):
        return None
    if [each.shape for each in interface.arguments] != shapes:
        return None
    dims = tuple(name for name in whole.dims if name not in empty)
    replace(interface, dims=dims, empty=empty, extras=whole.extras).attach(form)
    return form
