"""The emulated GPU and its driver run right code, and notice each way in which it can go wrong."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from handwritten import manifest_text

from rosec.artifact import Artifact
from rosec.harness.build import Place, built
from rosec.harness.gpu import emulating_compiler
from rosec.harness.program import Checks, ExecutionError, StatusError
from rosec.harness.tools import MissingToolError, run_tool
from rosec.options import Options

SOURCES = Path(__file__).with_name("emulator")
STRICT = Checks(strict=True, sanitize=True)


@pytest.fixture(scope="module")
def program():
    rows = [["batch", 4]]
    fields = json.loads(manifest_text(["batch"], rows, rows, cpu="gpu-thread"))
    fields["target"], fields["functions"]["run"]["symbol"] = "gpu", "net_run_device"
    files = {name: (SOURCES / name).read_bytes() for name in ("net.cu", "net.h")}
    artifact = Artifact("net", {**files, "net.json": json.dumps(fields).encode()})
    try:
        with built(artifact, Options("c"), Place.HOST, STRICT) as program:
            yield program
    except MissingToolError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def case(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    library = program.command[0].parents[1] / "output" / "net.o"
    build = [*emulating_compiler(STRICT), "-O0", library, "-x", "c++", SOURCES / "cases.cu"]
    run_tool("the build", build, folder)
    return lambda name, order="random": run_tool(
        name, ["env", f"ROSEC_GPU_ORDER={order}", folder / "a.out", name], timeout=60
    )


def rows(batch, first=1):
    return [np.array([first, *range(2, 4 * batch + 1)][: 4 * batch], np.float32).reshape(-1, 4)]


def test_the_driver_copies_in_and_out(program):
    calls = [rows(50), rows(0), rows(1)]
    for (x,), (y,) in zip(calls, program.stream(calls), strict=True):
        np.testing.assert_array_equal(y, x[:, ::-1])
    assert "on an emulated GPU" in program.description
    assert program.time(rows(1), 0.01) > 0


@pytest.mark.parametrize("order", ["forward", "reverse", "random"])
def test_a_missing_barrier_shows_in_any_order(program, order, monkeypatch):
    monkeypatch.setenv("ROSEC_GPU_ORDER", order)
    assert np.isnan(program.run(rows(16, first=-1))[0]).sum() == 32


def test_a_launch_on_the_wrong_stream_shows(program):
    assert (program.run(rows(14))[0] > 1e30).all()


def test_a_kernels_status_and_a_failed_launch_are_raised(program):
    failing = replace(program, command=["env", "ROSEC_GPU_FAILING_LAUNCH=1", *program.command])
    for subject, inputs, status in ((program, rows(1, first=-2), 11), (failing, rows(1), 14)):
        with pytest.raises(StatusError) as raised:
            subject.run(inputs)
        assert raised.value.status == status


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (rows(1, first=-3), "wrote an input"),
        (rows(1, first=-4), "AddressSanitizer"),
        (rows(13), "waited for the device"),
    ],
)
def test_a_call_that_breaks_the_rules_fails(program, inputs, message):
    with pytest.raises(ExecutionError, match=message):
        program.run(inputs)


@pytest.mark.parametrize("name", ["barriers", "stale-shared", "streams", "refusals"])
def test_it_behaves_as_cuda_does(case, name):
    """Each case makes its own checks, and fails with the one that did not hold."""
    assert case(name) == b""


def test_the_order_can_be_chosen(case):
    forward, reverse, random = (
        [*map(int, case("order", order).split())] for order in ("forward", "reverse", "random")
    )
    assert forward == reverse[::-1] == sorted(random) == [*range(32)]
    assert random not in (forward, reverse)
    with pytest.raises(ExecutionError, match="must be forward, reverse or random"):
        case("order", "sideways")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("early-end", "has ended\n.*not reached by all"),
        ("two-barriers", r"waits at line \d+\n.*not reached by all"),
        ("host-access", "SEGV"),
        ("underrun", "use-after-poison"),
        ("shared-overrun", "global-buffer-overflow"),
    ],
)
def test_a_fault_stops_the_program(case, name, message):
    if name == "shared-overrun" and "-fsanitize-sections" not in str(emulating_compiler(STRICT)):
        pytest.skip("only GCC puts gaps between the arrays of a named section")
    with pytest.raises(ExecutionError, match=message):
        case(name)
