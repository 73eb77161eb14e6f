"""The Makefile, CMakeLists.txt and fpm.toml. The first two choose flags by the compiler."""

from collections.abc import Iterator

from rosec.backends import device_flags, packaging, tuning
from rosec.backends.fortran import rosenna
from rosec.backends.fortran.flags import compilers
from rosec.backends.library import Library

_DEFAULT_COMPILERS = {
    "gfortran": "gfortran",
    "generic": "gfortran",
    "ifx": "ifx",
    "flang": "$(firstword $(foreach name,flang flang-new flang-new-19,"
    "$(shell command -v $(name))) flang)",
}


def _no_flag_for(option: str, compiler: str = "this Fortran compiler") -> str:
    return f"the module was compiled with {option} and rosec knows no flag for that in {compiler}"


def _choice_of_flags(library: Library) -> Iterator[str]:
    """An `$(error)` waits in its variable, so that the user can set that instead."""
    offload = library.options.offload

    def stop(variable: str, *cause: str) -> str:
        return f"{variable} = $(error {_no_flag_for(*cause)}; choose another FC or set {variable})"

    for number, compiler in enumerate(compilers(library)):
        yield f"{'else ' * (number > 0)}ifneq ($(findstring {compiler.signature},$(FC_VERSION)),)"
        if offload and offload not in compiler.offload:
            yield stop("REQUIRED", f"--offload={offload}", compiler.signature)
        else:
            required = [compiler.pic, *[compiler.openmp] * library.parallel]
            required += [compiler.offload[offload]] if offload else []
            yield f"REQUIRED := {' '.join(required)}"
            if offload and compiler.needs_device:
                yield device_flags.make_demand(compiler.signature, "FC", "REQUIRED", "FFLAGS")
        if safeguards := compiler.safeguards(library):
            yield f"SAFEGUARDS := {' '.join(safeguards)}"
        yield from tuning.make_lines(compiler.tuning)
    yield "else"
    plain = f"REQUIRED := -fPIC{' -fopenmp' * library.parallel}"
    yield stop("REQUIRED", f"--offload={offload}") if offload else plain
    if library.options.reproducible:
        yield stop("SAFEGUARDS", "--reproducible")
    yield "TUNING := -O2\nendif"


def makefile(library: Library, compiler: str) -> str:
    """NAME is an identifier and the processor's name is one of ours, so neither needs quoting."""
    device = f" $({device_flags.VARIABLE})" * bool(library.options.offload)
    name, flags = library.name, f"$(strip $(REQUIRED){device} $(FFLAGS) $(SAFEGUARDS))"
    # Compilers name the file in lower case.
    lower = name.lower()
    copy = (
        "" if name == lower else f"\tcmp -s {lower}.mod {name}.mod || cp {lower}.mod {name}.mod\n"
    )
    choice = "\n".join(_choice_of_flags(library))
    rules = "" if library.options.compat is None else rosenna.make_rules(name, flags)
    return f"""\
# {library.banner}
# Builds lib{name}.a and {name}.mod. Set FC or FFLAGS to override the choices below.

ifeq ($(origin FC),default)
FC := {_DEFAULT_COMPILERS[compiler]}
endif

FC_VERSION := $(shell $(FC) --version 2>&1)
{choice}
FFLAGS ?= $(TUNING)

lib{name}.a: {name}.o
\trm -f $@
\t$(AR) rcs $@ {name}.o

{name}.o: {name}.f90{f" {name}_weights.inc" * bool(library.constants)} Makefile
\t$(FC) {flags} -c {name}.f90 -o $@
{copy}
{name}.mod: {name}.o ;

# For other build systems.
flags:
\t@: $(info {flags})

clean:
\trm -f lib{name}.a {name}.o {" ".join(sorted({f"{name}.mod", f"{lower}.mod"}))}

.PHONY: flags clean
.SUFFIXES:
{rules}"""


def cmake_lists(library: Library, sources: list[str]) -> str:
    name, modules = library.name, "${CMAKE_CURRENT_BINARY_DIR}/modules"
    lines = [
        f'set_target_properties({name} PROPERTIES Fortran_MODULE_DIRECTORY "{modules}")',
        f'target_include_directories({name} INTERFACE "$<BUILD_INTERFACE:{modules}>")',
        f'install(DIRECTORY "{modules}/" DESTINATION ${{CMAKE_INSTALL_INCLUDEDIR}}/{name})',
        "",
        "# The Makefile gives the reason for each flag.",
    ]
    offload = library.options.offload

    def stop(*cause: str) -> str:
        return f'  message(FATAL_ERROR "{name}: {_no_flag_for(*cause)}")'

    for number, compiler in enumerate(compilers(library)):
        lines.append(
            f'{"else" * (number > 0)}if(CMAKE_Fortran_COMPILER_ID STREQUAL "{compiler.cmake_id}")'
        )
        flags = [*compiler.tuning.values(), *compiler.safeguards(library)]
        if offload in compiler.offload:
            flags.append(compiler.offload[offload])
            lines.append(f'  target_link_options({name} INTERFACE "SHELL:{flags[-1]}")')
            if compiler.needs_device:
                lines += device_flags.cmake_demand(name, compiler.signature, "Fortran")
        elif offload:
            lines.append(stop(f"--offload={offload}", compiler.signature))
        lines += (f'  target_compile_options({name} PRIVATE "SHELL:{words}")' for words in flags)
    if offload or library.options.reproducible:
        lines += ["else()", stop(f"--offload={offload}" if offload else "--reproducible")]
    lines += ["endif()", *device_flags.cmake_use(name) * bool(offload), ""]
    return packaging.cmake_lists(library, "Fortran", sources, "\n".join(lines))


def fpm_manifest(library: Library) -> str:
    openmp = '\n[dependencies]\nopenmp = "*"\n' * library.parallel
    return f"""\
# {library.banner}
# A package cannot choose its flags, so give them: fpm build --flag "$(make -s -C FOLDER flags)"
name = "{library.name}"

[library]
source-dir = "."
include-dir = "."
{openmp}"""
