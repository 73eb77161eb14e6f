"""What a mask leaves out has no part in a derivative, whatever it holds."""

import numpy as np
import pytest
from derived import assert_near, interpreted, normal, parse

from rosec import api
from rosec.dialects.interpreter import interpret
from rosec.driver.compilation import import_function

CHOSEN = np.array([False, True, False, False, True, True, False, True, False])
FILLS = [np.nan, np.inf, -np.inf, 1e200, -1, 0]
WEIGHTS = {
    **{"W": (4, 4), "B": (4,), "K": (2, 2, 2), "GATES": (1, 12, 2), "AGAIN": (1, 12, 4)},
    **{"ZERO": 0.0, "AT": 0, "FIRST": [0], "SECOND": [1], "BACK": [-1], "START": [-99]},
    **{"SWAP": [2, 0, 3, 1], "FLAT": [-1, 4], "SQUARE": [-1, 2, 2], "ROOT": 1.5},
}
ROWS = {
    "root": "c = Slice(z, FIRST, SECOND, SECOND)  r = Sqrt(c)  s = Mul(r, z)  f = Gemm(s, W, B)",
    "power": "p = Pow(z, ROOT)  l = Log(z)  s = Div(l, p)  f = MatMul(s, W)",
    "layers": "h = Gemm(z, W, B)  t = Tanh(h)  f = MatMul(t, W)",
    "size": "a = Abs(z)  f = Mul(a, B)",
    "columns": "r = Sqrt(z)  g = Gather<axis=1>(r, SWAP)  f = MatMul(g, W)",
    "normalised": "n = LayerNormalization(z, B, B)  h = MatMul(n, W)  f = Softmax(h)",
    "convolved": """r = Log(z)  i = Reshape(r, SQUARE)  c = Conv<pads=[1,0]>(i, K)  t = Tanh(c)
        p = MaxPool<kernel_shape=[2], pads=[0,1]>(t)  f = Reshape(p, FLAT)""",
    "centred": """r = Sqrt(z)  a = ReduceMean(r, FIRST)  b = ReduceMax(r, FIRST)  d = Sub(r, a)
        q = Div(d, b)  f = MatMul(q, W)""",
    "attending": """h = MatMul(z, W)  t = Transpose(z)  s = MatMul(h, t)  p = Softmax(s)
        f = MatMul(p, h)""",
    "flipped": "r = Sqrt(z)  h = MatMul(r, W)  f = Slice(h, BACK, START, FIRST, BACK)",
    "summed_up": "r = Sqrt(z)  h = MatMul(r, W)  f = CumSum(h, AT)",
    "recurrent": """i = Reshape(z, SQUARE)  s = Transpose<perm=[1,0,2]>(i)
        all, last = GRU<hidden_size=4>(s, GATES, AGAIN)  f = Squeeze(last, FIRST)""",
}
"""Each computes `f` from the rows `z`."""
ACROSS_ROWS = ("centred", "attending", "flipped", "summed_up")
SELECTIONS = {
    "rows": """at = NonZero(m)  rows = Transpose(at)  z = GatherND(x, rows)  {}
        shape = Shape(x)  none = Expand(ZERO, shape)  y = ScatterND(none, rows, f)""",
    "where": """z = Identity(x)  {}  column = Unsqueeze(m, SECOND)  shape = Shape(x)
        flags = Expand(column, shape)  y = Where(flags, f, ZERO)""",
}


def network(body, x="double[n,4]", m="bool[n]", y="double[n,4]", **weights):
    used = {name: w for name, w in (WEIGHTS | weights).items() if name in body}
    return parse(f"g ({x} x, {m} m) => ({y} y) {{ {body} }}", **used)


def filled(x, flags, fill):
    return np.where(flags.reshape(-1, *[1] * (x.ndim - 1)), x, fill)


def check_rows(name, selection, function):
    """Against the network without a mask, on the chosen rows alone."""
    masked = interpreted(network(SELECTIONS[selection].format(ROWS[name])), function)
    plain = interpreted(network(f"z = Identity(x)  {ROWS[name]}  y = Identity(f)"), function)
    x = np.abs(normal(9, 4)) + 0.25
    seeds = [normal(9, 4, seed=k + 1) for k in range({"hvp": 2, "hessian": 0}.get(function, 1))]
    want = plain([x[CHOSEN], CHOSEN[CHOSEN], *(each[CHOSEN] for each in seeds)])[-1]
    if function != "gradient":
        want, rows = np.zeros((9, *want.shape[1:])), want
        want[CHOSEN] = rows
    for fill in FILLS:
        x, *seeds = (filled(each, CHOSEN, fill) for each in (x, *seeds))
        assert_near(masked([x, CHOSEN, *seeds])[-1], want, 1e-12)


@pytest.mark.parametrize("function", ["gradient", "hvp"])
@pytest.mark.parametrize("name", ROWS)
def test_the_other_rows_add_nothing(name, function):
    check_rows(name, "rows", function)


@pytest.mark.parametrize("name", [name for name in ROWS if name not in (*ACROSS_ROWS, "recurrent")])
def test_nor_do_those_of_a_where(name):
    check_rows(name, "where", "vjp")


def test_a_hessian_is_zero_in_the_other_rows():
    check_rows("root", "rows", "hessian")


