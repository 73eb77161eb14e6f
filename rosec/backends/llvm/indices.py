"""Index expressions as 64-bit instructions, on scalars or on vectors of lanes."""

from functools import reduce

from rosec.backends.llvm.ir import FunctionBuilder, Value, integer
from rosec.dialects import index
from rosec.dialects.index import Atom, Dim, Extremum, Monomial, Quotient, Size, Symbol, Variable


class Indices:
    def __init__(self, function: FunctionBuilder) -> None:
        self._function = function
        self._values: dict[Symbol, Value] = {}
        self._ranks: dict[Symbol, int] = {}

    def bind(self, symbol: Symbol, value: Value) -> None:
        self._values[symbol] = value
        self._ranks.setdefault(symbol, len(self._ranks))

    def varying(self, dim: Dim) -> list[Symbol]:
        """The symbols in `dim` that differ from lane to lane."""
        return [symbol for symbol in index.symbols(dim) if self._values[symbol].lanes]

    def value(self, dim: Dim) -> Value:
        """Terms of outer loops are summed first, so that their sum can be hoisted."""
        total = None
        for monomial, factor in sorted(index.terms(dim).items(), key=self._term_order):
            if total is None:
                total = self._term(monomial, factor)
            else:
                opcode = "add nsw" if factor > 0 else "sub nsw"
                total = self._function.binary(opcode, total, self._term(monomial, abs(factor)), "n")
        return total or integer(0)

    def _term(self, monomial: Monomial, factor: int) -> Value:
        atoms = sorted((atom for atom, power in monomial for _ in range(power)), key=self._order)
        factors = [self._atom(atom) for atom in atoms]
        if factor != 1 or not factors:
            factors.append(integer(factor))
        return reduce(lambda a, b: self._function.binary("mul nsw", a, b, "n"), factors)

    def _atom(self, atom: Atom) -> Value:
        match atom:
            case Size() | Variable():
                return self._values[atom]
            case Extremum(kind, operands):
                ordered = sorted(operands, key=self._spelling)
                return self._function.intrinsic(f"s{kind}", *map(self.value, ordered))
            case Quotient(numerator, divisor):
                return self._quotient(numerator, divisor)

    def _quotient(self, numerator: Dim, divisor: Dim) -> Value:
        binary, above, below = self._function.binary, self.value(numerator), self.value(divisor)
        if isinstance(divisor, int) and divisor.bit_count() == 1:
            return binary("ashr", above, integer(divisor.bit_length() - 1), "n")
        if index.nonnegative(numerator):
            return binary("udiv", above, below, "n")
        # Below zero, the complement of the complement's quotient is the one that rounds down.
        sign = binary("ashr", above, integer(63), "sign")
        return binary("xor", binary("udiv", binary("xor", above, sign), below), sign, "n")

    def _term_order(self, term: tuple[Monomial, int]) -> tuple[bool, list[tuple[int, str]]]:
        factors = (self._order(atom) for atom, power in term[0] for _ in range(power))
        return not term[0], sorted(factors, reverse=True)

    def _order(self, atom: Atom) -> tuple[int, str]:
        """Sets of atoms have no order of their own, and the output must not vary."""
        if isinstance(atom, Size | Variable):
            return self._ranks[atom], ""
        return max(self._ranks[s] for s in index.symbols(index.of(atom))), self._spell(atom)

    def _spelling(self, dim: Dim) -> str:
        return index.render(dim, self._spell)

    def _spell(self, atom: Atom) -> str:
        match atom:
            case Size() | Variable():
                return f"#{self._ranks[atom]}"
            case Extremum(kind, operands):
                return f"{kind}{sorted(map(self._spelling, operands))}"
            case Quotient(numerator, divisor):
                return f"({self._spelling(numerator)})/({self._spelling(divisor)})"
