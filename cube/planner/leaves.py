"""One leaf: read a source, map the members, and roll up to the grouping sets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from cube.language.conditions import Condition
from cube.measures.parts import Part
from cube.planner.lower import Leaf
from cube.planner.query import MASK, Query
from cube.planner.scanning import Scanner
from cube.planner.time_map import TimeMap
from cube.sources.need import Need
from warehouse import sql


class LeafCells(NamedTuple):
    """A row for each cell: its members, its parts, and its mask if the query has several sets."""

    select: exp.Select
    ready: str | None = None
    """If it only passes a reading on, in the order of its fields, that reading's name."""


def plan_leaf(leaf: Leaf, query: Query, scanner: Scanner) -> LeafCells:
    star = leaf.star
    grouped = tuple(f.name for f in query.fields if any(f.name in each for each in leaf.sets))
    masks = {each: query.mask(each) for each in leaf.sets}
    need = Need(grouped, masks, leaf.parts, query.filters)
    if leaf.shifts:
        return LeafCells(_mapped(leaf, query, scanner, need))
    if reading := scanner.read(star, need):
        extra = [MASK] if len(query.sets) > 1 else []
        return LeafCells(_from_reading(leaf, need, reading, extra), reading)
    rows, where = scanner.scan(star, need)
    if len(leaf.sets) == 1 or not _merges(leaf):
        return LeafCells(_roll_up(leaf, query, grouped, rows, where, merging=False))
    # Subtotals over a grouped subquery cost almost nothing.
    cells = _cells(leaf, need, rows, where)
    return LeafCells(_roll_up(leaf, query, grouped, cells, [], merging=True))


def _mapped(leaf: Leaf, query: Query, scanner: Scanner, need: Need) -> exp.Select:
    star, grouped = leaf.star, need.fields
    tested = sorted({name for each in query.filters for name in each.fields})
    maps = [
        TimeMap(star, [each for each in leaf.shifts if each.dimension == name], grouped, tested)
        for name in dict.fromkeys(each.dimension for each in leaf.shifts)
    ]
    # A test waits for the last map that moves something which it reads.
    stages: list[list[Condition]] = [[] for _ in range(len(maps) + 1)]
    for condition in query.filters:
        moving = [index for index, each in enumerate(maps, 1) if each.moves(condition)]
        stages[max(moving, default=0)].append(condition)
    later = [condition for stage in stages[1:] for condition in stage]
    moved = {name for each in maps for name in each.moved}
    wanted = [*grouped, *(name for each in later for name in sorted(each.fields))]
    fields = star.with_ancestors([*(n for n in wanted if n not in moved), *(m.grain for m in maps)])
    inputs = frozenset(name for each in later for name in each.inputs)
    need = Need(fields, {frozenset(fields): 0}, leaf.parts, tuple(stages[0]), inputs)

    if _merges(leaf) and (reading := scanner.read(star, need)):
        cells = _from_reading(leaf, need, reading, [])
    else:
        cells = _cells(leaf, need, *scanner.scan(star, need))
    for each, tests in zip(maps, stages[1:], strict=True):
        replaced = {column for name in each.moved for column in star.fields[name].columns}
        carried = [name for name in cells.named_selects if name not in replaced]
        cells = each.apply(cells, carried, tests, scanner.span(star, each.calendar))
    strays = [name for each in maps for name in each.finest]
    return _roll_up(leaf, query, grouped, cells, [], merging=_merges(leaf), never_null=strays)


def typed_parts(parts: Mapping[Part, str]) -> dict[str, sql.Expr]:
    """A reading's parts, in the types that the star would give them."""
    return {
        name: sql.cast(sql.column(name), "HUGEINT") if part.type == "HUGEINT" else sql.column(name)
        for part, name in parts.items()
    }


def _from_reading(leaf: Leaf, need: Need, reading: str, extra: Sequence[str]) -> exp.Select:
    keys = sql.columns([*_columns(leaf, need.fields), *extra])
    return sql.select(keys | typed_parts(leaf.parts), sql.table(reading))


def _cells(leaf: Leaf, need: Need, rows: sql.Expr, where: list[sql.Expr]) -> exp.Select:
    """The parts at the grain that is needed; or, if they cannot be merged later, the facts."""
    keys = [*_columns(leaf, need.fields), *sorted(need.inputs)]
    if not _merges(leaf):
        inputs = sorted({name for part in leaf.parts for name in part.inputs})
        return sql.select(sql.columns([*keys, *inputs]), rows, where=where)
    parts = {column: part.build() for part, column in leaf.parts.items()}
    group = [sql.column(each) for each in keys]
    return sql.select(sql.columns(keys) | parts, rows, where=where, group=group)


def _roll_up(
    leaf: Leaf,
    query: Query,
    grouped: Sequence[str],
    relation: sql.Expr,
    where: list[sql.Expr],
    *,
    merging: bool,
    never_null: Sequence[str] = (),
) -> exp.Select:
    """The cells that have facts, in every grouping set."""

    def keys(kept: Iterable[str]) -> list[sql.Expr]:
        return [sql.column(each) for each in _columns(leaf, (n for n in grouped if n in kept))]

    outputs = sql.columns(_columns(leaf, grouped))
    if len(query.sets) > 1:
        outputs[MASK] = _mask(query, grouped if len(leaf.sets) > 1 else (), leaf)
    for part, column in leaf.parts.items():
        outputs[column] = part.merge(column) if merging else part.build()
    having = [] if all(leaf.sets) else [sql.fill("count(*) > 0")]
    for name in never_null:
        test = "x IS NOT NULL" if len(leaf.sets) == 1 else "grouping(x) = 1 OR x IS NOT NULL"
        having.append(sql.fill(test, x=sql.column(name)))
    group = keys(grouped)
    if len(leaf.sets) > 1:
        group = [exp.GroupingSets(expressions=[exp.Tuple(expressions=keys(s)) for s in leaf.sets])]
    return sql.select(outputs, relation, where=where, group=group, having=having)


def _mask(query: Query, varying: Sequence[str], leaf: Leaf) -> sql.Expr:
    """The query's mask, in which a field that the leaf never groups is always summed away."""
    if len(varying) == len(query.fields):
        return exp.Grouping(expressions=[sql.column(each) for each in reversed(varying)])
    bits = [
        sql.fill("grouping(x) * bit", x=sql.column(field.name), bit=sql.literal(1 << index))
        for index, field in enumerate(query.fields)
        if field.name in varying
    ]
    return sql.add([sql.literal(query.mask(varying or leaf.sets[0])), *bits])


def _columns(leaf: Leaf, fields: Iterable[str]) -> list[str]:
    return [column for name in fields for column in leaf.star.fields[name].columns]


def _merges(leaf: Leaf) -> bool:
    return all(part.mergeable for part in leaf.parts)
