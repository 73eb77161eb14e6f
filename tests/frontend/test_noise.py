"""Random operators: the generator, the distributions, the seeds, and their verification."""

import hashlib
import json
import math

import numpy as np
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator
from small_models import Input, normal, one_node, parse, refusal

from rosec import api
from rosec.checking.cases import Case, DataSet
from rosec.checking.diagnosis import diagnose
from rosec.checking.same_noise import SameNoise
from rosec.checking.verify import verify_case, verify_on_inputs, verify_on_random_inputs
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret
from rosec.dialects.threefry import WORDS, threefry
from rosec.errors import RosecError
from rosec.frontend.onnx.operators import stochastic
from rosec.harness.build import WAYS
from rosec.onnx_runtime import OnnxRuntime
from scripts.measure_ulps import Call, run_calls

# From kat_vectors of Random123, for threefry2x32 with 20 rounds: counter, key, result.
PUBLISHED = np.array(
    [
        [0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x6B200159, 0x99BA4EFE],
        [0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0x1CB996FC, 0xBB002BE7],
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xC4923A9C, 0x483DF7A0],
    ],
    "<u4",
).view(np.int32)

EVERY_OPERATOR = """
net (float[batch, 5] x) => (float[batch, 5] y, int32[batch, 2] choice, bool[batch, 5] mask)
<float ratio = {0.25}, bool training = {1}>
{
    p = Sigmoid(x)
    normal = RandomNormalLike<mean = 1.0, scale = 0.5>(x)
    uniform = RandomUniformLike<low = -2.0, high = 3.0>(x)
    coin = Bernoulli(p)
    dropped, mask = Dropout(x, ratio, training)
    y = Sum(normal, uniform, coin, dropped)
    choice = Multinomial<sample_size = 2>(x)
}"""
NOISY = """
net (float[batch, 3] x) => (float[batch, 3] y, float[batch, 3] mean) {
    mean = Tanh(x)
    z = RandomNormalLike(x)
    y = Add(mean, z)
}"""
ROWS, COLUMNS = 2000, 50
SEEDS = np.arange(ROWS)
"""Neighbours, as the numbers of a solver's cells are."""


def module_of(model, target="c", **options):
    return api.import_module(model, api.Options(target, **options))


def seed_shape(module):
    seed = Interface.of(module).inputs[-1]
    assert (seed.name, seed.dtype) == ("seed", np.int64)
    return [*map(str, seed.shape)]


def drawn(op_type, x, *constants, **attributes):
    model, inputs = one_node(op_type, Input(x, ["batch", *x.shape[1:]]), *constants, **attributes)
    return interpret(module_of(model), [*inputs, SEEDS])


def assert_uniform(u):
    """Kolmogorov and Smirnov's test at a level of 1e-4, and no trace of neighbours."""
    distance = np.abs(np.sort(u, axis=None) - (np.arange(u.size) + 0.5) / u.size).max()
    assert distance * math.sqrt(u.size) < 2.23
    assert_unrelated(u[1:], u[:-1])
    assert_unrelated(u[:, 1:], u[:, :-1])


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) * math.sqrt(a.size) < 4


def assert_rate(hits, chance):
    assert abs(hits.mean() - chance) <= 4 * math.sqrt(chance * (1 - chance) / hits.size)


@pytest.mark.parametrize("way", ["jit", "fortran", "c", "mcu"])
def test_the_generator_gives_its_published_vectors(way):
    c0, c1, k0, k1, *results = np.tile(PUBLISHED, (11, 1)).T.copy()
    assert np.array_equal(np.int32(threefry(k0, k1, c0, c1)), results)
    got = run_calls([Call(word, [k0, k1, c0, c1]) for word in WORDS], way, strict=True)
    assert np.array_equal(got, results)


