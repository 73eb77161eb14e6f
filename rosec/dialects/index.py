"""One integer algebra for shapes and addresses. It folds as it is built.

An expression is a polynomial over atoms: sizes, index variables, quotients, minima and maxima.
Arithmetic gives a plain `int` whenever the value is known, so `Dim` is the type to pass around.
A remainder is kept as `x - d * (x // d)`, which lets the digits of a reshape add up again.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np


@dataclass(frozen=True)
class Size:
    """A symbolic dimension. It is at least 1: the entry point deals with empty calls."""

    name: str


@dataclass(frozen=True)
class Count(Size):
    """An extent that values decide, which may be 0. None outlasts the import of a model."""

    bound: Dim | None = field(default=None, compare=False)


@dataclass(eq=False, slots=True)
class Variable:
    """An index in `range(extent)`. Its key is an SSA value, or an operand's position."""

    key: Hashable
    extent: Dim | None = None

    # Written out, because passes make and look up little else, and a frozen dataclass is slow.
    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variable) and self.key == other.key


@dataclass(frozen=True)
class Quotient:
    """Division that rounds down, by a positive divisor."""

    numerator: Dim
    divisor: Dim


@dataclass(frozen=True)
class Extremum:
    kind: Literal["min", "max"]
    operands: frozenset[Dim]


Symbol: TypeAlias = Size | Variable
Atom: TypeAlias = Size | Variable | Quotient | Extremum
Monomial: TypeAlias = frozenset[tuple[Atom, int]]
"""Atoms with their powers."""

ONE: Monomial = frozenset()


