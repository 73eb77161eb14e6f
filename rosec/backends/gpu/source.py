"""`NAME.cuh`, for the caller's kernels, and `NAME.cu`.

Device code has a namespace of its own, in which it gets its own copy of whatever the host has too.
"""

from collections.abc import Iterable, Iterator

from rosec.backends.c.helpers import HELPERS
from rosec.backends.c.source import AS_CPP, HEADERS, constant, objects
from rosec.backends.c.support import SUPPORT
from rosec.backends.gpu import support
from rosec.backends.gpu.printer import DevicePrinter, HostPrinter, namespace_of
from rosec.backends.header import c_comment
from rosec.backends.library import Library, constants_read
from rosec.dialects import lib

_NO_SAMPLES = (
    "This model has no function for one thread. That takes embedded weights, at most 16 KiB of "
    "scratch for a sample, and no open size but a batch of independent samples."
)


class _Part:
    """Some functions, and all that they call and read."""

    def __init__(self, library: Library, linkage: lib.Linkage, printer: type[HostPrinter]) -> None:
        self._library = library
        self.roots = [each for each in library.defined if each.linkage == linkage]
        reached = library.reached_from(self.roots)
        printers = [printer(library, each) for each in library.defined if each in reached]
        self.functions = {each.function.symbol: each.text() for each in printers}
        self.needs = constants_read(reached).union(self.functions, *(x.needs for x in printers))

    def definitions(
        self, helpers: dict[str, str], qualifiers: str, known: Iterable[str] = ()
    ) -> list[str]:
        wanted = self.needs - {*known}
        return [
            *(text for name, text in helpers.items() if name in wanted),
            *(
                constant(self._library, op, qualifiers)
                for symbol, op in self._library.constants.items()
                if symbol in wanted
            ),
            *(text for symbol, text in self.functions.items() if symbol in wanted),
        ]


def sources(library: Library) -> dict[str, str]:
    samples = _Part(library, lib.Linkage.DEVICE, DevicePrinter)
    return {
        f"{library.name}.cu": _joined(_source(library, samples)),
        f"{library.name}.cuh": _joined(_header(library, samples)),
    }


def _joined(sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"


def _opening(library: Library) -> str:
    return "\n".join(c_comment(*library.provenance))


def _on_device(library: Library, part: _Part, known: Iterable[str] = ()) -> Iterator[str]:
    """Constants are in global memory: the constant cache is far smaller than most networks."""
    yield from part.definitions(support.ON_DEVICE, "static __device__ __align__(16) const", known)
    yield f"}} /* namespace {namespace_of(library)} */"


def _header(library: Library, samples: _Part) -> Iterator[str]:
    guard, namespace = f"ROSEC_{library.name}_CUH", namespace_of(library)
    yield f'{_opening(library)}\n#ifndef {guard}\n#define {guard}\n\n#include "{library.name}.h"'
    if samples.roots:
        yield support.RUNTIME
        yield f"namespace {namespace} {{"
        yield from _on_device(library, samples)
        yield "\n".join(f"using {namespace}::{each.symbol};" for each in samples.roots)
    else:
        yield "\n".join(c_comment(_NO_SAMPLES))
    yield "#endif"


def _source(library: Library, samples: _Part) -> Iterator[str]:
    name, namespace = library.name, namespace_of(library)
    grids = _Part(library, lib.Linkage.GRID, DevicePrinter)
    host = _Part(library, lib.Linkage.PUBLIC, HostPrinter)
    has_samples = not grids.functions.keys().isdisjoint(samples.functions)
    yield f'{_opening(library)}\n#include "{name}.{"cuh" if has_samples else "h"}"'
    yield "" if has_samples else support.RUNTIME
    yield "\n".join(f"#include <{x}.h>" for x, told in HEADERS.items() if host.needs & {*told})
    yield support.API
    yield AS_CPP * library.has_weights_file
    yield from objects(library)
    yield f"namespace {namespace} {{"
    yield support.FAULT
    yield from _on_device(library, grids, samples.needs if has_samples else ())
    names = {"name": name, "NAME": name.upper(), "namespace": namespace}
    runtime = {key: each.substitute(names) for key, each in support.ON_HOST.items()}
    yield from host.definitions(HELPERS | SUPPORT | runtime, "static const")
