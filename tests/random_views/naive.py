"""What a view should give, worked out with loops over Python rows and nothing of Starcube's."""

import statistics
from calendar import monthrange
from dataclasses import dataclass, field
from datetime import date, timedelta
from fractions import Fraction
from functools import cmp_to_key

from tests.random_views.stars import calendar

HIERARCHIES = [
    ["product.family", "product.category", "product.item"],
    ["product.size"],
    ["region.country", "region.city"],
    ["time.year", "time.quarter", "time.month", "time.day"],
    ["time.iso_year", "time.week"],
    ["time.weekday"],
    ["time.month_of_year"],
    ["customer.id"],
    ["order.channel"],
    ["order.urgent"],
]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def path(name):
    levels = next(each for each in HIERARCHIES if name in each)
    return levels[: levels.index(name) + 1]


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


@dataclass
class Measure:
    """`combine` is given a value from each reading: (function, "sales" or "plan" or a shift)."""

    text: str
    readings: list
    combine: object = lambda value: value


@dataclass
class Filter:
    text: str
    passes: object
    names: set


@dataclass
class View:
    measures: list
    rows: list
    columns: list
    filters: list
    policy: Filter | None = None
    totals: bool = False
    sort: list = field(default_factory=list)
    """Pairs of a measure's index or a level's name, and whether it descends."""
    top: int | None = None
    having: object = None
    """The least value of the first measure."""


SUMMED = object()


def evaluate(view, star):
    """The tidy rows, in order."""
    rows = list(dict.fromkeys(level for name in view.rows for level in path(name)))
    columns = [x for x in dict.fromkeys(x for n in view.columns for x in path(n)) if x not in rows]
    lead, across = (rows, columns) if rows else (columns, [])
    fields = lead + across
    facts = [row for row in star.facts if not view.policy or view.policy.passes(row)]
    sources = {source for measure in view.measures for _, source in measure.readings}
    used = {*fields, *(name for each in view.filters for name in each.names)}
    if not sources - {"plan"} and not all(name.startswith("product.") for name in used):
        sources.add("sales")
    read = {}
    for source in sources:
        if source == "plan":
            answerable = all(n.startswith("product.") for f in view.filters for n in f.names)
            budget = [row for row in star.budget if not view.policy or view.policy.passes(row)]
            read[source] = [r for r in budget if _passes(view, r)] if answerable else None
        elif source == "sales":
            read[source] = [row for row in facts if _passes(view, row)]
        else:
            read[source] = _shifted(view, facts, star.days, source, fields, used)

    def cells_of(kept):
        groups = {}
        for source, found in read.items():
            if found is None or (
                source == "plan" and not all(n.startswith("product.") for n in kept)
            ):
                groups[source] = None
                continue
            groups[source] = {}
            for row in found:
                if not row.get("stray", set()) & set(kept):
                    key = tuple(row[name] if name in kept else SUMMED for name in fields)
                    groups[source].setdefault(key, []).append(row)
        keys = {key for each in groups.values() for key in each or ()} or (
            {()} if not fields else ()
        )
        return {key: [_value(each, groups, key) for each in view.measures] for key in keys}

    sets = [fields]
    if view.totals:
        sets = [lead[:a] + across[:b] for a in range(len(lead) + 1) for b in range(len(across) + 1)]
        sets = [kept for kept in sets if all(set(path(name)) <= set(kept) for name in kept)]
    cells = {key: values for kept in sets for key, values in cells_of(kept).items()}
    by_row = cells | cells_of(lead)
    sort = list(view.sort)
    if view.top and not any(isinstance(by, int) for by, _ in sort):
        sort.append((0, True))
    order = _Order(view, lead, fields, sort, by_row)
    keys = sorted(_kept(view, cells, by_row, lead, order), key=cmp_to_key(order.compare))
    captions = {(r["region.country"], r["region.city"]): r["region.city.caption"] for r in facts}
    return [_tidy(view, fields, key, cells[key], captions) for key in keys]


def _passes(view, row):
    return all(each.passes(row) for each in view.filters)


def _value(measure, groups, key):
    values = []
    for function, source in measure.readings:
        if groups[source] is None:
            return None
        values.append(function(groups[source][key]) if key in groups[source] else None)
    return measure.combine(*values)


