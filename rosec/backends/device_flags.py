"""`OFFLOAD_FLAGS`, by which the user of a Makefile or CMakeLists.txt names a device.

clang and flang compile for none unless they are told to, and the work would stay on the host.
"""

VARIABLE = "OFFLOAD_FLAGS"


def _no_device(compiler: str) -> str:
    return (
        f"{compiler} offloads only to a device that is named: set {VARIABLE} to a flag such as "
        "--offload-arch=sm_80, or to nothing for the host alone"
    )


def make_demand(compiler: str, *variables: str) -> str:
    """The error waits in the variable, and none arises if one of these names a device."""
    words = " ".join(f"$({each})" for each in variables)
    named = f"$(filter --offload-arch=% -fopenmp-targets=%,{words})"
    return f"{VARIABLE} ?= $(if {named},,$(error {_no_device(compiler)}))"


def cmake_demand(name: str, compiler: str, language: str) -> list[str]:
    named = f'CMAKE_{language}_FLAGS MATCHES "--offload-arch=|-fopenmp-targets="'
    return [
        f"  if(NOT DEFINED {VARIABLE} AND NOT {named})",
        f'    message(FATAL_ERROR "{name}: {_no_device(compiler)}")',
        "  endif()",
    ]


def cmake_use(name: str) -> list[str]:
    """Device code is completed when the program is linked, so that needs them too."""
    return [
        f'target_compile_options({name} PRIVATE "SHELL:${{{VARIABLE}}}")',
        f'target_link_options({name} INTERFACE "SHELL:${{{VARIABLE}}}")',
    ]
