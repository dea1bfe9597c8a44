"""The pivots that the demo shows, and what it suggests next."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from cube.output.terminal import Screen, render
from cube.views.spec import ViewSpec
from starcube.connection import connect

SHOWN = {
    "Revenue by product family and year": ViewSpec(
        measures=("revenue",), rows=("product.family",), columns=("time.year",), totals=True
    ),
    "2025 against 2024. Customers are counted once in each total": ViewSpec(
        measures=("revenue", "year_on_year", "margin", "customers"),
        rows=("time.quarter",),
        filters=("time.year = 2025",),
        totals=True,
    ),
    "The five best-selling items in California": ViewSpec(
        measures=("revenue", "units"),
        rows=("product.item",),
        filters=("region.state = 'CA'",),
        top=5,
    ),
}
SUGGESTED = (
    ViewSpec(measures=("return_rate",), rows=("product.category",), sort=("-return_rate",)),
    ViewSpec(measures=("order_value",), rows=("customer.card",), columns=("basket.channel",)),
    ViewSpec(measures=("typical = median(unit_price)",), rows=("product.brand",)),
)


def tour(warehouse: Path, screen: Screen) -> Iterator[str]:
    program, file = _program(), shlex.quote(str(warehouse))
    with connect(warehouse) as shop:
        for title, spec in SHOWN.items():
            grid = render(shop.view(spec).result(positions=True), screen)
            yield f"{title}:\n$ {program} query {file} {options(spec)}\n\n{grid}"
    commands = [f"describe {file}", *(f"query {file} {options(x)}" for x in SUGGESTED)]
    commands += [f"query {file} -m revenue -r region.city --totals -o revenue.xlsx", "load --help"]
    yield "\n".join(["Try next:", *(f"  {program} {each}" for each in commands)])


def options(spec: ViewSpec) -> str:
    """The options of `starcube query` that ask for a view."""
    lists = {"-m": spec.measures, "-r": spec.rows, "-c": spec.columns, "-w": spec.filters}
    lists |= {"--sort": spec.sort, "--top": (str(spec.top),) if spec.top else ()}
    words = [word for flag, values in lists.items() for value in values for word in (flag, value)]
    words += ["--totals"] if spec.totals else []
    return " ".join(f'"{word}"' if " " in word else word for word in words)


def _program() -> str:
    """The command as the user can type it, also where its environment is not activated."""
    if shutil.which("starcube"):
        return "starcube"
    installed = Path(sys.executable).with_name("starcube")
    nearby = installed.is_relative_to(Path.cwd())
    return shlex.quote(str(installed.relative_to(Path.cwd()) if nearby else installed))
