"""A stored data set, as a call of the model that the options have made."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.checking.cases import DataSet
from rosec.checking.expectations import expected_outputs, in_rooms, input_types
from rosec.checking.lite_reference import Stream
from rosec.checking.reference import with_indices
from rosec.checking.same_noise import FORMULAS, noisy_outputs
from rosec.dialects.interface import Interface
from rosec.driver.seeding import seed_name
from rosec.errors import RosecError
from rosec.frontend import LiteModel, Model
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.signature import kept_outputs
from rosec.harness.arrays import Array
from rosec.options import Options

_STORED = "the stored outputs"


def stored_inputs(model: Model, options: Options, data: DataSet) -> dict[str, Array]:
    """The model's own inputs by name, less those that are bound."""
    names = [*input_types(model)]
    if len(data.inputs) != len(names) and not _has_seed(model, data):
        raise RosecError(f"{data.label} has {len(data.inputs)} inputs, but the model's are {names}")
    pairs = zip(names, data.inputs, strict=False)
    return {name: array for name, array in pairs if name not in options.bind}


def with_seed(
    interface: Interface, model: Model, data: DataSet, inputs: Sequence[Array]
) -> list[Array]:
    """Then the seed, if the code takes one: the data set's, or else the number of each sample."""
    seed = next((each for each in interface.inputs if each.name == seed_name(interface)), None)
    if seed is None:
        return [*inputs]
    if _has_seed(model, data):
        return [*inputs, data.inputs[-1]]
    sizes = {
        extent: size
        for argument, x in zip(interface.inputs, inputs, strict=False)
        for extent, size in zip(argument.shape, x.shape, strict=False)
    }
    shape = [n if isinstance(n, int) else sizes.get(n, 1) for n in seed.shape]
    return [*inputs, np.arange(np.prod(shape, dtype=np.int64)).reshape(shape)]


def stored_outputs(
    model: Model, options: Options, module: ModuleOp, data: DataSet, calls: Stream
) -> tuple[str, Sequence[Array]]:
    """Where they come from, and their values. Noise of an unknown seed is no standard."""
    stored = data.outputs
    names = (
        model.output_names
        if isinstance(model, LiteModel)
        else [each.name for each in model.graph.output]
    )
    if options.output_only and len(stored) == len(names):
        stored = [stored[at] for at in kept_outputs(names, options.output_only)]
    interface, noisy = Interface.of(module), noisy_outputs(module)
    stored = in_rooms(interface, calls[-1], with_indices(stored, interface))
    if not any(noisy) or _has_seed(model, data):
        return _STORED, stored
    reference, ((own,),) = expected_outputs(model, options, [calls])
    if len(own) != len(stored):
        return _STORED, stored
    wanted = [a if is_noisy else b for a, b, is_noisy in zip(own, stored, noisy, strict=False)]
    return f"{_STORED}, and for those that noise reaches {reference}", wanted


def _has_seed(model: Model, data: DataSet) -> bool:
    if isinstance(model, LiteModel) or len(data.inputs) != len(input_types(model)) + 1:
        return False
    bodies = (model.graph.node, *(function.node for function in model.functions))
    return any(node.op_type in FORMULAS for body in bodies for node in all_nodes(body))
