"""A whole ONNX model: its interface, around the walk over its graph."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import onnx
from xdsl.dialects.builtin import ModuleOp

from rosec.building.builder import Builder, check
from rosec.building.tensor import Tensor
from rosec.dialects import index, nn
from rosec.dialects.interface import Argument, Interface, Requirement, sizes_in
from rosec.dialects.parameters import Parameters
from rosec.errors import Faults, RosecError
from rosec.frontend import signature
from rosec.frontend.extents.outputs import resolved
from rosec.frontend.least_sizes import useful_bounds
from rosec.frontend.noise import MANIFEST_KEY, Noise, Seeds
from rosec.frontend.onnx.definitions import opsets_of
from rosec.frontend.onnx.expansion import check_expansion
from rosec.frontend.onnx.extent_names import ExtentNames
from rosec.frontend.onnx.graph import Scope, Walk, import_graph
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.parameters import numbers_of, parameters_of, trained_keys
from rosec.frontend.onnx.ranks import UnsureRanks
from rosec.frontend.onnx.roles import with_roles
from rosec.frontend.onnx.scales import scales_of
from rosec.frontend.onnx.separating import separated
from rosec.frontend.onnx.tensors import element_type
from rosec.frontend.onnx.values import Labels, Unavailable
from rosec.frontend.options import ImportOptions
from rosec.frontend.signature import DeclaredInput

_NO_NAME = ("", "?", "-1", "None")

_log = logging.getLogger("rosec")


def import_onnx(model: onnx.ModelProto, options: ImportOptions) -> ModuleOp:
    check(model.opset_import, "the model names no opset: it is incomplete; export it again")
    check(model.graph.output, "the model has no outputs")
    model = separated(model) if options.replaceable or options.retrainable else model
    parameters = None
    if options.replaceable:
        parameters = replace(with_roles(parameters_of(model), model), precision=options.float_type)
    build = partial(_import, model, options, parameters)
    try:
        module = build({})
    except Faults as error:
        # The rest of the model may suit only the side of an If that squeezes an axis.
        build = partial(build, squeezes=True)
        if not any(node.op_type == "If" for node in all_nodes(model.graph.node)):
            raise
        try:
            module = build({})
        except Faults:
            raise error from None
    if aliases := _equal_unknowns(Interface.of(module)):
        module = build(aliases)
    if bounds := useful_bounds(module):
        module = build(aliases, bounds)
    _point_out_keras_statistics(Interface.of(module).inputs)
    return module


def _equal_unknowns(interface: Interface) -> dict[str, str]:
    """tf2onnx numbers every unnamed dimension apart. Those that must be equal are one."""
    margins = {requirement.margin for requirement in interface.requirements}
    unknowns = [name for name in interface.dims if re.fullmatch(r"unk__\d+", name)]
    aliases: dict[str, str] = {}
    for margin in margins:
        names = [name for name in unknowns if index.Size(name) in index.symbols(margin)]
        if (
            len(names) == 2
            and margin == index.size(names[1]) - index.size(names[0])
            and -margin in margins
        ):
            aliases[names[1]] = min(names[0], aliases.get(names[1], names[0]), key=unknowns.index)
    for name in unknowns:
        if name in aliases:
            aliases[name] = aliases.get(aliases[name], aliases[name])
    return aliases


def _import(
    model: onnx.ModelProto,
    options: ImportOptions,
    parameters: Parameters | None,
    aliases: Mapping[str, str],
    known: Sequence[Requirement] = (),
    squeezes: bool = False,
) -> ModuleOp:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    titles = [value.name for value in model.graph.output]
    kept = signature.kept_outputs(titles, options.output_only)
    titles = [titles[position] for position in kept]
    check_expansion(model.graph, titles, functions)
    taken = {each.name for each in (*model.graph.input, *model.graph.output)}
    seeds = Seeds(taken, axes={**options.noise_axes})
    walk = Walk(functions, ranks=UnsureRanks(squeezes))
    scope = Scope(walk, opsets_of(model), noise=Noise(seeds))
    builder = Builder(options.float_type)
    builder.requirements = (*known,)
    if parameters:
        builder.parameter_numbers = dict(numbers_of(model).items())
    if options.retrainable:
        builder.trained_keys = trained_keys(model)
    with builder.active():
        inputs, faults, names = _add_inputs(model.graph, options, aliases, scope)
        if options.seeds_along:
            batched, axis = options.seeds_along
            seeds.batch = next(each.shape[axis] for each in inputs if each.name == batched)
        try:
            results = import_graph(model.graph, titles, scope)
        except Faults as error:
            raise Faults(faults + error.lines) from None
    if faults:
        raise Faults(faults)
    tensors, labels = [], dict[str, Sequence[int | str]]()
    for title, result in zip(titles, results, strict=True):
        if isinstance(result, Labels):
            labels[str(title)], result = result.names, result.indices
        if not isinstance(result, Tensor):
            raise RosecError(f"output '{title}' is not a tensor; only tensors are supported")
        tensors.append(result)
        if result.value in builder.labels:
            labels[str(title)] = builder.labels[result.value]
    inputs += filter(None, [seeds.argument])

    def name_of(position: int, axis: int) -> str:
        return names.of_output(kept[position], axis)

    final = resolved(builder, inputs, tensors, name_of, names.given, options)
    signature.check_names("--dim", "symbolic dimension", names.given, [*names.own, *final.names])
    pairs = zip([*titles, *[names.of_used] * bool(final.rooms)], final.outputs, strict=True)
    outputs = [Argument(str(title), y.dtype, y.shape) for title, y in pairs]
    module = final.builder.finish([y.value for y in final.outputs])
    extras = {"labels": labels, "quantization": scales_of(model.graph, [*inputs, *outputs])}
    described = {**extras, MANIFEST_KEY: seeds.description()}
    Interface(
        sizes_in([*inputs, *outputs]),
        tuple(inputs),
        tuple(outputs),
        final.builder.requirements,
        extras=json.dumps({key: entries for key, entries in described.items() if entries}),
        parameters=parameters,
        is_retrainable=options.retrainable,
        rooms=final.rooms,
        growing=final.growing,
    ).attach(module)
    nn.fix_parameters(module, builder.relied_on)
    return module


def _add_inputs(
    graph: onnx.GraphProto, options: ImportOptions, aliases: Mapping[str, str], scope: Scope
) -> tuple[list[Argument], list[str], ExtentNames]:
    """The arguments of the function, and the faults of inputs that cannot be arguments."""
    weights = {tensor.name for tensor in graph.initializer}
    weights.update(sparse.values.name for sparse in graph.sparse_initializer)
    names = [value.name for value in graph.input]
    check(len(set(names)) == len(names), "two inputs have the same name")
    declarations, faults = [], []
    for value in graph.input:
        # An input with an initializer has a default, which only --bind overrides.
        if value.name not in weights or value.name in options.bind:
            try:
                declarations.append(_declare(value, aliases))
            except RosecError as error:
                faults.append(f"input '{value.name}': {error}")
                scope.values[value.name] = Unavailable()
    if faults and (options.shapes or options.bind):
        raise Faults(faults)
    extents = ExtentNames(graph, signature.dimension_names(declarations, options), options.dims)
    dims = {name: size for name, size in options.dims.items() if name not in extents.given}
    try:
        arguments, values = signature.add_inputs(declarations, replace(options, dims=dims))
    except Faults as error:
        raise Faults(faults + error.lines) from None
    scope.values.update(zip((each.name for each in declarations), values, strict=True))
    return arguments, faults, extents


def _declare(value: onnx.ValueInfoProto, aliases: Mapping[str, str]) -> DeclaredInput:
    check(isinstance(value.name, str), "its name is not UTF-8")
    kind = (value.type.WhichOneof("value") or "untyped").removesuffix("_type")
    check(kind == "tensor", f"{kind} values are not supported in the interface, only tensors")
    type = value.type.tensor_type
    extents = (
        tuple(_extent(dim, aliases) for dim in type.shape.dim) if type.HasField("shape") else None
    )
    return DeclaredInput(value.name, element_type(type.elem_type), extents)


def _extent(dim: onnx.TensorShapeProto.Dimension, aliases: Mapping[str, str]) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in _NO_NAME else aliases.get(dim.dim_param, str(dim.dim_param))


def _point_out_keras_statistics(inputs: Sequence[Argument]) -> None:
    names = [each.name for each in inputs if each.name.endswith(("/Sub/y:0", "/Sqrt/x:0"))]
    if names:
        _log.warning(
            "warning: Keras wrote the mean and variance of a Normalization layer as inputs. "
            "Pass them in each call, or make them constants with %s",
            " ".join(f"--bind {name}=FILE.npy" for name in names),
        )
