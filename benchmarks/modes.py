"""The comparisons that the benchmark can make."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from benchmarks import tables
from benchmarks.builds import Variant
from benchmarks.results import Results

Variants: TypeAlias = Mapping[str, Variant]


@dataclass(frozen=True)
class Plan:
    variants: Variants
    peers: Sequence[str] = ()
    baselines: Mapping[str, str] = field(default_factory=dict)
    """For each variant that is compared with another, the other's name."""
    batch_sizes: Sequence[int] = ()
    """Beside one sample a call. By default, each workload's own."""

    def tables(self, results: Results) -> Iterator[str]:
        if self.peers:
            return tables.against_peers(results, [*self.variants], self.peers)
        if self.baselines:
            return tables.against_baselines(results, self.baselines)
        return tables.by_batch_size(results, [*self.variants])


def _changed(usual: Variants, changes: Mapping[str, Callable[[Variant], Variant]]) -> Plan:
    pairs = {f"{old}, {suffix}": (old, suffix) for old in usual for suffix in changes}
    changed = {new: changes[suffix](usual[old]) for new, (old, suffix) in pairs.items()}
    return Plan({**usual, **changed}, baselines={new: old for new, (old, _) in pairs.items()})


def _on_threads(threads: int) -> Callable[[Variant], Variant]:
    return lambda variant: replace(variant.having(parallel=True), threads=threads)


def plan_for(mode: str, usual: Variants, peers: Sequence[str]) -> Plan:
    match mode:
        case "batches":
            return Plan(usual, batch_sizes=(*range(2, 16), 17, 33, 49, 100))
        case "float64":
            return _changed(usual, {"float64": lambda each: each.having(precision="f64")})
        case "bf16":
            rounded = {f"{name}, bf16": each.having(precision=mode) for name, each in usual.items()}
            return Plan(rounded, peers)
        case "flang" | "ifx":
            fortran = {name: v for name, v in usual.items() if v.options.target == "fortran"}
            return _changed(fortran, {mode: lambda each: each.having(fortran_compiler=mode)})
        case "winograd":
            return _changed(usual, {"direct": lambda each: each.having(winograd=False)})
        case "parallel":
            counts = [2**power for power in range(1, max(2, (os.cpu_count() or 1).bit_length()))]
            return _changed(usual, {f"{count} threads": _on_threads(count) for count in counts})
    return Plan(usual, peers)


MODES = {
    "peers": "beside the other runtimes",
    "shapes": "beside ONNX Runtime, on generated networks of other widths and lengths",
    "batches": "batches of 2 to 15 and ragged ones, beside single samples",
    "float64": "--precision=f64 beside float32",
    "bf16": "--precision=bf16 beside the other runtimes in float32",
    "flang": "flang beside gfortran",
    "ifx": "ifx beside gfortran",
    "winograd": "--no-winograd beside the default",
    "parallel": "--parallel on 2, 4, ... threads beside one",
}
