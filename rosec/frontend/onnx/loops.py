"""ONNX's Loop, in the most regular form that its body allows.

It is an `nn.scan` if the number of trips follows from sizes, and an `nn.while` if it follows from
data. If shapes change from trip to trip, trips are built one by one until they settle or end.
"""

from collections.abc import Sequence
from typing import Any

from rosec.building import limits
from rosec.building.builder import check, current, larger, proves, smaller, varies_in_loop
from rosec.building.control import Tensors, as_flag, repeat_while, scan
from rosec.building.symbolic import Condition
from rosec.building.tensor import Tensor, concat, scalar
from rosec.dialects import index
from rosec.dialects.index import Dim, Variable
from rosec.errors import RosecError
from rosec.frontend import known
from rosec.frontend.extents.tracing import repeated_row
from rosec.frontend.onnx.counters import Counters
from rosec.frontend.onnx.graph import Subgraph
from rosec.frontend.onnx.operators.sequences import stacked
from rosec.frontend.onnx.values import Growing, Repeats, Rows, Unavailable, Value

_ENDLESS = limits.ELEMENTS
"""Exporters write the largest int32 or int64 for "no limit"."""


class _OtherCountError(Exception):
    """The body's condition ends the loop after `count` trips, or None if data decide."""

    def __init__(self, count: Dim | None) -> None:
        self.count = count


class Loop:
    def __init__(
        self, body: Subgraph, limit: Tensor | None, going: Tensor, initial: Sequence[Value]
    ) -> None:
        check(len(body.graph.input) == 2 + len(initial), "its body takes other values than it")
        check(len(body.graph.output) > len(initial), "its body gives too few values")
        self.body = body
        self.limit = None if limit is None else limit.reshape(())
        self.going = as_flag(going)
        self.values = list(initial)
        self.rows: list[list[Any]] = [[] for _ in body.graph.output[1 + len(initial) :]]
        """For each scan output, what the trips that were built one by one gave."""
        self.done = 0
        """The number of those trips."""
        counters = Counters(body)
        self.ends_by_count = counters.is_invariant(1, 0)
        self.steps = {
            position: step
            for position, value in enumerate(initial)
            if (step := counters.step(2 + position, 1 + position, value)) is not None
        }
        """Invariants and counters. They need no carrying, and so stay known in the body."""

    def build(self) -> list[Value]:
        failure = None
        while True:
            # A state that starts as a constant often takes its full shape in the first trip.
            if self.done < 2:
                try:
                    with current().attempt():
                        return self._remaining_trips()
                except limits.LimitError:
                    raise
                except RosecError as error:
                    failure = failure or error
            assert failure is not None
            if (runs := self._next_trip_runs()) is None:
                raise failure
            if not runs:
                return self.values + [self._joined(rows, None) for rows in self.rows]
            if self._least_trips() > limits.UNROLLED_TRIPS:
                raise RosecError(
                    f"{failure}; with code for each trip, it exceeds the limit of "
                    f"{limits.UNROLLED_TRIPS:,} trips"
                )
            self.going, self.values, rows = self._trip(scalar(0), self.values)
            for earlier, row in zip(self.rows, rows, strict=True):
                earlier.append(row)
            self.done += 1

    def _trips_left(self) -> Dim | None:
        """What the trip count allows, whatever the condition says."""
        limit = _ENDLESS if self.limit is None else known.maybe_dim(self.limit)
        if limit is None:
            return None
        return _ENDLESS if proves(limit - _ENDLESS) else larger(limit - self.done, 0)

    def _next_trip_runs(self) -> bool | None:
        left, going = self._trips_left(), known.maybe_array(self.going)
        if left == 0 or (going is not None and not going):
            return False
        return True if going is not None and left is not None and proves(left - 1) else None

    def _least_trips(self) -> int:
        """Given that the next trip runs."""
        left = self._trips_left()
        return self.done + (left if self.ends_by_count and isinstance(left, int) else 1)

    def _trip(self, trip: Tensor, values: Sequence[Value]) -> tuple[Tensor, list[Any], list[Any]]:
        """The condition, the carried values and the scan outputs after one trip."""
        number = trip + self.done if self.done else trip
        going, *results = self.body.on_trip(number)(number, scalar(True, bool), *values)
        return as_flag(going), results[: len(values)], results[len(values) :]

    def _values_after(self, trips: Tensor, carried: Sequence[Value]) -> list[Value]:
        others = iter(carried)

        def value(position: int, first: Any) -> Any:
            if (step := self.steps.get(position)) is None:
                return next(others)
            return first + trips.cast(first.dtype) * step if step else first

        return [value(*each) for each in enumerate(self.values)]

    def _changing(self, values: Sequence[Any]) -> list[Any]:
        return [value for position, value in enumerate(values) if position not in self.steps]

    def _remaining_trips(self) -> list[Value]:
        count, exact = self._trips_left(), False
        uncounted, body = self.body.scope.walk.uncounted, hash(self.body.graph.SerializeToString())
        if body in uncounted and not self.rows:
            return self._conditional()
        # The count of a scan is part of a type, where an outer loop's counter has no place.
        while count is not None and not varies_in_loop(count):
            try:
                with current().attempt():
                    return self._counted(count, exact)
            except _OtherCountError as other:
                count, exact = other.count, True
        if count is None and exact:
            uncounted.add(body)
        return self._conditional()

    def _counted(self, count: Dim, exact: bool) -> list[Value]:
        """Tensors are carried. What is appended to a sequence is stacked, as scan outputs are."""
        initial = self._changing(self.values)
        check(None not in initial, "a value that the loop carries is an empty optional")
        tensors = [value for value in initial if isinstance(value, Tensor)]

        outer, repeating = {*current().counts.values()}, dict[int, int]()

        def pieces(position: int, appended: Tensors) -> Tensors:
            """Of a row that is repeated as often as the trip decides, that number comes too."""
            if len(appended) == 1 and initial[position] == ():
                is_inner = not outer.issuperset(index.counts(*appended[0].shape))
                if is_inner and (found := repeated_row(appended[0])):
                    row, repeating[position] = found
                    return [row, scalar(appended[0].shape[repeating[position]])]
            return [stacked(tuple(appended))]

        def step(trip: Dim, carried: Tensors) -> Tensors:
            given = iter(carried)
            inside = [next(given) if isinstance(x, Tensor) else Growing() for x in initial]
            going, values, rows = self._trip(scalar(trip), self._values_after(scalar(trip), inside))
            if not exact and (needed := _count(self.going, going, trip, count)) != count:
                raise _OtherCountError(needed)
            pairs = list(zip(inside, self._changing(values), strict=True))
            for old, new in pairs:
                check(type(old) is type(new), "it replaces a sequence that it carries")
            following = [new for _, new in pairs if isinstance(new, Tensor)]
            growing = ((at, new) for at, (_, new) in enumerate(pairs) if isinstance(new, Growing))
            appended = [piece for at, new in growing for piece in pieces(at, new.appended)]
            return [*following, *appended, *rows]

        results = scan(count, tensors, step)
        if count == _ENDLESS:
            raise limits.LimitError(f"the loop '{self.body.graph.name}' never ends")
        finals, stacks = iter(results), iter(results[len(tensors) :])

        def final(position: int, first: Value) -> Value:
            if position in repeating:
                return Repeats(next(stacks), next(stacks), repeating[position])
            return next(finals) if isinstance(first, Tensor) else _extended(first, next(stacks))

        carried = [final(*each) for each in enumerate(initial)]
        outputs = [self._joined(rows, rest) for rows, rest in zip(self.rows, stacks, strict=True)]
        return self._values_after(scalar(count), carried) + outputs

    def _conditional(self) -> list[Value]:
        initial = self._changing(self.values)
        cause = self._why_uncounted()
        check(all(isinstance(x, Tensor) for x in initial), f"it carries a sequence, and {cause}")

        def continues(going: Tensor, trips: Tensor) -> Tensor:
            if self.limit is None or self._trips_left() == _ENDLESS:
                return going
            return going & (trips + self.done < self.limit)

        def step(carried: Tensors) -> Tensors:
            _, trip, *others = carried
            going, values, _ = self._trip(trip, self._values_after(trip, others))
            return [continues(going, trip + 1), trip + 1, *self._changing(values)]

        _, trips, *finals = repeat_while(
            [continues(self.going, scalar(0)), scalar(0), *initial], step
        )
        lost = Unavailable(f"it has a row for each trip of a loop, and {cause}")
        return self._values_after(trips, finals) + [lost] * len(self.rows)

    def _why_uncounted(self) -> str:
        for x, role in ((self.limit, "trip count"), (self.going, "condition")):
            if x is not None and known.maybe_array(x) is None and known.maybe_dim(x) is None:
                return str(known.why_unknown(x, role))
        return "the number of trips depends on the data; use a fixed number and a mask"

    @staticmethod
    def _joined(first: Tensors, rest: Tensor | None) -> Value:
        parts = [*(row.unsqueeze(0) for row in first), *([] if rest is None else [rest])]
        return concat(parts, 0) if parts else Unavailable("the loop makes no trip")


