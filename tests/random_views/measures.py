"""The random star's measures as Python over lists of facts, and formulas as plain data."""

import statistics
from dataclasses import dataclass
from fractions import Fraction


def present(rows, column):
    return [row[column] for row in rows if row[column] is not None]


def over(function, values, least=1):
    return function(values) if len(values) >= least else None


def amounts(rows):
    return [r["qty"] * r["price"] for r in rows if r["qty"] is not None and r["price"] is not None]


def returned(rows):
    return [row for row in rows if (row["qty"] or 0) < 0]


def plus(a, b, sign=1):
    return None if a is None and b is None else (a or 0) + sign * (b or 0)


def minus(a, b):
    return plus(a, b, -1)


def ratio(a, b):
    return None if a is None or not b else float(Fraction(a) / Fraction(b))


def refunds(rows):
    return over(lambda values: -sum(values), amounts(returned(rows)))


MEASURES = {
    "lines": len,
    "units": lambda rows: over(sum, present(rows, "qty")),
    "revenue": lambda rows: over(sum, amounts(rows)),
    "refunds": refunds,
    "gross": lambda rows: plus(MEASURES["revenue"](rows), refunds(rows)),
    "price": lambda rows: ratio(MEASURES["revenue"](rows), MEASURES["units"](rows)),
    "mean_weight": lambda rows: over(statistics.fmean, present(rows, "weight")),
    "cheapest": lambda rows: over(min, present(rows, "price")),
    "heaviest": lambda rows: over(max, present(rows, "weight")),
    "latest": lambda rows: over(max, present(rows, "at")),
    "returns": lambda rows: len(returned(rows)),
    "spread": lambda rows: over(statistics.stdev, present(rows, "big"), least=2),
    "buyers": lambda rows: len(set(present(rows, "buyer"))),
    "products": lambda rows: len(set(present(rows, "product"))),
    "big_buyers": lambda rows: len(set(present([r for r in rows if (r["qty"] or 0) > 4], "buyer"))),
    "cities": lambda rows: len(
        {(r["region.country"], r["region.city"]) for r in rows if r["region.city"] is not None}
    ),
    "middle": lambda rows: over(lambda v: float(statistics.median(v)), present(rows, "price")),
}


@dataclass(frozen=True)
class Formula:
    """`kind` is facts, combine, timed, across, total, rank or running; `detail` says how."""

    text: str
    kind: str
    detail: object
    operands: tuple = ()
    cube: str = "sales"

    def walk(self):
        yield self
        for each in self.operands:
            yield from each.walk()


def declared(name):
    return Formula(name, "facts", MEASURES[name])
