"""What `rosec inspect` reports, beside counts by hand and the generated files."""

import json
import re
import subprocess
from dataclasses import fields
from itertools import combinations
from pathlib import Path

import flatbuffers
import onnx
import pytest

from rosec import Inspection, Options, RosecError, compile_model, inspect_model
from rosec.cli.main import main
from rosec.harness.tools import find_tool
from rosec.inspection.report import Buffer, Layer, Memory, Node
from tests.inspection.networks import network, residual, unsupported

ROOT = Path(__file__).parents[2]
QUANTISED = ROOT / "tests/frontend/tflite/exported/image_int8.tflite"


@pytest.fixture(scope="module")
def on_mcu():
    return inspect_model(residual(), "mcu")


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    """`inspect(model, *words)` gives the command's status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(model, *words):
        onnx.save(model, "net.onnx")
        return main(["inspect", "net.onnx", *words]), *capsys.readouterr()

    return run


def test_layers_have_the_nodes_work_and_weights_that_a_count_by_hand_gives(on_mcu):
    assert [(each.nodes, each.multiply_adds, each.weight_bytes) for each in on_mcu.layers] == [
        (("first", "skip"), 4 * 64, 4 * (4 * 64 + 64)),
        (("wide", "bend"), 64 * 256, 4 * 64 * 256),
        (("narrow", "join"), 256 * 64, 4 * 256 * 64),
        (("last",), 64 * 2, 4 * 64 * 2),
    ]
    assert [layer.other_operations for layer in on_mcu.layers] == [2 * 64, 256, 64, 0]
    assert on_mcu.multiply_adds == sum(layer.multiply_adds for layer in on_mcu.layers)
    assert "8 nodes became 4 layers; 1 of the nodes needed no code" in str(on_mcu)


@pytest.mark.parametrize("name", ["", "same"])
def test_onnx_nodes_without_names_of_their_own_stay_apart(on_mcu, name):
    model = residual()
    for node in model.graph.node:
        node.name = name
    report = inspect_model(model, "mcu")
    assert [*map(work_of, report.layers)] == [*map(work_of, on_mcu.layers)]
    assert {node.name for node in model.graph.node} == {name}


@pytest.mark.parametrize("name", ["", "same", "same;{}"])
def test_lite_nodes_without_names_of_their_own_stay_apart(tmp_path, name):
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    root, builder = schema.ModelT.InitFromPackedBuf(QUANTISED.read_bytes()), flatbuffers.Builder()
    for number, tensor in enumerate(root.subgraphs[0].tensors):
        tensor.name = name.format(number)
    builder.Finish(root.Pack(builder), b"TFL3")
    (tmp_path / "net.tflite").write_bytes(builder.Output())
    stripped, named = (inspect_model(each, "mcu") for each in (tmp_path / "net.tflite", QUANTISED))
    assert [*map(work_of, stripped.layers)] == [*map(work_of, named.layers)]
    assert len(named.layers) > 3


def work_of(layer):
    return len(layer.nodes), len(layer.reads), layer.multiply_adds, layer.weight_bytes, layer.shape


def test_both_graphs_have_the_skip_connection(on_mcu):
    nodes, layers = {node.name: node for node in on_mcu.nodes}, on_mcu.layers
    assert (nodes["first"].inputs, nodes["join"].reads) == (("x",), ("narrow", "skip"))
    assert {*layers[2].reads} == {layers[0].name, layers[1].name}


def test_the_peak_is_where_the_skip_connection_waits(on_mcu):
    memory = on_mcu.memory
    assert memory.steps[memory.peak_step] == on_mcu.layers[2].name
    assert [buffer.size for buffer in memory.at_peak] == [4 * 256, 4 * 64, 4 * 64]
    assert memory.peak_bytes == 4 * (256 + 64 + 64)


def test_the_figures_and_declarations_are_those_of_the_generated_files(target):
    report, files = inspect_model(residual(), target), compile_model(residual(), target).files
    manifest = json.loads(files["net.json"])
    assert report.functions == manifest["functions"]
    assert sum(layer.weight_bytes for layer in report.layers) == manifest["weight_bytes"]
    assert report.memory.size == manifest["arena_bytes" if target == "mcu" else "scratch_bytes"]
    batch = "" if target == "mcu" else "int64_t batch, "
    assert f"int net_run({batch}const float *x, float *y);" in report.c
    assert any(line.startswith("x(4, batch)") for line in report.fortran) == (target == "fortran")
    # However many sizes of batch tile the code has, the work is that of one sample.
    assert [layer.multiply_adds for layer in report.layers] == [256, 16384, 16384, 128]
    for one, other in combinations(report.memory.buffers, 2):
        if one.first_step <= other.last_step and other.first_step <= one.last_step:
            assert max(one.address, other.address) >= min(
                one.address + one.size, other.address + other.size
            )


def test_the_plan_has_the_arguments_where_the_compiled_c_has_them(tmp_path):
    """Its arena holds several types."""
    options = Options("mcu", name="net")
    compile_model(QUANTISED, options).write(tmp_path)
    (tmp_path / "main.c").write_text(r"""
        #include <stdio.h>
        #include "net.c"
        static long at(void *place) { return (char *)place - (char *)&scratch_arena; }
        int main(void) {
            printf("%ld %ld %zu", at(net_input_0()), at(net_output_0()), sizeof scratch_arena);
        }
    """)
    subprocess.run([find_tool("cc"), "main.c", "-lm"], cwd=tmp_path, check=True)
    memory = inspect_model(QUANTISED, options).memory
    places = {buffer.role: buffer.address for buffer in memory.buffers}
    found = [*map(int, subprocess.check_output(tmp_path / "a.out").split())]
    assert found == [places["input"], places["output"], memory.size]
    assert max(buffer.address + buffer.size for buffer in memory.buffers) <= memory.size


@pytest.mark.parametrize(("winograd", "share"), [(False, 1), (True, 4 / 9)])
def test_a_layer_has_the_work_of_its_code_and_the_total_that_of_the_model(winograd, share):
    body = "y = Conv <pads = [1, 1, 1, 1]> (x, w)"
    model = network("(float[1, 64, 16, 16] x) => (float[] y)", body, w=(64, 64, 3, 3))
    report = inspect_model(model, Options("fortran", cpu="x86-64-v3", winograd=winograd))
    assert report.multiply_adds == 64 * 16 * 16 * 64 * 9
    assert sum(layer.multiply_adds for layer in report.layers) == report.multiply_adds * share


def test_a_microkernel_has_the_work_of_the_layer_that_it_replaced():
    model = network(
        "(int8[1, 8, 6, 6] x) => (int8[] y)",
        """
        s = Constant <value_float = 0.1> ()
        z = Constant <value = int8 {0}> ()
        q = QuantizeLinear(w, s, z)
        y = QLinearConv <group = 8> (x, s, z, q, s, z, s, z)
        """,
        w=(8, 1, 3, 3),
    )
    (layer,) = (each for each in inspect_model(model, "mcu").layers if each.microkernel)
    assert (layer.nodes, layer.multiply_adds) == (("QLinearConv y",), 8 * 4 * 4 * 9)


def test_an_open_dimension_stays_in_the_counts_and_leaves_no_picture():
    body = "y = GRU <hidden_size = 8> (x, w, r)"
    model = network("(float[steps, 1, 5] x) => (float[] y)", body, w=(1, 24, 5), r=(1, 24, 8))
    report = inspect_model(model, "llvm")
    assert report.multiply_adds == f"{24 * (5 + 8)}*steps"
    assert "steps" in report.scratch_bytes
    assert "--dim" in report.to_html()
    with pytest.raises(RosecError, match="no memory plan"):
        report.to_svg()


def test_a_name_with_the_joint_of_fused_names_stays_one_node():
    model = network("(float[3] x) => (float[3] y)", "a = Exp(x) y = Neg(a)")
    model.graph.node[0].name, model.graph.node[1].name = "a, b", "c"
    assert [layer.nodes for layer in inspect_model(model).layers] == [("a, b", "c")]


@pytest.mark.parametrize("body", ["y = Identity(x)", "y = Identity(w)"])
def test_a_model_without_work_has_a_report(body, target):
    report = inspect_model(network("(float[3] x) => (float[3] y)", body, w=(3,)), target)
    assert "0 multiply-adds" in str(report)
    assert "0 multiply-adds" in report.to_html()


def test_all_that_is_unsupported_is_listed_at_once(inspect):
    status, out, _ = inspect(unsupported(), "--html", "net.html")
    for text in (out, Path("net.html").read_text()):
        assert re.search(r"'odd'.*Frobnicate.*'dice'.*RegexFullMatch", text, re.DOTALL)
    assert status == 1
    status, out, _ = inspect(unsupported(), "--json")
    assert (status, len(json.loads(out)["unsupported"])) == (1, 2)


@pytest.mark.parametrize("spare", [0, -1])
def test_max_ram_decides_the_status_and_hides_nothing(inspect, on_mcu, spare):
    limit = on_mcu.scratch_bytes + spare
    status, out, err = inspect(residual(), "--target=mcu", "--json", f"--max-ram={limit}")
    assert json.loads(out) == json.loads(on_mcu.to_json())
    assert (status, "--max-ram" in err) == ((1, True) if spare else (0, False))


def test_the_manual_has_every_key_of_the_json():
    page = (ROOT / "docs" / "inspecting.md").read_text()
    keys = [
        field.name for part in (Inspection, Node, Layer, Memory, Buffer) for field in fields(part)
    ]
    assert [key for key in keys if f"`{key}`" not in page] == []
