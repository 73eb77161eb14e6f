"""Usage: python -m benchmarks.gpu_kit.peer WORKLOAD cuda|cpu SECONDS

PyTorch, in a process of its own. It compiles and checks the twin, and writes a line of JSON. It is
timed only when its input ends, so that many can compile at once and each has the GPU to itself.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.gpu_kit.contents import workloads
from benchmarks.gpu_kit.twin import twin_of
from benchmarks.graphs import Graph

_CPU_BATCH, _WARMING_CALLS, _ROUND_SECONDS = 37, 3, 0.002


def _captured(call: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
    """A CUDA graph's replay, and its output. Unlike mode="reduce-overhead", it copies no input."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARMING_CALLS):
            call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = call()
    graph.replay()
    return graph.replay, y


def _best_round(replay: Callable[[], None], seconds: float) -> float:
    """Seconds a call, measured as rosec's driver does: a round of launches, and one wait."""
    calls, deadline = 1, time.perf_counter() + seconds
    rounds: list[float] = []
    while len(rounds) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(calls):
            replay()
        torch.cuda.synchronize()
        if (elapsed := time.perf_counter() - start) < _ROUND_SECONDS:
            calls *= 2
        else:
            rounds.append(elapsed / calls)
    return min(rounds)


def main(name: str, device: str, seconds: str) -> None:
    # Libraries may print, and only answers belong on the standard output.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_grad_enabled(False)
    # TF32 has ten bits, and would fail the check.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    workload, on_gpu = next(each for each in workloads() if each.name == name), device == "cuda"
    batch = workload.draw(workload.batch if on_gpu else _CPU_BATCH)
    x = torch.from_numpy(batch["x"]).to(device)
    twin = twin_of(Graph.load(workload.folder / "graph.npz"), x)
    # Where nothing is timed, tracing the twin tells as much as generating code for it.
    backend = "inductor" if on_gpu else "aot_eager"
    compiled = torch.compile(twin, backend=backend, fullgraph=True, dynamic=False)
    ready, faults = {}, {}
    # cuDNN's recurrent layers may beat what they compile to.
    for form, function in {"compiled": compiled, "eager": twin}.items():
        try:
            ready[form] = _captured(partial(function, x)) if on_gpu else (None, function(x))
            batch.require("y", ready[form][1].cpu().numpy(), "float32")
        except Exception as error:
            ready.pop(form, None)
            faults[form] = f"{type(error).__name__}: {error}"[:600]
    print(json.dumps({"version": torch.__version__, "faults": faults}), file=answers, flush=True)

    sys.stdin.read()
    times = {
        form: 1e9 * _best_round(replay, float(seconds)) / len(x)
        for form, (replay, _) in ready.items()
        if replay
    }
    print(json.dumps(times), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
