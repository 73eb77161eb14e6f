"""`rosec bench --layers`."""

import re
from pathlib import Path

import onnx
import pytest

from rosec.cli.main import main
from rosec.harness.tools import find_tool
from tests.inspection.networks import network, residual

ROOT = Path(__file__).parents[2]
TOOLS = {"fortran": ["gfortran"], "llvm": ["cc"], "mcu": ["arm-none-eabi-gcc", "qemu-system-arm"]}


@pytest.fixture
def bench(tmp_path, capsys):
    """`bench(model, target, *words)` gives the total, and each layer's cost by its name."""

    def run(model, target, *words):
        for tool in TOOLS[target]:
            find_tool(tool)
        onnx.save(model, path := tmp_path / "net.onnx")
        assert main(["bench", str(path), f"--target={target}", "--layers", *words]) == 0
        out = re.sub(r"(?<=\d),(?=\d)", "", capsys.readouterr().out)
        rows = re.findall(r"^ +\d+ +([\d.]+) +[\d.]+% +(.*)", out, re.MULTILINE)
        total = re.search(r"([\d.]+) (ns|instructions) a", out)[1]
        return float(total), {name: float(cost) for cost, name in rows}

    return run


def test_instructions_add_up_and_follow_the_work(bench):
    total, costs = bench(residual(), "mcu")
    assert sum(costs.values()) == pytest.approx(total, rel=0.01)
    work = {"first + skip": 256, "wide + bend": 16384, "narrow + join": 16384, "last": 128}
    assert costs.keys() == work.keys()
    assert all(1 < costs[name] / work[name] < 8 for name in work)


def test_every_trip_of_a_loop_counts(bench):
    model = network(
        "(float[20, 1, 2] x) => (float[] y)",
        "[cell] all, h = RNN <hidden_size = 32> (x, w, r) [head] y = MatMul(h, v)",
        w=(1, 32, 2),
        r=(1, 32, 32),
        v=(32, 1),
    )
    total, costs = bench(model, "mcu")
    assert sum(costs.values()) == pytest.approx(total, rel=0.02)
    assert 32 < costs["head"] < 8 * 32 < 20 * 32 * 32 < costs["cell"]


@pytest.mark.parametrize("target", ["fortran", "llvm"])
def test_time_is_found_in_the_layers_that_have_a_hundred_times_the_work(bench, target):
    total, costs = bench(residual(), target, "--batch-size=64")
    assert sum(costs.values()) == pytest.approx(total, abs=0.3)
    assert {*sorted(costs, key=costs.get)[-2:]} == {"wide + bend", "narrow + join"}


def test_the_manuals_sample_is_what_the_command_prints(capsys):
    """To a tenth, since the counts depend on the version of the C compiler."""
    for tool in TOOLS["mcu"]:
        find_tool(tool)
    assert main(["bench", str(ROOT / "examples/chemistry.onnx"), "--target=mcu", "--layers"]) == 0
    page, printed = (ROOT / "docs/inspecting.md").read_text(), capsys.readouterr().out
    shown = re.search(r"(?s)--layers\n```\n```text\n(.*?)```", page)[1]

    def words(text):
        return re.sub(r"(?<= )[\d,.]+", "N", text).split()

    def counts(text):
        return [int(each.replace(",", "")) for each in re.findall(r"([\d,]+) +[\d.]+%", text)]

    assert words(shown) == words(printed)
    assert counts(shown) == pytest.approx(counts(printed), rel=0.1, abs=10)
