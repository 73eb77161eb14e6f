"""Files and graphs that must be refused, each with its cause."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from small_models import Input, agrees, normal, one_node, parse, refusal

from rosec.building import limits
from rosec.frontend import load_model


def dense():
    return one_node("MatMul", Input(normal(2, 40)), normal(40, 30))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04....archive/data.pkl", "torch.onnx.export"),
        (b"\x89HDF\r\n", "Keras"),
        (b"\x1c\0\0\0TFL3", "truncated or corrupt"),
        (b"char model[] = {0x1c, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33", "C source"),
        (dense()[0].SerializeToString()[:999], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cause in refusal(tmp_path / "model.onnx").replace(str(tmp_path), "")


def test_a_missing_file_or_a_folder(tmp_path):
    assert "cannot read" in refusal(tmp_path / "model.onnx")
    assert "cannot read" in refusal(tmp_path)


def save_with_data(folder, **entries):
    folder.mkdir(exist_ok=True)
    model, path = dense()[0], folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_in_a_cache_of_links(tmp_path):
    blobs, snapshot = save_with_data(tmp_path / "blobs").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for number, name in enumerate(["model.onnx", "weights.bin"]):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / str(number)))
    agrees(load_model(snapshot / "model.onnx"), dense()[1], [normal(2, 40) @ normal(40, 30)])


def test_external_data_beside_the_target_of_a_link(tmp_path):
    (tmp_path / "link.onnx").symlink_to(save_with_data(tmp_path / "saved"))
    agrees(load_model(tmp_path / "link.onnx"), dense()[1], [normal(2, 40) @ normal(40, 30)])


def test_external_data_stays_in_the_folder(tmp_path):
    outside = save_with_data(tmp_path).with_name("weights.bin")
    for number, location in enumerate([str(outside), "../weights.bin", "..\\weights.bin"]):
        assert "outside" in refusal(save_with_data(tmp_path / str(number), location=location))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "other.bin"}, "other.bin is missing"),
        ({"offset": "8"}, "truncated"),
        ({"offset": "-1"}, "corrupt"),
        ({"length": "many"}, "corrupt"),
        ({"length": "8"}, "does not fill"),
    ],
)
def test_broken_external_data(tmp_path, entries, cause):
    assert cause in refusal(save_with_data(tmp_path, **entries)).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, y) \n y = Relu(a)", "cycle"),
        ("y = Add(x, z)", "nothing defines 'z'"),
        ("y = Relu(x) \n y = Neg(x)", "twice"),
        ("y = Relu(x) \n x = Constant <value_float = 1.0> ()", "twice"),
        ("y = MatMul(x, x)", "do not match"),
        ("y = Cast <to = 8> (x)", "string"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ("y = Erfc()", "missing"),
        ("s = Constant <value_ints = [500000, 500000]> () \n y = ConstantOfShape(s)", "too large"),
        (f'y = Einsum <equation = "{",".join(["ij"] * 99)}"> ({", ".join("x" * 99)})', "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_graphs(nodes, cause):
    assert cause in refusal(parse(f"graph (float[2, 3] x) => (y) {{ {nodes} }}"))


def test_every_unsupported_node_is_listed():
    model = parse("""
    graph (float[2] x) => (y) {
        [first] a = local.Mystery(x)
        b = Relu(a)
        [second] y = local.Riddle(b)
    }""")
    assert len(lines := refusal(model).splitlines()) == 3
    assert "'first' (local.Mystery)" in lines[1]
    assert "'second' (local.Riddle)" in lines[2]


def test_a_name_stays_on_its_line():
    model, _ = one_node("Mystery", Input(normal(2)))
    model.graph.node[0].name = "a\nb\x1b[2J"
    assert r"node 'a\nb\x1b[2J'" in refusal(model)


@pytest.mark.parametrize(("opset", "cause"), [(99, "opset 99"), (6, "version_converter")])
def test_opsets_out_of_range(opset, cause):
    assert cause in refusal(parse("graph (float[2] x) => (y) { y = Add(x, x) }", opset))


def with_functions(count, body):
    """`F0` is called. Each function's body may call `NEXT`, and the last one negates."""
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    bodies = [body.replace("NEXT", f"local.F{k + 1}") for k in range(count)] + ["y = Neg(x)"]
    functions = "".join(f"{header} F{k} (x) => (y) {{ {text} }}" for k, text in enumerate(bodies))
    return parse("graph (float[2] x) => (y) { y = local.F0(x) }" + functions)


def test_functions_within_the_limits():
    agrees(with_functions(3, "a = NEXT(x) \n b = NEXT(a) \n y = Sin(b)"), [normal(2)])


@pytest.mark.parametrize(
    ("count", "body", "cause"),
    [
        (1, "y = local.F0(x)", "recursive"),
        (limits.NESTING, "y = NEXT(x)", "nesting"),
        (30, "a = NEXT(x) \n y = NEXT(a)", "200,000 nodes"),
    ],
)
def test_functions_past_the_limits(count, body, cause):
    assert cause in refusal(with_functions(count, body))


def test_subgraphs_too_deep_to_parse(tmp_path):
    model, _ = dense()
    graph = model.graph
    for _ in range(100):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "levels of nesting" in refusal(tmp_path / "model.onnx")


def test_a_weight_that_claims_too_much_is_refused_unread():
    model, _ = dense()
    model.graph.initializer[0].dims[:] = [40, 2**24]
    assert "weights exceed" in refusal(model)


def test_sparse_weights():
    model, inputs = one_node("Add", Input(normal(2, 3)), np.float32(0))
    values = onnx.numpy_helper.from_array(normal(2), model.graph.initializer.pop().name)
    places = onnx.numpy_helper.from_array(np.array([1, 5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    agrees(model, inputs)
    model.graph.sparse_initializer[0].dims[:] = [2, 2]
    assert "do not fit" in refusal(model)


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    values = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert len(values) > 10
    assert not [name for name, value in values.items() if f"| {value:,} |" not in manual]
