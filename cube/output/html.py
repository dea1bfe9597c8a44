"""A grid as an HTML table, for notebooks and as a page of its own."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from cube.output.grid import Grid, Heading, abridge
from cube.views.result import Result

_STYLE = """<style>
table.starcube { border-collapse: collapse; font: 14px/1.4 system-ui, sans-serif; }
table.starcube th, table.starcube td { padding: 3px 10px; white-space: pre; }
table.starcube td { text-align: right; font-variant-numeric: tabular-nums; }
table.starcube th { text-align: left; font-weight: normal; }
table.starcube thead th { font-weight: 600; border-bottom: 1px solid #8886; }
table.starcube thead th.value { text-align: right; }
table.starcube thead th.span { text-align: center; }
table.starcube .total, table.starcube .total th { font-weight: 600; background: #8881; }
table.starcube caption { caption-side: bottom; text-align: left; opacity: .7; padding: 6px 10px; }
</style>"""


def page(result: Result) -> str:
    title = escape(", ".join(result.shape.measures))
    head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>'
    return f"{head}\n{table(result)}\n</html>\n"


def table(result: Result, *, head: int | None = None, tail: int = 0) -> str:
    """All the rows, or only the first `head` and the last `tail`."""
    result, omitted = (result, 0) if head is None else abridge(result, head, tail)
    grid = Grid(result)
    lines = [_STYLE, '<table class="starcube">']
    if result.notes:
        lines.append(f"<caption>{'<br>'.join(map(escape, result.notes))}</caption>")
    lines += ["<thead>", *_header(grid), "</thead>", "<tbody>"]
    previous: Heading | None = None
    classes = [' class="total"' * each.is_total for each in grid.columns.headings]
    for row, heading in enumerate(grid.rows.headings):
        if omitted and previous and previous.source + 1 == heading.source == head:
            span = len(grid.rows.levels) + len(classes)
            lines.append(f'<tr><th colspan="{span}">… {omitted:,} more rows</th></tr>')
            previous = None
        shared = heading.shared_with(previous)
        labels = [""] * shared + list(heading.labels[shared:])
        cells = [f'<th scope="row">{escape(label)}</th>' for label in labels]
        cells += [f"<td{c}>{escape(x)}</td>" for c, x in zip(classes, grid.texts(row), strict=True)]
        opening = '<tr class="total">' if heading.is_total else "<tr>"
        lines.append(f"{opening}{''.join(cells)}</tr>")
        previous = heading
    return "\n".join([*lines, "</tbody>", "</table>"])


def _header(grid: Grid) -> Iterator[str]:
    titles = [f'<th scope="col">{escape(title)}</th>' for title in grid.rows.titles]
    for level, title in enumerate(grid.columns.titles, 1):
        cells = [f'<th class="value" colspan="{len(titles)}">{escape(title)}</th>'][: len(titles)]
        if level == len(grid.columns.levels):
            cells = list(titles)
        for _, group in groupby(grid.columns.headings, lambda each: each.members[:level]):  # noqa: B023
            run = list(group)
            label, kind = escape(run[0].labels[level - 1]), "span" if len(run) > 1 else "value"
            cells.append(f'<th scope="col" class="{kind}" colspan="{len(run)}">{label}</th>')
        yield f"<tr>{''.join(cells)}</tr>"
    if not grid.columns.levels:
        yield f"<tr>{''.join(titles)}<th></th></tr>"
