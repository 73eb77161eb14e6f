"""Training what PyTorch has exported is training the module, or it is refused.

`scripts/export_origins.py` wrote the models, and what PyTorch gives after one step.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec import api, weights_file
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret
from rosec.driver.compilation import import_function, import_listed, loaded, trained_parameters
from rosec.errors import RosecError
from rosec.frontend import parameters_of
from rosec.frontend.onnx.origins import LOST, add_notes
from rosec.frontend.onnx.parameters import with_values
from rosec.frontend.onnx.separating import separated
from rosec.onnx_runtime import OnnxRuntime
from rosec.passes.nn.derivatives.freezing import why_untrained

FOLDER = Path(__file__).with_name("origins")
BOTH = pytest.mark.parametrize("exporter", ["", "_older"])


def load(name):
    return onnx.load(FOLDER / f"{name}.onnx")


def options(*frozen):
    return api.Options("llvm", derivatives=("gradient",), freeze=frozen)


def listed(model, *frozen):
    """The reason for each parameter, by the name that PyTorch has for it."""
    own = Interface.of(import_listed(model, options(*frozen))).parameters
    names = (" ".join(own.aliases_of(number)) or name for number, name in enumerate(own.names))
    return dict(zip(names, why_untrained(own, frozen), strict=True))


def stepped(model, stored, *frozen):
    gradient = import_function(model, options(*frozen), "gradient")
    own, flat = parameters_of(model), interpret(gradient, [stored["x"], stored["u"]])[-1]
    parts = np.split(own.flat(flat.dtype) - np.float32(stored["rate"]) * flat, own.offsets[1:-1])
    values = [part.reshape(x.array.shape) for part, x in zip(parts, own.tensors, strict=True)]
    return with_values(separated(model), values)


@pytest.mark.parametrize(
    ("name", "frozen"),
    [
        *((name, ()) for name in ("merged", "merged_older", "twice", "twice_older", "tied")),
        ("copies", ()),
        ("copies_older", ()),
        ("folded", ("one", "heat", "half_scale")),
    ],
)
def test_a_step_is_pytorchs(name, frozen):
    model, stored = load(name), np.load(FOLDER / f"{name.removesuffix('_older')}.npz")
    after = stepped(model, stored, *frozen)
    (before,), (got,) = (OnnxRuntime(each).run({"x": stored["x"]}) for each in (model, after))
    assert abs(before - stored["after"]).max() > 0.01
    np.testing.assert_allclose(got, stored["after"], 1e-4, 1e-5)
    # Training may go on from the model that `rosec weights --from` writes.
    assert listed(after, *frozen) == listed(model, *frozen)
    weights_file.matched(parameters_of(model), parameters_of(after))


@BOTH
@pytest.mark.parametrize("name", ["merged", "twice", "tied"])
def test_a_trained_export_fits_the_fresh_one(name, exporter):
    fresh, stored = load(name + exporter), np.load(FOLDER / f"{name}.npz")
    values = weights_file.matched(*map(parameters_of, (fresh, load(f"{name}_trained{exporter}"))))
    (got,) = OnnxRuntime(with_values(separated(fresh), values)).run({"x": stored["x"]})
    np.testing.assert_allclose(got, stored["after"], 1e-4, 1e-5)


@BOTH
def test_each_goes_by_its_own_name(exporter):
    layers = ("batch", "g1", "g2", "n1", "n2", "last")
    own = {"gain", "other", *(f"{x}.{part}" for x in layers for part in ("weight", "bias"))}
    assert {name for name, why in listed(load("merged" + exporter)).items() if not why} == own
    reasons = listed(load("merged" + exporter), "n1.*", "g2.weight", "last.*")
    assert {name for name, why in reasons.items() if why == "it is frozen"} == {
        *("n1.weight", "n1.bias", "g2.weight", "last.weight", "last.bias")
    }
    assert "buffer" in reasons["mean"] and "buffer" in reasons["std"]


@pytest.mark.parametrize(
    ("name", "frozen", "message"),
    [
        ("folded", ("one", "heat"), "'half_scale': the exporter computed it .*optimize=False$"),
        ("folded", ("h*",), "\n  'one': the exporter made it part of the code; [^\n]*$"),
        ("folded", ("one", "half*"), "\n  'heat': the exporter made it part of the code; [^\n]*$"),
        ("folded_older", (), "'onnx::Mul_\\d+': the exporter computed it.*do_constant_folding"),
        ("tied_older", ("norm.*",), "'down.weight': it has the values of another"),
        ("tied_older", ("down.*",), "'norm.bias': it has the values of another"),
        ("twice", ("cell.bias_ih_l0",), "matches only a part of .*cell.bias_hh_l0"),
    ],
)
def test_what_the_file_cannot_tell_is_refused(name, frozen, message):
    with pytest.raises(RosecError, match=message):
        api.compile_model(load(name), options(*frozen))


def test_the_older_exporters_buffers_are_pointed_out(caplog):
    api.compile_model(load("folded_older"), options("onnx::[AM][du]*", "heat"))
    assert "--freeze any buffer among 'one'" in caplog.text and "heat" not in caplog.text


def test_what_was_lost_and_frozen_stays_so_under_quantisation():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 17]>
        g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] v = {1, 2, 3, 4},
            float[2, 2] w = {5, 6, 7, 8}> { h = MatMul(x, v)  t = Relu(h)  y = MatMul(t, w) }""")
    add_notes(model.graph, {LOST: "gain"})
    samples = np.random.default_rng(0).standard_normal((16, 2), np.float32)
    given = api.Options("mcu", train=True, freeze=("gain", "v"), quantize={"x": samples})
    own = trained_parameters(*loaded(model, given))
    assert [own.all.names[number] for number in own.numbers] == ["w"]


def test_an_identity_of_another_exporter_unties_nothing():
    text = """<ir_version: 8, opset_import: ["" : 17]> g (float[1, 2] x) => (y)
        <float[2, 2] w = {1, 2, 3, 4}> { v = Identity(w)  h = MatMul(x, w)  y = MatMul(h, v) }"""
    assert parameters_of(onnx.parser.parse_model(text)).uses == (0, 0)


def test_a_simplified_model_keeps_only_the_ties_of_repeated_calls():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[2] x) => (y) <float[2] "a.bias" = {0, 0}, float[2] s = {1, 1}, float[2] h> {
            ["/a/Add"] h = Add(x, "a.bias")  ["/b/Add"] i = Add(h, "a.bias")
            ["/a_1/Add"] j = Add(i, "a.bias")  ["/Mul"] k = Mul(j, s)
            ["/Mul_1"] y = Mul(k, s) }""")
    own = parameters_of(model)
    assert (own.names, own.uses) == (("a.bias", "b.bias", "s", "s.2"), (0, 1, 0, 2, 3))
    with pytest.raises(RosecError, match="'s': a tool may have merged it"):
        api.compile_model(model, options())
