"""A model's entry for one table."""

from typing import Any, NamedTuple


class TableSource(NamedTuple):
    """Where a table's rows come from: files, or a query over other tables."""

    name: str
    paths: tuple[str, ...] = ()
    sql: str | None = None
    encoding: str | None = None
    data: Any = None
    """An Arrow table, in place of the files."""
    place: str = ""
    """Where it was declared, for messages."""
