"""Coding members as small integers, and the copy of the facts that holds those codes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from cube.language.parse import reads_clock
from cube.sources.members import CODE
from cube.star.describers import Describer, Expressions, Projection
from cube.star.star import Star
from warehouse import sql

MOST_CODED_FIELDS = 48
_MOST_ATTRIBUTE_MEMBERS = 20_000
_FACTS = "#facts"


class _CodeMap(NamedTuple):
    """A temporary table from keys of the fact row to the codes of some fields."""

    table: str
    keys: dict[str, sql.Expr]
    has_null_key: bool
    fields: list[str]


class Coding:
    """Numbers each field's members from 0, in their order, counting only those that have facts.

    A member's descendants so have consecutive codes, and a filter on it is a range.
    """

    def __init__(self, star: Star, file: str) -> None:
        self._star = star
        self._engine = star.engine
        self._file = file
        self._maps: list[_CodeMap] = []
        self.counts: dict[str, int] = {}
        self.stand_ins: dict[str, tuple[str, int | None]] = {}
        for describer, fields in self._units():
            self._code(describer, fields)

    def facts(self, inputs: Sequence[str], order: Sequence[str]) -> exp.Select:
        """The facts' codes and inputs, sorted by some of the codes."""
        keys: dict[str, sql.Expr] = {}
        codes: dict[str, sql.Expr] = {}
        joins = []
        for each in self._maps:
            keys |= {name: key.copy() for name, key in each.keys.items()}
            match = sql.same if each.has_null_key else sql.equal
            on = [match(sql.column(k, _FACTS), sql.column(k, each.table)) for k in each.keys]
            joins.append(sql.join(sql.table(each.table), each.table, on))
            codes |= {name: self._narrow(name, each.table) for name in each.fields}
        # One integer sorts faster than several columns do.
        position: sql.Expr = sql.cast(sql.literal(0), "BIGINT")
        for name in order:
            size = sql.literal(self.counts[name])
            position = sql.fill("x * size + code", x=position, size=size, code=codes[name])
        return sql.select(
            codes | {name: sql.column(name, _FACTS) for name in inputs},
            sql.aliased(self._star.rows_with([], list(inputs), keys), _FACTS),
            joins=joins,
            order=[sql.ordered(position)] if order else (),
        )

    def few_enough(self, columns: Mapping[str, Sequence[str]]) -> set[str]:
        """Those whose columns do not, like an order number, have a value for every few facts."""
        if not columns:
            return set()
        hashes = [sql.call("hash", *map(sql.column, each)) for each in columns.values()]
        estimates = [sql.call("approx_count_distinct", each) for each in hashes]
        rows = self._star.rows_for(exp.Tuple(expressions=[each.copy() for each in hashes]))
        (counts,) = self._engine.rows(sql.select(estimates, rows))
        most = max(self._star.size // 8, 1000)
        return {name for name, count in zip(columns, counts, strict=True) if count <= most}

    def discard(self) -> None:
        for each in self._maps:
            self._engine.execute(f"DROP TABLE {sql.render(sql.name(each.table))}")

    def _units(self) -> Iterator[tuple[Describer, list[str]]]:
        """The fields worth coding, in groups that one key settles."""
        star = self._star
        for describer in (each for group in star.describers.values() for each in group):
            fields = [
                name
                for name, field in describer.fields.items()
                if not field.is_property and not reads_clock(star.rows(self._path_columns(name)))
            ]
            if not isinstance(describer, Expressions):
                yield describer, fields
                continue
            # Fields of the fact row need not depend on each other, so each path is its own unit.
            few = self.few_enough({name: star.fields[name].path for name in fields})
            fields = [name for name in fields if few.issuperset(star.fields[name].path)]
            for top in dict.fromkeys(star.fields[name].path[0] for name in fields):
                yield describer, [name for name in fields if star.fields[name].path[0] == top]

    def _code(self, describer: Describer, fields: list[str]) -> None:
        fields = fields[: MOST_CODED_FIELDS - len(self.counts)]
        if not fields:
            return
        star, table = self._star, f"{self._file}_map{len(self._maps)}"
        columns = [column for name in fields for column in star.fields[name].columns]
        projection = Projection([describer], columns)
        own_keys = projection.keys()
        keys = {f"{table}#{index}": key.copy() for index, key in enumerate(own_keys.values())}
        members = projection.over(star.facts.select({**own_keys, **keys}, distinct=True), keys)
        ranks = {CODE + name: self._rank(name) for name in fields}
        self._engine.create(
            sql.table(table), sql.select(sql.columns([*keys, *columns]) | ranks, members)
        )
        nulls = sql.call("bool_or", sql.any_of([sql.is_null(sql.column(each)) for each in keys]))
        lasts = [exp.Max(this=sql.column(CODE + name)) for name in fields]
        ((has_null_key, *last_codes),) = self._engine.rows(
            sql.select([nulls, *lasts], sql.table(table))
        )
        counts = {
            name: last + 1
            for name, last in zip(fields, last_codes, strict=True)
            if star.fields[name].hierarchy or last < _MOST_ATTRIBUTE_MEMBERS
        }
        self.counts |= counts
        self._maps.append(_CodeMap(table, keys, has_null_key, list(counts)))
        self._find_stand_in(self._maps[-1])
        for name in counts:
            listing = sql.select(
                {CODE: self._narrow(name, table), **sql.columns(self._path_columns(name))},
                sql.table(table),
                distinct=True,
                order=[sql.ordered(sql.column(CODE))],
            )
            self._engine.create(sql.table(name, self._file), listing)

    def _find_stand_in(self, code_map: _CodeMap) -> None:
        """A field stands in for a key column if no two of the column's values share a member."""
        (name, key), *others = code_map.keys.items()
        if others or not isinstance(key, exp.Column) or not code_map.fields:
            return
        field = max(code_map.fields, key=self.counts.__getitem__)
        null_code = sql.fill(
            "max(code) FILTER (WHERE x IS NULL)", code=sql.column(CODE + field), x=sql.column(name)
        )
        ((values, code),) = self._engine.rows(
            sql.select([sql.count_rows(), null_code], sql.table(code_map.table))
        )
        if values == self.counts[field]:
            self.stand_ins[f"{key.table}:{key.name}"] = field, code

    def _rank(self, name: str) -> sql.Expr:
        fields = self._star.fields
        order = [
            sql.ordered(sql.column(c)) for n in fields[name].path for c in fields[n].sort_columns
        ]
        return exp.Sub(
            this=sql.over(sql.call("dense_rank"), order=order), expression=sql.literal(1)
        )

    def _narrow(self, name: str, table: str) -> sql.Expr:
        count = self.counts[name]
        type_name = (
            "UTINYINT" if count <= 1 << 8 else "USMALLINT" if count <= 1 << 16 else "UINTEGER"
        )
        return sql.cast(sql.column(CODE + name, table), type_name)

    def _path_columns(self, name: str) -> list[str]:
        fields = self._star.fields
        return [column for level in fields[name].path for column in fields[level].columns]
