"""`rosec convert`, against the PyTorch modules that the files were saved from."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec.api import jit

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def dense(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 2))


def assert_same(module, *tensors):
    wanted = module(*tensors).detach().numpy()
    got = jit("new.onnx")(*(each.numpy() for each in tensors))
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def refusal(rosec, *words):
    result = rosec("convert", *words, "-o", "new.onnx")
    assert result.status == 1 and not Path("new.onnx").exists()
    return result.err


@pytest.mark.parametrize("kind", ["scripted", "frozen"])
def test_torchscript_needs_no_shapes_for_vectors(rosec, torch, kind):
    module = dense(torch)
    if kind == "scripted":  # and left in training mode
        torch.jit.script(module).save("m.pt")
    else:
        torch.jit.freeze(torch.jit.trace(module.eval(), torch.zeros(1, 3))).save("m.pt")
    assert "float32[batch, 3]" in rosec("convert", "m.pt", "-o", "new.onnx").out
    assert_same(module.eval(), torch.randn(11, 3))


def test_several_inputs_and_defaults(rosec, torch):
    class Drag(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.wind, self.band = torch.nn.Linear(3, 4), torch.nn.Embedding(6, 4)

        def forward(self, wind, band, gain: float = 2.5):
            return gain * self.wind(wind) + self.band(band)

    torch.jit.script(module := Drag()).save("m.pt")
    assert "--shape band=" in refusal(rosec, "m.pt", "--shape", "wind=2,3")
    assert "it has 'wind', 'band'" in refusal(rosec, "m.pt", "--shape", "x=2,3")
    np.savez("samples.npz", wind=np.ones((2, 3)), band=[1, 5])
    result = rosec("convert", "m.pt", "--input", "samples.npz", "-o", "new.onnx")
    assert result.status == 0, result.err
    assert_same(module, torch.randn(5, 3), torch.arange(5))


def test_an_export_for_one_sample_gets_a_batch(rosec, torch):
    pytest.importorskip("onnxscript")
    module = dense(torch).eval()
    torch.export.save(torch.export.export(module, (torch.zeros(1, 3),)), "m.pt2")
    assert "rosec convert m.pt2" in rosec("inspect", "m.pt2").err
    assert "float32[batch, 3]" in rosec("convert", "m.pt2", "-o", "new.onnx").out
    assert_same(module, torch.randn(11, 3))


def test_a_size_that_the_graph_holds_stays_fixed(rosec, torch):
    pytest.importorskip("onnxscript")

    class Centered(torch.nn.Module):
        def forward(self, x):
            return x - x.sum(0) / len(x)

    torch.export.save(torch.export.export(Centered(), (torch.randn(4, 3),)), "m.pt2")
    report = rosec("convert", "m.pt2", "-o", "new.onnx").out
    assert "float32[4, 3]" in report
    assert "no batch: the model mixes its samples" in report


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (
            lambda x, _: x.index_put((x[:, 0] > 1,), x[x[:, 0] > 1] * 2),
            "the file fixes the first axis at 4",
        ),
        (lambda x, _: x.view(4, 3, 1), "takes a first axis of 4, and fails on one of 5"),
        (lambda x, torch: torch.rand_like(x), "the model is random"),
        (lambda x, _: x.sum(), "mixes its samples"),
    ],
)
def test_one_cause_is_given_where_there_is_no_batch(torch, tmp_path, formula, cause):
    from rosec.converting.programs import Exported
    from rosec.converting.samples import batched_inputs

    module = type("Net", (torch.nn.Module,), {"forward": lambda self, x: formula(x, torch)})()
    torch.export.save(torch.export.export(module, (torch.ones(4, 3),)), tmp_path / "m.pt2")
    batched, obstacle = batched_inputs(
        Exported(tmp_path / "m.pt2"), [np.float32(np.arange(12).reshape(4, 3))]
    )
    assert not batched and cause in obstacle


def test_a_wrong_export_is_not_written(rosec, torch, monkeypatch):
    def wrong(*arguments, **options):
        right(*arguments, **options)
        model = onnx.load_model_from_string((file := arguments[2]).getvalue())
        next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sin"
        file.__init__(model.SerializeToString())

    right = torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", wrong)
    torch.jit.script(dense(torch)).save("m.pt")
    assert "differs from PyTorch" in refusal(rosec, "m.pt")


def test_pytorch_gives_the_cause(rosec, torch):
    torch.jit.script(dense(torch)).save("m.pt")
    assert "(1x4 and 3x8)" in refusal(rosec, "m.pt", "--shape", "input=1,4")
    Path("m.pt").write_bytes(Path("m.pt").read_bytes()[:-200])
    assert "cut short" in refusal(rosec, "m.pt")


class LeavesATrace:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def archive(*names):
    with zipfile.ZipFile("m.pt", "w") as file:
        for name in names:
            file.writestr(f"m/{name}", pickle.dumps(LeavesATrace()))
    return "m.pt"


@pytest.mark.parametrize("member", ["constants.pkl", "archive_format"])
@pytest.mark.parametrize("words", [["--target=c"], ["verify", "--target=c"], ["inspect"]])
def test_other_commands_only_name_this_one(rosec, words, member):
    result = rosec(*words, archive("data.pkl", member))
    assert result.status == 1 and "rosec convert m.pt -o" in result.err
    assert not Path("unpickled").exists()


def test_other_files_are_not_loaded(rosec):
    assert "torch.save" in refusal(rosec, archive("data.pkl"))
    assert not Path("unpickled").exists()
    assert "need no conversion" in refusal(rosec, "affine.onnx")
    assert "cannot read" in refusal(rosec, "absent.pt")
