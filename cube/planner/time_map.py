"""The member map behind `prior`: each cell of the source moves to a later period.

    month    revenue          month    revenue
    2023-03  10         ->    2024-03  10           prior(revenue, time.year)
    2023-04  20               2024-04  20

Filters on the calendar then test where a cell has moved to, so a filter on 2024 reads 2023.
"""

from collections.abc import Collection, Sequence
from datetime import date

from sqlglot import exp

from cube.language.conditions import Condition
from cube.measures.formula import Shift
from cube.star.calendar import HIERARCHIES
from cube.star.star import Star
from warehouse import sql
from warehouse.errors import StarcubeError

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_ISO_NEW_YEAR = "CAST(date_trunc('week', make_date(year, 1, 4)) AS DATE)"
_DAY, _STRAY = "#day", "#stray"


class TimeMap:
    """Shifts along one calendar.

    A stray is a day with no counterpart where it lands: 29 February in a common year, 31 March
    in April, week 53 in a year of 52. It counts in cells that hold the whole month or ISO year.
    """

    def __init__(
        self, star: Star, shifts: Sequence[Shift], grouped: Collection[str], tested: Collection[str]
    ) -> None:
        self._star = star
        self.calendar = calendar = star.calendars[shifts[0].dimension]
        self._grouped = grouped
        mine = [n for n in (*grouped, *tested) if star.fields[n].dimension == calendar.dimension]
        if own := [name for name in mine if name not in calendar.fields]:
            raise StarcubeError(f"prior cannot move '{own[0]}', which is not part of the calendar")
        used = {star.fields[name].short_name for name in mine}
        by_weeks = not used.isdisjoint(HIERARCHIES["iso"])
        self._steps = [
            ("iso_year" if by_weeks and shift.unit == "year" else shift.unit, shift.periods)
            for shift in shifts
        ]
        units = {unit for unit, _ in self._steps}
        # The Mondays of last year are last year's Mondays, not the days a year before this year's.
        keeps_weekday = calendar.name("day") not in grouped and "day" not in units
        kept = {"hour", "weekday", "weekday.order"} if keeps_weekday else {"hour"}
        moved = used - kept
        self.moved = [name for name in dict.fromkeys(mine) if star.fields[name].short_name in moved]
        needed = {"month" if each == "month_of_year" else each for each in moved} | units
        grain = "day" if needed - _MONTHS.keys() else min(needed, key=_MONTHS.__getitem__)
        self.grain = calendar.name(grain)

    def moves(self, condition: Condition) -> bool:
        self._refuse_raw_dates(condition)
        return not condition.fields.isdisjoint(self.moved)

    @property
    def finest(self) -> list[str]:
        """The grouped fields in which a stray has no member."""
        units = {unit for unit, _ in self._steps}
        names = ["week", "day"] if "iso_year" in units else ["day"]
        return [name for name in map(self.calendar.name, names) if name in self._grouped]

    def apply(
        self,
        cells: exp.Select,
        carried: Sequence[str],
        conditions: Sequence[Condition],
        span: tuple[date | None, date | None],
    ) -> exp.Select:
        """The cells under their new members, as far as the calendar's `span` reaches."""
        start = self.calendar.first_day(self.grain, sql.column(self.grain))
        cells = sql.select({**sql.columns(carried), _DAY: start, _STRAY: exp.false()}, cells)
        day, stray = sql.column(_DAY), sql.column(_STRAY)
        for unit, periods in self._steps:
            moved, strays = _move(day, unit, periods)
            step = {_DAY: moved, _STRAY: sql.any_of([stray.copy(), strays])}
            cells = sql.select(sql.columns(carried) | step, cells)
        unit = self._steps[-1][0]
        first, last = (_start_of(unit, sql.cast(sql.literal(x and str(x)), "DATE")) for x in span)
        where: list[sql.Expr] = [exp.Between(this=_start_of(unit, day), low=first, high=last)]
        by_weeks = any(unit == "iso_year" for unit, _ in self._steps)
        opening = _start_of("iso_year" if by_weeks else "month", day)
        for condition in conditions:
            where.append(self._test(condition, day))
            where.append(sql.any_of([sql.negate(stray.copy()), self._test(condition, opening)]))
        members = self._members(day)
        for name in self.finest:
            members[name] = sql.when(sql.negate(stray.copy()), members[name])
        return sql.select(sql.columns(carried) | members, cells, where=where)

    def _members(self, day: sql.Expr) -> dict[str, sql.Expr]:
        columns = [column for name in self.moved for column in self._star.fields[name].columns]
        return {name: self.calendar.of_day(name, day) for name in columns}

    def _test(self, condition: Condition, day: sql.Expr) -> sql.Expr:
        return sql.substitute(condition.test, self._members(day))

    def _refuse_raw_dates(self, condition: Condition) -> None:
        link = self._star.links.get(self.calendar.dimension)
        keys = link.left if link else [self.calendar.moment]
        for column in (column for key in keys for column in key.find_all(exp.Column)):
            if f"{column.table}:{column.name}" in condition.inputs:
                raise StarcubeError(
                    f"prior cannot move a filter on the column {column.name}; "
                    f"filter on {self.calendar.name('day')} or another level of the calendar"
                )


def _start_of(unit: str, day: sql.Expr) -> sql.Expr:
    return sql.cast(sql.call("date_trunc", sql.literal(unit.replace("_", "")), day.copy()), "DATE")


def _move(day: sql.Expr, unit: str, periods: int) -> tuple[sql.Expr, sql.Expr]:
    """Where a day lands, and whether it is a stray there."""
    if unit in _DAYS:
        return sql.fill("x + n", x=day, n=sql.literal(periods * _DAYS[unit])), exp.false()
    if unit in _MONTHS:
        months = sql.literal(periods * _MONTHS[unit])
        moved = sql.fill("CAST(x + to_months(n) AS DATE)", x=day, n=months)
        return moved, sql.fill("day(moved) <> day(x)", moved=moved, x=day)
    year = sql.fill("isoyear(x)", x=day)
    later = sql.fill("year + n", year=year, n=sql.literal(periods))
    moved = sql.fill(
        "new + CAST(x - old AS INT)",
        x=day,
        old=sql.fill(_ISO_NEW_YEAR, year=year),
        new=sql.fill(_ISO_NEW_YEAR, year=later),
    )
    stray = sql.fill("isoyear(moved) <> year", moved=moved, year=later)
    return sql.fill(
        "CASE WHEN stray THEN moved - 7 ELSE moved END", stray=stray, moved=moved
    ), stray
