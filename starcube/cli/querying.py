"""`starcube query`."""

import sys
from typing import Annotated

import typer

from cube.output.export import GRID_FORMATS
from cube.views.spec import ViewSpec
from starcube.cli.printing import (
    Destination,
    FormatOption,
    MemoryOption,
    OutputOption,
    WarehouseArgument,
    write_text,
)
from starcube.connection import connect

Texts = list[str] | None


def query(
    warehouse: WarehouseArgument,
    cube: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed only if several cubes would fit.")
    ] = None,
    measures: Annotated[
        Texts,
        typer.Option("--measure", "-m", metavar="MEASURE", help="A name, or 'name = formula'."),
    ] = None,
    rows: Annotated[
        Texts, typer.Option("--rows", "-r", metavar="LEVEL", help="A level down the side.")
    ] = None,
    columns: Annotated[
        Texts, typer.Option("--columns", "-c", metavar="LEVEL", help="A level across the top.")
    ] = None,
    where: Annotated[
        Texts,
        typer.Option("--where", "-w", metavar="FILTER", help="SQL over levels and fact columns."),
    ] = None,
    having: Annotated[
        Texts, typer.Option(metavar="TEST", help="Keep the rows whose measures pass this.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Keep the N best rows.")
    ] = None,
    totals: Annotated[bool, typer.Option("--totals", help="Add subtotals and totals.")] = False,
    sort: Annotated[
        Texts, typer.Option(metavar="[-]NAME", help="A measure or a level; - descends.")
    ] = None,
    page_size: Annotated[
        int | None, typer.Option(metavar="N", help="Print N rows, and a token for the next.")
    ] = None,
    cursor: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="Print the page that a token stands for.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the source and the SQL instead.")
    ] = False,
    policy: Annotated[
        str | None, typer.Option(metavar="FILTER", help="Answer as if only these facts existed.")
    ] = None,
    aggregates: Annotated[bool, typer.Option(help="Without them, the star answers.")] = True,
    format: FormatOption = None,
    output: OutputOption = None,
    memory_limit: MemoryOption = None,
) -> None:
    """Answer a cube query. -m, -r, -c, -w, --having and --sort may be repeated.

    \b
    starcube query shop.duckdb -m revenue -r product.family -c time.year --totals
    """
    destination = Destination(format, output)
    spec = ViewSpec(
        cube=cube,
        measures=tuple(measures or ()),
        rows=tuple(rows or ()),
        columns=tuple(columns or ()),
        filters=tuple(where or ()),
        having=tuple(having or ()),
        top=top,
        totals=totals,
        sort=tuple(sort or ()),
    )
    as_grid = destination.kind in GRID_FORMATS
    with connect(
        warehouse, policy=policy, aggregates=aggregates, memory_limit=memory_limit
    ) as shop:
        view, engine = shop.view(spec), shop.session.state().engine
        if explain:
            write_text(view.explain())
        elif cursor is None and page_size is None:
            destination.write(view.result(positions=as_grid), engine)
        else:
            if cursor is None:
                pages = view.cursor(page_size or 0)
            else:
                pages = shop.resume(cursor, page_size=page_size, view=view if any(spec) else None)
            destination.write(pages.fetch(whole_rows=as_grid), engine, whole=True)
            if pages.token:
                print(f"next cursor: {pages.token}", file=sys.stderr)
