"""Extents that values decide, against ONNX Runtime, with nothing, something and all selected."""

import json
import platform
import subprocess

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper
from small_models import (
    Input,
    floats,
    imported,
    normal,
    one_node,
    operations,
    parse,
    reference,
    refusal,
)

from rosec import api
from rosec.checking.expectations import in_rooms
from rosec.cli.main import main
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import Interpreter, interpret
from rosec.dialects.status import Status
from rosec.driver.probing.draws import Source, Style
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.harness.compare import Rule, compare
from rosec.harness.function import Function
from rosec.harness.program import StatusError
from rosec.harness.tools import find_command
from tests.fuzz.cases import Case
from tests.fuzz.trials import Bench, Trial

CONSTANTS = """<
    float zero = {0}, float one = {1}, int64 i0 = {0}, int64 i1 = {1},
    int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] a2 = {2}, int64[1] a3 = {3},
    int64[1] last = {-1}, int64[1] far = {9999999999}, int64[2] rows2 = {-1, 2},
    int64[3] images = {-1, 1, 3}, int64[4] pads = {1, 0, 2, 1},
    float[3, 3] w = {1, -2, 3, 0.5, 1, -1, 2, 0, 1}, float[1, 1, 2] taps = {1, -2}
>"""
SELECTED = """
    lead = Gather <axis = 1> (x, i0)   m = Greater(lead, zero)
    nz = NonZero(m)   at = Transpose(nz)   r = GatherND(x, at)   v = Gather <axis = 1> (r, i0)
"""
"""`r` holds the rows of `x` that start with a positive number, and `v` those numbers."""
OTHERS = "nm = Not(m) q = Compress <axis = 0> (x, nm)"
ASSIGNED = """
    h = MatMul(r, w)  t = Tanh(h)  flat = Reshape(t, last)
    column = Unsqueeze(m, a1)  whole = Shape(x)  wide = Expand(column, whole)
    nw = NonZero(wide)  cells = Transpose(nw)  n = Shape <end = 1> (cells)
    cut = Slice(flat, a0, n)  y = ScatterND(x, cells, cut)
"""
"""`x[m] = tanh(x[m] @ w)`, as PyTorch writes it."""
PAIRS = """
    a = Unsqueeze(lead, a1)  product = Mul(a, lead)  near = Less(product, zero)
    pairs = NonZero(near)  i = Gather(pairs, i0)  j = Gather(pairs, i1)
    xi = Gather(x, i)  xj = Gather(x, j)  d = Sub(xi, xj)  f = Tanh(d)  ic = Unsqueeze(i, a1)
"""
BODIES = {
    "assigned": ASSIGNED,
    "elements": """p = Greater(x, zero) n = NonZero(p) c = Transpose(n) e = GatherND(x, c)
        l = Log(e) y = ScatterND(x, c, l)""",
    "rows put back": "l = Sqrt(v) c = Unsqueeze(l, a1) s = Mul(r, c) y = ScatterND(x, at, s)",
    "sum": "y = ReduceSum(r, a0)",
    "product": "y = ReduceProd(r)",
    "gram": "l = Log(v) t = Transpose(r) y = MatMul(t, l)",
    "count": "y = Size(r)",
    "softmax": "s = Softmax <axis = 0> (r) y = ScatterND(x, at, s)",
    "running sum": "s = CumSum <reverse = 1> (r, i0) y = ScatterND(x, at, s)",
    "attention": "t = Transpose(r) s = MatMul(r, t) p = Softmax(s) y = MatMul(p, r)",
    "ranks": "n = Size(v) y = Range(i0, n, i1)",
    "rows": "y = Identity(r)",
    "coordinates": "p = Greater(x, zero) y = NonZero(p)",
    "repeated mask": "s = Shape(x) t = Concat <axis = 0> (a2, s) c = Unsqueeze(m, a1) "
    "e = Expand(c, t) y = NonZero(e)",
    "joined": f"{OTHERS} y = Concat <axis = 0> (r, x, q)",
    "columns joined": "y = Concat <axis = 1> (r, r)",
    "outer": f"{OTHERS} t = Transpose(q) p = MatMul(r, t) y = Reshape(p, last)",
    "twice": "b = Gather <axis = 1> (r, i1) p = Less(b, one) y = Compress <axis = 0> (r, p)",
    "twice put back": """b = Gather <axis = 1> (r, i1) p = Less(b, one) n = NonZero(p)
        c = Transpose(n) e = GatherND(r, c) g = Neg(e) s = ScatterND(r, c, g)
        y = ScatterND(x, at, s)""",
    "tail": "y = Slice(r, a1, far, a0, a2)",
    "last three": "k = Neg(a3) y = Slice(r, k, far)",
    "as many": "n = Shape(v) s = Slice(x, a0, n) y = Add(s, r)",
    "regrouped": "c = Concat <axis = 1> (r, r) y = Reshape(c, rows2)",
    "turned": "t = Transpose(r) y = Reshape(t, last)",
    "padded": "y = Pad(r, pads, one)",
    "tiled": "k = Concat <axis = 0> (a2, a1) y = Tile(r, k)",
    "sorted": "n = Shape(v) c = Concat <axis = 0> (v, lead) k = Add(n, a1) y, where = TopK(c, k)",
    "convolved": "e = Reshape(r, images) c = Conv(e, taps) y = ReduceSum(c, a0)",
    "cutoff": f'{PAIRS} y = ScatterND <reduction = "add"> (x, ic, f)',
    "messages": f"""{PAIRS} h = MatMul(f, up) t = Tanh(h) g = MatMul(t, middle) s = Add(g, t)
        o = MatMul(s, down) y = ScatterND <reduction = "add"> (x, ic, o)""",
    "last neighbour": f"{PAIRS} c = Cast <to = 1> (ic) s = Shape(f) e = Expand(c, s) "
    "y = ScatterND(x, ic, e)",
    "looked up": """c = Cast <to = 7> (lead) k = Compress(c, m) g = Gather(w, k)
        y = ScatterND(x, at, g)""",
    "first rows": "c = Cast <to = 7> (m) d = Add(c, c) n = ReduceSum(d) y = Slice(x, a0, n)",
    "length": "c = Cast <to = 7> (m) n = ReduceSum(c) s = Slice(x, a0, n) y = ReduceSum(s, a0)",
    "if any": """n = Size(v) any = Greater(n, i0) y = If(any) <
        then_branch = t () => (float a) { a = Gather(v, i0) },
        else_branch = e () => (float b) { b = Identity(one) }>""",
    "loop over rows": """n = Size(v) y = Loop(n, "", zero) <body = b (int64 t, bool c, float s)
        => (bool go, float next) {
            go = Identity(c) e = Gather(v, t) half = Add(s, s) next = Add(half, e) }>""",
    "mask in a loop": """three = Squeeze(a3) y = Loop(three, "", lead) <body = b
        (int64 t, bool c, float[n] s) => (bool go, float[n] next) {
            go = Identity(c) p = Greater(s, zero) np = NonZero(p) c1 = Transpose(np)
            e = GatherND(s, c1) less = Sub(e, one) next = ScatterND(s, c1, less) }>""",
    "distinct": "f = Floor(r) y = Unique(f)",
}
INTEGERS = {"count", "ranks", "coordinates", "repeated mask"}


