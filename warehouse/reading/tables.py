"""Filling a draft with the tables that a model lists."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sqlglot import exp

from warehouse import sql
from warehouse.errors import EngineError, ResourceError, StarcubeError, at
from warehouse.reading.delimited import row_errors
from warehouse.reading.files import find_files, read_files
from warehouse.reading.source import TableSource
from warehouse.storage.catalog import user_table
from warehouse.storage.writer import Draft


def load_tables(
    draft: Draft, sources: Sequence[TableSource], folder: Path, progress: Callable[[str], None]
) -> dict[str, int]:
    """Create the tables, and count their rows. Paths are relative to `folder`."""
    files = {}
    for source in sources:  # first, so that a missing file is reported before a long read
        with at(source.place):
            files[source.name] = find_files(source.paths if source.data is None else (), folder)
    counts = {}
    for source in sources:
        if source.data is not None:
            progress(f"Reading {source.name}")
            with at(source.place):
                everything = sql.select([exp.Star()], sql.table("#data"))
                counts[source.name] = draft.engine.create(
                    user_table(source.name), everything, {"#data": source.data}
                )
        elif source.sql is None:
            progress(f"Reading {source.name}")
            with at(source.place), row_errors():
                rows = read_files(draft.engine, files[source.name], draft.scratch, source.encoding)
                counts[source.name] = draft.engine.create(user_table(source.name), rows)
    draft.engine.configure("file_search_path", str(folder))
    counts |= _derive(draft, [each for each in sources if each.sql is not None], progress)
    return {source.name: counts[source.name] for source in sources}


def _derive(
    draft: Draft, waiting: list[TableSource], progress: Callable[[str], None]
) -> dict[str, int]:
    """Create tables from SQL, each after those that it reads."""
    counts = {}
    while waiting:
        blocked = []
        for source in waiting:
            with at(source.place):
                query = exp.Var(this=draft.engine.check_is_query(source.sql or ""))
                try:
                    progress(f"Deriving {source.name}")
                    counts[source.name] = draft.engine.create(user_table(source.name), query)
                except EngineError as error:
                    if isinstance(error, ResourceError) or not _awaits(error, waiting):
                        raise
                    blocked.append(source)
        if len(blocked) == len(waiting):
            names = ", ".join(f"'{each.name}'" for each in blocked)
            raise StarcubeError(f"{blocked[0].place}: the SQL of {names} reads itself in a cycle")
        waiting = blocked
    return counts


def _awaits(error: EngineError, waiting: list[TableSource]) -> bool:
    message = str(error).lower().replace('"', "")
    return any(f"table with name {each.name.lower()} does not" in message for each in waiting)