class Expr:
    """A polynomial that is not a constant. Equality is structural."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @cached_property
    def symbols(self) -> dict[Symbol, None]:
        """In order of first appearance."""
        found: dict[Symbol, None] = {}
        for monomial in self.terms:
            for atom, _ in monomial:
                if isinstance(atom, Symbol):
                    found[atom] = None
                else:
                    found |= dict.fromkeys(symbols(*_parts(atom)))
        return found

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __repr__(self) -> str:
        return render(self)

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, int) and not other:
            return self
        return _collect((*self.terms.items(), *terms(other).items()))

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return Expr({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int) and other:
            return self if other == 1 else Expr({m: other * f for m, f in self.terms.items()})
        return _collect(
            (_multiply(left, right), a * b)
            for left, a in self.terms.items()
            for right, b in terms(other).items()
        )

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def of(atom: Atom) -> Expr:
    return Expr({frozenset({(atom, 1)}): 1})


def size(name: str) -> Expr:
    return of(Size(name))


def terms(dim: Dim) -> Mapping[Monomial, int]:
    if isinstance(dim, Expr):
        return dim.terms
    return {ONE: int(dim)} if dim else {}


def as_atom(dim: Dim) -> Atom | None:
    """The atom that `dim` is, with no factor and no offset."""
    found = list(atoms(dim))
    return found[0] if len(found) == 1 and dim == of(found[0]) else None


def atoms(dim: Dim) -> Iterator[Atom]:
    """The atoms at the top of `dim`, with repeats."""
    return (atom for monomial in terms(dim) for atom, _ in monomial)


def nested_atoms(dim: Dim) -> Iterator[Atom]:
    for atom in atoms(dim):
        yield atom
        for part in _parts(atom):
            yield from nested_atoms(part)


def symbols(*dims: Dim) -> list[Symbol]:
    return list(dict.fromkeys(s for dim in dims if isinstance(dim, Expr) for s in dim.symbols))


def counts(*dims: Dim) -> list[Count]:
    return [symbol for symbol in symbols(*dims) if isinstance(symbol, Count)]


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def total(dims: Iterable[Dim]) -> Dim:
    return _collect(term for dim in dims for term in terms(dim).items())


def ceil_divide(numerator: Dim, divisor: Dim) -> Dim:
    return (numerator + divisor - 1) // divisor


def minimum(a: Dim, b: Dim) -> Dim:
    return a if at_most(a, b) else b if at_most(b, a) else of(Extremum("min", frozenset((a, b))))


def maximum(a: Dim, b: Dim) -> Dim:
    return b if at_most(a, b) else a if at_most(b, a) else of(Extremum("max", frozenset((a, b))))


def linearize(indices: Iterable[Dim], shape: Shape) -> Dim:
    """The row-major offset of an element."""
    offset: Dim = 0
    for index, extent in zip(indices, shape, strict=True):
        offset = offset * extent + index
    return offset


def delinearize(offset: Dim, shape: Shape) -> Shape:
    """The element at a row-major offset, which must lie inside `shape`."""
    indices: list[Dim] = []
    for extent in reversed(shape[1:]):
        quotient = offset // extent
        indices.append(offset - quotient * extent)
        offset = quotient
    return (offset, *reversed(indices)) if shape else ()


def substitute(dim: Dim, values: Mapping[Any, Dim]) -> Dim:
    """Replace the symbols that are keys of `values`, and fold again."""
    if not isinstance(dim, Expr):
        return dim
    parts = []
    for monomial, factor in dim.terms.items():
        part: Dim = factor
        for atom, power in monomial:
            value = _rebuild(atom, values)
            for _ in range(power):
                part = value * part if isinstance(part, int) else part * value
        parts.append(part)
    return parts[0] if len(parts) == 1 else total(parts)


def rename(dim: Dim, names: Mapping[Variable, Variable]) -> Dim:
    """Give every variable a new key of its own. Unlike `substitute`, this need not fold again."""

    def renamed(atom: Atom) -> Atom:
        if isinstance(atom, Variable):
            return names[atom]
        if isinstance(atom, Quotient):
            return Quotient(rename(atom.numerator, names), rename(atom.divisor, names))
        if isinstance(atom, Extremum):
            return Extremum(atom.kind, frozenset(rename(each, names) for each in atom.operands))
        return atom

    if not isinstance(dim, Expr):
        return dim
    return Expr({frozenset([(renamed(a), n) for a, n in m]): f for m, f in dim.terms.items()})


def stride(dim: Dim, symbol: Symbol) -> Dim | None:
    """How far `dim` moves when `symbol` grows by one, or None if that is not uniform."""
    if not isinstance(dim, Expr) or symbol not in dim.symbols:
        return 0
    step, rest = _split(dim, symbol)
    return None if symbol in symbols(step, rest) else step


def evaluate(dim: Dim, value_of: Callable[[Symbol], Any]) -> Any:
    """The value of `dim`, where symbols stand for integers or for numpy arrays of them."""

    def value(atom: Atom) -> Any:
        if isinstance(atom, Symbol):
            return value_of(atom)
        left, right = (evaluate(part, value_of) for part in _parts(atom))
        if isinstance(atom, Quotient):
            return left // right
        return (np.minimum if atom.kind == "min" else np.maximum)(left, right)

    return sum(
        math.prod(map(value, _factors(monomial)), start=factor)
        for monomial, factor in terms(dim).items()
    )


def at_most(a: Dim, b: Dim) -> bool:
    """Whether `a <= b` is certain. False also means unknown."""
    return nonnegative(b - a)


def nonnegative(dim: Dim) -> bool:
    """Prove `dim >= 0` by putting the worst bound in place of one atom after another."""
    if not isinstance(dim, Expr):
        return dim >= 0
    atom = max(atoms(dim), key=_depth)
    factor, rest = _split(dim, atom)
    rising = nonnegative(factor)
    if not rising and not nonnegative(-factor):
        return False
    match atom:
        case Count(_, most):
            if rising:
                return nonnegative(rest)
            return most is not None and nonnegative(factor * most + rest)
        case Size():
            return rising and nonnegative(factor + rest)
        case Variable(_, extent):
            if rising:
                return nonnegative(rest)
            return extent is not None and nonnegative(factor * (extent - 1) + rest)
        case Extremum(kind, operands):
            need = all if rising == (kind == "min") else any
            return need(nonnegative(factor * operand + rest) for operand in operands)
        case Quotient(numerator, divisor):
            if rising and nonnegative(rest) and nonnegative(numerator):
                return True
            # Scaled by the divisor; an integer above -1 is not negative.
            bound = numerator - divisor + 1 if rising else numerator
            return nonnegative(factor * bound + rest * divisor + divisor - 1)


def render(dim: Dim, spell: Callable[[Atom], str] | None = None) -> str:
    """A sum of products in a fixed order. `spell` writes atoms; Python's syntax by default."""
    spell = spell or _spell_python
    parts = []
    for monomial, factor in terms(dim).items():
        names = sorted(map(spell, _factors(monomial)))
        digits = [str(abs(factor))] if abs(factor) != 1 or not names else []
        order = (factor < 0, not names, -len(names), -abs(factor))
        parts.append((order, "*".join(digits + names), factor))
    text = "".join(f" {'-' if factor < 0 else '+'} {term}" for _, term, factor in sorted(parts))
    return "-" + text[3:] if text.startswith(" -") else text[3:] or "0"


def _spell_python(atom: Atom) -> str:
    match atom:
        case Size(name):
            return name
        case Variable(key):
            return f"%{getattr(key, 'name_hint', key)}"
        case Extremum(kind, operands):
            return f"{kind}({', '.join(sorted(map(render, operands)))})"
        case Quotient():
            left, right = (
                render(part) if isinstance(part, int) or as_atom(part) else f"({render(part)})"
                for part in _parts(atom)
            )
            return f"({left} // {right})"


