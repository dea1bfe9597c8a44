"""A grid as text: nested headers, aligned numbers, marked totals, folded to a width."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cube.output.grid import Grid, abridge
from cube.views.result import Result

_GAP = 2
_LEAST_LABEL = 8
_WIDEST_HEADER = 28
_BOLD, _DIM, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[0m"


class Screen(NamedTuple):
    """The room that there is. With no limits, every label and every cell is shown whole."""

    width: int | None = None
    rows: int | None = None
    panels: int | None = None
    colour: bool = False


def render(result: Result, screen: Screen) -> str:
    omitted, head = 0, 0
    if screen.rows is not None:
        tail = max(screen.rows // 5, 1)
        head = screen.rows - tail
        result, omitted = abridge(result, head, tail)
    if not result.cells.num_rows:
        return "(no rows)"
    return "\n".join(_Text(Grid(result), screen, head, omitted).lines())


class _Text:
    def __init__(self, grid: Grid, screen: Screen, head: int, omitted: int) -> None:
        self._grid, self._screen, self._head, self._omitted = grid, screen, head, omitted
        shape = grid.shape
        self._measures = [printable(name) for name in shape.measures]
        self._names_measures = len(self._measures) > 1 or not shape.columns
        self._texts = [list(map(printable, grid.texts(row))) for row in range(len(grid.rows))]
        self._across = [
            [self._clip(printable(label)) for label in heading.labels(len(shape.columns))]
            for heading in grid.columns
        ]
        self._widths = self._value_widths()
        self._titles = [printable(field.name) for field in shape.rows]
        self._labels = [
            list(map(printable, heading.labels(len(shape.rows)))) for heading in grid.rows
        ]
        self._label_widths = self._fit_labels()
        self._stub = _span(self._label_widths)

    def lines(self) -> Iterator[str]:
        panels = self._panels()
        shown = panels[: self._screen.panels]
        if not self._names_measures:
            over = " / ".join(printable(field.name) for field in self._grid.shape.columns)
            yield self._style(self._measures[0], _BOLD) + self._style(f" by {over}", _DIM)
        for number, panel in enumerate(shown):
            if number:
                yield ""
            yield from (line.rstrip() for line in self._panel(panel))
        hidden = sum(map(len, panels[len(shown) :]))
        if hidden:
            yield self._style(f"… and {hidden:,} more columns", _DIM)

    def _panel(self, panel: range) -> Iterator[str]:
        grid, shape = self._grid, self._grid.shape
        headers = [self._spanning(panel, level) for level in range(len(shape.columns))]
        if self._names_measures:
            count = len(self._measures)
            names = [self._clip(self._measures[index % count]) for index in panel]
            headers.append([_right(n, self._widths[i]) for n, i in zip(names, panel, strict=True)])
        for number, header in enumerate(headers, 1):
            titles = self._titles if number == len(headers) else []
            yield self._style(self._line(titles, header).rstrip(), _BOLD)
        length = _span([*filter(None, [self._stub]), *(self._widths[index] for index in panel)])
        rule = self._style("─" * length, _DIM)
        yield rule
        previous = None
        for row, heading in enumerate(grid.rows):
            if self._omitted and row == self._head:
                yield self._style(f"… {self._omitted:,} more rows", _DIM)
                previous = None
            if shape.rows and not heading.members:
                yield rule
            shared = heading.shared_with(previous)
            labels = [""] * shared + self._labels[row][shared:]
            texts = self._texts[row]
            values = [_right(texts[index], self._widths[index]) for index in panel]
            if grid.is_total_row(row):
                yield self._style(self._line(labels, values), _BOLD)
            else:
                yield self._line(labels, self._with_bold_totals(values, panel))
            previous = heading

    def _spanning(self, panel: range, level: int) -> list[str]:
        """One header line, in which a member stands once over all its columns."""
        count, columns = len(self._measures), self._grid.columns
        runs: list[list[int]] = []
        for index in panel:
            before, here = (runs[-1][-1] // count if runs else None), index // count
            if before is None or (
                before != here and columns[here].shared_with(columns[before]) <= level
            ):
                runs.append([])
            runs[-1].append(index)
        cells = []
        for run in runs:
            room = _span([self._widths[index] for index in run])
            label = _shorten(self._across[run[0] // count][level], room)
            spare = room - width_of(label)
            if len(run) == 1 or not label or spare < 4:
                cells.append(_right(label, room))
            else:
                left = spare // 2 - 1
                cells.append(f"{'─' * left} {label} {'─' * (spare - left - 2)}")
        return cells

    def _value_widths(self) -> list[int]:
        count = len(self._measures)
        widths = [max(map(width_of, column)) for column in zip(*self._texts, strict=True)]
        for column, labels in enumerate(self._across):
            group = range(column * count, (column + 1) * count)
            for index, name in zip(
                group, self._measures if self._names_measures else (), strict=False
            ):
                widths[index] = max(widths[index], width_of(self._clip(name)))
            needed = max(map(width_of, labels), default=0)
            widths[group[0]] += max(0, needed - _span([widths[index] for index in group]))
        return widths

    def _fit_labels(self) -> list[int]:
        """Narrow the widest labels until some values fit beside them. Numbers are never cut."""
        widths = [
            max(map(width_of, column)) for column in zip(self._titles, *self._labels, strict=True)
        ]
        if self._screen.width is None or not widths:
            return widths
        room = self._screen.width - _GAP - _span(self._widths)
        if room < min(
            _span(widths) * 2 // 3, self._screen.width // 2
        ):  # it will take panels anyway
            room = min(self._screen.width * 3 // 5, self._screen.width - _GAP - max(self._widths))
        if _span(widths) > room:
            self._titles = [printable(field.short_name) for field in self._grid.shape.rows]
            widths = [max(map(width_of, c)) for c in zip(self._titles, *self._labels, strict=True)]
        widths = [min(each, self._screen.width) for each in widths]
        tightest = self._screen.width - _GAP - max(self._widths)
        while (_span(widths) > room and max(widths) > _LEAST_LABEL) or (
            _span(widths) > tightest and max(widths) > 3
        ):
            widths[widths.index(max(widths))] -= 1
        return widths

    def _panels(self) -> list[range]:
        """Runs of value columns that fit the screen, with a member's measures kept together."""
        if self._screen.width is None:
            return [range(len(self._widths))]
        room = self._screen.width - (self._stub + _GAP if self._stub else 0)
        count = len(self._measures)
        panels, start = [], 0
        for index in range(1, len(self._widths)):
            end = index + count if index % count == 0 else index + 1
            if _span(self._widths[start:end]) > room:
                panels.append(range(start, index))
                start = index
        return [*panels, range(start, len(self._widths))]

    def _line(self, labels: Sequence[str], values: Sequence[str]) -> str:
        gap = " " * _GAP
        stub = gap.join(map(_left, labels, self._label_widths))
        return gap.join([_left(stub, self._stub), *values] if self._stub else values)

    def _with_bold_totals(self, values: list[str], panel: range) -> list[str]:
        if not (self._screen.colour and self._grid.shape.totals):
            return values
        count = len(self._measures)
        return [
            self._style(value, _BOLD) if self._grid.is_total_column(index // count) else value
            for value, index in zip(values, panel, strict=True)
        ]

    def _clip(self, header: str) -> str:
        if self._screen.width is None:
            return header
        return _shorten(header, min(_WIDEST_HEADER, self._screen.width // 2))

    def _style(self, text: str, style: str) -> str:
        return f"{style}{text}{_PLAIN}" if self._screen.colour else text


def printable(text: str) -> str:
    """Text that cannot break a line or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\xa0\u200d" else repr(c)[1:-1] for c in text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _shorten(text: str, width: int) -> str:
    """Cut in the middle, because names that begin alike often differ at the end."""
    keep = min(len(text), width)
    short = text
    while width_of(short) > width and keep > 0:
        keep -= 1
        tail = keep // 3
        short = text[: keep - tail] + "…" + text[len(text) - tail :]
    return short


def _left(text: str, width: int) -> str:
    spare = width - width_of(text)
    if spare < 0:
        text = _shorten(text, width)
        spare = width - width_of(text)
    return text + " " * spare


def _right(text: str, width: int) -> str:
    return " " * (width - width_of(text)) + text


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1) if widths else 0
