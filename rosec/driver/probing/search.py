"""Looks for inputs under which the damage of any layer shows in the outputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from xdsl.ir import SSAValue

from rosec import progress
from rosec.dialects.syntax import DType
from rosec.driver.probing.coverage import Coverage, Reach
from rosec.driver.probing.draws import Source, Style, styles
from rosec.driver.probing.probe import Probe
from rosec.driver.probing.ranges import MOST_TRIPS
from rosec.errors import RosecError

# How long to go on while only gross damage shows in some layer, and while not even that does.
_DRAWS_FOR_SLIGHT, _WORK_FOR_SLIGHT = 16, 3e9
_DRAWS_FOR_ANY, _WORK_FOR_ANY = 96, 20e9

_Probe = TypeVar("_Probe", bound=Probe)


class Draw(Probe):
    style: Style


class Search:
    def __init__(self, source: Source, coverage: Coverage, coarsest: DType | None = None) -> None:
        self._source, self._coverage, self._coarsest = source, coverage, coarsest
        self._subject, self._began, self._drawn = source.subject, source.subject.work, 0

    def best(self) -> tuple[Draw, dict[SSAValue, Reach]]:
        return best_of(self._draws(), self._coverage, self._is_enough)

    def several(self) -> tuple[list[Draw], dict[SSAValue, Reach]]:
        """Draws that each reach something more, and what they reach together."""
        kept: list[Draw] = []
        reach: dict[SSAValue, Reach] | None = None
        for draw in self._draws():
            known, reach = reach, self._coverage.measure(draw, reach)
            kept += [draw] * (reach != known)
            if self._is_enough(reach):
                break
        assert reach is not None
        return kept, reach

    def _is_enough(self, reach: Mapping[SSAValue, Reach]) -> bool:
        least = min(reach.values(), default=Reach.SLIGHT)
        spent = self._subject.work - self._began
        is_tired = spent > _WORK_FOR_SLIGHT or self._drawn >= _DRAWS_FOR_SLIGHT
        return least is Reach.SLIGHT or (least is Reach.GROSS and is_tired)

    def _draws(self) -> Iterator[Draw]:
        """At least one. Inputs that the model refuses are passed over."""
        subject, refusal, has_any = self._subject, None, False
        for style in islice(styles(), _DRAWS_FOR_ANY):
            self._drawn += 1
            progress.report(f"choosing inputs: draw {self._drawn}")
            try:
                draw = Draw(subject, self._source.draw(style), self._coarsest, MOST_TRIPS)
            except RosecError as error:
                refusal = error
            else:
                draw.style, has_any = style, True
                yield draw
            if subject.work - self._began > _WORK_FOR_ANY:
                break
        if not has_any:
            raise RosecError(f"no inputs were found that the model takes ({refusal}); give some")


def best_of(
    probes: Iterable[_Probe],
    coverage: Coverage,
    is_enough: Callable[[Mapping[SSAValue, Reach]], bool] | None = None,
) -> tuple[_Probe, dict[SSAValue, Reach]]:
    """The one that reaches most, with finite values if any has them."""
    best, highest = None, (False, -1, -1)
    for probe in probes:
        reach = coverage.measure(probe) if probe.is_finite else {}
        merit = probe.is_finite, sum(map(bool, reach.values())), sum(reach.values())
        if best is None or merit > highest:
            best, highest = (probe, reach), merit
        is_perfect = all(each is Reach.SLIGHT for each in best[1].values())
        if best[0].is_finite and (is_perfect or (is_enough and is_enough(best[1]))):
            break
    assert best is not None
    return best
