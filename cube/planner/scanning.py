"""The one way in which a plan reads facts: under the policy, from the best source."""

from datetime import date

from sqlglot import exp

from cube.language.conditions import Condition, bind_filter
from cube.session import State
from cube.sources.need import Need, star_rows
from cube.sources.reading import Reading
from cube.star.calendar import Calendar
from cube.star.star import Star
from warehouse import sql
from warehouse.errors import StarcubeError, at


class Scanner:
    """A `careful` scanner reads only the star, and tests no fact that the policy hides.

    It repeats a query that failed, so that the error, which may quote a value, is the user's own.
    """

    def __init__(self, state: State, policy: tuple[str, ...], *, careful: bool = False) -> None:
        self._state = state
        self._policy = policy
        self._careful = careful
        self.readings: dict[str, Reading] = {}
        """The stored tables' cells, by the names under which the plan's SQL reads them."""
        self.stars: list[Star] = []
        """The stars that the plan's SQL scans."""

    def read(self, star: Star, need: Need) -> str | None:
        """The name of the needed cells, if a stored table can give them."""
        stored = None if self._careful else self._state.stored(star)
        if stored is None:
            return None
        reading = stored.reading(need._replace(conditions=self.policy(star) + need.conditions))
        if reading is None:
            return None
        name = f"cells{len(self.readings) + 1}"
        self.readings[name] = reading
        return name

    def scan(self, star: Star, need: Need) -> tuple[sql.Expr, list[sql.Expr]]:
        """The star's rows, and the tests that they must pass."""
        policy, filters = self.policy(star), need.conditions
        if self._careful and policy:
            allowed = sql.all_of(each.test.copy() for each in policy)
            filters = tuple(
                c._replace(test=sql.when(allowed.copy(), c.test.copy())) for c in filters
            )
        self.stars.append(star)
        return star_rows(star, need._replace(conditions=policy + filters))

    def policy(self, star: Star) -> tuple[Condition, ...]:
        """The policy in a cube's terms. A cube that cannot apply it cannot be read."""

        def bind() -> tuple[Condition, ...]:
            with at("the row policy"):
                return tuple(c for text in self._policy for c in bind_filter(text, star.resolve))

        return self._state.remember(("policy", star.name, self._policy), bind)

    def can_read(self, star: Star) -> bool:
        try:
            self.policy(star)
        except StarcubeError:
            return False
        return True

    def span(self, star: Star, calendar: Calendar) -> tuple[date | None, date | None]:
        """A calendar's first and last days: those of its table, or else those of the facts."""

        def find() -> tuple[date | None, date | None]:
            day = calendar.name("day")
            where: list[sql.Expr] = []
            if calendar.on_facts:
                rows, where = star_rows(star, Need((day,), {}, {}, self.policy(star)))
            else:
                rows = calendar.scope.select({day: calendar.day()})
            ends: list[sql.Expr] = [exp.Min(this=sql.column(day)), exp.Max(this=sql.column(day))]
            ((first, last),) = star.engine.rows(sql.select(ends, rows, where=where))
            return first, last

        return self._state.remember(("span", star.name, calendar.dimension, self._policy), find)
