! Nanoseconds a sample for x(features, n), for x(n, features), and for the first n rows of a padded one.
program solver_arrays
  use iso_fortran_env, only: int64
  use columns_last, only: columns_last_run
  use columns_first, only: columns_first_run
  implicit none
  integer, parameter :: turns = 15
  real, allocatable :: x(:, :), y(:, :), xt(:, :), yt(:, :), xp(:, :), yp(:, :)
  integer :: inputs, outputs, n, padded, calls, turn, way, i
  integer(int64) :: start, finish, rate
  real :: best(3)

  read *, inputs, outputs, n, padded
  allocate (x(inputs, n), y(outputs, n), yt(n, outputs), xp(padded, inputs), yp(padded, outputs))
  call random_number(x)
  xt = transpose(x)
  xp(:n, :) = xt
  best = huge(best)
  calls = 1
  do turn = 1, turns
    do way = 1, 3
      call system_clock(start, rate)
      do i = 1, calls
        if (way == 1) call columns_last_run(x, y)
        if (way == 2) call columns_first_run(xt, yt)
        if (way == 3) call columns_first_run(xp(:n, :), yp(:n, :))
      end do
      call system_clock(finish)
      best(way) = min(best(way), 1e9 * real(finish - start) / real(rate) / calls / n)
    end do
    if (finish - start < rate / 200) calls = 4 * calls
  end do
  if (maxval(abs(yt - transpose(y))) > 1e-4 .or. any(yp(:n, :) /= yt)) error stop "they differ"
  print *, best
end program solver_arrays