def test_noise_follows_the_manuals_recipe():
    seeds = SEEDS[:, None] * -(2**31 + 1)
    node = np.frombuffer(hashlib.sha256(b"y").digest()[:8], "<u4")
    key = threefry(seeds, seeds >> 32, *node)
    first, second = threefry(*key, np.arange(6), np.array(0))
    radius = np.sqrt(-2 * np.log(((first >> 1) + 0.5) / 2**31))
    recipes = {
        ("float", "Uniform", 0): (first >> 8) / 2**24,
        ("double", "Uniform", 0): (first >> 1) / 2**31 + (second >> 10) / 2**53,
        ("double", "Normal", 1e-14): radius * np.sin(np.pi * second.view(np.int32) / 2**32),
    }
    for (real, kind, error), wanted in recipes.items():
        module = module_of(parse(f"net ({real}[n, 2, 3] x) => (y) {{ y = Random{kind}Like(x) }}"))
        x = np.zeros((ROWS, 2, 3), Interface.of(module).inputs[0].dtype)
        (y,) = interpret(module, [x, seeds[:, 0]])
        assert np.abs(y.reshape(ROWS, 6) - wanted).max() <= error


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uniform_and_normal_numbers(dtype):
    x = np.zeros((ROWS, COLUMNS), dtype)
    (u,) = drawn("RandomUniformLike", x, low=-2.0, high=6.0)
    (z,) = drawn("RandomNormalLike", x, mean=3.0, scale=2.0)
    assert u.dtype == z.dtype == dtype
    assert_uniform((u + 2) / 8)
    assert_uniform(np.vectorize(math.erfc)((3 - z) / 2 / math.sqrt(2)) / 2)
    assert_rate(abs(z - 3) > 6, math.erfc(3 / math.sqrt(2)))


def test_rounding_never_reaches_the_upper_bound():
    (u,) = drawn("RandomUniformLike", np.zeros((ROWS, COLUMNS), np.float16))
    assert (u.dtype, u.min() >= 0, u.max()) == (np.float16, True, 1 - 2**-11)


def test_bernoulli():
    chances = np.array([0, 0.01, 0.3, 0.9, 1], np.float32)
    (coins,) = drawn("Bernoulli", np.tile(chances, (ROWS, 20, 1)), dtype=9)
    for column, chance in enumerate(chances):
        assert_rate(coins[..., column], chance)


def test_multinomial():
    chances = np.array([0, 0.5, 0.05, 0, 0.45, 0])
    with np.errstate(divide="ignore"):
        logits = np.float32(np.log(chances) + 200)
    (classes,) = drawn("Multinomial", np.tile(logits, (ROWS, 1)), sample_size=20, dtype=7)
    assert (classes.dtype, classes.shape) == (np.int64, (ROWS, 20))
    assert_unrelated(classes[:, 1:], classes[:, :-1])
    for number, chance in enumerate(chances):
        assert_rate(classes == number, chance)


def test_dropout():
    x = normal(ROWS, COLUMNS)
    y, mask = drawn("Dropout", x, np.float32(0.75), True, outputs=2)
    assert_rate(mask, 0.25)
    assert np.array_equal(y, 4 * x * mask)


def test_dropout_may_be_switched_off_in_a_call():
    model, inputs = one_node("Dropout", Input(normal(9)), None, Input(False), outputs=2)
    y, mask = interpret(module_of(model), [*inputs, np.array(1)])
    assert np.array_equal(y, inputs[0])
    assert mask.all()


def test_the_references_dropout_is_onnxs_given_numpys_noise():
    x = normal(4, 5)
    model, _ = one_node("Dropout", Input(x), np.float32(0.3), True, outputs=2, seed=7)
    same = SameNoise(model, module_of(model)).model
    noise = np.random.RandomState(7).uniform(0, 1, x.shape)
    got = OnnxRuntime(same).run({"x0": x, same.graph.input[-1].name: noise})
    for ours, onnxs in zip(got, ReferenceEvaluator(model).run(None, {"x0": x}), strict=True):
        np.testing.assert_allclose(ours, onnxs, rtol=1e-6)