def _extended(sequence: Any, appended: Tensor) -> Rows:
    """`appended` is `[trip, tensor of that trip, ...]`."""
    trips, each, *shape = appended.shape
    rows = appended.reshape([trips * each, *shape])
    return Rows(rows if sequence == () else concat([stacked(sequence), rows], 0))


def _margins(condition: Tensor) -> Sequence[Dim] | None:
    """Numbers that are all 0 or more just when the condition holds."""
    value = known.elements(condition)
    element = None if value is None else value.item()
    if isinstance(element, Condition):
        return element.margins
    return None if element is None else [] if element else [-1]


def _count(entry: Tensor, going: Tensor, trip: Dim, most: Dim) -> Dim | None:
    """The trips of a loop that starts if `entry` holds, and goes on after `trip` if `going`."""
    starts, margins = _margins(entry), _margins(going)
    if starts is not None and -1 in starts:
        return 0
    if starts is None or margins is None:
        return None
    counter = index.as_atom(trip)
    if not isinstance(counter, Variable):
        return None if starts else most
    count, unexplained = most, set(starts) - {most - 1}
    for margin in margins:
        if margin == -1:
            count = smaller(count, 1)
            continue
        slope = index.stride(margin, counter)
        if not isinstance(slope, int) or slope >= 0:
            return None
        # The same test before the first trip can make the loop empty.
        before = margin - slope * (trip + 1)
        trips = larger(before // -slope + 1, 0 if before in starts else 1)
        count = trips if count == _ENDLESS else smaller(count, trips)
        unexplained.discard(before)
    return None if unexplained else count
