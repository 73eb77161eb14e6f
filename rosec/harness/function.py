"""A model that has been compiled into this process, called on numpy arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rosec.errors import UsageError

# `import rosec` loads neither numpy nor LLVM, so that `rosec --help` stays quick.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from rosec.artifact import Artifact
    from rosec.dialects.parameters import Parameters
    from rosec.harness.arrays import Array
    from rosec.harness.given_weights import Weights
    from rosec.harness.manifest import Argument


class Function:
    """What `jit` returns. Threads may call it at once, unless the model keeps state."""

    def __init__(self, artifact: Artifact, function: str = "run") -> None:
        from rosec.harness.fitting import Fitter
        from rosec.harness.jit import JitProgram

        self._artifact, self._program = artifact, JitProgram(artifact, function)
        self._fitter = Fitter(self._program.manifest)

    @property
    def inputs(self) -> tuple[Argument, ...]:
        """Each has a `name`, a `dtype`, and a `shape` of numbers and names of dimensions."""
        return self._program.manifest.inputs

    @property
    def outputs(self) -> tuple[Argument, ...]:
        return self._program.manifest.outputs

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """The output; or a tuple of them, in the graph's order, if there are several."""
        outputs = self.run(arrays, named)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, arrays: Sequence[ArrayLike] = (), named: Mapping[str, ArrayLike] | None = None
    ) -> list[Array]:
        """All outputs, for inputs in the graph's order and further inputs by name."""
        dims, inputs, outputs = self._fitter.arguments(arrays, named)
        if self._program.manifest.rooms:
            from rosec.harness.rooms import run_with_enough_room

            return run_with_enough_room(self._program, inputs)
        return self._program.invoke(dims, inputs, outputs)

    def reset(self) -> None:
        """Put any state that persists between calls back to its first values."""
        self._program.reset()

    @property
    def parameters(self) -> dict[str, Array]:
        """By name, in the order of the flat vector. They cannot be written to."""
        own = self._weights()[1]
        return {name: each.array for name, each in zip(own.names, own.tensors, strict=True)}

    def with_weights(self, weights: Weights) -> Function:
        """The same code with other weights and a state of its own. Nothing is compiled.

        They come from a weights file or its content, from a model or its file, from a flat vector,
        or from a mapping that replaces some of `parameters`.
        """
        from rosec.harness.given_weights import file_with

        name, own = self._weights()
        files = {**self._artifact.files, name: file_with(own, weights)}
        return Function(replace(self._artifact, files=files), self._program.manifest.function)

    def _weights(self) -> tuple[str, Parameters]:
        from rosec.weights_file import decoded

        if (name := self._program.manifest.weights_file) is None:
            raise UsageError('the weights are in the code; compile with Options(weights="file")')
        return name, decoded(self._artifact.files[name])

    @cached_property
    def jvp(self) -> Function:
        """Takes the inputs and their tangents; gives the outputs and theirs."""
        return self._derivative("jvp")

    @cached_property
    def vjp(self) -> Function:
        """Takes the inputs and the outputs' cotangents; gives the outputs and the gradients."""
        return self._derivative("vjp")

    @cached_property
    def jacobian(self) -> Function:
        """Takes the inputs; gives the outputs and their Jacobians, sample by sample."""
        return self._derivative("jacobian")

    @cached_property
    def gradient(self) -> Function:
        """Takes the inputs and the outputs' cotangents; gives the outputs and one flat vector."""
        return self._derivative("gradient")

    @cached_property
    def hvp(self) -> Function:
        """Takes the inputs, cotangents and tangents; gives the outputs and a product an input."""
        return self._derivative("hvp")

    @cached_property
    def hessian(self) -> Function:
        """Takes the inputs; gives the outputs and their Hessians, sample by sample."""
        return self._derivative("hessian")

    def _derivative(self, function: str) -> Function:
        manifest = json.loads(self._artifact.files[f"{self._artifact.name}.json"])
        if function not in manifest["functions"]:
            raise UsageError(f'ask for it when compiling: Options(derivatives=("{function}",))')
        return Function(self._artifact, function)

    def __reduce__(self) -> tuple[type[Function], tuple[Artifact, str]]:
        """A copy, here or in another process, links the same code again and has its own state."""
        return Function, (self._artifact, self._program.manifest.function)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, each)) for each in (self.inputs, self.outputs))
        return f"<rosec.Function {self._program.manifest.symbol}({inputs}) -> {outputs}>"
