import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rosec.cli import opt

FILES = {
    "fortran": {"affine.f90", "Makefile"},
    "llvm": {"affine.ll", "affine.o", "Makefile"},
    "c": {"affine.c", "Makefile"},
    "mcu": {"affine.c"},
}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def interface(folder, name="affine"):
    return json.loads(Path(folder, f"{name}.json").read_text())["functions"]["run"]


def test_each_target_writes_its_files_with_the_same_bytes_every_time(rosec, target):
    assert rosec("affine.onnx", f"--target={target}").status == 0
    again = [sys.executable, "-m", "rosec.cli.main", "affine.onnx", "--target", target, "-o", "b"]
    subprocess.run(again, check=True)
    assert contents(f"affine_{target}").keys() >= {"affine.h", "affine.json", *FILES[target]}
    assert contents(f"affine_{target}") == contents("b")


def test_model_options_change_the_interface(rosec):
    np.save("seed=3.npy", np.ones(3, np.float32))
    options = ["--name=other", "--dim", "batch=5", "--bind", "shift=seed=3.npy", "--precision=f64"]
    assert rosec("affine.onnx", "--target=llvm", *options).status == 0
    run = interface("other_llvm", "other")
    assert run["dims"] == []
    assert run["inputs"] == [{"name": "x", "dtype": "float64", "shape": [5, 2]}]

    assert rosec("affine.onnx", "--target=mcu", "--shape", "x=7,2").status == 0
    assert interface("affine_mcu")["outputs"][0]["shape"] == [7, 3]


def test_another_target_leaves_nothing_of_the_last(rosec):
    assert rosec("affine.onnx", "--target=llvm", "--weights=file", "-o", "out").status == 0
    assert "affine.weights" in contents("out")
    assert rosec("affine.onnx", "--target=mcu", "-o", "out").status == 0
    assert rosec("affine.onnx", "--target=mcu").status == 0
    assert contents("out") == contents("affine_mcu")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--target"),
        (["--target=rust"], "invalid choice"),
        (["--target=llvm", "--cpu=z80"], "unknown CPU"),
        (["--target=llvm", "--cpu=cortex-m4"], "needs a host processor"),
        (["--target=mcu", "--cpu=native"], "needs a Cortex-M"),
        (["--target=mcu", "--parallel"], "needs OpenMP"),
        (["--target=llvm", "--name=a-b"], "a-b"),
        (["--target=llvm", "--dim", "batch"], "NAME=VALUE"),
        (["--target=llvm", "--shape", "x=1,-2"], "whole number"),
        (["--target=llvm", "--dim", "batch=1", "--dim", "batch=2"], "two different values"),
    ],
)
def test_wrong_usage_has_status_2(rosec, words, message):
    result = rosec("affine.onnx", *words)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert contents(".").keys() == {"affine.onnx"}


@pytest.mark.parametrize("model", ["missing.onnx", "cut.onnx", "."])
def test_a_refusal_has_status_1_and_leaves_the_folder_alone(rosec, model):
    Path("cut.onnx").write_bytes(Path("affine.onnx").read_bytes()[:60])
    assert rosec("affine.onnx", "--target=fortran", "-o", "out").status == 0
    before = contents("out")
    result = rosec(model, "--target=fortran", "--name=affine", "-o", "out")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("rosec: error: ")
    assert contents("out") == before


def test_winograd_can_be_turned_off(rosec):
    words = ["affine.onnx", "--target=llvm", "--print-pipeline"]
    assert "winograd" in rosec(*words).out
    assert "winograd" not in rosec(*words, "--no-winograd").out


def test_help_loads_no_library():
    script = "import sys, rosec.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "onnx", "xdsl", "llvmlite"} & {*loaded}


def test_compiling_needs_no_onnx_runtime(rosec):
    script = (
        "import sys; sys.modules['onnxruntime'] = None\n"
        "from rosec.cli.main import main\n"
        "sys.exit(main(['affine.onnx', '--target=llvm']))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("target", "language", "source"),
    [("fortran", "fortran", "affine.f90"), ("mcu", "c", "affine.c"), ("llvm", "llvm", "affine.ll")],
)
def test_rosec_opt_repeats_a_compilation_from_its_pipeline_and_first_dump(
    rosec, command, target, language, source
):
    words = ["affine.onnx", f"--target={target}", "--print-pipeline", "--dump-ir=ir", "-o", "out"]
    pipeline = rosec(*words).out.strip()
    dumps = sorted(Path("ir").glob("*.mlir"))
    assert dumps[0].name == "00-import.mlir"
    assert len(dumps) > 2
    again = command(opt.main, dumps[0], "-p", pipeline, "-t", language, "--name=affine")
    assert again.out == Path("out", source).read_text()


def test_a_reader_that_leaves_early_causes_no_message():
    command = [sys.executable, "-m", "rosec.cli.opt", "--list-passes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
