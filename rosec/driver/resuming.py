"""Takes a compilation up again from a file of `--dump-ir`."""

from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from rosec.driver.dumps import Dump, folder_of, spelled
from rosec.driver.pipeline import passes_for, run_passes
from rosec.errors import RosecError, UsageError
from rosec.options import Options


def resume(path: Path, options: Options) -> tuple[str, dict[str, ModuleOp]]:
    """The stem of the code's name, and each function after the passes that it still needed."""
    check_options_for_ir(options)
    dumps = {"run": Dump.read(path)}
    for function in options.derivatives:
        if not (beside := folder_of(path.parent, function) / path.name).is_file():
            raise RosecError(f"there is no {beside}; dump with --derivatives={function} too")
        dumps[function] = Dump.read(beside)
    options = replace(options, name=options.name or dumps["run"].name)
    for function, dump in dumps.items():
        run_passes(dump.module, options, function, _passes_done(dump, path, options))
    return options.name or path.stem, {function: dump.module for function, dump in dumps.items()}


def check_options_for_ir(options: Options) -> None:
    on_the_model = {
        "--dim": options.dims,
        "--shape": options.shapes,
        "--bind": options.bind,
        "--batch": options.batch,
        "--precision": options.precision,
        "--state": options.state,
        "--derivatives-of": options.derivatives_of,
        "--derivatives-by": options.derivatives_by,
    }
    if option := next(filter(on_the_model.get, on_the_model), None):
        raise UsageError(f"{option} acts on a model before it becomes IR; leave it out here")
    if options.self_test or options.compat:
        raise UsageError("--self-test and --compat need the model itself, and not its IR")


def _passes_done(dump: Dump, path: Path, options: Options) -> int:
    passes = passes_for(options)
    for count in range(len(passes) + 1):
        if spelled(passes[:count]) == dump.done:
            return count
    raise UsageError(
        f"{path} has been through other passes than these options begin with\n"
        f"  the file: {dump.done}\n  the options: {spelled(passes)}"
    )
