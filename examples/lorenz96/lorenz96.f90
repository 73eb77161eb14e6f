! Usage: lorenz96 LAST_STEP CHECKPOINT
! The slow variables of two-scale Lorenz-96, with a network for the fast ones. It is tuned so that
! ten of the solver's own time steps follow the full system. Each rank has forecasts of its own.
! A run starts from the checkpoint if there is one, and leaves one.
program lorenz96
  use closure
  use mpi_f08
  implicit none
  integer, parameter :: slow = 8, fast = 32, time_steps = 10, forecasts = 16, batches = 8
  real, parameter :: forcing = 20, dt = 0.005
  type(closure_weights) :: weights
  type(closure_optimizer) :: optimizer
  real :: truth(slow, forecasts, 0:time_steps, batches)
  real :: gradient(CLOSURE_PARAMETERS), loss
  character(200) :: word, checkpoint
  integer :: rank, ranks, done, last, step
  logical :: is_restart

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call get_command_argument(1, word)
  read (word, *) last
  call get_command_argument(2, checkpoint)
  call observe()

  inquire (file=checkpoint, exist=is_restart)
  if (is_restart) then
    call closure_checkpoint_load(optimizer, checkpoint, weights=weights)
  else
    call closure_weights_load(weights, "closure/closure.weights")
    call closure_adam(optimizer, max_norm=1.0)
  end if
  call closure_optimizer_get(optimizer, steps=done)

  call report(done)
  do step = done + 1, last
    call forecast(truth(:, :, :, 1 + mod(step, batches)), loss, gradient)
    call MPI_Allreduce(MPI_IN_PLACE, gradient, size(gradient), MPI_REAL, MPI_SUM, MPI_COMM_WORLD)
    call closure_optimizer_set(optimizer, lr=0.05 * 0.99**step)
    call closure_step(optimizer, gradient, weights=weights)
  end do
  call report(last)

  if (rank == 0) then
    call closure_checkpoint_save(optimizer, checkpoint, weights=weights)
    call tabulate()
  end if
  call MPI_Finalize()

contains

  ! This rank's share of the mean squared error along its forecasts, and the gradient of that.
  subroutine forecast(observed, loss, gradient)
    real, intent(in) :: observed(slow, forecasts, 0:time_steps)
    real, intent(out) :: loss, gradient(:)
    real, dimension(slow, forecasts, 0:time_steps) :: x, middle
    real, dimension(slow, forecasts) :: adjoint, at_middle, at_start
    real :: share
    integer :: t

    x(:, :, 0) = observed(:, :, 0)
    do t = 0, time_steps - 1
      middle(:, :, t) = x(:, :, t) + dt / 2 * tendency(x(:, :, t))
      x(:, :, t + 1) = x(:, :, t) + dt * tendency(middle(:, :, t))
    end do
    share = 1.0 / (slow * forecasts * time_steps * ranks)
    loss = share * sum((x - observed)**2)

    adjoint = 0
    gradient = 0
    do t = time_steps - 1, 0, -1
      adjoint = adjoint + 2 * share * (x(:, :, t + 1) - observed(:, :, t + 1))
      call pull_back(middle(:, :, t), dt * adjoint, at_middle, gradient)
      call pull_back(x(:, :, t), dt / 2 * at_middle, at_start, gradient)
      adjoint = adjoint + at_middle + at_start
    end do
  end subroutine forecast

  pure function resolved(x)
    real, intent(in) :: x(:, :)
    real :: resolved(size(x, 1), size(x, 2))

    resolved = cshift(x, -1) * (cshift(x, 1) - cshift(x, -2)) - x + forcing
  end function resolved

  function tendency(x)
    real, intent(in) :: x(slow, forecasts)
    real :: tendency(slow, forecasts), drag(1, slow, forecasts)

    call closure_run(reshape(x, shape(drag)), drag, weights=weights)
    tendency = resolved(x) - drag(1, :, :)
  end function tendency

  ! From a cotangent of the tendency to one of x, and to a further term of the gradient.
  subroutine pull_back(x, cotangent, by_x, gradient)
    real, intent(in) :: x(slow, forecasts), cotangent(slow, forecasts)
    real, intent(out) :: by_x(slow, forecasts)
    real, intent(inout) :: gradient(:)
    real, dimension(1, slow, forecasts) :: input, drag, of_drag, by_input
    real :: term(size(gradient))

    input(1, :, :) = x
    of_drag(1, :, :) = -cotangent
    call closure_vjp(input, of_drag, drag, by_input, weights=weights)
    call closure_gradient(input, of_drag, drag, term, weights=weights)
    gradient = gradient + term
    by_x = by_input(1, :, :) - cotangent + cshift(cotangent * (cshift(x, 1) - cshift(x, -2)), 1) &
        + cshift(cotangent * cshift(x, -1), -1) - cshift(cotangent * cshift(x, -1), 2)
  end subroutine pull_back

  ! Runs the full system, from a start of this rank's own.
  subroutine observe()
    integer, parameter :: substeps = 5, spin_up = 600
    real :: x(slow, 1), y(fast * slow), dx(slow, 1), dy(fast * slow), kept(slow, 0:time_steps)
    integer :: i, t, n

    x(:, 1) = [(5 * sin(real(i * (rank + 2))), i = 1, slow)]
    y = [(0.1 * sin(real(i)), i = 1, size(y))]
    do n = 1 - spin_up / time_steps, forecasts * batches
      do t = 0, time_steps
        kept(:, t) = x(:, 1)
        do i = 1, substeps
          call coupled(x, y, dx, dy)
          call coupled(x + dt / substeps / 2 * dx, y + dt / substeps / 2 * dy, dx, dy)
          x = x + dt / substeps * dx
          y = y + dt / substeps * dy
        end do
      end do
      if (n > 0) truth(:, 1 + (n - 1) / batches, :, 1 + mod(n - 1, batches)) = kept
    end do
  end subroutine observe

  ! With Lorenz's h = 1 and b = c = 10.
  pure subroutine coupled(x, y, dx, dy)
    real, intent(in) :: x(slow, 1), y(fast * slow)
    real, intent(out) :: dx(slow, 1), dy(fast * slow)

    dx = resolved(x) - sum(reshape(y, [fast, slow, 1]), 1)
    dy = 100 * cshift(y, 1) * (cshift(y, -1) - cshift(y, 2)) - 10 * y &
        + reshape(spread(x, 1, fast), shape(y))
  end subroutine coupled

  subroutine report(steps)
    integer, intent(in) :: steps
    real :: total
    integer :: batch

    total = 0
    do batch = 1, batches
      call forecast(truth(:, :, :, batch), loss, gradient)
      total = total + loss / batches
    end do
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_REAL, MPI_SUM, MPI_COMM_WORLD)
    if (rank == 0) print "(a, i0, a, es9.3)", "loss after ", steps, " steps: ", total
  end subroutine report

  subroutine tabulate()
    real :: x(1, 31), y(1, 31)
    integer :: unit, i

    x(1, :) = [(i - 13, i = 1, size(x))]
    call closure_run(x, y, weights=weights)
    open (newunit=unit, file="closure.txt", action="write")
    write (unit, "(2es16.8)") (x(1, i), y(1, i), i = 1, size(x))
    close (unit)
  end subroutine tabulate
end program lorenz96
