"""Expressions as C and Fortran write them, with no more parentheses than they need."""

from dataclasses import dataclass
from enum import IntEnum


class Level(IntEnum):
    """How tightly an expression binds. A leading minus binds like a sum, as in Fortran."""

    CHOICE = 0
    LOGIC = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    ATOM = 5


@dataclass(frozen=True)
class Expression:
    text: str
    level: Level = Level.ATOM
    variables: frozenset[str] = frozenset()
    needs: tuple[str, ...] = ()
    """What its outermost step calls or names, which the file may have to define."""
    opposite: "Expression | None" = None
    """Of a comparison of integers."""

    def within(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


@dataclass(frozen=True)
class Spelling:
    """A format string, how tightly it binds, and how tightly each operand has to."""

    template: str
    level: Level = Level.ATOM
    operands: tuple[int, ...] = (Level.CHOICE,) * 3
    needs: tuple[str, ...] = ()

    def __call__(self, *operands: Expression) -> Expression:
        texts = (e.within(level) for e, level in zip(operands, self.operands, strict=False))
        variables = frozenset[str]().union(*(operand.variables for operand in operands))
        return Expression(self.template.format(*texts), self.level, variables, self.needs)


def infix(symbol: str, level: Level) -> Spelling:
    left = level if level >= Level.SUM else level + 1
    return Spelling(f"{{}} {symbol} {{}}", level, (left, level + 1))


def call(function: str, arity: int = 1) -> Spelling:
    return Spelling(f"{function}({', '.join(['{}'] * arity)})", needs=(function,))


def number(text: str) -> Expression:
    return Expression(text, Level.SUM if text.startswith("-") else Level.ATOM)


ARITHMETIC = {
    **dict.fromkeys(("add", "unchecked_add"), infix("+", Level.SUM)),
    **dict.fromkeys(("sub", "unchecked_sub"), infix("-", Level.SUM)),
    **dict.fromkeys(("mul", "unchecked_mul"), infix("*", Level.PRODUCT)),
    **dict.fromkeys(("div", "unchecked_div"), infix("/", Level.PRODUCT)),
    "neg": Spelling("-{}", Level.SUM, (Level.ATOM,)),
    "eq": infix("==", Level.COMPARISON),
    "lt": infix("<", Level.COMPARISON),
    "le": infix("<=", Level.COMPARISON),
}
"""What both languages write alike."""
