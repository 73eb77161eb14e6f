"""Builds C programs against output folders, as a user would, and runs them."""

import onnx.parser

from rosec import api
from rosec.harness.tools import STRICT_C, find_tool, run_tool

HOSTS = ["llvm", "fortran", "c"]

PRELUDE = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CHECK(c) do { if (!(c)) { fprintf(stderr, "failed: %s\\n", #c); exit(1); } } while (0)
"""


def model(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>\n' + text)


def affine(scale=1):
    """y = scale * [x0 + 4 x1, 2 x0 + 5 x1, 3 x0 + 6 x1]"""
    weights = ", ".join(str(scale * n) for n in range(1, 7))
    return model(f"""
        g (float[batch, 2] x) => (float[batch, 3] y) <float[2, 3] w = {{{weights}}}>
        {{ y = MatMul(x, w) }}""")


def library(folder, source, target, name="net", **options):
    """Compile into `folder/name`, run its Makefile, and give that folder."""
    api.compile_model(source, api.Options(target, name=name, **options)).write(folder / name)
    variables = [f"FC={find_tool('gfortran')}"] * (target == "fortran")
    run_tool("make", [find_tool("make"), *variables], folder / name)
    return folder / name


def link(libraries, text, *flags, compiler="cc", language=STRICT_C):
    """The executable of a caller, which sees each library's header and `CHECK`."""
    folder = libraries[0].parent
    includes = "".join(f'#include "{each.name}/{each.name}.h"\n' for each in libraries)
    (folder / "caller.c").write_text(includes + PRELUDE + text + "\n")
    archives = [each / f"lib{each.name}.a" for each in libraries]
    runtime = ["-lgfortran"] * any(any(each.glob("*.f90")) for each in libraries)
    compile_c = [find_tool(compiler), *language, "-D_DEFAULT_SOURCE", "caller.c", "-x", "none"]
    run_tool("the build", [*compile_c, *archives, *flags, *runtime, "-lm", "-o", "caller"], folder)
    return folder / "caller"


def run(executable, *arguments):
    return run_tool("the caller", [executable, *arguments], executable.parent, timeout=60).decode()
