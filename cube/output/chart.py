"""A result as a Plotly figure: a panel for each measure, a series for each column."""

from html import escape
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from cube.output.grid import Grid, Heading, is_number
from cube.star.calendar import HIERARCHIES
from cube.star.fields import Field
from cube.views.result import Result
from warehouse.errors import StarcubeError

KINDS = ("bar", "line")


def figure(result: Result, kind: str | None) -> Any:
    """Totals are left out. By default time runs along lines, and all else stands in bars."""
    if kind not in (None, *KINDS):
        raise StarcubeError(f"no chart kind '{kind}'. Choose from: {', '.join(KINDS)}")
    grid = Grid(result)
    shape, count = grid.shape, len(grid.shape.measures)
    rows = [row for row in range(len(grid.rows)) if not grid.is_total_row(row)]
    columns = [column for column in range(len(grid.columns)) if not grid.is_total_column(column)]
    down = dict(zip(rows, _names([grid.rows[i] for i in rows], shape.rows), strict=True))
    across = dict(
        zip(columns, _names([grid.columns[i] for i in columns], shape.columns), strict=True)
    )
    turned = bool(shape.columns) and (not shape.rows or _is_time(shape.columns))
    points, series = (across, down) if turned else (down, across)
    along_time = _is_time(shape.columns if turned else shape.rows) and len(points) > 2
    trace = go.Scatter if (kind or ("line" if along_time else "bar")) == "line" else go.Bar
    chart = make_subplots(rows=count, cols=1, shared_xaxes=True)
    for offset, measure in enumerate(shape.measures):
        for number, (position, name) in enumerate(series.items()):
            cells = [(position, point) if turned else (point, position) for point in points]
            values = [grid.values[row][column * count + offset] for row, column in cells]
            added = trace(
                x=list(points.values()),
                y=[float(each) if is_number(each) else each for each in values],
                name=name or escape(measure),
                legendgroup=name,
                showlegend=bool(name) and not offset,
                marker_color=qualitative.Safe[number % len(qualitative.Safe)],
            )
            chart.add_trace(added, row=offset + 1, col=1)
        chart.update_yaxes(title_text=escape(measure), row=offset + 1, col=1)
    chart.update_xaxes(type="category")
    return chart.update_layout(template="plotly_white", height=160 + 260 * count)


def _is_time(edge: tuple[Field, ...]) -> bool:
    return bool(edge) and all(field.hierarchy in HIERARCHIES for field in edge)


def _names(headings: list[Heading], edge: tuple[Field, ...]) -> list[str]:
    """The shortest endings of the members' paths that tell them apart."""
    paths = [heading.labels(len(edge)) for heading in headings]
    names = [""] * len(paths)
    for depth in range(1, len(edge) + 1):
        names = [" / ".join(path[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            break
    return [escape(name, quote=False) for name in names]
