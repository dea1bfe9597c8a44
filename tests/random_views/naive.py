"""What a view should give, worked out with loops over Python rows and nothing of Starcube's."""

import statistics
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property, cmp_to_key
from itertools import product

from tests.random_views.days import Days
from tests.random_views.measures import MEASURES, plus, present
from tests.random_views.slots import Chosen, Level, member_of, path

SUMMED = object()
UNKNOWABLE = object()
"""The value of a measure under what its cube lacks, which no formula takes for zero."""

LENGTHS = {"day": 1, "week": 7, "month": 30, "quarter": 91, "fiscal_quarter": 92}
LENGTHS = {
    f"time.{n}": x
    for n, x in (LENGTHS | {"iso_year": 364, "year": 365, "fiscal_year": 365}).items()
}


@dataclass
class Filter:
    text: str
    passes: object
    names: set


@dataclass
class View:
    measures: list
    pages: list
    rows: list
    columns: list
    filters: list
    policy: Filter | None = None
    totals: bool = False
    show_empty: bool = False
    sort: list = field(default_factory=list)
    """Pairs of a measure's index or a level's name, and whether it descends."""
    top: int | None = None
    having: object = None
    """The least value of the first measure."""


def visible_facts(star, policy):
    """With the captions and the computed attribute that those facts alone give."""
    facts = [row for row in star.facts if not policy or policy.passes(row)]
    shops = [star.shops.get(row["shop"], {}) for row in facts] if policy else star.shops.values()
    titles, bought = {}, {}
    for shop in shops:
        if shop.get("city") is not None and shop["title"] is not None:
            titles.setdefault((shop["country"], shop["city"]), []).append(shop["title"])
    captions = {
        city: min(x, key=lambda title: (-x.count(title), title)) for city, x in titles.items()
    }
    for row in facts:
        bought.setdefault(row["buyer"], []).append(row)
    units = {buyer: MEASURES["units"](rows) for buyer, rows in bought.items() if buyer is not None}
    bands = ["under 5", "5 to 100", "100 and over"]
    sizes = {buyer: bands[(x >= 5) + (x >= 100)] for buyer, x in units.items() if x is not None}
    return [row | {"customer.size": sizes.get(row["buyer"])} for row in facts], captions