def test_every_node_call_and_trip_draws_its_own():
    model = parse("""
    net (float[batch, 20] x) => (a, b, called, again, trips, rows) <int64 two = {2}> {
        a = RandomUniformLike<seed = 1.0>(x)
        b = RandomUniformLike<seed = 1.0>(x)
        called = local.Draw(x)
        again = local.Draw(x)
        trips = Loop(two, ) <body = step (int64 i, bool go) => (bool on, float[batch, 20] u) {
            on = Identity(go)
            u = RandomUniformLike(x)
        }>
        rows = Scan(trips) <num_scan_inputs = 1, body = row (float[batch, 20] r) => (u) {
            u = RandomUniformLike(r)
        }>
    }
    <domain: "local", opset_import: ["": 18]>
    Draw (x) => (u) { u = RandomUniformLike(x) }""")
    *plain, trips, rows = interpret(module_of(model), [normal(8000, 20), np.arange(8000)])
    draws = [*plain, *trips, *rows]
    for number, u in enumerate(draws):
        assert_uniform(u)
        for other in draws[:number]:
            assert_unrelated(u, other)


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_any_decomposition_gives_the_same_bits(build_model, way):
    program = build_model(parse(NOISY), way)
    x, seeds = np.zeros((101, 3), np.float32), np.random.default_rng(0).integers(-(2**63), 0, 101)
    whole, _ = program.run([x, seeds])
    assert program.manifest.batch == "batch"
    assert len(np.unique(whole)) == whole.size
    for part in ([77], [5, 100, 3], range(90, 50, -1)):
        assert np.array_equal(program.run([x[part], seeds[part]])[0], whole[part])


def test_options_leave_a_samples_noise_alone():
    model = parse("""
    net (float[steps, batch, 4] x) => (float[steps, batch, 4] y, other) {
        other = RandomNormalLike(x)
        y = RandomNormalLike(x)
    }""")
    x, seeds = normal(4, 4, 4), np.array([5, -6, 2**40, 8])
    whole, _ = interpret(module_of(model), [x, seeds])
    for options in ({"dims": {"batch": 4}}, {"shapes": {"x": x.shape}}, {"output_only": ["y"]}):
        assert np.array_equal(interpret(module_of(model, **options), [x, seeds])[0], whole)
    firmware = module_of(model, "mcu", dims={"steps": 4})
    assert np.array_equal(interpret(firmware, [x[:, :1], seeds[2:3]])[0], whole[:, 2:3])
    wide, _ = interpret(module_of(model, precision="f64"), [np.float64(x), seeds])
    np.testing.assert_allclose(wide, whole, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "nodes", "shape"),
    [
        ("n, 3", "y = RandomNormalLike(x)", ["n"]),
        ("n, 3", "f = Flatten<axis = 2>(x) z = RandomNormalLike(f) y = Reshape(z, s)", ["n"]),
        ("2, 3", "y = RandomNormalLike(x)", []),
        ("n, 3", "z = RandomNormal<shape = [3]>() y = Add(x, z)", []),
        ("n, 3", "z = RandomNormalLike(x) y = Softmax<axis = 0>(z)", []),
    ],
)
def test_each_sample_has_a_seed_if_there_is_a_batch(x, nodes, shape):
    model = parse(f"net (float[{x}] x) => (y) {{ s = Shape(x) {nodes} }}")
    assert seed_shape(module_of(model)) == shape


def test_batch_gives_each_sample_the_noise_of_a_call():
    model = parse("net (float[3] x) => (y) { z = RandomUniform<shape = [3]>() y = Add(x, z) }")
    x, seeds = normal(2, 3), np.array([11, 12])
    (both,) = interpret(module_of(model, batch=True), [x, seeds])
    assert np.array_equal(both[1], interpret(module_of(model), [x[1], seeds[1, ...]])[0])


