"""Index expressions as `arith` on MLIR's `index`."""

from collections.abc import Callable
from functools import partial, reduce

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from rosec.backends.upstream.emitter import Emitter
from rosec.dialects import index
from rosec.dialects.index import Atom, Dim, Extremum, Monomial, Quotient, Size, Symbol, Variable


class Indices:
    def __init__(self, emit: Emitter) -> None:
        self._emit = emit
        self._values: dict[Symbol, SSAValue] = {}
        self._ranks: dict[Symbol, int] = {}

    def bind(self, symbol: Symbol, value: SSAValue) -> None:
        self._values[symbol] = value
        self._ranks.setdefault(symbol, len(self._ranks))

    def value(self, dim: Dim) -> SSAValue:
        """The constant comes last, so that neighbouring addresses share the rest."""
        terms = sorted(index.terms(dim).items(), key=lambda term: self._order(term[0]))
        values = [self._term(*each) for each in terms] or [self._emit.integer(0)]
        return reduce(partial(self._binary, arith.AddiOp), values)

    def _binary(self, kind: Callable[..., Operation], a: SSAValue, b: SSAValue) -> SSAValue:
        return self._emit.shared((kind, a, b), lambda: kind(a, b))

    def _term(self, monomial: Monomial, factor: int) -> SSAValue:
        atoms = sorted((atom for atom, power in monomial for _ in range(power)), key=self._spell)
        factors = [*map(self._atom, atoms)]
        if factor != 1 or not factors:
            factors.append(self._emit.integer(factor))
        return reduce(partial(self._binary, arith.MuliOp), factors)

    def _atom(self, atom: Atom) -> SSAValue:
        match atom:
            case Size() | Variable():
                return self._values[atom]
            case Extremum(kind, operands):
                first, second = map(self.value, sorted(operands, key=self._spelling))
                return self._binary(
                    arith.MinSIOp if kind == "min" else arith.MaxSIOp, first, second
                )
            case Quotient(numerator, divisor):
                above, below = self.value(numerator), self.value(divisor)
                if not isinstance(divisor, int):
                    # A call that is being refused for a size of 0 may still come by here.
                    below = self._binary(arith.MaxSIOp, below, self._emit.integer(1))
                is_natural = index.nonnegative(numerator)
                return self._binary(
                    arith.DivUIOp if is_natural else arith.FloorDivSIOp, above, below
                )

    def _order(self, monomial: Monomial) -> tuple[bool, list[str]]:
        """Sets of atoms have no order of their own, and the output must not vary."""
        return not monomial, sorted(f"{self._spell(atom)}^{power}" for atom, power in monomial)

    def _spelling(self, dim: Dim) -> str:
        return index.render(dim, self._spell)

    def _spell(self, atom: Atom) -> str:
        match atom:
            case Size() | Variable():
                return f"#{self._ranks[atom]:06}"
            case Extremum(kind, operands):
                return f"{kind}{sorted(map(self._spelling, operands))}"
            case Quotient(numerator, divisor):
                return f"({self._spelling(numerator)})/({self._spelling(divisor)})"
