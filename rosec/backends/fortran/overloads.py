"""A public procedure of the module. It reports through an optional `stat` of either kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rosec.backends.fortran.declarations import STATUS
from rosec.backends.fortran.text import Procedure, string
from rosec.backends.library import Library
from rosec.dialects.status import Status

_STAT = "integer, intent(out), optional"
_WIDE_STAT = "integer(wide_stat), intent(out)"


@dataclass
class Generic:
    library: Library
    name: str
    specifics: list[Procedure] = field(default_factory=list)
    helpers: list[Procedure] = field(default_factory=list)
    """What only its specifics call."""

    def start(self, wish: str, is_pure: bool = False) -> Procedure:
        kind = "pure subroutine" if is_pure else "subroutine"
        self.specifics.append(Procedure(self.library.scope.claim(wish), kind=kind))
        return self.specifics[-1]

    def take_stat(self, procedure: Procedure, is_wide: bool = False) -> None:
        procedure.dummy(_WIDE_STAT if is_wide else _STAT, "stat")
        procedure.needs.update(["wide_stat"] * is_wide)
        procedure.dummy("character(*), intent(inout), optional", "errmsg")
        procedure.declarations.add("integer(int32)", STATUS)

    def fail(self, procedure: Procedure, helper: str, *arguments: str) -> None:
        """Call one of the reporting procedures, which take a `stat` of the default kind."""
        if procedure.dummies["stat"][0] == _STAT:
            procedure.call(helper, [*arguments, "stat", "errmsg"])
            return
        procedure.declarations.add("integer", "plain_stat")
        procedure.call(helper, [*arguments, "plain_stat", "errmsg"])
        procedure.line("stat = int(plain_stat, wide_stat)")

    def report(self, procedure: Procedure, subject: str = "", message: str = "") -> None:
        """End with the status. `subject` and `message` are expressions that say more."""
        is_optional = procedure.dummies["stat"][0] == _STAT
        procedure.line(f"{'if (present(stat)) ' * is_optional}stat = {STATUS}")
        with procedure.nested(
            f"if ({STATUS} /= {self.library.status_name(Status.OK)}) then", "end if"
        ):
            title = f"{string(self.name + ': ')} // {subject}" if subject else string(self.name)
            helper, more = ("report_message", [message]) if message else ("report_status", [])
            self.fail(procedure, helper, STATUS, title, *more)

    def finish(self) -> "Generic":
        """A caller may have been built with other default integers than the module."""
        for procedure in [each for each in self.specifics if "stat" in each.dummies]:
            twin = self.start(f"{procedure.name}_w", procedure.is_pure)
            for name, (attributes, bounds) in procedure.dummies.items():
                twin.dummy(_WIDE_STAT if name == "stat" else attributes, name, bounds)
            twin.declarations.add("integer", STATUS)
            twin.needs.add("wide_stat")
            twin.call(
                procedure.name, [STATUS if name == "stat" else name for name in procedure.dummies]
            )
            twin.line(f"stat = int({STATUS}, wide_stat)")
        return self

    def interface(self) -> Sequence[str]:
        names = ", ".join(procedure.name for procedure in self.specifics)
        return [f"interface {self.name}", f"  module procedure {names}", "end interface"]
