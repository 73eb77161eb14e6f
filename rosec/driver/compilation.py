"""One compilation: the import, the passes, and a back end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rosec.artifact import Artifact
from rosec.errors import EXPECTED, RosecError, UsageError
from rosec.options import DERIVATIVES, Options

# Each stage is imported by the function that runs it: a refusal should not wait for LLVM to load.
if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from rosec.backends.features import Features
    from rosec.frontend import Model

Source: TypeAlias = "Path | Model"


def compile_model(source: Source, options: Options) -> Artifact:
    """Compile in memory. A model that is refused raises `RosecError`."""
    try:
        return _compile(source, options)
    except EXPECTED:
        raise
    except Exception as error:
        from rosec.driver.crashes import investigate

        compile, load = partial(_compile, source, options), partial(import_module, source, options)
        raise investigate(error, compile, load, options) from error


def _compile(source: Source, options: Options) -> Artifact:
    if isinstance(source, Path) and source.suffix == ".mlir":
        from rosec.driver.resuming import resume

        stem, modules = resume(source, options)
        return _emit(modules, name_for(stem, options), options, _features(options))
    name = name_for(source.stem if isinstance(source, Path) else "net", options)
    options = replace(options, name=name)
    if options.compat and isinstance(source, Path):
        from rosec.frontend import load_model

        source = load_model(source)
    module = import_module(source, options)
    features = _features(options)
    if options.self_test:
        from rosec.driver.example import example_of

        features = replace(features, self_test=example_of(module, options))
    if options.compat:
        assert not isinstance(source, Path)
        features = replace(features, rosenna_outputs=_in_order_of_nodes(source))
    from rosec.driver.pipeline import run_passes

    modules = {"run": module, **_derivatives(module, options)}
    for function, each in modules.items():
        run_passes(each, options, function)
    return _emit(modules, name, options, features)


def _derivatives(module: ModuleOp, options: Options) -> dict[str, ModuleOp]:
    from rosec.dialects import make_context
    from rosec.passes import differentiation

    modules = {each: module.clone() for each in DERIVATIVES if each in options.derivatives}
    for function, copy in modules.items():
        differentiation(function, options).apply(make_context(), copy)
    return modules


def _check_state(module: ModuleOp, options: Options) -> None:
    from rosec.dialects.interface import Interface

    wanted = {
        "--batch": options.batch,
        "--parallel": options.parallel,
        "--offload": options.offload,
        "--self-test": options.self_test,
        "--derivatives": options.derivatives,
    }
    if Interface.of(module).states and (option := next(filter(wanted.get, wanted), None)):
        remedy = "leave out --state" if options.state else "add --stateless"
        raise RosecError(
            f"{option} needs calls that do not depend on each other, and this model keeps state; "
            f"{remedy}"
        )


def pipeline_text(options: Options) -> str:
    """The passes that these options run, as `rosec-opt -p` takes them."""
    from rosec.driver import pipeline

    return pipeline.pipeline_text(options)


def name_for(stem: str, options: Options) -> str:
    from rosec.backends.names import check_name, default_name

    if options.name is None:
        return default_name(stem)
    check_name(options.name)
    return options.name


def import_module(source: Source, options: Options) -> ModuleOp:
    from rosec.frontend import ImportOptions, import_model

    import_options = ImportOptions(
        dims=options.dims,
        shapes=options.shapes,
        bind=options.bind,
        precision=options.precision,
        fixed_shapes=options.is_mcu,
        stateless=options.stateless,
    )
    module = import_model(source, import_options)
    if options.state:
        from rosec.frontend.state import add_state

        add_state(module, options.state)
    _check_state(module, options)
    if options.batch:
        from rosec.frontend.batching import with_batch

        return with_batch(module, is_open=not options.is_mcu)
    return module


def emit_module(module: ModuleOp, name: str, options: Options) -> Artifact:
    """Print a module that has been through the passes."""
    if options.self_test or options.compat:
        raise UsageError("--self-test and --compat need the model itself; compile it with rosec")
    return _emit({"run": module}, name, options, _features(options))


def _features(options: Options) -> Features:
    from rosec.backends.features import Features

    return Features(
        options.parallel,
        options.layout,
        reproducible=options.reproducible,
        offload=options.offload,
        reset=options.stateless,
        max_ram=options.max_ram,
    )


def _in_order_of_nodes(model: Model) -> tuple[int, ...]:
    """The positions of the outputs, as the graph produces them."""
    from onnx import ModelProto

    if not isinstance(model, ModelProto):
        raise RosecError("--compat=rosenna is for ONNX models, as roseNNa reads no others")
    names = (name for node in model.graph.node for name in node.output)
    produced = {name: number for number, name in enumerate(names)}
    outputs = model.graph.output
    return tuple(sorted(range(len(outputs)), key=lambda at: produced.get(outputs[at].name, -1)))


def _emit(
    modules: Mapping[str, ModuleOp], name: str, options: Options, features: Features
) -> Artifact:
    from rosec.backends import emit

    machine, compiler = options.machine, options.fortran_compiler
    files = emit(modules, options.target, name, machine, compiler, features)
    return Artifact(name, files)
