"""Each loss gives a term for every element or sample, whose mean is PyTorch's loss."""

from rosec.building.tensor import Tensor, apply, iota, where


def squared_errors(y: Tensor, target: Tensor) -> Tensor:
    return (y - target) * (y - target)


def cross_entropies(logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    """`labels` has the logits' shape without the axis of classes."""
    shifted = logits - logits.reduce("max", [axis], keep=True)
    is_labelled = iota(logits.shape[axis]).along(axis, logits.rank).equals(labels.unsqueeze(axis))
    total = apply("log", apply("exp", shifted).reduce("add", [axis]))
    return total - where(is_labelled, shifted, 0).reduce("add", [axis])
