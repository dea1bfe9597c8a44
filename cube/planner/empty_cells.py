"""Members, and cells, that have no facts."""

from collections.abc import Sequence
from math import prod

import numpy as np
import pyarrow as pa
from sqlglot import exp

from cube.arrays.arrow import from_numbers, take
from cube.language.conditions import Condition
from cube.planner.days import days_of
from cube.planner.query import MASK, Query
from cube.planner.scanning import Scanner
from cube.star.star import Star
from warehouse import sql
from warehouse.errors import StarcubeError

MOST_CELLS = 10_000_000


def every_cell(query: Query, scanner: Scanner) -> list[exp.Select]:
    """For each grouping set, every combination of its dimensions' members."""
    groups: dict[str, list[str]] = {}
    for field in query.fields:
        groups.setdefault(
            field.name if field.name in query.positions else field.dimension, []
        ).append(field.name)
    lists: dict[tuple[str, ...], pa.Table] = {}
    selects = []
    for kept in query.sets:
        wanted = [
            names for group in groups.values() if (names := tuple(n for n in group if n in kept))
        ]
        lists |= {names: _listed(names, query, scanner) for names in wanted if names not in lists}
        sizes = [lists[names].num_rows for names in wanted]
        if prod(sizes) > MOST_CELLS:
            factors = " x ".join(f"{each:,}" for each in sizes)
            raise StarcubeError(
                f"with empty members the view has {factors} cells, "
                f"over the limit of {MOST_CELLS:,}; filter it, or take a level out"
            )
        tables = [scanner.table("members", lists[names]) for names in wanted]
        outputs = sql.columns(column for names in wanted for column in lists[names].column_names)
        if len(query.sets) > 1:
            outputs[MASK] = sql.literal(query.mask(kept))
        joins = [exp.Join(this=each, kind="CROSS") for each in tables[1:]]
        selects.append(sql.select(outputs, tables[0] if tables else None, joins=joins))
    return selects


def all_members(
    star: Star,
    names: Sequence[str],
    tests: Sequence[Condition],
    scanner: Scanner,
    others: Sequence[Star] = (),
) -> exp.Select:
    """The members of some fields of one dimension that pass some tests of it, with facts or not.

    A calendar has every day of its span. Under a row policy other members must have facts.
    """
    dimension = star.dimensions[star.fields[names[0]].dimension]
    fields = star.with_ancestors(
        [*names, *(name for each in tests for name in sorted(each.fields))]
    )
    columns = [column for name in fields for column in star.fields[name].columns]
    calendar, hour = dimension.calendar, f"{dimension.name}.hour"
    rows: sql.Expr
    if calendar and calendar.all_fields.keys() >= set(fields) - {hour}:
        days = days_of([star, *others], dimension.name, scanner)
        listed = days.listed.nonzero()[0]
        hours = np.arange(24 if hour in fields else 1)
        table = take(days.table, from_numbers(listed.repeat(len(hours))))
        rows = scanner.table(
            "days", table.append_column(hour, from_numbers(np.tile(hours, len(listed))))
        )
        tests = [*tests, *(c for c in scanner.policy(star) if c.tests_only(calendar.all_fields))]
    elif dimension.table and not scanner.is_restricted and star.computed.isdisjoint(fields):
        rows = dimension.table.members(columns, {})
    elif bridge := dimension.bridge:
        tests = [*tests, *(each for each in scanner.policy(star) if each.tests_only(bridge.fields))]
        read = dict.fromkeys([*columns, *(name for each in tests for name in sorted(each.fields))])
        rows = bridge.members_of(scanner.occurring(star, [bridge.key]), list(read))
    else:
        rows = scanner.occurring(star, fields)
    shown = [column for name in star.with_ancestors(names) for column in star.fields[name].columns]
    return sql.select(sql.columns(shown), rows, where=[x.test.copy() for x in tests], distinct=True)


def _listed(names: tuple[str, ...], query: Query, scanner: Scanner) -> pa.Table:
    if names[0] in query.positions:
        count = len(query.positions[names[0]].levels)
        return pa.Table.from_arrays([from_numbers(np.arange(count))], list(names))
    star = next(star for star in query.stars if all(query.has(star, name) for name in names))
    own = star.dimensions[star.fields[names[0]].dimension].fields
    tests = [scanner.muted(each) for each in query.filters if each.tests_only(own)]
    scanner = scanner.fork()
    return star.engine.table(
        all_members(star, names, tests, scanner, query.stars), scanner.inputs()
    )
