"""`--train` on `mcu`, under QEMU. numpy does the same in float64, by PyTorch's formulas."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from boards import compiled, link, run
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from rosec import api
from rosec.cli.main import main
from rosec.errors import RosecError
from rosec.harness.tools import find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime
from tests.training.trainers import model

dice = np.random.default_rng(0)
STEPS, BATCH = 12, 2


def normal(*shape, scale=1):
    return np.float32(dice.normal(0, scale, shape))


WEIGHTS = {
    "body": normal(8, 16, scale=0.4),
    "w1": normal(16, 7, scale=0.3),
    "b1": normal(7),
    "w2": normal(3, 7, scale=0.4),
    "b2": normal(3),
}
TRAINED = ("w1", "b1", "w2", "b2")
NETWORK = """g (float[n, 8] x) => (float[n, 3] y) {
    a = MatMul(x, body)  f = Relu(a)  b = Gemm(f, w1, b1)  h = Tanh(b)
    y = Gemm <transB = 1> (h, w2, b2) }"""
FIRST = np.concatenate([WEIGHTS[name].ravel() for name in TRAINED]).astype(float)
DATA = {
    "xs": normal(STEPS * BATCH, 8),
    "ts": normal(STEPS * BATCH, 3),
    "ws": abs(normal(STEPS * BATCH, 3)),
    "labels": dice.integers(0, 3, (STEPS * BATCH, 1)),
}
DATA["labels"][5] = -100


def forward(flat, x):
    w1, b1, w2, b2 = np.split(flat, np.cumsum([WEIGHTS[name].size for name in TRAINED[:-1]]))
    f = np.maximum(x @ WEIGHTS["body"].astype(float), 0)
    h, w2 = np.tanh(f @ w1.reshape(16, 7) + b1), w2.reshape(3, 7)

    def backward(u):
        d = u @ w2 * (1 - h * h)
        return np.concatenate([np.outer(f, d).ravel(), d, np.outer(u, h).ravel(), u])

    return w2 @ h + b2, backward


def loss_and_cotangent(loss, y, i):
    """Of one sample, and what it adds to the number by which the mean of a batch divides."""
    t, w, label = DATA["ts"][i], DATA["ws"][i], DATA["labels"][i, 0]
    if loss == "backward":
        return 0, t, 1
    if loss == "cross_entropy":
        p = np.exp(y) / np.exp(y).sum()
        return (0, 0 * p, 0) if label == -100 else (-np.log(p[label]), p - np.eye(3)[label], 1)
    w = w if loss == "weighted_mse" else np.ones(3)
    return np.average((y - t) ** 2, weights=w), 2 * w * (y - t), w.sum()


def trained(loss, kind, lr=1e-3, momentum=0, beta1=0.9, beta2=0.999, eps=1e-8, **others):
    """Each call's loss, then the parameters, and then an output."""
    decay, most = others.get("weight_decay", 0.01 * (kind == "adamw")), others.get("max_norm")
    p, m, v, losses, clipped = FIRST, 0, 0, [], 0
    for step in range(1, STEPS + 1):
        g, total = 0, 0
        for i in range((step - 1) * BATCH, step * BATCH):
            y, backward = forward(p, DATA["xs"][i])
            value, u, share = loss_and_cotangent(loss, y, i)
            g, total, losses = g + backward(u), total + share, [*losses, value]
        g = g / total
        if most and np.linalg.norm(g) > most:
            g, clipped = g * most / (np.linalg.norm(g) + 1e-6), clipped + 1
        p, g = (p * (1 - lr * decay), g) if kind == "adamw" else (p, g + decay * p)
        if "sgd" in kind:
            p = p - lr * (m := momentum * m + g)
            continue
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        p = p - lr * m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + eps)
    assert not most or 0 < clipped < STEPS, "some steps are clipped, and some are not"
    return np.concatenate([losses, p, forward(p, DATA["xs"][0])[0]])


CALLS = {
    "mse": "xs[i], ts[i], y, &loss",
    "weighted_mse": "xs[i], ts[i], ws[i], y, &loss",
    "cross_entropy": "xs[i], labels[i], y, &loss",
    "backward": "xs[i], ts[i], y",
}
RUNS = [
    ("mse", "plain_sgd", {"lr": 0.05, "weight_decay": 0.1}),
    ("weighted_mse", "sgd", {"lr": 0.02, "momentum": 0.8, "weight_decay": 0.05, "max_norm": 4}),
    ("backward", "sgd", {}),
    ("cross_entropy", "adam", {}),
    ("mse", "adam", {"lr": 0.02, "beta1": 0.7, "beta2": 0.9, "eps": 1e-3, "weight_decay": 0.1}),
    ("cross_entropy", "adamw", {"lr": 0.03, "max_norm": 2}),
]


