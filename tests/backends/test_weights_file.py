"""A library takes a weights file of the same architecture, and nothing else."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from callers import HOSTS, affine, library, link, model, run
from onnx import numpy_helper

from rosec import Function, api, weights_file
from rosec.dialects.status import Status
from rosec.driver.pipeline import observing
from rosec.driver.weights import file_of
from rosec.errors import RosecError
from rosec.harness.tools import find_tool, run_tool
from rosec.targets.host import Llvm

ROOT = Path(__file__).parents[2]
CALLER = """
int main(int count, char **paths) {
    const float x[2] = {1, 1};
    int i;
    CHECK(net_run(1, x, NULL) == NET_ERROR_NOT_LOADED);
    CHECK(net_init(NULL) == NET_ERROR_FILE);
    for (i = 1; i < count; i++) {
        float y[3] = {0, 0, 0};
        char message[NET_MESSAGE_BYTES];
        int loading = net_init(paths[i]), running = net_run(1, x, y);
        CHECK(net_weights_explain(paths[i], message) == loading);
        printf("%d %d %d %s\\n", loading, running, (int)y[2], message);
    }
}"""
WIDER = """g (float[batch, 3] x) => (float[batch, 2] y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}>
    { y = MatMul(x, w) }"""
HEADER_WORDS = 8


def compiled_file(source, target="llvm", **options):
    options = api.Options(target, name="net", weights="file", **options)
    return api.compile_model(source, options).files["net.weights"]


def fletcher(content):
    first = second = 0
    for (word,) in struct.iter_unpack("<I", content):
        first = (first + word) % (2**32 + 15)
        second = (second + first) % (2**32 + 15)
    return struct.pack("<2q", first, second)


@pytest.fixture(params=HOSTS)
def host(request):
    return request.param


@pytest.fixture
def load(tmp_path, host):
    """Loads each content in turn: that status, a run's status and result, and the message."""

    def load(*contents, source=None):
        caller = link([library(tmp_path, source or affine(), host, weights="file")], CALLER)
        for number, content in enumerate(contents):
            if content is not None:
                (tmp_path / f"{number}.weights").write_bytes(content)
        lines = run(caller, *(f"{n}.weights" for n in range(len(contents)))).splitlines()
        return [(*map(int, words[:3]), words[3]) for words in (x.split(" ", 3) for x in lines)]

    return load


def test_the_bytes_are_those_that_the_manual_describes():
    content = file_of(affine())
    architecture = content[16:24]
    directory = struct.pack("<7q8s", 0, 5, 2, 7, 1, 2, 3, b"w")
    head = b"ROSECWTS" + struct.pack("<q8s5q", 2, architecture, 4, 1, 1, 8, 6) + directory
    values = struct.pack("<6f", 1, 2, 3, 4, 5, 6)
    assert content == head + fletcher(head) + values + fletcher(values)
    # Users' files hold this number.
    assert int.from_bytes(architecture, "little") == 2452021260715009935


def test_one_file_serves_every_target_processor_and_option():
    others = [
        compiled_file(affine(), "fortran", cpu="x86-64", layout="onnx"),
        compiled_file(affine(), "c", cpu="neoverse-n1", derivatives=["vjp"], dims={"batch": 3}),
        compiled_file(affine(), cpu="x86-64-v4", precision="f64", reproducible=True),
    ]
    assert others == [file_of(affine())] * 3


def test_retrained_weights_load_and_a_failure_keeps_the_last(load):
    first, retrained, foreign = map(file_of, (affine(), affine(2), model(WIDER)))
    shapes = "'w' is [2, 3] in the library, and [3, 2] in the file"
    assert load(None, foreign, first, retrained[:-1], foreign, retrained) == [
        (Status.ERROR_FILE, Status.ERROR_NOT_LOADED, 0, ""),
        (Status.ERROR_OTHER_MODEL, Status.ERROR_NOT_LOADED, 0, shapes),
        (Status.OK, Status.OK, 9, ""),
        (Status.ERROR_DAMAGED, Status.OK, 9, ""),
        (Status.ERROR_OTHER_MODEL, Status.OK, 9, shapes),
        (Status.OK, Status.OK, 18, ""),
    ]


