"""Presentation: which grouping sets a view needs, which of their cells it shows, and in what order.

Having, top and sorting by a measure judge whole rows, by their totals across the columns.
"""

from collections.abc import Sequence

from sqlglot import exp

from cube.measures.binder import BoundMeasure
from cube.planner.query import MASK, GroupingSet, Query
from cube.star.fields import Field
from cube.views.resolve import Resolved, SortKey
from warehouse import sql

ROW, COLUMN = "#row", "#column"
"""Each cell's position on the two edges, from 1."""

UNRANKED = "#unranked"
"""Whether top left out a row of the unknown member."""

_KEPT = "#kept"


def value_column(index: int) -> str:
    return f"#value{index}"


class Arrangement:
    def __init__(self, view: Resolved, policy: tuple[str, ...]) -> None:
        self._view = view
        self._lead, self._across = (view.rows, view.columns) if view.rows else (view.columns, ())
        self._sort = list(view.sort)
        if view.top is not None and not any(_is_measure(key) for key in self._sort):
            self._sort.append(SortKey(next(iter(view.measures.values())), descending=True))
        formulas = {value_column(i): each.formula for i, each in enumerate(view.measures.values())}
        formulas |= {f"#test{i}": each.formula for i, each in enumerate(view.having)}
        for index, key in enumerate(self._sort):
            if isinstance(key.by, BoundMeasure):
                formulas[f"#sort{index}"] = key.by.formula
        self._judges = len(formulas) > len(view.measures)
        self._shown = _grouping_sets(view.rows, view.columns, totals=view.totals)
        judged = [_names(self._lead)] if self._judges else []
        sets = tuple(dict.fromkeys([*self._shown, *judged]))
        fields = view.rows + view.columns
        self.query = Query(view.stars, fields, sets, formulas, view.filters, policy)

    @property
    def keeps_order(self) -> bool:
        """Whether it shows every cell, in the order of the fields."""
        return not self._judges and not self._sort

    def select(
        self, cells: exp.Select, values: dict[str, sql.Expr], *, positions: bool
    ) -> exp.Select:
        """The cells to show, in order: keys, values and the mask, and positions if asked."""
        view, keys = self._view, self.query.keys
        shown = [*keys, *map(value_column, range(len(view.measures)))]
        cells = sql.select(sql.columns(keys) | values, cells)
        if self._judges:
            cells = self._judged(cells)
            shown += [UNRANKED] if view.top is not None else []
            hidden = [self.query.mask(each) for each in self.query.sets if each not in self._shown]
            where = [sql.negate(sql.is_in(sql.column(MASK), hidden))] if hidden else []
            cells = sql.select(sql.columns(shown), cells, where=where)
        lead, across = self._order(self._lead), self._order(self._across)
        if positions:
            edges = (lead, across) if view.rows else ([], lead)
            for name, order in zip((ROW, COLUMN), edges, strict=True):
                rank = sql.over(sql.call("dense_rank"), order=[each.copy() for each in order])
                cells.append("expressions", exp.Alias(this=rank, alias=sql.name(name)))
        if lead:
            cells.set("order", exp.Order(expressions=lead + across))
        return cells

    def _judged(self, cells: exp.Select) -> exp.Select:
        """The cells that pass having and top, each with its row's sort values."""
        tests: list[sql.Expr] = [sql.column(f"#test{i}") for i in range(len(self._view.having))]
        if len(self.query.sets) == 1:
            if self._view.top is None:
                return sql.select([exp.Star()], cells, where=tests)
            if len(self._lead) == 1:  # one row at most is unknown, so the rest can go at once
                order = [sql.ordered(self._is_unknown(), descending=True), *self._ranking()]
                limit = self._view.top + 1
                cells = sql.select([exp.Star()], cells, where=tests, order=order, limit=limit)
                tests = []
            flagged = _adding(cells, {UNRANKED: self._any_unknown()}, where=tests)
            known = [sql.negate(self._is_unknown())]
            order = self._ranking()
            return sql.select([exp.Star()], flagged, where=known, order=order, limit=self._view.top)

        depths = range(1, len(self._lead) + 1) if self._view.totals else [len(self._lead)]
        sort_values = {
            f"#sort{index}@{depth}": self._of_row(sql.column(f"#sort{index}"), depth)
            for index, key in enumerate(self._sort)
            for depth in (depths if _is_measure(key) else ())
        }
        if not tests and self._view.top is None:
            return _adding(cells, sort_values)
        passes = sql.all_of([self._is_row(len(self._lead)), *tests])
        kept = passes
        if self._view.top is not None:
            sort_values[UNRANKED] = self._any_unknown(passes.copy())
            ranked = sql.all_of([passes, sql.negate(self._is_unknown())])
            order = [sql.ordered(sql.fill("coalesce(x, false)", x=ranked), descending=True)]
            rank = sql.over(sql.call("row_number"), order=order + self._ranking())
            kept = sql.fill("x AND rank <= n", x=ranked, rank=rank, n=sql.literal(self._view.top))
        cells = _adding(cells, sort_values | {_KEPT: kept})
        # A total stays while some row under it does.
        stays = [
            exp.If(
                this=self._has_depth(depth),
                true=sql.over(
                    sql.call("bool_or", sql.column(_KEPT)), partition=self._members(depth)
                ),
            )
            for depth in ([0, *depths] if self._view.totals else depths)
        ]
        return sql.select([exp.Star()], cells, qualify=[exp.Case(ifs=stays)])

    def _order(self, edge: Sequence[Field]) -> list[exp.Ordered]:
        """Without totals the sort keys rule the whole edge; with them, each parent's children."""
        if not self._view.totals:
            chosen = self._chosen(edge, edge, len(edge))
            return chosen + [each for field in edge for each in _natural(field)]
        order = []
        for depth, field in enumerate(edge, 1):
            bit = sql.literal(1 << self.query.fields.index(field))
            order.append(sql.ordered(exp.BitwiseAnd(this=sql.column(MASK), expression=bit)))
            order += self._chosen(edge, [field], depth)
            # Months that run backwards take their years with them.
            backwards = any(
                key.descending and isinstance(key.by, Field) and field.name in key.by.path[:-1]
                for key in self._sort
            )
            order += _natural(field, descending=backwards)
        return order

    def _chosen(
        self, edge: Sequence[Field], fields: Sequence[Field], depth: int
    ) -> list[exp.Ordered]:
        order = []
        for index, key in enumerate(self._sort):
            if isinstance(key.by, Field):
                names = key.by.sort_columns if key.by.owner in _names(fields) else ()
            elif edge is self._lead and edge:
                names = (f"#sort{index}" + (f"@{depth}" if len(self.query.sets) > 1 else ""),)
            else:
                names = ()
            order += [sql.ordered(sql.column(name), descending=key.descending) for name in names]
        return order

    def _ranking(self) -> list[exp.Ordered]:
        order = [
            sql.ordered(sql.column(f"#sort{index}"), descending=key.descending)
            for index, key in enumerate(self._sort)
            if _is_measure(key)
        ]
        return order + [each for field in self._lead for each in _natural(field)]

    def _of_row(self, value: sql.Expr, depth: int) -> sql.Expr:
        """The value in the total, across the columns, of the cell's member at this depth."""
        total = sql.call("max", sql.when(self._is_row(depth), value))
        return sql.over(total, partition=self._members(depth))

    def _members(self, depth: int) -> list[sql.Expr]:
        return [sql.column(field.name) for field in self._lead[:depth]]

    def _is_row(self, depth: int) -> sql.Expr:
        return sql.equal(sql.column(MASK), sql.literal(self.query.mask(_names(self._lead[:depth]))))

    def _has_depth(self, depth: int) -> sql.Expr:
        lead_bits = (1 << len(self._lead)) - 1
        summed = exp.BitwiseAnd(this=sql.column(MASK), expression=sql.literal(lead_bits))
        return sql.equal(summed, sql.literal(lead_bits >> depth << depth))

    def _is_unknown(self) -> sql.Expr:
        ancestors = {name for field in self._lead for name in field.path[:-1]}
        finest = [field.name for field in self._lead if field.name not in ancestors]
        return sql.any_of([sql.is_null(sql.column(name)) for name in finest])

    def _any_unknown(self, *among: sql.Expr) -> sql.Expr:
        return sql.over(sql.call("bool_or", sql.all_of([*among, self._is_unknown()])))


def _grouping_sets(
    rows: Sequence[Field], columns: Sequence[Field], *, totals: bool
) -> list[GroupingSet]:
    if not totals:
        return [_names([*rows, *columns])]
    sets = [
        [*rows[:depth], *columns[:width]]
        for depth in range(len(rows), -1, -1)
        for width in range(len(columns), -1, -1)
    ]
    # With years down and their months across, a month's total over the years is not a member.
    return [_names(each) for each in sets if all(_names(each) >= set(f.path) for f in each)]


def _natural(field: Field, *, descending: bool = False) -> list[exp.Ordered]:
    return [sql.ordered(sql.column(each), descending=descending) for each in field.sort_columns]


def _adding(
    cells: exp.Select, columns: dict[str, sql.Expr], where: Sequence[sql.Expr] = ()
) -> exp.Select:
    added = [exp.Alias(this=value, alias=sql.name(name)) for name, value in columns.items()]
    return sql.select([exp.Star(), *added], cells, where=where)


def _names(fields: Sequence[Field]) -> GroupingSet:
    return frozenset(each.name for each in fields)


def _is_measure(key: SortKey) -> bool:
    return isinstance(key.by, BoundMeasure)
