"""Saying where an answer would come from."""

from cube.sources.choose import Scan
from cube.views.answer import Statement
from warehouse import sql


def explain(statement: Statement) -> str:
    sources = [f"source: {_source(scan)}" for scan in statement.scans]
    if statement.decodes:
        sources.append("levels are grouped and sorted as member codes, and named afterwards")
    return "\n".join([*sources, "", sql.render(statement.select, pretty=True)])


def _source(scan: Scan) -> str:
    star, stored = scan.star, scan.stored
    if stored is None:
        return f"the star of cube '{star.name}', {star.size:,} rows"
    size = f"{stored.rows:,} rows, {stored.bytes / 1e6:,.2f} MB"
    if stored.parts is None:
        return f"the sorted, coded facts of cube '{star.name}', {size}"
    return f"cuboid of cube '{star.name}' by {' x '.join(star.finest(stored.fields))}, {size}"
