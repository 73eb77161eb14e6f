"""Tally ONNX's own operator cases. A run of them all also writes docs/operators.md.

A case is eligible if its inputs and outputs are plain numeric tensors, and it is not about
training, `Dropout` aside. An input that a refusal says to `--bind` is bound, and the case is tried
again. What hangs on numpy's generator is compared with ONNX Runtime, given rosec's noise.
"""

import argparse
import pickle
import random
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from onnx.backend.test.case.test_case import TestCase
from onnx.reference import ReferenceEvaluator

from rosec.checking.cases import Case, DataSet
from rosec.checking.reference import input_types
from rosec.checking.verify import verify_case
from rosec.cli.arguments import positive
from rosec.cli.errors import exit_status
from rosec.errors import RosecError, UsageError
from rosec.harness.arrays import Array
from rosec.harness.build import WAYS
from rosec.harness.compare import Rule, compare
from rosec.options import Options
from scripts import tally
from scripts.operators_page import PAGE, UNROUNDED, operators_page
from scripts.tally import Outcome, Verdict

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "build" / f"conformance-onnx-{onnx.__version__}.pickle"
LEAST_SHARE_PASSED = 0.9

_PLAIN_TYPES = {
    *(TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}


def is_eligible(case: TestCase) -> bool:
    assert case.model is not None
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    names = " ".join([case.name, *(f"{node.domain}.{node.op_type}" for node in graph.node)])
    return types <= _PLAIN_TYPES and ("training" not in names or "Dropout" in names)


def _array(value: Any) -> Array:
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.array(value)


def _generate() -> dict[str, tuple[onnx.ModelProto, list[Array], list[Array]]]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        generated = collect_testcases(None)
    return {
        case.name.removeprefix("test_"): (case.model, [*map(_array, given)], [*map(_array, wanted)])
        for case in sorted(generated, key=lambda case: case.name)
        if case.model is not None and is_eligible(case)
        for given, wanted in case.data_sets or ()
    }


@cache
def eligible_cases() -> dict[str, tuple[onnx.ModelProto, list[Array], list[Array]]]:
    """Each model with its inputs and outputs. Generating them takes seconds, so they are kept."""
    if not CACHE.exists() or CACHE.stat().st_mtime < Path(__file__).stat().st_mtime:
        CACHE.parent.mkdir(exist_ok=True)
        unfinished = CACHE.with_suffix(".part")
        unfinished.write_bytes(pickle.dumps(_generate()))
        unfinished.replace(CACHE)
    return dict(pickle.loads(CACHE.read_bytes()))


def attempt(name: str, way: str, args: argparse.Namespace) -> Outcome:
    model, inputs, outputs = eligible_cases()[name]
    outcome = _attempt(model, DataSet(name, inputs, outputs), way, args)
    if outcome.verdict is Verdict.WRONG and (exact := unrounded_outputs(model, inputs, outputs)):
        outcome = _attempt(model, DataSet(name, inputs, exact), way, args)
        return replace(outcome, detail=outcome.detail or UNROUNDED)
    return outcome


def unrounded_outputs(
    model: onnx.ModelProto, inputs: Sequence[Array], stored: Sequence[Array]
) -> list[Array] | None:
    """`onnx.reference`'s outputs, if the stored ones are these to four decimals and fail our rule.

    A few cases have their outputs typed in, more coarsely than the rule that judges rosec.
    """
    feed = dict(zip(input_types(model), inputs, strict=True))
    try:
        exact = [*map(np.asarray, ReferenceEvaluator(model).run(None, feed))]
    except NotImplementedError:
        return None
    comparison = compare([output.name for output in model.graph.output], exact, stored, Rule())
    return exact if not comparison.passed and comparison.error <= 1e-4 else None


def _attempt(model: onnx.ModelProto, data: DataSet, way: str, args: argparse.Namespace) -> Outcome:
    target, place = WAYS[way]
    case, inputs = Case([data]), data.inputs
    unbound = {value.name: array for value, array in zip(model.graph.input, inputs, strict=False)}

    def attempt_with(bind: Mapping[str, Array]) -> Outcome:
        options = Options(target, bind=bind, fortran_compiler=args.fortran_compiler)
        checks = tally.checks_from(args)
        outcome = tally.judge(lambda: verify_case(model, options, case, place, checks))
        suggested = [name for name in unbound if f"--bind {name}=" in outcome.detail]
        if outcome.verdict is Verdict.REFUSED and suggested:
            return attempt_with({**bind, **{name: unbound.pop(name) for name in suggested}})
        if outcome.verdict is Verdict.PASSED:
            return replace(outcome, detail=" ".join(f"--bind {name}" for name in bind))
        return outcome

    return attempt_with({})


def _selected(args: argparse.Namespace) -> list[str]:
    names = [name for name in eligible_cases() if tally.is_selected(args, name, f"test_{name}")]
    if not names:
        raise UsageError(f"no case matches {' '.join(args.only)}")
    if args.sample:
        return sorted(random.Random(0).sample(names, min(args.sample, len(names))))
    return names


def _check(results: Mapping[str, Mapping[str, Outcome]], complete: bool) -> None:
    for way, outcomes in results.items():
        verdicts: Sequence[Verdict] = [outcome.verdict for outcome in outcomes.values()]
        if faults := verdicts.count(Verdict.WRONG) + verdicts.count(Verdict.CRASHED):
            raise RosecError(f"{faults} cases were wrong or crashed on {way}")
        if complete and verdicts.count(Verdict.PASSED) < LEAST_SHARE_PASSED * len(verdicts):
            raise RosecError(f"fewer than {LEAST_SHARE_PASSED:.0%} of the cases passed on {way}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.conformance", description=__doc__)
    tally.add_tally_options(parser)
    parser.add_argument("--sample", type=positive, metavar="N", help="the same N cases each time")
    parser.add_argument("--refused", action="store_true", help="list the refusals too")
    parser.add_argument("--page", type=Path, default=PAGE, help="write the page here instead")
    args = parser.parse_args()

    names = _selected(args)
    jobs = [(name, way, args) for way in args.target for name in names]
    quiet = [Verdict.PASSED] if args.refused else [Verdict.PASSED, Verdict.REFUSED]
    results: dict[str, dict[str, Outcome]] = {way: {} for way in args.target}
    for (name, way, _), outcome in zip(jobs, tally.outcomes(attempt, jobs, args.jobs), strict=True):
        results[way][name] = outcome
        if args.verbose or outcome.verdict not in quiet:
            print(outcome.line(f"{name}, {way}", args.verbose), flush=True)
    tally.print_tally((way, each) for way in results for each in results[way].values())

    complete = len(names) == len(eligible_cases())
    if complete:
        models = {name: model for name, (model, _, _) in eligible_cases().items()}
        args.page.write_text(operators_page(models, results), encoding="utf-8")
        print(f"\nwrote {args.page}")
    _check(results, complete)


if __name__ == "__main__":
    sys.exit(exit_status("conformance", main))
