"""Time a call from Python on one sample: a jitted function beside ONNX Runtime's `run`."""

import argparse
import timeit
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import onnxruntime

import rosec
from benchmarks.workloads import files_in

_EXAMPLE = Path(__file__).parents[1] / "examples" / "chemistry.onnx"
_TURNS, _CALLS = 9, 1000


def one_thread_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])


def _calls(model: Path) -> dict[str, Callable[[], object]]:
    function, session = rosec.jit(model), one_thread_session(model)
    generator = np.random.default_rng(0)
    feed = {
        x.name: generator.random([n if isinstance(n, int) else 1 for n in x.shape]).astype(x.dtype)
        for x in function.inputs
    }
    arrays, names = [*feed.values()], [output.name for output in function.outputs]
    for ours, theirs in zip(function.run(arrays), session.run(names, feed), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    return {
        "ONNX Runtime": lambda: session.run(names, feed),
        "by position": lambda: function(*arrays),
        "by name": lambda: function(**feed),
    }


def microseconds(calls: Collection[Callable[[], object]], number: int = _CALLS) -> list[float]:
    """They take turns, so that a disturbance on the machine does not fall on one alone."""
    turns = [[timeit.timeit(call, number=number) for call in calls] for _ in range(_TURNS)]
    return [1e6 * min(seconds) / number for seconds in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.python_calls", description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=[_EXAMPLE], help="or folders")
    models = [*files_in(parser.parse_args().models)]
    print("| µs a call | ONNX Runtime | By position | Gain | By name | Gain |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, model in models:
        peer, *own = microseconds(_calls(model).values())
        cells = [name, f"{peer:.2f}", *(f"{time:.2f} | {peer / time:.2f}×" for time in own)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
