"""The procedures through which a failure reaches `stat` and `errmsg`, or stops the program."""

from rosec.backends.fortran.text import string
from rosec.backends.library import Library
from rosec.dialects.status import Status

_ON_HOST = {
    "report_failure": """\
pure recursive subroutine report_failure(code, subject, reason, stat, errmsg)
  integer(int32), intent(in) :: code
  character(*), intent(in) :: subject, reason
  integer, intent(out), optional :: stat
  character(*), intent(inout), optional :: errmsg
  character(len(subject) + 2 + len_trim(reason)) :: message

  message = subject // ": " // reason
  if (.not. present(stat)) error stop message
  stat = code
  if (present(errmsg)) errmsg = message
end subroutine report_failure""",
    "report_shape": """\
pure recursive subroutine report_shape(subject, given, needed, stat, errmsg)
  character(*), intent(in) :: subject
  integer(int64), intent(in) :: given(:), needed(:)
  integer, intent(out), optional :: stat
  character(*), intent(inout), optional :: errmsg
  character(330) :: left, right

  write (left, '(*(i0, :, ", "))') given
  write (right, '(*(i0, :, ", "))') needed
  call report_failure(int(@ERROR_SHAPE, int32), subject, &
      "the shape is (" // trim(left) // "), but must be (" // trim(right) // ")", stat, errmsg)
end subroutine report_shape""",
}

_ON_DEVICE = {
    "report_failure": """\
! A device has no input and output, and no strings of varying length.
pure recursive subroutine report_failure(code, subject, reason, stat, errmsg)
  integer(int32), intent(in) :: code
  character(*), intent(in) :: subject, reason
  integer, intent(out), optional :: stat
  character(*), intent(inout), optional :: errmsg
  character(1000) :: message
  interface
    pure subroutine c_abort() bind(c, name="abort")
      !$omp declare target
    end subroutine c_abort
  end interface

  message = subject
  message(len(subject) + 1:) = ":"
  message(len(subject) + 3:) = reason
  ! ifx refuses a stop in code for a device. Other compilers take its directives for comments.
  !DEC$ IF .NOT. DEFINED(__INTEL_COMPILER)
  if (.not. present(stat)) error stop message(:len_trim(message))
  !DEC$ ELSE
  if (.not. present(stat)) call c_abort()
  !DEC$ ENDIF
  stat = code
  if (present(errmsg)) errmsg = message
end subroutine report_failure""",
    "report_shape": """\
pure recursive subroutine report_shape(subject, given, needed, stat, errmsg)
  character(*), intent(in) :: subject
  integer(int64), intent(in) :: given(:), needed(:)
  integer, intent(out), optional :: stat
  character(*), intent(inout), optional :: errmsg
  character(700) :: reason
  integer(int64) :: extent, power
  integer :: side, axis, at

  reason = "the shape is ("
  at = 15
  do side = 1, 2
    do axis = 1, size(given)
      extent = max(merge(given(axis), needed(axis), side == 1), 0_int64)
      power = 1
      do while (power <= extent / 10)
        power = 10 * power
      end do
      do while (power > 0)
        reason(at:at) = achar(iachar("0") + mod(extent / power, 10_int64))
        at = at + 1
        power = power / 10
      end do
      reason(at:at) = merge(",", ")", axis < size(given))
      at = at + 2
    end do
    if (side == 1) reason(at - 1:) = ", but must be ("
    at = at + 14
  end do
  call report_failure(int(@ERROR_SHAPE, int32), subject, reason, stat, errmsg)
end subroutine report_shape""",
}


_ANYWHERE = {
    "report_status": """\
pure recursive subroutine report_status(code, subject, stat, errmsg)
  integer(int32), intent(in) :: code
  character(*), intent(in) :: subject
  integer, intent(out), optional :: stat
  character(*), intent(inout), optional :: errmsg

  call report_failure(code, subject, status_meaning(code), stat, errmsg)
end subroutine report_status""",
    "report_message": """\
! The message ends with a zero. If it is empty, the status says all.
recursive subroutine report_message(code, subject, message, stat, errmsg)
  integer(int32), intent(in) :: code
  character(*), intent(in) :: subject
  integer(int8), intent(in) :: message(:)
  integer, intent(out), optional :: stat
  character(*), intent(inout), optional :: errmsg
  character(size(message)) :: text
  integer :: at

  text = status_meaning(code)
  do at = 1, size(message)
    if (message(at) == 0) exit
    text(at:) = achar(message(at))
  end do
  call report_failure(code, subject, text, stat, errmsg)
end subroutine report_message""",
}


def procedures(library: Library) -> dict[str, str]:
    """By name, for `support`."""
    reports = _ON_DEVICE if library.options.offload else _ON_HOST
    return reports | _ANYWHERE | {"status_meaning": _status_meaning(library)}


def _status_meaning(library: Library) -> str:
    meanings = {library.status_name(status): status.meaning for status in Status}
    return "\n".join(
        [
            "pure recursive function status_meaning(code) result(meaning)",
            "  integer(int32), intent(in) :: code",
            f"  character({max(map(len, meanings.values()))}) :: meaning",
            "",
            '  meaning = ""',
            *(f"  if (code == {name}) meaning = {string(text)}" for name, text in meanings.items()),
            "end function status_meaning",
        ]
    )
