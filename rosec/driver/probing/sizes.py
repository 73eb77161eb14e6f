"""Values of the symbolic dimensions that a model takes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from rosec.dialects import index
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim, Size, Symbol
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import Interpreter
from rosec.errors import RosecError
from rosec.harness.samples import BATCH_BYTES, OTHER_EXTENT

MODEST_ELEMENTS = 1 << 14
_MODEST_BATCHES = (67, 35, 16, 5, 2, 1)
_LARGEST_TRIED, _LARGEST_STATED = 1 << 13, 1 << 40
_MOST_STEPS = 2000


def sizes_near(interface: Interface, batch: int) -> dict[str, int]:
    """The nearest to `batch` for the first dimension, and to `OTHER_EXTENT` for the others."""
    wanted = {name: OTHER_EXTENT if at else batch for at, name in enumerate(interface.dims)}
    margins = [each.margin for each in interface.requirements]
    extents = [extent for each in (*interface.inputs, *interface.outputs) for extent in each.shape]
    # Empty outputs would check nothing.
    for least in (1, 0):
        filled = [extent - least for extent in extents if not isinstance(extent, int)]
        for sizes in _solutions(wanted, [*margins, *filled], {}, count()):
            return sizes
    reasons = "; ".join(dict.fromkeys(each.reason for each in interface.requirements))
    raise RosecError(f"no sizes were found that suit the model ({reasons}); fix them with --dim")


def modest_sizes(interface: Interface) -> dict[str, int]:
    """With whole tiles and single samples, as far as they are cheap to interpret and to embed."""
    for batch in _MODEST_BATCHES:
        sizes = sizes_near(interface, batch)
        if elements_of(interface, sizes) <= MODEST_ELEMENTS:
            break
    return sizes


def elements_of(interface: Interface, sizes: Mapping[str, int]) -> int:
    shapes = (each.shape for each in (*interface.inputs, *interface.outputs))
    return Interpreter({**sizes}).number(index.total(map(index.product, shapes)))


def affordable_sizes(interface: Interface, batch: int) -> dict[str, int]:
    """With fewer samples where they are so large that it would take minutes and gigabytes."""
    sizes = Interpreter(sizes_near(interface, 1))
    arguments = (*interface.inputs, *interface.outputs)
    sample = sum(sizes.number(index.product(x.shape)) * x.dtype.itemsize for x in arguments)
    return sizes_near(interface, min(batch, max(2, BATCH_BYTES // max(1, sample))))


def _solutions(
    wanted: Mapping[str, int], margins: Sequence[Dim], chosen: dict[str, int], steps: Iterator[int]
) -> Iterator[dict[str, int]]:
    """Depth first. A margin is tested as soon as all of its sizes are chosen."""
    name = next((each for each in wanted if each not in chosen), None)
    if name is None:
        yield chosen
        return
    # A requirement's constant term is the extent that it asks for, as a rule.
    stated = [wanted[name], *(abs(n) for each in margins for n in index.terms(each).values())]
    tried = np.union1d(
        np.arange(1, _LARGEST_TRIED),
        np.array([n for n in stated if n <= _LARGEST_STATED], np.int64),
    )
    values: dict[Symbol, int | Array] = {Size(each): size for each, size in chosen.items()}
    values[Size(name)] = tried
    fits = tried > 0
    for margin in margins:
        if all(symbol in values for symbol in index.symbols(margin)):
            with np.errstate(all="ignore"):
                fits &= index.evaluate(margin, values.__getitem__) >= 0
    for size in tried[fits][np.argsort(abs(tried[fits] - wanted[name]), kind="stable")]:
        if next(steps) > _MOST_STEPS:
            return
        yield from _solutions(wanted, margins, {**chosen, name: int(size)}, steps)
