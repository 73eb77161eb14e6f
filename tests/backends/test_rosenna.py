"""`--compat=rosenna`."""

import numpy as np
import pytest
from callers import model
from fortran_callers import library
from onnx import numpy_helper
from rosenna_callers import run_callers

from rosec import api
from rosec.errors import RosecError, UsageError
from rosec.harness.tools import find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime


@pytest.mark.parametrize(("compiler", "weights"), [("gfortran", "embed"), ("flang", "file")])
def test_programs_for_rosenna_run_unchanged(tmp_path, compiler, weights):
    source = model("""
        g (float[batch, 4, 3] x, float[1, batch, 5] h, float[1, batch, 5] c)
            => (float[batch, 4, 5] y, float[1, batch, 5] hn, float[1, batch, 5] cn)
            <int64[1] axis = {1}>
        { steps = Transpose<perm = [1, 0, 2]>(x)
          all, hn, cn = LSTM<hidden_size = 5>(steps, w, r, "", "", h, c)
          squeezed = Squeeze(all, axis)
          y = Transpose<perm = [1, 0, 2]>(squeezed) }""")
    generator = np.random.default_rng(0)
    shapes = {"w": (1, 20, 3), "r": (1, 20, 5), "x": (1, 4, 3), "h": (1, 1, 5), "c": (1, 1, 5)}
    arrays = {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    source.graph.initializer.extend(numpy_helper.from_array(arrays.pop(n), n) for n in "wr")
    y, hn, cn = OnnxRuntime(source).run(arrays)

    library(tmp_path, source, compiler, name="model", compat="rosenna", weights=weights)
    make = [find_tool("make"), "library", f"FC={find_tool(compiler)}", "FFLAGS=-std=f2018 -Werror"]
    run_tool("make", make, tmp_path)
    for label, outputs in run_callers(tmp_path, [*arrays.values()], [hn, cn, y], compiler):
        for got, wanted in zip(outputs, [hn, cn, y], strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-5, err_msg=label)


def test_what_rosenna_cannot_express_is_refused():
    def compile(text, target="fortran", **options):
        api.compile_model(model(text), api.Options(target, compat="rosenna", **options))

    negation = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    with pytest.raises(RosecError, match="only reals, and 'x' is int32"):
        compile(negation.replace("float", "int32"))
    with pytest.raises(RosecError, match="open dimensions become 1"):
        compile("g (float[1, 1, n] x) => (float[1, 1, m] y) { y = MaxPool<kernel_shape = [3]>(x) }")
    with pytest.raises(UsageError, match="another --name"):
        compile(negation, name="rosenna")
    with pytest.raises(UsageError, match="fortran target"):
        compile(negation, "llvm")
