"""The directives of `--offload` in C, for the source and for its header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rosec.backends.library import Library, constants_read
from rosec.dialects import lib

_ON_HOST = ("_parallel", "_device")


@dataclass(frozen=True)
class Pragmas:
    macro: str
    """What a compiler defines if it acts on them."""
    is_ignored: str
    """The preprocessor's test for a compiler that would leave all the work on the host."""
    before_function: str
    after_function: str
    prototype: str
    constant: str
    region: str
    loop: str
    input: str
    output: str
    """Like `input` and `both`, it moves nothing where the array is on the device already."""
    both: str

    def function(self, definition: str) -> str:
        return "\n".join(filter(None, [self.before_function, definition, self.after_function]))

    def helper(self, definition: str) -> str:
        """Only its function is marked, and not the macros and pragmas that come with it."""
        function = re.compile(r"^static inline .*?^}", re.MULTILINE | re.DOTALL)
        return function.sub(lambda found: self.function(found[0]), definition)

    def launch(
        self, status: str, inputs: Sequence[str], outputs: Sequence[str], in_place: bool
    ) -> Iterator[str]:
        """The lines before a loop over samples. The arrays are given as sections."""
        if in_place:
            yield from _continued(self.region, *map(self.both.format, outputs))
        yield from _continued(
            self.loop,
            f"reduction(max : {status}) {self.both.format(status)}",
            *map(self.input.format, inputs),
            *map(self.output.format, outputs),
        )


PRAGMAS = {
    "openmp": Pragmas(
        "_OPENMP",
        "!defined(_OPENMP)",
        "#pragma omp declare target",
        "#pragma omp end declare target",
        "#pragma omp declare target({})",
        "#pragma omp declare target({})",
        "#pragma omp target data",
        "#pragma omp target teams distribute parallel for",
        "map(to : {})",
        "map(from : {})",
        "map(tofrom : {})",
    ),
    "openacc": Pragmas(
        "_OPENACC",
        # With -fopenacc, clang defines the macro and reads the directives, but drops them.
        "!defined(_OPENACC) || defined(__clang__)",
        "#pragma acc routine seq",
        "",
        "#pragma acc routine({}) seq",
        "#pragma acc declare copyin({})",
        "#pragma acc data",
        "#pragma acc parallel loop gang vector",
        "copyin({})",
        "copyout({})",
        "copy({})",
    ),
}


def _continued(directive: str, *clauses: str) -> list[str]:
    *lines, last = directive, *(f"    {clause}" for clause in clauses)
    return [*(f"{line} \\" for line in lines), last]


def pragmas_of(library: Library) -> Pragmas | None:
    """A Fortran library has directives of its own, and exports nothing for a device to call."""
    return PRAGMAS.get(library.options.offload or "") if library.options.target == "c" else None


def device_functions(library: Library) -> set[lib.FuncOp]:
    """`NAME_run`, the derivatives, what a launch on a device runs, and all that those call."""
    if not pragmas_of(library):
        return set()
    launches = (op for op in library.module.walk() if isinstance(op, lib.LaunchOp))
    roots = [library.roles[f"C {way}"] for way in library.ways if not way.endswith(_ON_HOST)]
    roots += (library.functions[op.symbol] for op in launches if op.on_device)
    return library.reached_from(roots)


def for_header(library: Library) -> list[str]:
    """They follow the prototypes."""
    if not (pragmas := pragmas_of(library)):
        return []
    on_device = device_functions(library)
    return [
        "\n/* A loop on a device may call these too. */",
        f"#ifdef {pragmas.macro}",
        *(pragmas.prototype.format(each.symbol) for each in library.exported if each in on_device),
        "#endif",
    ]


def for_source(library: Library) -> str:
    """It follows the constants."""
    if not (pragmas := pragmas_of(library)):
        return ""
    used = constants_read(device_functions(library))
    names = (library.symbols[symbol] for symbol in library.constants if symbol in used)
    option = f"--offload={library.options.offload}"
    return "\n".join(
        [
            f"#if {pragmas.is_ignored}",
            f'#error "this compiler, with these flags, would ignore {option}: see `make flags`"',
            "#endif",
            *map(pragmas.constant.format, names),
        ]
    )