def test_a_jacobian_by_rows_is_zero_in_the_other_rows():
    body = """r = Sqrt(x)  h = MatMul(r, W)  s = ReduceSum<keepdims=0>(h, SECOND)
        y = Where(m, s, ZERO)"""
    x, w = np.abs(normal(9, 4)), normal(4, 4)
    jacobian = interpreted(network(body, y="double[n]", W=w), "jacobian")
    for fill in FILLS:
        want = filled(w.sum(1) / 2 / np.sqrt(x), CHOSEN, 0)
        assert_near(jacobian([filled(x, CHOSEN, fill), CHOSEN])[-1], want, 1e-12)


def test_a_loss_learns_from_the_chosen_rows_alone():
    body, x = "h = MatMul(z, W)  f = Tanh(h)", normal(9, 4)
    model = network(SELECTIONS["rows"].format(body), W=(w := normal(4, 4)))
    loss = import_function(model, api.Options("llvm", train=True), "mse")
    given = [filled(x, CHOSEN, np.nan), CHOSEN, np.zeros_like(x), np.ones_like(x), np.ones(2)]
    y = np.tanh(x[CHOSEN] @ w)
    assert_near(interpret(loss, given)[-1], (x[CHOSEN].T @ (2 * y * (1 - y * y))).ravel(), 1e-12)


def differences(run, x, others, u):
    def total(moved):
        return (run([moved, *others])[0] * u).sum()

    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(total(x + h) - total(x - h)) / 2e-6 for h in steps], x.shape)


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("c = Conv(r, K)  t = Tanh(c)  f = Conv<dilations=[2]>(t, K)", 8),
        ("c = Conv<strides=[2], pads=[1,1]>(r, K)  f = Mul(c, c)", 6),
        ("p = AveragePool<kernel_shape=[3], strides=[2]>(r)  f = Log(p)", 5),
        ("f = Slice(r, BACK, START, BACK, STEP)", 4),
    ],
    ids=["convolutions", "strides", "pool", "slice"],
)
def test_only_the_pixels_that_a_chosen_one_reads_count(body, count):
    shapes = "double[1,2,11]", f"bool[{count}]", f"double[1,2,{count}]"
    model = network(f"r = Sqrt(x)  {body}  y = Where(m, f, ZERO)", *shapes, STEP=[-3])
    x, m, u = np.abs(normal(1, 2, 11)) + 0.25, np.arange(count) % 7 == 1, normal(1, 2, count)
    want, vjp = differences(interpreted(model, "run"), x, [m], u), interpreted(model, "vjp")
    assert 0 < np.count_nonzero(want) < want.size
    for fill in FILLS:
        assert_near(vjp([np.where(want == 0, fill, x), m, u])[-1], want, 1e-7)


def test_a_mask_may_compare_what_it_selects():
    body = "q = Mul(x, x)  s = ReduceSum(q, SECOND)  r = Sqrt(s)  c = Greater(r, ZERO)"
    vjp = interpreted(network(f"{body}  y = Where(c, r, ZERO)", y="double[n,1]"), "vjp")
    x = normal(9, 4)
    want = filled(x / np.linalg.norm(x, axis=1, keepdims=True), CHOSEN, 0)
    for fill in (0, np.nan):
        assert_near(vjp([filled(x, CHOSEN, fill), CHOSEN, np.ones((9, 1))])[-1], want, 1e-12)


def test_a_fill_value_may_pass_a_layer_that_is_read_in_full():
    model = parse(
        """g (double[n,4] x, bool[n,1] m) => (double[n,4] y, double[n,4] h) {
            h = MatMul(x, W)  t = Tanh(h)  y = Where(m, t, ZERO) }""",
        W=(w := normal(4, 4)),
        ZERO=0.0,
    )
    x, u = normal(9, 4), normal(9, 4, seed=1)
    vjp = interpreted(model, "vjp", derivatives_of=("y",))
    want = filled((u / np.cosh(x @ w) ** 2) @ w.T, CHOSEN, 0)
    assert_near(vjp([filled(x, CHOSEN, np.nan), CHOSEN[:, None], u])[-1], want, 1e-12)


@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_field_among_the_weights_may_hold_fill_values(fill):
    depth, x = np.abs(normal(9, 4)), normal(9, 4)
    body = "r = Reciprocal(DEPTH)  f = Mul(x, r)  y = Where(m, f, ZERO)"
    model = network(
        body, "double[9,4]", "bool[9,1]", "double[9,4]", DEPTH=filled(depth, CHOSEN, fill)
    )
    got = interpreted(model, "vjp")([x, CHOSEN[:, None], np.ones_like(x)])[-1]
    assert_near(got, filled(1 / depth, CHOSEN, 0), 1e-12)


def test_the_forces_of_the_pairs_within_a_cutoff():
    """Their layers run in blocks, inside a loop."""
    body = """a = Unsqueeze(x, FIRST)  b = Unsqueeze(x, SECOND)  d = Sub(a, b)  q = Mul(d, d)
        s = ReduceSum<keepdims=0>(q, BACK)  near = Less(s, LIMIT)  once = Trilu(near, ONE)
        at = NonZero(once)  pairs = Transpose(at)  z = GatherND(s, pairs)  c = Unsqueeze(z, SECOND)
        r = Sqrt(c)  h = MatMul(r, UP)  t = Tanh(h)  e = MatMul(t, DOWN)  f = Div(e, r)
        y = ReduceSum<keepdims=0>(f)"""
    model = network(body, y="double", LIMIT=6.0, ONE=1, UP=(1, 32), DOWN=(32, 1))
    x, m, u = normal(5, 4), CHOSEN[:5], np.array(1.0)
    want = differences(interpreted(model, "run"), x, [m], u)
    assert want.any()
    assert_near(interpreted(model, "vjp")([x, m, u])[-1], want, 1e-7)
