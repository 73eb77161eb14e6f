"""The options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rosec.driver.sources import Quantized
from rosec.errors import UsageError
from rosec.options import (
    COMPATIBILITIES,
    DERIVATIVES,
    FORTRAN_COMPILERS,
    LAYOUTS,
    LOSSES,
    OFFLOADS,
    PRECISIONS,
    Options,
)

if TYPE_CHECKING:
    from rosec.harness.arrays import Array

Value = TypeVar("Value")

_PASSED_AS_GIVEN = {field.name for field in fields(Options)} - {
    *("target", "dims", "shapes", "bind", "state", "derivatives_of", "derivatives_by"),
    "freeze",
    "quantize",
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=N",
        help="fix a symbolic dimension",
    )
    group.add_argument(
        "--shape",
        type=input_shape,
        action="append",
        default=[],
        metavar="INPUT=N,N,...",
        help="fix an input's shape",
    )
    group.add_argument(
        "--bind",
        type=_binding,
        action="append",
        default=[],
        metavar="INPUT=FILE.npy",
        help="make an input a constant",
    )
    group.add_argument(
        "--output-only",
        action="append",
        default=[],
        metavar="NAME",
        help="keep only this output, and what it needs; may be repeated",
    )
    group.add_argument(
        "--batch",
        action="store_true",
        help="give a model of fixed shapes a leading batch on every input and output",
    )
    group.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="turn all floating-point tensors into this type; bf16 rounds only what is multiplied",
    )
    group.add_argument(
        "--quantize",
        action="append",
        default=[],
        metavar="[INPUT=]FILE",
        help="make a float ONNX model int8, from these samples of its inputs; may be repeated",
    )
    group.add_argument(
        "--state",
        type=_assignment,
        action="append",
        default=[],
        metavar="INPUT=OUTPUT",
        help="keep an output between calls, and feed it to an input; it starts at zero",
    )
    group.add_argument(
        "--stateless", action="store_true", help="start a model's variables afresh at each call"
    )


def add_code_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the generated code")
    group.add_argument("--name", help="its name (default: the model file's stem)")
    group.add_argument(
        "--cpu",
        help="the processor, or for llvm several as A,B "
        "(default: native on hosts, cortex-m4 on microcontrollers)",
    )
    group.add_argument(
        "--fortran-compiler",
        choices=FORTRAN_COMPILERS,
        default="gfortran",
        help="whose vectoriser the loops are spelled for (default: gfortran)",
    )
    group.add_argument(
        "--derivatives",
        type=_listed,
        action="extend",
        default=[],
        metavar=",".join(DERIVATIVES),
        help="generate some of these functions too",
    )
    for word, role in (("of", "output"), ("by", "input")):
        group.add_argument(
            f"--derivatives-{word}",
            action="append",
            metavar=role.upper(),
            help=f"differentiate {word} this {role}; may be repeated (default: every real one)",
        )
    group.add_argument(
        "--freeze",
        action="append",
        metavar="PATTERN",
        help="train no parameter whose name matches, as in 'encoder.*'; may be repeated",
    )
    group.add_argument("--train", action="store_true", help="add losses and optimisers")
    group.add_argument(
        "--losses",
        type=_listed,
        action="extend",
        default=[],
        metavar=",".join(LOSSES),
        help="with --train, only these losses, or none (default: both)",
    )
    group.add_argument(
        "--parallel",
        action="store_true",
        help="add NAME_run_parallel and its like, which spread a batch over OpenMP threads",
    )
    group.add_argument(
        "--layout",
        choices=LAYOUTS,
        default="reversed",
        help="in Fortran, [batch, 3] is x(3, n) when reversed (the default) and x(n, 3) for onnx",
    )
    group.add_argument(
        "--offload",
        choices=OFFLOADS,
        help="make NAME_run callable on a GPU, and add NAME_run_device",
    )
    group.add_argument("--compat", choices=COMPATIBILITIES, help="add roseNNa's interface")
    group.add_argument(
        "--reproducible",
        action="store_true",
        help="give a sample the same bits at any batch size, position and thread count",
    )
    group.add_argument(
        "--self-test",
        action="store_true",
        help="add NAME_self_test, which checks the outputs for built-in inputs",
    )
    group.add_argument(
        "--self-test-input",
        action="append",
        metavar="[INPUT=]FILE",
        help="build in your own samples, as for rosec run; may be repeated",
    )
    group.add_argument(
        "--no-winograd",
        dest="winograd",
        action="store_false",
        help="compute every convolution directly, which rounds a little less",
    )
    group.add_argument(
        "--max-ram",
        type=positive,
        metavar="BYTES",
        help="refuse a model whose arena on a microcontroller would be larger",
    )
    return group


def options_from(args: argparse.Namespace, target: str) -> Options:
    """What the user asked for. An option that a command does not offer keeps its default."""
    offered = _PASSED_AS_GIVEN & vars(args).keys()
    options = Options(
        target=target,
        dims=unique("--dim", args.dim),
        shapes=unique("--shape", args.shape),
        bind=_load_bindings(unique("--bind", args.bind)),
        state=unique("--state", args.state),
        derivatives_of=tuple(vars(args).get("derivatives_of") or ()),
        derivatives_by=tuple(vars(args).get("derivatives_by") or ()),
        freeze=tuple(vars(args).get("freeze") or ()),
        **{option: getattr(args, option) for option in offered},
    )
    model = vars(args).get("model")
    if words := vars(args).get("self_test_input"):
        samples = _samples("--self-test-input", words, model, options)
        options = replace(options, self_test=True, self_test_inputs=samples)
    if args.quantize:
        options = replace(options, quantize=_samples("--quantize", args.quantize, model, options))
    return options


def files_read(args: argparse.Namespace) -> list[Path]:
    """The model, and the files that change it. No result may take the place of one."""
    from rosec.cli.input_files import name_and_path

    model = args.model.origin if isinstance(args.model, Quantized) else args.model
    assert isinstance(model, Path)
    samples = map(name_and_path, args.quantize)
    return [model, *(path for _, path in (*args.bind, *samples))]


def _samples(
    option: str, words: list[str], model: Path | None, options: Options
) -> dict[str, Array]:
    """Which input a file is for depends on the names of the inputs, so the model is read."""
    from rosec.cli.input_files import InputFile, assigned
    from rosec.dialects.interface import Interface
    from rosec.driver.compilation import import_module, without_warnings

    if model is None or model.suffix == ".mlir":
        raise UsageError(f"{option} needs the model itself; compile it with rosec")
    files = [*map(InputFile.read, words)]
    with without_warnings():
        interface = Interface.of(import_module(model, options))
    inputs = interface.inputs[: len(interface.inputs) - len(interface.states)]
    return assigned(files, [each.name for each in inputs])


def _load_bindings(files: dict[str, Path]) -> dict[str, Array]:
    from rosec.harness.array_files import load_array

    return {name: load_array(path, name) for name, path in files.items()}


def unique(option: str, pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise UsageError(f"{option} gives '{name}' two different values")
    return values


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name, value


def _listed(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(","))


def _whole_number(text: str, least: int = 0) -> int:
    if not text.strip().isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of {least} or more")
    return int(text)


def positive(text: str) -> int:
    return _whole_number(text, least=1)


def _dim(text: str) -> tuple[str, int]:
    name, value = _assignment(text)
    return name, _whole_number(value)


def input_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, value = _assignment(text)
    return name, tuple(map(_whole_number, value.split(","))) if value else ()


def _binding(text: str) -> tuple[str, Path]:
    """Both the name and the path may hold `=`, so the longest path that exists is taken."""
    splits = [(text[:at], Path(text[at + 1 :])) for at, mark in enumerate(text) if mark == "="]
    name, value = _assignment(text)
    return next((split for split in splits if split[1].is_file()), (name, Path(value)))
