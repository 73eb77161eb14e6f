"""A library with `--train`, built by its Makefile and called through its C interface."""

import ctypes
import json
import os
from pathlib import Path

import numpy as np
import onnx.parser
from onnx import numpy_helper

from rosec import api
from rosec.harness.tools import find_tool, run_tool

# As NAME.h has them. They are written out, since users' programs rely on the numbers.
SETTINGS = ["lr", "momentum", "beta1", "beta2", "eps", "weight_decay", "max_norm", "steps"]


def model(text, **tensors):
    parsed = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>\n' + text)
    for name, values in tensors.items():
        parsed.graph.initializer.append(numpy_helper.from_array(values, name))
    return parsed


def _passed(argument):
    match argument:
        case np.ndarray():
            assert argument.flags.c_contiguous
            return ctypes.c_void_p(argument.ctypes.data)
        case Path():
            return os.fsencode(argument)
        case int() | float():
            return (ctypes.c_int64 if isinstance(argument, int) else ctypes.c_double)(argument)
    return argument


class Trainer:
    def __init__(self, folder, source, target, variables=(), **options):
        artifact = api.compile_model(source, api.Options(target, name="net", train=True, **options))
        artifact.write(folder)
        run_tool("make", [find_tool("make"), *variables], folder)
        whole = ["-Wl,--whole-archive", "libnet.a", "-Wl,--no-whole-archive"]
        link = [find_tool("gfortran" if target == "fortran" else "cc"), "-shared", *whole, "-lm"]
        run_tool(
            "the link", [*link, *["-fopenmp"] * ("parallel" in options), "-o", "net.so"], folder
        )
        self.folder, self._library = folder, ctypes.CDLL(str(folder / "net.so"))
        flat = json.loads(artifact.files["net.json"])["functions"]["gradient"]["outputs"][-1]
        self.blank = np.zeros(flat["shape"], flat["dtype"])

    def status(self, function, *arguments):
        return getattr(self._library, f"net_{function}")(*map(_passed, arguments))

    def call(self, function, *arguments):
        assert self.status(function, *arguments) == 0

    def weights(self):
        self.call(
            "weights_load", ctypes.byref(new := ctypes.c_void_p()), self.folder / "net.weights"
        )
        return new

    def optimizer(self, method, **settings):
        self.call(method, ctypes.byref(new := ctypes.c_void_p()))
        for name, value in settings.items():
            self.call("optimizer_set", new, SETTINGS.index(name), float(value))
        return new

    def setting(self, optimizer, name):
        self.call("optimizer_get", optimizer, SETTINGS.index(name), value := np.zeros(1))
        return value[0]

    def parameters(self, weights):
        self.call("weights_get", weights, flat := self.blank.copy())
        return flat

    def checkpoint(self, optimizer, weights):
        """The bytes of all that a step may change."""
        self.call("checkpoint_save", optimizer, weights, path := self.folder / "seen.checkpoint")
        return path.read_bytes()