def selecting(body, type="float"):
    model = parse(f"g (float[n, 3] x) => ({type} y) {CONSTANTS} {{ {SELECTED} {body} }}")
    for name, shape in {"up": (3, 16), "middle": (16, 16), "down": (16, 3)}.items():
        model.graph.initializer.append(numpy_helper.from_array(normal(*shape) / 4, name))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def selections(rows=7):
    """What is not selected is far out of range as an index, and has no logarithm."""
    x = normal(rows, 3)
    sizes = np.abs(x[:, 0]).clip(0.1, 2.5)
    for chosen in (x[:, 0] > 0, False, True, np.arange(rows) == 3):
        x = x.copy()
        x[:, 0] = np.where(chosen, sizes, -10 - sizes)
        yield [x]


def assert_agrees(model, calls, run=None, **options):
    module = imported(model, **options)
    interface = Interface.of(module)
    for inputs in calls:
        got = run(inputs) if run else interpret(module, inputs)
        wanted = in_rooms(interface, inputs, reference(model, inputs))
        comparison = compare([each.name for each in interface.outputs], got, wanted, Rule())
        assert comparison.passed, comparison.fault
    return module


@pytest.mark.parametrize("name", BODIES)
def test_operators_never_see_padding(name):
    assert_agrees(selecting(BODIES[name], "int64" if name in INTEGERS else "float"), selections())