def _shifted(view, facts, span, shift, fields, used):
    """Each fact as if it had happened some periods later."""
    unit, periods = shift
    if unit == "year" and used & {"time.iso_year", "time.week"}:
        unit = "iso_year"
    days = present(facts, "time.day")
    first, last = span or (min(days, default=None), max(days, default=None))
    moved = []
    for fact in facts:
        if fact["time.day"] is None:
            continue
        day, stray = _later(fact["time.day"], unit, periods)
        own = (
            {} if "time.day" in fields or unit == "day" else {"time.weekday": fact["time.weekday"]}
        )
        row = fact | calendar(day) | own
        level = f"time.{unit}"
        if not calendar(first)[level] <= row[level] <= calendar(last)[level]:
            continue
        opening = day.replace(day=1)
        if unit == "iso_year":
            opening = date.fromisocalendar(day.isocalendar().year, 1, 1)
        if stray:
            row["stray"] = {"time.day", "time.week"} if unit == "iso_year" else {"time.day"}
        if _passes(view, row) and (not stray or _passes(view, fact | calendar(opening) | own)):
            moved.append(row)
    return moved


def _later(day, unit, periods):
    if unit in ("day", "week"):
        return day + timedelta(periods * (7 if unit == "week" else 1)), False
    if unit == "iso_year":
        year, week, weekday = day.isocalendar()
        weeks = date(year + periods, 12, 28).isocalendar().week
        return date.fromisocalendar(year + periods, min(week, weeks), weekday), week > weeks
    months = day.year * 12 + day.month - 1 + periods * {"year": 12, "quarter": 3, "month": 1}[unit]
    year, month = months // 12, months % 12 + 1
    length = monthrange(year, month)[1]
    return date(year, month, min(day.day, length)), day.day > length


def _kept(view, cells, by_row, lead, order):
    if view.having is None and not view.top:
        return list(cells)
    depth = len(lead)
    members = [k for k in by_row if SUMMED not in k[:depth] and set(k[depth:]) <= {SUMMED}]
    if view.having is not None:
        members = [k for k in members if by_row[k][0] is not None and by_row[k][0] >= view.having]
    if view.top:
        finest = [i for i, n in enumerate(lead) if not any(n in path(x)[:-1] for x in lead)]
        members = [key for key in members if all(key[i] is not None for i in finest)]
        members = sorted(members, key=cmp_to_key(order.rank))[: view.top]
    return [
        key
        for key in cells
        if any(
            all(a is SUMMED or a == b for a, b in zip(key[:depth], m, strict=False))
            for m in members
        )
    ]


class _Order:
    def __init__(self, view, lead, fields, sort, by_row):
        self.view, self.lead, self.fields, self.sort, self.by_row = view, lead, fields, sort, by_row

    def compare(self, a, b):
        depth, count = len(self.lead), len(self.fields)
        steps = []
        for edge in range(depth), range(depth, count):
            if not self.view.totals:
                steps += self._chosen(a, b, edge, depth if edge.start == 0 else None)
                steps += [self._member(a, b, index) for index in edge]
                continue
            for index in edge:
                steps.append((a[index] is SUMMED) - (b[index] is SUMMED))
                if a[index] is not SUMMED and b[index] is not SUMMED:
                    steps += self._chosen(a, b, [index], index + 1 if index < depth else None)
                    finer = [by for by, down in self.sort if down and isinstance(by, str)]
                    backwards = any(self.fields[index] in path(by)[:-1] for by in finer)
                    steps.append(self._member(a, b, index, backwards))
        return next((step for step in steps if step), 0)

    def rank(self, a, b):
        steps = self._chosen(a, b, [], len(self.lead))
        steps += [self._member(a, b, index) for index in range(len(self.lead))]
        return next((step for step in steps if step), 0)

    def _chosen(self, a, b, indexes, depth):
        steps = []
        for by, descending in self.sort:
            if isinstance(by, str) and self.fields.index(by) in indexes:
                steps.append(self._member(a, b, self.fields.index(by), descending))
            elif isinstance(by, int) and depth:
                totals = [(*key[:depth], *[SUMMED] * (len(key) - depth)) for key in (a, b)]
                steps.append(_compare(*(self.by_row[key][by] for key in totals), descending))
        return steps

    def _member(self, a, b, index, descending=False):
        x, y = a[index], b[index]
        if self.fields[index] == "time.weekday":
            x, y = (each and WEEKDAYS.index(each) for each in (x, y))
        return _compare(x, y, descending)


def _compare(x, y, descending):
    if x is None or y is None:
        return (x is None) - (y is None)
    return ((x > y) - (x < y)) * (-1 if descending else 1)


def _tidy(view, fields, key, values, captions):
    members = dict(zip(fields, key, strict=True))
    row = {}
    for name, member in members.items():
        row[name] = None if member is SUMMED else member
        if name == "region.city":
            row["region.city.caption"] = captions.get((members["region.country"], member))
    row |= {f"m{index}": value for index, value in enumerate(values)}
    if view.totals:
        row["total_over"] = " ".join(name for name in fields if members[name] is SUMMED)
    return row