def test_the_same_shapes_under_another_activation_are_another_model(load):
    other = model("""g (float[batch, 2] x) => (float[batch, 3] y)
        <float[2, 3] w = {1, 2, 3, 4, 5, 6}> { p = MatMul(x, w) y = Relu(p) }""")
    ((status, _, _, message),) = load(file_of(other))
    assert (status, "other nodes" in message) == (Status.ERROR_OTHER_MODEL, True)


def test_a_file_of_format_1_is_told_how_to_upgrade(load):
    ((status, _, _, message),) = load(b"ROSECWTS" + struct.pack("<q", 1) + bytes(112))
    assert status == Status.ERROR_FORMAT
    steps = re.findall(r"rosec weights|scripts/\S+", message)
    page = (ROOT / re.search(r"docs/\S+\.md", message)[0]).read_text()
    assert [step in page.partition("## Upgrading")[2] for step in steps] == [True, True]
    assert (ROOT / steps[1]).is_file()


def test_a_change_to_any_byte_is_seen(load):
    good = file_of(affine())
    changed = [good[:n] + bytes([good[n] ^ 0x80]) + good[n + 1 :] for n in range(len(good))]
    expected = [Status.ERROR_FORMAT] * 16 + [Status.ERROR_DAMAGED] * (len(good) - 16)
    assert [status for status, *_ in load(*changed)] == expected


def test_another_length_or_order_is_seen(load):
    good = file_of(affine())
    head, data = good[:-40], good[-40:]
    files = [b"", good[:40], head, good[:-4], good + b"\0", head + data[4:8] + data[:4] + data[8:]]
    expected = [Status.ERROR_FORMAT] * 2 + [Status.ERROR_DAMAGED] * 4
    assert [status for status, *_ in load(*files)] == expected


def dense(shape, dtype=np.float32, seed=0):
    """Stored as PyTorch does, so that packing transposes it."""
    real = "float" if dtype == np.float32 else "double"
    source = model(f"""g ({real}[batch, {shape[1]}] x) => ({real}[batch, {shape[0]}] y)
        {{ y = Gemm <transB = 1> (x, w) }}""")
    matrix = -np.random.default_rng(seed).random(shape, dtype)
    source.graph.initializer.append(numpy_helper.from_array(matrix, "w"))
    return source, matrix


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sums_of_a_long_file_are_fletchers(check_model, host, dtype):
    source, matrix = dense((301, 227), dtype)
    assert file_of(source).endswith(matrix.tobytes() + fletcher(matrix.tobytes()))
    x = np.random.default_rng(1).random((1, 227), dtype)
    check_model(source, [x], host, weights="file", dims={"batch": 1})


def test_a_model_too_large_to_embed_takes_other_weights_and_keeps_one_copy(monkeypatch):
    monkeypatch.setattr(Llvm, "most_embedded", 1000)
    (fresh, _), (trained, matrix) = (dense((600, 500), seed=seed) for seed in (0, 1))
    artifact = api.compile_model(fresh, "llvm")
    assert json.loads(artifact.files["net.json"])["weight_bytes"] <= 1.25 * matrix.nbytes
    x = np.random.default_rng(2).random((39, 500), np.float32)
    y = Function(artifact).with_weights(trained)(x)
    np.testing.assert_allclose(y, x.astype(np.float64) @ matrix.T, rtol=1e-5)


def test_a_file_of_either_width_loads():
    (narrow, _), (wide, matrix) = dense((70, 90)), dense((70, 90), np.float64, seed=1)
    single, double = (api.jit(x, api.Options("llvm", weights="file")) for x in (narrow, wide))
    rounded, unit = matrix.astype(np.float32), np.eye(90)
    assert np.array_equal(single.with_weights({"w": matrix})(unit), rounded.T)
    assert np.array_equal(double.with_weights({"w": rounded})(unit), rounded.T)


