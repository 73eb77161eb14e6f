"""What callers really pass: the same array twice, indices from 1, huge reals, and nothing."""

import numpy as np
import pytest
from callers import HOSTS, library, link, model, run
from fortran_callers import call, on_compilers
from fortran_callers import library as fortran_library

from rosec import api
from rosec.errors import RosecError
from rosec.harness.tools import STRICT_C, find_tool, run_tool

on_hosts = pytest.mark.parametrize("host", HOSTS)

ROTATE = """g (float[batch, 3] x) => (float[batch, 3] y)
    <float[3, 3] w = {0, 1, 0, 0, 0, 1, 1, 0, 0}> { p = MatMul(x, w) y = Add(p, x) }"""
CHECK_ROTATED = """
static float cells[3 * 1002];
static void fill(void) { int i; for (i = 0; i < 3 * 1002; i++) cells[i] = (float)i; }
static void check_stepped_once(int count) {
    int i;
    for (i = 0; i < 3 * count; i++) CHECK((int)cells[i] == i + i / 3 * 3 + (i + 2) % 3);
}"""


@on_hosts
def test_an_output_may_be_exactly_an_input(tmp_path, host):
    run(
        link(
            [library(tmp_path, model(ROTATE), host, parallel=True)],
            CHECK_ROTATED
            + """
int main(void) {
    int count;
    for (count = 1; count <= 1000; count += count < 140 ? 1 : 43) {
        fill();
        CHECK(net_run(count, cells, cells) == NET_OK);
        check_stepped_once(count);
        fill();
        CHECK(net_run_parallel(count, cells, cells) == NET_OK);
        check_stepped_once(count);
    }
    fill();
    CHECK(net_run(1000, cells, cells + 3) == NET_ERROR_OVERLAP);
    CHECK(net_run_parallel(1000, cells + 1, cells) == NET_ERROR_OVERLAP);
    CHECK(net_run(2, cells, cells + 5) == NET_ERROR_OVERLAP && cells[5] == 5);
    CHECK(net_run(2, cells, cells + 6) == NET_OK && net_run(2, cells + 6, cells) == NET_OK);
}""",
            "-fopenmp",
        )
    )


def many(count):
    """Output n is input n less the next."""

    def names(stem):
        return ", ".join(f"float[batch, 2] {stem}{n}" for n in range(count))

    body = " ".join(f"y{n} = Sub(x{n}, x{(n + 1) % count})" for n in range(count))
    return model(f"g ({names('x')}) => ({names('y')}) {{ {body} }}")


def firmware(folder, source, text, **options):
    api.compile_model(source, api.Options("mcu", name="net", **options)).write(folder / "net")
    run_tool("cc", [find_tool("cc"), *STRICT_C, "-O2", "-c", "net.c"], folder / "net")
    run_tool("ar", ["ar", "rcs", "libnet.a", "net.o"], folder / "net")
    return link([folder / "net"], text)


@pytest.mark.parametrize("count", [2, 7], ids=["pair by pair", "in a loop"])
def test_outputs_may_be_other_inputs_but_not_each_other(tmp_path, target, count):
    def called(*outputs):
        inputs = [f"a[{n}]" for n in range(count)]
        return f"net_run({', '.join(['100'] * (target != 'mcu') + inputs + [*outputs])})"

    shifted = [f"a[{(n + 1) % count}]" for n in range(count)]
    apart = [f"a[{count + n}]" for n in range(count)]
    text = f"""
static float a[{2 * count + 1}][200];
int main(void) {{
    int n, i;
    for (n = 0; n < {count}; n++) for (i = 0; i < 200; i++) a[n][i] = (float)(n * n * i);
    CHECK({called(*apart[:-1], apart[0])} == NET_ERROR_OVERLAP);
    CHECK({called(*shifted[:-1], shifted[0])} == NET_ERROR_OVERLAP);
    CHECK({called("a[0] + 1", *apart[1:])} == NET_ERROR_OVERLAP);
    CHECK({called(*shifted)} == NET_OK);
    for (n = 0; n < {count}; n++) for (i = 0; i < 200; i++) {{
        const int next = (n + 1) % {count};
        CHECK((int)a[next][i] == (n * n - next * next) * i);
    }}
}}"""
    if target == "mcu":
        run(firmware(tmp_path, many(count), text, dims={"batch": 100}))
    else:
        run(link([library(tmp_path, many(count), target)], text))


