"""Usage: make_data.py MODEL FILE.nc [CELLS]

Writes `species`, the fractions of three species in each cell, and `expected`, which is what ONNX
Runtime makes of them. Fortran sees both as (3, cells).
"""

import ctypes
import ctypes.util
import os
import sys

import numpy as np
import onnx
from numpy.typing import NDArray

from rosec.onnx_runtime import OnnxRuntime

CELLS = 1_010_688
NC_CLOBBER, NC_FLOAT = 0, 5


def write(path: str, variables: dict[str, NDArray[np.float32]]) -> None:
    """Through the C library that the Fortran program needs anyway."""
    library = ctypes.CDLL(ctypes.util.find_library("netcdf"))

    def call(function: str, *arguments: object) -> None:
        if status := getattr(library, function)(*arguments):
            sys.exit(f"{path}: {function} failed with status {status}")

    def define(function: str, *arguments: object) -> int:
        identifier = ctypes.c_int()
        call(function, *arguments, ctypes.byref(identifier))
        return identifier.value

    file = define("nc_create", os.fsencode(path), NC_CLOBBER)
    extents = zip((b"cell", b"component"), variables["species"].shape, strict=True)
    dims = (ctypes.c_int * 2)(
        *(define("nc_def_dim", file, name, ctypes.c_size_t(n)) for name, n in extents)
    )
    numbers = [define("nc_def_var", file, name.encode(), NC_FLOAT, 2, dims) for name in variables]
    call("nc_enddef", file)
    for number, array in zip(numbers, variables.values(), strict=True):
        call("nc_put_var_float", file, number, ctypes.c_void_p(array.ctypes.data))
    call("nc_close", file)


def main(model_path: str, path: str, cells: int | str = CELLS) -> None:
    generator = np.random.default_rng(0)
    b, c = 4e-5 * generator.random(int(cells)), 0.999 * generator.random(int(cells))
    species = np.stack([1 - b - c, b, c], axis=-1).astype(np.float32)
    model = onnx.load(model_path)
    (expected,) = OnnxRuntime(model).run({model.graph.input[0].name: species})
    write(path, {"species": species, "expected": expected})


if __name__ == "__main__":
    main(*sys.argv[1:])