def test_embedded_weights_bring_no_code_for_sets(target):
    files = api.compile_model(affine(), api.Options(target)).files
    text = b"".join(
        files[name] for name in files if Path(name).suffix in (".c", ".h", ".f90", ".ll")
    )
    assert b"net_run" in text
    assert re.findall(rb"net_weights_\w+|net_init|net_run_with|fopen|checksum", text) == []


def two_layers(second):
    return model(f"""g (float[batch, 2] x) => (float[batch, 3] y)
        <float[2, 3] w = {{1, 2, 3, 4, 5, 6}}, {second[0]}>
        {{ p = MatMul(x, w) q = Mul(p, a) {second[1]} }}""")


@pytest.mark.parametrize(
    "untrained",
    [
        ("float[3] a = {1, 1, 1}", "y = Mul(q, a)"),
        ("float[3] a = {1, 1, 1}", "b = Identity(a) y = Mul(q, b)"),
    ],
    ids=["shared", "through Identity"],
)
def test_tensors_that_an_exporter_merged_may_differ_once_trained(load, untrained):
    trained = two_layers(("float[3] a = {2, 2, 2}, float[3] b = {1, 2, 3}", "y = Mul(q, b)"))
    source = two_layers(untrained)
    results = load(file_of(trained), file_of(source), source=source)
    assert results == [(0, 0, 54, ""), (0, 0, 9, "")]


FUZZED = """
int main(void) {
    int64_t size;
    while (fread(&size, sizeof size, 1, stdin) == 1) {
        char *content = malloc((size_t)size + !size);
        net_weights *weights = NULL;
        CHECK(fread(content, 1, (size_t)size, stdin) == (size_t)size);
        printf("%d\\n", net_weights_from_bytes(&weights, content, size));
        net_weights_free(weights);
        free(content);
    }
}"""


def mutants(good, count):
    """Words of the head take awkward values, and the checksum is made to agree."""
    rng = np.random.default_rng(0)
    words = np.frombuffer(good, "<i8", HEADER_WORDS)[6] + HEADER_WORDS
    awkward = [-(2**63), -1, 0, 1, 2, 3, 8, 63, 65, 2**22, 2**31, 2**32 + 1, 2**61, 2**63 - 1]
    for _ in range(count):
        head = np.frombuffer(good, "<i8", words).copy()
        for at in rng.integers(3, words, rng.integers(1, 3)):
            head[at] = rng.choice([rng.choice(awkward), head[at] // 2, rng.integers(words + 2)])
        content = head.tobytes() + fletcher(head.tobytes()) + good[8 * words + 16 :]
        yield content[: rng.integers(len(content))] if rng.random() < 0.1 else content


def test_no_length_in_a_file_is_trusted(tmp_path):
    source = two_layers(("float[3] a = {2, 2, 2}, float[3] b = {1, 2, 3}", "y = Mul(q, b)"))
    sanitizers = "-fsanitize=address,undefined -fno-sanitize-recover=all"
    folder = tmp_path / "net"
    api.compile_model(source, api.Options("c", name="net", weights="file")).write(folder)
    run_tool("make", [find_tool("make"), f"CFLAGS=-O1 {sanitizers}"], folder)
    files = [*mutants(file_of(source), 3000)]
    stream = b"".join(struct.pack("<q", len(each)) + each for each in files)
    caller = link([folder], FUZZED, *sanitizers.split())
    statuses = [*map(int, run_tool("the caller", [caller], stdin=stream).split())]
    refusals = {Status.ERROR_FORMAT, Status.ERROR_DAMAGED, Status.ERROR_OTHER_MODEL}
    assert (len(statuses), set(statuses)) == (len(files), {Status.OK, *refusals})
    values = weights_file.decoded(file_of(source)).flat(np.float32).tolist()
    for content in files:
        try:
            assert weights_file.decoded(content).flat(np.float32).tolist() == values
        except RosecError as error:
            assert "weights file" in str(error)


@pytest.mark.parametrize("target", ["c", "llvm", "fortran", "gpu"])
def test_a_model_without_parameters_is_valid_at_every_stage(target):
    source = model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    with observing(lambda stage: stage.module.verify()):
        artifact = api.compile_model(source, api.Options(target, name="net", weights="file"))
    assert "net.weights" in artifact.files