def training(loss, kind, settings):
    family = kind.removesuffix("w")
    changes = "".join(
        f"CHECK(!net_{family}_set(&optimizer, NET_{name.upper()}, {float(value)}f));\n"
        for name, value in settings.items()
    )
    return f"""{{
        static net_{family}_optimizer optimizer;
        float y[3], loss = 0;
        net_parameters_reset();
        net_{kind}(&optimizer);
        {changes}
        for (int i = 0; i < {STEPS * BATCH}; i++) {{
            CHECK(!net_{loss}({CALLS[loss]}));
            GIVE(loss);
            if (i % {BATCH} == {BATCH - 1}) CHECK(!net_{family}_step(&optimizer));
        }}
        CHECK(!net_run(xs[0], y));
        GIVE(net_parameters_get()->values), GIVE(y);
    }}"""


GUARDS = """
static net_parameters saved, later;
static net_adam_optimizer adam, before, never_started;

static int step_on(int i) {
    float y[3], loss;
    CHECK(!net_mse(xs[i], ts[i], y, &loss));
    return net_adam_step(&adam);
}

#define SAME(a, b) !memcmp(&(a), &(b), sizeof(a))
#define UNCHANGED SAME(saved, *net_parameters_get()) && SAME(before, adam)

static void guards(void) {
    static const net_gradient_sum none = {{0}, {0}};
    const float wild[] = {__builtin_nanf(""), __builtin_inff(), -__builtin_inff(), 1e30f};
    const int64_t unknown[] = {3, -1};
    float y[3], loss, value;
    net_parameters_reset();
    CHECK(!net_self_test());
    net_adam(&adam);
    CHECK(!step_on(0));
    saved = *net_parameters_get(), before = adam;

    CHECK(!net_adam_step(&adam) && UNCHANGED);
    for (int i = 0; i < 4; i++) {
        const float target[3] = {0, 0, wild[i]};
        CHECK(!net_mse(xs[0], ts[0], y, &loss) && !net_mse(xs[0], target, y, &loss));
        CHECK(net_gradient_get()->weight[0] == 2);
        CHECK(net_adam_step(&adam) == NET_ERROR_NOT_FINITE && UNCHANGED);
        CHECK(SAME(none, *net_gradient_get()));
    }
    for (int i = 0; i < 4; i++) {
        static net_gradient_sum plain;
        const float mask[3] = {1, 2, 0}, known[3] = {0}, filled[3] = {0, 0, wild[i]};
        CHECK(!net_weighted_mse(xs[0], known, mask, y, &value));
        plain = *net_gradient_get();
        net_gradient_reset();
        CHECK(!net_weighted_mse(xs[0], filled, mask, y, &loss));
        CHECK(SAME(value, loss) && SAME(plain, *net_gradient_get()));
        net_gradient_reset();
    }
    for (int i = 0; i < 2; i++) {
        CHECK(net_cross_entropy(xs[0], &unknown[i], y, &loss) == NET_ERROR_INDEX);
        CHECK(SAME(none, *net_gradient_get()));
    }
    for (int i = 0; i < 3; i++) CHECK(net_adam_set(&adam, NET_LR, wild[i]) == NET_ERROR_SETTING);
    CHECK(net_adam_set(&adam, NET_LR, -1) == NET_ERROR_SETTING);
    CHECK(net_adam_set(&adam, NET_EPS, 0) == NET_ERROR_SETTING);
    CHECK(net_adam_set(&adam, NET_BETA2, 1) == NET_ERROR_SETTING);
    CHECK(net_adam_set(&adam, NET_MOMENTUM, 0) == NET_ERROR_SETTING);
    CHECK(net_adam_set(&adam, NET_STEPS, 0) == NET_ERROR_SETTING);
    CHECK(net_adam_get(&adam, 99, &value) == NET_ERROR_SETTING && UNCHANGED);
    CHECK(!net_adam_get(&adam, NET_STEPS, &value) && value == 1);
    CHECK(!net_adam_get(&adam, NET_BETA1, &value) && value == 0.9f);
    CHECK(!net_mse(xs[0], ts[0], y, &loss));
    CHECK(net_adam_step(&never_started) == NET_ERROR_SETTING && UNCHANGED);
    net_gradient_reset();

    /* Copies of the bytes continue to the same bits. */
    CHECK(!step_on(1) && !step_on(2) && !SAME(saved, *net_parameters_get()));
    later = *net_parameters_get(), adam = before;
    CHECK(!net_parameters_set(&saved) && !step_on(1) && !step_on(2));
    CHECK(SAME(later, *net_parameters_get()));
    saved.values[5] = wild[0];
    CHECK(net_parameters_set(&saved) == NET_ERROR_DAMAGED);
    memset(&saved, 0xFF, sizeof saved);
    CHECK(net_parameters_set(&saved) == NET_ERROR_OTHER_MODEL);
    CHECK(SAME(later, *net_parameters_get()));
}
"""


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    folder = tmp_path_factory.mktemp("head")
    return compiled(folder, model(NETWORK, **WEIGHTS), freeze=["body"], self_test=True)


