"""A network as plain data, which runs over another library's arrays and needs no onnx."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Apply: TypeAlias = Callable[[str, list[Any], dict[str, Any]], Any]
"""From an operator's name, operands and attributes to its result, or a tuple of them."""


class Step(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, NDArray[Any]]
    steps: list[Step]

    def function(
        self, apply: Apply, tensor: Callable[[NDArray[Any]], Any]
    ) -> Callable[..., tuple[Any, ...]]:
        def converted(values: dict[str, Any]) -> dict[str, Any]:
            arrays = (name for name, x in values.items() if isinstance(x, np.ndarray))
            return values | {name: tensor(values[name].copy()) for name in arrays}

        constants = converted(self.constants)
        steps = [step._replace(settings=converted(step.settings)) for step in self.steps]

        def forward(*arguments: Any) -> tuple[Any, ...]:
            values = {"": None, **constants, **dict(zip(self.inputs, arguments, strict=True))}
            for operator, inputs, outputs, settings in steps:
                results = apply(operator, [values[name] for name in inputs], settings)
                several = results if isinstance(results, tuple) else (results,)
                values.update(zip(outputs, several, strict=False))
            return tuple(values[name] for name in self.outputs)

        return forward

    def with_parameters_as_inputs(self) -> tuple["Graph", list[NDArray[Any]]]:
        """Its floating-point constants follow its inputs, in the order of use. Gives their values.

        An exporter stores equal parameters once, and gives the others their names by `Identity`.
        """
        constants, steps = dict(self.constants), []
        for step in self.steps:
            if step.operator == "Identity" and step.inputs[0] in constants:
                constants[step.outputs[0]] = constants[step.inputs[0]]
            else:
                steps.append(step)
        used = (name for step in steps for name in step.inputs if name in constants)
        values = {name: x for name in used if (x := constants[name]).dtype.kind == "f"}
        others = {name: x for name, x in constants.items() if name not in values}
        return Graph([*self.inputs, *values], self.outputs, others, steps), [*values.values()]

    def save(self, path: Path) -> None:
        """As an .npz file: the structure in JSON, and then the arrays."""
        arrays: list[NDArray[Any]] = []

        def aside(value: Any) -> dict[str, Any]:
            if isinstance(value, bytes):
                return {"$bytes": value.hex()}
            if not isinstance(value, np.ndarray):
                raise NotImplementedError(f"a {type(value).__name__} cannot be saved")
            arrays.append(value)
            return {"$array": len(arrays)}

        text = json.dumps(vars(self), default=aside)
        np.savez_compressed(path, text, *arrays)

    @staticmethod
    def load(path: Path) -> "Graph":
        def restored(value: dict[str, Any]) -> Any:
            match value:
                case {"$bytes": str(digits)}:
                    return bytes.fromhex(digits)
                case {"$array": int(number)}:
                    return stored[f"arr_{number}"]
            return value

        with np.load(path) as stored:
            fields = json.loads(str(stored["arr_0"]), object_hook=restored)
        return Graph(**fields | {"steps": [Step(*each) for each in fields["steps"]]})


def slices(
    rank: int,
    starts: list[int],
    ends: list[int],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> tuple[slice, ...]:
    """The index that does what a Slice node does."""
    index = [slice(None)] * rank
    for axis, *bounds in zip(axes or range(rank), starts, ends, steps or [1] * rank, strict=False):
        index[axis] = slice(*bounds)
    return tuple(index)
