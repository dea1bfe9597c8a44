"""Choosing the cheapest source that is exactly right for a scan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from sqlglot import exp

from cube.language.conditions import Condition
from cube.measures.parts import Kind, Part
from cube.sources.code_filters import encode
from cube.sources.manifest import ROW_GROUP, TABLE, Layout, Stored, part_column
from cube.sources.members import Members
from cube.star.star import Star
from warehouse import sql
from warehouse.storage.cache import Cache


# A bitmap for each group beats a hash table while the bitmaps are few and not mostly empty.
_MOST_BITS = 1_000_000_000
_BITS_PER_ROW = 100


class Need(NamedTuple):
    """What a leaf asks of a source."""

    fields: tuple[str, ...]
    """Levels, each with its ancestors, and attributes."""
    inputs: frozenset[str]
    """Fact columns that must be told apart, besides those that the parts read."""
    parts: tuple[Part, ...]
    conditions: tuple[Condition, ...]


class Scan(NamedTuple):
    """Rows with a column for each field that was needed."""

    star: Star
    relation: sql.Expr
    where: list[sql.Expr]
    stored: Stored | None = None
    """None for the star."""
    members: Members | None = None
    """The meaning of the fields' columns, if they hold codes."""
    rows_read: float = inf

    def input(self, name: str) -> sql.Expr:
        """A fact column; or, where it is only counted, codes that differ as its values do."""
        if self.stored is None or self.members is None or name in self.stored.inputs:
            return sql.column(name)
        field, null_code = self.members.stand_ins[name]
        if null_code is None:
            return sql.column(field)
        return exp.Nullif(this=sql.column(field), expression=sql.literal(null_code))

    def compute(self, part: Part, groups: float = inf) -> sql.Expr:
        """The part over these rows, when they fall into at most so many groups."""
        if self.stored is not None and self.stored.parts is not None:
            return part.merge(part_column(self.stored.parts.index(part.key)))
        if self.members is None or part.counted not in self.members.stand_ins:
            return part.build()
        if self.stored is not None and part.counted in self.stored.inputs:
            return part.build()
        codes = self.input(part.counted)
        size = self.members.counts[self.members.stand_ins[part.counted][0]]
        if groups * size > min(_MOST_BITS, self.rows_read * _BITS_PER_ROW):
            return exp.Count(this=exp.Distinct(expressions=[codes]))
        bitmap = "coalesce(bit_count(bitstring_agg(CAST(x AS INTEGER), 0, last)), 0)"
        return sql.fill(bitmap, x=codes, last=sql.literal(size - 1))


def scan_star(star: Star, need: Need) -> Scan:
    fields = [column for name in need.fields for column in star.fields[name].columns]
    fields += sorted({name for condition in need.conditions for name in condition.fields})
    inputs = _row_inputs(need).union(*(part.inputs for part in need.parts))
    where = [condition.test.copy() for condition in need.conditions]
    return Scan(star, star.rows(fields, sorted(inputs)), where)


class StoredSources:
    """One cube's coded facts and cuboids."""

    def __init__(self, star: Star, layout: Layout, cache: Cache) -> None:
        self._star = star
        self._cache = cache
        self._members = Members(star, layout, cache)
        self._sources = [(each, frozenset(each.fields)) for each in layout.sources]

    def scan(self, need: Need) -> Scan | None:
        inputs = _row_inputs(need)
        able = [
            (source, fields)
            for source, fields in self._sources
            if fields.issuperset(need.fields) and self._can_compute(source, need.parts, inputs)
        ]
        coded = encode(need.conditions, self._star, self._members) if able else None
        if coded is None:
            return None
        fit = [source for source, fields in able if coded.fields <= fields]
        if not fit:
            return None
        rows_read, _, best = min((self._rows_read(x, coded.shares), x.rows, x) for x in fit)
        table = self._cache.table(self._star.engine, best.file, TABLE)
        return Scan(self._star, table, coded.where, best, self._members, rows_read)

    def _can_compute(self, source: Stored, parts: Sequence[Part], inputs: frozenset[str]) -> bool:
        if source.parts is not None:
            return not inputs and all(part.key in source.parts for part in parts)
        return inputs.issubset(source.inputs) and all(
            part.counted in self._members.stand_ins
            or (part.kind is not Kind.OPAQUE and part.inputs.issubset(source.inputs))
            for part in parts
        )

    def _rows_read(self, source: Stored, shares: Mapping[str, float]) -> float:
        """An estimate: a filter skips row groups where its hierarchy leads the sort order."""
        fields, counts = self._star.fields, self._members.counts
        runs = 1.0
        kept: dict[str, float] = {}
        for name in source.order if shares else ():
            path = fields[name].path
            runs *= counts[name] / (counts[path[-2]] if len(path) > 1 else 1)
            # A run shorter than a row group brings its neighbours along.
            blur = runs * ROW_GROUP / source.rows / counts[name]
            for tested, share in shares.items():
                if fields[tested].path[0] == path[0]:
                    share = max(share, 1 / counts[name]) + blur
                    kept[path[0]] = min(kept.get(path[0], 1.0), share)
        rows = float(source.rows)
        for share in kept.values():
            rows *= share
        return rows


def _row_inputs(need: Need) -> frozenset[str]:
    return need.inputs.union(*(condition.inputs for condition in need.conditions))