def test_the_seed_avoids_the_models_names_and_comes_before_the_state():
    model = parse(
        "net (float[3] seed, float[3] h) => (y, next) { y = Bernoulli(seed) next = Add(h, y) }"
    )
    interface = Interface.of(module_of(model, state={"h": "next"}))
    assert [each.name for each in interface.inputs] == ["seed", "seed_2", "h"]
    assert json.loads(interface.extras)["random"]["seed"] == "seed_2"


@pytest.mark.parametrize(
    ("op_type", "dtype", "constants", "attributes", "cause"),
    [
        ("RandomNormalLike", "i4", [], {}, "floating-point type, not int32"),
        ("RandomUniformLike", "f", [], {"low": 2.0}, "low is 2, and high is 1"),
        ("Multinomial", "f", [], {"dtype": 1}, "dtype 1"),
        ("Multinomial", "f", [], {"sample_size": 0}, "sample_size is 0"),
        ("Dropout", "f", [np.float32(1), True], {}, "ratio is 1.0"),
    ],
)
def test_refused(op_type, dtype, constants, attributes, cause):
    model, _ = one_node(op_type, Input(np.zeros((2, 3), dtype)), *constants, **attributes)
    assert cause in refusal(model)


def test_quantize_is_refused():
    with pytest.raises(RosecError, match="random operators"):
        api.compile_model(parse(NOISY), api.Options("c", quantize={"x": normal(60, 3)}))


def verified(way, **options):
    target, place = WAYS[way]
    inputs = {"x": normal(7, 5), "seed": np.arange(7) - 2**40}
    options = api.Options(target, dims={"batch": 7}, **options)
    return verify_on_inputs(parse(EVERY_OPERATOR), options, lambda _: inputs, place)


def test_verify_gives_its_reference_the_same_noise():
    report = verified("mcu")
    assert report.reference.endswith("given the same noise")
    assert report.passed, report.worst.fault


