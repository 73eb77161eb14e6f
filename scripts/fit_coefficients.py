"""Fit the approximations that `expand-math` uses, and print them as Python.

    python -m scripts.fit_coefficients > rosec/passes/loop/arithmetic/coefficients.py

Each is a minimax fit, by Remez's exchange at 60 digits. Its error goes to standard error.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from mpmath import mp
from numpy.typing import NDArray

Real: TypeAlias = Any
Curve: TypeAlias = Callable[[Real], Real]
Singles: TypeAlias = NDArray[np.float32]

mp.dps = 60
_POINTS = 1500
_EXCHANGES = 16
_SLACK = 1.001
"""A reduced argument can overshoot its interval by a rounding error."""


@dataclass(frozen=True)
class Problem:
    """Minimise the largest `weight(u) * |P(u) / Q(u) - curve(u)|` between `low` and `high`."""

    curve: Curve
    weight: Curve
    low: Real
    high: Real
    at_zero: Real | None = None
    """The value that P/Q must have at 0, where that is the interval's low end."""
    crowding: int = 1
    """The power that draws the first guess of the extrema towards `low`."""

    def grid(self) -> list[Real]:
        halves = (mp.sinpi((n + 0.5) / (2 * _POINTS)) for n in range(_POINTS))
        return [self.low + (self.high - self.low) * half ** (2 * self.crowding) for half in halves]


def horner(coefficients: Sequence[Real], u: Real) -> Real:
    return sum(coefficient * u**power for power, coefficient in enumerate(coefficients))


