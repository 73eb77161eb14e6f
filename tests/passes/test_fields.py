"""Fields whose sizes are known only at run time, or are large: crops, and Winograd's form."""

from functools import partial

import numpy as np
import pytest
from networks_in_text import model, normal, stage

from rosec import api, passes
from rosec.harness.manifest import Manifest
from rosec.onnx_runtime import OnnxRuntime


def padded(x, mode, pads="around"):
    return f'{x}p = Pad<mode="{mode}">({x}, {pads})'


def sliced(x):
    """As PyTorch's TorchScript exporter spells a circular padding of 2."""
    return f"""{x}a = Slice({x}, back, far, two)  {x}b = Slice({x}, zero, two, two)
        {x}r = Concat<axis=2>({x}a, {x}, {x}b)
        {x}c = Slice({x}r, back, far, three)  {x}d = Slice({x}r, zero, two, three)
        {x}p = Concat<axis=3>({x}c, {x}r, {x}d)"""


def twice(mode):
    return (
        f"{padded('x', mode)}  a = Conv(xp, u)  b = Relu(a)  {padded('b', mode)}  y = Conv(bp, v)"
    )


_LOCAL = {
    "zeros": """a = Conv<pads=[1,1,1,1]>(x, u)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, v)
        y = Add(c, x)""",
    "lopsided": "a = Conv<pads=[3,0,0,1]>(x, u)  y = Conv<pads=[0,4,1,0], dilations=[1,2]>(a, v)",
    "valid": "a = Conv(x, u)  b = MaxPool<kernel_shape=[2,3]>(a)  y = Conv(b, v)",
    **{mode: twice(mode) for mode in ("wrap", "reflect", "edge")},
    "slices": f"""{sliced("x")}  a = Conv<dilations=[2,2]>(xp, u)
        {sliced("a")}  y = Conv<dilations=[2,2]>(ap, v)""",
    "channel": f"""{padded("x", "wrap", "sideways")}  a = Conv<pads=[1,0,1,0]>(xp, u)
        m = ReduceMax(a, one)  b = Sub(a, m)  {padded("b", "wrap", "sideways")}
        y = Conv<pads=[1,0,1,0]>(bp, v)""",
}
_NOT_LOCAL = {
    "mean": "a = Conv(x, u)  m = GlobalAveragePool(a)  b = Sub(a, m)  y = Conv(b, v)",
    "logarithm": "a = Conv<pads=[1,1,1,1]>(x, u)  b = Log(a)  y = Conv(b, v)",
    "stride": "a = Conv<strides=[2,2]>(x, u)  y = Conv(a, v)",
    "mixed": f"a = Conv<pads=[1,1,1,1]>(x, u)  {padded('a', 'wrap')}  y = Conv(ap, v)",
    "edges count less": """a = Conv(x, u)  b = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)
        y = Conv(b, v)""",
}


def network(body, shape="n,2,h,w", width=5):
    numbers = {"around": [0, 0, 1, 1] * 2, "sideways": [0, 0, 0, 1] * 2}
    numbers |= {"zero": [0], "one": [1], "two": [2], "three": [3], "back": [-2], "far": [2**62]}
    constants = {name: np.array(each) for name, each in numbers.items() if name in body}
    constants |= {"u": normal(width, 2, 3, 3), "v": normal(2, width, 3, 3)}
    proto = model(f"g (float[{shape}] x) => (float[?,?,?,?] y) {{ {body} }}", **constants)
    proto.opset_import[0].version = 19
    return proto


@pytest.fixture
def small_crops(monkeypatch):
    monkeypatch.setattr(passes, "TileFields", partial(passes.TileFields, most_bytes=1))


def assert_right(program, proto, *shapes):
    for shape in shapes:
        (want,) = OnnxRuntime(proto).run({"x": (x := normal(*shape))})
        np.testing.assert_allclose(program.run([x])[0], want, atol=2e-4, err_msg=str(shape))


@pytest.mark.parametrize("name", _LOCAL)
def test_crops_of_any_field(build_model, small_crops, tmp_path, name):
    proto, way = network(_LOCAL[name]), {"zeros": "fortran", "wrap": "c"}.get(name, "jit")
    program = build_model(proto, way, dump_ir=tmp_path)
    assert "h_tiles*w_tiles" in next(tmp_path.glob("*-tile-fields.mlir")).read_text()
    sizes = [(1, 7, 7), (3, 150, 9), (1, 8, 203), (2, 131, 139)]
    sizes += [(1, height, 7) for height in range(30, 100)] * (way == "jit")
    assert_right(program, proto, *((n, 2, h, w) for n, h, w in sizes))


@pytest.mark.parametrize("name", ["lopsided", "reflect", "edge", "channel"])
def test_crops_of_a_fixed_field(build_model, small_crops, tmp_path, name):
    proto = network(_LOCAL[name], "n,2,131,150")
    program = build_model(proto, dump_ir=tmp_path)
    assert "%crop" in next(tmp_path.glob("*-tile-fields.mlir")).read_text()
    assert_right(program, proto, (3, 2, 131, 150))


@pytest.mark.parametrize("shape", ["n,2,h,w", "1,2,131,150"])
@pytest.mark.parametrize("name", _NOT_LOCAL)
def test_what_is_not_local_stays_whole(small_crops, name, shape):
    module = api.import_module(network(_NOT_LOCAL[name], shape), api.Options("llvm"))
    passes.TileFields().apply(None, module)
    assert "kernel.loop" not in str(module)


@pytest.mark.parametrize("side", ["s", 256])
def test_scratch_has_a_bound(side):
    body = "a = Conv<pads=[1,1,1,1,1,1]>(x, u)  b = Conv<pads=[1,1,1,1,1,1]>(a, v)"
    shape = "d,h,w" if side == "s" else ",".join([str(side)] * 3)
    proto = model(
        f"""g (float[n,3,{shape}] x) => (float[n,16,{shape}] y) {{
            {body}  y = Conv<pads=[1,1,1,1,1,1]>(b, v) }}""",
        u=normal(16, 3, 3, 3, 3),
        v=normal(16, 16, 3, 3, 3),
    )
    manifest = Manifest.parse(api.compile_model(proto, api.Options("llvm")).files["net.json"])
    for extent in (64, 128, 1000):
        sizes = {"n": 9, "d": extent, "h": extent, "w": extent, "floordiv": int.__floordiv__}
        assert eval(str(manifest.scratch_bytes), sizes) < 64 * 2**20


@pytest.mark.parametrize("way", ["jit", "fortran"])
def test_winograd_at_any_size(build_model, tmp_path, way):
    proto = model(
        "g (float[n,16,h,w] x) => (float[n,16,h,w] y) { y = Conv<pads=[1,1,1,1]>(x, k) }",
        k=normal(16, 16, 3, 3),
    )
    program = build_model(proto, way, dump_ir=tmp_path)
    assert "versioned" in next(tmp_path.glob("*-winograd.mlir")).read_text()
    sizes = [(1, 1), (3, 40), (4, 15), (4, 16), (5, 17), (9, 47)]
    assert_right(program, proto, *((2, 16, h, w) for h, w in sizes))


def test_a_window_that_must_fit_simplifies_the_shapes_before_it(tmp_path):
    text = stage(network(_LOCAL["slices"]), "import", tmp_path)
    assert 'outputs ["y" f32[n, 2, h, w]]' in text
    assert "min(" not in text