def test_generated_code(target, build_model):
    body = f"""{PAIRS} forces = ScatterND <reduction = "add"> (x, ic, f)
        s = CumSum(r, i0) put = ScatterND(forces, at, s) y = Compress <axis = 0> (put, m)"""
    # With an open size, each empty form is compiled too.
    dims = {} if target == "llvm" else {"n": 7} if target == "mcu" else {"n": 7, "y_dim0": 9}
    program = build_model(model := selecting(body), target, dims=dims)
    assert_agrees(model, selections(), program.run, dims=dims, fixed_shapes=target == "mcu")


def test_layers_on_pairs_skip_the_padding():
    module = assert_agrees(selecting(BODIES["messages"]), selections(20))
    assert {op.type.shape[0] for op in module.walk() if op.name == "nn.contract"} == {64}


@pytest.mark.parametrize("name", ["sum", "rows", "joined", "messages", "distinct", "if any"])
def test_no_rows_at_all(name):
    assert_agrees(selecting(BODIES[name]), [[normal(0, 3)]], dims={"n": 0})


@pytest.mark.parametrize(
    "count", ["n = Shape <end = 1> (cells)", "c = Cast <to = 7> (wide) n = ReduceSum(c)"]
)
def test_a_mask_that_is_scattered_back_is_a_select(count):
    model = selecting(ASSIGNED.replace("n = Shape <end = 1> (cells)", count))
    assert not {"nn.gather", "nn.scatter", "nn.scan"} & {*operations(imported(model))}
    manifest = json.loads(api.compile_model(model, api.Options("c", name="net")).files["net.json"])
    assert manifest["functions"]["run"]["batch"] == "n"


def test_derivatives_ignore_what_is_not_selected():
    function = api.jit(selecting(BODIES["elements"]), api.Options("llvm", derivatives=("vjp",)))
    x = floats(2, 0, -1, 0.5, 4, -3).reshape(2, 3)
    _, gradient = function.vjp(x, np.ones_like(x))
    np.testing.assert_allclose(gradient.ravel(), [0.5, 1, 1, 2, 0.25, 1], rtol=1e-6)


POOLED = """g (float[nodes] x, int64[nodes] graph) => (float[graphs] y) <int64[1] one = {{1}}> {{
    top = ReduceMax(graph)  rows = Add(top, one)  zeros = ConstantOfShape(rows)
    sums = ScatterElements <reduction = "add"> (zeros, graph, x)  y = {}
}}"""


def test_an_output_without_a_bound_gets_the_room_that_it_asks_for():
    function = api.jit(parse(POOLED.format("Identity(sums)")))
    y, used = function(floats(1, 2, 4), [4, 0, 4])
    assert (y.tolist(), used.tolist()) == ([2, 0, 0, 0, 5], [5])


@pytest.mark.parametrize(
    ("result", "dims", "groups"),
    [("Identity(sums)", {}, 10), ("Gather(sums, graph)", {}, 10), ("Neg(sums)", {"graphs": 3}, 3)],
)
def test_drawn_indices_make_several_groups_within_the_room(result, dims, groups):
    source = Source(Subject(imported(parse(POOLED.format(result)), dims={"nodes": 32, **dims})))
    drawn = {index for _ in range(9) for index in source.draw(Style())[0][1]}
    assert drawn == {*range(groups)}


