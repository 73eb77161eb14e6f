"""Takes a compilation up again from a file of `--dump-ir`."""

import glob
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from rosec.backends.names import check_name, default_name
from rosec.dialects.interface import Interface
from rosec.dialects.lib import is_library
from rosec.driver.dumps import Dump, folder_of, spelled
from rosec.driver.pipeline import LIBRARY, passes_for, run_passes
from rosec.errors import RosecError, UsageError
from rosec.options import LOSSES, Options
from rosec.passes import FormFunctions
from rosec.passes.library.networks import linked
from rosec.passes.nn.columns import COLUMNS
from rosec.passes.nn.states import HELD
from rosec.targets import target_for


def resume(path: Path, options: Options) -> tuple[ModuleOp, Options]:
    """The library after all the passes that it still needed, and the options with its name."""
    check_options_for_ir(options)
    dump = Dump.read(path)
    options = replace(options, name=options.name or dump.name or default_name(path.stem))
    check_name(options.name or "")
    if is_library(dump.module) or dump.remaining.startswith(FormFunctions.name):
        run_passes(dump.module, options, LIBRARY, _passes_done(dump, path, options, LIBRARY))
        return dump.module, options
    if options.target == "gpu":
        raise UsageError(f"{path} is one of a GPU's two schedules: resume from the library's dumps")
    if options.train and options.target == "mcu":
        raise UsageError(f"{path} has none of the losses: resume from the library's dumps")
    if target_for(options).machine.members:
        raise UsageError(f"{path} is the network for one processor: name that, and not a list")
    dumps = {"run": dump, **_beside(path, Interface.of(dump.module), options)}
    for function, each in dumps.items():
        run_passes(each.module, options, function, _passes_done(each, path, options, function))
    library = linked({function: each.module for function, each in dumps.items()})
    run_passes(library, options, LIBRARY)
    return library, options


def _beside(path: Path, interface: Interface, options: Options) -> dict[str, Dump]:
    """The same stage of the other networks."""
    dumps = {}
    for function in ("run", *target_for(options).derivatives):
        if function != "run":
            if not (beside := folder_of(path.parent, function) / path.name).is_file():
                option = "--train" if function in LOSSES else f"--derivatives={function}"
                raise RosecError(f"there is no {beside}; dump with {option} too")
            dumps[function] = Dump.read(beside)
        forms = {
            each.parent.name: Dump.read(each)
            for each in path.parent.glob(f"{function}_without_*/{glob.escape(path.name)}")
        }
        # A folder may be left from another compilation.
        own = {
            key: each
            for key, each in forms.items()
            if Interface.of(each.module).extras == interface.extras
        }
        order = {
            key: [*map(interface.dims.index, Interface.of(each.module).empty)]
            for key, each in own.items()
        }
        dumps |= {
            key: own[key] for key in sorted(own, key=lambda key: (len(order[key]), order[key]))
        }
    for key, is_wanted in ((COLUMNS, target_for(options).reads_columns), (HELD, options.parallel)):
        if is_wanted and (beside := folder_of(path.parent, key) / path.name).is_file():
            dumps[key] = Dump.read(beside)
    return dumps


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
        "--freeze": options.freeze,
    }
    if option := next(filter(on_the_model.get, on_the_model), None):
        raise UsageError(f"{option} acts on a model before it becomes IR; leave it out here")


def _passes_done(dump: Dump, path: Path, options: Options, function: str) -> int:
    passes = passes_for(options, function)
    for count in range(len(passes) + 1):
        if spelled(passes[:count]) == dump.done:
            return count
    raise UsageError(
        f"{path} has been through other passes than these options begin with\n"
        f"  the file: {dump.done}\n  the options: {spelled(passes)}"
    )