def test_firmware_steps_an_array_in_place(tmp_path):
    run(
        firmware(
            tmp_path,
            model(ROTATE),
            CHECK_ROTATED
            + """
int main(void) {
    fill();
    CHECK(net_run(cells, cells + 3) == NET_ERROR_OVERLAP);
    CHECK(net_run(cells, cells) == NET_OK);
    check_stepped_once(1000);
}""",
            dims={"batch": 1000},
        )
    )


@on_compilers
@pytest.mark.parametrize("layout", ["reversed", "onnx"])
def test_fortran_steps_its_cells_in_place(tmp_path, compiler, layout):
    fortran_library(tmp_path, model(ROTATE), compiler, flags=None, checks=False, layout=layout)
    shape, axis = ("3, 1000", 1) if layout == "reversed" else ("1000, 3", 2)
    call(
        tmp_path,
        compiler,
        f"""\
  real(real32) :: x({shape}), expected({shape})
  real(real64) :: wide({shape})
  integer :: i
  x = reshape([(real(i, real32), i = 1, 3000)], shape(x))
  wide = x
  expected = x + cshift(x, -1, {axis})
  call net_run(x, x)
  call net_run(wide, wide)
  call check(all(nint(x) == nint(expected)) .and. all(nint(wide) == nint(expected)), "in place")""",
        "-O2",
    )


@on_compilers
def test_fortran_is_told_of_an_overlap(tmp_path, compiler):
    fortran_library(tmp_path, model(ROTATE), compiler)
    call(
        tmp_path,
        compiler,
        """\
  real(real32) :: x(3, 101) = 1
  call net_run(x(:, :100), x(:, 2:), stat, message)
  call check(stat == NET_ERROR_OVERLAP .and. index(message, "overlaps") > 0, message)""",
    )


INDEXED = {
    "Gather": "g (float[3, 2] x, int64[2] i) => (float[2, 2] y) { y = Gather(x, i) }",
    "GatherElements": "g (float[3] x, int64[2] i) => (float[2] y) { y = GatherElements(x, i) }",
    "GatherND": "g (float[3] x, int64[2, 1] i) => (float[2] y) { y = GatherND(x, i) }",
    "ScatterElements": """g (float[3] x, int64[2] i) => (float[3] y) <float[2] u = {7, 8}>
        { y = ScatterElements(x, i, u) }""",
    "ScatterND": """g (float[3] x, int64[2, 1] i) => (float[3] y) <float[2] u = {7, 8}>
        { y = ScatterND(x, i, u) }""",
}


@pytest.mark.parametrize("operator", INDEXED)
@pytest.mark.parametrize("way", ["fortran", "jit", "c", "mcu-host"])
def test_an_index_out_of_range_gets_a_status(build_model, operator, way):
    program = build_model(model(INDEXED[operator]), way)
    table, indices = program.manifest.inputs
    x = np.arange(np.prod(table.shape), dtype=np.float32).reshape(table.shape)

    def gathered(*given):
        return program.run([x, np.array(given).reshape(indices.shape)])[0].tolist()

    assert gathered(-3, 2) == (x[[0, 2]].tolist() if "Gather" in operator else [7, 1, 8])
    for wrong in (3, -4, 2**32, -(2**63)):
        with pytest.raises(RosecError, match="indices start at 0"):
            gathered(1, wrong)


def test_an_index_that_is_proved_is_not_checked():
    def is_checked(index):
        source = model(f"""g (float[3] table, float[4, 3] x, int64[4] given) => (float[4] y)
            {{ i = {index} y = Gather(table, i) }}""")
        files = api.compile_model(source, api.Options("c", name="net")).files
        return b"NET_ERROR_INDEX" in files["net.c"]

    assert not is_checked("ArgMax<axis = 1, keepdims = 0>(x)")
    assert is_checked("Identity(given)")


