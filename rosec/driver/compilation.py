"""One compilation: the import, the passes, and a back end."""

from __future__ import annotations

import glob
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rosec.artifact import Artifact
from rosec.driver.sources import Quantized, stem_of
from rosec.driver.sources import Source as Source
from rosec.errors import EXPECTED, RosecError, UsageError
from rosec.options import LOSSES, Options
from rosec.targets import target_for

# Each stage is imported by the function that runs it: a refusal should not wait for LLVM to load.
if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from rosec.frontend import Model
    from rosec.trained_parameters import TrainedParameters

_BY_PARAMETERS = ("gradient", *LOSSES)


def compile_model(source: Source, options: Options) -> Artifact:
    """Compile in memory. A model that is refused raises `RosecError`."""
    target_for(options)
    source = quantized(source, options)
    try:
        return _compile(source, options)
    except EXPECTED:
        raise
    except Exception as error:
        from rosec.driver.crashes import investigate

        compile, load = partial(_compile, source, options), partial(import_module, source, options)
        raise investigate(error, compile, load, options) from error


def _compile(source: Source, options: Options) -> Artifact:
    from rosec.frontend import load_model

    if isinstance(source, Path) and source.suffix == ".mlir":
        from rosec.driver.resuming import resume

        return _printed(*resume(source, options))
    options = replace(options, name=name_for(stem_of(source), options))
    model = load_model(source) if isinstance(source, Path) else source

    def lowered(options: Options, module: ModuleOp) -> dict[str, ModuleOp]:
        if isinstance(source, Quantized):
            options = replace(options, freeze=source.frozen)
        return _scheduled(_networks(model, module, options), options)

    module = prepared(source, model, options)
    # Packing may take a model past the limit that its own weights are within.
    if _is_too_large([module], options) or _is_too_large(
        (networks := lowered(options, module)).values(), options
    ):
        options = replace(options, weights="file")
        networks = lowered(options, prepared(source, model, options))
    return emit_networks(networks, options)


def quantized(source: Source, options: Options) -> Source:
    """Under `--quantize`, with its int8 model; otherwise as it is."""
    if not options.quantize or isinstance(source, Quantized):
        return source
    from rosec.dialects.interface import Interface
    from rosec.driver.seeding import seed_name
    from rosec.frontend import load_model, parameters_of
    from rosec.frontend.onnx.origins import lost_in
    from rosec.frontend.onnx.pruning import pruned
    from rosec.frontend.onnx.separating import separated
    from rosec.quantizing.quantizer import checked, quantize

    if isinstance(source, Path) and source.suffix == ".mlir":
        raise UsageError("--quantize acts on a model before it becomes IR; leave it out here")
    model = checked(load_model(source) if isinstance(source, Path) else source)
    plain = Options(
        "c", dims=options.dims, shapes=options.shapes, bind=options.bind, state=options.state
    )
    plain = replace(plain, output_only=options.output_only)
    with without_warnings():
        try:
            # With an open batch, so that the same samples serve every target.
            module = import_module(model, plain)
        except RosecError:
            module = import_module(model, replace(plain, target=options.target))
    if seed_name(Interface.of(module)):
        raise RosecError(
            "--quantize cannot calibrate a model with random operators the same way twice; "
            "leave out the outputs that need them with --output-only, or make the noise an input"
        )
    model = pruned(model, options.kept_outputs)
    if not options.train:
        return Quantized(source, model, quantize(model, Interface.of(module), options))
    with without_warnings():
        own = trained_parameters(model, replace(options, quantize={}))
    trained = {own.all.names[number] for number in own.numbers}
    result = quantize(separated(model), Interface.of(module), options, trained)
    others = (name for name in parameters_of(result.model).names if name not in trained)
    return Quantized(source, model, result, (*map(glob.escape, (*others, *lost_in(result.model))),))


def trained_parameters(model: Model, options: Options) -> TrainedParameters:
    from rosec.dialects.interface import Interface
    from rosec.passes.nn.derivatives.freezing import trained_part

    parameters = Interface.of(import_listed(model, options)).parameters
    assert parameters is not None
    return trained_part(parameters, options.freeze)


def _scheduled(networks: Mapping[str, ModuleOp], options: Options) -> dict[str, ModuleOp]:
    """Each through its passes, and once more for each further processor."""
    from rosec.dialects.interface import Interface
    from rosec.driver.pipeline import run_passes

    target, done = target_for(options), {}
    for function, module in networks.items():
        copies = [module, *(module.clone() for _ in target.variants[1:])]
        for variant, copy in zip(target.variants, copies, strict=True):
            cpu = variant.machine.cpu
            key = function if copy is module else f"{function}_on_{cpu.replace('-', '_')}"
            if target.machine.members:
                replace(Interface.of(copy), cpu=cpu).attach(copy)
            run_passes(copy, variant.options, key)
            done[key] = copy
    return done


