"""Each rule against central differences of the model, in float64 and in the interpreter."""

from itertools import product

import numpy as np
import pytest
from derived import assert_near, interpreted, normal, parse

from rosec.options import FIRST_DERIVATIVES

STEP = 1e-6


def ints(*values):
    return np.array(values, np.int64)


def check(model, xs, **options):
    """Of a model with no batch, whose Jacobian is then the whole matrix."""
    run, jvp, vjp, jacobian = (
        interpreted(model, f, **options) for f in ("run", *FIRST_DERIVATIVES)
    )
    by, ys = [i for i, x in enumerate(xs) if x.dtype.kind == "f"], run(xs)
    vs = {i: normal(*xs[i].shape, seed=10 + i) for i in by}
    us = [normal(*y.shape, seed=20 + o) for o, y in enumerate(ys)]
    ts, gs = jvp([*xs, *vs.values()])[len(ys) :], vjp([*xs, *us])[len(ys) :]

    def moved(step):
        return run([np.asarray(x + step * vs[i]) if i in vs else x for i, x in enumerate(xs)])

    for t, ahead, behind in zip(ts, moved(STEP), moved(-STEP), strict=True):
        assert t.any()
        assert_near(t, (ahead - behind) / (2 * STEP), 1e-7)
    left, right = sum(map(np.vdot, us, ts)), sum(map(np.vdot, gs, vs.values()))
    assert left == pytest.approx(right, rel=1e-12, abs=0)
    blocks = dict(zip(product(range(len(ys)), by), jacobian(xs)[len(ys) :], strict=True))
    for o, t in enumerate(ts):
        assert_near(t, sum(np.tensordot(blocks[o, i], v, v.ndim) for i, v in vs.items()), 1e-12)
    for i, g in zip(by, gs, strict=True):
        assert_near(g, sum(np.tensordot(u, blocks[o, i], u.ndim) for o, u in enumerate(us)), 1e-12)


def test_functions_of_one_argument():
    inside = "Abs Neg Exp Log Sqrt Reciprocal Erf Sigmoid Tanh Sin Cos Tan Sinh Cosh Asin Acos"
    names = [*inside.split(), "Atan", "Asinh", "Atanh", "Softplus"]
    nodes = "".join(f"y{name} = {name}(x)\n" for name in names)
    text = f"""g (double[2] x) => (y) {{ {nodes}
        large = Acosh(yCosh)
        small = Elu(yNeg)
        y = Concat <axis = 0> (large, small, {", ".join(f"y{name}" for name in names)}) }}"""
    check(parse(text), [np.array([0.3, 0.7])])


def test_functions_of_two_arguments_that_broadcast():
    names = ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "PRelu", "Mod <fmod = 1>"]
    nodes = "".join(f"y{k} = {name}(a, b)\n" for k, name in enumerate(names))
    text = f"""g (double[2, 3] a, double[3] b) => (y) {{ {nodes}
        y = Concat <axis = 0> ({", ".join(f"y{k}" for k in range(len(names)))}) }}"""
    check(parse(text), [np.abs(normal(2, 3)) + 0.1, normal(3)])


MOVEMENT = """
g (double[4, 5] x, double border) => (y, inner) {
    back = Slice(x, starts, ends, axes, steps)
    padded = Pad(back, pads, border)
    wrapped = Pad <mode = "edge"> (padded, pads)
    turned = Transpose(wrapped)
    left, middle, right = Split <num_outputs = 3> (turned)
    joined = Concat <axis = 0> (right, left, left)
    sums = CumSum <reverse = 1> (joined, one)
    y = Tile(sums, twice)
    inner = Slice(x, low, high)
}"""


