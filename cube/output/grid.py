"""A result as a pivot grid: headings on two edges, and values where they cross."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from cube.model.definitions import Measure
from cube.model.number_format import NumberFormat
from cube.planner.query import MASK
from cube.star.fields import Field
from cube.views.arrange import COLUMN, ROW
from cube.views.result import Result
from warehouse.errors import StarcubeError

if TYPE_CHECKING:
    import pyarrow as pa

UNKNOWN = "(unknown)"
TOTAL = "Total"
MOST_CELLS = 50_000_000


class Heading(NamedTuple):
    """A position on an edge. A total has fewer members than its edge has levels."""

    members: tuple[Any, ...]
    captions: tuple[Any, ...]

    def labels(self, levels: int) -> list[str]:
        labels = list(map(member_label, self.members, self.captions))
        return [*labels, TOTAL, *repeat("", levels)][:levels]

    def shared_with(self, other: Heading | None) -> int:
        """How many leading members the two have in common."""
        pairs = zip(self.members, other.members if other else (), strict=False)
        return next((i for i, (a, b) in enumerate([*pairs, (0, 1)]) if a != b), 0)


class Grid:
    """`values[row][column * len(measures) + measure]`, with None where a cell is empty."""

    def __init__(self, result: Result) -> None:
        shape, cells = result.shape, result.cells
        self.shape = shape
        count = cells.num_rows
        masks = cells[MASK].to_pylist() if MASK in cells.schema.names else [0] * count
        row_of = cells[ROW].to_pylist() if shape.columns else list(range(count))
        column_of = cells[COLUMN].to_pylist() if shape.columns else [0] * count
        rows = _headings(cells, shape.rows, row_of, masks, 0)
        columns = _headings(cells, shape.columns, column_of, masks, len(shape.rows))
        self.rows, self.columns = list(rows.values()), list(columns.values())
        width = len(shape.measures)
        if len(rows) * len(columns) * width > MOST_CELLS:
            raise StarcubeError(
                f"a grid of {len(rows):,} rows by {len(columns):,} columns is over the limit of "
                f"{MOST_CELLS:,} cells; move a level to the rows, or ask for csv"
            )
        self.values: list[list[Any]] = [[None] * (len(columns) * width) for _ in rows]
        lines = dict(zip(rows, self.values, strict=True))
        starts = {position: index * width for index, position in enumerate(columns)}
        for offset, name in enumerate(shape.measures):
            for row, column, value in zip(row_of, column_of, cells[name].to_pylist(), strict=True):
                lines[row][starts[column] + offset] = value

    def is_total_row(self, row: int) -> bool:
        return len(self.rows[row].members) < len(self.shape.rows)

    def is_total_column(self, column: int) -> bool:
        return len(self.columns[column].members) < len(self.shape.columns)

    @cached_property
    def formats(self) -> list[NumberFormat]:
        """For each measure its own format, or one that suits its values."""
        measures = self.shape.measures
        return [
            _format(measure, [v for line in self.values for v in line[offset :: len(measures)]])
            for offset, measure in enumerate(measures.values())
        ]

    def texts(self, row: int) -> list[str]:
        formats = self.formats * len(self.columns)
        return list(map(value_text, self.values[row], formats))


def abridge(result: Result, head: int, tail: int) -> tuple[Result, int]:
    """The cells of the grid's first and last rows, and the number of rows between them."""
    import pyarrow as pa

    cells = result.cells
    position: Callable[[int], int] = int
    if result.shape.columns:
        rows = cells[ROW]
        position = lambda index: rows[index].as_py()  # noqa: E731
    if not cells.num_rows:
        return result, 0
    first, last = position(0), position(cells.num_rows - 1)
    omitted = last - first + 1 - head - tail
    if omitted <= tail:
        return result, 0
    stop, resume = (
        bisect_left(range(cells.num_rows), row, key=position)
        for row in (first + head, last - tail + 1)
    )
    return result._replace(cells=pa.concat_tables([cells[:stop], cells[resume:]])), omitted


def member_label(member: Any, caption: Any = None) -> str:
    if member is None:
        return UNKNOWN
    if isinstance(member, float) and member.is_integer() and abs(member) < 1e15:
        member = int(member)
    text = str(member).lower() if isinstance(member, bool) else str(member)
    return (text or "(blank)") if caption is None else f"{caption} ({text})"


def value_text(value: Any, number_format: NumberFormat) -> str:
    if value is None:
        return ""
    return number_format.apply(value) if is_number(value) else str(value)


def is_number(value: Any) -> bool:
    return type(value) in (int, Decimal) or (type(value) is float and math.isfinite(value))


def _headings(
    cells: pa.Table, edge: Sequence[Field], positions: list[int], masks: list[int], first_bit: int
) -> dict[int, Heading]:
    examples = dict(zip(positions, range(len(positions)), strict=True))
    members = [cells[field.name].to_pylist() for field in edge]
    captions = [cells[field.caption].to_pylist() if field.caption else None for field in edge]
    headings = {}
    for position in sorted(examples):
        index = examples[position]
        depth = len(edge) - (masks[index] >> first_bit & (1 << len(edge)) - 1).bit_count()
        headings[position] = Heading(
            tuple(each[index] for each in members[:depth]),
            tuple(each and each[index] for each in captions[:depth]),
        )
    return headings


def _format(measure: Measure, values: list[Any]) -> NumberFormat:
    if measure.format and measure.format.places is not None:
        return measure.format
    numbers = [each for each in values if is_number(each)]
    places = 0
    if any(each != int(each) for each in numbers):
        largest = max(map(abs, numbers))
        places = 2 if largest >= 10 else min(12, max(4, 2 - math.floor(math.log10(largest))))
        if largest >= 0.1 and all(round(each, 2) == each for each in numbers):
            places = 2
    number_format = measure.format or NumberFormat()
    return number_format._replace(places=1 if number_format.kind == "%" else places)
