"""A gradient that is summed tile by tile counts each sample once, in fixed memory."""

import json

import numpy as np
import pytest
from derived import assert_near, interpreted, normal, parse

from rosec import api
from rosec.checking.evaluators import evaluate
from rosec.dialects import make_context
from rosec.dialects.base import body_of
from rosec.dialects.interface import Interface, entry_function
from rosec.driver.compilation import import_function
from rosec.driver.pipeline import passes_for
from rosec.harness.function import Function
from rosec.passes.schedule.batch import batches_of
from rosec.passes.schedule.batch_sizes import TileSize
from rosec.passes.schedule.tile_batch import tile_network

# No width fills a vector or a tile, so the last of each is moved back.
DENSE = """g (double[{n}, 5] x) => (double[{n}, 7] y) {{
    a = Gemm<transB = 1>(x, w, b)  h = Tanh(a)  y = MatMul(h, v) }}"""
DENSE_WEIGHTS = {"w": (19, 5), "b": (19,), "v": (19, 7)}
TIED = """g (double[n, 6] x) => (double[n, 6] y) {
    h = MatMul(x, w)  t = Tanh(h)  y = Gemm<transB = 1>(t, w) }"""
LSTM = """g (double[steps, n, 3] x) => (double[1, n, 5] y) {
    every, y = LSTM<hidden_size = 5>(x, w, r, b) }"""
GRU = """g (double[4, n, 3] x) => (double[4, 2, n, 5] y) {
    y = GRU<hidden_size = 5, direction = "bidirectional", linear_before_reset = 1>(x, w, r, b) }"""
FIELD = """g (double[n, 2, rows, columns] x) => (double[n, 3, rows, columns] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w, b)  h = Tanh(a)  y = Conv(h, v) }"""
TABLE = """g (double[n, 3] x) => (double[n, 3, 9] y) <double four = {4}> {
    t = Tanh(x)  s = Mul(t, four)  at = Cast<to = 7>(s)  rows = Gather(w, at)  y = Tanh(rows) }"""
# Each sample takes its own branch, so `--batch` runs them in a loop.
BRANCH = """g (double[1, 3] x) => (double[1, 3] y) <double zero = {0}> {
    s = ReduceSum<keepdims = 0>(x)  c = Less(s, zero)
    y = If(c) <then_branch = a () => (double[1, 3] p) { p = MatMul(x, w) },
               else_branch = b () => (double[1, 3] q) { q = Mul(x, v) }> }"""

CASES = {
    "dense": (DENSE.format(n="n"), DENSE_WEIGHTS, ("n", 5), {}),
    "fixed": (DENSE.format(n=45), DENSE_WEIGHTS, (45, 5), {}),
    "lstm": (LSTM, {"w": (1, 20, 3), "r": (1, 20, 5), "b": (1, 40)}, (3, "n", 3), {}),
    "field": (FIELD, {"w": (5, 2, 3, 3), "b": (5,), "v": (3, 5, 1, 1)}, ("n", 2, 5, 11), {}),
    "table": (TABLE, {"w": (11, 9)}, ("n", 3), {}),
    "tied": (TIED, {"w": (6, 10)}, ("n", 6), {}),
    "added": (DENSE.format(n=1), DENSE_WEIGHTS, ("n", 5), {"batch": True}),
    "gru": (GRU, {"w": (2, 15, 3), "r": (2, 15, 5), "b": (2, 30)}, (4, "n", 3), {}),
    "branch": (BRANCH, {"w": (3, 3), "v": (3,)}, ("n", 3), {"batch": True}),
}
WIDER = ("tied", "added", "gru")


def assert_is_the_slope(gradient, name, x, u):
    """Of ⟨u, y⟩ along a random change of the weights, by central differences of the model."""
    text, shapes, _, options = CASES[name]
    weights = {key: normal(*shape, seed=ord(key)) / 2 for key, shape in shapes.items()}
    change = {key: normal(*shape, seed=1) for key, shape in shapes.items()}

    def product(step):
        model = parse(text, **{key: weights[key] + step * change[key] for key in shapes})
        return np.vdot(interpreted(model, "run", **options)([x])[0], u)

    flat = np.concatenate([each.ravel() for each in change.values()])
    slope = (product(1e-6) - product(-1e-6)) / 2e-6
    assert gradient[-flat.size :] @ flat == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.thorough] * (each in WIDER)) for each in CASES]
)
def test_each_sample_counts_once(name):
    text, weights, shape, options = CASES[name]
    model, asked = parse(text, **weights), api.Options("llvm", derivatives=["gradient"], **options)
    artifact = api.compile_model(model, asked)
    function, untiled = Function(artifact, "gradient"), interpreted(model, "gradient", **options)
    for batch in (1, 3, 32, 45) if "n" in shape else (45,):
        x = normal(*(batch if extent == "n" else extent for extent in shape))
        u = normal(*Function(artifact)(x).shape, seed=2)
        for got, want in zip(results := function(x, u), untiled([x, u]), strict=True):
            assert_near(got, want, 1e-13)
    assert_is_the_slope(results[1], name, x, u)
    if "n" in shape:
        none = np.take(x, [], shape.index("n")), np.take(u, [], u.shape.index(45))
        assert not function(*none)[1].any()
    manifest = json.loads(artifact.files[f"{artifact.name}.json"])
    scratch = str(manifest["functions"]["gradient"]["scratch_bytes"])
    assert not {"n", "batch"} & set(scratch.replace("*", " ").replace("(", " ").split())


def before_tiles(name):
    text, weights, _, _ = CASES[name]
    options = api.Options("llvm", derivatives=["gradient"])
    module = import_function(parse(text, **weights), options, "gradient")
    for step in passes_for(options):
        if step.name == "tile-batch":
            return module
        step.apply(make_context(), module)
    raise AssertionError


@pytest.mark.parametrize("name", ["dense", "table"])
def test_a_ragged_tile_on_a_grid_leaves_out_its_repeats(name):
    module, x = before_tiles(name), normal(13, CASES[name][2][1])
    (batch,), block = batches_of(Interface.of(module)), body_of(entry_function(module))
    inputs = [x, normal(13, *Interface.of(module).outputs[0].shape[1:], seed=2)]
    want = evaluate(module, inputs)
    tile_network(block, batch, batch.per_sample_ops(block), [TileSize(8, 1)], on_grid=True)
    module.verify()
    assert_near(evaluate(module, inputs)[1], want[1], 1e-13)


def test_a_million_equal_terms_lose_little_in_float32():
    """Added one after another, they would be wrong in the second digit."""
    text = "g (float[n, 2] x) => (float[n, 2] y) { y = Gemm(x, w, b) }"
    model = parse(text, w=np.eye(2, dtype=np.float32), b=np.ones(2, np.float32))
    function = Function(
        api.compile_model(model, api.Options("llvm", derivatives=["gradient"])), "gradient"
    )
    tenths = np.full((10**6 + 3, 2), 0.1, np.float32)
    gradient, tenth = function(tenths, tenths)[1], float(tenths[0, 0])
    np.testing.assert_allclose(gradient / len(tenths), [tenth**2] * 4 + [tenth] * 2, rtol=3e-5)
