"""The levels and attributes that a date gives."""

from collections.abc import Sequence

from cube.star.describers import ROWS, Derived
from cube.star.fields import Field, declare
from cube.star.scope import Scope, misfit
from warehouse import sql, types
from warehouse.errors import StarcubeError

HIERARCHIES = {"calendar": ["year", "quarter", "month", "day"], "iso": ["iso_year", "week"]}

_OF_DAY = {
    "year": "year(x)",
    "quarter": "strftime(x, '%Y-Q') || quarter(x)",
    "month": "strftime(x, '%Y-%m')",
    "day": "x",
    "iso_year": "isoyear(x)",
    "week": "strftime(x, '%G-W%V')",
    "weekday": "dayname(x)",
    "weekday.order": "isodow(x)",
    "month_of_year": "month(x)",
}
_FIRST_DAY = {
    "year": "make_date(x, 1, 1)",
    "quarter": "make_date(CAST(x[:-4] AS INT), 3 * CAST(x[-1] AS INT) - 2, 1)",
    "month": "CAST(x || '-01' AS DATE)",
    "day": "x",
}
_IS_DATE = "x LIKE '____-%' AND TRY_CAST(x AS DATE) IS NOT NULL"
_TEXTS = ("quarter", "month", "week", "weekday")


class Calendar:
    def __init__(self, scope: Scope, dimension: str, text: str, *, on_facts: bool) -> None:
        self.scope = scope
        self.dimension = dimension
        self.on_facts = on_facts
        self.moment = scope.expression(text)
        self._type = scope.type_of(self.moment)
        if not types.is_dated(self._type):
            values = scope.select({"value": self.moment.copy()})
            example = (
                misfit(scope.tables.engine, values, _IS_DATE) if self._type == "VARCHAR" else ""
            )
            raise StarcubeError(
                f"a calendar needs a date or a timestamp, and `{text}` is {self._type}{example}; "
                f"convert it, as in strptime({text}::TEXT, '%d/%m/%Y')"
            )
        self.fields: dict[str, Field] = {}
        for hierarchy, levels in HIERARCHIES.items():
            for depth in range(len(levels)):
                self.fields |= declare(dimension, levels[: depth + 1], hierarchy)
        self.fields |= declare(dimension, ["weekday"], None, order=True)
        self.fields |= declare(dimension, ["month_of_year"], None)
        self.fields |= declare(dimension, ["hour"], None)

    def name(self, short_name: str) -> str:
        return f"{self.dimension}.{short_name}"

    def keys(self, names: Sequence[str]) -> dict[str, sql.Expr]:
        keys = {}
        if set(names) - {self.name("hour")}:
            keys[self.name("day")] = self.day()
        if self.name("hour") in names:
            keys[self.name("hour")] = sql.call("hour", self.moment.copy())
        return keys

    def derive(self, names: Sequence[str]) -> Derived:
        day = self.name("day")
        values = {name: self._derive(name, ROWS) for name in names}
        texts = [name for name in names if self.fields[name].short_name in _TEXTS]
        if not (texts and self.on_facts):
            return Derived(values)
        # Formatting a date is slow, so it is done once for each day and not once for each fact.
        days = sql.aliased(self.scope.select({day: self.day()}, distinct=True), "#days")
        labels = sql.select({name: self._derive(name, "#days") for name in [day, *texts]}, days)
        alias = f"{self.dimension}#labels"
        on = [sql.same(sql.column(day, ROWS), sql.column(day, alias))]
        values |= {name: sql.column(name, alias) for name in texts}
        return Derived(values, [sql.join(labels, alias, on)])

    def day(self) -> sql.Expr:
        return self.moment.copy() if self._type == "DATE" else sql.cast(self.moment.copy(), "DATE")

    def of_day(self, name: str, day: sql.Expr) -> sql.Expr:
        """A field's value on a day."""
        return sql.fill(_OF_DAY[self.fields[name].short_name], x=day)

    def first_day(self, level: str, member: sql.Expr) -> sql.Expr:
        """The first day of a year, a quarter or a month."""
        return sql.fill(_FIRST_DAY[self.fields[level].short_name], x=member)

    def _derive(self, name: str, alias: str) -> sql.Expr:
        if name == self.name("hour"):
            return sql.column(name, alias)
        return self.of_day(name, sql.column(self.name("day"), alias))