@pytest.mark.parametrize(
    "nodes",
    [
        "m = Greater(lead, zero)  r = Compress <axis = 0> (x, m)",
        "r = com.microsoft.Gelu(x)",
    ],
)
def test_the_same_noise_on_selected_rows_and_after_a_fused_operator(nodes):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[n, 3] x) => (float[3] y)
            <float zero = {{0}}, int64 i = {{0}}, int64[1] a = {{0}}> {{
            lead = Gather <axis = 1> (x, i)  {nodes}  z = RandomNormalLike(r)
            p = Mul(r, z)  y = ReduceSum <keepdims = 0> (p, a) }}""")
    module, feed = module_of(model), {"x": normal(9, 3), "seed": np.array(5)}
    noise, arguments = SameNoise(model, module), [*feed.values()]
    wanted = OnnxRuntime(noise.model).run(noise.feed(feed, arguments))
    np.testing.assert_allclose(interpret(module, arguments), wanted, atol=1e-5)


SELECTIONS = {
    "rows": "lead = Gather <axis = 1> (x, i)  m = Greater(lead, zero)",
    "elements": "m = Greater(x, zero)",
}
DRAWS = {
    "normal": "z = RandomNormalLike(r)",
    "uniform": "z = RandomUniformLike(r)",
    "coin": "p = Sigmoid(r)  z = Bernoulli(p)",
    "dropout": "z = Dropout(r, ratio, training)",
    "classes": "c = Multinomial<sample_size = 3>(r)  z = Cast<to = 1>(c)",
    "flat": "s = Shape(r)  f = Reshape(r, all)  u = RandomUniformLike(f)  z = Reshape(u, s)",
    "nested": """k = Less(r, ratio)  kt = NonZero(k)  inner = Transpose(kt)  q = GatherND(r, inner)
        u = RandomUniformLike(q)  z = ScatterND(r, inner, u)""",
}


def masked(selection, draw):
    """`y = x.clone(); y[m] = draw(x[m])`"""
    return parse(f"""
    net (float[batch, 3] x) => (float[batch, 3] y)
    <float zero = {{0}}, float ratio = {{0.5}}, bool training = {{1}}, int64 i = {{0}},
     int64[1] all = {{-1}}>
    {{
        {SELECTIONS[selection]}  t = NonZero(m)  at = Transpose(t)  r = GatherND(x, at)
        {DRAWS[draw]}  y = ScatterND(x, at, z)
    }}""")


@pytest.mark.parametrize(
    ("selection", "draw"),
    [*(("rows", draw) for draw in DRAWS), ("elements", "normal"), ("elements", "nested")],
)
def test_selected_samples_keep_their_own_seeds(selection, draw):
    model, x, seeds = masked(selection, draw), normal(40, 3), SEEDS[:40] - 2**40
    module = module_of(model)
    assert seed_shape(module) == ["batch"]
    (whole,) = interpret(module, [x, seeds])
    assert np.array_equal(interpret(module, [x[:7:-1], seeds[:7:-1]])[0], whole[:7:-1])
    noise = SameNoise(model, module)
    for rows in (x, -abs(x)):
        wanted = OnnxRuntime(noise.model).run(noise.feed({"x": rows}, [rows, seeds]))
        np.testing.assert_allclose(interpret(module, [rows, seeds]), wanted, atol=1e-6)


@pytest.mark.parametrize("selection", SELECTIONS)
def test_selected_elements_get_the_noise_that_they_have_without_a_mask(selection):
    x, seeds = normal(9, 3), SEEDS[:9]
    plain = parse("net (float[batch, 3] x) => (z) { z = RandomUniformLike(x) }")
    chosen = (x[:, :1] if selection == "rows" else x) > 0
    wanted = np.where(chosen, *interpret(module_of(plain), [x, seeds]), x)
    model = masked(selection, "uniform")
    assert np.array_equal(*interpret(module_of(model, dims={"batch": 9}), [x, seeds]), wanted)
    firmware = module_of(model, "mcu")
    alone = [interpret(firmware, [x[[at]], seeds[[at]]])[0] for at in range(9)]
    assert np.array_equal(np.concatenate(alone), wanted)


def test_noise_under_a_mask_is_divided_among_threads():
    target, place = WAYS["c"]
    inputs = {"x": normal(70, 3), "seed": SEEDS[:70]}
    options = api.Options(target, parallel=True)
    report = verify_on_inputs(masked("rows", "normal"), options, lambda _: inputs, place)
    assert report.reference.endswith("given the same noise")
    assert report.passed, report.worst.fault


def test_verify_finds_a_wrong_random_operator(monkeypatch):
    monkeypatch.setattr(stochastic, "where", lambda mask, a, b, w=stochastic.where: w(mask, b, a))
    report = verified("jit", output_only=["mask"])
    assert not report.agrees
    assert "Dropout" in str(diagnose(report.telling_failure))


def test_verify_chooses_seeds_of_many_bits():
    target, place = WAYS["jit"]
    seeds, model = [], parse(NOISY)
    with pytest.MonkeyPatch.context() as patch:
        feed = SameNoise.feed
        patch.setattr(SameNoise, "feed", lambda *a: seeds.extend(a[2][-1]) or feed(*a))
        report = verify_on_random_inputs(model, api.Options(target), place)
    assert report.passed
    assert not report.blind_spots.names
    assert min(seeds) < -(2**32) < 2**32 < max(seeds)


def test_stored_outputs_count_unless_their_noise_is_unknown():
    model, x, seeds = parse(NOISY), normal(2, 3), np.array([8, 9])
    y, mean = interpret(module_of(model), [x, seeds])
    target, place = WAYS["jit"]

    def agrees(inputs, outputs):
        case = Case([DataSet("data", inputs, outputs)])
        return verify_case(model, api.Options(target, dims={"batch": 2}), case, place).agrees

    assert agrees([x, seeds], [y, mean])
    assert not agrees([x, seeds + 1], [y, mean])
    assert agrees([x], [y + 1, mean])
    assert not agrees([x], [y, mean + 1])
