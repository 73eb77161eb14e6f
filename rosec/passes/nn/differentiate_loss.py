"""Turns a freshly imported model into a loss and its gradient, with one pass forwards.

After the model's own inputs it takes, for each output in the loss:

    mse             a target; then for each a weight; then `factors`
    cross_entropy   labels; then `factors`

`factors` has a number for each output, by which its terms are multiplied. A mean's is not known
here, where the batch may be a part of the caller's. For `mse`, one more says if the weights count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Region
from xdsl.passes import ModulePass

from rosec.building.builder import Builder, check_choice, current
from rosec.building.indices import checked
from rosec.building.tensor import Tensor, where
from rosec.dialects import index
from rosec.dialects.base import body_of
from rosec.dialects.interface import Argument, Interface, entry_function
from rosec.dialects.syntax import DType
from rosec.dialects.training import IGNORED_LABEL
from rosec.dialects.types import TensorType
from rosec.options import LOSSES
from rosec.passes import rewriting
from rosec.passes.levels import Level
from rosec.passes.nn.derivatives.replay import Replay
from rosec.passes.nn.derivatives.samples import batch_of
from rosec.passes.nn.derivatives.signature import extended, positions
from rosec.passes.nn.differentiate import Differentiate
from rosec.passes.nn.states import drop_next_state, restore_as_held
from rosec.passes.nn.training.logits import logits_of
from rosec.passes.nn.training.losses import cross_entropies, squared_errors

_Function = Callable[[Sequence[Tensor]], list[Tensor]]


@dataclass(frozen=True)
class DifferentiateLoss(ModulePass):
    """Replace the model with one that also gives a loss, and its gradient by the parameters."""

    name = "differentiate-loss"
    takes = (Level.NN,)

    loss: str = "mse"
    of: tuple[str, ...] = ()
    """Names of the outputs in the loss. By default, all that are floating-point."""
    frozen: tuple[str, ...] = ()
    """Names or patterns of the parameters that have no gradient."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_choice("the loss", self.loss, *LOSSES)
        before = drop_next_state(op)
        model = replace(Interface.of(op), batch=batch_of(ctx, op))
        of = positions(model.outputs, self.of, "output")
        dtype = np.result_type(np.float32, *(model.outputs[at].dtype for at in of))
        _rebuild(op, lambda function: self._with_terms(function, model, of, dtype))
        terms = tuple(each.name for each in Interface.of(op).outputs[-len(of) :])
        Differentiate("gradient", terms, frozen=self.frozen).apply(ctx, op)
        adjoint = Interface.of(op)
        _rebuild(
            op, lambda function: self._summed(function, adjoint, [model.outputs[o] for o in of])
        )
        restore_as_held(op, before)

    def _with_terms(
        self, run: _Function, model: Interface, of: Sequence[int], dtype: DType
    ) -> tuple[Interface, list[Tensor]]:
        ys, given, terms = run([*map(_input, model.inputs)]), [], []
        for at in of:
            name = model.outputs[at].name
            if self.loss == "mse":
                given.append(Argument(f"{name}_target", dtype, ys[at].shape))
                terms.append(squared_errors(ys[at].cast(dtype), _input(given[-1])))
                continue
            logits, axis = logits_of(ys[at], index.size(model.batch) if model.batch else None)
            shape = (*logits.shape[:axis], *logits.shape[axis + 1 :])
            given.append(Argument(f"{name}_labels", np.dtype(np.int64), shape))
            is_ignored = (labels := _input(given[-1])).equals(IGNORED_LABEL)
            labels = checked(where(is_ignored, 0, labels), logits.shape[axis])
            # One select keeps an ignored term finite, where guards would take several.
            logits = where(is_ignored.unsqueeze(axis), 0, logits.cast(dtype))
            terms.append(cross_entropies(logits, labels, axis) * (~is_ignored).cast(dtype))
        listed = [Argument("terms", dtype, each.shape) for each in terms]
        return extended(model, given, listed), [*ys, *terms]

    def _summed(
        self, run: _Function, adjoint: Interface, outputs: Sequence[Argument]
    ) -> tuple[Interface, list[Tensor]]:
        """A term's factor is its cotangent."""
        count, flat = len(outputs), adjoint.outputs[-1]
        kept = replace(
            adjoint, inputs=adjoint.inputs[:-count], outputs=adjoint.outputs[: -count - 1]
        )
        shapes, dtype = [u.shape for u in adjoint.inputs[-count:]], adjoint.inputs[-1].dtype
        has_weights = self.loss == "mse"
        given = [Argument(f"{y.name}_weight", dtype, y.shape) for y in outputs] * has_weights
        given.append(Argument("factors", dtype, (count + has_weights,)))
        inputs, (*weights, factors) = [*map(_input, kept.inputs)], map(_input, given)
        us = [factors.at(0, at).expand(shape) for at, shape in enumerate(shapes)]
        for at, weight in enumerate(weights):
            weight = where(factors.at(0, count) > 0, weight, 1)
            us[at] = factors.at(0, at) * weight
            # Under a mask lies a fill value, whose square times 0 may be NaN.
            inputs[at - count] = where(weight.equals(0), 0, inputs[at - count])
        *results, gradient = run([*inputs, *us])
        pairs = zip(results[-count:], us, strict=True)
        first, *others = ((terms * u).reduce("add", range(u.rank)) for terms, u in pairs)
        loss = Argument("loss", dtype, (), is_summed=flat.is_summed)
        return extended(kept, given, [loss, flat]), [
            *results[:-count],
            sum(others, first),
            gradient,
        ]


def _input(argument: Argument) -> Tensor:
    return Tensor(current().add_input(argument.name, TensorType.of(argument.dtype, argument.shape)))


def _rebuild(
    module: ModuleOp, build: Callable[[_Function], tuple[Interface, list[Tensor]]]
) -> None:
    """`build` is given the function as it is, adds its own inputs, and gives its outputs."""
    old, builder = entry_function(module), Builder()
    builder.requirements = Interface.of(module).requirements
    with builder.active():
        interface, results = build(lambda arguments: Replay().run(body_of(old), arguments))
        new = entry_function(builder.finish([each.value for each in results]))
    rewriting.replace(old, FuncOp("run", new.function_type, Region(new.body.detach_block(0))))
    replace(interface, requirements=builder.requirements).attach(module)