def fit(problem: Problem, above: int, below: int) -> tuple[list[Real], list[Real], Real]:
    """P and Q of these degrees, with Q(0) = 1, and their error."""
    points = [(u, problem.curve(u), problem.weight(u)) for u in problem.grid()]
    pinned = [] if problem.at_zero is None else [problem.at_zero]
    powers = range(len(pinned), above + 1)
    count = len(powers) + below + 1
    reference = [points[_POINTS * (2 * n + 1) // (2 * count)] for n in range(count)]
    q = [mp.one]
    for _ in range(_EXCHANGES):
        # The level error multiplies Q. Taking the last round's Q there keeps the system linear.
        for _ in range(4):
            rows = [
                [u**power for power in powers]
                + [-y * u**power for power in range(1, below + 1)]
                + [(-1) ** n * horner(q, u) / weight]
                for n, (u, y, weight) in enumerate(reference)
            ]
            solution = list(mp.lu_solve(rows, [y - sum(pinned) for _, y, _ in reference]))
            p, q = [*pinned, *solution[: len(powers)]], [mp.one, *solution[len(powers) : -1]]
        errors = [weight * (horner(p, u) / horner(q, u) - y) for u, y, weight in points]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(solution[-1]):
            return p, q, worst
        reference = [points[n] for n in _extrema(errors, count)]
    raise ArithmeticError(f"the fit of degrees {above} and {below} did not converge")


def _extrema(errors: Sequence[Real], count: int) -> list[int]:
    """The places of `count` peaks that alternate in sign."""
    runs = groupby(range(len(errors)), key=lambda n: errors[n] > 0)
    peaks = [max(run, key=lambda n: abs(errors[n])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def exponential(end: Real, relative_to: Curve) -> Problem:
    """e^r as `1 + r + r^2 P(r)`."""
    end *= _SLACK
    return Problem(
        lambda r: (mp.expm1(r) - r) / r**2, lambda r: abs(r**2 / relative_to(r)), -end, end
    )


def odd(function: Curve, end: Real, slope: Real | None = None) -> Problem:
    """`x P(x^2) / Q(x^2)`"""

    def curve(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    return Problem(curve, lambda z: 1 / curve(z), 0, (end * _SLACK) ** 2, slope)


def odd_tail(function: Curve, end: Real, slope: Real = 1) -> Problem:
    """`x (slope + x^2 P(x^2) / Q(x^2))`"""
    whole = odd(function, end)
    return Problem(
        lambda z: (whole.curve(z) - slope) / z, lambda z: z * whole.weight(z), 0, whole.high
    )


def erf_through_tanh() -> Problem:
    """The argument at which tanh is erf(x). It matters less and less as both approach 1."""
    tail = odd_tail(lambda x: mp.atanh(mp.erf(x)), 5.8, 2 / mp.sqrt(mp.pi))

    def weight(z: Real) -> Real:
        erf = mp.erf(mp.sqrt(z))
        return z**1.5 * (1 - erf**2) / erf

    return Problem(tail.curve, weight, 0, tail.high, crowding=3)


def scaled_erfc(end: Real) -> Problem:
    def curve(x: Real) -> Real:
        return mp.erfc(x) * mp.exp(x * x)

    return Problem(curve, lambda x: 1 / curve(x), 0, end, at_zero=1, crowding=2)


def saturation(p: Sequence[Real], q: Sequence[Real], low: float, high: float) -> np.float32:
    """The last float32 up to which `x P / Q` stays within 1 and at which it is exactly 1.

    That has to hold with fused multiply-adds and without.
    """
    first, last = np.array([low, high], np.float32).view(np.int32)
    x = np.arange(first, last, dtype=np.int32).view(np.float32)

    def evaluate(coefficients: Sequence[Real], exact: type[np.floating[Any]]) -> Singles:
        total = np.zeros_like(x)
        for coefficient in reversed(coefficients):
            total = (total.astype(exact) * (x * x) + np.float32(coefficient)).astype(np.float32)
        return total

    values = np.array([x * evaluate(p, t) / evaluate(q, t) for t in (np.float32, np.float64)])
    is_within = np.logical_and.accumulate((values <= 1).all(axis=0))
    return np.float32(x[is_within & (values == 1).all(axis=0)][-1])


def show(name: str, *fits: tuple[int, Problem, int, int]) -> tuple[list[Real], list[Real]]:
    """Print a table, given each format's bits, problem and degrees. Returns the last fit."""
    print(f"{name}: Table = {{")
    for bits, problem, above, below in fits:
        p, q, error = fit(problem, above, below)
        print(f"{name} in float{bits}: {float(error):.1e}", file=sys.stderr)
        rounded = np.dtype(f"float{bits}").type
        print(f"    {bits}: (")
        for coefficients in (p, q):
            numbers = [f"{rounded(float(coefficient))!s}," for coefficient in coefficients]
            lines = "".join(f"\n{'':12}{number}" for number in numbers) + f"\n{'':8}"
            print(f"{'':8}({lines if len(numbers) > 1 else numbers[0]}),")
        print("    ),")
    print("}")
    return p, q


def main() -> None:
    print('"""Written by scripts/fit_coefficients.py, which says what each table approximates."""')
    print("\nTable = dict[int, tuple[tuple[float, ...], tuple[float, ...]]]")
    print('"""By the bits of a float: a numerator and a denominator, constant term first."""\n')
    exp, expm1 = exponential(mp.ln2, mp.exp), exponential(mp.ln2 / 2, mp.expm1)
    show("EXP", (32, exp, 5, 0), (64, exp, 11, 0))
    show("EXPM1", (32, expm1, 4, 0), (64, expm1, 10, 0))
    half_tanh = odd(lambda r: mp.tanh(r / 2), mp.ln2, 0.5)
    show("TANH_OF_HALF", (32, half_tanh, 1, 1), (64, half_tanh, 2, 3))
    show("TANH_NEAR_ZERO", (64, odd(mp.tanh, mp.ln2 / 4, 1), 2, 2))
    tanh = show("TANH", (32, odd(mp.tanh, 8, 1), 3, 4))
    print(f"TANH_LIMIT = {saturation(*tanh, 6, 9)!s}")
    erf = show("ERF", (32, odd(mp.erf, 3.7), 4, 6))
    print(f"ERF_LIMIT = {saturation(*erf, 3, 4)!s}")
    show("ERF_THROUGH_TANH", (64, erf_through_tanh(), 8, 9))
    show("SCALED_ERFC", (32, scaled_erfc(10.1), 4, 5), (64, scaled_erfc(27.3), 9, 10))
    log = odd_tail(lambda s: 2 * mp.atanh(s), 3 - 2 * mp.sqrt(2), 2)
    show("LOG", (32, log, 2, 0), (64, log, 6, 0))
    for name, problem, single, double in (
        ("SINH", odd_tail(mp.sinh, 1), 2, 6),
        ("ASIN", odd_tail(mp.asin, 0.5), 4, 11),
        ("ATAN", odd_tail(mp.atan, 1), 7, 18),
    ):
        show(name, (32, problem, single, 0), (64, problem, double, 0))
    # Evaluated in float64, for a result in float32.
    show("SIN", (64, odd_tail(mp.sin, mp.pi / 2), 3, 0))


if __name__ == "__main__":
    main()
