"""Loops, branches and resource variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from rosec.building import limits
from rosec.building.builder import check, current, larger, smaller, varies_in_loop
from rosec.building.control import Tensors, as_flag, branch, repeat_while, scan
from rosec.building.symbolic import Condition
from rosec.building.tensor import Tensor, scalar
from rosec.dialects import index
from rosec.dialects.base import index_block
from rosec.dialects.index import Dim
from rosec.dialects.types import expression, variable
from rosec.frontend import known
from rosec.frontend.tflite.file import Subgraph
from rosec.frontend.tflite.graph import Walk
from rosec.frontend.tflite.reader import stored_array
from rosec.frontend.tflite.table import INDICES, operator
from rosec.frontend.tflite.values import Handle, Input, Overwritten, Value, Variable
from rosec.frontend.tflite.variables import written_by


@operator("VAR_HANDLE")
def handle(*, container: str = "", shared_name: str = "") -> Handle:
    return Handle(container, shared_name)


@operator("READ_VARIABLE")
def read_variable(variable: Handle, *, walk: Walk) -> Tensor:
    check(variable in walk.variables, "its variable has no first value")
    return walk.variables[variable]


@operator("ASSIGN_VARIABLE")
def assign_variable(variable: Handle, x: Input, *, walk: Walk) -> list[Value]:
    check(isinstance(variable, Handle), "its first input must be a variable")
    if variable in walk.variables or walk.is_starting:
        old = walk.variables.get(variable, x)
        check(old.dtype == x.dtype, f"its variable is {old}")
        walk.variables[variable] = x.conform(old.shape)
    return []


@operator("CALL_ONCE", note="Runs at compile time, and gives variables their first values")
def call_once(*, init_subgraph_index: int = 0, walk: Walk) -> list[Value]:
    walk.model.subgraph(init_subgraph_index)
    return []


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    check(len(tensors) == len(values), "its subgraph must give tensors of fixed shapes")
    return tensors


@operator("IF")
def conditional(
    condition: Input,
    *arguments: Value,
    walk: Walk,
    then_subgraph_index: int = 0,
    else_subgraph_index: int = 0,
) -> list[Value]:
    then, otherwise = map(walk.model.subgraph, (then_subgraph_index, else_subgraph_index))
    if (settled := known.maybe_array(as_flag(condition))) is not None:
        return walk.call(then if settled else otherwise, arguments)
    before = dict(walk.variables)
    changing = written_by(walk.model, [then, otherwise], [*before])

    def build(graph: Subgraph) -> Tensors:
        walk.variables = dict(before)
        results = _tensors(walk.call(graph, arguments))
        return [*(walk.variables[each] for each in changing), *results]

    results = branch(condition, partial(build, then), partial(build, otherwise))
    walk.variables = before | dict(zip(changing, results, strict=False))
    return [*results[len(changing) :]]


@operator("WHILE", note="A loop that counts becomes one of fixed length")
def loop(
    *initial: Value, walk: Walk, cond_subgraph_index: int = 0, body_subgraph_index: int = 0
) -> list[Value]:
    test, body = map(walk.model.subgraph, (cond_subgraph_index, body_subgraph_index))
    check(len(body.inputs) == len(body.outputs) == len(initial), "its body has other arguments")
    check(not written_by(walk.model, [test], [*walk.variables]), "its condition sets a variable")
    whole = _Loop(walk, test, body, initial, written_by(walk.model, [body], [*walk.variables]))
    counters = whole.counters()
    count = whole.count(counters)
    return whole.conditional() if count is None else whole.counted(count, counters)


Counters = dict[int, tuple[Dim, int]]
"""The first value and the step of each, by its position among the loop's values."""