def test_firmware_needs_a_bound(build_model):
    model, options = parse(POOLED.format("Identity(sums)")), {"nodes": 3}
    assert "--dim graphs=N" in refusal(model, dims=options, fixed_shapes=True)
    program = build_model(model, "mcu-host", dims={**options, "graphs": 4})
    y, used = program.run([floats(1, 2, 4), np.array([2, 0, 2])])
    assert (y.tolist(), used.tolist()) == ([2, 0, 5, 0], [3])
    with pytest.raises(StatusError) as error:
        program.run([floats(1, 2, 4), np.array([4, 0, 2])])
    assert error.value.status == Status.ERROR_ROOM


@pytest.mark.parametrize("way", ["jit", "c", "fortran"])
def test_hosts_allocate_for_an_inner_extent_without_a_bound(build_model, way):
    model, x = parse(POOLED.format("Gather(sums, graph)")), floats(1, 2, 4)
    calls = [[x, np.array([last, 0, last])] for last in (2, 3, 9, 100_000)]
    module = assert_agrees(model, calls, build_model(model, way).run)
    assert interpret(module, calls[-1])[0].tolist() == [5, 2, 5]


def test_a_growing_room_combines_with_options():
    cpus = "x86-64,x86-64-v3" if platform.machine() == "x86_64" else "native"
    options = api.Options("llvm", cpu=cpus, derivatives=("vjp",), dims={"nodes": 3})
    model, x = parse(POOLED.format("Gather(sums, graph)")), floats(1, 2, 4)
    y, gradient = Function(api.compile_model(model, options)).vjp(
        x, [50, 0, 50], floats(1, 10, 100)
    )
    assert (y.tolist(), gradient.tolist()) == ([5, 2, 5], [101, 10, 101])


def test_a_try_with_too_little_room_leaves_the_state_alone():
    text = POOLED.format("Gather(sums, graph) f = Cast <to = 1> (one) z = Add(x, f)")
    options = api.Options("llvm", dims={"nodes": 3}, state={"x": "z"}, weights="file")
    counting = api.jit(parse(text.replace(" y)", " y, float[3] z)", 1)), options)
    assert [counting([70, 0, 70]).tolist() for _ in range(3)] == [[0] * 3, [2, 1, 2], [4, 2, 4]]


SCALED = """g (float[n] x, int64[n] times) => (float y) <int64 i0 = {0}, int64 i1 = {1}> {
    sum = ReduceSum <keepdims = 0> (times)  total = Mul(sum, sum)  own = Range(i0, total, i1)
    real = Cast <to = 1> (own)  first = Gather(x, i0)  angles = Mul(real, first)  t = Tanh(angles)
    y = ReduceSum <keepdims = 0> (t) }"""


def test_every_stage_and_verify_grow_the_room(tmp_path):
    feed = {"x": floats(0.01, 2), "times": np.array([9, 8])}
    with Bench() as bench:
        (trial,) = bench.run([Trial(Case(parse(SCALED), [feed], {}, {}), "llvm", "all")])
    assert trial.verdict == "passed", trial
    onnx.save(parse(SCALED), path := tmp_path / "scaled.onnx")
    assert main(["verify", str(path), "--target=llvm", "--dim", "n=40"]) == 0


def test_an_inner_extent_that_is_too_large_or_has_a_given_bound():
    model, x = parse(POOLED.format("Gather(sums, graph)")), floats(1, 2, 4)
    function = api.jit(model)
    for last, status in ((2**39, Status.ERROR_MEMORY), (-3, Status.ERROR_SHAPE)):
        with pytest.raises(StatusError) as error:
            function(x, [last] * 3)
        assert error.value.status == status
    name = "extent_ConstantOfShape_zeros"
    assert f"--dim {name}=N" in refusal(model, dims={"nodes": 3}, fixed_shapes=True)
    module = assert_agrees(model, [[x, np.array([9, 0, 9])]], dims={name: 10})
    with pytest.raises(RosecError, match="not enough memory"):
        interpret(module, [x, np.array([10, 0, 9])])
    assert "no symbolic dimension 'extent_other'" in refusal(model, dims={"extent_other": 10})


