"""One leaf as SQL: scan, aggregate, decode, map the members, then roll up."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf, prod
from typing import NamedTuple

from sqlglot import exp

from cube.measures.parts import Kind, Part
from cube.planner.lower import Leaf
from cube.planner.query import MASK, GroupingSet, Query
from cube.planner.scanning import Scanner
from cube.planner.time_map import TimeMap
from cube.sources.choose import Need, Scan
from cube.sources.members import CODE, Members
from cube.star.fields import Field
from cube.star.star import Star
from warehouse import sql


class LeafCells(NamedTuple):
    """A row for each cell: its members, its mask if the query has several sets, and its parts."""

    select: exp.Select
    keys: dict[str, tuple[str, ...]]
    """For each field, its columns. A coded ancestor that its child implies has none."""
    members: Members | None
    """The meaning of those columns, if they still hold codes."""


def plan_leaf(leaf: Leaf, query: Query, scanner: Scanner, *, may_stay_coded: bool) -> LeafCells:
    star, parts = leaf.star, tuple(leaf.parts)
    grouped = [f.name for f in query.fields if any(f.name in each for each in leaf.sets)]
    tested = sorted({name for each in query.filters for name in each.fields})
    maps = [
        TimeMap(
            star, [each for each in leaf.shifts if each.dimension == dimension], grouped, tested
        )
        for dimension in dict.fromkeys(each.dimension for each in leaf.shifts)
    ]
    after = [c for c in query.filters if any([each.moves(c) for each in maps])]  # noqa: C419
    before = tuple(c for c in query.filters if not any(c is each for each in after))
    moved = {name for each in maps for name in each.moved}
    wanted = [*grouped, *(name for each in after for name in sorted(each.fields))]
    fields = star.with_ancestors([*(n for n in wanted if n not in moved), *(m.grain for m in maps)])
    inputs = frozenset(name for each in after for name in each.inputs)
    scan = scanner.scan(star, Need(fields, inputs, parts, before))

    mergeable = all(part.mergeable for part in parts)
    coded = scan.members is not None and not maps
    if coded:
        keys = _code_keys([star.fields[name] for name in grouped], implying=len(leaf.sets) == 1)
    else:
        keys = {name: star.fields[name].columns for name in grouped}

    if not maps and (len(leaf.sets) == 1 or not mergeable):
        groups = _most_groups(scan, leaf.sets)
        values = {column: scan.compute(part, groups) for part, column in leaf.parts.items()}
        select = _roll_up(leaf, query, keys, values, scan.relation, scan.where)
    else:
        if mergeable:
            values = {column: part.merge(column) for part, column in leaf.parts.items()}
        else:
            values = {column: part.build() for part, column in leaf.parts.items()}
            inputs = inputs.union(*(part.inputs for part in parts))
        cells = _cells(scan, fields, sorted(inputs), leaf.parts if mergeable else None, coded=coded)
        if scan.members and not coded:
            cells = _decoded(cells, star, scan.members, star.finest(fields), nullable=False)
        for index, each in enumerate(maps):
            # A test that spans two calendars waits for the last of them.
            later = maps[index + 1 :]
            tests = [c for c in after if each.moves(c) and not any(m.moves(c) for m in later)]
            replaced = {column for name in each.moved for column in star.fields[name].columns}
            carried = [name for name in cells.named_selects if name not in replaced]
            cells = each.apply(cells, carried, tests, scanner.span(star, each.calendar))
        strays = [name for each in maps for name in each.finest]
        select = _roll_up(leaf, query, keys, values, cells, [], never_null=strays)

    if not coded or scan.members is None:
        return LeafCells(select, keys, None)
    if may_stay_coded:
        return LeafCells(select, keys, scan.members)
    codes = [name for name in keys if keys[name]]
    select = _decoded(select, star, scan.members, codes, nullable=len(leaf.sets) > 1)
    return LeafCells(select, {name: star.fields[name].columns for name in grouped}, None)


def _cells(
    scan: Scan,
    fields: Sequence[str],
    inputs: Sequence[str],
    parts: dict[Part, str] | None,
    *,
    coded: bool,
) -> exp.Select:
    """The scan at the grain of the fields and inputs; or, with no `parts`, fact by fact."""
    star = scan.star
    finest = star.finest(fields)
    keys = finest if scan.members else [c for name in fields for c in star.fields[name].columns]
    outputs = sql.columns(keys) | {name: scan.input(name) for name in inputs}
    group = [] if parts is None else [sql.column(each) for each in outputs]
    if coded:  # a member's code settles its ancestors', so they need not widen the hash key
        outputs |= {name: exp.Min(this=sql.column(name)) for name in fields if name not in finest}
    outputs |= {column: scan.compute(part) for part, column in (parts or {}).items()}
    some = [_has_rows()] if parts is not None and not group else []
    return sql.select(
        outputs or {"#row": exp.true()}, scan.relation, where=scan.where, group=group, having=some
    )


def _decoded(
    cells: exp.Select, star: Star, members: Members, codes: Sequence[str], *, nullable: bool
) -> exp.Select:
    """The cells with the members' paths in place of these columns of codes."""
    decoded: dict[str, sql.Expr] = {}
    joins = []
    for name in codes:
        on = [sql.equal(sql.column(name, "#cells"), sql.column(CODE, name))]
        joins.append(sql.join(members.table(name), name, on, outer=nullable))
        for column in (
            each for level in star.fields[name].path for each in star.fields[level].columns
        ):
            decoded.setdefault(column, sql.column(column, name))
    rest = {name: sql.column(name, "#cells") for name in cells.named_selects if name not in codes}
    return sql.select({**decoded, **rest}, sql.aliased(cells, "#cells"), joins=joins)


