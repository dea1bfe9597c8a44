"""A result as a Plotly figure: a panel for each measure, a series for each column."""

from html import escape
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from cube.output.grid import Grid, Heading, is_number
from cube.star.fields import Field
from cube.views.result import Result
from warehouse.errors import StarcubeError

KINDS = ("bar", "line")


def figure(result: Result, kind: str | None) -> Any:
    """Totals are left out. By default time runs along lines, and all else stands in bars."""
    if kind not in (None, *KINDS):
        raise StarcubeError(f"no chart kind '{kind}'. Choose from: {', '.join(KINDS)}")
    shape = result.shape._replace(measures_at=None)
    grid, count = Grid(result._replace(shape=shape)), len(shape.measures)
    down = _names(grid.rows.headings, len(grid.rows.levels))
    across = _names(grid.columns.headings[::count], len(shape.columns))
    turned = bool(shape.columns) and (not grid.rows.levels or _is_time(shape.columns))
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
    return bool(edge) and all(field.hierarchy in ("calendar", "iso", "fiscal") for field in edge)


def _names(headings: list[Heading], depth: int) -> dict[int, str]:
    """For all but totals, the shortest endings of their paths that tell them apart."""
    kept = [(i, each) for i, each in enumerate(headings) if not each.is_total]
    paths = {
        i: [x.strip() for x in each.labels[:depth] if x] for i, each in kept or enumerate(headings)
    }
    names = dict.fromkeys(paths, "")
    for length in range(1, depth + 1):
        names = {position: " / ".join(path[-length:]) for position, path in paths.items()}
        if len(set(names.values())) == len(names):
            break
    return {position: escape(name, quote=False) for position, name in names.items()}
