"""Gathers and scatters with counted axes.

At the coordinates of a mask, a gather is a view and a scatter is a select or a reduction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rosec.building.builder import proves
from rosec.building.counted import CoordinatesOp
from rosec.building.tensor import Tensor, apply, constant, gather, iota, scatter, where
from rosec.dialects import functions, index, nn
from rosec.dialects.index import Dim, Shape
from rosec.dialects.types import shape_of
from rosec.frontend.extents.layouts import (
    Extents,
    Held,
    Layout,
    guarded,
    is_full,
    lengthened,
    merged,
    room_of,
)
from rosec.frontend.extents.tracing import Run, run_of
from rosec.frontend.formulas import clamp

_Indexing = nn.GatherOp | nn.ScatterOp


def mask_layouts(extents: Extents, op: CoordinatesOp) -> tuple[Layout, list[Layout]]:
    """That of the coordinates, and those of the mask's axes, whose slots it runs through."""
    part, own = extents.selections[op.count]
    before, after = ([*map(extents.usual, each.data)] for each in (op.before, op.after))
    parts = (each for layout in (*before, (part,), *after) for each in layout)
    return merged(parts), [*before, *own, *after]


@dataclass(frozen=True)
class _View:
    """The indexed tensor's axes are some of the domain's, once those of masks are unfolded."""

    layouts: tuple[Layout, ...]
    """Of the domain."""
    unfolded: list[Dim]
    own: list[Layout]
    """What the indexed tensor needs."""
    axes: dict[int, int]
    """For its axes, the unfolded ones."""

    @property
    def order(self) -> list[int]:
        """Its axes, as the domain has them."""
        return sorted(range(len(self.own)), key=lambda axis: self.axes.get(axis, -1))


def _view(extents: Extents, op: _Indexing, x: Held, domain: Sequence[Layout]) -> _View | None:
    runs = [*filter(None, map(run_of, op.coordinates))]
    if tuple(run.extent for run in runs) != shape_of(op.input):
        return None
    layouts, unfolded, own, axes = [], list[Dim](), [*x.layouts], dict[int, int]()
    for axis, layout in enumerate(domain, -len(domain)):
        along = {at: run.source for at, run in enumerate(runs) if run.axis == axis}
        masks = {at: each for at, each in along.items() if isinstance(each, CoordinatesOp)}
        inner, picked = [layout], dict.fromkeys(along, 0)
        if masks:
            kinds = {(each.count, each.before, each.after) for each in masks.values()}
            if len(kinds) > 1 or len(masks) < len(along):
                return None
            layout, inner = mask_layouts(extents, next(iter(masks.values())))
            picked = {at: each.axis.data for at, each in masks.items()}
        elif along:
            inner = [layout := x.layouts[next(iter(along))]]
        for at, position in picked.items():
            own[at], axes[at] = inner[position], len(unfolded) + position
        layouts.append(layout)
        unfolded += map(room_of, inner)
    is_diagonal = len({*axes.values()}) < len(axes)
    return None if is_diagonal else _View(tuple(layouts), unfolded, own, axes)


def _rooms(layouts: Sequence[Layout]) -> Shape:
    return tuple(map(room_of, layouts))


def _passes_through(run: Run | None, layout: Layout, domain: Sequence[Layout]) -> bool:
    is_iota = run is not None and isinstance(run.source, nn.IotaOp)
    return is_iota and run is not None and run.axis is not None and domain[run.axis] == layout


def _places(
    extents: Extents, op: _Indexing, x: Held, coordinates: Sequence[Held], domain: Sequence[Layout]
) -> tuple[list[Tensor], list[int]]:
    """The coordinates of slots, and the axes along which they are more than the domain's own."""
    places, indexed = [], []
    for axis, (value, layout) in enumerate(zip(op.coordinates, x.layouts, strict=True)):
        if _passes_through(run := run_of(value), layout, domain):
            assert run is not None and run.axis is not None
            places.append(iota(room_of(layout)).along(run.axis + len(domain), len(domain)))
            continue
        positions = extents.broadcasting(coordinates[axis], domain)
        if not is_full(layout):
            positions = clamp(positions, 0, extents.number(shape_of(op.input)[axis] - 1))
        places.append(extents.places(layout, positions))
        indexed.append(axis)
    return places, indexed


def gathered(extents: Extents, op: nn.GatherOp, x: Held, coordinates: Sequence[Held]) -> Held:
    domain, x = extents.common(coordinates, op.type.shape), extents.with_marks(x)
    if view := _view(extents, op, x, domain):
        kept = [n if at in view.axes.values() else 1 for at, n in enumerate(view.unfolded)]
        slots = extents.laid(x, view.own).transpose(*view.order).reshape(kept)
        return Held(slots.expand(view.unfolded).reshape(_rooms(view.layouts)), view.layouts)
    places, indexed = _places(extents, op, x, coordinates, domain)
    slots = lengthened(x.slots, (a for a in indexed if not proves(x.slots.shape[a] - 1)))
    return Held(gather(slots, places).expand(_rooms(domain)), domain)


def scattered(
    extents: Extents, op: nn.ScatterOp, x: Held, updates: Held, coordinates: Sequence[Held]
) -> Held:
    function = op.function.data
    if view := _view(extents, op, x, updates.layouts):
        summed = [at for at in range(len(view.unfolded)) if at not in view.axes.values()]
        if function != "set" or index.product(view.unfolded[at] for at in summed) == 1:
            return _combined(extents, function, view, x, updates, summed)
    places, indexed = _places(extents, op, x, coordinates, updates.layouts)
    longer = [axis for axis in indexed if not proves(x.slots.shape[axis] - 1)]
    values, filled = updates.slots, extents.filled(updates.layouts)
    if filled is not None and function == "set":
        # The padding goes to a slot that is then cut off.
        longer.append(axis := [*indexed, 0][0])
        places[axis] = where(filled, places[axis], x.slots.shape[axis])
        values = guarded(filled, values, 0)
    elif filled is not None:
        values = guarded(filled, values, constant(functions.identity(function, values.dtype)))
    slots = scatter(function, lengthened(x.slots, longer), values, places)
    for axis in longer:
        slots = slots.slice(axis, 0, x.slots.shape[axis])
    return Held(slots, x.layouts)


def _combined(
    extents: Extents, function: str, view: _View, x: Held, updates: Held, summed: list[int]
) -> Held:
    old = extents.laid(x, view.own)

    def aligned(y: Tensor) -> Tensor:
        y = y.reshape([old.shape[axis] for axis in view.order])
        return y.transpose(*map(view.order.index, range(old.rank)))

    new, filled = extents.laid(updates, view.layouts), extents.filled(view.layouts)
    if function == "set":
        flags = None if filled is None else aligned(filled.expand(new.shape))
        return Held(guarded(flags, aligned(new), old), tuple(view.own))
    new = guarded(filled, new, constant(functions.identity(function, new.dtype)))
    total = aligned(new.reshape(view.unfolded).reduce(function, summed))
    return Held(apply(function, old, total), tuple(view.own))
