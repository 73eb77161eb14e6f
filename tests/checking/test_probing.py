"""The sizes and the values that the checks choose for a model."""

import numpy as np
import onnx.parser
import pytest

from rosec import api
from rosec.driver.example import example_of
from rosec.driver.probing.draws import Source, Style
from rosec.driver.probing.sizes import sizes_near
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from tests.checking import checked_models as models
from tests.checking.checked_models import MEAN, SPREAD, model, self_test_status

OPTIONS = api.Options("llvm")


def drawn(source, batch=500):
    subject = Subject(api.import_module(source, OPTIONS))
    return Source(subject).of_sizes(Style(), sizes_near(subject.interface, batch))[0]


def example(source, target="llvm", **options):
    options = api.Options(target, self_test=True, **options)
    return example_of(api.import_module(source, options), options)


SCALINGS = {
    "stated": models.kelvins(),
    "folded": models.folded_kelvins(),
    "by batch normalisation": model(
        """g (float[n, 3] x) => (float[n, 3] y) {
            a = BatchNormalization<epsilon = 0.0>(x, one, zero, mean, variance)  y = Tanh(a) }""",
        **{"one": [1.0] * 3, "zero": [0.0] * 3, "mean": MEAN, "variance": SPREAD**2},
    ),
    "in pieces, and added to the result": model(
        """g (float[n, 3] x) => (float[n, 3] y) {
            t, rest = Split<axis = 1>(x, sizes)
            a = Mul(t, per_kelvin)  b = Sub(a, offset)  c = Sub(mean, rest)  d = Div(c, spread)
            e = Concat<axis = 1>(d, b)  f = Sigmoid(e)  y = Add(x, f) }""",
        **{"sizes": [1, 2], "per_kelvin": 1 / 15, "offset": 280 / 15},
        **{"mean": MEAN[1:], "spread": SPREAD[1:]},
    ),
}


@pytest.mark.parametrize("name", SCALINGS)
def test_inputs_are_in_the_models_own_units(name):
    (x,) = drawn(SCALINGS[name])
    assert (abs(x.mean(0) - MEAN) < SPREAD / 2).all()
    assert (abs(np.log(x.std(0) / SPREAD)) < np.log(3)).all()


def test_a_logarithm_gets_positive_inputs_over_its_orders_of_magnitude():
    text = "g (float[n] x) => (float[n] y) { l = Log(x)  c = Add(l, a)  s = Div(c, b) y = Tanh(s) }"
    logarithms = np.log(drawn(model(text, a=20.0, b=3.0))[0])
    assert (round(logarithms.mean()), round(logarithms.std())) == (-20, 3)


def test_a_tree_gets_both_sides_of_its_thresholds():
    forest = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
        g (float[n, 2] x) => (float[n, 1] y) { y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1,
            nodes_treeids = [0, 0, 0, 0, 0], nodes_nodeids = [0, 1, 2, 3, 4],
            nodes_featureids = [0, 0, 1, 0, 0], nodes_values = [273.0, 0.0, 90000.0, 0.0, 0.0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"],
            nodes_truenodeids = [1, 0, 3, 0, 0], nodes_falsenodeids = [2, 0, 4, 0, 0],
            target_treeids = [0, 0, 0], target_nodeids = [1, 3, 4], target_ids = [0, 0, 0],
            target_weights = [1.0, 2.0, 3.0]>(x) }""")
    assert {*api.jit(forest)(*drawn(forest)).flat} == {1, 2, 3}


def test_indices_span_the_shortest_table_and_no_more():
    assert {*drawn(models.embedding())[0].flat} == {*range(7)}
    text = "g (int32[n] i) => (float[n] y) { j = Add(i, shift)  y = Gather(table, j) }"
    assert {*drawn(model(text, shift=np.int32(2), table=(3,)))[0].flat} == {-2, -1, 0}


@pytest.mark.parametrize("batch", [1, 37, 512])
def test_the_edges_of_a_graph_join_its_nodes(batch):
    text = "g (float[nodes] x, int64[edges] i) => (float[edges] y) { y = Gather(x, i) }"
    x, i = drawn(model(text), batch)
    assert len(x) == batch and 0 <= i.min() <= i.max() < batch


@pytest.mark.parametrize(
    ("body", "weights", "sizes"),
    [
        ("y = MatMul(x, w)", {"w": (10007, 1)}, {"n": 37, "m": 10007}),
        ("t = Transpose(x)  y = MatMul(t, w)", {"w": (9, 2)}, {"n": 9, "m": 16}),
        ("y = Slice(x, a, b, axis)", {"a": [40], "b": [2**62], "axis": [1]}, {"n": 37, "m": 41}),
    ],
)
def test_sizes_are_the_nearest_that_the_model_takes(body, weights, sizes):
    source = model(f"g (float[n, m] x) => (float[p, q] y) {{ {body} }}", **weights)
    assert sizes_near(Subject(api.import_module(source, OPTIONS)).interface, 37) == sizes


def test_the_self_test_is_the_same_each_time_and_small():
    first, second = (example(models.flux_and_tendency()) for _ in range(2))
    arrays = ((*each.inputs, *each.outputs, *each.absolute) for each in (first, second))
    assert all(map(np.array_equal, *arrays))
    ((flux, tendency),) = first.absolute
    assert tendency < 1e-11 and 1e-3 < flux <= 1e-4 * abs(first.outputs[0]).max() / 4
    wide = model("g (float[1, 64] x) => (float[1, 300] y) { y = MatMul(x, w) }", w=(64, 300))
    assert example(wide, "mcu").absolute[0].shape == ()


def test_the_self_test_takes_the_users_samples():
    samples = np.float32(MEAN + SPREAD * np.random.default_rng(0).standard_normal((9000, 3)))
    few = example(models.kelvins(), self_test_inputs={"x": samples[:5]})
    assert few.sizes == (5,) and np.array_equal(few.inputs[0], samples[:5])
    assert example(models.kelvins(), self_test_inputs={"x": samples}).sizes == (67,)
    # Firmware takes one, and zeros would saturate it.
    given = {"x": [np.zeros(3), samples[0]]}
    assert np.array_equal(
        example(models.kelvins(), "mcu", self_test_inputs=given).inputs[0], samples[:1]
    )


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.full((4, 3), np.nan), "needs finite values"),
        (np.full((4, 3), 1e-9), "could not fail"),
        (np.zeros((0, 3)), "no samples"),
        (np.zeros((3, 4)), "axes reversed"),
    ],
)
def test_samples_that_check_nothing_are_refused(samples, message):
    with pytest.raises(RosecError, match=message):
        example(models.kelvins(), self_test_inputs={"x": samples})


def test_the_self_test_passes_right_code_where_rounding_decides():
    """In `same`, which of two equal sums is the larger depends on their order."""
    text = """g (float[n, 40] x) => (bool[n, 1] same, float[n, 1] y, float[n, 40] wave) {
        y = MatMul(x, w)  terms = Mul(x, row)  z = ReduceSum(terms, one)  same = Less(y, z)
        t = Tanh(x)  u = Mul(t, gain)  wave = Sin(u) }"""
    w = np.random.default_rng(0).standard_normal((40, 1))
    source = model(text, w=w, row=w.T, one=[1], gain=1e4)
    assert example(source).absolute[0].all()
    assert self_test_status(source) == 0