class Evaluator:
    def __init__(self, view, star):
        self.view, self.star = view, star
        self.slots, edges = [], []
        for edge in view.pages, view.rows, view.columns:
            wanted = [
                x
                for item in edge
                for x in ([item] if isinstance(item, Chosen) else map(Level, path(item)))
            ]
            edges.append([slot for slot in dict.fromkeys(wanted) if slot not in self.slots])
            self.slots += edges[-1]
        self.pages, self.lead, self.across = edges if edges[1] else (edges[0], edges[2], [])
        self.facts, self.captions = visible_facts(star, view.policy)
        self.nodes = [node for each in view.measures for node in each.walk()]
        self.plans = any(node.cube == "plan" for node in self.nodes)
        self.budget = [
            x for x in star.budget if self.plans and (not view.policy or view.policy.passes(x))
        ]
        self.days = self._days()
        self.sort = list(view.sort)
        if view.top and not any(isinstance(by, int) for by, _ in self.sort):
            self.sort.append((0, True))
        self._read, self._values = {}, {}

    def rows(self):
        sets = [self.slots]
        if self.view.totals:
            depths = product(range(len(self.lead) + 1), range(len(self.across) + 1))
            sets = [self.pages + self.lead[:a] + self.across[:b] for a, b in depths]
            sets = [
                x
                for x in sets
                if all(Level(n) in x for s in x if isinstance(s, Level) for n in s.levels)
            ]
        keys = self._kept([key for kept in sets for key in self.keys(tuple(kept))])
        return [self._tidy(key) for key in sorted(keys, key=cmp_to_key(self._compare))]

    def keys(self, kept):
        """The cells of a grouping set: those in which any measure reads a fact."""
        if ("keys", kept) not in self._values:
            readings = [x for each in self.view.measures for x in self._readings(each, ())]
            found = [self.read(cube, steps, kept) for cube, steps in readings]
            if all(self.read(cube, steps, tuple(self.slots)) is None for cube, steps in readings):
                found.append(self.read("sales", (), kept))
            keys = {key for each in found for key in each or ()}
            keys |= self._every_cell(kept) if self.view.show_empty else set()
            self._values["keys", kept] = keys if self.slots else {()}
        return self._values["keys", kept]

    def value(self, formula, key, steps=()):
        if (id(formula), key, steps) not in self._values:
            self._values[id(formula), key, steps] = self._value(formula, key, steps)
        return self._values[id(formula), key, steps]

    def _value(self, formula, key, steps):
        kept = tuple(slot for slot, x in zip(self.slots, key, strict=True) if x is not SUMMED)
        inner = formula.operands[0] if formula.operands else None
        if formula.kind == "facts":
            groups = self.read(formula.cube, steps, kept)
            return (
                UNKNOWABLE
                if groups is None
                else formula.detail(groups[key])
                if key in groups
                else None
            )
        if formula.kind == "combine":
            values = [self.value(each, key, steps) for each in formula.operands]
            return UNKNOWABLE if any(x is UNKNOWABLE for x in values) else formula.detail(*values)
        if formula.kind == "timed":
            return self.value(inner, key, (*steps, formula.detail))
        if formula.kind == "across":
            name, count = formula.detail
            values = [self.value(inner, key, (*steps, ("each", back))) for back in range(count)]
            function = {"min": min, "max": max, "avg": statistics.fmean}[name]
            known = [each for each in values if each is not None]
            return function(known) if known else None
        if formula.kind == "total":
            level = formula.detail
            if not level and any(isinstance(each, Chosen) for each in self.lead + self.across):
                return self._unselected.value(inner, key[: len(self.pages)], steps)
            below = (
                [s for s in self.slots if level in s.levels[:-1]]
                if level
                else self.lead + self.across
            )
            return self.value(inner, self._without(key, below), steps)
        peers = self._peers(kept).get(self._peer_group(key), [])
        if formula.kind == "running":
            total = None
            for each in (x for x in peers if self._compare(x, key) <= 0):
                total = plus(total, self.value(inner, each, steps))
            return total
        values = {x: self.value(inner, x, steps) for x in peers if not self._is_unknown(x)}
        own = values.get(key)
        return None if own is None else 1 + sum(x is not None and x > own for x in values.values())

    @cached_property
    def _unselected(self):
        """The grand totals of the pages, which hold what a selection leaves out as well."""
        return Evaluator(replace(self.view, rows=[], columns=[], sort=[], top=None), self.star)

    def _peers(self, kept):
        if ("peers", kept) not in self._values:
            groups = self._values["peers", kept] = {}
            for key in self.keys(kept):
                groups.setdefault(self._peer_group(key), []).append(key)
        return self._values["peers", kept]

    def _peer_group(self, key):
        return self._without(key, self.lead), tuple(self._tier(key))

    def _tier(self, key):
        chosen = [(s, x) for s, x in zip(self.slots, key, strict=True) if isinstance(s, Chosen)]
        return [slot.tiers[x] for slot, x in chosen if slot in self.lead and x is not SUMMED]

    def _readings(self, formula, steps):
        if formula.kind == "facts":
            yield formula.cube, steps
        inner = [(*steps, formula.detail)] if formula.kind == "timed" else [steps]
        if formula.kind == "across":
            inner = [(*steps, ("each", back)) for back in range(formula.detail[1])]
        for operand, each in product(formula.operands, inner):
            yield from self._readings(operand, each)

    def read(self, cube, steps, kept):
        """The facts of each cell; None if the cube cannot answer."""
        if (cube, steps, kept) not in self._read:
            self._read[cube, steps, kept] = self._grouped(cube, steps, kept)
        return self._read[cube, steps, kept]

    def _grouped(self, cube, steps, kept):
        slots, filters = self.slots, self.view.filters
        if cube == "plan":
            has = self.star.plan_fields.issuperset
            if not all(has(x.names) for x in filters) or not all(has(x.levels) for x in kept):
                return None
            slots = [slot for slot in slots if has(slot.levels)]
        by_day = any(slot.levels[-1] == "time.day" for slot in slots) or any(
            "time.day" in x for x in steps
        )

        def moves(name):
            return bool(steps) and name.startswith("time.") and (by_day or name != "time.weekday")

        timed = [slot for slot in slots if moves(slot.levels[-1])]
        own = [each for each in filters if any(map(moves, each.names))]
        rest = [each for each in filters if each not in own]
        rows = [
            x
            for x in (self.budget if cube == "plan" else self.facts)
            if all(f.passes(x) for f in rest)
        ]
        still = [slot for slot in slots if slot not in timed]
        pairs = [({}, rows)]
        if steps:
            on_day = {}
            for row in rows:
                on_day.setdefault(row["time.day"], []).append(row)
            cells = self._time_cells(
                timed, kept, own, steps, {name for x in own for name in x.names}
            )
            pairs = [
                (
                    at,
                    [
                        row
                        for day in days
                        for row in on_day.get(day, ())
                        if self._on_its_day(row, days, steps)
                    ],
                )
                for at, days in cells
            ]
        groups, places = {}, {id(row): self._coordinates(row, still, kept) for row in rows}
        for at, found in pairs:
            for row in found:
                for coordinates in places[id(row)]:
                    key = tuple((at | coordinates).get(slot, SUMMED) for slot in self.slots)
                    groups.setdefault(key, []).append(row)
        return groups

    def _coordinates(self, row, slots, kept):
        """The different cells that a row falls in."""
        variants = [row]
        if any(slot.levels[0] == "tag.group" for slot in slots):
            tests = [
                x
                for x in (*self.view.filters, self.view.policy)
                if x and x.names <= {"tag.group", "tag.name"}
            ]
            variants = [
                row | tag for tag in row["tags"] if all(x.passes({"tags": [tag]}) for x in tests)
            ]
        found = set()
        for each in variants:
            found.update(
                product(*([x if s in kept else SUMMED for x in s.of(each)] for s in slots))
            )
        return [dict(zip(slots, each, strict=True)) for each in found]

    def _time_cells(self, slots, kept, filters, steps, tested):
        days, cells = self.days, {}
        by_weeks = bool({"time.iso_year", "time.week"} & {*tested, *(s.levels[-1] for s in slots)})
        steps = [
            (x[0], "time.iso_year", *x[2:]) if by_weeks and x[1:2] == ("time.year",) else x
            for x in steps
        ]
        for day in days.widened(days.listed, steps[0][1]) if steps[0][0] == "shift" else days.all:
            row = self.star.calendar(day)
            if all(each.passes(row) for each in filters):
                for coordinates in self._coordinates(row, slots, kept):
                    cells.setdefault(tuple(coordinates.items()), set()).add(day)
        for at, own in cells.items():
            if steps[0][0] != "shift" and own.isdisjoint(days.spanned):
                continue
            units = [slot.unit(x) for slot, x in at if x is not SUMMED and slot.unit(x) in LENGTHS]
            unit = min(units or tested & LENGTHS.keys(), key=LENGTHS.get, default=None)
            for kind, *arguments in steps:
                if not own:
                    break
                if kind in ("shift", "comparable", "to_date"):
                    own = getattr(days, kind)(own, *arguments)
                elif kind == "window" and unit:
                    own = days.window(own, unit, *arguments)
                elif kind == "each":
                    own = (
                        days.window(own, unit, 1, *arguments)
                        if unit
                        else set()
                        if arguments[0]
                        else own
                    )
                elif kind in ("first", "last") and not arguments:
                    own = set(sorted(own & days.with_facts, reverse=kind == "last")[:1])
            yield dict(at), own

    def _on_its_day(self, row, days, steps):
        """Under opening and closing by a level, whether the row is on its member's own day."""
        kind, *level = steps[-1]
        if kind not in ("first", "last") or not level:
            return True
        if ("days", *level) not in self._values:
            found = self._values["days", *level] = {}
            for each in self.facts:
                found.setdefault(member_of(each, *level), set()).add(each["time.day"])
        own = self._values["days", *level][member_of(row, *level)] & days
        return row["time.day"] == (max if kind == "last" else min)(own)

    def _days(self):
        covered = present(self.facts, "time.day")
        months = [date.fromisoformat(f"{row['month']}-01") for row in self.budget]
        months += [(each + timedelta(31)).replace(day=1) - timedelta(1) for each in months]
        days = Days(
            self.star.calendar,
            covered,
            covered,
            covered + months + self.star.table_days,
            set(covered),
        )
        days.spanned |= Days(None, months, [], [], None).covered
        return days

    def _every_cell(self, kept):
        lists = []
        for name in dict.fromkeys(slot.name.partition(".")[0] for slot in kept):
            mine = [slot for slot in kept if slot.name.startswith(f"{name}.")]
            rows = list(map(self.star.calendar, self.days.listed)) if name == "time" else self.facts
            rows = rows if self.view.policy else self.star.members.get(name, rows)
            tests = self.view.filters + [self.view.policy] * (
                name == "time" and bool(self.view.policy)
            )
            tests = [x for x in tests if all(each.startswith(f"{name}.") for each in x.names)]
            lists.append(
                {
                    tuple((s, row[s.name]) for s in mine)
                    for row in rows
                    if all(x.passes(row) for x in tests)
                }
            )
        cells = (dict(pair for part in each for pair in part) for each in product(*lists))
        return {tuple(cell.get(slot, SUMMED) for slot in self.slots) for cell in cells}

    def _without(self, key, slots):
        return tuple(
            SUMMED if slot in slots else x for slot, x in zip(self.slots, key, strict=True)
        )

    def _is_unknown(self, key):
        named = [
            (s, x)
            for s, x in zip(self.slots, key, strict=True)
            if s in self.lead and x is not SUMMED
        ]
        ancestors = {
            name for slot, _ in named if isinstance(slot, Level) for name in slot.levels[:-1]
        }
        return any(slot.is_unknown(x) for slot, x in named if slot.name not in ancestors)

    def _of_row(self, key, depth=None):
        """The first measure, in the total across the columns of the cell's member at a depth."""
        return self.value(
            self.view.measures[0],
            self._without(key, self.lead[depth or len(self.lead) :] + self.across),
        )

    def _kept(self, keys):
        view, width = self.view, len(self.pages + self.lead)
        if view.having is None and not view.top:
            return keys
        rows = {self._without(key, self.across) for key in keys if SUMMED not in key[:width]}
        if view.having is not None:
            rows = {
                x for x in rows if self._of_row(x) is not None and self._of_row(x) >= view.having
            }
        if view.top:
            by_page = {}
            for row in sorted(rows, key=cmp_to_key(self._rank)):
                by_page.setdefault(row[: len(self.pages)], []).extend(
                    [] if self._is_unknown(row) else [row]
                )
            rows = [row for each in by_page.values() for row in each[: view.top]]
        prefixes = {row[:depth] for row in rows for depth in range(width + 1)}
        return [key for key in keys if tuple(x for x in key[:width] if x is not SUMMED) in prefixes]

    def _compare(self, a, b):
        for edge in self.pages, self.lead, self.across:
            groups = (
                [[slot] for slot in edge] if self.view.totals and edge is not self.pages else [edge]
            )
            for depth, slots in enumerate(groups if edge else (), 1):
                index = self.slots.index(slots[0])
                if a[index] is SUMMED or b[index] is SUMMED:
                    step = (a[index] is SUMMED) - (b[index] is SUMMED)
                else:
                    depth = depth if self.view.totals else len(edge)
                    step = self._chosen(a, b, slots, depth if edge is self.lead else None)
                    step = step or self._natural(
                        a, b, slots, self.view.totals and edge is not self.pages
                    )
                if step:
                    return step
        return 0

    def _rank(self, a, b):
        return self._chosen(a, b, [], len(self.lead)) or self._natural(a, b, self.lead, False)

    def _chosen(self, a, b, slots, depth):
        for by, descending in self.sort:
            step = 0
            if isinstance(by, str) and Level(by) in slots:
                step = self._member(a, b, Level(by), descending)
            elif isinstance(by, int) and depth:
                step = _compare(self._of_row(a, depth), self._of_row(b, depth), descending)
            if step:
                return step
        return 0

    def _natural(self, a, b, slots, may_reverse):
        backwards = {
            n for by, down in self.sort if down and isinstance(by, str) for n in path(by)[:-1]
        }
        steps = (self._member(a, b, slot, may_reverse and slot.name in backwards) for slot in slots)
        return next(filter(None, steps), 0)

    def _member(self, a, b, slot, descending):
        index = self.slots.index(slot)
        return _compare(slot.rank(a[index]), slot.rank(b[index]), descending)

    def _tidy(self, key):
        row, summed = {}, []
        for slot, member in zip(self.slots, key, strict=True):
            shown = {} if member is SUMMED else slot.tidy(member)
            for name in slot.levels if isinstance(slot, Chosen) else [slot.name]:
                row[name] = shown.get(name)
                summed += [] if name in shown else [name]
                if name == "region.city":
                    row["region.city.caption"] = self.captions.get(
                        (row["region.country"], row[name])
                    )
                if name == "staff.id":
                    row |= {
                        f"staff.id.{x}": shown.get(f"staff.id.{x}") for x in ("parent", "depth")
                    }
        for index, measure in enumerate(self.view.measures):
            value = self.value(measure, key)
            row[f"m{index}"] = None if value is UNKNOWABLE else value
        mixed = [
            s
            for s in self.slots
            if isinstance(s, Chosen)
            for x, _, _ in s.positions
            if len(x) < len(s.levels)
        ]
        return row | ({"total_over": " ".join(summed)} if self.view.totals or mixed else {})


def _compare(x, y, descending):
    if x is None or y is None:
        return (x is None) - (y is None)
    return ((x > y) - (x < y)) * (-1 if descending else 1)