def _most_groups(scan: Scan, sets: Iterable[GroupingSet]) -> float:
    if scan.members is None:
        return inf
    counts = scan.members.counts
    return sum(prod(counts[name] for name in scan.star.finest(list(each))) for each in sets)


def _roll_up(
    leaf: Leaf,
    query: Query,
    keys: dict[str, tuple[str, ...]],
    values: dict[str, sql.Expr],
    relation: sql.Expr,
    where: list[sql.Expr],
    never_null: Sequence[str] = (),
) -> exp.Select:
    def columns(names: Iterable[str]) -> list[sql.Expr]:
        return [sql.column(column) for name in keys if name in names for column in keys[name]]

    outputs = sql.columns(column for each in keys.values() for column in each)
    having = [_has_rows()] if not all(leaf.sets) and query.fields else []
    if not query.fields:  # the one row stays, and a count of no facts is empty like a sum of none
        for part, column in leaf.parts.items():
            if part.kind not in (Kind.SUM, Kind.MIN, Kind.MAX):
                values[column] = sql.when(_has_rows(), values[column])
    if len(leaf.sets) == 1:
        having += [sql.not_null(sql.column(name)) for name in never_null]
        select = sql.select(
            outputs | values, relation, where=where, group=columns(keys), having=having
        )
        return _labelled(leaf, query, select)
    for name in never_null:
        summed = sql.equal(exp.Grouping(expressions=[sql.column(name)]), sql.literal(1))
        having.append(sql.any_of([summed, sql.not_null(sql.column(name))]))
    sets = exp.GroupingSets(
        expressions=[exp.Tuple(expressions=columns(each)) for each in leaf.sets]
    )
    outputs[MASK] = _mask(query, keys)
    return sql.select(outputs | values, relation, where=where, group=[sets], having=having)


def _labelled(leaf: Leaf, query: Query, cells: exp.Select) -> exp.Select:
    """The cells of a leaf's only grouping set, with its mask if the query has others."""
    if len(query.sets) > 1:
        mask = sql.literal(query.mask(leaf.sets[0]))
        cells.append("expressions", exp.Alias(this=mask, alias=sql.name(MASK)))
    return cells


def _mask(query: Query, keys: dict[str, tuple[str, ...]]) -> sql.Expr:
    if len(keys) == len(query.fields):
        return exp.Grouping(expressions=[sql.column(each.name) for each in reversed(query.fields)])
    bits = [
        sql.fill("grouping(x) * bit", x=sql.column(field.name), bit=sql.literal(1 << index))
        for index, field in enumerate(query.fields)
        if field.name in keys
    ]
    return sql.add([sql.literal(query.mask(keys)), *bits])


def _code_keys(fields: Sequence[Field], *, implying: bool) -> dict[str, tuple[str, ...]]:
    keys: dict[str, tuple[str, ...]] = {field.name: (field.name,) for field in fields}
    if implying:
        keys |= {a.name: () for a, b in pairwise(fields) if a.name in b.path}
    return keys


def _has_rows() -> sql.Expr:
    return exp.GT(this=sql.count_rows(), expression=sql.literal(0))
