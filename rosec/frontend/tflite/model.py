"""A whole TensorFlow Lite or circle model: its interface, around the walk over its first graph."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from rosec.building.builder import Builder, check
from rosec.building.tensor import Tensor, trained
from rosec.dialects import index, nn
from rosec.dialects.arrays import Blob
from rosec.dialects.interface import Argument, Interface, sizes_in
from rosec.errors import Faults, RosecError
from rosec.frontend.options import ImportOptions
from rosec.frontend.signature import BATCH, DeclaredInput, add_argument, add_inputs, kept_outputs
from rosec.frontend.statistics import STATISTIC, is_named_as_statistic
from rosec.frontend.tflite.file import Declared, LiteModel
from rosec.frontend.tflite.graph import Walk, check_operators
from rosec.frontend.tflite.parameters import parameters_of, trained_tensors
from rosec.frontend.tflite.pruning import pruned
from rosec.frontend.tflite.signed import in_int8
from rosec.frontend.tflite.values import element_type
from rosec.frontend.tflite.variables import first_values, variable_name, written_by

_log = logging.getLogger(__name__)


def import_lite(model: LiteModel, options: ImportOptions) -> ModuleOp:
    """The model as one function of `nn` operations, or a RosecError that lists every fault."""
    graph = model.subgraphs[0]
    check(graph.outputs, "the model has no outputs")
    check(len(set(graph.inputs)) == len(graph.inputs), "the model lists an input twice")
    check_operators(_walk(model, options).model)
    _point_out_other_signatures(model)
    saved = [x.shape[0] for x in graph.inputs if x.shape and 0 in x.open_axes]
    if not saved or options.fixed_shapes or options.shapes or BATCH in options.dims:
        return _import(model, options)[0]
    # The converter marks the batch as open even where a reshape or a variable fixes it.
    try:
        module, _ = _import(model, options)
        if not _limits_batch(Interface.of(module)):
            return module
    except Faults:
        pass
    return _import(model, replace(options, dims={**options.dims, BATCH: saved[0]}))[0]


def saved_shapes_hold(model: LiteModel) -> bool:
    """Whether inputs of the saved shapes give each tensor its own. An open extent is saved as 1."""
    pairs = zip(model.input_names, model.subgraphs[0].inputs, strict=True)
    try:
        _, walk = _import(model, ImportOptions(shapes={name: x.shape for name, x in pairs}))
    except RosecError:
        return False
    return not walk.has_other_shapes


def _point_out_other_signatures(model: LiteModel) -> None:
    if others := [each.key for each in model.signatures if each.subgraph]:
        _log.warning(
            "warning: only the file's first signature is compiled, and not %s; "
            "convert each by itself, with signature_keys",
            ", ".join(map(repr, others)),
        )


def _limits_batch(interface: Interface) -> bool:
    slopes = (index.stride(each.margin, index.Size(BATCH)) for each in interface.requirements)
    return any(isinstance(slope, int) and slope < 0 for slope in slopes)


def _walk(model: LiteModel, options: ImportOptions) -> Walk:
    kept = kept_outputs(model.output_names, options.output_only)
    return Walk(pruned(model, (model.subgraphs[0].outputs[position] for position in kept)))


def _import(whole: LiteModel, options: ImportOptions) -> tuple[ModuleOp, Walk]:
    """The parameters and the names are those of the whole file, whichever outputs are kept."""
    walk, output_names = _walk(whole, options), whole.output_names
    output_names = [output_names[at] for at in kept_outputs(output_names, options.output_only)]
    model, builder = walk.model, Builder(options.float_type)
    parameters = None
    if options.replaceable:
        parameters, numbers = parameters_of(whole)
        own = enumerate(parameters.names)
        statistics = tuple((n, STATISTIC) for n, name in own if is_named_as_statistic(name))
        parameters = replace(parameters, precision=options.float_type, unlearned=statistics)
        builder.parameter_numbers = dict(numbers.items())
    walk.model = model = in_int8(model)
    graph = model.subgraphs[0]
    if options.retrainable:
        builder.trained_keys = trained_tensors(model)
    with builder.active():
        inputs, values = _add_inputs(model, options)
        firsts = first_values(model)
        kept = [] if options.stateless else written_by(model, [graph], [*firsts])
        states = {
            variable: Argument(
                variable_name(variable), firsts[variable].dtype, firsts[variable].shape
            )
            for variable in kept
        }
        for variable, first in firsts.items():
            with builder.located(variable_name(variable)):
                walk.variables[variable] = (
                    add_argument(states[variable]) if variable in states else trained(first)
                )
        results, outputs = [], []
        for name, result in zip(output_names, walk.call(graph, values), strict=True):
            if not isinstance(result, Tensor):
                raise RosecError(f"output '{name}' is not a tensor; only tensors are supported")
            results.append(result)
            outputs.append(Argument(name, result.dtype, result.shape))
        results += [walk.variables[variable] for variable in kept]
    module = builder.finish([result.value for result in results])
    names = [*model.input_names, *output_names]
    declared = zip(names, [*graph.inputs, *graph.outputs], strict=True)
    scales = {name: _scale(x) for name, x in declared if _has_scale(x) and name not in options.bind}
    extras = {"quantization": scales, "signature": _signature(model, output_names)}
    Interface(
        sizes_in(inputs),
        (*inputs, *states.values()),
        (*outputs, *states.values()),
        builder.requirements,
        extras=json.dumps({key: entries for key, entries in extras.items() if entries}),
        states=tuple(Blob(firsts[variable]) for variable in kept),
        parameters=parameters,
        is_retrainable=options.retrainable,
    ).attach(module)
    nn.fix_parameters(module, builder.relied_on)
    return module, walk


def _add_inputs(model: LiteModel, options: ImportOptions) -> tuple[list[Argument], list[Tensor]]:
    """The arguments of the function, and a value for each input of the model."""
    declarations = [
        DeclaredInput(
            name,
            element_type(tensor),
            tuple(None if axis in tensor.open_axes else n for axis, n in enumerate(tensor.shape)),
        )
        for name, tensor in zip(model.input_names, model.subgraphs[0].inputs, strict=True)
    ]
    return add_inputs(declarations, options)


def _signature(model: LiteModel, output_names: Sequence[str]) -> dict[str, dict[str, str]]:
    """The converter renames and reorders what Keras had named. This leads from old names to new."""

    def renamed(
        old: Mapping[str, int], tensors: Sequence[Declared], names: Sequence[str]
    ) -> dict[str, str]:
        new = {x.number: name for x, name in zip(tensors, names, strict=True)}
        return {name: new[number] for name, number in old.items() if number in new}

    graph = model.subgraphs[0]
    for each in model.signatures:
        if each.subgraph == 0:
            return {
                "inputs": renamed(each.inputs, graph.inputs, model.input_names),
                "outputs": renamed(each.outputs, graph.outputs, output_names),
            }
    return {}


def _has_scale(tensor: Declared) -> bool:
    return tensor.is_quantized and len(tensor.scales) == 1 and tensor.scales[0] != 0


def _scale(tensor: Declared) -> dict[str, float | int]:
    return {"scale": tensor.grid.scale, "zero_point": tensor.grid.zero}
