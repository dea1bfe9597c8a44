from textwrap import dedent

import pyarrow as pa
import pytest

from cube.model.definitions import Measure
from cube.model.number_format import NumberFormat
from cube.output.terminal import Screen, render, width_of
from cube.views.result import Result, Shape


def text(view, **screen):
    return render(view.result(positions=True), Screen(**screen))


def test_headers_nest_and_totals_are_marked(sales):
    view = sales.view("units", "revenue").rows("product.item").columns("time.year").totals()
    assert text(view.where("time.year < 2025")) == dedent(
        """\
                                      ──── 2023 ────  ──── 2024 ────  ─── Total ────
        product.family  product.item  units  revenue  units  revenue  units  revenue
        ────────────────────────────────────────────────────────────────────────────
        Drink           Coffee            1   $20.00      2   $44.50      3   $64.50
                        Tea               6   $30.00      6   $36.00     12   $66.00
                        Total             7   $50.00      8   $80.50     15  $130.50
        Kitchen         Kettle            1  $100.00                      1  $100.00
                        Total             1  $100.00                      1  $100.00
        ────────────────────────────────────────────────────────────────────────────
        Total                             8  $150.00      8   $80.50     16  $230.50"""
    )


@pytest.mark.parametrize("width", [30, 44, 60, 80])
def test_a_narrow_screen_folds_the_grid_and_cuts_no_number(sales, width):
    view = sales.view("revenue", "units").rows("product.item").columns("time.quarter").totals()
    narrow, whole = text(view, width=width), text(view)
    assert max(map(width_of, narrow.splitlines())) <= width
    assert sorted(w for w in narrow.split() if "$" in w) == sorted(
        w for w in whole.split() if "$" in w
    )


def test_a_long_grid_shows_its_ends(sales):
    lines = text(sales.view("units").rows("time.day").totals(), rows=5).splitlines()
    assert lines[6] == "… 18 more rows"
    assert lines[-1].split() == ["Total", "18"]


def test_labels_cannot_break_lines_or_steer_the_terminal(sales):
    shape = sales.view("units").rows("product.family").result().shape
    cells = pa.table({"product.family": ["a\nb\x1b[31m", "日本語", ""], "units": [1, 22, 333]})
    lines = render(Result(shape, cells), Screen()).splitlines()
    assert lines[2:] == [
        "a\\nb\\x1b[31m        1",
        "日本語             22",
        "(blank)           333",
    ]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1234567, 2], ["1,234,567", "2"]),
        ([1234.567, 2.0], ["1,234.57", "2.00"]),
        ([0.601234, 0.5], ["0.6012", "0.5000"]),
        ([0.000012345], ["0.0000123"]),
        ([float("inf"), None], ["inf"]),
    ],
)
def test_numbers_without_a_format_get_one_that_suits_them(values, shown):
    assert (
        render(
            Result(Shape((), (), (), {"x": Measure("x", "")}), pa.table({"x": values})), Screen()
        ).split()[2:]
        == shown
    )


@pytest.mark.parametrize(
    ("written", "value", "shown", "in_a_sheet"),
    [
        (",.2f", 1234.005, "1,234.01", "#,##0.00"),
        ("$,d", -1234.5, "-$1,235", '"$"#,##0'),
        ("+.1%", 0.1234, "+12.3%", "0.0%"),
        (".0f", -0.2, "0", "0"),
        (",d", 2**62 + 1, "4,611,686,018,427,387,905", "#,##0"),
    ],
)
def test_number_formats(written, value, shown, in_a_sheet):
    number_format = NumberFormat.parse(written)
    assert (number_format.apply(value), number_format.for_spreadsheet()) == (shown, in_a_sheet)


def test_a_narrow_screen_drops_ancestors_before_it_cuts_dates(sales):
    lines = text(sales.view("revenue").rows("time.day").top(1), width=30).splitlines()
    assert lines[-1].split()[-2:] == ["2023-04-30", "$100.00"]