def prepared(source: Source, model: Model | Quantized, options: Options) -> ModuleOp:
    """The imported model, with all else that the library needs to know of its file."""
    from rosec.driver.provenance import add_extras, command_line, sha256_of

    module = import_module(model, options)
    add_extras(module, model_sha256=sha256_of(source), options=command_line(options))
    if isinstance(model, Quantized):
        add_extras(module, calibration=model.quantization.summary())
    if options.compat:
        add_extras(module, rosenna_outputs=_in_order_of_nodes(model, options.kept_outputs))
    if options.self_test:
        from rosec.driver.example import example_of

        example_of(module, options).attach(module)
    return module


def _is_too_large(modules: Iterable[ModuleOp], options: Options) -> bool:
    """For `--weights=auto` to embed."""
    from rosec.dialects import loop, nn

    def elements(module: ModuleOp) -> int:
        constants = (op for op in module.walk() if isinstance(op, nn.ConstantOp | loop.ConstantOp))
        return sum(op.data.array.size for op in constants)

    most = target_for(options).most_embedded
    if options.weights != "auto" or options.offload or most is None:
        return False
    return max(map(elements, modules)) > most


def _networks(model: Model | Quantized, module: ModuleOp, options: Options) -> dict[str, ModuleOp]:
    """`run` and each derivative, and their forms for calls with a size of 0."""
    from rosec.dialects.interface import Interface
    from rosec.driver.empty_calls import empty_forms
    from rosec.driver.listing import add_listing
    from rosec.passes.gpu.choose_gpu_schedule import SAMPLE
    from rosec.passes.nn import columns
    from rosec.passes.nn.states import HELD

    def with_sizes(function: str, sizes: dict[str, int]) -> ModuleOp:
        with without_warnings():
            return import_function(
                model, replace(options, dims={**options.dims, **sizes}), function
            )

    # Listing the parameters may change the model's own code, so `run` is imported without.
    listed, networks = module, {}
    if options.needs_gradient:
        with without_warnings():
            listed = module if Interface.of(module).parameters else import_listed(model, options)
        add_listing(module, listed, options.freeze)
    for function in ("run", *target_for(options).derivatives):
        own = listed if function in _BY_PARAMETERS else module
        networks[function] = own if function == "run" else _derived(own.clone(), options, function)
        for form in empty_forms(networks[function], partial(with_sizes, function)):
            networks["_without_".join([function, *Interface.of(form).empty])] = form
        if target_for(options).has_sample_form(networks[function]):
            networks[function + SAMPLE] = networks[function].clone()
    if target_for(options).reads_columns and columns.takes_columns(Interface.of(module)):
        networks[columns.COLUMNS] = columns.in_columns(module)
    if options.parallel and Interface.of(module).states:
        networks[HELD] = _for_threads(module)
    return networks


def _for_threads(module: ModuleOp) -> ModuleOp:
    from rosec.dialects import make_context
    from rosec.dialects.interface import Interface
    from rosec.passes.nn.derivatives.samples import batch_of
    from rosec.passes.nn.states import held

    batch = batch_of(make_context(), module)
    if batch is None or batch != batch_of(make_context(), form := held(module)):
        raise RosecError(
            "--parallel needs a batch of independent samples that the next state does not depend "
            "on; to run streams at once, give each a state of its own in your own threads"
        )
    replace(Interface.of(form), batch=batch).attach(form)
    return form


@contextmanager
def without_warnings() -> Iterator[None]:
    """The first import has given them."""
    logger = logging.getLogger("rosec")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _check_rooms(module: ModuleOp, options: Options) -> None:
    from rosec.dialects.interface import Interface

    interface, names = Interface.of(module), ("batch", "derivatives", "compat")
    if interface.rooms and (name := next((n for n in names if getattr(options, n)), None)):
        output = interface.outputs[interface.rooms[0].axes[0][0]].name
        raise RosecError(
            f"--{name} needs outputs whose shapes follow from sizes, and values decide an extent "
            f"of '{output}'; scatter it into a tensor of fixed shape, or reduce it"
        )


def _check_state(module: ModuleOp, options: Options) -> None:
    from rosec.dialects.interface import Interface

    wanted = {"--batch": options.batch, "--offload": options.offload}
    wanted["--target=gpu"] = options.target == "gpu"
    if Interface.of(module).states and (option := next(filter(wanted.get, wanted), None)):
        remedy = "leave out --state" if options.state else "add --stateless"
        raise RosecError(
            f"{option} needs calls that do not depend on each other, and this model keeps state; "
            f"{remedy}"
        )