def test_fortran_takes_the_room_from_the_array(tmp_path):
    artifact = api.compile_model(selecting("y = Identity(r)"), api.Options("fortran", name="net"))
    for name, content in artifact.files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "main.f90").write_text("""
        use net
        use iso_fortran_env
        real :: x(3, 4), y(3, 3), short(3, 1), none(3, 0)
        integer(int64) :: used(1)
        integer :: stat
        x = reshape([1, 2, 3, -1, 0, 0, 4, 5, 6, -2, 0, 0], shape(x))
        call net_run(x, none, used, stat=stat); print *, stat, used
        call net_run(x, short, used, stat=stat); print *, stat, used
        call net_run(x, y, used, stat=stat); print *, stat, used, nint(y)
        end""")
    build = [*find_command("gfortran"), "-fcheck=all", "net.f90", "main.f90"]
    subprocess.run(build, cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    assert [*map(int, printed.split())] == [15, 2, 15, 2, 0, 2, 1, 2, 3, 4, 5, 6, 0, 0, 0]


REPEATED = """g (float[graphs, 2] x, int64[graphs] times, float[nodes, 2] z) => (float[nodes, 2] y)
    <int64[1] one = {1}, int64[1] two = {2}, int64[2] rows = {-1, 2}> {
    n = Shape(times)  ones = ConstantOfShape <value = int64[1] {1}> (n)
    counts = SplitToSequence(times, ones)  pieces = SplitToSequence(x, ones)  none = SequenceEmpty()
    all = Loop(n, "", none) <body = b (int64 t, bool c, seq(float) s)
        => (bool go, seq(float) more) {
        go = Identity(c)  count = SequenceAt(counts, t)  piece = SequenceAt(pieces, t)
        u = Unsqueeze(piece, one)  shape = Concat <axis = 0> (one, count, two)
        e = Expand(u, shape)  r = Reshape(e, rows)  more = SequenceInsert(s, r) }>
    joined = ConcatFromSequence <axis = 0> (all)  y = Mul(z, joined)
}"""


@pytest.mark.parametrize("dims", [{}, {"graphs": 4, "nodes": 5}])
def test_repeat_interleave(dims):
    def call(*times):
        return [normal(4, 2), np.array(times), normal(5, 2)]

    calls = [call(2, 0, 1, 2), call(0, 0, 5, 0), call(5, 0, 0, 0)]
    module = assert_agrees(parse(REPEATED), calls, dims=dims)
    for wrong in (call(2, 0, 1, 1), call(2, 2, 1, 1), call(6, -1, 0, 0)):
        with pytest.raises(RosecError, match="shapes do not suit"):
            interpret(module, wrong)


def test_drawn_repeats_add_up():
    source = Source(Subject(imported(model := parse(REPEATED))))
    for graphs, nodes in ((1, 9), (5, 2), (70, 11)):
        (inputs,) = source.of_sizes(Style(), {"graphs": graphs, "nodes": nodes})
        assert reference(model, inputs)[0].shape == (inputs[1].sum(), 2) == (nodes, 2)


@pytest.mark.thorough
def test_verify_draws_repeats_that_add_up(tmp_path, capsys):
    onnx.save(parse(REPEATED), path := tmp_path / "repeated.onnx")
    assert main(["verify", str(path), "--target=llvm"]) == 0
    assert "graphs=512" in capsys.readouterr().out


def largest_tensor(module, **sizes):
    types = (x.type for op in module.walk() for x in op.results if hasattr(x.type, "shape"))
    return max(Interpreter(sizes).number(each.size) for each in types)


COMPARED = """g (int64[n] ends, int64[n] times) => (int64[total] y)
    <int64 i0 = {{0}}, int64 i1 = {{1}}, int64[1] a0 = {{0}}, int64[1] a1 = {{1}}> {{
    sum = ReduceSum <keepdims = 0> (times)  own = Range(i0, sum, i1)
    column = Unsqueeze(own, a1)  tall = Unsqueeze(ends, a1)  passed = {}({})
    ones = Cast <to = 7> (passed)  y = ReduceSum <keepdims = 0> (ones, {}) }}"""


@pytest.mark.parametrize("comparison", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
@pytest.mark.parametrize(("operands", "axis"), [("own, tall", "a0"), ("ends, column", "a1")])
def test_repeats_are_not_compared_with_each_position(comparison, operands, axis):
    model = parse(COMPARED.format(comparison, operands, axis))
    ends = np.array([3, 0, -(2**63), 3, 2**63 - 1, 6, 5, -1])
    module = assert_agrees(model, [[ends, np.int64(np.arange(8) < n)] for n in (6, 1)])
    assert largest_tensor(module, n=1000, total=3000) < 4000


def test_flattened_rows_without_a_bound_take_linear_memory():
    model = parse("""g (float[n, width] x, int64[n] times) => (int64[all] y)
        <int64 i0 = {0}, int64 i1 = {1}> {
        sum = ReduceSum <keepdims = 0> (times)  own = Range(i0, sum, i1)  picked = Mod(own, sum)
        rows = Gather(x, picked)  values, firsts, y = Unique <sorted = 0> (rows) }""")
    x, times = np.floor(normal(4, 50)), np.array([1, 0, 2, 0])
    y, used = api.jit(model)(x, times)
    assert np.array_equal(y, *reference(model, [x, times])) and used.tolist() == [150]
    assert largest_tensor(imported(model), n=4, width=50, all=150) < 200


def test_a_running_sum_is_drawn_from_data():
    model = parse("""g (int64[4] times) => (int64[total] y)
        <int64 i0 = {0}, int64 i1 = {1}, int64 last = {-1}> {
        ends = CumSum(times, i0)  total = Gather(ends, last)  y = Range(i0, total, i1) }""")
    assert_agrees(model, [[np.array([2, 0, 1, 3])]])


@pytest.mark.parametrize(("diagonal", "pairs"), [(-1, 45), (0, 55), (-5, None)])
def test_pairs_follow_from_sizes(diagonal, pairs):
    model = parse(f"""g (float[n] x) => (int64[2, pairs] y) <int64 k = {{{diagonal}}}> {{
        n = Shape(x)  s = Concat <axis = 0> (n, n)
        ones = ConstantOfShape <value = float[1] {{1}}> (s)
        t = Trilu <upper = 0> (ones, k)  y = NonZero(t) }}""")
    module = assert_agrees(model, [[normal(n)] for n in (1, 2, 10)])
    y, *used = interpret(module, [normal(10)])
    assert (y.shape[1], len(used)) == ((pairs, 0) if pairs else (100, 1))


def test_a_hardmax_selects_one_row():
    body = "h = Hardmax(lead) b = Cast <to = 9> (h) y = Compress <axis = 0> (x, b)"
    assert Interface.of(assert_agrees(selecting(body), selections())).outputs[-1].shape == (1, 3)


@pytest.mark.parametrize("sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
def test_unique(sorted, axis):
    x = floats(2, 1, 2, 0, 0, 0, 2, 1, 2, 2, -1, 2).reshape(4, 3)
    model, _ = one_node("Unique", Input(x, ["n", 3]), outputs=4, sorted=sorted, **axis)
    assert_agrees(model, [[x], [x * 0], [normal(5, 3)], [x[:1]]])


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("most", [[3], Input([20])])
def test_non_max_suppression(centred, most):
    boxes, scores = Input(normal(2, 9, 4) + centred), Input(normal(2, 3, 9).round(1))
    operands = (boxes, scores, most, floats(0.1), Input(floats(0)))
    model, inputs = one_node("NonMaxSuppression", *operands, center_point_box=centred)
    assert_agrees(model, [[*inputs[:-1], floats(least)] for least in (0, -9, 9)])


SQUEEZED = """g (float[batch, 3, n] x) => (float[batch, m] y)
    <int64[1] last = {{-1}}, int64[1] one = {{1}}, float[3, 2] w = {{1, 2, 3, 4, 5, 6}}> {{
    n = Shape <start = 2> (x)  single = Equal(n, one)
    s = If(single) <then_branch = t () => (float[batch, 3] a) {{ a = Squeeze(x, last) }},
                    else_branch = e () => (float[batch, 3, n] b) {{ b = Identity(x) }}>
    {}
}}"""


@pytest.mark.parametrize(
    ("rest", "taken", "refused"),
    [
        ("b0 = Shape <end = 1> (x) r = Concat <axis = 0> (b0, last) y = Reshape(s, r)", [1, 4], []),
        ("y = ReduceSum <keepdims = 0> (s, last)", [4], [1]),
        ("t = Transpose <perm = [0, 1]> (s) y = MatMul(t, w)", [1], [4]),
    ],
)
def test_an_if_that_only_squeezes(rest, taken, refused):
    model = parse(SQUEEZED.format(rest))
    module = imported(model)
    for n in taken:
        inputs = [normal(2, 3, n)]
        np.testing.assert_allclose(interpret(module, inputs), reference(model, inputs), rtol=1e-5)
    for n in refused:
        with pytest.raises(RosecError, match="squeezes"):
            interpret(module, [normal(2, 3, n)])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "b = Concat <axis = 0> (a1, a1, last) e = Reshape(v, b) y = Conv(e, taps)",
            "meet padding",
        ),
        ('y = Einsum <equation = "i,j->j"> (v, lead)', "one operand alone"),
        ("n = Shape(v) y = Slice(x, a0, far, a0, n)", "values decide it"),
        ("c = Cast <to = 7> (lead) k = ReduceMax(c) y = CumSum(x, k)", "axis must be fixed"),
        (
            "p = ReduceMax(lead) d = Greater(p, zero) y = If(d) <"
            "then_branch = t () => (float a) { a = Identity(r) },"
            "else_branch = e () => (float b) { b = Identity(x) }>",
            "in each branch",
        ),
    ],
)
def test_refusals_give_one_cause(body, cause):
    message = refusal(selecting(body))
    assert cause in message
    assert len(message.splitlines()) == 2
    assert "--bind" not in message


