"""The rows of a set of files, as one query."""

import glob
from collections.abc import Sequence
from pathlib import Path

from sqlglot import exp

from warehouse import sql
from warehouse.engine import Engine
from warehouse.errors import EngineError, StarcubeError, unknown_name
from warehouse.reading.column_types import typed
from warehouse.reading.delimited import text_rows

_PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv", ".txt")


def find_files(patterns: Sequence[str], folder: Path) -> list[Path]:
    """The files that names or globs stand for, relative to a folder, each file once."""
    found: list[Path] = []
    for pattern in patterns:
        named = folder / Path(pattern).expanduser()
        if named.is_file():
            found.append(named)
            continue
        wild = str(Path(pattern).expanduser())
        matches = sorted(glob.glob(wild, root_dir=folder, recursive=True))  # noqa: PTH207
        files = [folder / each for each in matches if (folder / each).is_file()]
        if not files:
            if named.is_dir():
                raise StarcubeError(f"{named} is a folder; name its files, as in '{pattern}/*.csv'")
            beside = sorted(each.name for each in named.parent.glob("[!.]*") if each.is_file())
            raise unknown_name("file", named.name, beside, within=str(named.parent))
        found += files
    return list({each.resolve(): each for each in found}.values())


def read_files(
    engine: Engine, files: Sequence[Path], scratch: Path, encoding: str | None
) -> sql.Expr:
    """A query for the files' rows. They must be of one format and have the same columns."""
    for file in files:
        if file.suffix.lower() not in _PARQUET + _DELIMITED:
            raise StarcubeError(f"cannot read {file}: it is neither Parquet nor CSV, by its name")
    parquet = {file.suffix.lower() in _PARQUET for file in files}
    if len(parquet) > 1:
        raise StarcubeError("one table's files must be all Parquet or all CSV")
    if parquet.pop():
        _check_same_columns({file: _parquet_columns(engine, file) for file in files})
        return _parquet_rows(files)
    parts = {file: text_rows(engine, file, scratch, encoding) for file in files}
    _check_same_columns({file: part.named_selects for file, part in parts.items()})
    return typed(engine, sql.union_all(list(parts.values())))


def _parquet_rows(files: Sequence[Path]) -> exp.Select:
    paths = exp.Array(expressions=[sql.literal(glob.escape(str(each))) for each in files])
    # By name, so that a type is widened to fit every file, not cast to the first file's.
    by_name = exp.EQ(this=exp.var("union_by_name"), expression=exp.true())
    return sql.select([exp.Star()], exp.Table(this=sql.call("read_parquet", paths, by_name)))


def _parquet_columns(engine: Engine, file: Path) -> list[str]:
    try:
        return list(engine.types(_parquet_rows([file])))
    except EngineError as error:
        raise StarcubeError(f"cannot read {file} as Parquet: {error}") from None


def _check_same_columns(columns: dict[Path, list[str]]) -> None:
    (first, expected), *others = columns.items()
    for file, names in others:
        for has, lacks, ours, theirs in (
            (first, file, expected, names),
            (file, first, names, expected),
        ):
            lowered = {each.lower() for each in theirs}
            if missing := [each for each in ours if each.lower() not in lowered]:
                raise StarcubeError(f"{has} has a column '{missing[0]}' that {lacks} lacks")
