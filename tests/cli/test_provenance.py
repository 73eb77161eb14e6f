"""Generated code says what it was made from, well enough to make it again."""

import hashlib
import json
import shlex
from pathlib import Path

import pytest

from rosec.version import __version__


@pytest.mark.parametrize(("target", "source"), [("fortran", "f90"), ("c", "c"), ("llvm", "ll")])
def test_the_banners_options_give_the_same_bytes(rosec, target, source):
    options = ["--derivatives=jvp,vjp", "--dim", "batch=3", "--no-winograd", "--reproducible"]
    assert rosec("affine.onnx", f"--target={target}", *options, "-o", "first").status == 0
    fields = json.loads(Path("first/affine.json").read_text())
    assert fields["rosec_version"] == __version__
    assert fields["model_sha256"] == hashlib.sha256(Path("affine.onnx").read_bytes()).hexdigest()
    text = Path(f"first/affine.{source}").read_text()
    for fact in (__version__, fields["model_sha256"], fields["processor"], "--no-winograd"):
        assert fact in text[:600]
    assert rosec("affine.onnx", *shlex.split(fields["options"]), "-o", "again").status == 0
    assert Path(f"again/affine.{source}").read_text() == text
