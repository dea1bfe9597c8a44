"""What a calendar's fields are on a given day, `x`, and how its levels count periods."""

from typing import NamedTuple

from cube.model.definitions import CalendarDefinition
from cube.model.dimensions import WEEKDAYS


class Period(NamedTuple):
    """A level of a calendar. One of its periods is `multiple` periods of the level `base`."""

    of_day: str
    days: int
    """Its usual length."""
    base: str
    multiple: int = 1


_GREGORIAN = {
    "year": Period("year(x)", 365, "month", 12),
    "quarter": Period("strftime(x, '%Y-Q') || quarter(x)", 91, "month", 3),
    "month": Period("strftime(x, '%Y-%m')", 30, "month"),
    "day": Period("x", 1, "day"),
}
_ISO = {
    "iso_year": Period("isoyear(x)", 364, "iso_year"),
    "week": Period("strftime(x, '%G-W%V')", 7, "week"),
}
ATTRIBUTES = {"weekday": "dayname(x)", "weekday.order": "isodow(x)", "month_of_year": "month(x)"}

FIRST_DAY = {
    "year": "make_date(CAST(x AS INT), 1, 1)",
    "quarter": "make_date(CAST(x[:-4] AS INT), 3 * CAST(x[-1] AS INT) - 2, 1)",
    "month": "CAST(x || '-01' AS DATE)",
    "week": "CAST(strptime(x || '-1', '%G-W%V-%u') AS DATE)",
}
"""From a member's name, `x`, back to a date."""


def hierarchies(definition: CalendarDefinition) -> dict[str, dict[str, Period]]:
    found = {"calendar": _GREGORIAN, "iso": _ISO}
    if definition.weeks:
        found["fiscal"] = _fiscal_weeks(definition)
    elif definition.fiscal_start:
        found["fiscal"] = _fiscal_months(definition)
    return found


def _fiscal_months(definition: CalendarDefinition) -> dict[str, Period]:
    moved = f"(x - to_months({(definition.fiscal_start or 1) - 1}))"
    year = f"(year({moved}) + {_name_offset(definition)})"
    return {
        "fiscal_year": Period(year, 365, "month", 12),
        "fiscal_quarter": Period(f"'FY' || {year} || '-Q' || quarter({moved})", 91, "month", 3),
        "fiscal_month": Period(f"'FY' || {year} || strftime({moved}, '-M%m')", 30, "month"),
    }


def _fiscal_weeks(definition: CalendarDefinition) -> dict[str, Period]:
    """A week belongs to the year that holds its middle day. A 53rd joins the last period."""
    month, (first, second, _) = definition.fiscal_start or 1, definition.weeks or (4, 4, 5)
    start = WEEKDAYS.index(definition.week_start) + 1
    middle = f"(x + CAST(3 - (isodow(x) + {7 - start}) % 7 AS INT))"
    starting = f"year({middle} - to_months({month - 1}))"
    year = f"({starting} + {_name_offset(definition)})"
    week = f"(({middle} - make_date({starting}, {month}, 1)) // 7)"
    quarter = f"least({week} // 13, 3)"
    within = f"({week} - 13 * {quarter})"
    period = f"3 * {quarter} + CAST({within} >= {first} AS INT)"
    period += f" + CAST({within} >= {first + second} AS INT)"
    labels = {
        "fiscal_quarter": (f"printf('FY%d-Q%d', {year}, {quarter} + 1)", 91),
        "fiscal_period": (f"printf('FY%d-P%02d', {year}, {period} + 1)", 30),
        "fiscal_week": (f"printf('FY%d-W%02d', {year}, {week} + 1)", 7),
    }
    levels = {"fiscal_year": (year, 364)} | labels
    return {name: Period(text, days, name) for name, (text, days) in levels.items()}


def _name_offset(definition: CalendarDefinition) -> int:
    return int(definition.named_by == "end" and (definition.fiscal_start or 1) > 1)
