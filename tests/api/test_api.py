"""What `import rosec` offers, beyond what its page in the manual shows."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from onnx.parser import parse_model

import rosec
from rosec import Options, RosecError, UsageError

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
SUMS = parse_model(f"""{HEADER}
sums (float[batch, 2] x, float[batch, 2] total) => (float[batch, 2] y, float[batch, 2] next)
{{ next = Add(x, total) y = Mul(next, x) }}
""")
UNKNOWN = parse_model(f"{HEADER} g (float[2] x) => (float[2] y) {{ y = Frobnicate(x) }}")
X = np.arange(6.0).reshape(3, 2)


@pytest.fixture(scope="module")
def sums():
    return rosec.jit(SUMS)


def test_the_manual_names_all_that_is_public():
    docs = Path(__file__).parents[2] / "docs"
    page, options = (docs / "python.md").read_text(), (docs / "command-line.md").read_text()
    assert [name for name in rosec.__all__ if f"`{name}" not in page] == []
    for name in (field.name for field in fields(Options)):
        assert f"`{name}=" in page or f"--{name.replace('_', '-')}" in options


def test_a_model_in_memory_gives_the_bytes_of_its_file_and_is_left_as_it_was(tmp_path):
    content = SUMS.SerializeToString()
    (tmp_path / "net.onnx").write_bytes(content)
    options = Options("mcu", dims={"batch": np.int64(3)}, dump_ir=str(tmp_path / "ir"))
    assert rosec.compile_model(SUMS, options) == rosec.compile_model(tmp_path / "net.onnx", options)
    assert SUMS.SerializeToString() == content
    assert (tmp_path / "ir" / "00-import.mlir").exists()


def test_several_outputs_are_a_tuple_in_the_order_of_the_graph(sums):
    y, following = sums(X, total=np.asfortranarray(X + 1))
    np.testing.assert_array_equal(following, 2 * X + 1)
    np.testing.assert_array_equal(y, (2 * X + 1) * X)


def test_shapes_that_were_seen_before_get_the_same_treatment(sums):
    x = X.astype(np.float32)
    fixed = x.copy()
    fixed.flags.writeable = False
    swapped = x.astype(x.dtype.newbyteorder())
    for given in (x, fixed, np.asfortranarray(x), x[::-1], swapped, X, x[0], x[:0], x[0], x):
        y, following = sums(total=given + 1, x=given)
        assert y.shape == given.shape
        np.testing.assert_array_equal(y, (2 * given + 1) * given)
        assert not np.shares_memory(following, sums(given, given)[1])
    for wrong, message in ((np.ma.masked_equal(x, 2), "masked"), (X * 1e300, "too large")):
        with pytest.raises(RosecError, match=message):
            sums(x, wrong)


def test_threads_share_a_function(sums):
    arrays = [np.full((5000, 2), value, np.float32) for value in range(32)]
    with ThreadPoolExecutor(4) as threads:
        for array, (y, _) in zip(arrays, threads.map(sums, arrays, arrays), strict=True):
            np.testing.assert_array_equal(y, 2 * array**2)


def test_state_lasts_until_a_reset_and_a_copy_has_its_own():
    step = rosec.jit(SUMS, Options("llvm", dims={"batch": 1}, state={"total": "next"}))
    assert [step([1, 2]).tolist() for _ in range(2)] == [[1, 4], [2, 8]]
    assert pickle.loads(pickle.dumps(step))([1, 2]).tolist() == [1, 4]
    assert step([1, 2]).tolist() == [3, 12]
    step.reset()
    assert step([1, 2]).tolist() == [1, 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(X), "nothing was given for 'total'"),
        (lambda f: f(X, X, X), "3 arrays were given"),
        (lambda f: f(X, x=X), "'x' was given twice"),
        (lambda f: f(X, X[:2]), r"given shape \[2, 2\], with batch = 3"),
        (lambda f: f(X, X * 1j), "not real numbers"),
        (lambda f: f(X, [[1, 2], [3]]), "not an array"),
        (lambda f: f(X, np.ma.masked_equal(X, 2)), "masked values"),
        (lambda f: f.vjp, "ask for it when compiling"),
    ],
)
def test_a_wrong_call_is_refused(sums, call, message):
    with pytest.raises(RosecError, match=message):
        call(sums)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rosec.compile_model(SUMS, None), "unknown target 'None'"),
        (lambda: rosec.compile_model(b"", "mcu"), "of type bytes"),
        (lambda: rosec.jit(SUMS, "fortran"), "takes the llvm target"),
        (lambda: Options("mcu", derivatives="jvp"), r"such as \['jvp'\]"),
        (lambda: Options("mcu", dims={"batch": 2.5}), "'batch' was given the size 2.5"),
        (lambda: Options("mcu", shapes={"x": (None, 2)}), "'x' was given the size None"),
        (lambda: Options("mcu", shapes={"x": (-1, 2)}), "'x' was given the size -1"),
    ],
)
def test_wrong_usage_is_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()


@pytest.mark.parametrize("model", [UNKNOWN, "absent.onnx"], ids=["graph", "file"])
def test_a_refusal_keeps_its_message_on_the_way_to_another_process(model):
    with pytest.raises(RosecError, match=r"Frobnicate|absent\.onnx") as raised:
        rosec.jit(model)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
