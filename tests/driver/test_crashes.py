"""A bug in rosec is reported with its pass and its node, and with IR that shows it again."""

import shlex
import tempfile

import pytest

from rosec import api
from rosec.backends.c import expressions
from rosec.cli import main, opt
from rosec.dialects import kernel, nn, scalar
from rosec.errors import InternalError
from rosec.passes import PASSES
from tests.driver import planted_bugs as plant


@pytest.fixture
def report(layers, capsys, monkeypatch, tmp_path):
    """The first line that `rosec` prints. The command in its last line has to print the same."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(*options):
        assert main.main([str(layers()), *options, "-o", "out"]) == 1
        assert not (tmp_path / "out").exists()
        said = capsys.readouterr().err
        assert "Traceback" not in said
        first, *_, last = said.splitlines()
        if (words := shlex.split(last))[0] != "rosec-opt":
            return first, None
        assert opt.main(words[1:]) == 1
        assert capsys.readouterr().err.splitlines()[0] == first.replace("rosec", "rosec-opt", 1)
        return first, words[2:]

    return run


def raising(node, kind):
    def damage(module):
        for op in plant.at_node(module, node, kind):
            raise KeyError(op.name)

    return damage


def test_an_exception_in_a_pass(report, monkeypatch):
    plant.after_pass(monkeypatch, "split-reductions", raising("second", kernel.GenericOp))
    first, arguments = report("--target=llvm", "--cpu=x86-64-v3")
    assert "internal error in pass 'split-reductions', at node 'second, shift': KeyError" in first
    assert arguments == ["-p", 'split-reductions{cpu="x86-64-v3"}']


def test_a_pass_that_leaves_invalid_ir_is_blamed_and_not_the_one_that_trips(report, monkeypatch):
    def damage(module):
        (op,) = plant.at_node(module, "third", nn.ContractOp)
        op.operands[0] = op.operands[1]

    plant.after_pass(monkeypatch, "canonicalize", damage)
    first, _ = report("--target=llvm")
    assert "in pass 'canonicalize', at node 'third'" in first


def test_an_exception_in_differentiate(report, monkeypatch):
    plant.after_pass(monkeypatch, "differentiate", raising("squash", nn.MapOp))
    first, _ = report("--target=llvm", "--derivatives=vjp")
    assert "in pass 'differentiate', at node 'squash'" in first


@pytest.mark.parametrize("options", [[], ["--derivatives=jvp"]])
def test_an_exception_in_a_back_end(report, monkeypatch, options):
    monkeypatch.setattr(expressions, "call", lambda *_: 1 / 0)
    first, arguments = report("--target=mcu", "--cpu=cortex-m7", *options)
    assert "in the mcu back end, at node 'first, squash" in first
    assert arguments == ["-t", "mcu", "--cpu=cortex-m7"]


def test_an_exception_in_an_operator(report, monkeypatch):
    def spoil(_):
        raise RuntimeError("planted")

    plant.in_onnx_operator(monkeypatch, "Softsign", spoil)
    first, arguments = report("--target=llvm")
    assert "in the importer, at node 'squash': RuntimeError" in first
    assert arguments is None


def test_python_gets_no_refusal_for_a_bug(layers, monkeypatch):
    plant.after_pass(monkeypatch, "fuse", raising("third", scalar.ApplyOp))
    with pytest.raises(InternalError, match="in pass 'fuse', at node 'third'") as caught:
        api.compile_model(layers(), "llvm")
    assert isinstance(caught.value.__cause__, KeyError)


def test_an_operation_that_a_pass_forgot_is_no_fault_of_the_model(layers, monkeypatch):
    monkeypatch.setattr(PASSES["lower-to-kernels"], "apply", lambda *_: None)
    with pytest.raises(InternalError, match=r"at node 'first': .* run lower-to-kernels first"):
        api.compile_model(layers(), "llvm")
