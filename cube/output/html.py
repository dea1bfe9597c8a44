"""A grid as an HTML table, for notebooks and as a page of its own."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from cube.output.grid import Grid, abridge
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
    count, previous = len(grid.shape.measures), None
    classes = [' class="total"' * grid.is_total_column(i) for i in range(len(grid.columns))]
    for row, heading in enumerate(grid.rows):
        if omitted and row == head:
            span = len(grid.shape.rows) + len(grid.columns) * count
            lines.append(f'<tr><th colspan="{span}">… {omitted:,} more rows</th></tr>')
            previous = None
        shared = heading.shared_with(previous)
        labels = [""] * shared + heading.labels(len(grid.shape.rows))[shared:]
        cells = [f'<th scope="row">{escape(label)}</th>' for label in labels]
        cells += [
            f"<td{classes[i // count]}>{escape(t)}</td>" for i, t in enumerate(grid.texts(row))
        ]
        opening = '<tr class="total">' if grid.is_total_row(row) else "<tr>"
        lines.append(f"{opening}{''.join(cells)}</tr>")
        previous = heading
    return "\n".join([*lines, "</tbody>", "</table>"])


def _header(grid: Grid) -> Iterator[str]:
    shape, count = grid.shape, len(grid.shape.measures)
    for level, field in enumerate(shape.columns):
        corner = f'<th class="value" colspan="{len(shape.rows)}">{escape(field.name)}</th>'
        cells = [corner] if shape.rows else []
        for _, group in groupby(grid.columns, key=lambda each: each.members[: level + 1]):
            run = list(group)
            label, span = escape(run[0].labels(len(shape.columns))[level]), len(run) * count
            kind = "span" if span > 1 else "value"
            cells.append(f'<th scope="col" class="{kind}" colspan="{span}">{label}</th>')
        yield f"<tr>{''.join(cells)}</tr>"
    titles = [f'<th scope="col">{escape(field.name)}</th>' for field in shape.rows]
    names = [f'<th scope="col" class="value">{escape(name)}</th>' for name in shape.measures]
    yield f"<tr>{''.join(titles + names * len(grid.columns))}</tr>"
