"""The parameters that firmware trains, as its `NAME_parameters` holds them in RAM."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.parameters import Parameters
from rosec.dialects.syntax import DType
from rosec.errors import RosecError

PARAMETERS, GRADIENT = "parameters", "gradient_sum"
"""The library's records. Each has a field `VALUES`, with a number for each that is trained."""
VALUES, FINGERPRINT, WEIGHT = "values", "fingerprint", "weight"
MANIFEST_KEY = "ram_parameters"


@dataclass(frozen=True)
class TrainedParameters:
    all: Parameters
    numbers: tuple[int, ...]

    @property
    def dtype(self) -> DType:
        return self.all.precision or self.all.dtype

    @cached_property
    def arrays(self) -> dict[int, Array]:
        return {number: self.all.tensors[number].array for number in self.numbers}

    @cached_property
    def offsets(self) -> dict[int, int]:
        starts = accumulate((array.size for array in self.arrays.values()), initial=0)
        return dict(zip(self.numbers, starts, strict=False))

    @cached_property
    def first_values(self) -> Array:
        with np.errstate(over="ignore"):
            return np.concatenate([x.ravel().astype(self.dtype) for x in self.arrays.values()])

    @property
    def fingerprint(self) -> int:
        """Of all that gives the values their meaning, which includes the frozen parameters."""
        shapes = [each.array.shape for each in self.all.tensors]
        crc = zlib.crc32(
            repr((self.all.architecture, shapes, self.numbers, self.dtype.name)).encode()
        )
        for number, tensor in enumerate(self.all.tensors):
            if number not in self.arrays:
                crc = zlib.crc32(tensor.array.tobytes(), crc)
        # Neither cleared RAM nor erased flash may pass for it.
        return crc >> 1 | 1

    def description(self) -> dict[str, object]:
        """For `NAME.json`."""
        tensors = [
            {"name": self.all.names[number], "shape": array.shape, "offset": self.offsets[number]}
            for number, array in self.arrays.items()
        ]
        return {FINGERPRINT: self.fingerprint, "dtype": self.dtype.name, "tensors": tensors}

    def decoded(self, content: bytes) -> list[Array]:
        """All parameters, with the trained ones from the bytes of a `NAME_parameters`."""
        values = VALUES, self.dtype.newbyteorder("<"), self.first_values.shape
        layout = np.dtype([values, (FINGERPRINT, "<i4")], align=True)
        advice = "give the model, --freeze and --precision that the firmware was compiled with"
        if len(content) != layout.itemsize:
            raise RosecError(
                f"it has {len(content):,} bytes, and the trained parameters take "
                f"{layout.itemsize:,}; {advice}"
            )
        (saved,) = np.frombuffer(content, layout)
        if saved[FINGERPRINT] != self.fingerprint:
            raise RosecError(f"it holds the parameters of another model; {advice}")
        if not np.isfinite(saved[VALUES]).all():
            raise RosecError("it holds numbers that are not finite")
        arrays = [each.array for each in self.all.tensors]
        for number, old in self.arrays.items():
            arrays[number] = saved[VALUES][self.offsets[number] :][: old.size].reshape(old.shape)
        return arrays