def test_slices_pads_and_joins():
    constants = {"starts": ints(3, 0), "ends": ints(-9, 5), "axes": ints(0, 1)}
    constants |= {"steps": ints(-2, 3), "pads": ints(1, 0, 0, 2), "twice": ints(1, 2)}
    constants |= {"one": np.int64(1), "low": ints(1, 1), "high": ints(3, 4)}
    check(parse(MOVEMENT, **constants), [normal(4, 5), normal()])


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("MatMul", [(2, 1, 2, 3), (2, 3, 2)]),
        ('Einsum <equation = "iij,kl->jk">', [(2, 2, 3), (2, 3)]),
        ("Conv <group = 2, strides = [2], dilations = [2], pads = [1, 0]>", [(1, 4, 7), (2, 2, 2)]),
        ("Conv <group = 2, dilations = [2], pads = [2, 1]>", [(1, 4, 4), (2, 2, 2)]),
        ("ConvTranspose <strides = [2, 1], pads = [1, 0, 0, 1]>", [(1, 2, 2, 3), (2, 1, 3, 2)]),
        ("LayerNormalization", [(2, 3), (3,), (3,)]),
        ("GridSample", [(1, 1, 3, 3), (1, 2, 1, 2)]),
        ("AveragePool <kernel_shape = [3], pads = [1, 1], strides = [2]>", [(1, 1, 6)]),
        ("MaxPool <kernel_shape = [2, 2], strides = [2, 2]>", [(1, 1, 5, 4)]),
        ("RNN <hidden_size = 2>", [(3, 1, 2), (1, 2, 2), (1, 2, 2)]),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_layers_by_every_operand(node, shapes):
    names = [f"x{k}" for k in range(len(shapes))]
    inputs = ", ".join(f"double{[*s]} {name}" for s, name in zip(shapes, names, strict=True))
    model = parse(f"g ({inputs}) => (y) {{ y = {node} ({', '.join(names)}) }}")
    check(model, [normal(*shape, seed=k) / 2 for k, shape in enumerate(shapes)])


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max"])
def test_gathers_and_scatters_that_repeat_a_position(reduction):
    text = f"""g (double[4] x, double[3] updates, int64[3] at) => (y) {{
        seen = Gather(x, at)
        product = Mul(seen, updates)
        y = ScatterElements <reduction = "{reduction}"> (x, at, product) }}"""
    check(parse(text), [normal(4), normal(3), ints(2, 0, 2)])


def test_the_largest_elements():
    text = "g (double[5] x) => (y) { y, at = TopK(x, k) }"
    check(parse(text, k=ints(2)), [normal(5)])


NESTED = """
g (double[2] x, double[3, 2] rows, bool flip) => (y, all) {
    y, all = Loop(three, "", x) <body = outer (int64 i, bool a, double[2] u) => (bool b, v, v2) {
        b = Identity(a)
        row = Gather(rows, i)
        v = Loop(two, "", u) <body = inner (int64 j, bool c, double[2] p) => (bool d, q) {
            d = Identity(c)
            q = If(flip) <
                then_branch = then () => (double[2] r) { e = Sin(p)  r = Mul(e, row) },
                else_branch = otherwise () => (double[2] s) { f = Mul(p, x)  s = Add(f, row) }
            >
        }>
        v2 = Mul(v, v)
    }>
}"""


@pytest.mark.parametrize("flip", [True, False])
def test_a_branch_in_nested_loops(flip):
    model = parse(NESTED, three=np.int64(3), two=np.int64(2))
    check(model, [normal(2), normal(3, 2), np.array(flip)])


def test_the_branch_that_is_not_taken_adds_no_nan():
    text = """g (double[2] x, bool root) => (y) { y = If(root) <
        then_branch = then () => (double[2] r) { r = Sqrt(x) },
        else_branch = otherwise () => (double[2] s) { s = Mul(x, x) }> }"""
    check(parse(text), [np.array([-1.0, -2]), np.array(False)])


@pytest.mark.parametrize("function", FIRST_DERIVATIVES)
def test_samples_on_an_inner_axis_that_share_an_input(function):
    """Each sample has a block for the shared input, and its gradient is their sum."""
    text = "g (double[2, n] x, double dt) => (y) { p = MatMul(w, x)  y = Mul(p, dt) }"
    w, x, dt, u = normal(3, 2), normal(2, 4), np.array(0.5), normal(3, 4)
    inputs, wanted = {
        "jvp": ([x, dt], [w @ x]),
        "vjp": ([u], [dt * w.T @ u, np.vdot(u, w @ x)]),
        "jacobian": ([], [np.stack([dt * w] * 4), (w @ x).T]),
    }[function]
    results = interpreted(parse(text, w=w), function)([x, dt, *inputs])
    for got, want in zip(results[1:], wanted, strict=True):
        assert_near(got, np.asarray(want), 1e-14)


def test_samples_that_mix_have_one_whole_jacobian():
    model = parse("g (double[n, 2] x) => (y) { y = Softmax <axis = 0> (x) }")
    check(model, [normal(3, 2)])


def test_an_option_picks_inputs_and_outputs():
    text = "g (double[2] a, double[2] b) => (p, q) { p = Add(a, b)  q = Mul(a, b) }"
    jacobian = interpreted(parse(text), "jacobian", derivatives_of=("q",), derivatives_by=("b",))
    _, _, block = jacobian([np.array([2.0, 3]), np.array([5.0, 7])])
    np.testing.assert_array_equal(block, [[2, 0], [0, 3]])
