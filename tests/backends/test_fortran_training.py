"""The optimiser as Fortran's callers see it. `tests/training` has the numbers."""

import pytest
from callers import affine
from fortran_callers import call, library

PROGRAM = """
  type(net_optimizer) :: optimizer, copy, unused
  type(net_weights) :: w, empty
  real :: x(2, 2), y(3, 2), wanted(3, 2), loss, gradient(NET_PARAMETERS), p(6), q(6)
  real(real64) :: wide_y(3, 2), wide_loss, wide(6), rate
  integer(int64) :: wide_stat
  integer :: steps

  x = reshape([1, 0, 0, 1], shape(x))
  wanted = 0
  call net_weights_load(w, "net.weights")
  call net_sgd(optimizer, lr=0.75, momentum=0.5_real64, weight_decay=0)
  call net_mse(x, wanted, y, loss, gradient, weights=w)
  call check(abs(loss - 91 / 6.0) < 1e-5, "the loss")
  call net_step(optimizer, gradient, weights=w)
  call net_weights_get(w, p)
  call check(all(abs(p - 0.75 * [1, 2, 3, 4, 5, 6]) < 1e-5), "a step")

  ! The other kind, weights for the targets, and a copy that goes its own way.
  copy = optimizer
  call net_weighted_mse(real(x, real64), real(wanted, real64), 7 + real(wanted, real64), &
      wide_y, wide_loss, wide, weights=w)
  call net_step(copy, wide, weights=w)
  call net_weights_get(w, p)
  call check(all(abs(p - 0.4375 * [1, 2, 3, 4, 5, 6]) < 1e-5), "a second step")
  call net_optimizer_get(optimizer, steps=steps, lr=rate)
  call check(steps == 1 .and. rate == 0.75, "the original")

  call net_checkpoint_save(copy, "run.checkpoint", weights=w)
  call net_checkpoint_load(optimizer, "net.weights", stat, message, weights=empty)
  call check(stat == NET_ERROR_FORMAT .and. index(message, "not a checkpoint") > 0, message)
  call net_step(optimizer, gradient, stat, weights=empty)
  call check(stat == NET_ERROR_NOT_LOADED, "a failed load")
  call net_step(optimizer, gradient, stat)
  call check(stat == NET_ERROR_NOT_LOADED, "no weights of its own yet")
  call net_checkpoint_load(optimizer, "run.checkpoint")
  call net_checkpoint_load(copy, "run.checkpoint", weights=empty)
  call net_step(optimizer, gradient)
  call net_step(copy, gradient, weights=empty)
  call net_run(x, y)
  call net_weights_get(empty, q)
  call check(all(reshape(y, [6]) == q) .and. all(q /= p), "the library's own weights")

  call net_optimizer_set(optimizer, lr=0.1, beta1=0.5, stat=stat, errmsg=message)
  call check(stat == NET_ERROR_SETTING .and. index(message, "beta1") > 0, message)
  call net_adam(optimizer, beta2=1, stat=wide_stat)
  call check(wide_stat == NET_ERROR_SETTING, "a wide stat")
  call net_adamw(optimizer, lr="fast", stat=stat)
  call net_optimizer_get(optimizer, steps=steps, lr=rate)
  call check(stat == NET_ERROR_SETTING .and. steps == 3 .and. rate == 0.75, "failures")
  call net_adamw(optimizer)
  call net_optimizer_get(optimizer, steps=steps, weight_decay=rate)
  call check(steps == 0 .and. rate == 0.01_real64, "defaults")

  wide(2) = huge(rate)
  call net_step(optimizer, wide, stat, message, w)
  call check(stat == NET_ERROR_NOT_FINITE .and. index(message, "not finite") > 0, message)
  call net_step(optimizer, gradient(:5), stat, message, w)
  call check(stat == NET_ERROR_SHAPE .and. index(message, "must be (6)") > 0, message)
  call net_optimizer_free(optimizer)
  call net_step(optimizer, gradient, stat, weights=w)
  call check(stat == NET_ERROR_SETTING, "a freed optimiser")
  call net_checkpoint_save(unused, "run.checkpoint", stat)
  call check(stat == NET_ERROR_SETTING, "an optimiser that was never started")
"""


@pytest.mark.parametrize(
    ("compiler", "dims"),
    [
        ("gfortran", {"batch": 2}),
        *(pytest.param(x, {}, marks=pytest.mark.thorough) for x in ("gfortran", "flang")),
    ],
)
def test_training_from_fortran(tmp_path, compiler, dims):
    library(tmp_path, affine(), compiler, train=True, losses=("mse",), dims=dims)
    call(tmp_path, compiler, PROGRAM)
