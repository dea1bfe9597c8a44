"""Filling the cache for one state of a warehouse."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlglot import exp

from cube.language.parse import reads_clock
from cube.measures.formula import cells
from cube.measures.parts import ROW_COUNT, Kind, Part
from cube.schema import Schema
from cube.sources.choose import Scan
from cube.sources.manifest import ROW_GROUP, TABLE, Layout, Stored, part_column
from cube.star.star import Star
from cube.tuning import lattice
from cube.tuning.axes import Axis, axes_of, estimated_cells, sort_order
from cube.tuning.coding import Coding
from warehouse import sql, types
from warehouse.storage.cache import Cache

_SMALL_FILE = {"BLOCK_SIZE": 65_536, "ROW_GROUP_SIZE": ROW_GROUP}
_LARGE_FILE = {"ROW_GROUP_SIZE": ROW_GROUP}
_BYTES_PER_PART = 2.5


class Limits(NamedTuple):
    """How much tuning may spend."""

    least_rows: int = 2000
    """A smaller cube is as quick without aggregates."""
    disk_ratio: float = 1.8
    """The cache's size, as a multiple of the warehouse's."""
    least_bytes: int = 4_000_000
    scans: float = 50
    """The work of building a cube's cuboids, as a number of passes over its coded facts."""


