"""Files that are unusual, unsupported or damaged. `ROSEC_MUTANTS=5000` tries more of the last."""

import json
import os
import re
import signal
from contextlib import contextmanager, suppress
from importlib.metadata import metadata
from pathlib import Path

import numpy as np
import pytest
from lite_files import EXPORTED, File, Graph
from operator_cases import CASES, INT64, side_by_side

from rosec.checking.verify import verify_on_random_inputs
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret
from rosec.driver.compilation import compile_model
from rosec.errors import RosecError
from rosec.frontend import import_model
from rosec.frontend.tflite.reader import read_model
from rosec.options import Options

MUTANTS = int(os.environ.get("ROSEC_MUTANTS", 60))
_CPU_SECONDS = 20


def dense(weight_type="float32", grid=None, **options):
    file = File()
    g = file.main
    weight = g.constant([[1, 2], [3, 4], [5, 6]], weight_type, grid)
    y = g.tensor((1, 3), name="scores")
    return g.give(
        g.node("FULLY_CONNECTED", [g.input((1, 2)), weight], y, "FullyConnected", **options)
    )


def refusal(file):
    with pytest.raises(RosecError) as caught:
        import_model(read_model(file if isinstance(file, bytes) else file.content()))
    return str(caught.value)


def test_every_unknown_operator_is_named():
    file = File()
    g, inner = file.main, Graph(file)
    x = g.node("CUSTOM", [g.input((2,))], g.tensor((2,)), custom="TFLite_Detection_PostProcess")
    g.give(g.node("CUSTOM", [x], g.tensor((2,), name="sine\x1b"), custom="FlexSin"))
    inner.node("UNIQUE", [], [])
    g.node("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=inner.number)
    message = refusal(file)
    assert "the custom operator TFLite_Detection_PostProcess" in message
    assert r"node 'sine\x1b' (FlexSin): FlexSin is a Flex operator" in message
    assert "the operator UNIQUE is not supported" in message


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (dense("int8", (0.1, 3)), "its weights must be int8 with a zero point of 0"),
        (dense(weights_format=1), "the option weights_format=1 is not supported"),
        (dense(fused_activation_function=5), "the fused activation 5 is not supported"),
        (dense(quant_spec=[1]), "an option that is newer than"),
    ],
    ids=["hybrid", "option", "activation", "newer"],
)
def test_unsupported_forms(file, cause):
    assert "node 'scores' (FULLY_CONNECTED): " in refusal(file)
    assert cause in refusal(file)


@pytest.mark.parametrize(
    ("operator", "kind", "options", "cause"),
    [
        ("PACK", "Pack", {"values_count": 2}, "it has 1 inputs for 2 values"),
        ("UNPACK", "Unpack", {"num": 2}, "it has 1 results for 2 parts"),
        ("SHAPE", "Shape", {"out_type": INT64}, "another type than int32"),
        ("ARG_MAX", "ArgMax", {"output_type": INT64}, "another type than int32"),
    ],
)
def test_options_that_contradict_the_tensors(operator, kind, options, cause):
    g = File().main
    inputs = [g.input((1, 2), "int32"), *[[1]] * (operator == "ARG_MAX")]
    assert cause in refusal(
        g.give(g.node(operator, inputs, g.tensor((2,), "int32"), kind, **options))
    )


def test_blocks_of_scales_are_not_taken_for_one():
    file = dense("int8", (0.1, 0))
    grid = file.main.table.tensors[0].quantization
    grid.detailsType = file.member("QuantizationDetails").BlockwiseQuantization
    grid.details = file.table("BlockwiseQuantization", block_size=2)
    assert "'t0' is quantised by blocks" in refusal(file)


def test_the_manual_names_the_runtime_that_is_installed():
    pytest.importorskip("tflite_micro")
    root, installed = Path(__file__).parents[3], metadata("tflite-micro")
    commit = re.search(
        r"tflite-micro/blob/(\w+)", installed.get_payload() or installed["Description"]
    )
    assert f"tflite-micro=={installed['Version']}" in (root / "pyproject.toml").read_text()
    manual = (root / "docs" / "tflite.md").read_text()
    assert installed["Version"] in manual and commit[1] in manual


@pytest.mark.parametrize(
    ("table", "field", "value", "cause"),
    [
        ("operator", "inputs", [2, 9], "refers to tensor 9, and has 3"),
        ("operator", "inputs", [2, -2], "refers to tensor -2"),
        ("operator", "inputs", [1, 0], "nothing defines 'scores'"),
        ("operator", "opcodeIndex", 1, "refers to operator code 1"),
        ("weight", "buffer", 7, "refers to buffer 7"),
        ("weight", "shape", [3, -2], "has the shape [3, -2]"),
        ("weight", "shape", [3, 20], "has 24 bytes, and float32[3, 20] takes 240"),
        ("weight", "shape", [2**30, 2**30], "too large"),
        ("weight", "type", 5, "the type string"),
        ("buffer", "offset", 2**40, "outside the file"),
        ("root", "subgraphs", [], "no subgraph"),
        ("root", "version", 4, "schema version is 4"),
    ],
)
def test_no_index_or_size_is_trusted(table, field, value, cause):
    file = dense()
    graph, root = file.main.table, file.root
    tables = {"operator": graph.operators[0], "weight": graph.tensors[0], "buffer": root.buffers[1]}
    setattr(tables.get(table, root), field, value)
    assert cause in refusal(file)


