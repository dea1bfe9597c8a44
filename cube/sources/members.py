"""The members of coded fields. A member's code is its position in the field's order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from cube.language.conditions import negated
from cube.sources.manifest import Layout
from cube.star.star import Star
from warehouse import sql
from warehouse.storage.cache import Cache

if TYPE_CHECKING:
    import pyarrow as pa

CODE = "#code"

_MOST_TESTED_IN_PYTHON = 4000
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    exp.EQ: operator.eq,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}


class Members:
    """For each field a table: the code, and the values and properties of the member's path."""

    def __init__(self, star: Star, layout: Layout, cache: Cache) -> None:
        self._star = star
        self._layout = layout
        self._cache = cache
        self.counts = layout.member_counts
        self.stand_ins = layout.stand_ins
        self._columns: dict[tuple[str, str], pa.ChunkedArray] = {}
        self._lists: dict[tuple[str, str], list[Any]] = {}

    def table(self, field: str) -> exp.Table:
        return self._cache.table(self._star.engine, self._layout.members_file, field)

    def values(self, field: str, column: str) -> pa.ChunkedArray:
        """One column of a field's table, indexed by code."""
        if (field, column) not in self._columns:
            table = self._star.engine.table(sql.select([exp.Star()], self.table(field)))
            for name, values in zip(
                table.column_names, table.combine_chunks().columns, strict=True
            ):
                self._columns[field, name] = values
        return self._columns[field, column]

    def matching(self, field: str, test: sql.Expr) -> list[int]:
        """The codes, in order, of the members that pass a test over their path."""
        if self.counts[field] <= _MOST_TESTED_IN_PYTHON and not self._layout.collated:
            codes = self._match_plainly(field, test)
            if codes is not None:
                return sorted(codes)
        found = self._star.engine.table(self.codes_where(field, test))
        return sorted(found.column(0).to_pylist())

    def codes_where(self, field: str, test: sql.Expr) -> exp.Select:
        return sql.select([sql.column(CODE)], self.table(field), where=[test.copy()])

    def _match_plainly(self, field: str, test: sql.Expr) -> set[int] | None:
        """Text compared with text, or integers with integers, without a trip to the engine."""
        if (opposite := negated(test)) is not None:
            codes = self._match_plainly(field, opposite)
            return None if codes is None else set(range(self.counts[field])) - codes
        if not isinstance(test.this, exp.Column):
            return None
        literals = list(test.iter_expressions())[1:]
        if not literals or not all(isinstance(each, exp.Literal) for each in literals):
            return None
        kind = str(self.values(field, test.this.name).type)
        if kind == "string" and all(each.is_string for each in literals):
            constants: list[Any] = [each.name for each in literals]
        elif "int" in kind[:4] and all(each.is_int for each in literals):
            constants = [int(each.name) for each in literals]
        else:
            return None
        known = self._known(field, test.this.name)
        if isinstance(test, exp.In):
            choices = set(constants)
            return {code for code, value in known if value in choices}
        if isinstance(test, exp.Between) and not test.args.get("symmetric"):
            return {code for code, value in known if constants[0] <= value <= constants[1]}
        if compare := _COMPARISONS.get(type(test)):
            return {code for code, value in known if compare(value, constants[0])}
        return None

    def _known(self, field: str, column: str) -> list[tuple[int, Any]]:
        if (field, column) not in self._lists:
            values = enumerate(self.values(field, column).to_pylist())
            self._lists[field, column] = [each for each in values if each[1] is not None]
        return self._lists[field, column]
