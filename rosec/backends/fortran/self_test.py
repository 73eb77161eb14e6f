"""`NAME_self_test`, for Fortran and for C."""

from rosec.backends import self_test
from rosec.backends.fortran import scratch, spelling
from rosec.backends.fortran.text import Procedure, string
from rosec.backends.fortran.weights import data_statements
from rosec.backends.names import Namespace
from rosec.backends.program import Program
from rosec.backends.status import Status


def procedures(program: Program) -> list[Procedure]:
    name = f"{program.name}_self_test"
    inner = program.scope.claim("run_example")

    public = Procedure(name, "Runs built-in inputs, and checks the outputs.", "subroutine")
    public.dummy("integer, intent(out), optional", "stat")
    public.dummy("character(*), intent(inout), optional", "errmsg")
    public.declarations.add("integer", "run_status")
    public.call(inner, ["run_status"])
    public.line("if (present(stat)) stat = run_status")
    with public.nested(f"if (run_status /= {program.status_name(Status.OK)}) then", "end if"):
        reason = "status_meaning(run_status)"
        public.call("report_failure", ["run_status", string(name), reason, "stat", "errmsg"])

    for_c = Procedure(program.scope.claim("self_test_from_c"), "The same for C.", "function")
    for_c.suffix = f' result(run_status) bind(c, name="{name}")'
    for_c.declarations.add("integer(c_int)", "run_status")
    for_c.call(inner, ["run_status"])
    return [public, for_c, _run_example(program, inner)]


def _run_example(program: Program, name: str) -> Procedure:
    procedure, claim = Procedure(name, kind="subroutine"), Namespace(outer=program.scope).claim
    procedure.dummy("integer, intent(out)", "run_status")
    sizes, arguments = self_test.stored_call(program)
    wanted = {
        each.name: each.name if each.is_input else claim(f"{each.name}_wanted")
        for each in arguments
    }
    for each in arguments:
        element = spelling.element_type(each.values.dtype)
        procedure.declarations.add(element, f"{wanted[each.name]}(0:{each.values.size - 1})")
        for line in data_statements(wanted[each.name], each.values):
            procedure.line(line)
    margins = {each.name: claim(f"{each.name}_margin") for each in arguments if each.absolute.any()}
    for each in filter(lambda each: each.name in margins, arguments):
        element = spelling.element_type(each.absolute.dtype)
        procedure.declarations.add(element, f"{margins[each.name]}(0:{each.absolute.size - 1})")
        for line in data_statements(margins[each.name], each.absolute):
            procedure.line(line)
    outputs = [each for each in arguments if not each.is_input]
    for each in outputs:
        element = spelling.element_type(each.values.dtype)
        procedure.declarations.add(f"{element}, allocatable", f"{each.name}(:)")
        scratch.allocate(procedure, program, f"{each.name}({each.values.size})")
    procedure.call("run_network", [*(f"{n}_int64" for n in sizes), *wanted, "run_status"])
    procedure.line(f"if (run_status /= {program.status_name(Status.OK)}) return")
    failure = program.status_name(Status.ERROR_SELF_TEST)
    for each in filter(lambda each: each.count, outputs):
        got, want = each.name, wanted[each.name]
        is_right = f"{got} {'.eqv.' if each.values.dtype.kind == 'b' else '=='} {want}"
        if got in margins:
            absolute = f"[spread({margins[got]}, 2, {each.count // each.absolute.size})]"
            is_right = f"({is_right}) .or. {absolute}"
            if each.is_real:
                relative = spelling.literal(each.relative)
                is_right = f"abs({got} - {want}) <= {relative} * abs({want}) + {absolute}"
        procedure.line(f"if (.not. all({is_right})) run_status = {failure}")
    return procedure