def check_training(folder, flags, cpu="cortex-m4"):
    text = GUARDS + f"static void test(void) {{ guards(); {''.join(training(*x) for x in RUNS)} }}"
    results = run(link(folder, text, flags, cpu, **DATA), cpu).reshape(len(RUNS), -1)
    for got, (loss, kind, settings) in zip(results, RUNS, strict=True):
        wanted = trained(loss, kind, **settings)
        assert abs(wanted[STEPS * BATCH : -3] - FIRST).max() > 1e-3
        np.testing.assert_allclose(got, wanted, 1e-5, 2e-6, err_msg=f"{loss}, {kind}")


@pytest.mark.parametrize("flags", [("-O2",), ("-O2", "-ffast-math")], ids=" ".join)
def test_each_loss_and_optimiser(head, flags):
    check_training(head, flags)


@pytest.mark.thorough
@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m33", "cortex-m55"])
@pytest.mark.parametrize("flags", [("-Os",), ("-O3", "-ffast-math")], ids=" ".join)
def test_other_cores(tmp_path, cpu, flags):
    options = {"freeze": ["body"], "self_test": True, "cpu": cpu}
    check_training(compiled(tmp_path, model(NETWORK, **WEIGHTS), **options), flags, cpu)


def test_firmware_pays_only_for_what_it_calls(head):
    def symbols(calls):
        text = f"static void test(void) {{ static float x[8], y[3], loss; {calls} GIVE(loss); }}"
        nm = Path(find_tool("arm-none-eabi-size").replace("-size", "-nm"))
        rows = map(str.split, run_tool("nm", [nm, "-S", link(head, text)]).decode().splitlines())
        return {row[3]: (int(row[1], 16), row[2].lower()) for row in rows if len(row) == 4}

    def ram(found):
        own = (name for name in found if name.startswith(("own_", "scratch_")))
        return sum(found[name][0] for name in own)

    macros = dict(re.findall(r"NET_(\w+)_BYTES (\d+)", (head / "net.h").read_text()))
    arena, training = int(macros["ARENA"]), int(macros["TRAINING"])
    assert training == 2 * (4 * FIRST.size + 4)
    running = symbols("net_run(x, y);")
    assert ram(running) == arena + training // 2
    assert not re.search("mse|entropy|sgd|adam|first_", " ".join(running))
    learning = symbols("""net_plain_sgd_optimizer sgd; net_plain_sgd(&sgd);
                          net_run(x, y); net_mse(x, x, y, &loss); net_plain_sgd_step(&sgd);""")
    assert ram(learning) == arena + training
    assert not re.search("weighted|entropy|net_sgd|adam|first_", " ".join(learning))
    # The frozen layer has one copy in flash, which each function's microkernel reads.
    assert json.loads((head / "net.json").read_text())["weight_bytes"] == WEIGHTS["body"].nbytes
    assert (head / "net.c").read_text().count("rosec_dense_f32(") == 1 + len(CALLS)
    assert arena < WEIGHTS["w1"].nbytes, "no gradient of a dense layer passes through it"

    with pytest.raises(RosecError, match=f"parameters and their gradient {training:,}"):
        compiled(head, model(NETWORK, **WEIGHTS), freeze=["body"], max_ram=arena + training - 1)


def differences(source, names, function):
    """Of a number that `function` makes of an evaluator, by each of those initializers."""
    found = []
    for tensor in (x for name in names for x in source.graph.initializer if x.name == name):
        array = numpy_helper.to_array(tensor)
        for step in 1e-6 * np.eye(array.size).reshape(-1, *array.shape):
            ends = []
            for moved in (array + step, array - step):
                tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
                ends.append(function(ReferenceEvaluator(source)))
            found.append((ends[0] - ends[1]) / 2e-6)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return found


