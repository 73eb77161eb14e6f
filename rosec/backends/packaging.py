"""What lets CMake and pkg-config use a host's output folder."""

from collections.abc import Sequence

from rosec.backends.library import Library


def cmake_lists(
    library: Library, language: str, sources: Sequence[str], settings: str, choices: str = ""
) -> str:
    """For `add_subdirectory`, or to install for `find_package`.

    `choices` precedes the project, and `settings` follows the library.
    """
    name = library.name
    installed = f"${{CMAKE_INSTALL_INCLUDEDIR}}/{name}"
    openmp = f"""\
find_package(OpenMP REQUIRED COMPONENTS {language})
target_compile_options({name} PRIVATE "SHELL:${{OpenMP_{language}_FLAGS}}")
target_link_libraries({name} INTERFACE ${{OpenMP_{language}_LIBRARIES}})
"""
    weights = f"install(FILES {name}.weights DESTINATION ${{CMAKE_INSTALL_DATADIR}}/{name})\n"
    return f"""\
# {library.banner}
# Link {name}::{name}, after add_subdirectory, or after an installation and find_package({name}).

cmake_minimum_required(VERSION 3.18)
{choices}project({name} LANGUAGES {language})
include(GNUInstallDirs)

add_library({name} STATIC {" ".join(sources)})
add_library({name}::{name} ALIAS {name})
set_target_properties({name} PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE {language})
target_include_directories({name} INTERFACE
  "$<BUILD_INTERFACE:${{CMAKE_CURRENT_SOURCE_DIR}}>" "$<INSTALL_INTERFACE:{installed}>")
{settings}{openmp * library.parallel}
install(TARGETS {name} EXPORT {name})
install(EXPORT {name} NAMESPACE {name}:: FILE {name}Config.cmake
  DESTINATION ${{CMAKE_INSTALL_LIBDIR}}/cmake/{name})
install(FILES {name}.h DESTINATION {installed})
{weights * library.has_weights_file}"""


def directive_flags(library: Library) -> list[str]:
    """What turns on the library's directives, as GCC spells it."""
    kinds = [*["openmp"] * library.parallel, *filter(None, [library.options.offload])]
    return [f"-f{kind}" for kind in dict.fromkeys(kinds)]


def pkg_config(library: Library, runtime: Sequence[str] = ()) -> str:
    """It describes the folder itself, wherever that is, once `make` has run."""
    libraries = [f"-l{library.name}", *runtime, "-lm", *directive_flags(library)]
    return f"""\
# {library.banner}
Name: {library.name}
Description: A trained network
Version: 0
Cflags: -I${{pcfiledir}}
Libs: -L${{pcfiledir}} {" ".join(libraries)}
"""
