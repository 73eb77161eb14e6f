"""No command replaces or deletes a file that rosec cannot prove that it wrote."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec.cli import opt
from rosec.cli.main import main
from rosec.harness.tools import find_tool, run_tool


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def shell(line, folder="."):
    run_tool(line, ["sh", "-c", line], Path(folder))


@pytest.fixture
def refuses(command):
    def check(message, *words, main=main):
        before = contents()
        result = command(main, *words)
        assert (result.status, contents()) == (1, before)
        assert message in result.err

    return check


def test_the_models_own_external_data_stays(refuses):
    model = onnx.load("affine.onnx")
    weights = model.graph.initializer[0]
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights), "w"))
    beside = {"save_as_external_data": True, "location": "affine.weights", "size_threshold": 0}
    onnx.save(model, "affine.onnx", **beside)
    words = ["affine.onnx", "--target=llvm", "--weights=file", "-o", "."]
    refuses("affine.weights was not written by rosec", *words)


@pytest.mark.parametrize("compiler", ["gfortran", "flang"])
def test_what_was_built_from_the_old_model_goes(rosec, compiler):
    words = ["affine.onnx", "--name=Net", "-o", "out"]
    assert rosec(*words, "--target=fortran", f"--fortran-compiler={compiler}").status == 0
    shell(f"{find_tool('make')} FC={find_tool(compiler)}", "out")
    for _ in range(2):
        assert rosec(*words, "--target=llvm").status == 0
        assert not {"libNet.a", "Net.mod", "net.mod"} & {p.name for p in Path("out").iterdir()}
        shell(find_tool("make"), "out")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("affine.o", "cc -c caller.c -o affine.o"),
        ("libaffine.a", "make && cc -c caller.c && ar rcs libaffine.a caller.o"),
        ("affine.mod", "echo 'set N;' > affine.mod"),
    ],
)
def test_the_users_own_objects_stay(rosec, refuses, name, line):
    for tool in ("cc", "make", "gfortran"):
        find_tool(tool)
    rosec("affine.onnx", "--target=fortran", "-o", "out")
    Path("out/caller.c").write_text("int affine_run(); int call(void) { return affine_run(); }")
    shell(line, "out")
    refuses(f"{name} was not built from", "affine.onnx", "--target=fortran", "-o", "out")
    # With no Makefile to replace it, it is in nobody's way.
    assert rosec("affine.onnx", "--target=mcu", "-o", "out").status == 0
    assert Path("out", name).exists()


def test_a_second_host_model_is_refused_and_firmware_models_share(rosec, refuses):
    rosec("affine.onnx", "--target=llvm", "-o", "out")
    second = ["affine.onnx", "--name=second", "-o", "out"]
    refuses("Makefile belongs to the model 'affine'", *second, "--target=fortran")
    assert rosec(*second, "--target=mcu").status == 0


def test_edited_dumps_stay(rosec, refuses):
    words = ["--target=mcu", "--dump-ir=ir"]
    rosec("affine.onnx", *words)
    for path in (min(Path("ir").glob("*-fuse.mlir")), Path("ir/00-import.mlir")):
        edited = "// A note.\n" + path.read_text().replace("6.0]", "61.5]")
        path.write_text(edited)
        refuses(f"{path} was changed", "affine.onnx", *words)
        assert rosec(path, *words).status == 0
        assert path.read_text() == edited
        path.unlink()
    Path("ir/00-import.mlir").write_text("// by hand")
    refuses("00-import.mlir was not written", "affine.onnx", *words)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (main, ["inspect", "affine.onnx", "--html"]),
        (main, ["inspect", "affine.onnx", "--target=mcu", "--svg"]),
        (opt.main, ["affine.onnx", "-o"]),
    ],
)
def test_a_named_file_is_replaced_only_if_it_is_ours(command, refuses, entry, words):
    refuses("affine.onnx was not written", *words, "affine.onnx", main=entry)
    Path("link").symlink_to("affine.onnx")
    refuses("affine.onnx was not written", *words, "link", main=entry)
    Path("result").touch()
    seen = set()
    for batch in (2, 3):
        assert command(entry, *words, "result", "--dim", f"batch={batch}").status == 0
        seen.add(Path("result").read_text())
    assert len(seen) == 2
    Path("result").write_text(seen.pop() + "a note")
    refuses("result was changed", *words, "result", main=entry)
    assert command(entry, *words, "/dev/null").status == 0


@pytest.fixture
def run(rosec):
    """The words of a `rosec run` that has written `out` once."""
    np.save("x.npy", np.ones((2, 2)))
    np.save("shift.npy", np.zeros(3))
    words = ["run", "affine.onnx", "x.npy", "shift.npy", "-o", "out"]
    assert rosec(*words).status == 0
    return words


def test_run_replaces_its_own_outputs_and_no_others(rosec, refuses, run):
    np.save("x.npy", np.ones((5, 2)))
    assert rosec(*run).status == 0
    assert np.load("out/output_0.npy").shape == (5, 3)
    np.save("out/output_0.npy", np.arange(3))
    refuses("output_0.npy was changed", *run)
    Path("out/.output_0.npy.rosec").unlink()
    refuses("output_0.npy was not written", *run)


def test_run_does_not_write_over_its_input(rosec, refuses, run):
    np.save("x.npy", np.ones(2))
    rosec(*run)
    refuses("output_0.npy is an input", *run[:3], "out/../out/output_0.npy", *run[4:])


def test_run_keeps_the_earlier_outputs_when_the_new_ones_do_not_fit(run):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    np.save("x.npy", np.ones((5000, 2)))
    before = contents()
    command = [sys.executable, "-B", "-m", "rosec.cli.main", *run]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert (result.returncode, result.stdout, contents()) == (1, "", before)
    assert "out/output_0.npy: File too large" in result.stderr
