"""What keeps the module right under flags that rosec did not choose.

Fortran has no pragma against fast-math, but `compiler_options()` is a constant. So each primitive
that such flags would change is a small function with two forms: the plain operator, and one on the
bits, which no flag touches. The compiler drops the one that it does not need.
"""

from collections.abc import Iterator
from functools import partial
from string import Template
from typing import NamedTuple

import numpy as np

from rosec.backends.fortran import spelling
from rosec.backends.syntax import Expression

DETECTION = """\
! Whether this build's flags let the compiler depart from IEEE arithmetic. If they may, the module
! takes slower forms of comparison, choice and division, which give the same numbers.
character(*), parameter :: build_flags = " " // compiler_options()
logical, parameter :: is_ifx = index(compiler_version(), "Intel") > 0
logical, parameter :: ieee_by_default = &
    index(compiler_version(), "GCC") > 0 .or. index(compiler_version(), "flang") > 0
integer, parameter :: relaxed_at = max( &
    index(build_flags, "-Ofast", back=.true.), &
    index(build_flags, "-ffast-math", back=.true.), &
    index(build_flags, "-funsafe-math", back=.true.), &
    index(build_flags, "-fassociative-math", back=.true.), &
    index(build_flags, "-freciprocal-math", back=.true.), &
    index(build_flags, "-ffinite-math-only", back=.true.), &
    index(build_flags, "-fno-signed-zeros", back=.true.), &
    index(build_flags, "-fno-honor-", back=.true.), &
    index(build_flags, "-fapprox-func", back=.true.), &
    index(build_flags, "-fp-model=fast", back=.true.), &
    index(build_flags, "-fp-model fast", back=.true.), &
    index(build_flags, "-no-prec-", back=.true.), &
    index(build_flags, " -fast", back=.true.), &
    ! flang does not report what is in these two kinds of file.
    index(build_flags, " @", back=.true.), &
    index(build_flags, "--config", back=.true.))
integer, parameter :: restored_at = max( &
    ! ifx accepts this flag and stays in fast-math.
    merge(0, index(build_flags, "-fno-fast-math", back=.true.), is_ifx), &
    index(build_flags, "-fp-model=precise", back=.true.), &
    index(build_flags, "-fp-model=consistent", back=.true.), &
    index(build_flags, "-Kieee", back=.true.), &
    index(build_flags, "-hfp1", back=.true.))
logical, parameter :: fast_math = relaxed_at > restored_at &
    .or. (restored_at == 0 .and. .not. ieee_by_default) &
    .or. (is_ifx .and. index(build_flags, " minus0") == 0) &
    .or. index(build_flags, "-fno-sign-zero") > 0 &
    ! GCC may then compute a formula before the choice that guards it.
    .or. (index(build_flags, "-fno-trapping-math") > 0 .and. &
        index(build_flags, "-fno-tree-pre -fno-thread-jumps -fno-split-paths") == 0)"""
"""It declares `fast_math`, which everything else here needs."""

REPRODUCIBLE_CHECK = """
! The same bits at any batch size need sums in order, no fused multiply-add and no vector library.
logical, parameter :: is_reproducible = .not. (ieee_by_default .or. is_ifx) &
    .or. (.not. fast_math .and. index(build_flags, "-fpre-include") == 0 &
        .and. index(build_flags, "-ffp-contract=off") + index(build_flags, "=consistent") > 0)
type :: checked_build
  integer(merge(int8, -1, is_reproducible)) :: i ! --reproducible needs the flags of `make flags`
end type checked_build"""
"""It stops a build that would break the promise. Compilers quote the line with the reason."""

_FUNCTION = Template("""\
! $purpose
pure recursive $result function $name($arguments) result(c)
$declarations

  if (fast_math) then
$guarded
  else
    c = $plain
  end if
end function $name""")


class Guard(NamedTuple):
    name: str
    text: str
    needs: list[str]


def _function(
    name: str,
    purpose: str,
    result: str,
    dummies: dict[str, str],
    plain: str,
    *guarded: str,
    local: str = "",
) -> Guard:
    text = _FUNCTION.substitute(
        name=name,
        purpose=purpose,
        result=result,
        arguments=", ".join(dummies.values()),
        declarations="\n".join(f"  {kind}, value :: {names}" for kind, names in dummies.items())
        + f"\n  {local}" * bool(local),
        guarded="\n".join(f"    {statement}" for statement in guarded),
        plain=plain,
    )
    casts = [cast for cast in spelling.BITCASTS if any(f"{cast}(" in each for each in guarded)]
    return Guard(name, text, ["fast_math", *casts])


