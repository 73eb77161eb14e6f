"""Files from TensorFlow's converter, through the commands."""

import json

import numpy as np
import pytest
from lite_files import EXPORTED, random_inputs
from onnx import numpy_helper

from rosec.checking.cases import load_case
from rosec.checking.lite_reference import Micro
from rosec.checking.verify import verify_case, verify_on_random_inputs
from rosec.cli.main import main
from rosec.dialects import nn
from rosec.dialects.interface import Interface
from rosec.driver.compilation import import_module
from rosec.frontend import load_model
from rosec.harness.build import Place
from rosec.options import Options

pytest.importorskip("tflite_micro")

MICRO, LITERT = "TensorFlow Lite Micro", "LiteRT"


@pytest.mark.parametrize(
    ("name", "target", "reference", "options"),
    [
        ("gru_classifier", "mcu", MICRO, {}),
        ("gru_keras2_sequences", "fortran", LITERT, {}),
        ("gru_keras3", "llvm", MICRO, {"batch": True}),
        ("gru_keras3_sequences", "mcu", LITERT, {}),
        ("lstm_keras2", "llvm", MICRO, {"precision": "f64"}),
        ("lstm_keras3_both_ways", "llvm", LITERT, {}),
        ("lstm_int8", "fortran", MICRO, {}),
        ("lstm_int8", "llvm", MICRO, {"stateless": True, "batch": True}),
        ("image_float", "llvm", LITERT, {}),
        ("image_int8", "llvm", MICRO, {}),
        ("image_int16", "mcu", MICRO, {}),
        ("streaming_float", "llvm", MICRO, {"stateless": True}),
        ("streaming_int8", "mcu", MICRO, {}),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else value.split()[-1],
)
def test_verify(name, target, reference, options):
    report = verify_on_random_inputs(EXPORTED / f"{name}.tflite", Options(target, **options))
    assert report.reference.startswith(reference)
    assert report.passed, report.worst.fault


def test_a_keras_loop_has_a_fixed_length_and_stacks_its_rows():
    module = import_module(EXPORTED / "gru_keras3_sequences.tflite", Options("llvm"))
    (loop,) = (op for op in module.walk() if isinstance(op, nn.ScanOp | nn.WhileOp))
    assert isinstance(loop, nn.ScanOp)
    assert [bool(result.first_use) for result in loop.results] == [False, False, True]


def test_an_open_batch_stays_open_on_hosts():
    for target, batch in (("llvm", "batch"), ("mcu", "1")):
        interface = Interface.of(import_module(EXPORTED / "image_int8.tflite", Options(target)))
        assert [str(x.shape[0]) for x in (*interface.inputs, *interface.outputs)] == [batch] * 2


def test_stored_outputs_of_micro_come_first_and_allow_nothing(tmp_path):
    model, folder = load_model(EXPORTED / "lstm_int8.tflite"), tmp_path / "test_data_set_0"
    (x,) = random_inputs(model, np.random.default_rng(0))
    (((y,),),) = Micro(model).run([[[x]]])
    folder.mkdir()
    (tmp_path / "case.json").write_text('{"allowed_error": 3}')

    def passes(**arrays):
        for name, array in {"input": x, **arrays}.items():
            (folder / f"{name}_0.pb").write_bytes(
                numpy_helper.from_array(array).SerializeToString()
            )
        return verify_case(model, Options("llvm"), load_case(tmp_path), Place.JIT).passed

    assert passes(output=~y, tflm=y)
    assert not passes(output=y, tflm=y ^ 1)


def test_the_value_of_each_node():
    model = load_model(EXPORTED / "streaming_int8.tflite")
    inputs = random_inputs(model, np.random.default_rng(0))
    values = dict(Micro(model).node_values([inputs]))
    assert np.array_equal(values[model.output_names[0]], Micro(model).run([[inputs]])[0][0])
    assert any(
        np.array_equal(arrays[0], inputs[0].reshape(1, 1, 1, 5)) for arrays in values.values()
    )


def test_the_commands_go_by_content_and_not_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = load_model(EXPORTED / "lstm_int8.tflite")
    (tmp_path / "net.bin").write_bytes(model.content)
    inputs = random_inputs(model, np.random.default_rng(0))
    np.save("x.npy", inputs[0])
    assert main(["run", "net.bin", "x.npy", "-o", "."]) == 0
    assert np.array_equal(np.load("output_0.npy"), Micro(model).run([[inputs]])[0][0][0])
    assert main(["net.bin", "--target=mcu"]) == 0
    scales = json.loads((tmp_path / "net_mcu" / "net.json").read_text())["quantization"]
    grid = model.subgraphs[0].inputs[0].grid
    assert scales["serving_default_x:0"] == {"scale": grid.scale, "zero_point": grid.zero}
