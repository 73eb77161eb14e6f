"""`NAME.json`: the interface, for scripts."""

import json
import keyword
from collections.abc import Iterable

from rosec.backends.library import Library
from rosec.dialects import index, lib
from rosec.dialects.index import Dim, Size
from rosec.dialects.interface import Argument, Interface
from rosec.version import __version__

FORMAT = 1


def manifest(library: Library, files: Iterable[str], optional: Iterable[str] = ()) -> str:
    roles, options = library.roles, library.options
    functions = {way: _function(roles[f"C {way}"], each) for way, each in library.ways.items()}
    scratch = functions["run"]["scratch_bytes"]
    fields = {
        "format": FORMAT,
        "rosec_version": __version__,
        "name": library.name,
        "target": options.target,
        "cpu": library.machine.cpu,
        "processor": library.machine.processor,
        "files": sorted(files),
        "optional_files": sorted(optional),
        "layout": options.layout,
        "reproducible": options.reproducible,
        **{key: getattr(roles.get(f"C {key}"), "symbol", None) for key in ("self_test", "reset")},
        "weights_file": f"{library.name}.weights" if library.has_weights_file else None,
        "weight_bytes": library.weight_bytes,
        "state_bytes": library.state_bytes,
        "arena_bytes": scratch if isinstance(scratch, int) else None,
        "scratch_bytes": scratch,
        "stack_bytes": library.stack_bytes,
        "functions": functions,
    }
    if library.training_records:
        fields["training_bytes"] = library.training_bytes
    if library.parameters is not None:
        fields["parameters"] = library.parameters
    return json.dumps(fields | library.extras, indent=2) + "\n"


def _function(function: lib.FuncOp, interface: Interface) -> dict[str, object]:
    names = {size: _python_name(size, interface.dims) for size in interface.dims}
    renaming = {Size(size): index.size(name) for size, name in names.items()}

    def extent(dim: Dim) -> int | str:
        return dim if isinstance(dim, int) else index.render(index.substitute(dim, renaming))

    def described(argument: Argument) -> dict[str, object]:
        shape = [extent(dim) for dim in argument.shape]
        return {"name": argument.name, "dtype": argument.dtype.name, "shape": shape}

    used = [
        {"room": extent(room.extent), "ample": extent(room.ample), "axes": room.axes}
        for room in interface.rooms
    ]
    assert function.scratch is not None
    return {
        "symbol": function.symbol,
        "dims": list(names.values()),
        "batch": names.get(interface.batch or ""),
        "inputs": [described(argument) for argument in interface.inputs],
        "outputs": [described(argument) for argument in interface.outputs],
        "scratch_bytes": extent(function.scratch.data[0]),
        **({"used": used} if used else {}),
    }


def _python_name(size: str, sizes: tuple[str, ...]) -> str:
    """Extents are written in Python's syntax, where a size cannot be called `in`."""
    name = size
    while keyword.iskeyword(name) or (name != size and name in sizes):
        name += "_"
    return name
