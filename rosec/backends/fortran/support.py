"""The constants and small procedures that a module carries only if it uses them."""

from collections.abc import Iterable
from dataclasses import dataclass

from rosec.backends.fortran import fast_math, reports
from rosec.backends.fortran.text import INDENT, indented
from rosec.backends.library import Library
from rosec.dialects.lib import ALIGNMENT

_SPECIAL_REALS = {
    "infinity": {32: 0x7F8 << 20, 64: 0x7FF << 52},
    "minus_infinity": {32: -1 << 23, 64: -1 << 52},
    "nan": {32: 0x7FC << 20, 64: 0x7FF8 << 48},
}

_CONSTANTS = {
    "wide_stat": "integer, parameter :: wide_stat = merge(int32, int64, kind(0) == int64)",
    **{
        f"{name}{n}": (
            f"real(real{n}), parameter :: {name}{n} = transfer({bits}_int{n}, 0.0_real{n})"
        )
        for name, patterns in _SPECIAL_REALS.items()
        for n, bits in patterns.items()
    },
    **{
        f"lowest{n}": f"integer(int{n}), parameter :: lowest{n} = ibset(0_int{n}, {n - 1})"
        for n in (8, 16, 32, 64)
    },
    "fast_math": fast_math.DETECTION,
    "checked_build": fast_math.REPRODUCIBLE_CHECK,
}

_WRAPPING_ADD = """\
! Fortran does not define overflow, and a sum of opposite signs has none.
pure recursive integer(int{n}) function wrapping_add{n}(a, b) result(c)
  integer(int{n}), value :: a, b

  c = ieor(ior(a, lowest{n}) + iand(b, huge(b)), iand(ieor(not(a), b), lowest{n}))
end function wrapping_add{n}"""

_WRAPPING_SUB = """\
! Fortran does not define overflow, and a difference of equal signs has none.
pure recursive integer(int{n}) function wrapping_sub{n}(a, b) result(c)
  integer(int{n}), value :: a, b

  c = ieor(iand(a, huge(a)) - iand(b, huge(b)), iand(ieor(a, b), lowest{n}))
end function wrapping_sub{n}"""

_BITCAST = """\
pure recursive {result} function {name}(a) result(c)
  {operand}, value :: a
  real(real{n}) :: number
  integer(int32) :: words({count})
  equivalence (number, words)

{body}
end function {name}"""

# A real64 may share its storage only with default integers. The first word is the low one.
_BITCAST_BODIES = {
    "float_bits": ("number = a", "c = words(1)"),
    "float_from_bits": ("words(1) = a", "c = number"),
    "double_bits": (
        "number = a",
        "c = ior(shiftl(int(words(2), int64), 32), ibits(int(words(1), int64), 0, 32))",
    ),
    "double_from_bits": (
        "words(1) = int(shifta(shiftl(a, 32), 32), int32)",
        "words(2) = int(shifta(a, 32), int32)",
        "c = number",
    ),
}


