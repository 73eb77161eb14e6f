"""Which layers a check exercises. Each is damaged in turn, and the outputs have to show it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from rosec.dialects import functions, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import node_of
from rosec.dialects.types import dtype_of, shape_of
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.text import listed

Notices: TypeAlias = Callable[[Probe, int, Sequence[Array]], bool]
"""Whether the check would fail, if this call of the probe gave these outputs."""

_SLIGHT = 1 / 16
_MOST_NAMED = 8
_FEW_OUTPUTS = 64
_MOST_WORK = 60e9
"""For one probe. What has not been tried by then counts as not reached."""


class Reach(IntEnum):
    """The least damage that shows."""

    NONE = 0
    GROSS = 1
    """All values turned to zero."""
    SLIGHT = 2
    """Each value a sixteenth more, or less. A model that saturates hides this."""


@dataclass(frozen=True)
class BlindSpots:
    """The inputs and the nodes whose damage was not found to show in the outputs."""

    names: tuple[str, ...] = ()
    is_total: bool = False
    """Whether no input had any effect on the outputs."""

    def __str__(self) -> str:
        more = len(self.names) - _MOST_NAMED
        named = listed(self.names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
        return named if self.names else "the model"

    @classmethod
    def in_all(cls, checks: Sequence["BlindSpots"]) -> "BlindSpots":
        names = (name for name in checks[0].names if all(name in each.names for each in checks))
        return cls(tuple(names), all(each.is_total for each in checks))


class Coverage:
    def __init__(self, subject: Subject, notices: Notices) -> None:
        self._subject, self._notices = subject, notices
        live = _live_values(subject)
        layers = [op.results[0] for op in subject.body.walk() if _is_layer(subject, op)]
        self.sites = [
            value
            for value in (*subject.inputs, *layers)
            if value in live and 0 not in shape_of(value)
        ]
        """The inputs and the results of the layers, in order, as far as an output needs them."""
        self._bottlenecks = _post_dominators(subject)
        self._is_quantised = any(
            dtype_of(value).kind != "f" for value in (*layers, *subject.outputs)
        )

    def measure(
        self, probe: Probe, known: Mapping[SSAValue, Reach] | None = None
    ) -> dict[SSAValue, Reach]:
        """With this probe, added to what other probes are `known` to reach."""
        reach = {site: known[site] if known else Reach.NONE for site in self.sites}
        began, passed = self._subject.work, set[SSAValue]()
        elements = sum(output.size for call in probe.calls for output in call.outputs)
        are_few = self._is_quantised and len(probe.calls) == 1 and elements <= _FEW_OUTPUTS
        for site in self.sites:
            if self._subject.work - began > _MOST_WORK:
                break
            if reach[site] is Reach.SLIGHT:
                continue
            # Few outputs, in few steps, may come out the same by chance whatever the damage.
            if are_few and not self._shows(probe, site, _zeroed):
                continue
            if site in passed or self._shows(probe, site, _nudged):
                is_sure = not are_few or self._shows(probe, site, _negated)
                reach[site] = Reach.SLIGHT if is_sure else Reach.GROSS
                # The damage has passed through each value that lies on all ways to the outputs.
                value: SSAValue | None = site
                while value is not None and value not in passed:
                    passed.add(value)
                    value = self._bottlenecks.get(value)
            elif not reach[site] and (are_few or self._shows(probe, site, _zeroed)):
                reach[site] = Reach.GROSS
        return reach

    def blind_spots(self, reach: Mapping[SSAValue, Reach]) -> BlindSpots:
        inputs = [reach[value] for value in self._subject.inputs if value in reach]
        names = (self._name(site) for site in self.sites if not reach[site])
        is_empty = all(0 in shape_of(value) for value in self._subject.outputs)
        is_total = is_empty or (bool(inputs) and not any(inputs))
        return BlindSpots(tuple(dict.fromkeys(names)), is_total)

    def _name(self, site: SSAValue) -> str:
        if isinstance(site, BlockArgument):
            return self._subject.interface.inputs[site.index].name
        assert isinstance(site.owner, Operation)
        return node_of(site.owner)

    def _shows(self, probe: Probe, site: SSAValue, damage: Callable[[Array], Array]) -> bool:
        runs = enumerate(self._subject.damaged(probe.calls, site, damage))
        try:
            return any(self._notices(probe, call, outputs) for call, outputs in runs)
        except RosecError:
            return True  # A status fails a check, and so does a hang.


def _zeroed(array: Array) -> Array:
    return np.asarray(~array) if array.dtype.kind == "b" else np.zeros_like(array)


def _negated(array: Array) -> Array:
    return np.asarray(~array if array.dtype.kind == "b" else np.negative(array))


def _nudged(array: Array) -> Array:
    """Each element its own way, since a normalisation would undo one factor for all."""
    if array.dtype.kind == "b":
        return np.asarray(~array)
    factors = 1 + _SLIGHT * np.random.default_rng(0).choice((-1, 1), array.shape)
    with np.errstate(all="ignore"):
        scaled = array * factors if array.dtype.kind == "f" else np.rint(array * factors)
    return functions.compute("cast", [np.asarray(scaled)], array.dtype)


def _is_layer(subject: Subject, op: Operation) -> bool:
    """Whether it sums products, or brings in a tensor of weights."""
    if not isinstance(op, nn.TensorOp) or op.result not in subject.varying:
        return False
    if isinstance(op, nn.GatherOp):
        return op.input not in subject.varying and op.type.dtype.kind == "f"
    constants = (x for x in op.operands if x not in subject.varying)
    is_arithmetic = isinstance(op, nn.MapOp) and op.function.data in ("add", "sub", "mul", "div")
    has_weights = is_arithmetic and op.type.dtype.kind == "f" and any(map(shape_of, constants))
    return has_weights or isinstance(op, nn.ContractOp | nn.ConvOp)


def _live_values(subject: Subject) -> set[SSAValue]:
    """Those that an output may depend on. A loop or a branch needs all that it yields."""
    states: Sequence[SSAValue] = subject.body.args[len(subject.inputs) :]
    sources = dict(zip(states, subject.next_state, strict=True))
    live, pending = set[SSAValue](), [*subject.outputs]
    while pending:
        if (value := pending.pop()) in live:
            continue
        live.add(value)
        if isinstance(op := value.owner, Operation):
            ends = (region.block.last_op for region in op.regions)
            pending += (x for each in (op, *filter(None, ends)) for x in each.operands)
        elif value in sources:
            pending.append(sources[value])
    return live


def _post_dominators(subject: Subject) -> dict[SSAValue, SSAValue | None]:
    """For each value, the next through which all of its effects pass, if there is one."""
    blocks = [subject.body, *(r.block for op in subject.body.walk() for r in op.regions)]
    found: dict[SSAValue, SSAValue | None] = {}
    for block in blocks:
        values = [*block.args, *(value for op in block.ops for value in op.results)]
        order = {value: position for position, value in enumerate(values)}

        def meet(
            ends: Iterable[SSAValue | None], order: Mapping[SSAValue, int] = order
        ) -> SSAValue | None:
            front = {*ends}
            while len(front) > 1 and None not in front:
                first = min(filter(None, front), key=order.__getitem__)
                front = front - {first} | {found[first]}
            return front.pop() if len(front) == 1 else None

        for value in reversed(values):
            users = (use.operation for use in value.uses)
            found[value] = meet(
                op.result if isinstance(op, nn.TensorOp) and op.parent is block else None
                for op in users
            )
    return found
