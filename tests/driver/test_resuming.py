"""Compiling goes on from any file of `--dump-ir`, to the same bytes."""

import re
from dataclasses import replace
from pathlib import Path

import onnx.parser
import pytest

from rosec import api
from rosec.options import Options

EXPORTED = Path(__file__).parents[1] / "frontend" / "tflite" / "exported"

ODD_NAMES = r"""
<ir_version: 8, opset_import: ["" : 17]>
odd (float[n, 2] "x_1_2", int64[n] "débit %") => (float[n, 2] "y:0_0")
<float[2, 2] "w_3_4" = {1, -0.0, 1e-45, 3.4e38}, float[3, 2] "a, b" = {1, 2, 3, 4, 5, 6}>
{
    ["// done: fuse"] p = MatMul("x_1_2", "w_3_4")
    q = Gather("a, b", "débit %")
    "y:0_0" = Add(p, q)
}
"""


def check_every_stage(model, options):
    wanted = api.compile_model(model, replace(options, dump_ir=Path("ir"))).files
    dumps = [*Path("ir").glob("*.mlir"), *Path("ir/library").iterdir()]
    stages = {path.read_text().partition("builtin.")[2]: path for path in dumps}
    assert len(stages) > 5
    for path in stages.values():
        assert api.compile_model(path, replace(options, precision=None)).files == wanted, path


def test_names_of_any_kind(command):
    check_every_stage(onnx.parser.parse_model(ODD_NAMES), Options("fortran", cpu="x86-64"))


def test_a_quantised_model_with_state(command):
    check_every_stage(EXPORTED / "streaming_int8.tflite", Options("mcu"))


def test_derivatives_and_a_file_of_weights(layers):
    options = Options("fortran", precision="f64", weights="file", derivatives=("vjp",))
    check_every_stage(layers(), options)


def test_an_edited_dump_is_compiled_as_edited(rosec):
    rosec("affine.onnx", "--target=fortran", "--dump-ir=ir")
    (path,) = Path("ir").glob("*-fuse.mlir")
    path.write_text(path.read_text().replace("6.0]", "61.5]"))
    assert rosec(path, "--target=fortran", "-o", "out").status == 0
    assert "61.5" in Path("out/affine_weights.inc").read_text()


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--cpu=cortex-m7", 2, "has been through other passes"),
        ("--disable-pass=fold-views", 2, "has been through other passes"),
        ("--precision=f64", 2, "leave it out"),
        ("--self-test", 2, "needs the model itself"),
        ("--derivatives=jvp", 1, "dump with --derivatives=jvp too"),
    ],
)
def test_options_that_the_dump_cannot_follow_are_refused(rosec, option, status, message):
    rosec("affine.onnx", "--target=mcu", "--dump-ir=ir")
    result = rosec(min(Path("ir").glob("*-fuse.mlir")), "--target=mcu", option)
    assert (result.status, message in result.err) == (status, True)


@pytest.mark.parametrize("text", ["", "func.func @f( {", "\0"])
def test_a_damaged_dump_gets_a_message(rosec, text):
    Path("07-fuse.mlir").write_text(text)
    assert rosec("07-fuse.mlir", "--target=llvm").status == 1


def test_a_second_dump_leaves_no_stage_of_the_first(rosec):
    rosec("affine.onnx", "--target=mcu", "--dump-ir=ir")
    Path("ir/09-mine.mlir").touch()
    result = rosec(
        "affine.onnx", "--target=mcu", "--dump-ir=ir", "--disable-pass=fuse", "--print-pipeline"
    )
    Path("ir/09-mine.mlir").unlink()
    passes = re.sub(r"\{.*?\}", "", result.out.strip()).split(",")
    dumps = [*sorted(Path("ir").glob("*.mlir")), *sorted(Path("ir/library").iterdir())[1:]]
    assert [path.stem[3:] for path in dumps] == ["import", *passes]