def _bitcast(name: str, statements: Iterable[str]) -> str:
    n = 32 if name.startswith("float") else 64
    types = f"real(real{n})", f"integer(int{n})"
    operand, result = types[::-1] if name.endswith("from_bits") else types
    body = "\n".join(indented(statements))
    return _BITCAST.format(name=name, operand=operand, result=result, n=n, count=n // 32, body=body)


_PROCEDURES = {
    **{name: _bitcast(name, body) for name, body in _BITCAST_BODIES.items()},
    **{f"wrapping_add{n}": _WRAPPING_ADD.format(n=n) for n in (32, 64)},
    **{f"wrapping_sub{n}": _WRAPPING_SUB.format(n=n) for n in (32, 64)},
    "rosec_probe": """\
pure recursive subroutine rosec_probe(number)
  integer, value :: number
  interface
    pure subroutine in_c(number) bind(c, name="rosec_probe")
      import :: c_int32_t
      integer(c_int32_t), value :: number
    end subroutine in_c
  end interface

  call in_c(int(number, c_int32_t))
end subroutine rosec_probe""",
    "wrapping_mul32": """\
pure recursive integer(int32) function wrapping_mul32(a, b) result(c)
  integer(int32), value :: a, b

  c = int(shifta(shiftl(int(a, int64) * int(b, int64), 32), 32), int32)
end function wrapping_mul32""",
    "wrapping_mul64": """\
! Sixteen bits of b at a time, so that no product overflows.
pure recursive integer(int64) function wrapping_mul64(a, b) result(c)
  integer(int64), value :: a, b
  integer :: at

  c = 0
  do at = 0, 48, 16
    c = wrapping_add64(c, shiftl(ibits(a, 0, 32) * ibits(b, at, 16), at))
    c = wrapping_add64(c, shiftl(shiftl(ibits(a, 32, 32) * ibits(b, at, 16), at), 32))
  end do
end function wrapping_mul64""",
    "index_quotient": """\
pure recursive integer(int64) function index_quotient(a, b) result(c)
  integer(int64), value :: a, b

  c = a / b
end function index_quotient""",
    "last_of": """\
! Given arguments with constant bounds, gfortran 12 may move a store past a load of it.
pure recursive integer(int64) function last_of(elements) result(last)
  integer(int64), value :: elements

  last = elements - 1
end function last_of""",
    "as_index": """\
! If it sees that a subscript is a comparison's 0 or 1, gfortran 12 vectorises it as 0 or -1.
! This is a, since a and a + 1 are never both odd, but the compiler cannot tell.
pure recursive integer(int64) function as_index(a) result(c)
  integer(int64), value :: a

  c = ieor(a, iand(iand(a, a + 1), 1_int64))
end function as_index""",
    "floor_divide": """\
! Only an empty call has a divisor of 0.
pure recursive integer(int64) function floor_divide(a, b) result(c)
  integer(int64), value :: a, b

  c = (a - modulo(a, max(b, 1_int64))) / max(b, 1_int64)
end function floor_divide""",
    "address_of": """\
pure recursive integer(int64) function address_of(pointer) result(address)
  type(c_ptr), intent(in) :: pointer

  address = transfer(pointer, 0_c_intptr_t)
end function address_of""",
    "aligned_start": f"""\
! How many elements of this width lie between an address and the next cache line.
pure recursive integer(int64) function aligned_start(pointer, width) result(skipped)
  type(c_ptr), intent(in) :: pointer
  integer, value :: width

  skipped = iand(-address_of(pointer), {ALIGNMENT - 1}_int64) / width
end function aligned_start""",
    "c_string": """\
recursive function c_string(text) result(bytes)
  character(*), intent(in) :: text
  integer(int8) :: bytes(len_trim(text) + 1)

  bytes = transfer(trim(text) // c_null_char, bytes)
end function c_string""",
    "thread_count": """\
recursive integer(int64) function thread_count() result(threads)
  ! gfortran finds no omp_lib under -nostdinc, which reproducible results need.
  !$ interface
  !$   integer(c_int) function omp_get_max_threads() bind(c)
  !$     import :: c_int
  !$   end function omp_get_max_threads
  !$ end interface

  threads = 1
  !$ threads = omp_get_max_threads()
end function thread_count""",
}

_FLANG_ADDRESS = """\
pure recursive integer(int64) function address_of(pointer) result(address)
  type(c_ptr), intent(in) :: pointer
  ! flang's transfer allocates. C's imaxabs hands back the address as an integer for nothing.
  interface
    pure integer(c_intptr_t) function as_integer(pointer) bind(c, name="imaxabs")
      import :: c_intptr_t, c_ptr
      type(c_ptr), value :: pointer
    end function as_integer
  end interface

  address = as_integer(pointer)
end function address_of"""

_INTERFACES = {
    "c_malloc": """\
type(c_ptr) function c_malloc(bytes) bind(c, name="malloc")
  import
  integer(c_size_t), value :: bytes
end function c_malloc""",
    "c_free": """\
subroutine c_free(pointer) bind(c, name="free")
  import
  type(c_ptr), value :: pointer
end subroutine c_free""",
}

_NEEDS = {
    **{f"wrapping_{name}{n}": [f"lowest{n}"] for name in ("add", "sub") for n in (32, 64)},
    "checked_build": ["fast_math"],
    "wrapping_mul64": ["wrapping_add64"],
    "aligned_start": ["address_of"],
    "report_shape": ["report_failure"],
    "report_status": ["report_failure", "status_meaning"],
    "report_message": ["report_failure", "status_meaning"],
}
"""What a definition uses of the others."""


@dataclass(frozen=True)
class Helper:
    text: str
    """`@` stands for the prefix of the model's statuses, and a blank line ends the declarations."""

    def lines(self, library: Library, on_device: str) -> list[str]:
        head, body = self.text.replace("@", f"{library.name.upper()}_").split("\n\n")
        is_pure = "pure recursive" in head
        return [
            *head.split("\n"),
            *[INDENT + on_device] * (is_pure and bool(on_device)),
            "",
            *body.split("\n"),
        ]


@dataclass(frozen=True)
class Support:
    constants: list[str]
    interfaces: list[str]
    procedures: list[Helper]


def needed(library: Library, names: Iterable[str]) -> Support:
    guards = {each.name: each for each in fast_math.guards(library.options.fortran_compiler)}
    uses = _NEEDS | {name: guard.needs for name, guard in guards.items()}
    wanted, pending = set[str](), [*names]
    while pending:
        wanted.add(name := pending.pop())
        pending += uses.get(name, ())
    texts = _PROCEDURES | reports.procedures(library)
    texts |= {name: guard.text for name, guard in guards.items()}
    if library.options.fortran_compiler == "flang":
        texts["address_of"] = _FLANG_ADDRESS
    return Support(
        [line for name, text in _CONSTANTS.items() if name in wanted for line in text.split("\n")],
        [line for name, text in _INTERFACES.items() if name in wanted for line in text.split("\n")],
        [Helper(text) for name, text in texts.items() if name in wanted],
    )
