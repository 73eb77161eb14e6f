"""`rosec-opt`: any passes on textual IR, with the importer before them and a back end after."""

import argparse
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import partial
from io import StringIO
from pathlib import Path
from typing import IO, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.universe import Universe
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from rosec.artifact.results import write_result
from rosec.cli import tracing
from rosec.cli.arguments import add_code_options, add_model_options, options_from
from rosec.cli.errors import exit_status
from rosec.dialects import make_context
from rosec.dialects.arrays import printing_all_data
from rosec.dialects.lib import is_library
from rosec.driver.compilation import emit_module, name_for, prepared
from rosec.driver.crashes import Witness
from rosec.driver.dumps import reading_ir, refusal
from rosec.driver.pipeline import LIBRARY, Observer, run_passes, stages
from rosec.driver.resuming import check_options_for_ir
from rosec.errors import EXPECTED, InternalError, NotLoweredError, RosecError, UsageError
from rosec.frontend import load_model
from rosec.machine import machine_for
from rosec.options import Options
from rosec.passes import PASSES
from rosec.passes.levels import check_level, verify_level
from rosec.passes.library.networks import linked
from rosec.targets import TARGETS

Entry = TypeVar("Entry")

_UPSTREAM = "upstream"
_TRACES = {
    "--list-passes": "Print each pass with its options and its purpose, and exit",
    "--print-diff": "Print what each pass changed",
    "--remarks": "Say why fusion and tiling left a layer alone",
}


def _list_passes() -> Iterator[str]:
    width = max(map(len, PASSES))
    for name, pass_type in PASSES.items():
        purpose = inspect.cleandoc(pass_type.__doc__ or "").splitlines()[0]
        options = " ".join(f"{each.name}={_spelled(each.default)}" for each in fields(pass_type))
        yield f"{name:{width}}  {purpose}" + (f" {{{options}}}" if options else "")


def _spelled(default: object) -> str:
    return ",".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()


def _already_loaded(entry: Entry) -> Entry:
    return entry


class _Kept(StringIO):
    def close(self) -> None:
        """xDSL closes its output before there is a chance to read it."""


