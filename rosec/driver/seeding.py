"""Decides whether a model with random operators takes a seed for each sample, or one."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import index, make_context
from rosec.dialects.interface import Interface
from rosec.driver.compilation import without_warnings
from rosec.errors import RosecError
from rosec.frontend import ImportOptions, Model, import_model, load_model
from rosec.frontend.noise import MANIFEST_KEY
from rosec.frontend.signature import BATCH


def seed_name(interface: Interface) -> str | None:
    return _description(interface).get("seed")


def import_seeded(source: Path | Model, options: ImportOptions) -> ModuleOp:
    """The batch is sought with all sizes open, so that fixing one changes no sample's noise."""
    model = load_model(source) if isinstance(source, Path) else source
    module = import_model(model, options)
    if seed_name(Interface.of(module)) is None:
        return module
    with without_warnings():
        on_a_host = replace(options, fixed_shapes=False, allocates=True)
        for loose in (replace(on_a_host, dims={}, shapes={}), on_a_host, options):
            with suppress(RosecError):
                interface = Interface.of(module if loose == options else import_model(model, loose))
                break
        for size in sorted(interface.dims, key=lambda name: BATCH not in name.lower()):
            if found := _along(size, interface, model, loose):
                place, seeded = found
                if loose == options:
                    return seeded
                axes = _description(Interface.of(seeded))["axes"]
                return import_model(model, replace(options, seeds_along=place, noise_axes=axes))
    return module


def _along(
    size: str, interface: Interface, model: Model, options: ImportOptions
) -> tuple[tuple[str, int], ModuleOp] | None:
    """Where an input has this size, and the model with that many seeds, if it is the batch."""
    from rosec.passes.nn.derivatives.samples import batch_of

    extent = index.size(size)
    places = ((x.name, x.shape.index(extent)) for x in interface.inputs if extent in x.shape)
    if (place := next(places, None)) is None:
        return None
    try:
        module = import_model(model, replace(options, seeds_along=place))
        return (place, module) if batch_of(make_context(), module) == size else None
    except RosecError:
        return None


def _description(interface: Interface) -> dict[str, Any]:
    return dict(json.loads(interface.extras).get(MANIFEST_KEY, {}))
