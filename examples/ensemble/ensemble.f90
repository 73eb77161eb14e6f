! Five sets of weights for one network. Rank 0 alone opens files. Every rank runs all members on
! its own cells, over OpenMP threads, and rank 0 checks the mean and the spread.
program ensemble
  use, intrinsic :: iso_fortran_env, only: int8
  use chemistry, only: chemistry_run, chemistry_weights, chemistry_weights_from_bytes
  use mpi_f08
  implicit none
  integer, parameter :: members = 5, chunk = 512
  type(chemistry_weights) :: weights(members)
  ! For each species and cell: the input, and the mean and the spread from ONNX Runtime.
  real, allocatable :: given(:, :, :)
  real, allocatable :: mean(:, :), spread(:, :)
  integer(int8), allocatable :: content(:)
  integer, allocatable :: before(:)
  character(32) :: path
  integer :: provided, rank, ranks, member, n, first, last, i

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  do member = 1, members
    write (path, "(a, i0, a)") "member", member, ".weights"
    call chemistry_weights_from_bytes(weights(member), broadcast(trim(path)))
  end do
  content = broadcast("cells.bin")
  n = size(content) / (3 * 3 * 4)
  given = reshape(transfer(content, [0.0]), [3, n, 3])
  allocate (mean(3, n), spread(3, n), before(0:ranks))
  before(:) = [(i * (n / ranks) + min(i, mod(n, ranks)), i = 0, ranks)]

  !$omp parallel do private(last)
  do first = before(rank) + 1, before(rank + 1), chunk
    last = min(first + chunk - 1, before(rank + 1))
    call run_members(given(:, first:last, 1), mean(:, first:last), spread(:, first:last))
  end do

  call gather(mean)
  call gather(spread)
  if (rank == 0) then
    call report("mean", mean, given(:, :, 2))
    call report("spread", spread, given(:, :, 3))
  end if
  call MPI_Finalize()

contains

  function broadcast(path) result(bytes)
    character(*), intent(in) :: path
    integer(int8), allocatable :: bytes(:)
    integer :: unit, length

    if (rank == 0) then
      open (newunit=unit, file=path, access="stream", status="old", action="read")
      inquire (unit, size=length)
      allocate (bytes(length))
      read (unit) bytes
      close (unit)
    end if
    call MPI_Bcast(length, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
    if (rank /= 0) allocate (bytes(length))
    call MPI_Bcast(bytes, length, MPI_BYTE, 0, MPI_COMM_WORLD)
  end function broadcast

  pure subroutine run_members(x, mean, spread)
    real, intent(in) :: x(:, :)
    real, intent(out) :: mean(:, :), spread(:, :)
    real :: y(3, size(x, 2), members)
    integer :: m

    do m = 1, members
      call chemistry_run(x, y(:, :, m), weights=weights(m))
    end do
    mean = sum(y, 3) / members
    do m = 1, members
      y(:, :, m) = y(:, :, m) - mean
    end do
    spread = sqrt(sum(y**2, 3) / (members - 1))
  end subroutine run_members

  subroutine gather(field)
    real, intent(inout), contiguous :: field(:, :)

    call MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, field, &
        3 * (before(1:) - before(:ranks - 1)), 3 * before(:ranks - 1), MPI_REAL, MPI_COMM_WORLD)
  end subroutine gather

  ! Each species on its own scale, since one is 25,000 times smaller than the others.
  subroutine report(label, found, expected)
    character(*), intent(in) :: label
    real, intent(in) :: found(:, :), expected(:, :)
    real :: scale(3)
    integer :: s

    scale = maxval(abs(expected), 2)
    print "(a6, ': up to', 3es10.2, '; error', es9.1)", label, maxval(found, 2), &
        maxval(maxval(abs(found - expected), 2) / scale)
    do s = 1, 3
      if (.not. all(abs(found(s, :) - expected(s, :)) <= 1e-4 * scale(s))) &
          error stop "it differs from ONNX Runtime's"
    end do
  end subroutine report
end program ensemble