@pytest.mark.parametrize("grid", [(np.nan, 0), (-1.0, 0), (0.0, 0), (1.0, 128), ([1.0, 2.0], 0)])
def test_unusable_scales(grid):
    g = File().main
    y = g.node("QUANTIZE", [g.input((2,))], g.tensor((2,), "int8", grid, name="q"))
    assert "(QUANTIZE): 'q' " in refusal(g.give(y))


def test_a_small_file_cannot_describe_a_vast_one():
    class Once:
        """Packs a table at its first mention, and points there ever after."""

        def __init__(self, table):
            self.table, self.offset = table, None

        def Pack(self, builder):
            self.offset = self.offset or self.table.Pack(builder)
            return self.offset

    file = dense()
    file.main.table.tensors += [Once(file.main.table.tensors[0])] * 3000
    file.root.subgraphs = [Once(file.main.table)] * 3000
    assert "its lists are longer than the file" in refusal(file)


def test_a_subgraph_that_calls_itself():
    file = File()
    inner = Graph(file)
    for g in (file.main, inner):
        flag, calls = g.input((), "bool"), {"then_subgraph_index": 1, "else_subgraph_index": 1}
        g.give(g.node("IF", [flag, flag], g.like(flag), "If", **calls))
    assert "recursive" in refusal(file)


def test_weights_after_the_flatbuffer():
    file = dense()
    buffer = file.root.buffers[1]
    data, buffer.data, buffer.offset, buffer.size = buffer.data.tobytes(), None, 1001, 24
    module = import_model(read_model(file.content().ljust(1001, b"\0") + data))
    assert interpret(module, [np.float32([[1, 10]])])[0].tolist() == [[21, 43, 65]]


def test_a_file_without_names():
    file = dense()
    for tensor in file.main.table.tensors:
        tensor.name = None
    interface = Interface.of(import_model(file.model()))
    assert [x.name for x in (*interface.inputs, *interface.outputs)] == ["input_0", "output_0"]


@pytest.mark.parametrize(("shape", "batch"), [([-1, 4], "batch"), ([1, 4], "1")])
def test_a_batch_is_open_only_if_the_model_allows_it(shape, batch):
    g = File().main
    x = g.input((1, 2, 2), shape_signature=[-1, 2, 2])
    module = import_model(g.give(g.node("RESHAPE", [x, shape], g.tensor((1, 4)))).model())
    assert str(Interface.of(module).outputs[0].shape[0]) == batch


@pytest.mark.parametrize("name", ["streaming_int8.tflite", "dense.circle"])
def test_truncated(name):
    content = (EXPORTED / name).read_bytes()
    for length in range(8, len(content) - 64, 29):
        assert "truncated or corrupt" in refusal(content[:length])


@contextmanager
def no_hang():
    signal.signal(signal.SIGPROF, lambda *_: pytest.fail("it hangs"))
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def mutant(seed):
    """A valid file with a few bytes, or aligned words, replaced."""
    dice, files = np.random.default_rng(seed), sorted(EXPORTED.glob("[sld]*.[tc]*"))
    if seed % 5:
        content = side_by_side([CASES[dice.integers(len(CASES))]], 1, seed).content
    else:
        content = files[dice.integers(len(files))].read_bytes()
    words = np.frombuffer(content.ljust(len(content) + 3 & ~3, b"\0"), np.uint32).copy()
    for at in dice.integers(2, len(words), dice.integers(1, 4)):
        extremes = [0, 1, 2, 3, 2**16, 2**30, 2**31 - 1, 2**31, 2**32 - 1, 0x7FC00000]
        changes = [dice.choice(extremes), words[at] ^ 1 << int(dice.integers(32)), words[at] ^ 4]
        words[at] = changes[dice.integers(3)]
    return words.tobytes()


@pytest.mark.parametrize("seed", range(MUTANTS))
def test_a_mutant_compiles_or_is_refused(seed):
    for variant in range(3):
        with no_hang(), suppress(RosecError):
            model = read_model(mutant(3 * seed + variant))
            compile_model(model, Options(("mcu", "fortran", "llvm")[variant]))


def test_signatures(caplog):
    file = dense()
    names = [
        [file.table("TensorMap", name=name, tensor_index=n)] for name, n in (("a", 2), ("b", 1))
    ]
    file.root.signatureDefs = [
        file.table("SignatureDef", signature_key="train", subgraph_index=Graph(file).number),
        file.table("SignatureDef", signature_key="infer", inputs=names[0], outputs=names[1]),
    ]
    manifest = json.loads(compile_model(file.model(), Options("mcu", name="net")).files["net.json"])
    assert manifest["signature"] == {"inputs": {"a": "t2"}, "outputs": {"b": "scores"}}
    assert "first signature is compiled, and not 'train'" in caplog.text


def test_micro_is_no_reference_where_the_saved_shapes_are_wrong():
    """The converter writes a dilated convolution so, if the batch is open."""
    pytest.importorskip("tflite_micro")
    g = File().main
    x = g.input((1, 4, 1, 2), "int8", (0.5, 3), shape_signature=[-1, 4, 1, 2])
    y = g.tensor((1, 3, 1, 2), "int8", x.grid, shape_signature=[-1, 3, 1, 2])
    model = g.give(g.node("SPACE_TO_BATCH_ND", [x, [2, 1], [[1, 1], [0, 0]]], y)).model()
    report = verify_on_random_inputs(model, Options("llvm", dims={"batch": 1}))
    assert report.passed
    assert re.match("LiteRT .* saved shapes are wrong", report.reference)
