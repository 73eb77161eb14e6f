"""`make gpu-check` on the emulator, without PyTorch, and how `make gpu-assembly` reads listings."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks import networks
from benchmarks.eager import graph_of
from benchmarks.gpu_listings import Kernel, amd_kernels, nvidia_kernels
from benchmarks.graphs import Graph
from rosec.errors import RosecError
from rosec.harness.tools import find_tool

ROOT = Path(__file__).parents[2]

WITH_ONLY_NUMPY = """\
import runpy, sys
sys.modules.update(dict.fromkeys(["rosec", "onnx", "onnxruntime", "xdsl", "torch"]))
sys.path.insert(0, ".")
runpy.run_path("check.py")
"""


def write(folder):
    model = ROOT / "examples" / "chemistry.onnx"
    command = [sys.executable, "-m", "benchmarks.gpu_check", model, "--folder", folder]
    command += ["--derivatives", "jacobian"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def check(folder, *words):
    command = [sys.executable, "-c", WITH_ONLY_NUMPY, "--emulate", "--no-peer", "--jobs=1", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_folder_stands_alone_and_holds_each_precision_to_its_tolerance(tmp_path):
    find_tool("c++")
    result = write(tmp_path / "written")
    assert result.returncode == 0, result.stderr
    folder = Path(shutil.move(tmp_path / "written", tmp_path / "moved"))

    hurried = check(folder, "--seconds=0.001")
    assert hurried.returncode == 3
    assert "Left out for lack of time: building the driver" in hurried.stdout

    # Too little for float32 to notice.
    path = folder / "workloads" / "chemistry" / "samples.npz"
    samples = dict(np.load(path))
    np.savez(path, **samples | {"vjp": samples["vjp"] * (1 + 1e-7)})
    result = check(folder)
    assert result.returncode == 1, result.stderr
    lines = result.stdout.splitlines()
    (failure,) = (line for line in lines if line.startswith("Failed"))
    assert failure.startswith("Failed: checking chemistry, f64-derivatives, jacobian: in a batch")
    row = next(line for line in lines if line.startswith("| chemistry")).split("|")
    assert all(0 < float(cell) < 1 for cell in row[2:4])


def test_a_folder_of_other_files_is_not_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "holds other files" in write(tmp_path).stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_graph_travels_without_onnx(tmp_path):
    model = networks.recurrent("GRU", 3, 4, 10)
    model.graph.node[-1].attribute.append(onnx.helper.make_attribute("mode", "add"))
    (graph := graph_of(model)).save(tmp_path / "graph.npz")
    np.testing.assert_equal(vars(Graph.load(tmp_path / "graph.npz")), vars(graph))


PTXAS = """\
ptxas info    : Compiling entry function 'k' for 'sm_80'
ptxas info    : Function properties for k
    24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads
ptxas info    : Used 40 registers, used 1 barriers, 512 bytes smem, 376 bytes cmem[0]
"""
SASS = """\
\t.section\t.text.k,"ax",@progbits
.L_x_0:
        /*0000*/                   FFMA R0, R1, R2, R0 ;
.L_x_1:
        /*0010*/                   LDS R1, [R3] ;
        /*0020*/              @!P1 FFMA.FTZ R0, R1, R2, R0 ;
        /*0030*/               @P0 BRA `(.L_x_1) ;
        /*0040*/               @P2 BRA `(.L_x_0) ;
.L_x_2:
        /*0050*/                   BRA `(.L_x_2);
        /*0060*/                   NOP;
"""
AMD = """\
k:                                      ; @k
\tv_mad_u64_u32 v[0:1], s[0:1], v2, 12, v[0:1]
.LBB0_1:                                ; =>This Inner Loop Header: Depth=1
\tv_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1]
\tv_fmac_f32_e32 v0, v1, v2
\ts_cbranch_scc1 .LBB0_1
\ts_endpgm
.Lfunc_end0:
amdhsa.kernels:
  - .group_segment_fixed_size: 512
    .private_segment_fixed_size: 24
    .sgpr_spill_count: 1
    .symbol:         k.kd
    .vgpr_count:     40
    .vgpr_spill_count: 3
"""


def test_listings_give_spills_and_inner_loops():
    assert [*nvidia_kernels(PTXAS, SASS)] == [Kernel("k", 40, 16, 24, 512, (2, 6), [(1, 3)])]
    assert [*amd_kernels(AMD)] == [Kernel("k", 40, 16, 24, 512, (2, 5), [(2, 3)])]
    with pytest.raises(RosecError, match="spill"):
        list(nvidia_kernels(PTXAS.replace("spill", "other"), SASS))
