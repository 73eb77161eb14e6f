"""The Makefile and CMakeLists.txt of a host's C. Both choose flags by the compiler."""

from rosec.backends import device_flags, packaging, tuning
from rosec.backends.library import Library

_CONTRACTED = {
    "Multiply-adds are fused in ISO C too, and a square root need not set errno.": (
        "-ffp-contract=fast -fno-math-errno"
    )
}
_REPRODUCIBLE = "-fno-fast-math -ffp-contract=off -fno-math-errno"
_NO_OPENACC = (
    "clang has no OpenACC, and would run --offload=openacc on the host; "
    "choose another compiler or --offload=openmp"
)


def _gcc_flags(library: Library) -> dict[str, str]:
    return tuning.gcc_flags(library.machine) | _CONTRACTED


def _clang_flags(library: Library) -> dict[str, str]:
    machine = library.machine
    flags = {
        "": tuning.optimised_for(machine.arch, machine.cpu),
        tuning.AGAINST_FAST_MATH: "-fno-fast-math",
    }
    if machine.vector_bytes == 64:
        flags[tuning.FULL_WIDTH] = "-mprefer-vector-width=512"
    if library.options.offload:
        # Compiled for another processor than the program's, a host device's code does not join it.
        flags[""] = flags[""].replace(" -m", " -Xarch_host -m")
    return flags | _CONTRACTED


def _unknown_compiler(offload: str) -> str:
    return (
        f"the code was compiled with --offload={offload} and rosec knows no flag for that in this "
        f"C compiler; choose another or set {device_flags.VARIABLE}"
    )


def _make_offload(offload: str | None) -> tuple[str, str, str]:
    """More lines for clang, GCC and others. An `$(error)` waits until something is built."""
    if not offload:
        return "", "", ""
    known = f"\nDIRECTIVES := -f{offload}"
    clang = f"{known}\n{device_flags.make_demand('clang', 'CC', 'CFLAGS')}"
    return (
        clang if offload == "openmp" else f"\nDIRECTIVES = $(error {_NO_OPENACC})",
        known,
        f"\n{device_flags.VARIABLE} ?= $(error {_unknown_compiler(offload)})",
    )


def _cmake_offload(name: str, offload: str) -> list[str]:
    def stop(cause: str) -> list[str]:
        return [f'  message(FATAL_ERROR "{name}: {cause}")']

    known = [
        f"  target_compile_options({name} PRIVATE -f{offload})",
        f"  target_link_options({name} INTERFACE -f{offload})",
    ]
    clang = [*device_flags.cmake_demand(name, "clang", "C"), *known]
    return [
        'if(CMAKE_C_COMPILER_ID MATCHES "Clang")',
        *(clang if offload == "openmp" else stop(_NO_OPENACC)),
        'elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU")',
        *known,
        f"elseif(NOT DEFINED {device_flags.VARIABLE})",
        *stop(_unknown_compiler(offload)),
        "endif()",
        *device_flags.cmake_use(name),
    ]


def makefile(library: Library) -> str:
    """NAME is an identifier and the processor's name is one of ours, so neither needs quoting."""
    name = library.name
    clang, gcc = ("\n".join(tuning.make_lines(f(library))) for f in (_clang_flags, _gcc_flags))
    for_clang, for_gcc, for_others = _make_offload(library.options.offload)
    device = f" $(DIRECTIVES) $({device_flags.VARIABLE})" * bool(library.options.offload)
    flags = f"$(strip $(REQUIRED){device} $(CFLAGS) $(SAFEGUARDS))"
    safeguards = f"SAFEGUARDS := {_REPRODUCIBLE}\n" * library.options.reproducible
    return f"""\
# {library.banner}
# Link a program with lib{name}.a and {" ".join(["-lm", *packaging.directive_flags(library)])}. \
Set CC or CFLAGS to override the choices below.

CC_VERSION := $(shell $(CC) --version 2>&1)
ifneq ($(findstring clang,$(CC_VERSION)),)
{clang}{for_clang}
else ifneq ($(findstring Free Software Foundation,$(CC_VERSION)),)
{gcc}{for_gcc}
else
TUNING := -O2{for_others}
endif
REQUIRED := -fPIC{" -fopenmp" * library.parallel}
{safeguards}CFLAGS ?= $(TUNING)

lib{name}.a: {name}.o
\trm -f $@
\t$(AR) rcs $@ {name}.o

{name}.o: {name}.c {name}.h{f" {name}_weights.inc" * bool(library.constants)} Makefile
\t$(CC) {flags} -c {name}.c -o $@

# For other build systems.
flags:
\t@: $(info {flags})

clean:
\trm -f lib{name}.a {name}.o

.PHONY: flags clean
.SUFFIXES:
"""


def cmake_lists(library: Library) -> str:
    name = library.name

    def options(*flags: str) -> str:
        return "".join(f'  target_compile_options({name} PRIVATE "SHELL:{f}")\n' for f in flags)

    safeguards = [_REPRODUCIBLE] * library.options.reproducible
    settings = f"""\
target_link_libraries({name} INTERFACE -lm)

# The Makefile gives the reason for each flag.
if(CMAKE_C_COMPILER_ID MATCHES "Clang|IntelLLVM")
{options(*_clang_flags(library).values(), *safeguards)}\
elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU")
{options(*_gcc_flags(library).values(), *safeguards)}\
endif()
"""
    if offload := library.options.offload:
        settings += "\n".join(["", *_cmake_offload(name, offload), ""])
    return packaging.cmake_lists(library, "C", [f"{name}.c"], settings)