RECORDING = """g (float[4] x, float[4] sum) => (float[4] next, float[found] y) <float limit = {2}> {
    next = Add(sum, x)  over = Greater(next, limit)  y = Compress(next, over) }"""


def test_a_call_with_too_little_room_leaves_the_state_alone(build_model):
    program = build_model(parse(RECORDING), state={"sum": "next"}, dims={"found": 2})
    assert [y.tolist() for y in program.step([floats(3, 0, 1, 0)])] == [[3, 0], [1]]
    with pytest.raises(StatusError, match="too little room"):
        program.step([floats(9, 9, 9, 9)])
    assert [y.tolist() for y in program.step([floats(1, 0, 2, 0)])] == [[4, 3], [2]]
    with pytest.raises(RosecError, match="values decide that of 'y'"):
        build_model(parse(RECORDING), state={"sum": "y"}, dims={"found": 4})


def test_verify_takes_a_state_beside_a_room(tmp_path):
    onnx.save(parse(RECORDING), path := tmp_path / "recording.onnx")
    assert main(["verify", str(path), "--target=llvm", "--state", "sum=next"]) == 0


def test_options_that_need_shapes_from_sizes():
    with pytest.raises(RosecError, match="--derivatives needs outputs whose shapes follow"):
        api.compile_model(selecting("y = Identity(r)"), api.Options("c", derivatives=("jvp",)))


def test_noise_and_a_dropped_output_combine_with_a_room(build_model):
    source = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[n] x) => (float[n] other, float[k] y) <float zero = {0}> {
            other = Neg(x)  u = RandomUniformLike(x)  v = Add(x, u)
            m = Greater(x, zero)  y = Compress(v, m) }""")
    x = np.float32([10, -1, 30])
    y, used = build_model(source, output_only=["y"]).run([x, np.array(7)])
    assert used.tolist() == [2] and np.floor(y).tolist() == [10, 30, 0] and (y[:2] % 1).all()
