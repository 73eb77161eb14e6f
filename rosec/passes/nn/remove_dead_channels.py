"""Removes the channels of int8 layers that cannot change any result.

Training leaves filters that are all zeros, or whose sums never reach a step of the output. Such a
channel is a constant, which the next layer takes into its bias. A channel that the next layer gives
no weight goes too. Depthwise layers in between lose the same channels.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of
from rosec.dialects.interface import Interface, entry_function
from rosec.passes.nn.graph import Writer
from rosec.passes.nn.quantized.layer import Layer
from rosec.passes.rewriting import remove_dead, tensor_ops

_CHANNELS_IN_WORD = 4
"""A depthwise layer is fastest on whole words, so some dead channels stay to fill the last."""


@dataclass(frozen=True)
class RemoveDeadChannels(ModulePass):
    """Drop constant and unused channels between int8 layers, with no change in results."""

    name = "remove-dead-channels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if Interface.of(op).is_retrainable:
            return  # Another training has other dead channels.
        block = body_of(entry_function(op))
        links: dict[SSAValue, _Link] = {}
        for each in tensor_ops(block):
            is_step = isinstance(each, nn.RequantizeOp) and each.type.dtype == np.int8
            if is_step and (layer := Layer.match(each)):
                assert isinstance(each, nn.RequantizeOp)
                links[each.result] = _Link(each, layer, links.get(layer.padding[0]))
        # From the end, so that a layer's inputs are judged by the filters that it keeps.
        changed = {link for last in reversed(links.values()) for link in _prune_inputs(last)}
        for link in links.values():
            if link in changed:
                link.rewrite()
        if changed:
            remove_dead(block)


class _Link:
    """A layer in a chain, with the least and the greatest value of each channel of its result."""

    def __init__(self, op: nn.RequantizeOp, layer: Layer, source: "_Link | None") -> None:
        self.op, self.layer, self.result = op, layer, SSAValue.get(op.result)
        _, self._before, self._after, self.padding = layer.padding
        is_alike = source and source.layer.product.is_dense == layer.product.is_dense
        self.source = source if source and is_alike and _only_feeds(source.op, op) else None
        self.low, self.high = self._range()

    def input_range(self) -> tuple[Array, Array]:
        """For each channel, with the padding."""
        product = self.layer.product
        if self.source is None:
            channels = product.weight.shape[1] * product.groups
            return np.full(channels, -128), np.full(channels, 127)
        low, high, padding = self.source.low, self.source.high, self.padding
        if padding is None:
            return low, high
        return np.minimum(low, padding), np.maximum(high, padding)

    def _range(self) -> tuple[Array, Array]:
        product, scaling = self.layer.product, self.layer.scaling
        weight = product.centered
        low, high = (
            np.repeat(end.reshape(product.groups, -1), len(weight) // product.groups, axis=0)
            for end in self.input_range()
        )
        # Interval arithmetic: a sum is least where positive weights meet the inputs' least values,
        # and negative ones their greatest.
        rising, falling = np.maximum(weight, 0).sum(2), np.minimum(weight, 0).sum(2)
        ends = np.stack([rising * low + falling * high, rising * high + falling * low])
        sums = ends.sum(2) + self.layer.bias
        results = scaling.apply(sums).astype(np.int64)
        wraps = (abs(sums) >= 2**31).any(0)
        return np.where(wraps, -128, results.min(0)), np.where(wraps, 127, results.max(0))

    def keep_filters(self, kept: Array) -> None:
        layer = self.layer.with_filters(kept)
        groups = 1 if layer.product.groups == 1 else len(layer.bias)
        self.layer = replace(layer, product=replace(layer.product, groups=groups))

    def rewrite(self) -> None:
        write, layer = Writer(self.op), self.layer
        if self.source is not None:
            x = self.source.result
            if self.padding is not None:
                value = write.constant(self.padding, np.int8)
                x = write(nn.PadOp(x, value, (0, 0, *self._before), (0, 0, *self._after)))
            layer = replace(layer, product=replace(layer.product, input=x))
        self.result = layer.emit(write)
        if self.result.type == self.op.type:
            self.op.result.replace_all_uses_with(self.result)


def _only_feeds(source: nn.RequantizeOp, reader: nn.RequantizeOp) -> bool:
    user = source.result.get_user_of_unique_use()
    while isinstance(user, nn.PadOp | nn.MapOp | nn.ConvOp | nn.ContractOp):
        user = user.result.get_user_of_unique_use()
    return user is reader


def _prune_inputs(last: _Link) -> list[_Link]:
    """Gives the layers that have changed."""
    makers = [last.source] if last.source and last.layer.product.groups == 1 else []
    while makers and (product := makers[-1].layer.product).groups > 1:
        if not product.is_depthwise or (source := makers[-1].source) is None:
            return []
        makers.append(source)
    if not makers:
        return []
    product, (low, high) = last.layer.product, last.input_range()
    kept = (low != high) & product.centered.any((0, 2))
    unit = _CHANNELS_IN_WORD if len(makers) > 1 else 1
    # Some dead channels stay, to fill the last unit, or to make one where nothing is alive.
    kept[np.flatnonzero(~kept)[: -kept.sum() % unit if kept.any() else unit]] = True
    if kept.all():
        return []
    bias = last.layer.bias + product.centered[:, ~kept].sum(2) @ low[~kept]
    product = replace(product, weight=product.weight[:, kept])
    last.layer = replace(last.layer, product=product, bias=bias.astype(np.int32))
    for maker in makers:
        maker.keep_filters(kept)
    return [last, *makers]
