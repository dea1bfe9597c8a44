"""The options that every command shares, and where its results go."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

from cube.output.export import export, format_of
from cube.output.terminal import Screen, printable, render
from cube.views.result import Result
from warehouse.engine import MEMORY_LIMIT_VARIABLE, Engine
from warehouse.errors import StarcubeError
from warehouse.storage.files import file_errors

_TERMINAL_ROWS = 100
_TERMINAL_PANELS = 6


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


WarehouseArgument = Annotated[Path, typer.Argument(metavar="WAREHOUSE", help="The warehouse file.")]
FormatOption = Annotated[
    Format | None, typer.Option("--format", help="A grid for people (the default), or tidy rows.")
]
OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write .csv, .json, .parquet, .xlsx or .html."
    ),
]
MemoryOption = Annotated[
    str | None,
    typer.Option(metavar="SIZE", envvar=MEMORY_LIMIT_VARIABLE, help="The engine's memory, as 2GB."),
]


class Destination:
    """Standard output or a file, and the format to use there."""

    def __init__(self, chosen: Format | None, file: Path | None) -> None:
        self._file = file
        self.kind = format_of(file, chosen) if file else str(chosen or Format.TABLE)
        if file and chosen and chosen != self.kind and self.kind != Format.TABLE:
            raise StarcubeError(f"--format {chosen} does not agree with the ending of {file.name}")
        if chosen:
            self.kind = str(chosen)

    @property
    def is_for_reading(self) -> bool:
        return self._file is None and self.kind == Format.TABLE

    def write(self, result: Result, engine: Engine, *, whole: bool = False) -> None:
        """On a terminal a long grid shows only its ends, unless it must be `whole`."""
        if self._file:
            export(result, self._file, self.kind, engine)
        elif self.kind == Format.TABLE:
            room = screen()._replace(rows=None, panels=None) if whole else screen()
            text = render(result, room)
            write_text(text)
            if room.rows and ("\n… " in text or "m… " in text):
                note("to see it all, pipe it to a pager, or use --page-size or -o FILE")
        else:
            with tempfile.TemporaryDirectory(prefix="starcube-") as folder:
                file = Path(folder) / "result"
                export(result, file, self.kind, engine)
                with file_errors("write the result"), file.open("rb") as written:
                    shutil.copyfileobj(written, sys.stdout.buffer)
                    sys.stdout.flush()
        for each in result.notes:
            note(each)


def screen() -> Screen:
    """A terminal's room. A pipe has no limits, but for a width that COLUMNS gives."""
    if not sys.stdout.isatty():
        return Screen(width=shutil.get_terminal_size((0, 0)).columns or None)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Screen(shutil.get_terminal_size().columns, _TERMINAL_ROWS, _TERMINAL_PANELS, colour)


def write_text(text: str) -> None:
    encoding = sys.stdout.encoding
    with file_errors("write the result"):
        print(text.encode(encoding, "replace").decode(encoding), flush=True)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner with the current step on a terminal; elsewhere, a line for each step."""
    if not sys.stderr.isatty():
        started = perf_counter()
        yield lambda step: print(
            f"[{perf_counter() - started:5.1f} s] {printable(step)}", file=sys.stderr, flush=True
        )
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting", total=None)
        yield lambda step: display.update(task, description=printable(step))