def test_a_convolution_and_tied_weights_learn_at_the_present_state(tmp_path):
    weights = {"k": dice.normal(size=(2, 1, 3)), "w": dice.normal(0, 0.4, (4, 4))}
    source = model(
        """g (double[1, 1, 4] x, double[1, 4] old) => (double[1, 4] y, double[1, 4] new) {
            c = Conv(x, k)  f = Flatten(c)  m = MatMul(old, w)  s = Add(f, m)  new = Tanh(s)
            y = MatMul(new, w) }""",
        **weights,
    )
    xs, ts = dice.normal(size=(2, 1, 1, 4)), dice.normal(size=(1, 4))
    compiled(tmp_path, source, state={"old": "new"}, derivatives=["jvp"], losses=["mse"])
    text = """static void test(void) {
        static net_state stream, before;
        static net_plain_sgd_optimizer sgd;
        static double y[4], again[4], tangent[4], loss;
        net_state_reset(&stream);
        CHECK(!net_run_with(NULL, &stream, xs[0], y));
        before = stream;
        CHECK(!net_mse_with(NULL, &stream, xs[1], ts[0], y, &loss));
        CHECK(!memcmp(&before, &stream, sizeof stream));
        GIVE(net_gradient_get()->values);
        net_plain_sgd(&sgd);
        CHECK(!net_plain_sgd_set(&sgd, NET_LR, 0.1) && !net_plain_sgd_step(&sgd));
        net_reset();
        CHECK(!net_jvp(xs[0], xs[1], again, tangent) && !net_run(xs[0], y));
        GIVE(y), GIVE(again);
    }"""
    *gradient, y, again = np.split(run(link(tmp_path, text, xs=xs, ts=ts), dtype=float), [-8, -4])
    first = {"x": xs[0], "old": np.zeros((1, 4))}
    second = {"x": xs[1], "old": ReferenceEvaluator(source).run(None, first)[1]}
    wanted = differences(source, weights, lambda x: np.mean((x.run(None, second)[0] - ts) ** 2))
    np.testing.assert_allclose(gradient[0], wanted, 1e-6, 1e-9)
    for tensor, part in zip(source.graph.initializer, np.split(gradient[0], [6]), strict=True):
        moved = weights[tensor.name] - 0.1 * part.reshape(tensor.dims)
        tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
    (wanted,), _ = ReferenceEvaluator(source).run(None, first)
    np.testing.assert_allclose([y, again], [wanted, wanted], 1e-12)


def test_what_firmware_has_learned_goes_back_into_the_model(head, tmp_path, capsys):
    text = f"static void test(void) {{ {training(*RUNS[0])} GIVE(*net_parameters_get()); }}"
    given = run(link(head, text, **{name: DATA[name] for name in ("xs", "ts")}))
    y, saved = given[-FIRST.size - 4 :][:3], given[-FIRST.size - 1 :].tobytes()
    paths = [tmp_path / name for name in ("net.onnx", "learned.bin", "new.onnx")]

    def status(content, frozen="body", **changes):
        onnx.save(model(NETWORK, **WEIGHTS | changes), paths[0])
        paths[1].write_bytes(content)
        options = ["--target=mcu", "--train", f"--freeze={frozen}"]
        return main(["weights", str(paths[0]), *options, f"--from={paths[1]}", f"-o{paths[2]}"])

    for arguments, changes, cause in [
        ((saved, "w?"), {}, "it has 576 bytes, and the trained parameters take 556"),
        ((saved,), {"body": 2 * WEIGHTS["body"]}, "the parameters of another model"),
        ((np.float32("nan").tobytes() + saved[4:],), {}, "not finite"),
    ]:
        assert status(*arguments, **changes) != 0 and not paths[2].exists()
        assert cause in capsys.readouterr().err
    paths[1].write_bytes(saved)
    assert main(["weights", str(paths[0]), f"--from={paths[1]}", f"-o{paths[2]}"]) != 0
    assert "if firmware saved it, add --target=mcu --train" in capsys.readouterr().err
    assert status(saved) == 0
    (wanted,) = OnnxRuntime(onnx.load(paths[2])).run({"x": DATA["xs"][:1]})
    np.testing.assert_allclose(y, wanted[0], 1e-5)
    assert abs(y - forward(FIRST, DATA["xs"][0])[0]).max() > 0.01


def test_the_scales_of_a_model_that_is_int8_already_are_not_trained(tmp_path):
    options = api.Options("mcu", train=True, freeze=["body"], quantize={"x": DATA["xs"]})
    int8 = api.quantize_model(model(NETWORK, **WEIGHTS), options).model
    listed = json.loads((compiled(tmp_path, int8, losses=["none"]) / "net.json").read_text())
    assert [x["name"] for x in listed["parameters"] if not x["trained"]] == ["body_scale"]
    assert [x["name"] for x in listed["ram_parameters"]["tensors"]] == [*TRAINED]
    assert "rosec_dense(" in (tmp_path / "net.c").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "file"}, "which would hold the frozen layers once more"),
        ({"quantize": {"x": DATA["xs"]}}, "--freeze the first layers"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RosecError, match=message):
        api.compile_model(model(NETWORK, **WEIGHTS), api.Options("mcu", train=True, **options))
