"""The Makefile and CMakeLists.txt of a host's C. Both choose flags by the compiler."""

from rosec.backends import packaging, tuning
from rosec.backends.library import Library
from rosec.machine import Machine

_CONTRACTED = {
    "Multiply-adds are fused in ISO C too, and a square root need not set errno.": (
        "-ffp-contract=fast -fno-math-errno"
    )
}
_REPRODUCIBLE = "-fno-fast-math -ffp-contract=off -fno-math-errno"


def _gcc_flags(machine: Machine) -> dict[str, str]:
    return tuning.gcc_flags(machine) | _CONTRACTED


def _clang_flags(machine: Machine) -> dict[str, str]:
    flags = {
        "": tuning.optimised_for(machine.arch, machine.cpu),
        tuning.AGAINST_FAST_MATH: "-fno-fast-math",
    }
    if machine.vector_bytes == 64:
        flags[tuning.FULL_WIDTH] = "-mprefer-vector-width=512"
    return flags | _CONTRACTED


def makefile(library: Library) -> str:
    """NAME is an identifier and the processor's name is one of ours, so neither needs quoting."""
    name, machine = library.name, library.machine
    clang, gcc = ("\n".join(tuning.make_lines(f(machine))) for f in (_clang_flags, _gcc_flags))
    flags = "$(strip $(REQUIRED) $(CFLAGS) $(SAFEGUARDS))"
    safeguards = f"SAFEGUARDS := {_REPRODUCIBLE}\n" * library.options.reproducible
    return f"""\
# {library.banner}
# Link a program with lib{name}.a and -lm{" -fopenmp" * library.parallel}. \
Set CC or CFLAGS to override the choices below.

CC_VERSION := $(shell $(CC) --version 2>&1)
ifneq ($(findstring clang,$(CC_VERSION)),)
{clang}
else ifneq ($(findstring Free Software Foundation,$(CC_VERSION)),)
{gcc}
else
TUNING := -O2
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
    name, machine = library.name, library.machine

    def options(*flags: str) -> str:
        return "".join(f'  target_compile_options({name} PRIVATE "SHELL:{f}")\n' for f in flags)

    safeguards = [_REPRODUCIBLE] * library.options.reproducible
    settings = f"""\
target_link_libraries({name} INTERFACE -lm)

# The Makefile gives the reason for each flag.
if(CMAKE_C_COMPILER_ID MATCHES "Clang|IntelLLVM")
{options(*_clang_flags(machine).values(), *safeguards)}\
elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU")
{options(*_gcc_flags(machine).values(), *safeguards)}\
endif()
"""
    return packaging.cmake_lists(library, "C", [f"{name}.c"], settings)