class RosecOpt(xDSLOptMain):
    version_format = "rosec-opt, on xDSL {xdsl_version}"

    def register_all_dialects(self) -> None:
        self.ctx = make_context()

    def register_all_passes(self) -> None:
        upstream = {
            each.name: each for each in (CommonSubexpressionElimination, DeadCodeElimination)
        }
        for name, pass_type in (PASSES | upstream).items():
            self.register_pass(name, partial(_already_loaded, pass_type))

    def register_all_frontends(self) -> None:
        self.available_frontends = {
            "mlir": Universe.get_multiverse().all_frontends["mlir"],
            "onnx": self._import_file,
            "tflite": self._import_file,
            "circle": self._import_file,
            "onnxtxt": self._import_text,
        }

    def register_all_targets(self) -> None:
        self.available_targets = {"mlir": Universe.get_multiverse().all_targets["mlir"]}
        for language in TARGETS:
            self.available_targets[language] = partial(self._print_source, language)
        self.available_targets[_UPSTREAM] = self._print_upstream

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.add_argument(
            "--print-all-data",
            action="store_true",
            help="Print large constants in full, so that the output parses back",
        )
        for flag, purpose in _TRACES.items():
            arg_parser.add_argument(flag, action="store_true", help=purpose)
        add_model_options(arg_parser)
        add_code_options(arg_parser)

    def setup_pipeline(self) -> None:
        try:
            super().setup_pipeline()  # type: ignore[no-untyped-call]
        except ValueError as error:
            raise UsageError(
                f"{error}\nThe passes are: {', '.join(self.available_passes)}"
            ) from error

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        stream, suffix = super().get_input_stream()
        return stream, suffix if suffix in self.available_frontends else "mlir"

    def prepare_output(self) -> IO[str]:
        """A file is written at the end: a failure leaves it alone, and it may be the input."""
        return sys.stdout if self.args.output_file is None else self._output

    def run(self) -> None:
        if self.args.list_passes:
            print(*_list_passes(), sep="\n")
            return
        if self.args.derivatives:
            raise UsageError("here a derivative is a pass: -p differentiate{function=jvp}")
        if not self.args.winograd:
            raise UsageError("here -p alone says which passes run; leave --no-winograd out")
        self._output = _Kept()
        self._witness = Witness(self._options(), verifies=not self.args.disable_verify)
        try:
            with printing_all_data() if self.args.print_all_data else nullcontext():
                super().run()  # type: ignore[no-untyped-call]
        except (ParseError, DiagnosticException, UnicodeDecodeError, NotLoweredError) as error:
            raise refusal(error) from error
        except (*EXPECTED, InternalError):
            raise
        except Exception as error:
            raise self._witness.report(error) from error
        if self.args.output_file is not None:
            write_result(Path(self.args.output_file), self._output.getvalue())

    def apply_passes(self, prog: ModuleOp) -> None:
        if not self.args.disable_verify:
            with reading_ir():
                prog.verify()
                verify_level(prog)
        needs_function = self.pipeline.passes or self.args.target in (*TARGETS, _UPSTREAM)
        if needs_function and not (isinstance(prog.body.block.last_op, FuncOp) or is_library(prog)):
            raise RosecError("passes and back ends need a module that ends with a function")
        wanted: list[tuple[bool, Observer]] = [
            (self.args.remarks, tracing.print_remarks),
            (self.args.print_between_passes, tracing.print_ir),
            (self.args.print_diff, tracing.Differ()),
            (self.args.time_passes, tracing.Stopwatch()),
            (True, self._witness.see),
        ]
        try:
            for stage in stages(prog, self.pipeline.passes):
                for observer in (observer for is_on, observer in wanted if is_on):
                    observer(stage)
                if stage.remaining:
                    check_level(stage.remaining[0], prog)
        except DiagnosticException as error:
            # The input was sound, so a pass is at fault.
            raise self._witness.report(error) from error

    def parse_chunk(
        self, chunk: IO[bytes], file_extension: str, start_offset: int = 0
    ) -> ModuleOp | None:
        try:
            is_ir = (self.args.frontend or file_extension) == "mlir"
            if is_ir:
                check_options_for_ir(self._options())
            with reading_ir() if is_ir else nullcontext():
                return super().parse_chunk(chunk, file_extension, start_offset)
        except RosecError as error:
            # So that --verify-diagnostics prints the importer's refusals and carries on.
            if self.args.verify_diagnostics:
                raise DiagnosticException(str(error)) from error
            raise

    def _options(self) -> Options:
        """`-t c` names a language, and `--cpu` says whether that is for a host."""
        target, cpu = self.args.target, self.args.cpu
        if target == _UPSTREAM:
            # Of the hosts' libraries, C's has nothing that is for one language or compiler.
            target = "c"
        elif target == "c" or target not in TARGETS:
            is_for_mcu = machine_for(cpu).is_microcontroller if cpu else target == "c"
            target = "mcu" if is_for_mcu else "c" if target == "c" else "llvm"
        return options_from(self.args, target)

    def _import_file(self, _: IO[bytes]) -> ModuleOp:
        if self.args.input_file is None:
            raise UsageError("name a model as a file: its weights may lie beside it")
        return prepared(path := Path(self.args.input_file), load_model(path), self._options())

    def _import_text(self, stream: IO[bytes]) -> ModuleOp:
        import onnx.parser

        try:
            model = onnx.parser.parse_model(stream.read().decode())
        except onnx.parser.ParseError as error:
            raise RosecError(f"the input is not ONNX text: {error}") from error
        return prepared(model, model, self._options())

    def _print_source(self, language: str, module: ModuleOp, output: IO[str]) -> None:
        options = self._options()
        artifact = emit_module(module, name_for("net", options), options)
        output.write(artifact.files[artifact.name + TARGETS[language].suffix].decode())

    def _print_upstream(self, module: ModuleOp, output: IO[str]) -> None:
        from rosec.backends.upstream.module import check_convertible, module_text
        from rosec.passes.loop.arithmetic.dots import spell_out

        check_convertible(module)
        spell_out(module)
        if not is_library(module):
            options = replace(self._options(), name=name_for("net", self._options()))
            run_passes(module := linked({"run": module}), options, LIBRARY)
        output.write(module_text(module, with_locations=self.args.print_debuginfo))


def main(arguments: Sequence[str] | None = None) -> int:
    def optimise() -> None:
        try:
            RosecOpt("Runs rosec's passes on textual IR or on a model.", arguments).run()
        except ArgSpecParseError as error:
            raise UsageError(str(error)) from error

    return exit_status("rosec-opt", optimise)


if __name__ == "__main__":
    sys.exit(main())
