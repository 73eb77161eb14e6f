"""Tally whether `rosec verify` and `NAME_self_test` notice damage to each tensor of weights.

Both checks must first pass the model itself, compiled for this processor. Each mutant is then
interpreted, in place of the generated code, and judged as the check would judge that code.
"""

import argparse
import ctypes
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.checking.expectations import expected_outputs
from rosec.checking.inputs import chosen_inputs
from rosec.checking.judging import Judge
from rosec.checking.verify import verify_on_random_inputs
from rosec.cli.errors import exit_status
from rosec.dialects import nn
from rosec.dialects.arrays import Array, ArrayData, Blob
from rosec.dialects.base import source_name
from rosec.dialects.interface import Interface
from rosec.driver.compilation import compile_model, import_module
from rosec.driver.example import example_of, passes, with_integer_layers
from rosec.driver.probing.ranges import MOST_TRIPS
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.frontend import Model, load_model
from rosec.harness.build import Place
from rosec.harness.manifest import Manifest
from rosec.harness.tools import find_tool, run_tool
from rosec.options import Options
from scripts import tally
from scripts.tally import Outcome, Verdict

DAMAGES: dict[str, Callable[[Array], Array]] = {"zeroed": np.zeros_like, "negated": np.negative}
_MOST_TENSORS = 100
"""Of one model. Where it has more, they are spread evenly."""


def weights_of(module: ModuleOp) -> list[nn.ConstantOp]:
    """The real tensors, and the integer ones that become a factor of a layer."""
    varying = Subject(module).varying

    def is_factor(value: SSAValue) -> bool:
        users = [use.operation for use in value.uses]
        results = (x for user in users for x in user.results if x not in varying)
        is_here = any(isinstance(user, nn.ContractOp | nn.ConvOp) for user in users)
        return is_here or any(map(is_factor, results))

    constants = (op for op in module.walk() if isinstance(op, nn.ConstantOp) and op.result.uses)
    tensors = (op for op in constants if op.data.array.size > 1 and op.data.array.any())
    return [
        op
        for op in tensors
        if op.type.dtype.kind == "f" or (op.type.dtype.itemsize <= 2 and is_factor(op.result))
    ]


def mutants(module: ModuleOp) -> Iterator[tuple[str, Subject]]:
    """The module itself is changed, and mended before the next."""
    weights = weights_of(module)
    for op in weights[:: -(-len(weights) // _MOST_TENSORS) or 1]:
        sound = op.data
        for name, damage in DAMAGES.items():
            op.data = ArrayData(Blob(damage(sound.array)))
            yield f"'{source_name(op)}' {name}", Subject(module)
        op.data = sound


def _missed(
    module: ModuleOp, passes_it: Callable[[Subject], bool], notes: Sequence[str]
) -> Outcome:
    missed, count = [], 0
    for name, mutant in mutants(module):
        count += 1
        try:
            missed += [name] * passes_it(mutant)
        except RosecError:
            continue  # as a status would fail the check
    detail = "; ".join([f"{count - len(missed)} of {count} noticed", *notes, *missed])
    return Outcome(Verdict.WRONG if missed else Verdict.PASSED, detail)


def against_verify(model: Model, options: Options) -> Outcome:
    report = verify_on_random_inputs(model, options, Place.JIT)
    if not report.passed:
        return Outcome(Verdict.CRASHED, report.worst.fault or "the check is inconclusive")
    judge = Judge(model, options, Manifest.parse(compile_model(model, options).files["net.json"]))
    streams = [*chosen_inputs(judge)[0].values()]
    # The longest first: it is the one that a model with state responds to.
    streams.sort(key=len, reverse=True)
    wanted = expected_outputs(model, options, streams)[1]

    def passes_it(mutant: Subject) -> bool:
        for stream, want in zip(streams, wanted, strict=True):
            got = (call.outputs for call in mutant.calls(stream, most_trips=MOST_TRIPS))
            if not all(each.comparison.passed for each in judge.verdicts(stream, got, want)):
                return False
        return True

    blind = [f"verify names {[*names]}" for names in [report.blind_spots.names] if names]
    return _missed(with_integer_layers(import_module(model, options), options), passes_it, blind)


def against_self_test(model: Model, options: Options) -> Outcome:
    has_state = bool(Interface.of(import_module(model, options)).states)
    options = replace(options, self_test=True, stateless=has_state, weights="embed")
    with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
        compile_model(model, options).write(folder)
        run_tool("cc", [find_tool("cc"), "-shared", "net.o", "-lm", "-o", "net.so"], Path(folder))
        if status := ctypes.CDLL(f"{folder}/net.so").net_self_test():
            return Outcome(Verdict.CRASHED, f"the self-test of the model itself gave {status}")
    module = import_module(model, options)
    example = example_of(module, options)

    def passes_it(mutant: Subject) -> bool:
        (call,) = mutant.calls([example.inputs], most_trips=MOST_TRIPS)
        return all(map(passes, call.outputs, example.outputs, example.absolute))

    return _missed(with_integer_layers(module, options), passes_it, [])


CHECKS = {"verify": against_verify, "self-test": against_self_test}


def attempt(path: Path, check: str) -> Outcome:
    try:
        return CHECKS[check](load_model(path), Options("llvm"))
    except RosecError as error:
        return Outcome(Verdict.REFUSED, str(error))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.mutants", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="their files")
    parser.add_argument("--check", nargs="+", choices=CHECKS, default=[*CHECKS])
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    args = parser.parse_args()
    jobs = [(path, check) for path in args.models for check in args.check]
    rows, noticed, made = [], Counter[str](), Counter[str]()
    for (path, check), outcome in zip(jobs, tally.outcomes(attempt, jobs, args.jobs), strict=True):
        rows.append((check, outcome))
        print(outcome.line(f"{path}, {check}", whole=True), flush=True)
        if outcome.verdict in (Verdict.PASSED, Verdict.WRONG):
            first, _, second = outcome.detail.split()[:3]
            noticed[check] += int(first)
            made[check] += int(second)
    tally.print_tally(rows)
    for check in made:
        print(f"{check} noticed {noticed[check]:,} of {made[check]:,} mutants")


if __name__ == "__main__":
    sys.exit(exit_status("mutants", main))