@on_compilers
def test_a_real64_that_overflows_the_model_gets_a_status(tmp_path, compiler):
    fortran_library(tmp_path, model(ROTATE), compiler)
    call(
        tmp_path,
        compiler,
        """\
  real(real64) :: x(3, 500) = 1, y(3, 500)
  x(2, 499) = -1e39_real64
  call net_run(x, y, stat, message)
  call check(stat == NET_ERROR_RANGE .and. index(message, "too large") > 0, message)
  x(2, 499) = huge(1.0_real32)
  call net_run(x, y, stat)
  call check(stat == NET_OK .and. y(2, 499) > 3e38_real64, "the largest")""",
    )


MESSAGES = """g (float[nodes, 2] x, int64[edges] from, int64[edges, 2] to) => (float[nodes, 2] y)
    { sent = Gather(x, from) y = ScatterElements<reduction = "add">(x, to, sent) }"""
SUMMED = """g (float[batch, items] x) => (float[batch, 1] y) <int64[1] axes = {1}, float one = {1}>
    { sum = ReduceSum(x, axes) y = Add(sum, one) }"""


def test_a_graph_may_lack_its_nodes_only_if_it_lacks_its_edges():
    text = """g (float[nodes] x, int64[edges] i) => (float[edges] y, float total)
        { y = Gather(x, i)  total = ReduceSum<keepdims = 0>(x) }"""
    function = api.jit(model(text))
    y, total = function(np.zeros(0), np.zeros(0, int))
    assert y.shape == (0,) and total == 0
    with pytest.raises(RosecError, match="do not suit"):
        function(np.zeros(0), np.zeros(1, int))


@pytest.mark.parametrize("way", ["fortran", "jit", "c", "mcu-host"])
def test_a_graph_without_edges_and_a_sum_over_nothing_have_their_values(check_model, way):
    x, nothing = np.float32([[1, 2], [3, 4]]), np.zeros((0, 2), np.int64)
    check_model(model(MESSAGES), [x, nothing[:, 0], nothing], way, expected=[x], exact=True)
    check_model(model(SUMMED), [x[:, :0]], way, expected=[np.ones((2, 1), np.float32)], exact=True)


@on_compilers
def test_fortran_checks_the_shapes_of_many_arguments(tmp_path, compiler):
    fortran_library(tmp_path, many(7), compiler)
    xs, ys = ([f"{name}(:, :, {n})" for n in range(1, 8)] for name in "xy")

    def called(xs=xs, ys=ys, stat="stat"):
        return "call net_run({})".format(", &\n".join([*xs, *ys, stat, "message"]))

    call(
        tmp_path,
        compiler,
        f"""\
  real(real64) :: x(2, 40, 7), y(2, 40, 7)
  integer(int64) :: wide
  integer :: i
  x = reshape([(real(i, real64)**2, i = 1, size(x))], shape(x))
  {called(stat="wide")}
  call check(wide == NET_OK .and. all(nint(y) == nint(x - cshift(x, 1, 3))), "the numbers")
  {called(xs=[*xs[:3], "x(:, 2:, 4)", *xs[4:]])}
  call check(stat == NET_ERROR_SHAPE, "an input")
  call check(message == "net_run: x3: the shape must be (2, batch)", message)
  {called(ys=[*ys[:6], "y(:1, :, 7)"], stat="wide")}
  call check(wide == NET_ERROR_SHAPE .and. index(message, "y6: the shape") > 0, message)""",
    )


def test_firmware_passes_one_place_in_the_arena_for_the_other(tmp_path):
    run(
        firmware(
            tmp_path,
            model(ROTATE),
            CHECK_ROTATED
            + """
int main(void) {
    fill();
    memcpy(net_output_0(), cells, 3000 * sizeof(float));
    CHECK(net_run(net_output_0(), net_output_0()) == NET_OK);
    memcpy(cells, net_output_0(), 3000 * sizeof(float));
    check_stepped_once(1000);
    const int status = net_run(net_input_0() + (net_input_0() < net_output_0() ? 1 : -1), cells);
    CHECK(status == NET_ERROR_OVERLAP);
}""",
            dims={"batch": 1000},
        )
    )