class Tuner:
    def __init__(
        self,
        schema: Schema,
        cache: Cache,
        scratch: Path,
        progress: Callable[[str], None],
        limits: Limits,
    ) -> None:
        self._schema = schema
        self._engine = schema.tables.engine
        self._cache = cache
        self._scratch = scratch
        self._progress = progress
        self._limits = limits

    def layouts(self, warehouse_bytes: int) -> Iterator[tuple[str, Layout]]:
        """Builds the files, and after each gives its cube's name and layout so far."""
        stars = [each for each in self._schema.stars() if each.size >= self._limits.least_rows]
        room = max(warehouse_bytes * self._limits.disk_ratio, self._limits.least_bytes)
        for star in stars:
            share = star.size / sum(each.size for each in stars)
            yield from ((star.name, each) for each in self._build(star, room * share))

    def _build(self, star: Star, room: float) -> Iterator[Layout]:
        self._progress(f"Tuning {star.name}: coding members")
        with self._cache.new_file(self._engine, "members", self._scratch, **_SMALL_FILE) as members:
            coding = Coding(star, members)
            collated = self._has_collation(members)
        if not coding.counts:
            return
        parts = self._parts(star)
        axes = axes_of(star.fields, coding.counts, star.calendars)
        order = sort_order(axes, star.size)
        inputs = self._inputs(star, parts, coding)
        self._progress(f"Tuning {star.name}: sorting {star.size:,} facts")
        facts = Stored("", list(coding.counts), order, inputs, None, 0, 0)
        sources = [self._store("facts", facts, coding.facts(inputs, order), star.size)]
        coding.discard()
        layout = Layout(members, coding.counts, collated, coding.stand_ins, sources)
        yield layout

        kept = self._stored_types(star, sources[0], [part for part in parts if part.mergeable])
        room -= self._cache.size(members) + sources[0].bytes
        budget = lattice.Budget(max(room, 1), star.size * self._limits.scans)
        chosen = lattice.choose(axes, order, star.size, _BYTES_PER_PART * len(kept), budget)
        for number, fields in enumerate(chosen, 1):
            self._progress(f"Tuning {star.name}: cuboid {number} of {len(chosen)}")
            cuboid = self._cuboid(star, layout, axes, fields, kept)
            if cuboid.bytes > room:  # the estimates were too low
                self._cache.remove(cuboid.file)
            else:
                room -= cuboid.bytes
                sources.append(cuboid)
                yield layout

    def _inputs(self, star: Star, parts: Sequence[Part], coding: Coding) -> list[str]:
        """The fact columns to copy. Those that are only counted may have a code that stands in.

        One with a value for every few facts, like an order number, is counted faster in the star,
        where equal values lie together.
        """
        inputs = {name for part in parts if not part.counted for name in part.inputs}
        counted = sorted({part.counted for part in parts if part.counted} - inputs)
        few = coding.few_enough({name: [name] for name in counted if name not in coding.stand_ins})
        return sorted(inputs.union(few))

    def _stored_types(self, star: Star, facts: Stored, parts: Sequence[Part]) -> dict[Part, str]:
        """Sums are kept in 64 bits, which scan faster than 128, if no cell can overflow them."""
        wide = [p for p in parts if p.kind is Kind.SUM and not types.is_float(p.type)]
        stored = {part: part.type for part in parts}
        if wide:
            values = [next(part.aggregate.find_all(exp.Sum)).this for part in wide]
            largest = [sql.fill("max(abs(try(CAST(x AS DOUBLE))))", x=value) for value in values]
            table = self._cache.table(self._engine, facts.file, TABLE)
            (bounds,) = self._engine.rows(sql.select(largest, table))
            for part, bound in zip(wide, bounds, strict=True):
                scale = types.scale(part.type)
                if scale <= 18 and (bound or 0) * star.size * 10**scale < 9e17:
                    stored[part] = f"DECIMAL(18, {scale})" if part.type != "HUGEINT" else "BIGINT"
        return stored

    def _parts(self, star: Star) -> list[Part]:
        """The parts of the model's measures that read this cube and can be stored."""
        formulas = [
            self._schema.measures.declared(each, name).formula
            for each in self._schema.stars()
            for name in each.definition.measures
        ]
        parts = [cell.part for each in formulas for cell in cells(each) if cell.star is star]
        return [
            part
            for part in dict.fromkeys([*parts, ROW_COUNT])
            if part.kind is not Kind.OPAQUE
            and not reads_clock(sql.select([part.build()], star.rows((), part.inputs)))
        ]

    def _cuboid(
        self,
        star: Star,
        layout: Layout,
        axes: Sequence[Axis],
        fields: list[str],
        parts: dict[Part, str],
    ) -> Stored:
        able = [each for each in layout.sources if set(fields) <= set(each.fields)]
        parent = min(able, key=lambda each: each.rows)
        scan = Scan(star, self._cache.table(self._engine, parent.file, TABLE), [], parent)
        finest = star.finest(fields)
        outputs = {
            name: sql.column(name) if name in finest else sql.call("min", sql.column(name))
            for name in fields
        }
        for index, (part, type_name) in enumerate(parts.items()):
            value = scan.compute(part)
            outputs[part_column(index)] = (
                value if type_name == part.type else sql.cast(value, type_name)
            )
        kept = [axis.cut(fields) for axis in axes if axis.levels[0] in fields]
        size = estimated_cells([axis.members[-1] for axis in kept], star.size)
        order = sort_order(kept, size / 16) if size > 2 * ROW_GROUP else []
        grouped = sql.select(outputs, scan.relation, group=[sql.column(each) for each in finest])
        query = sql.select(
            sql.columns(outputs), grouped, order=[sql.ordered(sql.column(each)) for each in order]
        )
        cuboid = Stored("", fields, order, [], [part.key for part in parts], 0, 0)
        return self._store("cuboid", cuboid, query, size)

    def _store(self, label: str, stored: Stored, query: sql.Expr, expected_rows: float) -> Stored:
        options = _LARGE_FILE if expected_rows > 300_000 else _SMALL_FILE
        with self._cache.new_file(self._engine, label, self._scratch, **options) as file:
            rows = self._engine.create(sql.table(TABLE, file), query)
        return stored._replace(file=file, rows=rows, bytes=self._cache.size(file))

    def _has_collation(self, file: str) -> bool:
        query = sql.fill(
            "SELECT count(*) FROM duckdb_tables() WHERE database_name = x "
            "AND sql ILIKE '%collate%'",
            x=sql.literal(file),
        )
        return bool(self._engine.rows(query)[0][0])