def _bits(text: str, n: int, compiler: str) -> str:
    cast = spelling.function("bitcast", np.dtype(f"float{n}"), np.dtype(f"int{n}"), compiler)
    return cast(Expression(text)).text


def _from_bits(text: str, n: int, compiler: str) -> str:
    cast = spelling.function("bitcast", np.dtype(f"int{n}"), np.dtype(f"float{n}"), compiler)
    return cast(Expression(text)).text


def _of_width(n: int, compiler: str) -> Iterator[Guard]:
    floats, integers = np.dtype(f"float{n}"), np.dtype(f"int{n}")
    real, top = spelling.element_type(floats), f"huge(0_int{n})"
    one, two = {real: "a"}, {real: "a, b"}
    infinity = spelling.literal(floats.type(np.inf).view(integers))

    bits, number = (
        partial(_bits, n=n, compiler=compiler),
        partial(_from_bits, n=n, compiler=compiler),
    )

    def concealed(text: str, other: str) -> str:
        """It gains the fraction of the other, if that is a NaN. No compiler sees through this."""
        return number(f"ior({bits(text)}, max({bits(other)}, {infinity}) - {infinity})")

    # `min` changes one NaN to another. LLVM would turn a test of the plain bits into a float's.
    for name, symbol in (("less", "<"), ("at_most", "<=")):
        yield _function(
            f"{name}{n}",
            "Fast-math takes NaN and infinity to be impossible.",
            "logical",
            two,
            f"a {symbol} b",
            f"i = min({bits('a')}, {top} - 1)",
            f"j = min({bits('b')}, {top} - 1)",
            f"is_ordered = max(iand(i, {top}), iand(j, {top})) <= {infinity}",
            f"c = sign(iand(i, {top}), i) {symbol} sign(iand(j, {top}), j)",
            "c = c .and. is_ordered",
            local=f"{spelling.element_type(integers)} :: i, j\n  logical :: is_ordered",
        )
    yield _function(
        f"choose{n}",
        "Fast-math would move the arithmetic that this guards in front of it.",
        real,
        {"logical": "takes_a", **two},
        "merge(a, b, takes_a)",
        "c = "
        + number(f"merge_bits({bits('a')}, {bits('b')}, -merge(1_int{n}, 0_int{n}, takes_a))"),
    )
    yield _function(
        f"fence{n}",
        "Fast-math cannot regroup arithmetic across this.",
        real,
        one,
        "a",
        "c = " + concealed("a", "a"),
    )
    yield _function(
        f"with_sign{n}",
        "Fast-math has no negative zero.",
        real,
        two,
        "sign(a, b)",
        "c = " + number(f"merge_bits({bits('a')}, {bits('b')}, {top})"),
    )
    yield _function(
        f"conceal{n}",
        "This is a unless b is NaN, but fast-math cannot tell its value.",
        real,
        two,
        "a",
        "c = " + concealed("a", "b"),
    )
    yield _function(
        f"remainder{n}",
        "Fast-math would go by way of a rounded quotient.",
        real,
        two,
        "mod(a, b)",
        "c = abs(a)",
        "step = abs(b)",
        "do while (step <= c - step)",
        "  step = 2 * step",
        "end do",
        "do while (step >= abs(b))",
        "  if (c >= step) c = c - step",
        "  step = step / 2",
        "end do",
        "c = sign(c, a)",
        local=f"{real} :: step",
    )
    if n == 32:
        why = "Fast-math estimates this in real32, but not in real64."
        # The bit that this clears is clear already, but the compiler can no longer narrow it.
        wide = _from_bits(
            f"iand({_bits('real({}, real64)', 64, compiler)}, -2_int64)", 64, compiler
        )
        quotient = f"c = real({wide.format('a')} / {wide.format('b')}, real32)"
        root = f"c = real(sqrt({wide.format('a')}), real32)"
        yield _function("quotient32", why, real, two, "a / b", quotient)
        yield _function("root32", why, real, one, "sqrt(a)", root)
    else:
        why = "Fast-math would multiply by the reciprocal of a divisor that it knows or sees again."
        yield _function("quotient64", why, real, two, "a / b", f"c = a / {concealed('b', 'a')}")


def guards(compiler: str) -> list[Guard]:
    return [*_of_width(32, compiler), *_of_width(64, compiler)]