def pipeline_text(source: Path, options: Options) -> str:
    """The passes that these options run, as `rosec-opt -p` takes them."""
    from rosec.driver import pipeline

    return pipeline.pipeline_text(replace(options, name=name_for(source.stem, options)))


def loaded(source: Source, options: Options) -> tuple[Model, Options]:
    """The model that is compiled, and options that give the same code from it."""
    from rosec.frontend import load_model

    options = replace(options, name=name_for(stem_of(source), options))
    source = quantized(source, options)
    if isinstance(source, Quantized):
        return source.unwrapped(options)
    return load_model(source) if isinstance(source, Path) else source, options


def name_for(stem: str, options: Options) -> str:
    from rosec.backends.names import check_name, default_name

    if options.name is None:
        return default_name(stem)
    check_name(options.name)
    return options.name


def import_module(source: Source, options: Options) -> ModuleOp:
    # In an image, `run` and the gradient share a tensor only if both know it by its number.
    is_listed = _has_weights_objects(options) or (
        options.weights == "file" and options.needs_gradient
    )
    return _placed(_import(source, options, is_listed), options)


def import_listed(source: Source, options: Options) -> ModuleOp:
    """With its parameters in its interface and its constants, wherever the weights will be."""
    return _import(source, options, is_listed=True)


def import_function(source: Source, options: Options, function: str) -> ModuleOp:
    """`run` or a derivative, in `nn`."""
    module = (import_listed if function in _BY_PARAMETERS else import_module)(source, options)
    return module if function == "run" else _derived(module, options, function)


def _derived(module: ModuleOp, options: Options, function: str) -> ModuleOp:
    from rosec.dialects import make_context

    target_for(options).differentiation(function).apply(make_context(), module)
    return _placed(module, options)


def _has_weights_objects(options: Options) -> bool:
    """A host's sets of weights, or the parameters that firmware trains."""
    return options.train or (options.weights == "file" and not target_for(options).has_images)


def _placed(module: ModuleOp, options: Options) -> ModuleOp:
    from rosec.dialects import nn

    if not _has_weights_objects(options):
        nn.embed_parameters(module)
    return module


def _import(source: Source, options: Options, is_listed: bool) -> ModuleOp:
    from rosec.driver.seeding import import_seeded
    from rosec.frontend import ImportOptions
    from rosec.passes.nn.derivatives.freezing import mark_unlearned

    if isinstance(source, Quantized):
        source, options = source.unwrapped(options)
    target = target_for(options)
    is_open, is_apart = target.has_open_shapes, options.weights == "file"
    import_options = ImportOptions(
        dims=options.dims,
        shapes=options.shapes,
        bind=options.bind,
        precision=options.precision,
        fixed_shapes=not is_open,
        allocates=target.allocates,
        replaceable=is_listed,
        retrainable=is_apart and target.has_images,
        stateless=options.stateless,
        output_only=options.kept_outputs,
    )
    module = import_seeded(source, import_options)
    _check_rooms(module, options)
    if options.state:
        from rosec.frontend.state import add_state

        add_state(module, options.state)
    _check_state(module, options)
    if is_listed and options.needs_gradient:
        mark_unlearned(module, options.derivatives_of)
    if options.batch:
        from rosec.frontend.batching import with_batch

        return with_batch(module, is_open)
    return module


def emit_module(module: ModuleOp, name: str, options: Options) -> Artifact:
    """Print a library, or make one of a network that has been through its passes."""
    from rosec.dialects import lib

    options = replace(options, name=name)
    return (
        _printed(module, options)
        if lib.is_library(module)
        else emit_networks({"run": module}, options)
    )


def emit_networks(networks: Mapping[str, ModuleOp], options: Options) -> Artifact:
    """The library takes their operations."""
    from rosec.driver.pipeline import LIBRARY, run_passes
    from rosec.passes.library.networks import linked

    run_passes(library := linked(networks), options, LIBRARY)
    return _printed(library, options)


def _printed(library: ModuleOp, options: Options) -> Artifact:
    from rosec.dialects import lib

    return Artifact(lib.name_of(library), target_for(options).files(library))


def _in_order_of_nodes(model: Model | Quantized, kept: tuple[str, ...]) -> tuple[int, ...]:
    """The positions of the outputs, as the graph produces them."""
    from onnx import ModelProto

    model = model.float_model if isinstance(model, Quantized) else model
    if not isinstance(model, ModelProto):
        raise RosecError("--compat=rosenna is for ONNX models, as roseNNa reads no others")
    names = (name for node in model.graph.node for name in node.output)
    produced = {name: number for number, name in enumerate(names)}
    outputs = [each for each in model.graph.output if each.name in kept or not kept]
    return tuple(sorted(range(len(outputs)), key=lambda at: produced.get(outputs[at].name, -1)))