@dataclass(frozen=True)
class _Loop:
    walk: Walk
    test: Subgraph
    body: Subgraph
    initial: Sequence[Value]
    variables: Sequence[Variable]
    """Those that the body writes, which the loop carries before its own values."""

    def counters(self) -> Counters:
        """The integers to which each trip adds a constant."""
        makers = {node.outputs[0]: node for node in self.body.nodes if node.outputs}
        found = {}
        for position, (old, new) in enumerate(
            zip(self.body.inputs, self.body.outputs, strict=True)
        ):
            node, first = makers.get(new), self.initial[position]
            if (
                node is None
                or node.operator != "ADD"
                or "fused_activation_function" in node.options
            ):
                continue
            steps = [x for x in node.inputs if x and x is not old and len(x.data)]
            if old in node.inputs and len(steps) == 1 and isinstance(first, Tensor):
                is_number = old.type_name in INDICES and steps[0].shape in ((), first.shape)
                if is_number and (start := known.maybe_dim(first)) is not None:
                    found[position] = start, int(stored_array(steps[0]).item())
        return found

    def count(self, counters: Counters) -> Dim | None:
        """The number of trips, if the condition only compares counters with sizes."""
        probe, before = index_block([limits.ELEMENTS], ["t"]), dict(self.walk.variables)
        trip = expression(probe.args[0])
        with current().inside(probe):
            unknown = [
                Tensor(current().add_argument(probe, x.value)) for x in self._first(counters)
            ]
            value = known.elements(self._going(self._arguments(unknown, counters, trip)))
        probe.drop_all_references()
        self.walk.variables = before
        condition = None if value is None else value.item()
        if not isinstance(condition, Condition):
            return 0 if condition is False else None
        counts = []
        for margin in condition.margins:
            slope = index.stride(margin, variable(probe.args[0]))
            if not isinstance(slope, int) or slope >= 0:
                return None
            counts.append((margin - slope * trip) // -slope + 1)
        return None if varies_in_loop(*counts) else larger(reduce(smaller, counts), 0)

    def counted(self, count: Dim, counters: Counters) -> list[Value]:
        filled: list[int] = []

        def step(trip: Dim, carried: Tensors) -> Tensors:
            results = self.walk.call(self.body, self._arguments(carried, counters, trip))
            rows = {
                position: x.rows.squeeze(0)
                for position, x in enumerate(results)
                if isinstance(x, Overwritten)
                and (x.start, x.rows.shape[0], x.shape[0]) == (trip, 1, count)
            }
            filled.extend(rows)
            return [*self._carried(results, counters), *rows.values()]

        first = self._first(counters)
        results = scan(count, first, step)
        finals = self._arguments(results[: len(first)], counters, count)
        # A list that gets a row from each trip is the stack of those rows.
        for position, stacked in zip(filled, results[len(first) :], strict=True):
            finals[position] = stacked
        return finals

    def conditional(self) -> list[Value]:
        def step(carried: Tensors) -> Tensors:
            results = self.walk.call(self.body, self._arguments(carried[1:], {}, 0))
            return [self._going(results), *self._carried(results, {})]

        _, *finals = repeat_while([self._going(self.initial), *self._first({})], step)
        return self._arguments(finals, {}, 0)

    def _going(self, values: Sequence[Value]) -> Tensor:
        (flag,) = _tensors(self.walk.call(self.test, values))
        return as_flag(flag)

    def _changing(self, counters: Counters) -> list[int]:
        pairs = enumerate(zip(self.body.inputs, self.body.outputs, strict=True))
        return [at for at, (old, new) in pairs if old is not new and at not in counters]

    def _first(self, counters: Counters) -> list[Tensor]:
        return self._carried(self.initial, counters)

    def _carried(self, values: Sequence[Value], counters: Counters) -> list[Tensor]:
        own = _tensors([values[position] for position in self._changing(counters)])
        return [*(self.walk.variables[each] for each in self.variables), *own]

    def _arguments(self, carried: Tensors, counters: Counters, trip: Dim) -> list[Value]:
        """All the loop's values before a trip. The variables are set for it too."""
        self.walk.variables.update(zip(self.variables, carried, strict=False))
        values, own = list(self.initial), carried[len(self.variables) :]
        for position, x in zip(self._changing(counters), own, strict=True):
            values[position] = x
        for position, (start, step) in counters.items():
            (like,) = _tensors([values[position]])
            values[position] = scalar(start + trip * step, like.dtype).reshape(like.shape)
        return values
