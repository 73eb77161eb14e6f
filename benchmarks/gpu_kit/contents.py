"""The folder's workloads, and their stored samples."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

ROOT = Path(__file__).resolve().parents[2]
INDEX = "gpu-check.json"
TIMED = "f32"
"""The name of the build that is timed."""


class CheckError(Exception):
    """Something is wrong, and this says what."""


@dataclass(frozen=True)
class Batch:
    """Stored samples, drawn at random so that a result in the wrong place shows."""

    workload: "Workload"
    rows: Array

    def __getitem__(self, name: str) -> Array:
        return self.workload.samples[name][self.rows]

    def require(self, name: str, got: Array, dtype: str) -> float:
        """The largest error in a result, as a share of what is allowed."""
        want, allowed = self[name], self.workload.tolerances[dtype] * self[f"{name}_scale"]
        if got.shape != want.shape:
            raise CheckError(f"{name} has the shape {got.shape}, and should have {want.shape}")
        with np.errstate(all="ignore"):
            error = np.abs(got - want)
            share = np.nan_to_num(np.where(error == 0, 0, error / allowed), nan=np.inf)
        if wrong := np.count_nonzero(share > 1):
            at = tuple(map(int, np.unravel_index(share.argmax(), share.shape)))
            raise CheckError(
                f"in a batch of {len(want)}, {name}{[*at]} is {got[at]!s}, and should be"
                f" {want[at]!s} ({wrong} of {want.size} values are off)"
            )
        return float(share.max())


@dataclass(frozen=True)
class Workload:
    name: str
    flops: int
    """Of one sample."""
    batch: int
    """For timing."""
    builds: list[str]
    tolerances: dict[str, float]

    @property
    def folder(self) -> Path:
        return ROOT / "workloads" / self.name

    @cached_property
    def samples(self) -> dict[str, Array]:
        with np.load(self.folder / "samples.npz") as stored:
            return dict(stored)

    def draw(self, size: int) -> Batch:
        return Batch(self, np.random.default_rng(size).integers(len(self.samples["x"]), size=size))


def workloads() -> list[Workload]:
    index = json.loads((ROOT / INDEX).read_text())
    return [Workload(**each, tolerances=index["tolerances"]) for each in index["workloads"]]