def _collect(items: Iterable[tuple[Monomial, int]]) -> Dim:
    summed: dict[Monomial, int] = {}
    for monomial, factor in items:
        summed[monomial] = summed.get(monomial, 0) + factor
    summed = {monomial: factor for monomial, factor in summed.items() if factor}
    return Expr(summed) if any(summed) else summed.get(ONE, 0)


def _factors(monomial: Monomial) -> Iterator[Atom]:
    return (atom for atom, power in monomial for _ in range(power))


def _multiply(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    return frozenset((Counter(dict(left)) + Counter(dict(right))).items())


def _cancel(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    powers = dict(monomial)
    for atom, power in divisor:
        if powers.get(atom, 0) < power:
            return None
        powers[atom] -= power
    return frozenset(item for item in powers.items() if item[1])


def _split(dim: Dim, atom: Atom) -> tuple[Dim, Dim]:
    """`dim` as `factor * atom + rest`."""
    divisor = frozenset({(atom, 1)})
    factor, rest = [], []
    for monomial, coefficient in terms(dim).items():
        if (cofactor := _cancel(monomial, divisor)) is None:
            rest.append((monomial, coefficient))
        else:
            factor.append((cofactor, coefficient))
    return _collect(factor), _collect(rest)


def _parts(atom: Atom) -> tuple[Dim, ...]:
    if isinstance(atom, Quotient):
        return atom.numerator, atom.divisor
    return tuple(atom.operands) if isinstance(atom, Extremum) else ()


def _depth(atom: Atom) -> int:
    """Greater than the depth of every atom in this one's bounds."""
    if isinstance(atom, Count):
        parts: tuple[Dim, ...] = (atom.bound or 0,)
    elif isinstance(atom, Size):
        return 0
    else:
        parts = (atom.extent or 0,) if isinstance(atom, Variable) else _parts(atom)
    return 1 + max((_depth(inner) for part in parts for inner in atoms(part)), default=0)


def _rebuild(atom: Atom, values: Mapping[Any, Dim]) -> Dim:
    if isinstance(atom, Symbol):
        return values[atom] if atom in values else of(atom)
    left, right = (substitute(part, values) for part in _parts(atom))
    if isinstance(atom, Quotient):
        return left // right
    return (minimum if atom.kind == "min" else maximum)(left, right)


def _long_divide(numerator: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """`numerator` as `quotient * divisor + rest`, taking only terms that divide exactly."""

    def rank(term: tuple[Monomial, int]) -> tuple[int, str]:
        return sum(power for _, power in term[0]), render(_collect([(term[0], 1)]))

    first, *others = terms(divisor).items()
    lead, scale = max(first, *others, key=rank) if others else first
    quotient: Dim = 0
    # Each round removes every multiple of the leading term and adds only lower ones.
    for _ in range(len(terms(numerator))):
        step = _collect(
            (cofactor, factor // scale)
            for monomial, factor in terms(numerator).items()
            if factor % scale == 0 and (cofactor := _cancel(monomial, lead)) is not None
        )
        if step == 0:
            break
        quotient, numerator = quotient + step, numerator - step * divisor
    return quotient, numerator


def _divide(numerator: Dim, divisor: Dim) -> Dim:
    if not isinstance(divisor, Expr) and divisor <= 0:
        return -numerator // -divisor if divisor else 1 // divisor
    quotient, rest = _long_divide(numerator, divisor)
    if rest == 0 or (nonnegative(rest) and at_most(rest + 1, divisor)):
        return quotient
    if isinstance(divisor, Expr):
        # As where a row is read from its end.
        is_one_less = at_most(rest, -1) and nonnegative(rest + divisor)
        return quotient + (-1 if is_one_less else of(Quotient(rest, divisor)))
    if isinstance(rest, int):
        return quotient + rest // divisor
    # (g*a + b) // (g*d) is a // d when b lies in range(g).
    for common in sorted({math.gcd(f, divisor) for f in rest.terms.values()} - {1}, reverse=True):
        coarse, fine = _long_divide(rest, common)
        if nonnegative(fine) and at_most(fine + 1, common):
            return quotient + coarse // (divisor // common)
    # (a // b + c) // d is (a + b*c) // (b*d).
    inner = [a for a in atoms(rest) if isinstance(a, Quotient) and _split(rest, a)[0] == 1]
    if len(inner) == 1:
        merged = inner[0].numerator + inner[0].divisor * (rest - of(inner[0]))
        return quotient + merged // (inner[0].divisor * divisor)
    carry = rest.terms.get(ONE, 0) // divisor
    if carry:
        return quotient + carry + (rest - carry * divisor) // divisor
    return quotient + of(Quotient(rest, divisor))
