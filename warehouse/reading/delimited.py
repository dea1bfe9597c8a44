"""Delimited text read strictly, every column as text."""

import csv
import glob
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlglot import exp

from warehouse import sql
from warehouse.engine import Engine
from warehouse.errors import EngineError, StarcubeError, counted
from warehouse.storage.files import file_errors

_SEPARATORS = ",;\t|"
_TAIL_BYTES = 65_536
_ENCODING_HINT = "give the table its encoding, as in {path: ..., encoding: cp1252}"


def text_rows(engine: Engine, file: Path, scratch: Path, encoding: str | None) -> exp.Select:
    """A query for the rows under the file's header line. A malformed row makes it fail."""
    try:
        with file_errors(f"read {file}"):
            source = _as_utf8(file, scratch, encoding) if encoding else file
            separator, names = _header(source)
            last = _last_row(source, separator)
    except UnicodeError:
        raise StarcubeError(f"{file} is not {encoding or 'UTF-8'} text; {_ENCODING_HINT}") from None
    except csv.Error as error:
        raise StarcubeError(f"cannot read the header of {file}: {error}") from None
    _check_header(file, names)
    types = [
        exp.PropertyEQ(this=sql.name(each), expression=sql.literal("VARCHAR")) for each in names
    ]
    options = {
        "auto_detect": exp.false(),
        "hive_partitioning": exp.false(),
        "header": exp.true(),
        "delim": sql.literal(separator),
        "quote": sql.literal('"'),
        "escape": sql.literal('"'),
        "columns": exp.Struct(expressions=types),
    }
    reader = sql.call(
        "read_csv",
        sql.literal(glob.escape(str(source))),
        *(exp.EQ(this=exp.var(key), expression=value) for key, value in options.items()),
    )
    filled = sql.any_of(sql.not_null(sql.column(each)) for each in names)
    rows = sql.select(sql.columns(names), exp.Table(this=reader), where=[filled])
    _refuse_totals_row(engine, file, rows, last)
    return rows


@contextmanager
def row_errors() -> Iterator[None]:
    """Put DuckDB's report of a malformed row as its file, its line and what is wrong."""
    try:
        yield
    except EngineError as error:
        if "CSV Parser state machine" in error.detail:
            raise StarcubeError("a CSV file mixes kinds of line end; save it with one") from None
        place = re.search(r"CSV Error on Line: (\d+).*\n +file = ([^\n]+)", error.detail, re.DOTALL)
        if not place:
            raise
        problem = str(error).rpartition("Original Line:")[2]
        if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", error.detail):
            problem = f"{counted(int(counts[2]), 'field')}, where the header has {counts[1]}"
        elif "Invalid unicode" in error.detail:
            problem = f"not UTF-8 text; {_ENCODING_HINT}"
        elif "unterminated quote" in error.detail:
            problem = "a quote is left open, or stands alone inside a quoted field"
        raise StarcubeError(f"{Path(place[2]).name}, line {place[1]}: {problem[-200:]}") from None


def _as_utf8(file: Path, scratch: Path, encoding: str) -> Path:
    copy = scratch / os.urandom(4).hex() / file.name
    copy.parent.mkdir()
    try:
        with (
            file.open(encoding=encoding, newline="") as original,
            copy.open("w", encoding="utf-8", newline="") as converted,
        ):
            shutil.copyfileobj(original, converted)
    except LookupError:
        raise StarcubeError(f"no text encoding '{encoding}'") from None
    return copy


def _header(file: Path) -> tuple[str, list[str]]:
    """The separator that splits the first line into most names, and those names."""
    splits = {}
    for separator in _SEPARATORS:
        with file.open(encoding="utf-8-sig", newline="") as text:
            splits[separator] = next(csv.reader(text, delimiter=separator), [])
    separator = max(splits, key=lambda each: len(splits[each]))
    return separator, [each.strip() for each in splits[separator]]


def _last_row(file: Path, separator: str) -> list[str]:
    with file.open("rb") as raw:
        raw.seek(max(file.stat().st_size - _TAIL_BYTES, 0))
        lines = raw.read().decode(errors="replace").replace("\0", "").splitlines()
    filled = (line for line in reversed(lines) if line.strip(f'{separator}" '))
    return [cell.strip() for cell in next(csv.reader([next(filled, "")], delimiter=separator))]


def _refuse_totals_row(engine: Engine, file: Path, rows: exp.Select, last: list[str]) -> None:
    """A last row that looks like a footer, and holds the sum of a column, would double it."""
    labelled = any(re.fullmatch(r"(?i)(grand |sub)?(total|sum)s?:?", cell) for cell in last)
    if len(last) != len(rows.selects) or not (labelled or 2 * last.count("") >= len(last)):
        return
    numbers = {
        name: float(cell)
        for name, cell in zip(rows.named_selects, last, strict=True)
        if re.fullmatch(r"-?\d*\.?\d+", cell) and float(cell)
    }
    sums = [sql.fill("sum(TRY_CAST(x AS DOUBLE))", x=sql.column(name)) for name in numbers]
    ((count, *totals),) = engine.rows(sql.select([sql.count_rows(), *sums], rows.copy()))
    for (name, value), total in zip(numbers.items(), totals, strict=True):
        if count > (2 if labelled else 4) and math.isclose(total or 0, 2 * value, abs_tol=0.01):
            raise StarcubeError(
                f"the last row of {file} holds the total of '{name}', which would count "
                "everything twice; delete that row"
            )


def _check_header(file: Path, names: list[str]) -> None:
    if not names:
        raise StarcubeError(f"{file}, line 1: there is no header line")
    seen = set()
    for position, name in enumerate(names, 1):
        if not name:
            raise StarcubeError(f"{file}, line 1: column {position} has no name")
        if name.lower() in seen:
            raise StarcubeError(f"{file}, line 1: two columns are named '{name}'")
        seen.add(name.lower())
