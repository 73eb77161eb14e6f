"""The Makefile and CMakeLists.txt, which only archive the object file."""

from rosec.backends import packaging
from rosec.backends.library import Library


def makefile(library: Library) -> str:
    name = library.name
    return f"""\
# {library.banner}
# Link a program with lib{name}.a and {"-lm -fopenmp" if library.parallel else "-lm"}.

lib{name}.a: {name}.o
\trm -f $@
\t$(AR) rcs $@ {name}.o

clean:
\trm -f lib{name}.a

.PHONY: clean
.SUFFIXES:
"""


def cmake_lists(library: Library) -> str:
    libm = f"target_link_libraries({library.name} INTERFACE -lm)\n"
    return packaging.cmake_lists(library, "C", [f"{library.name}.o"], libm)
