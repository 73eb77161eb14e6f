from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec.cli.opt import main
from rosec.passes import PASSES


def test_imported_ir_parses_back_when_all_data_is_printed(command):
    model = onnx.load("affine.onnx")
    weights = np.arange(3000, dtype=np.float32).reshape(1000, 3)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1000
    onnx.save(model, "wide.onnx")
    assert len(command(main, "wide.onnx").out) < weights.size
    assert command(main, "wide.onnx", "--print-all-data", "-o", "wide.mlir").status == 0
    assert command(main, "wide.mlir", "--print-all-data").out == Path("wide.mlir").read_text()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("bad.mlir", b"func.func @f( {", "bad.mlir:1"),
        ("bad.mlir", b'"linalg.yield"() : () -> ()', "linalg.yield"),
        ("bad.mlir", b"func.func @f() -> f32 {\n func.return\n}", "func.return"),
        ("bad.mlir", b"\xff\xfe", "utf-8"),
        ("bad.onnxtxt", b"graph (", "not ONNX text"),
    ],
)
def test_bad_input_gets_a_message(command, name, text, message):
    Path(name).write_bytes(text)
    result = command(main, name)
    assert result.status == 1
    assert message in result.err


@pytest.mark.parametrize("passes", ["no-such-pass", "a{", "convert-scf-to-cf"])
def test_an_unknown_pass_is_wrong_usage(command, passes):
    assert command(main, "affine.onnx", "-p", passes).status == 2


def test_a_back_end_refuses_ir_that_is_not_lowered(command):
    assert command(main, "affine.onnx", "-t", "fortran").status == 1


def test_every_pass_is_listed_with_its_purpose_and_options(command):
    lines = dict(line.split(None, 1) for line in command(main, "--list-passes").out.splitlines())
    assert lines.keys() == PASSES.keys()
    # A dataclass without a docstring gets its signature as one.
    assert [name for name, line in lines.items() if not line.split(" {")[0].endswith(".")] == []
    assert lines["plan-memory"].endswith("{alignment=64 arena=false}")


@pytest.mark.parametrize(
    ("target", "language", "source"),
    [("fortran", "fortran", "affine.f90"), ("mcu", "c", "affine.c"), ("llvm", "llvm", "affine.ll")],
)
def test_the_printed_pipeline_gives_the_same_source(command, rosec, target, language, source):
    passes = rosec("affine.onnx", f"--target={target}", "--print-pipeline", "-o", "out").out
    result = command(main, "affine.onnx", "-p", passes.strip(), "-t", language, "--name=affine")
    assert result.out == Path("out", source).read_text()


LOOPS = "lower-to-kernels,insert-copies,lower-to-loops"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-p", f"{LOOPS},fuse"], "run it before lower-to-loops"),
        (["-p", "legalize-types"], "run lower-to-loops first"),
        (["-p", "lower-to-loops"], "run lower-to-kernels first"),
        (["-p", "lower-to-kernels,differentiate"], "run it before lower-to-kernels"),
        (["-p", "plan-memory{colour=3}"], "colour"),
        (["-p", "tile-batch{cpu=z80}"], "unknown CPU 'z80'"),
        (["--derivatives=jvp"], "-p differentiate"),
        (["--no-winograd"], "-p"),
        (["--dim", "batch=2"], "leave it out"),
    ],
)
def test_what_would_be_ignored_or_go_wrong_is_refused(command, words, message):
    command(main, "affine.onnx", "-o", "affine.mlir")
    result = command(main, "affine.mlir", *words)
    assert result.status != 0
    assert message in result.err


def test_the_output_file_is_written_only_on_success_and_may_be_the_input(command):
    path = Path("affine.mlir")
    command(main, "affine.onnx", "-o", path)
    imported = path.read_text()
    assert command(main, path, "-p", "lower-to-loops", "-o", path).status == 1
    assert path.read_text() == imported
    assert command(main, path, "-p", "lower-to-kernels", "-o", path).status == 0
    assert "kernel.generic" in path.read_text()
