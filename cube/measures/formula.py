"""A measure after its names are resolved: a tree with parts at its leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from cube.measures.parts import Part
from cube.star.star import Star
from warehouse import sql


class Cell(NamedTuple):
    """A part over the facts under the cell."""

    star: Star
    part: Part


class Apply(NamedTuple):
    """SQL over other formulas, which it reads as the columns x0, x1 and so on."""

    template: sql.Expr
    operands: tuple[Formula, ...]
    scales: bool = False
    """Whether it only multiplies its one operand by a constant, so that a sum stays a sum."""

    def over(self, values: Sequence[sql.Expr]) -> sql.Expr:
        return sql.substitute(self.template, {f"x{i}": value for i, value in enumerate(values)})


class Terms(NamedTuple):
    """`left + right` or `left - right`, in which an empty sum or count acts as zero."""

    left: Formula
    right: Formula
    subtract: bool

    def over(self, left: sql.Expr, right: sql.Expr) -> sql.Expr:
        operator = exp.Sub if self.subtract else exp.Add
        return operator(this=sql.paren(left), expression=sql.paren(right))


class Shift(NamedTuple):
    """Each fact moved some periods later on a calendar."""

    dimension: str
    unit: str
    periods: int


class Shifted(NamedTuple):
    """A formula over shifted facts."""

    formula: Formula
    shift: Shift


Formula = Cell | Apply | Terms | Shifted


def operands(formula: Formula) -> tuple[Formula, ...]:
    match formula:
        case Apply():
            return formula.operands
        case Terms():
            return formula.left, formula.right
        case Shifted():
            return (formula.formula,)
    return ()


def walk(formula: Formula) -> Iterator[Formula]:
    pending = [formula]
    while pending:
        yield (node := pending.pop())
        pending += reversed(operands(node))


def cells(formula: Formula) -> Iterator[Cell]:
    return (node for node in walk(formula) if isinstance(node, Cell))
